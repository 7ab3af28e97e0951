// What the readers of layers and of image operators share.
#pragma once

#include "formats/onnx/reader.h"

// In the float type that a chain of operations on x should be computed in.
static inline Value *widened(Builder *builder, Value *x) {
  return x->type.dtype == DTYPE_FLOAT64 ? x : cast(builder, x, DTYPE_FLOAT32);
}

// ---- read_layers.c

Attributes read_window(Import *import, int rank);
Attributes read_pool_window(Import *import);

// ---- read_patches.c

Value *read_max_pool_with_indices(Import *import);
Value *read_max_unpool(Import *import);
Value *read_columns_to_image(Import *import);
Value *read_deformable_conv(Import *import);

// ---- read_resize.c, read_recurrent.c

Value *read_resize(Import *import);
Value *read_recurrent(Import *import);
