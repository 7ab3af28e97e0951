#include "recipes/segments.h"

#include <float.h>

#include "ops/indexing.h"
#include "recipes/slices.h"

static double largest_finite(DType dtype) {
  switch (dtype) {
  case DTYPE_FLOAT16: return 0x1.FFCp15;
  case DTYPE_BFLOAT16: return 0x1.FEp127;
  case DTYPE_FLOAT32: return FLT_MAX;
  default: return DBL_MAX; // integers saturate
  }
}

static Value *empty_segment(Builder *builder, Combiner combiner, const Value *data) {
  if (combiner == COMBINE_ADD || combiner == COMBINE_MUL) return scalar_like(builder, data, combiner == COMBINE_MUL);
  double largest = largest_finite(data->type.dtype);
  return scalar_like(builder, data, combiner == COMBINE_MIN ? largest : -largest);
}

// Rows with a negative id go to a spare segment, which is then cut off.
Value *reduce_segments(Builder *builder, Combiner combiner, Value *data, Value *ids, Value *count) {
  require(rank_of(ids) <= rank_of(data), "its ids have more axes than its data");
  count = with_number(builder, OP_ADD, as_integer_vector(builder, count), 1);
  Value *row = slice(builder, shape_of(builder, data), 0, rank_of(ids), rank_of(data));
  Value *start = expand(builder, empty_segment(builder, combiner, data), concat(builder, VALUES(count, row), 0));
  ids = unsqueeze(builder, with_number(builder, OP_MAX, ids, -1), AXES(-1));
  return slice(builder, scatter_reduce(builder, combiner, start, ids, data), 0, 0, -1);
}

Value *count_segments(Builder *builder, Value *ids) {
  Value *all = concat(builder, VALUES(as_integer_vector(builder, ids), INTEGERS_OF(builder, -1)), 0);
  return with_number(builder, OP_ADD, reduce(builder, OP_REDUCE_MAX, all, AXES(0), true), 1);
}

Value *scatter_into_zeros(Builder *builder, Value *coordinates, Value *updates, Value *shape) {
  Value *zeros = expand(builder, scalar_like(builder, updates, 0), as_integer_vector(builder, shape));
  Attributes attributes = {.combiner = updates->type.dtype == DTYPE_BOOL ? COMBINE_MAX : COMBINE_ADD};
  return build(builder, OP_SCATTER_REDUCE, &attributes, VALUES(zeros, coordinates, updates));
}

Value *sparse_to_dense(Builder *builder, Value *coordinates, Value *shape, Value *values, Value *fallback) {
  if (rank_of(coordinates) < 2) coordinates = reshape(builder, coordinates, INTEGERS_OF(builder, -1, 1));
  Value *background = expand(builder, as_scalar(builder, fallback), as_integer_vector(builder, shape));
  values = expand(builder, values, size_of(builder, coordinates, 0));
  return build(builder, OP_SCATTER_ND, NULL, VALUES(background, coordinates, values));
}
