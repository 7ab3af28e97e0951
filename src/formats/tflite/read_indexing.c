// Operators that choose, place and count elements by index.
#include "formats/tflite/reader.h"
#include "ops/indexing.h"
#include "recipes/diagonals.h"
#include "recipes/lookup.h"
#include "recipes/segments.h"
#include "recipes/slices.h"

static Value *read_gather(Import *import) {
  int64_t batch_dims = option(import, "batch_dims");
  Attributes attributes = {.axis = (int32_t)option(import, "axis"),
                           .batch_dims =
                               (int32_t)(batch_dims < 0 ? batch_dims + rank_of(operand(import, 1)) : batch_dims)};
  return build(import->builder, OP_GATHER, &attributes, all_operands(import));
}

static Value *read_where(Import *import) {
  import->source->is_spelled_out = operand(import, 0)->type.dtype != DTYPE_BOOL;
  Value *mask = cast(import->builder, retype(import->builder, operand(import, 0), NULL), DTYPE_BOOL);
  return build(import->builder, OP_NON_ZERO, ATTRIBUTES(.dtype = DTYPE_INT64), VALUES(mask));
}

// These take codes as they are, whatever the scales of their operands.
static Value *codes_operand(Import *import, int index) { return retype(import->builder, operand(import, index), NULL); }

static Value *read_dynamic_update_slice(Import *import) {
  return dynamic_update_slice(import->builder, codes_operand(import, 0), codes_operand(import, 1), operand(import, 2));
}

static Value *read_scatter_nd(Import *import) {
  return scatter_into_zeros(import->builder, operand(import, 0), codes_operand(import, 1), operand(import, 2));
}

static Value *read_sparse_to_dense(Import *import) {
  return sparse_to_dense(import->builder, operand(import, 0), operand(import, 1), codes_operand(import, 2),
                         codes_operand(import, 3));
}

static Value *read_one_hot(Import *import) {
  return one_hot(import->builder, operand(import, 0), operand(import, 1), codes_operand(import, 2),
                 codes_operand(import, 3), (int)option(import, "axis"));
}

static Value *read_matrix_diag(Import *import) { return matrix_diag(import->builder, codes_operand(import, 0)); }

static Value *read_matrix_set_diag(Import *import) {
  return matrix_set_diag(import->builder, codes_operand(import, 0), codes_operand(import, 1));
}

static Value *read_unique(Import *import) {
  Builder *builder = import->builder;
  require_rank(import->arena, &operand(import, 0)->type, 1, "the input");
  Distinct distinct = find_distinct(builder, codes_operand(import, 0), 0, false);
  return build_tuple(builder,
                     VALUES(distinct.values, cast(builder, distinct.inverse, declared_output(import, 1).dtype)));
}

// An integer is compared as a float32, as the boundaries are.
static Value *read_bucketize(Import *import) {
  Builder *builder = import->builder;
  int count = field_count(import->options, TFL_BUCKETIZE_OPTIONS__BOUNDARIES);
  float *numbers = NEW_ARRAY(import->arena, float, count);
  for (int i = 0; i < count; i++)
    numbers[i] = (float)get_real_at(import->options, TFL_BUCKETIZE_OPTIONS__BOUNDARIES, i);
  Value *boundaries = constant_vector(import->builder, DTYPE_FLOAT32, count, numbers);
  Value *x = operand(import, 0);
  DType dtype = x->type.dtype == DTYPE_FLOAT64 ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
  return bucketize(builder, cast(builder, x, dtype), cast(builder, boundaries, dtype));
}

// ---- Segments

static Value *read_segments(Import *import) {
  Combiner combiner = COMBINE_ADD;
  while (segment_builtins[combiner] != import->row->builtin) combiner++;
  return reduce_segments(import->builder, combiner, operand(import, 0), operand(import, 1), operand(import, 2));
}

static Value *read_segment_sum(Import *import) {
  Value *ids = operand(import, 1);
  return reduce_segments(import->builder, COMBINE_ADD, operand(import, 0), ids, count_segments(import->builder, ids));
}

// ---- Embeddings

// A table of codes is never dequantised whole. The kernel takes no notice of zero points.
static Value *read_embedding_lookup(Import *import) {
  Builder *builder = import->builder;
  Value *ids = operand(import, 0);
  Value *table = operand(import, 1);
  const Quantization *quantization = table->type.quantization;
  DType dtype = declared_result(import).dtype;
  require_rank(import->arena, &ids->type, 1, "the list of ids");
  Value *rows = gather(builder, codes_operand(import, 1), ids, 0);
  if (!quantization || !dtype_in(dtype, FLOATS)) return dtype_in(dtype, FLOATS) ? cast(builder, rows, dtype) : rows;
  require(!is_per_axis(quantization) || quantization->axis == 0, "its table's scales are not those of rows");
  if (rows->type.dtype == DTYPE_UINT8) rows = cast(builder, rows, DTYPE_INT8); // as old converters labelled them
  Type type = {DTYPE_FLOAT32, .rank = 1, .dims = {dim_of(quantization->count)}};
  Value *scales = constant_copy(import->arena, &type, quantization->scales);
  if (is_per_axis(quantization)) scales = along_axis(builder, gather(builder, scales, ids, 0), 0, rank_of(rows));
  return cast(builder, binary(builder, OP_MUL, cast(builder, rows, DTYPE_FLOAT32), scales), dtype);
}

