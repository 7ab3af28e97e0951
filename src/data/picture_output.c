#include "data/picture_output.h"

#include <math.h>
#include <png.h>

typedef struct {
  int64_t height, width, channels;
  bool has_channels_first;
} Arrangement;

// Of no width if the tensor is no picture.
static Arrangement arrange(const Tensor *tensor) {
  int64_t sizes[MAX_RANK];
  int rank = 0;
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (tensor->dims[axis] != 1) sizes[rank++] = tensor->dims[axis];
  }
  if (!dtype_in(tensor->dtype, PLAIN_TYPES) || tensor_count(tensor) == 0 || tensor_count(tensor) > INT32_MAX)
    return (Arrangement){0};
  if (rank == 2) return (Arrangement){sizes[0], sizes[1], 1};
  if (rank == 3 && (sizes[0] == 3 || sizes[0] == 4)) return (Arrangement){sizes[1], sizes[2], sizes[0], true};
  if (rank == 3 && (sizes[2] == 3 || sizes[2] == 4)) return (Arrangement){sizes[0], sizes[1], sizes[2]};
  return (Arrangement){0};
}

bool looks_like_picture(const Tensor *tensor) { return arrange(tensor).width > 0; }

// Networks overshoot, so a few elements may lie well outside. Small integers are classes, and are spread out.
Levels guess_levels(const Tensor *tensor) {
  static const Levels usual[] = {{0, 1}, {-1, 1}, {0, UINT8_MAX}};
  const double overshoot = 0.2;
  const double share_inside = 0.95;
  const double most_classes = 32;
  Levels whole = {INFINITY, -INFINITY};
  int64_t inside[COUNT_OF(usual)] = {0};
  int64_t count = tensor_count(tensor);
  for (int64_t i = 0; i < count; i++) {
    double element = tensor_real(tensor, i);
    if (isfinite(element)) whole = (Levels){fmin(whole.black, element), fmax(whole.white, element)};
    for (int j = 0; j < COUNT_OF(usual); j++) {
      double margin = overshoot * usual[j].white;
      inside[j] += !(element < usual[j].black - margin || element > usual[j].white + margin);
    }
  }
  if (!dtype_in(tensor->dtype, FLOATS) && whole.black >= 0 && whole.white <= UINT8_MAX)
    return (Levels){0, whole.white < most_classes ? fmax(whole.white, 1) : UINT8_MAX};
  for (int j = 0; j < COUNT_OF(usual); j++) {
    bool is_too_dark = usual[j].white > 1 && whole.white < most_classes;
    if ((double)inside[j] >= share_inside * (double)count && !is_too_dark) return usual[j];
  }
  return whole.white > whole.black ? whole : usual[0];
}

Slice encode_png(Arena *arena, const Tensor *tensor, Levels levels, bool is_bgr) {
  Arrangement shape = arrange(tensor);
  int64_t area = shape.height * shape.width;
  uint8_t *pixels = arena_buffer(arena, (size_t)(area * shape.channels));
  for (int64_t i = 0; i < area * shape.channels; i++) {
    int64_t source = shape.has_channels_first ? i % shape.channels * area + i / shape.channels : i;
    double pixel = (tensor_real(tensor, source) - levels.black) / (levels.white - levels.black) * UINT8_MAX;
    pixels[i] = (uint8_t)nearbyint(fmin(fmax(pixel, 0), UINT8_MAX));
  }
  png_image image = {
      .version = PNG_IMAGE_VERSION, .width = (png_uint_32)shape.width, .height = (png_uint_32)shape.height};
  if (shape.channels > 1)
    image.format = (is_bgr ? PNG_FORMAT_BGR : PNG_FORMAT_RGB) | (shape.channels == 4 ? PNG_FORMAT_FLAG_ALPHA : 0);
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  char *bytes = arena_buffer(arena, size);
  require(png_image_write_to_memory(&image, bytes, &size, 0, pixels, 0, NULL), "cannot make a PNG file: %s",
          image.message);
  return (Slice){bytes, size};
}
