// A message tree for people to read, whatever its encoding.
#pragma once

#include "wire/message.h"

// The field's items on one short line.
const char *field_summary(Arena *arena, const Message *message, int field);

typedef struct {
  bool is_json;
  bool is_whole; // else long arrays are cut short
  void (*write)(void *context, Slice text);
  void *context;
} DumpStyle;

// Needs the locale of enter_utf8().
void message_dump(Arena *arena, const Message *message, const DumpStyle *style);
