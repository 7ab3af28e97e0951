// Text from a model stays text, whatever bytes it holds. These need the locale of enter_utf8().
#pragma once

#include "base/text.h"

typedef enum {
  ESCAPE_QUOTED,      // between double quotes, for a terminal
  ESCAPE_JSON_STRING, // between double quotes, in JSON
  ESCAPE_JSON_TEXT,   // JSON that is already spelled out: it becomes valid UTF-8, and safe inside a script element
  ESCAPE_XML,         // an element's text or an attribute's value
} Escaping;

void append_escaped(Buffer *buffer, Slice text, Escaping escaping);

// Whether it is valid UTF-8 with no control characters but white space.
bool is_plain_text(Slice text);

// The text, or if it has more than `limit` characters, its end after an ellipsis.
const char *text_ending(Arena *arena, const char *text, int limit);
