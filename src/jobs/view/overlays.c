#include "jobs/view/overlays.h"

#include <math.h>

#include "base/nearest.h"
#include "jobs/inspect/check.h"
#include "jobs/result.h"
#include "jobs/targets/prediction.h"

typedef struct {
  Arena *arena;
  const nf_model *model;
  const Outline *outline;
  const nf_view_options *options;
} Survey;

// Other parts of the library name a node as origin_text() does.
static Map index_places(const Survey *survey) {
  Map places = {.arena = survey->arena};
  for (int i = survey->outline->layers.count - 1; i >= 0; i--) {
    const Layer *layer = survey->outline->layers.at[i];
    if (layer->origin) map_put(&places, slice_of_text(origin_text(survey->arena, layer->origin)), layer);
  }
  return places;
}

static double combined(const Overlay *overlay, double a, double b) {
  return overlay->adds_up && !isnan(a) && !isnan(b) ? a + b : fmax(a, b);
}

static void add_at(Overlay *overlay, const Map *places, const char *place, double value) {
  const Layer *layer = map_get(places, slice_of_text(place));
  if (layer) overlay->values[layer->index] = combined(overlay, overlay->values[layer->index], value);
}

// ---- What each one measures

static void count_multiply_adds(const Survey *survey, Overlay *overlay) {
  for (int i = 0; i < survey->outline->layers.count; i++) {
    if (survey->outline->layers.at[i]->multiply_adds > 0)
      overlay->values[i] = survey->outline->layers.at[i]->multiply_adds;
  }
}

static void count_parameters(const Survey *survey, Overlay *overlay) {
  for (int i = 0; i < survey->outline->layers.count; i++) {
    if (survey->outline->layers.at[i]->parameters)
      overlay->values[i] = (double)survey->outline->layers.at[i]->parameters;
  }
}

static void find_problems(const Survey *survey, Overlay *overlay) {
  for (int i = 0; i < survey->outline->layers.count; i++) {
    if (own_problem(survey->outline->layers.at[i])) overlay->values[i] = 1;
  }
}

static void find_blockers(const Survey *survey, Overlay *overlay) {
  if (!survey->options->target) return;
  const nf_prediction *prediction = predict_for_target(survey->arena, survey->model, survey->options->target);
  Map places = index_places(survey);
  for (int i = 0; i < prediction->blocker_count; i++) add_at(overlay, &places, prediction->findings[i].place, 1);
  overlay->legend = format_text(survey->arena, "Nodes that are predicted to block %s", prediction->target);
}

static void release_session(void *session) { nf_session_free(session); }

static void measure_time(const Survey *survey, Overlay *overlay) {
  enum { CALLS = 5 };
  const nf_view_options *options = survey->options;
  if (!options->color_by || !text_equals(options->color_by, overlay->name)) return;
  nf_error *error = NULL;
  nf_session *session = nf_session_new(survey->model, NULL, &error);
  if (error) raise_failure((Failure *)error);
  arena_defer(survey->arena, release_session, session);
  const nf_tensor *inputs = with_seeded_inputs(survey->arena, survey->model, options->inputs, options->input_count);
  int count = 0;
  const nf_step *steps = nf_session_profile(session, inputs, survey->model->info.input_count, CALLS, &count, &error);
  if (error) raise_failure((Failure *)error);
  Map places = index_places(survey);
  for (int i = 0; i < count; i++) add_at(overlay, &places, steps[i].origin, steps[i].seconds);
}

static void measure_error(const Survey *survey, Overlay *overlay) {
  const nf_view_options *options = survey->options;
  if (!options->against) return;
  nf_error *error = NULL;
  nf_diff_options comparing = {options->inputs, options->input_count, .compares_layers = true};
  nf_difference *difference = nf_diff(survey->model, options->against, &comparing, &error);
  if (error) raise_failure((Failure *)error);
  arena_defer(survey->arena, nf_result_free, difference);
  require(difference->output_count, "the two models cannot be compared: %s",
          difference->reason ? difference->reason : "they are no models");
  Map places = index_places(survey);
  for (int i = 0; i < difference->layer_count; i++)
    add_at(overlay, &places, difference->layers[i].place, difference->layers[i].relative);
  for (int i = 0; i < difference->output_count; i++)
    add_at(overlay, &places, difference->outputs[i].place, difference->outputs[i].relative);
}

// ---- How each one looks

