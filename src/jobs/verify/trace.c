#include "jobs/verify/trace.h"

#include <float.h>
#include <math.h>

#include "ops/builder.h"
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

Trace trace_models(Arena *arena, const Side *source, const Side *written) {
  Trace trace = {compute_all(arena, source)};
  trace.actual = compute_all(arena, written);
  Value **twins = find_twins(arena, source->graph, written->graph, source->output_count);
  Values own = named_values(arena, source->graph);
  for (int i = 0; i < own.count; i++) {
    Value *other = twins[own.at[i]->index];
    if (!other) continue;
    Twin twin = {own.at[i], other, &trace.expected[own.at[i]->index], &trace.actual[other->index]};
    if (!is_made_up(other->name) || tensor_count(twin.expected) == tensor_count(twin.actual))
      APPEND(arena, trace.twins, twin);
  }
  return trace;
}

// A writer that makes up a name may hit on one that the source has for something else. The value is then found by its
// numbers.
static bool is_among(Arena *arena, const Tensor *expected, const Tensor *values, int count, Tolerance tolerance) {
  for (const Tensor *value = values; value < values + count; value++) {
    if (value->dtype != expected->dtype || tensor_count(value) != tensor_count(expected)) continue;
    Arena *scratch = arena_new(arena);
    Comparison comparison = compare_twins(scratch, expected, value, tolerance);
    arena_free(scratch);
    if (comparison.agrees && comparison.says_something) return true;
  }
  return false;
}

bool is_computed_by(Arena *arena, const Side *side, const Tensor *expected, Tolerance tolerance) {
  Arena *scratch = arena_new(arena);
  bool is_found = is_among(scratch, expected, compute_all(scratch, side), side->graph->value_count, tolerance);
  arena_free(scratch);
  return is_found;
}

// ---- Ties

// Runs the node on its inputs disturbed by rounding error, and sees whether each differing element then changes.
static bool is_near_tie(Arena *arena, const Value *value, const Tensor *values, const Tensor *actual,
                        double tolerance) {
  enum { TRIALS = 24 };
  const Node *node = value->producer;
  const Tensor *expected = &values[value->index];
  bool is_on_codes = (node->op == OP_QUANTIZE || node_computes_on_codes(node)) && value->type.quantization;
  if (!tensor_same_shape(expected, actual) || expected->dtype != actual->dtype) return false;
  if (is_on_codes) return compare_tensors(arena, expected, actual, (Tolerance){.steps = 1}).agrees;
  const Quantization *steps = node->op == OP_DEQUANTIZE ? input_type(node, 0)->quantization : NULL;
  if (steps && !is_per_axis(steps)) // the codes have no twin, but they too may differ by a step
    return compare_tensors(arena, expected, actual, (Tolerance){tolerance, steps->scales[0]}).agrees;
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
    bool is_comparable = tensor_same_shape(result, expected); // some sizes depend on data
    for (int64_t i = 0; is_comparable && i < count; i++)
      is_unstable[i] |= tensor_real(result, i) != tensor_real(expected, i);
    arena_free(scratch);
  }
  for (int64_t i = 0; i < count; i++) {
    if (!is_unstable[i] && tensor_real(expected, i) != tensor_real(actual, i)) return false;
  }
  return true;
}

// Signed and unsigned bytes under one name are the same codes, 128 apart.
static Tensor recoded(Arena *arena, const Tensor *tensor, DType dtype) {
  unsigned both = DTYPE_BIT(tensor->dtype) | DTYPE_BIT(dtype);
  if (both != BYTE_INTEGERS) return tensor_converted(arena, tensor, dtype);
  Tensor result = tensor_copy(arena, tensor);
  result.dtype = dtype;
  for (int64_t i = 0, count = tensor_count(&result); i < count; i++) ((uint8_t *)result.data)[i] ^= 0x80;
  return result;
}

