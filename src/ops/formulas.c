#include "ops/formulas.h"

Value *affine(Builder *builder, Value *x, double factor, double term) {
  if (factor != 1) x = with_number(builder, OP_MUL, x, factor);
  return term == 0 ? x : with_number(builder, OP_ADD, x, term);
}

Value *stretched(Builder *builder, Op op, Value *x, double height, double rate) {
  return affine(builder, unary(builder, op, affine(builder, x, rate, 0)), height, 0);
}

Value *softsign(Builder *builder, Value *x) {
  return binary(builder, OP_DIV, x, with_number(builder, OP_ADD, unary(builder, OP_ABS, x), 1));
}

Value *selu(Builder *builder, Value *x, double alpha, double gamma) {
  return affine(builder, build(builder, OP_ELU, ATTRIBUTES(.alpha = (float)alpha), VALUES(x)), gamma, 0);
}

Value *thresholded_relu(Builder *builder, Value *x, double threshold) {
  return where(builder, with_number(builder, OP_GREATER, x, threshold), x, scalar_like(builder, x, 0));
}

// 1 + x loses digits, and a runtime's logarithm is coarse near 1. So there it is the series of 2 atanh(x / (2 + x)).
Value *log_one_plus(Builder *builder, Value *x) {
  const double reach = 0.2; // of the ratio, within which the series is right to the last digit
  Value *ratio = binary(builder, OP_DIV, x, with_number(builder, OP_ADD, x, 2));
  Value *square = binary(builder, OP_MUL, ratio, ratio);
  int power = x->type.dtype == DTYPE_FLOAT64 ? 21 : 9;
  Value *series = scalar_like(builder, x, 2.0 / power);
  for (power -= 2; power > 0; power -= 2)
    series = with_number(builder, OP_ADD, binary(builder, OP_MUL, square, series), 2.0 / power);
  return where(builder, with_number(builder, OP_LESS, square, reach * reach), binary(builder, OP_MUL, series, ratio),
               unary(builder, OP_LOG, with_number(builder, OP_ADD, x, 1)));
}

Value *matrix_product(Builder *builder, Value *a, Value *b, Value *bias, Attributes attributes) {
  Axes added = {0};
  if (a->type.rank == 1) {
    a = unsqueeze(builder, a, AXES(0));
    attributes.transpose_a = false;
    axes_append(&added, -2);
  }
  if (b->type.rank == 1) {
    b = unsqueeze(builder, b, AXES(1));
    attributes.transpose_b = false;
    axes_append(&added, -1);
  }
  return squeeze(builder, build(builder, OP_MATMUL, &attributes, bias ? VALUES(a, b, bias) : VALUES(a, b)), added);
}
