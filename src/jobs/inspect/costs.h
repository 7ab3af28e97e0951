// What a graph takes to run, from its shapes alone. A free size counts as 1.
#pragma once

#include "ops/operator.h"

// Of convolutions, matrix products and recurrent cells. A loop counts as one turn, and a branch as its costlier side.
double node_multiply_adds(const Node *node);
double graph_multiply_adds(const Graph *graph);

// The most that the graph's values take at once, if each node runs by itself, in order. Weights do not count.
double peak_activation_bytes(Arena *arena, const Graph *graph);

// What kind of work an operator does, from the lightest.
typedef enum {
  WORK_NONE,
  WORK_SHAPE,
  WORK_MOVEMENT,
  WORK_CONVERSION,
  WORK_ARITHMETIC,
  WORK_ACTIVATION,
  WORK_POOLING,
  WORK_NORMALIZATION,
  WORK_PRODUCT,
  WORK_CONTROL,
  WORK_UNKNOWN,
} Work;

Work work_of(Op op);
// Of `op` and the node's operator, or those in it if it is a composite, the one that does the heaviest kind of work.
Op heavier_operator(Op op, const Node *node);
