#include "wire/flatbuffers.h"

#include "base/map.h"
#include "base/numbers.h"

enum { OFFSET_SIZE = 4, IDENTIFIER_SIZE = 4, VTABLE_HEADER_ENTRIES = 2, BYTES_ALIGNMENT = 16 };

bool flatbuffers_has_identifier(Slice bytes, const char *identifier) {
  return bytes.size >= OFFSET_SIZE + IDENTIFIER_SIZE && !memcmp(bytes.data + OFFSET_SIZE, identifier, IDENTIFIER_SIZE);
}

void flatbuffers_put_union(Message *message, int field, const Message *member) {
  const SchemaRow *schema = message->schema;
  int constant = schema[field].target + 1;
  while (schema[constant].target != member->type) constant++;
  put_int(message, field - 1, schema[constant].number);
  put_message(message, field, (Message *)member);
}

void flatbuffers_put_vector(Message *message, int field) {
  if (!field_present(message, field)) set_field(message, field, (Field){.items = ""});
}

bool flatbuffers_stores(const Message *message, int field) {
  const SchemaRow *row = &message->schema[field];
  if (!message_field(message, field)->items) return false;
  bool has_default = kind_is_number(row->kind) && !kind_is_real(row->kind) && row->repetition == ONE;
  return !has_default || get_int(message, field) != row->fallback;
}

static int slot_count(const SchemaRow *schema, int type) {
  int64_t count = 0;
  for (int field = type + 1; field <= type + schema[type].number; field++)
    count = max64(count, schema[field].number + 1);
  return (int)count;
}

// ---- Dialects

// A number that no constant has stays as it is.
static void translate_constant(Message *copy, const SchemaRow *own, int field, const char *dialect) {
  int constant = schema_find(own, own[field].target, get_int(copy, field));
  if (!constant) return;
  require(copy->schema[constant].number != ABSENT_ROW, "%s has no %s %s", dialect, own[own[field].target].name,
          own[constant].name);
  if (copy->schema[constant].number != own[constant].number) put_int(copy, field, copy->schema[constant].number);
}

Message *flatbuffers_translate(Arena *arena, const Message *message, const SchemaRow *schema, const char *dialect) {
  Message *copy = message_alias(arena, message);
  copy->schema = schema;
  for (int field = message->type + 1; field <= message->type + schema[message->type].number; field++) {
    const SchemaRow *row = &schema[field];
    if (!field_present(message, field) && row->number != ABSENT_ROW) continue;
    if (row->number == ABSENT_ROW) {
      require(!flatbuffers_stores(message, field) || !field_present(message, field), "%s has no '%s' in a %s", dialect,
              message->schema[field].name, schema[message->type].name);
      clear_field(copy, field);
    } else if (row->kind == KIND_MESSAGE || row->kind == KIND_UNION) {
      clear_field(copy, field);
      for (int i = 0; i < field_count(message, field); i++)
        put_message(copy, field, flatbuffers_translate(arena, get_message_at(message, field, i), schema, dialect));
    } else if (row->target != NO_TARGET && row->repetition == ONE) {
      translate_constant(copy, message->schema, field, dialect);
    }
  }
  return copy;
}

static void renumber_constants(Message *message, const SchemaRow *own) {
  for (int field = 0; (field = next_field(message, field));) {
    if (kind_is_number(own[field].kind) && own[field].target != NO_TARGET && own[field].repetition == ONE)
      translate_constant(message, own, field, "nnferry");
  }
}

// ---- Reading

typedef struct {
  Arena *arena;
  const SchemaRow *schema; // the file's
  const SchemaRow *tree_schema;
  bool renumbers; // some constant has another number in the tree
  Slice bytes;
  int64_t visits_left; // offsets may share their targets, so a small file could unfold into a huge tree
  int64_t bytes_left;  // likewise
} Reader;

static inline const char *bytes_at(const Reader *reader, int64_t position, int64_t size) {
  require(position >= 0 && position + size <= (int64_t)reader->bytes.size,
          "the file is truncated or damaged: an offset points to byte %lld of %zu", (long long)(position + size),
          reader->bytes.size);
  return reader->bytes.data + position;
}

