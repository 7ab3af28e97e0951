// Lines up the tensors inside two models, by their names or else by their numbers, and measures how far apart they are.
#include <math.h>

#include "jobs/inspect/diff.h"
#include "jobs/inspect/weights.h"
#include "jobs/verify/verify.h"
#include "passes/interface.h"

// ---- One pair

// Integers that one format knows as codes, another may hold plain.
static Type type_beside(const Value *value, const Value *twin) {
  Type type = value->type;
  if (!type.quantization && type.dtype == twin->type.dtype && !is_per_axis(twin->type.quantization))
    type.quantization = twin->type.quantization;
  return type;
}

static bool is_comparable(const Twin *twin) {
  Type own = type_beside(twin->value, twin->other);
  Type other = type_beside(twin->other, twin->value);
  if (!holds_numbers(own.dtype) || !holds_numbers(other.dtype) || stands_for_reals(&own) != stands_for_reals(&other))
    return false;
  return stands_for_reals(&own) ||
         (DTYPE_BIT(own.dtype) | DTYPE_BIT(other.dtype)) != BYTE_INTEGERS; // codes of two signs
}

static Tensor as_numbers(Arena *arena, const Value *value, const Value *twin, const Tensor *tensor) {
  Type type = type_beside(value, twin);
  Tensor numbers = dequantized(arena, &type, tensor);
  return stands_for_reals(&type) ? tensor_converted(arena, &numbers, DTYPE_FLOAT64) : numbers;
}

nf_deviation measure_deviation(const Diff *diff, const Twin *twin, double tolerance, bool may_move) {
  Arena *scratch = arena_new(diff->arena);
  Tensor expected = as_numbers(scratch, twin->value, twin->other, twin->expected);
  Tensor actual = as_numbers(scratch, twin->other, twin->value, twin->actual);
  if (actual.dtype != expected.dtype) actual = tensor_converted(scratch, &actual, expected.dtype);
  Tolerance allowed = tolerance_for(twin->value, tolerance);
  allowed.absolute *= 1 + tolerance; // a step is not exact once it is dequantised
  Comparison comparison = may_move ? compare_twins(scratch, &expected, &actual, allowed)
                                   : compare_tensors(scratch, &expected, &actual, allowed);
  const Origin *origin = twin->value->producer ? twin->value->producer->origin : NULL;
  nf_deviation deviation = {NULL, origin_text(diff->arena, origin), comparison.agrees, comparison.error,
                            comparison.error};
  double peak = holds_numbers(expected.dtype) && comparison.error > 0 ? largest_magnitude(scratch, &expected) : 0;
  if (peak > 0 && dtype_in(expected.dtype, FLOATS)) deviation.absolute *= peak;
  if (peak > 0 && !dtype_in(expected.dtype, FLOATS)) deviation.relative /= peak;
  arena_free(scratch);
  return deviation;
}

// ---- Twins without a common name

typedef struct {
  Value *value;
  Statistics statistics;
} Candidate;

typedef LIST(Candidate) Candidates;

// Of no elements if the tensor is nothing to recognise a layer by.
static Statistics statistics_of(Arena *arena, const Value *value, const Tensor *tensor) {
  if (!stands_for_reals(&value->type) || is_made_of_constants(value)) return (Statistics){0};
  Arena *scratch = arena_new(arena);
  Tensor reals = dequantized(scratch, &value->type, tensor);
  Statistics statistics = tensor_statistics(&reals);
  arena_free(scratch);
  return statistics.max > statistics.min ? statistics : (Statistics){0};
}

// From a number of elements to the Candidates that have it.
static Map index_candidates(Arena *arena, const Graph *graph, const Tensor *tensors) {
  Map by_count = {.arena = arena};
  for (int i = 0; i < graph->nodes.count; i++) {
    Values outputs = graph->nodes.at[i]->outputs;
    for (int j = 0; j < outputs.count; j++) {
      Candidate candidate = {outputs.at[j], statistics_of(arena, outputs.at[j], &tensors[outputs.at[j]->index])};
      Candidates *list = map_get(&by_count, SLICE_OF(candidate.statistics.count));
      if (!list) map_put(&by_count, SLICE_OF(candidate.statistics.count), list = NEW(arena, Candidates));
      APPEND(arena, *list, candidate);
    }
  }
  return by_count;
}

