// Layers that compute each element by itself, reductions, and random numbers.
#include <float.h>
#include <math.h>

#include "formats/coreml/network/reader.h"
#include "formats/coreml/operations.h"
#include "ops/formulas.h"
#include "ops/random.h"
#include "recipes/draws.h"

// ---- Activations

static double activation_number(const Message *function, int field) {
  field = sibling_field(function, field);
  return field ? get_real(function, field) : 0;
}

Activation read_plain_activation(const Message *choice) {
  int kind = chosen_field(choice, CML_ACTIVATION_PARAMS__LINEAR, CML_ACTIVATION_PARAMS__SOFTPLUS);
  require_supported(kind && kind != CML_ACTIVATION_PARAMS__PRELU,
                    "its activation is missing, or is not supported here");
  const Message *function = get_message(choice, kind);
  return (Activation){kind, (float)activation_number(function, CML_ACTIVATION_LINEAR__ALPHA),
                      (float)activation_number(function, CML_ACTIVATION_LINEAR__BETA)};
}

Value *apply_activation(Builder *builder, Activation activation, Value *x) {
  Attributes attributes = {.alpha = activation.alpha, .beta = activation.beta};
  switch (activation.kind) {
  case CML_ACTIVATION_PARAMS__LINEAR: return affine(builder, x, attributes.alpha, attributes.beta);
  case CML_ACTIVATION_PARAMS__RELU: return clip(builder, x, 0, INFINITY);
  case CML_ACTIVATION_PARAMS__LEAKY_RELU: return build(builder, OP_LEAKY_RELU, &attributes, VALUES(x));
  case CML_ACTIVATION_PARAMS__THRESHOLDED_RELU:
    return where(builder, with_number(builder, OP_GREATER_EQUAL, x, attributes.alpha), x, scalar_like(builder, x, 0));
  case CML_ACTIVATION_PARAMS__TANH: return unary(builder, OP_TANH, x);
  case CML_ACTIVATION_PARAMS__SCALED_TANH: return stretched(builder, OP_TANH, x, attributes.alpha, attributes.beta);
  case CML_ACTIVATION_PARAMS__SIGMOID: return unary(builder, OP_SIGMOID, x);
  case CML_ACTIVATION_PARAMS__SIGMOID_HARD: return build(builder, OP_HARD_SIGMOID, &attributes, VALUES(x));
  case CML_ACTIVATION_PARAMS__ELU: return build(builder, OP_ELU, &attributes, VALUES(x));
  case CML_ACTIVATION_PARAMS__SOFTSIGN: return softsign(builder, x);
  default: return unary(builder, OP_SOFTPLUS, x);
  }
}

static Value *per_channel(Layer *layer, const Message *function, int field, const Value *x) {
  int64_t count = weight_length(get_message(function, field), x->type.dims[rank_of(x) + CHANNEL_AXIS]);
  require(count == 1 || !dim_conflict(x->type.dims[rank_of(x) + CHANNEL_AXIS], dim_of(count)),
          "'%s' has %lld numbers for %s", coreml_schema[field].name, (long long)count,
          type_text(layer->arena, &x->type));
  return read_plain_weight(layer, function, field, SHAPE_OF(count, 1, 1));
}

static Value *read_activation(Layer *layer) {
  Builder *builder = layer->builder;
  const Message *prelu = get_message(layer->parameters, CML_ACTIVATION_PARAMS__PRELU);
  const Message *softplus = get_message(layer->parameters, CML_ACTIVATION_PARAMS__PARAMETRIC_SOFTPLUS);
  if (!prelu && !softplus)
    return apply_activation(builder, read_plain_activation(layer->parameters), blob_input(layer, 0));
  Value *x = ranked_input(layer, 0, 3);
  if (prelu) return binary(builder, OP_PRELU, x, per_channel(layer, prelu, CML_ACTIVATION_PRELU__ALPHA, x));
  Value *alpha = per_channel(layer, softplus, CML_ACTIVATION_PARAMETRIC_SOFTPLUS__ALPHA, x);
  Value *beta = per_channel(layer, softplus, CML_ACTIVATION_PARAMETRIC_SOFTPLUS__BETA, x);
  return binary(builder, OP_MUL, unary(builder, OP_SOFTPLUS, binary(builder, OP_MUL, x, beta)), alpha);
}

