// Nodes that compute each element by itself, casts, reductions and random numbers.
#include <float.h>
#include <math.h>

#include "formats/coreml/network/writer.h"

// ---- Functions of one blob

static Message *add_activation(Writer *writer, int kind) {
  return put_new_message(add_node_layer(writer, LAYER(ACTIVATION), VALUES(writer->node->inputs.at[0])), kind);
}

static void write_activation(Writer *writer, const Node *node) {
  static const int kinds[OP_COUNT] = {
      [OP_SIGMOID] = CML_ACTIVATION_PARAMS__SIGMOID,       [OP_TANH] = CML_ACTIVATION_PARAMS__TANH,
      [OP_LEAKY_RELU] = CML_ACTIVATION_PARAMS__LEAKY_RELU, [OP_ELU] = CML_ACTIVATION_PARAMS__ELU,
      [OP_SOFTPLUS] = CML_ACTIVATION_PARAMS__SOFTPLUS,     [OP_HARD_SIGMOID] = CML_ACTIVATION_PARAMS__SIGMOID_HARD};
  Message *function = add_activation(writer, kinds[node->op]);
  int alpha = sibling_field(function, CML_ACTIVATION_LINEAR__ALPHA);
  if (alpha) put_real(function, alpha, node->attributes.alpha);
  if (node->op == OP_HARD_SIGMOID) put_real(function, CML_ACTIVATION_SIGMOID_HARD__BETA, node->attributes.beta);
}

bool is_per_channel(const Value *constant, const Type *x) {
  const Type *type = &constant->type;
  if (!value_is_weight(constant) || x->rank < 3 || type->rank > x->rank) return false;
  int64_t count = type_count(type);
  return count == 1 || (type->rank >= 3 && dim_is(type->dims[type->rank + CHANNEL_AXIS], count) &&
                        dim_is(x->dims[x->rank + CHANNEL_AXIS], count));
}

static void write_prelu(Writer *writer, const Node *node) {
  put_numbers(writer, add_activation(writer, CML_ACTIVATION_PARAMS__PRELU), CML_ACTIVATION_PRELU__ALPHA,
              node->inputs.at[1], false);
}

static void write_clip(Writer *writer, const Node *node) {
  if (node->attributes.low == 0 && node->attributes.high == INFINITY) {
    add_activation(writer, CML_ACTIVATION_PARAMS__RELU);
    return;
  }
  Message *parameters = add_node_layer(writer, LAYER(CLIP), node->inputs);
  put_real(parameters, CML_CLIP_LAYER__MIN_VAL, fminf(node->attributes.low, node->attributes.high));
  put_real(parameters, CML_CLIP_LAYER__MAX_VAL, node->attributes.high);
}

static void write_gelu(Writer *writer, const Node *node) {
  put_int(add_node_layer(writer, LAYER(GELU), node->inputs), CML_GELU_LAYER__MODE, node->op == OP_GELU_TANH);
}

// An epsilon of zero would mean 1e-6.
static Message *add_unary(Writer *writer, int type) {
  Message *parameters = add_node_layer(writer, LAYER(UNARY), VALUES(writer->node->inputs.at[0]));
  put_int(parameters, CML_UNARY_FUNCTION_LAYER__TYPE, type);
  put_real(parameters, CML_UNARY_FUNCTION_LAYER__EPSILON, FLT_TRUE_MIN);
  put_real(parameters, CML_UNARY_FUNCTION_LAYER__SCALE, 1);
  return parameters;
}

static void write_unary(Writer *writer, const Node *node) {
  static const int types[OP_COUNT] = {[OP_SQRT] = CML_UNARY_FUNCTION_LAYER_OPERATION__SQRT,
                                      [OP_RSQRT] = CML_UNARY_FUNCTION_LAYER_OPERATION__RSQRT,
                                      [OP_EXP] = CML_UNARY_FUNCTION_LAYER_OPERATION__EXP,
                                      [OP_LOG] = CML_UNARY_FUNCTION_LAYER_OPERATION__LOG,
                                      [OP_ABS] = CML_UNARY_FUNCTION_LAYER_OPERATION__ABS};
  add_unary(writer, types[node->op]);
}

// ---- Whole numbers, in floats

