// Activations. Those that recurrent and fused layers can name are rows of one table.
#include <math.h>
#include <strings.h>

#include "formats/onnx/reader.h"
#include "ops/formulas.h"

static Value *apply_operator(Builder *builder, const Activation *activation, Value *x) {
  return build(builder, activation->op, ATTRIBUTES(.alpha = activation->numbers[0], .beta = activation->numbers[1]),
               VALUES(x));
}

static Value *apply_relu(Builder *builder, const Activation *activation, Value *x) {
  return dtype_in(x->type.dtype, FLOATS) ? clip(builder, x, 0, INFINITY) : with_number(builder, OP_MAX, x, 0);
}

static Value *apply_clip(Builder *builder, const Activation *activation, Value *x) {
  return clip(builder, x, activation->numbers[0], activation->numbers[1]);
}

static Value *apply_affine(Builder *builder, const Activation *activation, Value *x) {
  return affine(builder, x, activation->numbers[0], activation->numbers[1]);
}

static Value *apply_stretched(Builder *builder, const Activation *activation, Value *x) {
  return stretched(builder, activation->op, x, activation->numbers[0], activation->numbers[1]);
}

static Value *apply_threshold(Builder *builder, const Activation *activation, Value *x) {
  return thresholded_relu(builder, x, activation->numbers[0]);
}

static Value *apply_softsign(Builder *builder, const Activation *activation, Value *x) { return softsign(builder, x); }

static Value *apply_selu(Builder *builder, const Activation *activation, Value *x) {
  return selu(builder, x, activation->numbers[0], activation->numbers[1]);
}

static Value *apply_celu(Builder *builder, const Activation *activation, Value *x) {
  float alpha = activation->numbers[0];
  Value *growth = unary(builder, OP_EXP, with_number(builder, OP_DIV, with_number(builder, OP_MIN, x, 0), alpha));
  Value *below = with_number(builder, OP_MUL, with_number(builder, OP_SUB, growth, 1), alpha);
  return binary(builder, OP_ADD, clip(builder, x, 0, INFINITY), below);
}

static Value *apply_mish(Builder *builder, const Activation *activation, Value *x) {
  return binary(builder, OP_MUL, x, unary(builder, OP_TANH, unary(builder, OP_SOFTPLUS, x)));
}

static Value *apply_swish(Builder *builder, const Activation *activation, Value *x) {
  if (activation->numbers[0] == 1) return unary(builder, OP_SILU, x);
  return binary(builder, OP_MUL, x, stretched(builder, OP_SIGMOID, x, 1, activation->numbers[0]));
}

static Value *apply_shrink(Builder *builder, const Activation *activation, Value *x) {
  DType dtype = x->type.dtype;
  float bias = activation->numbers[0];
  float threshold = activation->numbers[1];
  if (!dtype_in(dtype, FLOATS)) x = cast(builder, x, DTYPE_FLOAT32);
  Value *upper = where(builder, with_number(builder, OP_GREATER, x, threshold), with_number(builder, OP_SUB, x, bias),
                       scalar_like(builder, x, 0));
  Value *is_low = with_number(builder, OP_LESS, x, -threshold);
  return cast(builder, where(builder, is_low, with_number(builder, OP_ADD, x, bias), upper), dtype);
}