static Value *read_gelu(Layer *layer) {
  return gelu_in_mode(layer->builder, blob_input(layer, 0), choice_parameter(layer, CML_GELU_LAYER__MODE));
}

static Value *read_clamped_relu(Layer *layer) {
  float slope = (float)real_parameter(layer, CML_CLAMPED_RELU_LAYER__ALPHA);
  double limit = real_parameter(layer, CML_CLAMPED_RELU_LAYER__BETA);
  Value *x = blob_input(layer, 0);
  if (slope == 0 && limit >= 0) return clip(layer->builder, x, 0, limit);
  return clip(layer->builder, build(layer->builder, OP_LEAKY_RELU, ATTRIBUTES(.alpha = slope), VALUES(x)), -INFINITY,
              limit);
}

// ---- Functions of one blob

static Value *read_function(Layer *layer) { return unary(layer->builder, layer->row->op, blob_input(layer, 0)); }

static Value *read_exp2(Layer *layer) {
  return binary(layer->builder, OP_POW, scalar(layer->builder, DTYPE_FLOAT32, 2), blob_input(layer, 0));
}

static Value *read_clip(Layer *layer) {
  return clip(layer->builder, blob_input(layer, 0), real_parameter(layer, CML_CLIP_LAYER__MIN_VAL),
              real_parameter(layer, CML_CLIP_LAYER__MAX_VAL));
}

// An epsilon of zero would mean the default, so one below the normal floats is how a file says that it wants none.
static Value *plus_epsilon(Layer *layer, Value *x, double fallback) {
  double epsilon = real_or(layer, CML_UNARY_FUNCTION_LAYER__EPSILON, fallback);
  return affine(layer->builder, x, 1, fabs(epsilon) < FLT_MIN ? 0 : epsilon);
}

static Value *read_unary(Layer *layer) {
  Builder *builder = layer->builder;
  Value *x = affine(builder, blob_input(layer, 0), real_or(layer, CML_UNARY_FUNCTION_LAYER__SCALE, 1),
                    real_parameter(layer, CML_UNARY_FUNCTION_LAYER__SHIFT));
  double alpha = real_parameter(layer, CML_UNARY_FUNCTION_LAYER__ALPHA);
  switch (choice_parameter(layer, CML_UNARY_FUNCTION_LAYER__TYPE)) {
  case CML_UNARY_FUNCTION_LAYER_OPERATION__SQRT: return unary(builder, OP_SQRT, x);
  case CML_UNARY_FUNCTION_LAYER_OPERATION__RSQRT: return unary(builder, OP_RSQRT, plus_epsilon(layer, x, 1e-6));
  case CML_UNARY_FUNCTION_LAYER_OPERATION__INVERSE:
    return binary(builder, OP_DIV, scalar_like(builder, x, 1), plus_epsilon(layer, x, 1e-6));
  case CML_UNARY_FUNCTION_LAYER_OPERATION__POWER: return with_number(builder, OP_POW, x, alpha);
  case CML_UNARY_FUNCTION_LAYER_OPERATION__EXP: return unary(builder, OP_EXP, x);
  case CML_UNARY_FUNCTION_LAYER_OPERATION__LOG: return unary(builder, OP_LOG, plus_epsilon(layer, x, 0));
  case CML_UNARY_FUNCTION_LAYER_OPERATION__ABS: return unary(builder, OP_ABS, x);
  default: return clip(builder, x, alpha, INFINITY);
  }
}

// ---- Functions of several

