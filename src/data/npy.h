// NumPy's .npy files. NumPy has no bfloat16, so it is the two-byte void type, as the ml_dtypes package saves it.
#pragma once

#include "base/text.h"
#include "ir/tensor.h"

bool is_npy(Slice file);

// The result is aligned, row-major and in the machine's byte order. It may point into `file`.
Tensor npy_read(Arena *arena, Slice file);

// What goes before the tensor's bytes.
Slice npy_header(Arena *arena, const Tensor *tensor);
