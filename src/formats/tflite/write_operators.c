// The options and operands of each builtin.
#include "formats/tflite/profiles/profiles.h"
#include "formats/tflite/writer.h"
#include "ops/indexing.h"
#include "ops/random.h"
#include "ops/slicing.h"

void add_input(Export *export, int tensor) { APPEND(export->builder->arena, export->inputs, tensor); }
void add_value(Export *export, const Value *value) { add_input(export, tensor_of(export->subgraph, value)); }
void add_operand(Export *export, int index) { add_value(export, node_input(export->node, index)); }

void add_all_operands(Export *export) {
  for (int i = 0; i < export->node->inputs.count; i++) add_operand(export, i);
}

void add_axis(Export *export, int axis) { add_value(export, scalar(export->builder, DTYPE_INT32, axis)); }

void become(Export *export, int builtin, int options) {
  export->builtin = builtin;
  export->options = new_options(export->subgraph->writer, options);
}

void set_option(Export *export, const char *name, double value) {
  int field = options_field(export->options->type, name);
  if (field && kind_is_real(tflite_schema[field].kind)) {
    put_real(export->options, field, value);
  } else if (field) {
    put_int(export->options, field, (int64_t)value);
  }
}

const Node *sole_user(const SubgraphWriter *subgraph, const Value *value, Op op) {
  const Node *user = value->uses == 1 ? subgraph->users[value->index] : NULL;
  return user && user->op == op ? user : NULL;
}

// Writes straight into the user's result.
static void absorb(Export *export, const Node *user) {
  export->subgraph->is_absorbed[user->index] = true;
  APPEND(export->builder->arena, export->outputs, tensor_of(export->subgraph, user->outputs.at[0]));
}

// ---- Pointwise

static void write_clip(Export *export) {
  export->builtin = find_named_clip(export->attributes)->builtin;
  add_all_operands(export);
}

static void write_activation(Export *export) {
  set_option(export, "alpha", export->attributes->alpha);
  set_option(export, "approximate", export->node->op == OP_GELU_TANH);
  set_option(export, "beta", 1);
  add_all_operands(export);
}

// The kernel fixes the scale of its result. Another scale is reached from 16 bits, where a first rounding hardly shows.
static void write_softmax(Export *export) {
  static const float fine_scale = 0x1p-16F;
  static const int32_t fine_zero_point = INT16_MIN;
  SubgraphWriter *subgraph = export->subgraph;
  Type type = *output_type(export->node);
  write_activation(export);
  if (!type.quantization || type.dtype == DTYPE_INT16 || has_fixed_scale(&type, 1.0F / 256, -128)) return;
  type.dtype = DTYPE_INT16;
  type.quantization = quantization_new(export->builder->arena, PER_TENSOR, 1, &fine_scale, &fine_zero_point);
  int shares = add_tensor(subgraph, &type, "shares");
  add_operator(subgraph, export->builtin, export->options, export->inputs, (Tensors){&shares, 1});
  add_simple_operator(subgraph, BUILTIN(QUANTIZE), 1, &shares, tensor_of(subgraph, export->node->outputs.at[0]));
  export->builtin = NO_BUILTIN;
}

// Runtimes know a half-precision weight by the DEQUANTIZE after it.
static void write_cast(Export *export) {
  const Value *x = export->node->inputs.at[0];
  if (x->is_constant && x->type.dtype == DTYPE_FLOAT16 && export->attributes->dtype == DTYPE_FLOAT32)
    export->builtin = BUILTIN(DEQUANTIZE);
  add_value(export, x);
}

static bool can_requantize(const Type *from, const Type *to) {
  bool has_kernel = from->dtype == DTYPE_INT16 ? to->dtype == DTYPE_INT16
                                               : dtype_bits(from->dtype) == 8 && dtype_bits(to->dtype) == 8;
  return has_kernel && !is_per_axis(from->quantization) && !is_per_axis(to->quantization);
}

const Value *earlier_codes(const Node *node) {
  const Node *earlier = node->op == OP_QUANTIZE ? producer_of(node->inputs.at[0], OP_DEQUANTIZE) : NULL;
  return earlier && can_requantize(input_type(earlier, 0), output_type(node)) ? earlier->inputs.at[0] : NULL;
}

static void write_quantize(Export *export) {
  const Value *codes = earlier_codes(export->node);
  add_value(export, codes ? codes : export->node->inputs.at[0]);
}

static void write_dequantize(Export *export) {
  const Value *reals = export->node->outputs.at[0];
  if (export->subgraph->bypasses[reals->index] == reals->uses) {
    export->builtin = NO_BUILTIN;
  } else {
    add_all_operands(export);
  }
}

