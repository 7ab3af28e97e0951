// flatc's own output is not JSON, since it leaves names unquoted, and a weight is a list of millions of numbers. So
// both directions stream, without a JSON library.
#include "wire/flatbuffers_json.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "wire/flatbuffers.h"
#include "wire/spelling.h"

// ---- Tokens

typedef struct {
  Arena *arena;
  const SchemaRow *synonyms;
  Slice text;
  size_t at;
} Parser;

#define expect(parser, condition, format, ...) require(condition, "line %ld: " format, line_number(parser), __VA_ARGS__)

static long line_number(const Parser *parser) {
  long line = 1;
  for (size_t i = 0; i < parser->at; i++) line += parser->text.data[i] == '\n';
  return line;
}

static Slice rest_of(const Parser *parser) {
  return (Slice){parser->text.data + parser->at, parser->text.size - parser->at};
}

static void skip_past(Parser *parser, const char *mark) {
  Slice rest = rest_of(parser);
  const char *found = memmem(rest.data, rest.size, mark, strlen(mark));
  parser->at += found ? (size_t)(found - rest.data) + strlen(mark) : rest.size;
}

// The next character that is neither blank nor in a comment; 0 at the end.
static char peek(Parser *parser) {
  while (parser->at < parser->text.size) {
    char next = parser->text.data[parser->at];
    if (isspace((unsigned char)next)) {
      parser->at++;
    } else if (next == '/' && slice_starts_with(rest_of(parser), "//")) {
      skip_past(parser, "\n");
    } else if (next == '/' && slice_starts_with(rest_of(parser), "/*")) {
      skip_past(parser, "*/");
    } else {
      return next;
    }
  }
  return 0;
}

static bool skip(Parser *parser, char mark) {
  bool is_there = peek(parser) == mark;
  parser->at += is_there;
  return is_there;
}

static void take_mark(Parser *parser, char mark) {
  expect(parser, peek(parser), "the file is truncated where '%c' should follow", mark);
  expect(parser, skip(parser, mark), "'%c' is missing", mark);
}

// Whether another item follows in a list or an object. A comma may follow the last.
static bool has_item(Parser *parser, char closing, bool is_first) {
  if ((is_first || skip(parser, ',')) && peek(parser) && peek(parser) != closing) return true;
  take_mark(parser, closing);
  return false;
}

static Slice take_word(Parser *parser) {
  peek(parser);
  Slice rest = rest_of(parser);
  size_t size = 0;
  while (size < rest.size &&
         (isalnum((unsigned char)rest.data[size]) || (rest.data[size] && strchr("_+-.", rest.data[size]))))
    size++;
  parser->at += size;
  return (Slice){rest.data, size};
}

static char take_quoted_character(Parser *parser) {
  expect(parser, parser->at < parser->text.size, "the file is truncated inside %s", "a string");
  return parser->text.data[parser->at++];
}

static uint32_t take_hex(Parser *parser, int count) {
  char digits[5] = {0};
  for (int i = 0; i < count; i++) {
    digits[i] = take_quoted_character(parser);
    expect(parser, isxdigit((unsigned char)digits[i]), "an escape should have %d hexadecimal digits", count);
  }
  return (uint32_t)strtoul(digits, NULL, 16);
}

static uint32_t take_code_point(Parser *parser) {
  enum { HIGH_SURROGATE = 0xD800, LOW_SURROGATE = 0xDC00, SURROGATE_BITS = 10, FIRST_PAIRED = 0x10000 };
  uint32_t code = take_hex(parser, 4);
  if (code < HIGH_SURROGATE || code >= LOW_SURROGATE || !slice_starts_with(rest_of(parser), "\\u")) return code;
  parser->at += 2;
  return FIRST_PAIRED + ((code - HIGH_SURROGATE) << SURROGATE_BITS) + take_hex(parser, 4) - LOW_SURROGATE;
}

static void take_escape(Parser *parser, Buffer *text) {
  static const char letters[] = "bfnrt\"'\\/";
  static const char meanings[] = "\b\f\n\r\t\"'\\/";
  char letter = take_quoted_character(parser);
  if (letter == 'u') {
    append_character(text, take_code_point(parser));
  } else if (letter == 'x') {
    *buffer_extend(text, 1) = (char)take_hex(parser, 2);
  } else {
    const char *found = memchr(letters, letter, sizeof letters - 1);
    expect(parser, found, "a string has an unknown escape, of character %d", letter);
    buffer_append(text, &meanings[found - letters], 1);
  }
}

static bool starts_string(Parser *parser) { return peek(parser) == '"' || peek(parser) == '\''; }

