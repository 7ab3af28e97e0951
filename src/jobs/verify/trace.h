// Follows a mismatch back to the first node at which two models part.
#pragma once

#include "engine/engine.h"
#include "jobs/verify/twins.h"

// One model, with the inputs of the call in question, its states among them.
typedef struct {
  const Graph *graph;
  const Tensor *inputs;
  Engine *engine;
  int output_count; // that the other model has too, in the same order
  int pinned_count; // the last inputs stand for results at near-ties, and are exact
} Side;

// A value of the source, the one of its name in the written model, and what each holds.
typedef struct {
  Value *value, *other;
  const Tensor *expected, *actual;
} Twin;

typedef struct {
  const Tensor *expected, *actual; // all of each model's values, by their indices
  LIST(Twin) twins;                // in the source's order of computing
} Trace;

Trace trace_models(Arena *arena, const Side *source, const Side *written);
// Whether any of the model's values agrees with the tensor, in some layout.
bool is_computed_by(Arena *arena, const Side *side, const Tensor *expected, Tolerance tolerance);

typedef struct {
  const Origin *origin; // NULL if all the values that both models have agree
  // Whether the node is one that jumps, as an ArgMax does, and the inputs on which the two differ are within
  // rounding error of a jump. Then both graphs have been changed to use the source's result there.
  bool was_near_tie;
  // If the node rounds its input, perhaps inside a composite: the source with that input moved enough to turn some
  // ties. If it follows a normalisation: with that one's input moved by a rounding error. Else its graph is NULL.
  Side shaken;
} Divergence;

Divergence find_divergence(Arena *arena, Side *source, Side *written, double tolerance);
