#include "formats/coreml/operations.h"

#include <float.h>
#include <math.h>

#include "base/numbers.h"
#include "ops/indexing.h"
#include "ops/windows.h"
#include "recipes/grid.h"

// ---- Sampling

// The distances of `count` samples from the first pixel, along a last axis. `span` is that of the last pixel.
static Value *grid_points(Builder *builder, Value *span, int64_t count, Grid grid) {
  require(count > 0, "a target size is not positive");
  Value *steps = count_up_to(builder, scalar_like(builder, span, (double)count));
  if (grid == GRID_STRICT_CORNERS || grid == GRID_CORNERS) {
    if (count == 1) return with_number(builder, OP_MUL, span, grid == GRID_CORNERS ? 0.5 : 0);
    return binary(builder, OP_MUL, span, with_number(builder, OP_DIV, steps, (double)(count - 1)));
  }
  Value *width = with_number(builder, grid == GRID_OFFSET ? OP_MAX : OP_ADD, span, 1);
  if (grid != GRID_UPSAMPLE) steps = with_number(builder, OP_ADD, steps, 0.5);
  Value *points = with_number(builder, OP_DIV, binary(builder, OP_MUL, width, steps), (double)count);
  if (grid == GRID_HALF_PIXEL) points = with_number(builder, OP_SUB, points, 0.5);
  return binary(builder, OP_MIN, with_number(builder, OP_MAX, points, 0), span);
}

static Value *resample_axis(Builder *builder, Value *x, int axis, int64_t count, Grid grid) {
  Value *size = cast(builder, size_of(builder, x, axis), DTYPE_FLOAT32);
  Value *points = grid_points(builder, with_number(builder, OP_SUB, size, 1), count, grid);
  Value *floors = unary(builder, OP_FLOOR, points);
  Value *low = gather(builder, x, pixel_indices(builder, floors, size), axis);
  Value *high = gather(builder, x, pixel_indices(builder, with_number(builder, OP_ADD, floors, 1), size), axis);
  Value *weights = cast(builder, binary(builder, OP_SUB, points, floors), x->type.dtype);
  Value *rise = binary(builder, OP_SUB, high, low);
  return binary(builder, OP_ADD, low, binary(builder, OP_MUL, rise, along_axis(builder, weights, axis, rank_of(x))));
}

Value *resize_last_axes(Builder *builder, Value *x, Value *sizes, Attributes attributes) {
  int count = vector_length(builder->arena, sizes, "the list of sizes");
  require(count >= 0 && count <= rank_of(x), "it has more sizes than axes");
  attributes.axes = axes_range(rank_of(x) - count, rank_of(x));
  return build(builder, OP_RESIZE, &attributes, VALUES(x, sizes));
}

Value *resize_bilinear(Builder *builder, Value *x, Value *sizes, Grid grid) {
  static const Coordinates rules[] = {[GRID_STRICT_CORNERS] = ALIGN_CORNERS,
                                      [GRID_CORNERS] = ALIGN_CORNERS,
                                      [GRID_UPSAMPLE] = ASYMMETRIC,
                                      [GRID_HALF_PIXEL] = HALF_PIXEL};
  if (grid == GRID_CORNERS || grid == GRID_OFFSET) {
    const int64_t *known = constant_integers(builder->arena, sizes);
    require_supported(known && type_count(&sizes->type) == 2,
                      "this sampling mode is supported only for two constant sizes");
    int rows = checked_axis(-2, rank_of(x));
    if (grid == GRID_OFFSET || known[0] <= 1 || known[1] <= 1)
      return resample_axis(builder, resample_axis(builder, x, rows, known[0], grid), rows + 1, known[1], grid);
  }
  return resize_last_axes(builder, x, sizes, (Attributes){.sampling = SAMPLE_LINEAR, .coordinates = rules[grid]});
}

// Whole scales say the same without shape arithmetic.
Value *upsample(Builder *builder, Value *x, const float scales[2], Attributes attributes) {
  Value *amounts = constant_vector(builder, DTYPE_FLOAT32, 2, scales);
  if (scales[0] != floorf(scales[0]) || scales[1] != floorf(scales[1])) {
    Value *sizes = cast(builder, sizes_of(builder, x, AXES(-2, -1)), DTYPE_FLOAT32);
    amounts = cast(builder, binary(builder, OP_MUL, sizes, amounts), DTYPE_INT64);
  }
  attributes.axes = AXES(-2, -1);
  return build(builder, OP_RESIZE, &attributes, VALUES(x, amounts));
}

