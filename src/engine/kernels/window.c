// Depthwise convolution and pooling.
#include "engine/kernels/tiles.h"

// The taps of one window, along one axis, that fall inside the input.
typedef struct {
  int64_t first, count;
  int64_t position; // of the first of them in the input
  int64_t divisor;  // how many taps an average counts
} Taps;

INLINE int64_t taps_before(const WindowAxis *axis, int64_t start, int64_t limit) {
  int64_t room = limit - start;
  return clamp64(axis->dilation == 1 ? room : ceil_divide(room, axis->dilation), 0, axis->kernel);
}

INLINE Taps taps_of(const WindowAxis *axis, int64_t index, bool counts_padding) {
  int64_t start = index * axis->stride - axis->before;
  int64_t first = taps_before(axis, start, 0);
  int64_t count = taps_before(axis, start, axis->size) - first;
  return (Taps){first, count, count ? start + first * axis->dilation : 0,
                counts_padding ? taps_before(axis, start, axis->size + axis->after) : count};
}

// One row of the result. The pointers are at the first row of taps that lies inside the input.
typedef struct {
  const float *x, *weights;
  int64_t offset, step; // in y, and from one row of taps to the next in x
  Taps down;
} Line;

// ---- Any window: neighbours that have the same taps share a tile

INLINE void window_tile(Op op, const Window *window, const Line *line, Taps across, Tile tile) {
  const int64_t channels = window->channels;
  const int64_t pixel_step = window->columns.stride * channels;
  const int64_t column_step = window->columns.dilation * channels;
  Sums sums;
  start_sums(sums, tile, op == OP_CONV ? window->tail.bias : NULL);
  if (op == OP_MAX_POOL) EACH_SUM(tile, i, j) sums[i][j] = splat(-INFINITY);
  for (int64_t row = 0; row < line->down.count; row++) {
    const float *x = line->x + row * line->step + across.position * channels + tile.channel;
    for (int64_t column = 0; column < across.count; column++, x += column_step) {
      int64_t tap = (row * window->columns.kernel + across.first + column) * channels;
      EACH_SUM(tile, i, j) {
        Vector element = load_part(x + i * pixel_step + j * LANES, lanes_of(tile, j));
        sums[i][j] = op == OP_CONV
                         ? fused_multiply_add(element, load_channels(line->weights + tap, tile, j), sums[i][j])
                     : op == OP_MAX_POOL ? larger(element, sums[i][j])
                                         : element + sums[i][j];
      }
    }
  }
  if (op == OP_AVERAGE_POOL) EACH_SUM(tile, i, j) sums[i][j] /= (float)(line->down.divisor * across.divisor);
  if (op == OP_CONV) {
    finish_sums(sums, tile, &window->tail);
  } else {
    store_sums(sums, tile, &window->tail);
  }
}

INLINE void window_pixels(Op op, const Window *window, const Line *line, Taps across, int64_t column, int pixels) {
  const int vectors = pixels == 1 ? MAX_TILE_VECTORS : WINDOW_PIXELS / pixels;
  const int64_t channels = window->channels;
  const int64_t offset = line->offset + column * channels;
  int64_t at = 0;
  for (; at + vectors * LANES <= channels; at += vectors * LANES)
    window_tile(op, window, line, across, (Tile){pixels, vectors, offset + at, channels, at, LANES, pixels});
  for (; at < channels; at += LANES) {
    Tile tile = {pixels, 1, offset + at, channels, at, min64(LANES, channels - at), pixels};
    window_tile(op, window, line, across, tile);
  }
}

INLINE void window_line(Op op, const Window *window, const Line *line) {
  enum { PIXELS = 4 };
  const WindowAxis *axis = &window->columns;
  for (int64_t column = 0; column < axis->count;) {
    Taps across = taps_of(axis, column, window->counts_padding);
    bool has_equal_neighbours = column + PIXELS <= axis->count && across.count == axis->kernel &&
                                taps_of(axis, column + PIXELS - 1, false).count == axis->kernel;
    if (has_equal_neighbours) {
      window_pixels(op, window, line, across, column, PIXELS);
    } else {
      window_pixels(op, window, line, across, column, 1);
    }
    column += has_equal_neighbours ? PIXELS : 1;
  }
}

// ---- The common filters: each input is loaded once for all the windows of a tile that hold it

enum { MAX_SLIDING_KERNEL = 7 };

