// Sizes that depend on data, such as the length of a spoken sentence, are known once the nodes that decide them have
// run. The layers after those can then be planned together, with their fusions and their shared memory.
#pragma once

#include "ir/graph.h"

// The first stage's outputs are the inputs of the rest.
typedef struct {
  const Graph *first;
  const Graph *rest; // NULL if the graph is best run as one
} Stages;

Stages split_into_stages(Arena *arena, const Graph *graph);
