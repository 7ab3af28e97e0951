// Operators that need to know which pixel each tap of a sliding window falls on.
#include "base/numbers.h"
#include "formats/onnx/reader.h"
#include "ops/indexing.h"
#include "ops/interpolation.h"
#include "ops/windows.h"
#include "recipes/precision.h"

static Value *spatial_sizes(Builder *builder, Value *x) { return sizes_of(builder, x, axes_range(2, rank_of(x))); }

// x * factor + addend, as when one more coordinate joins a flat index.
static Value *multiply_add(Builder *builder, Value *x, Value *factor, Value *addend) {
  return binary(builder, OP_ADD, binary(builder, OP_MUL, x, factor), addend);
}

static Value *padding_before(Builder *builder, const Attributes *window, int index, Value *size, Value *count) {
  if (window->padding == PADDING_EXPLICIT) return INTEGERS_OF(builder, window->pad_begin[index]);
  int64_t stride = window->strides[index];
  Value *covered = multiply_add(builder, count, INTEGERS_OF(builder, stride),
                                INTEGERS_OF(builder, window_extent(window, index) - stride));
  Value *total = with_number(builder, OP_MAX, binary(builder, OP_SUB, covered, size), 0);
  return with_number(builder, OP_DIV, with_number(builder, OP_ADD, total, window->padding == PADDING_SAME_LOWER), 2);
}

// The coordinate in x, on one spatial axis, of each tap of each window: [taps, windows].
static Value *tap_coordinates(Builder *builder, const Attributes *window, int index, Value *x, Value *counts) {
  int64_t kernel[MAX_SPATIAL_RANK];
  for (int i = 0; i < MAX_SPATIAL_RANK; i++) kernel[i] = window->kernel[i];
  Value *taps = cell_coordinates(builder, integer_vector(builder, rank_of(x) - 2, kernel), index);
  Value *before = padding_before(builder, window, index, size_of(builder, x, index + 2),
                                 pick(builder, counts, AXES((int8_t)index)));
  Value *starts = with_number(builder, OP_MUL, cell_coordinates(builder, counts, index), window->strides[index]);
  return multiply_add(builder, unsqueeze(builder, taps, AXES(1)), INTEGERS_OF(builder, window->dilations[index]),
                      binary(builder, OP_SUB, starts, before));
}

// ---- MaxPool's indices, and MaxUnpool

static Value *in_column_order(Builder *builder, Value *x, Value *indices) {
  Value *reordered = INTEGERS_OF(builder, 0);
  for (int axis = rank_of(x) - 1; axis >= 2; axis--) {
    Value *size = size_of(builder, x, axis);
    reordered = multiply_add(builder, reordered, size, binary(builder, OP_FLOOR_MOD, indices, size));
    indices = binary(builder, OP_DIV, indices, size);
  }
  return reordered;
}

// An index counts through all of x. Of equal maxima, the first is taken.
Value *read_max_pool_with_indices(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  Attributes window = read_pool_window(import);
  Value *maxima = build(builder, OP_MAX_POOL, &window, VALUES(x));
  Value *places = INTEGERS_OF(builder, 0);
  Value *exists = scalar(builder, DTYPE_BOOL, true);
  for (int i = 0; i < rank_of(x) - 2; i++) {
    Value *size = size_of(builder, x, i + 2);
    Value *coordinates = tap_coordinates(builder, &window, i, x, spatial_sizes(builder, maxima));
    places = multiply_add(builder, places, size, moved_inside(builder, coordinates, size));
    exists = binary(builder, OP_AND, exists, is_inside(builder, coordinates, size));
  }
  Value *area = product_of_sizes(builder, x, 2, rank_of(x));
  Value *is_largest = binary(builder, OP_EQUAL, gather(builder, merge_from(builder, x, 2), places, 2),
                             unsqueeze(builder, merge_from(builder, maxima, 2), AXES(2)));
  Value *candidates =
      where(builder, binary(builder, OP_AND, is_largest, exists), places, with_number(builder, OP_SUB, area, 1));
  Value *indices = reduce(builder, OP_REDUCE_MIN, candidates, AXES(2), false);
  if (int_attribute(import, "storage_order", 0)) indices = in_column_order(builder, x, indices);

  Value *planes =
      reshape(builder, count_up_to(builder, product_of_sizes(builder, x, 0, 2)), sizes_of(builder, x, AXES(0, 1)));
  indices = multiply_add(builder, unsqueeze(builder, planes, AXES(2)), area, indices);
  return build_tuple(builder, VALUES(maxima, reshape(builder, indices, shape_of(builder, maxima))));
}

static Value *unpooled_shape(Builder *builder, const Attributes *window, Value *x) {
  Value *shape = sizes_of(builder, x, AXES(0, 1));
  for (int i = 0; i < rank_of(x) - 2; i++) {
    int64_t growth = window_extent(window, i) - window->strides[i] - window->pad_begin[i] - window->pad_end[i];
    Value *size = multiply_add(builder, size_of(builder, x, i + 2), INTEGERS_OF(builder, window->strides[i]),
                               INTEGERS_OF(builder, growth));
    shape = concat(builder, VALUES(shape, size), 0);
  }
  return shape;
}

