// Classes chosen by random draws, and sums of probabilities that are given as logarithms.
#pragma once

#include "ops/compose.h"

// The weights are [..., classes] and need not sum to 1. Gives an int32 class for each uniform draw [..., samples].
Value *drawn_classes(Builder *builder, Value *weights, Value *draws);

// What to take from x before exp(), given its maximum. It is finite, so that infinity does not turn into NaN.
Value *exponent_shift(Builder *builder, Value *maximum);
Value *log_sum_exp(Builder *builder, Value *x, Axes axes, bool keep_dims);
