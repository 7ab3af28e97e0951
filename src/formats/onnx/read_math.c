// Arithmetic, activations, reductions and products.
#include <math.h>

#include "base/numbers.h"
#include "formats/onnx/axes.h"
#include "ops/formulas.h"
#include "recipes/draws.h"

// Before opset 7, the second operand could be lined up with any axis of the first.
static Value *read_binary(Import *import) {
  Value *a = input(import, 0);
  Value *b = input(import, 1);
  if (import->opset < 7 && int_attribute(import, "broadcast", 0)) {
    int axis = axis_attribute(import, "axis", rank_of(a) - rank_of(b));
    if (axis < 0) axis = checked_axis(axis, rank_of(a));
    b = unsqueeze(import->builder, b, axes_range(rank_of(b), rank_of(a) - axis));
  }
  if (import->opset < 7) ignore_attribute(import, "axis");
  return binary(import->builder, import->row->op, a, b);
}

static Value *combine_inputs(Import *import) {
  Value *result = input(import, 0);
  for (int i = 1; i < import->inputs.count; i++)
    result = binary(import->builder, import->row->op, result, input(import, i));
  return result;
}

static Value *read_variadic(Import *import) {
  return import->inputs.count > 2 ? read_as_composite(import, combine_inputs) : combine_inputs(import);
}

static Value *read_mean(Import *import) {
  return with_number(import->builder, OP_DIV, combine_inputs(import), import->inputs.count);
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
  Value *x = input(import, 0);
  if (dtype_in(x->type.dtype, SMALL_FLOATS)) x = cast(import->builder, x, DTYPE_FLOAT32);
  return binary(import->builder, OP_NOT_EQUAL, x, x);
}

// Some functions of reals are also defined on integers, and then truncate.
static Value *as_reals(Builder *builder, Value *x) {
  return dtype_in(x->type.dtype, INTEGERS) ? cast(builder, x, DTYPE_FLOAT64) : x;
}

static Value *real_function(Builder *builder, Op op, Value *x) {
  return cast(builder, unary(builder, op, as_reals(builder, x)), x->type.dtype);
}

static Value *read_erf(Import *import) { return real_function(import->builder, OP_ERF, input(import, 0)); }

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
  if (dtype_in(x->type.dtype, FLOATS)) return binary(import->builder, OP_PRELU, x, slope);
  return where(import->builder, with_number(import->builder, OP_LESS, x, 0), binary(import->builder, OP_MUL, x, slope),
               x);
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

static Value *read_softsign(Import *import) { return softsign(import->builder, input(import, 0)); }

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

static Value *softmax_of_merged_axes(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  int axis = checked_axis(axis_attribute(import, "axis", 1), rank_of(x));
  Value *rows = build(builder, import->row->op, ATTRIBUTES(.axis = axis), VALUES(merge_from(builder, x, axis)));
  return reshape(builder, rows, shape_of(builder, x));
}

// Before opset 13, the axis and all those after it counted as one.
static Value *read_softmax(Import *import) {
  Value *x = input(import, 0);
  int axis = axis_attribute(import, "axis", import->opset < 13 ? 1 : -1);
  bool merges = import->opset < 13 && axis != -1 &&
                !dim_is(type_product(import->arena, &x->type, checked_axis(axis, rank_of(x)) + 1, rank_of(x)), 1);
  return merges ? read_as_composite(import, softmax_of_merged_axes)
                : build(import->builder, import->row->op, ATTRIBUTES(.axis = axis), VALUES(x));
}

// ---- Reductions

static Value *reduce_along_inputs(Import *import, Op op, Value *x, bool keep_dims) {
  Builder *builder = import->builder;
  Value *listed = axes_operand(import, 1);
  bool empty_means_all = !int_attribute(import, "noop_with_empty_axes", 0);
  if (is_computed(listed)) {
    require(keep_dims || !empty_means_all || type_is_static(&listed->type), "the number of its axes is not known");
    Value *reduced = reduce_computed(builder, op, x, listed, empty_means_all);
    return keep_dims ? reduced : squeeze_computed(builder, reduced, listed);
  }
  Axes axes = constant_axes(import, listed);
  if (axes.count || !empty_means_all) return reduce(builder, op, x, axes, keep_dims);
  if (x->type.rank != UNRANKED) return reduce(builder, op, x, axes_range(0, x->type.rank), keep_dims);
  Value *total = reduce(builder, op, flattened(builder, x), AXES(0), false);
  return keep_dims ? reshape(builder, total,
                             expand(builder, INTEGERS_OF(builder, 1), shape_of(builder, shape_of(builder, x))))
                   : total;
}

static Value *reduce_as_told(Import *import, Op op, Value *x) {
  return reduce_along_inputs(import, op, x, int_attribute(import, "keepdims", 1));
}

static Value *reduce_input(Import *import) { return reduce_as_told(import, import->row->op, input(import, 0)); }

static Value *read_reduce(Import *import) {
  return is_computed(axes_operand(import, 1)) ? read_as_composite(import, reduce_input) : reduce_input(import);
}

static Value *read_reduce_l1(Import *import) {
  return reduce_as_told(import, OP_REDUCE_SUM, unary(import->builder, OP_ABS, input(import, 0)));
}

