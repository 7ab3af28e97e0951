// The operands and attributes of each operator.

#include "formats/tensorflow/writer.h"
#include "ops/random.h"
#include "ops/verdicts.h"
#include "ops/windows.h"

static Wire operand(TfScope *scope, const Node *node, int index) { return wire_of(scope, node->inputs.at[index]); }

// The operands are written in their order, whatever order the compiler has for a call's arguments.
static Wire emit_on(TfScope *scope, const char *op, Values operands) {
  Wires inputs = {0};
  for (int i = 0; i < operands.count; i++) APPEND(scope->arena, inputs, wire_of(scope, operands.at[i]));
  return tf_emit(scope, op, inputs);
}

static Wire emit_after(TfScope *scope, const char *op, Wire first, Value *second) {
  return tf_emit(scope, op, WIRES(first, wire_of(scope, second)));
}

static const char *counterpart(const Node *node) { return tf_counterparts[node->op].name; }
static Value *int32_scalar(TfScope *scope, int number) { return scalar(scope->builder, DTYPE_INT32, number); }

static Value *int32_vector(TfScope *scope, int count, const int64_t *numbers) {
  return cast(scope->builder, integer_vector(scope->builder, count, numbers), DTYPE_INT32);
}

static Value *int32_axes(TfScope *scope, Axes axes) {
  return cast(scope->builder, axes_vector(scope->builder, axes), DTYPE_INT32);
}

static Wire write_plainly(TfScope *scope, const Node *node) { return emit_on(scope, counterpart(node), node->inputs); }
static Wire pass_on(TfScope *scope, const Node *node) { return operand(scope, node, 0); }

// ---- Pointwise

static Wire write_clip(TfScope *scope, const Node *node) {
  return emit_on(scope, node->attributes.high == 6 ? "Relu6" : "Relu", node->inputs);
}

static Wire write_div(TfScope *scope, const Node *node) {
  return emit_on(scope, dtype_in(output_type(node)->dtype, FLOATS) ? "RealDiv" : "TruncateDiv", node->inputs);
}

static Wire write_leaky_relu(TfScope *scope, const Node *node) {
  Wire result = write_plainly(scope, node);
  set_real(result, "alpha", node->attributes.alpha);
  return result;
}

// Its carrier has room for more, so floats must saturate and integers wrap around by themselves.
static Value *in_range_of(Builder *builder, Value *x, DType small) {
  double lowest = (double)dtype_lowest(small);
  double highest = (double)dtype_highest(small);
  if (dtype_in(x->type.dtype, FLOATS))
    return with_number(builder, OP_MIN, with_number(builder, OP_MAX, x, lowest), highest);
  Value *offset = with_number(builder, OP_SUB, cast(builder, x, DTYPE_INT32), lowest);
  return with_number(builder, OP_ADD, with_number(builder, OP_FLOOR_MOD, offset, highest - lowest + 1), lowest);
}

static Wire write_cast(TfScope *scope, const Node *node) {
  Value *x = node->inputs.at[0];
  DType dtype = output_type(node)->dtype;
  if (dtype == DTYPE_STRING) return emit_on(scope, "AsString", node->inputs);
  bool is_text = x->type.dtype == DTYPE_STRING;
  if (dtype_in(dtype, SMALL_INTEGERS)) x = in_range_of(scope->builder, x, dtype);
  if (tf_carrier_of(x->type.dtype) == tf_carrier_of(dtype)) return wire_of(scope, x);
  Wire result = emit_on(scope, is_text ? "StringToNumber" : "Cast", VALUES(x));
  set_dtype(result, is_text ? "out_type" : "DstT", dtype);
  return result;
}

static Wire write_bit_cast(TfScope *scope, const Node *node) {
  Wire result = write_plainly(scope, node);
  set_dtype(result, "type", output_type(node)->dtype);
  return result;
}

// Without an encoding, only ASCII letters change.
static Wire write_case(TfScope *scope, const Node *node) {
  Wire result = emit_on(scope, node->attributes.to_upper ? "StringUpper" : "StringLower", node->inputs);
  if (!node->attributes.size) set_string(result, "encoding", "utf-8");
  return result;
}

// ---- Shapes and movement

