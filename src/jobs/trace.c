#include "jobs/trace.h"

#include <ctype.h>
#include <float.h>
#include <math.h>

#include "ir/loop.h"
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

// What is left of a name in a format that allows few characters: its runs of letters and digits, without a final ":0"
// or the "var_" that goes before a digit. The runs stay apart, or "t71" would meet "t7_1", a second value called "t7".
static Slice bare_name(Arena *arena, const char *name) {
  static const char prefix[] = "var_";
  Buffer bare = {.arena = arena};
  if (slice_starts_with(slice_of_text(name), prefix)) name += strlen(prefix);
  bool is_in_run = false;
  for (const char *at = name; *at && !text_equals(at, ":0"); at++) {
    bool is_kept = isascii(*at) && isalnum(*at);
    if (is_kept && !is_in_run) buffer_append(&bare, "_", 1);
    if (is_kept) buffer_append(&bare, at, 1);
    is_in_run = is_kept;
  }
  return slice_of_text(buffer_text(&bare));
}

static Slice whole_name(Arena *arena, const char *name) { return slice_of_text(name); }

// From each name to the last value that has it.
static Map index_names(Arena *arena, const Graph *graph, Slice (*key_of)(Arena *, const char *)) {
  Map values = {.arena = arena};
  Values named = named_values(arena, graph);
  for (int i = 0; i < named.count; i++) map_put(&values, key_of(arena, named.at[i]->name), named.at[i]);
  return values;
}

typedef struct {
  Map source, written, source_bare, written_bare;
} Names;

// The written model's value of the same name; NULL if there is none.
static Value *find_twin(Arena *arena, const Names *names, const Value *value) {
  Value *twin = map_get(&names->written, slice_of_text(value->name));
  if (twin) return twin;
  Slice bare = bare_name(arena, value->name);
  twin = map_get(&names->source_bare, bare) == value ? map_get(&names->written_bare, bare) : NULL;
  return twin && !map_get(&names->source, slice_of_text(twin->name)) ? twin : NULL;
}

Value **find_twins(Arena *arena, const Graph *source, const Graph *written, int output_count) {
  Value **twins = NEW_ARRAY(arena, Value *, source->value_count);
  Arena *scratch = arena_new(arena);
  Names names = {index_names(scratch, source, whole_name), index_names(scratch, written, whole_name),
                 index_names(scratch, source, bare_name), index_names(scratch, written, bare_name)};
  Values own = named_values(scratch, source);
  for (int i = 0; i < own.count; i++) twins[own.at[i]->index] = find_twin(scratch, &names, own.at[i]);
  for (int i = 0; i < output_count; i++) {
    const Value *output = source->outputs.at[i];
    if (live_producer(output) && !twins[output->index] && live_producer(written->outputs.at[i]))
      twins[output->index] = written->outputs.at[i];
  }
  arena_free(scratch);
  return twins;
}

Trace trace_models(Arena *arena, const Side *source, const Side *written) {
  Trace trace = {compute_all(arena, source)};
  trace.actual = compute_all(arena, written);
  Value **twins = find_twins(arena, source->graph, written->graph, source->output_count);
  Values own = named_values(arena, source->graph);
  for (int i = 0; i < own.count; i++) {
    Value *other = twins[own.at[i]->index];
    if (other)
      APPEND(arena, trace.twins,
             (Twin){own.at[i], other, &trace.expected[own.at[i]->index], &trace.actual[other->index]});
  }
  return trace;
}

// ---- Layouts. A value's twin may have its axes in another order, and equal sizes do not show it.

static Tensor without_unit_axes(const Tensor *tensor) {
  Tensor bare = {tensor->dtype, .data = tensor->data};
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (tensor->dims[axis] != 1) bare.dims[bare.rank++] = tensor->dims[axis];
  }
  return bare;
}

// The elements of `tensor`, with its axes other than those of size 1 in the given order, in the shape of `model`.
static Tensor reordered(Arena *arena, const Tensor *tensor, Axes order, const Tensor *model) {
  Tensor source = without_unit_axes(tensor);
  Tensor result = *model;
  result.dtype = tensor->dtype;
  result.data = arena_buffer(arena, tensor_bytes(tensor));
  tensor_permute_into(&source, order, result.data);
  return result;
}

