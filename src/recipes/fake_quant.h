// Floats rounded to the steps of a quantisation, as in training.
#pragma once

#include "ops/compose.h"

// The range broadcasts against x, and is first moved so that zero is one of its steps. A narrow one lacks the lowest
// code. Halves round up.
Value *fake_quantize(Builder *builder, Value *x, Value *low, Value *high, int64_t bits, bool is_narrow);
