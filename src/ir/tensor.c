#include "ir/tensor.h"

#include "base/numbers.h"

Tensor tensor_view(const Type *type, const void *data) {
  Tensor tensor = {.dtype = type->dtype, .rank = type->rank, .data = (void *)data};
  for (int i = 0; i < type->rank; i++) tensor.dims[i] = type->dims[i].constant;
  return tensor;
}

Type type_with_shape(const Type *type, const Tensor *tensor) {
  Type concrete = tensor_type(tensor);
  concrete.quantization = type->quantization;
  concrete.container = type->container;
  return concrete;
}

Tensor tensor_new(Arena *arena, const Type *type) {
  return tensor_view(type, arena_buffer(arena, (size_t)type_bytes(type)));
}

Tensor tensor_copy(Arena *arena, const Tensor *tensor) {
  Tensor copy = *tensor;
  copy.data = arena_copy(arena, tensor->data, tensor_bytes(tensor));
  Slice *strings = copy.data;
  const Tensor **elements = copy.data;
  for (int64_t i = 0; dtype_in(copy.dtype, REFERENCES) && i < tensor_count(&copy); i++) {
    if (copy.dtype == DTYPE_STRING) {
      strings[i].data = slice_to_text(arena, strings[i]);
    } else {
      Tensor element = tensor_copy(arena, elements[i]);
      elements[i] = arena_copy(arena, &element, sizeof element);
    }
  }
  return copy;
}

Tensor tensor_converted(Arena *arena, const Tensor *tensor, DType dtype) {
  Tensor converted = *tensor;
  converted.dtype = dtype;
  converted.data = arena_buffer(arena, tensor_bytes(&converted));
  tensor_convert_into(tensor, &converted);
  return converted;
}

Tensor tensor_widened(Arena *arena, const Tensor *tensor) {
  if (tensor->dtype == DTYPE_UINT64) return *tensor;
  return tensor_converted(arena, tensor, dtype_in(tensor->dtype, FLOATS) ? DTYPE_FLOAT64 : DTYPE_INT64);
}

void tensor_convert_into(const Tensor *source, const Tensor *destination) {
  enum { CHUNK = 256 };
  int64_t count = tensor_count(source);
  for (int64_t done = 0; done < count; done += CHUNK) {
    int64_t size = min64(CHUNK, count - done);
    if (dtype_in(source->dtype, FLOATS | SMALL_FLOATS) || dtype_in(destination->dtype, FLOATS | SMALL_FLOATS)) {
      double values[CHUNK];
      load_reals(tensor_lane(source, done, 1), size, values);
      store_reals(tensor_lane(destination, done, 1), size, values);
    } else {
      int64_t values[CHUNK];
      load_integers(tensor_lane(source, done, 1), size, values);
      store_integers(tensor_lane(destination, done, 1), size, values);
    }
  }
}

Tensor tensor_as_reals(const Tensor *tensor) {
  if (tensor->dtype != DTYPE_COMPLEX64 && tensor->dtype != DTYPE_COMPLEX128) return *tensor;
  return (Tensor){
      tensor->dtype == DTYPE_COMPLEX64 ? DTYPE_FLOAT32 : DTYPE_FLOAT64, 1, {2 * tensor_count(tensor)}, tensor->data};
}

bool tensor_same_shape(const Tensor *a, const Tensor *b) {
  return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof *a->dims) == 0;
}

double tensor_real(const Tensor *tensor, int64_t index) {
  double value = 0;
  load_reals(tensor_lane(tensor, index, 1), 1, &value);
  return value;
}

int64_t tensor_integer(const Tensor *tensor, int64_t index) {
  int64_t value = 0;
  load_integers(tensor_lane(tensor, index, 1), 1, &value);
  return value;
}

void tensor_set_real(const Tensor *tensor, int64_t index, double value) {
  store_reals(tensor_lane(tensor, index, 1), 1, &value);
}

void tensor_set_integer(const Tensor *tensor, int64_t index, int64_t value) {
  store_integers(tensor_lane(tensor, index, 1), 1, &value);
}
