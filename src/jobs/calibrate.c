#include "jobs/calibrate.h"

#include <math.h>

#include "base/numbers.h"
#include "jobs/runner.h"
#include "passes/interface.h"

enum { LANES = 16, BLOCK = 4096, BINS = 2048 };

// What has been seen of one value, or of the channel means of a layer's input.
typedef struct {
  const Value *value;
  Range range;
  double count, sum, squares;
  double *totals; // of each channel, or of each bin of the range
} Watch;

typedef struct {
  Arena *arena;
  LIST(Watch) watches;
  int range_count; // the first watches; the others are of means
  Runner *runner;
} Calibration;

// ---- Looking at one tensor

// In lanes, which a compiler can keep in vectors. Each block's sums are short enough for float32.
static void scan_block(Watch *watch, const float *numbers, int64_t count) {
  float lows[LANES] = {0};
  float highs[LANES] = {0};
  float sums[LANES] = {0};
  float squares[LANES] = {0};
  float tail[LANES] = {0};
  memcpy(tail, numbers + count / LANES * LANES, (size_t)(count % LANES) * sizeof(float));
  for (int64_t done = 0; done < count; done += LANES) {
    const float *row = done + LANES <= count ? numbers + done : tail;
    for (int lane = 0; lane < LANES; lane++) {
      lows[lane] = row[lane] < lows[lane] ? row[lane] : lows[lane];
      highs[lane] = row[lane] > highs[lane] ? row[lane] : highs[lane];
      sums[lane] += row[lane];
      squares[lane] += row[lane] * row[lane];
    }
  }
  for (int lane = 0; lane < LANES; lane++) {
    watch->range = (Range){fminf(watch->range.low, lows[lane]), fmaxf(watch->range.high, highs[lane])};
    watch->sum += sums[lane];
    watch->squares += squares[lane];
  }
  watch->count += (double)count;
}

static void note_range(Watch *watch, const Tensor *tensor) {
  for (int64_t done = 0, count = tensor_count(tensor); done < count; done += BLOCK)
    scan_block(watch, (const float *)tensor->data + done, min64(BLOCK, count - done));
}

static void note_means(Watch *watch, const Tensor *means) {
  for (int64_t i = 0; i < tensor_count(means); i++) watch->totals[i] += ((const float *)means->data)[i];
  watch->count++;
}

// Zero is always a code, so it costs nothing and is left out.
static void note_bins(Watch *watch, const Tensor *tensor) {
  float factor = BINS / (watch->range.high - watch->range.low);
  const float *numbers = tensor->data;
  for (int64_t i = 0, count = tensor_count(tensor); i < count && isnormal(factor); i++)
    watch->totals[clamp64((int64_t)((numbers[i] - watch->range.low) * factor), 0, BINS - 1)] += numbers[i] != 0;
}

// ---- The range of least error

static double squared_error(const Watch *watch, Range range, DType dtype) {
  double levels = (double)(dtype_highest(dtype) - dtype_lowest(dtype));
  double step = (dtype == DTYPE_INT16 ? 2 * fmaxf(-range.low, range.high) : range.high - range.low) / levels;
  double error = 0;
  for (int bin = 0; bin < BINS; bin++) {
    double middle = watch->range.low + (bin + 0.5) / BINS * (watch->range.high - watch->range.low);
    double beyond = middle < range.low ? range.low - middle : middle > range.high ? middle - range.high : 0;
    error += watch->totals[bin] * (step * step / 12 + beyond * beyond);
  }
  return error;
}

// Each end in turn moves inwards, as far as pays.
static Range least_error_range(const Watch *watch, DType dtype) {
  enum { ROUNDS = 4, CANDIDATES = 64 };
  Range best = watch->range;
  double least = squared_error(watch, best, dtype);
  for (int round = 0; round < ROUNDS; round++) {
    for (int i = 1; i <= CANDIDATES; i++) {
      float share = (float)i / CANDIDATES;
      Range range =
          round % 2 ? (Range){watch->range.low * share, best.high} : (Range){best.low, watch->range.high * share};
      double error = squared_error(watch, range, dtype);
      if (error >= least) continue;
      least = error;
      best = range;
    }
  }
  return best;
}

// ---- The runs

static void watch_ranges(Calibration *calibration, Values values, const bool *is_observed, ValueList *outputs) {
  for (int i = 0; i < values.count; i++) {
    if (!is_observed[values.at[i]->index]) continue;
    APPEND(calibration->arena, calibration->watches, (Watch){values.at[i]});
    APPEND(calibration->arena, *outputs, values.at[i]);
  }
}