// NULL if there is none.
static Value *most_alike(const Map *by_count, Statistics own) {
  const Candidates *list = own.count ? map_get(by_count, SLICE_OF(own.count)) : NULL;
  Value *best = NULL;
  double least = INFINITY;
  for (int i = 0; list && i < list->count; i++) {
    const Statistics *other = &list->at[i].statistics;
    double distance = fabs(own.mean - other->mean) + fabs(own.deviation - other->deviation) +
                      fabs(own.min - other->min) + fabs(own.max - other->max);
    if (distance < least) {
      least = distance;
      best = list->at[i].value;
    }
  }
  return best;
}

// ---- All of them

typedef struct {
  nf_deviation deviation; // without a place if the value has no twin
  bool is_guessed;        // its twin was found by its numbers
  bool is_sound;          // it agrees, or something that is computed from it does
} Judgement;

static void spread_soundness(const Graph *graph, Judgement *judgements) {
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    const Node *node = graph->nodes.at[i];
    bool is_sound = false;
    for (int j = 0; j < node->outputs.count; j++) is_sound |= judgements[node->outputs.at[j]->index].is_sound;
    for (int j = 0; j < node->inputs.count && is_sound; j++) {
      if (node->inputs.at[j] && !node->inputs.at[j]->is_constant) judgements[node->inputs.at[j]->index].is_sound = true;
    }
  }
}

static Judgement judge(const Diff *diff, const Twin *twin, double tolerance, bool is_guessed) {
  nf_deviation deviation = measure_deviation(diff, twin, tolerance, true);
  deviation.name = twin->value->name;
  return (Judgement){deviation, is_guessed, deviation.agrees && stands_for_reals(&twin->value->type)};
}

// Functions that were inlined repeat their names, so a twin by name that disagrees gives way to a guessed one that
// agrees. A made-up name is only a guess too. A guessed twin that disagrees may only mean that the second model has
// merged the tensor away. It is believed where the outputs differ, and nothing after it agrees.
void compare_tensors_inside(Diff *diff, Arena *scratch, const Side sides[2], double tolerance) {
  Trace trace = trace_models(scratch, &sides[0], &sides[1]);
  Judgement *judgements = NEW_ARRAY(scratch, Judgement, sides[0].graph->value_count);
  for (const Twin *twin = trace.twins.at; twin < trace.twins.at + trace.twins.count; twin++) {
    if (is_comparable(twin))
      judgements[twin->value->index] = judge(diff, twin, tolerance, is_made_up(twin->value->name));
  }
  Map candidates = index_candidates(scratch, sides[1].graph, trace.actual);
  Values named = named_values(scratch, sides[0].graph);
  for (int i = 0; i < named.count; i++) {
    Value *value = named.at[i];
    Judgement *judgement = &judgements[value->index];
    if (judgement->deviation.agrees) continue;
    const Tensor *expected = &trace.expected[value->index];
    Value *other = most_alike(&candidates, statistics_of(scratch, value, expected));
    if (!other) continue;
    Judgement guess = judge(diff, &(Twin){value, other, expected, &trace.actual[other->index]}, tolerance, true);
    if (!judgement->deviation.place || guess.deviation.agrees) *judgement = guess;
  }
  spread_soundness(sides[0].graph, judgements);
  bool outputs_differ = false;
  for (int i = 0; i < diff->result->output_count; i++) outputs_differ |= !diff->result->outputs[i].agrees;
  LIST(nf_deviation) layers = {0};
  for (int i = 0; i < named.count; i++) {
    const Judgement *judgement = &judgements[named.at[i]->index];
    bool is_believed =
        !judgement->is_guessed || judgement->deviation.agrees || (outputs_differ && !judgement->is_sound);
    if (judgement->deviation.place && is_believed) APPEND(diff->arena, layers, judgement->deviation);
  }
  diff->result->layers = layers.at;
  diff->result->layer_count = layers.count;
}
