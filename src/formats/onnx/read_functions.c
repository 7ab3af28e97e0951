// Mathematical functions that are spelled out in the IR's operators.
#include "formats/onnx/read_functions.h"

#include <math.h>

#include "ops/bits.h"
#include "ops/formulas.h"
#include "recipes/einsum.h"

static Value *read_is_inf(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  if (x->type.dtype != DTYPE_FLOAT64) x = cast(builder, x, DTYPE_FLOAT32);
  bool detects_positive = int_attribute(import, "detect_positive", 1);
  bool detects_negative = int_attribute(import, "detect_negative", 1);
  if (detects_positive && detects_negative) x = unary(builder, OP_ABS, x);
  if (!detects_positive && !detects_negative)
    return expand(builder, scalar(builder, DTYPE_BOOL, 0), shape_of(builder, x));
  return with_number(builder, OP_EQUAL, x, detects_positive ? INFINITY : -INFINITY);
}

static Value *read_celu(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  float alpha = float_attribute(import, "alpha", 1);
  Value *growth = unary(builder, OP_EXP, with_number(builder, OP_DIV, with_number(builder, OP_MIN, x, 0), alpha));
  Value *below = with_number(builder, OP_MUL, with_number(builder, OP_SUB, growth, 1), alpha);
  return binary(builder, OP_ADD, clip(builder, x, 0, INFINITY), below);
}

static Value *read_swish(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  float alpha = float_attribute(import, "alpha", 1);
  if (alpha == 1) return unary(builder, OP_SILU, x);
  return binary(builder, OP_MUL, x, unary(builder, OP_SIGMOID, with_number(builder, OP_MUL, x, alpha)));
}

static Value *read_shrink(Import *import) {
  Builder *builder = import->builder;
  DType dtype = input(import, 0)->type.dtype;
  Value *x = cast(builder, input(import, 0), dtype_in(dtype, FLOATS) ? dtype : DTYPE_FLOAT32);
  float bias = float_attribute(import, "bias", 0);
  float threshold = float_attribute(import, "lambd", 0.5F);
  Value *upper = where(builder, with_number(builder, OP_GREATER, x, threshold), with_number(builder, OP_SUB, x, bias),
                       scalar_like(builder, x, 0));
  return cast(
      builder,
      where(builder, with_number(builder, OP_LESS, x, -threshold), with_number(builder, OP_ADD, x, bias), upper),
      dtype);
}

static Value *read_thresholded_relu(Import *import) {
  return thresholded_relu(import->builder, input(import, 0), float_attribute(import, "alpha", 1));
}

// Before opset 13, the axis and all those after it counted as one.
static Value *read_hardmax(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  int axis = checked_axis(axis_attribute(import, "axis", import->opset < 13 ? 1 : -1), rank_of(x));
  Value *lines = import->opset < 13 ? merge_from(builder, x, axis) : x;
  Value *best =
      build(builder, OP_ARG_MAX, ATTRIBUTES(.dtype = DTYPE_INT64, .axis = axis, .keep_dims = true), VALUES(lines));
  Value *positions = along_axis(builder, positions_along(builder, lines, axis), axis, rank_of(lines));
  return reshape(builder, cast(builder, binary(builder, OP_EQUAL, positions, best), x->type.dtype),
                 shape_of(builder, x));
}

static Value *read_mean_variance_normalization(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  Value *listed = ints_attribute(import, "axes");
  Axes axes = listed ? constant_axes(import, listed) : AXES(0, 2, 3);
  if (!axes.count) axes = axes_range(0, rank_of(x));
  Value *centered = binary(builder, OP_SUB, x, reduce(builder, OP_REDUCE_MEAN, x, axes, true));
  Value *variance = reduce(builder, OP_REDUCE_MEAN, binary(builder, OP_MUL, centered, centered), axes, true);
  return binary(builder, OP_DIV, centered, with_number(builder, OP_ADD, unary(builder, OP_SQRT, variance), 1e-9));
}

static Value *read_bitwise_not(Import *import) {
  Value *ones = cast(import->builder, scalar(import->builder, DTYPE_INT64, -1), input(import, 0)->type.dtype);
  return binary(import->builder, OP_BIT_XOR, input(import, 0), ones);
}

// A shift by the type's bits or more gives zero.
static Value *read_bit_shift(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  int direction = choice_attribute(import, "direction", (const char *const[]){"LEFT", "RIGHT", NULL}, -1);
  require(direction >= 0, "it has no direction");
  require_supported(dtype_in(x->type.dtype, UNSIGNED_INTEGERS), "%s inputs are not supported",
                    dtype_name(x->type.dtype));
  Value *distance = with_number(builder, OP_MIN, input(import, 1), dtype_bits(x->type.dtype) - 1);
  Value *shifted = direction ? binary(builder, OP_SHIFT_RIGHT, x, distance)
                             : binary(builder, OP_MUL, x, powers_of_two(builder, distance));
  return where(builder, binary(builder, OP_EQUAL, distance, input(import, 1)), shifted, scalar_like(builder, x, 0));
}

static Value *read_einsum(Import *import) {
  const Message *equation = find_attribute(import, "equation", ONNX_ATTRIBUTE_TYPE(STRING));
  require(equation, "it has no equation");
  Values operands = values_new(import->arena, import->inputs.count);
  for (int i = 0; i < operands.count; i++) operands.at[i] = input(import, i);
  return einsum(import->builder, get_text(import->arena, equation, ONNX_ATTRIBUTE__S), operands);
}

const OperatorReader onnx_function_readers[] = {
    {"IsInf", read_is_inf, .is_composite = true},
    {"Celu", read_celu, .is_composite = true},
    {"Swish", read_swish, .is_composite = true},
    {"Shrink", read_shrink, .is_composite = true},
    {"ThresholdedRelu", read_thresholded_relu, .is_composite = true},
    {"Hardmax", read_hardmax, .is_composite = true},
    {"MeanVarianceNormalization", read_mean_variance_normalization, .is_composite = true},
    {"BitwiseNot", read_bitwise_not, .is_composite = true},
    {"BitShift", read_bit_shift, .is_composite = true},
    {"Einsum", read_einsum, .is_composite = true},
    {"RandomUniform", read_random_uniform, .is_composite = true},
    {"RandomUniformLike", read_random_uniform, .is_composite = true},
    {"RandomNormal", read_random_normal, .is_composite = true},
    {"RandomNormalLike", read_random_normal, .is_composite = true},
    {"Bernoulli", read_bernoulli, .is_composite = true},
    {"Multinomial", read_multinomial, .is_composite = true},
    {"Dropout", read_dropout},
    {0},
};
