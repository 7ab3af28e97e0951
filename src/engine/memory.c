// Gives the tensors of a plan places in one block, so that those that are never alive together share memory.
#include "base/poison.h"
#include "engine/plan.h"

enum { MAX_GAPS = 256 };

Slot *slot_holding(Plan *plan, Tensor tensor) {
  Slot *slot = NEW(plan->arena, Slot);
  *slot = (Slot){tensor, slot};
  return slot;
}

Slot *slot_new(Plan *plan, Tensor shape) {
  Type type = tensor_type(&shape);
  type_count(&type);
  shape.data = NULL;
  return slot_holding(plan, shape);
}

Slot *slot_of(Plan *plan, const Value *value) {
  if (!value) return NULL;
  if (value->is_constant) return slot_holding(plan, tensor_view(&value->type, lasting_bytes(plan, value)));
  Slot *slot = &plan->slots[value->index];
  if (!slot->owner) *slot = (Slot){tensor_view(&value->type, NULL), slot};
  return slot;
}

void slot_view(Slot *view, Slot *source, int64_t offset) {
  view->owner = source;
  view->offset = offset;
  source->is_wanted = true;
}

void slot_keep(Slot *slot) {
  slot->is_wanted = slot->is_kept = true;
  slot->holders++;
}

static void resolve_view(Slot *slot) {
  while (slot->owner != slot->owner->owner) {
    slot->offset += slot->owner->offset;
    slot->owner = slot->owner->owner;
  }
  if (slot->owner == slot) return;
  slot->owner->is_kept |= slot->is_kept;
  slot->owner->holders += slot->holders;
  slot->holders = 0;
}

void resolve_views(Plan *plan) {
  for (int i = 0; i < plan->graph->value_count; i++) {
    if (plan->slots[i].owner) resolve_view(&plan->slots[i]);
  }
  for (int i = 0; i < plan->steps.count; i++) {
    const Step *step = plan->steps.at[i];
    for (int j = 0; j < step->inputs.count; j++) resolve_view(step->inputs.at[j].slot);
  }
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

static int64_t room_for(const Slot *slot) { return round_up(slot->size + CODE_OVERREAD + GUARD_GAP, SLOT_ALIGNMENT); }

static void remove_gap(Gaps *gaps, Gap *gap) {
  gaps->count--;
  memmove(gap, gap + 1, (size_t)(gaps->at + gaps->count - gap) * sizeof *gap);
}

// Takes the lowest gap that fits, so that memory which is still in the cache is used again.
static void occupy(Gaps *gaps, Slot *slot) {
  int64_t size = room_for(slot);
  Gap *last = gaps->at + gaps->count - 1;
  Gap *gap = gaps->at;
  while (gap < last && gap->end - gap->offset < size) gap++;
  slot->place = gap->offset;
  gap->offset = checked_add(slot->place, size);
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
  int64_t end = slot->place + room_for(slot);
  Gap *gap = gaps->at;
  while (gap->offset < end) gap++;
  if (gap->offset > end) {
    memmove(gap + 1, gap, (size_t)(gaps->at + gaps->count++ - gap) * sizeof *gap);
    gap->end = end;
  }
  gap->offset = slot->place;
  if (gap > gaps->at && gap[-1].end == gap->offset) {
    gap[-1].end = gap->end;
    remove_gap(gaps, gap);
  }
  if (gaps->count > MAX_GAPS) give_up_smallest_gap(gaps);
}

static void note_lifetimes(const Step *step) {
  for (int i = 0; i < step->outputs.count; i++) step->outputs.at[i].slot->first_step = step->position;
  if (step->scratch) step->scratch->first_step = step->position;
  for (int i = 0; i < step->inputs.count; i++) {
    Slot *owner = step->inputs.at[i].slot->owner;
    owner->is_read = true;
    if (owner->last_step < step->position) owner->last_step = step->position;
  }
}

// Returns the size of the block.
static int64_t choose_places(Plan *plan) {
  Slot **starting = NEW_ARRAY(plan->scratch, Slot *, plan->steps.count);
  Slot **ending = NEW_ARRAY(plan->scratch, Slot *, plan->steps.count);
  for (int i = 0; i < plan->planned.count; i++) {
    Slot *slot = plan->planned.at[i];
    if (slot->last_step < slot->first_step) slot->last_step = slot->first_step;
    slot->starts_with = starting[slot->first_step];
    starting[slot->first_step] = slot;
    if (slot->is_kept || IS_SANITIZED) continue; // there, an overrun must not land in what another slot has used
    slot->ends_with = ending[slot->last_step];
    ending[slot->last_step] = slot;
  }
  Gaps gaps;
  gaps.count = 1;
  gaps.at[0] = (Gap){0, INT64_MAX};
  int64_t size = 0;
  for (int step = 0; step < plan->steps.count; step++) {
    for (Slot *slot = starting[step]; slot; slot = slot->starts_with) {
      occupy(&gaps, slot);
      size = max64(size, slot->place + room_for(slot));
    }
    for (const Slot *slot = ending[step]; slot; slot = slot->ends_with) vacate(&gaps, slot);
  }
  return size;
}

void place_slots(Plan *plan, Steps steps) {
  for (int i = 0; i < steps.count; i++) note_lifetimes(steps.at[i]);
  plan->block_size = (size_t)choose_places(plan);
}

void use_block(Plan *plan, char *block) {
  plan->block = block;
  POISON(block, plan->block_size);
  for (int i = 0; i < plan->planned.count; i++) {
    Slot *slot = plan->planned.at[i];
    slot->tensor.data = block + slot->place;
    UNPOISON(slot->tensor.data, (size_t)slot->size + CODE_OVERREAD);
  }
}

// ---- Results in the caller's memory

static bool can_leave_block(const Slot *result) {
  const Slot *owner = result->owner;
  bool may_be_overread = owner->is_read && dtype_in(owner->tensor.dtype, BYTE_INTEGERS);
  return owner->is_planned && owner->holders == 1 && owner->size == slot_bytes(result) && !may_be_overread;
}

void aim_results(Plan *plan, const Destination *destinations) {
  for (int i = 0; i < plan->graph->outputs.count; i++) {
    if (!can_leave_block(plan->results[i])) continue;
    Slot *owner = plan->results[i]->owner;
    bool fits = destinations && destinations[i].data && destinations[i].size >= (size_t)owner->size;
    owner->tensor.data = fits ? destinations[i].data : plan->block + owner->place;
  }
}
