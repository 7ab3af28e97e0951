#include "recipes/statistics.h"

Moments moments_over(Builder *builder, Value *x, Axes axes) {
  Value *mean = reduce(builder, OP_REDUCE_MEAN, x, axes, true);
  return (Moments){mean, reduce(builder, OP_REDUCE_MEAN, binary(builder, OP_SQUARED_DIFFERENCE, x, mean), axes, true)};
}

// A half float can hold neither a large variance nor a small epsilon.
Value *normalized_by(Builder *builder, Value *x, Moments moments, Value *scale, Value *offset, double epsilon) {
  DType own = x->type.dtype;
  DType wide = own == DTYPE_FLOAT64 ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
  Value *variance = with_number(builder, OP_ADD, cast(builder, moments.variance, wide), epsilon);
  Value *factor = binary(builder, OP_DIV, cast(builder, scale, wide), unary(builder, OP_SQRT, variance));
  Value *shift = binary(builder, OP_MUL, cast(builder, moments.mean, wide), factor);
  Value *term = binary(builder, OP_SUB, cast(builder, offset, wide), shift);
  return binary(builder, OP_ADD, binary(builder, OP_MUL, x, cast(builder, factor, own)), cast(builder, term, own));
}

Value *norm_terms(Builder *builder, Value *x, double order) {
  if (order == 2) return binary(builder, OP_MUL, x, x);
  return order == 1 ? unary(builder, OP_ABS, x) : with_number(builder, OP_POW, unary(builder, OP_ABS, x), order);
}

Value *norm_of_sum(Builder *builder, Value *sum, double order) {
  if (order == 2) return unary(builder, OP_SQRT, sum);
  return order == 1 ? sum : with_number(builder, OP_POW, sum, 1 / order);
}

Value *norm_over(Builder *builder, Value *x, Axes axes, double order) {
  Value *terms = norm_terms(builder, widened(builder, x), order);
  return cast(builder, norm_of_sum(builder, reduce(builder, OP_REDUCE_SUM, terms, axes, true), order), x->type.dtype);
}

Value *divided_unless_by_zero(Builder *builder, Value *x, Value *divisor) {
  Value *is_zero = with_number(builder, OP_EQUAL, divisor, 0);
  return binary(builder, OP_DIV, x, where(builder, is_zero, scalar_like(builder, x, 1), divisor));
}
