// A TensorProto as a constant.
#include "formats/tensorflow/reader.h"

enum { MAX_WRITTEN_OUT_BYTES = 1 << 16 }; // of a tensor that repeats its last value; a larger one stays a splat

Value *tf_string(Builder *builder, Slice text) { return constant_copy(builder->arena, &(Type){DTYPE_STRING}, &text); }

static int field_of_values(DType dtype) {
  switch (dtype) {
  case DTYPE_FLOAT32: return TF_TENSOR__FLOAT_VAL;
  case DTYPE_FLOAT64: return TF_TENSOR__DOUBLE_VAL;
  case DTYPE_FLOAT16:
  case DTYPE_BFLOAT16: return TF_TENSOR__HALF_VAL;
  case DTYPE_INT64: return TF_TENSOR__INT64_VAL;
  case DTYPE_UINT32: return TF_TENSOR__UINT32_VAL;
  case DTYPE_UINT64: return TF_TENSOR__UINT64_VAL;
  case DTYPE_BOOL: return TF_TENSOR__BOOL_VAL;
  case DTYPE_STRING: return TF_TENSOR__STRING_VAL;
  case DTYPE_COMPLEX64: return TF_TENSOR__SCOMPLEX_VAL;
  case DTYPE_COMPLEX128: return TF_TENSOR__DCOMPLEX_VAL;
  default: return TF_TENSOR__INT_VAL;
  }
}

// The elements that the field of their type lists, laid end to end.
static Slice listed_elements(Arena *arena, const Message *tensor, DType dtype) {
  if (dtype_in(dtype, SMALL_FLOATS)) return get_bytes(tensor, TF_TENSOR__FLOAT8_VAL);
  int field = field_of_values(dtype);
  const Field *items = message_field(tensor, field);
  size_t size = (size_t)dtype_size(dtype);
  size_t item_size = dtype == DTYPE_STRING ? size : (size_t)kind_size(tensor->schema[field].kind);
  if (item_size <= size) return (Slice){items->items, items->count * item_size};
  char *narrowed = arena_array(arena, items->count, size);
  for (size_t i = 0; i < items->count; i++)
    memcpy(narrowed + i * size, (const char *)items->items + i * item_size, size);
  return (Slice){narrowed, items->count * size};
}

// The last of too few elements stands for the rest. Without any, they are zeros.
static Value *filled_up(Builder *builder, const Type *type, Slice elements) {
  static const char zeros[sizeof(double[2])];
  Arena *arena = builder->arena;
  size_t size = (size_t)dtype_size(type->dtype);
  const char *last = elements.size ? elements.data + elements.size - size : zeros;
  if (type_bytes(type) <= MAX_WRITTEN_OUT_BYTES) {
    Tensor whole = tensor_new(arena, type);
    for (size_t at = 0; at < tensor_bytes(&whole); at += size)
      memcpy((char *)whole.data + at, at < elements.size ? elements.data + at : last, size);
    return constant_copy(arena, type, whole.data);
  }
  Value *shape = integer_vector(builder, type->rank, tensor_view(type, NULL).dims);
  Value *filler = constant_copy(arena, &(Type){type->dtype}, last);
  if (elements.size <= size) return expand(builder, filler, shape);
  int64_t count = (int64_t)(elements.size / size);
  Value *head = constant_view(arena, &(Type){type->dtype, 1, .dims = {dim_of(count)}}, elements.data);
  return reshape(builder,
                 pad(builder, head, INTEGERS_OF(builder, 0), INTEGERS_OF(builder, type_count(type) - count), filler),
                 shape);
}

Value *tf_read_tensor(Builder *builder, const Message *tensor) {
  Arena *arena = builder->arena;
  require(tensor, "it has no value");
  DType dtype = dtype_from_tf(get_int(tensor, TF_TENSOR__DTYPE));
  const Message *shape = get_message(tensor, TF_TENSOR__TENSOR_SHAPE);
  Type type = shape ? type_from_tf_shape(arena, dtype, shape) : (Type){dtype};
  require(type_is_static(&type), "a constant cannot be %s", type_text(arena, &type));
  Slice content = get_bytes(tensor, TF_TENSOR__TENSOR_CONTENT);
  require_supported(!content.size || dtype != DTYPE_STRING, "strings in one block of bytes are not supported");
  Slice elements = content.size ? content : listed_elements(arena, tensor, dtype);
  size_t size = (size_t)type_bytes(&type);
  bool is_short = !content.size && elements.size < size && elements.size % (size_t)dtype_size(dtype) == 0;
  if (is_short || size == 0) return filled_up(builder, &type, (Slice){elements.data, size ? elements.size : 0});
  require(elements.size == size, "its value has %zu bytes, but %s takes %zu", elements.size, type_text(arena, &type),
          size);
  return constant_view(arena, &type, elements.data);
}
