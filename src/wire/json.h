// JSON documents, through json-c.
#pragma once

#include <json.h>

#include "base/text.h"

// The document lives as long as the arena. Fails, with the line, unless the text is one object.
json_object *json_read_object(Arena *arena, Slice text);
// Frees the object with the arena.
void json_free_with(Arena *arena, json_object *object);

// ---- Writing. Each function adds a member to an object, or with a NULL key an item to an array.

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

// The text lasts as long as the object, which is NULL if it could not be made.
Slice json_spelled(json_object *object, int style);
// Valid UTF-8 that is safe in a terminal and in a script element.
void append_json(Buffer *text, json_object *object, bool is_indented);
