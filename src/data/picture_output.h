// Turns a tensor into a picture.
#pragma once

#include "base/text.h"
#include "ir/tensor.h"

// Whether it has two large axes, and at most one other, before or after them, with 3 or 4 channels.
bool looks_like_picture(const Tensor *tensor);

typedef struct {
  double black, white; // the elements that become the pixels 0 and 255
} Levels;

// The first of 0 to 1, -1 to 1 and 0 to 255 that nearly all its elements fit; else from the least to the greatest.
Levels guess_levels(const Tensor *tensor);

// The bytes of a PNG file.
Slice encode_png(Arena *arena, const Tensor *tensor, Levels levels, bool is_bgr);
