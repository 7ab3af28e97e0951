#include "jobs/convert/accuracy.h"

#include <math.h>

#include "base/numbers.h"
#include "jobs/runner.h"
#include "jobs/samples.h"

enum {
  MAX_SAMPLES = 16,
  MAX_SLICES = 4096,   // along an axis
  SMALLEST_SLICE = 16, // in elements over all samples; fewer may be constant by chance
};
static const double total_loss = 0.9;
static const double negligible = 1.0 / 64; // the unlikely classes of a softmax stay below it, and may well become zero

typedef struct {
  double count, wrong_count, squares, squared_errors;
  Range expected, actual;
} Tally;

typedef struct {
  Tally whole;
  Tally *slices[MAX_RANK]; // for the axes of known size
  bool is_incomparable;
} Account;

typedef struct {
  Arena *arena;
  const Entry *entries[2];
  const Dataset *dataset;
  Progress progress;
  Account *accounts;
} Measurement;

static void tally(Tally *tally, float expected, float actual) {
  if (tally->count++ == 0) {
    tally->expected = (Range){expected, expected};
    tally->actual = (Range){actual, actual};
  }
  tally->wrong_count += fabsf(actual - expected) > negligible;
  tally->squares += (double)expected * expected;
  tally->squared_errors += ((double)actual - expected) * ((double)actual - expected);
  tally->expected = (Range){fminf(tally->expected.low, expected), fmaxf(tally->expected.high, expected)};
  tally->actual = (Range){fminf(tally->actual.low, actual), fmaxf(tally->actual.high, actual)};
}

static void add_sample(Arena *arena, Account *account, const Type *type, const Tensor *expected, const Tensor *actual) {
  account->is_incomparable |= !dtype_in(type->dtype, FLOATS) || !tensor_same_shape(expected, actual);
  if (account->is_incomparable) return;
  const float *wanted = tensor_converted(arena, expected, DTYPE_FLOAT32).data;
  const float *got = tensor_converted(arena, actual, DTYPE_FLOAT32).data;
  int64_t count = tensor_count(expected);
  for (int64_t i = 0; i < count; i++) {
    if (isfinite(wanted[i])) tally(&account->whole, wanted[i], got[i]);
  }
  for (int axis = 0; axis < type->rank; axis++) {
    int64_t stride = tensor_stride(expected, axis);
    for (int64_t i = 0; account->slices[axis] && i < count; i++) {
      if (isfinite(wanted[i])) tally(&account->slices[axis][i / stride % expected->dims[axis]], wanted[i], got[i]);
    }
  }
}

static void run_both(void *context) {
  const Measurement *measurement = context;
  Arena *arena = arena_new(measurement->arena);
  const Entry *original = measurement->entries[0];
  Engine *engine = engine_new(arena, threads_available(), NULL);
  Runner *runners[] = {runner_new(arena, engine, original), runner_new(arena, engine, measurement->entries[1])};
  int64_t count = measurement->dataset ? min64(dataset_count(measurement->dataset), MAX_SAMPLES) : 1;
  for (int64_t sample = 0; sample < count; sample++) {
    progress_advance(measurement->progress, (double)sample / (double)count);
    Arena *scratch = arena_new(arena);
    const Tensor *inputs =
        measurement->dataset
            ? dataset_sample(scratch, measurement->dataset, sample)
            : draw_samples(scratch, original, choose_shapes(scratch, original, NULL, NULL), SAMPLES_SIGNED, 1);
    const Tensor *results[2];
    for (int side = 0; side < 2; side++) {
      memcpy(runners[side]->inputs, inputs, (size_t)entry_input_count(original) * sizeof *inputs);
      results[side] = runner_call(runners[side]);
    }
    for (int i = 0; i < entry_output_count(original); i++)
      add_sample(scratch, &measurement->accounts[i], &original->graph->outputs.at[i]->type, &results[0][i],
                 &results[1][i]);
    arena_free(scratch);
  }
  arena_free(arena);
}

