// Finds the ranges of a graph's values by running it on samples, one at a time.
#pragma once

#include "jobs/dataset.h"
#include "jobs/progress.h"
#include "quantize/quantize.h"

// Fills in an observation for each value that the scheme may round. With `clips_outliers`, a second pass narrows each
// range to the one of least squared error.
void calibrate(Arena *arena, const Entry *entry, const Scheme *scheme, const Dataset *dataset, bool clips_outliers,
               Progress progress, Observation *observations);
