#include "jobs/convert/calibrate.h"

#include <math.h>

#include "base/numbers.h"
#include "jobs/runner.h"
#include "passes/interface.h"

enum { BINS = 2048 };

// The engine reduces each value while it is in the cache, so a run holds no more tensors than the model alone would.
enum { LOWEST, HIGHEST, MEAN_SQUARE, STATISTIC_COUNT };

// What has been seen of one value, or of the channel means of a layer's input.
typedef struct {
  const Value *value;
  Range range;
  double mean_squares; // summed over the samples
  double *totals;      // of each channel, or of each bin of the range
} Watch;

typedef struct {
  Arena *arena;
  const Entry *entry;
  const Dataset *dataset;
  Engine *engine;
  LIST(Watch) ranges;
  LIST(Watch) means; // the values are the layers' results
} Calibration;

// ---- Looking at one tensor

static void note_statistics(Watch *watch, const Tensor *statistics) {
  Range range = {*(const float *)statistics[LOWEST].data, *(const float *)statistics[HIGHEST].data};
  if (range.low > range.high) return; // the tensor is empty
  watch->range = covering_range(watch->range, range);
  watch->mean_squares += *(const float *)statistics[MEAN_SQUARE].data;
}

static void note_means(Watch *watch, const Tensor *means) {
  for (int64_t i = 0, count = tensor_count(means); i < count; i++) watch->totals[i] += ((const float *)means->data)[i];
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

static void watch_ranges(Calibration *calibration, Values values, const bool *is_observed) {
  for (int i = 0; i < values.count; i++) {
    if (is_observed[values.at[i]->index])
      APPEND(calibration->arena, calibration->ranges, (Watch){values.at[i], {INFINITY, -INFINITY}});
  }
}

static void choose_watches(Calibration *calibration, const Scheme *scheme) {
  Arena *arena = calibration->arena;
  const Graph *graph = calibration->entry->graph;
  const bool *is_observed = values_to_observe(arena, graph, scheme);
  watch_ranges(calibration, graph->inputs, is_observed);
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    watch_ranges(calibration, node->outputs, is_observed);
    int axis = summed_axis(node);
    const Type *type = axis >= 0 && node_input(node, 2) ? input_type(node, 0) : NULL;
    if (!type || type->dtype != DTYPE_FLOAT32 || !dim_is_known(type->dims[axis])) continue;
    APPEND(arena, calibration->means,
           (Watch){node->outputs.at[0], .totals = NEW_ARRAY(arena, double, type->dims[axis].constant)});
  }
}

static void add_statistics(Builder *builder, Value *x, ValueList *outputs) {
  if (x->type.rank < 1) x = reshape(builder, x, INTEGERS_OF(builder, -1));
  Axes all = axes_range(0, x->type.rank);
  APPEND(builder->arena, *outputs, reduce(builder, OP_REDUCE_MIN, x, all, false));
  APPEND(builder->arena, *outputs, reduce(builder, OP_REDUCE_MAX, x, all, false));
  APPEND(builder->arena, *outputs, reduce(builder, OP_REDUCE_MEAN, binary(builder, OP_MUL, x, x), all, false));
}

// Its outputs are the watched values whole; or else their statistics, and then the channel means.
static Runner *watching_runner(const Calibration *calibration, bool gives_whole_values) {
  Arena *arena = calibration->arena;
  const Entry *entry = calibration->entry;
  ValueList watched = {0};
  for (int i = 0; i < calibration->ranges.count; i++) APPEND(arena, watched, (Value *)calibration->ranges.at[i].value);
  for (int i = 0; i < calibration->means.count; i++)
    APPEND(arena, watched, calibration->means.at[i].value->producer->inputs.at[0]);
  Values wanted =
      values_join(arena, listed_values(watched), values_from(entry->graph->outputs, entry_output_count(entry)));

  Builder *builder = builder_new(&(Pass){.arena = arena});
  Values inputs = build_inputs_like(builder, entry->graph->inputs);
  Values built = build_graph(builder, with_outputs(arena, entry->graph, wanted), inputs);
  ValueList outputs = {0};
  for (int i = 0; i < calibration->ranges.count; i++) {
    if (gives_whole_values) APPEND(arena, outputs, built.at[i]);
    if (!gives_whole_values) add_statistics(builder, built.at[i], &outputs);
  }
  for (int i = 0; i < calibration->means.count && !gives_whole_values; i++) {
    Value *x = built.at[calibration->ranges.count + i];
    Axes channels = AXES((int8_t)summed_axis(calibration->means.at[i].value->producer));
    APPEND(arena, outputs, reduce(builder, OP_REDUCE_MEAN, x, axes_complement(channels, rank_of(x)), false));
  }
  Entry *watching = arena_copy(arena, entry, sizeof *entry);
  watching->graph =
      graph_finish(arena, inputs, values_join(arena, listed_values(outputs), values_from(built, watched.count)));
  watching->output_names = (Texts){0};
  for (int i = 0; i < outputs.count; i++) APPEND(arena, watching->output_names, "");
  return runner_new(arena, calibration->engine, watching);
}

