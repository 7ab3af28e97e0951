#include "wire/message.h"

#include <limits.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "model files are used in place, and are little-endian");

typedef struct StoredField {
  Field field;
  int id;
  struct StoredField *next; // in the schema's order
} StoredField;

Message *message_new(Arena *arena, const SchemaRow *schema, int type) {
  require_stack_room();
  return arena_copy(arena, &(Message){arena, schema, type}, sizeof(Message));
}

static void require_own_field(const Message *message, int field) {
  const SchemaRow *type = &message->schema[message->type];
  require(field > message->type && field <= message->type + type->number,
          "a %s stands where a table with the field '%s' belongs", type->name, message->schema[field].name);
}

const Field *message_field(const Message *message, int field) {
  static const Field absent;
  for (const StoredField *stored = message->fields; stored && stored->id <= field; stored = stored->next) {
    if (stored->id == field) return &stored->field;
  }
  require_own_field(message, field);
  return &absent;
}

int next_field(const Message *message, int previous) {
  const StoredField *stored = message->fields;
  while (stored && stored->id <= previous) stored = stored->next;
  return stored ? stored->id : 0;
}

static Field *field_to_change(Message *message, int field) {
  require_own_field(message, field);
  StoredField **link = &message->fields;
  while (*link && (*link)->id < field) link = &(*link)->next;
  if (!*link || (*link)->id > field)
    *link = arena_copy(message->arena, &(StoredField){.id = field, .next = *link}, sizeof **link);
  return &(*link)->field;
}

void set_field(Message *message, int field, Field items) { *field_to_change(message, field) = items; }

void clear_field(Message *message, int field) {
  if (next_field(message, field - 1) == field) set_field(message, field, (Field){0});
}

static size_t item_size(FieldKind kind) {
  if (kind_is_number(kind)) return (size_t)kind_size(kind);
  return kind == KIND_STRING || kind == KIND_BYTES ? sizeof(Slice) : sizeof(Message *);
}

int field_count(const Message *message, int field) {
  if (!message) return 0;
  size_t count = message_field(message, field)->count;
  require(count <= INT_MAX, "the field '%s' has too many items", message->schema[field].name);
  return (int)count;
}

static void copy_item(const Message *message, int field, int index, void *item) {
  require(message, "a required part of the file is missing");
  const SchemaRow *row = &message->schema[field];
  int count = field_count(message, field);
  require(index >= 0 && index < count, "there is no item %d in '%s', which has %d", index, row->name, count);
  size_t size = item_size(row->kind);
  memcpy(item, (const char *)message_field(message, field)->items + (size_t)index * size, size);
}

int64_t get_int_at(const Message *message, int field, int index) {
  uint64_t bits = 0;
  copy_item(message, field, index, &bits);
  switch (message->schema[field].kind) {
  case KIND_INT8: return (int8_t)bits;
  case KIND_INT16: return (int16_t)bits;
  case KIND_INT32: return (int32_t)bits;
  default: return (int64_t)bits;
  }
}

int64_t get_int(const Message *message, int field) {
  if (field_present(message, field)) return get_int_at(message, field, 0);
  return message ? message->schema[field].fallback : 0;
}

double get_real_at(const Message *message, int field, int index) {
  union {
    float narrow;
    double wide;
  } number = {0};
  copy_item(message, field, index, &number);
  return message->schema[field].kind == KIND_FLOAT ? number.narrow : number.wide;
}

double get_real(const Message *message, int field) {
  return field_present(message, field) ? get_real_at(message, field, 0) : (double)get_int(message, field);
}

Slice get_bytes_at(const Message *message, int field, int index) {
  Slice bytes = {0};
  copy_item(message, field, index, &bytes);
  return bytes;
}

Slice get_bytes(const Message *message, int field) {
  return field_present(message, field) ? get_bytes_at(message, field, 0) : (Slice){"", 0};
}

const char *get_text(Arena *arena, const Message *message, int field) {
  return slice_to_text(arena, get_bytes(message, field));
}

Message *get_message_at(const Message *message, int field, int index) {
  Message *child = NULL;
  copy_item(message, field, index, &child);
  return child;
}

