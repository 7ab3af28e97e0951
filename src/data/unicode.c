#include "data/unicode.h"

#include "base/numbers.h"
#include "base/utf8.h"

Tensor strings_from_code_points(Arena *arena, const Type *type, const char *points, int64_t width, bool is_big_endian) {
  Tensor strings = tensor_new(arena, type);
  Arena *scope = enter_utf8(arena);
  for (int64_t i = 0; i < tensor_count(&strings); i++) {
    Buffer text = {.arena = arena};
    size_t size = 0; // without the padding
    for (int64_t j = 0; j < width; j++, points += sizeof(uint32_t)) {
      uint32_t point = 0;
      memcpy(&point, points, sizeof point);
      append_character(&text, is_big_endian ? __builtin_bswap32(point) : point);
      if (point) size = text.size;
    }
    ((Slice *)strings.data)[i] = (Slice){buffer_text(&text), size};
  }
  arena_free(scope);
  return strings;
}

Slice strings_to_code_points(Arena *arena, const Tensor *strings, int64_t *width) {
  const Slice *texts = strings->data;
  int64_t count = tensor_count(strings);
  Arena *scope = enter_utf8(arena);
  *width = 1;
  for (int64_t i = 0; i < count; i++) {
    int64_t length = 0;
    for (Slice rest = texts[i]; rest.size; take_character(&rest)) length++;
    *width = max64(*width, length);
  }
  uint32_t *points = NEW_ARRAY(arena, uint32_t, checked_multiply(count, *width));
  for (int64_t i = 0; i < count; i++) {
    uint32_t *next = points + i * *width;
    for (Slice rest = texts[i]; rest.size;) *next++ = take_character(&rest);
  }
  arena_free(scope);
  return (Slice){(const char *)points, (size_t)(count * *width) * sizeof *points};
}
