// Tensors that are put together from indexed parts.
#pragma once

#include "ops/compose.h"

// Combines the rows that have the same id into `count` rows. A negative id drops its row. A segment without rows is 0
// for sums, 1 for products, and the type's highest or lowest finite number for minima and maxima.
Value *reduce_segments(Builder *builder, Combiner combiner, Value *data, Value *ids, Value *count);
// One more than the largest id, as an int64 vector of one; 0 if there are none.
Value *count_segments(Builder *builder, Value *ids);
// Zeros of this shape, to which the updates are added at their coordinates.
Value *scatter_into_zeros(Builder *builder, Value *coordinates, Value *updates, Value *shape);
// The coordinates are [count, rank], or of lower rank for a vector. The values are a vector, or one for all.
Value *sparse_to_dense(Builder *builder, Value *coordinates, Value *shape, Value *values, Value *fallback);
