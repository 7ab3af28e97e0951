// How the text and JSON forms spell names and numbers.
#pragma once

#include "wire/message.h"

enum { MAX_NUMBER_TEXT = 512 };

Slice without_byte_order_mark(Slice text);

// The field or constant of this name; 0 if `owner` has none.
int schema_find_name(const SchemaRow *schema, int owner, Slice name);

// Takes a number, a truth value or the name of a constant. Returns false if the text is none that the field can hold.
bool put_spelled_number(Message *message, int field, Slice text);

// A real gets as few digits as give it back, and may be "nan" or "inf". The result may be in `room`.
const char *spell_number(const Message *message, int field, int index, char room[MAX_NUMBER_TEXT]);

static inline void output_text(OutputFile *file, const char *text) { output_write(file, text, strlen(text)); }
static inline void output_indent(OutputFile *file, int depth) {
  for (int i = 0; i < depth; i++) output_text(file, "  ");
}