// `start` is the input's column under the tile's first tap. `inside` has a bit for each column from there that exists.
INLINE void slide_tile(const Window *window, const Line *line, int kernel, int stride, int64_t start, uint32_t inside,
                       Tile tile) {
  const int64_t channels = tile.stride;
  Sums sums;
  start_sums(sums, tile, window->tail.bias);
  const float *weight = line->weights + tile.channel;
  const float *first = line->x + (start * channels + tile.channel);
  for (int64_t rows = line->down.count; rows > 0; rows--, first += line->step) {
    Vector weights[MAX_SLIDING_KERNEL];
    UNROLL for (int tap = 0; tap < kernel; tap++, weight = concealed(weight + channels)) {
      weights[tap] = load_part(weight, tile.last_lanes);
    }
    const float *at = first;
    UNROLL for (int column = 0; column < (tile.rows - 1) * stride + kernel; column++, at = concealed(at + channels)) {
      if (!(inside >> column & 1)) continue;
      Vector x = load_part(at, tile.last_lanes);
      UNROLL for (int i = 0; i < tile.rows; i++) {
        int tap = column - i * stride;
        if (tap >= 0 && tap < kernel) sums[i][0] = fused_multiply_add(x, weights[tap], sums[i][0]);
      }
    }
  }
  finish_sums(sums, tile, &window->tail);
}

INLINE void slide_line(const Window *window, const Line *line, int kernel, int stride) {
  const WindowAxis *axis = &window->columns;
  const int64_t channels = window->channels;
  const int span = (WINDOW_PIXELS - 1) * stride + kernel;
  for (int64_t column = 0; column < axis->count; column += WINDOW_PIXELS) {
    const int64_t start = column * stride - axis->before;
    const uint32_t inside = (1U << clamp64(axis->size - start, 0, span)) - (1U << clamp64(-start, 0, span));
    const int64_t offset = line->offset + column * channels;
    const int64_t pixels = axis->count - column;
    int64_t at = 0;
    for (; inside == (1U << span) - 1 && pixels >= WINDOW_PIXELS && at + LANES <= channels; at += LANES) {
      Tile tile = {WINDOW_PIXELS, 1, offset + at, channels, at, LANES, WINDOW_PIXELS};
      slide_tile(window, line, kernel, stride, start, ~0U, tile);
    }
    for (; at + LANES <= channels; at += LANES) {
      Tile tile = {WINDOW_PIXELS, 1, offset + at, channels, at, LANES, pixels};
      slide_tile(window, line, kernel, stride, start, inside, tile);
    }
    if (at == channels) continue;
    Tile tile = {WINDOW_PIXELS, 1, offset + at, channels, at, (channels - at) % LANES, pixels};
    slide_tile(window, line, kernel, stride, start, inside, tile);
  }
}

#define SLIDE(kernel, stride)                                                                                          \
  static void slide_##kernel##_by_##stride(const Window *window, const Line *line) {                                   \
    slide_line(window, line, kernel, stride);                                                                          \
  }

SLIDE(3, 1)
SLIDE(3, 2)
SLIDE(5, 1)
SLIDE(5, 2)
SLIDE(7, 1)

static void convolve_line(const Window *window, const Line *line) {
  static void (*const sliders[MAX_SLIDING_KERNEL + 1][3])(const Window *, const Line *) = {
      [3] = {NULL, slide_3_by_1, slide_3_by_2}, [5] = {NULL, slide_5_by_1, slide_5_by_2}, [7] = {NULL, slide_7_by_1}};
  const WindowAxis *axis = &window->columns;
  bool is_small = axis->kernel <= MAX_SLIDING_KERNEL && axis->stride <= 2 && axis->dilation == 1;
  if (is_small && sliders[axis->kernel][axis->stride]) {
    sliders[axis->kernel][axis->stride](window, line);
  } else {
    window_line(OP_CONV, window, line);
  }
}

void KERNEL(window)(const Window *window, int64_t first_row, int64_t end_row) {
  const WindowAxis *down = &window->rows;
  const int64_t row_size = window->columns.size * window->channels;
  for (int64_t row = first_row; row < end_row; row++) {
    Line line = {.offset = row * window->columns.count * window->channels, .step = down->dilation * row_size};
    line.down = taps_of(down, row % down->count, window->counts_padding);
    line.x = window->x + (row / down->count * down->size + line.down.position) * row_size;
    if (window->op == OP_CONV) {
      line.weights = window->weights + line.down.first * window->columns.kernel * window->channels;
      convolve_line(window, &line);
    } else if (window->op == OP_MAX_POOL) {
      window_line(OP_MAX_POOL, window, &line);
    } else {
      window_line(OP_AVERAGE_POOL, window, &line);
    }
  }
}
