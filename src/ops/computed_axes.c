#include "ops/computed_axes.h"

#include "ops/compose.h"
#include "ops/indexing.h"

Value *spread_over_axes(Builder *builder, Value *rows, Value *axes, Value *fallback, int rank) {
  Value *shape = concat(builder, VALUES(INTEGERS_OF(builder, rank), shape_of(builder, fallback)), 0);
  return scatter(builder, expand(builder, cast(builder, fallback, rows->type.dtype), shape),
                 reshape(builder, axes, INTEGERS_OF(builder, -1, 1)), rows);
}

// For each axis, whether it is listed.
static Value *listed_axes(Builder *builder, Value *axes, int rank) {
  axes = reshape(builder, axes, INTEGERS_OF(builder, -1));
  Value *marks = expand(builder, scalar(builder, DTYPE_BOOL, 1), shape_of(builder, axes));
  return spread_over_axes(builder, marks, axes, scalar(builder, DTYPE_BOOL, 0), rank);
}

// The product of the sizes that are chosen, as a vector of one.
static Value *product_where(Builder *builder, Value *is_chosen, Value *sizes) {
  return reduce(builder, OP_REDUCE_PROD, where(builder, is_chosen, sizes, scalar_like(builder, sizes, 1)), AXES(0),
                true);
}

// Each axis in turn is the middle one of three, with size 1 if it is not listed. The reduced axes stay, with size 1.
Value *reduce_computed(Builder *builder, Op op, Value *x, Value *axes, bool empty_means_all) {
  int rank = rank_of(x);
  Value *is_listed = listed_axes(builder, axes, rank);
  if (empty_means_all && !type_is_static(&axes->type))
    is_listed = binary(builder, OP_OR, is_listed, with_number(builder, OP_EQUAL, shape_of(builder, axes), 0));
  Value *sizes = shape_of(builder, x);
  Value *one = INTEGERS_OF(builder, 1);
  Value *taken = where(builder, is_listed, sizes, one);
  Value *left = where(builder, is_listed, one, sizes);
  Value *result = x;
  Value *before = one;
  for (int axis = 0; axis < rank; axis++) {
    before = binary(builder, OP_MUL, before, pick(builder, left, AXES((int8_t)axis)));
    Value *shape = concat(
        builder, VALUES(before, pick(builder, taken, AXES((int8_t)axis)), product_of_sizes(builder, x, axis + 1, rank)),
        0);
    result = reduce(builder, op == OP_REDUCE_MEAN ? OP_REDUCE_SUM : op, reshape(builder, result, shape), AXES(1), true);
  }
  if (op == OP_REDUCE_MEAN)
    result = binary(builder, OP_DIV, result, cast(builder, product_where(builder, is_listed, sizes), x->type.dtype));
  return reshape(builder, result, left);
}

Value *squeeze_computed(Builder *builder, Value *x, Value *axes) {
  Value *kept = true_positions(builder, unary(builder, OP_NOT, listed_axes(builder, axes, rank_of(x))));
  int count = vector_length(builder->arena, axes, "the list of axes");
  if (count >= 0) kept = reshape(builder, kept, INTEGERS_OF(builder, checked_rank(rank_of(x) - count)));
  return reshape(builder, x, gather(builder, shape_of(builder, x), kept, 0));
}

Value *unsqueeze_computed(Builder *builder, Value *x, Value *axes) {
  int count = vector_length(builder->arena, axes, "the list of axes");
  require(count >= 0, "the number of its axes is not known");
  Value *is_old = unary(builder, OP_NOT, listed_axes(builder, axes, checked_rank(rank_of(x) + count)));
  is_old = cast(builder, is_old, DTYPE_INT64);
  Value *sources = binary(builder, OP_MUL, unary(builder, OP_CUMSUM, is_old), is_old);
  Value *sizes = concat(builder, VALUES(INTEGERS_OF(builder, 1), shape_of(builder, x)), 0);
  return reshape(builder, x, gather(builder, sizes, sources, 0));
}

Value *view_around(Builder *builder, Value *x, Value *axis) {
  static const Op relations[] = {OP_LESS, OP_EQUAL, OP_GREATER};
  Value *positions = axes_vector(builder, axes_range(0, rank_of(x)));
  axis = build(builder, OP_GATHER, ATTRIBUTES(.wraps = true), VALUES(positions, as_scalar(builder, axis)));
  Values sizes = values_new(builder->arena, COUNT_OF(relations));
  for (int i = 0; i < sizes.count; i++)
    sizes.at[i] = product_where(builder, binary(builder, relations[i], positions, axis), shape_of(builder, x));
  return reshape(builder, x, concat(builder, sizes, 0));
}