static Wire write_shape(TfScope *scope, const Node *node) {
  Wire result = write_plainly(scope, node);
  set_dtype(result, "out_type", output_type(node)->dtype);
  return result;
}

static Wire write_squeeze(TfScope *scope, const Node *node) {
  Axes axes = node->attributes.axes;
  if (!axes.count) return pass_on(scope, node); // an empty list would mean every axis of size 1
  Wire result = write_plainly(scope, node);
  Message *list = tf_set_list(result, "squeeze_dims");
  for (int i = 0; i < axes.count; i++) put_int(list, TF_ATTR_VALUE_LIST_VALUE__I, axes.at[i]);
  return result;
}

static Wire write_unsqueeze(TfScope *scope, const Node *node) {
  Axes axes = axes_sorted(node->attributes.axes);
  Wire result = pass_on(scope, node);
  for (int i = 0; i < axes.count; i++)
    result = emit_after(scope, "ExpandDims", result, int32_scalar(scope, axes.at[i]));
  return result;
}

// A limit that lies behind the start is an error there, and gives an empty range here.
static Wire write_range(TfScope *scope, const Node *node) {
  Builder *builder = scope->builder;
  Value *start = node->inputs.at[0];
  Value *limit = node->inputs.at[1];
  Value *step = node->inputs.at[2];
  double stride = 0;
  if (!constant_scalar(step, &stride)) {
    limit = where(builder, with_number(builder, OP_GREATER, step, 0), binary(builder, OP_MAX, limit, start),
                  binary(builder, OP_MIN, limit, start));
  } else if (stride < 0 || !constant_is_near(start, 0) || !limit->contents ||
             !dim_is_never_negative(*limit->contents)) {
    limit = binary(builder, stride < 0 ? OP_MIN : OP_MAX, limit, start);
  }
  return emit_on(scope, "Range", VALUES(start, limit, step));
}

static Wire write_transpose(TfScope *scope, const Node *node) {
  return emit_on(scope, "Transpose", VALUES(node->inputs.at[0], int32_axes(scope, node->attributes.axes)));
}

static Wire write_with_axis(TfScope *scope, const Node *node) {
  Values operands = values_join(scope->arena, node->inputs, VALUES(int32_scalar(scope, node->attributes.axis)));
  if (node->op == OP_CONCAT && node->inputs.count == 1) return pass_on(scope, node);
  Wire result = emit_on(scope, counterpart(node), operands);
  if (node->op == OP_SPLIT) set_integer(result, "num_split", node->outputs.count);
  if (node->attributes.batch_dims) set_integer(result, "batch_dims", node->attributes.batch_dims);
  if (node->attributes.exclusive) set_truth(result, "exclusive", true);
  if (node->attributes.reverse) set_truth(result, "reverse", true);
  return result;
}

// Going backwards from before the first element, the IR starts at that element, and TensorFlow gives none.
static Value *slice_starts(TfScope *scope, const Node *node) {
  Builder *builder = scope->builder;
  Value *x = node->inputs.at[0];
  Value *starts = node->inputs.at[1];
  const Dim *known = operand_contents(scope->arena, starts, rank_of(x), "the list of starts");
  const Dim *steps = operand_contents(scope->arena, node->inputs.at[3], rank_of(x), "the list of steps");
  for (int axis = 0; axis < rank_of(x); axis++) {
    Dim size = dim_is_known(x->type.dims[axis]) ? x->type.dims[axis] : dim_of(1);
    bool is_inside = dim_is_never_negative(dim_add(scope->arena, known[axis], size));
    if (is_inside || dim_is_never_negative(steps[axis])) continue;
    Value *sizes = build(builder, OP_SHAPE, ATTRIBUTES(.dtype = DTYPE_INT32), VALUES(x));
    return binary(builder, OP_MAX, starts, unary(builder, OP_NEG, sizes));
  }
  return starts;
}

static Wire write_slice(TfScope *scope, const Node *node) {
  Value *const *inputs = node->inputs.at;
  if (!rank_of(inputs[0])) return pass_on(scope, node);
  return emit_on(scope, "StridedSlice", VALUES(inputs[0], slice_starts(scope, node), inputs[2], inputs[3]));
}