static const Activation activations[] = {
    {"Identity", apply_affine, .numbers = {1, 0}},
    {"Sigmoid", apply_operator, OP_SIGMOID},
    {"Tanh", apply_operator, OP_TANH},
    {"Softplus", apply_operator, OP_SOFTPLUS},
    {"HardSwish", apply_operator, OP_HARD_SWISH},
    {"LeakyRelu", apply_operator, OP_LEAKY_RELU, {"alpha"}, {0.01F}},
    {"Elu", apply_operator, OP_ELU, {"alpha"}, {1}},
    {"HardSigmoid", apply_operator, OP_HARD_SIGMOID, {"alpha", "beta"}, {0.2F, 0.5F}},
    {"ScaledTanh", apply_stretched, OP_TANH, {"alpha", "beta"}, {1, 1}},
    {"ParametricSoftplus", apply_stretched, OP_SOFTPLUS, {"alpha", "beta"}, {1, 1}},
    {"Relu", apply_relu},
    {"Softsign", apply_softsign},
    {"Mish", apply_mish},
    {"Clip", apply_clip, .parameters = {"min", "max"}, {-INFINITY, INFINITY}},
    {"Affine", apply_affine, .parameters = {"alpha", "beta"}, {1, 0}},
    {"ThresholdedRelu", apply_threshold, .parameters = {"alpha"}, {1}},
    {"Selu", apply_selu, .parameters = {"alpha", "gamma"}, {1.67326319F, 1.05070102F}},
    {"Celu", apply_celu, .parameters = {"alpha"}, {1}},
    {"Swish", apply_swish, .parameters = {"alpha"}, {1}},
    {"com.microsoft.QuickGelu", apply_swish, .parameters = {"alpha"}, {1.702F}},
    {"Shrink", apply_shrink, .parameters = {"bias", "lambd"}, {0, 0.5F}},
};

Activation activation_named(const char *name) {
  for (int i = 0; i < COUNT_OF(activations); i++) {
    if (strcasecmp(name, activations[i].name) == 0) return activations[i];
  }
  fail_unsupported("the activation '%s' is not supported", name);
}

Activation read_activation(Import *import, const char *name, const char *prefix) {
  Activation activation = activation_named(name);
  for (int i = 0; i < COUNT_OF(activation.parameters) && activation.parameters[i]; i++) {
    const char *attribute = format_text(import->arena, "%s%s", prefix, activation.parameters[i]);
    activation.numbers[i] = float_attribute(import, attribute, activation.numbers[i]);
  }
  return activation;
}

static Value *read_listed(Import *import) {
  require(import->inputs.count == 1, "it has %d inputs, not one", import->inputs.count);
  Activation activation = read_activation(import, import->row->name, "");
  return activation.apply(import->builder, &activation, input(import, 0));
}

// ---- With further inputs, or a choice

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

static Value *read_gelu(Import *import) {
  static const char *const forms[] = {"none", "tanh", NULL};
  return unary(import->builder, choice_attribute(import, "approximate", forms, 0) ? OP_GELU_TANH : OP_GELU,
               input(import, 0));
}

// ---- Along an axis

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

// Before opset 13, the axis and all those after it counted as one.
static Value *read_hardmax(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  int axis = checked_axis(axis_attribute(import, "axis", import->opset < 13 ? 1 : -1), rank_of(x));
  Value *lines = import->opset < 13 ? merge_from(builder, x, axis) : x;
  Value *best =
      build(builder, OP_ARG_MAX, ATTRIBUTES(.dtype = DTYPE_INT64, .axis = axis, .keep_dims = true), VALUES(lines));
  Value *positions = along_axis(builder, positions_along(builder, lines, axis), axis, rank_of(lines));
  return reshape(builder, cast(builder, binary(builder, OP_EQUAL, positions, best), x->type.dtype),
                 shape_of(builder, x));
}

const OperatorReader onnx_activation_readers[] = {
    {"Relu", read_listed},
    {"LeakyRelu", read_listed},
    {"Elu", read_listed},
    {"HardSigmoid", read_listed},
    {"Selu", read_listed, .is_composite = true},
    {"Celu", read_listed, .is_composite = true},
    {"Softsign", read_listed, .is_composite = true},
    {"Mish", read_listed, .is_composite = true},
    {"Swish", read_listed, .is_composite = true},
    {"Shrink", read_listed, .is_composite = true},
    {"ThresholdedRelu", read_listed, .is_composite = true},
    {"Affine", read_listed},
    {"ScaledTanh", read_listed},
    {"ParametricSoftplus", read_listed},
    {"com.microsoft.QuickGelu", read_listed},
    {"Clip", read_clip},
    {"PRelu", read_prelu},
    {"Gelu", read_gelu},
    {"Softmax", read_softmax, OP_SOFTMAX},
    {"LogSoftmax", read_softmax, OP_LOG_SOFTMAX},
    {"Hardmax", read_hardmax, .is_composite = true},
    {0},
};
