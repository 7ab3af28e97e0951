// Slices and updates in the forms that formats give them. Bounds are integer tensors of any type.
#pragma once

#include "ops/compose.h"

// Any integer tensor as an int64 vector.
Value *as_integer_vector(Builder *builder, Value *integers);

// A bit for each entry of the bounds.
typedef struct {
  uint64_t begin, end, ellipsis, new_axis, shrink_axis;
  bool ends_are_offsets; // from the starts
} SliceMasks;

// NumPy's indexing, as TensorFlow encodes it.
Value *strided_slice(Builder *builder, Value *x, Value *starts, Value *ends, Value *steps, SliceMasks masks);
// A size of -1 reaches the end.
Value *slice_by_sizes(Builder *builder, Value *x, Value *starts, Value *sizes);
// A tuple of `count` parts. A size of -1 takes what is left.
Value *split_by_sizes(Builder *builder, Value *x, int axis, Value *sizes, int count);

// These two move the starts as far as it takes for the window to fit.
Value *dynamic_slice(Builder *builder, Value *x, Value *starts, Value *sizes);
Value *dynamic_update_slice(Builder *builder, Value *data, Value *update, Value *starts);

// Puts the elements `strides` apart, with a scalar between them.
Value *spread_out(Builder *builder, Value *x, Value *strides, Value *filler);
// Reverses the first `lengths` steps of each sequence.
Value *reverse_sequence(Builder *builder, Value *x, Value *lengths, int time_axis, int batch_axis);
