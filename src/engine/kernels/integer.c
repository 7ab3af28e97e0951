// Products and depthwise convolutions of bytes. Their sums are exact.
#include "engine/kernels/tiles.h"

INLINE void start_code_sums(CodeSums sums, Tile tile, const Tail *tail) {
  EACH_SUM(tile, i, j) sums[i][j] = (Integers)load_channels(tail->offsets, tile, j);
}

INLINE void finish_code_sums(CodeSums whole, Tile tile, const Tail *tail) {
  Sums sums;
  UNROLL for (int j = 0; j < tile.vectors; j++) {
    Vector factor = load_channels(tail->factors, tile, j);
    Vector bias = load_channels(tail->bias, tile, j);
    UNROLL for (int i = 0; i < tile.rows; i++) sums[i][j] = fused_multiply_add(to_floats(whole[i][j]), factor, bias);
  }
  activate_sums(sums, tile, tail);
  if (!tail->rounds) {
    store_sums(sums, tile, tail);
    return;
  }
  const Vector low = splat(tail->low);
  const Vector high = splat(tail->high);
  const Integers zero_point = splat_integer(tail->zero_point);
  uint8_t *y = (uint8_t *)tail->y + tile.offset;
  EACH_KEPT_ROW(tile, i, y) {
    UNROLL for (int j = 0; j < tile.vectors; j++) {
      Integers codes = (Integers)(smaller(larger(sums[i][j], low), high) + rounding_shift) + zero_point;
      store_bytes(y + j * LANES, codes, lanes_of(tile, j));
    }
  }
}

// ---- Products

INLINE Integers splat_word(const void *source) {
  int32_t word = 0;
  memcpy(&word, source, sizeof word);
  return splat_integer(word);
}

#if MULTIPLIES_PAIRS // of inputs that a step has widened to int16, and of weights that are widened as they are loaded

// Makes a step's quads two steps of pairs.
static inline void arrange_step(int32_t *quads, int64_t width) {
  typedef uint16_t Pairs __attribute__((vector_size(sizeof(Vector) / 2), aligned(1), may_alias));
  UnsignedShorts given[CODE_PANEL_VECTORS] = {0};
  UNROLL for (int j = 0; j < CODE_PANEL_VECTORS; j++) {
    if (j * LANES < width) given[j] = (UnsignedShorts)load(quads + j * LANES);
  }
  Pairs *first = (Pairs *)quads;
  Pairs *second = first + width / LANES;
  UNROLL for (int j = 0; j < CODE_PANEL_VECTORS; j++) {
    if (j * LANES >= width) break;
    first[j] = __builtin_shufflevector(given[j], given[j], EVEN_LANES);
    second[j] = __builtin_shufflevector(given[j], given[j], ODD_LANES);
  }
}

INLINE void multiply_pairs(const Gemm *gemm, Block *block, RowCursor *cursor, int rows, int vectors,
                           bool has_zero_point) {
  const Tile tile = tile_at(gemm, block, cursor->row, rows, vectors);
  const void *a[MAX_TILE_ROWS];
  take_rows(gemm, cursor, rows, sizeof(int16_t), a);
  CodeSums sums;
  start_code_sums(sums, tile, &gemm->tail);

  const int16_t *weights = block->weights;
  const int32_t *zero_point = gemm->weight_zero_point;
  const int steps = rows > 2 ? 1 : QUADS / PAIRS; // at a time
  int64_t run = 0;
  do {
    int64_t at = gemm->run_starts[run];
    const int64_t end = at + ((gemm->run_length + QUADS - 1) & -QUADS);
    do {
      UNROLL for (int step = 0; step < steps; step++, at += PAIRS) {
        Integers row[MAX_TILE_VECTORS];
        UNROLL for (int j = 0; j < vectors; j++, weights += LANES) {
          row[j] = load_pairs(weights);
          if (has_zero_point) row[j] = (Integers)((Shorts)row[j] - (Shorts)splat_word(zero_point));
        }
        if (has_zero_point) zero_point++;
        EACH_SUM(tile, i, j) sums[i][j] = add_pairs(sums[i][j], splat_word((const int16_t *)a[i] + at), row[j]);
      }
    } while (at < end);
  } while (++run < gemm->run_count);
  finish_code_sums(sums, tile, &gemm->tail);
}

INLINE void multiply_centered(const Gemm *gemm, Block *block, RowCursor *cursor, int rows, int vectors) {
  multiply_pairs(gemm, block, cursor, rows, vectors, false);
}

INLINE void multiply_uncentered(const Gemm *gemm, Block *block, RowCursor *cursor, int rows, int vectors) {
  multiply_pairs(gemm, block, cursor, rows, vectors, true);
}