// ---- Shapes and movement

static void write_shape(Export *export) {
  set_option(export, "out_type", dtype_to_tflite(export->attributes->dtype));
  add_all_operands(export);
}

static void write_squeeze(Export *export) {
  Axes axes = export->attributes->axes;
  for (int i = 0; i < axes.count; i++) put_int(export->options, TFL_SQUEEZE_OPTIONS__SQUEEZE_DIMS, axes.at[i]);
  add_all_operands(export);
}

static void write_expand_dims(Export *export) {
  add_all_operands(export);
  add_axis(export, export->attributes->axes.at[0]);
}

static void write_with_axes(Export *export) {
  Op op = export->node->op;
  add_all_operands(export);
  add_input(export, int32_constant(export->subgraph, axes_vector(export->builder, export->attributes->axes)));
  if (op == OP_TRANSPOSE) return;
  set_option(export, "keep_dims", export->attributes->keep_dims);
  if (output_type(export->node)->dtype == DTYPE_BOOL)
    export->builtin = op == OP_REDUCE_MIN ? BUILTIN(REDUCE_ALL) : BUILTIN(REDUCE_ANY);
}

static void write_with_options(Export *export) {
  set_option(export, "axis", export->attributes->axis);
  set_option(export, "batch_dims", export->attributes->batch_dims);
  set_option(export, "block_size", export->attributes->size);
  add_all_operands(export);
}

static void write_with_axis_operand(Export *export) {
  set_option(export, "exclusive", export->attributes->exclusive);
  set_option(export, "reverse", export->attributes->reverse);
  set_option(export, "output_type", dtype_to_tflite(output_type(export->node)->dtype));
  add_all_operands(export);
  add_axis(export, export->attributes->axis);
}

// Delegates take only the split into equal parts.
static void write_split(Export *export) {
  const Node *node = export->node;
  bool is_even =
      node->inputs.at[1]->is_constant && dtype_in(output_type(node)->dtype, DTYPE_BIT(DTYPE_FLOAT32) | BYTE_INTEGERS);
  for (int i = 1; i < node->outputs.count; i++) is_even &= same_shape(&node->outputs.at[i]->type, output_type(node));
  if (is_even) become(export, BUILTIN(SPLIT), TFL_SPLIT_OPTIONS);
  set_option(export, "num_splits", node->outputs.count);
  if (!is_even) add_all_operands(export);
  add_axis(export, export->attributes->axis);
  if (is_even) add_operand(export, 0);
}

// Constant bounds are written inside the axis or as masks: runtimes and delegates clamp differently.
static void write_slice(Export *export) {
  const Node *node = export->node;
  Arena *arena = export->builder->arena;
  const int64_t *bounds[3];
  for (int i = 0; i < 3; i++) bounds[i] = constant_integers(arena, node->inputs.at[i + 1]);
  if (!bounds[0] || !bounds[1] || !bounds[2]) {
    add_all_operands(export);
    return;
  }
  int rank = input_type(node, 0)->rank;
  int64_t starts[MAX_RANK];
  int64_t ends[MAX_RANK];
  unsigned end_mask = 0;
  for (int axis = 0; axis < rank; axis++) {
    Dim size = input_type(node, 0)->dims[axis];
    int64_t step = bounds[2][axis];
    starts[axis] = bounds[0][axis];
    ends[axis] = bounds[1][axis];
    if (dim_is_known(size)) {
      Span span = slice_span(size.constant, starts[axis], ends[axis], step);
      starts[axis] = span.first;
      ends[axis] = span.count ? span.first + (span.count - 1) * step + (step > 0 ? 1 : -1) : span.first;
    }
    if (step > 0 && ends[axis] == 0) starts[axis] = ends[axis] = 1; // XNNPACK takes an end of 0 for no end
    int64_t before_first = dim_is_known(size) ? -1 : -INT32_MAX;
    bool is_open = step > 0 ? ends[axis] >= INT32_MAX : ends[axis] <= before_first;
    end_mask |= (unsigned)is_open << axis;
    if (is_open) ends[axis] = 0;
  }
  set_option(export, "end_mask", end_mask);
  add_operand(export, 0);
  add_input(export, int32_constant(export->subgraph, integer_vector(export->builder, rank, starts)));
  add_input(export, int32_constant(export->subgraph, integer_vector(export->builder, rank, ends)));
  add_operand(export, 3);
}

