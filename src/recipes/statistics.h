// Moments and norms, and normalising by them.
#pragma once

#include "recipes/precision.h"

typedef struct {
  Value *mean, *variance;
} Moments;

// The axes stay, with size 1.
Moments moments_over(Builder *builder, Value *x, Axes axes);
// (x - mean) / sqrt(variance + epsilon) * scale + offset, as one product and one sum. The operands broadcast against x,
// and may have any float type.
Value *normalized_by(Builder *builder, Value *x, Moments moments, Value *scale, Value *offset, double epsilon);

// |x| ^ order, and the root that undoes that for a sum of such terms.
Value *norm_terms(Builder *builder, Value *x, double order);
Value *norm_of_sum(Builder *builder, Value *sum, double order);
// The axes stay, with size 1.
Value *norm_over(Builder *builder, Value *x, Axes axes, double order);
// x stays as it is where the divisor is zero.
Value *divided_unless_by_zero(Builder *builder, Value *x, Value *divisor);
