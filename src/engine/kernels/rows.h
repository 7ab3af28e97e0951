// Kernels that need a whole row's statistics.
#pragma once

#include "base/numbers.h"
#include "engine/kernels/functions.h"

enum { SUM_BLOCK = 128 }; // sums go in two levels, so that long ones keep their precision

INLINE float neutral_element(Op op) { return op == OP_ADD ? 0 : op == OP_MAX ? -INFINITY : INFINITY; }

INLINE Vector fill_rest(Vector x, int64_t count, float filler) {
  Integers lanes;
  for (int i = 0; i < LANES; i++) lanes[i] = i;
  return choose(lanes < (int32_t)count, x, splat(filler));
}

INLINE float combine_lanes(Op op, Vector x) {
  float lanes[LANES];
  store(lanes, x);
  UNROLL for (int half = LANES / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; i++) {
      float other = lanes[i + half];
      bool keeps_own = isnan(lanes[i]) || (op == OP_MAX ? lanes[i] > other : lanes[i] < other);
      lanes[i] = op == OP_ADD ? lanes[i] + other : keeps_own ? lanes[i] : other;
    }
  }
  return lanes[0];
}

// Combines x, or with `squares` the squares of x - center.
INLINE float combine_row(Op op, const float *x, int64_t count, bool squares, float center) {
  Vector total = splat(neutral_element(op));
  for (int64_t at = 0; at < count;) {
    Vector block = splat(neutral_element(op));
    for (int64_t end = min64(count, at + (int64_t)SUM_BLOCK * LANES); at < end; at += LANES) {
      bool is_whole = at + LANES <= end;
      Vector term = is_whole ? load(x + at) : load_part(x + at, end - at);
      if (squares) term = (term - center) * (term - center);
      block = apply_binary(op, block, is_whole ? term : fill_rest(term, end - at, neutral_element(op)));
    }
    total = apply_binary(op, total, block);
  }
  return combine_lanes(op, total);
}

INLINE void reduce_rows(Op op, float *y, const float *x, int64_t count, int64_t width, float scale) {
  if (width == 1) {
    *y = combine_row(op, x, count, false, 0) * scale;
    return;
  }
  for (int64_t first = 0; first < count; first += SUM_BLOCK) {
    int64_t end = min64(count, first + SUM_BLOCK);
    for (int64_t at = 0; at < width; at += LANES) {
      int64_t part = min64(LANES, width - at);
      Vector block = splat(neutral_element(op));
      for (int64_t row = first; row < end; row++)
        block = apply_binary(op, block, load_part(x + row * width + at, part));
      if (first) block = apply_binary(op, block, load_part(y + at, part));
      store_part(y + at, end == count ? block * scale : block, part);
    }
  }
}

static void reduce_kernel(Op op, float *y, const float *x, int64_t count, int64_t width, float scale) {
  switch (op) {
  case OP_MIN: reduce_rows(OP_MIN, y, x, count, width, scale); break;
  case OP_MAX: reduce_rows(OP_MAX, y, x, count, width, scale); break;
  default: reduce_rows(OP_ADD, y, x, count, width, scale);
  }
}

static void softmax_kernel(float *y, const float *x, int64_t count) {
  float largest = combine_row(OP_MAX, x, count, false, 0);
  for (int64_t at = 0; at < count; at += LANES) {
    int64_t part = min64(LANES, count - at);
    store_part(y + at, decay(smaller(splat(0), load_part(x + at, part) - largest)), part);
  }
  float scale = 1 / combine_row(OP_ADD, y, count, false, 0);
  for (int64_t i = 0; i < count; i++) y[i] *= scale;
}

static void normalize_kernel(const Normalization *normalization, float *y, const float *x, int64_t count) {
  float mean = normalization->is_uncentered ? 0 : combine_row(OP_ADD, x, count, false, 0) / (float)count;
  float factor = 1 / sqrtf(combine_row(OP_ADD, x, count, true, mean) / (float)count + normalization->epsilon);
  for (int64_t at = 0; at < count; at += LANES) {
    int64_t part = min64(LANES, count - at);
    Vector result = (load_part(x + at, part) - mean) * factor;
    if (normalization->scale) result *= load_part(normalization->scale + at, part);
    if (normalization->bias) result += load_part(normalization->bias + at, part);
    store_part(y + at, result, part);
  }
}
