#include <immintrin.h>

#define KERNELS avx512_kernels
#define KERNELS_NAME "avx512"
enum { LANES = 16, PANEL_VECTORS = 4, WIDE_TILE_ROWS = 6, NARROW_TILE_ROWS = 8 };

#include "engine/kernels/vector.h"

INLINE Vector fused_multiply_add(Vector a, Vector b, Vector c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Vector larger(Vector a, Vector b) { return _mm512_max_ps(a, b); }
INLINE Vector smaller(Vector a, Vector b) { return _mm512_min_ps(a, b); }
INLINE Vector square_root(Vector x) { return _mm512_sqrt_ps(x); }

INLINE __mmask16 first_lanes(int64_t count) { return (__mmask16)((1U << count) - 1); }
INLINE Vector load_part(const float *source, int64_t count) {
  return _mm512_maskz_loadu_ps(first_lanes(count), source);
}
INLINE void store_part(float *destination, Vector x, int64_t count) {
  _mm512_mask_storeu_ps(destination, first_lanes(count), x);
}

#include "engine/kernels/all.h"