// For each box, the pixel positions of its samples on the rows (0) or the columns (1): [N, samples].
static Value *box_points(Builder *builder, const CropResize *given, Value *boxes, int side) {
  int column = side ^ given->has_width_first;
  Value *start = slice(builder, boxes, 1, column, column + 1);
  Value *end = slice(builder, boxes, 1, column + 2, column + 3);
  Value *span = given->has_center_and_size ? end : binary(builder, OP_SUB, end, start);
  if (given->has_center_and_size) start = binary(builder, OP_SUB, start, with_number(builder, OP_MUL, span, 0.5));
  Value *unit = scalar_like(builder, boxes, given->scale);
  if (given->is_normalized) {
    Value *last = with_number(builder, OP_SUB, real_size(builder, given->images, 2 + side, boxes), 1);
    unit = binary(builder, OP_MUL, unit, last);
  }
  Value *distances =
      grid_points(builder, binary(builder, OP_MUL, span, unit), side ? given->width : given->height, given->grid);
  return binary(builder, OP_ADD, binary(builder, OP_MUL, start, unit), distances);
}

Value *crop_resize(Builder *builder, CropResize given) {
  require_rank(builder->arena, &given.images->type, 4, "the tensor of images");
  require_rank(builder->arena, &given.boxes->type, 2, "the tensor of boxes");
  require_size(given.boxes->type.dims[1], dim_of(4), "a box");
  Value *boxes = cast(builder, given.boxes, DTYPE_FLOAT32);
  Value *batch = given.owners ? INTEGERS_OF(builder, 1) : size_of(builder, given.images, 0);
  Value *pairs = concat(builder, VALUES(size_of(builder, boxes, 0), batch), 0);
  Value *owners = given.owners ? cast(builder, given.owners, DTYPE_INT64) : cell_coordinates(builder, pairs, 1);
  if (!given.owners) boxes = gather(builder, boxes, cell_coordinates(builder, pairs, 0), 0);

  Value *sizes = INTEGERS_OF(builder, given.height, given.width);
  Taps taps[2];
  Value *is_within[2];
  for (int side = 0; side < 2; side++) {
    Value *points =
        gather(builder, box_points(builder, &given, boxes, side), cell_coordinates(builder, sizes, side), 1);
    taps[side] = taps_around(builder, points, &(Filter){FILTER_LINEAR});
    is_within[side] = is_inside(builder, points, real_size(builder, given.images, 2 + side, points));
  }
  Value *terms = weighted_pixels(builder, as_pixels(builder, given.images), owners, taps);
  Value *samples =
      where(builder, unsqueeze(builder, binary(builder, OP_AND, is_within[0], is_within[1]), AXES(2)),
            reduce(builder, OP_REDUCE_SUM, terms, AXES(2), false), scalar_like(builder, terms, given.outside));
  Value *shape = concat(builder, VALUES(pairs, size_of(builder, given.images, 1), sizes), 0);
  return reshape(builder, as_images(builder, samples, sizes, given.images), shape);
}

// ---- Suppression

// The step is just over half a unit in the last place.
Value *next_float(Builder *builder, Value *threshold, Op direction) {
  threshold = cast(builder, as_scalar(builder, threshold), DTYPE_FLOAT32);
  Value *step = with_number(builder, OP_MUL, unary(builder, OP_ABS, threshold), 0x1.004p-24);
  return binary(builder, direction, threshold, with_number(builder, OP_MAX, step, FLT_MIN));
}

static Value *gather_in_batch(Builder *builder, Value *x, Value *indices) {
  return build(builder, OP_GATHER, ATTRIBUTES(.axis = 1, .batch_dims = 1), VALUES(x, indices));
}

// Whether each position of a last axis of this length is below its count.
static Value *is_counted(Builder *builder, Value *length, Value *counts) {
  return binary(builder, OP_LESS, count_up_to(builder, length), unsqueeze(builder, counts, AXES(-1)));
}

typedef struct {
  Value *indices, *counts; // [B, limit] and [B]
} Survivors;

