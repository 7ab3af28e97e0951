// Gives the tensors of a plan places in one block, so that those that are never alive together share memory.
#include <stdlib.h>

#include "base/numbers.h"
#include "base/system.h"
#include "engine/plan.h"
#include "ops/constant.h"

enum { SLOT_ALIGNMENT = 64, MAX_GAPS = 256 };

typedef struct Slot {
  Tensor tensor;
  struct Slot *owner; // of its memory; itself unless it is an alias
  bool is_planned;
  int first_step, last_step;
  int64_t offset, end;
  struct Slot *ends_with; // another that has the same last step
} Slot;

void start_slots(Plan *plan) {
  plan->slots = NEW_ARRAY(plan->arena, Slot, plan->graph->value_count);
  for (int i = 0; i < plan->graph->inputs.count; i++) plan_write(plan, plan->graph->inputs.at[i], false);
}

Tensor *plan_input(Plan *plan, int index) { return &plan->slots[index].tensor; }

// ---- Constants. Some depend on the inputs' shapes, so each lasts only while a plan uses it.

typedef struct {
  void *data;
  int64_t users;
} Shared;

static void release_shared(void *resource) {
  Shared *shared = resource;
  if (--shared->users) return;
  free(shared->data);
  shared->data = NULL;
}

static void *hold_shared(Plan *plan, Shared *shared) {
  shared->users++;
  arena_defer(plan->arena, release_shared, shared);
  return shared->data;
}

void *plan_find_shared(Plan *plan, Slice key) {
  Shared *shared = map_get(&plan->engine->weights, key);
  return shared && shared->data ? hold_shared(plan, shared) : NULL;
}

void *plan_add_shared(Plan *plan, Slice key, size_t size) {
  Engine *engine = plan->engine;
  Shared *shared = map_get(&engine->weights, key);
  if (!shared) shared = NEW(engine->arena, Shared);
  map_put(&engine->weights, key, shared);
  shared->data = system_allocate(size, SLOT_ALIGNMENT);
  if (!shared->data) fail_as(FAILURE_MEMORY, "out of memory: %zu more bytes are needed", size);
  return hold_shared(plan, shared);
}

static Tensor *constant_slot(Plan *plan, const Value *constant) {
  Tensor tensor = tensor_view(&constant->type, constant->data);
  if (!tensor.data || !dtype_is_aligned(tensor.dtype, tensor.data)) {
    size_t size = tensor_bytes(&tensor);
    uint64_t key[] = {constant->fingerprint, size};
    tensor.data = plan_find_shared(plan, SLICE_OF(key));
    if (!tensor.data) {
      const void *bytes = constant_bytes(plan->scratch, constant);
      tensor.data = memcpy(plan_add_shared(plan, SLICE_OF(key), size), bytes, size);
      arena_clear(plan->scratch);
    }
  }
  return arena_copy(plan->arena, &tensor, sizeof tensor);
}

// ---- Slots

Tensor *plan_read(Plan *plan, const Value *value) {
  if (value->is_constant) return constant_slot(plan, value);
  Slot *slot = &plan->slots[value->index];
  slot->owner->last_step = plan->current_step;
  return &slot->tensor;
}

static Tensor *open_slot(const Plan *plan, Slot *slot, Tensor tensor, bool is_planned) {
  *slot = (Slot){tensor, slot, is_planned, plan->current_step, plan->current_step};
  return &slot->tensor;
}

Tensor *plan_write(Plan *plan, const Value *value, bool is_planned) {
  Slot *slot = &plan->slots[value->index];
  Tensor *tensor = open_slot(plan, slot, tensor_view(&value->type, NULL), is_planned);
  if (is_planned) APPEND(plan->arena, plan->planned, slot);
  return tensor;
}

