// The constants of plans. Some depend on the inputs' shapes, so each lasts only while a plan uses it.
#include <stdlib.h>

#include "base/system.h"
#include "engine/plan.h"
#include "ops/constant.h"
#include "ops/indexing.h"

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
  prepare_pages(shared->data, size);
  return hold_shared(plan, shared);
}

static bool is_worth_planning(const Value *constant) {
  enum { LEAST_ELEMENTS = 1024 };
  const Node *recipe = constant->producer;
  return op_has(recipe->op, POINTWISE | MOVES_DATA) && recipe->outputs.count == 1 &&
         type_count(&constant->type) >= LEAST_ELEMENTS && !dtype_in(constant->type.dtype, REFERENCES);
}

// The recipe becomes a graph of one node, whose inputs are its data operands.
static const void *run_recipe(Plan *plan, const Node *recipe) {
  Arena *arena = plan->scratch;
  Node request = *recipe;
  request.inputs = values_copy(arena, recipe->inputs);
  Values inputs = {values_new(arena, recipe->inputs.count).at, 0};
  Tensor *arguments = NEW_ARRAY(arena, Tensor, recipe->inputs.count);
  for (int i = 0; i < recipe->inputs.count; i++) {
    if (!is_data_operand(recipe, i)) continue;
    Tensor operand = tensor_view(input_type(recipe, i), computed_bytes(plan, recipe->inputs.at[i]));
    bool is_usable = only_copies_from(recipe, i) || dtype_is_aligned(operand.dtype, operand.data);
    arguments[inputs.count] = is_usable ? operand : tensor_copy(arena, &operand);
    inputs.at[inputs.count++] = request.inputs.at[i] = value_new(arena, input_type(recipe, i), NULL);
  }
  const Graph *graph = graph_finish(arena, inputs, node_infer(arena, &request)->outputs);
  return plan_run(plan_new(arena, plan->engine, graph), arguments)->data;
}

typedef struct {
  const Mappings *mappings;
  Slice bytes;
} SpentBytes;

static void drop_spent_bytes(void *resource) {
  const SpentBytes *spent = resource;
  drop_pages(spent->mappings, spent->bytes);
}

// Or a weight would be in memory twice: as its file has it, and packed.
static void drop_with_scratch(Plan *plan, const Value *constant) {
  enum { LEAST_BYTES = 64 << 10 };
  SpentBytes spent = {&plan->engine->sources, {constant->data, (size_t)type_bytes(&constant->type)}};
  if (spent.mappings->files.count && spent.bytes.size >= LEAST_BYTES)
    arena_defer(plan->scratch, drop_spent_bytes, arena_copy(plan->scratch, &spent, sizeof spent));
}

const void *computed_bytes(Plan *plan, const Value *constant) {
  if (constant->data) drop_with_scratch(plan, constant);
  if (constant->data || constant->decoder) return constant_bytes(plan->scratch, constant);
  if (op_has(constant->producer->op, VIEW)) return computed_bytes(plan, constant->producer->inputs.at[0]);
  return is_worth_planning(constant) ? run_recipe(plan, constant->producer) : constant_bytes(plan->scratch, constant);
}

const void *lasting_bytes(Plan *plan, const Value *constant) {
  if (constant->data && dtype_is_aligned(constant->type.dtype, constant->data)) return constant->data;
  size_t size = (size_t)type_bytes(&constant->type);
  uint64_t key[] = {constant->fingerprint, size};
  void *data = plan_find_shared(plan, SLICE_OF(key));
  if (data) return data;
  const void *bytes = computed_bytes(plan, constant);
  data = memcpy(plan_add_shared(plan, SLICE_OF(key), size), bytes, size);
  arena_clear(plan->scratch);
  return data;
}
