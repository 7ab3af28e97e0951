#include "wire/protobuf_text.h"

#include <ctype.h>

#include "base/utf8.h"
#include "wire/protobuf.h"
#include "wire/spelling.h"

// ---- Reading

typedef struct {
  const char *start, *at, *end;
  Buffer string; // the one being read
} Parser;

static Parser parser_of(Slice text) {
  text = without_byte_order_mark(text);
  return (Parser){text.data, text.data, text.size ? text.data + text.size : text.data};
}

static _Noreturn void fail_at(const Parser *parser, const char *problem, Slice subject) {
  enum { LONGEST_QUOTED = 80 };
  long line = 1;
  for (const char *at = parser->start; at < parser->at; at++) line += *at == '\n';
  if (parser->at == parser->end && !subject.size) fail("line %ld: the file is truncated", line);
  if (!subject.size) subject = (Slice){parser->at, 1};
  fail("line %ld: '%.*s' %s", line, subject.size < LONGEST_QUOTED ? (int)subject.size : LONGEST_QUOTED, subject.data,
       problem);
}

// The next character that is neither blank nor in a comment; -1 at the end.
static int peek(Parser *parser) {
  for (bool is_comment = false; parser->at < parser->end; parser->at++) {
    unsigned char next = (unsigned char)*parser->at;
    is_comment = next == '#' || (is_comment && next != '\n');
    if (!is_comment && !isspace(next)) return next;
  }
  return -1;
}

static bool take(Parser *parser, int expected) {
  bool is_there = peek(parser) == expected;
  parser->at += is_there;
  return is_there;
}

static bool is_in_word(char character) {
  return isalnum((unsigned char)character) || (character && strchr("_+-.", character));
}

// A name or a number; empty if there is none.
static Slice take_word(Parser *parser) {
  peek(parser);
  const char *start = parser->at;
  while (parser->at < parser->end && is_in_word(*parser->at)) parser->at++;
  return (Slice){start, (size_t)(parser->at - start)};
}

static uint32_t take_digits(Parser *parser, int base, int fewest, int most) {
  static const char digits[] = "0123456789abcdef";
  uint32_t number = 0;
  int count = 0;
  for (; count < most && parser->at < parser->end; count++, parser->at++) {
    const char *digit = memchr(digits, tolower((unsigned char)*parser->at), (size_t)base);
    if (!digit) break;
    number = number * (uint32_t)base + (uint32_t)(digit - digits);
  }
  if (count < fewest) fail_at(parser, "cannot be part of an escape", (Slice){0});
  return number;
}

static const char escape_letters[] = "nrt\"\\'abfv?", escaped_characters[] = "\n\r\t\"\\'\a\b\f\v?";
enum { WRITTEN_ESCAPES = 5 };

static void take_escape(Parser *parser) {
  char letter = parser->at < parser->end ? *parser->at : '\0';
  const char *simple = letter ? strchr(escape_letters, letter) : NULL;
  bool is_hexadecimal = letter == 'x' || letter == 'X';
  bool is_unicode = letter == 'u' || letter == 'U';
  parser->at += simple || is_hexadecimal || is_unicode;
  if (is_unicode) {
    int length = letter == 'u' ? 4 : 8;
    append_character(&parser->string, take_digits(parser, 16, length, length));
  } else if (simple) {
    buffer_append(&parser->string, &escaped_characters[simple - escape_letters], 1);
  } else {
    uint8_t byte = (uint8_t)(is_hexadecimal ? take_digits(parser, 16, 1, 2) : take_digits(parser, 8, 1, 3));
    buffer_append(&parser->string, &byte, 1);
  }
}

static bool is_quote(int character) { return character == '"' || character == '\''; }

// Adjacent strings are one.
static Slice take_string(Parser *parser, Arena *arena) {
  if (!is_quote(peek(parser))) fail_at(parser, "stands where a string in quotes belongs", (Slice){0});
  parser->string.size = 0;
  while (is_quote(peek(parser))) {
    const char *opening = parser->at++;
    while (parser->at < parser->end && *parser->at != *opening && *parser->at != '\n') {
      if (*parser->at++ == '\\') {
        take_escape(parser);
      } else {
        buffer_append(&parser->string, parser->at - 1, 1);
      }
    }
    if (parser->at == parser->end || *parser->at == '\n') fail_at(parser, "is never closed", (Slice){opening, 1});
    parser->at++;
  }
  return (Slice){slice_to_text(arena, (Slice){parser->string.data, parser->string.size}), parser->string.size};
}

static void read_fields(Parser *parser, Message *message, int closing, int depth);

static void read_braced(Parser *parser, Message *message, int depth) {
  bool is_angled = take(parser, '<');
  if (!is_angled && !take(parser, '{')) fail_at(parser, "stands where '{' belongs", (Slice){0});
  read_fields(parser, message, is_angled ? '>' : '}', depth + 1);
}

// An Any may be spelled out, as in "[type.googleapis.com/package.Name] { ... }". A schema that has Any ends with an
// empty row.
static void read_any(Parser *parser, Message *any, int depth) {
  const SchemaRow *schema = any->schema;
  Slice host = take_word(parser);
  Slice path = take(parser, '/') ? take_word(parser) : (Slice){"", 0};
  if (!path.size || !take(parser, ']')) fail_at(parser, "cannot be part of a type's address", (Slice){0});
  const char *address = format_text(any->arena, "%.*s/%.*s", (int)host.size, host.data, (int)path.size, path.data);
  const char *name = address + strlen(address);
  while (name[-1] != '.' && name[-1] != '/') name--;
  int type = 1;
  while (schema[type].name && !text_equals(schema[type].name, name)) type += 1 + schema[type].number;
  if (!schema[type].name) fail_at(parser, "is not a type of this format", path);
  Message *content = message_new(any->arena, schema, type);
  take(parser, ':');
  read_braced(parser, content, depth);
  put_text(any, any->type + 1, address);
  put_bytes(any, any->type + 2, protobuf_encode(any->arena, content));
}

