// Many samples of a model's inputs.
#pragma once

#include "ir/model.h"
#include "nnferry.h"

typedef struct Dataset Dataset;

// NULL if there are no samples.
Dataset *dataset_open(Arena *arena, const Entry *entry, const nf_samples *samples);
int64_t dataset_count(const Dataset *dataset);

// A tensor for each of the entry's inputs, checked, and free of NaNs. Whatever has to be read goes in `scratch`.
Tensor *dataset_sample(Arena *scratch, const Dataset *dataset, int64_t index);
