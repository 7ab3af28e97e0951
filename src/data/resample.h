// Resizes pictures with a bilinear filter that widens as they shrink, so that every source pixel counts.
#pragma once

#include "data/picture.h"

// Rows of RGBA pixels in 0..255, not rounded. The sizes are positive.
float *picture_resample(Arena *arena, const Picture *picture, int64_t height, int64_t width);
