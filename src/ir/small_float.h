// Floats of 8 bits and fewer.
#pragma once

#include "ir/dtype.h"

double from_small_float(uint8_t code, DType dtype);
// Rounds to nearest even; E8M0 rounds up and stays in range. Too large a value becomes infinity where the type has it,
// else NaN where it has that, else the largest value.
uint8_t to_small_float(double value, DType dtype);
double small_float_largest(DType dtype);
