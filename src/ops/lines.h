// A tensor seen as the lines that run along one axis.
#pragma once

#include "ir/tensor.h"

typedef struct {
  int64_t count, length, stride;
} Lines;

static inline Lines lines_along(const Tensor *tensor, int axis) {
  int64_t stride = tensor_stride(tensor, axis);
  return (Lines){tensor_product(tensor, 0, axis) * stride, tensor->dims[axis], stride};
}

static inline int64_t line_start(const Lines *lines, int64_t line) {
  return line / lines->stride * lines->length * lines->stride + line % lines->stride;
}
