// MIL orders the gates of an LSTM (input, forget, output, cell), and those of a GRU (reset, candidate, update).
#include "formats/coreml/program/program.h"

Axes mil_gate_places(Op op) {
  if (op == OP_RNN) return AXES(0);
  return op == OP_LSTM ? AXES(0, 2, 1, 3) : AXES(2, 0, 1);
}

static int64_t source_row(int64_t row, int64_t rows, Axes order) {
  int64_t units = rows / order.count;
  return order.at[row / units] * units + row % units;
}

static const Quantization *reordered_scales(Arena *arena, const Quantization *old, Axes order) {
  if (old->axis != 0) return old;
  float *scales = NEW_ARRAY(arena, float, old->count);
  int32_t *zero_points = NEW_ARRAY(arena, int32_t, old->count);
  for (int row = 0; row < old->count; row++) {
    scales[row] = old->scales[source_row(row, old->count, order)];
    zero_points[row] = old->zero_points[source_row(row, old->count, order)];
  }
  return quantization_new(arena, 0, old->count, scales, zero_points);
}

Value *with_gates_in_order(Builder *builder, Value *weight, Axes order) {
  Arena *arena = builder->arena;
  const Type *type = &weight->type;
  require(type_is_static(type) && type->rank > 0 && type_count(type) > 0 && type->dims[0].constant % order.count == 0,
          "%s does not have a part for each of %d gates", type_text(arena, type), order.count);
  if (permutation_is_identity(order)) return weight;
  if (!weight->is_constant && value_is_weight(weight) && weight->producer->inputs.count == 1) {
    Value *stored = weight->producer->inputs.at[0];
    const Quantization *quantization = stored->type.quantization;
    Value *moved = with_gates_in_order(builder, retype(builder, stored, NULL), order);
    if (quantization) moved = retype(builder, moved, reordered_scales(arena, quantization, order));
    return build_like(builder, weight->producer, VALUES(moved));
  }
  Value *gates = reshape(builder, weight, INTEGERS_OF(builder, order.count, type_count(type) / order.count));
  return reshape_to(builder, gather(builder, gates, axes_vector(builder, order), 0), type, false);
}
