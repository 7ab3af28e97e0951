// Everything that is wrong with a file, in one run.
#include "jobs/inspect/check.h"

#include "ir/training.h"
#include "jobs/inspect/weights.h"
#include "jobs/result.h"
#include "jobs/targets/prediction.h"

typedef struct {
  Arena *arena;
  const nf_check_options *options;
  Source source;
  const Format *format;
  const Message *file;   // NULL if the format has no message tree
  const nf_model *model; // NULL if it cannot be read
  Findings findings;
  const nf_prediction *target, *fp16;
} Check;

// ---- Nodes

const char *own_problem(const Layer *layer) {
  for (int i = 0; layer_problem(layer) && i < layer->inner.count; i++) {
    for (int j = 0; j < layer->inner.at[i]->layers.count; j++) {
      if (layer_problem(layer->inner.at[i]->layers.at[j])) return NULL;
    }
  }
  return layer_problem(layer);
}

// A node that is beyond nnferry may well be valid. An attribute that no reader knows is more likely a mistake.
static void check_layer(Check *check, const Layer *layer) {
  const char *problem = own_problem(layer);
  if (!problem) return;
  bool is_beyond_us = layer->origin->is_unknown || layer->origin->is_unsupported ||
                      (strstr(problem, "not supported") && !strstr(problem, "attribute"));
  (is_beyond_us ? report_warning : report_error)(&check->findings, origin_text(check->arena, layer->origin), "%s",
                                                 problem);
}

// ---- Weights

typedef struct {
  Arena *scratch;
  const Value *weight;
  Statistics statistics;
} Scan;

static void scan_weight(void *context) {
  Scan *scan = context;
  Tensor tensor = weight_tensor(scan->scratch, scan->weight);
  tensor = tensor_as_reals(&tensor);
  if (!tensor_is_finite(&tensor)) scan->statistics = tensor_statistics(&tensor);
}

// One infinity is a bound or a filler, and infinities among zeros are a mask.
static void check_weight(Check *check, const Wire *weight) {
  if (!dtype_in(weight->value->type.dtype, FLOATS | SMALL_FLOATS | DTYPE_BIT(DTYPE_COMPLEX64))) return;
  const char *place = format_text(check->arena, "weight '%.300s'", weight->name);
  Scan scan = {arena_new(check->arena), without_huge_repeats(weight->value)};
  report_failure(&check->findings, place, scan_weight, &scan);
  arena_free(scan.scratch);
  Statistics found = scan.statistics;
  if (found.nans) {
    (found.count == 1 ? report_warning : report_error)(&check->findings, place, "%lld of its %lld elements %s NaN",
                                                       (long long)found.nans, (long long)found.count,
                                                       found.nans == 1 ? "is" : "are");
  }
  if (found.infinities) {
    bool may_be_meant = found.zeros + found.infinities == found.count;
    (may_be_meant ? report_warning : report_error)(&check->findings, place, "%lld of its %lld elements %s infinite",
                                                   (long long)found.infinities, (long long)found.count,
                                                   found.infinities == 1 ? "is" : "are");
  }
}

// ---- The steps

static void parse_file(void *context) {
  Check *check = context;
  if (check->format->inspector) check->file = check->format->inspector->parse(check->arena, &check->source);
}

static void read_file(void *context) {
  Check *check = context;
  check->model = model_open(check->arena, &check->source, &check->options->open);
}

static void apply_format_rules(void *context) {
  Check *check = context;
  const Inspector *inspector = check->format->inspector;
  const Model *model = check->model && check->format->read ? check->model->model : NULL;
  if (inspector && inspector->check) inspector->check(&check->source, check->file, model, &check->findings);
}

static void check_model(void *context) {
  Check *check = context;
  const Outline *outline = outline_new(check->arena, check->model);
  for (int i = 0; i < outline->layers.count; i++) check_layer(check, outline->layers.at[i]);
  for (int i = 0; i < outline->weights.count; i++) check_weight(check, outline->weights.at[i]);
  const Training *training = check->model->model->training;
  if (training && training->problem)
    report_warning(&check->findings, "", "the training set-up cannot be used: %s", training->problem);
}

static void check_target(void *context) {
  Check *check = context;
  check->target = predict_for_target(check->arena, check->model, check->options->target);
}

