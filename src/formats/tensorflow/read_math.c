// Pointwise operators.
#include <math.h>

#include "formats/tensorflow/reader.h"
#include "ops/bits.h"
#include "ops/formulas.h"
#include "recipes/lookup.h"
#include "recipes/precision.h"

static Value *read_sum(Import *import) {
  Values terms = tf_inputs(import, 0, import->inputs.count);
  tf_ignore(import, "shape");
  Value *sum = terms.at[0];
  for (int i = 1; i < terms.count; i++) sum = binary(import->builder, OP_ADD, sum, terms.at[i]);
  return sum;
}

static Value *read_add(Import *import) {
  if (tf_input(import, 0)->type.dtype != DTYPE_STRING) return tf_read_plain(import);
  return binary(import->builder, OP_STRING_CONCAT, tf_input(import, 0), tf_input(import, 1));
}

static Value *read_equality(Import *import) {
  Builder *builder = import->builder;
  Value *a = tf_input(import, 0);
  if (a->type.dtype != DTYPE_STRING) return tf_read_plain(import);
  Value *is_equal = binary(builder, OP_EQUAL, a, tf_input(import, 1));
  return import->row->op == OP_EQUAL ? is_equal : unary(builder, OP_NOT, is_equal);
}

static Value *read_approximate_equal(Import *import) {
  Builder *builder = import->builder;
  Value *distance = unary(builder, OP_ABS, binary(builder, OP_SUB, tf_input(import, 0), tf_input(import, 1)));
  return with_number(builder, OP_LESS, distance, tf_real(import, "tolerance"));
}

static Value *read_square(Import *import) {
  Value *x = tf_input(import, 0);
  return tf_is_complex(x->type.dtype) ? tf_complex_pointwise(import->builder, OP_MUL, x, x)
                                      : binary(import->builder, OP_MUL, x, x);
}

static Value *read_reciprocal(Import *import) {
  Value *x = tf_input(import, 0);
  return binary(import->builder, OP_DIV, scalar_like(import->builder, x, 1), x);
}

static Value *read_round(Import *import) {
  Value *x = tf_input(import, 0);
  return dtype_in(x->type.dtype, INTEGERS) ? x : unary(import->builder, OP_ROUND, x);
}

static Value *read_truncate_div(Import *import) {
  Builder *builder = import->builder;
  Value *quotient = tf_read_plain(import);
  if (!dtype_in(quotient->type.dtype, FLOATS)) return quotient;
  return where(builder, with_number(builder, OP_LESS, quotient, 0), unary(builder, OP_CEIL, quotient),
               unary(builder, OP_FLOOR, quotient));
}

// The form says which input makes the result zero where it is itself zero.
static Value *zero_where_input_is(Import *import, Value *result) {
  Builder *builder = import->builder;
  Value *is_zero = with_number(builder, OP_EQUAL, tf_input(import, import->row->form), 0);
  return where(builder, is_zero, scalar_like(builder, result, 0), result);
}

static Value *read_guarded(Import *import) { return zero_where_input_is(import, tf_read_plain(import)); }

// Near zero it is tanh(x / 2) (exp(x) + 1), in which nothing cancels.
static Value *read_expm1(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  Value *plain = with_number(builder, OP_SUB, unary(builder, OP_EXP, x), 1);
  Value *half = unary(builder, OP_TANH, with_number(builder, OP_MUL, x, 0.5));
  Value *small = binary(builder, OP_MUL, half, with_number(builder, OP_ADD, plain, 2));
  return where(builder, with_number(builder, OP_LESS, unary(builder, OP_ABS, x), 0.5), small, plain);
}

static Value *read_log1p(Import *import) { return log_one_plus(import->builder, tf_input(import, 0)); }

static Value *read_xlogy(Import *import) {
  Builder *builder = import->builder;
  Value *logarithm =
      import->row->op ? unary(builder, OP_LOG, tf_input(import, 1)) : log_one_plus(builder, tf_input(import, 1));
  return zero_where_input_is(import, binary(builder, OP_MUL, tf_input(import, 0), logarithm));
}