typedef struct {
  Arena *scratch;
  Tensor tensor, model; // without axes of size 1
  int tries;
  Axes best;
  double least_distance;
} OrderSearch;

static void measure_order(OrderSearch *search, Axes order) {
  enum { MEASURED_ELEMENTS = 50021 };
  Tensor candidate = reordered(search->scratch, &search->tensor, order, &search->model);
  double distance = 0;
  for (int64_t i = 0, count = tensor_count(&candidate); i < count; i += 1 + count / MEASURED_ELEMENTS) {
    double difference = fabs(tensor_real(&candidate, i) - tensor_real(&search->model, i));
    if (isfinite(difference)) distance += difference;
  }
  arena_clear(search->scratch);
  if (search->tries++ && distance >= search->least_distance) return;
  search->best = order;
  search->least_distance = distance;
}

static void try_orders(OrderSearch *search, Axes start) {
  enum { MAX_TRIES = 120 };
  if (start.count == search->model.rank) measure_order(search, start);
  for (int axis = 0; axis < search->tensor.rank && search->tries < MAX_TRIES; axis++) {
    if (axes_contain(start, axis) || search->tensor.dims[axis] != search->model.dims[start.count]) continue;
    Axes longer = start;
    axes_append(&longer, axis);
    try_orders(search, longer);
  }
}

// Finds the order for reordered() that brings `tensor` closest to `model`. False if none gives its shape.
static bool find_order(Arena *arena, const Tensor *tensor, const Tensor *model, Axes *order) {
  OrderSearch search = {arena_new(arena), without_unit_axes(tensor), without_unit_axes(model)};
  if (search.tensor.rank == search.model.rank) try_orders(&search, (Axes){0});
  arena_free(search.scratch);
  *order = search.best;
  return search.tries > 0;
}

// For a twin that was reshaped as well: the elements are also compared in sorted order.
static Comparison compare_in_any_layout(Arena *arena, const Tensor *expected, const Tensor *actual,
                                        Tolerance tolerance) {
  Comparison direct = compare_tensors(arena, expected, actual, tolerance);
  if (direct.agrees || (direct.worst >= 0 && expected->rank < 2)) return direct;
  Arena *scratch = arena_new(arena);
  Tensor want = sorted_elements(scratch, expected);
  Tensor got = sorted_elements(scratch, actual);
  Comparison sorted =
      compare_tensors(scratch, &want, &got, dtype_in(expected->dtype, FLOATS) ? tolerance : (Tolerance){0});
  arena_free(scratch);
  bool only_moves = sorted.agrees && direct.worst >= 0 && !dtype_in(expected->dtype, FLOATS);
  return only_moves || !sorted.agrees ? (direct.worst >= 0 ? direct : sorted) : sorted;
}

// Where an order of the axes gives the same shape, the elements are in their places, and sorting would hide a fault.
Comparison compare_twins(Arena *arena, const Tensor *expected, const Tensor *actual, Tolerance tolerance) {
  Comparison direct = compare_tensors(arena, expected, actual, tolerance);
  Axes order;
  if (direct.agrees) return direct;
  if (!find_order(arena, actual, expected, &order)) return compare_in_any_layout(arena, expected, actual, tolerance);
  Tensor moved = reordered(arena, actual, order, expected);
  return compare_tensors(arena, expected, &moved, tolerance);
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

// The last normalisation that a value depends on; NULL if there is none.
static const Node *normalization_before(Arena *arena, const Graph *graph, const Value *value) {
  bool *is_needed = NEW_ARRAY(arena, bool, graph->value_count);
  is_needed[value->index] = true;
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    const Node *node = graph->nodes.at[i];
    bool leads_there = false;
    for (int j = 0; j < node->outputs.count; j++) leads_there |= is_needed[node->outputs.at[j]->index];
    if (leads_there && node->op == OP_NORMALIZE) return node;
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
