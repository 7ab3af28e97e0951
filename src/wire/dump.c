#include "wire/dump.h"

#include <ctype.h>

#include "base/escape.h"
#include "base/utf8.h"
#include "wire/spelling.h"

enum { SUMMARY_ITEMS = 16, SUMMARY_TEXT = 400 };

static Slice start_of(Slice bytes, size_t limit) {
  return (Slice){bytes.data, bytes.size < limit ? bytes.size : limit};
}

// The start of a text, without the character that the limit would cut in two.
static Slice text_start(Slice text, size_t limit) {
  Slice start = start_of(text, limit);
  while (start.size && start.size < text.size && (text.data[start.size] & 0xC0) == 0x80) start.size--;
  return start;
}

static bool holds_text(const SchemaRow *field, Slice bytes, size_t limit) {
  Slice start = text_start(bytes, limit);
  return field->kind == KIND_STRING || ((start.size || !bytes.size) && is_plain_text(start));
}

// ---- One line

static void summarize_field(Buffer *line, const Message *message, int field);

static void summarize_message(Buffer *line, const Message *message) {
  const char *separator = "";
  buffer_print(line, "{");
  for (int field = message->type + 1; field <= message->type + message->schema[message->type].number; field++) {
    if (!field_present(message, field) || line->size > SUMMARY_TEXT) continue;
    buffer_print(line, "%s%s: ", separator, message->schema[field].name);
    summarize_field(line, message, field);
    separator = ", ";
  }
  buffer_print(line, line->size > SUMMARY_TEXT ? "...}" : "}");
}

static void summarize_item(Buffer *line, const Message *message, int field, int index) {
  FieldKind kind = message->schema[field].kind;
  char room[MAX_NUMBER_TEXT];
  if (kind_is_number(kind)) {
    buffer_print(line, "%s", spell_number(message, field, index, room));
  } else if (kind >= KIND_MESSAGE) {
    summarize_message(line, get_message_at(message, field, index));
  } else {
    Slice bytes = get_bytes_at(message, field, index);
    Slice start = text_start(bytes, SUMMARY_TEXT);
    if (holds_text(&message->schema[field], bytes, SUMMARY_TEXT)) {
      buffer_print(line, "%.*s%s", (int)start.size, start.size ? start.data : "", start.size < bytes.size ? "..." : "");
    } else {
      buffer_print(line, "%zu bytes", bytes.size);
    }
  }
}

static void summarize_field(Buffer *line, const Message *message, int field) {
  int count = field_count(message, field);
  if (message->schema[field].repetition == ONE) {
    if (count) summarize_item(line, message, field, 0);
    return;
  }
  int shown = 0;
  buffer_print(line, "[");
  for (; shown < count && shown < SUMMARY_ITEMS && line->size <= SUMMARY_TEXT; shown++) {
    if (shown) buffer_print(line, ", ");
    summarize_item(line, message, field, shown);
  }
  if (shown < count) buffer_print(line, "%s... %d in all", shown ? ", " : "", count);
  buffer_print(line, "]");
}

const char *field_summary(Arena *arena, const Message *message, int field) {
  Arena *locale = enter_utf8(arena);
  Buffer line = {.arena = arena};
  summarize_field(&line, message, field);
  arena_free(locale);
  return buffer_text(&line);
}

// ---- The whole tree

enum { SHOWN_NUMBERS = 16, SHOWN_STRINGS = 64, SHOWN_BYTES = 16, SHOWN_TEXT = 1000, CHUNK_SIZE = 1 << 16 };

typedef struct {
  DumpStyle style;
  Buffer text; // not yet written
} Dump;

static void flush(Dump *dump, size_t least) {
  if (dump->text.size < least) return;
  dump->style.write(dump->style.context, (Slice){dump->text.data, dump->text.size});
  dump->text.size = 0;
}

static void start_line(Dump *dump, int depth) {
  flush(dump, CHUNK_SIZE);
  memset(buffer_extend(&dump->text, 2 * (size_t)depth), ' ', 2 * (size_t)depth);
}

// JSON has no place for a remark, so what is cut short becomes an object.
static void open_elision(Dump *dump, size_t whole) {
  if (dump->style.is_json) buffer_print(&dump->text, "{\"count\": %zu, \"first\": ", whole);
}

static void close_elision(Dump *dump, size_t whole, const char *unit) {
  if (dump->style.is_json) {
    buffer_print(&dump->text, "}");
  } else {
    buffer_print(&dump->text, " ... %zu %s in all", whole, unit);
  }
}

static void dump_hexadecimal(Dump *dump, Slice bytes) {
  static const char digits[] = "0123456789abcdef";
  buffer_print(&dump->text, dump->style.is_json ? "{\"hex\": \"" : "hex \"");
  for (size_t i = 0; i < bytes.size; i++) {
    unsigned char byte = (unsigned char)bytes.data[i];
    buffer_append(&dump->text, (char[]){digits[byte >> 4], digits[byte & 15]}, 2);
    flush(dump, CHUNK_SIZE);
  }
  buffer_print(&dump->text, dump->style.is_json ? "\"}" : "\"");
}

