#include "recipes/lookup.h"

#include "ops/indexing.h"

Value *one_hot(Builder *builder, Value *indices, Value *depth, Value *on, Value *off, int axis) {
  int rank = rank_of(indices) + 1;
  axis = checked_axis(axis, rank);
  if (!dtype_in(indices->type.dtype, INDEX_TYPES)) indices = cast(builder, indices, DTYPE_INT64);
  Value *positions = count_up_to(builder, cast(builder, depth, indices->type.dtype));
  Value *is_hot = binary(builder, OP_EQUAL, unsqueeze(builder, indices, AXES((int8_t)axis)),
                         along_axis(builder, positions, axis, rank));
  return where(builder, is_hot, as_scalar(builder, on), as_scalar(builder, off));
}

// There is a slot for each row's rank among the distinct ones; those that no row fills are left out at the end.
Distinct find_distinct(Builder *builder, Value *x, int axis, bool is_sorted) {
  Value *rows = merge_from(builder, transpose(builder, x, permutation_moving(rank_of(x), axis, 0)), 1);
  Value *ranks = build(builder, OP_DENSE_RANK, ATTRIBUTES(.dtype = DTYPE_INT64), VALUES(rows));
  Value *slots = unsqueeze(builder, ranks, AXES(1));
  Value *size = size_of(builder, x, axis);
  Value *positions = count_up_to(builder, size);
  Value *zeros = expand(builder, INTEGERS_OF(builder, 0), size);
  Value *firsts = scatter_reduce(builder, COMBINE_MIN, expand(builder, size, size), slots, positions);
  Value *counts = scatter_reduce(builder, COMBINE_ADD, zeros, slots, with_number(builder, OP_ADD, zeros, 1));
  Value *filled = true_positions(builder, with_number(builder, OP_GREATER, counts, 0));
  Value *inverse = ranks;
  if (!is_sorted) {
    Value *leaders = gather(builder, firsts, ranks, 0);
    Value *is_first = binary(builder, OP_EQUAL, leaders, positions);
    Value *earlier =
        build(builder, OP_CUMSUM, ATTRIBUTES(.exclusive = true), VALUES(cast(builder, is_first, DTYPE_INT64)));
    filled = gather(builder, ranks, true_positions(builder, is_first), 0);
    inverse = gather(builder, earlier, leaders, 0);
  }
  firsts = gather(builder, firsts, filled, 0);
  return (Distinct){gather(builder, x, firsts, axis), firsts, inverse, gather(builder, counts, filled, 0)};
}

Value *bucketize(Builder *builder, Value *x, Value *boundaries) {
  require_rank(builder->arena, &boundaries->type, 1, "the list of boundaries");
  Value *is_above = binary(builder, OP_LESS, unsqueeze(builder, x, AXES(-1)), boundaries);
  Value *is_passed = cast(builder, unary(builder, OP_NOT, is_above), DTYPE_INT32);
  return reduce(builder, OP_REDUCE_SUM, is_passed, AXES(-1), false);
}

// Keys and queries are ranked together, so that the work grows with their sum and not with their product.
static Value *find_by_rank(Builder *builder, Value *keys, Value *queries) {
  Value *all = unsqueeze(builder, concat(builder, VALUES(keys, queries), 0), AXES(1));
  Value *ranks = build(builder, OP_DENSE_RANK, ATTRIBUTES(.dtype = DTYPE_INT32), VALUES(all));
  Value *key_count = cast(builder, size_of(builder, keys, 0), DTYPE_INT32);
  Value *positions =
      binary(builder, OP_MIN, count_up_to(builder, cast(builder, size_of(builder, all, 0), DTYPE_INT32)), key_count);
  Value *firsts = build(
      builder, OP_SCATTER_REDUCE, ATTRIBUTES(.combiner = COMBINE_MIN),
      VALUES(expand(builder, key_count, size_of(builder, all, 0)), unsqueeze(builder, ranks, AXES(1)), positions));
  Value *own = binary(builder, OP_ADD, positions_along(builder, queries, 0), size_of(builder, keys, 0));
  return gather(builder, firsts, gather(builder, ranks, own, 0), 0);
}

static Value *find_by_comparison(Builder *builder, Value *keys, Value *queries) {
  Value *key_count = cast(builder, size_of(builder, keys, 0), DTYPE_INT32);
  Value *matches = binary(builder, OP_EQUAL, unsqueeze(builder, queries, AXES(1)), keys);
  return reduce(builder, OP_REDUCE_MIN, where(builder, matches, count_up_to(builder, key_count), key_count), AXES(1),
                false);
}

// Few formats can sort strings, or int64 without loss.
Value *find_keys(Builder *builder, Value *keys, Value *queries) {
  enum { MAX_COMPARED_KEYS = 256 };
  require_rank(builder->arena, &keys->type, 1, "the list of keys");
  Dim count = keys->type.dims[0];
  bool is_short = dim_is_known(count) && count.constant <= MAX_COMPARED_KEYS;
  bool compares = !dim_is(count, 0) && (is_short || keys->type.dtype != DTYPE_INT32);
  Value *flat = flattened(builder, queries);
  Value *found = (compares ? find_by_comparison : find_by_rank)(builder, keys, flat);
  return reshape(builder, found, shape_of(builder, queries));
}

Value *look_up(Builder *builder, Value *keys, Value *values, Value *queries, Value *fallback) {
  Value *row = slice(builder, shape_of(builder, values), 0, 1, rank_of(values));
  Value *last = expand(builder, fallback, concat(builder, VALUES(INTEGERS_OF(builder, 1), row), 0));
  return gather(builder, concat(builder, VALUES(values, last), 0), find_keys(builder, keys, queries), 0);
}