// PAD fills with real zero, and the IR without a value with zero bits.
static void write_pad(Export *export) {
  Builder *builder = export->builder;
  Value *x = export->node->inputs.at[0];
  Value *value = node_input(export->node, 2);
  add_operand(export, 0);
  add_operand(export, 1);
  if (export->attributes->fill != FILL_CONSTANT) {
    become(export, BUILTIN(MIRROR_PAD), TFL_MIRROR_PAD_OPTIONS);
    set_option(export, "mode",
               export->attributes->fill == FILL_REFLECT ? TFL_MIRROR_PAD_MODE__REFLECT
                                                        : TFL_MIRROR_PAD_MODE__SYMMETRIC);
    return;
  }
  if (!value) value = retype(builder, scalar(builder, x->type.dtype, 0), x->type.quantization);
  if (value->is_constant && value->fingerprint == scalar_like(builder, x, 0)->fingerprint) return;
  export->builtin = BUILTIN(PADV2);
  add_value(export, value);
}

static void write_expand(Export *export) {
  const Type *x = input_type(export->node, 0);
  bool is_fill = x->rank == 0 && x->dtype != DTYPE_UINT8;
  if (is_fill) export->builtin = BUILTIN(FILL);
  add_operand(export, is_fill);
  add_operand(export, !is_fill);
}

// One part is replaced: its coordinates, followed by zeros, are where the update starts.
static void write_update(Export *export) {
  SubgraphWriter *subgraph = export->subgraph;
  const Node *node = export->node;
  Type part = *input_type(node, 0);
  int64_t depth = type_count(input_type(node, 1));
  Type starts = {DTYPE_INT32, .rank = 1, .dims = {dim_of(depth)}};
  int coordinates = add_tensor(subgraph, &starts, "coordinates");
  add_reshape(subgraph, tensor_of(subgraph, node->inputs.at[1]), coordinates, &starts);
  starts.dims[0] = dim_of(part.rank);
  int start = add_tensor(subgraph, &starts, "start");
  int amounts =
      int32_constant(subgraph, unsqueeze(export->builder, INTEGERS_OF(export->builder, 0, part.rank - depth), AXES(0)));
  add_simple_operator(subgraph, BUILTIN(PAD), 2, (int[]){coordinates, amounts}, start);

  int update = tensor_of(subgraph, node->inputs.at[2]);
  int front = int32_constant(subgraph, scalar(export->builder, DTYPE_INT32, 0));
  for (Type type = *input_type(node, 2); type.rank < part.rank;) {
    memmove(type.dims + 1, type.dims, (size_t)type.rank * sizeof(Dim));
    type.rank++;
    type.dims[0] = dim_of(1);
    int raised = add_tensor(subgraph, &type, "update");
    add_simple_operator(subgraph, BUILTIN(EXPAND_DIMS), 2, (int[]){update, front}, raised);
    update = raised;
  }
  add_operand(export, 0);
  add_input(export, update);
  add_input(export, start);
}

// The updates to each row are combined among themselves, and then with the data.
static void write_segments(Export *export) {
  SubgraphWriter *subgraph = export->subgraph;
  const Node *node = export->node;
  Combiner combiner = export->attributes->combiner;
  Type rows = {DTYPE_INT32, .rank = 1, .dims = {input_type(node, 1)->dims[0]}};
  int inputs[3] = {tensor_of(subgraph, node->inputs.at[2])};
  inputs[1] = add_tensor(subgraph, &rows, "rows");
  inputs[2] = tensor_of(subgraph, node->inputs.at[3]);
  add_reshape(subgraph, tensor_of(subgraph, node->inputs.at[1]), inputs[1], &rows);
  int combined = add_tensor(subgraph, output_type(node), "segments");
  add_simple_operator(subgraph, segment_builtins[combiner], COUNT_OF(inputs), inputs, combined);
  const TfliteCounterpart *last = &tflite_counterparts[combiner_ops[combiner]];
  become(export, last->builtin, last->options);
  add_operand(export, 0);
  add_input(export, combined);
}

// Two seeds of zero mean that there is none, so the second is set where a key has no bits.
static void write_random(Export *export) {
  const Node *node = export->node;
  if (export->attributes->is_normal) export->builtin = BUILTIN(RANDOM_STANDARD_NORMAL);
  add_all_operands(export);
  if (export->attributes->is_seeded) {
    set_option(export, "seed", export->attributes->seed);
    set_option(export, "seed2", 0x1p32);
    return;
  }
  int draws = add_tensor(export->subgraph, output_type(node), draws_name(export->builder->arena, node));
  add_operator(export->subgraph, export->builtin, export->options, export->inputs, (Tensors){&draws, 1});
  add_reshape(export->subgraph, draws, tensor_of(export->subgraph, node->outputs.at[0]), output_type(node));
  export->builtin = NO_BUILTIN;
}

// ---- Graphs and whole nodes

