// The options and operands of convolution, pooling, products, resizing and the fused LSTM.
#include "formats/tflite/writer.h"
#include "ops/recurrent.h"
#include "ops/windows.h"

void write_lrn(Export *export) {
  int radius = export->attributes->size / 2;
  set_option(export, "radius", radius);
  set_option(export, "bias", export->attributes->epsilon);
  set_option(export, "alpha", export->attributes->alpha);
  set_option(export, "beta", export->attributes->beta);
  add_all_operands(export);
}

void write_matmul(Export *export) {
  add_operand(export, 0);
  add_operand(export, 1);
  if (is_dense_layer(export->node)) {
    become(export, BUILTIN(FULLY_CONNECTED), TFL_FULLY_CONNECTED_OPTIONS);
    set_option(export, "keep_num_dims", output_type(export->node)->rank > 2);
    if (is_hybrid_layer(export->node)) set_option(export, "asymmetric_quantize_inputs", true);
    add_operand(export, 2);
  }
  set_option(export, "adj_x", export->attributes->transpose_a);
  set_option(export, "adj_y", export->attributes->transpose_b);
}

static void set_window_options(Export *export) {
  int rank = spatial_rank(export->node);
  set_option(export, "padding",
             window_is_padded_as(export->node, PADDING_EXPLICIT) ? TFL_PADDING__VALID : TFL_PADDING__SAME);
  for (int i = 0; i < rank; i++) {
    const WindowOptions *names = &window_options[MAX_SPATIAL_RANK - rank + i];
    set_option(export, names->stride, export->attributes->strides[i]);
    set_option(export, names->dilation, export->attributes->dilations[i]);
    set_option(export, names->kernel, export->attributes->kernel[i]);
  }
}

// CONV_3D's filter is [depth, height, width, in, out], and a transposed one's ends in [out, in].
static int filter_for_3d(Export *export) {
  Value *filter = export->node->inputs.at[1];
  Axes permutation = export->node->op == OP_CONV ? AXES(1, 2, 3, 4, 0) : AXES(1, 2, 3, 0, 4);
  Value *moved = transpose(export->builder, filter, permutation);
  if (moved->is_constant) return tensor_of(export->subgraph, moved);
  int inputs[] = {tensor_of(export->subgraph, filter),
                  int32_constant(export->subgraph, axes_vector(export->builder, permutation))};
  int result = add_tensor(export->subgraph, &moved->type, filter->name);
  add_simple_operator(export->subgraph, BUILTIN(TRANSPOSE), COUNT_OF(inputs), inputs, result);
  return result;
}

void write_window(Export *export) {
  const Node *node = export->node;
  if (node->op == OP_CONV_TRANSPOSE) {
    static const int order[] = {3, 1, 0, 2};
    for (int i = 0; i < COUNT_OF(order) && node_input(node, order[i]); i++) add_operand(export, order[i]);
  } else {
    add_all_operands(export);
  }
  if (spatial_rank(node) == 3) {
    become(export, node->op == OP_CONV ? BUILTIN(CONV_3D) : BUILTIN(CONV_3D_TRANSPOSE), TFL_CONV_3D_OPTIONS);
    export->inputs.at[1] = filter_for_3d(export);
  } else if (node->op == OP_CONV && conv_is_depthwise(node)) {
    become(export, BUILTIN(DEPTHWISE_CONV_2D), TFL_DEPTHWISE_CONV_2D_OPTIONS);
    set_option(export, "depth_multiplier", (double)output_type(node)->dims[3].constant / node->attributes.groups);
  }
  set_window_options(export);
}

void write_resize(Export *export) {
  const ResizeRule *rule = resize_rules;
  while (rule->attributes.sampling != export->attributes->sampling ||
         rule->attributes.coordinates != export->attributes->coordinates)
    rule++;
  if (export->attributes->sampling == SAMPLE_NEAREST)
    become(export, BUILTIN(RESIZE_NEAREST_NEIGHBOR), TFL_RESIZE_NEAREST_NEIGHBOR_OPTIONS);
  set_option(export, "align_corners", rule->align_corners);
  set_option(export, "half_pixel_centers", rule->half_pixel_centers);
  add_all_operands(export);
}

// One tensor for each gate, in TFLite's order. There is no peephole for the cell gate.
static void add_gates(Export *export, Value *joined, int count) {
  Values gates = joined ? split_evenly(export->builder, take(export->builder, joined, 0, 0), 0, count)
                        : values_new(export->builder->arena, count);
  for (int i = 0; i < LSTM_GATES; i++) {
    if (lstm_gate_order[i] < count) add_value(export, gates.at[lstm_gate_order[i]]);
  }
}

static void add_lstm_state(Export *export, const Value *state) {
  Type type = {DTYPE_FLOAT32, .rank = 2, .dims = {state->type.dims[1], state->type.dims[2]}};
  add_input(export, add_variable_tensor(export->subgraph, &type, state->name));
}

void write_lstm(Export *export) {
  Builder *builder = export->builder;
  const Node *node = export->node;
  Values biases = split_evenly(builder, node->inputs.at[RECURRENT_BIAS], 1, 2);
  add_operand(export, RECURRENT_X);
  add_gates(export, node->inputs.at[RECURRENT_W], LSTM_GATES);
  add_gates(export, node->inputs.at[RECURRENT_R], LSTM_GATES);
  add_gates(export, node_input(node, RECURRENT_PEEPHOLES), LSTM_GATES - 1);
  add_gates(export, binary(builder, OP_ADD, biases.at[0], biases.at[1]), LSTM_GATES);
  while (export->inputs.count < LSTM_HIDDEN_STATE) add_input(export, ABSENT_TENSOR);
  add_lstm_state(export, node->inputs.at[RECURRENT_HIDDEN]);
  add_lstm_state(export, node->inputs.at[RECURRENT_CELL]);
  while (export->inputs.count < LSTM_OPERAND_COUNT) add_input(export, ABSENT_TENSOR);
  set_option(export, "fused_activation_function", ACTIVATION(TANH));
  set_option(export, "cell_clip", export->attributes->cell_clip);
  set_option(export, "time_major", true);

  // The builtin's result has no axis for the direction.
  const Value *history = node->outputs.at[0];
  Type type = {DTYPE_FLOAT32, .rank = 3, .dims = {history->type.dims[0], history->type.dims[2], history->type.dims[3]}};
  int result = add_tensor(export->subgraph, &type, history->name);
  add_operator(export->subgraph, export->builtin, export->options, export->inputs, (Tensors){&result, 1});
  export->inputs.count = 0;
  become(export, BUILTIN(EXPAND_DIMS), 0);
  add_input(export, result);
  add_axis(export, 1);
  if (sole_user(export->subgraph, history, OP_RESHAPE)) {
    export->subgraph->tensors[history->index] = result;
    export->builtin = NO_BUILTIN;
  }
  APPEND(builder->arena, export->outputs, tensor_of(export->subgraph, history));
}
