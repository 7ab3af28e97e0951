#include "jobs/inspect/result.h"

#include <math.h>
#include <stdalign.h>
#include <stdio.h>

#include "base/escape.h"
#include "base/nearest.h"
#include "base/utf8.h"
#include "wire/json.h"

// ---- Results

typedef struct {
  Arena *arena;
  ResultWriter *write_json;
  alignas(max_align_t) char result[];
} Header;

static const Header *header_of(const void *result) {
  return (const Header *)((const char *)result - offsetof(Header, result));
}

void *result_new(Arena *arena, size_t size, ResultWriter *write_json) {
  Header *header = arena_array(arena, 1, sizeof(Header) + size);
  header->arena = arena;
  header->write_json = write_json;
  return header->result;
}

void nf_result_free(void *result) {
  if (result) arena_free(header_of(result)->arena);
}

typedef struct {
  void *(*make)(Arena *arena, const void *request);
  void (*act)(Arena *arena, const void *request);
  const void *request;
} Job;

static void *run_in_utf8(Arena *arena, const void *context) {
  const Job *job = context;
  Arena *locale = enter_utf8(arena);
  void *result = job->make ? job->make(arena, job->request) : arena;
  if (job->act) job->act(arena, job->request);
  arena_free(locale);
  return result;
}

void *guarded_result(void *(*body)(Arena *arena, const void *request), const void *request, nf_error **error) {
  return guarded_new(run_in_utf8, &(Job){.make = body, .request = request}, error);
}

bool guarded_job(void (*body)(Arena *arena, const void *request), const void *request, nf_error **error) {
  Arena *arena = guarded_new(run_in_utf8, &(Job){.act = body, .request = request}, error);
  bool succeeded = arena != NULL;
  arena_free(arena);
  return succeeded;
}

typedef struct {
  const Header *header;
  Buffer *text;
} Spelling;

static void spell_result(Arena *scratch, const void *context) {
  const Spelling *spelling = context;
  json_object *root = json_root(scratch);
  spelling->header->write_json(root, spelling->header->result);
  append_json(spelling->text, root, true);
}

const char *nf_result_json(const void *result, nf_error **error) {
  Buffer text = {.arena = header_of(result)->arena};
  return guarded_job(spell_result, &(Spelling){header_of(result), &text}, error) ? text.data : NULL;
}

// ---- Words

const char *nf_nearest_name(const char *name, const char *const *candidates, int count) {
  return nearest_name(name, candidates, count);
}

const char *nf_spell_amount(double amount, const char *unit, char *room) {
  static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
  int prefix = 0;
  for (; amount >= 999.5 && prefix + 1 < COUNT_OF(prefixes); prefix++) amount /= 1000;
  snprintf(room, NF_SHORT_TEXT, "%.3g%s%s%s", amount, prefix || *unit ? " " : "", prefixes[prefix], unit);
  return room;
}

const char *amount_text(Arena *arena, double amount, const char *unit) {
  return nf_spell_amount(amount, unit, arena_array(arena, NF_SHORT_TEXT, 1));
}

// ---- JSON

static json_object *made(json_object *object) {
  if (!object) fail_as(FAILURE_MEMORY, "out of memory");
  return object;
}

json_object *json_root(Arena *arena) {
  json_object *root = made(json_object_new_object());
  json_free_with(arena, root);
  return root;
}

static json_object *add(json_object *parent, const char *key, json_object *child) {
  if ((key ? json_object_object_add(parent, key, child) : json_object_array_add(parent, child)) == 0) return child;
  json_object_put(child);
  fail_as(FAILURE_MEMORY, "out of memory");
}

json_object *json_add_object(json_object *parent, const char *key) {
  return add(parent, key, made(json_object_new_object()));
}

json_object *json_add_array(json_object *parent, const char *key) {
  enum { USUAL_SIZE = 4 };
  return add(parent, key, made(json_object_new_array_ext(USUAL_SIZE)));
}

void json_add_integer(json_object *parent, const char *key, int64_t number) {
  add(parent, key, made(json_object_new_int64(number)));
}

void json_add_flag(json_object *parent, const char *key, bool flag) {
  add(parent, key, made(json_object_new_boolean(flag)));
}

void json_add_text(json_object *parent, const char *key, const char *text) {
  add(parent, key, text ? made(json_object_new_string(text)) : NULL);
}

void json_add_real(json_object *parent, const char *key, double number) {
  add(parent, key, isfinite(number) ? made(json_object_new_double(number)) : NULL);
}

void json_add_texts(json_object *parent, const char *key, const char *const *texts, int count) {
  json_object *array = json_add_array(parent, key);
  for (int i = 0; i < count; i++) json_add_text(array, NULL, texts[i]);
}

void append_json(Buffer *text, json_object *object, bool is_indented) {
  int style = is_indented ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : JSON_C_TO_STRING_PLAIN;
  append_escaped(text, json_spelled(object, style), ESCAPE_JSON_TEXT);
}

// ---- Streams

void require_other_file(Arena *arena, const char *path, const Source *model) {
  if (model->side_files->are_all) return;
  bool is_own = is_same_file(path, model->path);
  for (int i = 0; i < model->side_files->list.count; i++)
    is_own |= is_same_file(path, path_beside(arena, model->path, model->side_files->list.at[i].name));
  if (is_own) fail_as(FAILURE_USAGE, "'%s' is the model's own file, so it is not written over", path);
}

Stream stream_open(Arena *arena, const nf_output *output, const Source *model) {
  if (!output || (!output->path && !output->write)) fail_as(FAILURE_USAGE, "the output needs a path or a function");
  if (!output->path) return (Stream){output};
  require_other_file(arena, output->path, model);
  return (Stream){output, output_open(arena, output->path)};
}

void stream_write(void *stream, Slice text) {
  const Stream *own = stream;
  if (own->file) {
    output_write(own->file, text.data, text.size);
  } else if (text.size && !own->output->write(own->output->context, text.data, text.size)) {
    fail_as(FAILURE_CANCELLED, "cancelled");
  }
}

void stream_close(Stream *stream) {
  if (stream->file) output_commit(stream->file);
}
