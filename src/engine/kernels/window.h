// Depthwise convolution and pooling: one walk over the windows, with three ways to take in a tap.
#pragma once

#include "engine/kernels/pointwise.h"

enum { WINDOW_TILE = 8 }; // sums in flight

// The taps of one window, along one axis, that fall inside the input.
typedef struct {
  int64_t first, count;
  int64_t position; // of the first of them in the input
  int64_t divisor;  // how many taps an average counts
} Taps;

INLINE int64_t taps_before(const struct WindowAxis *axis, int64_t start, int64_t limit) {
  int64_t room = limit - start;
  return clamp64(axis->dilation == 1 ? room : ceil_divide(room, axis->dilation), 0, axis->kernel);
}

INLINE Taps taps_of(const struct WindowAxis *axis, int64_t index, bool counts_padding) {
  int64_t start = index * axis->stride - axis->before;
  int64_t first = taps_before(axis, start, 0);
  int64_t count = taps_before(axis, start, axis->size) - first;
  return (Taps){first, count, count ? start + first * axis->dilation : 0,
                counts_padding ? taps_before(axis, start, axis->size + axis->after) : count};
}

// Some neighbouring windows that have the same taps, at their first channel.
typedef struct {
  const float *x, *weights;
  float *y;
  int64_t rows, columns;
  float divisor;
} Patch;

INLINE void window_tile(Op op, const Window *window, const Patch *patch, int64_t channel, int pixels, int vectors,
                        int64_t part) {
  const int64_t channels = window->channels;
  const int64_t pixel_step = window->columns.stride * channels;
  const int64_t column_step = window->columns.dilation * channels;
  const int64_t row_step = window->rows.dilation * window->columns.size * channels;
  Vector sums[WINDOW_TILE];
  UNROLL for (int j = 0; j < vectors; j++) {
    Vector start = op == OP_CONV && window->bias ? load_part(window->bias + channel + (int64_t)j * LANES, part)
                                                 : splat(op == OP_MAX_POOL ? -INFINITY : 0);
    UNROLL for (int i = 0; i < pixels; i++) sums[i * vectors + j] = start;
  }
  for (int64_t row = 0; row < patch->rows; row++) {
    for (int64_t column = 0; column < patch->columns; column++) {
      const float *x = patch->x + row * row_step + column * column_step + channel;
      UNROLL for (int j = 0; j < vectors; j++) {
        int64_t tap = (row * window->columns.kernel + column) * channels + channel + (int64_t)j * LANES;
        Vector weight = op == OP_CONV ? load_part(patch->weights + tap, part) : splat(1);
        UNROLL for (int i = 0; i < pixels; i++) {
          Vector element = load_part(x + i * pixel_step + (int64_t)j * LANES, part);
          Vector *sum = &sums[i * vectors + j];
          *sum = op == OP_MAX_POOL ? larger(element, *sum) : fused_multiply_add(element, weight, *sum);
        }
      }
    }
  }
  const Bounds bounds = bounds_of(&window->activation);
  UNROLL for (int i = 0; i < pixels; i++) {
    UNROLL for (int j = 0; j < vectors; j++) {
      Vector result = op == OP_AVERAGE_POOL ? sums[i * vectors + j] / patch->divisor : sums[i * vectors + j];
      store_part(patch->y + i * channels + channel + (int64_t)j * LANES, clamp(result, bounds.low, bounds.high), part);
    }
  }
}

INLINE void window_patch(Op op, const Window *window, const Patch *patch, int pixels) {
  const int vectors = WINDOW_TILE / pixels > 4 ? 4 : WINDOW_TILE / pixels;
  int64_t channel = 0;
  for (; channel + (int64_t)vectors * LANES <= window->channels; channel += (int64_t)vectors * LANES) {
    window_tile(op, window, patch, channel, pixels, vectors, LANES);
  }
  for (; channel < window->channels; channel += LANES) {
    window_tile(op, window, patch, channel, pixels, 1, min64(LANES, window->channels - channel));
  }
}

INLINE void window_row(Op op, const Window *window, int64_t row) {
  enum { PIXELS = 4 };
  const struct WindowAxis *across = &window->columns;
  const Taps down = taps_of(&window->rows, row % window->rows.count, window->counts_padding);
  const float *x =
      window->x + (row / window->rows.count * window->rows.size + down.position) * across->size * window->channels;
  for (int64_t column = 0; column < across->count;) {
    Taps taps = taps_of(across, column, window->counts_padding);
    Patch patch = {x + taps.position * window->channels,
                   op == OP_CONV ? window->weights + (down.first * across->kernel + taps.first) * window->channels
                                 : NULL,
                   window->y + (row * across->count + column) * window->channels,
                   down.count,
                   taps.count,
                   (float)(down.divisor * taps.divisor)};
    bool has_equal_neighbours = column + PIXELS <= across->count && taps.count == across->kernel &&
                                taps_of(across, column + PIXELS - 1, false).count == across->kernel;
    if (has_equal_neighbours) {
      window_patch(op, window, &patch, PIXELS);
    } else {
      window_patch(op, window, &patch, 1);
    }
    column += has_equal_neighbours ? PIXELS : 1;
  }
}

static void window_kernel(const Window *shared, int64_t first_row, int64_t end_row) {
  const Window window = *shared; // a copy that stores cannot alias, so that its fields stay in registers
  int64_t row_size = window.columns.count * window.channels;
  for (int64_t row = first_row; row < end_row; row++) {
    switch (window.op) {
    case OP_CONV: window_row(OP_CONV, &window, row); break;
    case OP_MAX_POOL: window_row(OP_MAX_POOL, &window, row); break;
    default: window_row(OP_AVERAGE_POOL, &window, row);
    }
    float *y = window.y + row * row_size;
    if (is_applied_afterwards(&shared->activation)) unary_kernel(&shared->activation, y, y, row_size);
  }
}