static inline uint32_t unsigned_at(const Reader *reader, int64_t position, int size) {
  uint32_t value = 0;
  memcpy(&value, bytes_at(reader, position, size), (size_t)size);
  return value;
}

static int64_t follow(Reader *reader, int64_t position) {
  require(reader->visits_left-- > 0, "the file is damaged: it refers to more objects than it can hold");
  return position + unsigned_at(reader, position, OFFSET_SIZE);
}

static Field view_vector(Reader *reader, int64_t vector, int item_size) {
  int64_t count = unsigned_at(reader, vector, OFFSET_SIZE);
  const char *items = bytes_at(reader, vector + OFFSET_SIZE, count * item_size);
  reader->bytes_left -= count * item_size;
  require(reader->bytes_left >= 0, "the file refers to its own contents more than %d times over", MAX_SHARING);
  return (Field){.items = items, .count = (size_t)count};
}

static Message *read_table(Reader *reader, int type, int64_t table, int depth);

// An item that is reached through the offset at `position`.
static void read_object(Reader *reader, Message *message, int field, int64_t position, int depth) {
  const SchemaRow *row = &reader->schema[field];
  int64_t object = follow(reader, position);
  if (row->kind == KIND_STRING || row->kind == KIND_BYTES) {
    Field bytes = view_vector(reader, object, 1);
    put_bytes(message, field, (Slice){bytes.items, bytes.count});
    return;
  }
  int type = row->target;
  if (row->kind == KIND_UNION) {
    type = reader->schema[schema_find(reader->schema, row->target, get_int(message, field - 1))].target;
  }
  if (type != NO_TARGET) {
    put_message(message, field, read_table(reader, type, object, depth + 1));
  } else if (get_int(message, field - 1)) {
    APPEND(reader->arena, message->unknown, (Slice){0});
  }
}

static void read_field(Reader *reader, Message *message, int field, int64_t position, int depth) {
  const SchemaRow *row = &reader->schema[field];
  if (kind_is_number(row->kind)) {
    int size = kind_size(row->kind);
    set_field(message, field,
              row->repetition == ONE ? (Field){.items = bytes_at(reader, position, size), .count = 1}
                                     : view_vector(reader, follow(reader, position), size));
  } else if (row->repetition == ONE) {
    read_object(reader, message, field, position, depth);
  } else {
    int64_t vector = follow(reader, position);
    int64_t count = (int64_t)view_vector(reader, vector, OFFSET_SIZE).count;
    flatbuffers_put_vector(message, field);
    for (int64_t i = 1; i <= count; i++) read_object(reader, message, field, vector + i * OFFSET_SIZE, depth);
  }
}

static Message *read_table(Reader *reader, int type, int64_t table, int depth) {
  require(depth <= MAX_MESSAGE_DEPTH, "tables are nested more than %d deep", MAX_MESSAGE_DEPTH);
  Message *message = message_new(reader->arena, reader->tree_schema, type);
  int64_t vtable = table - (int32_t)unsigned_at(reader, table, OFFSET_SIZE);
  int64_t entry_count = unsigned_at(reader, vtable, sizeof(uint16_t)) / sizeof(uint16_t);
  int64_t known_entries = VTABLE_HEADER_ENTRIES;
  for (int field = type + 1, last = type + reader->schema[type].number; field <= last; field++) {
    int64_t entry = VTABLE_HEADER_ENTRIES + (int64_t)reader->schema[field].number;
    if (reader->schema[field].number == ABSENT_ROW) continue;
    known_entries = max64(known_entries, entry + 1);
    uint32_t offset = entry < entry_count ? unsigned_at(reader, vtable + 2 * entry, sizeof(uint16_t)) : 0;
    if (offset) read_field(reader, message, field, table + offset, depth);
  }
  bool is_newer = entry_count > known_entries && unsigned_at(reader, vtable + 2 * (entry_count - 1), sizeof(uint16_t));
  if (is_newer) APPEND(reader->arena, message->unknown, (Slice){0});
  if (reader->renumbers) renumber_constants(message, reader->schema);
  return message;
}

