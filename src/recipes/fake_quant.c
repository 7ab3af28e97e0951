#include "recipes/fake_quant.h"

#include "base/numbers.h"

Value *fake_quantize(Builder *builder, Value *x, Value *low, Value *high, int64_t bits, bool is_narrow) {
  return build(builder, OP_FAKE_QUANTIZE, ATTRIBUTES(.size = checked_int32(bits), .is_narrow = is_narrow),
               VALUES(x, low, high));
}
