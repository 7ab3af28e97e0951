// Seeded inputs that a model accepts, and that hide no fault: signed, all different, and valid for their uses.
#pragma once

#include "ir/model.h"

// Positive numbers and pixels are for models that give nothing useful on signed ones.
typedef enum {
  SAMPLES_SIGNED,
  SAMPLES_POSITIVE,
  SAMPLES_PIXELS,
  SAMPLES_WIDE,
  SAMPLES_QUIET,
  SAMPLE_STYLES
} SampleStyle;

// Shapes for the entry's inputs, as tensors without data. Those in `given` whose type is not DTYPE_UNKNOWN are kept.
// With `unlike`, the free sizes differ from those as far as the model allows, and the result is NULL if none can.
Tensor *choose_shapes(Arena *arena, const Entry *entry, const Tensor *given, const Tensor *unlike);

typedef struct {
  const Entry *entry;
  const Tensor *shapes;
  const Graph *graph; // the entry's, for those shapes
  const struct Hint *hints;
  LIST(Slice) words;
} Sampler;

Sampler sampler_new(Arena *arena, const Entry *entry, const Tensor *shapes);
// A copy of the shapes in which the tensors without data have some. Seed 1 takes the values that the model tests for,
// and true; seed 2 does not; later ones decide for each input by chance.
Tensor *sampler_draw(Arena *arena, const Sampler *sampler, SampleStyle style, uint64_t seed);
// Both at once.
Tensor *draw_samples(Arena *arena, const Entry *entry, const Tensor *shapes, SampleStyle style, uint64_t seed);

// One for each input; of DTYPE_UNKNOWN for those that are required.
Tensor *default_inputs(Arena *arena, const Entry *entry);
