// The engine's own parts: plans, their steps, and the memory that those read and write.
#pragma once

#include "base/numbers.h"
#include "engine/engine.h"
#include "ops/target.h"

typedef struct Plan Plan;
typedef struct Step Step;

// ---- Slots

enum { SLOT_ALIGNMENT = 64 };

// What one worker has of a tensor that never exists whole. See bands.c.
typedef struct {
  _Alignas(SLOT_ALIGNMENT) int64_t shift; // from where a byte would be in the whole tensor, to where it is
} BandShift;

// A value's memory, or that of something between two steps of one node.
typedef struct Slot {
  Tensor tensor;      // in a view, its data is not kept up to date
  struct Slot *owner; // itself unless it is a view
  int64_t offset;     // of a view, in bytes
  BandShift *shifts;  // for each worker; NULL for a whole tensor
  bool is_wanted;     // by a step, or as a result
  bool is_planned;    // has a place in the plan's block, with CODE_OVERREAD bytes to spare
  bool is_kept;       // until the end of the run
  bool is_read;       // by a step
  int holders;        // results, and views made during the run, that lie in it

  int64_t size; // of its place
  int first_step, last_step;
  int64_t place;
  struct Slot *starts_with, *ends_with; // others that have the same first and last step
} Slot;

static inline void *slot_data(const Slot *slot, int worker) {
  const Slot *owner = slot->owner;
  uintptr_t shift = (uintptr_t)(slot->offset + (owner->shifts ? owner->shifts[worker].shift : 0));
  return (void *)((uintptr_t)owner->tensor.data + shift); // NOLINT(performance-no-int-to-ptr)
}

static inline void *optional_data(const Slot *slot, int worker) { return slot ? slot_data(slot, worker) : NULL; }
static inline int64_t slot_bytes(const Slot *slot) { return (int64_t)tensor_bytes(&slot->tensor); }

// ---- Steps

// The bytes of an operand that item i of an image touches: `extent` of them, from i * step - before, as far as they lie
// in that image. With no extent, any item may touch any byte.
typedef struct {
  int64_t step, before, extent;
} Reach;

#define ANYWHERE ((Reach){0})
static inline Reach each_item(int64_t bytes) { return (Reach){bytes, 0, bytes}; }

typedef struct {
  Slot *slot;
  Reach reach;
} Operand;

// A step is either a task, whose items any thread may do in any order, or it runs as a whole, and may then fail.
struct Step {
  Task task; // its context is the step
  void (*run)(const Step *step);
  void *state;
  int64_t items, image_items, grain;
  int64_t least_items;  // fewer at a time would be inefficient
  int64_t weight_bytes; // that every call reads again
  LIST(Operand) inputs;
  LIST(Operand) outputs;
  Slot *scratch;

  Plan *plan;
  const Kernels *kernels;
  const Node *node;
  const char *kernel; // its name in a profile
  double operations;
  int position; // in the run; the steps that go band by band together have one
};

static inline void *step_scratch(const Step *step, int worker) {
  return (char *)step->scratch->tensor.data + worker * step->scratch->tensor.dims[1];
}

typedef LIST(Step *) Steps;

struct Plan {
  Engine *engine;
  Arena *arena;
  Arena *scratch;     // for one step
  Arena *temporaries; // results whose size is not planned; they last until the next run
  const Graph *graph;
  Slot *slots;          // for each value
  LIST(Slot *) planned; // those with a place in the block
  char *block;
  size_t block_size;
  Steps steps;
  Slot **results;
  Tensor *outputs;
  const Node *node; // being prepared or run
  Program *rest;    // takes the outputs, if this is only a first stage
};

// ---- target.c

Target engine_target(void);
// Whether all the node's shapes are known before the run.
bool node_is_static(const Node *node);
// Whether it is static, and neither its first operand nor its result is empty.
bool node_has_work(const Node *node);

// ---- plan.c

// The graph has been legalised for engine_target().
Plan *plan_new(Arena *arena, Engine *engine, const Graph *graph);
// The same, for a caller that gives it a block with use_block().
Plan *plan_without_block(Arena *arena, Engine *engine, const Graph *graph);
const Tensor *plan_run(Plan *plan, const Tensor *inputs);
void step_run(const Step *step);

// Adds a step for the node that is being prepared. An item takes about `cycles`.
Step *add_task(Plan *plan, const char *kernel, Task task, void *state, int64_t items, int64_t cycles);
Step *add_step(Plan *plan, const char *kernel, void (*run)(const Step *step), void *state);
// These return the slot, which may be NULL.
Slot *step_read(Step *step, Slot *slot, Reach reach);
Slot *step_write(Step *step, Slot *slot, Reach reach);
// Memory for each worker, that only this step uses.
void step_reserve(Step *step, int64_t bytes);

// How many items make a share that is worth another thread's while.
static inline int64_t grain_for(int64_t cycles) { return 1 + (1 << 14) / (cycles + 1); }
static inline int plan_threads(const Plan *plan) { return pool_size(plan->engine->pool); }

// The node that computes a value, if only one operand needs it, so that a later step can do the work itself.
const Node *absorbable_producer(const Value *value);

// ---- memory.c

// NULL for NULL.
Slot *slot_of(Plan *plan, const Value *value);
// For a result that is no value. The data of the shape is not used.
Slot *slot_new(Plan *plan, Tensor shape);
// Of data that outlives the plan.
Slot *slot_holding(Plan *plan, Tensor tensor);
void slot_view(Slot *view, Slot *source, int64_t offset);
// Until the end of the run, for something that points into it.
void slot_keep(Slot *slot);
// Makes each view's owner one that is no view.
void resolve_views(Plan *plan);
// Gives every planned slot its place. The steps have their positions.
void place_slots(Plan *plan, Steps steps);
// Gives them their addresses. Nothing in a block lasts from one run to the next.
void use_block(Plan *plan, char *block);
// Moves results out of the block for the next run, or back into it. The destinations may be NULL.
void aim_results(Plan *plan, const Destination *destinations);

// ---- constants.c

// Memory that the engine's plans share under a key, until the last of them is freed. NULL if there is none.
void *plan_find_shared(Plan *plan, Slice key);
// For a key that was not found. The caller fills the memory, before anything that can fail.
void *plan_add_shared(Plan *plan, Slice key, size_t size);
// As constant_bytes() with the plan's scratch, but a large recipe runs on the tuned kernels.
const void *computed_bytes(Plan *plan, const Value *constant);
// Aligned, and for as long as the plan lasts.
const void *lasting_bytes(Plan *plan, const Value *constant);

// ---- bands.c

// The steps to run, in which those that share large tensors are merged. Gives each step its position.
Steps merge_into_bands(Plan *plan, Steps steps);

// ---- profile.c

double profile_clock(void); // in seconds
void profile_add(Profile *profile, const Step *step, double seconds);
void run_timed(Profile *profile, const Step *step);
