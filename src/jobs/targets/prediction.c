#include "jobs/targets/prediction.h"

#include <math.h>

#include "jobs/convert/convert.h"
#include "jobs/inspect/costs.h"
#include "jobs/result.h"

// ---- The work behind the blockers

// The share of the multiply-adds that are in a blocked node or depend on one. A graph without any counts its nodes.
static double share_behind(Arena *arena, const Graph *graph, const Map *blocked) {
  bool counts_nodes = graph_multiply_adds(graph) == 0;
  bool *is_behind = NEW_ARRAY(arena, bool, graph->value_count);
  double all = 0;
  double behind = 0;
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    bool is_left = map_get(blocked, slice_of_text(origin_text(arena, node->origin)));
    for (int j = 0; j < node->inputs.count; j++) {
      const Value *input = node->inputs.at[j];
      is_left |= input && !input->is_constant && is_behind[input->index];
    }
    for (int j = 0; j < node->outputs.count; j++) is_behind[node->outputs.at[j]->index] = is_left;
    double work = counts_nodes ? 1 : node_multiply_adds(node);
    all += work;
    behind += is_left ? work : 0;
  }
  return all ? behind / all : 0;
}

// ---- The public form

// A node may have become several operators that fail alike.
static void list_findings(Arena *arena, const Findings *findings, nf_prediction *result) {
  nf_finding *listed = NEW_ARRAY(arena, nf_finding, findings->list.count);
  Map said = {.arena = findings->arena};
  for (int wants_errors = 1; wants_errors >= 0; wants_errors--) {
    for (const Finding *finding = findings->list.at; finding < findings->list.at + findings->list.count; finding++) {
      if (finding->is_error != wants_errors) continue;
      Slice whole = slice_of_text(format_text(findings->arena, "%s: %s", finding->place, finding->message));
      if (map_get(&said, whole)) continue;
      map_put(&said, whole, finding);
      listed[result->count++] = (nf_finding){finding->is_error, format_text(arena, "%s", finding->place),
                                             format_text(arena, "%s", finding->message)};
      result->blocker_count += wants_errors;
    }
  }
  result->findings = listed;
}

nf_prediction *publish_prediction(Arena *arena, const TargetProfile *profile, const Prediction *prediction,
                                  const Graph *graph) {
  nf_prediction *result = result_new(arena, sizeof *result, write_prediction);
  *result = (nf_prediction){
      .target = format_text(arena, "%s", profile ? profile->name : "fp16"),
      .falls_back = profile && profile->falls_back,
      .share_behind_blockers = NAN,
      .oldest_runtime = prediction->oldest ? format_text(arena, "%s", prediction->oldest) : NULL,
      .operators = arena_copy(arena, prediction->operators.at, (size_t)prediction->operators.count * sizeof(char *)),
      .operator_count = prediction->operators.count,
      .arena_bytes = (uint64_t)prediction->arena_bytes};
  list_findings(arena, &prediction->findings, result);
  result->lasting_blocker_count = result->blocker_count;
  if (profile && profile->stops_once) {
    Arena *scratch = prediction->findings.arena;
    Map blocked = {.arena = scratch};
    for (int i = 0; i < result->blocker_count; i++) map_put(&blocked, slice_of_text(result->findings[i].place), result);
    result->share_behind_blockers = share_behind(scratch, graph, &blocked);
  }
  return result;
}

void write_prediction(json_object *object, const void *result) {
  const nf_prediction *prediction = result;
  json_add_text(object, "target", prediction->target);
  json_add_flag(object, "fits", !prediction->blocker_count);
  json_object *blockers = json_add_array(object, "blockers");
  json_object *warnings = json_add_array(object, "warnings");
  for (const nf_finding *finding = prediction->findings; finding < prediction->findings + prediction->count;
       finding++) {
    json_object *item = json_add_object(finding->is_error ? blockers : warnings, NULL);
    json_add_text(item, "place", finding->place);
    json_add_text(item, "message", finding->message);
  }
  json_add_integer(object, "lasting_blockers", prediction->lasting_blocker_count);
  json_add_flag(object, "falls_back", prediction->falls_back);
  json_add_real(object, "share_behind_blockers", prediction->share_behind_blockers);
  json_add_text(object, "oldest_runtime", prediction->oldest_runtime);
  json_add_texts(object, "operators", prediction->operators, prediction->operator_count);
  json_add_integer(object, "arena_bytes", (int64_t)prediction->arena_bytes);
}

// ---- Checking

typedef struct {
  Arena *arena;
  const nf_model *model;
  const TargetProfile *profile;
  const nf_prediction *result;
} Rehearsal;

static void rehearse(void *context) {
  Rehearsal *rehearsal = context;
  rehearsal->result = rehearse_conversion(rehearsal->arena, rehearsal->model, rehearsal->profile);
}

// The format's own refusal is a heading and a line for each node, or one line.
static void report_refusal(Findings *findings, const char *refusal) {
  Texts lines = split_lines(findings->arena, refusal);
  for (int i = lines.count > 1; i < lines.count; i++) {
    const char *line = lines.at[i] + strspn(lines.at[i], " ");
    const char *end = slice_starts_with(slice_of_text(line), "node '") ? strstr(line, "): ") : NULL;
    const char *place = end ? slice_to_text(findings->arena, (Slice){line, (size_t)(end + 1 - line)}) : "";
    report_error(findings, place, "%s", end ? end + strlen("): ") : line);
  }
}

static void release_failure(void *failure) { failure_free(failure); }

static const nf_prediction *after_converting(Arena *arena, const nf_model *model, const TargetProfile *profile) {
  Rehearsal rehearsal = {arena, model, profile};
  Failure *failure = attempt(rehearse, &rehearsal);
  if (!failure) return rehearsal.result;
  if (!is_about_model(failure->kind)) raise_failure(failure);
  arena_defer(arena, release_failure, failure);
  Prediction refusal = {{arena}};
  report_refusal(&refusal.findings, failure->message);
  return publish_prediction(arena, profile, &refusal, chosen_entry(model)->graph);
}

const nf_prediction *predict_for_target(Arena *arena, const nf_model *model, const char *target) {
  const TargetProfile *profile = profile_named(arena, target);
  require_model(model);
  bool is_as_in_file = !model->model->is_altered && !model->model->is_narrowed;
  if (model->format->profiles != profile->family || !is_as_in_file) return after_converting(arena, model, profile);
  Prediction prediction = {{arena}};
  profile->family->judge_file(profile, model->model, &prediction);
  nf_prediction *result = publish_prediction(arena, profile, &prediction, chosen_entry(model)->graph);
  if (result->blocker_count) result->lasting_blocker_count = after_converting(arena, model, profile)->blocker_count;
  return result;
}
