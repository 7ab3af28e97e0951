// Operators that sample an image on a grid or over regions.
#include <math.h>

#include "base/numbers.h"
#include "formats/onnx/reader.h"
#include "ops/steps.h"
#include "recipes/grid.h"
#include "recipes/precision.h"

// ---- Grids. Their coordinates run from -1 to 1 across the image, and list its last axis first.

static Value *read_grid_sample(Import *import) {
  static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
  static const char *const modes[] = {"nearest", "linear", "cubic", "bilinear", "bicubic", NULL};
  static const FilterKind filters[] = {FILTER_NEAREST, FILTER_LINEAR, FILTER_CUBIC, FILTER_LINEAR, FILTER_CUBIC};
  Builder *builder = import->builder;
  Filter filter = {filters[choice_attribute(import, "mode", modes, FILTER_LINEAR)], .cubic_slope = -0.75F};
  Outside outside = choice_attribute(import, "padding_mode", paddings, OUTSIDE_ZERO);
  bool aligns_corners = int_attribute(import, "align_corners", 0);
  if (outside == OUTSIDE_REFLECTED && !aligns_corners) outside = OUTSIDE_MIRRORED;
  Value *x = input(import, 0);
  Value *grid = input(import, 1);
  Values columns = grid_columns(builder, x, grid);
  for (int i = 0; i < columns.count; i++)
    columns.at[i] = grid_positions(builder, columns.at[i], real_size(builder, x, i + 2, columns.at[i]), aligns_corners);
  Value *sizes = sizes_of(builder, grid, axes_range(1, columns.count + 1));
  return as_images(builder, sampled_at(builder, x, columns, &filter, outside), sizes, x);
}

static Value *read_affine_grid(Import *import) {
  Builder *builder = import->builder;
  bool aligns_corners = int_attribute(import, "align_corners", 0);
  Value *matrices = widened(builder, input(import, 0));
  require_rank(import->arena, &matrices->type, 3, "theta");
  int rank = vector_length(import->arena, input(import, 1), "the size") - 2;
  require(rank == 2 || rank == 3, "the size does not have 4 or 5 elements");
  Value *sizes = slice(builder, input(import, 1), 0, 2, rank + 2);
  return cast(builder, affine_grid(builder, matrices, sizes, aligns_corners), input(import, 0)->type.dtype);
}

// ---- Regions. Each is cut into bins, and each step takes one more sample from every bin of every region, so that
// the memory needed stays near the size of the result.

enum { REGION_AXES = 2 };

// What the steps carry. The last three have an entry for each axis, that broadcasts to [regions, bins].
enum {
  IMAGES,
  OWNERS,
  POOLED,
  STEPS_IN_ROW,
  FIRST_SAMPLE,
  SPACING = FIRST_SAMPLE + REGION_AXES,
  SAMPLE_COUNT = SPACING + REGION_AXES,
  CARRIED_COUNT = SAMPLE_COUNT + REGION_AXES,
};

typedef struct {
  FilterKind filter;
  bool takes_maximum;
} Pooling;

static Taps bin_taps(Builder *builder, const Pooling *pooling, Value **carried, int axis, Value *sample) {
  Value *count = carried[SAMPLE_COUNT + axis];
  Value *size = real_size(builder, carried[IMAGES], axis + 1, count);
  // A bin that has run out of samples repeats its last, which does no harm to a maximum.
  Value *own = binary(builder, OP_MIN, sample, with_number(builder, OP_SUB, count, 1));
  Value *positions =
      binary(builder, OP_ADD, carried[FIRST_SAMPLE + axis], binary(builder, OP_MUL, own, carried[SPACING + axis]));
  Value *is_own = binary(builder, OP_LESS, pooling->takes_maximum ? scalar_like(builder, count, 0) : sample, count);
  Value *is_near = is_between(builder, positions, scalar_like(builder, size, -1), size);
  Value *share = cast(builder, binary(builder, OP_AND, is_own, is_near), count->type.dtype);
  if (!pooling->takes_maximum) share = binary(builder, OP_DIV, share, with_number(builder, OP_MAX, count, 1));
  Taps taps = taps_around(builder, moved_inside(builder, positions, size), &(Filter){pooling->filter});
  taps.weights = binary(builder, OP_MUL, taps.weights, unsqueeze(builder, share, AXES(2)));
  return taps;
}

