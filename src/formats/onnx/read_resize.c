// Resize and Upsample. The common forms are one IR node; the rest are spelled out, an axis at a time.
#include <math.h>

#include "formats/onnx/reader.h"
#include "ops/interpolation.h"
#include "recipes/precision.h"

enum { HALF_PIXEL_SYMMETRIC = TF_HALF_PIXEL + 1, CROPPED }; // continues Coordinates
typedef enum { STRETCH, NOT_LARGER, NOT_SMALLER } Aspect;

typedef struct {
  Axes axes;
  Value *amounts; // float32 scales or integer sizes, for the axes
  Value *region;  // for CROPPED: the starts and then the ends, as shares of the axes
  Filter filter;
  int coordinates;
  Rounding rounding;
  Aspect aspect;
  bool antialiases, excludes_outside;
  bool rounds_up_to_shrink;
  bool has_fractional_length; // from opset 19, corners align with size * scale before it is rounded down
  float outside_value;
} Resize;

static bool has_scales(const Resize *resize) { return resize->amounts->type.dtype == DTYPE_FLOAT32; }

static Value *oldest_scales(Import *import) {
  Value *listed = floats_attribute(import, "scales");
  if (listed || import->opset >= 7) return listed;
  float scales[] = {1, 1, float_attribute(import, "height_scale", 1), float_attribute(import, "width_scale", 1)};
  return constant_vector(import->builder, DTYPE_FLOAT32, COUNT_OF(scales), scales);
}

static void read_newer_settings(Import *import, Resize *resize) {
  static const char *const aspects[] = {"stretch", "not_larger", "not_smaller", NULL};
  const char *coordinates[CROPPED + 2] = {
      [HALF_PIXEL_SYMMETRIC] = "half_pixel_symmetric", [CROPPED] = "tf_crop_and_resize"};
  for (int i = 0; i < HALF_PIXEL_SYMMETRIC; i++) coordinates[i] = onnx_coordinates[i];
  resize->coordinates = choice_attribute(import, "coordinate_transformation_mode", coordinates, HALF_PIXEL);
  resize->rounding = choice_attribute(import, "nearest_mode", onnx_roundings, ROUND_HALF_DOWN);
  resize->antialiases = int_attribute(import, "antialias", 0) && resize->filter.kind != FILTER_NEAREST;
  resize->excludes_outside = int_attribute(import, "exclude_outside", 0);
  resize->filter.cubic_slope = float_attribute(import, "cubic_coeff_a", -0.75F);
  resize->outside_value = float_attribute(import, "extrapolation_value", 0);
  Aspect aspect = choice_attribute(import, "keep_aspect_ratio_policy", aspects, STRETCH);
  resize->aspect = optional_input(import, 3) ? aspect : STRETCH;
  resize->amounts = optional_input(import, 3) ? input(import, 3) : optional_input(import, 2);
  resize->has_fractional_length = import->opset >= 19 && !optional_input(import, 3);
  if (resize->coordinates == CROPPED) resize->region = cast(import->builder, input(import, 1), DTYPE_FLOAT32);
}

static void require_list(const Import *import, const Value *list, int64_t length, const char *what) {
  require(shapes_compatible(&list->type, &(Type){.rank = 1, .dims = {dim_of(length)}}),
          "%s is %s, where %lld numbers are needed", what, type_text(import->arena, &list->type), (long long)length);
}

// Upsample, and Resize before opset 11, have one rule.
static Resize read_settings(Import *import) {
  static const char *const modes[] = {"nearest", "linear", "cubic", "bilinear", NULL};
  static const FilterKind filters[] = {FILTER_NEAREST, FILTER_LINEAR, FILTER_CUBIC, FILTER_LINEAR};
  Value *x = input(import, 0);
  Resize resize = {.filter = {filters[choice_attribute(import, "mode", modes, 0)]},
                   .coordinates = ASYMMETRIC,
                   .rounding = ROUND_DOWN};
  resize.axes = axes_checked(constant_axes(import, ints_attribute(import, "axes")), x->type.rank);
  if (!resize.axes.count) resize.axes = axes_range(0, rank_of(x));
  if (import->opset >= 11 && is_operator(import, "Resize")) {
    read_newer_settings(import, &resize);
  } else {
    resize.amounts = optional_input(import, 1) ? input(import, 1) : oldest_scales(import);
    resize.rounds_up_to_shrink = is_operator(import, "Resize") && resize.filter.kind == FILTER_NEAREST;
  }
  require(resize.amounts, "it has neither scales nor sizes");
  require_list(import, resize.amounts, resize.axes.count, "the list of scales or sizes");
  if (resize.region) require_list(import, resize.region, 2 * (int64_t)resize.axes.count, "the region");
  return resize;
}

static Value *element(Builder *builder, Value *vector, int index) {
  return slice(builder, vector, 0, index, index + 1);
}

static Dim input_size(const Import *import, const Resize *resize, int index) {
  const Value *x = input(import, 0);
  return x->type.dims[checked_axis(resize->axes.at[index], rank_of(x))];
}