// The indices count through the result, as those of the pooling that is undone do.
static Value *read_max_unpool(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  Attributes window = read_pool_window(import);
  Value *shape = optional_input(import, 2) ? input(import, 2) : unpooled_shape(builder, &window, x);
  Value *zeros = expand(builder, scalar_like(builder, x, 0), shape);
  Value *flat = INTEGERS_OF(builder, -1);
  Value *indices = reshape(builder, input(import, 1), INTEGERS_OF(builder, -1, 1));
  Value *filled = scatter(builder, reshape(builder, zeros, flat), indices, reshape(builder, x, flat));
  return reshape(builder, filled, shape_of(builder, zeros));
}

// ---- Col2Im: each pixel sums what the windows that reach it hold for it.

// For each pixel and each window that may reach it, flat indices over the axes so far: [windows, pixels].
typedef struct {
  Value *taps, *windows, *exists;
  Value *tap_count, *window_count;
} Sources;

static Value *block_extent(Builder *builder, const Attributes *window, Value *block, int index) {
  int64_t dilation = window->dilations[index];
  return multiply_add(builder, pick(builder, block, AXES((int8_t)index)), INTEGERS_OF(builder, dilation),
                      INTEGERS_OF(builder, 1 - dilation));
}

static void add_source_axis(Import *import, const Attributes *window, int index, Value *overlaps, Sources *sources) {
  Builder *builder = import->builder;
  Value *image = input(import, 1);
  Value *block = input(import, 2);
  Value *stride = INTEGERS_OF(builder, window->strides[index]);
  Value *dilation = INTEGERS_OF(builder, window->dilations[index]);
  Value *tap_count = pick(builder, block, AXES((int8_t)index));
  double margins = (double)window->pad_begin[index] + window->pad_end[index] + window->strides[index];
  Value *room = with_number(builder, OP_ADD, pick(builder, image, AXES((int8_t)index)), margins);
  Value *window_count =
      binary(builder, OP_DIV, binary(builder, OP_SUB, room, block_extent(builder, window, block, index)), stride);

  Value *pixels = with_number(builder, OP_ADD, cell_coordinates(builder, image, index), window->pad_begin[index]);
  Value *back = unsqueeze(builder, cell_coordinates(builder, overlaps, index), AXES(1));
  Value *windows = binary(builder, OP_SUB, binary(builder, OP_DIV, pixels, stride), back);
  Value *offsets = binary(builder, OP_SUB, pixels, binary(builder, OP_MUL, windows, stride));
  Value *taps = binary(builder, OP_DIV, offsets, dilation);
  Value *conditions[] = {binary(builder, OP_EQUAL, binary(builder, OP_MUL, taps, dilation), offsets),
                         binary(builder, OP_LESS, taps, tap_count), is_inside(builder, windows, window_count)};
  for (int i = 0; i < COUNT_OF(conditions); i++)
    sources->exists = binary(builder, OP_AND, sources->exists, conditions[i]);
  sources->taps = multiply_add(builder, sources->taps, tap_count, taps);
  sources->windows = multiply_add(builder, sources->windows, window_count, windows);
  sources->tap_count = binary(builder, OP_MUL, sources->tap_count, tap_count);
  sources->window_count = binary(builder, OP_MUL, sources->window_count, window_count);
}

static Value *read_columns_to_image(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  require_rank(import->arena, &x->type, 3, "the input");
  int rank = vector_length(import->arena, input(import, 1), "image_shape");
  require(vector_length(import->arena, input(import, 2), "block_shape") == rank,
          "block_shape does not fit image_shape");
  Attributes window = read_window(import, rank);
  Values overlaps = values_new(import->arena, rank);
  for (int i = 0; i < rank; i++) {
    Value *extent = block_extent(builder, &window, input(import, 2), i);
    overlaps.at[i] =
        with_number(builder, OP_DIV, with_number(builder, OP_ADD, extent, window.strides[i] - 1), window.strides[i]);
  }
  Value *zero = INTEGERS_OF(builder, 0);
  Value *one = INTEGERS_OF(builder, 1);
  Sources sources = {zero, zero, scalar(builder, DTYPE_BOOL, true), one, one};
  for (int i = 0; i < rank; i++) add_source_axis(import, &window, i, concat(builder, overlaps, 0), &sources);

  Value *channels = binary(builder, OP_DIV, size_of(builder, x, 1), sources.tap_count);
  Value *planes = concat(builder, VALUES(size_of(builder, x, 0), channels), 0);
  Value *area = binary(builder, OP_MUL, sources.tap_count, sources.window_count);
  Value *columns = reshape_by_sizes(builder, x, VALUES(planes, area));
  Value *places =
      where(builder, sources.exists, multiply_add(builder, sources.taps, sources.window_count, sources.windows), zero);
  Value *terms = where(builder, sources.exists, gather(builder, columns, places, 2), scalar_like(builder, x, 0));
  return reshape_by_sizes(builder, reduce(builder, OP_REDUCE_SUM, terms, AXES(2), false),
                          VALUES(planes, input(import, 1)));
}

