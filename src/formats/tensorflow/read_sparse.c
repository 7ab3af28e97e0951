// Sparse tensors: int64 coordinates [count, rank], values [count], and a shape.
#include "formats/tensorflow/reader.h"
#include "ops/indexing.h"
#include "recipes/segments.h"
#include "recipes/slices.h"

Value *tf_longest(Builder *builder, Value *lengths) {
  return with_number(builder, OP_SUB, with_number(builder, OP_MAX, count_segments(builder, lengths), 1), 1);
}

Value *tf_packed_rows(Builder *builder, Value *x, Value *is_kept) {
  int last = rank_of(x) - 1;
  Value *marks = cast(builder, is_kept, DTYPE_INT64);
  Value *places = build(builder, OP_NON_ZERO, ATTRIBUTES(.dtype = DTYPE_INT64), VALUES(is_kept));
  Value *earlier = build(builder, OP_CUMSUM, ATTRIBUTES(.axis = last, .exclusive = true), VALUES(marks));
  Value *columns = unsqueeze(builder, binary(builder, OP_GATHER_ND, earlier, places), AXES(1));
  Value *width = tf_longest(builder, reduce(builder, OP_REDUCE_SUM, marks, AXES(-1), false));
  return build_tuple(builder, VALUES(concat(builder, VALUES(slice(builder, places, 1, 0, last), columns), 1),
                                     binary(builder, OP_GATHER_ND, x, places),
                                     concat(builder, VALUES(sizes_of(builder, x, axes_range(0, last)), width), 0)));
}

// Whether each element differs from the one before it in its row, which the first does.
static Value *starts_a_run(Builder *builder, Value *x) {
  Value *first = slice(builder, x, -1, 0, 1);
  Value *earlier = concat(builder, VALUES(first, slice(builder, x, -1, 0, -1)), -1);
  Value *is_first = with_number(builder, OP_EQUAL, positions_along(builder, x, -1), 0);
  return binary(builder, OP_OR, is_first, binary(builder, OP_NOT_EQUAL, x, earlier));
}

// A tuple of each row's elements in rising order, and their int32 indices.
static Values sorted_rows(Builder *builder, Value *x) {
  Value *count = as_scalar(builder, size_of(builder, x, rank_of(x) - 1));
  return build(builder, OP_TOP_K, ATTRIBUTES(.axis = -1, .reverse = true), VALUES(x, count))->members;
}

static Value *read_to_dense(Import *import) {
  return sparse_to_dense(import->builder, tf_input(import, 0), tf_input(import, 1), tf_input(import, 2),
                         tf_input(import, 3));
}

static Value *strides_of(Builder *builder, Value *shape) {
  return build(builder, OP_CUMPROD, ATTRIBUTES(.exclusive = true, .reverse = true), VALUES(shape));
}

static Value *read_reshape(Import *import) {
  Builder *builder = import->builder;
  Value *old = tf_input(import, 1);
  Value *wanted = tf_input(import, 2);
  Value *given =
      with_number(builder, OP_MAX, reduce(builder, OP_REDUCE_PROD, unary(builder, OP_ABS, wanted), AXES(0), true), 1);
  Value *rest = binary(builder, OP_DIV, reduce(builder, OP_REDUCE_PROD, old, AXES(0), true), given);
  Value *shape = where(builder, with_number(builder, OP_LESS, wanted, 0), rest, wanted);
  Value *places = reduce(builder, OP_REDUCE_SUM, binary(builder, OP_MUL, tf_input(import, 0), strides_of(builder, old)),
                         AXES(1), true);
  Value *coordinates =
      binary(builder, OP_FLOOR_MOD, binary(builder, OP_DIV, places, strides_of(builder, shape)), shape);
  return build_tuple(builder, VALUES(coordinates, shape));
}

// Each empty row gets the default at its start. The entries are then sorted by row, and else stay in order.
static Value *read_fill_empty_rows(Import *import) {
  Builder *builder = import->builder;
  Value *coordinates = tf_with_rank(builder, tf_input(import, 0), 2);
  Value *rows = take(builder, coordinates, 1, 0);
  Value *counts = reduce_segments(builder, COMBINE_ADD, filled_like(builder, rows, 1), rows,
                                  pick(builder, tf_input(import, 2), AXES(0)));
  Value *is_empty = with_number(builder, OP_EQUAL, counts, 0);
  Value *added = true_positions(builder, is_empty);
  Value *is_row_axis =
      cast(builder, with_number(builder, OP_EQUAL, positions_along(builder, coordinates, 1), 0), DTYPE_INT64);
  Value *all =
      concat(builder, VALUES(coordinates, binary(builder, OP_MUL, unsqueeze(builder, added, AXES(1)), is_row_axis)), 0);
  Value *values =
      concat(builder, VALUES(tf_input(import, 1), expand(builder, tf_input(import, 3), shape_of(builder, added))), 0);
  Value *order = sorted_rows(builder, concat(builder, VALUES(rows, added), 0)).at[1];
  Value *positions = positions_along(builder, order, 0);
  Value *moves = tf_scatter(builder, OP_NONE, positions, unsqueeze(builder, order, AXES(1)), positions);
  return build_tuple(builder, VALUES(gather(builder, all, order, 0), gather(builder, values, order, 0), is_empty,
                                     slice_by_sizes(builder, moves, INTEGERS_OF(builder, 0), shape_of(builder, rows))));
}

