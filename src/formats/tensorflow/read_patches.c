// Operators that take the windows of images apart.
#include "formats/tensorflow/reader.h"
#include "ops/interpolation.h"
#include "ops/windows.h"
#include <math.h>

// Where each tap of each window falls on one axis, as [windows, taps]. Some may fall outside.
static Value *tap_positions(Builder *builder, const Attributes *window, int index, Value *size) {
  int64_t stride = window->strides[index];
  Value *count = with_number(
      builder, OP_DIV, with_number(builder, OP_ADD, size, (double)window_count_offset(window, index)), (double)stride);
  Value *starts = with_number(builder, OP_MUL, count_up_to(builder, count), (double)stride);
  if (window->padding != PADDING_EXPLICIT) {
    Value *covered = with_number(builder, OP_ADD, with_number(builder, OP_MUL, count, (double)stride),
                                 (double)(window_extent(window, index) - stride));
    Value *excess = with_number(builder, OP_MAX, binary(builder, OP_SUB, covered, size), 0);
    starts = binary(builder, OP_SUB, starts, with_number(builder, OP_DIV, excess, 2));
  }
  Value *offsets = with_number(builder, OP_MUL, count_up_to(builder, INTEGERS_OF(builder, window->kernel[index])),
                               window->dilations[index]);
  return binary(builder, OP_ADD, unsqueeze(builder, starts, AXES(1)), offsets);
}

typedef struct {
  Value *places; // [rows, columns, taps], among the pixels of an image
  Value *pixels; // [batch, rows, columns, taps, channels]
} Patches;

// A tap that falls outside takes the filler, from one place past the image's last.
static Patches patches_of(Builder *builder, Value *x, const Attributes *window, double filler) {
  Value *height = size_of(builder, x, 1);
  Value *width = size_of(builder, x, 2);
  Value *area = product_of_sizes(builder, x, 1, 3);
  Value *rows = unsqueeze(builder, tap_positions(builder, window, 0, height), AXES(1, 3));
  Value *columns = unsqueeze(builder, tap_positions(builder, window, 1, width), AXES(1));
  Value *exists = binary(builder, OP_AND, is_inside(builder, rows, height), is_inside(builder, columns, width));
  Value *places = merge_from(
      builder, where(builder, exists, binary(builder, OP_ADD, binary(builder, OP_MUL, rows, width), columns), area), 2);
  Value *pixels = reshape_by_sizes(builder, x, VALUES(size_of(builder, x, 0), area, size_of(builder, x, 3)));
  pixels = pad(builder, pixels, INTEGERS_OF(builder, 0, 0, 0), INTEGERS_OF(builder, 0, 1, 0),
               scalar_like(builder, x, filler));
  return (Patches){places, gather(builder, pixels, places, 1)};
}

// Squares that tile the image, as a vision transformer takes them.
static bool is_tiling(const Attributes *window, const Type *image) {
  int32_t side = window->kernel[0];
  for (int i = 0; i < 2; i++) {
    Dim size = image->dims[i + 1];
    if (window->kernel[i] != side || window->strides[i] != side || window->dilations[i] != 1 || !dim_is_known(size) ||
        size.constant % side)
      return false;
  }
  return true;
}

static Value *read_patches(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_images_input(import);
  Attributes window =
      tf_window(import, 4, tf_ints(import, "ksizes"), tf_ints(import, "strides"), tf_ints(import, "rates"));
  if (is_tiling(&window, &x->type))
    return build(builder, OP_SPACE_TO_DEPTH, ATTRIBUTES(.size = window.kernel[0], .channels_last = true), VALUES(x));
  return merge_from(builder, patches_of(builder, x, &window, 0).pixels, 3);
}

static Value *read_morphological_dilation(Import *import) {
  Builder *builder = import->builder;
  Value *filter = tf_with_rank(builder, tf_input(import, 1), 3);
  Value *one = INTEGERS_OF(builder, 1);
  Value *kernel = concat(builder, VALUES(one, sizes_of(builder, filter, AXES(0, 1)), one), 0);
  Attributes window = tf_window(import, 4, kernel, tf_ints(import, "strides"), tf_ints(import, "rates"));
  Value *taps = reshape_by_sizes(builder, filter, VALUES(INTEGERS_OF(builder, -1), size_of(builder, filter, 2)));
  Value *sums = binary(builder, OP_ADD, patches_of(builder, tf_images_input(import), &window, -INFINITY).pixels, taps);
  return reduce(builder, OP_REDUCE_MAX, sums, AXES(3), false);
}

// An index counts through one image, or through the whole batch.
static Value *read_max_pool_with_indices(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_images_input(import);
  Attributes window = tf_window(import, 4, tf_ints(import, "ksize"), tf_ints(import, "strides"), NULL);
  Patches patches = patches_of(builder, x, &window, -INFINITY);
  Value *best = build(builder, OP_ARG_MAX, ATTRIBUTES(.dtype = DTYPE_INT64, .axis = 3), VALUES(patches.pixels));
  Value *windows = count_up_to(builder, product_of_sizes(builder, patches.places, 0, 2));
  windows = reshape_by_sizes(builder, windows,
                             VALUES(sizes_of(builder, patches.places, AXES(0, 1)), INTEGERS_OF(builder, 1)));
  best = binary(builder, OP_ADD, best, binary(builder, OP_MUL, windows, size_of(builder, patches.places, 2)));
  Value *pixels = gather(builder, flattened(builder, patches.places), best, 0);
  if (tf_flag(import, "include_batch_in_index")) {
    Value *earlier = binary(builder, OP_MUL, positions_along(builder, x, 0), product_of_sizes(builder, x, 1, 3));
    pixels = binary(builder, OP_ADD, pixels, along_axis(builder, earlier, 0, 4));
  }
  Value *indices =
      binary(builder, OP_ADD, binary(builder, OP_MUL, pixels, size_of(builder, x, 3)), positions_along(builder, x, 3));
  return build_tuple(builder, VALUES(build(builder, OP_MAX_POOL, &window, VALUES(x)),
                                     cast(builder, indices, tf_output_dtype(import, 1))));
}

const OperatorReader tf_patch_readers[] = {
    {"ExtractImagePatches", read_patches},
    {"Dilation2D", read_morphological_dilation},
    {"MaxPoolWithArgmax", read_max_pool_with_indices},
    {0},
};
