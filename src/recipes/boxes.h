// Non-maximum suppression that lowers the scores of overlapping boxes. The plain kind is the operator SUPPRESS.
#pragma once

#include "ops/compose.h"

// A box is two opposite corners. All but the first two are scalars.
typedef struct {
  Value *boxes, *scores; // float32 [count, 4] and [count]
  Value *limit;          // int32
  Value *overlap;        // a box whose intersection over union with a chosen one reaches this is dropped
  Value *floor;          // that a score must exceed
  Value *sigma;          // if positive, each chosen box multiplies the others' scores by exp(-overlap^2 / (2 sigma))
} Suppression;

// A tuple of the int32 indices [limit] and their scores, both filled up with zeros, and their int32 count.
Value *suppress_softly(Builder *builder, Suppression given);

// The least float32 overlap that exceeds the threshold.
Value *overlap_above(Builder *builder, Value *threshold);

// A SUPPRESS of one list again, with a box that is never kept at the end of a list that may be empty.
const Node *with_spare_box(Builder *builder, const Node *suppression);

// Boxes [count, 4] in the other usual form.
Value *centers_and_sizes(Builder *builder, Value *boxes);
