// Operators whose indices are data.
#include "formats/tensorflow/reader.h"
#include "ops/indexing.h"
#include "recipes/lookup.h"
#include "recipes/segments.h"
#include "recipes/slices.h"

static Value *read_gather(Import *import) {
  Values operands = tf_inputs(import, 0, 2);
  if (import->inputs.count < 3) return build(import->builder, import->row->op, NULL, operands);
  int batch_dims = tf_axis(import, "batch_dims");
  if (batch_dims < 0) batch_dims += rank_of(operands.at[1]);
  int axis = tf_axis_input(import, 2);
  return build(import->builder, OP_GATHER, ATTRIBUTES(.axis = axis ? axis : batch_dims, .batch_dims = batch_dims),
               operands);
}

static Combiner combiner_of(Op op) {
  Combiner combiner = COMBINE_ADD;
  while (combiner < COMBINE_MAX && combiner_ops[combiner] != op) combiner++;
  return combiner;
}

Value *tf_scatter(Builder *builder, Op op, Value *data, Value *indices, Value *updates) {
  if (!op) return build(builder, OP_SCATTER_ND, NULL, VALUES(data, indices, updates));
  if (op == OP_SUB) return tf_scatter(builder, OP_ADD, data, indices, unary(builder, OP_NEG, updates));
  return build(builder, OP_SCATTER_REDUCE, ATTRIBUTES(.combiner = combiner_of(op)), VALUES(data, indices, updates));
}

// A vector of indices may stand for a column.
static Value *coordinates_input(const Import *import, int index, const Value *updates) {
  Value *indices = tf_input(import, index);
  bool is_column = indices->type.rank == 1 && updates->type.rank > 0;
  return is_column ? unsqueeze(import->builder, indices, AXES(1)) : indices;
}

static Value *read_tensor_scatter(Import *import) {
  Value *updates = tf_input(import, 2);
  return tf_scatter(import->builder, import->row->op, tf_input(import, 0), coordinates_input(import, 1, updates),
                    updates);
}

static Value *read_scatter_nd(Import *import) {
  Value *updates = tf_input(import, 1);
  return scatter_into_zeros(import->builder, coordinates_input(import, 0, updates), updates, tf_input(import, 2));
}

static Value *read_invert_permutation(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  Value *positions = cast(builder, positions_along(builder, x, 0), x->type.dtype);
  return tf_scatter(builder, OP_NONE, x, unsqueeze(builder, x, AXES(1)), positions);
}

static Value *read_one_hot(Import *import) {
  return one_hot(import->builder, tf_input(import, 0), tf_input(import, 1), tf_input(import, 2), tf_input(import, 3),
                 tf_axis(import, "axis"));
}

static Value *read_where(Import *import) {
  Value *mask = cast(import->builder, tf_input(import, 0), DTYPE_BOOL);
  return build(import->builder, OP_NON_ZERO, ATTRIBUTES(.dtype = DTYPE_INT64), VALUES(mask));
}

static Value *read_unique(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  Axes axes = import->inputs.count > 1 ? tf_axes_input(import, 1) : (Axes){0};
  Distinct distinct = find_distinct(builder, x, checked_axis(axes.count ? axes.at[0] : 0, rank_of(x)), false);
  DType dtype = tf_output_dtype(import, 1);
  return build_tuple(
      builder, VALUES(distinct.values, cast(builder, distinct.inverse, dtype), cast(builder, distinct.counts, dtype)));
}

static Value *read_list_diff(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  Value *others = tf_input(import, 1);
  Value *found = cast(builder, find_keys(builder, others, x), DTYPE_INT64);
  Value *kept = true_positions(builder, binary(builder, OP_EQUAL, found, size_of(builder, others, 0)));
  return build_tuple(builder, VALUES(gather(builder, x, kept, 0), cast(builder, kept, tf_output_dtype(import, 1))));
}

// ---- Partitions

// The axes that the indices cover become one.
static Value *as_rows(Builder *builder, Value *data, Value *indices) {
  int rank = rank_of(indices);
  require(rank <= rank_of(data), "its indices have more axes than its data");
  return reshape_by_sizes(builder, data,
                          VALUES(product_of_sizes(builder, data, 0, rank), sizes_from(builder, data, rank)));
}

static Value *read_partition(Import *import) {
  Builder *builder = import->builder;
  Value *rows = as_rows(builder, tf_input(import, 0), tf_input(import, 1));
  Value *owners = flattened(builder, tf_input(import, 1));
  require(import->output_count <= tf_int(import, "num_partitions"), "it has too few partitions");
  Values parts = values_new(import->arena, import->output_count);
  for (int i = 0; i < parts.count; i++)
    parts.at[i] = gather(builder, rows, true_positions(builder, with_number(builder, OP_EQUAL, owners, i)), 0);
  return build_tuple(builder, parts);
}

static Value *read_stitch(Import *import) {
  Builder *builder = import->builder;
  int count = import->inputs.count / 2;
  Values indices = tf_inputs(import, 0, count);
  Values parts = tf_inputs(import, count, count);
  for (int i = 0; i < count; i++) {
    parts.at[i] = as_rows(builder, parts.at[i], indices.at[i]);
    indices.at[i] = reshape(builder, indices.at[i], INTEGERS_OF(builder, -1, 1));
  }
  Value *places = concat(builder, indices, 0);
  Value *rows = concat(builder, parts, 0);
  Value *shape = concat(builder, VALUES(count_segments(builder, places), sizes_from(builder, rows, 1)), 0);
  return tf_scatter(builder, OP_NONE, expand(builder, scalar_like(builder, rows, 0), shape), places, rows);
}

