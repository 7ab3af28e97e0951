#include "jobs/verify.h"

#include <math.h>

#include "jobs/runner.h"
#include "jobs/samples.h"
#include "jobs/trace.h"
#include "ops/builder.h"

enum {
  MAX_NEAR_TIES = 64,
};

static const double float32_tolerance = 1e-4;
static const double half_tolerance = 1e-2;
static const double input_rounding = 0x1p-22;
static const double half_input_rounding = 0x1p-10;

typedef struct {
  Arena *arena;
  const Entry *source, *written;
  Runner *runners[2];
  Engine *engine;
  double tolerance;
  bool has_branches;
  bool *has_spoken; // for each output: some call gave values that could have shown a fault
  const Tensor *samples;
  bool source_has_run;
  Agreement agreement;
  Progress progress;
  double fraction; // that is done
} Verifier;

// An engine's should_stop(). It never says yes: progress_advance() itself fails if the caller cancels.
static bool report_progress(void *context) {
  const Verifier *verifier = context;
  progress_advance(verifier->progress, verifier->fraction);
  return false;
}

// ---- The interface

static void compare_ports(Arena *arena, const char *side, const char *name, const char *new_name, const Type *old,
                          const Type *new) {
  if (text_equals(name, new_name) && old->dtype == new->dtype && shapes_compatible(old, new)) return;
  fail_as(FAILURE_MISMATCH, "the %s '%s' is %s, but the written file has '%s' as %s", side, name, type_text(arena, old),
          new_name, type_text(arena, new));
}

static void compare_interfaces(Arena *arena, const Entry *source, const Entry *written) {
  if (entry_input_count(source) != entry_input_count(written) ||
      entry_output_count(source) != entry_output_count(written)) {
    fail_as(FAILURE_MISMATCH, "the written file has other inputs or outputs than the model");
  }
  for (int i = 0; i < entry_input_count(source); i++) {
    const Value *old = source->graph->inputs.at[i];
    const Value *new = written->graph->inputs.at[i];
    compare_ports(arena, "input", old->name, new->name, &old->type, &new->type);
  }
  for (int i = 0; i < entry_output_count(source); i++) {
    compare_ports(arena, "output", source->output_names.at[i], written->output_names.at[i],
                  &source->graph->outputs.at[i]->type, &written->graph->outputs.at[i]->type);
  }
}

// ---- One call

Tolerance tolerance_for(const Value *output, double relative) {
  const Node *producer = live_producer(output);
  const Value *codes =
      producer && (producer->op == OP_DEQUANTIZE || producer->op == OP_RETYPE) ? producer->inputs.at[0] : output;
  const Quantization *quantization = output->type.quantization ? output->type.quantization : codes->type.quantization;
  return (Tolerance){relative, quantization && !is_per_axis(quantization) ? quantization->scales[0] : 0,
                     quantization != NULL};
}

// Agreement that needs a larger allowance for the model's own noise shows nothing.
static double largest_telling_error(const Tensor *output) { return dtype_in(output->dtype, FLOATS) ? 0.02 : 2; }

// Where the source cancels to exact zeros, another spelling leaves its rounding error. That shows nothing either way.
static bool is_only_rounding(Arena *arena, const Tensor *output, const Comparison *comparison) {
  return !comparison->says_something && comparison->worst >= 0 && dtype_in(output->dtype, FLOATS) &&
         isfinite(tensor_real(output, comparison->worst)) && largest_magnitude(arena, output) < input_rounding;
}

// Returns the first output that differs, or -1. Only agreement is recorded.
static int compare_outputs(Verifier *verifier, const Tensor *expected, const Tensor *actual, const Tensor *noise,
                           Comparison *worst) {
  Agreement agreement = verifier->agreement;
  for (int i = 0; i < entry_output_count(verifier->source); i++) {
    Tolerance tolerance = tolerance_for(verifier->source->graph->outputs.at[i], verifier->tolerance);
    *worst = compare_tensors(verifier->arena, &expected[i], &actual[i], tolerance, noise ? &noise[i] : NULL);
    if (!worst->agrees && !(is_only_rounding(verifier->arena, &expected[i], worst) &&
                            is_only_rounding(verifier->arena, &actual[i], worst)))
      return i;
    if (!worst->agrees) continue;
    verifier->has_spoken[i] |= worst->says_something && worst->error < largest_telling_error(&expected[i]);
    if (!dtype_in(expected[i].dtype, FLOATS)) {
      agreement.largest_steps = fmax(agreement.largest_steps, worst->error);
    } else if (isfinite(worst->error)) {
      agreement.largest_error = fmax(agreement.largest_error, worst->error);
    }
  }
  verifier->agreement = agreement;
  return -1;
}

