// What a user declares about a model's inputs when opening it.
#pragma once

#include "ir/model.h"
#include "nnferry.h"

// Fixes the sizes that all of an input's shapes agree on, and notes what the others may be.
void declare_shapes(Arena *arena, Entry *entry, const nf_shape *shapes, int count);

void declare_picture(Arena *arena, Entry *entry, const nf_picture_input *picture);
