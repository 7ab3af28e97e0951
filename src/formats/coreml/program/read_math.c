// Operators on each element, reductions, and random draws.
#include <math.h>

#include "formats/coreml/operations.h"
#include "formats/coreml/program/reader.h"
#include "ops/formulas.h"
#include "ops/random.h"
#include "recipes/draws.h"
#include "recipes/precision.h"

static Value *x_of(Operation *operation) { return argument(operation, "x"); }

static float alpha_of(Operation *operation) {
  require_argument(operation, "alpha");
  return (float)real_argument(operation, "alpha", 0);
}

static float beta_of(Operation *operation) {
  require_argument(operation, "beta");
  return (float)real_argument(operation, "beta", 0);
}

// ---- Arithmetic

static Value *plus_epsilon(Operation *operation, double fallback) {
  double epsilon = real_argument(operation, "epsilon", fallback);
  Value *x = x_of(operation);
  return epsilon == 0 ? x : with_number(operation->builder, OP_ADD, widened(operation->builder, x), epsilon);
}

static Value *read_log(Operation *operation) {
  return unary(operation->builder, OP_LOG, plus_epsilon(operation, 1e-45));
}

static Value *read_rsqrt(Operation *operation) {
  return unary(operation->builder, OP_RSQRT, plus_epsilon(operation, 1e-12));
}

static Value *read_inverse(Operation *operation) {
  Value *x = plus_epsilon(operation, 1e-4);
  return binary(operation->builder, OP_DIV, scalar_like(operation->builder, x, 1), x);
}

static Value *read_exp2(Operation *operation) {
  return binary(operation->builder, OP_POW, scalar_like(operation->builder, x_of(operation), 2), x_of(operation));
}

static Value *squared(Builder *builder, Value *x) { return binary(builder, OP_MUL, x, x); }
static Value *read_square(Operation *operation) { return squared(operation->builder, x_of(operation)); }

static Value *read_xor(Operation *operation) {
  return binary(operation->builder, OP_NOT_EQUAL, x_of(operation), argument(operation, "y"));
}

static Value *read_select(Operation *operation) {
  return where(operation->builder, argument(operation, "cond"), argument(operation, "a"), argument(operation, "b"));
}

static Value *read_cast(Operation *operation) {
  return cast(operation->builder, x_of(operation), element_named(text_argument(operation, "dtype", ""))->dtype);
}

// ---- Activations

static Value *read_relu(Operation *operation) { return clip(operation->builder, x_of(operation), 0, INFINITY); }
static Value *read_relu6(Operation *operation) { return clip(operation->builder, x_of(operation), 0, 6); }

static Value *read_clip(Operation *operation) {
  return clip(operation->builder, x_of(operation), alpha_of(operation), beta_of(operation));
}

static Value *read_threshold(Operation *operation) {
  return binary(operation->builder, OP_MAX, x_of(operation), argument_like(operation, "alpha", x_of(operation)));
}

static Value *read_with_alpha(Operation *operation) {
  Op op = operation->row->op;
  Attributes attributes = {.alpha = alpha_of(operation), .beta = op == OP_HARD_SIGMOID ? beta_of(operation) : 0};
  return build(operation->builder, op, &attributes, VALUES(x_of(operation)));
}

static Value *read_clamped_relu(Operation *operation) {
  return with_number(operation->builder, OP_MIN, read_with_alpha(operation), beta_of(operation));
}

static Value *read_thresholded_relu(Operation *operation) {
  Builder *builder = operation->builder;
  Value *x = x_of(operation);
  return where(builder, with_number(builder, OP_LESS, x, alpha_of(operation)), scalar_like(builder, x, 0), x);
}

static Value *read_linear_activation(Operation *operation) {
  Builder *builder = operation->builder;
  return affine(builder, widened(builder, x_of(operation)), alpha_of(operation), beta_of(operation));
}

static Value *read_scaled_tanh(Operation *operation) {
  Builder *builder = operation->builder;
  return stretched(builder, OP_TANH, widened(builder, x_of(operation)), alpha_of(operation), beta_of(operation));
}

static Value *read_softsign(Operation *operation) { return softsign(operation->builder, x_of(operation)); }

static Value *read_gelu(Operation *operation) {
  static const char *const modes[] = {"EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION", NULL};
  return gelu_in_mode(operation->builder, x_of(operation), choice_argument(operation, "mode", modes, GELU_EXACT));
}

static Value *read_prelu(Operation *operation) {
  Value *x = x_of(operation);
  return binary(operation->builder, OP_PRELU, x, channel_argument(operation, "alpha", x));
}

static Value *read_parametric_softplus(Operation *operation) {
  Builder *builder = operation->builder;
  Value *x = widened(builder, x_of(operation));
  Value *bent = unary(builder, OP_SOFTPLUS, binary(builder, OP_MUL, x, channel_argument(operation, "beta", x)));
  return binary(builder, OP_MUL, bent, channel_argument(operation, "alpha", x));
}

static Value *read_softmax(Operation *operation) {
  return build(operation->builder, OP_SOFTMAX, ATTRIBUTES(.axis = int_argument(operation, "axis", -1)),
               VALUES(x_of(operation)));
}

// ---- Reductions

static Value *reduced(Operation *operation, Op op, Value *x) {
  Axes axes = axes_argument(operation, "axes", rank_of(x));
  return reduce(operation->builder, op, x, axes, flag_argument(operation, "keep_dims"));
}

static Value *read_reduction(Operation *operation) { return reduced(operation, operation->row->op, x_of(operation)); }

// Sums of half floats overflow easily, and roots and logarithms need floats.
static Value *terms_of(Operation *operation) {
  Value *x = x_of(operation);
  bool stays_whole = x->type.dtype == DTYPE_INT32 && operation->row->op == OP_NONE;
  return stays_whole ? x : widened(operation->builder, x);
}

