#include "wire/dump.h"

#include "base/utf8.h"
#include "wire/spelling.h"

enum { SUMMARY_ITEMS = 16, SUMMARY_TEXT = 400 };

static bool is_text(Slice bytes) {
  for (size_t i = 0; i < bytes.size && i < SUMMARY_TEXT; i++) {
    if ((unsigned char)bytes.data[i] < '\t') return false;
  }
  return true;
}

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
    bool is_cut = bytes.size > SUMMARY_TEXT;
    if (is_text(bytes)) {
      buffer_print(line, "%.*s%s", is_cut ? SUMMARY_TEXT : (int)bytes.size, bytes.data, is_cut ? "..." : "");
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
