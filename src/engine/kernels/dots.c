// Products whose vectors run along the depth. The weights are used as they lie in the file.
#include "engine/kernels/tiles.h"

enum { MAX_DOTS = 16, TALL = 8, WIDE = 8, BLOCK_COLUMNS = 4, BLOCK_ROWS = SUM_REGISTERS >= MAX_DOTS ? 4 : 2 };

INLINE void add_dots(Vector *sums, const void **a, int64_t at, const char *weights, int64_t weight_stride, int rows,
                     int columns, int64_t lanes) {
  UNROLL for (int j = 0; j < columns; j++) {
    Vector weight = load_part(weights + j * weight_stride, lanes);
    if (rows == 1) fetch((uintptr_t)weights + (uintptr_t)((j + columns) * weight_stride)); // for the next tile
    UNROLL for (int i = 0; i < rows; i++) {
      Vector *sum = &sums[i * columns + j];
      *sum = fused_multiply_add(load_part((const float *)a[i] + at, lanes), weight, *sum);
    }
  }
}

// Stores the bare sums.
INLINE void dot_tile(const Gemm *gemm, const void **a, float *y, int64_t column, int rows, int columns) {
  const int64_t weight_stride = gemm->depth * (int64_t)sizeof(float);
  const int64_t rest = gemm->run_length % LANES;
  const char *weights = (const char *)gemm->weights + column * weight_stride;
  Vector sums[MAX_DOTS];
  UNROLL for (int i = 0; i < rows * columns; i++) sums[i] = splat(0);
  for (int64_t run = 0; run < gemm->run_count; run++) {
    int64_t at = gemm->run_starts[run];
    for (int64_t end = at + gemm->run_length - rest; at < end; at += LANES, weights += sizeof(Vector))
      add_dots(sums, a, at, weights, weight_stride, rows, columns, LANES);
    if (rest) add_dots(sums, a, at, weights, weight_stride, rows, columns, rest);
    weights += rest * (int64_t)sizeof(float);
  }
  combine_lanes(OP_ADD, sums, rows * columns);
  float results[MAX_DOTS];
  UNROLL for (int i = 0; i < rows * columns; i += LANES) store(results + i, sums[i / LANES]);
  UNROLL for (int i = 0; i < rows; i++) {
    memcpy(y + i * gemm->y_stride + column, results + i * columns, (size_t)columns * sizeof *y);
  }
}

INLINE void dot_rows(const Gemm *gemm, RowCursor *cursor, int64_t column, int64_t end, int rows, int widest) {
  float *y = (float *)gemm->tail.y + cursor->row * gemm->y_stride;
  const void *a[TALL];
  take_rows(gemm, cursor, rows, sizeof(float), a);
  for (; column + widest <= end; column += widest) dot_tile(gemm, a, y, column, rows, widest);
  UNROLL for (int columns = BLOCK_COLUMNS; columns > 0; columns--) {
    if (columns >= widest || column + columns > end) continue;
    dot_tile(gemm, a, y, column, rows, columns);
    column += columns;
  }
}

static void finish_vector(const Tail *tail, int64_t offset, int64_t channel, int64_t lanes) {
  const Tile tile = {1, 1, offset, .channel = channel, .last_lanes = lanes, .kept_rows = 1};
  Sums sums;
  start_sums(sums, tile, tail->bias);
  add_to_sums(sums, tile, tail->y);
  finish_sums(sums, tile, tail);
}

static const float *repeated(float *room, const float *numbers, int64_t count) {
  for (int i = 0; numbers && i < LANES; i++) room[i] = numbers[i % count];
  return numbers ? room : NULL;
}

// Where rows are short and adjacent, a vector takes several.
static void finish_short_rows(const Gemm *gemm, int64_t first_row, int64_t end_row) {
  float bias[LANES];
  float slopes[LANES];
  Tail tail = gemm->tail;
  tail.bias = repeated(bias, tail.bias, gemm->columns);
  tail.slopes = repeated(slopes, tail.slopes, gemm->columns);
  int64_t step = LANES / gemm->columns * gemm->columns;
  for (int64_t at = first_row * gemm->columns, end = end_row * gemm->columns; at < end; at += step)
    finish_vector(&tail, at, 0, min64(step, end - at));
}

void KERNEL(dots)(const Gemm *gemm, int64_t panel, int64_t first_row, int64_t end_row) {
  int64_t column = panel * gemm->panel_width;
  int64_t end = min64(column + gemm->panel_width, gemm->columns);
  RowCursor cursor = seek_row(gemm, first_row);
  while (gemm->columns == 1 && cursor.row + TALL <= end_row) dot_rows(gemm, &cursor, 0, 1, TALL, 1);
  while (cursor.row + BLOCK_ROWS <= end_row) dot_rows(gemm, &cursor, column, end, BLOCK_ROWS, BLOCK_COLUMNS);
  while (cursor.row < end_row) dot_rows(gemm, &cursor, column, end, 1, WIDE);

  if (gemm->columns <= LANES / 2 && gemm->y_stride == gemm->columns && end_row - first_row > LANES) {
    finish_short_rows(gemm, first_row, end_row);
    return;
  }
  for (int64_t row = first_row; row < end_row; row++) {
    for (int64_t at = column; at < end; at += LANES)
      finish_vector(&gemm->tail, row * gemm->y_stride + at, at, min64(LANES, end - at));
  }
}

// ---- Compressed weights