static Value *read_l1_norm(Operation *operation) {
  return reduced(operation, OP_REDUCE_SUM, unary(operation->builder, OP_ABS, terms_of(operation)));
}

static Value *read_sum_of_squares(Operation *operation) {
  return reduced(operation, OP_REDUCE_SUM, squared(operation->builder, terms_of(operation)));
}

static Value *read_l2_norm(Operation *operation) {
  return unary(operation->builder, OP_SQRT, read_sum_of_squares(operation));
}

static Value *read_log_sum(Operation *operation) {
  return unary(operation->builder, OP_LOG, reduced(operation, OP_REDUCE_SUM, terms_of(operation)));
}

static Value *read_log_sum_exp(Operation *operation) {
  Value *x = terms_of(operation);
  return log_sum_exp(operation->builder, x, axes_argument(operation, "axes", rank_of(x)),
                     flag_argument(operation, "keep_dims"));
}

static Value *read_best_position(Operation *operation) {
  optional_argument(operation, "output_dtype"); // the declared type repeats it
  Attributes attributes = {.dtype = DTYPE_INT32,
                           .axis = int_argument(operation, "axis", -1),
                           .keep_dims = flag_argument(operation, "keep_dims")};
  return build(operation->builder, operation->row->op, &attributes, VALUES(x_of(operation)));
}

static Value *read_cumsum(Operation *operation) {
  Attributes attributes = {.axis = int_argument(operation, "axis", 0),
                           .exclusive = flag_argument(operation, "exclusive"),
                           .reverse = flag_argument(operation, "reverse")};
  return build(operation->builder, OP_CUMSUM, &attributes, VALUES(x_of(operation)));
}

// ---- Random draws

static Value *draws_of_shape(Operation *operation, Value *shape, bool is_normal) {
  int32_t seed = int_argument(operation, "seed", -1);
  return random_draws(operation->builder, shape, (Attributes){.is_normal = is_normal, .is_seeded = seed != -1}, seed,
                      operation->builder->origin->name);
}

static Value *scaled_draws(Operation *operation, bool is_normal, double scale, double offset) {
  return affine(operation->builder, draws_of_shape(operation, argument(operation, "shape"), is_normal), scale, offset);
}

static Value *read_random_uniform(Operation *operation) {
  double low = real_argument(operation, "low", 0);
  return scaled_draws(operation, false, real_argument(operation, "high", 1) - low, low);
}

static Value *read_random_normal(Operation *operation) {
  return scaled_draws(operation, true, real_argument(operation, "stddev", 1), real_argument(operation, "mean", 0));
}

static Value *read_random_bernoulli(Operation *operation) {
  return with_number(operation->builder, OP_LESS, scaled_draws(operation, false, 1, 0),
                     real_argument(operation, "prob", 0.5));
}

static Value *read_random_categorical(Operation *operation) {
  Builder *builder = operation->builder;
  Value *weights = widened(builder, x_of(operation));
  if (!choice_argument(operation, "mode", (const char *const[]){"logits", "probs", NULL}, 0))
    weights = build(builder, OP_SOFTMAX, ATTRIBUTES(.axis = -1), VALUES(weights));
  Values sizes = VALUES(sizes_of(builder, weights, axes_range(0, rank_of(weights) - 1)),
                        INTEGERS_OF(builder, int_argument(operation, "size", 1)));
  return drawn_classes(builder, weights, draws_of_shape(operation, concat(builder, sizes, 0), false));
}

const OperationReader mil_math_readers[] = {
    {"log", read_log},
    {"rsqrt", read_rsqrt},
    {"inverse", read_inverse},
    {"exp2", read_exp2},
    {"square", read_square},
    {"logical_xor", read_xor},
    {"select", read_select},
    {"cast", read_cast},
    {"relu", read_relu},
    {"relu6", read_relu6},
    {"clip", read_clip},
    {"threshold", read_threshold},
    {"leaky_relu", read_with_alpha, OP_LEAKY_RELU},
    {"elu", read_with_alpha, OP_ELU},
    {"sigmoid_hard", read_with_alpha, OP_HARD_SIGMOID},
    {"clamped_relu", read_clamped_relu, OP_LEAKY_RELU},
    {"thresholded_relu", read_thresholded_relu},
    {"linear_activation", read_linear_activation},
    {"scaled_tanh", read_scaled_tanh},
    {"softsign", read_softsign},
    {"gelu", read_gelu},
    {"prelu", read_prelu},
    {"softplus_parametric", read_parametric_softplus},
    {"softmax", read_softmax},
    {"reduce_sum", read_reduction, OP_REDUCE_SUM},
    {"reduce_mean", read_reduction, OP_REDUCE_MEAN},
    {"reduce_prod", read_reduction, OP_REDUCE_PROD},
    {"reduce_min", read_reduction, OP_REDUCE_MIN},
    {"reduce_max", read_reduction, OP_REDUCE_MAX},
    {"reduce_l1_norm", read_l1_norm},
    {"reduce_sum_square", read_sum_of_squares},
    {"reduce_l2_norm", read_l2_norm, OP_SQRT},
    {"reduce_log_sum", read_log_sum, OP_LOG},
    {"reduce_log_sum_exp", read_log_sum_exp, OP_LOG},
    {"reduce_argmin", read_best_position, OP_ARG_MIN},
    {"reduce_argmax", read_best_position, OP_ARG_MAX},
    {"cumsum", read_cumsum},
    {"random_uniform", read_random_uniform},
    {"random_normal", read_random_normal},
    {"random_bernoulli", read_random_bernoulli},
    {"random_categorical", read_random_categorical},
    {0},
};
