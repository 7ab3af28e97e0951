// Four lanes in the compiler's own vectors, which become SSE2, scalar code or whatever the processor has.
#pragma once

#include <math.h>

#include "ir/dtype.h"

enum { PANEL_VECTORS = 2, SUM_REGISTERS = 8, CODE_PANEL_VECTORS = 2, CODE_SUM_REGISTERS = 8, SIGNED_INPUTS = 0 };

#include "engine/simd/four_lanes.h"

INLINE Vector fused_multiply_add(Vector a, Vector b, Vector c) { return a * b + c; }
INLINE Vector square_root(Vector x) { return (Vector){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])}; }

// From 2^23 on, floats are whole.
INLINE Vector nearest_whole(Vector x) {
  Vector size = (Vector)((Integers)x & INT32_MAX);
  Integers rounded = (Integers)(size + 0x1p23F - 0x1p23F) | ((Integers)x & INT32_MIN);
  return choose(size < 0x1p23F, (Vector)rounded, x);
}

INLINE Vector load_halves(const void *source, int64_t count) {
  uint16_t halves[LANES] = {0};
  double reals[LANES];
  store_start(halves, source, 2 * count);
  load_reals((Lane){DTYPE_FLOAT16, halves, .stride = 1}, LANES, reals);
  return (Vector){(float)reals[0], (float)reals[1], (float)reals[2], (float)reals[3]};
}

INLINE void store_halves(void *destination, Vector x, int64_t count) {
  store_reals((Lane){DTYPE_FLOAT16, destination, .stride = 1}, count, (double[]){x[0], x[1], x[2], x[3]});
}

INLINE Naturals add_halves(Shorts x) { return (Naturals)(((Integers)((Naturals)x << 16) >> 16) + ((Integers)x >> 16)); }

// The product of an unsigned and a signed byte fits in 16 bits.
INLINE Integers add_quads(Integers sums, Integers inputs, Integers weights) {
  Shorts even = (Shorts)(inputs & 0x00FF00FF) * ((Shorts)((Naturals)weights << 8) >> 8);
  Shorts odd = (Shorts)(inputs >> 8 & 0x00FF00FF) * ((Shorts)weights >> 8);
  return (Integers)((Naturals)sums + add_halves(even) + add_halves(odd));
}
