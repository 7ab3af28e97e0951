// The bytes of a tensor, read as elements of another width.
#pragma once

#include "ops/builder.h"

// The parts of complex numbers that were made from parts and then only moved; NULL for any other value.
Value *earlier_parts(Builder *builder, Value *x);
