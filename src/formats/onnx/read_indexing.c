// Operators that place, choose and count elements by index.
#include <math.h>

#include "formats/onnx/reader.h"
#include "formats/onnx/suppression.h"
#include "ops/computed_axes.h"
#include "ops/indexing.h"
#include "recipes/boxes.h"
#include "recipes/lookup.h"
#include "recipes/slices.h"

static Value *scatter_as_told(Import *import, Value *coordinates) {
  int combiner = choice_attribute(import, "reduction", onnx_combiners, COMBINER_COUNT);
  if (combiner == COMBINER_COUNT) return scatter(import->builder, input(import, 0), coordinates, input(import, 2));
  return scatter_reduce(import->builder, combiner, input(import, 0), coordinates, input(import, 2));
}

static Value *read_scatter_nd(Import *import) { return scatter_as_told(import, input(import, 1)); }

static Value *read_scatter_elements(Import *import) {
  int rank = rank_of(input(import, 0));
  require_rank(import->arena, &input(import, 1)->type, rank, "the tensor of indices");
  int axis = checked_axis(axis_attribute(import, "axis", 0), rank);
  return scatter_as_told(import, coordinates_around(import->builder, input(import, 1), axis, rank));
}

static Value *read_tensor_scatter(Import *import) {
  Builder *builder = import->builder;
  Value *cache = input(import, 0);
  Value *update = input(import, 1);
  int axis = checked_axis(axis_attribute(import, "axis", -2), rank_of(cache));
  require(axis > 0, "its axis is the batch's");
  require_rank(import->arena, &update->type, rank_of(cache), "the update");
  Value *positions = positions_along(builder, update, axis);
  if (optional_input(import, 2))
    positions = binary(builder, OP_ADD, positions, along_axis(builder, input(import, 2), 0, axis + 1));
  if (choice_attribute(import, "mode", (const char *const[]){"linear", "circular", NULL}, 0))
    positions = binary(builder, OP_FLOOR_MOD, positions, size_of(builder, cache, axis));
  positions = expand(builder, positions, sizes_of(builder, update, axes_range(0, axis + 1)));
  return scatter(builder, cache, coordinates_around(builder, positions, axis, axis + 1), update);
}

// Without an axis, the input counts as one vector.
static Value *input_with_axis(Import *import, int *axis) {
  Value *x = input(import, 0);
  if (!find_attribute(import, "axis", ONNX_ATTRIBUTE_TYPE(INT))) x = flattened(import->builder, x);
  *axis = checked_axis(axis_attribute(import, "axis", 0), rank_of(x));
  return x;
}

static Value *read_compress(Import *import) {
  int axis = 0;
  Value *x = input_with_axis(import, &axis);
  return gather(import->builder, x, true_positions(import->builder, input(import, 1)), axis);
}

static Value *read_unique(Import *import) {
  int axis = 0;
  Value *x = input_with_axis(import, &axis);
  Distinct distinct = find_distinct(import->builder, x, axis, int_attribute(import, "sorted", 1));
  return build_tuple(import->builder, VALUES(distinct.values, distinct.firsts, distinct.inverse, distinct.counts));
}

static Value *scalar_input(Import *import, int index, DType dtype, double fallback) {
  return optional_input(import, index) ? as_scalar(import->builder, input(import, index))
                                       : scalar(import->builder, dtype, fallback);
}

static Value *corners_of(Builder *builder, Value *boxes) {
  Value *centers = slice(builder, boxes, 2, 0, 2);
  Value *halves = with_number(builder, OP_MUL, slice(builder, boxes, 2, 2, 4), 0.5);
  return concat(builder, VALUES(binary(builder, OP_SUB, centers, halves), binary(builder, OP_ADD, centers, halves)), 2);
}

static Value *read_non_max_suppression(Import *import) {
  Builder *builder = import->builder;
  Value *boxes = input(import, 0);
  Value *scores = input(import, 1);
  require(rank_of(boxes) == 3 && rank_of(scores) == 3, "its boxes and scores must have rank 3");
  if (int_attribute(import, "center_point_box", 0)) boxes = corners_of(builder, boxes);
  return list_kept_boxes(builder, VALUES(boxes, scores, scalar_input(import, 2, DTYPE_INT64, 0),
                                         scalar_input(import, 3, DTYPE_FLOAT32, 0),
                                         scalar_input(import, 4, DTYPE_FLOAT32, -INFINITY)));
}

static Value *read_one_hot(Import *import) {
  Builder *builder = import->builder;
  Value *indices = cast(builder, input(import, 0), DTYPE_INT64);
  Value *depth = as_scalar(builder, cast(builder, input(import, 1), DTYPE_INT64));
  indices = where(builder, with_number(builder, OP_LESS, indices, 0), binary(builder, OP_ADD, indices, depth), indices);
  return one_hot(builder, indices, depth, take(builder, input(import, 2), 0, 1), take(builder, input(import, 2), 0, 0),
                 axis_attribute(import, "axis", -1));
}

static Value *read_eye_like(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  require_rank(import->arena, &x->type, 2, "the input");
  DType dtype = dtype_from_onnx(int_attribute(import, "dtype", dtype_to_onnx(x->type.dtype)));
  Value *diagonal =
      binary(builder, OP_ADD, positions_along(builder, x, 0), INTEGERS_OF(builder, int_attribute(import, "k", 0)));
  return cast(builder, binary(builder, OP_EQUAL, unsqueeze(builder, diagonal, AXES(1)), positions_along(builder, x, 1)),
              dtype);
}

static Value *read_reverse_sequence(Import *import) {
  int time_axis = axis_attribute(import, "time_axis", 0);
  int batch_axis = axis_attribute(import, "batch_axis", 1);
  require(time_axis >= 0 && batch_axis >= 0 && time_axis + batch_axis == 1, "its two axes must be the first two");
  return reverse_sequence(import->builder, input(import, 0), input(import, 1), time_axis, batch_axis);
}

// One padding does both: halving towards zero leaves the odd element at the end, whether it is added or cut.
static Value *read_center_crop_pad(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  Axes axes = axes_checked(constant_axes(import, ints_attribute(import, "axes")), rank_of(x));
  if (!axes.count) axes = axes_range(0, rank_of(x));
  Value *growth = binary(builder, OP_SUB, cast(builder, input(import, 1), DTYPE_INT64), sizes_of(builder, x, axes));
  growth = spread_over_axes(builder, growth, axes_vector(builder, axes), scalar(builder, DTYPE_INT64, 0), rank_of(x));
  Value *before = with_number(builder, OP_DIV, growth, 2);
  return pad_or_cut(builder, x, before, binary(builder, OP_SUB, growth, before));
}

const OperatorReader onnx_indexing_readers[] = {
    {"ScatterND", read_scatter_nd},
    {"Scatter", read_scatter_elements},
    {"ScatterElements", read_scatter_elements, .is_composite = true},
    {"TensorScatter", read_tensor_scatter, .is_composite = true},
    {"Compress", read_compress, .is_composite = true},
    {"Unique", read_unique, .is_composite = true},
    {"NonMaxSuppression", read_non_max_suppression, .is_composite = true},
    {"OneHot", read_one_hot, .is_composite = true},
    {"EyeLike", read_eye_like, .is_composite = true},
    {"ReverseSequence", read_reverse_sequence, .is_composite = true},
    {"CenterCropPad", read_center_crop_pad, .is_composite = true},
    {0},
};