static Wire write_pad(TfScope *scope, const Node *node) {
  Values operands = {node->inputs.at, 2};
  Value *value = node_input(node, 2);
  if (node->attributes.fill == FILL_CONSTANT) {
    bool is_zero = !value || (constant_is_near(value, 0) && constant_is_all(scope->arena, value, 0));
    return is_zero ? emit_on(scope, "Pad", operands) : emit_on(scope, "PadV2", node->inputs);
  }
  Wire result = emit_on(scope, "MirrorPad", operands);
  set_string(result, "mode", node->attributes.fill == FILL_REFLECT ? "REFLECT" : "SYMMETRIC");
  return result;
}

static Wire write_expand(TfScope *scope, const Node *node) {
  if (input_type(node, 0)->rank) return write_plainly(scope, node);
  return emit_on(scope, "Fill", VALUES(node->inputs.at[1], node->inputs.at[0]));
}

static Wire write_blocks(TfScope *scope, const Node *node) {
  if (node->attributes.size == 1) return pass_on(scope, node);
  Wire result = write_plainly(scope, node);
  set_integer(result, "block_size", node->attributes.size);
  return result;
}

// There is no scatter that multiplies: the updates to each row are multiplied among themselves, and then with the data.
static Wire write_products(TfScope *scope, const Node *node) {
  Value *const *inputs = node->inputs.at;
  Value *rows = squeeze(scope->builder, inputs[1], AXES(1));
  return emit_after(scope, "Mul", emit_on(scope, "UnsortedSegmentProd", VALUES(inputs[2], rows, inputs[3])), inputs[0]);
}

// A vector of indices would be taken for a list of positions, not for one position's coordinates.
static Wire write_scatter(TfScope *scope, const Node *node) {
  static const char *const names[COMBINER_COUNT] = {
      [COMBINE_ADD] = "TensorScatterAdd", [COMBINE_MIN] = "TensorScatterMin", [COMBINE_MAX] = "TensorScatterMax"};
  const char *op = node->op == OP_SCATTER_ND ? counterpart(node) : names[node->attributes.combiner];
  if (!op) return write_products(scope, node);
  Values operands = values_copy(scope->arena, (Values){node->inputs.at, 3});
  for (int i = 1; i < operands.count && input_type(node, 1)->rank == 1; i++)
    operands.at[i] = unsqueeze(scope->builder, operands.at[i], AXES(0));
  return emit_on(scope, op, operands);
}

// ---- Along axes

static Wire write_reduction(TfScope *scope, const Node *node) {
  const char *op = counterpart(node);
  if (output_type(node)->dtype == DTYPE_BOOL) op = node->op == OP_REDUCE_MIN ? "All" : "Any";
  Wire result = emit_on(scope, op, VALUES(node->inputs.at[0], int32_axes(scope, node->attributes.axes)));
  set_truth(result, "keep_dims", node->attributes.keep_dims);
  return result;
}

static Wire write_arg(TfScope *scope, const Node *node) {
  Wire result = write_with_axis(scope, node);
  set_dtype(result, "output_type", output_type(node)->dtype);
  return result;
}

static Wire write_top_k(TfScope *scope, const Node *node) {
  return emit_on(scope, "TopKV2", VALUES(node->inputs.at[0], as_scalar(scope->builder, node->inputs.at[1])));
}

// A seed of zero means that there is none, so a bit is set that no key has.
static Wire write_random(TfScope *scope, const Node *node) {
  Wire draws = emit_on(scope, node->attributes.is_normal ? "RandomStandardNormal" : "RandomUniform", node->inputs);
  set_dtype(draws, "dtype", DTYPE_FLOAT32);
  if (node->attributes.is_seeded) {
    set_integer(draws, "seed", node->attributes.seed + (1LL << 32));
    return draws;
  }
  draws.source->wish = draws_name(scope->arena, node);
  node_name_of(scope, draws);
  return draws;
}

