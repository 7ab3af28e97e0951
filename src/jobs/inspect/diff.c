#include "jobs/inspect/diff.h"

#include "jobs/result.h"
#include "passes/legalize.h"

void add_change(Diff *diff, const char *aspect, bool decides, const char *format, ...) {
  Buffer message = {.arena = diff->arena};
  va_list arguments;
  va_start(arguments, format);
  buffer_print_list(&message, format, arguments);
  va_end(arguments);
  APPEND(diff->arena, diff->changes, (nf_change){aspect, decides, message.data});
}

static void compare_definitions(Diff *diff) {
  const Inspector *inspector = diff->first->format->inspector;
  require(!diff->first->format->read && !diff->second->format->read && inspector == diff->second->format->inspector,
          "a file in the format %s cannot be compared with one in %s", diff->first->info.format,
          diff->second->info.format);
  Findings findings = {diff->arena};
  inspector->compare(inspector->parse(diff->arena, &diff->first->source),
                     inspector->parse(diff->arena, &diff->second->source), &findings);
  for (const Finding *finding = findings.list.at; finding < findings.list.at + findings.list.count; finding++) {
    add_change(diff, "definitions", finding->is_error, "%s%s%s", finding->place, *finding->place ? ": " : "",
               finding->message);
  }
}

// NULL if it can.
static const char *why_it_cannot_run(Arena *arena, const nf_model *model, const char *which) {
  if (!model->info.unsupported_count) return NULL;
  return format_text(arena, "the %s model cannot be run: %s", which, model->info.unsupported[0]);
}

static void compare_models(Diff *diff) {
  Entry first = *chosen_entry(diff->first);
  Entry second = *chosen_entry(diff->second);
  const char *reason = align_interfaces(diff, &first, &second);
  const char *obstacle = why_it_cannot_run(diff->arena, diff->first, "first");
  if (!obstacle) obstacle = why_it_cannot_run(diff->arena, diff->second, "second");
  diff->result->reason = obstacle ? obstacle : reason;
  if (!diff->result->reason) compare_numbers(diff, &first, &second);
  compare_contents(diff);
}

static void write_deviations(json_object *array, const nf_deviation *deviations, int count) {
  for (const nf_deviation *deviation = deviations; deviation < deviations + count; deviation++) {
    json_object *item = json_add_object(array, NULL);
    json_add_text(item, "name", deviation->name);
    json_add_text(item, "place", deviation->place);
    json_add_flag(item, "agrees", deviation->agrees);
    json_add_real(item, "absolute", deviation->absolute);
    json_add_real(item, "relative", deviation->relative);
  }
}

static void write_difference(json_object *object, const void *result) {
  const nf_difference *difference = result;
  json_add_flag(object, "differ", difference->differ);
  json_object *changes = json_add_array(object, "changes");
  for (int i = 0; i < difference->change_count; i++) {
    json_object *item = json_add_object(changes, NULL);
    json_add_text(item, "aspect", difference->changes[i].aspect);
    json_add_flag(item, "decides", difference->changes[i].decides);
    json_add_text(item, "message", difference->changes[i].message);
  }
  json_add_integer(object, "weights", difference->weight_count);
  json_add_integer(object, "equal_weights", difference->equal_weight_count);
  json_add_text(object, "reason", difference->reason);
  write_deviations(json_add_array(object, "outputs"), difference->outputs, difference->output_count);
  write_deviations(json_add_array(object, "layers"), difference->layers, difference->layer_count);
}

static void *make_difference(Arena *arena, const void *request) {
  Diff diff = *(const Diff *)request;
  diff.arena = arena;
  nf_difference *result = diff.result = result_new(arena, sizeof *result, write_difference);
  if (!(diff.options.tolerance >= 0)) fail_as(FAILURE_USAGE, "a tolerance cannot be negative");
  (diff.first->format->read && diff.second->format->read ? compare_models : compare_definitions)(&diff);
  result->changes = diff.changes.at;
  result->change_count = diff.changes.count;
  for (int i = 0; i < result->change_count; i++) result->differ |= result->changes[i].decides;
  for (int i = 0; i < result->output_count; i++) result->differ |= !result->outputs[i].agrees;
  return result;
}

nf_difference *nf_diff(const nf_model *first, const nf_model *second, const nf_diff_options *options,
                       nf_error **error) {
  return guarded_result(make_difference, &(Diff){NULL, first, second, options ? *options : (nf_diff_options){0}},
                        error);
}
