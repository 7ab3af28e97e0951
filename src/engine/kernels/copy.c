// Strided copies, and resizing, which is nearly one. Sources may lie at any address.
#include "engine/kernels/set.h"

typedef uint32_t Word __attribute__((aligned(1), may_alias));

// ---- Rows that are contiguous on both sides

// A row of at least `piece` bytes, whose last piece overlaps the one before.
INLINE void copy_rows_by(int64_t piece, char *to, const char *from, Strided rows, int64_t size) {
  for (; rows.size > 0; rows.size--, to += rows.to, from += rows.from) {
    for (int64_t at = 0; at < size - piece; at += piece) memcpy(to + at, from + at, (size_t)piece);
    memcpy(to + size - piece, from + size - piece, (size_t)piece);
  }
}

static void copy_rows(char *to, const char *from, Strided rows, int64_t size) {
  enum { LONG_ROW = 1024 };
  if (rows.to == size && rows.from == size) {
    size *= rows.size;
    rows.size = 1;
  }
  if (size >= LONG_ROW) {
    for (int64_t i = 0; i < rows.size; i++) memcpy(to + i * rows.to, from + i * rows.from, (size_t)size);
    return;
  }
  UNROLL for (int shift = 0; shift <= __builtin_ctz(sizeof(Vector)); shift++) {
    const int64_t piece = 1 << shift;
    if (size >= piece && (size < 2 * piece || piece == sizeof(Vector))) copy_rows_by(piece, to, from, rows, size);
  }
}

// Each row repeats one element of one or four bytes.
static void fill_rows(char *to, const char *from, Strided rows, int64_t count, int element_size) {
  for (; rows.size > 0; rows.size--, to += rows.to, from += rows.from) {
    if (element_size == 1) {
      memset(to, *from, (size_t)count);
      continue;
    }
    Vector copies = (Vector)splat_integer((int32_t) * (const Word *)from);
    int64_t at = 0;
    for (; at + LANES < count; at += LANES) store((Word *)to + at, copies);
    store_part((Word *)to + at, copies, count - at);
  }
}

// ---- Transposition

INLINE void transpose_square(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t rows,
                             int64_t columns) {
  Vector lines[LANES];
  UNROLL for (int j = 0; j < LANES; j++, from = concealed(from + from_stride)) {
    lines[j] = j < columns ? load_part(from, rows) : splat(0);
  }
  UNROLL for (int left = LANES; left > 1; left /= 2) {
    Vector zipped[LANES];
    UNROLL for (int j = 0; j < LANES / 2; j++) {
      zipped[2 * j] = zip_low(lines[j], lines[j + LANES / 2]);
      zipped[2 * j + 1] = zip_high(lines[j], lines[j + LANES / 2]);
    }
    UNROLL for (int j = 0; j < LANES; j++) lines[j] = zipped[j];
  }
  UNROLL for (int i = 0; i < LANES; i++, to = concealed(to + to_stride)) {
    if (i < rows) store_part(to, lines[i], columns);
  }
}

void KERNEL(transpose_words)(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t rows,
                             int64_t columns) {
  enum { STRIP = 64 };
  for (int64_t first = 0; first < columns; first += STRIP) {
    for (int64_t i = 0; i < rows; i += LANES) {
      for (int64_t j = first; j < min64(first + STRIP, columns); j += LANES) {
        char *corner = to + i * to_stride + j * (int64_t)sizeof(Word);
        const char *source = from + j * from_stride + i * (int64_t)sizeof(Word);
        if (i + LANES <= rows && j + LANES <= columns) {
          transpose_square(corner, to_stride, source, from_stride, LANES, LANES);
        } else {
          transpose_square(corner, to_stride, source, from_stride, min64(LANES, rows - i), min64(LANES, columns - j));
        }
      }
    }
  }
}

enum { BYTE_SQUARE = 16 };

static void transpose_byte_square(char *to, int64_t to_stride, const char *from, int64_t from_stride) {
  typedef char Line __attribute__((vector_size(BYTE_SQUARE), aligned(1), may_alias));
  Line lines[BYTE_SQUARE];
  UNROLL for (int j = 0; j < BYTE_SQUARE; j++) lines[j] = *(const Line *)(from + j * from_stride);
  UNROLL for (int left = BYTE_SQUARE; left > 1; left /= 2) {
    Line zipped[BYTE_SQUARE];
    UNROLL for (int j = 0; j < BYTE_SQUARE / 2; j++) {
      Line a = lines[j];
      Line b = lines[j + BYTE_SQUARE / 2];
      zipped[2 * j] = __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      zipped[2 * j + 1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    }
    UNROLL for (int j = 0; j < BYTE_SQUARE; j++) lines[j] = zipped[j];
  }
  UNROLL for (int i = 0; i < BYTE_SQUARE; i++) * (Line *)(to + i * to_stride) = lines[i];
}

// The last squares overlap those before them.
static void transpose_bytes(char *to, const char *from, Strided rows, Strided columns) {
  for (int64_t row = 0; row < rows.size; row += BYTE_SQUARE) {
    for (int64_t column = 0; column < columns.size; column += BYTE_SQUARE) {
      int64_t i = min64(row, rows.size - BYTE_SQUARE);
      int64_t j = min64(column, columns.size - BYTE_SQUARE);
      transpose_byte_square(to + i * rows.to + j, rows.to, from + j * columns.from + i, columns.from);
    }
  }
}

// A few lines become one, element by element, or the other way. With constants, the compiler makes shuffles of these.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define WEAVING(Element)                                                                                               \
  INLINE void weave_##Element(int ways, Element *restrict to, const char *restrict from, int64_t stride,               \
                              int64_t count) {                                                                         \
    for (int64_t i = 0; i < count; i++) {                                                                              \
      UNROLL for (int way = 0; way < ways; way++) to[i * ways + way] = ((const Element *)(from + way * stride))[i];    \
    }                                                                                                                  \
  }                                                                                                                    \
  INLINE void pick_##Element(int ways, Element *restrict to, const Element *restrict from, int64_t count) {            \
    for (int64_t i = 0; i < count; i++) to[i] = from[i * ways];                                                        \
  }
