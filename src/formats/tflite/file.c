#include "formats/tflite/file.h"

#include "base/numbers.h"
#include "wire/flatbuffers_json.h"

// ---- Dialects

static const struct {
  const char *name, *identifier;
} dialects[] = {[DIALECT_TFLITE] = {"TFLite", "TFL3"}, [DIALECT_CIRCLE] = {"Circle", "CIR0"}};

static const struct {
  Dialect dialect;
  int row;
  const char *name;
  int32_t number;
} differences[] = {
#define DIFFERS(dialect, row, name, number) {dialect, row, name, number},
#define LACKS(dialect, row) {dialect, row, NULL, ABSENT_ROW},
#include "tflite_dialects.def"
};

const SchemaRow *dialect_schema(Arena *arena, Dialect dialect) {
  SchemaRow *schema = arena_copy(arena, tflite_schema, tflite_schema_size);
  for (int i = 0; i < COUNT_OF(differences); i++) {
    if (differences[i].dialect != dialect) continue;
    schema[differences[i].row].number = differences[i].number;
    if (differences[i].name) schema[differences[i].row].name = differences[i].name;
  }
  return schema;
}

static bool renumbers(Dialect dialect) {
  for (int i = 0; i < COUNT_OF(differences); i++) {
    if (differences[i].dialect == dialect && differences[i].number != ABSENT_ROW) return true;
  }
  return false;
}

Dialect dialect_of(Slice bytes) {
  return flatbuffers_has_identifier(bytes, dialects[DIALECT_CIRCLE].identifier) ? DIALECT_CIRCLE : DIALECT_TFLITE;
}

static bool is_binary_model(Slice bytes) {
  return flatbuffers_has_identifier(bytes, dialects[dialect_of(bytes)].identifier);
}

bool is_json_model(Slice bytes) {
  return !is_binary_model(bytes) && flatbuffers_json_probe(tflite_schema, TFL_MODEL, bytes);
}

// ---- Bytes after the FlatBuffer, which is how a file gets past 2 GB

typedef struct {
  int table, bytes, offset, size;
} LargeField;

static const LargeField large_fields[] = {
    {TFL_BUFFER, TFL_BUFFER__DATA, TFL_BUFFER__OFFSET, TFL_BUFFER__SIZE},
    {TFL_OPERATOR, TFL_OPERATOR__CUSTOM_OPTIONS, TFL_OPERATOR__LARGE_CUSTOM_OPTIONS_OFFSET,
     TFL_OPERATOR__LARGE_CUSTOM_OPTIONS_SIZE},
};

enum { NO_OFFSET = 1, BUFFER_ALIGNMENT = 64 }; // writers leave an offset of 1 where there are no bytes

static const LargeField *large_field_of(const Message *table) {
  return &large_fields[table->type == large_fields[1].table];
}

static void visit_large_tables(const Message *file, void (*visit)(Message *table, void *context), void *context) {
  for (int i = 0; i < field_count(file, TFL_MODEL__BUFFERS); i++)
    visit(get_message_at(file, TFL_MODEL__BUFFERS, i), context);
  for (int i = 0; i < field_count(file, TFL_MODEL__SUBGRAPHS); i++) {
    const Message *subgraph = get_message_at(file, TFL_MODEL__SUBGRAPHS, i);
    for (int j = 0; j < field_count(subgraph, TFL_SUB_GRAPH__OPERATORS); j++)
      visit(get_message_at(subgraph, TFL_SUB_GRAPH__OPERATORS, j), context);
  }
}

static Slice part_of(Slice whole, int64_t offset, int64_t size, const char *what) {
  require((uint64_t)offset <= whole.size && (uint64_t)size <= whole.size - (uint64_t)offset,
          "%s is truncated: a buffer of %llu bytes at %llu lies past its end", what, (unsigned long long)size,
          (unsigned long long)offset);
  return (Slice){whole.data + offset, (size_t)size};
}

static void bring_in(Message *table, void *bytes) {
  const LargeField *fields = large_field_of(table);
  int64_t offset = get_int(table, fields->offset);
  if ((uint64_t)offset > NO_OFFSET)
    put_bytes(table, fields->bytes, part_of(*(Slice *)bytes, offset, get_int(table, fields->size), "the file"));
  clear_field(table, fields->offset);
  clear_field(table, fields->size);
}

typedef struct {
  Message *table;
  Field bytes;
} MovedBytes;

typedef LIST(MovedBytes) Tail;

static void move_out(Message *table, void *context) {
  Tail *tail = context;
  const LargeField *fields = large_field_of(table);
  const Field *bytes = message_field(table, fields->bytes);
  if (!bytes->count || !field_bytes_size(bytes, 0)) return;
  APPEND(table->arena, *tail, (MovedBytes){table, *bytes});
  put_int(table, fields->offset, NO_OFFSET); // for now, so that the table has its final size
  put_int(table, fields->size, (int64_t)field_bytes_size(bytes, 0));
  clear_field(table, fields->bytes);
}

static void write_with_tail(Message *file, const char *identifier, OutputFile *output) {
  static const char padding[BUFFER_ALIGNMENT];
  Tail tail = {0};
  visit_large_tables(file, move_out, &tail);
  int64_t end = (int64_t)flatbuffers_size(file);
  for (const MovedBytes *moved = tail.at; moved < tail.at + tail.count; moved++) {
    end = round_up(end, BUFFER_ALIGNMENT);
    put_int(moved->table, large_field_of(moved->table)->offset, end);
    end += (int64_t)field_bytes_size(&moved->bytes, 0);
  }
  flatbuffers_write(file, identifier, output);
  Arena *scratch = arena_new(file->arena);
  for (const MovedBytes *moved = tail.at; moved < tail.at + tail.count; moved++) {
    output_write(output, padding, -output_size(output) % BUFFER_ALIGNMENT);
    field_bytes_write(&moved->bytes, 0, scratch, output);
  }
}

