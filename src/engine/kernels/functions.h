// Functions of one vector, and of two, accurate to a few units in the last place of their larger results.
#pragma once

#include <math.h>

#include "engine/kernels.h"

static const float rounding_shift = 0x1.8p23F; // adding it leaves a small number's nearest integer in the low bits

INLINE Vector absolute(Vector x) { return (Vector)((Integers)x & INT32_MAX); }

INLINE Integers is_nan(Vector x) { return (Integers)absolute(x) > (Integers)splat(INFINITY); }

// NaN stays NaN.
INLINE Vector clamp(Vector x, Vector low, Vector high) { return smaller(high, larger(low, x)); }

// exp(x) = 2^power * (1 + rest), for x within the range of float.
typedef struct {
  Integers power;
  Vector rest;
} Exponential;

INLINE Exponential split_exponential(Vector x) {
  static const float series[] = {1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2};
  Vector shifted = fused_multiply_add(x, splat((float)M_LOG2E), splat(rounding_shift));
  Vector power = shifted - rounding_shift;
  Vector reduced = fused_multiply_add(power, splat(-0.693359375F), x); // log 2 in two parts, the first of few bits
  reduced = fused_multiply_add(power, splat(2.12194440e-4F), reduced);
  Vector sum = splat(series[0]);
  UNROLL for (int i = 1; i < COUNT_OF(series); i++) sum = fused_multiply_add(sum, reduced, splat(series[i]));
  return (Exponential){((Integers)shifted & 0x7FFFFF) - 0x400000, fused_multiply_add(sum, reduced * reduced, reduced)};
}

INLINE Vector power_of_two(Integers power) { return (Vector)(((power + 127) & 0xFF) << 23); }

// For x <= 0. Results below the normal range are zero.
INLINE Vector decay(Vector x) {
  Exponential parts = split_exponential(larger(splat(-88), x));
  Vector scale = power_of_two(parts.power);
  return fused_multiply_add(parts.rest, scale, scale);
}

INLINE Vector exponential(Vector x) {
  Exponential parts = split_exponential(clamp(x, splat(-104), splat(89)));
  Integers half = parts.power >> 1; // in two steps, to reach infinity and the subnormals
  return (parts.rest + 1) * power_of_two(half) * power_of_two(parts.power - half);
}

INLINE Vector sigmoid(Vector x) {
  Vector small = decay(-absolute(x));
  return choose(x > 0, splat(1), small) / (small + 1);
}

// From exp(2x) - 1, which keeps its precision near zero.
INLINE Vector hyperbolic_tangent(Vector x) {
  Exponential parts = split_exponential(clamp(x + x, splat(-20), splat(20)));
  Vector scale = power_of_two(parts.power);
  Vector rise = fused_multiply_add(parts.rest, scale, scale - 1);
  return rise / (rise + 2);
}

// The normal distribution's tail is Abramowitz and Stegun's formula 7.1.26, halved.
INLINE Vector gelu(Vector x) {
  static const float series[] = {0.5307027145F, -0.7265760135F, 0.7107068705F, -0.142248368F, 0.127414796F};
  Vector t = 1 / fused_multiply_add(absolute(x), splat(0.2316418883F), splat(1));
  Vector sum = splat(series[0]);
  UNROLL for (int i = 1; i < COUNT_OF(series); i++) sum = fused_multiply_add(sum, t, splat(series[i]));
  Vector tail = sum * t * decay(x * x * -0.5F);
  return x * choose(x > 0, 1 - tail, tail);
}

INLINE Vector unit_ramp(Vector x, float slope, float offset) {
  return clamp(fused_multiply_add(x, splat(slope), splat(offset)), splat(0), splat(1));
}

INLINE Vector apply_unary(Op op, const Activation *activation, Vector x) {
  switch (op) {
  case OP_CLIP: return clamp(x, splat(activation->low), splat(activation->high));
  case OP_SIGMOID: return sigmoid(x);
  case OP_TANH: return hyperbolic_tangent(x);
  case OP_GELU: return gelu(x);
  case OP_GELU_TANH: return x * sigmoid(x * fused_multiply_add(x * x, splat(0.0713548163F), splat(1.5957691216F)));
  case OP_SILU: return x * sigmoid(x);
  case OP_HARD_SWISH: return x * unit_ramp(x, 1.0F / 6, 0.5F);
  case OP_HARD_SIGMOID: return unit_ramp(x, activation->alpha, activation->beta);
  case OP_LEAKY_RELU: return choose(x < 0, x * activation->alpha, x);
  case OP_EXP: return exponential(x);
  case OP_SQRT: return square_root(x);
  case OP_RSQRT: return 1 / square_root(x);
  case OP_NEG: return -x;
  case OP_ABS: return absolute(x);
  default: return x;
  }
}

INLINE Vector apply_binary(Op op, Vector a, Vector b) {
  switch (op) {
  case OP_ADD: return a + b;
  case OP_SUB: return a - b;
  case OP_MUL: return a * b;
  case OP_DIV: return a / b;
  case OP_MIN: return choose(is_nan(a), a, smaller(a, b));
  case OP_MAX: return choose(is_nan(a), a, larger(a, b));
  case OP_PRELU: return choose(a < 0, a * b, a);
  default: return (a - b) * (a - b);
  }
}

// A tail that is a clip is applied in registers; any other afterwards, while the result is still in the cache.
typedef struct {
  Vector low, high;
} Bounds;

INLINE Bounds bounds_of(const Activation *activation) {
  bool clips = activation->op == OP_CLIP;
  return (Bounds){splat(clips ? activation->low : -INFINITY), splat(clips ? activation->high : INFINITY)};
}

INLINE bool is_applied_afterwards(const Activation *activation) {
  return activation->op != OP_NONE && activation->op != OP_CLIP;
}
