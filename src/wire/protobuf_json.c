// Names are in lowerCamelCase, 64-bit integers are strings, and bytes are in base64.
#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "wire/json.h"
#include "wire/protobuf_text.h"
#include "wire/spelling.h"

enum { MAX_NAME_SIZE = 128, BASE64_BITS = 6 };

static const char base64_digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static const char *camel_case(const char *name, char room[MAX_NAME_SIZE]) {
  size_t size = 0;
  for (size_t i = 0; name[i] && size + 1 < MAX_NAME_SIZE; i++) {
    bool starts_word = i && name[i - 1] == '_' && name[i] >= 'a' && name[i] <= 'z';
    if (name[i] != '_') room[size++] = (char)(starts_word ? name[i] - 'a' + 'A' : name[i]);
  }
  room[size] = 0;
  return room;
}

// ---- Reading

// By either spelling; 0 if there is none.
static int find_field(const SchemaRow *schema, int type, Slice name) {
  char room[MAX_NAME_SIZE];
  for (int field = type + 1; field <= type + schema[type].number; field++) {
    if (slice_is(name, schema[field].name) || slice_is(name, camel_case(schema[field].name, room))) return field;
  }
  return 0;
}

// The alphabet for URLs counts too, and padding is optional.
static Slice decode_base64(Arena *arena, Slice text, const char *name) {
  uint8_t values[UCHAR_MAX + 1] = {['-'] = 63, ['_'] = 64}; // one more than each digit's
  for (int i = 0; base64_digits[i]; i++) values[(uint8_t)base64_digits[i]] = (uint8_t)(i + 1);
  while (text.size && text.data[text.size - 1] == '=') text.size--;
  require(text.size % 4 != 1, "'%s' is not in base64", name);
  char *bytes = arena_buffer(arena, text.size / 4 * 3 + 2);
  size_t size = 0;
  uint32_t bits = 0;
  for (size_t i = 0, bit_count = 0; i < text.size; i++) {
    uint32_t value = values[(uint8_t)text.data[i]];
    require(value, "'%s' is not in base64", name);
    bits = bits << BASE64_BITS | (value - 1);
    bit_count += BASE64_BITS;
    if (bit_count < CHAR_BIT) continue;
    bit_count -= CHAR_BIT;
    bytes[size++] = (char)(bits >> bit_count);
  }
  return (Slice){bytes, size};
}

// JSON does not tell 3.0 from 3.
static bool put_json_number(Message *message, int field, json_object *item) {
  double real = json_object_is_type(item, json_type_double) ? json_object_get_double(item) : NAN;
  bool is_whole = !kind_is_real(message->schema[field].kind) && real == trunc(real);
  if (is_whole) return put_spelled_number(message, field, slice_of_text(format_text(message->arena, "%.0f", real)));
  bool is_string = json_object_is_type(item, json_type_string);
  return item && put_spelled_number(message, field,
                                    is_string ? slice_of_text(json_object_get_string(item))
                                              : json_spelled(item, JSON_C_TO_STRING_PLAIN));
}

static void read_object(Message *message, json_object *object, int depth);

static void read_item(Message *message, int field, json_object *item, int depth) {
  const SchemaRow *row = &message->schema[field];
  if (row->kind == KIND_MESSAGE) {
    require(json_object_is_type(item, json_type_object), "'%s' should be an object", row->name);
    read_object(put_new_message(message, field), item, depth + 1);
  } else if (kind_is_number(row->kind)) {
    require(put_json_number(message, field, item), "%.80s is not a value that '%s' can have",
            json_object_to_json_string(item), row->name);
  } else {
    require(json_object_is_type(item, json_type_string), "'%s' should be a string", row->name);
    Slice text = {json_object_get_string(item), (size_t)json_object_get_string_len(item)};
    put_bytes(message, field,
              row->kind == KIND_BYTES ? decode_base64(message->arena, text, row->name)
                                      : (Slice){slice_to_text(message->arena, text), text.size});
  }
}

// A map is an object, whose names spell the keys.
static void read_map(Message *message, int field, json_object *object, int depth) {
  require(json_object_is_type(object, json_type_object), "'%s' should be an object", message->schema[field].name);
  struct json_object_iterator end = json_object_iter_end(object);
  for (struct json_object_iterator at = json_object_iter_begin(object); !json_object_iter_equal(&at, &end);
       json_object_iter_next(&at)) {
    Message *entry = put_new_message(message, field);
    int key = entry->type + 1;
    Slice name = slice_of_text(format_text(message->arena, "%s", json_object_iter_peek_name(&at)));
    if (kind_is_number(entry->schema[key].kind)) {
      require(put_spelled_number(entry, key, name), "'%.80s' is not a key of '%s'", name.data,
              message->schema[field].name);
    } else {
      put_bytes(entry, key, name);
    }
    read_item(entry, key + 1, json_object_iter_peek_value(&at), depth + 1);
  }
}

