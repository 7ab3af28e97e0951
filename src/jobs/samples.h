// Seeded inputs that a model accepts, and that hide no fault: signed, all different, and valid for their uses.
#pragma once

#include "ir/model.h"

// Later styles are for models that give nothing useful on earlier ones.
typedef enum { SAMPLES_SIGNED, SAMPLES_POSITIVE, SAMPLES_PIXELS, SAMPLE_STYLES } SampleStyle;

// Shapes for the entry's inputs, as tensors without data. Those in `given` whose type is not DTYPE_UNKNOWN are kept.
// With `unlike`, the free sizes differ from those as far as the model allows, and the result is NULL if none can.
Tensor *choose_shapes(Arena *arena, const Entry *entry, const Tensor *given, const Tensor *unlike);

// A copy of `shapes` in which the tensors without data have some.
Tensor *draw_samples(Arena *arena, const Entry *entry, const Tensor *shapes, SampleStyle style, uint64_t seed);

// One for each input; of DTYPE_UNKNOWN for those that are required.
Tensor *default_inputs(Arena *arena, const Entry *entry);
