// Views of bytes, and text that grows in an arena.
#pragma once

#include <stdarg.h>
#include <string.h>

#include "base/arena.h"

typedef struct {
  const char *data;
  size_t size;
} Slice;

#define SLICE_OF(object) ((Slice){(const char *)&(object), sizeof(object)})

static inline Slice slice_of_text(const char *text) { return (Slice){text, strlen(text)}; }

static inline bool slice_equals(Slice a, Slice b) {
  return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool slice_is(Slice slice, const char *text) { return slice_equals(slice, slice_of_text(text)); }
static inline bool text_equals(const char *a, const char *b) { return strcmp(a, b) == 0; }

bool slice_starts_with(Slice slice, const char *prefix);

// A terminated copy.
char *slice_to_text(Arena *arena, Slice slice);
char *format_text(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

// Start one as (Buffer){.arena = arena}. Once appended to, `data` is terminated.
typedef struct {
  Arena *arena;
  char *data;
  size_t size, capacity;
} Buffer;

// Appends zeroed bytes and returns them; they may move at the next append.
char *buffer_extend(Buffer *buffer, size_t size);
void buffer_append(Buffer *buffer, const void *data, size_t size);
void buffer_print(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_print_list(Buffer *buffer, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

static inline const char *buffer_text(const Buffer *buffer) { return buffer->data ? buffer->data : ""; }

typedef LIST(const char *) Texts;

// Each is a copy, without its "\n" or "\r\n". The text may be NULL.
Texts split_lines(Arena *arena, const char *text);

// Appends the text unless the list already has it.
void texts_add_once(Arena *arena, Texts *texts, const char *text);