// The maximum is that of the weighted pixels, not of the interpolated samples.
static Value *pool_sample(Builder *builder, const void *context, Value **carried, Value *time) {
  const Pooling *pooling = context;
  Value *row = binary(builder, OP_DIV, time, carried[STEPS_IN_ROW]);
  Value *samples[] = {row, binary(builder, OP_SUB, time, binary(builder, OP_MUL, row, carried[STEPS_IN_ROW]))};
  Taps taps[REGION_AXES];
  for (int axis = 0; axis < REGION_AXES; axis++)
    taps[axis] = bin_taps(builder, pooling, carried, axis, cast(builder, samples[axis], carried[IMAGES]->type.dtype));
  Value *terms = weighted_pixels(builder, carried[IMAGES], carried[OWNERS], taps);
  Value *sample = reduce(builder, pooling->takes_maximum ? OP_REDUCE_MAX : OP_REDUCE_SUM, terms, AXES(2), false);
  carried[POOLED] = binary(builder, pooling->takes_maximum ? OP_MAX : OP_ADD, carried[POOLED], sample);
  return NULL;
}

static Value *most_samples(Builder *builder, Value *counts) {
  Value *most = reduce(builder, OP_REDUCE_MAX, counts, axes_range(0, rank_of(counts)), false);
  return cast(builder, with_number(builder, OP_MAX, most, 1), DTYPE_INT64);
}

static Value *pool_regions(Import *import, const Pooling *pooling, Values carried, Value *owners, Value *bins) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  require_rank(import->arena, &x->type, REGION_AXES + 2, "the input");
  require_rank(import->arena, &owners->type, 1, "the list of batch indices");
  carried.at[IMAGES] = as_pixels(builder, x);
  carried.at[OWNERS] = cast(builder, owners, DTYPE_INT64);
  Value *start = scalar_like(builder, carried.at[IMAGES], pooling->takes_maximum ? -INFINITY : 0);
  Value *shape = concat(builder, VALUES(shape_of(builder, carried.at[FIRST_SAMPLE]), size_of(builder, x, 1)), 0);
  carried.at[POOLED] = expand(builder, start, shape);
  Value *steps_in_row = most_samples(builder, carried.at[SAMPLE_COUNT + 1]);
  carried.at[STEPS_IN_ROW] = cast(builder, steps_in_row, DTYPE_INT32);
  Value *count = binary(builder, OP_MUL, most_samples(builder, carried.at[SAMPLE_COUNT]), steps_in_row);
  run_steps(builder, &(Steps){unsqueeze(builder, count, AXES(0)), carried, pool_sample, pooling});
  return as_images(builder, carried.at[POOLED], bins, x);
}

// A box ends with (left, top, right, bottom). Returns where it starts or ends on an axis, as [regions, 1].
static Value *box_edge(Import *import, int columns, int axis, bool is_end) {
  Builder *builder = import->builder;
  Value *boxes = widened(builder, input(import, 1));
  require_rank(import->arena, &boxes->type, 2, "the list of regions");
  require_size(boxes->type.dims[1], dim_of(columns), "a region");
  int column = columns - 1 - axis - (is_end ? 0 : REGION_AXES);
  return with_number(builder, OP_MUL, slice(builder, boxes, 1, column, column + 1),
                     float_attribute(import, "spatial_scale", 1));
}

// Where each bin starts, counted in bins from the start of its region.
static Value *bin_places(Builder *builder, Value *bins, int axis, const Value *model) {
  require(constant_integers(builder->arena, bins)[axis] > 0, "the size of the result is not positive");
  return cast(builder, cell_coordinates(builder, bins, axis), model->type.dtype);
}

static Value *bin_size(Builder *builder, Value *length, Value *bins, int axis) {
  return binary(builder, OP_DIV, length, cast(builder, pick(builder, bins, AXES((int8_t)axis)), length->type.dtype));
}

