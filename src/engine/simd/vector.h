// The part of the SIMD layer that is the same for every instruction set. The includer has defined LANES.
#pragma once

#include <stdint.h>
#include <string.h>

// Arguments that are constants at the call, such as a tile's size, make a specialised copy of the function.
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#define USUALLY(condition) __builtin_expect(condition, 1)

// Hides where a pointer came from. A tile then steps it in one register, where the compiler would compute each address
// before the enclosing loop, and spill them all.
INLINE void *concealed(const void *pointer) {
  __asm__ volatile("" : "+r"(pointer));
  return (void *)pointer;
}

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t Integers __attribute__((vector_size(sizeof(Vector))));
typedef uint32_t Naturals __attribute__((vector_size(sizeof(Vector)))); // they wrap around
typedef float UnalignedVector __attribute__((vector_size(sizeof(Vector)), aligned(1), may_alias));

INLINE Vector load(const void *source) { return *(const UnalignedVector *)source; }
INLINE void store(void *destination, Vector x) { *(UnalignedVector *)destination = x; }
INLINE Vector splat(float x) { return x - (Vector){0}; }
INLINE Integers splat_integer(int32_t x) { return x - (Integers){0}; }
INLINE Vector to_floats(Integers x) { return __builtin_convertvector(x, Vector); }

// The mask comes from comparing vectors.
INLINE Vector choose(Integers mask, Vector if_true, Vector if_false) {
  return (Vector)((mask & (Integers)if_true) | (~mask & (Integers)if_false));
}

// For sets without masks: fewer than 16 bytes from the start of a vector.
static __attribute__((noinline, unused)) void store_start(void *destination, const void *source, int64_t size) {
  int64_t done = 0;
  UNROLL for (int64_t piece = 8; piece > 0; piece /= 2) {
    if (!(size & piece)) continue;
    memcpy((char *)destination + done, (const char *)source + done, (size_t)piece);
    done += piece;
  }
}

INLINE Vector load_start(const void *source, int64_t size) {
  Vector x = {0};
  store_start(&x, source, size);
  return x;
}
