// NumPy's strings: a fixed number of 32-bit code points each, padded with zeros.
#pragma once

#include "ir/tensor.h"

// `points` has `width` for each of the type's elements, and may be misaligned.
Tensor strings_from_code_points(Arena *arena, const Type *type, const char *points, int64_t width, bool is_big_endian);

// Bytes that are not UTF-8 become U+FFFD.
Slice strings_to_code_points(Arena *arena, const Tensor *strings, int64_t *width);
