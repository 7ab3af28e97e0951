// Arithmetic, activations, reductions and products.
#include <math.h>

#include "base/numbers.h"
#include "formats/onnx/reader.h"

// Before opset 7, the second operand could be lined up with any axis of the first.
static Value *read_binary(Import *import) {
  Value *a = input(import, 0);
  Value *b = input(import, 1);
  if (import->opset < 7 && int_attribute(import, "broadcast", 0)) {
    int axis = axis_attribute(import, "axis", rank_of(a) - rank_of(b));
    b = unsqueeze(import->builder, b, axes_range(rank_of(b), rank_of(a) - axis));
  }
  return binary(import->builder, import->row->op, a, b);
}

static Value *read_variadic(Import *import) {
  Value *result = input(import, 0);
  for (int i = 1; i < import->inputs.count; i++)
    result = binary(import->builder, import->row->op, result, input(import, i));
  return result;
}

static Value *read_mean(Import *import) {
  return with_number(import->builder, OP_DIV, read_variadic(import), import->inputs.count);
}

static Value *read_pow(Import *import) {
  Builder *builder = import->builder;
  Value *base = input(import, 0);
  Value *exponent = input(import, 1);
  if (base->type.dtype == exponent->type.dtype) return read_binary(import);
  DType common = dtype_in(base->type.dtype, FLOATS) || !dtype_in(exponent->type.dtype, FLOATS) ? base->type.dtype
                                                                                               : exponent->type.dtype;
  return cast(builder, binary(builder, OP_POW, cast(builder, base, common), cast(builder, exponent, common)),
              base->type.dtype);
}

static Value *read_mod(Import *import) {
  return build(import->builder, int_attribute(import, "fmod", 0) ? OP_TRUNC_MOD : OP_FLOOR_MOD, NULL, import->inputs);
}

static Value *read_reciprocal(Import *import) {
  return binary(import->builder, OP_DIV, scalar_like(import->builder, input(import, 0), 1), input(import, 0));
}

static Value *read_is_nan(Import *import) {
  return binary(import->builder, OP_NOT_EQUAL, input(import, 0), input(import, 0));
}

// ---- Activations

static Value *read_relu(Import *import) {
  Value *x = input(import, 0);
  return dtype_in(x->type.dtype, FLOATS) ? clip(import->builder, x, 0, INFINITY)
                                         : with_number(import->builder, OP_MAX, x, 0);
}

static Value *read_clip(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  Value *minimum = optional_input(import, 1);
  Value *maximum = optional_input(import, 2);
  double low = float_attribute(import, "min", -INFINITY);
  double high = float_attribute(import, "max", INFINITY);
  bool has_fixed_bounds = (!minimum || constant_scalar(minimum, &low)) && (!maximum || constant_scalar(maximum, &high));
  if (has_fixed_bounds && dtype_in(x->type.dtype, FLOATS) && (float)low == low && (float)high == high)
    return clip(builder, x, low, high);
  if (minimum) x = binary(builder, OP_MAX, x, minimum);
  return maximum ? binary(builder, OP_MIN, x, maximum) : x;
}

static Value *read_leaky(Import *import) {
  Op op = import->row->op;
  return build(import->builder, op, ATTRIBUTES(.alpha = float_attribute(import, "alpha", op == OP_ELU ? 1 : 0.01F)),
               import->inputs);
}

// Before opset 7, a vector of slopes ran along the channels.
static Value *read_prelu(Import *import) {
  Value *x = input(import, 0);
  Value *slope = input(import, 1);
  if (import->opset < 7 && rank_of(slope) == 1 && rank_of(x) > 1)
    slope = along_axis(import->builder, slope, 1, rank_of(x));
  return binary(import->builder, OP_PRELU, x, slope);
}

static Value *read_selu(Import *import) {
  Attributes attributes = {.alpha = float_attribute(import, "alpha", 1.67326319F)};
  Value *elu = build(import->builder, OP_ELU, &attributes, import->inputs);
  return with_number(import->builder, OP_MUL, elu, float_attribute(import, "gamma", 1.05070102F));
}

static Value *read_hard_sigmoid(Import *import) {
  Attributes attributes = {.alpha = float_attribute(import, "alpha", 0.2F),
                           .beta = float_attribute(import, "beta", 0.5F)};
  return build(import->builder, OP_HARD_SIGMOID, &attributes, import->inputs);
}