// The sum of the squares, through the row's operator if it has one.
static Value *read_reduce_squares(Import *import) {
  Value *sum =
      reduce_as_told(import, OP_REDUCE_SUM, binary(import->builder, OP_MUL, input(import, 0), input(import, 0)));
  return import->row->op ? real_function(import->builder, import->row->op, sum) : sum;
}

static Value *read_reduce_log_sum(Import *import) {
  return real_function(import->builder, OP_LOG, reduce_as_told(import, OP_REDUCE_SUM, input(import, 0)));
}

static Value *read_reduce_log_sum_exp(Import *import) {
  Builder *builder = import->builder;
  Value *x = as_reals(builder, input(import, 0));
  Value *shift = exponent_shift(builder, reduce_along_inputs(import, OP_REDUCE_MAX, x, true));
  Value *sum = reduce_as_told(import, OP_REDUCE_SUM, unary(builder, OP_EXP, binary(builder, OP_SUB, x, shift)));
  Value *result = binary(builder, OP_ADD, unary(builder, OP_LOG, sum), reshape(builder, shift, shape_of(builder, sum)));
  return cast(builder, result, input(import, 0)->type.dtype);
}

static Value *read_arg(Import *import) {
  Attributes attributes = {.dtype = DTYPE_INT64,
                           .axis = axis_attribute(import, "axis", 0),
                           .keep_dims = int_attribute(import, "keepdims", 1),
                           .reverse = int_attribute(import, "select_last_index", 0)};
  return build(import->builder, import->row->op, &attributes, import->inputs);
}

static Value *accumulate_along(Import *import, Value *x, int axis) {
  Attributes attributes = {
      .axis = axis, .exclusive = int_attribute(import, "exclusive", 0), .reverse = int_attribute(import, "reverse", 0)};
  return build(import->builder, import->row->op, &attributes, VALUES(x));
}

static Value *accumulate_along_input(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  return reshape(builder, accumulate_along(import, view_around(builder, x, input(import, 1)), 1), shape_of(builder, x));
}

static Value *read_running(Import *import) {
  if (is_computed(input(import, 1))) return read_as_composite(import, accumulate_along_input);
  Axes axes = constant_axes(import, input(import, 1));
  require(axes.count == 1, "it needs one axis");
  return accumulate_along(import, input(import, 0), axes.at[0]);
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
  return matrix_product(import->builder, input(import, 0), input(import, 1), NULL, (Attributes){0});
}

static Value *scaled(Builder *builder, Value *x, float factor) {
  return factor == 1 ? x : cast(builder, with_number(builder, OP_MUL, as_reals(builder, x), factor), x->type.dtype);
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
    {"Less", read_binary, OP_LESS},
    {"Greater", read_binary, OP_GREATER},
    {"And", read_binary, OP_AND},
    {"Or", read_binary, OP_OR},
    {"Xor", read_binary, OP_NOT_EQUAL, .is_composite = true},
    {"Erf", read_erf},
    {"Pow", read_pow, OP_POW},
    {"Mod", read_mod},
    {"Min", read_variadic, OP_MIN},
    {"Max", read_variadic, OP_MAX},
    {"Sum", read_variadic, OP_ADD},
    {"Mean", read_mean, OP_ADD, .is_composite = true},
    {"Reciprocal", read_reciprocal, .is_composite = true},
    {"IsNaN", read_is_nan, .is_composite = true},
    {"Relu", read_relu},
    {"Clip", read_clip},
    {"LeakyRelu", read_leaky, OP_LEAKY_RELU},
    {"Elu", read_leaky, OP_ELU},
    {"PRelu", read_prelu},
    {"Selu", read_selu, .is_composite = true},
    {"HardSigmoid", read_hard_sigmoid},
    {"Softsign", read_softsign, .is_composite = true},
    {"Mish", read_mish, .is_composite = true},
    {"Gelu", read_gelu},
    {"Softmax", read_softmax, OP_SOFTMAX},
    {"LogSoftmax", read_softmax, OP_LOG_SOFTMAX},
    {"ReduceSum", read_reduce, OP_REDUCE_SUM},
    {"ReduceMean", read_reduce, OP_REDUCE_MEAN},
    {"ReduceProd", read_reduce, OP_REDUCE_PROD},
    {"ReduceMin", read_reduce, OP_REDUCE_MIN},
    {"ReduceMax", read_reduce, OP_REDUCE_MAX},
    {"ReduceL1", read_reduce_l1, .is_composite = true},
    {"ReduceL2", read_reduce_squares, OP_SQRT, .is_composite = true},
    {"ReduceSumSquare", read_reduce_squares, .is_composite = true},
    {"ReduceLogSum", read_reduce_log_sum, .is_composite = true},
    {"ReduceLogSumExp", read_reduce_log_sum_exp, .is_composite = true},
    {"ArgMin", read_arg, OP_ARG_MIN},
    {"ArgMax", read_arg, OP_ARG_MAX},
    {"CumSum", read_running, OP_CUMSUM},
    {"CumProd", read_running, OP_CUMPROD},
    {"TopK", read_top_k},
    {"MatMul", read_matmul},
    {"Gemm", read_gemm},
    {0},
};
