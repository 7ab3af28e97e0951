// Slices, and operators whose indices are data.
#include <math.h>

#include "formats/coreml/operations.h"
#include "formats/coreml/program/reader.h"
#include "ops/interpolation.h"
#include "recipes/lookup.h"
#include "recipes/precision.h"
#include "recipes/slices.h"

// ---- Slices

typedef struct {
  Value *starts, *ends, *steps;
  SliceMasks masks;
} Bounds;

static uint64_t mask_argument(Operation *operation, const char *parameter, int rank) {
  const int64_t *flags = ints_argument(operation, parameter, rank);
  uint64_t mask = 0;
  for (int i = 0; flags && i < rank; i++) mask |= (uint64_t)(flags[i] != 0) << i;
  return mask;
}

static Bounds bounds_arguments(Operation *operation, int rank) {
  Builder *builder = operation->builder;
  Bounds bounds = {argument(operation, "begin"), argument(operation, "end"), optional_argument(operation, "stride")};
  if (!bounds.steps) bounds.steps = expand(builder, INTEGERS_OF(builder, 1), INTEGERS_OF(builder, rank));
  bounds.masks.begin = mask_argument(operation, "begin_mask", rank);
  bounds.masks.end = mask_argument(operation, "end_mask", rank);
  bounds.masks.shrink_axis = mask_argument(operation, "squeeze_mask", rank);
  return bounds;
}

// A squeezed axis with a masked start is taken at 0.
static Value *sliced(Builder *builder, Value *x, Bounds bounds) {
  int64_t is_given[MAX_RANK];
  for (int i = 0; i < rank_of(x); i++) is_given[i] = !((bounds.masks.begin & bounds.masks.shrink_axis) >> i & 1);
  Value *starts = as_integer_vector(builder, bounds.starts);
  if (bounds.masks.begin & bounds.masks.shrink_axis)
    starts = binary(builder, OP_MUL, starts, integer_vector(builder, rank_of(x), is_given));
  return strided_slice(builder, x, starts, bounds.ends, bounds.steps, bounds.masks);
}

static Value *read_slice_by_index(Operation *operation) {
  Value *x = argument(operation, "x");
  return sliced(operation->builder, x, bounds_arguments(operation, rank_of(x)));
}

static Value *read_slice_by_size(Operation *operation) {
  Builder *builder = operation->builder;
  Value *x = argument(operation, "x");
  Value *starts = as_integer_vector(builder, argument(operation, "begin"));
  Value *is_from_end = with_number(builder, OP_LESS, starts, 0);
  if (!constant_is_all(operation->arena, is_from_end, false))
    starts = where(builder, is_from_end, binary(builder, OP_ADD, starts, shape_of(builder, x)), starts);
  return slice_by_sizes(builder, x, starts, argument(operation, "size"));
}

// The positions that the bounds choose on one axis, as a vector.
static Value *chosen_positions(Builder *builder, Value *x, Bounds all, int axis) {
  Axes own = AXES((int8_t)axis);
  SliceMasks masks = {all.masks.begin >> axis & 1, all.masks.end >> axis & 1,
                      .shrink_axis = all.masks.shrink_axis >> axis & 1};
  Bounds bounds = {pick(builder, all.starts, own), pick(builder, all.ends, own), pick(builder, all.steps, own), masks};
  return raise_rank(builder, sliced(builder, positions_along(builder, x, axis), bounds), 1);
}

static bool takes_whole_axis(Builder *builder, Value *x, Bounds bounds, int axis) {
  Value *positions = chosen_positions(builder, x, bounds, axis);
  return dim_equal(positions->type.dims[0], x->type.dims[axis]) &&
         constant_is_near(pick(builder, bounds.steps, AXES((int8_t)axis)), 1);
}

// A scatter whose coordinates cover the axes up to the last one that is cut.
static Value *read_slice_update(Operation *operation) {
  Builder *builder = operation->builder;
  Value *x = argument(operation, "x");
  int rank = rank_of(x);
  require(rank > 0, "its input is a scalar");
  Bounds bounds = bounds_arguments(operation, rank);
  int depth = rank;
  while (depth > 1 && takes_whole_axis(builder, x, bounds, depth - 1)) depth--;
  Values lines = values_new(operation->arena, depth);
  Values counts = values_new(operation->arena, depth);
  for (int axis = 0; axis < depth; axis++) {
    lines.at[axis] = chosen_positions(builder, x, bounds, axis);
    counts.at[axis] = size_of(builder, lines.at[axis], 0);
  }
  Value *grid = concat(builder, counts, 0);
  for (int axis = 0; axis < depth; axis++)
    lines.at[axis] = gather(builder, lines.at[axis], cell_coordinates(builder, grid, axis), 0);
  Value *shape = concat(builder, VALUES(INTEGERS_OF(builder, -1), sizes_of(builder, x, axes_range(depth, rank))), 0);
  return build(builder, OP_SCATTER_ND, NULL,
               VALUES(x, stack(builder, lines, 1), reshape(builder, argument(operation, "update"), shape)));
}

static Value *read_reverse_sequence(Operation *operation) {
  Value *x = argument(operation, "x");
  return reverse_sequence(operation->builder, x, argument(operation, "lengths"),
                          checked_axis(int_argument(operation, "seq_axis", 0), rank_of(x)),
                          checked_axis(int_argument(operation, "batch_axis", 0), rank_of(x)));
}

