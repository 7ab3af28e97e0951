// Calls to an entry point, with its state carried from each to the next.
#pragma once

#include "engine/engine.h"
#include "ir/model.h"

typedef struct {
  Arena *arena;
  const Entry *entry;
  Program *program;
  Tensor *inputs;            // the caller fills in its own; the states follow
  Destination *destinations; // the same for the outputs, though the caller need not
  Tensor *initial_states;
  Tensor *states[2]; // a call reads one set, and its results go to the other
  int current;
} Runner;

Runner *runner_new(Arena *arena, Engine *engine, const Entry *entry);
// Returns all the graph's outputs, as program_run() does. After a failure the state is as it was.
const Tensor *runner_call(Runner *runner);
void runner_reset(Runner *runner);
