// Runs graphs. A program is compiled for each set of input shapes into a plan: a flat list of steps over one block
// of memory.
#pragma once

#include "base/map.h"
#include "base/mappings.h"
#include "base/threads.h"
#include "engine/kernels.h"
#include "engine/profile.h"
#include "ir/graph.h"

typedef struct {
  double next_look;      // by the wall clock
  double seconds;        // that this thread had run for at the last look
  double wasted_seconds; // in loops that were given up, so that trying other inputs does not multiply the wait
} LoopClock;

// What outlives a plan. For one thread at a time.
typedef struct {
  Arena *arena;
  const Kernels *kernels;
  Pool *pool;
  Map weights;       // packed or decoded constants, by fingerprint, so that a new shape packs nothing again
  Mappings sources;  // files whose weights need not stay in memory once they are packed
  bool is_literal;   // runs a graph as it stands, with no rewrites that it can do without
  bool runs_rarely;  // so large weights are packed as they are needed, in memory that is used again
  bool loops_freely; // else a loop fails at the limits of base/limits.h
  bool (*should_stop)(void *context); // asked now and then while a loop runs; may be NULL
  void *stop_context;
  LoopClock clock;
  Profile *profile; // while one is being taken
} Engine;

// The instruction set may be NULL for the best.
Engine *engine_new(Arena *arena, int threads, const char *instruction_set);

typedef struct Program Program;

// The arena is the engine's, or one inside it.
Program *program_new(Arena *arena, Engine *engine, const Graph *graph);

// The outputs are valid until the program's next run, and while the inputs are.
const Tensor *program_run(Program *program, const Tensor *inputs);

// Memory for an output, that nothing else in the run overlaps. With no data, it is none.
typedef struct {
  void *data;
  size_t size;
} Destination;

// The same, with a destination for each output. An output is computed there if it fits and needs no copy for that.
const Tensor *program_run_into(Program *program, const Tensor *inputs, const Destination *destinations);
