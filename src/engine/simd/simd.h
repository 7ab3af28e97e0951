// The layer that kernels are written over. The build names the instruction set, whose header defines:
//
//   LANES, and for products PANEL_VECTORS, CODE_PANEL_VECTORS and how many SUM_REGISTERS and CODE_SUM_REGISTERS to use
//   EVEN_LANES, ODD_LANES, LOW_LANES and HIGH_LANES: the shuffles of two vectors that are used below
//   fused_multiply_add(a, b, c), square_root(x), nearest_whole(x)
//   larger(a, b) and smaller(a, b), which give b if either is NaN
//   load_part(source, count) and store_part(destination, x, count), for 1 to LANES elements; the rest load as zeros
//   load_bytes() and store_bytes(), likewise, for a byte in each lane; load_halves() and store_halves() for float16
//   add_quads(sums, inputs, weights): adds the products of each lane's four bytes. See SIGNED_INPUTS
//   or, where the instruction on bytes saturates, MULTIPLIES_PAIRS and add_pairs() on each lane's two 16-bit numbers;
//   load_pairs() makes those of half a vector of signed bytes
//   weave_bytes(rows): of four vectors of bytes, makes four in which each lane has one byte of each, in order
#pragma once

#include SIMD_HEADER

#ifdef MULTIPLIES_PAIRS
typedef int16_t Shorts __attribute__((vector_size(sizeof(Vector))));
typedef uint16_t UnsignedShorts __attribute__((vector_size(sizeof(Vector))));

// The even bytes, and then the odd ones.
INLINE Integers add_quads(Integers sums, Integers inputs, Integers weights) {
  sums = add_pairs(sums, inputs & 0x00FF00FF, (Integers)((Shorts)((UnsignedShorts)weights << 8) >> 8));
  return add_pairs(sums, (Integers)((UnsignedShorts)inputs >> 8), (Integers)((Shorts)weights >> 8));
}
#else
#define MULTIPLIES_PAIRS 0
#endif

INLINE Vector even_lanes(Vector a, Vector b) { return __builtin_shufflevector(a, b, EVEN_LANES); }
INLINE Vector odd_lanes(Vector a, Vector b) { return __builtin_shufflevector(a, b, ODD_LANES); }
// a[0], b[0], a[1], b[1]..., and the same from their upper halves.
INLINE Vector zip_low(Vector a, Vector b) { return __builtin_shufflevector(a, b, LOW_LANES); }
INLINE Vector zip_high(Vector a, Vector b) { return __builtin_shufflevector(a, b, HIGH_LANES); }

INLINE Integers lane_numbers(void) {
  Integers numbers;
  UNROLL for (int i = 0; i < LANES; i++) numbers[i] = i;
  return numbers;
}
