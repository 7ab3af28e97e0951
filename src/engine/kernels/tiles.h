// What the kernels of layers share: a tile of sums in registers, and the way from there to memory.
#pragma once

#include "engine/kernels/functions.h"

enum { MAX_TILE_ROWS = 8, MAX_TILE_VECTORS = 4 };

typedef Vector Sums[MAX_TILE_ROWS][MAX_TILE_VECTORS];
typedef Integers CodeSums[MAX_TILE_ROWS][MAX_TILE_VECTORS];

// A tile and its place in the result. Its rows and vectors are constants in each caller.
typedef struct {
  int rows, vectors;
  int64_t offset, stride, channel;
  int64_t last_lanes; // of the last vector in each row
  int64_t kept_rows;  // the others lie past the result's edge
} Tile;

// NOLINTBEGIN(bugprone-macro-parentheses): i and j are names that are declared
#define EACH_SUM(tile, i, j)                                                                                           \
  UNROLL for (int i = 0; i < (tile).rows; i++) UNROLL for (int j = 0; j < (tile).vectors; j++)

// The pointer starts at the tile's corner, and moves down with the rows.
#define EACH_KEPT_ROW(tile, i, pointer)                                                                                \
  UNROLL for (int i = 0; i < (tile).rows;                                                                              \
              i++, (pointer) = concealed((pointer) + (tile).stride)) if (i < (tile).kept_rows)
// NOLINTEND(bugprone-macro-parentheses)

INLINE int64_t lanes_of(Tile tile, int vector) { return vector + 1 < tile.vectors ? LANES : tile.last_lanes; }

// From an array with an element of four bytes for each channel.
INLINE Vector load_channels(const void *numbers, Tile tile, int vector) {
  return load_part((const float *)numbers + tile.channel + vector * LANES, lanes_of(tile, vector));
}

INLINE void start_sums(Sums sums, Tile tile, const float *bias) {
  UNROLL for (int j = 0; j < tile.vectors; j++) {
    Vector start = bias ? load_channels(bias, tile, j) : splat(0);
    UNROLL for (int i = 0; i < tile.rows; i++) sums[i][j] = start;
  }
}

INLINE void add_to_sums(Sums sums, Tile tile, const float *terms) {
  terms += tile.offset;
  EACH_KEPT_ROW(tile, i, terms) {
    UNROLL for (int j = 0; j < tile.vectors; j++) sums[i][j] += load_part(terms + j * LANES, lanes_of(tile, j));
  }
}

INLINE void activate_sums(Sums sums, Tile tile, const Tail *tail) {
  if (tail->residual) add_to_sums(sums, tile, tail->residual);
  if (tail->slopes) {
    EACH_SUM(tile, i, j) sums[i][j] = combine(OP_PRELU, sums[i][j], load_channels(tail->slopes, tile, j));
  } else if (tail->has_hard_swish) {
    EACH_SUM(tile, i, j) sums[i][j] = hard_swish(sums[i][j]);
  }
}

INLINE void store_sums(Sums sums, Tile tile, const Tail *tail) {
  if (tail->low > -INFINITY) EACH_SUM(tile, i, j) sums[i][j] = larger(splat(tail->low), sums[i][j]);
  if (tail->high < INFINITY) EACH_SUM(tile, i, j) sums[i][j] = smaller(splat(tail->high), sums[i][j]);
  float *y = (float *)tail->y + tile.offset;
  EACH_KEPT_ROW(tile, i, y) {
    UNROLL for (int j = 0; j < tile.vectors; j++) store_part(y + j * LANES, sums[i][j], lanes_of(tile, j));
  }
}

// For sums that started from the bias.
INLINE void finish_sums(Sums sums, Tile tile, const Tail *tail) {
  activate_sums(sums, tile, tail);
  store_sums(sums, tile, tail);
}

// ---- Products

// A walk down the rows of a product's left operand.
typedef struct {
  int64_t row, line_start, position;
} RowCursor;

INLINE RowCursor seek_row(const Gemm *gemm, int64_t row) {
  return row ? (RowCursor){row, row / gemm->line_rows * gemm->line_stride, row % gemm->line_rows} : (RowCursor){0};
}