INLINE void multiply_block(const Gemm *gemm, Block *block, int64_t first_row, int64_t end_row) {
  if (gemm->weight_zero_point) {
    cover_block(multiply_uncentered, gemm, block, first_row, end_row, CODE_PANEL_VECTORS, CODE_SUM_REGISTERS);
  } else {
    cover_block(multiply_centered, gemm, block, first_row, end_row, CODE_PANEL_VECTORS, CODE_SUM_REGISTERS);
  }
}

#else

static inline void arrange_step(int32_t *quads, int64_t width) {}

// From memory, or the compiler would flip each quad before it is spread, which takes more instructions.
INLINE Integers opaque_splat(uint32_t word) {
  return (Integers)load(concealed(&(Integers[]){splat_integer((int32_t)word)}));
}

INLINE Integers splat_quad(const void *row, int64_t at, Integers flips) {
  return splat_word((const char *)row + at) ^ flips;
}

// The weights' zero point meets each row once, whatever the column.
INLINE void subtract_zero_point(CodeSums sums, Tile tile, const Gemm *gemm, const void **a, Integers flips) {
  Integers totals[MAX_TILE_ROWS] = {0};
  const int32_t *zero_point = gemm->weight_zero_point;
  for (int64_t run = 0; run < gemm->run_count; run++) {
    for (int64_t at = gemm->run_starts[run], end = at + gemm->run_length; at < end; at += QUADS) {
      Integers weights = splat_integer(*zero_point++);
      UNROLL for (int i = 0; i < tile.rows; i++) totals[i] = add_quads(totals[i], splat_quad(a[i], at, flips), weights);
    }
  }
  EACH_SUM(tile, i, j) sums[i][j] = (Integers)((Naturals)sums[i][j] - (Naturals)totals[i]);
}

INLINE void multiply_quads(const Gemm *gemm, Block *block, RowCursor *cursor, int rows, int vectors) {
  const Tile tile = tile_at(gemm, block, cursor->row, rows, vectors);
  const Integers flips = opaque_splat(gemm->flips);
  const void *a[MAX_TILE_ROWS];
  take_rows(gemm, cursor, rows, 1, a);
  CodeSums sums;
  start_code_sums(sums, tile, &gemm->tail);
  if (gemm->weight_zero_point) subtract_zero_point(sums, tile, gemm, a, flips);

  const int32_t *weights = block->weights;
  const uintptr_t ahead_step = block->ahead_step;
  uintptr_t ahead = block->ahead;
  for (int64_t run = 0; run < gemm->run_count; run++) {
    int64_t at = gemm->run_starts[run];
    int64_t end = at + gemm->run_length;
    do {
      Integers row[MAX_TILE_VECTORS];
      UNROLL for (int j = 0; j < vectors; j++, weights += LANES) row[j] = (Integers)load(weights);
      if (rows > 1) fetch_ahead(&ahead, ahead_step, vectors);
      UNROLL for (int i = 0; i < rows; i++) {
        Integers x = splat_quad(a[i], at, flips);
        UNROLL for (int j = 0; j < vectors; j++) sums[i][j] = add_quads(sums[i][j], x, row[j]);
      }
    } while ((at += QUADS) < end);
  }
  block->ahead = ahead;
  finish_code_sums(sums, tile, &gemm->tail);
}

INLINE void multiply_block(const Gemm *gemm, Block *block, int64_t first_row, int64_t end_row) {
  cover_block(multiply_quads, gemm, block, first_row, end_row, CODE_PANEL_VECTORS, CODE_SUM_REGISTERS);
}

#endif

void KERNEL(code_gemm)(const Gemm *gemm, int64_t panel, int64_t first_row, int64_t end_row) {
  int64_t column = panel * gemm->panel_width;
  Block block = {(const char *)gemm->weights + column * gemm->depth, column,
                 min64(gemm->panel_width, gemm->columns - column), .depth = gemm->depth};
  multiply_block(gemm, &block, first_row, end_row);
}

void KERNEL(finish_code_panel)(int32_t *panel, int32_t *sums, int64_t steps, int64_t width, uint32_t flips) {
  const int64_t stride = round_up(width, LANES);
  for (int64_t column = 0; column < width; column += LANES) {
    Integers total = {0};
    for (int32_t *quads = panel + column; quads < panel + steps * stride; quads += stride) {
      Integers weights = (Integers)load(quads) ^ (int32_t)flips;
      store(quads, (Vector)weights);
      total = add_quads(total, splat_integer(0x01010101), weights);
    }
    store_part(sums + column, (Vector)total, min64(LANES, width - column));
  }
  for (int64_t step = 0; step < steps; step++) arrange_step(panel + step * stride, stride);
}

// ---- Depthwise convolution

INLINE void weave_vector(int32_t *quads, const uint8_t *const rows[QUADS], int64_t at, Integers flips) {
  Integers vectors[QUADS];
  UNROLL for (int i = 0; i < QUADS; i++) vectors[i] = (Integers)load(rows[i] + at) ^ flips;
  weave_bytes(vectors);
  UNROLL for (int i = 0; i < QUADS; i++) store(quads + at + i * LANES, (Vector)vectors[i]);
}

