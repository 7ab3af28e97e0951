#include "wire/schema.h"

#include <stddef.h>

int kind_size(FieldKind kind) {
  static const uint8_t sizes[] = {
      [KIND_BOOL] = 1,    [KIND_INT8] = 1,    [KIND_UINT8] = 1, [KIND_INT16] = 2,  [KIND_UINT16] = 2,
      [KIND_INT32] = 4,   [KIND_UINT32] = 4,  [KIND_INT64] = 8, [KIND_UINT64] = 8, [KIND_SINT64] = 8,
      [KIND_FIXED32] = 4, [KIND_FIXED64] = 8, [KIND_FLOAT] = 4, [KIND_DOUBLE] = 8,
  };
  return sizes[kind];
}

int schema_find(const SchemaRow *schema, int owner, int64_t number) {
  if (!schema[owner].number) return 0;
  uint64_t guess = (uint64_t)number - (uint64_t)schema[owner + 1].number; // most numbers count up from the first
  if (guess < (uint64_t)schema[owner].number && schema[owner + 1 + guess].number == number)
    return owner + 1 + (int)guess;
  for (int row = owner + 1; row <= owner + schema[owner].number; row++) {
    if (schema[row].number == number) return row;
  }
  return 0;
}

const char *schema_constant_name(const SchemaRow *schema, int enumeration, int64_t value) {
  int row = schema_find(schema, enumeration, value);
  return row ? schema[row].name : NULL;
}
