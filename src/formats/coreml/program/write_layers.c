// Convolution, pooling, products, normalisation, resizing and recurrent layers.
#include "formats/coreml/program/writer.h"
#include "ops/recurrent.h"
#include "ops/windows.h"

// ---- Windows

static const char *pad_type(BlockWriter *writer, const Node *node, int32_t *amounts) {
  const Attributes *attributes = &node->attributes;
  bool is_padded = false;
  for (int i = 0; i < spatial_rank(node); i++) {
    Dim size = input_type(node, 0)->dims[i + 2];
    if (attributes->padding == PADDING_SAME_UPPER) return "same";
    if (attributes->padding == PADDING_SAME_LOWER && !dim_is_known(size)) {
      need_version(writer, IOS16);
      return "same_lower";
    }
    is_padded |= attributes->padding != PADDING_EXPLICIT || attributes->pad_begin[i] || attributes->pad_end[i];
  }
  for (int i = 0; i < spatial_rank(node); i++) {
    Margins margins = window_margins(attributes, attributes->padding, i, input_type(node, 0)->dims[i + 2].constant);
    *amounts++ = (int32_t)margins.before;
    *amounts++ = (int32_t)margins.after;
  }
  return is_padded ? "custom" : "valid";
}

static Statement *begin_window(BlockWriter *writer, const Node *node) {
  int32_t amounts[2 * MAX_SPATIAL_RANK] = {0};
  Statement *statement = begin_node(writer, node);
  bind_ints(statement, "strides", spatial_rank(node), node->attributes.strides);
  bind_text(statement, "pad_type", pad_type(writer, node, amounts));
  bind_ints(statement, "pad", 2 * spatial_rank(node), amounts);
  return statement;
}

static Value *write_conv(BlockWriter *writer, const Node *node) {
  if (node->op == OP_CONV_TRANSPOSE && !value_is_weight(node->inputs.at[1])) need_version(writer, IOS17);
  Statement *statement = begin_window(writer, node);
  bind_value(statement, "weight", node->inputs.at[1]);
  bind_literal(statement, "bias", node_input(node, 2));
  bind_ints(statement, "dilations", spatial_rank(node), node->attributes.dilations);
  bind_int(statement, "groups", node->attributes.groups);
  return end_statement(statement, node->outputs);
}

static Value *write_pool(BlockWriter *writer, const Node *node) {
  Statement *statement = begin_window(writer, node);
  bind_ints(statement, "kernel_sizes", spatial_rank(node), node->attributes.kernel);
  bind_flag(statement, "ceil_mode", node->attributes.ceil_mode && node->attributes.padding == PADDING_EXPLICIT);
  if (node->op == OP_AVERAGE_POOL)
    bind_flag(statement, "exclude_padding_from_average", !node->attributes.counts_padding);
  return end_statement(statement, node->outputs);
}

static Value *write_resize(BlockWriter *writer, const Node *node) {
  ResizeForm form = resize_form(writer->arena, node);
  const Dim *sizes = output_type(node)->dims + output_type(node)->rank - 2;
  bool is_linear = node->attributes.sampling == SAMPLE_LINEAR;
  Statement *statement = begin_statement(writer, form.name);
  bind_value(statement, "x", node->inputs.at[0]);
  if (form.scales[0]) {
    bind_int(statement, "scale_factor_height", form.scales[0]);
    bind_int(statement, "scale_factor_width", form.scales[1]);
    if (is_linear) bind_flag(statement, "align_corners", form.aligns_corners);
    return end_statement(statement, node->outputs);
  }
  bool is_computed = text_equals(form.name, "resize");
  if (is_computed) {
    need_version(writer, IOS17);
    bind_value(statement, "shape", node->inputs.at[1]);
    bind_symbol(statement, "resized_dims", literal_symbol(writer, scalar(writer->builder, DTYPE_UINT32, 2)));
    bind_text(statement, "interpolation_mode", is_linear ? "LINEAR" : "NEAREST_NEIGHBOR");
  } else {
    bind_int(statement, "target_size_height", sizes[0].constant);
    bind_int(statement, "target_size_width", sizes[1].constant);
  }
  if (is_linear || is_computed) bind_text(statement, "sampling_mode", form.sampling_mode);
  return end_statement(statement, node->outputs);
}

// ---- Products

