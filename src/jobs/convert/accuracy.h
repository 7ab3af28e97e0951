// What quantisation costs at a model's outputs.
#pragma once

#include "jobs/dataset.h"
#include "jobs/progress.h"
#include "quantize/quantize.h"

// A loss for each output, on the first samples of the dataset, or on seeded ones if that is NULL. An output that
// cannot be compared has NaN. Fails if an output, or a slice of one, has been wiped out.
Loss *measure_accuracy(Arena *arena, const Entry *original, const Entry *quantized, const Dataset *dataset,
                       Progress progress);