static bool leaves_axis(const Import *import, const Resize *resize, int index) {
  Builder *builder = import->builder;
  if (resize->aspect != STRETCH) return false;
  if (resize->region && !(constant_is_near(element(builder, resize->region, index), 0) &&
                          constant_is_near(element(builder, resize->region, resize->axes.count + index), 1))) {
    return false;
  }
  Value *amount = element(builder, resize->amounts, index);
  if (has_scales(resize)) return constant_is_near(amount, 1);
  const Dim *size = value_contents(import->arena, amount);
  return size && dim_equal(*size, input_size(import, resize, index));
}

// ---- Spelled out

// All are float32 vectors of one, but for the count, which is the int64 size of the result.
typedef struct {
  Value *size, *scale, *count;
  Value *start, *end;
} Span;

static Value *common_scale(Builder *builder, const Resize *resize, Value *x) {
  Value *scales = binary(builder, OP_DIV, cast(builder, resize->amounts, DTYPE_FLOAT32),
                         cast(builder, sizes_of(builder, x, resize->axes), DTYPE_FLOAT32));
  return reduce(builder, resize->aspect == NOT_LARGER ? OP_REDUCE_MIN : OP_REDUCE_MAX, scales, AXES(0), true);
}

static Span span_of(Builder *builder, const Resize *resize, Value *x, int index) {
  Span span = {.size = cast(builder, size_of(builder, x, resize->axes.at[index]), DTYPE_FLOAT32)};
  Value *amount = element(builder, resize->amounts, index);
  if (has_scales(resize) || resize->aspect != STRETCH) {
    span.scale = has_scales(resize) ? amount : common_scale(builder, resize, x);
    Value *length = binary(builder, OP_MUL, span.size, span.scale);
    span.count = cast(builder, has_scales(resize) ? length : with_number(builder, OP_ADD, length, 0.5), DTYPE_INT64);
  } else {
    span.scale = binary(builder, OP_DIV, cast(builder, amount, DTYPE_FLOAT32), span.size);
    span.count = cast(builder, amount, DTYPE_INT64);
  }
  double known = 0;
  require(!constant_scalar(span.count, &known) || known > 0, "a size of the result is not positive");
  if (resize->region) {
    span.start = element(builder, resize->region, index);
    span.end = element(builder, resize->region, resize->axes.count + index);
  }
  return span;
}

// Spreads `length` places evenly from 0 to `extent`. A single one goes to `alone`.
static Value *between_corners(Builder *builder, Value *places, Value *length, Value *extent, Value *alone) {
  Value *gaps = with_number(builder, OP_SUB, length, 1);
  Value *spread = binary(builder, OP_DIV, binary(builder, OP_MUL, places, extent), gaps);
  return where(builder, with_number(builder, OP_GREATER, gaps, 0), spread, alone);
}

static Value *source_positions(Builder *builder, const Resize *resize, const Span *span) {
  Value *places = cast(builder, count_up_to(builder, span->count), DTYPE_FLOAT32);
  Value *count = cast(builder, span->count, DTYPE_FLOAT32);
  Value *exact_length = binary(builder, OP_MUL, span->size, span->scale);
  Value *length = resize->has_fractional_length ? exact_length : count;
  Value *last = with_number(builder, OP_SUB, span->size, 1);
  Value *zero = scalar_like(builder, places, 0);
  Value *middles = binary(builder, OP_DIV, with_number(builder, OP_ADD, places, 0.5), span->scale);
  Value *half_pixel = with_number(builder, OP_SUB, middles, 0.5);
  switch (resize->coordinates) {
  case ASYMMETRIC: return binary(builder, OP_DIV, places, span->scale);
  case TF_HALF_PIXEL: return middles;
  case PYTORCH_HALF_PIXEL: return where(builder, with_number(builder, OP_GREATER, count, 1), half_pixel, zero);
  case ALIGN_CORNERS: return between_corners(builder, places, length, last, zero);
  case HALF_PIXEL_SYMMETRIC: {
    Value *lost = binary(builder, OP_SUB, scalar_like(builder, count, 1), binary(builder, OP_DIV, count, exact_length));
    return binary(builder, OP_ADD, half_pixel,
                  binary(builder, OP_MUL, with_number(builder, OP_MUL, span->size, 0.5), lost));
  }
  case CROPPED: {
    Value *extent = binary(builder, OP_MUL, binary(builder, OP_SUB, span->end, span->start), last);
    Value *offsets = between_corners(builder, places, count, extent, with_number(builder, OP_MUL, extent, 0.5));
    return binary(builder, OP_ADD, offsets, binary(builder, OP_MUL, span->start, last));
  }
  default: return half_pixel;
  }
}

static Value *rounded(Builder *builder, const Resize *resize, const Span *span, Value *positions) {
  Value *up = unary(builder, OP_CEIL, positions);
  Value *down = unary(builder, OP_FLOOR, positions);
  if (resize->rounds_up_to_shrink) return where(builder, with_number(builder, OP_LESS, span->scale, 1), up, down);
  switch (resize->rounding) {
  case ROUND_HALF_DOWN: return unary(builder, OP_CEIL, with_number(builder, OP_SUB, positions, 0.5));
  case ROUND_HALF_UP: return unary(builder, OP_FLOOR, with_number(builder, OP_ADD, positions, 0.5));
  default: return resize->rounding == ROUND_UP ? up : down;
  }
}

