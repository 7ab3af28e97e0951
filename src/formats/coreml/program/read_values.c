// Types and constants.
#include "formats/coreml/program/reader.h"

static Dim read_dimension(Arena *arena, const Message *dimension) {
  const Message *constant = get_message(dimension, MIL_DIMENSION__CONSTANT);
  if (!constant) return dim_unknown(arena);
  int64_t size = get_int(constant, MIL_DIMENSION_CONSTANT_DIMENSION__SIZE);
  require(size >= 0, "a size does not fit in 63 bits");
  return dim_of(size);
}

static const MilElement *tensor_element_type(const Message *type) {
  return element_coded(get_int(get_message(type, MIL_VALUE_TYPE__TENSOR_TYPE), MIL_TENSOR_TYPE__DATA_TYPE));
}

// After the sizes that `start` has.
static Type read_tensor_type(Arena *arena, const Message *type, Type start) {
  const Message *tensor = get_message(type, MIL_VALUE_TYPE__TENSOR_TYPE);
  if (!tensor) return (Type){.rank = UNRANKED};
  start.dtype = tensor_element_type(type)->dtype;
  if (get_int(tensor, MIL_TENSOR_TYPE__RANK) < 0) return (Type){start.dtype, UNRANKED};
  for (int i = 0; i < field_count(tensor, MIL_TENSOR_TYPE__DIMENSIONS); i++) {
    const Message *dimension = get_message_at(tensor, MIL_TENSOR_TYPE__DIMENSIONS, i);
    if (get_int(get_message(dimension, MIL_DIMENSION__UNKNOWN), MIL_DIMENSION_UNKNOWN_DIMENSION__VARIADIC))
      return (Type){start.dtype, UNRANKED};
    type_append(&start, read_dimension(arena, dimension));
  }
  return start;
}

Type read_value_type(Arena *arena, const Message *type) {
  const Message *list = get_message(type, MIL_VALUE_TYPE__LIST_TYPE);
  const Message *state = get_message(type, MIL_VALUE_TYPE__STATE_TYPE);
  if (list) // its declared length is only the one that it starts with
    return read_tensor_type(arena, get_message(list, MIL_LIST_TYPE__TYPE),
                            (Type){.rank = 1, .dims = {dim_unknown(arena)}});
  return read_tensor_type(arena, state ? get_message(state, MIL_STATE_TYPE__WRAPPED_TYPE) : type, (Type){0});
}

// ---- Packed numbers

static inline void unpack(const uint8_t *packed, const Tensor *elements, size_t bits) {
  uint8_t *numbers = elements->data;
  for (size_t i = 0, count = tensor_bytes(elements); i < count; i++) {
    size_t shift = i * bits % 8;
    const uint8_t *first = packed + i * bits / 8;
    unsigned window = shift + bits > 8 ? first[0] | first[1] << 8 : first[0];
    numbers[i] = (uint8_t)(window >> shift & ((1U << bits) - 1));
  }
}

static void unpack_1(const void *packed, const Tensor *elements) { unpack(packed, elements, 1); }
static void unpack_2(const void *packed, const Tensor *elements) { unpack(packed, elements, 2); }
static void unpack_3(const void *packed, const Tensor *elements) { unpack(packed, elements, 3); }
static void unpack_4(const void *packed, const Tensor *elements) { unpack(packed, elements, 4); }
static void unpack_6(const void *packed, const Tensor *elements) { unpack(packed, elements, 6); }

Value *unpacked_numbers(Arena *arena, const Type *shape, const void *packed, int bits) {
  static const Decoder decoders[8] = {
      [1] = {unpack_1}, [2] = {unpack_2}, [3] = {unpack_3}, [4] = {unpack_4}, [6] = {unpack_6}};
  Type type = *shape;
  type.dtype = DTYPE_UINT8;
  if (bits == 8) return constant_view(arena, &type, packed);
  require(bits < COUNT_OF(decoders) && decoders[bits].decode, "there are no packed numbers of %d bits", bits);
  return constant_decoded(arena, &type, (Decoder){decoders[bits].decode, packed});
}

static Value *from_bytes(Arena *arena, const Type *type, const MilElement *element, const void *bytes) {
  bool is_narrower = element->bits < dtype_bits(type->dtype);
  return is_narrower ? unpacked_numbers(arena, type, bytes, element->bits) : constant_unpacked(arena, type, bytes);
}

// ---- Values in a weight file

typedef struct {
  Slice file;
  uint64_t offset;
  const MilElement *element;
  int64_t count;
  Slice bytes;
} Lookup;

