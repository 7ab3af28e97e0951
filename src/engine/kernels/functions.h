// Functions of one vector, and of two, accurate to a few units in the last place of their larger results.
#pragma once

#include <math.h>

#include "engine/kernels/set.h"

static const float rounding_shift = 0x1.8p23F; // adding it leaves a small number's nearest integer in the low bits

INLINE Vector absolute(Vector x) { return (Vector)((Integers)x & INT32_MAX); }

INLINE Integers is_nan(Vector x) { return (Integers)absolute(x) > (Integers)splat(INFINITY); }

// NaN stays NaN.
INLINE Vector clamp(Vector x, Vector low, Vector high) { return smaller(high, larger(low, x)); }

INLINE Vector with_sign_of(Vector size, Vector x) { return (Vector)((Integers)size | ((Integers)x & INT32_MIN)); }

// The highest coefficient is first.
INLINE Vector polynomial(Vector x, const float *coefficients, int count) {
  Vector sum = splat(coefficients[0]);
  UNROLL for (int i = 1; i < count; i++) sum = fused_multiply_add(sum, x, splat(coefficients[i]));
  return sum;
}

// x = power * log(2) + rest, where the power is whole and the rest small. The low bits of `exponent` are those of the
// float 2^power, which is 0 for a power of -127 and infinite for one of 128.
typedef struct {
  Naturals exponent;
  Vector rest;
} Reduction;

static const float exponent_shift = 0x1.8p23F + 127;

INLINE Reduction reduce_by_log_2(Vector x) {
  Vector shifted = fused_multiply_add(x, splat((float)M_LOG2E), splat(exponent_shift));
  Vector power = shifted - exponent_shift;
  Vector rest = fused_multiply_add(power, splat(-0.693359375F), x); // log 2 in two parts, the first of few bits
  return (Reduction){(Naturals)shifted, fused_multiply_add(power, splat(2.12194440e-4F), rest)};
}

INLINE Vector power_of_two(Naturals exponent) { return (Vector)(exponent << 23); }

// This polynomial, and those of normal_tail(), are minimax fits.
INLINE Vector exponential_of_rest(Vector rest) {
  static const float series[] = {0.00829032195F, 0.0418979468F, 0.166676362F, 0.499991494F, 0.999999707F, 1};
  return polynomial(rest, series, COUNT_OF(series));
}

// exp(x), for x <= 0. Results below the normal range are zero.
INLINE Vector decay(Vector x) {
  Reduction parts = reduce_by_log_2(larger(splat(-88), x));
  return exponential_of_rest(parts.rest) * power_of_two(parts.exponent);
}

// In two steps, to reach infinity and the subnormals.
INLINE Vector exponential(Vector x) {
  Reduction parts = reduce_by_log_2(clamp(x, splat(-104), splat(89)));
  Naturals doubled = parts.exponent + 127;
  return exponential_of_rest(parts.rest) * power_of_two(doubled >> 1) * power_of_two(doubled - (doubled >> 1));
}

// factor / (1 + exp(-x))
INLINE Vector times_sigmoid(Vector factor, Vector x) {
  Reduction parts = reduce_by_log_2(clamp(-x, splat(-88), splat(89)));
  return factor / fused_multiply_add(exponential_of_rest(parts.rest), power_of_two(parts.exponent), splat(1));
}

INLINE Vector sigmoid(Vector x) { return times_sigmoid(splat(1), x); }

// exp(x) - 1, which keeps its precision near zero. It stops rising at 20.
INLINE Vector rise_of(Vector x) {
  static const float series[] = {1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2};
  Reduction parts = reduce_by_log_2(clamp(x, splat(-20), splat(20)));
  Vector rise =
      fused_multiply_add(polynomial(parts.rest, series, COUNT_OF(series)), parts.rest * parts.rest, parts.rest);
  Vector scale = power_of_two(parts.exponent);
  return fused_multiply_add(rise, scale, scale - 1);
}