static const Tensor *run_side(Arena *arena, const Side *side, const Tensor *inputs) {
  return program_run(program_new(arena, side->engine, side->graph), inputs);
}

// Shows what rounding alone does to the model: other kernels round each sum differently, and the inputs move a little.
static const Tensor *run_disturbed(Arena *arena, const Side *side) {
  Engine *other = engine_new(arena, pool_size(side->engine->pool), "portable");
  other->is_literal = other->runs_rarely = true;
  other->should_stop = side->engine->should_stop;
  other->stop_context = side->engine->stop_context;
  Tensor *inputs = NEW_ARRAY(arena, Tensor, side->graph->inputs.count);
  for (int i = 0; i < side->graph->inputs.count; i++) {
    double amount = dtype_in(side->inputs[i].dtype, HALF_FLOATS) ? half_input_rounding : input_rounding;
    bool is_pinned = i >= side->graph->inputs.count - side->pinned_count;
    inputs[i] = is_pinned ? side->inputs[i] : disturbed(arena, &side->inputs[i], amount, 0, (uint64_t)i);
  }
  return run_side(arena, &(Side){side->graph, .engine = other}, inputs);
}

static _Noreturn void report_mismatch(const Verifier *verifier, int output, Comparison comparison,
                                      const Tensor *expected, const Tensor *actual, Divergence divergence) {
  Arena *arena = verifier->arena;
  Buffer text = {.arena = arena};
  buffer_print(&text, "the written model gives other numbers: the output '%s' ",
               verifier->source->output_names.at[output]);
  if (comparison.worst < 0) {
    Type want = tensor_type(&expected[output]);
    Type got = tensor_type(&actual[output]);
    buffer_print(&text, "is %s, not %s", type_text(arena, &got), type_text(arena, &want));
  } else {
    buffer_print(&text, "has %.7g, not %.7g, at element %lld", tensor_real(&actual[output], comparison.worst),
                 tensor_real(&expected[output], comparison.worst), (long long)comparison.worst);
  }
  const Node *producer = verifier->source->graph->outputs.at[output]->producer;
  const Origin *origin = divergence.origin ? divergence.origin : producer ? producer->origin : NULL;
  const char *culprit = format_text(arena, "the first to diverge is %s", origin_text(arena, origin));
  fail_with_list(FAILURE_MISMATCH, text.data, &culprit, 1);
}

// A difference is excused if rounding error in the inputs makes as much, or if it comes from near-ties alone.
static void explain_difference(Verifier *verifier, const Tensor *expected, const Tensor *actual) {
  Arena *arena = arena_new(verifier->arena);
  Side sides[2];
  for (int i = 0; i < 2; i++)
    sides[i] = (Side){verifier->runners[i]->entry->graph, verifier->runners[i]->inputs, verifier->engine};
  for (int ties = 0;; ties++) {
    report_progress(verifier);
    Arena *scratch = arena_new(arena);
    if (ties) {
      expected = run_side(scratch, &sides[0], sides[0].inputs);
      actual = run_side(scratch, &sides[1], sides[1].inputs);
    }
    Comparison comparison;
    int output = compare_outputs(verifier, expected, actual, run_disturbed(scratch, &sides[0]), &comparison);
    if (output < 0) break;
    Divergence divergence = find_divergence(arena, &sides[0], &sides[1], verifier->tolerance);
    if (!divergence.was_near_tie || ties == MAX_NEAR_TIES)
      report_mismatch(verifier, output, comparison, expected, actual, divergence);
    arena_free(scratch);
  }
  arena_free(arena);
}

static void compare_calls(void *context) {
  Verifier *verifier = context;
  for (int side = 0; side < 2; side++) {
    runner_reset(verifier->runners[side]);
    for (int i = 0; i < entry_input_count(verifier->source); i++)
      verifier->runners[side]->inputs[i] = verifier->samples[i];
  }
  for (int call = 0; call < (verifier->source->states.count + verifier->written->states.count ? CALLS_WITH_STATE : 1);
       call++) {
    verifier->source_has_run = false;
    report_progress(verifier);
    const Tensor *expected = runner_call(verifier->runners[0]);
    verifier->source_has_run = true;
    report_progress(verifier);
    const Tensor *actual = runner_call(verifier->runners[1]);
    Comparison comparison;
    if (compare_outputs(verifier, expected, actual, NULL, &comparison) >= 0)
      explain_difference(verifier, expected, actual);
    verifier->agreement.runs++;
  }
}

// ---- All calls

// An output that is the same for every input by its construction has nothing more to say.
static int first_silent_output(const Verifier *verifier) {
  bool has_any_spoken = false;
  int silent = -1;
  for (int i = entry_output_count(verifier->source) - 1; i >= 0; i--) {
    has_any_spoken |= verifier->has_spoken[i];
    if (!verifier->has_spoken[i] && !verifier->source->graph->outputs.at[i]->is_constant) silent = i;
  }
  return silent < 0 && !has_any_spoken ? 0 : silent;
}

