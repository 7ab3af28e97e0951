// What the readers of the StableHLO operators share.
#pragma once

#include "formats/tflite/reader.h"

// A list among the options, of `count` numbers, which are all `fallback` if the list is absent.
Value *sized_option(Import *import, const char *name, int count, int64_t fallback);
// Distinct axes below the rank.
Axes axes_option(Import *import, const char *name, int rank);

// Spreads the elements `strides` apart, and then pads by margins of [rank, 2], or cuts where they are negative.
Value *spread_and_pad(Builder *builder, Value *x, Value *strides, Value *margins, Value *filler);
