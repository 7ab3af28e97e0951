// Types and constants.
#include "base/numbers.h"
#include "formats/coreml/program/writer.h"

// ---- Types

DType carried_dtype(DType dtype) {
  if (dtype_in(dtype, INTEGERS | SMALL_INTEGERS)) return DTYPE_INT32;
  return dtype == DTYPE_FLOAT16 || !dtype_in(dtype, FLOATS | SMALL_FLOATS) ? dtype : DTYPE_FLOAT32;
}

Type carried_type(const Type *type) {
  Type carried = *type;
  carried.dtype = carried_dtype(type->dtype);
  carried.quantization = NULL;
  return carried;
}

static void put_dimension(Message *owner, int field, Dim size) {
  Message *dimension = put_new_message(owner, field);
  if (!dim_is_known(size)) {
    put_new_message(dimension, MIL_DIMENSION__UNKNOWN);
    return;
  }
  put_int(put_new_message(dimension, MIL_DIMENSION__CONSTANT), MIL_DIMENSION_CONSTANT_DIMENSION__SIZE, size.constant);
}

static void put_tensor_type(Message *owner, int field, const Type *type, const MilElement *element) {
  Message *tensor = put_new_message(put_new_message(owner, field), MIL_VALUE_TYPE__TENSOR_TYPE);
  put_int(tensor, MIL_TENSOR_TYPE__DATA_TYPE, element->code);
  if (type->rank) put_int(tensor, MIL_TENSOR_TYPE__RANK, type->rank);
  for (int axis = 0; axis < type->rank; axis++) put_dimension(tensor, MIL_TENSOR_TYPE__DIMENSIONS, type->dims[axis]);
}

void put_value_type(Message *owner, int field, const Type *type) {
  put_tensor_type(owner, field, type, element_of(type->dtype));
}

void put_named_type(Message *owner, int field, const char *name, const Type *type) {
  Message *named = put_new_message(owner, field);
  put_text(named, MIL_NAMED_VALUE_TYPE__NAME, name);
  put_value_type(named, MIL_NAMED_VALUE_TYPE__TYPE, type);
}

// ---- Values

typedef struct {
  const Value *numbers; // uint8
  size_t bits, size;
} Packing;

static const void *produce_packed(Arena *scratch, const void *source) {
  const Packing *packing = source;
  const uint8_t *numbers = constant_bytes(scratch, packing->numbers);
  uint8_t *packed = NEW_ARRAY(scratch, uint8_t, packing->size + 1);
  for (size_t i = 0, count = (size_t)type_count(&packing->numbers->type); i < count; i++) {
    unsigned window = (unsigned)numbers[i] << (i * packing->bits % 8);
    packed[i * packing->bits / 8] |= (uint8_t)window;
    packed[i * packing->bits / 8 + 1] |= (uint8_t)(window >> 8);
  }
  return packed;
}

static Payload element_payload(Arena *arena, const Value *constant, const MilElement *element) {
  if (element->bits == dtype_bits(constant->type.dtype)) return constant_payload(constant);
  Packing packing = {constant, (size_t)element->bits, element_bytes(element, type_count(&constant->type))};
  return (Payload){packing.size, produce_packed, arena_copy(arena, &packing, sizeof packing)};
}

static void put_listed(Arena *arena, Message *tensor_value, const Value *constant) {
  const MilListing *listing = listing_of(constant->type.dtype);
  Tensor tensor = constant_tensor(arena, constant);
  set_field(put_new_message(tensor_value, listing->holder), listing->values,
            (Field){tensor.data, (size_t)tensor_count(&tensor)});
}

static bool goes_to_blob(const ProgramWriter *program, const Value *constant, const MilElement *element) {
  enum { FEWEST_ELEMENTS = 10 };
  bool is_always_known = dtype_in(element->dtype, FLOATS | BYTE_INTEGERS);
  return element->blob_code && (is_always_known || program->version >= IOS18) &&
         type_count(&constant->type) >= FEWEST_ELEMENTS;
}

static void put_in_blob(ProgramWriter *program, Message *value, uint64_t key, BlobEntry entry) {
  const uint64_t *offset = map_get(&program->offsets, SLICE_OF(key));
  if (!offset) {
    offset = arena_copy(program->arena, &(uint64_t){blob_add(program->arena, &program->blob, entry)}, sizeof *offset);
    map_put(&program->offsets, SLICE_OF(key), offset);
  }
  Message *place = put_new_message(value, MIL_VALUE__BLOB_FILE_VALUE);
  put_text(place, MIL_VALUE_BLOB_FILE_VALUE__FILE_NAME, MODEL_FOLDER WEIGHT_FILE);
  put_int(place, MIL_VALUE_BLOB_FILE_VALUE__OFFSET, (int64_t)*offset);
}