static void check_half_precision(void *context) {
  Check *check = context;
  check->fp16 =
      predict_for_half_precision(check->arena, check->model, check->options->inputs, check->options->input_count);
}

// The reader stops at its first problem, which the format's rules have probably named better.
static void report_unreadable(Check *check, const char *problem) {
  for (int i = 0; i < check->findings.list.count; i++) {
    const Finding *finding = &check->findings.list.at[i];
    if (finding->is_error && strstr(problem, finding->message)) return;
  }
  const char *path = format_text(check->arena, "'%s': ", check->source.path);
  report_error(&check->findings, "", "%s",
               problem + (slice_starts_with(slice_of_text(problem), path) ? strlen(path) : 0));
}

static void run_checks(Check *check) {
  if (!report_failure(&check->findings, "", parse_file, check)) return;
  const char *problem = attempt_in(check->arena, read_file, check);
  report_failure(&check->findings, "", apply_format_rules, check);
  if (problem) {
    report_unreadable(check, problem);
    return;
  }
  report_failure(&check->findings, "", check_model, check);
  if (check->options->target) report_failure(&check->findings, "for the target", check_target, check);
  if (check->options->fp16) report_failure(&check->findings, "in half precision", check_half_precision, check);
}

// ---- The result

// Errors come first. What both the format and its reader say is said once, and a place with an error needs no warning.
static void list_findings(Arena *arena, const Findings *findings, nf_findings *result) {
  nf_finding *listed = NEW_ARRAY(arena, nf_finding, findings->list.count);
  Map said = {.arena = arena};
  Map faulty = {.arena = arena};
  for (int wants_errors = 1; wants_errors >= 0; wants_errors--) {
    for (const Finding *finding = findings->list.at; finding < findings->list.at + findings->list.count; finding++) {
      if (finding->is_error != wants_errors) continue;
      Slice place = slice_of_text(finding->place);
      Slice whole = slice_of_text(format_text(arena, "%s: %s", finding->place, finding->message));
      if (map_get(&said, whole) || (!wants_errors && place.size && map_get(&faulty, place))) continue;
      map_put(&said, whole, finding);
      if (wants_errors) map_put(&faulty, place, finding);
      listed[result->count++] = (nf_finding){finding->is_error, finding->place, finding->message};
      result->error_count += wants_errors;
    }
  }
  result->findings = listed;
}

static void write_findings(json_object *object, const void *result) {
  const nf_findings *all = result;
  json_add_text(object, "format", all->format);
  json_add_flag(object, "valid", !all->error_count);
  json_object *errors = json_add_array(object, "errors");
  json_object *warnings = json_add_array(object, "warnings");
  for (int i = 0; i < all->count; i++) {
    json_object *item = json_add_object(all->findings[i].is_error ? errors : warnings, NULL);
    json_add_text(item, "place", all->findings[i].place);
    json_add_text(item, "message", all->findings[i].message);
  }
  if (all->target) write_prediction(json_add_object(object, "target"), all->target);
  if (all->fp16) write_prediction(json_add_object(object, "fp16"), all->fp16);
}

typedef struct {
  Whereabouts where;
  nf_check_options options;
} Request;

static void *check_file(Arena *arena, const void *context) {
  const Request *request = context;
  Check check = {arena, &request->options, source_with(arena, request->where, &request->options.open),
                 .findings = {arena}};
  if (request->options.target) profile_named(arena, request->options.target);
  check.format = format_of_content(&check.source);
  run_checks(&check);
  nf_findings *result = result_new(arena, sizeof *result, write_findings);
  result->format = check.format->name;
  result->target = check.target;
  result->fp16 = check.fp16;
  list_findings(arena, &check.findings, result);
  return result;
}

nf_findings *nf_check(const char *path, const nf_check_options *options, nf_error **error) {
  return guarded_result(check_file, &(Request){{path}, options ? *options : (nf_check_options){.open = {0}}}, error);
}

nf_findings *nf_check_memory(const nf_file *files, int count, const nf_check_options *options, nf_error **error) {
  Request request = {{NULL, files, count}, options ? *options : (nf_check_options){.open = {0}}};
  return guarded_result(check_file, &request, error);
}
