// Operators that resize, crop, sample and rearrange images.

#include "formats/coreml/operations.h"
#include "formats/coreml/program/reader.h"
#include "recipes/batches.h"
#include "recipes/grid.h"
#include "recipes/precision.h"

// ---- Resizing, of the last axes

static Grid grid_argument(Operation *operation) {
  static const char *const modes[] = {"STRICT_ALIGN_CORNERS", "ALIGN_CORNERS",   "DEFAULT",
                                      "OFFSET_CORNERS",       "UNALIGN_CORNERS", NULL};
  return choice_argument(operation, "sampling_mode", modes, GRID_UPSAMPLE);
}

static Value *upsampled(Operation *operation, Attributes attributes) {
  float scales[] = {(float)real_argument(operation, "scale_factor_height", 1),
                    (float)real_argument(operation, "scale_factor_width", 1)};
  return upsample(operation->builder, argument(operation, "x"), scales, attributes);
}

static Value *read_upsample_nearest(Operation *operation) {
  return upsampled(operation, (Attributes){.coordinates = ASYMMETRIC, .rounding = ROUND_DOWN});
}

static Value *read_upsample_bilinear(Operation *operation) {
  bool aligns_corners = int_argument(operation, "align_corners", true);
  bool has_half_pixels = int_argument(operation, "half_pixel_centers", !aligns_corners);
  require(!aligns_corners || !has_half_pixels, "it asks for both aligned corners and half-pixel centres");
  Coordinates coordinates = has_half_pixels ? HALF_PIXEL : ASYMMETRIC;
  if (aligns_corners) coordinates = ALIGN_CORNERS;
  return upsampled(operation, (Attributes){.sampling = SAMPLE_LINEAR, .coordinates = coordinates});
}

static Value *resized_to_nearest(Builder *builder, Value *x, Value *sizes) {
  return resize_last_axes(builder, x, sizes, (Attributes){.coordinates = TF_HALF_PIXEL, .rounding = ROUND_DOWN});
}

static Value *target_sizes(Operation *operation) {
  int32_t height = int_argument(operation, "target_size_height", 1);
  return INTEGERS_OF(operation->builder, height, int_argument(operation, "target_size_width", 1));
}

static Value *read_resize_nearest(Operation *operation) {
  return resized_to_nearest(operation->builder, argument(operation, "x"), target_sizes(operation));
}

static Value *read_resize_bilinear(Operation *operation) {
  return resize_bilinear(operation->builder, argument(operation, "x"), target_sizes(operation),
                         grid_argument(operation));
}

static Value *size_or_own(Builder *builder, Value *size, Value *own) {
  const Dim *known = value_contents(builder->arena, size);
  if (known) return dim_is(*known, 0) ? own : size;
  return where(builder, with_number(builder, OP_EQUAL, size, 0), own, size);
}

// A size of 0 leaves its axis as it is.
static Value *read_resize(Operation *operation) {
  Builder *builder = operation->builder;
  Value *x = argument(operation, "x");
  int count = int_argument(operation, "resized_dims", 0);
  require(count > 0 && count <= rank_of(x), "resized_dims is out of range");
  Value *sizes = slice(builder, cast(builder, argument(operation, "shape"), DTYPE_INT64), 0, -count, INT64_MAX);
  Values parts = values_new(operation->arena, count);
  for (int i = 0; i < count; i++)
    parts.at[i] =
        size_or_own(builder, pick(builder, sizes, AXES((int8_t)i)), size_of(builder, x, rank_of(x) - count + i));
  sizes = concat(builder, parts, 0);
  if (!choice_argument(operation, "interpolation_mode", (const char *const[]){"LINEAR", "NEAREST_NEIGHBOR", NULL}, 0))
    return resize_bilinear(builder, x, sizes, grid_argument(operation));
  require(grid_argument(operation) == GRID_UPSAMPLE,
          "the nearest neighbour is defined only for the DEFAULT sampling mode");
  return resized_to_nearest(builder, x, sizes);
}

// ---- Cropping

static Value *read_crop(Operation *operation) {
  static const char *const parameters[] = {"crop_height", "crop_width"};
  Value *x = argument(operation, "x");
  for (int i = 0; i < COUNT_OF(parameters); i++) {
    const int64_t *cuts = ints_argument(operation, parameters[i], 2);
    require(cuts && cuts[0] >= 0 && cuts[1] >= 0, "its argument '%s' is missing or negative", parameters[i]);
    x = slice(operation->builder, x, i - 2, cuts[0], cuts[1] ? -cuts[1] : INT64_MAX);
  }
  return x;
}

// Before iOS 17, the boxes are [N, 1, 4, 1, 1], or have the number of their image in front.
static Value *read_crop_resize(Operation *operation) {
  enum { WIDTH_FIRST = 1, CENTER_AND_SIZE = 2, CORNERS = 4 };
  static const char *const box_modes[] = {"CORNERS_HEIGHT_FIRST", "CORNERS_WIDTH_FIRST", "CENTER_SIZE_HEIGHT_FIRST",
                                          "CENTER_SIZE_WIDTH_FIRST", NULL};
  Builder *builder = operation->builder;
  int box_mode = choice_argument(operation, "box_coordinate_mode", box_modes, 0);
  CropResize given = {.images = widened(builder, argument(operation, "x")),
                      .height = int_argument(operation, "target_height", 1),
                      .width = int_argument(operation, "target_width", 1),
                      .grid = grid_argument(operation),
                      .is_normalized = flag_argument(operation, "normalized_coordinates"),
                      .has_width_first = box_mode & WIDTH_FIRST,
                      .has_center_and_size = box_mode & CENTER_AND_SIZE,
                      .scale = real_argument(operation, "spatial_scale", 1),
                      .outside = real_argument(operation, "pad_value", 0)};
  Value *regions = optional_argument(operation, "roi");
  if (regions) {
    regions = squeeze(builder, widened(builder, regions), AXES(1, 3, 4));
    given.boxes = slice(builder, regions, 1, -CORNERS, INT64_MAX);
    if (dim_is(regions->type.dims[1], CORNERS + 1))
      given.owners = cast(builder, take(builder, regions, 1, 0), DTYPE_INT32);
    return crop_resize(builder, given);
  }
  given.boxes = widened(builder, argument(operation, "boxes"));
  given.owners = optional_argument(operation, "box_indices");
  if (!given.owners) given.owners = positions_along(builder, given.boxes, 0);
  return squeeze(builder, crop_resize(builder, given), AXES(1));
}