static Message *new_value(Arena *arena, const Type *type, const MilElement *element) {
  Message *value = message_new(arena, coreml_schema, MIL_VALUE);
  put_tensor_type(value, MIL_VALUE__TYPE, type, element);
  return value;
}

static Message *immediate_tensor(Message *value) {
  return put_new_message(put_new_message(value, MIL_VALUE__IMMEDIATE_VALUE), MIL_VALUE_IMMEDIATE_VALUE__TENSOR);
}

Message *text_value(Arena *arena, const char *text) {
  Message *value = new_value(arena, &(Type){DTYPE_STRING}, element_of(DTYPE_STRING));
  put_text(put_new_message(immediate_tensor(value), MIL_TENSOR_VALUE__STRINGS),
           MIL_TENSOR_VALUE_REPEATED_STRINGS__VALUES, text);
  return value;
}

Message *constant_value(ProgramWriter *program, const Value *constant, const MilElement *element) {
  Arena *arena = program->arena;
  Type type = constant->type;
  Payload payload =
      element_is_in_bytes(element) || element->blob_code ? element_payload(arena, constant, element) : (Payload){0};
  if (element->bits < 8 && program->version < IOS18) { // it has no such types yet, and takes the packed bytes
    type = (Type){DTYPE_UINT8, .rank = 1, .dims = {dim_of((int64_t)payload.size)}};
    element = element_of(DTYPE_UINT8);
  }
  Message *value = new_value(arena, &type, element);
  if (goes_to_blob(program, constant, element)) {
    uint64_t key = hash_number(hash_number(constant->fingerprint, payload.size), (uint64_t)element->code);
    put_in_blob(program, value, key, (BlobEntry){element, type_count(&type), payload});
  } else if (element_is_in_bytes(element)) {
    put_payload(put_new_message(immediate_tensor(value), MIL_TENSOR_VALUE__BYTES),
                MIL_TENSOR_VALUE_REPEATED_BYTES__VALUES, payload);
  } else {
    put_listed(arena, immediate_tensor(value), constant);
  }
  return value;
}

Message *list_value(ProgramWriter *program, const Value *vector) {
  Type item = {vector->type.dtype};
  Message *value = message_new(program->arena, coreml_schema, MIL_VALUE);
  Message *type = put_new_message(put_new_message(value, MIL_VALUE__TYPE), MIL_VALUE_TYPE__LIST_TYPE);
  put_value_type(type, MIL_LIST_TYPE__TYPE, &item);
  put_dimension(type, MIL_LIST_TYPE__LENGTH, vector->type.dims[0]);
  Message *list = put_new_message(put_new_message(value, MIL_VALUE__IMMEDIATE_VALUE), MIL_VALUE_IMMEDIATE_VALUE__LIST);
  const MilListing *listing = listing_of(item.dtype);
  Tensor items = constant_tensor(program->arena, vector);
  for (int64_t i = 0; i < tensor_count(&items); i++) {
    Message *label = new_value(program->arena, &item, element_of(item.dtype));
    Message *holder = put_new_message(immediate_tensor(label), listing->holder);
    if (item.dtype == DTYPE_STRING) {
      put_valid_text(holder, listing->values, ((const Slice *)items.data)[i]);
    } else {
      put_int(holder, listing->values, tensor_integer(&items, i));
    }
    put_message(list, MIL_LIST_VALUE__VALUES, label);
  }
  return value;
}

// ---- Constants

Symbol unshared_symbol(BlockWriter *writer, const Value *constant) {
  Statement *statement = begin_statement(writer->top, "const");
  put_attribute(statement, "val", constant_value(writer->program, constant, element_of(constant->type.dtype)));
  return end_as(statement, new_name(writer, constant->name ? constant->name : "const"), &constant->type);
}

Symbol literal_symbol(BlockWriter *writer, const Value *constant) {
  Map *constants = &writer->top->constants;
  const Symbol *known = map_get(constants, SLICE_OF(constant->fingerprint));
  if (known) return *known;
  Symbol symbol = unshared_symbol(writer, constant);
  map_put(constants, SLICE_OF(constant->fingerprint), arena_copy(writer->arena, &symbol, sizeof symbol));
  return symbol;
}

// A bound that means "to the end" saturates.
Value *carried_constant(BlockWriter *writer, Value *weight) {
  Builder *folder = writer->program->folder;
  Value *constant = weight->is_constant ? weight : build_like(folder, weight->producer, weight->producer->inputs);
  if (constant->type.quantization) constant = retype(folder, constant, NULL);
  if (constant->type.dtype == DTYPE_INT64)
    constant = with_number(folder, OP_MAX, with_number(folder, OP_MIN, constant, INT32_MAX), -INT32_MAX - 1);
  return cast(folder, constant, carried_dtype(constant->type.dtype));
}
