#include "wire/flexbuffers.h"

#include <math.h>

#include "base/numbers.h"

// The upper six bits of a type byte. The lower two are the logarithm of a width.
enum {
  TYPE_NULL,
  TYPE_INT,
  TYPE_UINT,
  TYPE_FLOAT,
  TYPE_KEY,
  TYPE_STRING,
  TYPE_INDIRECT_INT,
  TYPE_INDIRECT_UINT,
  TYPE_INDIRECT_FLOAT,
  TYPE_MAP,
  TYPE_VECTOR,
  TYPE_FIRST_TYPED_VECTOR, // of TYPE_INT, and so on up to TYPE_STRING
  TYPE_FIRST_TUPLE = 16,   // two of TYPE_INT, TYPE_UINT and TYPE_FLOAT; then three of each, then four
  TYPE_BLOB = 25,
  TYPE_BOOL,
  TYPE_VECTOR_OF_BOOLS = 36,
};

enum { NUMBER_TYPES = 3, SHORTEST_TUPLE = 2 };

static const char *bytes_at(Slice buffer, int64_t position, uint64_t size) {
  require(position >= 0 && (uint64_t)position <= buffer.size && size <= buffer.size - (uint64_t)position,
          "a FlexBuffer is truncated or damaged: an offset leads out of its %zu bytes", buffer.size);
  return buffer.data + position;
}

static uint64_t unsigned_at(Slice buffer, int64_t position, int width) {
  uint64_t number = 0;
  memcpy(&number, bytes_at(buffer, position, (uint64_t)width), (size_t)width);
  return number;
}

static uint8_t width_at(Slice buffer, int64_t position, int size) {
  uint64_t width = unsigned_at(buffer, position, size);
  require(width == 1 || width == 2 || width == 4 || width == 8, "a FlexBuffer is damaged: it has items of %llu bytes",
          (unsigned long long)width);
  return (uint8_t)width;
}

// Offsets count backwards.
static int64_t follow(Flex value) {
  uint64_t offset = unsigned_at(value.buffer, value.position, value.width);
  require(offset <= (uint64_t)value.position, "a FlexBuffer is damaged: an offset leads before its start");
  return value.position - (int64_t)offset;
}

static Flex with_type_at(Slice buffer, int64_t position, uint8_t width, int64_t type_position) {
  uint64_t packed = unsigned_at(buffer, type_position, 1);
  return (Flex){buffer, position, width, .item_width = (uint8_t)(1U << (packed & 3)), .type = (uint8_t)(packed >> 2)};
}

Flex flex_root(Slice bytes) {
  if (bytes.size == 0) return (Flex){0};
  int64_t last = (int64_t)bytes.size - 1;
  uint8_t width = width_at(bytes, last, 1);
  return with_type_at(bytes, last - 1 - width, width, last - 1);
}

static bool is_tuple(Flex value) { return value.type >= TYPE_FIRST_TUPLE && value.type < TYPE_BLOB; }

FlexKind flex_kind(Flex value) {
  switch (value.type) {
  case TYPE_NULL: return FLEX_NULL;
  case TYPE_BOOL: return FLEX_BOOL;
  case TYPE_INT:
  case TYPE_UINT:
  case TYPE_INDIRECT_INT:
  case TYPE_INDIRECT_UINT: return FLEX_INTEGER;
  case TYPE_FLOAT:
  case TYPE_INDIRECT_FLOAT: return FLEX_REAL;
  case TYPE_KEY:
  case TYPE_STRING: return FLEX_TEXT;
  case TYPE_BLOB: return FLEX_BLOB;
  case TYPE_MAP: return FLEX_MAP;
  default:
    require(value.type < TYPE_BLOB || value.type == TYPE_VECTOR_OF_BOOLS, "a FlexBuffer has the unknown type %d",
            value.type);
    return FLEX_VECTOR;
  }
}

// ---- Numbers and text

// The number itself, if the value is an offset to one.
static Flex direct(Flex value) {
  if (value.type < TYPE_INDIRECT_INT || value.type > TYPE_INDIRECT_FLOAT) return value;
  uint8_t type = (uint8_t)(value.type - TYPE_INDIRECT_INT + TYPE_INT);
  return (Flex){value.buffer, follow(value), value.item_width, .type = type};
}