// TensorFlow drops a box whose overlap exceeds the threshold, which is thus the next float below, from 0 to 1.
static Wire write_suppress(TfScope *scope, const Node *node) {
  enum { OVERLAP = 3 };
  Builder *builder = scope->builder;
  Values operands = values_copy(scope->arena, node->inputs);
  Value *lower = with_number(builder, OP_MUL, operands.at[OVERLAP], 1 - 0x1p-24);
  operands.at[OVERLAP] = with_number(builder, OP_MIN, with_number(builder, OP_MAX, lower, 0), 1);
  Wire result = emit_on(scope, counterpart(node), operands);
  set_truth(result, "pad_to_max_output_size", true);
  return result;
}

// ---- Layers

static Wire write_lrn(TfScope *scope, const Node *node) {
  Wire result = write_plainly(scope, node);
  set_integer(result, "depth_radius", node->attributes.size / 2);
  set_real(result, "bias", node->attributes.epsilon);
  set_real(result, "alpha", node->attributes.alpha);
  set_real(result, "beta", node->attributes.beta);
  return result;
}

// TensorFlow's optimiser would move a BiasAdd onto such a constant, whose last axis does not fit the bias.
bool endangers_biases(const Node *node) {
  for (int i = 0; i < 2 && (node->op == OP_ADD || node->op == OP_SUB); i++) {
    const Type *own = input_type(node, i);
    const Type *other = input_type(node, !i);
    if (value_is_weight(node->inputs.at[i]) && own->rank >= 2 && own->rank == other->rank &&
        !dim_equal(own->dims[own->rank - 1], other->dims[own->rank - 1]))
      return true;
  }
  return false;
}

// The optimiser also fuses a BiasAdd into a kernel that cannot do groups. It leaves an AddV2 alone.
static Wire add_bias(TfScope *scope, const Node *node, Wire sums) {
  enum { MAX_BIASED_RANK = 5 };
  if (!node_input(node, 2)) return sums;
  int rank = output_type(node)->rank;
  bool has_groups = node->attributes.groups > 1 && !is_native_depthwise(node);
  bool is_safe = rank != UNRANKED && rank <= MAX_BIASED_RANK && !has_groups && !scope->avoids_bias_add;
  return emit_after(scope, is_safe ? "BiasAdd" : "AddV2", sums, node->inputs.at[2]);
}

static Wire write_matmul(TfScope *scope, const Node *node) {
  bool is_batched = output_type(node)->rank != 2;
  Wire product = emit_on(scope, is_batched ? "BatchMatMulV2" : "MatMul", (Values){node->inputs.at, 2});
  set_truth(product, is_batched ? "adj_x" : "transpose_a", node->attributes.transpose_a);
  set_truth(product, is_batched ? "adj_y" : "transpose_b", node->attributes.transpose_b);
  return add_bias(scope, node, product);
}

// With a 1 for the batch and for the channels.
static void set_spatial(Wire window, const Node *node, const char *name, const Spatial values) {
  Message *list = tf_set_list(window, name);
  for (int i = -1; i <= spatial_rank(node); i++)
    put_int(list, TF_ATTR_VALUE_LIST_VALUE__I, i < 0 || i == spatial_rank(node) ? 1 : values[i]);
}

static void set_window(Wire window, const Node *node) {
  set_spatial(window, node, "strides", node->attributes.strides);
  if (window_is_dilated(node)) set_spatial(window, node, "dilations", node->attributes.dilations);
  set_string(window, "padding", window_is_padded_as(node, PADDING_EXPLICIT) ? "VALID" : "SAME");
  set_string(window, "data_format", spatial_rank(node) == 2 ? "NHWC" : "NDHWC");
}

// [kernel..., a group's channels, all the other side's], but a depthwise one ends in [channels, multiplier].
static Value *filter_of(TfScope *scope, const Node *node) {
  const Attributes *attributes = &node->attributes;
  int rank = input_type(node, 1)->rank;
  Axes order = axes_range(1, rank - 1);
  axes_append(&order, filter_group_axis(attributes, rank));
  axes_append(&order, filter_whole_axis(attributes, rank));
  Value *filter = transpose(scope->builder, node->inputs.at[1], order);
  if (is_native_depthwise(node)) {
    int64_t shape[] = {attributes->kernel[0], attributes->kernel[1], attributes->groups, -1};
    filter = reshape(scope->builder, filter, int32_vector(scope, COUNT_OF(shape), shape));
  }
  if (filter->is_constant && !filter->name) filter->name = node->inputs.at[1]->name;
  return filter;
}

