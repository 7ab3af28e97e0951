// Resizing and cropping. Images are [batch, height, width, channels].
#include <math.h>

#include "base/numbers.h"
#include "formats/tensorflow/reader.h"
#include "ops/interpolation.h"
#include "ops/resize.h"
#include "ops/verdicts.h"
#include "ops/windows.h"

static Value *reals_up_to(Builder *builder, Value *limit) {
  return cast(builder, count_up_to(builder, limit), DTYPE_FLOAT32);
}

static Value *rounded_half_up(Builder *builder, Value *x) {
  return unary(builder, OP_FLOOR, with_number(builder, OP_ADD, x, 0.5));
}

// ---- Resizing

typedef struct {
  Value *size;      // of the input, as a float
  Value *ratio;     // input pixels for each output pixel
  Value *positions; // of the output's pixels, times that
} Scaling;

static bool has_half_pixels(Import *import) { return tf_flag_or(import, "half_pixel_centers", false); }

// In float32, step by step as TensorFlow has it, since whole positions can fall on either side.
static Scaling scaling_along(Import *import, Value *x, int axis) {
  Builder *builder = import->builder;
  Value *count = pick(builder, tf_input(import, 1), AXES((int8_t)(axis - 1)));
  Value *wanted = cast(builder, count, DTYPE_FLOAT32);
  Value *size = real_size(builder, x, axis, wanted);
  Value *corner = clip(builder, with_number(builder, OP_SUB, wanted, 1), 0, tf_flag(import, "align_corners"));
  Value *ratio =
      binary(builder, OP_DIV, binary(builder, OP_SUB, size, corner), binary(builder, OP_SUB, wanted, corner));
  Value *positions = with_number(builder, OP_ADD, reals_up_to(builder, count), has_half_pixels(import) ? 0.5 : 0);
  return (Scaling){size, ratio, binary(builder, OP_MUL, positions, ratio)};
}

static Attributes resize_attributes(Import *import, Sampling sampling) {
  for (const ResizeRule *rule = resize_rules; rule < resize_rules + RESIZE_RULE_COUNT; rule++) {
    if (rule->attributes.sampling != sampling || rule->align_corners != tf_flag(import, "align_corners") ||
        rule->half_pixel_centers != has_half_pixels(import))
      continue;
    Attributes attributes = rule->attributes;
    attributes.axes = AXES(1, 2);
    return attributes;
  }
  fail("it cannot align both the corners and the centres of pixels");
}

static Value *read_bilinear(Import *import) {
  Attributes attributes = resize_attributes(import, SAMPLE_LINEAR);
  return build(import->builder, OP_RESIZE, &attributes,
               VALUES(cast(import->builder, tf_images_input(import), DTYPE_FLOAT32), tf_input(import, 1)));
}

static bool picks_as_exact_rule(Arena *arena, const Attributes *attributes, Dim size, const Value *picks) {
  const int64_t *numbers = constant_integers(arena, picks);
  for (int64_t i = 0; numbers && i < type_count(&picks->type); i++) {
    if (numbers[i] != resize_sample(attributes, size.constant, type_count(&picks->type), 0, i).low) return false;
  }
  return true;
}

// Where the sizes are known and rounding makes TensorFlow pick other pixels than its rule says, its picks are kept.
static Value *read_nearest(Import *import) {
  Builder *builder = import->builder;
  Attributes attributes = resize_attributes(import, SAMPLE_NEAREST);
  Value *x = tf_images_input(import);
  Value *resized = build(builder, OP_RESIZE, &attributes, VALUES(x, tf_input(import, 1)));
  Value *picked = x;
  bool is_exact = true;
  for (int axis = 1; axis <= 2; axis++) {
    Scaling scaling = scaling_along(import, x, axis);
    Value *positions =
        attributes.rounding == ROUND_HALF_UP ? rounded_half_up(builder, scaling.positions) : scaling.positions;
    Value *picks = pixel_indices(builder, positions, scaling.size);
    is_exact &= picks_as_exact_rule(import->arena, &attributes, x->type.dims[axis], picks);
    picked = gather(builder, picked, picks, axis);
  }
  return is_exact ? resized : picked;
}

// The taps are [samples, taps].
static Value *filtered_along(Builder *builder, Value *x, int axis, Taps taps, Value *size) {
  Value *pixels = gather(builder, x, pixel_indices(builder, taps.positions, size), axis);
  Value *weights = unsqueeze(builder, taps.weights, axes_range(2, 5 - axis));
  return reduce(builder, OP_REDUCE_SUM, binary(builder, OP_MUL, pixels, weights), AXES((int8_t)(axis + 1)), false);
}

