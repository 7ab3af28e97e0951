// FlexBuffers, the form of FlatBuffers that has no schema. Values are read in place, and every access is checked.
#pragma once

#include "base/text.h"

typedef enum { FLEX_NULL, FLEX_BOOL, FLEX_INTEGER, FLEX_REAL, FLEX_TEXT, FLEX_BLOB, FLEX_VECTOR, FLEX_MAP } FlexKind;

// Zero-initialised, it is null.
typedef struct {
  Slice buffer;
  int64_t position;   // of the value, or of the offset that leads to it
  uint8_t width;      // of what is at `position`
  uint8_t item_width; // of what an offset leads to
  uint8_t type;
} Flex;

// Null if there are no bytes.
Flex flex_root(Slice bytes);
FlexKind flex_kind(Flex value);

// Each takes any number or truth value, and reads null as `fallback`. Anything else fails.
int64_t flex_int(Flex value, int64_t fallback);
double flex_real(Flex value, double fallback);

// Of a text or a blob; empty for null.
Slice flex_bytes(Flex value);

// The items of a vector, or the values of a map; null has none. An index out of range fails.
int flex_count(Flex value);
Flex flex_at(Flex value, int index);

Slice flex_key_at(Flex map, int index);
// Null if the key is absent, or the map is null.
Flex flex_get(Flex map, const char *key);