// As 1 + erf(-x), in which a GELU can be recognised.
static Value *read_erfc(Import *import) {
  Builder *builder = import->builder;
  return with_number(builder, OP_ADD, unary(builder, OP_ERF, with_number(builder, OP_MUL, tf_input(import, 0), -1)), 1);
}

static Value *read_is_nan(Import *import) {
  return binary(import->builder, OP_NOT_EQUAL, tf_input(import, 0), tf_input(import, 0));
}

static Value *read_finiteness(Import *import) {
  Builder *builder = import->builder;
  return with_number(builder, import->row->op, unary(builder, OP_ABS, widened(builder, tf_input(import, 0))), INFINITY);
}

// ---- Activations

// The form is the upper limit, if there is one.
static Value *read_relu(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  int limit = import->row->form;
  if (dtype_in(x->type.dtype, FLOATS)) return clip(builder, x, 0, limit ? (double)limit : INFINITY);
  x = with_number(builder, OP_MAX, x, 0);
  return limit ? with_number(builder, OP_MIN, x, limit) : x;
}

static Value *read_leaky_relu(Import *import) {
  return build(import->builder, OP_LEAKY_RELU, ATTRIBUTES(.alpha = tf_real(import, "alpha")),
               VALUES(tf_input(import, 0)));
}

static Value *read_elu(Import *import) {
  return build(import->builder, OP_ELU, ATTRIBUTES(.alpha = 1), VALUES(tf_input(import, 0)));
}

static Value *read_selu(Import *import) {
  const double alpha = 1.6732632423543772;
  const double gamma = 1.0507009873554805;
  return selu(import->builder, tf_input(import, 0), alpha, gamma);
}

static Value *read_softsign(Import *import) { return softsign(import->builder, tf_input(import, 0)); }

static Value *read_clip(Import *import) {
  Builder *builder = import->builder;
  return binary(builder, OP_MAX, binary(builder, OP_MIN, tf_input(import, 0), tf_input(import, 2)),
                tf_input(import, 1));
}

// ---- Bits

static Value *read_invert(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  return binary(builder, OP_BIT_XOR, x, cast(builder, scalar(builder, DTYPE_INT64, -1), x->type.dtype));
}

// The distance is limited to the type's bits.
static Value *read_shift(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  Value *distance =
      with_number(builder, OP_MIN, with_number(builder, OP_MAX, tf_input(import, 1), 0), dtype_bits(x->type.dtype) - 1);
  return binary(builder, import->row->op, x, import->row->op == OP_MUL ? powers_of_two(builder, distance) : distance);
}

// ---- Choices and types

// The old form's condition may be a vector, which chooses whole rows.
static Value *read_select(Import *import) {
  Value *condition = tf_input(import, 0);
  Value *if_true = tf_input(import, 1);
  if (condition->type.rank == 1 && rank_of(if_true) > 1)
    condition = along_axis(import->builder, condition, 0, rank_of(if_true));
  return where(import->builder, condition, if_true, tf_input(import, 2));
}

static Value *read_cast(Import *import) {
  Value *x = tf_input(import, 0);
  DType dtype = tf_dtype(import, "DstT");
  if (tf_is_complex(dtype) || tf_is_complex(x->type.dtype)) return tf_complex_cast(import->builder, x, dtype);
  return cast(import->builder, x, dtype);
}

static Value *read_bitcast(Import *import) {
  Value *x = tf_input(import, 0);
  DType dtype = tf_dtype(import, "type");
  Op op = dtype_size(dtype) == dtype_size(x->type.dtype) ? OP_BIT_CAST : OP_REINTERPRET;
  return dtype == x->type.dtype ? x : build(import->builder, op, ATTRIBUTES(.dtype = dtype), VALUES(x));
}

static Value *read_bucketize(Import *import) {
  Value *x = widened(import->builder, tf_input(import, 0));
  return bucketize(import->builder, x, cast(import->builder, tf_reals(import, "boundaries"), x->type.dtype));
}

#define PLAIN(name, op)                                                                                                \
  { name, tf_read_plain, op }

