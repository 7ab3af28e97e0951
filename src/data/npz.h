// NumPy's .npz files: zip archives of .npy files.
#pragma once

#include "base/text.h"
#include "ir/tensor.h"

typedef struct {
  const char *name;
  Tensor tensor;
} NamedTensor;

typedef LIST(NamedTensor) NamedTensors;

NamedTensors npz_read(Arena *arena, Slice file);

// Writes the file whole or not at all. A name may be repeated only for an equal tensor, which is stored once.
void npz_write(Arena *arena, const char *path, NamedTensors arrays);
