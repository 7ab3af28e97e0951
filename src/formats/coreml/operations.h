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

// Of the last two axes.
Value *resize_bilinear(Builder *builder, Value *x, int64_t height, int64_t width, Grid grid);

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

// The inverses of GATHER_ND, and of GATHER along an axis.
Value *scatter_by_mode(Builder *builder, ScatterMode mode, Value *data, Value *coordinates, Value *updates);
Value *scatter_slices(Builder *builder, ScatterMode mode, Value *data, Value *indices, Value *updates, int axis);

// An LRN. One of an even size reaches further down the channels, as PyTorch's does, where the IR's reaches up.
Value *response_norm(Builder *builder, const Attributes *attributes, Value *x);

// The axis becomes two: the windows, and the positions in each.
Value *sliding_windows(Builder *builder, Value *x, int axis, int64_t size, int64_t step);