static void weave_rows(int32_t *quads, const uint8_t *const rows[QUADS], int64_t count, uint32_t flips) {
  const int64_t whole = sizeof(Vector);
  const uint8_t *const starts[] = {rows[0], rows[1], rows[2], rows[3]};
  const Integers flipper = splat_integer((int32_t)flips);
  if (count >= whole) {
    for (int64_t at = 0; at < count; at += whole) weave_vector(quads, starts, min64(at, count - whole), flipper);
    return;
  }
  for (int64_t at = 0; at < count; at += LANES) {
    int64_t lanes = min64(LANES, count - at);
    Naturals woven = {0};
    UNROLL for (int i = 0; i < QUADS; i++) woven |= (Naturals)load_bytes(starts[i] + at, lanes) << 8 * i;
    store_part(quads + at, (Vector)(woven ^ flips), lanes);
  }
}

static void weave_window(const CodeWindow *window, int64_t image, int64_t row) {
  const WindowAxis *down = &window->rows;
  const int64_t row_size = window->columns.size * window->channels;
  int32_t *quads = window->quads + window->columns.before * window->channels;
  for (int64_t tap = 0; tap < down->kernel; tap += QUADS, quads += window->quad_stride) {
    const uint8_t *rows[QUADS];
    for (int i = 0; i < QUADS; i++) {
      int64_t source = row * down->stride - down->before + (tap + i) * down->dilation;
      bool exists = tap + i < down->kernel && source >= 0 && source < down->size;
      rows[i] = exists ? window->x + (image * down->size + source) * row_size : window->blank_row;
    }
    weave_rows(quads, rows, row_size, window->flips);
  }
}

// The padding at the sides, and what a tile reads past it.
static void fill_margins(const CodeWindow *window) {
  const int32_t blank = (int32_t)(window->blank_row[0] * 0x01010101U ^ window->flips);
  const int64_t first = window->columns.before * window->channels;
  const int64_t end = first + window->columns.size * window->channels;
  const int64_t stride = window->quad_stride;
  int32_t *quads = window->quads;
  for (int64_t tap = 0; tap < window->rows.kernel; tap += QUADS, quads += stride) {
    for (int64_t i = 0; i < first; i++) quads[i] = blank;
    for (int64_t i = end; i < stride; i++) quads[i] = blank;
  }
}

INLINE void sum_taps(const CodeWindow *window, const int32_t *quads, int64_t pixel_step, Tile tile) {
  CodeSums sums;
  start_code_sums(sums, tile, &window->tail);
  const int64_t weight_stride = round_up(tile.stride, LANES);
  const int32_t *weights = window->weights + tile.channel;
  for (int64_t tap = 0; tap < window->tap_count; tap++, weights += weight_stride) {
    const int32_t *x = quads + window->tap_starts[tap] + tile.channel;
    Integers weight = (Integers)load(weights);
    UNROLL for (int i = 0; i < tile.rows; i++, x = concealed(x + pixel_step)) {
      sums[i][0] = add_quads(sums[i][0], (Integers)load(x), weight);
    }
  }
  finish_code_sums(sums, tile, &window->tail);
}

INLINE void sum_pixels(const CodeWindow *window, int64_t pixel, int64_t offset, int rows, int64_t kept_rows) {
  const int64_t channels = window->channels * window->merged_pixels;
  const int64_t pixel_step = channels * window->columns.stride;
  const int32_t *quads = window->quads + pixel * pixel_step;
  int64_t channel = 0;
  for (; channel + LANES <= channels; channel += LANES)
    sum_taps(window, quads, pixel_step, (Tile){rows, 1, offset + channel, channels, channel, LANES, kept_rows});
  if (channel == channels) return;
  sum_taps(window, quads, pixel_step,
           (Tile){rows, 1, offset + channel, channels, channel, channels - channel, kept_rows});
}

void KERNEL(code_window)(const CodeWindow *window, int64_t first_row, int64_t end_row) {
  const int64_t pixels = window->columns.count / window->merged_pixels;
  const int64_t channels = window->channels * window->merged_pixels;
  fill_margins(window);
  for (int64_t row = first_row; row < end_row; row++) {
    weave_window(window, row / window->rows.count, row % window->rows.count);
    for (int64_t pixel = 0; pixel < pixels;) {
      int64_t offset = (row * pixels + pixel) * channels;
      if (pixels - pixel > WINDOW_PIXELS / 2) {
        sum_pixels(window, pixel, offset, WINDOW_PIXELS, pixels - pixel);
        pixel += WINDOW_PIXELS;
      } else if (pixels - pixel > 1) {
        sum_pixels(window, pixel, offset, WINDOW_PIXELS / 2, pixels - pixel);
        pixel += WINDOW_PIXELS / 2;
      } else {
        sum_pixels(window, pixel++, offset, 1, 1);
      }
    }
  }
}
