// Floats rounded to the steps of a quantisation, as in training.
#include <float.h>

#include "ops/compose.h"

static Value *round_half_up(Builder *builder, Value *x) {
  return unary(builder, OP_FLOOR, with_number(builder, OP_ADD, x, 0.5));
}

static Value *clamp(Builder *builder, Value *x, Value *low, Value *high) {
  return binary(builder, OP_MIN, binary(builder, OP_MAX, x, low), high);
}

static void infer_fake_quantize(Arena *arena, Node *node) {
  require(node->attributes.size >= 2 && node->attributes.size <= 16, "it has %d bits, not 2 to 16",
          node->attributes.size);
  infer_broadcast(arena, node);
}

static Value *decompose_fake_quantize(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  Value *low = node->inputs.at[1];
  Value *high = node->inputs.at[2];
  Value *lowest = scalar_like(builder, x, node->attributes.is_narrow);
  Value *highest = scalar_like(builder, x, (1 << node->attributes.size) - 1);
  Value *step = binary(builder, OP_DIV, binary(builder, OP_SUB, high, low), binary(builder, OP_SUB, highest, lowest));
  Value *divisor = with_number(builder, OP_MAX, step, FLT_MIN); // an empty range gives zeros
  Value *zero_point = binary(builder, OP_SUB, lowest, binary(builder, OP_DIV, low, divisor));
  zero_point = round_half_up(builder, clamp(builder, zero_point, lowest, highest));
  low = binary(builder, OP_MUL, binary(builder, OP_SUB, lowest, zero_point), step);
  high = binary(builder, OP_MUL, binary(builder, OP_SUB, highest, zero_point), step);
  Value *offsets = binary(builder, OP_SUB, clamp(builder, x, low, high), low);
  Value *codes = round_half_up(
      builder, binary(builder, OP_MUL, offsets, binary(builder, OP_DIV, scalar_like(builder, x, 1), divisor)));
  return binary(builder, OP_ADD, binary(builder, OP_MUL, codes, step), low);
}

// The operands are x, and the two ends of a range, which is first moved so that zero is one of its steps. It has `size`
// bits, and lacks the lowest code if `is_narrow`. Halves round up.
OPERATOR(FAKE_QUANTIZE, .required = 3, .types = FLOATS, .traits = DISCONTINUOUS | ANY_RANK,
         .infer = infer_fake_quantize, .decompose = decompose_fake_quantize);