// TensorFlow looks its weights up in a table. The newer rule leaves out the taps beyond the edge.
static Value *read_bicubic(Import *import) {
  enum { TABLE_STEPS = 1024 };
  Builder *builder = import->builder;
  Value *x = cast(builder, tf_images_input(import), DTYPE_FLOAT32);
  bool is_newer = has_half_pixels(import);
  for (int axis = 1; axis <= 2; axis++) {
    Scaling scaling = scaling_along(import, x, axis);
    Value *positions = with_number(builder, OP_SUB, scaling.positions, is_newer ? 0.5 : 0);
    positions = with_number(
        builder, OP_DIV, unary(builder, OP_ROUND, with_number(builder, OP_MUL, positions, TABLE_STEPS)), TABLE_STEPS);
    Taps taps = taps_around(builder, positions, &(Filter){FILTER_CUBIC, is_newer ? -0.5F : -0.75F});
    if (is_newer) {
      taps = taps_inside(builder, taps, scaling.size);
      taps.weights = binary(builder, OP_DIV, taps.weights, reduce(builder, OP_REDUCE_SUM, taps.weights, AXES(1), true));
    }
    x = filtered_along(builder, x, axis, taps, scaling.size);
  }
  return x;
}

// Each pixel counts by how much of it an output pixel covers.
static Value *read_area(Import *import) {
  Builder *builder = import->builder;
  Value *x = cast(builder, tf_images_input(import), DTYPE_FLOAT32);
  for (int axis = 1; axis <= 2; axis++) {
    Scaling scaling = scaling_along(import, x, axis);
    Value *reach = cast(builder, with_number(builder, OP_ADD, unary(builder, OP_CEIL, scaling.ratio), 1), DTYPE_INT64);
    Value *starts = unsqueeze(builder, scaling.positions, AXES(1));
    Value *pixels = binary(builder, OP_ADD, unary(builder, OP_FLOOR, starts), reals_up_to(builder, reach));
    Value *ends = binary(builder, OP_MIN, binary(builder, OP_ADD, starts, scaling.ratio),
                         with_number(builder, OP_ADD, pixels, 1));
    Value *covered = clip(builder, binary(builder, OP_SUB, ends, binary(builder, OP_MAX, starts, pixels)), 0, INFINITY);
    x = filtered_along(builder, x, axis, (Taps){pixels, binary(builder, OP_DIV, covered, scaling.ratio)}, scaling.size);
  }
  return x;
}

// ---- Resizing by a kernel, which may be widened against aliasing

enum { LANCZOS1, LANCZOS3, LANCZOS5, GAUSSIAN, BOX, TRIANGLE, KEYS_CUBIC, MITCHELL_CUBIC };
static const float kernel_radii[] = {1, 3, 5, 1.5F, 1, 1, 2, 2};

// From the highest power down.
static Value *cubic(Builder *builder, Value *x, const double coefficients[4]) {
  Value *sum = scalar_like(builder, x, coefficients[0]);
  for (int i = 1; i < 4; i++) sum = with_number(builder, OP_ADD, binary(builder, OP_MUL, sum, x), coefficients[i]);
  return sum;
}

static Value *sinc(Builder *builder, Value *x) {
  Value *angle = with_number(builder, OP_MUL, with_number(builder, OP_MAX, x, 1e-6), M_PI);
  return binary(builder, OP_DIV, unary(builder, OP_SIN, angle), angle);
}

// For distances within its radius.
static Value *kernel_weights(Builder *builder, int kernel, Value *distance) {
  static const double pieces[2][2][4] = {{{1.5, -2.5, 0, 1}, {-0.5, 2.5, -4, 2}},
                                         {{7 / 6.0, -2, 0, 8 / 9.0}, {-7 / 18.0, 2, -10 / 3.0, 16 / 9.0}}};
  Value *one = scalar_like(builder, distance, 1);
  switch (kernel) {
  case GAUSSIAN:
    return unary(builder, OP_EXP, with_number(builder, OP_MUL, binary(builder, OP_MUL, distance, distance), -2));
  case BOX: return binary(builder, OP_SUB, one, unary(builder, OP_SIGN, with_number(builder, OP_SUB, distance, 0.5)));
  case TRIANGLE: return binary(builder, OP_SUB, one, distance);
  case KEYS_CUBIC:
  case MITCHELL_CUBIC:
    return where(builder, binary(builder, OP_LESS, distance, one),
                 cubic(builder, distance, pieces[kernel - KEYS_CUBIC][0]),
                 cubic(builder, distance, pieces[kernel - KEYS_CUBIC][1]));
  default:
    return binary(builder, OP_MUL, sinc(builder, distance),
                  sinc(builder, with_number(builder, OP_DIV, distance, kernel_radii[kernel])));
  }
}

