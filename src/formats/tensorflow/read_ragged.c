// Ragged tensors: flat values, and for each ragged axis the places where its rows start, with the end of the last.
#include "formats/tensorflow/carriers.h"
#include "ops/indexing.h"
#include "recipes/segments.h"
#include "recipes/slices.h"

static Value *lengths_of(Builder *builder, Value *splits) {
  return binary(builder, OP_SUB, slice(builder, splits, 0, 1, INT64_MAX), slice(builder, splits, 0, 0, -1));
}

static Value *total_of(Builder *builder, Value *splits) {
  return unsqueeze(builder, take(builder, splits, 0, -1), AXES(0));
}

static Value *splits_of(Builder *builder, Value *lengths) {
  return unary(builder, OP_CUMSUM, concat(builder, VALUES(INTEGERS_OF(builder, 0), lengths), 0));
}

static Value *even_splits(Builder *builder, Value *rows, Value *length) {
  return binary(builder, OP_MUL, count_up_to(builder, with_number(builder, OP_ADD, rows, 1)), length);
}

// Of each element: its row, and its position there.
typedef struct {
  Value *rows, *columns;
} Places;

// An element's row is the number of rows that end before it.
static Places places_in(Builder *builder, Value *splits) {
  Value *total = total_of(builder, splits);
  Value *ends = slice(builder, splits, 0, 1, INT64_MAX);
  Value *endings = reduce_segments(builder, COMBINE_ADD, filled_like(builder, ends, 1), ends,
                                   with_number(builder, OP_ADD, total, 1));
  Value *rows = unary(builder, OP_CUMSUM, slice(builder, endings, 0, 0, -1));
  return (Places){rows, binary(builder, OP_SUB, positions_along(builder, rows, 0), gather(builder, splits, rows, 0))};
}

static Values splits_inputs(const Import *import, int first, int count) {
  Values splits = tf_inputs(import, first, count);
  for (int i = 0; i < count; i++) splits.at[i] = as_integer_vector(import->builder, splits.at[i]);
  return splits;
}

// The splits, in the type that the node gives them, and then the values.
static Value *ragged_result(const Import *import, Values splits, Value *values) {
  for (int i = 0; i < splits.count; i++) splits.at[i] = cast(import->builder, splits.at[i], tf_output_dtype(import, 0));
  return build_tuple(import->builder, values_join(import->arena, splits, VALUES(values)));
}

static Value *read_range(Import *import) {
  Builder *builder = import->builder;
  Values bounds = tf_inputs(import, 0, 3);
  Value *steps = binary(builder, OP_FLOOR_DIV, binary(builder, OP_SUB, bounds.at[0], bounds.at[1]), bounds.at[2]);
  Value *lengths = with_number(
      builder, OP_MAX, as_integer_vector(builder, cast(builder, unary(builder, OP_NEG, steps), DTYPE_INT64)), 0);
  Value *splits = splits_of(builder, lengths);
  Places places = places_in(builder, splits);
  for (int i = 0; i < bounds.count; i++)
    bounds.at[i] = gather(builder, expand(builder, bounds.at[i], shape_of(builder, lengths)), places.rows, 0);
  Value *distances = binary(builder, OP_MUL, cast(builder, places.columns, steps->type.dtype), bounds.at[2]);
  return ragged_result(import, VALUES(splits), binary(builder, OP_ADD, bounds.at[0], distances));
}

// The rows that are chosen on one axis choose those of the next.
static Value *read_gather(Import *import) {
  Builder *builder = import->builder;
  int count = import->inputs.count - 2;
  Values given = splits_inputs(import, 0, count);
  Value *indices = tf_input(import, count + 1);
  tf_ignore(import, "PARAMS_RAGGED_RANK");
  ValueList splits = {0};
  for (int axis = 1; axis < rank_of(indices); axis++)
    APPEND(import->arena, splits,
           even_splits(builder, product_of_sizes(builder, indices, 0, axis), size_of(builder, indices, axis)));
  Value *chosen = as_integer_vector(builder, indices);
  for (int i = 0; i < count; i++) {
    Value *own = splits_of(builder, gather(builder, lengths_of(builder, given.at[i]), chosen, 0));
    Places places = places_in(builder, own);
    chosen = binary(builder, OP_ADD, gather(builder, given.at[i], gather(builder, chosen, places.rows, 0), 0),
                    places.columns);
    if (i > 0 || indices->type.rank > 0) APPEND(import->arena, splits, own);
  }
  require(splits.count == tf_int(import, "OUTPUT_RAGGED_RANK"), "its result has %d ragged axes", splits.count);
  return ragged_result(import, listed_values(splits), gather(builder, tf_input(import, count), chosen, 0));
}

// ---- To other forms

static Value *coordinates_of(Builder *builder, Values splits) {
  Values columns = values_new(builder->arena, checked_rank(splits.count + 1));
  Value *rows = NULL;
  for (int i = splits.count - 1; i >= 0; i--) {
    Places places = places_in(builder, splits.at[i]);
    columns.at[i + 1] = rows ? gather(builder, places.columns, rows, 0) : places.columns;
    rows = rows ? gather(builder, places.rows, rows, 0) : places.rows;
  }
  columns.at[0] = rows;
  return stack(builder, columns, 1);
}

static Value *bounding_shape(Builder *builder, Values splits) {
  Value *shape = with_number(builder, OP_SUB, shape_of(builder, splits.at[0]), 1);
  for (int i = 0; i < splits.count; i++)
    shape = concat(builder, VALUES(shape, tf_longest(builder, lengths_of(builder, splits.at[i]))), 0);
  return shape;
}