INLINE Vector hyperbolic_tangent(Vector x) {
  Vector rise = rise_of(x + x);
  return rise / (rise + 2);
}

// The chance that a normal variable exceeds |x|, as 2 to the power of a polynomial that never rises.
INLINE Vector normal_tail(Vector x) {
  static const float logarithm_series[] = {-2.33494224e-6F, 3.37377311e-5F, -1.61293409e-4F,
                                           -1.91704631e-4F, 0.00712686665F, -0.0525336142F,
                                           -0.459198281F,   -1.15110604F,   -1};
  static const float power_series[] = {0.00132647388F, 0.00967151668F, 0.0555073375F, 0.24022242F, 0.693146978F, 1};
  Vector power = larger(splat(-127), polynomial(absolute(x), logarithm_series, COUNT_OF(logarithm_series)));
  Vector shifted = power + exponent_shift;
  Vector rest = power - (shifted - exponent_shift);
  return polynomial(rest, power_series, COUNT_OF(power_series)) * power_of_two((Naturals)shifted);
}

INLINE Vector gelu(Vector x) {
  Vector tail = normal_tail(x);
  return x * choose(x > 0, 1 - tail, tail);
}

// Near zero the formula above would lose the result's leading digits, so Taylor's series takes over.
INLINE Vector error_function(Vector x) {
  static const float series[] = {-1.0F / 1320, 1.0F / 216, -1.0F / 42, 1.0F / 10, -1.0F / 3, 1};
  Vector near = polynomial(x * x, series, COUNT_OF(series)) * x * (float)M_2_SQRTPI;
  return choose(absolute(x) < 0.5F, near, with_sign_of(1 - 2 * normal_tail(x * (float)M_SQRT2), x));
}

// log((1 + x) / (1 - x)), for x of at most a third.
INLINE Vector log_of_ratio(Vector x) {
  static const float series[] = {2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3};
  return fused_multiply_add(polynomial(x * x, series, COUNT_OF(series)), x * x * x, x + x);
}

// x = 2^power * fraction, with the fraction between the square roots of a half and of two.
INLINE Vector logarithm(Vector x) {
  Integers is_subnormal = x < 0x1p-126F;
  Naturals bits = (Naturals)choose(is_subnormal, x * 0x1p23F, x);
  Integers power = (Integers)(bits - (Naturals)splat((float)M_SQRT1_2)) >> 23;
  Vector fraction = (Vector)(bits - ((Naturals)power << 23));
  Vector result = fused_multiply_add(to_floats(power - (is_subnormal & 23)), splat((float)M_LN2),
                                     log_of_ratio((fraction - 1) / (fraction + 1)));
  Vector special = choose(x == 0, splat(-INFINITY), choose(x < 0, splat(NAN), x));
  return choose((x > 0) & (x < INFINITY), result, special);
}

INLINE Vector softplus(Vector x) {
  Vector small = decay(-absolute(x));
  return larger(splat(0), x) + log_of_ratio(small / (small + 2));
}

static const float largest_angle = 8192; // beyond it, the reduction below loses digits

// sin(x + quarters * pi / 2)
INLINE Vector sine(Vector x, int quarters) {
  static const float odd_series[] = {1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6};
  static const float even_series[] = {-1.0F / 3628800, 1.0F / 40320, -1.0F / 720, 1.0F / 24, -1.0F / 2, 1};
  static const float quarter_turn[] = {0x1.92p0F, 0x1.fb4p-12F, 0x1.444p-24F, 0x1.68c234p-39F}; // in short parts
  Vector shifted = fused_multiply_add(x, splat((float)M_2_PI), splat(rounding_shift));
  Naturals quadrant = (Naturals)shifted + (uint32_t)quarters;
  UNROLL for (int i = 0; i < COUNT_OF(quarter_turn); i++) {
    x = fused_multiply_add(shifted - rounding_shift, splat(-quarter_turn[i]), x);
  }
  Vector odd = fused_multiply_add(polynomial(x * x, odd_series, COUNT_OF(odd_series)), x * x * x, x);
  Vector size = choose((quadrant & 1) != 0, polynomial(x * x, even_series, COUNT_OF(even_series)), odd);
  return (Vector)((Naturals)size ^ (quadrant & 2) << 30);
}

