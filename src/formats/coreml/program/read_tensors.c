// Operators that make tensors, change their shapes, and cut or join them.
#include "formats/coreml/operations.h"
#include "formats/coreml/program/reader.h"
#include "recipes/diagonals.h"
#include "recipes/slices.h"

// ---- Making tensors

static Value *read_shape(Operation *operation) {
  return build(operation->builder, OP_SHAPE, ATTRIBUTES(.dtype = DTYPE_INT32), VALUES(argument(operation, "x")));
}

static Value *read_fill(Operation *operation) {
  Builder *builder = operation->builder;
  Value *model = optional_argument(operation, "ref_tensor");
  Value *value = optional_argument(operation, "value");
  return expand(builder, value ? as_scalar(builder, value) : scalar(builder, DTYPE_FLOAT32, 0),
                model ? shape_of(builder, model) : argument(operation, "shape"));
}

static Value *read_range(Operation *operation) {
  Builder *builder = operation->builder;
  Values bounds = VALUES(argument(operation, "start"), argument(operation, "end"), argument(operation, "step"));
  for (int i = 0; i < bounds.count; i++) bounds.at[i] = as_scalar(builder, bounds.at[i]);
  return build(builder, OP_RANGE, NULL, bounds);
}

static Value *read_tile(Operation *operation) {
  return binary(operation->builder, OP_TILE, argument(operation, "x"), argument(operation, "reps"));
}

static Value *read_band_part(Operation *operation) {
  Builder *builder = operation->builder;
  return matrix_band(builder, argument(operation, "x"), INTEGERS_OF(builder, int_argument(operation, "lower", -1)),
                     INTEGERS_OF(builder, int_argument(operation, "upper", -1)));
}

// ---- Shapes

// A zero stands for x's size on the axis that is as far from the end, or for 1 where x has none.
static Value *read_reshape(Operation *operation) {
  Builder *builder = operation->builder;
  Value *x = argument(operation, "x");
  Value *shape = as_integer_vector(builder, argument(operation, "shape"));
  int rank = vector_length(operation->arena, shape, "the shape");
  const Dim *known = value_contents(operation->arena, shape);
  if (!known) return build(builder, OP_RESHAPE, ATTRIBUTES(.copies_zeros = rank == x->type.rank), VALUES(x, shape));
  Values sizes = values_new(operation->arena, checked_rank(rank));
  bool has_zero = false;
  for (int i = 0; i < rank; i++) {
    sizes.at[i] = pick(builder, shape, AXES((int8_t)i));
    if (!dim_is(known[i], 0)) continue;
    int axis = i + rank_of(x) - rank;
    sizes.at[i] = axis < 0 ? INTEGERS_OF(builder, 1) : size_of(builder, x, axis);
    has_zero = true;
  }
  return reshape(builder, x, has_zero ? concat(builder, sizes, 0) : shape);
}

static Value *read_reshape_like(Operation *operation) {
  Builder *builder = operation->builder;
  Values models = argument_list(operation, "ref_tensors");
  Values begins = argument_list(operation, "begins");
  Values ends = argument_list(operation, "ends");
  Values masks = argument_list(operation, "end_masks");
  require(begins.count == models.count && ends.count == models.count && masks.count == models.count,
          "it does not have a begin, an end and a mask for each tensor");
  Values parts = values_new(operation->arena, models.count);
  for (int i = 0; i < models.count; i++) {
    SliceMasks mask = {.end = constant_is_near(masks.at[i], true)};
    parts.at[i] = strided_slice(builder, shape_of(builder, models.at[i]), begins.at[i], ends.at[i],
                                INTEGERS_OF(builder, 1), mask);
  }
  return reshape_by_sizes(builder, argument(operation, "x"), parts);
}

static Value *read_flatten(Operation *operation) {
  Builder *builder = operation->builder;
  Value *x = argument(operation, "x");
  int rank = rank_of(x);
  int axis = int_argument(operation, "axis", 1);
  if (axis != rank) axis = checked_axis(axis, rank);
  Values sizes = VALUES(product_of_sizes(builder, x, 0, axis), product_of_sizes(builder, x, axis, rank));
  return reshape_by_sizes(builder, x, sizes);
}

static Value *read_expand_dims(Operation *operation) {
  return unsqueeze(operation->builder, argument(operation, "x"), axes_argument(operation, "axes", 0));
}

