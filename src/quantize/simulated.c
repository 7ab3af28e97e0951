// Ranges that training has simulated.
#include <math.h>

#include "quantize/quantize.h"

// The codes of the simulation are 0 to 255, or 1 to 255 if narrow, and zero is the nearest of them.
static const Quantization *simulated_quantization(Arena *arena, const Node *node, DType dtype) {
  Tensor low = constant_tensor(arena, node->inputs.at[1]);
  Tensor high = constant_tensor(arena, node->inputs.at[2]);
  int count = (int)tensor_count(&low);
  int axis = PER_TENSOR;
  for (int i = 0; i < low.rank; i++) {
    if (low.dims[i] > 1) axis = input_type(node, 0)->rank - low.rank + i;
  }
  if (!tensor_same_shape(&low, &high) || (axis != PER_TENSOR && input_type(node, 0)->dims[axis].constant != count))
    return NULL;
  float lowest = node->attributes.exclusive;
  float highest = (float)((1 << node->attributes.size) - 1);
  float *scales = NEW_ARRAY(arena, float, count);
  int32_t *zero_points = NEW_ARRAY(arena, int32_t, count);
  for (int i = 0; i < count; i++) {
    scales[i] = (float)(tensor_real(&high, i) - tensor_real(&low, i)) / (highest - lowest);
    if (!isnormal(scales[i]) || scales[i] < 0) return NULL;
    float zero_point = fminf(fmaxf(lowest - (float)tensor_real(&low, i) / scales[i], lowest), highest);
    zero_points[i] = (int32_t)floorf(zero_point + 0.5F) + (int32_t)dtype_lowest(dtype);
  }
  return quantization_new(arena, axis, count, scales, zero_points);
}

static Value *adopt_range(Builder *builder, const Node *node) {
  DType dtype = *(const DType *)builder->pass->context;
  if (node->op != OP_FAKE_QUANTIZE || !node->inputs.at[1]->is_constant || !node->inputs.at[2]->is_constant) return NULL;
  Value *x = node->inputs.at[0];
  if (x->is_constant && dtype == DTYPE_INT16) dtype = DTYPE_INT8;
  bool fits = node->attributes.size == dtype_bits(dtype) && x->type.dtype == DTYPE_FLOAT32 && x->type.rank != UNRANKED;
  const Quantization *quantization = fits ? simulated_quantization(builder->arena, node, dtype) : NULL;
  if (!quantization) return NULL;
  if (!x->is_constant) return dequantize(builder, quantize(builder, x, dtype, quantization));

  // Signed weights have no zero point. One that training gave another is rounded afresh, from its simulated values.
  x = operators[node->op]->decompose(builder, node);
  if (dtype == DTYPE_INT8 && !quantization_is_centered(quantization)) return x;
  return dequantize(builder, quantize(builder, x, dtype, quantization));
}

const Graph *adopt_simulated_ranges(Arena *arena, const Graph *graph, DType dtype) {
  return rebuild_graph(&(Pass){.arena = arena, .rule = adopt_range, .context = &dtype}, graph, graph->inputs);
}