static Value *combine(Builder *builder, Op op, Values operands) {
  Value *result = operands.at[0];
  for (int i = 1; i < operands.count; i++) result = binary(builder, op, result, operands.at[i]);
  return result;
}

// A layer that has an `alpha` takes it for the second of only one input.
static Layer with_alpha(const Layer *layer) {
  Layer completed = *layer;
  if (layer->inputs.count > 1 || !sibling_field(layer->parameters, CML_ADD_LAYER__ALPHA)) return completed;
  Value *alpha = scalar(layer->builder, DTYPE_FLOAT32, real_parameter(layer, CML_ADD_LAYER__ALPHA));
  completed.inputs = values_join(layer->arena, layer->inputs, VALUES(alpha));
  return completed;
}

static Value *read_arithmetic(Layer *layer) {
  Layer completed = with_alpha(layer);
  return combine(layer->builder, layer->row->op, data_inputs(&completed, completed.inputs.count));
}

static Value *read_real_arithmetic(Layer *layer) {
  return binary(layer->builder, layer->row->op, blob_input(layer, 0), blob_input(layer, 1));
}

static Value *read_floor_div(Layer *layer) {
  Values operands = data_inputs(layer, 2);
  if (operands.at[0]->type.dtype == DTYPE_INT64) return combine(layer->builder, OP_FLOOR_DIV, operands);
  return unary(layer->builder, OP_FLOOR, combine(layer->builder, OP_DIV, operands));
}

static Value *read_average(Layer *layer) {
  Value *sum = combine(layer->builder, OP_ADD, data_inputs(layer, layer->inputs.count));
  return with_number(layer->builder, OP_DIV, cast(layer->builder, sum, DTYPE_FLOAT32), layer->inputs.count);
}

static Value *read_logic(Layer *layer) {
  Values truths = values_new(layer->arena, layer->inputs.count);
  for (int i = 0; i < truths.count; i++) truths.at[i] = truth_input(layer, i);
  return build(layer->builder, layer->row->op, NULL, truths);
}

static Value *read_where(Layer *layer) {
  Layer choices = *layer;
  choices.inputs = values_from(layer->inputs, 1);
  Values data = data_inputs(&choices, 2);
  return where(layer->builder, truth_input(layer, 0), data.at[0], data.at[1]);
}

// ---- Reductions

static Value *square(Builder *builder, Value *x) { return binary(builder, OP_MUL, x, x); }

static Value *reduce_as(Builder *builder, int kind, Value *x, Axes axes, bool keep_dims) {
  switch (kind) {
  case LAYER(REDUCE_L1): return reduce(builder, OP_REDUCE_SUM, unary(builder, OP_ABS, x), axes, keep_dims);
  case LAYER(REDUCE_L2):
    return unary(builder, OP_SQRT, reduce(builder, OP_REDUCE_SUM, square(builder, x), axes, keep_dims));
  case LAYER(REDUCE_SUM_SQUARE): return reduce(builder, OP_REDUCE_SUM, square(builder, x), axes, keep_dims);
  case LAYER(REDUCE_LOG_SUM): return unary(builder, OP_LOG, reduce(builder, OP_REDUCE_SUM, x, axes, keep_dims));
  case LAYER(REDUCE_LOG_SUM_EXP): return log_sum_exp(builder, x, axes, keep_dims);
  default: return reduce(builder, layer_reader(kind)->op, x, axes, keep_dims);
  }
}

static Value *read_reduction(Layer *layer) {
  Value *x = blob_input(layer, 0);
  Axes axes = int_parameter(layer, CML_REDUCE_SUM_LAYER__REDUCE_ALL)
                  ? axes_range(0, rank_of(x))
                  : axes_parameter(layer, CML_REDUCE_SUM_LAYER__AXES, rank_of(x));
  require(axes.count, "it has no axes");
  return reduce_as(layer->builder, layer->row->kind, x, axes, int_parameter(layer, CML_REDUCE_SUM_LAYER__KEEP_DIMS));
}

