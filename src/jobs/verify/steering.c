#include "jobs/verify/steering.h"

#include "ops/compose.h"

// A condition has one element.
static Value *condition_like(Builder *builder, Value *x, double number) {
  Value *element = scalar_like(builder, x, number);
  return x->type.rank == UNRANKED ? element : raise_rank(builder, element, x->type.rank);
}

Value *steer_to_true(Builder *builder, Value *x) { return condition_like(builder, x, 1); }
Value *steer_to_false(Builder *builder, Value *x) { return condition_like(builder, x, 0); }

Value *steer_to_unit_peak(Builder *builder, Value *x) {
  if (x->type.quantization) return x;
  Value *magnitudes = reshape(builder, unary(builder, OP_ABS, x), INTEGERS_OF(builder, -1));
  return binary(builder, OP_DIV, x, reduce(builder, OP_REDUCE_MAX, magnitudes, AXES(0), false));
}

Value *steer_out_of_order(Builder *builder, Value *x) {
  const double radians = 40; // at the peak
  if (x->type.quantization) return x;
  return unary(builder, OP_SIN, with_number(builder, OP_MUL, steer_to_unit_peak(builder, x), radians));
}

typedef struct {
  Map chosen; // from a value's address
  Steering steering;
} Steerer;

static Values steer_chosen(Builder *builder, Values old, Values built) {
  const Steerer *steerer = builder->pass->context;
  built = values_copy(builder->arena, built);
  for (int i = 0; i < old.count; i++) {
    if (map_get(&steerer->chosen, SLICE_OF(old.at[i]))) built.at[i] = steerer->steering(builder, built.at[i]);
  }
  return built;
}

static Value *copy_steering(Builder *builder, const Node *node, Values inputs) {
  Values results = tuple_members(builder, build_like(builder, node, inputs));
  return build_tuple(builder, steer_chosen(builder, node->outputs, results));
}

const Entry *steered(Arena *arena, const Entry *entry, Values values, Steering steering) {
  const Graph *graph = entry->graph;
  Steerer steerer = {{.arena = arena}, steering};
  for (int i = 0; i < values.count; i++) map_put(&steerer.chosen, SLICE_OF(values.at[i]), values.at[i]);
  Pass pass = {.arena = arena, .copy = copy_steering, .context = &steerer};
  Builder *builder = builder_new(&pass);
  Values inputs = build_inputs_like(builder, graph->inputs);
  Entry *result = arena_copy(arena, entry, sizeof *entry);
  result->graph =
      graph_finish(arena, inputs, build_graph(builder, graph, steer_chosen(builder, graph->inputs, inputs)));
  return result;
}