static Value *read_to_sparse(Import *import) {
  Builder *builder = import->builder;
  int count = import->inputs.count - 1;
  Values splits = splits_inputs(import, 0, count);
  Value *values = tf_input(import, count);
  tf_ignore(import, "RAGGED_RANK");
  Value *shape = concat(builder, VALUES(bounding_shape(builder, splits), sizes_from(builder, values, 1)), 0);
  for (int axis = 1; axis < rank_of(values); axis++)
    splits = values_join(
        import->arena, splits,
        VALUES(even_splits(builder, product_of_sizes(builder, values, 0, axis), size_of(builder, values, axis))));
  return build_tuple(builder, VALUES(coordinates_of(builder, splits), flattened(builder, values), shape));
}

// An axis is given by its splits, or by the row of each element. The number of rows then comes first.
static Values partitions_as_splits(Import *import, int first) {
  Builder *builder = import->builder;
  const Message *kinds = get_message(tf_attribute(import, "row_partition_types"), TF_ATTR_VALUE__LIST);
  Values given = splits_inputs(import, first, import->inputs.count - first);
  tf_ignore(import, "num_row_partition_tensors");
  ValueList splits = {0};
  Value *rows = NULL;
  for (int i = 0; i < given.count; i++) {
    Slice kind = get_bytes_at(kinds, TF_ATTR_VALUE_LIST_VALUE__S, i);
    Value *own = given.at[i];
    if (slice_is(kind, "FIRST_DIM_SIZE")) {
      rows = own;
      continue;
    }
    if (!slice_is(kind, "ROW_SPLITS")) {
      require_supported(slice_is(kind, "VALUE_ROWIDS") && rows, "its kinds of partition are not supported");
      own = splits_of(builder, reduce_segments(builder, COMBINE_ADD, filled_like(builder, own, 1), own, rows));
    }
    rows = total_of(builder, own);
    APPEND(import->arena, splits, own);
  }
  require(splits.count, "it has no ragged axis");
  return listed_values(splits);
}

// A size of -1 is that of the longest row. What does not fit is left out.
static Value *read_to_dense(Import *import) {
  Builder *builder = import->builder;
  Value *wanted = tf_input(import, 0);
  Value *values = tf_input(import, 1);
  Values splits = partitions_as_splits(import, 3);
  Value *coordinates = coordinates_of(builder, splits);
  Value *shape = bounding_shape(builder, splits);
  Value *item_shape = sizes_from(builder, values, 1);
  if (wanted->type.rank != 0) {
    wanted = cast(builder, wanted, DTYPE_INT64);
    const Dim *sizes = operand_contents(import->arena, wanted, splits.count + rank_of(values), "the shape");
    for (int axis = 1; axis < rank_of(values); axis++) {
      if (!dim_is(sizes[splits.count + axis], -1))
        require_size(values->type.dims[axis], sizes[splits.count + axis], "an inner axis");
    }
    Values chosen = values_new(import->arena, splits.count + 1);
    for (int i = 0; i < chosen.count; i++) {
      Value *size = slice(builder, wanted, 0, i, i + 1);
      chosen.at[i] = dim_is_never_negative(sizes[i]) ? size
                                                     : where(builder, with_number(builder, OP_LESS, size, 0),
                                                             slice(builder, shape, 0, i, i + 1), size);
    }
    shape = concat(builder, chosen, 0);
    Value *kept = true_positions(
        builder, reduce(builder, OP_REDUCE_MIN, binary(builder, OP_LESS, coordinates, shape), AXES(1), false));
    coordinates = gather(builder, coordinates, kept, 0);
    values = gather(builder, values, kept, 0);
  }
  return tf_scatter(builder, OP_NONE,
                    expand(builder, tf_input(import, 2), concat(builder, VALUES(shape, item_shape), 0)), coordinates,
                    values);
}

// ---- Variants, in which a loop gets the rows one by one. A batch of them is a list, and one row is its values.

static Value *read_to_variant(Import *import) {
  Builder *builder = import->builder;
  bool is_batch = tf_flag(import, "batched_input");
  int64_t count = tf_int(import, "RAGGED_RANK");
  require_supported(count <= is_batch, "variants of rows that are ragged themselves are not supported");
  Value *values = tf_input(import, (int)count);
  if (!is_batch) return values;
  if (!count) return tf_list_value(builder, (TensorList){{values->type.dtype, UNRANKED}, .items = values});
  return tf_list_value(builder, tf_split_into_items(builder, values, lengths_of(builder, tf_input(import, 0))));
}

static Value *read_from_variant(Import *import) {
  Value *variant = tf_any_input(import, 0);
  tf_ignore(import, "input_ragged_rank");
  require_supported(tf_int(import, "output_ragged_rank") == (tf_list(variant) != NULL),
                    "variants of rows that are ragged themselves are not supported");
  if (!tf_list(variant)) return tf_input(import, 0);
  Values joined = tf_joined_items(import->builder, *tf_list(variant))->members;
  return ragged_result(import, VALUES(splits_of(import->builder, joined.at[1])), joined.at[0]);
}

const OperatorReader tf_ragged_readers[] = {
    {"RaggedRange", read_range},
    {"RaggedGather", read_gather},
    {"RaggedTensorToSparse", read_to_sparse},
    {"RaggedTensorToTensor", read_to_dense},
    {"RaggedTensorToVariant", read_to_variant},
    {"RaggedTensorFromVariant", read_from_variant},
    {0},
};
