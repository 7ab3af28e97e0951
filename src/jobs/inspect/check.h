#pragma once

#include "jobs/inspect/outline.h"

// Why the layer cannot be run, unless that is the fault of one inside it; else NULL.
const char *own_problem(const Layer *layer);
