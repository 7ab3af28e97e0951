// Arithmetic, bits and products.
#include <math.h>

#include "base/numbers.h"
#include "formats/onnx/reader.h"
#include "ops/bits.h"
#include "ops/formulas.h"
#include "recipes/einsum.h"
#include "recipes/precision.h"

// Before opset 7, the second operand could be lined up with any axis of the first.
static Value *read_binary(Import *import) {
  Value *a = input(import, 0);
  Value *b = input(import, 1);
  if (import->opset < 7 && int_attribute(import, "broadcast", 0)) {
    int axis = axis_attribute(import, "axis", rank_of(a) - rank_of(b));
    if (axis < 0) axis = checked_axis(axis, rank_of(a));
    b = unsqueeze(import->builder, b, axes_range(rank_of(b), rank_of(a) - axis));
  }
  if (import->opset < 7) ignore_attribute(import, "axis");
  return binary(import->builder, import->row->op, a, b);
}

static Value *combine_inputs(Import *import) {
  Value *result = input(import, 0);
  for (int i = 1; i < import->inputs.count; i++)
    result = binary(import->builder, import->row->op, result, input(import, i));
  return result;
}

static Value *read_variadic(Import *import) {
  return import->inputs.count > 2 ? read_as_composite(import, combine_inputs) : combine_inputs(import);
}

static Value *read_mean(Import *import) {
  return with_number(import->builder, OP_DIV, combine_inputs(import), import->inputs.count);
}

// The type to compute in, where the base's would change the exponent.
static DType power_dtype(Builder *builder, Value *base, const Value *exponent) {
  double number = 0;
  bool is_natural = constant_scalar(exponent, &number) && number >= 0 && number == floor(number);
  if (dtype_in(base->type.dtype, FLOATS)) return widened(builder, base)->type.dtype;
  return dtype_in(exponent->type.dtype, FLOATS) && !is_natural ? exponent->type.dtype : base->type.dtype;
}

static Value *read_pow(Import *import) {
  Builder *builder = import->builder;
  Value *base = input(import, 0);
  Value *exponent = input(import, 1);
  if (base->type.dtype == exponent->type.dtype) return read_binary(import);
  DType dtype = power_dtype(builder, base, exponent);
  return cast(builder, binary(builder, OP_POW, cast(builder, base, dtype), cast(builder, exponent, dtype)),
              base->type.dtype);
}

static Value *read_mod(Import *import) {
  return build(import->builder, int_attribute(import, "fmod", 0) ? OP_TRUNC_MOD : OP_FLOOR_MOD, NULL, import->inputs);
}

static Value *read_reciprocal(Import *import) {
  return binary(import->builder, OP_DIV, scalar_like(import->builder, input(import, 0), 1), input(import, 0));
}

static Value *read_is_nan(Import *import) {
  Value *x = input(import, 0);
  if (dtype_in(x->type.dtype, SMALL_FLOATS)) x = cast(import->builder, x, DTYPE_FLOAT32);
  return binary(import->builder, OP_NOT_EQUAL, x, x);
}

static Value *read_is_inf(Import *import) {
  Builder *builder = import->builder;
  Value *x = widened(builder, input(import, 0));
  bool detects_positive = int_attribute(import, "detect_positive", 1);
  bool detects_negative = int_attribute(import, "detect_negative", 1);
  if (detects_positive && detects_negative) x = unary(builder, OP_ABS, x);
  if (!detects_positive && !detects_negative)
    return expand(builder, scalar(builder, DTYPE_BOOL, 0), shape_of(builder, x));
  return with_number(builder, OP_EQUAL, x, detects_positive ? INFINITY : -INFINITY);
}

Value *integers_as_reals(Builder *builder, Value *x) {
  return dtype_in(x->type.dtype, INTEGERS) ? cast(builder, x, DTYPE_FLOAT64) : x;
}

Value *real_function(Builder *builder, Op op, Value *x) {
  return cast(builder, unary(builder, op, integers_as_reals(builder, x)), x->type.dtype);
}

static Value *read_erf(Import *import) { return real_function(import->builder, OP_ERF, input(import, 0)); }

// ---- Bits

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

// ---- Products

static Value *read_matmul(Import *import) {
  return matrix_product(import->builder, input(import, 0), input(import, 1), NULL, (Attributes){0});
}

static Value *scaled(Builder *builder, Value *x, float factor) {
  return factor == 1
             ? x
             : cast(builder, with_number(builder, OP_MUL, integers_as_reals(builder, x), factor), x->type.dtype);
}

static Value *read_gemm(Import *import) {
  Builder *builder = import->builder;
  ignore_attribute(import, "broadcast");
  Attributes attributes = {.transpose_a = int_attribute(import, "transA", 0),
                           .transpose_b = int_attribute(import, "transB", 0)};
  float alpha = float_attribute(import, "alpha", 1);
  float beta = float_attribute(import, "beta", 1);
  Value *b = input(import, 1);
  Value *term = optional_input(import, 2) && beta != 0 ? scaled(builder, input(import, 2), beta) : NULL;
  bool is_bias = term && alpha == 1 && term->type.rank == 1 && b->type.rank == 2 &&
                 dim_equal(term->type.dims[0], b->type.dims[!attributes.transpose_b]);
  Value *product = scaled(
      builder, build(builder, OP_MATMUL, &attributes, VALUES(input(import, 0), b, is_bias ? term : NULL)), alpha);
  return term && !is_bias ? binary(builder, OP_ADD, product, term) : product;
}

static Value *read_einsum(Import *import) {
  const char *equation = text_attribute(import, "equation", NULL);
  require(equation, "it has no equation");
  Values operands = values_new(import->arena, import->inputs.count);
  for (int i = 0; i < operands.count; i++) operands.at[i] = input(import, i);
  return einsum(import->builder, equation, operands);
}

const OperatorReader onnx_math_readers[] = {
    {"Add", read_binary, OP_ADD},
    {"Sub", read_binary, OP_SUB},
    {"Mul", read_binary, OP_MUL},
    {"Div", read_binary, OP_DIV},
    {"Equal", read_binary, OP_EQUAL},
    {"Less", read_binary, OP_LESS},
    {"Greater", read_binary, OP_GREATER},
    {"And", read_binary, OP_AND},
    {"Or", read_binary, OP_OR},
    {"Xor", read_binary, OP_NOT_EQUAL, .is_composite = true},
    {"Erf", read_erf},
    {"Pow", read_pow, OP_POW},
    {"Mod", read_mod},
    {"Min", read_variadic, OP_MIN},
    {"Max", read_variadic, OP_MAX},
    {"Sum", read_variadic, OP_ADD},
    {"Mean", read_mean, OP_ADD, .is_composite = true},
    {"Reciprocal", read_reciprocal, .is_composite = true},
    {"IsNaN", read_is_nan, .is_composite = true},
    {"MatMul", read_matmul},
    {"Gemm", read_gemm},
    {"IsInf", read_is_inf, .is_composite = true},
    {"BitwiseNot", read_bitwise_not, .is_composite = true},
    {"BitShift", read_bit_shift, .is_composite = true},
    {"Einsum", read_einsum, .is_composite = true},
    {0},
};
