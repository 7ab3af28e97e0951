// What NEON and the portable set have in common: all that the compiler's own vectors say well enough.
#pragma once

enum { LANES = 4 };
#define EVEN_LANES 0, 2, 4, 6
#define ODD_LANES 1, 3, 5, 7
#define LOW_LANES 0, 4, 1, 5
#define HIGH_LANES 2, 6, 3, 7

#include "engine/simd/vector.h"

typedef uint8_t Bytes __attribute__((vector_size(sizeof(Vector))));
typedef int16_t Shorts __attribute__((vector_size(sizeof(Vector))));

INLINE Vector larger(Vector a, Vector b) { return choose(a > b, a, b); }
INLINE Vector smaller(Vector a, Vector b) { return choose(a < b, a, b); }

INLINE Vector load_part(const void *source, int64_t count) {
  return count == LANES ? load(source) : load_start(source, count * (int64_t)sizeof(float));
}

INLINE void store_part(void *destination, Vector x, int64_t count) {
  if (count == LANES) {
    store(destination, x);
  } else {
    store_start(destination, &(Vector[]){x}, count * (int64_t)sizeof(float));
  }
}

INLINE Shorts zip_low_bytes(Bytes a, Bytes b) {
  return (Shorts)__builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}
INLINE Shorts zip_high_bytes(Bytes a, Bytes b) {
  return (Shorts)__builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
}
INLINE Integers zip_low_shorts(Shorts a, Shorts b) {
  return (Integers)__builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
}
INLINE Integers zip_high_shorts(Shorts a, Shorts b) {
  return (Integers)__builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
}

INLINE Integers load_bytes(const void *source, int64_t count) {
  int32_t word = 0;
  count == LANES ? (void)memcpy(&word, source, LANES) : store_start(&word, source, count);
  return zip_low_shorts(zip_low_bytes((Bytes)(Integers){word}, (Bytes){0}), (Shorts){0});
}

INLINE void store_bytes(void *destination, Integers x, int64_t count) {
  typedef uint8_t Narrow __attribute__((vector_size(LANES)));
  Narrow bytes = __builtin_convertvector(x, Narrow);
  count == LANES ? (void)memcpy(destination, &bytes, LANES) : store_start(destination, &bytes, count);
}

INLINE void weave_bytes(Integers rows[4]) {
  Shorts low[] = {zip_low_bytes((Bytes)rows[0], (Bytes)rows[1]), zip_low_bytes((Bytes)rows[2], (Bytes)rows[3])};
  Shorts high[] = {zip_high_bytes((Bytes)rows[0], (Bytes)rows[1]), zip_high_bytes((Bytes)rows[2], (Bytes)rows[3])};
  rows[0] = zip_low_shorts(low[0], low[1]);
  rows[1] = zip_high_shorts(low[0], low[1]);
  rows[2] = zip_low_shorts(high[0], high[1]);
  rows[3] = zip_high_shorts(high[0], high[1]);
}