static const char *spell_count(Arena *arena, double count) { return amount_text(arena, count, ""); }
static const char *spell_seconds(Arena *arena, double seconds) {
  return seconds < 1e-3 ? format_text(arena, "%.3g \u00b5s", 1e6 * seconds)
                        : format_text(arena, "%.4g ms", 1e3 * seconds);
}
static const char *spell_error(Arena *arena, double error) { return format_text(arena, "%.2g", error); }

static double heat_of_share(double value, double largest) { return sqrt(value / largest); }
static double full_heat(double value, double largest) { return 1; }
// A level for each power of ten, from a millionth.
static double heat_of_error(double error, double largest) { return (log10(error) + HEAT_LEVELS) / HEAT_LEVELS; }

static const struct {
  Overlay look;
  void (*measure)(const Survey *survey, Overlay *overlay);
} kinds[] = {
    {{"multiply-adds", "Multiply-adds in one call", NULL, true, spell_count, heat_of_share}, count_multiply_adds},
    {{"parameters", "Elements of weights", NULL, true, spell_count, heat_of_share}, count_parameters},
    {{"time", "Time in nnferry's engine, with the nodes merged into each", NULL, true, spell_seconds, heat_of_share},
     measure_time},
    {{"error", "Largest error, over the tensor's largest magnitude", NULL, false, spell_error, heat_of_error},
     measure_error},
    {{"problems", "Nodes that cannot be run or converted", NULL, true, spell_count, full_heat}, find_problems},
    {{"blockers", NULL, NULL, true, spell_count, full_heat}, find_blockers},
};

static void check_choice(Arena *arena, const nf_view_options *options) {
  Texts names = {0};
  Buffer choices = {.arena = arena};
  for (int i = 0; i < COUNT_OF(kinds); i++) {
    bool lacks_model = kinds[i].measure == measure_error && !options->against;
    if (text_equals(options->color_by, kinds[i].look.name)) {
      if (lacks_model) fail_as(FAILURE_USAGE, "the overlay 'error' needs a second model to compare against");
      if (kinds[i].measure == find_blockers && !options->target)
        fail_as(FAILURE_USAGE, "the overlay 'blockers' needs a target");
      return;
    }
    APPEND(arena, names, kinds[i].look.name);
    buffer_print(&choices, "%s%s", i ? ", " : "", kinds[i].look.name);
  }
  fail_as(FAILURE_USAGE, "there is no overlay called '%s' (there are %s)%s", options->color_by, choices.data,
          suggestion(arena, options->color_by, names));
}

Overlays make_overlays(Arena *arena, const nf_model *model, const Outline *outline, const nf_view_options *options) {
  if (options->color_by) check_choice(arena, options);
  Overlays overlays = {0};
  for (int kind = 0; kind < COUNT_OF(kinds); kind++) {
    Overlay overlay = kinds[kind].look;
    overlay.values = NEW_ARRAY(arena, double, outline->layers.count);
    for (int i = 0; i < outline->layers.count; i++) overlay.values[i] = NAN;
    kinds[kind].measure(&(Survey){arena, model, outline, options}, &overlay);
    overlay.largest = NAN;
    for (int i = 0; i < outline->layers.count; i++) overlay.largest = fmax(overlay.largest, overlay.values[i]);
    bool is_chosen = options->color_by && text_equals(options->color_by, overlay.name);
    if (is_chosen || !isnan(overlay.largest)) APPEND(arena, overlays, overlay);
  }
  return overlays;
}

// ---- Boxes

static double value_of(const Overlay *overlay, const Box *box) {
  double value = box->layer ? overlay->values[box->layer->index] : NAN;
  for (int i = 0; i < box->panes.count; i++) {
    const Drawing *pane = box->panes.at[i];
    for (int j = 0; j < pane->boxes.count; j++) value = combined(overlay, value, value_of(overlay, &pane->boxes.at[j]));
  }
  return value;
}

const Mark *mark_boxes(Arena *arena, const Overlay *overlay, const Drawing *drawing) {
  int count = drawing->boxes.count;
  double *values = NEW_ARRAY(arena, double, count);
  double largest = overlay->largest;
  for (int i = 0; i < count; i++) largest = fmax(largest, values[i] = value_of(overlay, &drawing->boxes.at[i]));
  Mark *marks = NEW_ARRAY(arena, Mark, count);
  for (int i = 0; i < count; i++) {
    if (isnan(values[i])) continue;
    double level = fmin(fmax(overlay->heat(values[i], largest) * HEAT_LEVELS, 0), HEAT_LEVELS - 1);
    marks[i] = (Mark){overlay->spell(arena, values[i]), (int)level};
  }
  return marks;
}
