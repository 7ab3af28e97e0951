// What the inspecting verbs hand back: results that can say themselves in JSON.
#pragma once

#include "jobs/handles.h"
#include "wire/json.h"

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