static Value *read_roi_align(Import *import) {
  enum { BOX_COLUMNS = 4 };
  static const char *const modes[] = {"avg", "max", NULL};
  static const char *const coordinates[] = {"output_half_pixel", "half_pixel", NULL};
  Builder *builder = import->builder;
  Pooling pooling = {FILTER_LINEAR, choice_attribute(import, "mode", modes, 0)};
  bool is_shifted = choice_attribute(import, "coordinate_transformation_mode", coordinates, import->opset >= 16);
  int32_t ratio = checked_int32(int_attribute(import, "sampling_ratio", 0));
  Value *bins =
      INTEGERS_OF(builder, int_attribute(import, "output_height", 1), int_attribute(import, "output_width", 1));
  Values carried = values_new(import->arena, CARRIED_COUNT);
  for (int axis = 0; axis < REGION_AXES; axis++) {
    Value *start = with_number(builder, OP_SUB, box_edge(import, BOX_COLUMNS, axis, false), is_shifted ? 0.5 : 0);
    Value *end = with_number(builder, OP_SUB, box_edge(import, BOX_COLUMNS, axis, true), is_shifted ? 0.5 : 0);
    Value *length = binary(builder, OP_SUB, end, start);
    Value *bin = bin_size(builder, is_shifted ? length : with_number(builder, OP_MAX, length, 1), bins, axis);
    Value *count = ratio > 0 ? scalar_like(builder, bin, ratio) : unary(builder, OP_CEIL, bin);
    Value *spacing = binary(builder, OP_DIV, bin, with_number(builder, OP_MAX, count, 1));
    start = binary(builder, OP_ADD, start, binary(builder, OP_MUL, bin_places(builder, bins, axis, bin), bin));
    carried.at[FIRST_SAMPLE + axis] = binary(builder, OP_ADD, start, with_number(builder, OP_MUL, spacing, 0.5));
    carried.at[SPACING + axis] = spacing;
    carried.at[SAMPLE_COUNT + axis] = count;
  }
  return pool_regions(import, &pooling, carried, input(import, 2), bins);
}

static Value *rounded_away_from_zero(Builder *builder, Value *x) {
  Value *magnitude = unary(builder, OP_FLOOR, with_number(builder, OP_ADD, unary(builder, OP_ABS, x), 0.5));
  return binary(builder, OP_MUL, magnitude, unary(builder, OP_SIGN, x));
}

// A region includes its last pixel, and a bin every pixel that it touches. One that misses the image gives zero.
static Value *read_max_roi_pool(Import *import) {
  enum { BOX_COLUMNS = 5 };
  Builder *builder = import->builder;
  Value *bins = ints_attribute(import, "pooled_shape");
  require(bins && type_count(&bins->type) == REGION_AXES, "pooled_shape is not a height and a width");
  Values carried = values_new(import->arena, CARRIED_COUNT);
  for (int axis = 0; axis < REGION_AXES; axis++) {
    Value *start = rounded_away_from_zero(builder, box_edge(import, BOX_COLUMNS, axis, false));
    Value *last = rounded_away_from_zero(builder, box_edge(import, BOX_COLUMNS, axis, true));
    Value *length = with_number(builder, OP_ADD, binary(builder, OP_SUB, last, start), 1);
    Value *bin = bin_size(builder, with_number(builder, OP_MAX, length, 1), bins, axis);
    Value *places = bin_places(builder, bins, axis, bin);
    Value *first = unary(builder, OP_FLOOR, binary(builder, OP_MUL, places, bin));
    Value *end = unary(builder, OP_CEIL, binary(builder, OP_MUL, with_number(builder, OP_ADD, places, 1), bin));
    first = with_number(builder, OP_MAX, binary(builder, OP_ADD, first, start), 0);
    end = binary(builder, OP_MIN, binary(builder, OP_ADD, end, start),
                 real_size(builder, input(import, 0), axis + 2, bin));
    carried.at[FIRST_SAMPLE + axis] = first;
    carried.at[SPACING + axis] = scalar_like(builder, bin, 1);
    carried.at[SAMPLE_COUNT + axis] = binary(builder, OP_SUB, end, first);
  }
  Pooling pooling = {FILTER_NEAREST, .takes_maximum = true};
  return pool_regions(import, &pooling, carried, take(builder, input(import, 1), 1, 0), bins);
}

const OperatorReader onnx_image_readers[] = {
    {"GridSample", read_grid_sample, .is_composite = true},
    {"AffineGrid", read_affine_grid, .is_composite = true},
    {"RoiAlign", read_roi_align, .is_composite = true},
    {"MaxRoiPool", read_max_roi_pool, .is_composite = true},
    {0},
};
