// Kernels that need a whole row's statistics. Rows go in blocks, whose lanes are combined together.
#include "engine/kernels/functions.h"

enum {
  SUM_BLOCK = 128, // sums go in two levels, so that long ones keep their precision
  BLOCK_FLOATS = 4096,
  CHAINS = 4,
};

// All but the first two depend on a number for the row, its center.
typedef enum {
  ELEMENTS,
  ONLY_NUMBERS, // NaN counts as infinity
  SQUARES,
  DECAYS,
  POSITIONS, // of the elements that are the center; the others give the neutral element
} Terms;

INLINE float neutral_element(Op op) {
  return op == OP_ADD ? 0 : op == OP_MUL ? 1 : op == OP_MIN ? INFINITY : -INFINITY;
}

INLINE int64_t rows_in_block(const Rows *rows) { return clamp64(BLOCK_FLOATS / rows->length, 1, LANES); }

// Decays are also stored.
INLINE Vector term_at(Op op, Terms terms, float *y, const float *x, int64_t at, int64_t lanes, float center) {
  Vector term = load_part(x + at, lanes);
  if (terms == SQUARES) term = (term - center) * (term - center);
  if (terms == ONLY_NUMBERS) term = smaller(term, splat(INFINITY));
  if (terms == POSITIONS) {
    Integers is_center = (term == center) | (is_nan(term) & is_nan(splat(center)));
    term = choose(is_center, to_floats(lane_numbers() + (int32_t)at), splat(neutral_element(op)));
  }
  if (terms == DECAYS) {
    term = decay(term - center);
    store_part(y + at, term, lanes);
  }
  return lanes == LANES ? term : choose(lane_numbers() < (int32_t)lanes, term, splat(neutral_element(op)));
}

INLINE Vector combine_row(Op op, Terms terms, float *y, const float *x, int64_t length, float center) {
  Vector total = splat(neutral_element(op));
  int64_t at = 0;
  while (at + CHAINS * LANES <= length) {
    Vector block = splat(neutral_element(op));
    for (int64_t end = min64(length, at + SUM_BLOCK * LANES); at + CHAINS * LANES <= end; at += CHAINS * LANES) {
      Vector parts[CHAINS];
      UNROLL for (int i = 0; i < CHAINS; i++) parts[i] = term_at(op, terms, y, x, at + i * LANES, LANES, center);
      block = combine(op, block, combine(op, combine(op, parts[0], parts[1]), combine(op, parts[2], parts[3])));
    }
    total = combine(op, total, block);
  }
  for (; at + LANES <= length; at += LANES) total = combine(op, total, term_at(op, terms, y, x, at, LANES, center));
  return at < length ? combine(op, total, term_at(op, terms, y, x, at, length - at, center)) : total;
}

// A row for each lane, side by side, since a short one is mostly the start and the end of a loop.
INLINE Vector combine_short_rows(Op op, Terms terms, float *y, const float *x, int64_t length, const float *centers) {
  Vector totals[LANES];
  UNROLL for (int row = 0; row < LANES; row++) totals[row] = splat(neutral_element(op));
  for (int64_t at = 0; at < length; at += LANES) {
    const int64_t lanes = min64(LANES, length - at);
    UNROLL for (int row = 0; row < LANES; row++) {
      Vector term = term_at(op, terms, terms == DECAYS ? y + row * length : NULL, x + row * length, at, lanes,
                            centers ? centers[row] : 0);
      totals[row] = combine(op, totals[row], term);
    }
  }
  combine_lanes(op, totals, LANES);
  return totals[0];
}

INLINE Vector combine_rows(Op op, Terms terms, float *y, const float *x, int64_t count, int64_t length,
                           const float *centers) {
  if (count == LANES && length < CHAINS * LANES) return combine_short_rows(op, terms, y, x, length, centers);
  Vector totals[LANES];
  for (int64_t row = 0; row < count; row++) {
    totals[row] = combine_row(op, terms, terms == DECAYS ? y + row * length : NULL, x + row * length, length,
                              centers ? centers[row] : 0);
  }
  for (int64_t row = count; row < LANES; row++) totals[row] = splat(1);
  combine_lanes(op, totals, LANES);
  return totals[0];
}

static Vector sum_rows(const float *x, int64_t count, int64_t length) {
  return combine_rows(OP_ADD, ELEMENTS, NULL, x, count, length, NULL);
}

// y = (x - center) * factor * scale + bias
INLINE void rescale_vector(const Rows *rows, float *y, const float *x, int64_t at, int64_t lanes, float center,
                           float factor) {
  Vector result = (load_part(x + at, lanes) - center) * factor;
  if (rows->scale) result *= load_part(rows->scale + at, lanes);
  if (rows->bias) result += load_part(rows->bias + at, lanes);
  store_part(y + at, result, lanes);
}

static void rescale_rows(const Rows *shared, float *y, const float *x, int64_t count, Vector centers, Vector factors) {
  const Rows rows = *shared; // no store can alias it
  for (int64_t row = 0; row < count; row++, x += rows.length, y += rows.length) {
    int64_t at = 0;
    for (; at + LANES <= rows.length; at += LANES) rescale_vector(&rows, y, x, at, LANES, centers[row], factors[row]);
    if (at < rows.length) rescale_vector(&rows, y, x, at, rows.length - at, centers[row], factors[row]);
  }
}

