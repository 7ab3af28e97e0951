#pragma once

#include "ops/builder.h"

// 2 to each exponent, in the exponents' type, wrapped around. Exponents run from 0 to the type's bits less one.
Value *powers_of_two(Builder *builder, Value *exponents);