static Slice take_string(Parser *parser) {
  Buffer text = {.arena = parser->arena};
  char quote = take_quoted_character(parser);
  for (char next = 0; (next = take_quoted_character(parser)) != quote;) {
    if (next == '\\') {
      take_escape(parser, &text);
    } else {
      buffer_append(&text, &next, 1);
    }
  }
  return (Slice){buffer_text(&text), text.size};
}

// Names and numbers may be quoted.
static Slice take_name(Parser *parser) { return starts_string(parser) ? take_string(parser) : take_word(parser); }

// ---- Reading

bool flatbuffers_json_probe(const SchemaRow *schema, int type, Slice text) {
  Parser parser = {.text = without_byte_order_mark(text)};
  if (!skip(&parser, '{')) return false;
  skip(&parser, '"');
  return schema_find_name(schema, type, take_word(&parser));
}

static const char *shown(const Parser *parser, Slice text) {
  return format_text(parser->arena, "%.80s", slice_to_text(parser->arena, text));
}

static Slice take_bytes(Parser *parser, const char *name) {
  Buffer bytes = {.arena = parser->arena};
  take_mark(parser, '[');
  while (has_item(parser, ']', !bytes.size)) {
    Slice word = take_word(parser);
    char digits[8] = {0};
    char *end = NULL;
    if (word.size < sizeof digits) memcpy(digits, word.data, word.size);
    unsigned long byte = strtoul(digits, &end, digits[1] == 'x' ? 16 : 10);
    expect(parser, end > digits && !*end && byte <= UINT8_MAX, "'%s' is not a byte, as '%s' needs", shown(parser, word),
           name);
    *buffer_extend(&bytes, 1) = (char)byte;
  }
  return (Slice){buffer_text(&bytes), bytes.size};
}

// Moves past an object without looking into it.
static void skip_object(Parser *parser) {
  take_mark(parser, '{');
  for (long depth = 1; depth;) {
    if (starts_string(parser)) {
      take_string(parser);
    } else if (!peek(parser)) {
      take_mark(parser, '}');
    } else {
      depth += (peek(parser) == '{') - (peek(parser) == '}');
      parser->at++;
    }
  }
}

static void read_table(Parser *parser, Message *message, int depth);

static void read_item(Parser *parser, Message *message, int field, int depth) {
  const SchemaRow *row = &message->schema[field];
  if (row->kind == KIND_MESSAGE) {
    read_table(parser, put_new_message(message, field), depth + 1);
  } else if (row->kind == KIND_BYTES) {
    put_bytes(message, field, take_bytes(parser, row->name));
  } else if (row->kind == KIND_STRING) {
    expect(parser, starts_string(parser), "'%s' should be a string", row->name);
    put_bytes(message, field, take_string(parser));
  } else {
    Slice text = take_name(parser);
    expect(parser, put_spelled_number(message, field, text), "'%s' is not a value that '%s' can have",
           shown(parser, text), row->name);
  }
}

static void read_union(Parser parser, Message *message, int field, int depth) {
  const SchemaRow *schema = message->schema;
  int type = schema[schema_find(schema, schema[field].target, get_int(message, field - 1))].target;
  expect(&parser, type != NO_TARGET, "'%s' does not say what '%s' is", schema[field - 1].name, schema[field].name);
  put_message(message, field, message_new(parser.arena, schema, type));
  read_table(&parser, get_message(message, field), depth + 1);
}

static int take_field(Parser *parser, const Message *message) {
  Slice name = take_name(parser);
  int field = schema_find_name(message->schema, message->type, name);
  if (!field) field = schema_find_name(parser->synonyms, message->type, name);
  expect(parser, field, "'%s' is not a field of %s", shown(parser, name), message->schema[message->type].name);
  expect(parser, !message_field(message, field)->items, "'%s' is given twice", message->schema[field].name);
  take_mark(parser, ':');
  return field;
}

// A union's type may come after it, so unions are read last.
typedef struct {
  int field;
  Parser start;
} PendingUnion;

static void read_table(Parser *parser, Message *message, int depth) {
  expect(parser, depth <= MAX_MESSAGE_DEPTH, "tables are nested more than %d deep", MAX_MESSAGE_DEPTH);
  LIST(PendingUnion) unions = {0};
  take_mark(parser, '{');
  for (bool is_first = true; has_item(parser, '}', is_first); is_first = false) {
    int field = take_field(parser, message);
    if (peek(parser) == 'n' && slice_starts_with(rest_of(parser), "null")) {
      take_word(parser);
    } else if (message->schema[field].kind == KIND_UNION) {
      APPEND(parser->arena, unions, (PendingUnion){field, *parser});
      skip_object(parser);
    } else if (message->schema[field].repetition == ONE) {
      read_item(parser, message, field, depth);
    } else {
      flatbuffers_put_vector(message, field);
      take_mark(parser, '[');
      while (has_item(parser, ']', !field_present(message, field))) read_item(parser, message, field, depth);
    }
  }
  for (int i = 0; i < unions.count; i++) read_union(unions.at[i].start, message, unions.at[i].field, depth);
}