static Value *read_softsign(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  return binary(builder, OP_DIV, x, with_number(builder, OP_ADD, unary(builder, OP_ABS, x), 1));
}

static Value *read_mish(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  return binary(builder, OP_MUL, x, unary(builder, OP_TANH, unary(builder, OP_SOFTPLUS, x)));
}

static Value *read_gelu(Import *import) {
  static const char *const forms[] = {"none", "tanh", NULL};
  return unary(import->builder, choice_attribute(import, "approximate", forms, 0) ? OP_GELU_TANH : OP_GELU,
               input(import, 0));
}

// Before opset 13, the axis and all those after it counted as one.
static Value *read_softmax(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  int axis = axis_attribute(import, "axis", import->opset < 13 ? 1 : -1);
  if (import->opset >= 13 || axis == -1 || checked_axis(axis, x->type.rank) == x->type.rank - 1) {
    return build(builder, import->row->op, ATTRIBUTES(.axis = axis), VALUES(x));
  }
  axis = checked_axis(axis, x->type.rank);
  Value *shape = concat(
      builder, VALUES(sizes_of(builder, x, axes_range(0, axis)), product_of_sizes(builder, x, axis, x->type.rank)), 0);
  Value *rows = build(builder, import->row->op, ATTRIBUTES(.axis = axis), VALUES(reshape(builder, x, shape)));
  return reshape(builder, rows, shape_of(builder, x));
}

// ---- Reductions

static Axes reduced_axes(Import *import) {
  Axes axes = constant_axes(import, ints_operand(import, 1, "axes"));
  return int_attribute(import, "noop_with_empty_axes", 0) || axes.count ? axes
                                                                        : axes_range(0, rank_of(input(import, 0)));
}

static Value *reduce_as_told(Import *import, Op op, Value *x) {
  return reduce(import->builder, op, x, reduced_axes(import), int_attribute(import, "keepdims", 1));
}

static Value *read_reduce(Import *import) { return reduce_as_told(import, import->row->op, input(import, 0)); }

static Value *read_reduce_l1(Import *import) {
  return reduce_as_told(import, OP_REDUCE_SUM, unary(import->builder, OP_ABS, input(import, 0)));
}

// The sum of the squares, through the row's operator if it has one.
static Value *read_reduce_squares(Import *import) {
  Value *sum =
      reduce_as_told(import, OP_REDUCE_SUM, binary(import->builder, OP_MUL, input(import, 0), input(import, 0)));
  return import->row->op ? unary(import->builder, import->row->op, sum) : sum;
}

static Value *read_reduce_log_sum(Import *import) {
  return unary(import->builder, OP_LOG, reduce_as_told(import, OP_REDUCE_SUM, input(import, 0)));
}

static Value *read_reduce_log_sum_exp(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  Axes axes = reduced_axes(import);
  // The shift is finite, so that an infinite maximum gives infinity and not NaN.
  double limit = x->type.dtype == DTYPE_FLOAT16 ? 65504 : 0x1p127;
  Value *shift = clip(builder, reduce(builder, OP_REDUCE_MAX, x, axes, true), -limit, limit);
  Value *sum = reduce(builder, OP_REDUCE_SUM, unary(builder, OP_EXP, binary(builder, OP_SUB, x, shift)), axes, true);
  Value *result = binary(builder, OP_ADD, unary(builder, OP_LOG, sum), shift);
  return int_attribute(import, "keepdims", 1) ? result : squeeze(builder, result, axes);
}

static Value *read_arg(Import *import) {
  Attributes attributes = {.dtype = DTYPE_INT64,
                           .axis = axis_attribute(import, "axis", 0),
                           .keep_dims = int_attribute(import, "keepdims", 1),
                           .reverse = int_attribute(import, "select_last_index", 0)};
  return build(import->builder, import->row->op, &attributes, import->inputs);
}

static Value *read_cumsum(Import *import) {
  Axes axes = constant_axes(import, input(import, 1));
  require(axes.count == 1, "it needs one axis");
  Attributes attributes = {.axis = (int32_t)axes.at[0],
                           .exclusive = int_attribute(import, "exclusive", 0),
                           .reverse = int_attribute(import, "reverse", 0)};
  return build(import->builder, OP_CUMSUM, &attributes, VALUES(input(import, 0)));
}

