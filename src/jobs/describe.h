// What the public API says about an open model.
#pragma once

#include "jobs/handles.h"

nf_model_info describe_model(Arena *arena, const Model *model, const Source *source);
