// The front end of speech models, as TensorFlow and TFLite define it.
#pragma once

#include "ops/compose.h"

// One axis becomes two: the frames that fit whole, and the places in each. The sizes are int64 vectors of one.
Value *frames_along(Builder *builder, Value *x, int axis, Value *length, Value *stride);

// From samples [count, channels] to [channels, frames, bins]. Each frame has a Hann window, and is filled up with zeros
// to a power of two.
Value *spectrogram(Builder *builder, Value *samples, int64_t window, int64_t stride, bool is_squared);

typedef struct {
  float lowest, highest; // frequencies, in hertz
  int64_t filters, coefficients;
} Cepstrum;

// From squared magnitudes [channels, frames, bins] to mel-frequency cepstral coefficients, for an integer sample rate.
Value *mel_cepstrum(Builder *builder, Value *squares, Value *rate, Cepstrum cepstrum);