const OperatorReader tf_math_readers[] = {
    PLAIN("Abs", OP_ABS),
    PLAIN("Acos", OP_ACOS),
    PLAIN("Acosh", OP_ACOSH),
    PLAIN("AddV2", OP_ADD),
    PLAIN("Asin", OP_ASIN),
    PLAIN("Asinh", OP_ASINH),
    PLAIN("Atan", OP_ATAN),
    PLAIN("Atan2", OP_ATAN2),
    PLAIN("Atanh", OP_ATANH),
    PLAIN("BitwiseAnd", OP_BIT_AND),
    PLAIN("BitwiseOr", OP_BIT_OR),
    PLAIN("BitwiseXor", OP_BIT_XOR),
    PLAIN("Ceil", OP_CEIL),
    PLAIN("Cos", OP_COS),
    PLAIN("Cosh", OP_COSH),
    PLAIN("Div", OP_DIV),
    PLAIN("Erf", OP_ERF),
    PLAIN("Exp", OP_EXP),
    PLAIN("Floor", OP_FLOOR),
    PLAIN("FloorDiv", OP_FLOOR_DIV),
    PLAIN("FloorMod", OP_FLOOR_MOD),
    PLAIN("Greater", OP_GREATER),
    PLAIN("GreaterEqual", OP_GREATER_EQUAL),
    PLAIN("Less", OP_LESS),
    PLAIN("LessEqual", OP_LESS_EQUAL),
    PLAIN("Log", OP_LOG),
    PLAIN("LogicalAnd", OP_AND),
    PLAIN("LogicalNot", OP_NOT),
    PLAIN("LogicalOr", OP_OR),
    PLAIN("Maximum", OP_MAX),
    PLAIN("Minimum", OP_MIN),
    PLAIN("Mod", OP_TRUNC_MOD),
    PLAIN("Mul", OP_MUL),
    PLAIN("Neg", OP_NEG),
    PLAIN("Pow", OP_POW),
    PLAIN("RealDiv", OP_DIV),
    PLAIN("Rint", OP_ROUND),
    PLAIN("Rsqrt", OP_RSQRT),
    PLAIN("SelectV2", OP_WHERE),
    PLAIN("Sigmoid", OP_SIGMOID),
    PLAIN("Sign", OP_SIGN),
    PLAIN("Sin", OP_SIN),
    PLAIN("Sinh", OP_SINH),
    PLAIN("Softplus", OP_SOFTPLUS),
    PLAIN("Sqrt", OP_SQRT),
    PLAIN("SquaredDifference", OP_SQUARED_DIFFERENCE),
    PLAIN("Sub", OP_SUB),
    PLAIN("Tan", OP_TAN),
    PLAIN("Tanh", OP_TANH),
    PLAIN("TruncateMod", OP_TRUNC_MOD),
    {"Add", read_add, OP_ADD},
    {"AddN", read_sum},
    {"AccumulateNV2", read_sum},
    {"Equal", read_equality, OP_EQUAL},
    {"NotEqual", read_equality, OP_NOT_EQUAL},
    {"ApproximateEqual", read_approximate_equal},
    {"Square", read_square},
    {"Reciprocal", read_reciprocal},
    {"Inv", read_reciprocal},
    {"Round", read_round},
    {"TruncateDiv", read_truncate_div, OP_DIV},
    {"DivNoNan", read_guarded, OP_DIV, .form = 1},
    {"MulNoNan", read_guarded, OP_MUL, .form = 1},
    {"Xdivy", read_guarded, OP_DIV},
    {"Xlogy", read_xlogy, OP_LOG},
    {"Xlog1py", read_xlogy},
    {"Log1p", read_log1p},
    {"Expm1", read_expm1},
    {"Erfc", read_erfc},
    {"IsNan", read_is_nan},
    {"IsInf", read_finiteness, OP_EQUAL},
    {"IsFinite", read_finiteness, OP_LESS},
    {"Relu", read_relu},
    {"Relu6", read_relu, .form = 6},
    {"LeakyRelu", read_leaky_relu},
    {"Elu", read_elu},
    {"Selu", read_selu},
    {"Softsign", read_softsign},
    {"ClipByValue", read_clip},
    {"Invert", read_invert},
    {"LeftShift", read_shift, OP_MUL},
    {"RightShift", read_shift, OP_SHIFT_RIGHT},
    {"Select", read_select},
    {"Cast", read_cast},
    {"Bitcast", read_bitcast},
    {"Bucketize", read_bucketize},
    {0},
};
