#include "jobs/convert/wishes.h"

#include <math.h>

#include "passes/interface.h"

static void add_range(Wishes *wishes, const char *name, Range range) {
  Wish wish = {true, range, wish_for(wishes, name).dtype};
  map_put(&wishes->own, slice_of_text(name), arena_copy(wishes->own.arena, &wish, sizeof wish));
}

static bool is_rounded_by_model(const Graph *graph, const Value *input) {
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    if ((node->op == OP_FAKE_QUANTIZE || node->op == OP_QUANTIZE) && node->inputs.at[0] == input) return true;
  }
  return false;
}

// What the codes stand for. An input that stays float is taken to come from pixels.
static Range scaled_range(const InputArray *input, DType dtype) {
  bool is_coded = dtype_in(dtype, CODE_TYPES);
  double highest = (double)dtype_highest(is_coded ? dtype : DTYPE_UINT8);
  double lowest = dtype == DTYPE_INT16 ? -highest : (double)dtype_lowest(is_coded ? dtype : DTYPE_UINT8);
  require(!is_coded || (dtype == DTYPE_INT16 ? input->mean == 0 : input->mean >= lowest && input->mean <= highest),
          "the mean_value of '%s' is %g, which cannot be the zero point of %s", input->name, input->mean,
          dtype_name(dtype));
  Range range = {(float)((lowest - input->mean) / input->deviation),
                 (float)((highest - input->mean) / input->deviation)};
  require(isfinite(range.high - range.low), "the std_value of '%s' is too small", input->name);
  return range;
}

// The default mean and deviation serve only where nothing else tells the range.
static void add_input(Wishes *wishes, const Entry *entry, const InputArray *input, const nf_quantize_options *options,
                      Texts *changes) {
  Arena *arena = wishes->own.arena;
  Wish wish = wish_for(wishes, input->name);
  const Value *value = find_value(entry->graph, input->name);
  if (wish.has_range || !value || value->type.dtype != DTYPE_FLOAT32) return;
  bool is_known =
      options->calibration.path || options->calibration.array_count || is_rounded_by_model(entry->graph, value);
  if (is_known && !input->has_scaling) return;
  Range range = scaled_range(input, wish.dtype ? wish.dtype : (DType)options->input_type);
  add_range(wishes, input->name, range);
  if (input->has_scaling) return;
  APPEND(arena, *changes,
         format_text(arena, "'%s' has no mean_value or std_value, so it is taken to go from %g to %g", input->name,
                     range.low, range.high));
}

static void note_suppression(const Node *node, void *origins) {
  if (node->op == OP_SUPPRESS) map_put(origins, SLICE_OF(node->origin), node);
}

// What a detector's last node gives are coordinates, classes and a count, which runtimes hand out as floats.
static void keep_detections_float(Wishes *wishes, const Entry *entry) {
  static const Wish as_floats = {.dtype = DTYPE_FLOAT32};
  Map origins = {.arena = wishes->own.arena};
  graph_visit(entry->graph, note_suppression, &origins);
  for (int i = 0; i < entry_output_count(entry); i++) {
    const Value *output = entry->graph->outputs.at[i];
    const char *name = entry->output_names.at[i];
    const Origin *origin = live_producer(output) ? output->producer->origin : NULL;
    bool is_detection = origin && map_get(&origins, SLICE_OF(origin)) && output->type.dtype == DTYPE_FLOAT32;
    if (is_detection && !wish_for(wishes, name).dtype) map_put(&wishes->own, slice_of_text(name), &as_floats);
  }
}

Wishes gather_wishes(Arena *arena, const Entry *entry, const nf_quantize_options *options, const ModelFlags *flags,
                     Texts *changes) {
  Wishes wishes = {{.arena = arena}, flags ? &flags->wishes : NULL};
  for (const nf_range *range = options->ranges; range < options->ranges + options->range_count; range++) {
    if (!range->name) fail_as(FAILURE_USAGE, "a range has no name");
    if (!(range->low <= range->high) || !isfinite(range->high - range->low))
      fail_as(FAILURE_USAGE, "the range for '%s' is empty or endless", range->name);
    bool is_known = find_value(entry->graph, range->name);
    for (int i = 0; i < entry_output_count(entry); i++) is_known |= text_equals(entry->output_names.at[i], range->name);
    require(is_known, "there is a range for '%s', but the model computes no such tensor", range->name);
    add_range(&wishes, range->name, (Range){range->low, range->high});
  }
  for (int i = 0; flags && i < flags->inputs.count; i++)
    add_input(&wishes, entry, &flags->inputs.at[i], options, changes);
  keep_detections_float(&wishes, entry);
  return wishes;
}

// A value that is only moved gets its scale from where it came, unless that has a wish of its own.
static void observe_wish(const Value *value, Wish wish, Observation *observations) {
  while (!value->is_constant && (wish.has_range || wish.dtype)) {
    Observation *observation = &observations[value->index];
    if (wish.has_range && !observation->is_given) observation->range = wish.range;
    observation->has_range |= wish.has_range;
    observation->is_given |= wish.has_range;
    if (!observation->dtype && wish.dtype != DTYPE_FLOAT32) observation->dtype = wish.dtype;
    if (!value->producer || !shares_scale(value->producer) || value->producer->op == OP_CONCAT) return;
    value = value->producer->inputs.at[0];
  }
}

void observe_wishes(const Entry *entry, const Wishes *wishes, nf_range default_range, Observation *observations) {
  const Graph *graph = entry->graph;
  for (int i = 0; i < graph->value_count && default_range.low < default_range.high; i++) {
    if (!observations[i].has_range) observations[i] = (Observation){true, {default_range.low, default_range.high}};
  }
  for (int i = 0; i <= graph->nodes.count; i++) {
    Values values = i ? graph->nodes.at[i - 1]->outputs : graph->inputs;
    for (int j = 0; j < values.count; j++)
      observe_wish(values.at[j], wish_for(wishes, values.at[j]->name), observations);
  }
  for (int i = 0; i < entry_output_count(entry); i++)
    observe_wish(graph->outputs.at[i], wish_for(wishes, entry->output_names.at[i]), observations);
}

void note_idle_flags(Arena *arena, const ModelFlags *flags, Texts *changes) {
  bool has_ranges = flags->wishes.count > 0;
  for (int i = 0; i < flags->inputs.count; i++) has_ranges |= flags->inputs.at[i].has_scaling;
  if (has_ranges)
    APPEND(arena, *changes,
           "the ranges, means and deviations in the model flags have no effect: no activation is being quantised");
}
