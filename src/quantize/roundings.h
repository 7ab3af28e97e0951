// Where a graph's values are rounded to codes, and with which scales.
#pragma once

#include "quantize/quantize.h"

typedef struct {
  DType dtype;
  const Quantization *quantization; // NULL where the value stays as it is
} Codes;

typedef struct {
  Codes *codes;      // for each value: what it is rounded to, or already has been
  bool *is_rounded;  // for each value: the rounding is to be added
  bool *takes_codes; // for each node, by its index: its constants are rounded too
} Roundings;

Roundings plan_roundings(Arena *arena, const Entry *entry, Scheme *scheme, const Observation *observations);
