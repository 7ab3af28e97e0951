// Turns a graph's nodes into steps, and runs them.
#include "engine/steps.h"

Step *add_step(Plan *plan, const char *kernel, void (*run)(const Step *step), void *state) {
  Step *step = NEW(plan->arena, Step);
  *step = (Step){
      .run = run, .state = state, .plan = plan, .kernels = plan->engine->kernels, .node = plan->node, .kernel = kernel};
  APPEND(plan->arena, plan->steps, step);
  return step;
}

Step *add_task(Plan *plan, const char *kernel, Task task, void *state, int64_t items, int64_t cycles) {
  enum { LEAST_CYCLES = 512 };
  Step *step = add_step(plan, kernel, NULL, state);
  step->task = task;
  step->items = step->image_items = items;
  step->grain = grain_for(cycles);
  step->least_items = 1 + LEAST_CYCLES / (cycles + 1);
  return step;
}

Slot *step_read(Step *step, Slot *slot, Reach reach) {
  if (!slot) return NULL;
  slot->is_wanted = true;
  APPEND(step->plan->arena, step->inputs, (Operand){slot, reach});
  return slot;
}

Slot *step_write(Step *step, Slot *slot, Reach reach) {
  Plan *plan = step->plan;
  APPEND(plan->arena, step->outputs, (Operand){slot, reach});
  APPEND(plan->arena, plan->planned, slot);
  slot->is_planned = true;
  slot->size = slot_bytes(slot);
  return slot;
}

void step_reserve(Step *step, int64_t bytes) {
  Plan *plan = step->plan;
  Slot *slot = step->scratch = slot_new(plan, (Tensor){DTYPE_UINT8, 2, {plan_threads(plan), bytes}});
  slot->tensor.dims[1] = round_up(bytes, SLOT_ALIGNMENT);
  APPEND(plan->arena, plan->planned, slot);
  slot->is_planned = true;
  slot->size = slot_bytes(slot);
}

const Node *absorbable_producer(const Value *value) {
  const Node *producer = value->uses > 1 ? NULL : live_producer(value);
  return producer && producer->outputs.count == 1 && node_has_work(producer) ? producer : NULL;
}

// ---- Planning

static bool prepare_tuned(Plan *plan, const Node *node) {
  static bool (*const preparers[])(Plan *, const Node *) = {prepare_layer,   prepare_pointwise, prepare_copy,
                                                            prepare_rows,    prepare_resize,    prepare_recurrent,
                                                            prepare_fourier, prepare_forest};
  for (int i = 0; i < COUNT_OF(preparers); i++) {
    if (preparers[i](plan, node)) return true;
  }
  return false;
}

static void prepare_node(Plan *plan, const Node *node) {
  if (node->graphs[0] || !node_is_static(node) || node_allocates(node)) {
    prepare_dynamic(plan, node);
  } else if (op_has(node->op, VIEW)) {
    slot_view(slot_of(plan, node->outputs.at[0]), slot_of(plan, node->inputs.at[0]), 0);
  } else if (!node_has_work(node) || !prepare_tuned(plan, node)) {
    prepare_reference(plan, node);
  }
}

static bool is_wanted(Plan *plan, const Node *node) {
  for (int i = 0; i < node->outputs.count; i++) {
    if (plan->slots[node->outputs.at[i]->index].is_wanted) return true;
  }
  return false;
}

static void reverse_from(Steps steps, int first) {
  for (int last = steps.count - 1; first < last; first++, last--) {
    Step *step = steps.at[first];
    steps.at[first] = steps.at[last];
    steps.at[last] = step;
  }
}

Plan *plan_without_block(Arena *arena, Engine *engine, const Graph *graph) {
  Plan *plan = NEW(arena, Plan);
  *plan = (Plan){engine, arena, arena_new(arena), arena_new(arena), graph, NEW_ARRAY(arena, Slot, graph->value_count)};
  for (int i = 0; i < graph->inputs.count; i++) slot_of(plan, graph->inputs.at[i]);
  plan->results = NEW_ARRAY(arena, Slot *, graph->outputs.count);
  plan->outputs = NEW_ARRAY(arena, Tensor, graph->outputs.count);
  for (int i = 0; i < graph->outputs.count; i++) {
    plan->results[i] = slot_of(plan, graph->outputs.at[i]);
    slot_keep(plan->results[i]);
  }
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    int first = plan->steps.count;
    plan->node = graph->nodes.at[i];
    if (is_wanted(plan, plan->node)) prepare_node(plan, plan->node);
    reverse_from(plan->steps, first);
  }
  reverse_from(plan->steps, 0);
  resolve_views(plan);
  Steps all = plan->steps;
  plan->steps = merge_into_bands(plan, all);
  place_slots(plan, all);
  arena_clear(plan->scratch);
  return plan;
}

Plan *plan_new(Arena *arena, Engine *engine, const Graph *graph) {
  Plan *plan = plan_without_block(arena, engine, graph);
  use_block(plan, arena_buffer(arena, plan->block_size));
  return plan;
}

// ---- Running

void step_run(const Step *step) {
  if (step->run) {
    step->run(step);
  } else if (step->items < 2 * step->grain) {
    step->task(step, 0, step->items, 0);
  } else {
    pool_run(step->plan->engine->pool, step->task, step, step->items, step->grain);
  }
}

static void run_steps(void *context) {
  Plan *plan = context;
  Profile *profile = plan->engine->profile;
  for (int i = 0; i < plan->steps.count; i++) {
    const Step *step = plan->steps.at[i];
    plan->node = step->node;
    if (profile) {
      run_timed(profile, step);
    } else {
      step_run(step);
    }
  }
}

const Tensor *plan_run(Plan *plan, const Tensor *inputs) {
  arena_clear(plan->temporaries);
  for (int i = 0; i < plan->graph->inputs.count; i++) plan->slots[i].tensor = inputs[i];
  Failure *failure = attempt(run_steps, plan);
  if (failure) raise_at(failure, plan->node->origin);
  for (int i = 0; i < plan->graph->outputs.count; i++) {
    plan->outputs[i] = plan->results[i]->tensor;
    plan->outputs[i].data = slot_data(plan->results[i], 0);
  }
  return plan->outputs;
}
