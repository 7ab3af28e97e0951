// Four lanes in the compiler's own vectors, which become SSE2, NEON or scalar code.
#include <math.h>
#include <string.h>

#define KERNELS portable_kernels
#define KERNELS_NAME "portable"
enum { LANES = 4, PANEL_VECTORS = 2, WIDE_TILE_ROWS = 4, NARROW_TILE_ROWS = 8 };

#include "engine/kernels/vector.h"

INLINE Vector fused_multiply_add(Vector a, Vector b, Vector c) { return a * b + c; }
INLINE Vector larger(Vector a, Vector b) { return choose(a > b, a, b); }
INLINE Vector smaller(Vector a, Vector b) { return choose(a < b, a, b); }
INLINE Vector square_root(Vector x) { return (Vector){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }

INLINE Vector load_part(const float *source, int64_t count) {
  return count == LANES ? load(source) : (Vector){source[0], count > 1 ? source[1] : 0, count > 2 ? source[2] : 0, 0};
}

INLINE void store_part(float *destination, Vector x, int64_t count) {
  if (count == LANES) {
    store(destination, x);
    return;
  }
  for (int i = 0; i < LANES - 1; i++) {
    if (i < count) destination[i] = x[i];
  }
}

#include "engine/kernels/all.h"