static Value *read_product(Import *import) {
  Builder *builder = import->builder;
  int row_axis = tf_flag(import, "adjoint_a");
  Value *coordinates = tf_input(import, 0);
  Value *dense = transpose(builder, tf_input(import, 3), tf_flag(import, "adjoint_b") ? AXES(1, 0) : AXES(0, 1));
  Value *terms = binary(builder, OP_MUL, gather(builder, dense, take(builder, coordinates, 1, !row_axis), 0),
                        unsqueeze(builder, tf_input(import, 1), AXES(1)));
  return reduce_segments(builder, COMBINE_ADD, terms, take(builder, coordinates, 1, row_axis),
                         take(builder, tf_input(import, 2), 0, row_axis));
}

static Value *is_in_row(Builder *builder, Value *x, Value *rows) {
  Value *matches = binary(builder, OP_EQUAL, unsqueeze(builder, x, AXES(-1)), unsqueeze(builder, rows, AXES(-2)));
  return reduce(builder, OP_REDUCE_MAX, matches, AXES(-1), false);
}

// Each row is a set.
static Value *read_set_operation(Import *import) {
  enum { ONLY_FIRST, ONLY_SECOND, INTERSECTION, UNION };
  Builder *builder = import->builder;
  int operation = tf_choice(import, "set_operation", "a-b b-a intersection union");
  Values sets = tf_inputs(import, 0, 2);
  Value *members =
      sorted_rows(builder, operation == UNION ? concat(builder, sets, -1) : sets.at[operation == ONLY_SECOND]).at[0];
  Value *is_kept = starts_a_run(builder, members);
  if (operation != UNION) {
    Value *is_shared = is_in_row(builder, members, sets.at[operation != ONLY_SECOND]);
    is_kept =
        binary(builder, OP_AND, is_kept, operation == INTERSECTION ? is_shared : unary(builder, OP_NOT, is_shared));
  }
  return tf_packed_rows(builder, members, is_kept);
}

// The scores are [steps, batch, classes]. The last result is the negated sum of the best scores.
static Value *read_greedy_decoder(Import *import) {
  Builder *builder = import->builder;
  Value *scores = transpose(builder, tf_input(import, 0), AXES(1, 0, 2));
  Value *best = build(builder, OP_ARG_MAX, ATTRIBUTES(.dtype = DTYPE_INT64, .axis = 2), VALUES(scores));
  Value *lengths = unsqueeze(builder, cast(builder, tf_input(import, 1), DTYPE_INT64), AXES(1));
  Value *is_active = binary(builder, OP_LESS, positions_along(builder, scores, 1), lengths);
  int64_t index = tf_int(import, "blank_index");
  Value *blank = index < 0 ? with_number(builder, OP_ADD, size_of(builder, scores, 2), (double)index)
                           : INTEGERS_OF(builder, index);
  Value *is_kept = binary(builder, OP_AND, is_active, binary(builder, OP_NOT_EQUAL, best, blank));
  if (tf_flag(import, "merge_repeated")) is_kept = binary(builder, OP_AND, is_kept, starts_a_run(builder, best));
  Value *terms = where(builder, is_active, reduce(builder, OP_REDUCE_MAX, scores, AXES(2), false),
                       scalar_like(builder, scores, 0));
  Value *total = unary(builder, OP_NEG, reduce(builder, OP_REDUCE_SUM, terms, AXES(1), true));
  return build_tuple(builder,
                     values_join(import->arena, tf_packed_rows(builder, best, is_kept)->members, VALUES(total)));
}

const OperatorReader tf_sparse_readers[] = {
    {"SparseToDense", read_to_dense},
    {"SparseReshape", read_reshape},
    {"SparseFillEmptyRows", read_fill_empty_rows},
    {"SparseTensorDenseMatMul", read_product},
    {"DenseToDenseSetOperation", read_set_operation},
    {"CTCGreedyDecoder", read_greedy_decoder},
    {0},
};
