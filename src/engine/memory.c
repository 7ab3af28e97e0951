// Gives the tensors of a plan places in one block, so that those that are never alive together share memory.
#include "base/numbers.h"
#include "engine/plan.h"
#include "ops/constant.h"

enum { SLOT_ALIGNMENT = 64 };

typedef struct Slot {
  Tensor tensor;
  struct Slot *owner; // of its memory; itself unless it is an alias
  bool is_planned;
  int first_step, last_step;
  int64_t offset, end;
} Slot;

void start_slots(Plan *plan) {
  plan->slots = NEW_ARRAY(plan->arena, Slot, plan->graph->value_count);
  for (int i = 0; i < plan->graph->inputs.count; i++) plan_write(plan, plan->graph->inputs.at[i], false);
}

Tensor *plan_input(Plan *plan, int index) { return &plan->slots[index].tensor; }

static Tensor *constant_slot(Plan *plan, const Value *constant) {
  Engine *engine = plan->engine;
  Tensor tensor = tensor_view(&constant->type, constant->data);
  if (!tensor.data || !dtype_is_aligned(tensor.dtype, tensor.data)) {
    uint64_t key[] = {constant->fingerprint, tensor_bytes(&tensor)};
    tensor.data = map_get(&engine->weights, SLICE_OF(key));
    if (!tensor.data) {
      tensor.data = arena_copy(engine->arena, constant_bytes(plan->scratch, constant), tensor_bytes(&tensor));
      map_put(&engine->weights, SLICE_OF(key), tensor.data);
      arena_clear(plan->scratch);
    }
  }
  return arena_copy(plan->arena, &tensor, sizeof tensor);
}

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

typedef LIST(Slot *) Living; // by offset

// Takes the lowest gap that fits, so that memory which is still in the cache is used again.
static void place(Arena *arena, Living *living, Slot *slot) {
  int64_t size = round_up((int64_t)tensor_bytes(&slot->tensor), SLOT_ALIGNMENT);
  int kept = 0;
  for (int i = 0; i < living->count; i++) {
    if (living->at[i]->last_step >= slot->first_step) living->at[kept++] = living->at[i];
  }
  living->count = kept;
  int position = 0;
  for (; position < kept && living->at[position]->offset - slot->offset < size; position++)
    slot->offset = living->at[position]->end;
  slot->end = checked_add(slot->offset, size);
  APPEND(arena, *living, slot);
  memmove(living->at + position + 1, living->at + position, (size_t)(kept - position) * sizeof(Slot *));
  living->at[position] = slot;
}

void place_slots(Plan *plan) {
  Living living = {0};
  int64_t size = 0;
  for (int i = 0; i < plan->planned.count; i++) {
    place(plan->scratch, &living, plan->planned.at[i]);
    size = max64(size, plan->planned.at[i]->end);
  }
  char *block = arena_buffer(plan->arena, (size_t)size);
  for (int i = 0; i < plan->planned.count; i++) plan->planned.at[i]->tensor.data = block + plan->planned.at[i]->offset;
  for (Slot *slot = plan->slots; slot < plan->slots + plan->graph->value_count; slot++) {
    if (slot->owner && slot->owner->is_planned) slot->tensor.data = slot->owner->tensor.data;
  }
  arena_clear(plan->scratch);
}
