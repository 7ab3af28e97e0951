#include "engine/stages.h"

#include "engine/plan.h"
#include "ops/constant.h"
#include "ops/substitution.h"
#include "passes/interface.h"

// The first layer whose shapes are not known; NULL if there are too few to be worth a second plan.
static const Node *first_unplanned_layer(const Graph *graph) {
  enum { LEAST_LAYERS = 4 };
  const Node *first = NULL;
  int count = 0;
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    const Node *node = graph->nodes.at[i];
    if ((node->op != OP_CONV && node->op != OP_MATMUL) || node_is_static(node)) continue;
    first = node;
    count++;
  }
  return count >= LEAST_LAYERS ? first : NULL;
}

static void mark_values(Values values, bool *marks) {
  for (int i = 0; i < values.count; i++) {
    if (values.at[i] && !values.at[i]->is_constant) marks[values.at[i]->index] = true;
  }
}

static bool has_marked_output(const Node *node, const bool *marks) {
  for (int i = 0; i < node->outputs.count; i++) {
    if (marks[node->outputs.at[i]->index]) return true;
  }
  return false;
}

// As an input of the rest, a weight or a computed size would no longer be known while planning.
static bool is_better_repeated(const Node *node) {
  return !node->graphs[0] && (node->outputs.at[0]->contents || value_is_weight(node->outputs.at[0]));
}

static void append_marked(Arena *arena, ValueList *list, Values values, const bool *marks) {
  for (int i = 0; i < values.count; i++) {
    if (marks[values.at[i]->index]) APPEND(arena, *list, values.at[i]);
  }
}

// What the rest takes from the inputs, and from the nodes that the layer needs.
static Values values_crossing(Arena *arena, const Graph *graph, const Node *layer) {
  bool *is_before = NEW_ARRAY(arena, bool, graph->value_count);
  bool *is_taken = NEW_ARRAY(arena, bool, graph->value_count);
  mark_values(layer->inputs, is_before);
  mark_values(graph->outputs, is_taken);
  ValueList crossing = {0};
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    const Node *node = graph->nodes.at[i];
    bool is_in_first = has_marked_output(node, is_before);
    if (is_in_first) mark_values(node->inputs, is_before);
    if (is_in_first && !is_better_repeated(node)) {
      append_marked(arena, &crossing, node->outputs, is_taken);
    } else if (has_marked_output(node, is_taken)) {
      mark_values(node->inputs, is_taken);
    }
  }
  append_marked(arena, &crossing, graph->inputs, is_taken);
  return listed_values(crossing);
}

Stages split_into_stages(Arena *arena, const Graph *graph) {
  const Node *layer = first_unplanned_layer(graph);
  if (!layer) return (Stages){graph};
  Values crossing = values_crossing(arena, graph, layer);
  Builder *builder = builder_new(&(Pass){.arena = arena});
  Values inputs = build_inputs_like(builder, crossing);
  Values outputs = build_substituted(builder, graph->outputs, crossing, inputs);
  return (Stages){with_outputs(arena, graph, crossing), graph_finish(arena, inputs, outputs)};
}