static double relative_error(const Tally *tally) {
  return tally->squared_errors == 0 ? 0 : sqrt(tally->squared_errors / tally->squares);
}

static bool has_become_constant(const Tally *tally) {
  return tally->count >= SMALLEST_SLICE && tally->actual.low == tally->actual.high &&
         tally->expected.high - tally->expected.low > negligible && relative_error(tally) >= total_loss;
}

static void find_ranking(const Node *node, void *found) {
  *(bool *)found |=
      node->op == OP_TOP_K || node->op == OP_SUPPRESS || node->op == OP_NON_ZERO || node->op == OP_ARG_MAX;
}

// A few peaks in a slice of the output's own size, as at one column of a mask, may be missed with no scale to blame.
static bool is_wiped_out(const Tally *slice, const Tally *whole) {
  enum { SMALL_SHARE = 16 };
  double span = slice->expected.high - slice->expected.low;
  bool is_small = span * SMALL_SHARE < whole->expected.high - whole->expected.low;
  return has_become_constant(slice) && (is_small || 2 * slice->wrong_count > slice->count);
}

// On noise, or where results are ranked, a large error need not mean that anything is lost.
static void require_alive(const Account *account, const Type *type, const char *name, bool error_tells) {
  const char *advice = "keep the nodes that lose most in float with --keep-float, or use more bits";
  const Tally *whole = &account->whole;
  require(!isnan(whole->squared_errors), "quantisation turns the output '%s' into NaN; %s", name, advice);
  require(!has_become_constant(whole) && !(error_tells && whole->expected.high - whole->expected.low > negligible &&
                                           relative_error(whole) >= total_loss),
          "quantisation wipes out the output '%s': its error is %.0f%% of its size; %s", name,
          100 * relative_error(whole), advice);
  for (int axis = 0; axis < type->rank && error_tells; axis++) {
    for (int64_t i = 0; account->slices[axis] && i < type->dims[axis].constant; i++) {
      const Tally *slice = &account->slices[axis][i];
      require(
          !is_wiped_out(slice, whole),
          "quantisation wipes out position %lld on axis %d of the output '%s': it was from %.3g to %.3g, and is always %.3g; %s",
          (long long)i, axis, name, slice->expected.low, slice->expected.high, slice->actual.low, advice);
    }
  }
}

Loss *measure_accuracy(Arena *arena, const Entry *original, const Entry *quantized, const Dataset *dataset,
                       Progress progress) {
  int count = entry_output_count(original);
  Measurement measurement = {arena, {original, quantized}, dataset, progress, NEW_ARRAY(arena, Account, count)};
  for (int i = 0; i < count; i++) {
    const Type *type = &original->graph->outputs.at[i]->type;
    for (int axis = 0; axis < type->rank; axis++) {
      int64_t size = dim_is_known(type->dims[axis]) ? type->dims[axis].constant : 0;
      if (size > 1 && size <= MAX_SLICES) measurement.accounts[i].slices[axis] = NEW_ARRAY(arena, Tally, size);
    }
  }
  const char *problem = attempt_in(arena, run_both, &measurement);
  require(!problem || !dataset, "%s", problem); // the verifier reports a model that runs on no seeded input
  bool has_ranking = false;
  graph_visit(original->graph, find_ranking, &has_ranking);
  Loss *losses = NEW_ARRAY(arena, Loss, count);
  for (int i = 0; i < count; i++) {
    const Account *account = &measurement.accounts[i];
    bool is_measured = !problem && !account->is_incomparable;
    losses[i] = (Loss){original->output_names.at[i], is_measured ? relative_error(&account->whole) : NAN};
    if (is_measured)
      require_alive(account, &original->graph->outputs.at[i]->type, losses[i].name, dataset && !has_ranking);
  }
  return losses;
}