// The entry with what is watched as its outputs.
static const Entry *watching_entry(Calibration *calibration, const Entry *entry, const Scheme *scheme) {
  Arena *arena = calibration->arena;
  const Graph *graph = entry->graph;
  const bool *is_observed = values_to_observe(arena, graph, scheme);
  ValueList watched = {0};
  watch_ranges(calibration, graph->inputs, is_observed, &watched);
  for (int i = 0; i < graph->nodes.count; i++)
    watch_ranges(calibration, graph->nodes.at[i]->outputs, is_observed, &watched);
  calibration->range_count = watched.count;
  LIST(int) axes = {0};
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *layer = graph->nodes.at[i];
    int axis = summed_axis(layer);
    const Type *type = axis >= 0 && node_input(layer, 2) ? input_type(layer, 0) : NULL;
    if (!type || type->dtype != DTYPE_FLOAT32 || !dim_is_known(type->dims[axis])) continue;
    APPEND(arena, calibration->watches,
           (Watch){layer->outputs.at[0], .totals = NEW_ARRAY(arena, double, type->dims[axis].constant)});
    APPEND(arena, watched, layer->inputs.at[0]);
    APPEND(arena, axes, axis);
  }

  Builder *builder = builder_new(&(Pass){.arena = arena});
  Values inputs = build_inputs_like(builder, graph->inputs);
  Values states = values_from(graph->outputs, entry_output_count(entry));
  Values outputs = values_copy(
      arena,
      build_graph(builder, with_outputs(arena, graph, values_join(arena, listed_values(watched), states)), inputs));
  for (int i = 0; i < axes.count; i++) {
    Value **x = &outputs.at[calibration->range_count + i];
    *x = reduce(builder, OP_REDUCE_MEAN, *x, axes_complement(AXES((int8_t)axes.at[i]), rank_of(*x)), false);
  }
  Entry *watching = arena_copy(arena, entry, sizeof *entry);
  watching->graph = graph_finish(arena, inputs, outputs);
  watching->output_names = (Texts){0};
  for (int i = 0; i < watched.count; i++) APPEND(arena, watching->output_names, "");
  return watching;
}

static void run_samples(Calibration *calibration, const Dataset *dataset, bool fills_bins, Progress progress) {
  Runner *runner = calibration->runner;
  Arena *scratch = arena_new(calibration->arena);
  runner_reset(runner);
  for (int64_t sample = 0; sample < dataset_count(dataset); sample++) {
    progress_advance(progress, (double)sample / (double)dataset_count(dataset));
    arena_clear(scratch);
    memcpy(runner->inputs, dataset_sample(scratch, dataset, sample),
           (size_t)entry_input_count(runner->entry) * sizeof(Tensor));
    const Tensor *seen = runner_call(runner);
    for (int i = 0; i < calibration->range_count; i++)
      (fills_bins ? note_bins : note_range)(&calibration->watches.at[i], &seen[i]);
    for (int i = calibration->range_count; i < calibration->watches.count && !fills_bins; i++)
      note_means(&calibration->watches.at[i], &seen[i]);
  }
}

static Observation range_observation(Arena *arena, const Watch *watch) {
  const Value *value = watch->value;
  bool is_bounded = isfinite(watch->range.low) && isfinite(watch->range.high);
  require(!isnan(watch->squares) || !is_bounded, "%s gives NaN on the calibration samples",
          origin_text(arena, value->producer ? value->producer->origin : NULL));
  double mean = watch->sum / fmax(watch->count, 1);
  double variance = watch->squares / fmax(watch->count, 1) - mean * mean;
  return (Observation){true, watch->range, variance > 1e-6 * mean * mean && isfinite(variance) ? sqrt(variance) : 0};
}

static const float *channel_means(Arena *arena, const Watch *watch) {
  const Node *layer = watch->value->producer;
  int64_t count = input_type(layer, 0)->dims[summed_axis(layer)].constant;
  float *means = NEW_ARRAY(arena, float, count);
  for (int64_t i = 0; i < count; i++) {
    means[i] = (float)(watch->totals[i] / watch->count);
    if (!isfinite(means[i])) return NULL;
  }
  return means;
}

// Samples that are all one number give ranges that nothing real will fit.
static void require_varied_inputs(const Entry *entry, const Observation *observations) {
  const char *name = NULL;
  for (int i = 0; i < entry_input_count(entry); i++) {
    const Value *input = entry->graph->inputs.at[i];
    if (input->type.dtype != DTYPE_FLOAT32 || observations[i].deviation > 0) return;
    name = input->name;
  }
  require(!name, "every number in the samples for '%s' is the same; calibrate on real inputs", name);
}

void calibrate(Arena *arena, const Entry *entry, const Scheme *scheme, const Dataset *dataset, bool clips_outliers,
               Progress progress, Observation *observations) {
  Calibration calibration = {arena_new(arena)};
  const Entry *watching = watching_entry(&calibration, entry, scheme);
  calibration.runner =
      runner_new(calibration.arena, engine_new(calibration.arena, threads_available(), NULL), watching);
  run_samples(&calibration, dataset, false, progress_part(progress, progress.stage, 0, clips_outliers ? 0.5 : 1));
  for (int i = 0; i < calibration.watches.count; i++) {
    Watch *watch = &calibration.watches.at[i];
    if (i < calibration.range_count) observations[watch->value->index] = range_observation(arena, watch);
    if (i >= calibration.range_count) observations[watch->value->index].channel_means = channel_means(arena, watch);
    if (i < calibration.range_count && clips_outliers) watch->totals = NEW_ARRAY(calibration.arena, double, BINS);
  }
  require_varied_inputs(entry, observations);
  if (clips_outliers) run_samples(&calibration, dataset, true, progress_part(progress, progress.stage, 0.5, 1));
  for (int i = 0; i < calibration.range_count && clips_outliers; i++) {
    const Watch *watch = &calibration.watches.at[i];
    if (isfinite(watch->range.high - watch->range.low))
      observations[watch->value->index].range = least_error_range(watch, scheme->activations);
  }
  arena_free(calibration.arena);
}
