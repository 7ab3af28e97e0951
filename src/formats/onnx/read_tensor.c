// Tensors and types.
#include <ctype.h>
#include <stdlib.h>

#include "formats/onnx/reader.h"

static size_t external_number(Arena *arena, const Message *tensor, const char *key, size_t fallback) {
  const char *text = find_string_entry(arena, tensor, ONNX_TENSOR__EXTERNAL_DATA, key);
  if (!text) return fallback;
  char *end = NULL;
  size_t number = strtoull(text, &end, 10);
  require(isdigit((unsigned char)text[0]) && !*end, "the %s of external data is '%s', not a number", key, text);
  return number;
}

static Slice external_bytes(Reader *reader, const Message *tensor, size_t expected_size) {
  Arena *arena = reader->arena;
  const char *location = find_string_entry(arena, tensor, ONNX_TENSOR__EXTERNAL_DATA, "location");
  require(location, "external data has no location");
  Slice file = side_file(reader->source, location);
  size_t offset = external_number(arena, tensor, "offset", 0);
  size_t size = external_number(arena, tensor, "length", expected_size);
  require(offset <= file.size && size <= file.size - offset, "'%s' is truncated: it ends before the data does",
          location);
  return size ? (Slice){file.data + offset, size} : (Slice){"", 0};
}

// The list that holds a tensor's elements where raw_data does not.
static int element_field(DType dtype) {
  switch (dtype) {
  case DTYPE_COMPLEX64:
  case DTYPE_FLOAT32: return ONNX_TENSOR__FLOAT_DATA;
  case DTYPE_STRING: return ONNX_TENSOR__STRING_DATA;
  case DTYPE_COMPLEX128:
  case DTYPE_FLOAT64: return ONNX_TENSOR__DOUBLE_DATA;
  case DTYPE_INT64: return ONNX_TENSOR__INT64_DATA;
  case DTYPE_UINT32:
  case DTYPE_UINT64: return ONNX_TENSOR__UINT64_DATA;
  default: return ONNX_TENSOR__INT32_DATA;
  }
}

static Slice listed_bytes(Arena *arena, const Message *tensor, DType dtype) {
  int field = element_field(dtype);
  const Field *list = message_field(tensor, field);
  size_t size = (size_t)dtype_size(dtype);
  size_t stored_size = dtype == DTYPE_STRING ? size : (size_t)kind_size(onnx_schema[field].kind);
  if (size >= stored_size) return (Slice){list->items, list->count * stored_size};
  char *narrowed = arena_buffer(arena, list->count * size);
  for (size_t i = 0; i < list->count; i++)
    memcpy(narrowed + i * size, (const char *)list->items + i * stored_size, size);
  return (Slice){narrowed, list->count * size};
}

Value *read_tensor(Reader *reader, const Message *tensor) {
  Arena *arena = reader->arena;
  require(tensor, "a tensor is missing");
  Type type = {.dtype = dtype_from_onnx(get_int(tensor, ONNX_TENSOR__DATA_TYPE))};
  for (int i = 0; i < field_count(tensor, ONNX_TENSOR__DIMS); i++)
    type_append(&type, dim_of(get_int_at(tensor, ONNX_TENSOR__DIMS, i)));
  size_t size = packed_size(&type);

  Slice bytes = get_bytes(tensor, ONNX_TENSOR__RAW_DATA);
  if (type.dtype != DTYPE_STRING &&
      get_int(tensor, ONNX_TENSOR__DATA_LOCATION) == ONNX_TENSOR_DATA_LOCATION__EXTERNAL) {
    bytes = external_bytes(reader, tensor, size);
  } else if (bytes.size == 0 || type.dtype == DTYPE_STRING) {
    bytes = listed_bytes(arena, tensor, type.dtype);
  }
  require(bytes.size == size, "it is %s, which takes %zu bytes, but has %zu", type_text(arena, &type), size,
          bytes.size);
  return constant_unpacked(arena, &type, bytes.data);
}

// Exporters write these for sizes that have nothing to do with each other.
static bool is_anonymous(const char *name) {
  static const char *const placeholders[] = {"", "?", "-1", "None", "none", "unk", "unknown", "dynamic"};
  for (int i = 0; i < COUNT_OF(placeholders); i++) {
    if (text_equals(name, placeholders[i])) return true;
  }
  return false;
}

static Dim read_dimension(Arena *arena, const Message *dimension, const Type *so_far) {
  int64_t size = get_int(dimension, ONNX_TENSOR_SHAPE_DIMENSION__DIM_VALUE);
  if (field_present(dimension, ONNX_TENSOR_SHAPE_DIMENSION__DIM_VALUE) && size >= 0) return dim_of(size);
  const char *name = get_text(arena, dimension, ONNX_TENSOR_SHAPE_DIMENSION__DIM_PARAM);
  if (is_anonymous(name)) return dim_unknown(arena);
  int occurrence = 0; // a height and a width often share a name, and are not meant to be equal
  for (int i = 0; i < so_far->rank; i++)
    occurrence += dim_name(so_far->dims[i]) && text_equals(dim_name(so_far->dims[i]), name);
  return dim_named(arena, name, occurrence);
}

static Type read_container(Arena *arena, const Message *type) {
  const Message *sequence = get_message(type, ONNX_TYPE__SEQUENCE_TYPE);
  const Message *optional = get_message(type, ONNX_TYPE__OPTIONAL_TYPE);
  const Message *map = get_message(type, ONNX_TYPE__MAP_TYPE);
  require(sequence || optional || map, "it is neither a dense tensor, a sequence, an optional nor a map");
  if (!map) {
    Type element = read_type(arena, sequence ? get_message(sequence, ONNX_TYPE_SEQUENCE__ELEM_TYPE)
                                             : get_message(optional, ONNX_TYPE_OPTIONAL__ELEM_TYPE));
    return container_type(arena, sequence ? SEQUENCE : OPTIONAL, &element, dim_unknown(arena));
  }
  Type values = {read_type(arena, get_message(map, ONNX_TYPE_MAP__VALUE_TYPE)).dtype, .rank = 1};
  require_supported(values.dtype != DTYPE_TENSOR, "a map of sequences or maps is not supported");
  Container container = {MAP, arena_copy(arena, &values, sizeof values),
                         dtype_from_onnx(get_int(map, ONNX_TYPE_MAP__KEY_TYPE))};
  return (Type){DTYPE_TENSOR, 1, .container = arena_copy(arena, &container, sizeof container), .dims = {dim_of(2)}};
}

Type read_type(Arena *arena, const Message *type_message) {
  const Message *tensor = get_message(type_message, ONNX_TYPE__TENSOR_TYPE);
  if (!tensor) return read_container(arena, type_message);
  const Message *shape = get_message(tensor, ONNX_TYPE_TENSOR__SHAPE);
  Type type = {dtype_from_onnx(get_int(tensor, ONNX_TYPE_TENSOR__ELEM_TYPE)), .rank = shape ? 0 : UNRANKED};
  for (int i = 0; i < field_count(shape, ONNX_TENSOR_SHAPE__DIM); i++) {
    type_append(&type, read_dimension(arena, get_message_at(shape, ONNX_TENSOR_SHAPE__DIM, i), &type));
  }
  return type;
}