static void read_member(Message *message, const char *name, json_object *value, int depth) {
  const SchemaRow *schema = message->schema;
  int field = find_field(schema, message->type, slice_of_text(name));
  require(field, "'%.80s' is not a field of %s", name, schema[message->type].name);
  require(!field_present(message, field), "'%s' is given twice", schema[field].name);
  if (!value) return; // null
  if (schema[field].repetition == KEYED) {
    read_map(message, field, value, depth);
    return;
  }
  if (schema[field].repetition == ONE) {
    read_item(message, field, value, depth);
    return;
  }
  require(json_object_is_type(value, json_type_array), "'%s' should be a list", name);
  for (size_t i = 0; i < json_object_array_length(value); i++)
    read_item(message, field, json_object_array_get_idx(value, i), depth);
}

static void read_object(Message *message, json_object *object, int depth) {
  require(depth <= MAX_MESSAGE_DEPTH, "messages are nested more than %d deep", MAX_MESSAGE_DEPTH);
  struct json_object_iterator end = json_object_iter_end(object);
  for (struct json_object_iterator at = json_object_iter_begin(object); !json_object_iter_equal(&at, &end);
       json_object_iter_next(&at)) {
    read_member(message, json_object_iter_peek_name(&at), json_object_iter_peek_value(&at), depth);
  }
}

Message *protobuf_json_read(Arena *arena, const SchemaRow *schema, int type, Slice text) {
  Message *message = message_new(arena, schema, type);
  Arena *scratch = enter_utf8(arena);
  read_object(message, json_read_object(scratch, text), 0);
  arena_free(scratch);
  return message;
}

static Slice after(Slice text, const char *mark) {
  const char *found = memmem(text.data, text.size, mark, strlen(mark));
  size_t skipped = found ? (size_t)(found - text.data) + strlen(mark) : text.size;
  return (Slice){text.data + skipped, text.size - skipped};
}

static Slice skip_blanks_and_comments(Slice text) {
  while (text.size) {
    if (slice_starts_with(text, "//") || slice_starts_with(text, "/*")) {
      text = after(text, text.data[1] == '/' ? "\n" : "*/");
    } else if (isspace((unsigned char)text.data[0])) {
      text = (Slice){text.data + 1, text.size - 1};
    } else {
      break;
    }
  }
  return text;
}

bool protobuf_json_probe(const SchemaRow *schema, int type, Slice text) {
  text = skip_blanks_and_comments(without_byte_order_mark(text));
  if (!slice_starts_with(text, "{")) return false;
  text = skip_blanks_and_comments(after(text, "{"));
  if (!slice_starts_with(text, "\"")) return false;
  text = after(text, "\"");
  const char *end = memchr(text.data, '"', text.size);
  return end && find_field(schema, type, (Slice){text.data, (size_t)(end - text.data)});
}

// ---- Writing. It streams, since a tree of json-c's would hold every weight at once.

static void write_base64(OutputFile *file, Slice bytes) {
  char chunk[1024];
  size_t size = 0;
  output_text(file, "\"");
  for (size_t done = 0; done < bytes.size; done += 3) {
    size_t left = bytes.size - done;
    uint32_t bits = 0;
    for (size_t i = 0; i < 3; i++) bits = bits << CHAR_BIT | (i < left ? (uint8_t)bytes.data[done + i] : 0U);
    for (size_t i = 0; i < 4; i++)
      chunk[size++] = (char)(i <= left ? base64_digits[bits >> BASE64_BITS * (3 - i) & 63] : '=');
    if (size < sizeof chunk && left > 3) continue;
    output_write(file, chunk, size);
    size = 0;
  }
  output_text(file, "\"");
}

static bool is_utf8(Arena *scratch, Slice text) {
  Buffer rewritten = {.arena = scratch};
  for (Slice rest = text; rest.size;) append_character(&rewritten, take_character(&rest));
  return slice_equals(text, (Slice){rewritten.data, rewritten.size});
}