static Value *read_top_k(Import *import) {
  Builder *builder = import->builder;
  ignore_attribute(import, "sorted"); // sorted is one of the orders that unsorted allows
  Value *k = import->opset < 10 ? INTEGERS_OF(builder, int_attribute(import, "k", -1)) : input(import, 1);
  Attributes attributes = {.axis = axis_attribute(import, "axis", -1), .reverse = !int_attribute(import, "largest", 1)};
  Values top = build(builder, OP_TOP_K, &attributes, VALUES(input(import, 0), k))->members;
  return build_tuple(builder, VALUES(top.at[0], cast(builder, top.at[1], DTYPE_INT64)));
}

// ---- Products

static Value *read_matmul(Import *import) {
  Builder *builder = import->builder;
  Value *a = input(import, 0);
  Value *b = input(import, 1);
  Axes added = {0};
  if (a->type.rank == 1) axes_append(&added, -2);
  if (b->type.rank == 1) axes_append(&added, -1);
  if (a->type.rank == 1) a = unsqueeze(builder, a, AXES(0));
  if (b->type.rank == 1) b = unsqueeze(builder, b, AXES(1));
  return squeeze(builder, binary(builder, OP_MATMUL, a, b), added);
}

static Value *scaled(Builder *builder, Value *x, float factor) {
  return factor == 1 ? x : with_number(builder, OP_MUL, x, factor);
}

static Value *read_gemm(Import *import) {
  Builder *builder = import->builder;
  ignore_attribute(import, "broadcast");
  Attributes attributes = {.transpose_a = int_attribute(import, "transA", 0),
                           .transpose_b = int_attribute(import, "transB", 0)};
  float alpha = float_attribute(import, "alpha", 1);
  float beta = float_attribute(import, "beta", 1);
  Value *b = input(import, 1);
  Value *term = optional_input(import, 2) && beta != 0 ? scaled(builder, input(import, 2), beta) : NULL;
  bool is_bias = term && alpha == 1 && term->type.rank == 1 && b->type.rank == 2 &&
                 dim_equal(term->type.dims[0], b->type.dims[!attributes.transpose_b]);
  Value *product = scaled(
      builder, build(builder, OP_MATMUL, &attributes, VALUES(input(import, 0), b, is_bias ? term : NULL)), alpha);
  return term && !is_bias ? binary(builder, OP_ADD, product, term) : product;
}

const OperatorReader onnx_math_readers[] = {
    {"Add", read_binary, OP_ADD},
    {"Sub", read_binary, OP_SUB},
    {"Mul", read_binary, OP_MUL},
    {"Div", read_binary, OP_DIV},
    {"Equal", read_binary, OP_EQUAL},
    {"Xor", read_binary, OP_NOT_EQUAL},
    {"Pow", read_pow, OP_POW},
    {"Mod", read_mod},
    {"Min", read_variadic, OP_MIN},
    {"Max", read_variadic, OP_MAX},
    {"Sum", read_variadic, OP_ADD},
    {"Mean", read_mean, OP_ADD},
    {"Reciprocal", read_reciprocal},
    {"IsNaN", read_is_nan},
    {"Relu", read_relu},
    {"Clip", read_clip},
    {"LeakyRelu", read_leaky, OP_LEAKY_RELU},
    {"Elu", read_leaky, OP_ELU},
    {"PRelu", read_prelu},
    {"Selu", read_selu},
    {"HardSigmoid", read_hard_sigmoid},
    {"Softsign", read_softsign},
    {"Mish", read_mish},
    {"Gelu", read_gelu},
    {"Softmax", read_softmax, OP_SOFTMAX},
    {"LogSoftmax", read_softmax, OP_LOG_SOFTMAX},
    {"ReduceSum", read_reduce, OP_REDUCE_SUM},
    {"ReduceMean", read_reduce, OP_REDUCE_MEAN},
    {"ReduceProd", read_reduce, OP_REDUCE_PROD},
    {"ReduceMin", read_reduce, OP_REDUCE_MIN},
    {"ReduceMax", read_reduce, OP_REDUCE_MAX},
    {"ReduceL1", read_reduce_l1},
    {"ReduceL2", read_reduce_squares, OP_SQRT},
    {"ReduceSumSquare", read_reduce_squares},
    {"ReduceLogSum", read_reduce_log_sum},
    {"ReduceLogSumExp", read_reduce_log_sum_exp},
    {"ArgMin", read_arg, OP_ARG_MIN},
    {"ArgMax", read_arg, OP_ARG_MAX},
    {"CumSum", read_cumsum},
    {"TopK", read_top_k},
    {"MatMul", read_matmul},
    {"Gemm", read_gemm},
    {0},
};