static void dump_bytes(Dump *dump, const SchemaRow *field, Slice bytes) {
  size_t text_limit = dump->style.is_whole ? bytes.size : SHOWN_TEXT;
  bool is_text = holds_text(field, bytes, text_limit);
  Slice shown =
      is_text ? text_start(bytes, text_limit) : start_of(bytes, dump->style.is_whole ? bytes.size : SHOWN_BYTES);
  if (shown.size < bytes.size) open_elision(dump, bytes.size);
  if (is_text) {
    buffer_print(&dump->text, "\"");
    append_escaped(&dump->text, shown, dump->style.is_json ? ESCAPE_JSON_STRING : ESCAPE_QUOTED);
    buffer_print(&dump->text, "\"");
  } else {
    dump_hexadecimal(dump, shown);
  }
  if (shown.size < bytes.size) close_elision(dump, bytes.size, "bytes");
}

static void dump_scalar(Dump *dump, const Message *message, int field, int index) {
  const SchemaRow *row = &message->schema[field];
  if (!kind_is_number(row->kind)) {
    dump_bytes(dump, row, get_bytes_at(message, field, index));
    return;
  }
  char room[MAX_NUMBER_TEXT];
  const char *number = spell_number(message, field, index, room);
  bool is_word = row->kind != KIND_BOOL && !isdigit((unsigned char)number[number[0] == '-']);
  buffer_print(&dump->text, is_word && dump->style.is_json ? "\"%s\"" : "%s", number);
}

static void dump_list(Dump *dump, const Message *message, int field) {
  int count = field_count(message, field);
  int limit = kind_is_number(message->schema[field].kind) ? SHOWN_NUMBERS : SHOWN_STRINGS;
  int shown = dump->style.is_whole || count < limit ? count : limit;
  if (shown < count) open_elision(dump, (size_t)count);
  buffer_print(&dump->text, "[");
  for (int i = 0; i < shown; i++) {
    if (i) buffer_print(&dump->text, ", ");
    dump_scalar(dump, message, field, i);
    flush(dump, CHUNK_SIZE);
  }
  buffer_print(&dump->text, "]");
  if (shown < count) close_elision(dump, (size_t)count, "items");
}

static void dump_fields(Dump *dump, const Message *message, int depth);

static void dump_braced(Dump *dump, const Message *message, int depth) {
  buffer_print(&dump->text, "{\n");
  dump_fields(dump, message, depth + 1);
  start_line(dump, depth);
  buffer_print(&dump->text, "}");
}

// Text numbers the messages of a list, since FlatBuffers refer to them so.
static void dump_messages(Dump *dump, const Message *message, int field, int depth) {
  bool is_json = dump->style.is_json;
  if (is_json) buffer_print(&dump->text, "[");
  for (int i = 0; i < field_count(message, field); i++) {
    if (is_json) {
      buffer_print(&dump->text, "%s", i ? ", " : "");
    } else if (i) {
      buffer_print(&dump->text, "\n");
      start_line(dump, depth);
      buffer_print(&dump->text, "%s", message->schema[field].name);
    }
    if (!is_json) buffer_print(&dump->text, "[%d] ", i);
    dump_braced(dump, get_message_at(message, field, i), depth);
  }
  if (is_json) buffer_print(&dump->text, "]");
}

static void dump_field(Dump *dump, const Message *message, int field, int depth) {
  const SchemaRow *row = &message->schema[field];
  bool is_single = row->repetition == ONE;
  start_line(dump, depth);
  if (dump->style.is_json) {
    buffer_print(&dump->text, "\"%s\": ", row->name);
  } else {
    buffer_print(&dump->text, "%s%s", row->name, row->kind < KIND_MESSAGE ? ": " : is_single ? " " : "");
  }
  bool is_message = row->kind >= KIND_MESSAGE;
  if (is_message && is_single) dump_braced(dump, get_message(message, field), depth);
  if (is_message && !is_single) dump_messages(dump, message, field, depth);
  if (!is_message && is_single) dump_scalar(dump, message, field, 0);
  if (!is_message && !is_single) dump_list(dump, message, field);
}

static void dump_fields(Dump *dump, const Message *message, int depth) {
  const char *separator = dump->style.is_json ? ",\n" : "\n";
  int count = 0;
  for (int field = message->type + 1; field <= message->type + message->schema[message->type].number; field++) {
    if (!field_present(message, field)) continue;
    if (count++) buffer_print(&dump->text, "%s", separator);
    dump_field(dump, message, field, depth);
  }
  if (message->unknown.count) {
    if (count++) buffer_print(&dump->text, "%s", separator);
    start_line(dump, depth);
    buffer_print(&dump->text, dump->style.is_json ? "\"unknown fields\": %d" : "# unknown fields: %d",
                 message->unknown.count);
  }
  if (count) buffer_print(&dump->text, "\n");
}

void message_dump(Arena *arena, const Message *message, const DumpStyle *style) {
  Dump dump = {*style, {.arena = arena}};
  if (style->is_json) {
    dump_braced(&dump, message, 0);
    buffer_print(&dump.text, "\n");
  } else {
    dump_fields(&dump, message, 0);
  }
  flush(&dump, 1);
}