// Each class is suppressed by itself, among the boxes whose best it is. The best of all the survivors are kept.
static Survivors find_survivors(Builder *builder, const BoxSuppression *given, Value *best, Value *limit) {
  Value *boxes = cast(builder, given->boxes, DTYPE_FLOAT32);
  Value *centers = slice(builder, boxes, 2, 0, 2);
  Value *halves = with_number(builder, OP_MUL, slice(builder, boxes, 2, 2, 4), 0.5);
  Value *corners =
      concat(builder, VALUES(binary(builder, OP_SUB, centers, halves), binary(builder, OP_ADD, centers, halves)), 2);
  Value *lowest = scalar_like(builder, best, -INFINITY);
  Value *rivals = unsqueeze(builder, best, AXES(1));
  bool has_classes = given->is_per_class && !dim_is(given->scores->type.dims[2], 1);
  if (has_classes) {
    Value *classes = build(builder, OP_ARG_MAX, ATTRIBUTES(.dtype = DTYPE_INT64, .axis = 2), VALUES(given->scores));
    Value *all = unsqueeze(builder, positions_along(builder, given->scores, 2), AXES(1));
    rivals = where(builder, binary(builder, OP_EQUAL, unsqueeze(builder, classes, AXES(1)), all), rivals, lowest);
  }
  Values operands = VALUES(corners, rivals, limit, next_float(builder, given->overlap, OP_ADD),
                           next_float(builder, given->floor, OP_SUB));
  Values found = build(builder, OP_SUPPRESS, NULL, operands)->members;
  Value *total = reduce(builder, OP_REDUCE_SUM, found.at[1], AXES(1), false);
  Survivors survivors = {merge_from(builder, found.at[0], 1), binary(builder, OP_MIN, total, limit)};
  if (!has_classes) return survivors;
  Value *is_used = merge_from(builder, is_counted(builder, limit, found.at[1]), 1);
  Value *scores = where(builder, is_used, gather_in_batch(builder, best, survivors.indices), lowest);
  Value *order = build(builder, OP_TOP_K, ATTRIBUTES(.axis = 1), VALUES(scores, limit))->members.at[1];
  survivors.indices = gather_in_batch(builder, survivors.indices, order);
  return survivors;
}

Value *suppress_boxes(Builder *builder, BoxSuppression given) {
  require_rank(builder->arena, &given.boxes->type, 3, "the tensor of boxes");
  require_rank(builder->arena, &given.scores->type, 3, "the tensor of scores");
  require_size(given.boxes->type.dims[2], dim_of(4), "a box");
  Value *limit = cast(builder, as_scalar(builder, given.limit), DTYPE_INT32);
  Value *best = cast(builder, reduce(builder, OP_REDUCE_MAX, given.scores, AXES(2), false), DTYPE_FLOAT32);
  Survivors survivors = find_survivors(builder, &given, best, limit);
  if (given.keeps_best) {
    Value *top =
        build(builder, OP_ARG_MAX, ATTRIBUTES(.dtype = DTYPE_INT32, .axis = 1, .keep_dims = true), VALUES(best));
    Value *has_none = unsqueeze(builder, with_number(builder, OP_EQUAL, survivors.counts, 0), AXES(1));
    survivors.indices = where(builder, has_none, top, survivors.indices);
    survivors.counts = with_number(builder, OP_MAX, survivors.counts, 1);
  }
  Value *is_used = is_counted(builder, limit, survivors.counts);
  Values results = VALUES(given.boxes, given.scores, NULL, survivors.counts);
  for (int i = 0; i < 2; i++) {
    results.at[i] =
        where(builder, unsqueeze(builder, is_used, AXES(2)), gather_in_batch(builder, results.at[i], survivors.indices),
              scalar_like(builder, results.at[i], 0));
  }
  results.at[2] = where(builder, is_used, survivors.indices, scalar(builder, DTYPE_INT32, -1));
  return build_tuple(builder, results);
}

// ---- Indexing

static Value *scatter_by_mode(Builder *builder, ScatterMode mode, Value *data, Value *coordinates, Value *updates) {
  switch (mode) {
  case SCATTER_UPDATE: return scatter(builder, data, coordinates, updates);
  case SCATTER_ADD: return scatter_reduce(builder, COMBINE_ADD, data, coordinates, updates);
  case SCATTER_SUB: return scatter_reduce(builder, COMBINE_ADD, data, coordinates, unary(builder, OP_NEG, updates));
  case SCATTER_MUL: return scatter_reduce(builder, COMBINE_MUL, data, coordinates, updates);
  case SCATTER_MAX: return scatter_reduce(builder, COMBINE_MAX, data, coordinates, updates);
  case SCATTER_MIN: return scatter_reduce(builder, COMBINE_MIN, data, coordinates, updates);
  case SCATTER_DIV: {
    Value *ones = expand(builder, scalar_like(builder, data, 1), shape_of(builder, data));
    return binary(builder, OP_DIV, data, scatter_reduce(builder, COMBINE_MUL, ones, coordinates, updates));
  }
  default: fail("there is no scatter mode %d", mode);
  }
}

