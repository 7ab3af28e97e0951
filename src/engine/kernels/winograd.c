// The transforms of Winograd's convolution, one axis at a time. The points lie in the order 0, each p and -p, infinity.
#include "engine/kernels/tiles.h"

// Multiplies a polynomial in the shift by (shift^2 - point^2).
INLINE void remove_point(Vector *x, int count, float point) {
  UNROLL for (int i = 0; i + 2 < count; i++) x[i] = fused_multiply_add(x[i], splat(-point * point), x[i + 2]);
}

// Each point's value has all the others removed. The compiler shares the steps that the points have in common.
INLINE void evaluate(int points, Vector *values, const Vector *x) {
  const int pairs = (points - 2) / 2;
  values[0] = x[0];
  UNROLL for (int own = 0; points > 1 && own <= pairs; own++) {
    Vector rest[MAX_POINTS];
    UNROLL for (int i = 0; i < points; i++) rest[i] = x[i];
    UNROLL for (int other = 0; other < pairs; other++) {
      if (other != own) remove_point(rest, points, winograd_point(points, other));
    }
    if (own == pairs) {
      values[0] = rest[0];
      values[points - 1] = rest[1];
    } else {
      values[2 * own + 1] = fused_multiply_add(rest[1], splat(winograd_point(points, own)), rest[2]);
      values[2 * own + 2] = fused_multiply_add(rest[1], splat(-winograd_point(points, own)), rest[2]);
    }
  }
}

// Filters of two taps give one more than the others can, and have their own copy of the code.
INLINE int most_results(int points, bool has_two_taps) { return points > 1 ? points - 2 + has_two_taps : 1; }

// The point at infinity goes to the last of the `count` results that are wanted.
INLINE void interpolate(int points, int most, Vector *y, const Vector *values, int64_t count) {
  y[0] = values[0];
  UNROLL for (int pair = 0; pair < (points - 2) / 2; pair++) {
    const Vector sides[] = {values[2 * pair + 1] + values[2 * pair + 2], values[2 * pair + 1] - values[2 * pair + 2]};
    float power = 1;
    UNROLL for (int i = 0; i < most; i++) {
      if (i > 0) power *= winograd_point(points, pair);
      if (pair == 0 && i > 0) {
        y[i] = sides[i % 2] * power;
      } else {
        y[i] = power == 1 ? sides[i % 2] + y[i] : fused_multiply_add(sides[i % 2], splat(power), y[i]);
      }
    }
  }
  UNROLL for (int i = 1; i < most; i++) {
    if (i == count - 1) y[i] += values[points - 1];
  }
}

#define FOR_POINTS(points, function, ...)                                                                              \
  switch (points) {                                                                                                    \
  case 1: function(1, __VA_ARGS__); break;                                                                             \
  case 4: function(4, __VA_ARGS__); break;                                                                             \
  case 6: function(6, __VA_ARGS__); break;                                                                             \
  default: function(8, __VA_ARGS__);                                                                                   \
  }

typedef Vector Square[MAX_POINTS][MAX_POINTS];

// One vector of channels of one tile. The corner is that of its results.
typedef struct {
  int64_t row, column, channel, lanes;
} Corner;

INLINE int64_t tile_size(const WindowAxis *axis, int points) { return points - axis->kernel + 1; }

static Corner corner_of(const Winograd *winograd, int64_t tile) {
  return (Corner){tile / winograd->tiles_across * tile_size(&winograd->rows, winograd->points[0]),
                  tile % winograd->tiles_across * tile_size(&winograd->columns, winograd->points[1])};
}

// ---- From the image to the points

INLINE void evaluate_across(int points, Square square, const Winograd *winograd, Corner corner) {
  const int64_t channels = winograd->channels;
  const int64_t width = winograd->columns.size;
  const int64_t left = corner.column - winograd->columns.before;
  for (int64_t i = 0, row = corner.row - winograd->rows.before; i < winograd->points[0]; i++, row++) {
    const uint64_t existing = row >= 0 && row < winograd->rows.size ? (uint64_t)width : 0;
    const float *at = winograd->x + ((row * width + left) * channels + corner.channel);
    Vector x[MAX_POINTS];
    Vector values[MAX_POINTS];
    UNROLL for (int j = 0; j < points; j++, at = concealed(at + channels)) {
      x[j] = (uint64_t)(left + j) < existing ? load_part(at, corner.lanes) : splat(0);
    }
    evaluate(points, values, x);
    UNROLL for (int j = 0; j < points; j++) square[j][i] = values[j];
  }
}

INLINE void evaluate_down(int points, Square square, int across, float *y, int64_t stride, int64_t lanes) {
  for (int j = 0; j < across; j++, y += stride) {
    Vector values[MAX_POINTS];
    evaluate(points, values, square[j]);
    float *at = y;
    UNROLL for (int i = 0; i < points; i++, at = concealed(at + across * stride)) store_part(at, values[i], lanes);
  }
}