// A sample whose centre lies outside the image is zero.
static Value *scaled_along(Import *import, int kernel, Value *x, int axis) {
  Builder *builder = import->builder;
  Value *size = real_size(builder, x, axis, x);
  Value *zero = scalar_like(builder, x, 0);
  Value *ratio = binary(builder, OP_DIV, scalar_like(builder, x, 1), take(builder, tf_input(import, 2), 0, axis - 1));
  Value *width = tf_flag(import, "antialias") ? with_number(builder, OP_MAX, ratio, 1) : scalar_like(builder, x, 1);
  Value *centers =
      with_number(builder, OP_ADD, reals_up_to(builder, take(builder, tf_input(import, 1), 0, axis - 1)), 0.5);
  centers =
      binary(builder, OP_MUL, binary(builder, OP_SUB, centers, take(builder, tf_input(import, 3), 0, axis - 1)), ratio);
  Value *sharpness = binary(builder, OP_DIV, scalar_like(builder, x, 1 / kernel_radii[kernel]), width);
  Value *positions = with_number(builder, OP_SUB, centers, 0.5);
  Taps taps = taps_around(builder, positions, &(Filter){FILTER_LINEAR, .sharpness = sharpness});
  Value *offsets = binary(builder, OP_SUB, taps.positions, unsqueeze(builder, positions, AXES(1)));
  Value *distances = binary(builder, OP_DIV, unary(builder, OP_ABS, offsets), width);
  taps.weights = where(builder, with_number(builder, OP_LESS, distances, kernel_radii[kernel]),
                       kernel_weights(builder, kernel, distances), zero);
  taps = taps_inside(builder, taps, size);
  Value *shares = binary(builder, OP_DIV, taps.weights, reduce(builder, OP_REDUCE_SUM, taps.weights, AXES(1), true));
  taps.weights = where(builder, unsqueeze(builder, is_between(builder, centers, zero, size), AXES(1)), shares, zero);
  return filtered_along(builder, x, axis, taps, size);
}

static Value *read_scale_and_translate(Import *import) {
  int kernel =
      tf_choice(import, "kernel_type", "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic");
  return scaled_along(import, kernel,
                      scaled_along(import, kernel, cast(import->builder, tf_images_input(import), DTYPE_FLOAT32), 1),
                      2);
}

// ---- Crops

// [boxes, samples]. A box runs from the centre of one pixel to that of another, and a lone sample lies in its middle.
static Value *crop_positions(Builder *builder, Value *boxes, int index, Value *size, Value *counts) {
  Value *last = with_number(builder, OP_SUB, size, 1);
  Value *low = slice(builder, boxes, 1, index, index + 1);
  Value *span =
      binary(builder, OP_MUL, binary(builder, OP_SUB, slice(builder, boxes, 1, index + 2, index + 3), low), last);
  Value *intervals =
      with_number(builder, OP_SUB, cast(builder, pick(builder, counts, AXES((int8_t)index)), DTYPE_FLOAT32), 1);
  Value *step = binary(builder, OP_DIV, span, with_number(builder, OP_MAX, intervals, 1));
  Value *middle =
      with_number(builder, OP_MUL, cast(builder, with_number(builder, OP_EQUAL, intervals, 0), DTYPE_FLOAT32), 0.5);
  Value *steps =
      binary(builder, OP_ADD, cast(builder, cell_coordinates(builder, counts, index), DTYPE_FLOAT32), middle);
  return binary(builder, OP_ADD, binary(builder, OP_MUL, low, last), binary(builder, OP_MUL, steps, step));
}

static Value *read_crop_and_resize(Import *import) {
  Builder *builder = import->builder;
  Value *images = cast(builder, tf_images_input(import), DTYPE_FLOAT32);
  Value *boxes = tf_with_rank(builder, tf_input(import, 1), 2);
  Value *counts = cast(builder, tf_input(import, 3), DTYPE_INT64);
  Filter filter = {tf_choice(import, "method", "nearest bilinear") ? FILTER_LINEAR : FILTER_NEAREST};
  Value *is_covered = scalar(builder, DTYPE_BOOL, true);
  Taps taps[2];
  for (int i = 0; i < 2; i++) {
    Value *size = real_size(builder, images, i + 1, boxes);
    Value *positions = crop_positions(builder, boxes, i, size, counts);
    is_covered = binary(builder, OP_AND, is_covered, is_inside(builder, positions, size));
    taps[i] =
        taps_around(builder, filter.kind == FILTER_NEAREST ? rounded_half_up(builder, positions) : positions, &filter);
  }
  Value *pixels = weighted_pixels(builder, images, cast(builder, tf_input(import, 2), DTYPE_INT64), taps);
  Value *samples =
      where(builder, unsqueeze(builder, is_covered, AXES(2)), reduce(builder, OP_REDUCE_SUM, pixels, AXES(2), false),
            scalar_like(builder, images, tf_real(import, "extrapolation_value")));
  return reshape_by_sizes(builder, samples, VALUES(size_of(builder, boxes, 0), counts, size_of(builder, images, 3)));
}

const OperatorReader tf_image_readers[] = {
    {"ResizeBilinear", read_bilinear},
    {"ResizeNearestNeighbor", read_nearest},
    {"ResizeBicubic", read_bicubic},
    {"ResizeArea", read_area},
    {"ScaleAndTranslate", read_scale_and_translate},
    {"CropAndResize", read_crop_and_resize},
    {0},
};
