// Follows a mismatch back to the first node at which two models part. Values keep their source's names through
// every pass and into the written file, which is how the two are lined up.
#pragma once

#include "engine/engine.h"
#include "jobs/compare.h"

// One model, with the inputs of the call in question, its states among them.
typedef struct {
  const Graph *graph;
  const Tensor *inputs;
  Engine *engine;
} Side;

typedef struct {
  const Origin *origin; // NULL if all the values that both models have agree
  double error;
  // Whether the node is one that jumps, as an ArgMax does, and the inputs on which the two differ are within
  // rounding error of a jump. Then both graphs have been changed to use the source's result there.
  bool was_near_tie;
} Divergence;

Divergence find_divergence(Arena *arena, Side *source, Side *written, double tolerance);
