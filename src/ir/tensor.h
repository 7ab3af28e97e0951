// Elements in memory, in row-major order.
#pragma once

#include "ir/type.h"

typedef struct {
  DType dtype;
  int rank;
  int64_t dims[MAX_RANK];
  void *data;
} Tensor;

// The type must be static.
Tensor tensor_view(const Type *type, const void *data);
Tensor tensor_new(Arena *arena, const Type *type);
// With whatever its elements point to.
Tensor tensor_copy(Arena *arena, const Tensor *tensor);
// Converts each element as a cast does.
Tensor tensor_converted(Arena *arena, const Tensor *tensor, DType dtype);
// As float64, int64 or uint64, whichever holds every element.
Tensor tensor_widened(Arena *arena, const Tensor *tensor);
void tensor_convert_into(const Tensor *source, const Tensor *destination);

static inline Type tensor_type(const Tensor *tensor) {
  return type_of_sizes(tensor->dtype, tensor->rank, tensor->dims);
}

// The type, with the sizes that the tensor has.
Type type_with_shape(const Type *type, const Tensor *tensor);

static inline int64_t tensor_product(const Tensor *tensor, int begin, int end) {
  int64_t product = 1;
  for (int i = begin; i < end; i++) product *= tensor->dims[i];
  return product;
}

static inline int64_t tensor_count(const Tensor *tensor) { return tensor_product(tensor, 0, tensor->rank); }
static inline int64_t tensor_stride(const Tensor *tensor, int axis) {
  return tensor_product(tensor, axis + 1, tensor->rank);
}
static inline size_t tensor_bytes(const Tensor *tensor) {
  return (size_t)(tensor_count(tensor) * dtype_size(tensor->dtype));
}
static inline char *tensor_element(const Tensor *tensor, int64_t index) {
  return (char *)tensor->data + index * dtype_size(tensor->dtype);
}
static inline Lane tensor_lane(const Tensor *tensor, int64_t offset, int64_t stride) {
  return (Lane){tensor->dtype, tensor->data, offset, stride};
}

// A view of complex numbers as a vector of their parts; any other tensor as it is.
Tensor tensor_as_reals(const Tensor *tensor);

bool tensor_same_shape(const Tensor *a, const Tensor *b);

double tensor_real(const Tensor *tensor, int64_t index);
int64_t tensor_integer(const Tensor *tensor, int64_t index);
void tensor_set_real(const Tensor *tensor, int64_t index, double value);
void tensor_set_integer(const Tensor *tensor, int64_t index, int64_t value);
