// What would become of a model on a target, in the public API's form.
#pragma once

#include <json.h>

#include "formats/profile.h"
#include "jobs/handles.h"

// `graph` is the chosen entry point's, with the origins that the findings name. The profile is NULL for half precision.
nf_prediction *publish_prediction(Arena *arena, const TargetProfile *profile, const Prediction *prediction,
                                  const Graph *graph);

// Judges the file itself if it is in the profile's format, and else what converting it would write.
const nf_prediction *predict_for_target(Arena *arena, const nf_model *model, const char *target);

// In half_precision.c. Inputs that are left out are seeded.
const nf_prediction *predict_for_half_precision(Arena *arena, const nf_model *model, const nf_tensor *inputs,
                                                int count);

// A ResultWriter.
void write_prediction(json_object *object, const void *result);