static Value *read_old_reduction(Layer *layer) {
  static const Axes choices[] = {
      {3, {-3, -2, -1}}, {2, {-2, -1}}, {1, {CHANNEL_AXIS}}, {1, {HEIGHT_AXIS}}, {1, {WIDTH_AXIS}}};
  static const int kinds[] = {LAYER(REDUCE_SUM), LAYER(REDUCE_MEAN),       LAYER(REDUCE_PROD),
                              LAYER(REDUCE_SUM), LAYER(REDUCE_SUM_SQUARE), LAYER(REDUCE_L1),
                              LAYER(REDUCE_L2),  LAYER(REDUCE_MAX),        LAYER(REDUCE_MIN)};
  Builder *builder = layer->builder;
  Value *x = blob_input(layer, 0);
  Axes axes = axes_checked(choices[choice_parameter(layer, CML_REDUCE_LAYER__AXIS)], rank_of(x));
  int mode = choice_parameter(layer, CML_REDUCE_LAYER__MODE);
  if (mode == CML_REDUCE_LAYER_REDUCE_OPERATION__ARGMAX) {
    require(axes.count == 1, "an argmax goes along one axis");
    return build(builder, OP_ARG_MAX, ATTRIBUTES(.dtype = DTYPE_INT32, .axis = axes.at[0], .keep_dims = true),
                 VALUES(x));
  }
  if (mode == CML_REDUCE_LAYER_REDUCE_OPERATION__LOGSUM) x = unary(builder, OP_LOG, plus_epsilon(layer, x, 1e-6));
  return reduce_as(builder, kinds[mode], x, axes, true);
}

static Value *read_arg(Layer *layer) {
  Value *x = blob_input(layer, 0);
  Attributes attributes = {.dtype = DTYPE_INT32,
                           .axis = axis_parameter(layer, CML_ARG_MAX_LAYER__AXIS, rank_of(x)),
                           .keep_dims = !int_parameter(layer, CML_ARG_MAX_LAYER__REMOVE_DIM)};
  return build(layer->builder, layer->row->op, &attributes, VALUES(x));
}

static Value *read_cum_sum(Layer *layer) {
  Value *x = blob_input(layer, 0);
  double axis = (double)int_parameter(layer, CML_CUM_SUM_LAYER__AXIS);
  require(layer->inputs.count == 1 || constant_scalar(layer->inputs.at[1], &axis), "its axis is not a constant");
  require(fabs(axis) <= MAX_RANK, "its axis is out of range");
  Attributes attributes = {.axis = (int32_t)axis,
                           .exclusive = int_parameter(layer, CML_CUM_SUM_LAYER__EXCLUDE_FINAL_SUM),
                           .reverse = int_parameter(layer, CML_CUM_SUM_LAYER__REVERSE)};
  return build(layer->builder, OP_CUMSUM, &attributes, VALUES(x));
}

// ---- Random numbers

// A negative seed stands for none.
static Value *draw(Layer *layer, Value *shape, bool is_normal) {
  int64_t seed = int_parameter(layer, CML_RANDOM_NORMAL_LIKE_LAYER__SEED);
  Attributes attributes = {.is_normal = is_normal, .is_seeded = seed >= 0};
  return random_draws(layer->builder, shape, attributes, seed, layer->builder->origin->name);
}

static Value *random_shape(Layer *layer) {
  int kind = layer->row->kind;
  if (!layer->inputs.count) return list_parameter(layer, CML_RANDOM_NORMAL_STATIC_LAYER__OUTPUT_SHAPE);
  bool is_like =
      kind == LAYER(RANDOM_NORMAL_LIKE) || kind == LAYER(RANDOM_UNIFORM_LIKE) || kind == LAYER(RANDOM_BERNOULLI_LIKE);
  return is_like ? shape_of(layer->builder, layer->inputs.at[0]) : integer_input(layer, 0);
}

