#include "wire/protobuf.h"

typedef enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_DELIMITED = 2, WIRE_FIXED32 = 5 } WireType;

enum { MAX_VARINT_SIZE = 10, WIRE_TYPE_BITS = 3 };

static WireType wire_type_of(FieldKind kind) {
  if (kind == KIND_FLOAT || kind == KIND_FIXED32) return WIRE_FIXED32;
  if (kind == KIND_DOUBLE || kind == KIND_FIXED64) return WIRE_FIXED64;
  return kind_is_number(kind) ? WIRE_VARINT : WIRE_DELIMITED;
}

// ---- Reading

typedef struct {
  uint64_t number;
  WireType wire_type;
  uint64_t varint;
  Slice bytes; // for every other wire type
} Record;

static inline bool take_number(Slice *rest, uint64_t *value) {
  if (!rest->size || (uint8_t)*rest->data >= 0x80) return take_varint(rest, value);
  *value = (uint8_t)*rest->data++;
  rest->size--;
  return true;
}

bool take_varint(Slice *rest, uint64_t *value) {
  *value = 0;
  for (size_t i = 0; i < rest->size && i < MAX_VARINT_SIZE; i++) {
    uint8_t byte = (uint8_t)rest->data[i];
    *value |= (uint64_t)(byte & 0x7F) << (7 * i);
    if (byte < 0x80) {
      *rest = (Slice){rest->data + i + 1, rest->size - i - 1};
      return true;
    }
  }
  return false;
}

bool take_slice(Slice *rest, uint64_t size, Slice *bytes) {
  if (size > rest->size) return false;
  *bytes = (Slice){rest->data, size};
  *rest = (Slice){rest->data + size, rest->size - size};
  return true;
}

static inline bool take_record(Slice *rest, Record *record) {
  uint64_t tag = 0;
  bool has_tag = take_number(rest, &tag);
  *record = (Record){.number = tag >> WIRE_TYPE_BITS, .wire_type = (WireType)(tag & 7)};
  if (!has_tag || record->number == 0) return false;
  switch (record->wire_type) {
  case WIRE_VARINT: return take_number(rest, &record->varint);
  case WIRE_FIXED64: return take_slice(rest, sizeof(double), &record->bytes);
  case WIRE_FIXED32: return take_slice(rest, sizeof(float), &record->bytes);
  case WIRE_DELIMITED: return take_number(rest, &record->varint) && take_slice(rest, record->varint, &record->bytes);
  default: return false;
  }
}

static bool record_fits(const Record *record, const SchemaRow *row) {
  return record->wire_type == wire_type_of(row->kind) ||
         (record->wire_type == WIRE_DELIMITED && row->repetition != ONE);
}

static void put_varint(Message *message, int field, uint64_t value) {
  bool is_zigzag = message->schema[field].kind == KIND_SINT64;
  put_int(message, field, (int64_t)(is_zigzag ? (value >> 1) ^ -(value & 1) : value));
}

static void read_packed(Message *message, int field, Slice bytes) {
  const SchemaRow *row = &message->schema[field];
  if (wire_type_of(row->kind) == WIRE_VARINT) {
    for (uint64_t value = 0; bytes.size; put_varint(message, field, value)) {
      require(take_varint(&bytes, &value), "the file is damaged: '%s' ends inside a number", row->name);
    }
    return;
  }
  size_t size = (size_t)kind_size(row->kind);
  require(bytes.size % size == 0, "the file is damaged: '%s' ends inside a number", row->name);
  if (!field_present(message, field)) {
    set_field(message, field, (Field){.items = bytes.data, .count = bytes.size / size});
    return;
  }
  for (size_t done = 0; done < bytes.size; done += size) put_raw_number(message, field, bytes.data + done);
}

static void read_into(Message *message, Slice bytes, int depth);

static void read_field(Message *message, int field, const Record *record, int depth) {
  const SchemaRow *row = &message->schema[field];
  if (row->kind == KIND_MESSAGE) {
    bool merges = row->repetition == ONE && field_present(message, field);
    read_into(merges ? get_message(message, field) : put_new_message(message, field), record->bytes, depth + 1);
  } else if (!kind_is_number(row->kind)) {
    put_bytes(message, field, record->bytes);
  } else if (record->wire_type == WIRE_DELIMITED) {
    read_packed(message, field, record->bytes);
  } else if (record->wire_type == WIRE_VARINT) {
    put_varint(message, field, record->varint);
  } else {
    put_raw_number(message, field, record->bytes.data);
  }
}

static void read_into(Message *message, Slice bytes, int depth) {
  const SchemaRow *schema = message->schema;
  require(depth <= MAX_MESSAGE_DEPTH, "messages are nested more than %d deep", MAX_MESSAGE_DEPTH);
  for (int field = 0; bytes.size;) {
    const char *start = bytes.data;
    Record record;
    require(take_record(&bytes, &record), "the file is %s: a field of a %s runs past its end",
            depth ? "damaged" : "truncated", schema[message->type].name);
    bool repeats = field && (uint64_t)schema[field].number == record.number;
    if (!repeats) field = schema_find(schema, message->type, (int64_t)record.number);
    if (field && record_fits(&record, &schema[field])) {
      read_field(message, field, &record, depth);
    } else {
      APPEND(message->arena, message->unknown, (Slice){start, (size_t)(bytes.data - start)});
    }
  }
}

Message *protobuf_read(Arena *arena, const SchemaRow *schema, int type, Slice bytes) {
  Message *message = message_new(arena, schema, type);
  read_into(message, bytes, 0);
  return message;
}

