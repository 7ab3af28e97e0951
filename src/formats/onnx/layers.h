// What the readers of layers and of image operators share.
#pragma once

#include "formats/onnx/reader.h"
#include "recipes/precision.h"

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
