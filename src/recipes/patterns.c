// From RE2's syntax to POSIX's. What POSIX cannot say is refused.
#include "recipes/patterns.h"

#include <ctype.h>

// The members of the set that an escape stands for; NULL if it is no set.
static const char *escaped_set(char letter) {
  switch (tolower((unsigned char)letter)) {
  case 'd': return "0-9";
  case 'w': return "0-9A-Za-z_";
  case 's': return " \t\n\f\r";
  default: return NULL;
  }
}

static char escaped_character(char letter) {
  static const char letters[] = "tnrfv";
  const char *found = letter ? strchr(letters, letter) : NULL;
  require_supported(found || ispunct((unsigned char)letter), "the escape '\\%c' in its pattern is not supported",
                    letter);
  return found ? "\t\n\r\f\v"[found - letters] : letter;
}

// Inside brackets POSIX has no escapes, so a character that is special there goes as a collating element.
static const char *translate_brackets(Buffer *posix, const char *at) {
  const char *first = at + 1 + (at[1] == '^');
  buffer_append(posix, at, (size_t)(first - at));
  for (at = first; *at != ']' || at == first; at++) {
    require(*at, "its pattern has a '[' without a ']'");
    const char *class_end = at[0] == '[' && at[1] == ':' ? strstr(at, ":]") : NULL;
    if (class_end) {
      buffer_append(posix, at, (size_t)(class_end + 2 - at));
      at = class_end + 1;
    } else if (*at == '\\' && islower((unsigned char)at[1]) && escaped_set(at[1])) {
      buffer_print(posix, "%s", escaped_set(*++at));
    } else if (*at == '\\' || *at == '[') {
      buffer_print(posix, "[.%c.]", *at == '[' ? '[' : escaped_character(*++at));
    } else {
      buffer_append(posix, at, 1);
    }
  }
  buffer_print(posix, "]");
  return at;
}

static void translate_escape(Buffer *posix, char letter) {
  if (letter == 'b' || letter == 'B') { // word boundaries, which glibc and musl add to POSIX
    buffer_print(posix, "\\%c", letter);
    return;
  }
  if (escaped_set(letter)) {
    buffer_print(posix, "[%s%s]", isupper((unsigned char)letter) ? "^" : "", escaped_set(letter));
    return;
  }
  char character = escaped_character(letter);
  buffer_print(posix, "%s%c", strchr(".[]()*+?{}|^$\\", character) ? "\\" : "", character);
}

static Slice translate_pattern(Arena *arena, const char *pattern) {
  Buffer posix = {.arena = arena};
  for (const char *at = pattern; *at; at++) {
    if (*at == '[') {
      at = translate_brackets(&posix, at);
    } else if (*at == '\\') {
      translate_escape(&posix, *++at);
    } else if (*at == '.') {
      buffer_print(&posix, "[^\n]");
    } else {
      buffer_append(&posix, at, 1);
      require_supported(at[0] != '(' || at[1] != '?' || at[2] == ':',
                        "flags and named groups in its pattern are not supported");
      if (at[0] == '(' && at[1] == '?') at += 2;
      if (strchr("*+?}", *at) && at[1] == '?') at++; // being lazy does not change what matches whole
    }
  }
  return slice_of_text(buffer_text(&posix));
}

Value *matches_pattern(Builder *builder, Value *strings, const char *pattern) {
  Slice posix = translate_pattern(builder->arena, pattern);
  return binary(builder, OP_STRING_MATCH, strings, constant_copy(builder->arena, &(Type){DTYPE_STRING}, &posix));
}
