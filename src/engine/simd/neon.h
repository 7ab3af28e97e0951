#pragma once

#include <arm_neon.h>

enum { PANEL_VECTORS = 4, SUM_REGISTERS = 24, SIGNED_INPUTS = 1 };

#include "engine/simd/four_lanes.h"

INLINE Vector fused_multiply_add(Vector a, Vector b, Vector c) { return vfmaq_f32(c, a, b); }
INLINE Vector square_root(Vector x) { return vsqrtq_f32(x); }
INLINE Vector nearest_whole(Vector x) { return vrndnq_f32(x); }

INLINE Vector load_halves(const void *source, int64_t count) {
  float16x4_t halves = {0};
  count == LANES ? (void)memcpy(&halves, source, sizeof halves) : store_start(&halves, source, 2 * count);
  return vcvt_f32_f16(halves);
}

INLINE void store_halves(void *destination, Vector x, int64_t count) {
  float16x4_t halves = vcvt_f16_f32(x);
  count == LANES ? (void)memcpy(destination, &halves, sizeof halves) : store_start(destination, &halves, 2 * count);
}

#ifdef __ARM_FEATURE_DOTPROD
enum { CODE_PANEL_VECTORS = 4, CODE_SUM_REGISTERS = 24 };

INLINE Integers add_quads(Integers sums, Integers inputs, Integers weights) {
  return vdotq_s32(sums, (int8x16_t)inputs, (int8x16_t)weights);
}
#else
enum { CODE_PANEL_VECTORS = 4, CODE_SUM_REGISTERS = 16 };

INLINE Integers add_quads(Integers sums, Integers inputs, Integers weights) {
  int16x8_t low = vmull_s8(vget_low_s8((int8x16_t)inputs), vget_low_s8((int8x16_t)weights));
  int16x8_t high = vmull_high_s8((int8x16_t)inputs, (int8x16_t)weights);
  return (Integers)((Naturals)sums + (Naturals)vpaddq_s32(vpaddlq_s16(low), vpaddlq_s16(high)));
}
#endif
