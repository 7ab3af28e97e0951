// Activation functions that stay whole, because some targets have them and others need them spelled out.
#include <math.h>

#include "ops/compose.h"

static const double gelu_cubic = 0.044715;
static const double sqrt_2_over_pi = M_2_SQRTPI * M_SQRT1_2;

static double unit_clip(double x) { return isnan(x) ? x : fmin(fmax(x, 0), 1); }

static Value *positive_part(Builder *builder, Value *x) { return clip(builder, x, 0, INFINITY); }
static Value *negative_part(Builder *builder, Value *x) { return with_number(builder, OP_MIN, x, 0); }

// max(x, 0) + slope * below
static Value *rectify(Builder *builder, Value *x, Value *below, Value *slope) {
  return binary(builder, OP_ADD, positive_part(builder, x), binary(builder, OP_MUL, below, slope));
}

static Value *decompose_PRELU(Builder *builder, const Node *node) {
  return rectify(builder, node->inputs.at[0], negative_part(builder, node->inputs.at[0]), node->inputs.at[1]);
}

static Value *decompose_LEAKY_RELU(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  return rectify(builder, x, negative_part(builder, x), scalar_like(builder, x, node->attributes.alpha));
}

static Value *decompose_ELU(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  Value *below = with_number(builder, OP_SUB, unary(builder, OP_EXP, negative_part(builder, x)), 1);
  return rectify(builder, x, below, scalar_like(builder, x, node->attributes.alpha));
}

// max(x, 0) + log(1 + exp(-|x|)), which cannot overflow.
static Value *decompose_SOFTPLUS(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  Value *decay = unary(builder, OP_EXP, unary(builder, OP_NEG, unary(builder, OP_ABS, x)));
  Value *bend = unary(builder, OP_LOG, with_number(builder, OP_ADD, decay, 1));
  return binary(builder, OP_ADD, positive_part(builder, x), bend);
}

// Through ReLU6, which more runtimes have, and fuse, than a clip to [0, 1].
static Value *decompose_HARD_SIGMOID(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  float slope = 6 * node->attributes.alpha;
  if (slope != 1) x = with_number(builder, OP_MUL, x, slope);
  Value *line = with_number(builder, OP_ADD, x, 6 * node->attributes.beta);
  return with_number(builder, OP_MUL, clip(builder, line, 0, 6), 1.0 / 6);
}

static Value *decompose_HARD_SWISH(Builder *builder, const Node *node) {
  Value *gate = build(builder, OP_HARD_SIGMOID, ATTRIBUTES(.alpha = 1.0F / 6, .beta = 0.5F), node->inputs);
  return binary(builder, OP_MUL, node->inputs.at[0], gate);
}

static Value *decompose_SILU(Builder *builder, const Node *node) {
  return binary(builder, OP_MUL, node->inputs.at[0], unary(builder, OP_SIGMOID, node->inputs.at[0]));
}

// x * (1 + odd) / 2
static Value *gate_by(Builder *builder, Value *x, Value *odd) {
  return with_number(builder, OP_MUL, binary(builder, OP_MUL, x, with_number(builder, OP_ADD, odd, 1)), 0.5);
}

static Value *decompose_GELU(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  return gate_by(builder, x, unary(builder, OP_ERF, with_number(builder, OP_DIV, x, M_SQRT2)));
}

static Value *decompose_GELU_TANH(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  Value *cubic = with_number(builder, OP_MUL, with_number(builder, OP_POW, x, 3), gelu_cubic);
  Value *inner = with_number(builder, OP_MUL, binary(builder, OP_ADD, x, cubic), sqrt_2_over_pi);
  return gate_by(builder, x, unary(builder, OP_TANH, inner));
}

#define ACTIVATION(id, arity, expression)                                                                              \
  static double real_##id(double x, double slope, const Attributes *attributes) { return expression; }                 \
  OPERATOR(id, .required = (arity), .types = FLOATS, .traits = POINTWISE, .infer = infer_broadcast,                    \
           .evaluate = evaluate_pointwise, .real = real_##id, .decompose = decompose_##id)

ACTIVATION(PRELU, 2, x < 0 ? slope * x : x);
ACTIVATION(LEAKY_RELU, 1, x < 0 ? attributes->alpha * x : x);
ACTIVATION(ELU, 1, x < 0 ? attributes->alpha * expm1(x) : x);
ACTIVATION(SOFTPLUS, 1, fmax(x, 0) + log1p(exp(-fabs(x))));
ACTIVATION(HARD_SIGMOID, 1, unit_clip(attributes->beta + attributes->alpha * x));
ACTIVATION(HARD_SWISH, 1, unit_clip(x / 6 + 0.5) * x);
ACTIVATION(SILU, 1, x / (1 + exp(-x)));
ACTIVATION(GELU, 1, 0.5 * x * erfc(-M_SQRT1_2 * x));
ACTIVATION(GELU_TANH, 1, 0.5 * x * (1 + tanh((x + gelu_cubic * x * x * x) * sqrt_2_over_pi)));
