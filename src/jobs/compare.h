// When two results count as the same.
#pragma once

#include "ir/tensor.h"

// A slice is judged against its own magnitude, but a near-empty one carries the rounding of its large neighbours.
#define LEAST_SHARE_OF_WHOLE 0.02

// How far results may differ. Floats are judged against the largest magnitude near them, never against 1.
typedef struct {
  double relative; // for floats
  double absolute; // for floats that come straight from codes: one step
  int steps;       // for integers: 1 for codes, else 0
  double noise;    // for floats: what the model's own sensitivity to rounding adds
} Tolerance;

typedef struct {
  bool agrees;
  bool says_something; // the expected values are not all the same, nor all NaN
  double error;        // of floats: the largest, relative to the largest magnitude; of integers: in steps
  int64_t worst;       // the element that is furthest out; -1 if the shapes or types differ
} Comparison;

Comparison compare_tensors(Arena *arena, const Tensor *expected, const Tensor *actual, Tolerance tolerance);

// Between the floats of two tensors; 0 if they hold none, or differ in shape. Infinite if only one has overflowed.
double largest_difference(Arena *arena, const Tensor *a, const Tensor *b);

// The elements in ascending order, as float64: a form that does not depend on the layout.
Tensor sorted_elements(Arena *arena, const Tensor *tensor);

// A copy in which each float is multiplied by a random factor within `amount` of 1, and moved by `amount * floor`.
Tensor disturbed(Arena *arena, const Tensor *tensor, double amount, double floor, uint64_t seed);

double largest_magnitude(Arena *arena, const Tensor *tensor);
