#include "ir/loop.h"

#include "base/numbers.h"

void loop_nest(Loop *loop, Level level) {
  if (level.size == 1) return;
  bool merges = loop->rank > 0;
  for (int i = 0; merges && i < MAX_LOOP_OPERANDS; i++) {
    merges = loop->levels[loop->rank - 1].strides[i] == level.size * level.strides[i];
  }
  if (merges) level.size *= loop->levels[--loop->rank].size;
  loop->levels[loop->rank++] = level;
}

Loop loop_broadcasting(const Tensor *const *tensors, int count) {
  Loop loop = {0};
  for (int axis = 0; axis < tensors[0]->rank; axis++) {
    Level level = {.size = tensors[0]->dims[axis]};
    for (int i = 0; i < count; i++) {
      int own_axis = axis - (tensors[0]->rank - tensors[i]->rank);
      if (own_axis >= 0 && tensors[i]->dims[own_axis] != 1) level.strides[i] = tensor_stride(tensors[i], own_axis);
    }
    loop_nest(&loop, level);
  }
  return loop;
}

int64_t loop_row_count(const Loop *loop) {
  int64_t count = loop_row(loop).size > 0;
  for (int depth = 0; depth < loop->rank - 1; depth++) count *= loop->levels[depth].size;
  return count;
}

Cursor loop_seek(const Loop *loop, int64_t row) {
  Cursor cursor = {0};
  for (int depth = loop->rank - 2; depth >= 0 && row; depth--) {
    const Level *level = &loop->levels[depth];
    cursor.index[depth] = row % level->size;
    row /= level->size;
    for (int i = 0; i < MAX_LOOP_OPERANDS; i++) cursor.offsets[i] += cursor.index[depth] * level->strides[i];
  }
  return cursor;
}

// Inlined for each element size, so that memcpy becomes one move.
static inline void copy_elements(char *to, const char *from, const Level *row, int64_t size) {
  int64_t to_step = row->strides[0] * size;
  int64_t from_step = row->strides[1] * size;
  for (int64_t i = 0, count = row->size; i < count; i++) memcpy(to + i * to_step, from + i * from_step, (size_t)size);
}

static void copy_row(char *to, const char *from, const Level *row, int element_size) {
  if (row->strides[0] == 1 && row->strides[1] == 1) {
    memcpy(to, from, (size_t)(row->size * element_size));
    return;
  }
  switch (element_size) {
  case 1: copy_elements(to, from, row, 1); break;
  case 2: copy_elements(to, from, row, 2); break;
  case 4: copy_elements(to, from, row, 4); break;
  default: copy_elements(to, from, row, element_size);
  }
}

// Weights in a mapped file may be misaligned.
typedef uint32_t Word __attribute__((aligned(1), may_alias));
typedef uint32_t Quad __attribute__((vector_size(16), aligned(1), may_alias));

static inline void transpose_4x4(Word *to, int64_t to_stride, const Word *from, int64_t from_stride) {
  Quad a = *(const Quad *)from;
  Quad b = *(const Quad *)(from + from_stride);
  Quad c = *(const Quad *)(from + 2 * from_stride);
  Quad d = *(const Quad *)(from + 3 * from_stride);
  Quad ab_low = __builtin_shufflevector(a, b, 0, 4, 1, 5);
  Quad ab_high = __builtin_shufflevector(a, b, 2, 6, 3, 7);
  Quad cd_low = __builtin_shufflevector(c, d, 0, 4, 1, 5);
  Quad cd_high = __builtin_shufflevector(c, d, 2, 6, 3, 7);
  *(Quad *)to = __builtin_shufflevector(ab_low, cd_low, 0, 1, 4, 5);
  *(Quad *)(to + to_stride) = __builtin_shufflevector(ab_low, cd_low, 2, 3, 6, 7);
  *(Quad *)(to + 2 * to_stride) = __builtin_shufflevector(ab_high, cd_high, 0, 1, 4, 5);
  *(Quad *)(to + 3 * to_stride) = __builtin_shufflevector(ab_high, cd_high, 2, 3, 6, 7);
}

