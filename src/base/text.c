#include "base/text.h"

#include <stdio.h>

bool slice_starts_with(Slice slice, const char *prefix) {
  size_t size = strlen(prefix);
  return slice.size >= size && slice_is((Slice){slice.data, size}, prefix);
}

char *slice_to_text(Arena *arena, Slice slice) {
  char *text = arena_array(arena, slice.size + 1, 1);
  return slice.size ? memcpy(text, slice.data, slice.size) : text;
}

char *format_text(Arena *arena, const char *format, ...) {
  Buffer buffer = {.arena = arena};
  va_list arguments;
  va_start(arguments, format);
  buffer_print_list(&buffer, format, arguments);
  va_end(arguments);
  return buffer.data;
}

char *buffer_extend(Buffer *buffer, size_t size) {
  size_t needed = buffer->size + size + 1;
  if (needed > buffer->capacity) {
    buffer->capacity = needed + buffer->capacity;
    char *larger = arena_array(buffer->arena, buffer->capacity, 1);
    buffer->data = buffer->size ? memcpy(larger, buffer->data, buffer->size) : larger;
  }
  buffer->size += size;
  return memset(buffer->data + buffer->size - size, 0, size + 1);
}

void buffer_append(Buffer *buffer, const void *data, size_t size) {
  char *room = buffer_extend(buffer, size);
  if (size) memcpy(room, data, size);
}

void buffer_print_list(Buffer *buffer, const char *format, va_list arguments) {
  va_list measured;
  va_copy(measured, arguments);
  int size = vsnprintf(NULL, 0, format, measured);
  va_end(measured);
  require(size >= 0, "a text is too long");
  vsnprintf(buffer_extend(buffer, (size_t)size), (size_t)size + 1, format, arguments);
}

void buffer_print(Buffer *buffer, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  buffer_print_list(buffer, format, arguments);
  va_end(arguments);
}

void texts_add_once(Arena *arena, Texts *texts, const char *text) {
  for (int i = 0; i < texts->count; i++) {
    if (text_equals(texts->at[i], text)) return;
  }
  APPEND(arena, *texts, text);
}

Texts split_lines(Arena *arena, const char *text) {
  Texts lines = {0};
  while (text && *text) {
    APPEND(arena, lines, slice_to_text(arena, (Slice){text, strcspn(text, "\r\n")}));
    text += strcspn(text, "\r\n");
    text += *text == '\r';
    text += *text == '\n';
  }
  return lines;
}