// ---- Gathers and scatters. An index out of range is always an error.

static Value *indices_argument(Operation *operation) {
  optional_argument(operation, "validate_indices");
  Value *indices = argument(operation, "indices");
  return dtype_in(indices->type.dtype, INTEGERS) ? cast(operation->builder, indices, DTYPE_INT32) : indices;
}

static Value *read_gather(Operation *operation) {
  Op op = operation->row->op;
  Attributes attributes = {.wraps = true};
  if (op != OP_GATHER_ND) attributes.axis = int_argument(operation, "axis", 0);
  if (op != OP_GATHER_ELEMENTS) attributes.batch_dims = int_argument(operation, "batch_dims", 0);
  return build(operation->builder, op, &attributes, VALUES(argument(operation, "x"), indices_argument(operation)));
}

// The row's operator is the gather that it undoes.
static Value *read_scatter(Operation *operation) {
  static const char *const modes[] = {"update", "add", "sub", "mul", "div", "max", "min", NULL};
  ScatterForm form = {operation->row->op, .mode = choice_argument(operation, "mode", modes, SCATTER_ADD)};
  if (form.inverse != OP_GATHER_ND) form.axis = int_argument(operation, "axis", 0);
  return scatter_in_form(operation->builder, form, argument(operation, "data"), indices_argument(operation),
                         argument(operation, "updates"));
}

static Value *read_non_zero(Operation *operation) {
  Value *mask = cast(operation->builder, argument(operation, "x"), DTYPE_BOOL);
  return build(operation->builder, OP_NON_ZERO, ATTRIBUTES(.dtype = DTYPE_INT64), VALUES(mask));
}

static Value *read_one_hot(Operation *operation) {
  Builder *builder = operation->builder;
  DType dtype = declared_result(operation, 0).dtype;
  require(dtype_in(dtype, PLAIN_TYPES), "its result is not made of numbers");
  return one_hot(builder, argument(operation, "indices"),
                 as_scalar(builder, argument(operation, "one_hot_vector_size")),
                 scalar(builder, dtype, real_argument(operation, "on_value", 1)),
                 scalar(builder, dtype, real_argument(operation, "off_value", 0)), int_argument(operation, "axis", -1));
}

// ---- Ranking

static Value *best_elements(Operation *operation, Value *count) {
  Builder *builder = operation->builder;
  Value *x = argument(operation, "x");
  Attributes attributes = {.axis = checked_axis(int_argument(operation, "axis", -1), rank_of(x)),
                           .reverse = flag_argument(operation, "ascending")};
  if (!count) count = as_scalar(builder, size_of(builder, x, attributes.axis));
  return build(builder, OP_TOP_K, &attributes, VALUES(x, count));
}

// The outputs' declarations repeat the other arguments, and a sorted result is always allowed.
static Value *read_top_k(Operation *operation) {
  optional_argument(operation, "sort");
  optional_argument(operation, "return_indices");
  optional_argument(operation, "output_indices_dtype");
  return best_elements(operation, scalar(operation->builder, DTYPE_INT32, int_argument(operation, "k", 1)));
}

static Value *read_argsort(Operation *operation) { return best_elements(operation, NULL)->members.at[1]; }

// Since iOS 17 it has no score threshold and no count, and the boxes run along the last axis.
static Value *read_suppression(Operation *operation) {
  Builder *builder = operation->builder;
  Axes order = optional_argument(operation, "score_threshold") ? AXES(0, 1, 2) : AXES(0, 2, 1);
  require_argument(operation, "iou_threshold");
  BoxSuppression given = {.is_per_class = flag_argument(operation, "per_class_suppression"), .keeps_best = true};
  given.boxes = transpose(builder, widened(builder, argument(operation, "boxes")), order);
  given.scores = transpose(builder, widened(builder, argument(operation, "scores")), order);
  given.overlap = scalar(builder, DTYPE_FLOAT32, real_argument(operation, "iou_threshold", 0));
  given.floor = scalar(builder, DTYPE_FLOAT32, real_argument(operation, "score_threshold", -INFINITY));
  given.limit = argument(operation, "max_boxes");
  Values results = values_copy(operation->arena, suppress_boxes(builder, given)->members);
  for (int i = 0; i < 2; i++) results.at[i] = transpose(builder, results.at[i], order);
  return build_tuple(builder, results);
}

const OperationReader mil_indexing_readers[] = {
    {"slice_by_index", read_slice_by_index},
    {"slice_by_size", read_slice_by_size},
    {"slice_update", read_slice_update},
    {"reverse_sequence", read_reverse_sequence},
    {"gather", read_gather, OP_GATHER},
    {"gather_along_axis", read_gather, OP_GATHER_ELEMENTS},
    {"gather_nd", read_gather, OP_GATHER_ND},
    {"scatter", read_scatter, OP_GATHER},
    {"scatter_along_axis", read_scatter, OP_GATHER_ELEMENTS},
    {"scatter_nd", read_scatter, OP_GATHER_ND},
    {"non_zero", read_non_zero},
    {"one_hot", read_one_hot},
    {"topk", read_top_k},
    {"argsort", read_argsort},
    {"non_maximum_suppression", read_suppression},
    {0},
};