static const char *convolution_name(const Node *node) {
  bool is_flat = spatial_rank(node) == 2;
  if (node->op == OP_CONV_TRANSPOSE) return is_flat ? "Conv2DBackpropInput" : "Conv3DBackpropInputV2";
  if (is_native_depthwise(node)) return "DepthwiseConv2dNative";
  return is_flat ? "Conv2D" : "Conv3D";
}

static Wire write_conv(TfScope *scope, const Node *node) {
  Value *x = node->inputs.at[0];
  Value *filter = filter_of(scope, node);
  Wire sums = emit_on(scope, convolution_name(node),
                      node->op == OP_CONV_TRANSPOSE ? VALUES(node->inputs.at[3], filter, x) : VALUES(x, filter));
  set_window(sums, node);
  return add_bias(scope, node, sums);
}

static Wire write_pool(TfScope *scope, const Node *node) {
  const char *deep = node->op == OP_MAX_POOL ? "MaxPool3D" : "AvgPool3D";
  Wire result = emit_on(scope, spatial_rank(node) == 2 ? counterpart(node) : deep, node->inputs);
  set_spatial(result, node, "ksize", node->attributes.kernel);
  set_window(result, node);
  return result;
}

static Wire write_resize(TfScope *scope, const Node *node) {
  const Attributes *attributes = &node->attributes;
  const ResizeRule *rule = resize_rules;
  while (rule->attributes.sampling != attributes->sampling || rule->attributes.coordinates != attributes->coordinates)
    rule++;
  Wire result =
      emit_on(scope, attributes->sampling == SAMPLE_NEAREST ? "ResizeNearestNeighbor" : "ResizeBilinear", node->inputs);
  set_truth(result, "align_corners", rule->align_corners);
  set_truth(result, "half_pixel_centers", rule->half_pixel_centers);
  return result;
}

Wire write_tf_operator(TfScope *scope, const Node *node) {
  static Wire (*const writers[OP_COUNT])(TfScope *, const Node *) = {
      [OP_CLIP] = write_clip,
      [OP_DIV] = write_div,
      [OP_LEAKY_RELU] = write_leaky_relu,
      [OP_CAST] = write_cast,
      [OP_BIT_CAST] = write_bit_cast,
      [OP_STRING_CASE] = write_case,
      [OP_RETYPE] = pass_on,
      [OP_SHAPE] = write_shape,
      [OP_SQUEEZE] = write_squeeze,
      [OP_UNSQUEEZE] = write_unsqueeze,
      [OP_RANGE] = write_range,
      [OP_TRANSPOSE] = write_transpose,
      [OP_CONCAT] = write_with_axis,
      [OP_SPLIT] = write_with_axis,
      [OP_SLICE] = write_slice,
      [OP_PAD] = write_pad,
      [OP_EXPAND] = write_expand,
      [OP_DEPTH_TO_SPACE] = write_blocks,
      [OP_SPACE_TO_DEPTH] = write_blocks,
      [OP_GATHER] = write_with_axis,
      [OP_SCATTER_ND] = write_scatter,
      [OP_SCATTER_REDUCE] = write_scatter,
      [OP_REDUCE_SUM] = write_reduction,
      [OP_REDUCE_MEAN] = write_reduction,
      [OP_REDUCE_PROD] = write_reduction,
      [OP_REDUCE_MIN] = write_reduction,
      [OP_REDUCE_MAX] = write_reduction,
      [OP_ARG_MIN] = write_arg,
      [OP_ARG_MAX] = write_arg,
      [OP_CUMSUM] = write_with_axis,
      [OP_CUMPROD] = write_with_axis,
      [OP_TOP_K] = write_top_k,
      [OP_RANDOM] = write_random,
      [OP_SUPPRESS] = write_suppress,
      [OP_LRN] = write_lrn,
      [OP_MATMUL] = write_matmul,
      [OP_CONV] = write_conv,
      [OP_CONV_TRANSPOSE] = write_conv,
      [OP_MAX_POOL] = write_pool,
      [OP_AVERAGE_POOL] = write_pool,
      [OP_RESIZE] = write_resize,
  };
  return (writers[node->op] ? writers[node->op] : write_plainly)(scope, node);
}
