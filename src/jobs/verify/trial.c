#include "jobs/verify/trial.h"

#include <math.h>

#include "jobs/verify/trace.h"
#include "jobs/verify/verify.h"
#include "ops/operator.h"

enum { MAX_NEAR_TIES = 64 };

static const double noise_allowance = 8;
static const double input_rounding = 0x1p-22;
static const double half_input_rounding = 0x1p-10;

Trial *trial_new(Arena *arena, Engine *engine, double tolerance, const Entry *source, const Entry *written) {
  Trial *trial = NEW(arena, Trial);
  *trial = (Trial){arena, engine, tolerance, find_probes(arena, source, written)};
  for (int side = 0; side < SIDES; side++)
    trial->runners[side] = runner_new(arena, engine, with_probes(arena, &trial->probes, side));
  trial->is_false_probe = NEW_ARRAY(arena, bool, trial->probes.values[SOURCE].count);
  trial->first_peaks = NEW_ARRAY(arena, double, entry_output_count(source) + trial->probes.values[SOURCE].count);
  trial->evidence.has_spoken = NEW_ARRAY(arena, bool, entry_output_count(source));
  trial->evidence.was_too_noisy = NEW_ARRAY(arena, bool, entry_output_count(source));
  return trial;
}

static void allow_cancelling(const Trial *trial) { trial->engine->should_stop(trial->engine->stop_context); }

// ---- The results of one call: the outputs, and then the probes

typedef struct {
  const Tensor *expected, *actual;
  const Tensor *disturbed; // the source's again, with other rounding; may be NULL
  Comparison *comparisons;
} Results;

static int output_count(const Trial *trial) { return entry_output_count(trial->probes.entries[SOURCE]); }
static int result_count(const Trial *trial) { return output_count(trial) + trial->probes.values[SOURCE].count; }
static const Value *result_value(const Trial *trial, int i) {
  return trial->runners[SOURCE]->entry->graph->outputs.at[i];
}

// Where the source cancels to exact zeros, another spelling leaves its rounding error. That shows nothing either way.
static bool is_only_rounding(Arena *arena, const Tensor *output, const Comparison *comparison) {
  return !comparison->says_something && comparison->worst >= 0 && dtype_in(output->dtype, FLOATS) &&
         isfinite(tensor_real(output, comparison->worst)) && largest_magnitude(arena, output) < input_rounding;
}

// As when the source divides one exact zero by another, and the written model two rounding errors.
static bool is_all_nan(const Tensor *output, const Comparison *comparison) {
  bool is_nan = comparison->worst >= 0 && dtype_in(output->dtype, FLOATS);
  for (int64_t i = 0; is_nan && i < tensor_count(output); i++) is_nan = isnan(tensor_real(output, i));
  return is_nan;
}

// A result that all but cancels in one call still carries the rounding of its usual size.
static Tolerance tolerance_of(Arena *arena, const Trial *trial, const Results *results, int i) {
  Tolerance tolerance = tolerance_for(result_value(trial, i), trial->tolerance);
  tolerance.noise = trial->tolerance * LEAST_SHARE_OF_WHOLE * trial->first_peaks[i];
  if (results->disturbed)
    tolerance.noise += noise_allowance * largest_difference(arena, &results->expected[i], &results->disturbed[i]);
  return tolerance;
}

static Comparison compare_result(Arena *arena, const Trial *trial, const Results *results, int i) {
  static const Comparison no_evidence = {.agrees = true};
  const Tensor *expected = &results->expected[i];
  const Tensor *actual = &results->actual[i];
  int probe = i - output_count(trial);
  if (probe >= 0 && (trial->is_false_probe[probe] || tensor_count(expected) != tensor_count(actual)))
    return no_evidence;
  Comparison comparison =
      (probe < 0 ? compare_tensors : compare_twins)(arena, expected, actual, tolerance_of(arena, trial, results, i));
  bool is_rounding = !comparison.agrees && is_only_rounding(arena, expected, &comparison) &&
                     is_only_rounding(arena, actual, &comparison);
  return is_rounding || (!comparison.agrees && is_all_nan(expected, &comparison)) ? no_evidence : comparison;
}

// Returns the first result that differs, or -1.
static int compare_results(Arena *arena, const Trial *trial, const Results *results) {
  for (int i = 0; i < result_count(trial); i++) {
    results->comparisons[i] = compare_result(arena, trial, results, i);
    if (!results->comparisons[i].agrees) return i;
  }
  return -1;
}

// Agreement that needs a larger allowance for the model's own noise shows nothing.
static double largest_telling_error(const Tensor *output) { return dtype_in(output->dtype, FLOATS) ? 0.02 : 2; }