// The contents become a further input. As a constant, they would have all that follows folded by reference kernels.
static void pin(Arena *arena, Side *side, Value *value, const Tensor *contents) {
  Type type = tensor_type(contents);
  type.quantization = value->type.quantization;
  int count = side->graph->inputs.count;
  Tensor *inputs = NEW_ARRAY(arena, Tensor, count + 1);
  for (int i = 0; i < count; i++) inputs[i] = side->inputs[i];
  inputs[count] = tensor_copy(arena, contents);
  side->inputs = inputs;
  side->pinned_count++;
  side->graph = replace_values(arena, side->graph, VALUES(value), VALUES(value_new(arena, &type, NULL)));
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

static bool has_only_multiples(const Tensor *tensor, double step) {
  const double slack = 0.01; // of a step
  for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
    if (!(fabs(remainder(tensor_real(tensor, i), step)) <= slack * step)) return false;
  }
  return true;
}

static Tensor rounded_to_codes(Arena *arena, const Tensor *reals, const Type *codes) {
  Tensor result = tensor_converted(arena, reals, DTYPE_FLOAT32);
  result = tensor_copy(arena, &result);
  float scale = codes->quantization->scales[0];
  float lowest = (float)(dtype_lowest(codes->dtype) - codes->quantization->zero_points[0]);
  float highest = (float)(dtype_highest(codes->dtype) - codes->quantization->zero_points[0]);
  float *numbers = result.data;
  for (int64_t i = 0, count = tensor_count(&result); i < count; i++)
    numbers[i] = fminf(fmaxf(rintf(numbers[i] / scale), lowest), highest) * scale;
  return result;
}

// A writer may give the name of dequantised numbers to their codes, be those integers or floats, or to the numbers
// before rounding. Brings the pair to one form, and returns false if there is none.
static bool find_common_form(Arena *arena, Twin *pair, const Tensor *expected) {
  if (!dtype_in(pair->value->type.dtype, PLAIN_TYPES)) return false;
  bool twin_is_float = dtype_in(pair->other->type.dtype, FLOATS);
  Value *codes = pair->value->producer->op == OP_DEQUANTIZE ? pair->value->producer->inputs.at[0] : NULL;
  if (!codes || codes->is_constant || !codes->producer || is_per_axis(codes->type.quantization) ||
      !dtype_in(codes->type.dtype, INTEGERS) || !dtype_in(pair->other->type.dtype, FLOATS | INTEGERS))
    return twin_is_float == dtype_in(pair->value->type.dtype, FLOATS);
  if (twin_is_float && has_only_multiples(pair->actual, codes->type.quantization->scales[0])) return true;
  if (twin_is_float && !has_only_multiples(pair->actual, 1)) {
    Tensor rounded = rounded_to_codes(arena, pair->actual, &codes->type);
    pair->actual = arena_copy(arena, &rounded, sizeof rounded);
  } else {
    pair->value = codes;
    pair->expected = &expected[codes->index];
  }
  return true;
}

static bool rounds(const Node *node) {
  for (int i = 0; node->op == OP_COMPOSITE && i < node->graphs[0]->nodes.count; i++) {
    if (rounds(node->graphs[0]->nodes.at[i])) return true;
  }
  return node->op == OP_ROUND || node->op == OP_QUANTIZE;
}

// A normalisation that is spelled out counts from where it takes the mean away.
static bool normalizes(const Node *node) {
  const Node *mean = node->op == OP_SUB ? producer_of(node->inputs.at[1], OP_REDUCE_MEAN) : NULL;
  return node->op == OP_NORMALIZE || (mean && mean->inputs.at[0] == node->inputs.at[0]);
}

