#include "wire/spelling.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

Slice without_byte_order_mark(Slice text) {
  return slice_starts_with(text, "\xef\xbb\xbf") ? (Slice){text.data + 3, text.size - 3} : text;
}

int schema_find_name(const SchemaRow *schema, int owner, Slice name) {
  for (int row = owner + 1; row <= owner + schema[owner].number; row++) {
    if (slice_is(name, schema[row].name)) return row;
  }
  return 0;
}

static bool is_unsigned(FieldKind kind) {
  return kind == KIND_UINT32 || kind == KIND_UINT64 || kind == KIND_FIXED32 || kind == KIND_FIXED64;
}

static bool put_truth(Message *message, int field, Slice text) {
  static const char *const words[] = {"false", "true", "False", "True", "f", "t", "0", "1"};
  for (int i = 0; i < COUNT_OF(words); i++) {
    if (!slice_is(text, words[i])) continue;
    put_int(message, field, i % 2);
    return true;
  }
  return false;
}

static bool put_spelled_real(Message *message, int field, const char *text) {
  char *end = NULL;
  put_real(message, field, message->schema[field].kind == KIND_FLOAT ? strtof(text, &end) : strtod(text, &end));
  return end > text && (!*end || text_equals(end, "f") || text_equals(end, "F"));
}

static bool put_spelled_integer(Message *message, int field, const char *text) {
  FieldKind kind = message->schema[field].kind;
  char *end = NULL;
  errno = 0;
  int64_t number = is_unsigned(kind) ? (int64_t)strtoull(text, &end, 0) : strtoll(text, &end, 0);
  put_int(message, field, number);
  bool fits = get_int_at(message, field, field_count(message, field) - 1) == number;
  return end > text && !*end && !errno && fits && !(is_unsigned(kind) && strchr(text, '-'));
}

bool put_spelled_number(Message *message, int field, Slice text) {
  const SchemaRow *row = &message->schema[field];
  if (row->kind == KIND_BOOL) return put_truth(message, field, text);
  int constant = row->target ? schema_find_name(message->schema, row->target, text) : 0;
  if (constant) {
    put_int(message, field, message->schema[constant].number);
    return true;
  }
  char terminated[MAX_NUMBER_TEXT];
  if (!text.size || text.size >= sizeof terminated) return false;
  memcpy(terminated, text.data, text.size);
  terminated[text.size] = 0;
  return (kind_is_real(row->kind) ? put_spelled_real : put_spelled_integer)(message, field, terminated);
}

// Other parsers read a float as a double first, and refuse that if it is above the largest float.
static bool gives_back(const char *text, double real, bool is_float) {
  double read = strtod(text, NULL);
  return is_float ? fabs(read) <= FLT_MAX && (float)read == real && strtof(text, NULL) == real : read == real;
}

static const char *spell_real(double real, bool is_float, char *room) {
  if (isnan(real)) return "nan";
  if (isinf(real)) return real < 0 ? "-inf" : "inf";
  if (real == 0) return signbit(real) ? "-0.0" : "0.0";
  for (int digits = is_float ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
    snprintf(room, MAX_NUMBER_TEXT, "%.*g", digits, real);
    if (gives_back(room, real, is_float)) break;
  }
  return room;
}

const char *spell_number(const Message *message, int field, int index, char room[MAX_NUMBER_TEXT]) {
  const SchemaRow *row = &message->schema[field];
  if (kind_is_real(row->kind)) return spell_real(get_real_at(message, field, index), row->kind == KIND_FLOAT, room);
  int64_t number = get_int_at(message, field, index);
  if (row->kind == KIND_BOOL) return number ? "true" : "false";
  const char *name = row->target ? schema_constant_name(message->schema, row->target, number) : NULL;
  if (name) return name;
  snprintf(room, MAX_NUMBER_TEXT, is_unsigned(row->kind) ? "%llu" : "%lld", (long long)number);
  return room;
}
