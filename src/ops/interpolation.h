// Reading an image between its pixels, at positions that may be computed at run time.
// A position is a float, and pixel i is at i. A size is a vector of one, in the type of the positions.
#pragma once

#include "ops/builder.h"

// The numbers are how far each reaches.
typedef enum { FILTER_NEAREST, FILTER_LINEAR, FILTER_CUBIC } FilterKind;

typedef struct {
  FilterKind kind;
  float cubic_slope; // at a distance of one pixel
  Value *sharpness;  // if present, distances are multiplied by it, so that a value below 1 blurs
} Filter;

// The pixels that make up each sample along one axis. Both have the shape of the samples, and then an axis of taps.
typedef struct {
  Value *positions, *weights;
} Taps;

// The nearest pixel of two is the even one.
Taps taps_around(Builder *builder, Value *positions, const Filter *filter);
// Gives no weight to the taps that lie outside.
Taps taps_inside(Builder *builder, Taps taps, Value *size);

Value *is_between(Builder *builder, Value *x, Value *low, Value *high);
// Whether each position lies between the first pixel and the last.
Value *is_inside(Builder *builder, Value *positions, Value *size);
Value *moved_inside(Builder *builder, Value *positions, Value *size);
// The int64 index of the nearest pixel that exists, for positions that are whole numbers.
Value *pixel_indices(Builder *builder, Value *positions, Value *size);
// The size of an axis of x, in the type of `model`.
Value *real_size(Builder *builder, Value *x, int axis, const Value *model);

// Of images [N, spatial..., C], for lists of samples that each read the image which `owners` [lists] names, with taps
// [lists, samples, taps] for each spatial axis: each combination's pixel times its weight, as [lists, samples, taps,
// C].
Value *weighted_pixels(Builder *builder, Value *images, Value *owners, const Taps *taps);

// Of each cell of a grid with these int64 sizes, in order: its int64 coordinate on one axis.
Value *cell_coordinates(Builder *builder, Value *sizes, int axis);
