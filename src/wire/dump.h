// A message tree for people to read, whatever its encoding.
#pragma once

#include "wire/message.h"

// The field's items on one short line.
const char *field_summary(Arena *arena, const Message *message, int field);
