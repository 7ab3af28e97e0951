#include "jobs/trace.h"

#include "ops/constant.h"
#include "ops/operator.h"
#include "passes/interface.h"

// Runs the model for all its values, by their indices.
static const Tensor *compute_all(Arena *arena, const Side *side) {
  const Graph *graph = side->graph;
  Values all = values_new(arena, graph->value_count);
  for (int i = 0; i < graph->inputs.count; i++) all.at[i] = graph->inputs.at[i];
  for (int i = 0; i < graph->nodes.count; i++) {
    Values outputs = graph->nodes.at[i]->outputs;
    for (int j = 0; j < outputs.count; j++) all.at[outputs.at[j]->index] = outputs.at[j];
  }
  return program_run(program_new(arena, side->engine, with_outputs(arena, graph, all)), side->inputs);
}

// From each name to the last value that has it.
static Map index_names(Arena *arena, const Graph *graph) {
  Map values = {.arena = arena};
  for (int i = 0; i < graph->nodes.count; i++) {
    Values outputs = graph->nodes.at[i]->outputs;
    for (int j = 0; j < outputs.count; j++) {
      if (outputs.at[j]->name) map_put(&values, slice_of_text(outputs.at[j]->name), outputs.at[j]);
    }
  }
  return values;
}

// The layouts may differ, and equal sizes do not show it, so the elements are also compared in sorted order.
static Comparison compare_in_any_layout(Arena *arena, const Tensor *expected, const Tensor *actual, double tolerance) {
  Comparison direct = compare_tensors(arena, expected, actual, (Tolerance){tolerance}, NULL);
  if (direct.agrees || (direct.worst >= 0 && expected->rank < 2)) return direct;
  Arena *scratch = arena_new(arena);
  Tensor want = sorted_elements(scratch, expected);
  Tensor got = sorted_elements(scratch, actual);
  Comparison sorted =
      compare_tensors(scratch, &want, &got, (Tolerance){dtype_in(expected->dtype, FLOATS) ? tolerance : 0}, NULL);
  arena_free(scratch);
  bool only_moves = sorted.agrees && direct.worst >= 0 && !dtype_in(expected->dtype, FLOATS);
  return only_moves || !sorted.agrees ? (direct.worst >= 0 ? direct : sorted) : sorted;
}

// Runs the node on its inputs disturbed by rounding error, and sees whether each differing element then changes.
static bool is_near_tie(Arena *arena, const Value *value, const Tensor *values, const Tensor *actual,
                        double tolerance) {
  enum { TRIALS = 24 };
  const Node *node = value->producer;
  const Tensor *expected = &values[value->index];
  bool is_on_codes = node_computes_on_codes(node) && value->type.quantization;
  if (!tensor_same_shape(expected, actual) || expected->dtype != actual->dtype) return false;
  if (is_on_codes) return compare_tensors(arena, expected, actual, (Tolerance){.steps = 1}, NULL).agrees;
  if (!op_has(node->op, DISCONTINUOUS) || !node_can_evaluate(node)) return false;

  int64_t count = tensor_count(expected);
  bool *is_unstable = NEW_ARRAY(arena, bool, count);
  for (int trial = 0; trial < TRIALS; trial++) {
    Arena *scratch = arena_new(arena);
    Tensor operands[MAX_OPERANDS];
    const Tensor *inputs[MAX_OPERANDS] = {0};
    for (int i = 0; i < node->inputs.count; i++) {
      const Value *input = node->inputs.at[i];
      const Tensor *own = &values[input->index];
      operands[i] = input->is_constant ? constant_tensor(scratch, input)
                                       : disturbed(scratch, own, tolerance / 4, largest_magnitude(scratch, own),
                                                   hash_number((uint64_t)trial, (uint64_t)i));
      inputs[i] = &operands[i];
    }
    Tensor *results = NEW_ARRAY(scratch, Tensor, node->outputs.count);
    node_evaluate(scratch, node, inputs, results);
    const Tensor *result = &results[value->index - node->outputs.at[0]->index];
    for (int64_t i = 0; i < count; i++) is_unstable[i] |= tensor_real(result, i) != tensor_real(expected, i);
    arena_free(scratch);
  }
  for (int64_t i = 0; i < count; i++) {
    if (!is_unstable[i] && tensor_real(expected, i) != tensor_real(actual, i)) return false;
  }
  return true;
}

static void pin(Arena *arena, Side *side, Value *value, const Tensor *contents) {
  Type type = tensor_type(contents);
  type.quantization = value->type.quantization;
  side->graph = replace_values(arena, side->graph, VALUES(value), VALUES(constant_copy(arena, &type, contents->data)));
}

// The node that decided a value which was only retyped, cast or reshaped after it.
static const Value *deciding_value(const Value *value) {
  for (const Node *node = value->producer; op_has(node->op, VIEW) || node->op == OP_CAST; node = value->producer) {
    const Value *source = node->inputs.at[0];
    if (source->is_constant || !source->producer || dtype_in(source->type.dtype, FLOATS)) break;
    value = source;
  }
  return value;
}

Divergence find_divergence(Arena *arena, Side *source, Side *written, double tolerance) {
  Arena *scratch = arena_new(arena);
  const Tensor *expected = compute_all(scratch, source);
  const Tensor *actual = compute_all(scratch, written);
  Map source_names = index_names(scratch, source->graph);
  Map written_names = index_names(scratch, written->graph);
  Divergence divergence = {0};
  for (int i = 0; i < source->graph->nodes.count && !divergence.origin; i++) {
    const Node *node = source->graph->nodes.at[i];
    for (int j = 0; j < node->outputs.count && !divergence.origin; j++) {
      Value *value = node->outputs.at[j];
      Value *twin = value->name && map_get(&source_names, slice_of_text(value->name)) == value
                        ? map_get(&written_names, slice_of_text(value->name))
                        : NULL;
      if (!twin || !dtype_in(value->type.dtype, PLAIN_TYPES) ||
          dtype_in(twin->type.dtype, FLOATS) != dtype_in(value->type.dtype, FLOATS))
        continue;
      const Tensor *want = &expected[value->index];
      Tensor got = tensor_converted(scratch, &actual[twin->index], want->dtype);
      Comparison comparison = compare_in_any_layout(scratch, want, &got, tolerance);
      if (comparison.agrees) continue;
      divergence = (Divergence){node->origin, comparison.error};
      if (!tensor_same_shape(want, &got)) break;
      const Value *decider = deciding_value(value);
      Tensor decided = tensor_converted(scratch, &got, decider->type.dtype);
      decided = (Tensor){decided.dtype, expected[decider->index].rank, .data = decided.data};
      memcpy(decided.dims, expected[decider->index].dims, sizeof decided.dims);
      divergence.was_near_tie = is_near_tie(scratch, decider, expected, &decided, tolerance);
      if (!divergence.was_near_tie) break;
      Tensor converted = tensor_converted(scratch, want, twin->type.dtype);
      pin(arena, written, twin, &converted);
      pin(arena, source, value, want);
    }
  }
  arena_free(scratch);
  return divergence;
}
