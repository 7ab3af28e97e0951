// Element types, shapes and maps, as TensorFlow's messages have them.
#include "formats/tensorflow/tensorflow.h"

enum { REFERENCE_OFFSET = TF_TYPE(FLOAT_REF) - TF_TYPE(FLOAT) };

// The first row with a dtype is the one that is written.
static const struct {
  int code;
  DType dtype;
  const char *name;
} types[] = {
    {TF_TYPE(FLOAT), DTYPE_FLOAT32, "float"},
    {TF_TYPE(INT32), DTYPE_INT32, "int32"},
    {TF_TYPE(INT64), DTYPE_INT64, "int64"},
    {TF_TYPE(BOOL), DTYPE_BOOL, "bool"},
    {TF_TYPE(DOUBLE), DTYPE_FLOAT64, "double"},
    {TF_TYPE(HALF), DTYPE_FLOAT16, "half"},
    {TF_TYPE(BFLOAT16), DTYPE_BFLOAT16, "bfloat16"},
    {TF_TYPE(INT8), DTYPE_INT8, "int8"},
    {TF_TYPE(UINT8), DTYPE_UINT8, "uint8"},
    {TF_TYPE(INT16), DTYPE_INT16, "int16"},
    {TF_TYPE(UINT16), DTYPE_UINT16, "uint16"},
    {TF_TYPE(UINT32), DTYPE_UINT32, "uint32"},
    {TF_TYPE(UINT64), DTYPE_UINT64, "uint64"},
    {TF_TYPE(STRING), DTYPE_STRING, "string"},
    {TF_TYPE(COMPLEX64), DTYPE_COMPLEX64, "complex64"},
    {TF_TYPE(COMPLEX128), DTYPE_COMPLEX128, "complex128"},
    {TF_TYPE(QINT8), DTYPE_INT8, "qint8"},
    {TF_TYPE(QUINT8), DTYPE_UINT8, "quint8"},
    {TF_TYPE(QINT16), DTYPE_INT16, "qint16"},
    {TF_TYPE(QUINT16), DTYPE_UINT16, "quint16"},
    {TF_TYPE(QINT32), DTYPE_INT32, "qint32"},
    {TF_TYPE(RESOURCE), DTYPE_UNKNOWN, "resource"},
    {TF_TYPE(VARIANT), DTYPE_UNKNOWN, "variant"},
    {TF_TYPE(FLOAT8_E5M2), DTYPE_FLOAT8_E5M2, "float8_e5m2"},
    {TF_TYPE(FLOAT8_E4M3FN), DTYPE_FLOAT8_E4M3FN, "float8_e4m3fn"},
    {TF_TYPE(FLOAT8_E4M3FNUZ), DTYPE_FLOAT8_E4M3FNUZ, "float8_e4m3fnuz"},
    {TF_TYPE(FLOAT8_E4M3B11FNUZ), DTYPE_UNKNOWN, "float8_e4m3b11fnuz"},
    {TF_TYPE(FLOAT8_E5M2FNUZ), DTYPE_FLOAT8_E5M2FNUZ, "float8_e5m2fnuz"},
    {TF_TYPE(FLOAT4_E2M1FN), DTYPE_FLOAT4_E2M1, "float4_e2m1fn"},
    {TF_TYPE(INT4), DTYPE_INT4, "int4"},
    {TF_TYPE(UINT4), DTYPE_UINT4, "uint4"},
    {TF_TYPE(INT2), DTYPE_INT2, "int2"},
    {TF_TYPE(UINT2), DTYPE_UINT2, "uint2"},
};

int64_t tf_base_type(int64_t code) { return code > REFERENCE_OFFSET ? code - REFERENCE_OFFSET : code; }

DType find_tf_dtype(int64_t code) {
  for (int i = 0; i < COUNT_OF(types); i++) {
    if (types[i].code == tf_base_type(code)) return types[i].dtype;
  }
  return DTYPE_UNKNOWN;
}

DType dtype_from_tf(int64_t code) {
  DType dtype = find_tf_dtype(code);
  if (dtype) return dtype;
  require(tf_type_name(tf_base_type(code)), "there is no element type %lld", (long long)code);
  fail_unsupported("the element type %s is not supported", tf_type_name(tf_base_type(code)));
}

int dtype_to_tf(DType dtype) {
  for (int i = 0; i < COUNT_OF(types) && dtype; i++) {
    if (types[i].dtype == dtype) return types[i].code;
  }
  return 0;
}

const char *tf_type_name(int64_t code) {
  for (int i = 0; i < COUNT_OF(types); i++) {
    if (types[i].code == code) return types[i].name;
  }
  return NULL;
}

int tf_type_named(Slice name) {
  for (int i = 0; i < COUNT_OF(types); i++) {
    if (slice_is(name, types[i].name)) return types[i].code;
  }
  return 0;
}

Type type_from_tf_shape(Arena *arena, DType dtype, const Message *shape) {
  if (!shape || get_int(shape, TF_TENSOR_SHAPE__UNKNOWN_RANK)) return (Type){dtype, UNRANKED};
  Type type = {dtype, checked_rank(field_count(shape, TF_TENSOR_SHAPE__DIM))};
  for (int axis = 0; axis < type.rank; axis++) {
    int64_t size = get_int(get_message_at(shape, TF_TENSOR_SHAPE__DIM, axis), TF_TENSOR_SHAPE_DIM__SIZE);
    require(size >= -1, "a shape has the size %lld", (long long)size);
    type.dims[axis] = size < 0 ? dim_unknown(arena) : dim_of(size);
  }
  return type;
}

void put_tf_shape(Message *shape, const Type *type) {
  if (type->rank == UNRANKED) put_int(shape, TF_TENSOR_SHAPE__UNKNOWN_RANK, true);
  for (int axis = 0; axis < type->rank; axis++) {
    Dim dim = type->dims[axis];
    put_int(put_new_message(shape, TF_TENSOR_SHAPE__DIM), TF_TENSOR_SHAPE_DIM__SIZE,
            dim_is_known(dim) ? dim.constant : -1);
  }
}

// Of two entries with one key, the last counts.
Message *map_field_get(const Message *message, int field, Slice key) {
  for (int i = field_count(message, field) - 1; i >= 0; i--) {
    const Message *entry = get_message_at(message, field, i);
    if (slice_equals(entry_key(entry), key)) return entry_value(entry);
  }
  return NULL;
}

Message *entry_value(const Message *entry) {
  int field = entry->type + 2;
  Message *value = get_message(entry, field);
  return value ? value : message_new(entry->arena, entry->schema, entry->schema[field].target);
}

Message *map_field_put(Message *message, int field, const char *key) {
  Message *entry = put_new_message(message, field);
  put_text(entry, entry->type + 1, key);
  return put_new_message(entry, entry->type + 2);
}
