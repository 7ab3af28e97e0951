#pragma once

#include "ops/builder.h"

// The equation is NumPy's, with or without an arrow. An axis of size 1 broadcasts.
Value *einsum(Builder *builder, const char *equation, Values operands);
