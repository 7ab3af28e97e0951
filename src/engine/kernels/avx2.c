#include <immintrin.h>

#define KERNELS avx2_kernels
#define KERNELS_NAME "avx2"
enum { LANES = 8, PANEL_VECTORS = 2, WIDE_TILE_ROWS = 6, NARROW_TILE_ROWS = 8 };

#include "engine/kernels/vector.h"

INLINE Vector fused_multiply_add(Vector a, Vector b, Vector c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Vector larger(Vector a, Vector b) { return _mm256_max_ps(a, b); }
INLINE Vector smaller(Vector a, Vector b) { return _mm256_min_ps(a, b); }
INLINE Vector square_root(Vector x) { return _mm256_sqrt_ps(x); }

INLINE __m256i first_lanes(int64_t count) { return (__m256i)((Integers){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count); }

INLINE Vector load_part(const float *source, int64_t count) {
  return count == LANES ? load(source) : (Vector)_mm256_maskload_ps(source, first_lanes(count));
}

INLINE void store_part(float *destination, Vector x, int64_t count) {
  if (count == LANES) {
    store(destination, x);
  } else {
    _mm256_maskstore_ps(destination, first_lanes(count), x);
  }
}

#include "engine/kernels/all.h"
