// Arithmetic on sizes that come from files, and a seeded source of test data.
#pragma once

#include <stdint.h>

#include "base/failure.h"

static inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "a size does not fit in 64 bits");
  return sum;
}

static inline int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "a size does not fit in 64 bits");
  return product;
}

static inline int32_t checked_int32(int64_t number) {
  require(number >= INT32_MIN && number <= INT32_MAX, "%lld does not fit in 32 bits", (long long)number);
  return (int32_t)number;
}

static inline int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t clamp64(int64_t x, int64_t low, int64_t high) { return min64(max64(x, low), high); }

// The divisor is positive.
static inline int64_t floor_divide(int64_t a, int64_t b) { return a / b - (a % b < 0); }
static inline int64_t ceil_divide(int64_t a, int64_t b) { return a / b + (a % b > 0); }
static inline int64_t round_up(int64_t a, int64_t multiple) { return ceil_divide(a, multiple) * multiple; }

// A bijection in which every input bit affects every output bit (the SplitMix64 finaliser).
static inline uint64_t scramble(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9U;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EBU;
  return x ^ (x >> 31);
}

// Uniform in [0, 1).
static inline double random_unit(uint64_t *state) {
  *state += 0x9E3779B97F4A7C15U;
  return (double)(scramble(*state) >> 11) * 0x1p-53;
}
