// From what a file holds to what an input takes.
#pragma once

#include "data/picture.h"
#include "ir/model.h"
#include "nnferry.h"

// In the input's type, if it has the same numbers there. Fails unless the input can take it.
Tensor array_for_input(Arena *arena, const Value *input, const Tensor *array);

// The options may be NULL.
Tensor picture_for_input(Arena *arena, const Entry *entry, int position, const nf_picture_options *options, Slice file);
