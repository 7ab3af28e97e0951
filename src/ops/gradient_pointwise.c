// Gradients of pointwise operators. At a kink, the slope is the one that TensorFlow takes.
#include <math.h>

#include "ops/gradient.h"

static Value *times(const Backward *at, Value *slope) { return binary(at->builder, OP_MUL, at->dy, slope); }
static Value *over(const Backward *at, Value *divisor) { return binary(at->builder, OP_DIV, at->dy, divisor); }
static Value *negated(const Backward *at, Value *x) { return unary(at->builder, OP_NEG, x); }
static Value *squared(const Backward *at, Value *x) { return binary(at->builder, OP_MUL, x, x); }
static Value *other_operand(const Backward *at) { return at->node->inputs.at[!at->operand]; }
static Value *zero(const Backward *at) { return scalar_like(at->builder, at->dy, 0); }

static Value *one_minus(const Backward *at, Value *x) {
  return binary(at->builder, OP_SUB, scalar_like(at->builder, x, 1), x);
}

static Value *unless_positive(const Backward *at, Value *x, Value *gradient) {
  return where(at->builder, with_number(at->builder, OP_GREATER, x, 0), at->dy, gradient);
}

// ---- One operand

static Value *of_step(const Backward *at) { return zeros_like(at->builder, at->dy); }
static Value *of_cast(const Backward *at) { return cast(at->builder, at->dy, at->x->type.dtype); }
static Value *of_abs(const Backward *at) { return times(at, unary(at->builder, OP_SIGN, at->x)); }
static Value *of_neg(const Backward *at) { return negated(at, at->dy); }
static Value *of_sqrt(const Backward *at) { return over(at, with_number(at->builder, OP_MUL, at->y, 2)); }
static Value *of_exp(const Backward *at) { return times(at, at->y); }
static Value *of_log(const Backward *at) { return over(at, at->x); }
static Value *of_sin(const Backward *at) { return times(at, unary(at->builder, OP_COS, at->x)); }
static Value *of_cos(const Backward *at) { return negated(at, times(at, unary(at->builder, OP_SIN, at->x))); }
static Value *of_tanh(const Backward *at) { return times(at, one_minus(at, squared(at, at->y))); }
static Value *of_softplus(const Backward *at) { return times(at, unary(at->builder, OP_SIGMOID, at->x)); }

static Value *of_rsqrt(const Backward *at) {
  return times(at, binary(at->builder, OP_DIV, at->y, with_number(at->builder, OP_MUL, at->x, -2)));
}

static Value *of_sigmoid(const Backward *at) {
  return times(at, binary(at->builder, OP_MUL, at->y, one_minus(at, at->y)));
}

static Value *of_erf(const Backward *at) {
  Value *bell = unary(at->builder, OP_EXP, negated(at, squared(at, at->x)));
  return times(at, with_number(at->builder, OP_MUL, bell, M_2_SQRTPI));
}

// It looks at the result, so that the layer before it need not keep its own.
static Value *of_clip(const Backward *at) {
  Builder *builder = at->builder;
  Value *gradient = at->dy;
  if (isfinite(at->attributes->low))
    gradient = where(builder, with_number(builder, OP_GREATER, at->y, at->attributes->low), gradient, zero(at));
  if (isfinite(at->attributes->high))
    gradient = where(builder, with_number(builder, OP_LESS, at->y, at->attributes->high), gradient, zero(at));
  return gradient;
}

static Value *of_leaky_relu(const Backward *at) {
  return unless_positive(at, at->x, with_number(at->builder, OP_MUL, at->dy, at->attributes->alpha));
}

static Value *of_elu(const Backward *at) {
  return unless_positive(at, at->x, times(at, with_number(at->builder, OP_ADD, at->y, at->attributes->alpha)));
}

// ---- Several operands

static Value *of_add(const Backward *at) { return at->dy; }
static Value *of_sub(const Backward *at) { return at->operand ? negated(at, at->dy) : at->dy; }
static Value *of_mul(const Backward *at) { return times(at, other_operand(at)); }

static Value *of_div(const Backward *at) {
  Value *quotient = over(at, at->node->inputs.at[1]);
  return at->operand ? negated(at, binary(at->builder, OP_MUL, quotient, at->y)) : quotient;
}

static Value *of_pow(const Backward *at) {
  Builder *builder = at->builder;
  Value *base = at->node->inputs.at[0];
  Value *exponent = at->node->inputs.at[1];
  if (at->operand) {
    Value *positive = where(builder, with_number(builder, OP_GREATER, base, 0), base, scalar_like(builder, base, 1));
    return times(at, binary(builder, OP_MUL, at->y, unary(builder, OP_LOG, positive)));
  }
  Value *lower = binary(builder, OP_POW, base, with_number(builder, OP_SUB, exponent, 1));
  return times(at, binary(builder, OP_MUL, lower, exponent));
}

// A tie goes to the first operand.
static Value *of_extreme(const Backward *at) {
  Value *first_wins = binary(at->builder, OP_EQUAL, at->node->inputs.at[0], at->y);
  return where(at->builder, first_wins, at->operand ? zero(at) : at->dy, at->operand ? at->dy : zero(at));
}

static Value *of_squared_difference(const Backward *at) {
  return times(at, with_number(at->builder, OP_MUL, binary(at->builder, OP_SUB, at->x, other_operand(at)), 2));
}

static Value *of_prelu(const Backward *at) {
  if (at->operand) return times(at, clip(at->builder, other_operand(at), -INFINITY, 0));
  return unless_positive(at, at->x, times(at, other_operand(at)));
}

static Value *of_where(const Backward *at) {
  bool if_true = at->operand == 1;
  return where(at->builder, at->node->inputs.at[0], if_true ? at->dy : zero(at), if_true ? zero(at) : at->dy);
}

const GradientRule pointwise_gradients[OP_COUNT] = {
    [OP_SIGN] = of_step,
    [OP_FLOOR] = of_step,
    [OP_CEIL] = of_step,
    [OP_ROUND] = of_step,
    [OP_CAST] = of_cast,
    [OP_ABS] = of_abs,
    [OP_NEG] = of_neg,
    [OP_SQRT] = of_sqrt,
    [OP_RSQRT] = of_rsqrt,
    [OP_EXP] = of_exp,
    [OP_LOG] = of_log,
    [OP_SIN] = of_sin,
    [OP_COS] = of_cos,
    [OP_TANH] = of_tanh,
    [OP_SIGMOID] = of_sigmoid,
    [OP_SOFTPLUS] = of_softplus,
    [OP_ERF] = of_erf,
    [OP_CLIP] = of_clip,
    [OP_LEAKY_RELU] = of_leaky_relu,
    [OP_ELU] = of_elu,
    [OP_ADD] = of_add,
    [OP_SUB] = of_sub,
    [OP_MUL] = of_mul,
    [OP_DIV] = of_div,
    [OP_POW] = of_pow,
    [OP_MIN] = of_extreme,
    [OP_MAX] = of_extreme,
    [OP_SQUARED_DIFFERENCE] = of_squared_difference,
    [OP_PRELU] = of_prelu,
    [OP_WHERE] = of_where,
};
