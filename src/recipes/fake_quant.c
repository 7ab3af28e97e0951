#include "recipes/fake_quant.h"

#include <float.h>

static Value *round_half_up(Builder *builder, Value *x) {
  return unary(builder, OP_FLOOR, with_number(builder, OP_ADD, x, 0.5));
}

static Value *clamp(Builder *builder, Value *x, Value *low, Value *high) {
  return binary(builder, OP_MIN, binary(builder, OP_MAX, x, low), high);
}

Value *fake_quantize(Builder *builder, Value *x, Value *low, Value *high, int64_t bits, bool is_narrow) {
  require(bits >= 2 && bits <= 16, "it has %lld bits, not 2 to 16", (long long)bits);
  Value *lowest = scalar_like(builder, x, is_narrow);
  Value *highest = scalar_like(builder, x, (1 << bits) - 1);
  Value *step = binary(builder, OP_DIV, binary(builder, OP_SUB, high, low), binary(builder, OP_SUB, highest, lowest));
  Value *divisor = with_number(builder, OP_MAX, step, FLT_MIN); // an empty range gives zeros
  Value *zero_point = binary(builder, OP_SUB, lowest, binary(builder, OP_DIV, low, divisor));
  zero_point = round_half_up(builder, clamp(builder, zero_point, lowest, highest));
  low = binary(builder, OP_MUL, binary(builder, OP_SUB, lowest, zero_point), step);
  high = binary(builder, OP_MUL, binary(builder, OP_SUB, highest, zero_point), step);
  Value *offsets = binary(builder, OP_SUB, clamp(builder, x, low, high), low);
  Value *codes = round_half_up(builder, binary(builder, OP_MUL, offsets, binary(builder, OP_DIV, scalar_like(builder, x, 1), divisor)));
  return binary(builder, OP_ADD, binary(builder, OP_MUL, codes, step), low);
}