// Beyond tan(pi / 8) and tan(3 pi / 8), the angle is measured from an eighth and from a quarter of a turn.
INLINE Vector arc_tangent(Vector x) {
  static const float series[] = {-1.0F / 15, 1.0F / 13, -1.0F / 11, 1.0F / 9, -1.0F / 7, 1.0F / 5, -1.0F / 3};
  Vector size = absolute(x);
  Integers is_steep = size > (float)(M_SQRT2 + 1);
  Integers is_flat = size < (float)(M_SQRT2 - 1);
  Vector rest = choose(is_flat, size, choose(is_steep, splat(-1), size - 1) / choose(is_steep, size, size + 1));
  Vector start = choose(is_flat, splat(0), choose(is_steep, splat((float)M_PI_2), splat((float)M_PI_4)));
  Vector angle = fused_multiply_add(polynomial(rest * rest, series, COUNT_OF(series)), rest * rest * rest, rest);
  return with_sign_of(absolute(start + angle), x);
}

// For an exponent that is a small whole number, or not whole.
INLINE Vector power_of(Vector x, float exponent) {
  int whole = (int)fminf(fabsf(exponent), MAX_WHOLE_EXPONENT);
  if ((float)whole != fabsf(exponent)) {
    x = choose(x == -INFINITY, -x, x);
    return exponent == 0.5F ? square_root(x + 0) : exponential(logarithm(x) * exponent);
  }
  Vector product = splat(1);
  for (; whole; whole /= 2, x *= x) {
    if (whole % 2) product *= x;
  }
  return exponent < 0 ? 1 / product : product;
}

INLINE Vector rounded_down(Vector x) {
  Vector nearest = nearest_whole(x);
  return choose(nearest > x, nearest - 1, nearest);
}

INLINE Vector unit_ramp(Vector x, float slope, float offset) {
  return clamp(fused_multiply_add(x, splat(slope), splat(offset)), splat(0), splat(1));
}

INLINE Vector hard_swish(Vector x) { return x * unit_ramp(x, 1.0F / 6, 0.5F); }

INLINE Vector combine(Op op, Vector a, Vector b) {
  switch (op) {
  case OP_ADD: return a + b;
  case OP_SUB: return a - b;
  case OP_MUL: return a * b;
  case OP_DIV: return a / b;
  case OP_MIN: return choose(is_nan(a), a, smaller(a, b));
  case OP_MAX: return choose(is_nan(a), a, larger(a, b));
  case OP_MAX_POOL: return larger(b, a); // where NaN need not win
  case OP_PRELU: return choose(a < 0, a * b, a);
  default: return (a - b) * (a - b);
  }
}

// Halves the vectors, and the lanes that each of the original ones has in them. Returns how many are left.
INLINE int combine_neighbours(Op op, Vector *vectors, int count) {
  UNROLL for (int i = 0; i < count; i += 2) {
    Vector partner = vectors[i + 1 < count ? i + 1 : i];
    vectors[i / 2] = combine(op, even_lanes(vectors[i], partner), odd_lanes(vectors[i], partner));
  }
  return (count + 1) / 2;
}

// Combines the lanes of each vector. The results are then the first `count` floats of the array.
// As a loop, this would be unrolled too late for the vectors to stay in registers.
INLINE void combine_lanes(Op op, Vector *vectors, int count) {
  if (LANES >= 16) count = combine_neighbours(op, vectors, count);
  if (LANES >= 8) count = combine_neighbours(op, vectors, count);
  combine_neighbours(op, vectors, combine_neighbours(op, vectors, count));
}
