#pragma once

#include "formats/profile.h"
#include "jobs/handles.h"

// What converting the model for the profile would report. Nothing is written, and no weight is read. What it would
// change in the interface is among the warnings.
const nf_prediction *rehearse_conversion(Arena *arena, const nf_model *model, const TargetProfile *profile);
