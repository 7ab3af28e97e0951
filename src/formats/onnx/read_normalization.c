// Normalisation by moments, by norms and by neighbours.
#include "base/numbers.h"
#include "formats/onnx/reader.h"
#include "recipes/statistics.h"

static Value *by_channel(Import *import, int index) {
  Value *x = input(import, 0);
  Value *operand = input(import, index);
  return rank_of(operand) == 1 && rank_of(x) > 1 ? along_axis(import->builder, operand, 1, rank_of(x)) : operand;
}

static Value *channel_operand(Import *import, int index) {
  return cast(import->builder, by_channel(import, index), input(import, 0)->type.dtype);
}

static Value *normalize_batch(Import *import, Moments moments) {
  return normalized_by(import->builder, input(import, 0), moments, by_channel(import, 1), by_channel(import, 2),
                       float_attribute(import, "epsilon", 1e-5F));
}

// After the result come the running mean and variance, and in old opsets those of the batch.
static Value *read_training_batch_normalization(Import *import) {
  enum { MEAN = 3, VARIANCE };
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  Axes axes = rank_of(input(import, MEAN)) > 1 ? AXES(0) : axes_complement(AXES(1), rank_of(x));
  Moments batch = moments_over(builder, widened(builder, x), axes);
  float momentum = float_attribute(import, "momentum", 0.9F);
  Value *running[2];
  Value *own[] = {batch.mean, batch.variance};
  for (int i = 0; i < COUNT_OF(own); i++) {
    Value *earlier = input(import, MEAN + i);
    own[i] = cast(builder, reshape(builder, own[i], shape_of(builder, earlier)), earlier->type.dtype);
    running[i] = binary(builder, OP_ADD, with_number(builder, OP_MUL, earlier, momentum),
                        with_number(builder, OP_MUL, own[i], 1 - momentum));
  }
  return build_tuple(builder, VALUES(normalize_batch(import, batch), running[0], running[1], own[0], own[1]));
}

static Value *read_batch_normalization(Import *import) {
  ignore_attribute(import, "momentum");
  ignore_attribute(import, "is_test"); // the number of outputs says the same
  ignore_attribute(import, "spatial"); // and so do the shapes of the statistics
  if (int_attribute(import, "training_mode", import->opset < 14 && import->output_count > 1))
    return read_as_composite(import, read_training_batch_normalization);
  return normalize_batch(import, (Moments){by_channel(import, 3), by_channel(import, 4)});
}

static Value *normalize(Import *import, Axes axes, Values operands) {
  ignore_attribute(import, "stash_type"); // the least precision of the statistics
  Attributes attributes = {.axes = axes,
                           .epsilon = float_attribute(import, "epsilon", 1e-5F),
                           .uncentered = is_operator(import, "RMSNormalization")};
  return build(import->builder, OP_NORMALIZE, &attributes, operands);
}

static Axes trailing_axes(Import *import) {
  int axis = axis_attribute(import, "axis", -1);
  return axes_range(axis, axis < 0 ? 0 : rank_of(input(import, 0)));
}

static Value *read_layer_statistics(Import *import) {
  Builder *builder = import->builder;
  DType dtype = dtype_from_onnx(int_attribute(import, "stash_type", dtype_to_onnx(DTYPE_FLOAT32)));
  Moments moments = moments_over(builder, widened(builder, input(import, 0)), trailing_axes(import));
  Value *variance = with_number(builder, OP_ADD, moments.variance, float_attribute(import, "epsilon", 1e-5F));
  return build_tuple(builder, VALUES(normalize(import, trailing_axes(import), import->inputs),
                                     cast(builder, moments.mean, dtype),
                                     cast(builder, unary(builder, OP_RSQRT, variance), dtype)));
}

static Value *read_layer_normalization(Import *import) {
  if (import->output_count > 1) return read_as_composite(import, read_layer_statistics);
  return normalize(import, trailing_axes(import), import->inputs);
}

static Value *read_instance_normalization(Import *import) {
  Value *x = input(import, 0);
  return normalize(import, axes_range(2, rank_of(x)),
                   VALUES(x, channel_operand(import, 1), channel_operand(import, 2)));
}

// Before opset 21, the scale and the bias had an element for each group.
static Value *read_group_normalization(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  int64_t groups = int_attribute(import, "num_groups", 0);
  require(groups > 0, "num_groups is not positive");
  Value *grouped = reshape_by_sizes(builder, x, VALUES(size_of(builder, x, 0), INTEGERS_OF(builder, groups, -1)));
  bool is_per_group = import->opset < 21;
  Value *scale = is_per_group ? along_axis(builder, input(import, 1), 1, 3) : NULL;
  Value *bias = is_per_group ? along_axis(builder, input(import, 2), 1, 3) : NULL;
  x = reshape(builder, normalize(import, AXES(2), VALUES(grouped, scale, bias)), shape_of(builder, x));
  return is_per_group ? x
                      : binary(builder, OP_ADD, binary(builder, OP_MUL, x, channel_operand(import, 1)),
                               channel_operand(import, 2));
}

// A vector of zeros stays one.
static Value *read_lp_normalization(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  int64_t p = int_attribute(import, "p", 2);
  require(p == 1 || p == 2, "p is neither 1 nor 2");
  return divided_unless_by_zero(builder, x,
                                norm_over(builder, x, AXES((int8_t)axis_attribute(import, "axis", -1)), (double)p));
}

static Value *read_lrn(Import *import) {
  int32_t size = checked_int32(int_attribute(import, "size", 0));
  Attributes attributes = {.size = size,
                           .alpha = float_attribute(import, "alpha", 1e-4F) / (float)size,
                           .beta = float_attribute(import, "beta", 0.75F),
                           .epsilon = float_attribute(import, "bias", 1)};
  return build(import->builder, OP_LRN, &attributes, import->inputs);
}

static Value *read_mean_variance_normalization(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  Value *listed = ints_attribute(import, "axes");
  Axes axes = listed ? constant_axes(import, listed) : AXES(0, 2, 3);
  if (!axes.count) axes = axes_range(0, rank_of(x));
  Moments moments = moments_over(builder, x, axes);
  Value *deviation = with_number(builder, OP_ADD, unary(builder, OP_SQRT, moments.variance), 1e-9);
  return binary(builder, OP_DIV, binary(builder, OP_SUB, x, moments.mean), deviation);
}

const OperatorReader onnx_normalization_readers[] = {
    {"BatchNormalization", read_batch_normalization},
    {"LayerNormalization", read_layer_normalization},
    {"RMSNormalization", read_layer_normalization},
    {"InstanceNormalization", read_instance_normalization},
    {"GroupNormalization", read_group_normalization, .is_composite = true},
    {"LpNormalization", read_lp_normalization, .is_composite = true},
    {"LRN", read_lrn},
    {"MeanVarianceNormalization", read_mean_variance_normalization, .is_composite = true},
    {0},
};