Message *flatbuffers_json_read(Arena *arena, const SchemaRow *schema, const SchemaRow *synonyms, int type, Slice text) {
  Parser parser = {arena, synonyms, without_byte_order_mark(text)};
  Message *message = message_new(arena, schema, type);
  Arena *locale = enter_utf8(arena);
  read_table(&parser, message, 0);
  peek(&parser);
  expect(&parser, !rest_of(&parser).size, "more follows the %s", schema[type].name);
  arena_free(locale);
  return message;
}

// ---- Writing

static void write_bytes(OutputFile *file, Slice bytes) {
  enum { BYTES_IN_LINE = 64 };
  char line[4 * BYTES_IN_LINE + 1];
  size_t size = 0;
  output_text(file, "[");
  for (size_t i = 0; i < bytes.size; i++) {
    uint8_t byte = (uint8_t)bytes.data[i];
    if (byte >= 100) line[size++] = (char)('0' + byte / 100);
    if (byte >= 10) line[size++] = (char)('0' + byte / 10 % 10);
    line[size++] = (char)('0' + byte % 10);
    if (i + 1 == bytes.size) break;
    line[size++] = ',';
    if ((i + 1) % BYTES_IN_LINE) continue;
    line[size++] = '\n';
    output_write(file, line, size);
    size = 0;
  }
  output_write(file, line, size);
  output_text(file, "]");
}

static void write_string(OutputFile *file, Slice text) {
  output_text(file, "\"");
  for (const char *next = text.data; next < text.data + text.size; next++) {
    char escape[sizeof "\\u0000"];
    if (*next == '"' || *next == '\\') output_text(file, "\\");
    if ((uint8_t)*next >= ' ') {
      output_write(file, next, 1);
    } else {
      snprintf(escape, sizeof escape, "\\u%04x", (uint8_t)*next);
      output_text(file, escape);
    }
  }
  output_text(file, "\"");
}

// The name of a constant is quoted, and so are "nan" and "inf", which JSON has no numbers for.
static void write_number(OutputFile *file, const Message *message, int field, int index) {
  char room[MAX_NUMBER_TEXT];
  const char *text = spell_number(message, field, index, room);
  if (message->schema[field].kind != KIND_BOOL && isalpha((unsigned char)text[*text == '-'])) {
    write_string(file, slice_of_text(text));
  } else {
    output_text(file, text);
  }
}

static void write_table(OutputFile *file, Arena *scratch, const Message *message, int depth);

static void write_item(OutputFile *file, Arena *scratch, const Message *message, int field, int index, int depth) {
  FieldKind kind = message->schema[field].kind;
  if (kind_is_number(kind)) {
    write_number(file, message, field, index);
  } else if (kind == KIND_STRING || kind == KIND_BYTES) {
    Slice bytes = field_bytes(message_field(message, field), (size_t)index, scratch);
    (kind == KIND_STRING ? write_string : write_bytes)(file, bytes);
    arena_clear(scratch);
  } else {
    write_table(file, scratch, get_message_at(message, field, index), depth);
  }
}

static void write_table(OutputFile *file, Arena *scratch, const Message *message, int depth) {
  bool is_empty = true;
  output_text(file, "{");
  for (int field = message->type + 1; field <= message->type + message->schema[message->type].number; field++) {
    if (!flatbuffers_stores(message, field)) continue;
    bool is_list = message->schema[field].repetition != ONE;
    output_text(file, is_empty ? "\n" : ",\n");
    output_indent(file, depth + 1);
    write_string(file, slice_of_text(message->schema[field].name));
    output_text(file, is_list ? ": [" : ": ");
    for (int i = 0; i < field_count(message, field); i++) {
      if (i) output_text(file, ", ");
      write_item(file, scratch, message, field, i, depth + 1);
    }
    if (is_list) output_text(file, "]");
    is_empty = false;
  }
  if (!is_empty) output_text(file, "\n");
  output_indent(file, is_empty ? 0 : depth);
  output_text(file, "}");
}

void flatbuffers_json_write(const Message *message, OutputFile *file) {
  Arena *scratch = arena_new(message->arena);
  write_table(file, scratch, message, 0);
  output_text(file, "\n");
  arena_free(scratch);
}