static Value *scatter_slices(Builder *builder, ScatterMode mode, Value *data, Value *indices, Value *updates,
                             int axis) {
  int rank = rank_of(data);
  require_rank(builder->arena, &updates->type, rank - 1 + rank_of(indices), "the tensor of updates");
  Axes order = axes_range(axis, axis + rank_of(indices));
  Axes others = axes_complement(order, rank_of(updates));
  for (int i = 0; i < others.count; i++) axes_append(&order, others.at[i]);
  Value *rows = scatter_by_mode(builder, mode, transpose(builder, data, permutation_moving(rank, axis, 0)),
                                unsqueeze(builder, indices, AXES(-1)), transpose(builder, updates, order));
  return transpose(builder, rows, permutation_moving(rank, 0, axis));
}

Value *scatter_in_form(Builder *builder, ScatterForm form, Value *data, Value *indices, Value *updates) {
  if (form.inverse == OP_GATHER_ND) return scatter_by_mode(builder, form.mode, data, indices, updates);
  int axis = checked_axis(form.axis, rank_of(data));
  if (form.inverse == OP_GATHER) return scatter_slices(builder, form.mode, data, indices, updates, axis);
  require_rank(builder->arena, &indices->type, rank_of(data), "the tensor of indices");
  return scatter_by_mode(builder, form.mode, data, coordinates_around(builder, indices, axis, rank_of(data)), updates);
}

Value *interleaved(Builder *builder, Values parts, int axis) {
  return reshape(builder, stack(builder, parts, axis + 1), shape_of(builder, concat(builder, parts, axis)));
}

Value *sliding_windows(Builder *builder, Value *x, int axis, int64_t size, int64_t step) {
  axis = checked_axis(axis, rank_of(x));
  require(checked_int32(size) > 0 && checked_int32(step) > 0, "the size and the step of the windows must be positive");
  require(!dim_is_known(x->type.dims[axis]) || size <= x->type.dims[axis].constant, "a window is longer than the axis");
  Value *room = with_number(builder, OP_ADD, size_of(builder, x, axis), (double)(step - size));
  Value *windows = count_up_to(builder, with_number(builder, OP_FLOOR_DIV, room, (double)step));
  Value *starts = unsqueeze(builder, with_number(builder, OP_MUL, windows, (double)step), AXES(1));
  return gather(builder, x, binary(builder, OP_ADD, starts, count_up_to(builder, INTEGERS_OF(builder, size))), axis);
}

// ---- Arithmetic

Value *gelu_in_mode(Builder *builder, Value *x, GeluMode mode) {
  const double steepness = 1.702;
  if (mode != GELU_BY_SIGMOID) return unary(builder, mode == GELU_EXACT ? OP_GELU : OP_GELU_TANH, x);
  return binary(builder, OP_MUL, x, unary(builder, OP_SIGMOID, with_number(builder, OP_MUL, x, steepness)));
}

Value *l2_normalized(Builder *builder, Value *x, double epsilon) {
  Value *total = reduce(builder, OP_REDUCE_SUM, binary(builder, OP_MUL, x, x), AXES(-3, -2, -1), true);
  return binary(builder, OP_MUL, x, unary(builder, OP_RSQRT, with_number(builder, OP_ADD, total, epsilon)));
}

// The windows that `ceil_mode` adds get padding, so that all have one divisor.
Value *l2_pooled(Builder *builder, Value *x, Attributes window) {
  double taps = 1;
  for (int i = 0; i < rank_of(x) - 2; i++) {
    window.dilations[i] = 1;
    taps *= window.kernel[i];
    if (window.padding != PADDING_EXPLICIT) continue;
    int64_t slack = window_count_offset(&window, i) - window.strides[i];
    window.pad_end[i] = checked_int32(slack + window.kernel[i] - window.pad_begin[i]);
  }
  window.ceil_mode = false;
  window.counts_padding = true;
  Value *means = build(builder, OP_AVERAGE_POOL, &window, VALUES(binary(builder, OP_MUL, x, x)));
  return unary(builder, OP_SQRT, with_number(builder, OP_MUL, means, taps));
}

Value *response_norm(Builder *builder, const Attributes *attributes, Value *x) {
  if (attributes->size % 2) return build(builder, OP_LRN, attributes, VALUES(x));
  return reversed(builder, build(builder, OP_LRN, attributes, VALUES(reversed(builder, x, AXES(1)))), AXES(1));
}
