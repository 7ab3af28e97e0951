#include "ir/quantization.h"

#include <math.h>

#include "base/map.h"

enum { MAX_ZERO_POINT = 1 << 16 }; // kernels rely on it to leave room in an int32

const Quantization *quantization_new(Arena *arena, int axis, int count, const float *scales,
                                     const int32_t *zero_points) {
  require(count > 0, "quantisation needs at least one scale");
  for (int i = 0; i < count; i++) {
    require(isfinite(scales[i]) && scales[i] >= 0, "%g is not a valid quantisation scale", scales[i]);
    require(zero_points[i] >= -MAX_ZERO_POINT && zero_points[i] <= MAX_ZERO_POINT, "%d is not a valid zero point",
            zero_points[i]);
  }
  Quantization *quantization = NEW(arena, Quantization);
  *quantization = (Quantization){count == 1 ? PER_TENSOR : axis, count, scales, zero_points, 0};
  uint64_t hash =
      hash_bytes((uint64_t)quantization->axis, (Slice){(const char *)scales, (size_t)count * sizeof(float)});
  quantization->hash = hash_bytes(hash, (Slice){(const char *)zero_points, (size_t)count * sizeof(int32_t)});
  return quantization;
}

const Quantization *quantization_on_axis(Arena *arena, const Quantization *quantization, int axis) {
  return quantization_new(arena, axis, quantization->count, quantization->scales, quantization->zero_points);
}

const Quantization *product_quantization(Arena *arena, const Quantization *input, const Quantization *weight) {
  float *scales = NEW_ARRAY(arena, float, weight->count);
  for (int i = 0; i < weight->count; i++) scales[i] = input->scales[0] * weight->scales[i];
  return quantization_new(arena, 0, weight->count, scales, NEW_ARRAY(arena, int32_t, weight->count));
}

bool quantization_is_centered(const Quantization *quantization) {
  for (int i = 0; i < quantization->count; i++) {
    if (quantization->zero_points[i]) return false;
  }
  return true;
}

bool quantization_equal(const Quantization *a, const Quantization *b) {
  return a == b || (a && b && a->hash == b->hash);
}
