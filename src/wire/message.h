// The message tree: a file's own structure, for protobuf and FlatBuffers alike. Bytes stay in the mapped file.
#pragma once

#include "base/system.h"
#include "base/text.h"
#include "wire/schema.h"

// Bytes that are produced while the file is written, so that only one weight at a time is in memory.
typedef struct {
  size_t size;
  const void *(*produce)(Arena *scratch, const void *source);
  const void *source;
  // Gives the bytes piece by piece, each from the end of the last. May be NULL.
  Slice (*produce_part)(Arena *scratch, const void *source, size_t offset);
} Payload;

// Clears `scratch`.
void payload_write(const Payload *payload, Arena *scratch, OutputFile *file);

// A field's items: numbers of the field's own width (possibly misaligned), Slices, or pointers to Messages.
typedef struct {
  const void *items;
  size_t count;
  size_t capacity;        // 0 while the items are a view of other memory
  const Payload *payload; // stands in for the bytes of a field that has one item
} Field;

typedef struct Message {
  Arena *arena;
  const SchemaRow *schema;
  int type;
  size_t encoded_size;        // set while writing protobuf
  LIST(Slice) unknown;        // protobuf fields that the schema lacks, as they were encoded
  struct StoredField *fields; // only those that were set, since some types have hundreds
} Message;

Message *message_new(Arena *arena, const SchemaRow *schema, int type);
// A message that shares the other's items, until its fields are changed.
Message *message_alias(Arena *arena, const Message *message);
// The same for every message in the tree.
Message *message_copy(Arena *arena, const Message *message);
// Gives the field the items that it has in `source`, which may be NULL, with copies of the messages among them.
void copy_field(Message *message, const Message *source, int field);
// Calls visit() on each message of the type in the tree.
void message_visit(Message *message, int type, void (*visit)(Message *message, void *context), void *context);
bool message_has_unknown_fields(const Message *message);

const Field *message_field(const Message *message, int field);
// The first field after `previous` that has been set, or 0. A walk starts from 0.
int next_field(const Message *message, int previous);
void set_field(Message *message, int field, Field items);
void clear_field(Message *message, int field);

// Getters take a NULL message as one whose fields are all absent. An index out of range fails.
int field_count(const Message *message, int field);
static inline bool field_present(const Message *message, int field) { return field_count(message, field) > 0; }
int64_t get_int(const Message *message, int field);
int64_t get_int_at(const Message *message, int field, int index);
double get_real(const Message *message, int field);
double get_real_at(const Message *message, int field, int index);
Slice get_bytes(const Message *message, int field);
Slice get_bytes_at(const Message *message, int field, int index);
const char *get_text(Arena *arena, const Message *message, int field);
Message *get_message(const Message *message, int field);
Message *get_message_at(const Message *message, int field, int index);

// Setters append to a repeated field, and replace the value of any other. Bytes are not copied.
void put_int(Message *message, int field, int64_t value);
void put_real(Message *message, int field, double value);
void put_bytes(Message *message, int field, Slice bytes);
void put_text(Message *message, int field, const char *text);
void put_payload(Message *message, int field, Payload payload);
void put_message(Message *message, int field, Message *child);
Message *put_new_message(Message *message, int field);

// One number as it lies in memory.
void put_raw_number(Message *message, int field, const void *bytes);

// The size of a bytes field's item, and writing it, whether or not a payload stands in for it.
size_t field_bytes_size(const Field *field, size_t index);
// A payload is produced in `scratch`.
Slice field_bytes(const Field *field, size_t index, Arena *scratch);
void field_bytes_write(const Field *field, size_t index, Arena *scratch, OutputFile *file);