static Value *read_normal(Layer *layer) {
  return affine(layer->builder, draw(layer, random_shape(layer), true),
                real_parameter(layer, CML_RANDOM_NORMAL_LIKE_LAYER__STD_DEV),
                real_parameter(layer, CML_RANDOM_NORMAL_LIKE_LAYER__MEAN));
}

static Value *read_uniform(Layer *layer) {
  double low = real_parameter(layer, CML_RANDOM_UNIFORM_LIKE_LAYER__MIN_VAL);
  return affine(layer->builder, draw(layer, random_shape(layer), false),
                real_parameter(layer, CML_RANDOM_UNIFORM_LIKE_LAYER__MAX_VAL) - low, low);
}

static Value *read_bernoulli(Layer *layer) {
  return with_number(layer->builder, OP_LESS, draw(layer, random_shape(layer), false),
                     real_parameter(layer, CML_RANDOM_BERNOULLI_LIKE_LAYER__PROB));
}

static Value *read_categorical(Layer *layer) {
  Builder *builder = layer->builder;
  Value *logits = blob_input(layer, 0);
  if (!int_parameter(layer, CML_CATEGORICAL_DISTRIBUTION_LAYER__IS_LOGITS))
    logits = unary(builder, OP_LOG,
                   affine(builder, logits, 1, real_or(layer, CML_CATEGORICAL_DISTRIBUTION_LAYER__EPS, 1e-10)));
  logits = affine(builder, logits, 1 / real_or(layer, CML_CATEGORICAL_DISTRIBUTION_LAYER__TEMPERATURE, 1), 0);
  Value *count = INTEGERS_OF(builder, int_parameter(layer, CML_CATEGORICAL_DISTRIBUTION_LAYER__NUM_SAMPLES));
  Value *shape = concat(builder, VALUES(sizes_of(builder, logits, axes_range(0, rank_of(logits) - 1)), count), 0);
  return drawn_classes(builder, build(builder, OP_SOFTMAX, ATTRIBUTES(.axis = -1), VALUES(logits)),
                       draw(layer, shape, false));
}

