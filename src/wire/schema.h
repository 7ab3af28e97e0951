// A schema is one table of rows: each message is followed by its fields, and each enum by its constants.
// The rows come from a file in schemas/, which schema_ids.h and schema_rows.h expand.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
  KIND_BOOL,
  KIND_INT8,
  KIND_UINT8,
  KIND_INT16,
  KIND_UINT16,
  KIND_INT32,
  KIND_UINT32,
  KIND_INT64,
  KIND_UINT64,
  KIND_SINT64, // protobuf: in zigzag form
  KIND_FIXED32,
  KIND_FIXED64,
  KIND_FLOAT,
  KIND_DOUBLE,
  KIND_STRING,
  KIND_BYTES,
  KIND_MESSAGE,
  KIND_UNION, // FlatBuffers: the field before it holds a constant, whose target is the message's type
} FieldKind;

// KEYED is a protobuf map: repeated messages whose two fields are a key and a value.
typedef enum { ONE, REPEATED, PACKED, KEYED } Repetition;

typedef struct {
  const char *name;
  int32_t number;   // a field's number or slot, a constant's value, or how many rows belong to a message or an enum
  int32_t fallback; // what an absent field reads as
  uint16_t target;  // the row of a field's message or enum, or of a union constant's message
  uint8_t kind;
  uint8_t repetition;
} SchemaRow;

enum { NO_TARGET = 0 }; // row 0 is unused

static inline bool kind_is_number(FieldKind kind) { return kind <= KIND_DOUBLE; }
static inline bool kind_is_real(FieldKind kind) { return kind == KIND_FLOAT || kind == KIND_DOUBLE; }
int kind_size(FieldKind kind);

// The field with this number, or the constant with this value; 0 if `owner` has none.
int schema_find(const SchemaRow *schema, int owner, int64_t number);

// NULL if the enum has no such constant.
const char *schema_constant_name(const SchemaRow *schema, int enumeration, int64_t value);
