// From a graph for one sample to one for many.
#pragma once

#include "ir/graph.h"

// The first `input_count` inputs, and whatever depends on them, hold `count` samples one after the other: the first
// axis is that many times as long, and a scalar becomes a vector. The graph's shapes are static.
const Graph *batched_graph(Arena *arena, const Graph *graph, int input_count, int64_t count);
Type batched_type(const Type *type, int64_t count);
