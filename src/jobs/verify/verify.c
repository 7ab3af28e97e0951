// Chooses the trials that a written model has to pass.
#include "jobs/verify/verify.h"

#include <math.h>

#include "base/numbers.h"
#include "jobs/inspect/costs.h"
#include "jobs/verify/steering.h"
#include "jobs/verify/trial.h"
#include "ops/constant.h"

enum {
  MAX_FURTHER_ROUNDS = 7,
  MAX_CALLS = 128,
  MAX_FORCED_BRANCHES = 32,
};

static const double float32_tolerance = 1e-4;
static const double half_tolerance = 1e-2;

// In multiply-adds: about a millisecond for further inputs, and ten for filling a state.
static const double work_for_rounds = 2e7;
static const double work_for_states = 2e8;

typedef struct {
  Arena *arena;
  const Verification *verification;
  Trial *trial; // of the two models as they are
  Round sound;  // one that the source has run
  int forced_branches;
  Texts notes;
  double fraction; // that is done
} Verifier;

// An engine's should_stop(). It never says yes: progress_advance() itself fails if the caller cancels.
static bool report_progress(void *context) {
  const Verifier *verifier = context;
  progress_advance(verifier->verification->progress, verifier->fraction);
  return false;
}

// ---- Rounding

Tolerance tolerance_for(const Value *output, double relative) {
  const Node *producer = live_producer(output);
  const Value *codes =
      producer && (producer->op == OP_DEQUANTIZE || producer->op == OP_RETYPE) ? producer->inputs.at[0] : output;
  const Quantization *quantization = output->type.quantization ? output->type.quantization : codes->type.quantization;
  return (Tolerance){relative, quantization && !is_per_axis(quantization) ? quantization->scales[0] : 0,
                     quantization != NULL};
}

static void note_halves(const Node *node, void *found) {
  if (node->op == OP_COMPOSITE) graph_visit(node->graphs[0], note_halves, found);
  *(bool *)found |= dtype_in(output_type(node)->dtype, HALF_FLOATS);
}

bool computes_in_halves(const Graph *graph) {
  bool found = false;
  graph_visit(graph, note_halves, &found);
  return found;
}

double rounding_tolerance(const Graph *graph) { return computes_in_halves(graph) ? half_tolerance : float32_tolerance; }

// ---- The interface

// Plain integers may stand for codes, where a format cannot say what they mean.
static void compare_ports(Arena *arena, const char *side, const char *name, const char *new_name, const Type *old,
                          const Type *new) {
  bool is_rescaled =
      old->quantization && new->quantization && !quantization_equal(old->quantization, new->quantization);
  if (text_equals(name, new_name) && old->dtype == new->dtype && shapes_compatible(old, new) && !is_rescaled) return;
  fail_as(FAILURE_MISMATCH, "the %s '%s' is %s%s, but the written file has '%s' as %s", side, name,
          type_text(arena, old), is_rescaled ? " with one scale and zero point" : "", new_name,
          is_rescaled ? "codes of another" : type_text(arena, new));
}

// A format may make an optional input a required one, but not give it another default.
static void compare_defaults(Arena *arena, const Entry *source, const Entry *written) {
  const Tensor *old = default_inputs(arena, source);
  const Tensor *new = default_inputs(arena, written);
  for (int i = 0; i < entry_input_count(source); i++) {
    if (old[i].dtype && new[i].dtype && !compare_tensors(arena, &old[i], &new[i], (Tolerance){0}).agrees)
      fail_as(FAILURE_MISMATCH, "the input '%s' has another default in the written file",
              source->graph->inputs.at[i]->name);
  }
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
  compare_defaults(arena, source, written);
}

// ---- Seeded inputs

static double static_count(const Value *value) {
  return type_is_static(&value->type) ? (double)type_count(&value->type) : INFINITY;
}

