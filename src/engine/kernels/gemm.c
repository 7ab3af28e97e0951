// Products of floats with packed weights.
#include "engine/kernels/tiles.h"

enum { WEIGHT_BLOCK_BYTES = 192 * 1024 };

INLINE void load_weights(Vector *row, const float **weights, int vectors) {
  UNROLL for (int j = 0; j < vectors; j++, *weights += LANES) row[j] = load(*weights);
}

INLINE void add_products(Vector *sums, Vector x, const Vector *weights, int vectors) {
  UNROLL for (int j = 0; j < vectors; j++) sums[j] = fused_multiply_add(x, weights[j], sums[j]);
}

INLINE void multiply_singles(const Gemm *gemm, Block *block, RowCursor *cursor, int rows, int vectors) {
  const Tile tile = tile_at(gemm, block, cursor->row, rows, vectors);
  const void *a[MAX_TILE_ROWS];
  take_rows(gemm, cursor, rows, sizeof(float), a);
  Sums sums;
  start_sums(sums, tile, block->is_first ? gemm->tail.bias : NULL);

  const float *weights = block->weights;
  const uintptr_t ahead_step = block->ahead_step;
  uintptr_t ahead = block->ahead;
  for (int64_t run = block->first_run, skipped = block->first_step, left = block->depth; left > 0; run++, skipped = 0) {
    int64_t at = gemm->run_starts[run] + skipped;
    int64_t end = at + min64(gemm->run_length - skipped, left);
    left -= end - at;
    do {
      Vector row[MAX_TILE_VECTORS];
      load_weights(row, &weights, vectors);
      if (rows > 1) fetch_ahead(&ahead, ahead_step, vectors);
      UNROLL for (int i = 0; i < rows; i++) add_products(sums[i], splat(((const float *)a[i])[at]), row, vectors);
    } while (++at < end);
  }
  block->ahead = ahead;

  static const Tail nothing = {.low = -INFINITY, .high = INFINITY};
  const Tail *tail = block->is_last ? &gemm->tail : &nothing;
  if (!block->is_first) add_to_sums(sums, tile, gemm->tail.y);
  activate_sums(sums, tile, tail);
  store_sums(sums, tile, &(Tail){.low = tail->low, .high = tail->high, .y = gemm->tail.y});
}

// One row has too few sums to keep the processor busy, so the steps of depth take turns among several.
INLINE void multiply_row(const Gemm *gemm, const Block *block, int vectors) {
  const int turns = vectors <= 2 ? 4 : vectors == 3 ? 3 : 2;
  const Tile tile = tile_at(gemm, block, 0, 1, vectors);
  Sums sums;
  start_sums(sums, (Tile){turns, vectors}, NULL);
  start_sums(sums, tile, gemm->tail.bias);
  const float *weights = block->weights;
  for (int64_t run = 0; run < gemm->run_count; run++) {
    const float *a = (const float *)gemm->a + gemm->run_starts[run];
    Vector row[MAX_TILE_VECTORS];
    for (int64_t rounds = gemm->run_length / turns; rounds > 0; rounds--) {
      UNROLL for (int turn = 0; turn < turns; turn++) {
        load_weights(row, &weights, vectors);
        add_products(sums[turn], splat(*a++), row, vectors);
      }
    }
    for (int64_t left = gemm->run_length % turns; left > 0; left--) {
      load_weights(row, &weights, vectors);
      add_products(sums[0], splat(*a++), row, vectors);
    }
  }
  UNROLL for (int turn = 1; turn < turns; turn++) EACH_SUM(tile, i, j) sums[i][j] += sums[turn][j];
  finish_sums(sums, tile, &gemm->tail);
}

// Two floats, or one and a zero, in every pair of lanes.
INLINE Vector splat_pair(const float *source, int count) {
  typedef uint64_t Pairs __attribute__((vector_size(sizeof(Vector))));
  uint64_t pair = 0;
  memcpy(&pair, source, (size_t)count * sizeof *source);
  return (Vector)(pair + (Pairs){0});
}

