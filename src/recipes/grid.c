#include "recipes/grid.h"

#include "recipes/precision.h"

Value *as_pixels(Builder *builder, Value *images) {
  return transpose(builder, widened(builder, images), permutation_moving(rank_of(images), 1, rank_of(images) - 1));
}

Value *as_images(Builder *builder, Value *samples, Value *sizes, const Value *model) {
  Value *planes = transpose(builder, samples, AXES(0, 2, 1));
  Value *shape = concat(builder, VALUES(sizes_of(builder, planes, AXES(0, 1)), sizes), 0);
  return cast(builder, reshape(builder, planes, shape), model->type.dtype);
}

// How many pixels lie between -1 and 1: those are the centres of the end pixels, or else their outer edges.
static Value *grid_extent(Builder *builder, Value *size, bool aligns_corners) {
  return with_number(builder, OP_SUB, size, aligns_corners);
}

Value *grid_positions(Builder *builder, Value *coordinates, Value *size, bool aligns_corners) {
  Value *shifted = with_number(builder, OP_ADD, coordinates, 1);
  Value *doubled = binary(builder, OP_MUL, shifted, grid_extent(builder, size, aligns_corners));
  if (!aligns_corners) doubled = with_number(builder, OP_SUB, doubled, 1);
  return with_number(builder, OP_MUL, doubled, 0.5);
}

Values grid_columns(Builder *builder, Value *images, Value *grid) {
  int rank = rank_of(images) - 2;
  require(rank > 0, "the input has no spatial axes");
  require_rank(builder->arena, &grid->type, rank + 2, "the grid");
  require_size(grid->type.dims[0], images->type.dims[0], "the grid's first axis");
  require_size(grid->type.dims[rank + 1], dim_of(rank), "the grid's last axis");
  Values sizes =
      VALUES(size_of(builder, images, 0), product_of_sizes(builder, grid, 1, rank + 1), INTEGERS_OF(builder, rank));
  Value *points = reshape_by_sizes(builder, cast(builder, grid, widened(builder, images)->type.dtype), sizes);
  Values columns = values_new(builder->arena, rank);
  for (int i = 0; i < rank; i++) columns.at[i] = take(builder, points, 2, rank - 1 - i);
  return columns;
}

static Value *folded(Builder *builder, Value *positions, Value *size, bool about_centres) {
  Value *period = with_number(builder, OP_MUL, grid_extent(builder, size, about_centres), 2);
  Value *phase = binary(builder, OP_FLOOR_MOD, positions, with_number(builder, OP_MAX, period, 1));
  Value *mirrored = with_number(builder, OP_SUB, binary(builder, OP_SUB, period, phase), !about_centres);
  return binary(builder, OP_MIN, phase, mirrored);
}

Value *sampled_at(Builder *builder, Value *images, Values positions, const Filter *filter, Outside outside) {
  Taps taps[MAX_RANK];
  for (int i = 0; i < positions.count; i++) {
    Value *size = real_size(builder, images, i + 2, positions.at[i]);
    taps[i] = taps_around(builder, positions.at[i], filter);
    if (outside == OUTSIDE_ZERO) taps[i] = taps_inside(builder, taps[i], size);
    if (outside >= OUTSIDE_REFLECTED)
      taps[i].positions = folded(builder, taps[i].positions, size, outside == OUTSIDE_REFLECTED);
  }
  Value *terms = weighted_pixels(builder, as_pixels(builder, images), positions_along(builder, images, 0), taps);
  return reduce(builder, OP_REDUCE_SUM, terms, AXES(2), false);
}

Value *affine_grid(Builder *builder, Value *matrices, Value *sizes, bool aligns_corners) {
  int rank = vector_length(builder->arena, sizes, "the list of sizes");
  Values columns = values_new(builder->arena, rank + 1);
  for (int i = 0; i < rank; i++) {
    Value *size = cast(builder, pick(builder, sizes, AXES((int8_t)i)), matrices->type.dtype);
    Value *extent = with_number(builder, OP_MAX, grid_extent(builder, size, aligns_corners), 1);
    Value *pixels = cast(builder, cell_coordinates(builder, sizes, i), matrices->type.dtype);
    Value *doubled = with_number(builder, OP_ADD, with_number(builder, OP_MUL, pixels, 2), !aligns_corners);
    columns.at[rank - 1 - i] = binary(builder, OP_DIV, binary(builder, OP_SUB, doubled, extent), extent);
  }
  columns.at[rank] = expand(builder, scalar_like(builder, matrices, 1), shape_of(builder, columns.at[0]));
  Value *points =
      build(builder, OP_MATMUL, ATTRIBUTES(.transpose_b = true), VALUES(stack(builder, columns, 1), matrices));
  Value *shape = concat(builder, VALUES(size_of(builder, matrices, 0), sizes, INTEGERS_OF(builder, rank)), 0);
  return reshape(builder, points, shape);
}
