#include "jobs/verify/probes.h"

#include "jobs/inspect/costs.h"
#include "jobs/inspect/weights.h"
#include "jobs/verify/trace.h"
#include "ops/builder.h"
#include "passes/interface.h"

enum { MAX_PROBES = 32 };

typedef struct {
  Arena *arena;
  Probes probes;
  Value **twins; // found when the first is needed
} Search;

static Value *twin_of(Search *search, const Value *value) {
  const Entry *const *entries = search->probes.entries;
  if (value->index < entry_input_count(entries[SOURCE])) return entries[WRITTEN]->graph->inputs.at[value->index];
  if (is_made_up(value->name)) return NULL;
  if (!search->twins)
    search->twins =
        find_twins(search->arena, entries[SOURCE]->graph, entries[WRITTEN]->graph, entry_output_count(entries[SOURCE]));
  return search->twins[value->index];
}

static void mark_inputs(const Node *node, bool *marks, bool only_data) {
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *input = node->inputs.at[i];
    if (input && !input->is_constant && (!only_data || is_data_operand(node, i))) marks[input->index] = true;
  }
}

static bool has_marked(Values values, const bool *marks) {
  for (int i = 0; i < values.count; i++) {
    if (values.at[i] && !values.at[i]->is_constant && marks[values.at[i]->index]) return true;
  }
  return false;
}

// ---- Values

static bool selects(const Node *node) {
  if (!op_has(node->op, DISCONTINUOUS) || !stands_for_reals(input_type(node, 0))) return false;
  return node->op == OP_TOP_K || !stands_for_reals(output_type(node));
}

static bool saturates(const Node *node) { return node->op == OP_SOFTMAX || node->op == OP_SIGMOID; }

// A writer may give the name of such a value to its codes, or to the numbers before rounding.
static bool is_rounded(const Value *value) {
  const Node *node = live_producer(value);
  while (node && op_has(node->op, MOVES_DATA)) node = live_producer(node->inputs.at[0]);
  return node && (op_has(node->op, CONVERTS) || node->op == OP_FAKE_QUANTIZE);
}

static bool add_probe(Search *search, Value *value) {
  const Type *type = &value->type;
  if (!type->quantization && is_rounded(value)) return false;
  Value *twin = twin_of(search, value);
  if (!twin || twin->type.dtype != type->dtype || !quantization_equal(twin->type.quantization, type->quantization))
    return false;
  APPEND(search->arena, search->probes.values[SOURCE], value);
  APPEND(search->arena, search->probes.values[WRITTEN], twin);
  return true;
}

// Where a value that is wanted has no twin, those that it is made from stand in. Saturation counts only after the last
// layer: before it, it is what the model was trained to do.
static void find_hidden_values(Search *search, const Graph *graph) {
  bool *is_wanted = NEW_ARRAY(search->arena, bool, graph->value_count);
  bool *feeds_layer = NEW_ARRAY(search->arena, bool, graph->value_count);
  for (int i = graph->nodes.count - 1; i >= 0 && search->probes.values[SOURCE].count < MAX_PROBES; i--) {
    const Node *node = graph->nodes.at[i];
    bool is_before_layer = has_marked(node->outputs, feeds_layer);
    bool hides = selects(node) || (saturates(node) && !is_before_layer);
    for (int j = 0; j < node->outputs.count; j++) {
      Value *output = node->outputs.at[j];
      hides |= is_wanted[output->index] && stands_for_reals(&output->type) && !add_probe(search, output);
    }
    if (hides) mark_inputs(node, is_wanted, true);
    if (is_before_layer || work_of(heavier_operator(OP_NONE, node)) == WORK_PRODUCT)
      mark_inputs(node, feeds_layer, false);
  }
}

// ---- Branches

typedef LIST(const Node *) Nodes;

// One that tests sizes guards against those that its other side cannot take, so it does not count.
static Nodes list_forks(Arena *arena, const Graph *graph) {
  Nodes forks = {0};
  bool *is_data = NEW_ARRAY(arena, bool, graph->value_count);
  for (int i = 0; i < graph->inputs.count; i++) is_data[i] = true;
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    if (node->op == OP_SHAPE || !has_marked(node->inputs, is_data)) continue;
    for (int j = 0; j < node->outputs.count; j++) is_data[node->outputs.at[j]->index] = true;
    if (node->op == OP_IF && has_marked((Values){node->inputs.at, 1}, is_data)) APPEND(arena, forks, node);
  }
  return forks;
}

// The written model's branch with the same results; NULL if it is not found.
static const Node *twin_branch(Search *search, const Node *node, bool is_alone) {
  Nodes others = is_alone ? list_forks(search->arena, search->probes.entries[WRITTEN]->graph) : (Nodes){0};
  const Node *twin = others.count == 1 ? others.at[0] : NULL;
  for (int i = 0; i < node->outputs.count && !twin; i++) {
    const Value *result = twin_of(search, node->outputs.at[i]);
    twin = result ? producer_of(result, OP_IF) : NULL;
  }
  return twin;
}

static Fork pair_fork(Search *search, const Node *node, bool is_alone) {
  Value *condition = node->inputs.at[0];
  const Node *twin = twin_branch(search, node, is_alone);
  if (twin) return (Fork){node, {condition, twin->inputs.at[0]}};
  while (!twin_of(search, condition) && condition->producer && op_has(condition->producer->op, VIEW))
    condition = condition->producer->inputs.at[0];
  return (Fork){node, {condition, twin_of(search, condition)}};
}

static void find_forks(Search *search, const Graph *graph) {
  Nodes nodes = list_forks(search->arena, graph);
  for (int i = 0; i < nodes.count; i++) {
    Fork fork = pair_fork(search, nodes.at[i], nodes.count == 1);
    for (int j = 0; j < 2; j++) fork.has_inner_forks[j] = list_forks(search->arena, fork.node->graphs[j]).count;
    APPEND(search->arena, search->probes.forks, fork);
  }
}

Probes find_probes(Arena *arena, const Entry *source, const Entry *written) {
  Search search = {arena, {{source, written}}};
  find_hidden_values(&search, source->graph);
  find_forks(&search, source->graph);
  return search.probes;
}

const Entry *with_probes(Arena *arena, const Probes *probes, int side) {
  Entry *entry = arena_copy(arena, probes->entries[side], sizeof *entry);
  int own_count = entry_output_count(entry);
  ValueList outputs = {0};
  for (int i = 0; i < own_count; i++) APPEND(arena, outputs, entry->graph->outputs.at[i]);
  for (int i = 0; i < probes->values[side].count; i++) APPEND(arena, outputs, probes->values[side].at[i]);
  for (int i = 0; side == SOURCE && i < probes->forks.count; i++)
    APPEND(arena, outputs, probes->forks.at[i].conditions[SOURCE]);
  Texts names = {0};
  for (int i = 0; i < outputs.count; i++)
    APPEND(arena, names, i < own_count ? entry->output_names.at[i] : outputs.at[i]->name);
  entry->output_names = names;
  Values states = values_from(entry->graph->outputs, own_count);
  entry->graph = with_outputs(arena, entry->graph, values_join(arena, listed_values(outputs), states));
  return entry;
}
