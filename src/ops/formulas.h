// Arithmetic that several formats have as operators, and the IR spells out.
#pragma once

#include "ops/compose.h"

// x * factor + term
Value *affine(Builder *builder, Value *x, double factor, double term);
// height * op(rate * x)
Value *stretched(Builder *builder, Op op, Value *x, double height, double rate);
Value *softsign(Builder *builder, Value *x);
Value *selu(Builder *builder, Value *x, double alpha, double gamma);
// x where it exceeds the threshold, else 0.
Value *thresholded_relu(Builder *builder, Value *x, double threshold);
// log(1 + x), precise near zero.
Value *log_one_plus(Builder *builder, Value *x);
// A MATMUL either of whose factors may be a vector, as in NumPy. The bias may be NULL.
Value *matrix_product(Builder *builder, Value *a, Value *b, Value *bias, Attributes attributes);