static void run_samples(Calibration *calibration, bool fills_bins, Progress progress) {
  Runner *runner = watching_runner(calibration, fills_bins);
  Arena *scratch = arena_new(calibration->arena);
  int64_t count = dataset_count(calibration->dataset);
  for (int64_t sample = 0; sample < count; sample++) {
    progress_advance(progress, (double)sample / (double)count);
    arena_clear(scratch);
    memcpy(runner->inputs, dataset_sample(scratch, calibration->dataset, sample),
           (size_t)entry_input_count(runner->entry) * sizeof(Tensor));
    const Tensor *seen = runner_call(runner);
    for (int i = 0; i < calibration->ranges.count; i++, seen += fills_bins ? 1 : STATISTIC_COUNT)
      (fills_bins ? note_bins : note_statistics)(&calibration->ranges.at[i], seen);
    for (int i = 0; i < calibration->means.count && !fills_bins; i++) note_means(&calibration->means.at[i], &seen[i]);
  }
}

// ---- What they have shown

// Samples that are all one number give ranges that nothing real will fit.
static void require_varied_inputs(const Calibration *calibration) {
  const char *name = NULL;
  for (int i = 0; i < entry_input_count(calibration->entry); i++) {
    const Value *input = calibration->entry->graph->inputs.at[i];
    if (input->type.dtype != DTYPE_FLOAT32) return;
    if (calibration->ranges.at[i].range.low != calibration->ranges.at[i].range.high) return;
    name = input->name;
  }
  require(!name, "every number in the samples for '%s' is the same; calibrate on real inputs", name);
}

static Observation range_observation(const Calibration *calibration, const Watch *watch) {
  const Value *value = watch->value;
  bool is_bounded = isfinite(watch->range.low) && isfinite(watch->range.high);
  require(!isnan(watch->mean_squares) || !is_bounded, "%s gives NaN on the calibration samples",
          origin_text(calibration->arena, value->producer ? value->producer->origin : NULL));
  double size = sqrt(watch->mean_squares / (double)dataset_count(calibration->dataset));
  return (Observation){true, watch->range, isfinite(size) ? size : 0};
}

static const float *channel_means(Arena *arena, const Calibration *calibration, const Watch *watch) {
  const Node *layer = watch->value->producer;
  int64_t count = input_type(layer, 0)->dims[summed_axis(layer)].constant;
  float *means = NEW_ARRAY(arena, float, count);
  for (int64_t i = 0; i < count; i++) {
    means[i] = (float)(watch->totals[i] / (double)dataset_count(calibration->dataset));
    if (!isfinite(means[i])) return NULL;
  }
  return means;
}

static void clip_outliers(Calibration *calibration, DType dtype, Progress progress, Observation *observations) {
  for (int i = 0; i < calibration->ranges.count; i++)
    calibration->ranges.at[i].totals = NEW_ARRAY(calibration->arena, double, BINS);
  run_samples(calibration, true, progress);
  for (int i = 0; i < calibration->ranges.count; i++) {
    const Watch *watch = &calibration->ranges.at[i];
    if (isfinite(watch->range.high - watch->range.low))
      observations[watch->value->index].range = least_error_range(watch, dtype);
  }
}

void calibrate(Arena *arena, const Entry *entry, const Scheme *scheme, const Dataset *dataset, bool clips_outliers,
               Progress progress, Observation *observations) {
  Arena *scratch = arena_new(arena);
  Calibration calibration = {scratch, entry, dataset, engine_new(scratch, threads_available(), NULL)};
  choose_watches(&calibration, scheme);
  run_samples(&calibration, false, progress_part(progress, progress.stage, 0, clips_outliers ? 0.5 : 1));
  require_varied_inputs(&calibration);
  for (Watch *watch = calibration.ranges.at; watch < calibration.ranges.at + calibration.ranges.count; watch++) {
    watch->range = covering_range(watch->range, (Range){0});
    observations[watch->value->index] = range_observation(&calibration, watch);
  }
  for (const Watch *watch = calibration.means.at; watch < calibration.means.at + calibration.means.count; watch++)
    observations[watch->value->index].channel_means = channel_means(arena, &calibration, watch);
  if (clips_outliers)
    clip_outliers(&calibration, scheme->activations, progress_part(progress, progress.stage, 0.5, 1), observations);
  arena_free(scratch);
}
