// NumPy's .npy files. NumPy has no bfloat16, so it is the two-byte void type, as the ml_dtypes package saves it.
#pragma once

#include "base/text.h"
#include "ir/tensor.h"

bool is_npy(Slice file);

// The result is aligned, row-major and in the machine's byte order. It may point into `file`.
Tensor npy_read(Arena *arena, Slice file);

// From the start of a file of this size, a tensor without data; the elements are the file's last bytes. It has no type
// unless those are as npy_read() would give them.
Tensor npy_outline(Slice start, size_t file_size);

typedef struct {
  Slice header, elements;
} NpyParts;

// Floats of 8 bits and fewer are saved as float32, and integers of fewer as int8.
NpyParts npy_parts(Arena *arena, const Tensor *tensor);
