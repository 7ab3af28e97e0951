#include "base/escape.h"

#include <ctype.h>

#include "base/utf8.h"

enum { REPLACEMENT = 0xFFFD, LAST_CHARACTER = 0x10FFFF };

// What a terminal may act on, or XML forbids. An invalid byte comes as the replacement character.
static bool is_unsafe(uint32_t code) {
  static const struct {
    uint32_t first, last;
  } ranges[] = {{0x00, 0x1F},     {0x7F, 0x9F},     // controls
                {0x2028, 0x202E}, {0x2066, 0x2069}, // line ends and writing directions
                {0xD800, 0xDFFF}, {REPLACEMENT, 0xFFFF}, {LAST_CHARACTER + 1, UINT32_MAX}}; // no characters
  for (int i = 0; i < COUNT_OF(ranges); i++) {
    if (code >= ranges[i].first && code <= ranges[i].last) return true;
  }
  return false;
}

static void append_escape(Buffer *buffer, uint32_t code, Slice bytes, Escaping escaping) {
  if (escaping == ESCAPE_XML) {
    buffer_print(buffer, "&#%u;", is_unsafe(code) ? REPLACEMENT : code);
  } else if (code == '"' || code == '\\' || code == '\n') {
    buffer_print(buffer, "\\%c", code == '\n' ? 'n' : (int)code);
  } else if (escaping == ESCAPE_QUOTED) {
    for (size_t i = 0; i < bytes.size; i++) buffer_print(buffer, "\\x%02x", (unsigned char)bytes.data[i]);
  } else {
    buffer_print(buffer, "\\u%04x", code >= 0xD800 ? REPLACEMENT : code);
  }
}

static bool is_ordinary_ascii(char byte, Escaping escaping) {
  switch (byte) {
  case '\n':
  case '"': return escaping == ESCAPE_JSON_TEXT;
  case '\\': return escaping == ESCAPE_JSON_TEXT || escaping == ESCAPE_XML;
  case '<': return escaping == ESCAPE_QUOTED || escaping == ESCAPE_JSON_STRING;
  case '>':
  case '&':
  case '\'': return escaping != ESCAPE_XML;
  default: return byte >= ' ' && byte <= '~';
  }
}

void append_escaped(Buffer *buffer, Slice text, Escaping escaping) {
  while (text.size) {
    size_t run = 0;
    while (run < text.size && is_ordinary_ascii(text.data[run], escaping)) run++;
    buffer_append(buffer, text.data, run);
    text = (Slice){text.data + run, text.size - run};
    if (!text.size) return;
    const char *start = text.data;
    uint32_t code = take_character(&text);
    Slice bytes = {start, (size_t)(text.data - start)};
    if (bytes.size == 1 || is_unsafe(code)) {
      append_escape(buffer, code, bytes, escaping);
    } else {
      buffer_append(buffer, bytes.data, bytes.size);
    }
  }
}

bool is_plain_text(Slice text) {
  while (text.size) {
    uint32_t code = take_character(&text);
    if (is_unsafe(code) && !(code < ' ' && isspace((int)code))) return false;
  }
  return true;
}

const char *text_ending(Arena *arena, const char *text, int limit) {
  int count = 0;
  Slice rest = slice_of_text(text);
  for (; rest.size; count++) take_character(&rest);
  if (count <= limit) return text;
  for (rest = slice_of_text(text); count >= limit; count--) take_character(&rest);
  return format_text(arena, "\u2026%s", rest.data);
}
