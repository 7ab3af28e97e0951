// Operators on the bits of integers.
#include "ops/bits.h"

#include "base/numbers.h"
#include "ops/pointwise.h"

Value *powers_of_two(Builder *builder, Value *exponents) {
  int64_t powers[64];
  for (int i = 0; i < COUNT_OF(powers); i++) powers[i] = (int64_t)((uint64_t)1 << i);
  DType dtype = exponents->type.dtype;
  Value *table = cast(builder, integer_vector(builder, (int)min64(dtype_bits(dtype), COUNT_OF(powers)), powers), dtype);
  return gather(builder, table, cast(builder, exponents, DTYPE_INT32), 0);
}

static Value *halved(Builder *builder, Value *x) { return with_number(builder, OP_SHIFT_RIGHT, x, 1); }

static Value *lowest_bit(Builder *builder, Value *x) {
  return binary(builder, OP_SUB, x, with_number(builder, OP_MUL, halved(builder, x), 2));
}

// a + b = (a xor b) + 2 (a and b). That is applied to the halves, whose sum cannot overflow.
static Value *decompose_and(Builder *builder, const Node *node) {
  Value *a = node->inputs.at[0];
  Value *b = node->inputs.at[1];
  Value *sum = binary(builder, OP_ADD, halved(builder, a), halved(builder, b));
  Value *upper = binary(builder, OP_SUB, sum, halved(builder, binary(builder, OP_BIT_XOR, a, b)));
  return binary(builder, OP_ADD, upper, binary(builder, OP_MUL, lowest_bit(builder, a), lowest_bit(builder, b)));
}

static Value *decompose_or(Builder *builder, const Node *node) {
  return binary(builder, OP_BIT_XOR, build(builder, OP_BIT_XOR, NULL, node->inputs),
                build(builder, OP_BIT_AND, NULL, node->inputs));
}

static Value *decompose_shift(Builder *builder, const Node *node) {
  DType dtype = output_type(node)->dtype;
  if (dtype_bits(dtype) > 32) return NULL;
  Value *distance = with_number(builder, OP_MAX, cast(builder, node->inputs.at[1], DTYPE_INT64), 0);
  Value *divisor = powers_of_two(builder, with_number(builder, OP_MIN, distance, 32));
  return cast(builder, binary(builder, OP_FLOOR_DIV, cast(builder, node->inputs.at[0], DTYPE_INT64), divisor), dtype);
}

#define BITWISE(id, expression, ...)                                                                                   \
  INTEGER(id, expression)                                                                                              \
  OPERATOR(id, .required = 2, .types = INTEGERS, .infer = infer_broadcast, .evaluate = evaluate_pointwise,             \
           .integer = integer_##id, __VA_ARGS__)

BITWISE(BIT_AND, (a & b), .traits = POINTWISE | COMMUTES, .decompose = decompose_and);
BITWISE(BIT_OR, a | b, .traits = POINTWISE | COMMUTES, .decompose = decompose_or);
BITWISE(BIT_XOR, a ^ b, .traits = POINTWISE | COMMUTES);
// Keeps the sign. Targets differ on a distance that is negative or not below the type's bits, so readers rule that out.
BITWISE(SHIFT_RIGHT, a >> clamp64(b, 0, 63), .traits = POINTWISE, .decompose = decompose_shift);