// ---- Sampling

// The grid is [B, height, width, 2], with x before y.
static Value *resampled(Operation *operation, Value *grid) {
  enum { IN_PIXELS, FROM_MINUS_ONE, FROM_ZERO };
  static const char *const ranges[] = {"unnormalized", "normalized_minus_one_to_one", "normalized_zero_to_one", NULL};
  static const char *const paddings[] = {"constant", "border", "reflection", "symmetric", NULL};
  Builder *builder = operation->builder;
  Filter filter = {choice_argument(operation, "sampling_mode", (const char *const[]){"nearest", "bilinear", NULL}, 1)};
  Outside outside = choice_argument(operation, "padding_mode", paddings, OUTSIDE_ZERO);
  int range = choice_argument(operation, "coordinates_mode", ranges, IN_PIXELS);
  bool aligns_corners = flag_argument(operation, "align_corners");
  double filler = real_argument(operation, "padding_value", 0);

  Value *x = widened(builder, argument(operation, "x"));
  require_rank(operation->arena, &x->type, 4, "the input");
  Values columns = grid_columns(builder, x, grid);
  for (int i = 0; range != IN_PIXELS && i < columns.count; i++) {
    Value *column = columns.at[i];
    if (range == FROM_ZERO) column = with_number(builder, OP_SUB, with_number(builder, OP_MUL, column, 2), 1);
    columns.at[i] = grid_positions(builder, column, real_size(builder, x, i + 2, column), aligns_corners);
  }
  bool is_filled = outside == OUTSIDE_ZERO && filler != 0;
  Value *samples =
      sampled_at(builder, is_filled ? with_number(builder, OP_SUB, x, filler) : x, columns, &filter, outside);
  if (is_filled) samples = with_number(builder, OP_ADD, samples, filler);
  return as_images(builder, samples, sizes_of(builder, grid, AXES(1, 2)), x);
}

static Value *read_resample(Operation *operation) { return resampled(operation, argument(operation, "coordinates")); }

static Value *read_affine(Operation *operation) {
  Builder *builder = operation->builder;
  Value *matrices = widened(builder, argument(operation, "transform_matrix"));
  matrices = reshape(builder, matrices, INTEGERS_OF(builder, -1, 2, 3));
  Value *count = size_of(builder, argument(operation, "x"), 0);
  matrices = expand(builder, matrices, concat(builder, VALUES(count, INTEGERS_OF(builder, 2, 3)), 0));
  int32_t height = int_argument(operation, "output_height", 0);
  Value *sizes = INTEGERS_OF(builder, height, int_argument(operation, "output_width", 0));
  return resampled(operation, affine_grid(builder, matrices, sizes, flag_argument(operation, "align_corners")));
}

// ---- Blocks of pixels

static Value *moved_blocks(Operation *operation, const char *parameter, bool is_channel_major) {
  Attributes attributes = {.size = int_argument(operation, parameter, 0), .channel_major = is_channel_major};
  return build(operation->builder, operation->row->op, &attributes, VALUES(argument(operation, "x")));
}

static Value *read_blocks(Operation *operation) { return moved_blocks(operation, "block_size", false); }
static Value *read_pixel_shuffle(Operation *operation) { return moved_blocks(operation, "upscale_factor", true); }
static Value *read_pixel_unshuffle(Operation *operation) { return moved_blocks(operation, "downscale_factor", true); }

static Value *read_batch_blocks(Operation *operation) {
  Builder *builder = operation->builder;
  Value *x = transpose(builder, argument(operation, "x"), AXES(0, 2, 3, 1));
  Value *block = argument(operation, "block_shape");
  Value *paddings = optional_argument(operation, "paddings");
  x = paddings ? space_to_batch(builder, x, block, paddings)
               : batch_to_space(builder, x, block, argument(operation, "crops"));
  return transpose(builder, x, AXES(0, 3, 1, 2));
}

const OperationReader mil_image_readers[] = {
    {"upsample_nearest_neighbor", read_upsample_nearest},
    {"upsample_bilinear", read_upsample_bilinear},
    {"resize_nearest_neighbor", read_resize_nearest},
    {"resize_bilinear", read_resize_bilinear},
    {"resize", read_resize},
    {"crop", read_crop},
    {"crop_resize", read_crop_resize},
    {"resample", read_resample},
    {"affine", read_affine},
    {"depth_to_space", read_blocks, OP_DEPTH_TO_SPACE},
    {"space_to_depth", read_blocks, OP_SPACE_TO_DEPTH},
    {"pixel_shuffle", read_pixel_shuffle, OP_DEPTH_TO_SPACE},
    {"pixel_unshuffle", read_pixel_unshuffle, OP_SPACE_TO_DEPTH},
    {"space_to_batch", read_batch_blocks},
    {"batch_to_space", read_batch_blocks},
    {0},
};
