// Which input positions each output position of a resize is made from.
#pragma once

#include "ir/graph.h"

enum { MAX_WHOLE_SCALE = 1 << 16 }; // up to which a whole scale multiplies a size exactly

// The result is (1 - weight) * x[low] + weight * x[high].
typedef struct {
  int64_t low, high;
  float weight;
} Sample;

// `scale` is the model's own scale, or 0 where it gives the size instead.
Sample resize_sample(const Attributes *attributes, int64_t input_size, int64_t output_size, float scale,
                     int64_t position);

// The scale for listed axis number `index`: 0 if the model gives sizes, and NaN if it is not a constant.
float resize_scale(const Node *node, int index);

// Whether the node would give the same result with these attributes, and sizes in place of any scales.
bool resize_is_same_with(const Node *node, const Attributes *other);