// Each id has coordinates in a sparse tensor. All but the last say to which result its weighted row is added.
static Value *read_embedding_lookup_sparse(Import *import) {
  enum { IDS, COORDINATES, DENSE_SHAPE, WEIGHTS, TABLE };
  Builder *builder = import->builder;
  Value *table = operand(import, TABLE);
  require_rank(import->arena, &operand(import, COORDINATES)->type, 2, "the tensor of indices");
  Value *places = slice(builder, operand(import, COORDINATES), 1, 0, -1);
  Value *results = slice(builder, as_integer_vector(builder, operand(import, DENSE_SHAPE)), 0, 0, -1);
  Value *weights = along_axis(builder, operand(import, WEIGHTS), 0, rank_of(table));
  Value *rows = binary(builder, OP_MUL, gather(builder, table, operand(import, IDS), 0), weights);
  Value *row = sizes_of(builder, table, axes_range(1, rank_of(table)));
  Value *sums = scatter_into_zeros(builder, places, rows, concat(builder, VALUES(results, row), 0));
  int64_t combiner = option(import, "combiner");
  if (combiner == TFL_COMBINER_TYPE__SUM) return sums;

  Value *shape = concat(builder, VALUES(results, sizes_of(builder, weights, axes_range(1, rank_of(table)))), 0);
  Value *ones = expand(builder, scalar_like(builder, weights, 1), shape_of(builder, weights));
  Value *is_filled = with_number(builder, OP_GREATER, scatter_into_zeros(builder, places, ones, shape), 0);
  bool is_mean = combiner == TFL_COMBINER_TYPE__MEAN;
  Value *totals =
      scatter_into_zeros(builder, places, is_mean ? weights : binary(builder, OP_MUL, weights, weights), shape);
  totals =
      where(builder, is_filled, is_mean ? totals : unary(builder, OP_SQRT, totals), scalar_like(builder, totals, 1));
  return binary(builder, OP_DIV, sums, totals);
}

// Gives the rows, with zeros or empty strings for what is no key, and whether each was found.
static Value *read_hashtable_lookup(Import *import) {
  Builder *builder = import->builder;
  Value *queries = operand(import, 0);
  Value *keys = operand(import, 1);
  Value *values = codes_operand(import, 2);
  Value *nothing = values->type.dtype == DTYPE_STRING ? text_scalar(builder, "") : scalar_like(builder, values, 0);
  Value *key_count = cast(builder, size_of(builder, keys, 0), DTYPE_INT32);
  Value *hits = binary(builder, OP_LESS, find_keys(builder, keys, queries), key_count);
  return build_tuple(builder,
                     VALUES(look_up(builder, keys, values, queries, nothing), cast(builder, hits, DTYPE_UINT8)));
}

const BuiltinReader tflite_indexing_readers[] = {
    {BUILTIN(GATHER), read_gather, .options = TFL_GATHER_OPTIONS},
    {BUILTIN(WHERE), read_where},
    {BUILTIN(DYNAMIC_UPDATE_SLICE), read_dynamic_update_slice, .is_composite = true},
    {BUILTIN(SCATTER_ND), read_scatter_nd, .is_composite = true},
    {BUILTIN(SPARSE_TO_DENSE), read_sparse_to_dense, .is_composite = true},
    {BUILTIN(ONE_HOT), read_one_hot, .options = TFL_ONE_HOT_OPTIONS, .is_composite = true},
    {BUILTIN(MATRIX_DIAG), read_matrix_diag, .is_composite = true},
    {BUILTIN(MATRIX_SET_DIAG), read_matrix_set_diag, .is_composite = true},
    {BUILTIN(UNIQUE), read_unique, .is_composite = true},
    {BUILTIN(BUCKETIZE), read_bucketize, .options = TFL_BUCKETIZE_OPTIONS, .is_composite = true},
    {BUILTIN(SEGMENT_SUM), read_segment_sum, .is_composite = true},
    {BUILTIN(UNSORTED_SEGMENT_SUM), read_segments, .is_composite = true},
    {BUILTIN(UNSORTED_SEGMENT_PROD), read_segments, .is_composite = true},
    {BUILTIN(UNSORTED_SEGMENT_MIN), read_segments, .is_composite = true},
    {BUILTIN(UNSORTED_SEGMENT_MAX), read_segments, .is_composite = true},
    {BUILTIN(EMBEDDING_LOOKUP), read_embedding_lookup, .is_composite = true},
    {BUILTIN(EMBEDDING_LOOKUP_SPARSE), read_embedding_lookup_sparse, .options = TFL_EMBEDDING_LOOKUP_SPARSE_OPTIONS,
     .is_composite = true},
    {BUILTIN(HASHTABLE_LOOKUP), read_hashtable_lookup, .is_composite = true},
    {0},
};