// NOLINTEND(bugprone-macro-parentheses)

WEAVING(Word)
WEAVING(char)

enum { MAX_WAYS = 4 };

// Whether it was such a copy.
INLINE bool weave_by(int ways, const Plane *plane, char *to, const char *from) {
  const int size = plane->element_size;
  const Strided rows = plane->rows;
  const Strided columns = plane->columns;
  if (columns.size == ways && rows.to == ways * size && rows.from == size) {
    size == 1 ? weave_char(ways, to, from, columns.from, rows.size)
              : weave_Word(ways, (Word *)to, from, columns.from, rows.size);
    return true;
  }
  if (columns.from != ways * size || columns.size < LANES) return false;
  for (int64_t i = 0; i < rows.size; i++, to += rows.to, from += rows.from)
    size == 1 ? pick_char(ways, to, from, columns.size) : pick_Word(ways, (Word *)to, (const Word *)from, columns.size);
  return true;
}

// ---- Element by element

// In strips, for the sake of transpositions.
INLINE void copy_elements(const Plane *plane, char *to, const char *from, size_t size) {
  enum { STRIP = 64 };
  const bool has_short_rows = plane->columns.size < MAX_WAYS;
  const Strided outer = has_short_rows ? plane->columns : plane->rows;
  const Strided inner = has_short_rows ? plane->rows : plane->columns;
  for (int64_t first = 0; first < inner.size; first += STRIP) {
    const int64_t end = min64(first + STRIP, inner.size);
    for (int64_t i = 0; i < outer.size; i++) {
      for (int64_t j = first; j < end; j++)
        memcpy(to + i * outer.to + j * inner.to, from + i * outer.from + j * inner.from, size);
    }
  }
}

void KERNEL(copy)(const Plane *plane, char *to, const char *from) {
  const int size = plane->element_size;
  const Strided rows = plane->rows;
  const Strided columns = plane->columns;
  if (columns.to == size && columns.from == size) {
    copy_rows(to, from, rows, columns.size * size);
    return;
  }
  if (columns.to == size && (size == 1 || size == sizeof(Word))) {
    if (columns.from == 0) {
      fill_rows(to, from, rows, columns.size, size);
      return;
    }
    if (weave_by(2, plane, to, from) || weave_by(3, plane, to, from) || weave_by(MAX_WAYS, plane, to, from)) return;
    if (rows.from == 1 && size == 1 && min64(rows.size, columns.size) >= BYTE_SQUARE) {
      transpose_bytes(to, from, rows, columns);
      return;
    }
    if (rows.from == size && size == sizeof(Word) && rows.size * columns.size >= 2 * LANES) {
      KERNEL(transpose_words)(to, rows.to, from, columns.from, rows.size, columns.size);
      return;
    }
  }
  switch (size) {
  case 1: copy_elements(plane, to, from, 1); break;
  case 2: copy_elements(plane, to, from, 2); break;
  case 4: copy_elements(plane, to, from, 4); break;
  case 8: copy_elements(plane, to, from, 8); break;
  default: copy_elements(plane, to, from, (size_t)size);
  }
}

// ---- Resizing

// Equal to `from` where the fraction is zero, whatever `to` is.
INLINE void blend_run(float *y, const float *from, const float *to, float fraction, int64_t count) {
  for (int64_t at = 0; at < count; at += LANES) {
    const int64_t lanes = min64(LANES, count - at);
    Vector x = load_part(from + at, lanes);
    store_part(y + at, fraction == 0 ? x : fused_multiply_add(load_part(to + at, lanes) - x, splat(fraction), x),
               lanes);
  }
}

void KERNEL(resize)(const ResizedRow *row, float *y) {
  const float *x = row->down == 0 ? row->top : row->scratch;
  const int64_t channels = row->channels;
  if (row->down != 0) blend_run(row->scratch, row->top, row->bottom, row->down, row->input_length);
  for (const Blend *blend = row->blends, *end = blend + row->pixels; blend < end; blend++, y += channels) {
    if (channels > 1) {
      blend_run(y, x + blend->low, x + blend->high, blend->weight, channels);
    } else {
      *y = blend->weight == 0 ? x[blend->low] : x[blend->low] + (x[blend->high] - x[blend->low]) * blend->weight;
    }
  }
}