static void look_up_bytes(void *context) {
  Lookup *lookup = context;
  lookup->bytes = blob_read(lookup->file, lookup->offset, lookup->element, lookup->count);
}

static Value *read_file_value(ProgramReader *reader, const Message *place, const Type *type,
                              const MilElement *element) {
  const char *name = get_text(reader->arena, place, MIL_VALUE_BLOB_FILE_VALUE__FILE_NAME);
  if (slice_starts_with(slice_of_text(name), MODEL_FOLDER)) name += strlen(MODEL_FOLDER);
  name = format_text(reader->arena, "%s%s", reader->folder, name);
  Lookup lookup = {side_file(reader->stage->source, name), (uint64_t)get_int(place, MIL_VALUE_BLOB_FILE_VALUE__OFFSET),
                   element, type_count(type)};
  const char *problem = attempt_in(reader->arena, look_up_bytes, &lookup);
  require(!problem, "in '%s', %s", name, problem);
  return from_bytes(reader->arena, type, element, lookup.bytes.data);
}

// ---- Values in the message

static Value *from_listing(Arena *arena, const Message *holder, int field, DType listed, const Type *type) {
  require(field_count(holder, field) == type_count(type), "it has %d elements where its shape needs %lld",
          field_count(holder, field), (long long)type_count(type));
  require((listed == DTYPE_STRING) == (type->dtype == DTYPE_STRING), "its elements are not %s",
          dtype_name(type->dtype));
  if (type_count(type) == 0) return constant_copy(arena, type, "");
  if (listed == type->dtype && listed != DTYPE_BOOL)
    return constant_view(arena, type, message_field(holder, field)->items);
  Tensor tensor = tensor_new(arena, type);
  for (int i = 0; i < field_count(holder, field); i++) {
    if (dtype_in(listed, FLOATS)) {
      tensor_set_real(&tensor, i, get_real_at(holder, field, i));
    } else {
      tensor_set_integer(&tensor, i, get_int_at(holder, field, i));
    }
  }
  return constant_view(arena, type, tensor.data);
}

static Value *read_immediate(Arena *arena, const Message *tensor, const Type *type, const MilElement *element) {
  for (const MilListing *listing = mil_listings; listing->holder; listing++) {
    const Message *holder = get_message(tensor, listing->holder);
    if (holder) return from_listing(arena, holder, listing->values, listing->dtype, type);
  }
  require(!dtype_in(type->dtype, STRINGS | BOOLEANS) || type_count(type) == 0, "it has no elements");
  Slice bytes = get_bytes(get_message(tensor, MIL_TENSOR_VALUE__BYTES), MIL_TENSOR_VALUE_REPEATED_BYTES__VALUES);
  size_t size = element_bytes(element, type_count(type));
  require(bytes.size == size, "it has %zu bytes where its shape needs %zu", bytes.size, size);
  return size ? from_bytes(arena, type, element, bytes.data) : constant_copy(arena, type, "");
}

static Value *read_list(ProgramReader *reader, const Message *list, DType dtype) {
  Type type = {dtype, .rank = 1, .dims = {dim_of(field_count(list, MIL_LIST_VALUE__VALUES))}};
  Tensor vector = tensor_new(reader->arena, &type);
  for (int i = 0; i < vector.dims[0]; i++) {
    const Value *item = read_value(reader, get_message_at(list, MIL_LIST_VALUE__VALUES, i));
    require(item->type.dtype == dtype && item->type.rank == 0, "item %d of a list is not one %s", i, dtype_name(dtype));
    memcpy(tensor_element(&vector, i), constant_bytes(reader->arena, item), (size_t)dtype_size(dtype));
  }
  return constant_view(reader->arena, &type, vector.data);
}

Value *read_value(ProgramReader *reader, const Message *value) {
  const Message *declared = get_message(value, MIL_VALUE__TYPE);
  const Message *immediate = get_message(value, MIL_VALUE__IMMEDIATE_VALUE);
  const Message *place = get_message(value, MIL_VALUE__BLOB_FILE_VALUE);
  Type type = read_value_type(reader->arena, declared);
  require(type.dtype != DTYPE_UNKNOWN, "a constant is neither a tensor nor a list");
  if (field_present(declared, MIL_VALUE_TYPE__LIST_TYPE))
    return read_list(reader, get_message(immediate, MIL_VALUE_IMMEDIATE_VALUE__LIST), type.dtype);
  require(type_is_static(&type), "a constant has no definite shape");
  const MilElement *element = tensor_element_type(declared);
  if (place) return read_file_value(reader, place, &type, element);
  return read_immediate(reader->arena, get_message(immediate, MIL_VALUE_IMMEDIATE_VALUE__TENSOR), &type, element);
}