static void record_agreement(Arena *arena, Trial *trial, const Results *results) {
  Evidence *evidence = &trial->evidence;
  evidence->runs++;
  for (int i = 0; i < result_count(trial); i++) {
    Comparison comparison = results->comparisons[i];
    if (evidence->runs == 1 && dtype_in(results->expected[i].dtype, FLOATS))
      trial->first_peaks[i] = largest_magnitude(arena, &results->expected[i]);
    bool is_telling = comparison.error < largest_telling_error(&results->expected[i]);
    if (i >= output_count(trial)) {
      evidence->probes_have_spoken |= is_telling && comparison.says_something;
      continue;
    }
    evidence->has_spoken[i] |= is_telling && comparison.says_something;
    if (!is_telling || comparison.says_something) evidence->was_too_noisy[i] = !is_telling;
    double *largest =
        dtype_in(results->expected[i].dtype, FLOATS) ? &evidence->largest_error : &evidence->largest_steps;
    if (is_telling) *largest = fmax(*largest, comparison.error);
  }
  for (int i = 0; i < trial->probes.forks.count; i++) {
    const Tensor *condition = &results->expected[result_count(trial) + i];
    trial->probes.forks.at[i].was_taken[!tensor_integer(condition, 0)] = true;
  }
}

// ---- A difference

static const Tensor *run_side(Arena *arena, const Side *side, const Tensor *inputs) {
  return program_run(program_new(arena, side->engine, side->graph), inputs);
}

// Shows what rounding alone does to the model: other kernels round each sum differently, and the inputs move a little.
// Half floats are not rounded between nodes, as in a runtime that computes them in float32.
static const Tensor *run_disturbed(Arena *arena, const Side *side) {
  Engine *other = engine_new(arena, pool_size(side->engine->pool), "portable");
  bool has_halves = computes_in_halves(side->graph);
  other->is_literal = !has_halves;
  other->runs_rarely = true;
  other->should_stop = side->engine->should_stop;
  other->stop_context = side->engine->stop_context;
  Tensor *inputs = NEW_ARRAY(arena, Tensor, side->graph->inputs.count);
  for (int i = 0; i < side->graph->inputs.count; i++) {
    double amount = has_halves || dtype_in(side->inputs[i].dtype, HALF_FLOATS) ? half_input_rounding : input_rounding;
    bool is_pinned = i >= side->graph->inputs.count - side->pinned_count;
    inputs[i] = is_pinned ? side->inputs[i] : disturbed(arena, &side->inputs[i], amount, 0, (uint64_t)i);
  }
  return run_side(arena, &(Side){side->graph, .engine = other}, inputs);
}

static _Noreturn void report_mismatch(const Trial *trial, const Results *results, int index, Divergence divergence) {
  Arena *arena = trial->arena;
  const Tensor *expected = &results->expected[index];
  const Tensor *actual = &results->actual[index];
  int64_t worst = results->comparisons[index].worst;
  bool is_output = index < output_count(trial);
  Buffer text = {.arena = arena};
  buffer_print(&text, "the written model gives other numbers: the %s '%s' ", is_output ? "output" : "tensor",
               trial->runners[SOURCE]->entry->output_names.at[index]);
  if (worst < 0) {
    Type want = tensor_type(expected);
    Type got = tensor_type(actual);
    buffer_print(&text, "is %s, not %s", type_text(arena, &got), type_text(arena, &want));
  } else if (is_output && dtype_in(expected->dtype, REFERENCES)) {
    buffer_print(&text, "differs at element %lld", (long long)worst);
  } else if (is_output) {
    buffer_print(&text, "has %.7g, not %.7g, at element %lld", tensor_real(actual, worst), tensor_real(expected, worst),
                 (long long)worst);
  } else {
    buffer_print(&text, "differs, though the outputs hide that on the inputs tried");
  }
  const Node *producer = result_value(trial, index)->producer;
  const Origin *origin = divergence.origin ? divergence.origin : producer ? producer->origin : NULL;
  const char *culprit = format_text(arena, "the first to diverge is %s", origin_text(arena, origin));
  fail_with_list(FAILURE_MISMATCH, text.data, &culprit, 1);
}

static int first_true_difference(Arena *arena, const Trial *trial, const Results *results, const Side *written) {
  int index = compare_results(arena, trial, results);
  while (index >= output_count(trial) &&
         is_computed_by(arena, written, &results->expected[index], tolerance_of(arena, trial, results, index))) {
    trial->is_false_probe[index - output_count(trial)] = true;
    index = compare_results(arena, trial, results);
  }
  return index;
}