// Of running and comparing once, in multiply-adds. Infinite if the shapes do not tell.
static double work_of_call(const Graph *graph) {
  enum { FOR_NODE = 1024, FOR_ELEMENT = 16, FOR_PORT_ELEMENT = 256 };
  double work = FOR_NODE + graph_multiply_adds(graph);
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    work += node->op == OP_WHILE ? INFINITY : FOR_NODE + FOR_ELEMENT * static_count(node->outputs.at[0]);
  }
  for (int i = 0; i < graph->inputs.count; i++) work += FOR_PORT_ELEMENT * static_count(graph->inputs.at[i]);
  for (int i = 0; i < graph->outputs.count; i++) work += FOR_PORT_ELEMENT * static_count(graph->outputs.at[i]);
  return work;
}

static bool has_seeded_input(const Sampler *sampler) {
  for (int i = 0; i < entry_input_count(sampler->entry); i++) {
    if (!sampler->shapes[i].data) return true;
  }
  return false;
}

// An output that is the same for every input by its construction has nothing more to say.
static int first_silent_output(const Trial *trial) {
  const Entry *source = trial->probes.entries[SOURCE];
  bool has_any_spoken = false;
  int silent = -1;
  for (int i = entry_output_count(source) - 1; i >= 0; i--) {
    has_any_spoken |= trial->evidence.has_spoken[i];
    if (!trial->evidence.has_spoken[i] && !source->graph->outputs.at[i]->is_constant) silent = i;
  }
  return silent < 0 && !has_any_spoken ? 0 : silent;
}

static bool was_too_noisy(const Trial *trial) {
  return memchr(trial->evidence.was_too_noisy, true, (size_t)entry_output_count(trial->probes.entries[SOURCE]));
}

// Tries each style of sample until the source runs and all its outputs have spoken. Returns why it never ran, or NULL.
static const char *compare_on_shapes(Verifier *verifier, const Tensor *shapes, uint64_t seed) {
  Trial *trial = verifier->trial;
  Sampler *sampler = NEW(verifier->arena, Sampler);
  *sampler = sampler_new(verifier->arena, trial->probes.entries[SOURCE], shapes);
  Round round = {sampler, SAMPLES_SIGNED, seed, (int)fmin(MAX_CALLS, work_for_states / work_of_call(sampler->graph))};
  const char *obstacle = NULL;
  bool has_run = false;
  for (; round.style <= (has_seeded_input(sampler) ? SAMPLES_PIXELS : SAMPLES_SIGNED); round.style++) {
    const char *problem = trial_play(trial, round);
    if (!obstacle) obstacle = problem;
    if (problem) continue;
    has_run = true;
    if (!verifier->sound.sampler || verifier->sound.sampler == sampler) verifier->sound = round;
    if (first_silent_output(trial) < 0 && !was_too_noisy(trial)) break;
  }
  return has_run ? NULL : obstacle;
}

static void note_narrow_type(const Node *node, void *found) {
  *(bool *)found |= output_type(node)->quantization || dtype_in(output_type(node)->dtype, HALF_FLOATS);
}

// One input leaves half of a small layer's ReLUs at zero, and reaches no upper limit. Loud noise can silence them all,
// but in codes and half floats quiet noise leaves little except rounding, and quotients of zeros.
static void compare_further_inputs(Trial *trial, Round round) {
  static const SampleStyle signed_styles[] = {SAMPLES_QUIET, SAMPLES_WIDE, SAMPLES_SIGNED, SAMPLES_WIDE};
  bool is_signed = round.style == SAMPLES_SIGNED;
  bool is_narrow = false;
  graph_visit(round.sampler->graph, note_narrow_type, &is_narrow);
  round.most_calls = round.sampler->entry->states.count ? CALLS_WITH_STATE : 1;
  double work = work_of_call(round.sampler->graph) * round.most_calls;
  int count = has_seeded_input(round.sampler) ? (int)fmin(MAX_FURTHER_ROUNDS, work_for_rounds / work) : 0;
  for (int i = 0; i < count; i++) {
    round.seed = 3 + (uint64_t)i;
    if (is_signed) round.style = signed_styles[i % COUNT_OF(signed_styles)];
    if (round.style == SAMPLES_QUIET && is_narrow) round.style = SAMPLES_SIGNED;
    trial_play(trial, round);
  }
}

static void note_branch(const Node *node, void *found) { *(bool *)found |= node->op == OP_IF; }