// Tries each style of sample until the source runs and all its outputs have spoken. Returns why it never ran, or NULL.
static const char *compare_on_shapes(Verifier *verifier, const Tensor *shapes, uint64_t seed) {
  const char *obstacle = NULL;
  bool has_run = false;
  bool has_choice = false;
  for (int i = 0; i < entry_input_count(verifier->source); i++) has_choice |= !shapes[i].data;
  for (SampleStyle style = 0;
       style < (has_choice ? SAMPLE_STYLES : 1) && (!has_run || first_silent_output(verifier) >= 0); style++) {
    verifier->samples = draw_samples(verifier->arena, verifier->source, shapes, style, seed);
    const char *problem = attempt_in(verifier->arena, compare_calls, verifier);
    if (problem && verifier->source_has_run)
      fail_as(FAILURE_MISMATCH, "the model runs, but the written file does not: %s", problem);
    has_run |= !problem;
    if (!obstacle) obstacle = problem;
  }
  return has_run ? NULL : obstacle;
}

static void survey_node(const Node *node, void *context) {
  Verifier *verifier = context;
  if (node->op == OP_COMPOSITE) graph_visit(node->graphs[0], survey_node, context);
  verifier->has_branches |= node->op == OP_IF;
  if (dtype_in(output_type(node)->dtype, HALF_FLOATS)) verifier->tolerance = half_tolerance;
}

double rounding_tolerance(const Graph *graph) {
  Verifier verifier = {.tolerance = float32_tolerance};
  graph_visit(graph, survey_node, &verifier);
  return verifier.tolerance;
}

Engine *verifying_engine(Arena *arena) {
  Engine *engine = engine_new(arena, threads_available(), NULL);
  engine->is_literal = engine->runs_rarely = true;
  return engine;
}

typedef struct {
  Verifier *verifier;
  const Verification *verification;
} Job;

static void compare_all(void *context) {
  Verifier *verifier = ((const Job *)context)->verifier;
  const Verification *verification = ((const Job *)context)->verification;
  const Tensor *shapes = choose_shapes(verifier->arena, verifier->source, verification->given, NULL);
  const char *obstacle = compare_on_shapes(verifier, shapes, 1);
  if (obstacle && verifier->has_branches && !compare_on_shapes(verifier, shapes, 2)) obstacle = NULL;
  require(!obstacle, "the model does not run on the inputs that were tried: %s", obstacle);
  verifier->fraction = 0.6;

  const Tensor *others = choose_shapes(verifier->arena, verifier->source, verification->given, shapes);
  bool has_free_size = false;
  for (int i = 0; i < entry_input_count(verifier->source); i++)
    has_free_size |= !shapes[i].data && !type_is_static(&verifier->source->graph->inputs.at[i]->type);
  if (others || verifier->has_branches) obstacle = compare_on_shapes(verifier, others ? others : shapes, 2);
  if (has_free_size && (!others || obstacle))
    APPEND(verifier->arena, *verification->notes,
           "the free sizes were verified at one value only: the model accepted no other that was tried");
  int silent = first_silent_output(verifier);
  require(silent < 0 || entry_output_count(verifier->source), "the model has no outputs");
  require(silent < 0,
          "inconclusive: the output '%s' is constant or NaN on the inputs that were tried; give real ones with --input",
          verifier->source->output_names.at[silent]);
}

Agreement verify_entry(Arena *arena, const Entry *source, const Entry *written, const Verification *verification) {
  compare_interfaces(arena, source, written);
  Arena *scratch = arena_new(arena);
  Verifier verifier = {scratch, source, written, .tolerance = float32_tolerance, .progress = verification->progress};
  verifier.has_spoken = NEW_ARRAY(scratch, bool, entry_output_count(source));
  graph_visit(source->graph, survey_node, &verifier);
  Engine *engine = verifier.engine = verifying_engine(scratch);
  engine->should_stop = report_progress;
  engine->stop_context = &verifier;
  for (int side = 0; side < 2; side++) verifier.runners[side] = runner_new(scratch, engine, side ? written : source);
  Texts notes = {0};
  Verification own = *verification;
  own.notes = &notes;
  const char *doubt = attempt_in(scratch, compare_all, &(Job){&verifier, &own});
  for (int i = 0; i < notes.count; i++) texts_add_once(arena, verification->notes, notes.at[i]);
  verifier.agreement.doubt = doubt ? format_text(arena, "%s", doubt) : NULL;
  arena_free(scratch);
  return verifier.agreement;
}