// to[i * to_stride + j] = from[j * from_stride + i], for a tile that fits the cache.
static void transpose_tile(Word *to, int64_t to_stride, const Word *from, int64_t from_stride, int64_t rows,
                           int64_t columns) {
  int64_t whole_rows = columns < 4 ? 0 : rows / 4 * 4;
  for (int64_t i = 0; i < whole_rows; i += 4) {
    for (int64_t j = 0; j < columns; j += 4) {
      int64_t column = min64(j, columns - 4); // the last block overlaps the one before it
      transpose_4x4(to + i * to_stride + column, to_stride, from + column * from_stride + i, from_stride);
    }
  }
  for (int64_t i = whole_rows; i < rows; i++) {
    for (int64_t j = 0; j < columns; j++) to[i * to_stride + j] = from[j * from_stride + i];
  }
}

// `across` is contiguous in the source, and `along` in the destination.
static void transpose_plane(Word *to, const Word *from, const Level *across, const Level *along) {
  enum { TILE_ROWS = 32, TILE_AREA = 1024 };
  int64_t to_stride = across->strides[0];
  int64_t from_stride = along->strides[1];
  int64_t tile_columns = TILE_AREA / min64(round_up(across->size, 4), TILE_ROWS) / 4 * 4;
  for (int64_t i = 0; i < across->size; i += TILE_ROWS) {
    for (int64_t j = 0; j < along->size; j += tile_columns) {
      transpose_tile(to + i * to_stride + j, to_stride, from + j * from_stride + i, from_stride,
                     min64(TILE_ROWS, across->size - i), min64(tile_columns, along->size - j));
    }
  }
}

// The level to pair with the row if the copy is a transposition; else -1.
static int transposed_level(const Loop *loop) {
  Level row = loop_row(loop);
  if (row.strides[0] != 1 || row.strides[1] <= 1) return -1;
  int depth = loop->rank - 2;
  while (depth >= 0 && loop->levels[depth].strides[1] != 1) depth--;
  return depth;
}

void loop_copy(const Loop *loop, void *destination, const void *source, int element_size) {
  if (loop_row_count(loop) == 0) return;
  Level row = loop_row(loop);
  int across = element_size == sizeof(Word) ? transposed_level(loop) : -1;
  Loop outer = *loop;
  if (across >= 0) outer.levels[across].size = 1;
  Cursor cursor = {0};
  for (int64_t left = loop_row_count(&outer); left > 0; left--, loop_advance(&outer, &cursor)) {
    char *to = (char *)destination + cursor.offsets[0] * element_size;
    const char *from = (const char *)source + cursor.offsets[1] * element_size;
    if (across >= 0) {
      transpose_plane((Word *)to, (const Word *)from, &loop->levels[across], &row);
    } else {
      copy_row(to, from, &row, element_size);
    }
  }
}

void tensor_permute_into(const Tensor *source, Axes permutation, void *destination) {
  Tensor permuted = *source;
  for (int i = 0; i < source->rank; i++) permuted.dims[i] = source->dims[permutation.at[i]];
  Loop loop = {0};
  for (int i = 0; i < source->rank; i++) {
    loop_nest(&loop,
              (Level){permuted.dims[i], {tensor_stride(&permuted, i), tensor_stride(source, permutation.at[i])}});
  }
  loop_copy(&loop, destination, source->data, dtype_size(source->dtype));
}

void tensor_copy_box(const Tensor *box, const Tensor *to, int64_t to_first, const Tensor *from, int64_t from_first) {
  if (tensor_count(box) == 0) return;
  Loop loop = {0};
  for (int axis = 0; axis < box->rank; axis++) {
    loop_nest(&loop, (Level){box->dims[axis], {tensor_stride(to, axis), tensor_stride(from, axis)}});
  }
  loop_copy(&loop, tensor_element(to, to_first), tensor_element(from, from_first), dtype_size(to->dtype));
}