Tensor *plan_workspace(Plan *plan, int64_t count) {
  Slot *slot = NEW(plan->arena, Slot);
  APPEND(plan->arena, plan->planned, slot);
  type_count(&(Type){.rank = 1, .dims = {dim_of(count)}});
  return open_slot(plan, slot, (Tensor){DTYPE_FLOAT32, 1, {count}}, true);
}

bool plan_alias(Plan *plan, const Value *value, const Value *source) {
  if (source->is_constant) return false;
  Slot *slot = &plan->slots[value->index];
  slot->owner = plan->slots[source->index].owner;
  return slot->owner->is_planned;
}

// ---- Placing

typedef struct {
  int64_t offset, end;
} Gap;

// The free parts of the block, by offset. The last has no end.
typedef struct {
  int count;
  Gap at[MAX_GAPS + 1];
} Gaps;

static void remove_gap(Gaps *gaps, Gap *gap) {
  gaps->count--;
  memmove(gap, gap + 1, (size_t)(gaps->at + gaps->count - gap) * sizeof *gap);
}

// Takes the lowest gap that fits, so that memory which is still in the cache is used again.
static void occupy(Gaps *gaps, Slot *slot) {
  int64_t size = round_up((int64_t)tensor_bytes(&slot->tensor), SLOT_ALIGNMENT);
  Gap *last = gaps->at + gaps->count - 1;
  Gap *gap = gaps->at;
  while (gap < last && gap->end - gap->offset < size) gap++;
  slot->offset = gap->offset;
  gap->offset = slot->end = checked_add(slot->offset, size);
  if (gap < last && gap->offset == gap->end) remove_gap(gaps, gap);
}

// The search stays short in a wide graph, at the price of a little memory.
static void give_up_smallest_gap(Gaps *gaps) {
  Gap *smallest = gaps->at;
  for (Gap *gap = gaps->at; gap < gaps->at + gaps->count - 1; gap++) {
    if (gap->end - gap->offset < smallest->end - smallest->offset) smallest = gap;
  }
  remove_gap(gaps, smallest);
}

static void vacate(Gaps *gaps, const Slot *slot) {
  if (slot->offset == slot->end) return;
  Gap *gap = gaps->at;
  while (gap->offset < slot->end) gap++;
  if (gap->offset > slot->end) {
    memmove(gap + 1, gap, (size_t)(gaps->at + gaps->count++ - gap) * sizeof *gap);
    gap->end = slot->end;
  }
  gap->offset = slot->offset;
  if (gap > gaps->at && gap[-1].end == gap->offset) {
    gap[-1].end = gap->end;
    remove_gap(gaps, gap);
  }
  if (gaps->count > MAX_GAPS) give_up_smallest_gap(gaps);
}

// Returns the size of the block.
static int64_t choose_offsets(Plan *plan) {
  Gaps gaps = {1, {{0, INT64_MAX}}};
  Slot **ending = NEW_ARRAY(plan->scratch, Slot *, plan->steps.count + 1);
  int64_t size = 0;
  for (int i = 0, step = 0; i < plan->planned.count; i++) {
    Slot *slot = plan->planned.at[i];
    for (; step < slot->first_step; step++) {
      for (const Slot *ended = ending[step]; ended; ended = ended->ends_with) vacate(&gaps, ended);
    }
    occupy(&gaps, slot);
    slot->ends_with = ending[slot->last_step];
    ending[slot->last_step] = slot;
    size = max64(size, slot->end);
  }
  return size;
}

void place_slots(Plan *plan) {
  int64_t size = choose_offsets(plan);
  char *block = arena_buffer(plan->arena, (size_t)size);
  for (int i = 0; i < plan->planned.count; i++) plan->planned.at[i]->tensor.data = block + plan->planned.at[i]->offset;
  for (Slot *slot = plan->slots; slot < plan->slots + plan->graph->value_count; slot++) {
    if (slot->owner && slot->owner->is_planned) slot->tensor.data = slot->owner->tensor.data;
  }
  arena_clear(plan->scratch);
}