void KERNEL(evaluate_tiles)(const Winograd *winograd, float *values, int64_t stride, int64_t first, int64_t end) {
  for (int64_t tile = first; tile < end; tile++, values += winograd->channels) {
    for (Corner corner = corner_of(winograd, tile); corner.channel < winograd->channels; corner.channel += LANES) {
      corner.lanes = min64(LANES, winograd->channels - corner.channel);
      Square square;
      FOR_POINTS(winograd->points[1], evaluate_across, square, winograd, corner)
      FOR_POINTS(winograd->points[0], evaluate_down, square, winograd->points[1], values + corner.channel, stride,
                 corner.lanes)
    }
  }
}

// ---- And back

INLINE void interpolate_down(int points, bool has_two_taps, Square square, const Winograd *winograd,
                             const float *source, int64_t stride, int64_t lanes) {
  const int most = most_results(points, has_two_taps);
  const int across = winograd->points[1];
  const int64_t count = tile_size(&winograd->rows, points);
  for (int j = 0; j < across; j++, source += stride) {
    Vector values[MAX_POINTS];
    Vector y[MAX_POINTS];
    const float *at = source;
    UNROLL for (int i = 0; i < points; i++, at = concealed(at + across * stride)) values[i] = load_part(at, lanes);
    interpolate(points, most, y, values, count);
    UNROLL for (int i = 0; i < most; i++) square[i][j] = y[i];
  }
}

INLINE void interpolate_across(int points, bool has_two_taps, Square square, const Winograd *winograd, Corner corner) {
  const int64_t width = winograd->columns.count;
  const int64_t count = tile_size(&winograd->columns, points);
  const int64_t rows = min64(tile_size(&winograd->rows, winograd->points[0]), winograd->rows.count - corner.row);
  Tile tile = {.rows = most_results(points, has_two_taps),
               .vectors = 1,
               .offset = (corner.row * width + corner.column) * winograd->filters + corner.channel,
               .stride = winograd->filters,
               .channel = corner.channel,
               .last_lanes = corner.lanes,
               .kept_rows = min64(count, width - corner.column)};
  for (int64_t row = 0; row < rows; row++, tile.offset += width * tile.stride) {
    Vector y[MAX_POINTS];
    interpolate(points, tile.rows, y, square[row], count);
    Sums sums;
    start_sums(sums, tile, winograd->tail.bias);
    EACH_SUM(tile, i, j) sums[i][j] += y[i];
    finish_sums(sums, tile, &winograd->tail);
  }
}

void KERNEL(interpolate_tiles)(const Winograd *winograd, float *values, int64_t stride, int64_t first, int64_t end) {
  for (int64_t tile = first; tile < end; tile++, values += winograd->filters) {
    for (Corner corner = corner_of(winograd, tile); corner.channel < winograd->filters; corner.channel += LANES) {
      corner.lanes = min64(LANES, winograd->filters - corner.channel);
      Square square;
      const float *source = values + corner.channel;
      if (winograd->rows.kernel == 2) {
        FOR_POINTS(winograd->points[0], interpolate_down, true, square, winograd, source, stride, corner.lanes)
      } else {
        FOR_POINTS(winograd->points[0], interpolate_down, false, square, winograd, source, stride, corner.lanes)
      }
      if (winograd->columns.kernel == 2) {
        FOR_POINTS(winograd->points[1], interpolate_across, true, square, winograd, corner)
      } else {
        FOR_POINTS(winograd->points[1], interpolate_across, false, square, winograd, corner)
      }
    }
  }
}

// ---- The filter, once

INLINE void apply_matrix(int points, float *y, int64_t y_stride, const float *x, int64_t x_stride,
                         const float matrix[MAX_POINTS][MAX_POINTS], int taps) {
  Vector sums[MAX_POINTS] = {0};
  for (int tap = 0; tap < taps; tap++) {
    Vector weight = load(x + tap * x_stride);
    UNROLL for (int i = 0; i < points; i++) sums[i] = fused_multiply_add(weight, splat(matrix[i][tap]), sums[i]);
  }
  UNROLL for (int i = 0; i < points; i++) store(y + i * y_stride, sums[i]);
}

void KERNEL(evaluate_filter)(const FilterTransform *transform, float *y, int64_t stride, const float *x,
                             int64_t count) {
  const int *points = transform->points;
  const int *kernel = transform->kernel;
  for (int64_t at = 0; at < count; at += LANES) {
    float square[MAX_POINTS][MAX_POINTS * LANES];
    for (int i = 0; i < kernel[0]; i++) {
      FOR_POINTS(points[1], apply_matrix, square[i], LANES, x + i * kernel[1] * count + at, count,
                 transform->matrices[1], kernel[1])
    }
    for (int j = 0; j < points[1]; j++) {
      FOR_POINTS(points[0], apply_matrix, y + j * stride + at, points[1] * stride, (float *)square + j * LANES,
                 MAX_POINTS * LANES, transform->matrices[0], kernel[0])
    }
  }
}
