// Samples images [N, C, spatial...] at points that may be computed at run time.
#pragma once

#include "ops/interpolation.h"

// What lies beyond the image. It is reflected about the centres of its end pixels, or mirrored about their outer edges.
typedef enum { OUTSIDE_ZERO, OUTSIDE_BORDER, OUTSIDE_REFLECTED, OUTSIDE_MIRRORED } Outside;

// [N, spatial..., C], widened.
Value *as_pixels(Builder *builder, Value *images);
// From [lists, samples, C] to [lists, C, sizes...], in the type of `model`.
Value *as_images(Builder *builder, Value *samples, Value *sizes, const Value *model);

// The positions in pixels of coordinates that run from -1 to 1 across an axis of this size.
Value *grid_positions(Builder *builder, Value *coordinates, Value *size, bool aligns_corners);

// The grid is [N, places..., spatial rank] and lists the last axis first. Returns its columns in the order of the
// images' axes, each [N, samples] and widened.
Values grid_columns(Builder *builder, Value *images, Value *grid);
// [N, samples, C], from positions in pixels that are laid out as such columns.
Value *sampled_at(Builder *builder, Value *images, Values positions, const Filter *filter, Outside outside);

// The grid that matrices [N, rank, rank + 1] make of the cells of images with these int64 spatial sizes.
Value *affine_grid(Builder *builder, Value *matrices, Value *sizes, bool aligns_corners);