static bool has_branches(const Graph *graph) {
  bool found = false;
  graph_visit(graph, note_branch, &found);
  return found;
}

static void compare_seeded(Verifier *verifier) {
  const Entry *source = verifier->trial->probes.entries[SOURCE];
  const Tensor *given = verifier->verification->given;
  const Tensor *shapes = choose_shapes(verifier->arena, source, given, NULL);
  bool has_choices = has_branches(source->graph);
  const char *obstacle = compare_on_shapes(verifier, shapes, 1);
  if (obstacle && has_choices && !compare_on_shapes(verifier, shapes, 2)) obstacle = NULL;
  require(!obstacle, "the model does not run on the inputs that were tried: %s", obstacle);
  compare_further_inputs(verifier->trial, verifier->sound);
  verifier->fraction = 0.6;

  const Tensor *others = choose_shapes(verifier->arena, source, given, shapes);
  bool has_free_size = false;
  for (int i = 0; i < entry_input_count(source); i++)
    has_free_size |= !shapes[i].data && !type_is_static(&source->graph->inputs.at[i]->type);
  if (others || has_choices) obstacle = compare_on_shapes(verifier, others ? others : shapes, 2);
  if (has_free_size && (!others || obstacle))
    APPEND(verifier->arena, verifier->notes,
           "the free sizes were verified at one value only: the model accepted no other that was tried");
}

// ---- Where no input leads

static Trial *steered_trial(const Trial *trial, Values source_values, Values written_values, Steering steering) {
  Arena *arena = arena_new(trial->arena);
  const Entry *source = steered(arena, trial->probes.entries[SOURCE], source_values, steering);
  const Entry *written = steered(arena, trial->probes.entries[WRITTEN], written_values, steering);
  return trial_new(arena, trial->engine, trial->tolerance, source, written);
}

static void add_evidence(Trial *trial, const Evidence *more) {
  Evidence *evidence = &trial->evidence;
  evidence->runs += more->runs;
  evidence->largest_error = fmax(evidence->largest_error, more->largest_error);
  evidence->largest_steps = fmax(evidence->largest_steps, more->largest_steps);
  for (int i = 0; i < entry_output_count(trial->probes.entries[SOURCE]); i++)
    evidence->has_spoken[i] |= more->has_spoken[i];
}

// A graph of NULL stands for the whole model.
static bool is_inside(const Graph *graph, const Fork *fork) {
  for (int i = 0; graph && i < graph->nodes.count; i++) {
    if (graph->nodes.at[i]->origin == fork->node->origin) return true;
  }
  return !graph;
}

static void compare_branches(Verifier *verifier, const Trial *trial, const Graph *scope);

typedef struct {
  const Verifier *verifier;
  Trial *trial;
} Forcing;

// A branch may need other sizes than the one beside it.
static void play_forced(void *context) {
  const Forcing *forcing = context;
  Arena *arena = forcing->trial->arena;
  const Entry *source = forcing->trial->probes.entries[SOURCE];
  Sampler sampler =
      sampler_new(arena, source, choose_shapes(arena, source, forcing->verifier->verification->given, NULL));
  Round round = {&sampler, forcing->verifier->sound.style, 1};
  const char *obstacle = trial_play(forcing->trial, round);
  require(!obstacle, "%s", obstacle);
  compare_further_inputs(forcing->trial, round);
}

// A constant condition puts the branch in its node's place, which brings the branches inside it within reach.
static void force_branch(Verifier *verifier, const Trial *trial, const Fork *fork, int branch) {
  const char *name = format_text(verifier->arena, "the %s branch of %s", branch ? "else" : "then",
                                 origin_text(verifier->arena, fork->node->origin));
  require(fork->conditions[WRITTEN] && verifier->forced_branches++ < MAX_FORCED_BRANCHES,
          "no input that was tried covers %s", name);
  Trial *forced = steered_trial(trial, VALUES(fork->conditions[SOURCE]), VALUES(fork->conditions[WRITTEN]),
                                branch ? steer_to_false : steer_to_true);
  if (attempt_in(verifier->arena, play_forced, &(Forcing){verifier, forced})) {
    APPEND(verifier->arena, verifier->notes,
           format_text(verifier->arena, "%s may be unverified: the model does not run when made to take it", name));
  } else {
    add_evidence(verifier->trial, &forced->evidence);
    for (Fork *other = trial->probes.forks.at; other < trial->probes.forks.at + trial->probes.forks.count; other++)
      other->was_taken[branch] |= other->conditions[SOURCE] == fork->conditions[SOURCE];
    compare_branches(verifier, forced, fork->node->graphs[branch]);
  }
  arena_free(forced->arena); // it holds a plan of each model
}

