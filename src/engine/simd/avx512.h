#pragma once

#include <immintrin.h>

enum { LANES = 16, PANEL_VECTORS = 4, SUM_REGISTERS = 24, SIGNED_INPUTS = 0 };
#define EVEN_LANES 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30
#define ODD_LANES 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31
#define LOW_LANES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_LANES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31

#include "engine/simd/vector.h"

INLINE Vector fused_multiply_add(Vector a, Vector b, Vector c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Vector larger(Vector a, Vector b) { return _mm512_max_ps(a, b); }
INLINE Vector smaller(Vector a, Vector b) { return _mm512_min_ps(a, b); }
INLINE Vector square_root(Vector x) { return _mm512_sqrt_ps(x); }
INLINE Vector nearest_whole(Vector x) { return _mm512_roundscale_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }

INLINE __mmask16 first_lanes(int64_t count) { return (__mmask16)((1U << count) - 1); }

INLINE Vector load_part(const void *source, int64_t count) { return _mm512_maskz_loadu_ps(first_lanes(count), source); }
INLINE void store_part(void *destination, Vector x, int64_t count) {
  _mm512_mask_storeu_ps(destination, first_lanes(count), x);
}

INLINE Integers load_bytes(const void *source, int64_t count) {
  return (Integers)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_lanes(count), source));
}
INLINE void store_bytes(void *destination, Integers x, int64_t count) {
  _mm_mask_storeu_epi8(destination, first_lanes(count), _mm512_cvtepi32_epi8((__m512i)x));
}

INLINE Vector load_halves(const void *source, int64_t count) {
  return _mm512_cvtph_ps(_mm256_maskz_loadu_epi16(first_lanes(count), source));
}
INLINE void store_halves(void *destination, Vector x, int64_t count) {
  _mm256_mask_storeu_epi16(destination, first_lanes(count), _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

#ifdef __AVX512VNNI__
enum { CODE_PANEL_VECTORS = 4, CODE_SUM_REGISTERS = 24 };

// With the intrinsic, gcc moves every sum to another register and back.
INLINE Integers add_quads(Integers sums, Integers inputs, Integers weights) {
  __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
  return sums;
}
#else
enum { CODE_PANEL_VECTORS = 4, CODE_SUM_REGISTERS = 24 };

#define MULTIPLIES_PAIRS 1

INLINE Integers load_pairs(const void *source) { return (Integers)_mm512_cvtepi8_epi16(_mm256_loadu_si256(source)); }

INLINE Integers add_pairs(Integers sums, Integers inputs, Integers weights) {
  return (Integers)((Naturals)sums + (Naturals)_mm512_madd_epi16((__m512i)inputs, (__m512i)weights));
}
#endif

// The unpacking instructions work within each 16 bytes, so the words are first put where those will look for them.
INLINE void weave_bytes(Integers rows[4]) {
  __m512i spread[4];
  UNROLL for (int i = 0; i < 4; i++) {
    spread[i] =
        (__m512i)__builtin_shufflevector(rows[i], rows[i], 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  }
  __m512i low[] = {_mm512_unpacklo_epi8(spread[0], spread[1]), _mm512_unpacklo_epi8(spread[2], spread[3])};
  __m512i high[] = {_mm512_unpackhi_epi8(spread[0], spread[1]), _mm512_unpackhi_epi8(spread[2], spread[3])};
  rows[0] = (Integers)_mm512_unpacklo_epi16(low[0], low[1]);
  rows[1] = (Integers)_mm512_unpackhi_epi16(low[0], low[1]);
  rows[2] = (Integers)_mm512_unpacklo_epi16(high[0], high[1]);
  rows[3] = (Integers)_mm512_unpackhi_epi16(high[0], high[1]);
}