// A difference is excused if rounding error in the inputs makes as much, or if it comes from near-ties alone. Where the
// ties cannot be settled one by one, the source is shown what turning some of them does.
static void explain_difference(Arena *arena, const Trial *trial, Results *results) {
  Side sides[SIDES];
  for (int i = 0; i < SIDES; i++)
    sides[i] = (Side){trial->runners[i]->entry->graph, trial->runners[i]->inputs, trial->engine, output_count(trial)};
  Arena *scratch = arena_new(arena);
  for (int ties = 0;; ties++) {
    allow_cancelling(trial);
    results->disturbed = run_disturbed(scratch, &sides[SOURCE]);
    int index = first_true_difference(scratch, trial, results, &sides[WRITTEN]);
    if (index < 0) return;
    Divergence divergence = find_divergence(arena, &sides[SOURCE], &sides[WRITTEN], trial->tolerance);
    if (divergence.shaken.graph && (!divergence.was_near_tie || ties == MAX_NEAR_TIES)) {
      results->disturbed = run_disturbed(scratch, &divergence.shaken);
      index = compare_results(scratch, trial, results);
      if (index < 0) return;
    }
    if (!divergence.was_near_tie || ties == MAX_NEAR_TIES) report_mismatch(trial, results, index, divergence);
    arena_clear(scratch);
    results->expected = run_side(scratch, &sides[SOURCE], sides[SOURCE].inputs);
    results->actual = run_side(scratch, &sides[WRITTEN], sides[WRITTEN].inputs);
  }
}

// ---- Calls

typedef struct {
  Trial *trial;
  Round round;
  Arena *scratch;
  bool source_has_run;
} Play;

static void compare_call(Play *play, uint64_t seed) {
  Trial *trial = play->trial;
  const Tensor *samples = sampler_draw(play->scratch, play->round.sampler, play->round.style, seed);
  const Tensor *outputs[SIDES];
  for (int side = 0; side < SIDES; side++) {
    for (int i = 0; i < entry_input_count(trial->probes.entries[SOURCE]); i++)
      trial->runners[side]->inputs[i] = samples[i];
    play->source_has_run = side == WRITTEN;
    allow_cancelling(trial);
    outputs[side] = runner_call(trial->runners[side]);
  }
  Results results = {outputs[SOURCE], outputs[WRITTEN], NULL,
                     NEW_ARRAY(play->scratch, Comparison, result_count(trial))};
  if (compare_results(play->scratch, trial, &results) >= 0) explain_difference(play->scratch, trial, &results);
  record_agreement(play->scratch, trial, &results);
  arena_clear(play->scratch);
}

// Updates how many elements of each state have left their initial value. Returns the largest gain, as a share.
static double growth_of_states(const Runner *runner, int64_t *filled) {
  double growth = 0;
  for (int i = 0; i < runner->entry->states.count; i++) {
    const Tensor *state = &runner->states[runner->current][i];
    size_t size = (size_t)dtype_size(state->dtype);
    int64_t count = tensor_count(state);
    int64_t changed = 0;
    for (int64_t j = 0; j < count; j++)
      changed += memcmp(tensor_element(state, j), tensor_element(&runner->initial_states[i], j), size) != 0;
    if (changed <= filled[i]) continue;
    growth = fmax(growth, (double)(changed - filled[i]) / (double)count);
    filled[i] = changed;
  }
  return growth;
}

// A buffer of past frames shows a fault at its far end only once it is full.
static void compare_calls(void *context) {
  const double least_growth = 1.0 / 256;
  Play *play = context;
  Runner **runners = play->trial->runners;
  int state_count = runners[SOURCE]->entry->states.count;
  int64_t *filled = NEW_ARRAY(play->trial->arena, int64_t, state_count);
  int least_calls = state_count || runners[WRITTEN]->entry->states.count ? CALLS_WITH_STATE : 1;
  for (int side = 0; side < SIDES; side++) runner_reset(runners[side]);
  bool is_filling = false;
  for (int call = 0; call < least_calls || (is_filling && call < play->round.most_calls); call++) {
    compare_call(play, call ? hash_number(play->round.seed, (uint64_t)call) : play->round.seed);
    is_filling = play->round.most_calls > least_calls && growth_of_states(runners[SOURCE], filled) >= least_growth;
  }
}

const char *trial_play(Trial *trial, Round round) {
  Play play = {trial, round, arena_new(trial->arena)};
  const char *problem = attempt_in(trial->arena, compare_calls, &play);
  if (problem && play.source_has_run)
    fail_as(FAILURE_MISMATCH, "the model runs, but the written file does not: %s", problem);
  arena_free(play.scratch);
  return problem;
}
