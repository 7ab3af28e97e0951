// NumPy's .npz files: zip archives of .npy files.
#pragma once

#include "data/archive.h"
#include "ir/tensor.h"

typedef struct {
  const char *name;
  Tensor tensor;
  MemberStream *stream; // if the tensor has no data
} NamedTensor;

typedef LIST(NamedTensor) NamedTensors;

NamedTensors npz_read(Arena *arena, Slice file);
// The same, but arrays stay in the archive where they can, for npz_rows().
NamedTensors npz_open(Arena *arena, Slice file);
// Some positions of the array's first axis. Whatever has to be read goes in `scratch`.
Tensor npz_rows(Arena *scratch, const NamedTensor *array, int64_t first, int64_t count);

// Writes the file whole or not at all. A name may be repeated only for an equal tensor, which is stored once.
void npz_write(Arena *arena, const char *path, NamedTensors arrays);

// Whether it is one array, as numpy.savez() saves it without a keyword.
bool npz_is_unnamed(NamedTensors arrays);