// Gives where each of the next rows starts.
INLINE void take_rows(const Gemm *gemm, RowCursor *cursor, int rows, size_t element_size, const void **starts) {
  const char *line = (const char *)gemm->a + cursor->line_start * (int64_t)element_size;
  cursor->row += rows;
  if (gemm->line_rows == 1) {
    UNROLL for (int i = 0; i < rows; i++) starts[i] = line + i * gemm->line_stride * (int64_t)element_size;
    cursor->line_start += rows * gemm->line_stride;
    return;
  }
  UNROLL for (int i = 0; i < rows; i++) {
    starts[i] = line + gemm->row_starts[cursor->position] * (int64_t)element_size;
    if (USUALLY(++cursor->position < gemm->line_rows)) continue;
    cursor->position = 0;
    cursor->line_start += gemm->line_stride;
    line += gemm->line_stride * (int64_t)element_size;
  }
}

// One panel of a product, or the part of its depth that stays in the cache while all the rows pass over it.
typedef struct {
  const void *weights;
  int64_t column, width;
  int64_t first_run, first_step, depth; // where in a row of `a` it starts
  bool is_first, is_last;
  // The weights after it are fetched a little at each step, since a large model's come from main memory.
  uintptr_t ahead, ahead_step;
} Block;

INLINE Tile tile_at(const Gemm *gemm, const Block *block, int64_t row, int rows, int vectors) {
  int64_t last_lanes = block->width - (vectors - 1) * LANES;
  return (Tile){rows, vectors, row * gemm->y_stride + block->column, gemm->y_stride, block->column, last_lanes, rows};
}

// Into the second-level cache. The address need not exist.
INLINE void fetch(uintptr_t address) {
  __builtin_prefetch((const void *)address, 0, 2); // NOLINT(performance-no-int-to-ptr)
}

// A wide tile has the time for two lines, so that even two tiles fetch the whole of the next block.
INLINE int lines_per_step(int vectors) { return vectors / 2; }

INLINE void fetch_ahead(uintptr_t *ahead, uintptr_t step, int vectors) {
  UNROLL for (int i = 0; i < lines_per_step(vectors); i++) fetch(*ahead += step);
}

typedef void TileProduct(const Gemm *gemm, Block *block, RowCursor *cursor, int rows, int vectors);

// Tiles as tall as the registers allow, and then what is left in tiles of 4, 2 and 1 rows.
INLINE void cover_rows(TileProduct *multiply, const Gemm *gemm, Block *block, int64_t first_row, int64_t end_row,
                       int vectors, int registers) {
  const int tall = registers / vectors < MAX_TILE_ROWS ? registers / vectors : MAX_TILE_ROWS;
  const uintptr_t step_bytes = (uintptr_t)vectors * sizeof(Vector);
  if (end_row - first_row > tall && lines_per_step(vectors)) {
    uintptr_t fetches = (uintptr_t)(ceil_divide(end_row - first_row, tall) * lines_per_step(vectors));
    block->ahead_step = (step_bytes + fetches - 1) / fetches;
    block->ahead = (uintptr_t)block->weights + (uintptr_t)(block->depth / gemm->packing) * step_bytes;
  } else {
    block->ahead = (uintptr_t)block->weights;
  }
  RowCursor cursor = seek_row(gemm, first_row);
  while (cursor.row + tall <= end_row) multiply(gemm, block, &cursor, tall, vectors);
  if (tall > 4 && cursor.row + 4 <= end_row) multiply(gemm, block, &cursor, 4, vectors);
  if (tall > 2 && cursor.row + 2 <= end_row) multiply(gemm, block, &cursor, 2, vectors);
  if (cursor.row < end_row) multiply(gemm, block, &cursor, 1, vectors);
}

// The same for a block of up to `most` vectors, whose number becomes a constant.
INLINE void cover_block(TileProduct *multiply, const Gemm *gemm, Block *block, int64_t first_row, int64_t end_row,
                        int most, int registers) {
  const int64_t vectors = ceil_divide(block->width, LANES);
  if (vectors == 1) cover_rows(multiply, gemm, block, first_row, end_row, 1, registers);
  if (vectors == 2) cover_rows(multiply, gemm, block, first_row, end_row, 2, registers);
  if (most > 2 && vectors == 3) cover_rows(multiply, gemm, block, first_row, end_row, 3, registers);
  if (most > 3 && vectors == 4) cover_rows(multiply, gemm, block, first_row, end_row, 4, registers);
}
