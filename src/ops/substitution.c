#include "ops/substitution.h"

typedef struct {
  const Node *node;
  int next_input;
} Visit;

typedef struct {
  Arena *arena;
  const Map *ends;
  Map seen;
  LIST(Visit) stack;
} Walk;

static void enter(Walk *walk, const Value *value) {
  const Node *node = value && !map_get(walk->ends, SLICE_OF(value)) ? value->producer : NULL;
  if (!node || map_get(&walk->seen, SLICE_OF(node))) return;
  map_put(&walk->seen, SLICE_OF(node), node);
  APPEND(walk->arena, walk->stack, (Visit){node});
}

Nodes nodes_behind(Arena *arena, Values results, const Map *ends) {
  Walk walk = {arena, ends, {.arena = arena}};
  Nodes nodes = {0};
  for (int i = 0; i < results.count; i++) {
    enter(&walk, results.at[i]);
    while (walk.stack.count) {
      Visit *top = &walk.stack.at[walk.stack.count - 1];
      if (top->next_input < top->node->inputs.count) {
        enter(&walk, top->node->inputs.at[top->next_input++]);
      } else {
        APPEND(arena, nodes, top->node);
        walk.stack.count--;
      }
    }
  }
  return nodes;
}

typedef struct Substitution {
  Builder *builder;
  const struct Substitution *outer; // whose constants an inner graph shares
  bool inlines, is_closed;
  Map built; // from the address of an old value
  Values results;
} Substitution;

static void substitute(void *context);

static Value *counterpart(const Substitution *job, Value *old) {
  bool is_closed = false;
  for (; old && job; job = old->is_constant ? job->outer : NULL) {
    Value *found = map_get(&job->built, SLICE_OF(old));
    require(!found || !is_closed || found->is_constant, "a weight inside a branch or a loop cannot be trained");
    if (found) return found;
    is_closed |= job->is_closed;
  }
  return old;
}

static Values counterparts(const Substitution *job, Values old) {
  Values found = values_new(job->builder->arena, old.count);
  for (int i = 0; i < old.count; i++) found.at[i] = counterpart(job, old.at[i]);
  return found;
}

static Values substituted(Substitution job, Values old, Values replacements) {
  job.built = (Map){.arena = job.builder->arena};
  for (int i = 0; i < old.count; i++) map_put(&job.built, SLICE_OF(old.at[i]), replacements.at[i]);
  with_origin(job.builder, substitute, &job);
  return job.results;
}

static const Graph *substituted_graph(const Substitution *outer, const Graph *graph) {
  Substitution job = {builder_nested(outer->builder), outer, outer->inlines, true, .results = graph->outputs};
  Values inputs = build_inputs_like(job.builder, graph->inputs);
  return graph_finish(job.builder->arena, inputs, substituted(job, graph->inputs, inputs));
}

static Values build_again(const Substitution *job, const Node *node) {
  Builder *builder = job->builder;
  Values inputs = counterparts(job, node->inputs);
  if (node->outputs.at[0]->is_constant && !memcmp(inputs.at, node->inputs.at, (size_t)inputs.count * sizeof(Value *)))
    return node->outputs;
  if (node->op == OP_COMPOSITE && job->inlines) {
    const Graph *body = node->graphs[0];
    return substituted((Substitution){builder, job, true, .results = body->outputs}, body->inputs, inputs);
  }
  Node request = *node;
  for (int i = 0; i < COUNT_OF(node->graphs) && node->graphs[i]; i++)
    request.graphs[i] = substituted_graph(job, node->graphs[i]);
  return tuple_members(builder, (builder->pass->copy ? builder->pass->copy : build_like)(builder, &request, inputs));
}

static void substitute(void *context) {
  Substitution *job = context;
  Nodes nodes = nodes_behind(job->builder->arena, job->results, &job->built);
  for (int i = 0; i < nodes.count; i++) {
    const Node *node = nodes.at[i];
    job->builder->origin = node->origin;
    Values results = build_again(job, node);
    for (int j = 0; j < results.count; j++) {
      Value *old = node->outputs.at[j];
      if (counterpart(job, old) != old) continue;
      if (!results.at[j]->name) results.at[j]->name = old->name;
      map_put(&job->built, SLICE_OF(old), results.at[j]);
    }
  }
  job->results = counterparts(job, job->results);
}

Values build_substituted(Builder *builder, Values results, Values old, Values replacements) {
  Substitution job = {builder, .results = results};
  for (int i = 0; i < old.count; i++) job.inlines |= old.at[i]->is_constant && !replacements.at[i]->is_constant;
  return substituted(job, old, replacements);
}
