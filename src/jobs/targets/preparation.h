// What a conversion does for a profile before it legalises.
#pragma once

#include "formats/profile.h"
#include "jobs/handles.h"

// Refuses a mode that the profile cannot run, and turns on what it needs.
void fit_quantization(Arena *arena, const TargetProfile *profile, nf_quantize_options *options, Texts *changes);

// Fixes each input's free first size, if the profile plans for one shape: at 1, or at that of `given`, which has a
// tensor for each input of the first entry point. The model's list of entries must be its own.
void fix_batch_sizes(Arena *arena, const TargetProfile *profile, Model *model, const Tensor *given, Texts *changes);

// Fails with the blockers, unless the profile leaves them to the processor.
void require_no_blockers(Arena *arena, const nf_prediction *prediction);
