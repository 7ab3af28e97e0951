// Operations that a NeuralNetwork and an ML Program both have, with Core ML's own conventions.
#pragma once

#include "ops/compose.h"

// Where N samples lie on X pixels. The first four are in the order of SamplingMode's numbers.
typedef enum {
  GRID_STRICT_CORNERS, // from the first pixel to the last
  GRID_CORNERS,        // the same, but a lone sample lies in the middle
  GRID_UPSAMPLE,       // X / N apart, from the first pixel
  GRID_OFFSET,         // at the centres of N equal parts of the way from the first pixel to the last
  GRID_HALF_PIXEL,     // at the centres of N equal parts of the pixels' whole width
} Grid;

// Of the last axes, one for each of the sizes.
Value *resize_last_axes(Builder *builder, Value *x, Value *sizes, Attributes attributes);
Value *resize_bilinear(Builder *builder, Value *x, Value *sizes, Grid grid);
// Of the last two axes. The scales serve only to find the sizes, from which the grid follows.
Value *upsample(Builder *builder, Value *x, const float scales[2], Attributes attributes);

typedef struct {
  Value *images; // [B, C, H, W]
  Value *boxes;  // [N, 4]
  Value *owners; // integers [N]: the image of each box. NULL crops every box from every image.
  int64_t height, width;
  Grid grid;
  bool is_normalized, has_width_first, has_center_and_size;
  double scale;   // of the boxes' coordinates
  double outside; // what a sample beyond the image is
} CropResize;

// [N, B, C, height, width], with 1 for B if there are owners.
Value *crop_resize(Builder *builder, CropResize given);

typedef struct {
  Value *boxes;           // [B, N, 4]: x and y of the centre, width and height
  Value *scores;          // [B, N, classes]; a box counts by its best one
  Value *overlap, *floor; // of one element each. A box goes if it overlaps by more, or scores less.
  Value *limit;           // of one element
  bool is_per_class;
  bool keeps_best; // even if it scores less than the floor
} BoxSuppression;

// The float32 scalar next to a threshold: above it for OP_ADD, and below for OP_SUB.
Value *next_float(Builder *builder, Value *threshold, Op direction);

// A tuple of boxes [B, limit, 4], scores [B, limit, classes], int32 indices [B, limit] and their int32 counts [B].
// The first two are filled up with zeros, and the indices with -1.
Value *suppress_boxes(Builder *builder, BoxSuppression given);

// In the order of ScatterMode's numbers.
typedef enum {
  SCATTER_UPDATE,
  SCATTER_ADD,
  SCATTER_SUB,
  SCATTER_MUL,
  SCATTER_DIV,
  SCATTER_MAX,
  SCATTER_MIN
} ScatterMode;

typedef struct {
  Op inverse; // GATHER, GATHER_ELEMENTS or GATHER_ND, which has no axis
  int axis;
  ScatterMode mode;
} ScatterForm;

Value *scatter_in_form(Builder *builder, ScatterForm form, Value *data, Value *indices, Value *updates);

// In the order of GeluMode's numbers.
typedef enum { GELU_EXACT, GELU_BY_TANH, GELU_BY_SIGMOID } GeluMode;

Value *gelu_in_mode(Builder *builder, Value *x, GeluMode mode);
// Over the last three axes.
Value *l2_normalized(Builder *builder, Value *x, double epsilon);
// The root of each window's sum of squares.
Value *l2_pooled(Builder *builder, Value *x, Attributes window);

// An LRN. One of an even size reaches further down the channels, as PyTorch's does, where the IR's reaches up.
Value *response_norm(Builder *builder, const Attributes *attributes, Value *x);

// Joins the parts by taking one position of each in turn.
Value *interleaved(Builder *builder, Values parts, int axis);
// The axis becomes two: the windows, and the positions in each.
Value *sliding_windows(Builder *builder, Value *x, int axis, int64_t size, int64_t step);