Message *get_message(const Message *message, int field) {
  return field_present(message, field) ? get_message_at(message, field, 0) : NULL;
}

static void put_item(Message *message, int field_id, const void *item) {
  const SchemaRow *row = &message->schema[field_id];
  Field *field = field_to_change(message, field_id);
  size_t size = item_size(row->kind);
  if (row->repetition == ONE) field->count = 0;
  if (field->count >= field->capacity) {
    field->capacity = 2 * field->count + 1;
    void *larger = arena_array(message->arena, field->capacity, size);
    field->items = field->count ? memcpy(larger, field->items, field->count * size) : larger;
  }
  memcpy((char *)field->items + field->count++ * size, item, size);
}

void put_raw_number(Message *message, int field, const void *bytes) { put_item(message, field, bytes); }
void put_int(Message *message, int field, int64_t value) { put_item(message, field, &value); }

void put_real(Message *message, int field, double value) {
  float narrow = (float)value;
  put_item(message, field, message->schema[field].kind == KIND_FLOAT ? (void *)&narrow : (void *)&value);
}

void put_bytes(Message *message, int field, Slice bytes) { put_item(message, field, &bytes); }
void put_text(Message *message, int field, const char *text) { put_bytes(message, field, slice_of_text(text)); }

void put_payload(Message *message, int field, Payload payload) {
  put_text(message, field, "");
  field_to_change(message, field)->payload = arena_copy(message->arena, &payload, sizeof payload);
}

void put_message(Message *message, int field, Message *child) { put_item(message, field, &child); }

Message *put_new_message(Message *message, int field) {
  Message *child = message_new(message->arena, message->schema, message->schema[field].target);
  put_message(message, field, child);
  return child;
}

size_t field_bytes_size(const Field *field, size_t index) {
  return field->payload ? field->payload->size : ((const Slice *)field->items)[index].size;
}

Slice field_bytes(const Field *field, size_t index, Arena *scratch) {
  const Payload *payload = field->payload;
  if (!payload) return ((const Slice *)field->items)[index];
  return (Slice){payload->produce(scratch, payload->source), payload->size};
}

void field_bytes_write(const Field *field, size_t index, Arena *scratch, OutputFile *file) {
  Slice bytes = field_bytes(field, index, scratch);
  output_write(file, bytes.data, bytes.size);
  if (field->payload) arena_clear(scratch);
}

// ---- Trees

static int child_count(const Message *message, int field) {
  return message->schema[field].kind >= KIND_MESSAGE ? field_count(message, field) : 0;
}

static void share_field(Message *message, const Message *source, int field) {
  Field items = *message_field(source, field);
  items.capacity = 0;
  set_field(message, field, items);
}

Message *message_alias(Arena *arena, const Message *message) {
  Message *alias = message_new(arena, message->schema, message->type);
  for (int field = 0; (field = next_field(message, field));) share_field(alias, message, field);
  for (int i = 0; i < message->unknown.count; i++) APPEND(arena, alias->unknown, message->unknown.at[i]);
  return alias;
}

void copy_field(Message *message, const Message *source, int field) {
  clear_field(message, field);
  if (source && !child_count(source, field)) share_field(message, source, field);
  for (int i = 0; source && i < child_count(source, field); i++)
    put_message(message, field, message_copy(message->arena, get_message_at(source, field, i)));
}

Message *message_copy(Arena *arena, const Message *message) {
  Message *copy = message_alias(arena, message);
  for (int field = 0; (field = next_field(message, field));) copy_field(copy, message, field);
  return copy;
}

void message_visit(Message *message, int type, void (*visit)(Message *message, void *context), void *context) {
  if (message->type == type) visit(message, context);
  for (int field = 0; (field = next_field(message, field));) {
    for (int i = 0; i < child_count(message, field); i++)
      message_visit(get_message_at(message, field, i), type, visit, context);
  }
}

bool message_has_unknown_fields(const Message *message) {
  for (int field = 0; (field = next_field(message, field));) {
    for (int i = 0; i < child_count(message, field); i++) {
      if (message_has_unknown_fields(get_message_at(message, field, i))) return true;
    }
  }
  return message->unknown.count > 0;
}
