// The part of the SIMD layer that is the same for every instruction set. The includer defines LANES before, and after:
//   fused_multiply_add(a, b, c), square_root(x)
//   larger(a, b) and smaller(a, b), which give b if either is NaN
//   load_part(source, count) and store_part(destination, x, count), for 1 to LANES elements; the rest load as zeros
#pragma once

#include <stdint.h>

// Arguments that are constants at the call, such as a tile's size, make a specialised copy of the function.
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t Integers __attribute__((vector_size(LANES * sizeof(int32_t))));
typedef float UnalignedVector __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float)), may_alias));

INLINE Vector load(const float *source) { return *(const UnalignedVector *)source; }
INLINE void store(float *destination, Vector x) { *(UnalignedVector *)destination = x; }
INLINE Vector splat(float x) { return x - (Vector){0}; }

// The mask comes from comparing vectors.
INLINE Vector choose(Integers mask, Vector if_true, Vector if_false) {
  return (Vector)((mask & (Integers)if_true) | (~mask & (Integers)if_false));
}
