#include "ops/compose.h"
#include "passes/rules.h"

// Marks the graph's inputs that its marked outputs depend on. Returns whether that marked any more.
static bool mark_needed_inputs(Arena *arena, const Graph *graph, const bool *outputs, bool *inputs) {
  bool *is_needed = NEW_ARRAY(arena, bool, graph->value_count);
  for (int i = 0; i < graph->outputs.count; i++) {
    if (outputs[i] && !graph->outputs.at[i]->is_constant) is_needed[graph->outputs.at[i]->index] = true;
  }
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    const Node *node = graph->nodes.at[i];
    bool is_live = false;
    for (int j = 0; j < node->outputs.count; j++) is_live |= is_needed[node->outputs.at[j]->index];
    for (int j = 0; is_live && j < node->inputs.count; j++) {
      if (node->inputs.at[j] && !node->inputs.at[j]->is_constant) is_needed[node->inputs.at[j]->index] = true;
    }
  }
  bool has_changed = false;
  for (int i = 0; i < graph->inputs.count; i++) {
    has_changed |= is_needed[i] && !inputs[i];
    inputs[i] |= is_needed[i];
  }
  return has_changed;
}

static Values kept_values(Arena *arena, Values values, const bool *is_kept) {
  Values kept = {values_new(arena, values.count).at, 0};
  for (int i = 0; i < values.count; i++) {
    if (is_kept[i]) kept.at[kept.count++] = values.at[i];
  }
  return kept;
}

// `has_output` is NULL to keep all the outputs.
static const Graph *without_variables(Arena *arena, const Graph *graph, const bool *has_input, const bool *has_output) {
  Builder *builder = builder_new(&(Pass){.arena = arena});
  Values inputs = build_inputs_like(builder, graph->inputs);
  Values outputs = build_graph(builder, graph, inputs);
  return graph_finish(arena, kept_values(arena, inputs, has_input),
                      has_output ? kept_values(arena, outputs, has_output) : outputs);
}

// Building a loop has already put its constant variables into its graphs, where nothing reads them any more.
Value *prune_loop(Builder *builder, const Node *node, Values inputs) {
  Arena *arena = builder->arena;
  bool *is_kept = NEW_ARRAY(arena, bool, node->outputs.count);
  for (int i = 0; i < node->outputs.count; i++) is_kept[i] = node->outputs.at[i]->uses > 0;
  mark_needed_inputs(arena, node->graphs[0], &(bool){true}, is_kept);
  while (mark_needed_inputs(arena, node->graphs[1], is_kept, is_kept)) continue;

  Node pruned = {OP_WHILE, .inputs = kept_values(arena, inputs, is_kept)};
  bool keeps_all = kept_values(arena, node->outputs, is_kept).count == node->outputs.count;
  if (keeps_all || pruned.inputs.count == 0) return build_like(builder, node, inputs);
  pruned.graphs[0] = without_variables(arena, node->graphs[0], is_kept, NULL);
  pruned.graphs[1] = without_variables(arena, node->graphs[1], is_kept, is_kept);
  Values ends = tuple_members(builder, build_node(builder, &pruned));
  Values results = values_new(arena, node->outputs.count);
  for (int i = 0, next = 0; i < results.count; i++)
    results.at[i] = is_kept[i] ? ends.at[next++] : value_new(arena, &node->outputs.at[i]->type, NULL); // never read
  return build_tuple(builder, results);
}
