// How the row of a pointwise operator is written. In an expression, `a` and `b` are the operands.
#pragma once

#include "ops/compose.h"

#define REAL(id, expression)                                                                                           \
  static double real_##id(double a, double b, const Attributes *attributes) { return expression; }
#define INTEGER(id, expression)                                                                                        \
  static int64_t integer_##id(int64_t a, int64_t b) { return expression; }
#define ROW(id, arity, ...)                                                                                            \
  OPERATOR(id, .required = (arity), .infer = infer_broadcast, .evaluate = evaluate_pointwise, .real = real_##id,       \
           __VA_ARGS__)

#define FLOAT_FUNCTION(id, expression, ...) REAL(id, expression) ROW(id, 1, .types = FLOATS, __VA_ARGS__)
