// Runs a model and the file that was written from it, and compares them.
#pragma once

#include "engine/engine.h"
#include "ir/model.h"
#include "jobs/compare.h"
#include "jobs/progress.h"

enum { CALLS_WITH_STATE = 3 };

typedef struct {
  const Tensor *given; // for each input; those of DTYPE_UNKNOWN are seeded. May be NULL.
  Progress progress;   // told often, since that is also how a caller cancels
  Texts *notes;        // gets a line for what the comparison could not cover
} Verification;

typedef struct {
  const char *doubt; // why nothing can be said; NULL if the two agree
  int runs;
  double largest_error, largest_steps;
} Agreement;

// Fails with FAILURE_MISMATCH, naming the first node that diverges, if the two differ.
Agreement verify_entry(Arena *arena, const Entry *source, const Entry *written, const Verification *verification);

// One that runs a graph as it stands, and ends a loop that goes on for too long.
Engine *verifying_engine(Arena *arena);
bool computes_in_halves(const Graph *graph);
// What rounding may do to the graph's floats, as a share of their largest magnitude.
double rounding_tolerance(const Graph *graph);
// Codes may also differ by a step, and so may the floats that they are turned back into.
Tolerance tolerance_for(const Value *output, double relative);
