#include "ir/tensor.h"

#include "base/numbers.h"

Tensor tensor_view(const Type *type, const void *data) {
  Tensor tensor = {.dtype = type->dtype, .rank = type->rank, .data = (void *)data};
  for (int i = 0; i < type->rank; i++) tensor.dims[i] = type->dims[i].constant;
  return tensor;
}

Tensor tensor_new(Arena *arena, const Type *type) {
  return tensor_view(type, arena_buffer(arena, (size_t)type_bytes(type)));
}

Tensor tensor_copy(Arena *arena, const Tensor *tensor) {
  Tensor copy = *tensor;
  copy.data = arena_copy(arena, tensor->data, tensor_bytes(tensor));
  return copy;
}

Tensor tensor_converted(Arena *arena, const Tensor *tensor, DType dtype) {
  Tensor converted = *tensor;
  converted.dtype = dtype;
  converted.data = arena_buffer(arena, tensor_bytes(&converted));
  tensor_convert_into(tensor, &converted);
  return converted;
}

void tensor_convert_into(const Tensor *source, const Tensor *destination) {
  enum { CHUNK = 256 };
  int64_t count = tensor_count(source);
  for (int64_t done = 0; done < count; done += CHUNK) {
    int64_t size = min64(CHUNK, count - done);
    if (dtype_in(source->dtype, FLOATS) || dtype_in(destination->dtype, FLOATS)) {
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
