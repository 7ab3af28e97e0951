#include "data/resample.h"

#include <math.h>

#include "base/numbers.h"

// The run of source positions that make one position of the result.
typedef struct {
  int64_t first, count;
  const float *weights; // they sum to 1
} Window;

static Window window_at(Arena *arena, int64_t position, int64_t source_size, int64_t size) {
  double step = (double)source_size / (double)size;
  double centre = ((double)position + 0.5) * step - 0.5;
  double radius = fmax(step, 1);
  int64_t first = max64((int64_t)floor(centre - radius) + 1, 0);
  int64_t count = min64((int64_t)ceil(centre + radius), source_size) - first;

  float *weights = NEW_ARRAY(arena, float, count);
  double total = 0;
  for (int64_t i = 0; i < count; i++) {
    weights[i] = (float)(radius - fabs((double)(first + i) - centre));
    total += weights[i];
  }
  for (int64_t i = 0; i < count; i++) weights[i] = (float)(weights[i] / total);
  return (Window){first, count, weights};
}

static void blend_rows(const Picture *picture, Window window, float *blended) {
  int64_t row_size = picture->width * PIXEL_SIZE;
  memset(blended, 0, (size_t)row_size * sizeof *blended);
  for (int64_t i = 0; i < window.count; i++) {
    const uint8_t *row = picture->pixels + (window.first + i) * row_size;
    for (int64_t j = 0; j < row_size; j++) blended[j] += window.weights[i] * (float)row[j];
  }
}

static void add_pixels(const float *row, Window window, float *sum) {
  for (int64_t i = 0; i < window.count; i++) {
    const float *pixel = row + (window.first + i) * PIXEL_SIZE;
    for (int channel = 0; channel < PIXEL_SIZE; channel++) sum[channel] += window.weights[i] * pixel[channel];
  }
}

float *picture_resample(Arena *arena, const Picture *picture, int64_t height, int64_t width) {
  float *pixels = NEW_ARRAY(arena, float, checked_multiply(checked_multiply(height, width), PIXEL_SIZE));
  float *row = NEW_ARRAY(arena, float, picture->width *PIXEL_SIZE);
  Window *columns = NEW_ARRAY(arena, Window, width);
  for (int64_t x = 0; x < width; x++) columns[x] = window_at(arena, x, picture->width, width);

  for (int64_t y = 0; y < height; y++) {
    blend_rows(picture, window_at(arena, y, picture->height, height), row);
    for (int64_t x = 0; x < width; x++) add_pixels(row, columns[x], pixels + (y * width + x) * PIXEL_SIZE);
  }
  return pixels;
}