static Message *read_root(Reader reader, int type) {
  reader.visits_left = min64((int64_t)reader.bytes.size / 2 + 1024, 1 << 24);
  reader.bytes_left = MAX_SHARING * (int64_t)reader.bytes.size + FREE_SHARED_BYTES;
  return read_table(&reader, type, follow(&reader, 0), 0);
}

Message *flatbuffers_read(Arena *arena, const SchemaRow *schema, int type, Slice bytes) {
  return read_root((Reader){arena, schema, schema, .bytes = bytes}, type);
}

Message *flatbuffers_read_dialect(Arena *arena, const SchemaRow *schema, const SchemaRow *dialect, bool renumbers,
                                  int type, Slice bytes) {
  return read_root((Reader){arena, dialect, schema, renumbers, bytes}, type);
}

// ---- Writing: front to back, each table before its children, whose offsets are filled in as they are placed.

typedef struct {
  const Field *field;
  size_t referrer, position;
} DeferredBytes;

typedef struct {
  Buffer head; // everything but the byte vectors
  Map vtables;
  LIST(DeferredBytes) deferred;
} Writer;

// Makes room for `size` bytes, such that the byte at `lead` into them is aligned.
static size_t reserve(Writer *writer, size_t size, size_t alignment, size_t lead) {
  buffer_extend(&writer->head, -(writer->head.size + lead) & (alignment - 1));
  buffer_extend(&writer->head, size);
  return writer->head.size - size;
}

static void store_u32(Writer *writer, size_t position, size_t value) {
  uint32_t narrow = (uint32_t)value;
  memcpy(writer->head.data + position, &narrow, sizeof narrow);
}

// Places a vector, aims the offset at `referrer` at it, and returns where its items start.
static size_t place_vector(Writer *writer, size_t referrer, const void *items, size_t count, size_t item_size) {
  size_t size = count * item_size;
  size_t vector = reserve(writer, OFFSET_SIZE + size, (size_t)max64((int64_t)item_size, OFFSET_SIZE), OFFSET_SIZE);
  store_u32(writer, referrer, vector - referrer);
  store_u32(writer, vector, count);
  if (items && size) memcpy(writer->head.data + vector + OFFSET_SIZE, items, size);
  return vector + OFFSET_SIZE;
}

static void write_table(Writer *writer, const Message *message, size_t referrer);

static void write_object(Writer *writer, const Message *message, int field, int index, size_t referrer) {
  FieldKind kind = message->schema[field].kind;
  if (kind == KIND_BYTES) {
    APPEND(writer->head.arena, writer->deferred, (DeferredBytes){message_field(message, field), referrer, 0});
  } else if (kind == KIND_STRING) {
    Slice text = get_bytes_at(message, field, index);
    place_vector(writer, referrer, text.data, text.size, 1);
    buffer_extend(&writer->head, 1);
  } else {
    write_table(writer, get_message_at(message, field, index), referrer);
  }
}

static void write_field(Writer *writer, const Message *message, int field, size_t position) {
  const SchemaRow *row = &message->schema[field];
  const Field *items = message_field(message, field);
  if (kind_is_number(row->kind) && row->repetition == ONE) {
    memcpy(writer->head.data + position, items->items, (size_t)kind_size(row->kind));
  } else if (kind_is_number(row->kind)) {
    place_vector(writer, position, items->items, items->count, (size_t)kind_size(row->kind));
  } else if (row->repetition == ONE) {
    write_object(writer, message, field, 0, position);
  } else {
    size_t first = place_vector(writer, position, NULL, items->count, OFFSET_SIZE);
    for (size_t i = 0; i < items->count; i++) write_object(writer, message, field, (int)i, first + i * OFFSET_SIZE);
  }
}

// The bytes that a field takes inside its table; 0 if it is left out.
static int inline_size(const Message *message, int field) {
  const SchemaRow *row = &message->schema[field];
  if (!flatbuffers_stores(message, field)) return 0;
  return kind_is_number(row->kind) && row->repetition == ONE ? kind_size(row->kind) : OFFSET_SIZE;
}