// ---- DeformConv: samples each tap where its offset puts it, and multiplies by the filter.

enum { DEFORM_X, DEFORM_FILTER, DEFORM_OFFSETS, DEFORM_BIAS, DEFORM_MASK };

// As [N * offset groups, channels of one, taps * windows].
static Value *deformed_samples(Import *import, const Attributes *window, Value *counts) {
  Builder *builder = import->builder;
  Value *x = widened(builder, input(import, DEFORM_X));
  int rank = rank_of(x);
  int32_t groups = checked_int32(int_attribute(import, "offset_group", 1));
  require(groups > 0, "offset_group is not positive");
  Value *lists = with_number(builder, OP_MUL, size_of(builder, x, 0), groups);
  Value *channels = with_number(builder, OP_DIV, size_of(builder, x, 1), groups);
  Value *images = reshape_by_sizes(builder, x, VALUES(lists, channels, spatial_sizes(builder, x)));
  Value *tap_count = product_of_sizes(builder, input(import, DEFORM_FILTER), 2, rank);
  Value *window_count = product_of_sizes(builder, input(import, DEFORM_OFFSETS), 2, rank);
  Value *offsets = reshape_by_sizes(builder, widened(builder, input(import, DEFORM_OFFSETS)),
                                    VALUES(lists, tap_count, INTEGERS_OF(builder, rank - 2), window_count));
  Value *list_shape = concat(builder, VALUES(lists, binary(builder, OP_MUL, tap_count, window_count)), 0);

  Taps taps[MAX_SPATIAL_RANK];
  for (int i = 0; i < rank - 2; i++) {
    Value *regular = cast(builder, tap_coordinates(builder, window, i, x, counts), x->type.dtype);
    Value *positions = reshape(builder, binary(builder, OP_ADD, take(builder, offsets, 2, i), regular), list_shape);
    taps[i] = taps_inside(builder, taps_around(builder, positions, &(Filter){FILTER_LINEAR}),
                          real_size(builder, x, i + 2, x));
  }
  images = transpose(builder, images, permutation_moving(rank, 1, rank - 1));
  Value *samples = reduce(builder, OP_REDUCE_SUM, weighted_pixels(builder, images, count_up_to(builder, lists), taps),
                          AXES(2), false);
  if (optional_input(import, DEFORM_MASK)) {
    Value *mask = reshape(builder, widened(builder, input(import, DEFORM_MASK)), list_shape);
    samples = binary(builder, OP_MUL, samples, unsqueeze(builder, mask, AXES(2)));
  }
  return transpose(builder, samples, AXES(0, 2, 1));
}

static Value *read_deformable_conv(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, DEFORM_X);
  Value *filter = input(import, DEFORM_FILTER);
  Attributes attributes = read_conv_attributes(import, filter);
  Node regular = {OP_CONV, .attributes = attributes, .inputs = VALUES(x, filter, optional_input(import, DEFORM_BIAS))};
  const Node *checked = node_infer(import->arena, &regular);
  int rank = rank_of(x);
  Value *offsets = input(import, DEFORM_OFFSETS);
  require_rank(import->arena, &offsets->type, rank, "the tensor of offsets");
  for (int axis = 2; axis < rank; axis++)
    require_size(offsets->type.dims[axis], output_type(checked)->dims[axis], "an axis of the offsets");

  Value *counts = spatial_sizes(builder, offsets);
  Value *groups = INTEGERS_OF(builder, checked->attributes.groups);
  Value *depth = product_of_sizes(builder, filter, 1, rank);
  Value *columns =
      reshape_by_sizes(builder, deformed_samples(import, &checked->attributes, counts),
                       VALUES(size_of(builder, x, 0), groups, depth, product_of_sizes(builder, offsets, 2, rank)));
  Value *rows = reshape_by_sizes(builder, widened(builder, filter), VALUES(groups, INTEGERS_OF(builder, -1), depth));
  Value *shape = concat(builder, VALUES(size_of(builder, x, 0), size_of(builder, filter, 0), counts), 0);
  Value *result = reshape(builder, binary(builder, OP_MATMUL, rows, columns), shape);
  if (optional_input(import, DEFORM_BIAS))
    result =
        binary(builder, OP_ADD, result, along_axis(builder, widened(builder, input(import, DEFORM_BIAS)), 1, rank));
  return cast(builder, result, x->type.dtype);
}

const OperatorReader onnx_patch_readers[] = {
    {"MaxUnpool", read_max_unpool, .is_composite = true},
    {"Col2Im", read_columns_to_image, .is_composite = true},
    {"DeformConv", read_deformable_conv, .is_composite = true},
    {0},
};