INLINE Vector decode_line(DType dtype, const uint8_t *codes, float zero_point) {
  const int32_t flip = dtype == DTYPE_INT8 ? 0x80 : 0;
  if (dtype == DTYPE_FLOAT16) return load_halves(codes, LANES);
  return to_floats(load_bytes(codes, LANES) ^ flip) - (zero_point + (float)flip);
}

INLINE void compressed_tile(DType dtype, const CompressedProduct *product, int64_t column, int columns) {
  const int size = dtype == DTYPE_FLOAT16 ? 2 : 1;
  const int64_t stride = product->depth * size;
  const uint8_t *codes = (const uint8_t *)product->codes + column * stride;
  Vector sums[BLOCK_COLUMNS] = {0};
  for (int64_t at = 0; at < product->depth; at += LANES, codes += size * LANES) {
    UNROLL for (int j = 0; j < columns; j++) {
      Vector weights = decode_line(dtype, codes + j * stride, product->zero_points[column + j]);
      sums[j] = fused_multiply_add(load(product->a + at), weights, sums[j]);
      fetch((uintptr_t)codes + (uintptr_t)((j + columns) * stride));
    }
  }
  combine_lanes(OP_ADD, sums, columns);
  store_part((float *)product->tail.y + column, sums[0] * load_part(product->scales + column, columns), columns);
}

INLINE void compressed_lines(DType dtype, const CompressedProduct *product, int64_t column, int64_t end) {
  for (; column + BLOCK_COLUMNS <= end; column += BLOCK_COLUMNS) compressed_tile(dtype, product, column, BLOCK_COLUMNS);
  for (; column < end; column++) compressed_tile(dtype, product, column, 1);
}

// All but the top nibble of a word are multiplied where they lie, so the row is first divided by their place values.
// The sum of each of its blocks follows, for the zero points.
static void prepare_row(const CompressedProduct *product) {
  static const float places[] = {1, 0x1p-4F, 0x1p-8F, 0x1p-12F, 0x1p-16F, 0x1p-20F, 0x1p-24F, 1,
                                 1, 0x1p-4F, 0x1p-8F, 0x1p-12F, 0x1p-16F, 0x1p-20F, 0x1p-24F, 1};
  float *block_sums = product->scratch + product->depth;
  for (int64_t at = 0; at < product->depth;) {
    Vector sum = splat(0);
    for (int64_t end = at + product->block; at < end; at += LANES) {
      sum += load(product->a + at);
      store(product->scratch + at, load(product->a + at) * load(places + at % NIBBLES));
    }
    combine_lanes(OP_ADD, &sum, 1);
    *block_sums++ = sum[0];
  }
}

// Two sums for each vector of columns, so that enough are in flight.
INLINE void add_nibbles(Vector sums[NIBBLE_VECTORS][2], const float *a, const uint32_t *words, uint32_t flips) {
  Naturals loaded[NIBBLE_VECTORS];
  UNROLL for (int j = 0; j < NIBBLE_VECTORS; j++) loaded[j] = (Naturals)load(words + j * LANES) ^ flips;
  UNROLL for (int i = 0; i < NIBBLES; i++) {
    UNROLL for (int j = 0; j < NIBBLE_VECTORS; j++) {
      Naturals codes = i + 1 < NIBBLES ? loaded[j] & 0xFU << 4 * i : loaded[j] >> 4 * i;
      sums[j][i % 2] = fused_multiply_add(splat(a[i]), to_floats((Integers)codes), sums[j][i % 2]);
    }
  }
}

static void nibble_panel(const CompressedProduct *product, int64_t column, int64_t end) {
  const int64_t width = NIBBLE_VECTORS * LANES;
  const int64_t blocks = product->depth / product->block;
  const uint32_t flips = product->dtype == DTYPE_INT4 ? 0x88888888U : 0;
  const uint32_t *words = (const uint32_t *)product->codes + column * (product->depth / NIBBLES);
  const float *a = product->scratch;
  Vector totals[NIBBLE_VECTORS] = {0};
  for (int64_t block = 0, at = column * blocks; block < blocks; block++) {
    Vector sums[NIBBLE_VECTORS][2] = {0};
    for (int64_t left = product->block; left > 0; left -= NIBBLES, a += NIBBLES, words += width)
      add_nibbles(sums, a, words, flips);
    UNROLL for (int j = 0; j < NIBBLE_VECTORS; j++, at += LANES) {
      Vector zero_points = (product->zero_points ? load(product->zero_points + at) : splat(0)) + (float)(flips & 0xF);
      Vector sum = fused_multiply_add(zero_points, splat(-product->scratch[product->depth + block]), sums[j][0]);
      totals[j] = fused_multiply_add(sum + sums[j][1], load(product->scales + at), totals[j]);
    }
  }
  UNROLL for (int j = 0; j < NIBBLE_VECTORS; j++, column += LANES) {
    if (column < end) store_part((float *)product->tail.y + column, totals[j], min64(LANES, end - column));
  }
}

// For nibbles, the first column starts a panel.
void KERNEL(compressed_dots)(const CompressedProduct *product, int64_t first, int64_t end) {
  switch (product->dtype) {
  case DTYPE_FLOAT16: compressed_lines(DTYPE_FLOAT16, product, first, end); break;
  case DTYPE_INT8: compressed_lines(DTYPE_INT8, product, first, end); break;
  case DTYPE_UINT8: compressed_lines(DTYPE_UINT8, product, first, end); break;
  default:
    prepare_row(product);
    for (int64_t column = first; column < end; column += NIBBLE_VECTORS * LANES) nibble_panel(product, column, end);
  }
  for (int64_t at = first; at < end; at += LANES) finish_vector(&product->tail, at, at, min64(LANES, end - at));
}
