#pragma once

#include "jobs/inspect/outline.h"
#include "jobs/result.h"

// All of nf_summarize() but the layers.
void summarize(Arena *arena, const nf_model *model, const Outline *outline, nf_summary *summary);
ResultWriter write_summary_json;
