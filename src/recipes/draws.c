#include "recipes/draws.h"

// A sample's class is the number of running totals that its draw has reached.
Value *drawn_classes(Builder *builder, Value *weights, Value *draws) {
  Value *totals = build(builder, OP_CUMSUM, ATTRIBUTES(.axis = -1), VALUES(cast(builder, weights, DTYPE_FLOAT32)));
  totals = unsqueeze(builder, totals, AXES(-2));
  draws = binary(builder, OP_MUL, unsqueeze(builder, draws, AXES(-1)), slice(builder, totals, -1, -1, INT64_MAX));
  Value *reached = cast(builder, binary(builder, OP_LESS_EQUAL, slice(builder, totals, -1, 0, -1), draws), DTYPE_INT32);
  return reduce(builder, OP_REDUCE_SUM, reached, AXES(-1), false);
}

Value *exponent_shift(Builder *builder, Value *maximum) {
  double limit = maximum->type.dtype == DTYPE_FLOAT16 ? 65504 : 0x1p127;
  return clip(builder, maximum, -limit, limit);
}

Value *log_sum_exp(Builder *builder, Value *x, Axes axes, bool keep_dims) {
  Value *shift = exponent_shift(builder, reduce(builder, OP_REDUCE_MAX, x, axes, true));
  Value *sum = reduce(builder, OP_REDUCE_SUM, unary(builder, OP_EXP, binary(builder, OP_SUB, x, shift)), axes, true);
  Value *result = binary(builder, OP_ADD, unary(builder, OP_LOG, sum), shift);
  return keep_dims ? result : squeeze(builder, result, axes);
}
