// PNG and JPEG files.
#pragma once

#include "base/text.h"

enum { RED, GREEN, BLUE, ALPHA, PIXEL_SIZE };

// Rows of 8-bit RGBA pixels from the top, whatever the file has.
typedef struct {
  int64_t height, width;
  bool is_grey;
  uint8_t *pixels;
} Picture;

bool is_picture(Slice file);
Picture picture_decode(Arena *arena, Slice file);