static size_t place_vtable(Writer *writer, const uint16_t *vtable) {
  Slice key = {(const char *)vtable, vtable[0]};
  const size_t *known = map_get(&writer->vtables, key);
  if (known) return *known;
  size_t position = reserve(writer, key.size, sizeof *vtable, 0);
  memcpy(writer->head.data + position, key.data, key.size);
  map_put(&writer->vtables, key, arena_copy(writer->head.arena, &position, sizeof position));
  return position;
}

static void write_table(Writer *writer, const Message *message, size_t referrer) {
  const SchemaRow *schema = message->schema;
  int first = message->type + 1;
  int end = first + schema[message->type].number;
  int entry_count = VTABLE_HEADER_ENTRIES + slot_count(schema, message->type);
  uint16_t *vtable = NEW_ARRAY(writer->head.arena, uint16_t, entry_count);
  uint16_t *offsets = vtable + VTABLE_HEADER_ENTRIES;

  int64_t table_size = OFFSET_SIZE;
  int64_t alignment = OFFSET_SIZE;
  for (int field = first; field < end; field++) {
    int size = inline_size(message, field);
    if (!size) continue;
    offsets[schema[field].number] = (uint16_t)round_up(table_size, size);
    table_size = offsets[schema[field].number] + size;
    alignment = max64(alignment, size);
  }
  vtable[0] = (uint16_t)((size_t)entry_count * sizeof *vtable);
  vtable[1] = (uint16_t)table_size;

  size_t vtable_position = place_vtable(writer, vtable);
  size_t table = reserve(writer, (size_t)table_size, (size_t)alignment, 0);
  store_u32(writer, referrer, table - referrer);
  store_u32(writer, table, table - vtable_position);
  for (int field = first; field < end; field++) {
    if (flatbuffers_stores(message, field)) write_field(writer, message, field, table + offsets[schema[field].number]);
  }
}

// Returns the size of the whole.
static size_t lay_out(Writer *writer, const Message *message, const char *identifier) {
  buffer_extend(&writer->head, OFFSET_SIZE);
  buffer_append(&writer->head, identifier, IDENTIFIER_SIZE);
  write_table(writer, message, 0);
  size_t end = writer->head.size;
  for (int i = 0; i < writer->deferred.count; i++) {
    DeferredBytes *bytes = &writer->deferred.at[i];
    bytes->position = (size_t)round_up((int64_t)end + OFFSET_SIZE, BYTES_ALIGNMENT) - OFFSET_SIZE;
    store_u32(writer, bytes->referrer, bytes->position - bytes->referrer);
    end = bytes->position + OFFSET_SIZE + field_bytes_size(bytes->field, 0);
  }
  return end;
}

Slice flatbuffers_encode(const Message *message, const char *identifier) {
  Writer writer = {.head = {.arena = message->arena}, .vtables = {.arena = message->arena}};
  size_t size = lay_out(&writer, message, identifier);
  return (Slice){writer.head.data, size};
}

size_t flatbuffers_size(const Message *message) {
  Arena *arena = arena_new(message->arena);
  size_t size = lay_out(&(Writer){.head = {.arena = arena}, .vtables = {.arena = arena}}, message, "none");
  arena_free(arena);
  return size;
}

void flatbuffers_write(const Message *message, const char *identifier, OutputFile *file) {
  Arena *arena = arena_new(message->arena);
  Writer writer = {.head = {.arena = arena}, .vtables = {.arena = arena}};
  size_t end = lay_out(&writer, message, identifier);
  require(end <= MAX_FLATBUFFER_SIZE, "the file would have %zu bytes, and a FlatBuffer allows 2 GB", end);

  static const char padding[BYTES_ALIGNMENT] = {0};
  Arena *scratch = arena_new(arena);
  output_write(file, writer.head.data, writer.head.size);
  for (int i = 0; i < writer.deferred.count; i++) {
    const DeferredBytes *bytes = &writer.deferred.at[i];
    uint32_t size = (uint32_t)field_bytes_size(bytes->field, 0);
    output_write(file, padding, bytes->position - output_size(file));
    output_write(file, &size, sizeof size);
    field_bytes_write(bytes->field, 0, scratch, file);
  }
  arena_free(arena);
}