// The last normalisation that a value depends on; NULL if there is none.
static const Node *normalization_before(Arena *arena, const Graph *graph, const Value *value) {
  bool *is_needed = NEW_ARRAY(arena, bool, graph->value_count);
  is_needed[value->index] = true;
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    const Node *node = graph->nodes.at[i];
    bool leads_there = false;
    for (int j = 0; j < node->outputs.count; j++) leads_there |= is_needed[node->outputs.at[j]->index];
    if (leads_there && normalizes(node)) return node;
    for (int j = 0; leads_there && j < node->inputs.count; j++) {
      const Value *input = node->inputs.at[j];
      if (input && !input->is_constant) is_needed[input->index] = true;
    }
  }
  return NULL;
}

// Moving the model's inputs does not reach a tensor that is mostly a layer's bias. Its rounding still counts where it
// turns a tie, and where a normalisation takes the bias away and magnifies the rest.
static Side shaken_before(Arena *arena, const Side *source, const Value *value, const Tensor *values) {
  const double share_for_ties = 0x1p-14; // of the peak: a few hundredths of a byte's step
  bool has_ties = rounds(value->producer);
  const Node *node = has_ties ? value->producer : normalization_before(arena, source->graph, value);
  Value *input = node ? node_input(node, 0) : NULL;
  if (!input || input->is_constant || !dtype_in(input->type.dtype, FLOATS)) return (Side){0};
  Arena *scratch = arena_new(arena);
  const Tensor *exact = &values[input->index];
  Tensor moved = has_ties ? disturbed(scratch, exact, share_for_ties, largest_magnitude(scratch, exact), 1)
                          : disturbed(scratch, exact, FLT_EPSILON, 0, 1);
  Side shaken = *source;
  pin(arena, &shaken, input, &moved);
  arena_free(scratch);
  return shaken;
}

// `actual` is the twin's numbers, in the value's layout.
static bool is_decided_by_tie(Arena *arena, const Value *value, const Tensor *expected, const Tensor *actual,
                              double tolerance) {
  const Value *decider = deciding_value(value);
  Tensor decided = expected[decider->index];
  decided.data = tensor_converted(arena, actual, decided.dtype).data;
  return is_near_tie(arena, decider, expected, &decided, tolerance);
}

Divergence find_divergence(Arena *arena, Side *source, Side *written, double tolerance) {
  Arena *scratch = arena_new(arena);
  Trace trace = trace_models(scratch, source, written);
  bool *is_sound = NEW_ARRAY(scratch, bool, source->graph->value_count);
  Divergence divergence = {0};
  for (Twin *pair = trace.twins.at; pair < trace.twins.at + trace.twins.count && !divergence.origin; pair++) {
    if (!find_common_form(scratch, pair, trace.expected)) continue;
    Value *value = pair->value;
    const Tensor *want = pair->expected;
    Tensor got = recoded(scratch, pair->actual, want->dtype);
    is_sound[value->index] = true;
    if (compare_tensors(scratch, want, &got, (Tolerance){tolerance}).agrees) continue;
    Axes order;
    bool is_aligned = find_order(scratch, &got, want, &order);
    if (is_aligned) got = reordered(scratch, &got, order, want);
    if (compare_in_any_layout(scratch, want, &got, (Tolerance){tolerance}).agrees) continue;
    bool is_tie = is_aligned && is_decided_by_tie(scratch, value, trace.expected, &got, tolerance);
    if (!is_tie && is_among(scratch, want, trace.actual, written->graph->value_count, (Tolerance){tolerance})) continue;
    is_sound[value->index] = false;
    const Value *decider = deciding_value(value);
    divergence = (Divergence){(is_sound[decider->index] ? value : decider)->producer->origin, is_tie};
    divergence.shaken = shaken_before(arena, source, decider, trace.expected);
    if (!is_tie) continue;
    Tensor converted = recoded(scratch, want, pair->other->type.dtype);
    converted = reordered(scratch, &converted, permutation_inverse(order), pair->actual);
    pin(arena, written, pair->other, &converted);
    pin(arena, source, value, want);
  }
  arena_free(scratch);
  return divergence;
}
