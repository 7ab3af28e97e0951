#include "ops/interpolation.h"

#include <math.h>

#include "ops/compose.h"

Value *cell_coordinates(Builder *builder, Value *sizes, int axis) {
  int rank = checked_rank(vector_length(builder->arena, sizes, "the list of sizes"));
  Value *line = count_up_to(builder, pick(builder, sizes, AXES((int8_t)axis)));
  return reshape(builder, expand(builder, along_axis(builder, line, axis, rank), sizes), INTEGERS_OF(builder, -1));
}

// Keys' cubic convolution kernel.
static Value *cubic_weights(Builder *builder, Value *distance, double slope) {
  Value *near = with_number(builder, OP_SUB, with_number(builder, OP_MUL, distance, slope + 2), slope + 3);
  near = with_number(builder, OP_ADD, binary(builder, OP_MUL, near, binary(builder, OP_MUL, distance, distance)), 1);
  Value *rest = clip(builder, with_number(builder, OP_SUB, distance, 2), -INFINITY, 0);
  Value *far = with_number(builder, OP_MUL, with_number(builder, OP_SUB, distance, 1), slope);
  far = binary(builder, OP_MUL, far, binary(builder, OP_MUL, rest, rest));
  return where(builder, with_number(builder, OP_LESS_EQUAL, distance, 1), near, far);
}

Taps taps_around(Builder *builder, Value *positions, const Filter *filter) {
  Value *center = unsqueeze(builder, positions, AXES(-1));
  Value *one = scalar_like(builder, center, 1);
  if (filter->kind == FILTER_NEAREST)
    return (Taps){unary(builder, OP_ROUND, center), expand(builder, one, shape_of(builder, center))};

  Value *reach = scalar_like(builder, center, filter->kind);
  if (filter->sharpness) reach = unary(builder, OP_CEIL, binary(builder, OP_DIV, reach, filter->sharpness));
  Value *count = cast(builder, with_number(builder, OP_MUL, reach, 2), DTYPE_INT64);
  Value *offsets = binary(builder, OP_ADD, cast(builder, count_up_to(builder, count), center->type.dtype),
                          binary(builder, OP_SUB, one, reach));
  Value *taps = binary(builder, OP_ADD, unary(builder, OP_FLOOR, center), offsets);
  Value *distance = unary(builder, OP_ABS, binary(builder, OP_SUB, taps, center));
  if (filter->sharpness) distance = binary(builder, OP_MUL, distance, filter->sharpness);
  if (filter->kind == FILTER_CUBIC) return (Taps){taps, cubic_weights(builder, distance, filter->cubic_slope)};
  return (Taps){taps, clip(builder, binary(builder, OP_SUB, one, distance), 0, INFINITY)};
}

Value *is_between(Builder *builder, Value *x, Value *low, Value *high) {
  return binary(builder, OP_AND, binary(builder, OP_GREATER_EQUAL, x, low), binary(builder, OP_LESS_EQUAL, x, high));
}

Value *is_inside(Builder *builder, Value *positions, Value *size) {
  return is_between(builder, positions, scalar_like(builder, size, 0), with_number(builder, OP_SUB, size, 1));
}

Taps taps_inside(Builder *builder, Taps taps, Value *size) {
  Value *zero = scalar_like(builder, taps.weights, 0);
  return (Taps){taps.positions, where(builder, is_inside(builder, taps.positions, size), taps.weights, zero)};
}

Value *moved_inside(Builder *builder, Value *positions, Value *size) {
  return binary(builder, OP_MIN, with_number(builder, OP_MAX, positions, 0), with_number(builder, OP_SUB, size, 1));
}

Value *pixel_indices(Builder *builder, Value *positions, Value *size) {
  return cast(builder, moved_inside(builder, positions, size), DTYPE_INT64);
}

Value *real_size(Builder *builder, Value *x, int axis, const Value *model) {
  return cast(builder, size_of(builder, x, axis), model->type.dtype);
}

// Applies `op` to each tap of one list with each tap of the other.
static Value *combine_taps(Builder *builder, Op op, Value *outer, Value *inner) {
  Value *pairs = binary(builder, op, unsqueeze(builder, outer, AXES(3)), unsqueeze(builder, inner, AXES(2)));
  Value *shape =
      concat(builder, VALUES(sizes_of(builder, pairs, AXES(0, 1)), product_of_sizes(builder, pairs, 2, 4)), 0);
  return reshape(builder, pairs, shape);
}

Value *weighted_pixels(Builder *builder, Value *images, Value *owners, const Taps *taps) {
  int channels = rank_of(images) - 1;
  Value *indices = unsqueeze(builder, owners, AXES(1, 2));
  Value *weights = NULL;
  for (int axis = 1; axis < channels; axis++) {
    Taps own = taps[axis - 1];
    Value *starts = binary(builder, OP_MUL, indices, size_of(builder, images, axis));
    Value *size = real_size(builder, images, axis, own.positions);
    indices = combine_taps(builder, OP_ADD, starts, pixel_indices(builder, own.positions, size));
    weights = weights ? combine_taps(builder, OP_MUL, weights, own.weights) : own.weights;
  }
  Value *shape =
      concat(builder, VALUES(product_of_sizes(builder, images, 0, channels), size_of(builder, images, channels)), 0);
  Value *pixels = gather(builder, reshape(builder, images, shape), indices, 0);
  return binary(builder, OP_MUL, pixels, unsqueeze(builder, weights, AXES(3)));
}
