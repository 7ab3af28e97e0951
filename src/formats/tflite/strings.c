// A tensor of strings is their number, where each starts and the last ends, and their bytes. The numbers are int32.
#include "base/numbers.h"
#include "formats/tflite/encodings.h"

static int64_t number_at(Slice bytes, int64_t index) {
  int32_t number = 0;
  require((size_t)index < bytes.size / sizeof number, "its strings are truncated");
  memcpy(&number, bytes.data + (size_t)index * sizeof number, sizeof number);
  return number;
}

Value *string_constant(Arena *arena, const Type *type, Slice bytes) {
  int64_t count = type_count(type);
  if (count == 0) return constant_copy(arena, type, NULL);
  require(number_at(bytes, 0) == count, "it is %s, but has %lld strings", type_text(arena, type),
          (long long)number_at(bytes, 0));
  number_at(bytes, count + 1);
  Slice *strings = NEW_ARRAY(arena, Slice, count);
  for (int64_t i = 0; i < count; i++) {
    int64_t start = number_at(bytes, i + 1);
    int64_t end = number_at(bytes, i + 2);
    require(start >= 0 && start <= end && (size_t)end <= bytes.size, "string %lld lies outside its buffer",
            (long long)i);
    strings[i] = (Slice){bytes.data + start, (size_t)(end - start)};
  }
  return constant_view(arena, type, strings);
}

static void append_number(Buffer *bytes, int64_t number) {
  int32_t narrow = checked_int32(number);
  buffer_append(bytes, &narrow, sizeof narrow);
}

Slice encode_strings(Arena *arena, const Value *constant) {
  const Slice *strings = constant_tensor(arena, constant).data;
  int64_t count = type_count(&constant->type);
  int64_t offset = (count + 2) * (int64_t)sizeof(int32_t);
  Buffer bytes = {.arena = arena};
  append_number(&bytes, count);
  append_number(&bytes, offset);
  for (int64_t i = 0; i < count; i++) append_number(&bytes, offset += (int64_t)strings[i].size);
  for (int64_t i = 0; i < count; i++) buffer_append(&bytes, strings[i].data, strings[i].size);
  return (Slice){bytes.data, bytes.size};
}
