// Fourier transforms and complex numbers. A tensor of "parts" has a last axis for the real and the imaginary one.
#pragma once

#include "ops/compose.h"

// These two cancel, also around reshapes, slices and the like, so that a target needs no complex type.
// A real tensor's imaginary parts are zeros.
Value *complex_parts(Builder *builder, Value *x);
Value *complex_of_parts(Builder *builder, Value *parts);
Value *complex_magnitude(Builder *builder, Value *x);
Value *complex_product(Builder *builder, Value *a, Value *b);

// How many bins a real signal of this length has.
Value *one_sided_length(Builder *builder, Value *length);

typedef struct {
  int axis;          // counted from the front, and not the last
  Value *length;     // an int64 vector of one, to which the signal is cut or filled up; NULL for its own
  bool is_inverse;   // which divides by the length
  bool is_one_sided; // the signal is real, and the spectrum has only the first half of its bins
} Fourier;

// Takes one part or two. Gives two, or one for the inverse of a one-sided spectrum.
Value *fourier_transform(Builder *builder, Value *parts, Fourier transform);
// The complex spectrum of reals along their last two axes, which are cut or filled up to the lengths. It is one-sided
// along the last.
Value *real_fft_2d(Builder *builder, Value *x, Value *lengths);
