// Runs two models of one interface on the same inputs.
#include "jobs/inspect/diff.h"
#include "jobs/runner.h"
#include "jobs/samples.h"
#include "jobs/verify/verify.h"

typedef struct {
  Diff *diff;
  Arena *scratch;
  const Entry *entries[2];
  const Tensor *given;
  Runner *runners[2];
  Engine *engine;
  double tolerance;
} Trial;

static void compare_outputs(const Trial *trial, const Tensor *expected, const Tensor *actual) {
  const Entry *first = trial->entries[0];
  nf_deviation *outputs = NEW_ARRAY(trial->diff->arena, nf_deviation, entry_output_count(first));
  for (int i = 0; i < entry_output_count(first); i++) {
    Value *value = first->graph->outputs.at[i];
    Twin pair = {value, value, &expected[i], &actual[i]};
    outputs[i] = measure_deviation(trial->diff, &pair, trial->tolerance, false);
    outputs[i].name = first->output_names.at[i];
  }
  trial->diff->result->outputs = outputs;
  trial->diff->result->output_count = entry_output_count(first);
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
  if (!trial->diff->options.compares_layers) return;
  Side sides[2];
  for (int i = 0; i < 2; i++)
    sides[i] = (Side){trial->entries[i]->graph, trial->runners[i]->inputs, trial->engine, entry_output_count(first)};
  compare_tensors_inside(trial->diff, trial->scratch, sides, trial->tolerance);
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
