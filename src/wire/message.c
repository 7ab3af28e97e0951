#include "wire/message.h"

#include <limits.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "model files are used in place, and are little-endian");

typedef struct StoredField {
  Field field;
  int id;
  bool is_first_taken;
  struct StoredField *next; // in the schema's order
  Slice first;              // room for one item of any kind, as most fields have no more
} StoredField;

Message *message_new(Arena *arena, const SchemaRow *schema, int type) {
  require_stack_room();
  Message *message = arena_record(arena, sizeof *message);
  *message = (Message){arena, schema, type};
  return message;
}

static inline void require_own_field(const Message *message, int field) {
  const SchemaRow *type = &message->schema[message->type];
  require(field > message->type && field <= message->type + type->number,
          "a %s stands where a table with the field '%s' belongs", type->name, message->schema[field].name);
}

static inline const Field *find_field(const Message *message, int field) {
  static const Field absent;
  if (!message) return &absent;
  const StoredField *stored = message->fields;
  while (stored && stored->id < field) stored = stored->next;
  if (stored && stored->id == field) return &stored->field;
  require_own_field(message, field);
  return &absent;
}

const Field *message_field(const Message *message, int field) { return find_field(message, field); }

int next_field(const Message *message, int previous) {
  const StoredField *stored = message->fields;
  while (stored && stored->id <= previous) stored = stored->next;
  return stored ? stored->id : 0;
}

static inline StoredField *field_to_change(Message *message, int field) {
  StoredField **link = &message->fields;
  while (*link && (*link)->id < field) link = &(*link)->next;
  if (*link && (*link)->id == field) return *link;
  require_own_field(message, field);
  StoredField *stored = arena_record(message->arena, sizeof *stored);
  *stored = (StoredField){.id = field, .next = *link};
  return *link = stored;
}

void set_field(Message *message, int field, Field items) { field_to_change(message, field)->field = items; }

void clear_field(Message *message, int field) {
  if (next_field(message, field - 1) == field) set_field(message, field, (Field){0});
}

int field_count(const Message *message, int field) {
  size_t count = find_field(message, field)->count;
  require(count <= INT_MAX, "the field '%s' has too many items", message->schema[field].name);
  return (int)count;
}

// ---- Getters

static inline const char *items_up_to(const Message *message, int field, int index) {
  require(message, "a required part of the file is missing");
  const Field *found = find_field(message, field);
  require(index >= 0 && (size_t)index < found->count, "there is no item %d in '%s', which has %zu", index,
          message->schema[field].name, found->count);
  return found->items;
}

// The items may be misaligned.
#define ITEM(type, items, index) (*(type *)memcpy(&(type){0}, (items) + (size_t)(index) * sizeof(type), sizeof(type)))

static inline int64_t integer_in(const char *items, int index, FieldKind kind) {
  switch (kind) {
  case KIND_INT8: return ITEM(int8_t, items, index);
  case KIND_BOOL:
  case KIND_UINT8: return ITEM(uint8_t, items, index);
  case KIND_INT16: return ITEM(int16_t, items, index);
  case KIND_UINT16: return ITEM(uint16_t, items, index);
  case KIND_INT32: return ITEM(int32_t, items, index);
  case KIND_UINT32:
  case KIND_FIXED32:
  case KIND_FLOAT: return ITEM(uint32_t, items, index);
  default: return ITEM(int64_t, items, index);
  }
}

int64_t get_int_at(const Message *message, int field, int index) {
  const char *items = items_up_to(message, field, index);
  return integer_in(items, index, message->schema[field].kind);
}

int64_t get_int(const Message *message, int field) {
  if (!message) return 0;
  const Field *found = find_field(message, field);
  return found->count ? integer_in(found->items, 0, message->schema[field].kind) : message->schema[field].fallback;
}

double get_real_at(const Message *message, int field, int index) {
  const char *items = items_up_to(message, field, index);
  return message->schema[field].kind == KIND_FLOAT ? ITEM(float, items, index) : ITEM(double, items, index);
}

double get_real(const Message *message, int field) {
  return field_present(message, field) ? get_real_at(message, field, 0) : (double)get_int(message, field);
}

Slice get_bytes_at(const Message *message, int field, int index) {
  return ((const Slice *)items_up_to(message, field, index))[index];
}

Slice get_bytes(const Message *message, int field) {
  const Field *found = find_field(message, field);
  return found->count ? *(const Slice *)found->items : (Slice){"", 0};
}

const char *get_text(Arena *arena, const Message *message, int field) {
  return slice_to_text(arena, get_bytes(message, field));
}

Message *get_message_at(const Message *message, int field, int index) {
  return ((Message *const *)items_up_to(message, field, index))[index];
}

Message *get_message(const Message *message, int field) {
  const Field *found = find_field(message, field);
  return found->count ? *(Message *const *)found->items : NULL;
}

// ---- Setters

static void enlarge(Arena *arena, Field *field, size_t item_bytes) {
  field->capacity = 2 * field->count + 2;
  void *larger = arena_record(arena, field->capacity * item_bytes);
  field->items = field->count ? memcpy(larger, field->items, field->count * item_bytes) : larger;
}

static inline void *new_item(Message *message, int field_id, size_t size) {
  StoredField *stored = field_to_change(message, field_id);
  Field *field = &stored->field;
  if (message->schema[field_id].repetition == ONE) field->count = 0;
  if (!stored->is_first_taken && !field->count) { // only once, since an alias may go on sharing it
    field->items = &stored->first;
    field->capacity = 1;
    stored->is_first_taken = true;
  }
  if (field->count >= field->capacity) enlarge(message->arena, field, size);
  return (char *)field->items + field->count++ * size;
}

void put_raw_number(Message *message, int field, const void *bytes) {
  size_t size = (size_t)kind_size(message->schema[field].kind);
  void *item = new_item(message, field, size);
  if (size == sizeof(int64_t)) { // the usual size needs no call
    memcpy(item, bytes, sizeof(int64_t));
  } else {
    memcpy(item, bytes, size);
  }
}

void put_int(Message *message, int field, int64_t value) { put_raw_number(message, field, &value); }

void put_real(Message *message, int field, double value) {
  float narrow = (float)value;
  put_raw_number(message, field, message->schema[field].kind == KIND_FLOAT ? (void *)&narrow : (void *)&value);
}

void put_bytes(Message *message, int field, Slice bytes) { *(Slice *)new_item(message, field, sizeof bytes) = bytes; }
void put_text(Message *message, int field, const char *text) { put_bytes(message, field, slice_of_text(text)); }

void put_payload(Message *message, int field, Payload payload) {
  put_text(message, field, "");
  field_to_change(message, field)->field.payload = arena_copy(message->arena, &payload, sizeof payload);
}

void put_message(Message *message, int field, Message *child) {
  *(Message **)new_item(message, field, sizeof(Message *)) = child;
}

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

void payload_write(const Payload *payload, Arena *scratch, OutputFile *file) {
  for (size_t done = 0; done < payload->size; arena_clear(scratch)) {
    Slice part = payload->produce_part ? payload->produce_part(scratch, payload->source, done)
                                       : (Slice){payload->produce(scratch, payload->source), payload->size};
    output_write(file, part.data, part.size);
    done += part.size;
  }
}

void field_bytes_write(const Field *field, size_t index, Arena *scratch, OutputFile *file) {
  if (field->payload) {
    payload_write(field->payload, scratch, file);
  } else {
    Slice bytes = field_bytes(field, index, scratch);
    output_write(file, bytes.data, bytes.size);
  }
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