static Value *filtered(Builder *builder, const Resize *resize, const Span *span, Value *positions, Value *x, int axis) {
  Filter filter = resize->filter;
  if (resize->antialiases) filter.sharpness = with_number(builder, OP_MIN, span->scale, 1);
  Taps taps = taps_around(builder, positions, &filter);
  if (resize->excludes_outside) taps = taps_inside(builder, taps, span->size);
  Value *weights = taps.weights;
  if (resize->antialiases || resize->excludes_outside)
    weights = binary(builder, OP_DIV, weights, reduce(builder, OP_REDUCE_SUM, weights, AXES(1), true));
  weights = unsqueeze(builder, cast(builder, weights, x->type.dtype), axes_range(2, rank_of(x) + 1 - axis));
  Value *pixels = gather(builder, x, pixel_indices(builder, taps.positions, span->size), axis);
  return reduce(builder, OP_REDUCE_SUM, binary(builder, OP_MUL, pixels, weights), AXES((int8_t)(axis + 1)), false);
}

static Value *resize_axis(Builder *builder, const Resize *resize, const Span *span, Value *x, int axis) {
  Value *positions = source_positions(builder, resize, span);
  if (resize->filter.kind == FILTER_NEAREST) {
    x = gather(builder, x, pixel_indices(builder, rounded(builder, resize, span, positions), span->size), axis);
  } else {
    x = filtered(builder, resize, span, positions, widened(builder, x), axis);
  }
  if (!resize->region) return x;
  Value *is_kept = along_axis(builder, is_inside(builder, positions, span->size), axis, rank_of(x));
  return where(builder, is_kept, x, scalar_like(builder, x, resize->outside_value));
}

static Value *read_by_axis(Import *import) {
  Builder *builder = import->builder;
  Resize resize = read_settings(import);
  Value *x = input(import, 0);
  Value *result = x;
  for (int i = 0; i < resize.axes.count; i++) {
    if (leaves_axis(import, &resize, i)) continue;
    Span span = span_of(builder, &resize, x, i);
    result = resize_axis(builder, &resize, &span, result, checked_axis(resize.axes.at[i], rank_of(x)));
  }
  DType dtype = x->type.dtype;
  if (result->type.dtype != dtype && dtype_in(dtype, INTEGERS))
    result = clip(builder, unary(builder, OP_ROUND, result), (double)dtype_lowest(dtype), (double)dtype_highest(dtype));
  return cast(builder, result, dtype);
}

// ---- As one node

static bool is_common_on_axis(const Import *import, const Resize *resize, int index) {
  double scale = NAN;
  constant_scalar(element(import->builder, resize->amounts, index), &scale);
  if (resize->rounds_up_to_shrink) return scale >= 1;
  if (resize->coordinates != ALIGN_CORNERS || !resize->has_fractional_length) return true;
  Dim size = input_size(import, resize, index);
  float length = (float)scale * (dim_is_known(size) ? (float)size.constant : 1);
  return length == floorf(length);
}

static bool is_common(const Import *import, const Resize *resize) {
  bool is_so = resize->filter.kind != FILTER_CUBIC && !resize->antialiases && resize->aspect == STRETCH &&
               resize->coordinates < HALF_PIXEL_SYMMETRIC;
  for (int i = 0; is_so && i < resize->axes.count; i++) is_so = is_common_on_axis(import, resize, i);
  return is_so;
}

// The axes of the image: all but the batch and the channels, where those are seen to stay as they are.
static Axes image_axes(const Import *import, const Resize *resize) {
  int count = (int)resize->axes.count;
  if (count >= 3 && count == rank_of(input(import, 0)) && leaves_axis(import, resize, 0)) {
    if (leaves_axis(import, resize, 1)) return axes_range(2, count);
    if (leaves_axis(import, resize, count - 1)) return axes_range(1, count - 1);
  }
  return axes_range(0, count);
}

static Value *read_resize(Import *import) {
  Resize resize = read_settings(import);
  if (!is_common(import, &resize)) return read_as_composite(import, read_by_axis);
  Axes kept = image_axes(import, &resize);
  bool is_nearest = resize.filter.kind == FILTER_NEAREST;
  Attributes attributes = {.axes = permutation_compose(resize.axes, kept),
                           .sampling = is_nearest ? SAMPLE_NEAREST : SAMPLE_LINEAR,
                           .coordinates = resize.coordinates,
                           .rounding = is_nearest ? resize.rounding : 0};
  return build(import->builder, OP_RESIZE, &attributes,
               VALUES(input(import, 0), pick(import->builder, resize.amounts, kept)));
}

const OperatorReader onnx_resize_readers[] = {
    {"Resize", read_resize},
    {"Upsample", read_resize},
    {0},
};