// ---- Segments

enum { TOTAL, MEAN, ROOT_MEAN }; // the last divides by the root of the number of rows

// Without a count, the ids are sorted, and a segment that they skip has zeros for its extremes.
static Value *combine_segments(Import *import, Value *data, Value *ids, Value *count) {
  Builder *builder = import->builder;
  Op op = import->row->op;
  bool clears_extremes = !count && (op == OP_MIN || op == OP_MAX);
  if (!count) count = count_segments(builder, ids);
  Value *result = reduce_segments(builder, combiner_of(op), data, ids, count);
  if (import->row->form == TOTAL && !clears_extremes) return result;
  Value *ones = expand(builder, scalar_like(builder, data, 1), shape_of(builder, ids));
  Value *sizes = along_axis(builder, reduce_segments(builder, COMBINE_ADD, ones, ids, count), 0, rank_of(result));
  if (clears_extremes)
    return where(builder, with_number(builder, OP_GREATER, sizes, 0), result, scalar_like(builder, result, 0));
  sizes = with_number(builder, OP_MAX, sizes, 1);
  return binary(builder, OP_DIV, result, import->row->form == MEAN ? sizes : unary(builder, OP_SQRT, sizes));
}

static Value *read_segments(Import *import) {
  return combine_segments(import, tf_input(import, 0), tf_input(import, 1),
                          import->inputs.count > 2 ? tf_input(import, 2) : NULL);
}

static Value *read_sparse_segments(Import *import) {
  Value *rows = gather(import->builder, tf_input(import, 0), tf_input(import, 1), 0);
  return combine_segments(import, rows, tf_input(import, 2), import->inputs.count > 3 ? tf_input(import, 3) : NULL);
}

// The dense form counts each row of a matrix by itself. Without weights, each element counts 1.
static Value *read_bincount(Import *import) {
  Builder *builder = import->builder;
  bool is_dense = tf_is(import->operation, "DenseBincount");
  Value *bins = cast(builder, tf_input(import, 0), DTYPE_INT64);
  Value *size = as_integer_vector(builder, tf_input(import, 1));
  Value *weights = tf_input(import, 2);
  bool is_binary = is_dense && tf_flag(import, "binary_output");
  bool is_unweighted = is_binary || dim_is(type_product(import->arena, &weights->type, 0, rank_of(weights)), 0);
  if (is_unweighted) weights = expand(builder, scalar_like(builder, weights, 1), shape_of(builder, bins));
  Value *is_counted = binary(builder, OP_LESS, bins, as_scalar(builder, size));
  Value *shape = size;
  if (is_dense && rank_of(bins) == 2) {
    bins = binary(builder, OP_ADD, bins,
                  unsqueeze(builder, binary(builder, OP_MUL, positions_along(builder, bins, 0), size), AXES(1)));
    shape = concat(builder, VALUES(size_of(builder, bins, 0), size), 0);
    size = binary(builder, OP_MUL, size_of(builder, bins, 0), size);
  }
  Value *counts = reduce_segments(builder, COMBINE_ADD, weights,
                                  where(builder, is_counted, bins, scalar_like(builder, bins, -1)), size);
  return reshape(builder, is_binary ? with_number(builder, OP_MIN, counts, 1) : counts, shape);
}

const OperatorReader tf_indexing_readers[] = {
    {"Gather", read_gather, OP_GATHER},
    {"GatherV2", read_gather, OP_GATHER},
    {"GatherNd", read_gather, OP_GATHER_ND},
    {"ScatterNd", read_scatter_nd},
    {"TensorScatterUpdate", read_tensor_scatter},
    {"TensorScatterAdd", read_tensor_scatter, OP_ADD},
    {"TensorScatterSub", read_tensor_scatter, OP_SUB},
    {"TensorScatterMin", read_tensor_scatter, OP_MIN},
    {"TensorScatterMax", read_tensor_scatter, OP_MAX},
    {"InvertPermutation", read_invert_permutation},
    {"OneHot", read_one_hot},
    {"Where", read_where},
    {"Unique", read_unique},
    {"UniqueV2", read_unique},
    {"UniqueWithCounts", read_unique},
    {"UniqueWithCountsV2", read_unique},
    {"ListDiff", read_list_diff},
    {"DynamicPartition", read_partition},
    {"DynamicStitch", read_stitch},
    {"ParallelDynamicStitch", read_stitch},
    {"SegmentSum", read_segments, OP_ADD},
    {"SegmentMean", read_segments, OP_ADD, MEAN},
    {"SegmentProd", read_segments, OP_MUL},
    {"SegmentMin", read_segments, OP_MIN},
    {"SegmentMax", read_segments, OP_MAX},
    {"UnsortedSegmentSum", read_segments, OP_ADD},
    {"UnsortedSegmentProd", read_segments, OP_MUL},
    {"UnsortedSegmentMin", read_segments, OP_MIN},
    {"UnsortedSegmentMax", read_segments, OP_MAX},
    {"SparseSegmentSum", read_sparse_segments, OP_ADD},
    {"SparseSegmentMean", read_sparse_segments, OP_ADD, MEAN},
    {"SparseSegmentSqrtN", read_sparse_segments, OP_ADD, ROOT_MEAN},
    {"SparseSegmentSumWithNumSegments", read_sparse_segments, OP_ADD},
    {"SparseSegmentMeanWithNumSegments", read_sparse_segments, OP_ADD, MEAN},
    {"SparseSegmentSqrtNWithNumSegments", read_sparse_segments, OP_ADD, ROOT_MEAN},
    {"Bincount", read_bincount},
    {"DenseBincount", read_bincount},
    {0},
};