void KERNEL(softmax)(const Rows *rows, float *y, const float *x, int64_t count) {
  const int64_t block = rows_in_block(rows);
  for (; count > 0; count -= block, x += block * rows->length, y += block * rows->length) {
    const int64_t some = min64(block, count);
    float largest[LANES];
    store(largest, combine_rows(OP_MAX_POOL, ELEMENTS, NULL, x, some, rows->length, NULL));
    Vector sums = combine_rows(OP_ADD, DECAYS, y, x, some, rows->length, largest);
    if (rows->op == OP_SOFTMAX) {
      rescale_rows(rows, y, y, some, splat(0), 1 / sums);
    } else { // in two steps, since the sum of the centers would round away the smaller
      rescale_rows(rows, y, x, some, load(largest), splat(1));
      rescale_rows(rows, y, y, some, logarithm(sums), splat(1));
    }
  }
}

void KERNEL(normalize)(const Rows *rows, float *y, const float *x, int64_t count) {
  const int64_t block = rows_in_block(rows);
  for (; count > 0; count -= block, x += block * rows->length, y += block * rows->length) {
    const int64_t some = min64(block, count);
    float means[LANES];
    store(means, rows->is_uncentered ? splat(0) : sum_rows(x, some, rows->length) / (float)rows->length);
    Vector variances = combine_rows(OP_ADD, SQUARES, NULL, x, some, rows->length, means) / (float)rows->length;
    rescale_rows(rows, y, x, some, load(means), 1 / square_root(variances + rows->epsilon));
  }
}

// ---- Reductions

INLINE void reduce_columns(Op op, const Rows *rows, float *y, const float *x) {
  const int64_t width = rows->inner;
  for (int64_t first = 0; first < rows->length; first += SUM_BLOCK) {
    const int64_t end = min64(rows->length, first + SUM_BLOCK);
    for (int64_t at = 0; at < width; at += LANES) {
      const int64_t lanes = min64(LANES, width - at);
      Vector even = splat(neutral_element(op));
      Vector odd = even;
      int64_t row = first;
      for (; row + 1 < end; row += 2) {
        even = combine(op, even, load_part(x + row * width + at, lanes));
        odd = combine(op, odd, load_part(x + (row + 1) * width + at, lanes));
      }
      if (row < end) even = combine(op, even, load_part(x + row * width + at, lanes));
      Vector block = combine(op, even, odd);
      if (first) block = combine(op, block, load_part(y + at, lanes));
      store_part(y + at, end == rows->length ? block * rows->factor : block, lanes);
    }
  }
}

INLINE void reduce_by(Op op, const Rows *rows, float *y, const float *x, int64_t count) {
  if (rows->inner > 1) {
    for (int64_t i = 0; i < count; i++)
      reduce_columns(op, rows, y + i * rows->inner, x + i * rows->length * rows->inner);
    return;
  }
  for (int64_t row = 0; row < count; row += LANES) {
    const int64_t some = min64(LANES, count - row);
    Vector results = combine_rows(op, ELEMENTS, NULL, x + row * rows->length, some, rows->length, NULL);
    store_part(y + row, results * rows->factor, some);
  }
}

void KERNEL(reduce)(const Rows *rows, float *y, const float *x, int64_t count) {
  switch (rows->op) {
  case OP_MIN: reduce_by(OP_MIN, rows, y, x, count); break;
  case OP_MAX: reduce_by(OP_MAX, rows, y, x, count); break;
  case OP_MUL: reduce_by(OP_MUL, rows, y, x, count); break;
  default: reduce_by(OP_ADD, rows, y, x, count);
  }
}

// ---- Positions of extremes. NaN is larger than any number.

static void find_in_rows(const Rows *rows, float *y, const float *x, int64_t count) {
  const int64_t length = rows->length;
  float extremes[LANES];
  store(extremes, rows->op == OP_MAX ? combine_rows(OP_MAX, ELEMENTS, NULL, x, count, length, NULL)
                                     : combine_rows(OP_MIN, ONLY_NUMBERS, NULL, x, count, length, NULL));
  Vector found = rows->prefers_last ? combine_rows(OP_MAX_POOL, POSITIONS, NULL, x, count, length, extremes)
                                    : combine_rows(OP_MIN, POSITIONS, NULL, x, count, length, extremes);
  store_part(y, choose(absolute(found) < INFINITY, found, splat(rows->prefers_last ? (float)(length - 1) : 0)), count);
}

// Integers in the order of the floats.
INLINE Integers order_of(Vector x) {
  Integers size = (Integers)absolute(x);
  return (Integers)choose(is_nan(x), (Vector)splat_integer(INT32_MAX), choose(x < 0, (Vector)-size, (Vector)size));
}

static void find_in_columns(const Rows *rows, float *y, const float *x) {
  const int32_t flip = rows->op == OP_MAX ? 0 : ~0;
  for (int64_t at = 0; at < rows->inner; at += LANES) {
    const int64_t lanes = min64(LANES, rows->inner - at);
    Integers best = order_of(load_part(x + at, lanes)) ^ flip;
    Vector found = splat(0);
    for (int64_t row = 1; row < rows->length; row++) {
      Integers order = order_of(load_part(x + row * rows->inner + at, lanes)) ^ flip;
      Integers wins = rows->prefers_last ? order >= best : order > best;
      best = (Integers)choose(wins, (Vector)order, (Vector)best);
      found = choose(wins, splat((float)row), found);
    }
    store_part(y + at, found, lanes);
  }
}

void KERNEL(find_extremes)(const Rows *rows, float *y, const float *x, int64_t count) {
  const int64_t block = rows->inner > 1 ? 1 : rows_in_block(rows);
  for (; count > 0; count -= block, x += block * rows->length * rows->inner, y += block * rows->inner)
    rows->inner > 1 ? find_in_columns(rows, y, x) : find_in_rows(rows, y, x, min64(block, count));
}
