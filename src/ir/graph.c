#include "ir/graph.h"

#include <stdio.h>

Values values_new(Arena *arena, int count) { return (Values){NEW_ARRAY(arena, Value *, count), count}; }

Values values_copy(Arena *arena, Values values) {
  return (Values){(Value **)arena_copy(arena, (void *)values.at, (size_t)values.count * sizeof *values.at),
                  values.count};
}

Values values_join(Arena *arena, Values first, Values second) {
  Values both = values_new(arena, first.count + second.count);
  for (int i = 0; i < both.count; i++) both.at[i] = i < first.count ? first.at[i] : second.at[i - first.count];
  return both;
}

Value *value_new(Arena *arena, const Type *type, const char *name) {
  Value *value = NEW(arena, Value);
  value->type = *type;
  value->name = name;
  return value;
}

static void enroll(Graph *graph, Values values) {
  for (int i = 0; i < values.count; i++) {
    values.at[i]->index = graph->value_count++;
    values.at[i]->uses = 0;
  }
}

static bool is_enrolled(const Graph *graph, const Value *value) {
  const Node *producer = value->producer;
  if (producer) return producer->index <= graph->nodes.count && graph->nodes.at[producer->index - 1] == producer;
  return value->index < graph->inputs.count && graph->inputs.at[value->index] == value;
}

// Every pass indexes arrays by a value's index, so a stranger among them must not get past here.
static void count_uses(const Graph *graph, Values values) {
  for (int i = 0; i < values.count; i++) {
    if (!values.at[i] || values.at[i]->is_constant) continue;
    require(is_enrolled(graph, values.at[i]), "internal error: a graph uses a value of another");
    values.at[i]->uses++;
  }
}

static bool needs_placing(const Value *value) {
  return value && !value->is_constant && value->producer && !value->producer->index;
}

typedef struct {
  Node *node;
  int next_input;
} Visit;

Graph *graph_finish(Arena *arena, Values inputs, Values outputs) {
  Graph *graph = NEW(arena, Graph);
  graph->inputs = values_copy(arena, inputs);
  graph->outputs = values_copy(arena, outputs);
  enroll(graph, inputs);

  LIST(Visit) stack = {0};
  for (int i = 0; i < outputs.count; i++) {
    if (needs_placing(outputs.at[i])) APPEND(arena, stack, (Visit){outputs.at[i]->producer, 0});
    while (stack.count) {
      Visit *top = &stack.at[stack.count - 1];
      Node *node = top->node;
      if (top->next_input < node->inputs.count) {
        const Value *input = node->inputs.at[top->next_input++];
        if (needs_placing(input)) APPEND(arena, stack, (Visit){input->producer, 0});
        continue;
      }
      stack.count--;
      APPEND(arena, graph->nodes, node);
      node->index = graph->nodes.count;
      enroll(graph, node->outputs);
      count_uses(graph, node->inputs);
    }
  }
  count_uses(graph, outputs);
  return graph;
}

#define ORIGIN_FORMAT "node '%.300s' (%.100s)"

const char *origin_text(Arena *arena, const Origin *origin) {
  return origin ? format_text(arena, ORIGIN_FORMAT, origin->name, origin->op_name) : "the model's interface";
}

void raise_at(Failure *failure, const Origin *origin) {
  if (!origin || failure->has_place || !is_about_model(failure->kind)) raise_failure(failure);
  char place[512];
  snprintf(place, sizeof place, ORIGIN_FORMAT, origin->name, origin->op_name);
  raise_failure(failure_prefix(failure, place));
}

void graph_visit(const Graph *graph, void (*visit)(const Node *node, void *context), void *context) {
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    visit(node, context);
    for (int j = 0; j < COUNT_OF(node->graphs); j++) {
      if (node->graphs[j] && (node->op != OP_COMPOSITE || node->attributes.is_literal))
        graph_visit(node->graphs[j], visit, context);
    }
  }
}
