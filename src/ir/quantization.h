// How integer codes stand for real numbers.
#pragma once

#include "base/arena.h"

enum { PER_TENSOR = -1 };

// real = scale * (code - zero_point). An operator on quantised values means: dequantise, compute, quantise.
typedef struct {
  int axis; // PER_TENSOR, or the axis that has one scale and zero point for each position
  int count;
  const float *scales;
  const int32_t *zero_points;
  uint64_t hash;
} Quantization;

// Checks the numbers. One scale is always PER_TENSOR. The arrays are not copied.
const Quantization *quantization_new(Arena *arena, int axis, int count, const float *scales,
                                     const int32_t *zero_points);
const Quantization *quantization_on_axis(Arena *arena, const Quantization *quantization, int axis);
// That of a bias, which is added to the products of an input and a weight.
const Quantization *product_quantization(Arena *arena, const Quantization *input, const Quantization *weight);
bool quantization_is_centered(const Quantization *quantization);
// Either may be NULL.
bool quantization_equal(const Quantization *a, const Quantization *b);
static inline bool is_per_axis(const Quantization *quantization) {
  return quantization && quantization->axis != PER_TENSOR;
}