static bool gives_integers(const Node *node) { return !dtype_in(output_type(node)->dtype, FLOATS); }

static Value *truncated(Builder *builder, Value *x) {
  return binary(builder, OP_MUL, unary(builder, OP_SIGN, x), unary(builder, OP_FLOOR, unary(builder, OP_ABS, x)));
}

// Whether the floats are known to be whole, as those that are about to become codes are.
static bool is_whole(Arena *arena, const Value *x, int depth) {
  enum { MAX_DEPTH = 4 };
  if (x->is_constant) {
    Tensor numbers = constant_tensor(arena, x);
    int64_t count = 0;
    while (count < tensor_count(&numbers) && fmod(tensor_real(&numbers, count), 1) == 0) count++;
    return count == tensor_count(&numbers);
  }
  const Node *node = depth < MAX_DEPTH ? x->producer : NULL;
  switch (node ? node->op : OP_NONE) {
  case OP_ROUND:
  case OP_FLOOR:
  case OP_CEIL: return true;
  case OP_ADD: return is_whole(arena, node->inputs.at[0], depth + 1) && is_whole(arena, node->inputs.at[1], depth + 1);
  case OP_CLIP:
    return floorf(node->attributes.low) == node->attributes.low &&
           floorf(node->attributes.high) == node->attributes.high && is_whole(arena, node->inputs.at[0], depth + 1);
  default: return false;
  }
}

static Value *floored_remainder(Builder *builder, Value *a, Value *b) {
  return binary(builder, OP_SUB, a, binary(builder, OP_MUL, binary(builder, OP_FLOOR_DIV, a, b), b));
}

// Floats saturate, and integers wrap around. Neither matters from 32 bits on, where a float32 has long been inexact.
static Value *as_integers(Writer *writer, const Value *source, DType dtype) {
  Builder *builder = writer->builder;
  Value *x = as_real(writer, source);
  DType from = source->type.dtype;
  double low = (double)dtype_lowest(dtype);
  double high = (double)dtype_highest(dtype);
  if (dtype_in(from, FLOATS)) {
    const Node *limits = producer_of(source, OP_CLIP);
    if (!is_whole(writer->arena, source, 0)) x = truncated(builder, x);
    bool fits = limits && limits->attributes.low >= low && limits->attributes.high <= high;
    return fits || dtype_in(dtype, INDEX_TYPES) ? x : clip(builder, x, low, high);
  }
  if (dtype_bits(dtype) > 16 ||
      (dtype_lowest(from) >= dtype_lowest(dtype) && dtype_highest(from) <= dtype_highest(dtype)))
    return x;
  Value *offset =
      floored_remainder(builder, with_number(builder, OP_SUB, x, low), scalar_like(builder, x, high - low + 1));
  return with_number(builder, OP_ADD, offset, low);
}

// Rounded to the eight leading bits. Core ML chooses between float32 and float16 itself, so those need no rounding.
static Value *as_bfloat16(Builder *builder, Value *x) {
  enum { FRACTION_BITS = 7 };
  Value *exponent = with_number(builder, OP_MUL, unary(builder, OP_LOG, unary(builder, OP_ABS, x)), M_LOG2E);
  exponent = clip(builder, unary(builder, OP_FLOOR, exponent), FLT_MIN_EXP - 1, FLT_MAX_EXP - 1);
  exponent = with_number(builder, OP_SUB, exponent, FRACTION_BITS);
  Value *step = binary(builder, OP_POW, scalar_like(builder, x, 2), exponent);
  return binary(builder, OP_MUL, unary(builder, OP_ROUND, binary(builder, OP_DIV, x, step)), step);
}

static void write_cast(Writer *writer, const Node *node) {
  Value *x = node->inputs.at[0];
  DType dtype = output_type(node)->dtype;
  if (dtype == DTYPE_BOOL) {
    write_as(writer, with_number(writer->builder, OP_NOT_EQUAL, as_real(writer, x), 0));
  } else if (dtype == DTYPE_BFLOAT16) {
    write_as(writer, as_bfloat16(writer->builder, as_real(writer, x)));
  } else {
    write_as(writer, dtype_in(dtype, FLOATS) ? x : as_integers(writer, x, dtype));
  }
}

// ---- Functions of two blobs