static void write_string(OutputFile *file, Arena *scratch, Slice text, const char *name) {
  require(text.size < INT_MAX && is_utf8(scratch, text), "a '%s' is not in UTF-8, which JSON needs", name);
  json_object *string = json_object_new_string_len(text.size ? text.data : "", (int)text.size);
  json_free_with(scratch, string);
  output_text(file, json_spelled(string, JSON_C_TO_STRING_PLAIN).data);
}

static void write_number(OutputFile *file, const Message *message, int field, int index) {
  const SchemaRow *row = &message->schema[field];
  char room[MAX_NUMBER_TEXT];
  const char *text = spell_number(message, field, index, room);
  double real = kind_is_real(row->kind) ? get_real_at(message, field, index) : 0;
  if (isnan(real)) text = "NaN";
  if (isinf(real)) text = real < 0 ? "-Infinity" : "Infinity";
  bool is_name = row->target && text != room;
  const char *quote = !isfinite(real) || is_name || (!kind_is_real(row->kind) && kind_size(row->kind) == 8) ? "\"" : "";
  output_text(file, quote);
  output_text(file, text);
  output_text(file, quote);
}

static void write_object(OutputFile *file, Arena *scratch, const Message *message, int depth);

static void write_item(OutputFile *file, Arena *scratch, const Message *message, int field, int index, int depth) {
  const SchemaRow *row = &message->schema[field];
  if (row->kind == KIND_MESSAGE) {
    write_object(file, scratch, get_message_at(message, field, index), depth);
  } else if (kind_is_number(row->kind)) {
    write_number(file, message, field, index);
  } else {
    Slice bytes = field_bytes(message_field(message, field), (size_t)index, scratch);
    if (row->kind == KIND_BYTES) write_base64(file, bytes);
    if (row->kind == KIND_STRING) write_string(file, scratch, bytes, row->name);
    arena_clear(scratch);
  }
}

// An entry may leave out a key or a value that is zero or empty.
static void write_entry(OutputFile *file, Arena *scratch, const Message *original, int depth) {
  Arena *own = arena_new(original->arena);
  Message *entry = message_alias(own, original);
  int key = entry->type + 1;
  for (int field = key; field <= key + 1; field++) {
    FieldKind kind = entry->schema[field].kind;
    if (field_present(entry, field)) continue;
    if (kind == KIND_MESSAGE) put_new_message(entry, field);
    if (kind_is_number(kind)) put_int(entry, field, 0);
    if (kind == KIND_STRING || kind == KIND_BYTES) put_text(entry, field, "");
  }
  char room[MAX_NUMBER_TEXT];
  bool has_number = kind_is_number(entry->schema[key].kind);
  write_string(file, scratch, has_number ? slice_of_text(spell_number(entry, key, 0, room)) : get_bytes(entry, key),
               "key");
  output_text(file, ": ");
  write_item(file, scratch, entry, key + 1, 0, depth);
  arena_free(own);
}

static void write_member(OutputFile *file, Arena *scratch, const Message *message, int field, int depth) {
  static const char *const brackets[][2] = {
      [ONE] = {"", ""}, [REPEATED] = {"[", "]"}, [PACKED] = {"[", "]"}, [KEYED] = {"{", "}"}};
  const SchemaRow *row = &message->schema[field];
  char room[MAX_NAME_SIZE];
  output_indent(file, depth);
  output_text(file, "\"");
  output_text(file, camel_case(row->name, room));
  output_text(file, "\": ");
  output_text(file, brackets[row->repetition][0]);
  for (int i = 0; i < field_count(message, field); i++) {
    if (i) output_text(file, ", ");
    if (row->repetition == KEYED) {
      write_entry(file, scratch, get_message_at(message, field, i), depth);
    } else {
      write_item(file, scratch, message, field, i, depth);
    }
  }
  output_text(file, brackets[row->repetition][1]);
}

static void write_object(OutputFile *file, Arena *scratch, const Message *message, int depth) {
  bool is_empty = true;
  output_text(file, "{");
  for (int field = message->type + 1; field <= message->type + message->schema[message->type].number; field++) {
    if (!field_present(message, field)) continue;
    output_text(file, is_empty ? "\n" : ",\n");
    write_member(file, scratch, message, field, depth + 1);
    is_empty = false;
  }
  if (!is_empty) output_text(file, "\n");
  output_indent(file, is_empty ? 0 : depth);
  output_text(file, "}");
}

void protobuf_json_write(Message *message, OutputFile *file) {
  Arena *locale = enter_utf8(message->arena);
  write_object(file, arena_new(locale), message, 0);
  output_text(file, "\n");
  arena_free(locale);
}