static Value *write_matmul(BlockWriter *writer, const Node *node) {
  Builder *builder = writer->builder;
  Value *bias = node_input(node, 2);
  Statement *statement = begin_statement(writer, is_linear_layer(node) ? "linear" : "matmul");
  bind_value(statement, "x", node->inputs.at[0]);
  if (is_linear_layer(node)) {
    Value *weight = node->inputs.at[1];
    if (!bias) bias = expand(writer->program->folder, scalar_like(builder, weight, 0), size_of(builder, weight, 0));
    bind_value(statement, "weight", weight);
    bind_literal(statement, "bias", bias);
  } else {
    bind_value(statement, "y", node->inputs.at[1]);
    bind_flag(statement, "transpose_x", node->attributes.transpose_a);
    bind_flag(statement, "transpose_y", node->attributes.transpose_b);
  }
  return end_statement(statement, node->outputs);
}

// ---- Normalisation

// A weight that broadcasts to x, with x's sizes on these axes and no others; NULL if it is not such a weight.
static Value *weight_along(BlockWriter *writer, Value *weight, const Value *x, Axes axes) {
  Builder *folder = writer->program->folder;
  if (!value_is_weight(weight) || weight->type.rank > x->type.rank) return NULL;
  weight = raise_rank(folder, carried_constant(writer, weight), x->type.rank);
  int64_t sizes[MAX_RANK];
  for (int axis = 0; axis < x->type.rank; axis++) {
    bool is_listed = axes_contain(axes, axis);
    if (is_listed ? !dim_is_known(x->type.dims[axis]) : !dim_is(weight->type.dims[axis], 1)) return NULL;
    sizes[axis] = is_listed ? x->type.dims[axis].constant : 1;
  }
  weight = expand(folder, weight, integer_vector(folder, x->type.rank, sizes));
  return squeeze(folder, weight, axes_complement(axes, x->type.rank));
}

static Value *write_prelu(BlockWriter *writer, const Node *node) {
  Value *x = node->inputs.at[0];
  Value *slopes = x->type.rank == 4 ? weight_along(writer, node->inputs.at[1], x, AXES(1)) : NULL;
  if (!slopes) return operators[OP_PRELU]->decompose(writer->builder, node);
  Statement *statement = begin_node(writer, node);
  bind_literal(statement, "alpha", slopes);
  return end_statement(statement, node->outputs);
}

static Value *write_normalize(BlockWriter *writer, const Node *node) {
  Builder *builder = writer->builder;
  Value *x = node->inputs.at[0];
  Axes axes = node->attributes.axes;
  Value *scale = node_input(node, 1) ? node->inputs.at[1] : scalar_like(builder, x, 1);
  Value *bias = node_input(node, 2) ? node->inputs.at[2] : scalar_like(builder, x, 0);
  bool is_of_instances = x->type.rank <= 4 && axes_equal(axes, axes_range(2, x->type.rank)) &&
                         (x->type.rank == 4 || (node->inputs.count > 1 && !weight_along(writer, scale, x, axes)));
  Axes weighted = is_of_instances ? AXES(1) : axes;
  Value *gamma = node->inputs.count > 1 ? weight_along(writer, scale, x, weighted) : NULL;
  Value *beta = node->inputs.count > 1 ? weight_along(writer, bias, x, weighted) : NULL;
  if (node->inputs.count > 1 && (!gamma || !beta)) {
    Value *result = build_like(builder, node, VALUES(x));
    if (node_input(node, 1)) result = binary(builder, OP_MUL, result, scale);
    return node_input(node, 2) ? binary(builder, OP_ADD, result, bias) : result;
  }
  Statement *statement = begin_statement(writer, is_of_instances ? "instance_norm" : "layer_norm");
  bind_value(statement, "x", x);
  if (!is_of_instances) bind_axes(statement, "axes", axes);
  bind_literal(statement, "gamma", gamma);
  bind_literal(statement, "beta", beta);
  bind_real(statement, "epsilon", x, node->attributes.epsilon);
  return end_statement(statement, node->outputs);
}

static Value *write_response_norm(BlockWriter *writer, const Node *node) {
  const Attributes *attributes = &node->attributes;
  const Value *x = node->inputs.at[0];
  Statement *statement = begin_node(writer, node);
  bind_int(statement, "size", attributes->size);
  bind_real(statement, "alpha", x, (double)attributes->alpha * attributes->size);
  bind_real(statement, "beta", x, attributes->beta);
  bind_real(statement, "k", x, attributes->epsilon);
  return end_statement(statement, node->outputs);
}

// ---- Recurrent layers. Each direction is an operation that runs forwards.