// Whether the operand is a number that leaves the other's shape as it is.
static bool is_number(const Node *node, int index, double *number) {
  return constant_scalar(node->inputs.at[index], number) && fabs(*number) <= FLT_MAX &&
         (dtype_in(input_type(node, index)->dtype, FLOATS) || fabs(*number) < 0x1p30) &&
         input_type(node, index)->rank <= input_type(node, !index)->rank;
}

static void write_per_channel(Writer *writer, bool is_sum, Values other, const Value *weight) {
  Message *parameters = add_node_layer(writer, is_sum ? LAYER(BIAS) : LAYER(SCALE), other);
  put_int(parameters, is_sum ? CML_BIAS_LAYER__SHAPE : CML_SCALE_LAYER__SHAPE_SCALE, type_count(&weight->type));
  put_numbers(writer, parameters, is_sum ? CML_BIAS_LAYER__BIAS : CML_SCALE_LAYER__SCALE, plain_weight(writer, weight),
              false);
}

// The oldest layers come first, since they run on more of Apple's hardware and systems.
static void write_sum_or_product(Writer *writer, const Node *node) {
  bool is_sum = node->op == OP_ADD;
  int constant = value_is_weight(node->inputs.at[1]);
  Values other = VALUES(node->inputs.at[!constant]);
  double number = 0;
  if (is_number(node, constant, &number)) {
    Message *parameters = add_node_layer(writer, is_sum ? LAYER(ADD) : LAYER(MULTIPLY), other);
    put_real_parameter(parameters, CML_ADD_LAYER__ALPHA, number);
  } else if (is_per_channel(node->inputs.at[constant], &other.at[0]->type)) {
    write_per_channel(writer, is_sum, other, node->inputs.at[constant]);
  } else if (same_shape(input_type(node, 0), input_type(node, 1)) && type_is_static(input_type(node, 0))) {
    add_node_layer(writer, is_sum ? LAYER(ADD) : LAYER(MULTIPLY), node->inputs);
  } else {
    add_node_layer(writer, is_sum ? LAYER(ADD_BROADCASTABLE) : LAYER(MULTIPLY_BROADCASTABLE), node->inputs);
  }
}

static void write_comparison(Writer *writer, const Node *node) {
  double number = 0;
  bool has_number = is_number(node, 1, &number);
  Message *parameters =
      add_node_layer(writer, coreml_math_writers[node->op].kind, (Values){node->inputs.at, has_number ? 1 : 2});
  if (has_number) put_real_parameter(parameters, CML_EQUAL_LAYER__ALPHA, number);
}

static Value *on_reals(Writer *writer, const Node *node) {
  Values reals = values_new(writer->arena, node->inputs.count);
  for (int i = 0; i < reals.count; i++) reals.at[i] = as_real(writer, node->inputs.at[i]);
  return build_like(writer->builder, node, reals);
}

static void write_division(Writer *writer, const Node *node) {
  if (!gives_integers(node)) {
    add_node_layer(writer, LAYER(DIVIDE_BROADCASTABLE), node->inputs);
  } else if (divides_sizes(writer->arena, node)) {
    add_node_layer(writer, LAYER(FLOOR_DIV_BROADCASTABLE), node->inputs);
  } else {
    write_as(writer, truncated(writer->builder, on_reals(writer, node)));
  }
}

// The schema does not say which sign the result of its own layer has.
static void write_remainder(Writer *writer, const Node *node) {
  Value *dividend = as_real(writer, node->inputs.at[0]);
  write_as(writer, floored_remainder(writer->builder, dividend, as_real(writer, node->inputs.at[1])));
}

static void write_power(Writer *writer, const Node *node) {
  double exponent = 0;
  if (gives_integers(node)) {
    write_as(writer, unary(writer->builder, OP_ROUND, on_reals(writer, node)));
  } else if (is_number(node, 1, &exponent)) {
    put_real(add_unary(writer, CML_UNARY_FUNCTION_LAYER_OPERATION__POWER), CML_UNARY_FUNCTION_LAYER__ALPHA, exponent);
  } else {
    add_node_layer(writer, LAYER(POW_BROADCASTABLE), node->inputs);
  }
}

// ---- Reductions