// Of the listed axes, only those go that the file declares to have size 1, unless the result's rank says that all do.
static Value *read_squeeze(Operation *operation) {
  Value *x = argument(operation, "x");
  Axes listed = axes_checked(axes_argument(operation, "axes", rank_of(x)), rank_of(x));
  if (declared_result(operation, 0).rank == rank_of(x) - listed.count) return squeeze(operation->builder, x, listed);
  Slice name = argument_name(operation, "x", 0);
  Type declared = read_value_type(operation->arena, name.size ? find_variable(operation->scope, name).type : NULL);
  if (declared.rank != rank_of(x)) declared = x->type;
  Axes ones = {0};
  for (int i = 0; i < listed.count; i++) {
    if (dim_is(declared.dims[listed.at[i]], 1)) axes_append(&ones, listed.at[i]);
  }
  return squeeze(operation->builder, x, ones);
}

static Value *read_transpose(Operation *operation) {
  return transpose(operation->builder, argument(operation, "x"), axes_argument(operation, "perm", 0));
}

static Value *read_reverse(Operation *operation) {
  Value *x = argument(operation, "x");
  return reversed(operation->builder, x, axes_argument(operation, "axes", rank_of(x)));
}

static Value *read_sliding_windows(Operation *operation) {
  Value *x = argument(operation, "x");
  return sliding_windows(operation->builder, x, checked_axis(int_argument(operation, "axis", 0), rank_of(x)),
                         int_argument(operation, "size", 0), int_argument(operation, "stride", 1));
}

// ---- Joining and cutting

static Value *read_stack(Operation *operation) {
  Values parts = argument_list(operation, "values");
  require(parts.count, "it has no inputs");
  return stack(operation->builder, parts, checked_axis(int_argument(operation, "axis", 0), rank_of(parts.at[0]) + 1));
}

static Value *read_concat(Operation *operation) {
  Builder *builder = operation->builder;
  Values parts = argument_list(operation, "values");
  bool interleaves = flag_argument(operation, "interleave");
  if (!parts.count || rank_of(parts.at[0]) == 0) return read_stack(operation);
  int rank = rank_of(parts.at[0]);
  int axis = checked_axis(int_argument(operation, "axis", 0), rank);
  return (interleaves ? interleaved : concat)(builder, parts, axis);
}

static Value *read_split(Operation *operation) {
  Builder *builder = operation->builder;
  Value *x = argument(operation, "x");
  Value *sizes = optional_argument(operation, "split_sizes");
  int axis = checked_axis(int_argument(operation, "axis", 0), rank_of(x));
  int count = operation->output_count;
  require(int_argument(operation, "num_splits", count) == count, "it does not have an output for each part");
  return sizes ? split_by_sizes(builder, x, axis, sizes, count)
               : build_tuple(builder, split_evenly(builder, x, axis, count));
}

// The amounts are for the last axes.
static Value *read_pad(Operation *operation) {
  static const char *const modes[] = {"constant", "reflect", "replicate", NULL};
  static const Fill fills[] = {FILL_CONSTANT, FILL_REFLECT, FILL_EDGE};
  Builder *builder = operation->builder;
  Value *x = argument(operation, "x");
  Value *amounts = as_integer_vector(builder, argument(operation, "pad"));
  int count = vector_length(operation->arena, amounts, "the padding");
  require(count >= 0 && count % 2 == 0 && count <= 2 * rank_of(x), "its padding does not fit its input");
  Value *none = expand(builder, INTEGERS_OF(builder, 0), INTEGERS_OF(builder, 2 * rank_of(x) - count));
  amounts = reshape(builder, concat(builder, VALUES(none, amounts), 0), INTEGERS_OF(builder, rank_of(x), 2));
  Fill fill = fills[choice_argument(operation, "mode", modes, 0)];
  double filler = real_argument(operation, "constant_val", 0);
  Value *value = fill == FILL_CONSTANT && filler != 0 ? scalar_like(builder, x, filler) : NULL;
  return build(builder, OP_PAD, ATTRIBUTES(.fill = fill), VALUES(x, amounts, value));
}

const OperationReader mil_tensor_readers[] = {
    {"shape", read_shape},
    {"fill", read_fill},
    {"fill_like", read_fill},
    {"range_1d", read_range},
    {"tile", read_tile},
    {"band_part", read_band_part},
    {"reshape", read_reshape},
    {"reshape_like", read_reshape_like},
    {"flatten2d", read_flatten},
    {"expand_dims", read_expand_dims},
    {"squeeze", read_squeeze},
    {"transpose", read_transpose},
    {"reverse", read_reverse},
    {"sliding_windows", read_sliding_windows},
    {"stack", read_stack},
    {"concat", read_concat},
    {"split", read_split},
    {"pad", read_pad},
    {0},
};