static void read_item(Parser *parser, Message *message, int field, int depth) {
  const SchemaRow *row = &message->schema[field];
  if (row->kind == KIND_MESSAGE) {
    read_braced(parser, put_new_message(message, field), depth);
  } else if (kind_is_number(row->kind)) {
    Slice word = take_word(parser);
    if (!put_spelled_number(message, field, word))
      fail_at(parser, format_text(message->arena, "is not a value that '%s' can have", row->name), word);
  } else {
    put_bytes(message, field, take_string(parser, message->arena));
  }
}

static void read_field(Parser *parser, Message *message, int depth) {
  const SchemaRow *schema = message->schema;
  if (text_equals(schema[message->type].name, "Any") && take(parser, '[')) {
    read_any(parser, message, depth);
    return;
  }
  Slice name = take_word(parser);
  int field = schema_find_name(schema, message->type, name);
  if (!field) fail_at(parser, format_text(message->arena, "is not a field of %s", schema[message->type].name), name);
  if (schema[field].repetition == ONE && field_present(message, field)) fail_at(parser, "is given twice", name);
  if (!take(parser, ':') && schema[field].kind != KIND_MESSAGE) fail_at(parser, "has no ':' after it", name);
  if (schema[field].repetition == ONE || !take(parser, '[')) {
    read_item(parser, message, field, depth);
    return;
  }
  for (bool is_first = true; !take(parser, ']'); is_first = false) {
    if (!is_first && !take(parser, ',')) fail_at(parser, "stands where ',' or ']' belongs", (Slice){0});
    read_item(parser, message, field, depth);
  }
}

static void read_fields(Parser *parser, Message *message, int closing, int depth) {
  require(depth <= MAX_MESSAGE_DEPTH, "messages are nested more than %d deep", MAX_MESSAGE_DEPTH);
  while (depth ? !take(parser, closing) : peek(parser) >= 0) {
    read_field(parser, message, depth);
    if (!take(parser, ',')) take(parser, ';');
  }
}

Message *protobuf_text_read(Arena *arena, const SchemaRow *schema, int type, Slice text) {
  Message *message = message_new(arena, schema, type);
  Parser parser = parser_of(text);
  parser.string.arena = enter_utf8(arena);
  read_fields(&parser, message, 0, 0);
  arena_free(parser.string.arena);
  return message;
}

bool protobuf_text_probe(const SchemaRow *schema, int type, Slice text) {
  Parser parser = parser_of(text);
  return schema_find_name(schema, type, take_word(&parser)) &&
         (take(&parser, ':') || take(&parser, '{') || take(&parser, '<'));
}

// ---- Writing

static void write_string(OutputFile *file, Slice bytes) {
  char chunk[1024];
  size_t size = 0;
  chunk[size++] = '"';
  for (size_t i = 0; i < bytes.size; i++) {
    unsigned char byte = (unsigned char)bytes.data[i];
    const char *simple = memchr(escaped_characters, byte, WRITTEN_ESCAPES);
    if (simple) {
      chunk[size++] = '\\';
      chunk[size++] = escape_letters[simple - escaped_characters];
    } else if (byte >= ' ' && byte <= '~') {
      chunk[size++] = (char)byte;
    } else {
      chunk[size++] = '\\';
      for (int shift = 6; shift >= 0; shift -= 3) chunk[size++] = (char)('0' + (byte >> shift & 7));
    }
    if (size + sizeof "\\000" < sizeof chunk) continue;
    output_write(file, chunk, size);
    size = 0;
  }
  chunk[size++] = '"';
  output_write(file, chunk, size);
}

static void write_fields(OutputFile *file, Arena *scratch, const Message *message, int depth);

static void write_item(OutputFile *file, Arena *scratch, const Message *message, int field, int index, int depth) {
  const SchemaRow *row = &message->schema[field];
  char room[MAX_NUMBER_TEXT];
  output_indent(file, depth);
  output_text(file, row->name);
  output_text(file, row->kind == KIND_MESSAGE ? " {\n" : ": ");
  if (row->kind == KIND_MESSAGE) {
    write_fields(file, scratch, get_message_at(message, field, index), depth + 1);
    output_indent(file, depth);
    output_text(file, "}");
  } else if (kind_is_number(row->kind)) {
    output_text(file, spell_number(message, field, index, room));
  } else {
    write_string(file, field_bytes(message_field(message, field), (size_t)index, scratch));
    arena_clear(scratch);
  }
  output_text(file, "\n");
}

static void write_fields(OutputFile *file, Arena *scratch, const Message *message, int depth) {
  for (int field = message->type + 1; field <= message->type + message->schema[message->type].number; field++) {
    for (int i = 0; i < field_count(message, field); i++) write_item(file, scratch, message, field, i, depth);
  }
}

void protobuf_text_write(Message *message, OutputFile *file) {
  Arena *scratch = arena_new(message->arena);
  write_fields(file, scratch, message, 0);
  arena_free(scratch);
}
