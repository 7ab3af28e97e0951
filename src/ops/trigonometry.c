// Circular and hyperbolic functions. The decompositions keep their relative precision near zero.
#include <math.h>

#include "ops/formulas.h"
#include "ops/pointwise.h"

static Value *one_minus(Builder *builder, Value *x) { return binary(builder, OP_SUB, scalar_like(builder, x, 1), x); }

static Value *with_sign_of(Builder *builder, Value *magnitude, Value *x) {
  return binary(builder, OP_MUL, magnitude, unary(builder, OP_SIGN, x));
}

// sqrt(1 - x^2), without cancellation near 1.
static Value *other_leg(Builder *builder, Value *x) {
  return unary(builder, OP_SQRT, binary(builder, OP_MUL, one_minus(builder, x), with_number(builder, OP_ADD, x, 1)));
}

static Value *decompose_TAN(Builder *builder, const Node *node) {
  return binary(builder, OP_DIV, unary(builder, OP_SIN, node->inputs.at[0]),
                unary(builder, OP_COS, node->inputs.at[0]));
}

static Value *decompose_ASIN(Builder *builder, const Node *node) {
  return binary(builder, OP_ATAN2, node->inputs.at[0], other_leg(builder, node->inputs.at[0]));
}

static Value *decompose_ACOS(Builder *builder, const Node *node) {
  return binary(builder, OP_ATAN2, other_leg(builder, node->inputs.at[0]), node->inputs.at[0]);
}

static Value *decompose_ATAN(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  return binary(builder, OP_ATAN2, x, expand(builder, scalar_like(builder, x, 1), shape_of(builder, x)));
}

// Tells -0 from 0.
static Value *has_sign_bit(Builder *builder, Value *x) {
  Value *reciprocal = binary(builder, OP_DIV, scalar_like(builder, x, 1), x);
  return with_number(builder, OP_LESS, binary(builder, OP_ADD, x, reciprocal), 0);
}

static Value *decompose_ATAN2(Builder *builder, const Node *node) {
  Value *y = node->inputs.at[0];
  Value *x = node->inputs.at[1];
  Value *slope = where(builder, with_number(builder, OP_EQUAL, y, 0), y, binary(builder, OP_DIV, y, x));
  Value *angle = unary(builder, OP_ATAN, slope);
  Value *half_turn =
      where(builder, has_sign_bit(builder, y), scalar_like(builder, y, -M_PI), scalar_like(builder, y, M_PI));
  return where(builder, has_sign_bit(builder, x), binary(builder, OP_ADD, angle, half_turn), angle);
}

// From exp(|x| / 2), which does not overflow before the result does.
static Value *decompose_COSH(Builder *builder, const Node *node) {
  Value *root = unary(builder, OP_EXP, with_number(builder, OP_MUL, unary(builder, OP_ABS, node->inputs.at[0]), 0.5));
  Value *rising = binary(builder, OP_MUL, with_number(builder, OP_MUL, root, 0.5), root);
  return binary(builder, OP_ADD, rising, binary(builder, OP_DIV, scalar_like(builder, root, 0.25), rising));
}

static Value *decompose_SINH(Builder *builder, const Node *node) {
  return binary(builder, OP_MUL, unary(builder, OP_TANH, node->inputs.at[0]),
                unary(builder, OP_COSH, node->inputs.at[0]));
}

// log(1 + a + a / (1/a + sqrt(1 + 1/a^2))) for a = |x|
static Value *decompose_ASINH(Builder *builder, const Node *node) {
  Value *size = unary(builder, OP_ABS, node->inputs.at[0]);
  Value *inverse = binary(builder, OP_DIV, scalar_like(builder, size, 1), with_number(builder, OP_MAX, size, 1e-18));
  Value *root = unary(builder, OP_SQRT, with_number(builder, OP_ADD, binary(builder, OP_MUL, inverse, inverse), 1));
  Value *excess = binary(builder, OP_DIV, size, binary(builder, OP_ADD, inverse, root));
  return with_sign_of(builder, log_one_plus(builder, binary(builder, OP_ADD, size, excess)), node->inputs.at[0]);
}

static Value *decompose_ACOSH(Builder *builder, const Node *node) {
  Value *below = with_number(builder, OP_SUB, node->inputs.at[0], 1);
  Value *above = with_number(builder, OP_ADD, node->inputs.at[0], 1);
  Value *root = binary(builder, OP_MUL, unary(builder, OP_SQRT, below), unary(builder, OP_SQRT, above));
  return log_one_plus(builder, binary(builder, OP_ADD, below, root));
}

static Value *decompose_ATANH(Builder *builder, const Node *node) {
  Value *size = unary(builder, OP_ABS, node->inputs.at[0]);
  Value *ratio = binary(builder, OP_DIV, with_number(builder, OP_MUL, size, 2), one_minus(builder, size));
  return with_sign_of(builder, with_number(builder, OP_MUL, log_one_plus(builder, ratio), 0.5), node->inputs.at[0]);
}

#define FUNCTION(id, expression) FLOAT_FUNCTION(id, expression, .traits = POINTWISE, .decompose = decompose_##id)

FUNCTION(TAN, tan(a));
FUNCTION(ASIN, asin(a));
FUNCTION(ACOS, acos(a));
FUNCTION(ATAN, atan(a));
FUNCTION(SINH, sinh(a));
FUNCTION(COSH, cosh(a));
FUNCTION(ASINH, asinh(a));
FUNCTION(ACOSH, acosh(a));
FUNCTION(ATANH, atanh(a));

REAL(ATAN2, atan2(a, b))
// (y, x)
ROW(ATAN2, 2, .types = FLOATS, .traits = POINTWISE | DISCONTINUOUS, .decompose = decompose_ATAN2);
