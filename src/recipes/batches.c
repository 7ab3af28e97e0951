#include "recipes/batches.h"

#include "recipes/slices.h"

static int spatial_count(Builder *builder, const Value *x, const Value *block) {
  int count = vector_length(builder->arena, block, "the shape of a block");
  require(count > 0 && count < rank_of(x), "the shape of a block does not fit %s", type_text(builder->arena, &x->type));
  const int64_t *sizes = constant_integers(builder->arena, block);
  for (int i = 0; sizes && i < count; i++) require(sizes[i] > 0, "the size of a block is not positive");
  return count;
}

// One side's margins, with zeros for the axes that are not spatial.
static Value *margins_on_side(Builder *builder, const Value *x, Value *margins, int count, int side) {
  require_rank(builder->arena, &margins->type, 2, "the table of margins");
  require_size(margins->type.dims[0], dim_of(count), "the table of margins");
  Value *rest = integer_vector(builder, rank_of(x) - 1 - count, (int64_t[MAX_RANK]){0});
  Value *spatial = cast(builder, take(builder, margins, 1, side), DTYPE_INT64);
  return concat(builder, VALUES(INTEGERS_OF(builder, 0), spatial, rest), 0);
}

// Takes [blocks..., batch, spatial..., rest...] to [batch, first spatial, first block, second spatial, ..., rest...].
static Axes interleaving(int count, int rank) {
  Axes order = AXES((int8_t)count);
  for (int i = 0; i < count; i++) {
    axes_append(&order, count + 1 + i);
    axes_append(&order, i);
  }
  for (int axis = 2 * count + 1; axis < rank + count; axis++) axes_append(&order, axis);
  return order;
}

static Value *block_volume(Builder *builder, Value *block, int count) {
  Value *volume = slice(builder, block, 0, 0, 1);
  for (int i = 1; i < count; i++) volume = binary(builder, OP_MUL, volume, slice(builder, block, 0, i, i + 1));
  return volume;
}

Value *space_to_batch(Builder *builder, Value *x, Value *block, Value *paddings) {
  block = as_integer_vector(builder, block);
  int count = spatial_count(builder, x, block);
  int rank = rank_of(x);
  Value *before = margins_on_side(builder, x, paddings, count, 0);
  x = pad(builder, x, before, margins_on_side(builder, x, paddings, count, 1), scalar_like(builder, x, 0));
  Value *batch = size_of(builder, x, 0);
  Value *spatial = binary(builder, OP_DIV, sizes_of(builder, x, axes_range(1, count + 1)), block);
  Value *rest = slice(builder, shape_of(builder, x), 0, count + 1, rank);
  Value *pairs = as_integer_vector(builder, stack(builder, VALUES(spatial, block), 1));
  x = reshape_by_sizes(builder, x, VALUES(batch, pairs, rest));
  x = transpose(builder, x, permutation_inverse(interleaving(count, rank)));
  batch = binary(builder, OP_MUL, batch, block_volume(builder, block, count));
  return reshape_by_sizes(builder, x, VALUES(batch, spatial, rest));
}

Value *batch_to_space(Builder *builder, Value *x, Value *block, Value *crops) {
  block = as_integer_vector(builder, block);
  int count = spatial_count(builder, x, block);
  int rank = rank_of(x);
  Value *batch = binary(builder, OP_DIV, size_of(builder, x, 0), block_volume(builder, block, count));
  Value *spatial = sizes_of(builder, x, axes_range(1, count + 1));
  Value *rest = slice(builder, shape_of(builder, x), 0, count + 1, rank);
  x = reshape_by_sizes(builder, x, VALUES(block, batch, spatial, rest));
  x = transpose(builder, x, interleaving(count, rank));
  x = reshape_by_sizes(builder, x, VALUES(batch, binary(builder, OP_MUL, spatial, block), rest));
  Value *before = margins_on_side(builder, x, crops, count, 0);
  Value *ends = binary(builder, OP_SUB, shape_of(builder, x), margins_on_side(builder, x, crops, count, 1));
  return build(builder, OP_SLICE, ATTRIBUTES(.axes = axes_range(0, rank)),
               VALUES(x, before, ends, expand(builder, INTEGERS_OF(builder, 1), INTEGERS_OF(builder, rank))));
}
