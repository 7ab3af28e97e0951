// Runs two models of one interface on the same inputs.
#include <math.h>

#include "jobs/inspect/diff.h"
#include "jobs/inspect/weights.h"
#include "jobs/runner.h"
#include "jobs/samples.h"
#include "jobs/trace.h"
#include "jobs/verify.h"

typedef struct {
  Diff *diff;
  Arena *scratch;
  const Entry *entries[2];
  const Tensor *given;
  Runner *runners[2];
  Engine *engine;
  double tolerance;
} Trial;

// Integers that one format knows as codes, another may hold plain.
static Tensor as_reals(Arena *arena, const Value *value, const Value *twin, const Tensor *tensor) {
  Type type = value->type;
  if (!type.quantization && type.dtype == twin->type.dtype && !is_per_axis(twin->type.quantization))
    type.quantization = twin->type.quantization;
  Tensor reals = dequantized(arena, &type, tensor);
  return dtype_in(reals.dtype, FLOATS | SMALL_FLOATS) ? tensor_converted(arena, &reals, DTYPE_FLOAT64) : reals;
}

static nf_deviation measure(const Trial *trial, Arena *scratch, const Value *value, const Tensor *expected,
                            const Tensor *actual, bool may_move) {
  Tolerance tolerance = tolerance_for(value, trial->tolerance);
  tolerance.absolute *= 1 + trial->tolerance; // a step is not exact once it is dequantised
  Comparison comparison = may_move ? compare_twins(scratch, expected, actual, tolerance)
                                   : compare_tensors(scratch, expected, actual, tolerance, NULL);
  double peak = holds_numbers(expected->dtype) ? largest_magnitude(scratch, expected) : 1;
  bool is_relative = dtype_in(expected->dtype, FLOATS) || !holds_numbers(expected->dtype);
  nf_deviation deviation = {.agrees = comparison.agrees, .absolute = comparison.error, .relative = comparison.error};
  if (comparison.error > 0 && is_relative && peak > 0) deviation.absolute *= peak;
  if (comparison.error > 0 && !is_relative) deviation.relative /= peak;
  deviation.place = origin_text(trial->diff->arena, value->producer ? value->producer->origin : NULL);
  return deviation;
}

static void compare_outputs(const Trial *trial, const Tensor *expected, const Tensor *actual) {
  const Entry *first = trial->entries[0];
  nf_deviation *outputs = NEW_ARRAY(trial->diff->arena, nf_deviation, entry_output_count(first));
  for (int i = 0; i < entry_output_count(first); i++) {
    const Value *value = first->graph->outputs.at[i];
    Tensor want = as_reals(trial->scratch, value, value, &expected[i]);
    Tensor got = as_reals(trial->scratch, value, value, &actual[i]);
    outputs[i] = measure(trial, trial->scratch, value, &want, &got, false);
    outputs[i].name = first->output_names.at[i];
  }
  trial->diff->result->outputs = outputs;
  trial->diff->result->output_count = entry_output_count(first);
}

static void compare_layers(const Trial *trial) {
  Side sides[2];
  for (int i = 0; i < 2; i++) sides[i] = (Side){trial->entries[i]->graph, trial->runners[i]->inputs, trial->engine};
  Twins twins = find_twins(trial->scratch, &sides[0], &sides[1]);
  LIST(nf_deviation) layers = {0};
  for (const Twin *twin = twins.at; twin < twins.at + twins.count; twin++) {
    if (!holds_numbers(twin->expected->dtype) || !holds_numbers(twin->actual->dtype)) continue;
    Arena *scratch = arena_new(trial->scratch);
    Tensor want = as_reals(scratch, twin->value, twin->other, twin->expected);
    Tensor got = as_reals(scratch, twin->other, twin->value, twin->actual);
    bool is_of_other_sign = (DTYPE_BIT(want.dtype) | DTYPE_BIT(got.dtype)) == BYTE_INTEGERS;
    if (dtype_in(want.dtype, FLOATS) == dtype_in(got.dtype, FLOATS) && !is_of_other_sign) {
      got = tensor_converted(scratch, &got, want.dtype);
      nf_deviation deviation = measure(trial, scratch, twin->value, &want, &got, true);
      deviation.name = twin->value->name;
      APPEND(trial->diff->arena, layers, deviation);
    }
    arena_free(scratch);
  }
  trial->diff->result->layers = layers.at;
  trial->diff->result->layer_count = layers.count;
}

static void run_both(void *context) {
  Trial *trial = context;
  const Entry *first = trial->entries[0];
  const Tensor *shapes = choose_shapes(trial->scratch, first, trial->given, NULL);
  const Tensor *samples = draw_samples(trial->scratch, first, shapes, SAMPLES_SIGNED, 1);
  int calls = first->states.count + trial->entries[1]->states.count ? CALLS_WITH_STATE : 1;
  const Tensor *outputs[2] = {0};
  for (int side = 0; side < 2; side++) {
    Runner *runner = trial->runners[side] = runner_new(trial->scratch, trial->engine, trial->entries[side]);
    for (int i = 0; i < entry_input_count(first); i++) runner->inputs[i] = samples[i];
    for (int call = 0; call < calls; call++) outputs[side] = runner_call(runner);
  }
  compare_outputs(trial, outputs[0], outputs[1]);
  if (trial->diff->options.compares_layers) compare_layers(trial);
}

static void verify(void *context) {
  const Trial *trial = context;
  Verification verification = {trial->given, .notes = &(Texts){0}};
  Agreement agreement = verify_entry(trial->scratch, trial->entries[0], trial->entries[1], &verification);
  trial->diff->result->reason = agreement.doubt ? format_text(trial->diff->arena, "%s", agreement.doubt) : NULL;
}

// The verifier has the last word, as in a conversion. It tries more inputs, and excuses what rounding alone explains.
static void consult_verifier(Trial *trial) {
  nf_difference *result = trial->diff->result;
  Failure *failure = attempt(verify, trial);
  if (failure && failure->kind != FAILURE_MISMATCH) raise_failure(failure);
  bool has_shown_it = false;
  for (nf_deviation *output = (nf_deviation *)result->outputs; output < result->outputs + result->output_count;
       output++) {
    output->agrees |= !failure && !result->reason;
    has_shown_it |= !output->agrees;
  }
  if (has_shown_it) result->reason = NULL;
  if (!failure) return;
  failure_free(failure);
  if (!has_shown_it) add_change(trial->diff, "outputs", true, "they differ on further seeded inputs or sizes");
}

void compare_numbers(Diff *diff, const Entry *first, const Entry *second) {
  Arena *scratch = arena_new(diff->arena);
  Tensor *given = NEW_ARRAY(scratch, Tensor, entry_input_count(first));
  arrange_inputs(scratch, diff->first, diff->options.inputs, diff->options.input_count, given);
  Trial trial = {
      diff, scratch, {first, second}, given, .engine = verifying_engine(scratch), .tolerance = diff->options.tolerance};
  if (trial.tolerance == 0) trial.tolerance = rounding_tolerance(first->graph);
  const char *problem = attempt_in(diff->arena, run_both, &trial);
  if (problem) diff->result->reason = format_text(diff->arena, "they do not both run on the inputs: %s", problem);
  if (diff->options.tolerance == 0) consult_verifier(&trial);
  arena_free(scratch);
}