int protobuf_probe(const SchemaRow *schema, int type, Slice bytes) {
  enum { ENOUGH = 8 };
  int known = 0;
  for (bool is_whole = true; is_whole && bytes.size && known < ENOUGH; known++) {
    Record record;
    is_whole = take_record(&bytes, &record);
    int field = schema_find(schema, type, (int64_t)record.number);
    if (!field) break;
    if (!record_fits(&record, &schema[field])) return 0;
  }
  return known;
}

Slice protobuf_peek(Slice bytes, int number) {
  for (bool is_whole = true; is_whole && bytes.size;) {
    Record record;
    is_whole = take_record(&bytes, &record);
    if (record.number == (uint64_t)number && record.wire_type == WIRE_DELIMITED) return is_whole ? record.bytes : bytes;
  }
  return (Slice){"", 0};
}

// ---- Writing: one walk serves twice, first without a destination to measure each message.

typedef struct {
  OutputFile *file;
  Buffer *buffer;
  Arena *scratch; // NULL while measuring
} Writer;

static size_t write_bytes(const Writer *writer, const void *data, size_t size) {
  if (writer->file) output_write(writer->file, data, size);
  if (writer->buffer) buffer_append(writer->buffer, data, size);
  return size;
}

static size_t write_varint(const Writer *writer, uint64_t value) {
  uint8_t bytes[MAX_VARINT_SIZE];
  size_t size = 0;
  for (; value >= 0x80; value >>= 7) bytes[size++] = (uint8_t)(value | 0x80);
  bytes[size++] = (uint8_t)value;
  return write_bytes(writer, bytes, size);
}

static size_t write_tag(const Writer *writer, const SchemaRow *row, WireType wire_type) {
  return write_varint(writer, (uint64_t)row->number << WIRE_TYPE_BITS | wire_type);
}

static size_t write_message(const Writer *writer, Message *message);

static size_t write_item(const Writer *writer, const Message *message, int field, int index) {
  FieldKind kind = message->schema[field].kind;
  const Field *items = message_field(message, field);
  if (wire_type_of(kind) == WIRE_VARINT) {
    uint64_t value = (uint64_t)get_int_at(message, field, index);
    return write_varint(writer, kind == KIND_SINT64 ? (value << 1) ^ -(value >> 63) : value);
  }
  if (kind_is_number(kind)) {
    size_t size = (size_t)kind_size(kind);
    return write_bytes(writer, (const char *)items->items + (size_t)index * size, size);
  }

  if (kind == KIND_MESSAGE) {
    Message *child = get_message_at(message, field, index);
    if (!writer->scratch) child->encoded_size = write_message(writer, child);
    size_t prefix = write_varint(writer, child->encoded_size);
    if (writer->scratch) write_message(writer, child);
    return prefix + child->encoded_size;
  }
  size_t size = field_bytes_size(items, (size_t)index);
  size_t prefix = write_varint(writer, size);
  if (writer->file) field_bytes_write(items, (size_t)index, writer->scratch, writer->file);
  if (writer->buffer) write_bytes(writer, field_bytes(items, (size_t)index, writer->scratch).data, size);
  return prefix + size;
}

// They lie in memory as they do in the file.
static size_t write_packed_reals(const Writer *writer, const Message *message, int field) {
  const SchemaRow *row = &message->schema[field];
  const Field *items = message_field(message, field);
  size_t size = items->payload ? items->payload->size : items->count * (size_t)kind_size(row->kind);
  size_t prefix = write_tag(writer, row, WIRE_DELIMITED);
  prefix += write_varint(writer, size);
  if (!items->payload) return prefix + write_bytes(writer, items->items, size);
  if (writer->file) field_bytes_write(items, 0, writer->scratch, writer->file);
  return prefix + size;
}

static size_t write_field(const Writer *writer, const Message *message, int field) {
  const SchemaRow *row = &message->schema[field];
  int count = field_count(message, field);
  if (row->repetition == PACKED && count && kind_is_real(row->kind)) return write_packed_reals(writer, message, field);
  size_t size = 0;
  if (row->repetition == PACKED && count) {
    size_t body = 0;
    for (int i = 0; i < count; i++) body += write_item(&(Writer){0}, message, field, i);
    size += write_tag(writer, row, WIRE_DELIMITED);
    size += write_varint(writer, body);
  }
  for (int i = 0; i < count; i++) {
    if (row->repetition != PACKED) size += write_tag(writer, row, wire_type_of(row->kind));
    size += write_item(writer, message, field, i);
  }
  return size;
}

static size_t write_message(const Writer *writer, Message *message) {
  size_t size = 0;
  for (int field = 0; (field = next_field(message, field));) size += write_field(writer, message, field);
  for (int i = 0; i < message->unknown.count; i++) {
    size += write_bytes(writer, message->unknown.at[i].data, message->unknown.at[i].size);
  }
  return size;
}

size_t protobuf_size(Message *message) { return write_message(&(Writer){0}, message); }

void protobuf_write(Message *message, OutputFile *file) {
  size_t size = protobuf_size(message);
  require(size <= MAX_PROTOBUF_SIZE, "the file would have %zu bytes, and protobuf allows 2 GB", size);
  Writer writer = {file, .scratch = arena_new(message->arena)};
  write_message(&writer, message);
  arena_free(writer.scratch);
}

Slice protobuf_encode(Arena *arena, Message *message) {
  Buffer buffer = {.arena = arena};
  protobuf_size(message);
  write_message(&(Writer){.buffer = &buffer, .scratch = arena}, message);
  return (Slice){buffer_text(&buffer), buffer.size};
}

void append_varint(Buffer *buffer, uint64_t value) { write_varint(&(Writer){.buffer = buffer}, value); }