int64_t flex_int(Flex value, int64_t fallback) {
  FlexKind kind = flex_kind(value);
  if (kind == FLEX_NULL) return fallback;
  if (kind == FLEX_REAL) {
    double real = flex_real(value, 0);
    require(fabs(real) < 0x1p63, "a FlexBuffer has %g where a whole number belongs", real);
    return (int64_t)real;
  }
  require(kind == FLEX_INTEGER || kind == FLEX_BOOL, "a FlexBuffer has something else where a number belongs");
  value = direct(value);
  uint64_t bits = unsigned_at(value.buffer, value.position, value.width);
  uint64_t sign = value.type == TYPE_INT ? 1ULL << (8 * value.width - 1) : 0;
  return (int64_t)((bits ^ sign) - sign);
}

double flex_real(Flex value, double fallback) {
  FlexKind kind = flex_kind(value);
  if (kind == FLEX_NULL) return fallback;
  if (kind != FLEX_REAL) return (double)flex_int(value, 0);
  value = direct(value);
  require(value.width >= sizeof(float), "a FlexBuffer is damaged: it has a real number of %d bytes", value.width);
  union {
    float narrow;
    double wide;
  } real;
  memcpy(&real, bytes_at(value.buffer, value.position, value.width), value.width);
  return value.width == sizeof(float) ? real.narrow : real.wide;
}

Slice flex_bytes(Flex value) {
  FlexKind kind = flex_kind(value);
  if (kind == FLEX_NULL) return (Slice){"", 0};
  require(kind == FLEX_TEXT || kind == FLEX_BLOB, "a FlexBuffer has something else where text belongs");
  int64_t start = follow(value);
  if (value.type == TYPE_KEY) {
    const char *text = value.buffer.data + start;
    return (Slice){text, strnlen(text, value.buffer.size - (size_t)start)};
  }
  uint64_t size = unsigned_at(value.buffer, start - value.item_width, value.item_width);
  return (Slice){bytes_at(value.buffer, start, size), size};
}

// ---- Vectors and maps

int flex_count(Flex value) {
  FlexKind kind = flex_kind(value);
  if (kind == FLEX_NULL) return 0;
  require(kind == FLEX_VECTOR || kind == FLEX_MAP, "a FlexBuffer has something else where a list belongs");
  if (is_tuple(value)) return SHORTEST_TUPLE + (value.type - TYPE_FIRST_TUPLE) / NUMBER_TYPES;
  int64_t start = follow(value);
  uint64_t count = unsigned_at(value.buffer, start - value.item_width, value.item_width);
  require(count <= (value.buffer.size - (size_t)start) / value.item_width,
          "a FlexBuffer is truncated or damaged: it has no room for a list of %llu items", (unsigned long long)count);
  return checked_int32((int64_t)count);
}

// Of a vector whose items all have one type.
static uint8_t item_type(Flex vector) {
  if (vector.type == TYPE_VECTOR_OF_BOOLS) return TYPE_BOOL;
  if (is_tuple(vector)) return (uint8_t)(TYPE_INT + (vector.type - TYPE_FIRST_TUPLE) % NUMBER_TYPES);
  int type = TYPE_INT + vector.type - TYPE_FIRST_TYPED_VECTOR;
  // The width of a string's length is not recorded here, so it is read up to its terminator, as a key is.
  return (uint8_t)(type == TYPE_STRING ? TYPE_KEY : type);
}

Flex flex_at(Flex value, int index) {
  int64_t count = flex_count(value);
  require(index >= 0 && index < count, "a FlexBuffer's list has %lld items, too few for index %d", (long long)count,
          index);
  int64_t start = follow(value);
  int64_t position = start + (int64_t)index * value.item_width;
  if (value.type == TYPE_VECTOR || value.type == TYPE_MAP) {
    return with_type_at(value.buffer, position, value.item_width, start + count * value.item_width + index);
  }
  return (Flex){value.buffer, position, value.item_width, .item_width = 1, .type = item_type(value)};
}

Slice flex_key_at(Flex map, int index) {
  require(flex_kind(map) == FLEX_MAP, "a FlexBuffer has something else where a map belongs");
  // Before a map's values stand the offset of its keys, their width, and its size.
  int64_t header = follow(map) - 3 * (int64_t)map.item_width;
  Flex keys = {map.buffer, header, map.item_width, width_at(map.buffer, header + map.item_width, map.item_width),
               .type = TYPE_FIRST_TYPED_VECTOR + TYPE_KEY - TYPE_INT};
  return flex_bytes(flex_at(keys, index));
}

Flex flex_get(Flex map, const char *key) {
  int count = flex_count(map);
  for (int i = 0; i < count; i++) {
    if (slice_is(flex_key_at(map, i), key)) return flex_at(map, i);
  }
  return (Flex){0};
}
