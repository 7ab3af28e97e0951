#pragma once

#include "ops/compose.h"

// In the float type that a chain of operations on x should be computed in.
static inline Value *widened(Builder *builder, Value *x) {
  return x->type.dtype == DTYPE_FLOAT64 ? x : cast(builder, x, DTYPE_FLOAT32);
}