INLINE void multiply_pairs(const Gemm *gemm, Block *block, RowCursor *cursor, int rows, int vectors) {
  const Tile tile = tile_at(gemm, block, cursor->row, rows, (vectors + 1) / 2);
  const void *a[MAX_TILE_ROWS];
  take_rows(gemm, cursor, rows, sizeof(float), a);
  Sums halves;
  start_sums(halves, (Tile){rows, vectors}, NULL);

  const float *weights = block->weights;
  for (int64_t run = 0; run < gemm->run_count; run++) {
    Vector row[MAX_TILE_VECTORS];
    int64_t at = gemm->run_starts[run];
    for (int64_t end = at + gemm->run_length - 1; at < end; at += PAIRS) {
      load_weights(row, &weights, vectors);
      UNROLL for (int i = 0; i < rows; i++)
          add_products(halves[i], splat_pair((const float *)a[i] + at, 2), row, vectors);
    }
    if (gemm->run_length % PAIRS == 0) continue;
    load_weights(row, &weights, vectors);
    UNROLL for (int i = 0; i < rows; i++)
        add_products(halves[i], splat_pair((const float *)a[i] + at, 1), row, vectors);
  }

  Sums sums;
  start_sums(sums, tile, gemm->tail.bias);
  EACH_SUM(tile, i, j) {
    Vector first = halves[i][2 * j];
    Vector second = 2 * j + 1 < vectors ? halves[i][2 * j + 1] : first;
    sums[i][j] += even_lanes(first, second) + odd_lanes(first, second);
  }
  finish_sums(sums, tile, &gemm->tail);
}

static void multiply_one_row(const Gemm *gemm, const Block *block) {
  UNROLL for (int vectors = 1; vectors <= PANEL_VECTORS; vectors++) {
    if (vectors == ceil_divide(block->width, LANES)) multiply_row(gemm, block, vectors);
  }
}

// With constants in place of all that a plain matrix does not need, a shallow tile spends less on its start and end.
static void multiply_plain_block(const Gemm *shared, const Block *given, int64_t first_row, int64_t end_row) {
  static const int64_t start[] = {0};
  Gemm gemm = *shared;
  gemm.run_starts = start;
  gemm.line_rows = 1;
  Block block = {given->weights,           given->column,    given->width,
                 .depth = gemm.run_length, .is_first = true, .is_last = true};
  cover_block(multiply_singles, &gemm, &block, first_row, end_row, PANEL_VECTORS, SUM_REGISTERS);
}

static void multiply_block(const Gemm *gemm, Block *block, int64_t first_row, int64_t end_row) {
  if (gemm->line_rows == 1 && block->depth == gemm->depth && gemm->run_count == 1) {
    multiply_plain_block(gemm, block, first_row, end_row);
    return;
  }
  cover_block(multiply_singles, gemm, block, first_row, end_row, PANEL_VECTORS, SUM_REGISTERS);
}

// Pairs only pay in a single panel of one or three vectors.
static void multiply_by_pairs(const Gemm *gemm, int64_t first_row, int64_t end_row) {
  Block block = {gemm->weights, .width = gemm->columns, .depth = gemm->depth};
  if (gemm->columns <= LANES / 2) {
    cover_rows(multiply_pairs, gemm, &block, first_row, end_row, 1, SUM_REGISTERS);
  } else {
    cover_rows(multiply_pairs, gemm, &block, first_row, end_row, 3, SUM_REGISTERS);
  }
}

void KERNEL(gemm)(const Gemm *gemm, int64_t panel, int64_t first_row, int64_t end_row) {
  if (gemm->packing == PAIRS) {
    multiply_by_pairs(gemm, first_row, end_row);
    return;
  }
  int64_t column = panel * gemm->panel_width;
  int64_t width = min64(gemm->panel_width, gemm->columns - column);
  if (gemm->has_one_row) {
    multiply_one_row(gemm, &(Block){(const float *)gemm->weights + column * gemm->depth, column, width});
    return;
  }
  int64_t padded_width = round_up(width, LANES);
  int64_t block_count = ceil_divide(gemm->depth * padded_width * (int64_t)sizeof(float), WEIGHT_BLOCK_BYTES);
  int64_t block_depth = block_count > 1 ? ceil_divide(gemm->depth, block_count) : gemm->depth;
  for (int64_t done = 0; done < gemm->depth; done += block_depth) {
    Block block = {.weights = (const float *)gemm->weights + column * gemm->depth + done * padded_width,
                   .column = column,
                   .width = width,
                   .first_run = done ? done / gemm->run_length : 0,
                   .first_step = done ? done % gemm->run_length : 0,
                   .depth = min64(block_depth, gemm->depth - done),
                   .is_first = done == 0,
                   .is_last = done + block_depth >= gemm->depth};
    multiply_block(gemm, &block, first_row, end_row);
  }
}