static void write_control(Export *export) {
  InnerRole first = export->node->op == OP_IF ? INNER_THEN : INNER_TEST;
  for (int i = 0; i < 2; i++) {
    int index = write_inner_subgraph(export->subgraph->writer, export->node->graphs[i], first + i);
    set_option(export, format_text(export->builder->arena, "%s_subgraph_index", inner_role_names[first + i]), index);
  }
  add_all_operands(export);
}

static void write_composite(Export *export) {
  write_source_operator(export->subgraph, export->node);
  export->builtin = NO_BUILTIN;
}

static void write_retype(Export *export) {
  const Node *node = export->node;
  int input = tensor_of(export->subgraph, node->inputs.at[0]);
  add_reshape(export->subgraph, input, tensor_of(export->subgraph, node->outputs.at[0]), output_type(node));
  export->builtin = NO_BUILTIN;
}

static void fuse_activation(Export *export) {
  const Node *node = export->node;
  int field = export->options ? options_field(export->options->type, "fused_activation_function") : 0;
  const Node *clipping =
      field && node->op != OP_CONCAT ? sole_user(export->subgraph, node->outputs.at[0], OP_CLIP) : NULL;
  if (!clipping || find_named_clip(&clipping->attributes)->activation == ACTIVATION(NONE)) return;
  if (!may_fuse_activation(export->subgraph->writer->profile, export->builtin)) return;
  if (!quantization_equal(output_type(node)->quantization, output_type(clipping)->quantization)) return;
  put_int(export->options, field, find_named_clip(&clipping->attributes)->activation);
  absorb(export, clipping);
}

void write_operator(SubgraphWriter *subgraph, const Node *node) {
  static void (*const writers[OP_COUNT])(Export *) = {
      [OP_CLIP] = write_clip,
      [OP_LEAKY_RELU] = write_activation,
      [OP_GELU_TANH] = write_activation,
      [OP_SOFTMAX] = write_softmax,
      [OP_CAST] = write_cast,
      [OP_QUANTIZE] = write_quantize,
      [OP_DEQUANTIZE] = write_dequantize,
      [OP_RETYPE] = write_retype,
      [OP_SHAPE] = write_shape,
      [OP_SQUEEZE] = write_squeeze,
      [OP_UNSQUEEZE] = write_expand_dims,
      [OP_TRANSPOSE] = write_with_axes,
      [OP_CONCAT] = write_with_options,
      [OP_SPLIT] = write_split,
      [OP_SLICE] = write_slice,
      [OP_PAD] = write_pad,
      [OP_EXPAND] = write_expand,
      [OP_DEPTH_TO_SPACE] = write_with_options,
      [OP_SPACE_TO_DEPTH] = write_with_options,
      [OP_GATHER] = write_with_options,
      [OP_SCATTER_ND] = write_update,
      [OP_SCATTER_REDUCE] = write_segments,
      [OP_RANDOM] = write_random,
      [OP_REDUCE_SUM] = write_with_axes,
      [OP_REDUCE_MEAN] = write_with_axes,
      [OP_REDUCE_PROD] = write_with_axes,
      [OP_REDUCE_MIN] = write_with_axes,
      [OP_REDUCE_MAX] = write_with_axes,
      [OP_ARG_MIN] = write_with_axis_operand,
      [OP_ARG_MAX] = write_with_axis_operand,
      [OP_CUMSUM] = write_with_axis_operand,
      [OP_LRN] = write_lrn,
      [OP_MATMUL] = write_matmul,
      [OP_CONV] = write_window,
      [OP_CONV_TRANSPOSE] = write_window,
      [OP_MAX_POOL] = write_window,
      [OP_AVERAGE_POOL] = write_window,
      [OP_RESIZE] = write_resize,
      [OP_LSTM] = write_lstm,
      [OP_IF] = write_control,
      [OP_WHILE] = write_control,
      [OP_COMPOSITE] = write_composite,
  };
  Export export = {subgraph, subgraph->writer->builder, node, &node->attributes};
  become(&export, tflite_counterparts[node->op].builtin, tflite_counterparts[node->op].options);
  (writers[node->op] ? writers[node->op] : add_all_operands)(&export);
  if (export.builtin == NO_BUILTIN) return;
  if (export.options && output_type(node)->dtype == DTYPE_INT16) set_option(&export, "pot_scale_int16", false);
  fuse_activation(&export);
  bool has_outputs = export.outputs.count;
  for (int i = 0; !has_outputs && i < node->outputs.count; i++)
    APPEND(subgraph->writer->arena, export.outputs, tensor_of(subgraph, node->outputs.at[i]));
  add_operator(subgraph, export.builtin, export.options, export.inputs, export.outputs);
}