#define FUNCTION(name)                                                                                                 \
  { LAYER(name), read_function, 1, 1, OP_##name }
#define RANDOM_LAYERS(name, read)                                                                                      \
  {LAYER(RANDOM_##name##_LIKE), read, 1, 1}, {LAYER(RANDOM_##name##_STATIC), read, 0, 0}, {                            \
    LAYER(RANDOM_##name##_DYNAMIC), read, 1, 1                                                                         \
  }

const LayerReader coreml_math_layers[] = {
    {LAYER(ACTIVATION), read_activation, 1, 1},
    {LAYER(GELU), read_gelu, 1, 1},
    {LAYER(CLAMPED_RELU), read_clamped_relu, 1, 1},
    {LAYER(UNARY), read_unary, 1, 1},
    {LAYER(EXP2), read_exp2, 1, 1},
    {LAYER(CLIP), read_clip, 1, 1},
    FUNCTION(CEIL),
    FUNCTION(FLOOR),
    FUNCTION(SIGN),
    FUNCTION(ROUND),
    FUNCTION(SIN),
    FUNCTION(COS),
    FUNCTION(TAN),
    FUNCTION(ASIN),
    FUNCTION(ACOS),
    FUNCTION(ATAN),
    FUNCTION(SINH),
    FUNCTION(COSH),
    FUNCTION(TANH),
    FUNCTION(ASINH),
    FUNCTION(ACOSH),
    FUNCTION(ATANH),
    FUNCTION(ERF),

    {LAYER(ADD), read_arithmetic, 1, VARIADIC, OP_ADD},
    {LAYER(MULTIPLY), read_arithmetic, 1, VARIADIC, OP_MUL},
    {LAYER(MAX), read_arithmetic, 1, VARIADIC, OP_MAX},
    {LAYER(MIN), read_arithmetic, 1, VARIADIC, OP_MIN},
    {LAYER(AVERAGE), read_average, 1, VARIADIC},
    {LAYER(ADD_BROADCASTABLE), read_arithmetic, 2, 2, OP_ADD},
    {LAYER(SUBTRACT_BROADCASTABLE), read_arithmetic, 2, 2, OP_SUB},
    {LAYER(MULTIPLY_BROADCASTABLE), read_arithmetic, 2, 2, OP_MUL},
    {LAYER(MIN_BROADCASTABLE), read_arithmetic, 2, 2, OP_MIN},
    {LAYER(MAX_BROADCASTABLE), read_arithmetic, 2, 2, OP_MAX},
    {LAYER(MOD_BROADCASTABLE), read_arithmetic, 2, 2, OP_FLOOR_MOD},
    {LAYER(FLOOR_DIV_BROADCASTABLE), read_floor_div, 2, 2},
    {LAYER(DIVIDE_BROADCASTABLE), read_real_arithmetic, 2, 2, OP_DIV},
    {LAYER(POW_BROADCASTABLE), read_real_arithmetic, 2, 2, OP_POW},
    {LAYER(EQUAL), read_arithmetic, 1, 2, OP_EQUAL},
    {LAYER(NOT_EQUAL), read_arithmetic, 1, 2, OP_NOT_EQUAL},
    {LAYER(LESS_THAN), read_arithmetic, 1, 2, OP_LESS},
    {LAYER(LESS_EQUAL), read_arithmetic, 1, 2, OP_LESS_EQUAL},
    {LAYER(GREATER_THAN), read_arithmetic, 1, 2, OP_GREATER},
    {LAYER(GREATER_EQUAL), read_arithmetic, 1, 2, OP_GREATER_EQUAL},
    {LAYER(LOGICAL_NOT), read_logic, 1, 1, OP_NOT},
    {LAYER(LOGICAL_AND), read_logic, 2, 2, OP_AND},
    {LAYER(LOGICAL_OR), read_logic, 2, 2, OP_OR},
    {LAYER(LOGICAL_XOR), read_logic, 2, 2, OP_NOT_EQUAL},
    {LAYER(WHERE_BROADCASTABLE), read_where, 3, 3},

    {LAYER(REDUCE), read_old_reduction, 1, 1},
    {LAYER(REDUCE_SUM), read_reduction, 1, 1, OP_REDUCE_SUM},
    {LAYER(REDUCE_MEAN), read_reduction, 1, 1, OP_REDUCE_MEAN},
    {LAYER(REDUCE_PROD), read_reduction, 1, 1, OP_REDUCE_PROD},
    {LAYER(REDUCE_MIN), read_reduction, 1, 1, OP_REDUCE_MIN},
    {LAYER(REDUCE_MAX), read_reduction, 1, 1, OP_REDUCE_MAX},
    {LAYER(REDUCE_L1), read_reduction, 1, 1},
    {LAYER(REDUCE_L2), read_reduction, 1, 1},
    {LAYER(REDUCE_SUM_SQUARE), read_reduction, 1, 1},
    {LAYER(REDUCE_LOG_SUM), read_reduction, 1, 1},
    {LAYER(REDUCE_LOG_SUM_EXP), read_reduction, 1, 1},
    {LAYER(ARG_MIN), read_arg, 1, 1, OP_ARG_MIN},
    {LAYER(ARG_MAX), read_arg, 1, 1, OP_ARG_MAX},
    {LAYER(CUM_SUM), read_cum_sum, 1, 2},

    RANDOM_LAYERS(NORMAL, read_normal),
    RANDOM_LAYERS(UNIFORM, read_uniform),
    RANDOM_LAYERS(BERNOULLI, read_bernoulli),
    {LAYER(CATEGORICAL_DISTRIBUTION), read_categorical, 1, 1},
    {0},
};
