// What the inspecting verbs hand back: results that can say themselves in JSON, and streams of text.
#pragma once

#include <json.h>

#include "base/system.h"
#include "jobs/handles.h"

// ---- Results

// Fills the JSON object that stands for a result.
typedef void ResultWriter(json_object *object, const void *result);

// Zeroed. nf_result_free() frees the arena.
void *result_new(Arena *arena, size_t size, ResultWriter *write_json);

// guarded_new() for a body that handles text: it runs in the locale of enter_utf8().
void *guarded_result(void *(*body)(Arena *arena, const void *request), const void *request, nf_error **error);
// The same for a body that leaves nothing behind. Returns whether it succeeded.
bool guarded_job(void (*body)(Arena *arena, const void *request), const void *request, nf_error **error);

// As nf_spell_amount().
const char *amount_text(Arena *arena, double amount, const char *unit);

// ---- JSON. Each function adds a member to an object, or with a NULL key an item to an array.

// Freed with the arena.
json_object *json_root(Arena *arena);
json_object *json_add_object(json_object *parent, const char *key);
json_object *json_add_array(json_object *parent, const char *key);
void json_add_integer(json_object *parent, const char *key, int64_t number);
void json_add_flag(json_object *parent, const char *key, bool flag);
// Null for NULL, and for a number that is not finite.
void json_add_text(json_object *parent, const char *key, const char *text);
void json_add_real(json_object *parent, const char *key, double number);
void json_add_texts(json_object *parent, const char *key, const char *const *texts, int count);

// Valid UTF-8 that is safe in a terminal and in a script element.
void append_json(Buffer *text, json_object *object, bool is_indented);

// ---- Streams

typedef struct {
  const nf_output *output;
  OutputFile *file;
} Stream;

// Fails if writing to the path would destroy one of the model's files.
void require_other_file(Arena *arena, const char *path, const Source *model);

Stream stream_open(Arena *arena, const nf_output *output, const Source *model);
void stream_write(void *stream, Slice text);
void stream_close(Stream *stream);