static void compare_branches(Verifier *verifier, const Trial *trial, const Graph *scope) {
  for (const Fork *fork = trial->probes.forks.at; fork < trial->probes.forks.at + trial->probes.forks.count; fork++) {
    for (int branch = 0; branch < 2 && is_inside(scope, fork); branch++) {
      if (!fork->was_taken[branch] || fork->has_inner_forks[branch]) force_branch(verifier, trial, fork, branch);
    }
  }
}

typedef struct {
  Verifier *verifier;
  Steering steering;
} Detour;

static void take_detour(void *context) {
  const Detour *detour = context;
  Trial *trial = detour->verifier->trial;
  const ValueList *values = trial->probes.values;
  Trial *second_half =
      steered_trial(trial, listed_values(values[SOURCE]), listed_values(values[WRITTEN]), detour->steering);
  if (!trial_play(second_half, detour->verifier->sound)) add_evidence(trial, &second_half->evidence);
}

// A detector finds nothing in noise. The models agree up to their scores, so what follows is compared on other scores.
// A difference then proves no fault: the written model may have used the scores in a form that was not changed.
static void compare_after_probes(Verifier *verifier) {
  static const Steering steerings[] = {steer_to_unit_peak, steer_out_of_order};
  const Trial *trial = verifier->trial;
  for (int i = 0; i < COUNT_OF(steerings) && trial->evidence.probes_have_spoken && first_silent_output(trial) >= 0;
       i++) {
    Failure *failure = attempt(take_detour, &(Detour){verifier, steerings[i]});
    if (!failure) continue;
    if (failure->kind != FAILURE_MODEL && failure->kind != FAILURE_MISMATCH) raise_failure(failure);
    failure_free(failure);
    return;
  }
}

// ---- The verdict

static void compare_all(void *context) {
  Verifier *verifier = context;
  const Trial *trial = verifier->trial;
  const Entry *source = trial->probes.entries[SOURCE];
  compare_seeded(verifier);
  require(entry_output_count(source), "the model has no outputs");
  compare_branches(verifier, trial, NULL);
  compare_after_probes(verifier);
  int silent = first_silent_output(trial);
  if (silent < 0) return;
  require(!trial->evidence.was_too_noisy[silent],
          "inconclusive: rounding alone moves the output '%s' by over 2%% on the inputs that were tried",
          source->output_names.at[silent]);
  fail("inconclusive: the output '%s' is constant or NaN on the inputs that were tried; give real ones with --input",
       source->output_names.at[silent]);
}

Engine *verifying_engine(Arena *arena) {
  Engine *engine = engine_new(arena, threads_available(), NULL);
  engine->is_literal = engine->runs_rarely = true;
  return engine;
}

Agreement verify_entry(Arena *arena, const Entry *source, const Entry *written, const Verification *verification) {
  Arena *scratch = arena_new(arena);
  compare_interfaces(scratch, source, written);
  Verifier verifier = {scratch, verification};
  Engine *engine = verifying_engine(scratch);
  engine->should_stop = report_progress;
  engine->stop_context = &verifier;
  verifier.trial = trial_new(scratch, engine, rounding_tolerance(source->graph), source, written);
  const char *doubt = attempt_in(scratch, compare_all, &verifier);
  for (int i = 0; i < verifier.notes.count; i++)
    texts_add_once(arena, verification->notes, format_text(arena, "%s", verifier.notes.at[i]));
  const Evidence *evidence = &verifier.trial->evidence;
  Agreement agreement = {doubt ? format_text(arena, "%s", doubt) : NULL, evidence->runs, evidence->largest_error,
                         evidence->largest_steps};
  arena_free(scratch);
  return agreement;
}