// A compressed weight of one direction stays compressed.
static Value *direction_weight(BlockWriter *writer, const Node *node, int operand, int direction) {
  Builder *folder = writer->program->folder;
  Value *weight = node_input(node, operand);
  if (!weight) return NULL;
  const Node *decoding = live_producer(weight);
  if (!dim_is(weight->type.dims[0], 1)) return take(folder, carried_constant(writer, weight), 0, direction);
  if (!decoding || decoding->inputs.count > 1 || operand > RECURRENT_R)
    return squeeze(folder, carried_constant(writer, weight), AXES(0));
  return build_like(writer->builder, decoding, VALUES(squeeze(folder, decoding->inputs.at[0], AXES(0))));
}

static void bind_weights(Statement *statement, const Node *node, int direction) {
  BlockWriter *writer = statement->writer;
  Builder *builder = writer->builder;
  Axes order = permutation_inverse(mil_gate_places(node->op));
  bind_value(statement, "weight_ih",
             with_gates_in_order(builder, direction_weight(writer, node, RECURRENT_W, direction), order));
  bind_value(statement, "weight_hh",
             with_gates_in_order(builder, direction_weight(writer, node, RECURRENT_R, direction), order));
  Value *biases = direction_weight(writer, node, RECURRENT_BIAS, direction);
  if (biases) {
    Values halves = split_evenly(builder, biases, 0, 2);
    bind_literal(statement, "bias",
                 with_gates_in_order(builder, binary(builder, OP_ADD, halves.at[0], halves.at[1]), order));
  }
  Value *peepholes = direction_weight(writer, node, RECURRENT_PEEPHOLES, direction);
  if (peepholes) bind_literal(statement, "peephole", with_gates_in_order(builder, peepholes, MIL_PEEPHOLE_PLACES));
}

// The results lack the axis of directions.
static Values write_direction(BlockWriter *writer, const Node *node, int direction) {
  Builder *builder = writer->builder;
  Value *x = node->inputs.at[RECURRENT_X];
  bool is_backward = direction == 1 || node->attributes.direction == BACKWARD;
  if (x->type.dtype == DTYPE_FLOAT16) need_version(writer, IOS17);
  Statement *statement = begin_statement(writer, mil_counterparts[node->op].name);
  bind_value(statement, "x", is_backward ? reversed(builder, x, AXES(0)) : x);
  bind_value(statement, "initial_h", recurrent_start(builder, node, RECURRENT_HIDDEN, direction));
  bind_weights(statement, node, direction);
  bind_text(statement, "direction", "forward");
  bind_flag(statement, "output_sequence", true);
  bind_text(statement, "activation", "tanh");
  if (node->op != OP_RNN) bind_text(statement, "recurrent_activation", "sigmoid");
  if (node->op == OP_LSTM) {
    bind_value(statement, "initial_c", recurrent_start(builder, node, RECURRENT_CELL, direction));
    bind_text(statement, "cell_activation", "tanh");
    if (node->attributes.cell_clip > 0) bind_real(statement, "clip", x, node->attributes.cell_clip);
  }
  const Dim *sizes = output_type(node)->dims;
  Values results = values_new(writer->arena, node->outputs.count);
  results.at[0] = value_new(writer->arena, &(Type){x->type.dtype, 3, .dims = {sizes[0], sizes[2], sizes[3]}}, NULL);
  for (int i = 1; i < results.count; i++)
    results.at[i] = value_new(writer->arena, &(Type){x->type.dtype, 2, .dims = {sizes[2], sizes[3]}}, NULL);
  end_statement(statement, results);
  if (is_backward) results.at[0] = reversed(builder, results.at[0], AXES(0));
  return results;
}

static Value *write_recurrent(BlockWriter *writer, const Node *node) {
  int directions = node->attributes.direction == BIDIRECTIONAL ? 2 : 1;
  Values first = write_direction(writer, node, 0);
  Values last = directions == 2 ? write_direction(writer, node, 1) : first;
  Values results = values_new(writer->arena, node->outputs.count);
  for (int i = 0; i < results.count; i++)
    results.at[i] = stack(writer->builder, (Values){(Value *[]){first.at[i], last.at[i]}, directions}, i == 0);
  return build_tuple(writer->builder, results);
}

const NodeWriter mil_layer_writers[OP_COUNT] = {
    [OP_CONV] = write_conv,         [OP_CONV_TRANSPOSE] = write_conv, [OP_MAX_POOL] = write_pool,
    [OP_AVERAGE_POOL] = write_pool, [OP_RESIZE] = write_resize,       [OP_MATMUL] = write_matmul,
    [OP_PRELU] = write_prelu,       [OP_NORMALIZE] = write_normalize, [OP_LRN] = write_response_norm,
    [OP_LSTM] = write_recurrent,    [OP_GRU] = write_recurrent,       [OP_RNN] = write_recurrent,
};
