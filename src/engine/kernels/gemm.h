#pragma once

#include "engine/kernels/pointwise.h"

enum { MAX_TILE_ROWS = 8, WEIGHT_BLOCK_BYTES = 192 * 1024 };

// A part of one panel's depth that stays in the cache while all the rows pass over it.
typedef struct {
  const float *weights;
  int64_t first_run, first_step, depth; // where in a row of `a` it starts
  int64_t column, width;
  bool is_first, is_last;
  // The weights after it are fetched a little at each step, since a large model's come from main memory.
  uintptr_t ahead, ahead_step;
} Block;

typedef Vector Sums[MAX_TILE_ROWS][PANEL_VECTORS];

INLINE int64_t lanes_in(const Block *block, int vector, int vectors) {
  return vector + 1 < vectors ? LANES : block->width - (int64_t)vector * LANES;
}

INLINE void start_tile(Sums sums, const Gemm *gemm, const Block *block, const float *c, int rows, int vectors) {
  UNROLL for (int j = 0; j < vectors; j++) {
    int64_t part = lanes_in(block, j, vectors);
    Vector bias = gemm->bias ? load_part(gemm->bias + block->column + (int64_t)j * LANES, part) : splat(0);
    UNROLL for (int i = 0; i < rows; i++) sums[i][j] = bias;
  }
  if (block->is_first) return;
  UNROLL for (int i = 0; i < rows; i++) {
    UNROLL for (int j = 0; j < vectors; j++) sums[i][j] =
        load_part(c + i * gemm->c_stride + (int64_t)j * LANES, lanes_in(block, j, vectors));
  }
}

INLINE void finish_tile(Sums sums, const Gemm *gemm, const Block *block, int64_t offset, int rows, int vectors) {
  const Bounds bounds = bounds_of(block->is_last ? &gemm->activation : &(Activation){OP_NONE});
  const float *residual = block->is_last ? gemm->residual : NULL;
  const int64_t stride = gemm->c_stride;
  const int64_t last_part = lanes_in(block, vectors - 1, vectors);
  float *c = gemm->c;
  UNROLL for (int i = 0; i < rows; i++) {
    UNROLL for (int j = 0; j < vectors; j++) {
      int64_t at = offset + i * stride + (int64_t)j * LANES;
      int64_t part = j + 1 < vectors ? LANES : last_part;
      Vector sum = residual ? sums[i][j] + load_part(residual + at, part) : sums[i][j];
      store_part(c + at, clamp(sum, bounds.low, bounds.high), part);
    }
  }
}

INLINE void multiply_tile(const Gemm *gemm, Block *block, int64_t row, int rows, int vectors) {
  int64_t offset = row * gemm->c_stride + block->column;
  Sums sums;
  start_tile(sums, gemm, block, gemm->c + offset, rows, vectors);
  const float *a[MAX_TILE_ROWS];
  UNROLL for (int i = 0; i < rows; i++) a[i] =
      gemm->a + (gemm->row_starts ? gemm->row_starts[row + i] : (row + i) * gemm->a_stride);

  const float *weights = block->weights;
  const uintptr_t ahead_step = block->ahead_step;
  uintptr_t ahead = block->ahead;
  for (int64_t run = block->first_run, skipped = block->first_step, left = block->depth; left > 0; run++, skipped = 0) {
    int64_t at = gemm->run_starts[run] + skipped;
    int64_t end = at + min64(gemm->run_length - skipped, left);
    left -= end - at;
    do {
      Vector row_of_weights[PANEL_VECTORS];
      UNROLL for (int j = 0; j < vectors; j++, weights += LANES) row_of_weights[j] = load(weights);
      __builtin_prefetch((const void *)(ahead += ahead_step), 0, 2); // NOLINT(performance-no-int-to-ptr)
      UNROLL for (int i = 0; i < rows; i++) {
        Vector x = splat(a[i][at]);
        UNROLL for (int j = 0; j < vectors; j++) sums[i][j] = fused_multiply_add(x, row_of_weights[j], sums[i][j]);
      }
    } while (++at < end);
  }
  block->ahead = ahead;
  finish_tile(sums, gemm, block, offset, rows, vectors);
}

// Whole tiles, and then what is left in tiles of 4, 2 and 1 rows.
INLINE void multiply_rows(const Gemm *gemm, Block *block, int64_t row, int64_t end, int vectors) {
  const int tall = vectors == PANEL_VECTORS ? WIDE_TILE_ROWS : NARROW_TILE_ROWS;
  int64_t tiles = ceil_divide(end - row, tall);
  block->ahead = (uintptr_t)(block->weights + block->depth * vectors * LANES);
  block->ahead_step =
      tiles >= vectors && tiles > 1 ? (uintptr_t)ceil_divide(vectors * (int64_t)sizeof(Vector), tiles) : 0;
  for (; row + tall <= end; row += tall) multiply_tile(gemm, block, row, tall, vectors);
  UNROLL for (int rows = 4; rows > 0; rows /= 2) {
    if (rows >= tall || row + rows > end) continue;
    multiply_tile(gemm, block, row, rows, vectors);
    row += rows;
  }
}

static void multiply_block(const Gemm *gemm, Block *block, int64_t first_row, int64_t end_row) {
  int64_t vectors = ceil_divide(block->width, LANES);
  UNROLL for (int known = 1; known <= PANEL_VECTORS; known++) {
    if (vectors == known) multiply_rows(gemm, block, first_row, end_row, known);
  }
}

static void gemm_kernel(const Gemm *gemm, int64_t panel, int64_t first_row, int64_t end_row) {
  int64_t column = panel * gemm->panel_width;
  int64_t width = min64(gemm->panel_width, gemm->columns - column);
  int64_t padded_width = round_up(width, LANES);
  int64_t block_count = ceil_divide(gemm->depth * padded_width * (int64_t)sizeof(float), WEIGHT_BLOCK_BYTES);
  int64_t block_depth = block_count > 1 ? ceil_divide(gemm->depth, block_count) : gemm->depth;
  for (int64_t done = 0; done < gemm->depth; done += block_depth) {
    Block block = {.weights = gemm->weights + column * gemm->depth + done * padded_width,
                   .first_run = done ? done / gemm->run_length : 0,
                   .first_step = done ? done % gemm->run_length : 0,
                   .depth = min64(block_depth, gemm->depth - done),
                   .column = column,
                   .width = width,
                   .is_first = done == 0,
                   .is_last = done + block_depth >= gemm->depth};
    multiply_block(gemm, &block, first_row, end_row);
  }
  if (!is_applied_afterwards(&gemm->activation)) return;
  bool is_contiguous = width == gemm->c_stride;
  int64_t rows_at_once = is_contiguous ? end_row - first_row : 1;
  for (int64_t row = first_row; row < end_row; row += rows_at_once) {
    float *c = gemm->c + row * gemm->c_stride + column;
    unary_kernel(&gemm->activation, c, c, rows_at_once * width);
  }
}