static void write_global_pooling(Writer *writer, const Node *node) {
  Message *parameters = add_node_layer(writer, LAYER(POOLING), node->inputs);
  put_int(parameters, CML_POOLING_LAYER__TYPE,
          node->op == OP_REDUCE_MEAN ? CML_POOLING_LAYER_POOLING_TYPE__AVERAGE : CML_POOLING_LAYER_POOLING_TYPE__MAX);
  put_int(parameters, CML_POOLING_LAYER__GLOBAL_POOLING, true);
  put_new_message(parameters, CML_POOLING_LAYER__VALID);
}

static void write_reduction(Writer *writer, const Node *node) {
  Axes axes = axes_sorted(node->attributes.axes);
  bool is_pooling = (node->op == OP_REDUCE_MEAN || node->op == OP_REDUCE_MAX) && output_type(node)->rank == 4 &&
                    node->attributes.keep_dims && axes_equal(axes, AXES(2, 3));
  if (!axes.count) {
    write_as(writer, node->inputs.at[0]);
  } else if (node->op == OP_REDUCE_MEAN && gives_integers(node)) {
    write_as(writer, truncated(writer->builder, on_reals(writer, node)));
  } else if (is_pooling) {
    write_global_pooling(writer, node);
  } else {
    Message *parameters = add_node_layer(writer, coreml_math_writers[node->op].kind, node->inputs);
    put_axes(parameters, CML_REDUCE_SUM_LAYER__AXES, axes);
    put_int_parameter(parameters, CML_REDUCE_SUM_LAYER__KEEP_DIMS, node->attributes.keep_dims);
  }
}

static void write_arg(Writer *writer, const Node *node) {
  Message *parameters = add_node_layer(writer, coreml_math_writers[node->op].kind, node->inputs);
  put_int_parameter(parameters, CML_ARG_MAX_LAYER__AXIS, node->attributes.axis);
  put_int_parameter(parameters, CML_ARG_MAX_LAYER__REMOVE_DIM, !node->attributes.keep_dims);
}

static void write_cum_sum(Writer *writer, const Node *node) {
  Message *parameters = add_node_layer(writer, LAYER(CUM_SUM), node->inputs);
  put_int(parameters, CML_CUM_SUM_LAYER__AXIS, node->attributes.axis);
  put_int(parameters, CML_CUM_SUM_LAYER__EXCLUDE_FINAL_SUM, node->attributes.exclusive);
  put_int(parameters, CML_CUM_SUM_LAYER__REVERSE, node->attributes.reverse);
}

static void write_softmax(Writer *writer, const Node *node) {
  if (node->attributes.axis == output_type(node)->rank + CHANNEL_AXIS) {
    add_node_layer(writer, LAYER(SOFTMAX), node->inputs);
  } else {
    put_int(add_node_layer(writer, LAYER(SOFTMAX_ND), node->inputs), CML_SOFTMAX_ND_LAYER__AXIS, node->attributes.axis);
  }
}

static void write_random(Writer *writer, const Node *node) {
  bool is_normal = node->attributes.is_normal;
  bool is_static = type_is_static(output_type(node));
  int kind = is_static ? LAYER(RANDOM_UNIFORM_STATIC) : LAYER(RANDOM_UNIFORM_DYNAMIC);
  if (is_normal) kind = is_static ? LAYER(RANDOM_NORMAL_STATIC) : LAYER(RANDOM_NORMAL_DYNAMIC);
  Message *parameters = add_node_layer(writer, kind, (Values){node->inputs.at, !is_static});
  put_int_parameter(parameters, CML_RANDOM_NORMAL_STATIC_LAYER__SEED,
                    node->attributes.is_seeded ? node->attributes.seed : -1);
  put_real_parameter(parameters,
                     is_normal ? CML_RANDOM_NORMAL_STATIC_LAYER__STD_DEV : CML_RANDOM_UNIFORM_STATIC_LAYER__MAX_VAL, 1);
  if (is_static) put_sizes(parameters, CML_RANDOM_NORMAL_STATIC_LAYER__OUTPUT_SHAPE, output_type(node));
}

#define SAME_NAME(name) [OP_##name] = {LAYER(name)}