// ---- Loading and saving

const Message *tflite_parse(Arena *arena, const Source *source) {
  if (is_json_model(source->bytes))
    return flatbuffers_json_read(arena, tflite_schema, dialect_schema(arena, DIALECT_CIRCLE), TFL_MODEL, source->bytes);
  return flatbuffers_read(arena, dialect_schema(arena, dialect_of(source->bytes)), TFL_MODEL, source->bytes);
}

static void refuse_offset(Message *table, void *context) {
  require((uint64_t)get_int(table, large_field_of(table)->offset) <= NO_OFFSET,
          "its weights are given as offsets into a binary file, and the JSON does not have them; convert that file");
}

Message *tflite_load(Arena *arena, const Source *source) {
  Slice bytes = source->bytes;
  bool is_json = is_json_model(bytes);
  Message *file = is_json ? flatbuffers_translate(arena, tflite_parse(arena, source), tflite_schema, "nnferry")
                          : flatbuffers_read_dialect(arena, tflite_schema, dialect_schema(arena, dialect_of(bytes)),
                                                     renumbers(dialect_of(bytes)), TFL_MODEL, bytes);
  visit_large_tables(file, is_json ? refuse_offset : bring_in, &bytes);
  return file;
}

void tflite_save(const Message *file, Dialect dialect, const WriteOptions *options, OutputFile *output) {
  Arena *arena = file->arena;
  Message *own = flatbuffers_translate(arena, file, dialect_schema(arena, dialect), dialects[dialect].name);
  if (options->form == FORM_JSON) {
    flatbuffers_json_write(own, output);
  } else if (flatbuffers_size(own) <= MAX_FLATBUFFER_SIZE) {
    flatbuffers_write(own, dialects[dialect].identifier, output);
  } else {
    write_with_tail(own, dialects[dialect].identifier, output);
  }
}

// ---- Buffers, tensors and operator codes

static const Message *item_at(const Message *message, int field, int64_t index) {
  return get_message_at(message, field, (int)min64(index, INT32_MAX));
}

Slice buffer_bytes(const Message *file, int64_t index) {
  bool is_absent = index == 0 && !field_present(file, TFL_MODEL__BUFFERS);
  return get_bytes(is_absent ? NULL : item_at(file, TFL_MODEL__BUFFERS, index), TFL_BUFFER__DATA);
}

int add_buffer(Message *file, Slice bytes) {
  put_bytes(put_new_message(file, TFL_MODEL__BUFFERS), TFL_BUFFER__DATA, bytes);
  return field_count(file, TFL_MODEL__BUFFERS) - 1;
}

static const Message *find_external_buffer(const Message *file, int64_t id) {
  for (int i = 0; i < field_count(file, TFL_MODEL__EXTERNAL_BUFFERS); i++) {
    const Message *buffer = get_message_at(file, TFL_MODEL__EXTERNAL_BUFFERS, i);
    if (get_int(buffer, TFL_EXTERNAL_BUFFER__ID) == id) return buffer;
  }
  fail("there is no external buffer %lld", (long long)id);
}

Slice stored_bytes(Arena *arena, const Source *source, const Message *file, const Message *tensor) {
  int64_t id = get_int(tensor, TFL_TENSOR__EXTERNAL_BUFFER);
  if (!id) return buffer_bytes(file, get_int(tensor, TFL_TENSOR__BUFFER));

  const Message *buffer = find_external_buffer(file, id);
  const char *packing = get_text(arena, buffer, TFL_EXTERNAL_BUFFER__PACKING);
  require(!*packing || text_equals(packing, "unpacked"), "its weights are packed as '%s', for one accelerator",
          packing);
  const Message *group = item_at(file, TFL_MODEL__EXTERNAL_BUFFER_GROUPS, get_int(buffer, TFL_EXTERNAL_BUFFER__GROUP));
  const char *name = get_text(arena, group, TFL_EXTERNAL_BUFFER_GROUP__NAME);
  return part_of(side_file(source, name), get_int(buffer, TFL_EXTERNAL_BUFFER__OFFSET),
                 get_int(buffer, TFL_EXTERNAL_BUFFER__LENGTH), format_text(arena, "'%s'", name));
}

const char *name_of_tensor(Arena *arena, const Message *subgraph, int tensor) {
  const char *name = get_text(arena, get_message_at(subgraph, TFL_SUB_GRAPH__TENSORS, tensor), TFL_TENSOR__NAME);
  return *name ? name : format_text(arena, "tensor_%d", tensor);
}

const Message *operator_code(const Message *file, const Message *op) {
  return item_at(file, TFL_MODEL__OPERATOR_CODES, get_int(op, TFL_OPERATOR__OPCODE_INDEX));
}

// Old files have only the byte, which stops at 127. Circle's own codes are negative.
int builtin_of(const Message *code) {
  int64_t byte = get_int(code, TFL_OPERATOR_CODE__DEPRECATED_BUILTIN_CODE);
  int64_t word = get_int(code, TFL_OPERATOR_CODE__BUILTIN_CODE);
  return (int)(byte < 0 || word < 0 ? min64(byte, word) : max64(byte, word));
}

const char *builtin_name(Arena *arena, const Message *code) {
  if (builtin_of(code) == BUILTIN(CUSTOM)) return get_text(arena, code, TFL_OPERATOR_CODE__CUSTOM_CODE);
  const char *name = schema_constant_name(tflite_schema, TFL_BUILTIN_OPERATOR, builtin_of(code));
  return name ? name : format_text(arena, "builtin %d", builtin_of(code));
}
