#pragma once

#include <immintrin.h>

enum { LANES = 8, PANEL_VECTORS = 3, SUM_REGISTERS = 12, SIGNED_INPUTS = 0 };
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14
#define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15
#define LOW_LANES 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_LANES 4, 12, 5, 13, 6, 14, 7, 15

#include "engine/simd/vector.h"

INLINE Vector fused_multiply_add(Vector a, Vector b, Vector c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Vector larger(Vector a, Vector b) { return _mm256_max_ps(a, b); }
INLINE Vector smaller(Vector a, Vector b) { return _mm256_min_ps(a, b); }
INLINE Vector square_root(Vector x) { return _mm256_sqrt_ps(x); }
INLINE Vector nearest_whole(Vector x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }

INLINE __m256i first_lanes(int64_t count) { return (__m256i)((Integers){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count); }

INLINE Vector load_part(const void *source, int64_t count) {
  return USUALLY(count == LANES) ? load(source) : (Vector)_mm256_maskload_ps(source, first_lanes(count));
}

// In pieces, since a masked store takes 12 cycles or more on AMD's processors.
INLINE void store_part(void *destination, Vector x, int64_t count) {
  if (USUALLY(count == LANES)) {
    store(destination, x);
    return;
  }
  char *to = destination;
  __m128i rest = _mm256_castsi256_si128((__m256i)x);
  if (count & 4) {
    _mm_storeu_si128(destination, rest);
    rest = _mm256_extracti128_si256((__m256i)x, 1);
  }
  if (count & 2) {
    _mm_storeu_si64(to + (count & 4) * 4, rest);
    rest = _mm_unpackhi_epi64(rest, rest);
  }
  if (count & 1) _mm_storeu_si32(to + (count & 6) * 4, rest);
}

INLINE Integers load_bytes(const void *source, int64_t count) {
  return (Integers)_mm256_cvtepu8_epi32(
      USUALLY(count == LANES) ? _mm_loadu_si64(source) : _mm256_castsi256_si128((__m256i)load_start(source, count)));
}

INLINE void store_bytes(void *destination, Integers x, int64_t count) {
  __m256i words = _mm256_shuffle_epi8((__m256i)x, _mm256_set1_epi32(0x0C080400));
  __m128i bytes = _mm_unpacklo_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
  USUALLY(count == LANES) ? _mm_storeu_si64(destination, bytes) : store_start(destination, &bytes, count);
}

INLINE Vector load_halves(const void *source, int64_t count) {
  return _mm256_cvtph_ps(count == LANES ? _mm_loadu_si128(source)
                                        : _mm256_castsi256_si128((__m256i)load_start(source, 2 * count)));
}

INLINE void store_halves(void *destination, Vector x, int64_t count) {
  __m128i halves = _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
  count == LANES ? _mm_storeu_si128(destination, halves) : store_start(destination, &halves, 2 * count);
}

#ifdef __AVXVNNI__
enum { CODE_PANEL_VECTORS = 2, CODE_SUM_REGISTERS = 12 };

// With the intrinsic, gcc moves every sum to another register and back.
INLINE Integers add_quads(Integers sums, Integers inputs, Integers weights) {
  __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(inputs), "x"(weights));
  return sums;
}
#else
enum { CODE_PANEL_VECTORS = 2, CODE_SUM_REGISTERS = 12 };

#define MULTIPLIES_PAIRS 1

INLINE Integers load_pairs(const void *source) { return (Integers)_mm256_cvtepi8_epi16(_mm_loadu_si128(source)); }

INLINE Integers add_pairs(Integers sums, Integers inputs, Integers weights) {
  return (Integers)((Naturals)sums + (Naturals)_mm256_madd_epi16((__m256i)inputs, (__m256i)weights));
}
#endif

// The unpacking instructions work within each 16 bytes, so the words are first put where those will look for them.
INLINE void weave_bytes(Integers rows[4]) {
  __m256i spread[4];
  UNROLL for (int i = 0; i < 4; i++) {
    spread[i] = (__m256i)__builtin_shufflevector(rows[i], rows[i], 0, 2, 4, 6, 1, 3, 5, 7);
  }
  __m256i low[] = {_mm256_unpacklo_epi8(spread[0], spread[1]), _mm256_unpacklo_epi8(spread[2], spread[3])};
  __m256i high[] = {_mm256_unpackhi_epi8(spread[0], spread[1]), _mm256_unpackhi_epi8(spread[2], spread[3])};
  rows[0] = (Integers)_mm256_unpacklo_epi16(low[0], low[1]);
  rows[1] = (Integers)_mm256_unpackhi_epi16(low[0], low[1]);
  rows[2] = (Integers)_mm256_unpacklo_epi16(high[0], high[1]);
  rows[3] = (Integers)_mm256_unpackhi_epi16(high[0], high[1]);
}