const NodeWriter coreml_math_writers[OP_COUNT] = {
    SAME_NAME(CEIL),
    SAME_NAME(FLOOR),
    SAME_NAME(SIGN),
    SAME_NAME(ROUND),
    SAME_NAME(SIN),
    SAME_NAME(COS),
    SAME_NAME(TAN),
    SAME_NAME(ASIN),
    SAME_NAME(ACOS),
    SAME_NAME(ATAN),
    SAME_NAME(SINH),
    SAME_NAME(COSH),
    SAME_NAME(ASINH),
    SAME_NAME(ACOSH),
    SAME_NAME(ATANH),
    SAME_NAME(ERF),
    [OP_SQRT] = {LAYER(UNARY), write_unary},
    [OP_RSQRT] = {LAYER(UNARY), write_unary},
    [OP_EXP] = {LAYER(UNARY), write_unary},
    [OP_LOG] = {LAYER(UNARY), write_unary},
    [OP_ABS] = {LAYER(UNARY), write_unary},
    [OP_SIGMOID] = {LAYER(ACTIVATION), write_activation},
    [OP_TANH] = {LAYER(ACTIVATION), write_activation},
    [OP_LEAKY_RELU] = {LAYER(ACTIVATION), write_activation},
    [OP_ELU] = {LAYER(ACTIVATION), write_activation},
    [OP_SOFTPLUS] = {LAYER(ACTIVATION), write_activation},
    [OP_HARD_SIGMOID] = {LAYER(ACTIVATION), write_activation},
    [OP_PRELU] = {LAYER(ACTIVATION), write_prelu},
    [OP_CLIP] = {LAYER(CLIP), write_clip},
    [OP_GELU] = {LAYER(GELU), write_gelu},
    [OP_GELU_TANH] = {LAYER(GELU), write_gelu},
    [OP_CAST] = {.write = write_cast},

    [OP_ADD] = {LAYER(ADD_BROADCASTABLE), write_sum_or_product},
    [OP_MUL] = {LAYER(MULTIPLY_BROADCASTABLE), write_sum_or_product},
    [OP_SUB] = {LAYER(SUBTRACT_BROADCASTABLE)},
    [OP_MIN] = {LAYER(MIN_BROADCASTABLE)},
    [OP_MAX] = {LAYER(MAX_BROADCASTABLE)},
    [OP_FLOOR_DIV] = {LAYER(FLOOR_DIV_BROADCASTABLE)},
    [OP_DIV] = {LAYER(DIVIDE_BROADCASTABLE), write_division},
    [OP_FLOOR_MOD] = {.write = write_remainder},
    [OP_POW] = {LAYER(POW_BROADCASTABLE), write_power},
    [OP_EQUAL] = {LAYER(EQUAL), write_comparison},
    [OP_NOT_EQUAL] = {LAYER(NOT_EQUAL), write_comparison},
    [OP_LESS] = {LAYER(LESS_THAN), write_comparison},
    [OP_LESS_EQUAL] = {LAYER(LESS_EQUAL), write_comparison},
    [OP_GREATER] = {LAYER(GREATER_THAN), write_comparison},
    [OP_GREATER_EQUAL] = {LAYER(GREATER_EQUAL), write_comparison},
    [OP_NOT] = {LAYER(LOGICAL_NOT)},
    [OP_AND] = {LAYER(LOGICAL_AND)},
    [OP_OR] = {LAYER(LOGICAL_OR)},
    [OP_WHERE] = {LAYER(WHERE_BROADCASTABLE)},

    [OP_REDUCE_SUM] = {LAYER(REDUCE_SUM), write_reduction},
    [OP_REDUCE_MEAN] = {LAYER(REDUCE_MEAN), write_reduction},
    [OP_REDUCE_PROD] = {LAYER(REDUCE_PROD), write_reduction},
    [OP_REDUCE_MIN] = {LAYER(REDUCE_MIN), write_reduction},
    [OP_REDUCE_MAX] = {LAYER(REDUCE_MAX), write_reduction},
    [OP_ARG_MIN] = {LAYER(ARG_MIN), write_arg},
    [OP_ARG_MAX] = {LAYER(ARG_MAX), write_arg},
    [OP_CUMSUM] = {LAYER(CUM_SUM), write_cum_sum},
    [OP_SOFTMAX] = {LAYER(SOFTMAX_ND), write_softmax},
    [OP_RANDOM] = {LAYER(RANDOM_UNIFORM_STATIC), write_random},
};
