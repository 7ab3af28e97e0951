// JSON documents, through json-c.
#pragma once

#include <json.h>

#include "base/text.h"

// The document lives as long as the arena. Fails, with the line, unless the text is one object.
json_object *json_read_object(Arena *arena, Slice text);
// Frees the object with the arena.
void json_free_with(Arena *arena, json_object *object);

// The text lasts as long as the object, which is NULL if it could not be made.
Slice json_spelled(json_object *object, int style);
