// The engine's own parts: plans, their steps, and how a step is prepared.
#pragma once

#include "engine/engine.h"
#include "ops/target.h"

typedef struct Plan Plan;
typedef struct Step Step;

struct Step {
  void (*run)(const Step *step);
  void *state;        // of run()
  const char *kernel; // its name in a profile
  double operations;
  Plan *plan;
  const Engine *engine;
  const Node *node;
  const Tensor **inputs; // NULL where absent, or packed into `state`
  Tensor **outputs;

  // What the step does for the nodes after its own.
  const Tensor *residual;
  Activation activation;
};

struct Plan {
  Engine *engine;
  Arena *arena;
  Arena *scratch;     // for one step
  Arena *temporaries; // results whose size is not planned; they last until the next run
  const Graph *graph;
  struct Slot *slots;          // for each value
  LIST(struct Slot *) planned; // those with a place in the block, in the order of their first steps
  LIST(Step) steps;
  const Tensor **results;
  Tensor *outputs;
  int current_step; // being prepared or run
};

// ---- plan.c

Target engine_target(void);
// The graph has been legalised for engine_target().
Plan *plan_new(Arena *arena, Engine *engine, const Graph *graph);
const Tensor *plan_run(Plan *plan, const Tensor *inputs);

// Whether all the node's shapes are known before the run.
bool node_is_static(const Node *node);

// ---- profile.c

void run_timed(Profile *profile, const Step *step);

// ---- memory.c

void start_slots(Plan *plan);
// The tensor for a value that the current step reads or writes. Its data has an address once the plan is finished.
Tensor *plan_read(Plan *plan, const Value *value);
Tensor *plan_write(Plan *plan, const Value *value, bool is_planned);
// Makes a value another name for the memory of `source`. Returns whether its address is known without a run.
bool plan_alias(Plan *plan, const Value *value, const Value *source);
Tensor *plan_input(Plan *plan, int index);
// Floats that only the current step uses.
Tensor *plan_workspace(Plan *plan, int64_t count);
// Memory that the engine's plans share under a key, until the last of them is freed. NULL if there is none.
void *plan_find_shared(Plan *plan, Slice key);
// For a key that was not found. The caller fills the memory, before anything that can fail.
void *plan_add_shared(Plan *plan, Slice key, size_t size);
// Gives every planned tensor its address.
void place_slots(Plan *plan);

// ---- The steps. Each function sets `run` if it has a kernel for the node, and the inputs that the kernel reads.

void bind_inputs(Step *step);
void bind_input(Step *step, int index);

void prepare_product(Step *step); // steps_gemm.c: MATMUL, and CONV unless it is depthwise
void prepare_transposed(Step *step);
void prepare_window(Step *step); // steps_images.c
void prepare_resize(Step *step);
void prepare_pointwise(Step *step); // steps_simple.c
void prepare_rows(Step *step);
void prepare_conversion(Step *step);
void prepare_recurrent(Step *step); // steps_recurrent.c
void prepare_dynamic(Step *step);   // steps_dynamic.c: control flow, and shapes that depend on data

// Whether the functions above take the node, which is static and on float32.
bool runs_as_window(const Node *node);
bool runs_as_rows(const Node *node);
bool runs_as_recurrent(const Node *node);
bool resizes_image(const Node *node);

static inline const float *floats_of(const Tensor *tensor) { return tensor ? tensor->data : NULL; }

// How many items make a share that is worth another thread's while, if each takes about `cost` operations.
static inline int64_t grain_for(int64_t cost) { return 1 + (1 << 15) / (cost + 1); }
