// Arithmetic, comparison and logic, element by element, with NumPy's broadcasting.
// Floats are computed in double and rounded once. Integers wrap around, and dividing one by zero gives zero.
#include "ops/pointwise.h"

#include <math.h>

#include "base/numbers.h"
#include "ir/loop.h"

enum { CHUNK = 256 };

int64_t integer_result(Op op, DType dtype, int64_t a, int64_t b) {
  int64_t (*const compute)(int64_t, int64_t) = operators[op]->integer;
  if (dtype != DTYPE_UINT64) return compute(a, b);
  if (op_has(op, GIVES_BOOL)) return compute(a ^ INT64_MIN, b ^ INT64_MIN); // the same order, among signed numbers
  switch (op) {
  case OP_ABS: return a;
  case OP_SHIFT_RIGHT: return (int64_t)((uint64_t)a >> ((uint64_t)b < 63 ? b : 63));
  case OP_SIGN: return a != 0;
  case OP_MIN:
  case OP_MAX: return compute(a ^ INT64_MIN, b ^ INT64_MIN) ^ INT64_MIN;
  case OP_DIV:
  case OP_FLOOR_DIV: return b ? (int64_t)((uint64_t)a / (uint64_t)b) : 0;
  case OP_TRUNC_MOD:
  case OP_FLOOR_MOD: return b ? (int64_t)((uint64_t)a % (uint64_t)b) : 0;
  default: return compute(a, b);
  }
}

// The same result as through double, where the product is exact. Folding a normalisation does this to every weight.
static void multiply_floats(const Lane lanes[3], int64_t count) {
  float *products = (float *)lanes[0].data + lanes[0].offset;
  const float *a = (const float *)lanes[1].data + lanes[1].offset;
  const float *b = (const float *)lanes[2].data + lanes[2].offset;
  for (int64_t i = 0; i < count; i++) products[i * lanes[0].stride] = a[i * lanes[1].stride] * b[i * lanes[2].stride];
}

static void compute_chunk(const Call *call, const Lane lanes[3], int64_t count) {
  const Operator *row = operators[call->node->op];
  if (call->node->op == OP_MUL && lanes[1].dtype == DTYPE_FLOAT32) {
    multiply_floats(lanes, count);
  } else if (row->integer && !dtype_in(lanes[1].dtype, FLOATS)) {
    int64_t a[CHUNK];
    int64_t b[CHUNK];
    load_integers(lanes[1], count, a);
    load_integers(lanes[2], count, b);
    for (int64_t i = 0; i < count; i++) a[i] = integer_result(call->node->op, lanes[1].dtype, a[i], b[i]);
    store_integers(lanes[0], count, a);
  } else {
    double a[CHUNK];
    double b[CHUNK];
    load_reals(lanes[1], count, a);
    load_reals(lanes[2], count, b);
    for (int64_t i = 0; i < count; i++) a[i] = row->real(a[i], b[i], call->attributes);
    store_reals(lanes[0], count, a);
  }
}

void evaluate_pointwise(const Call *call) {
  const Tensor *tensors[] = {call->outputs[0], call->inputs[0], call->inputs[call->inputs[1] ? 1 : 0]};
  Loop loop = loop_broadcasting(tensors, COUNT_OF(tensors));
  Level row = loop_row(&loop);
  Cursor cursor = {0};
  for (int64_t left = loop_row_count(&loop); left > 0; left--, loop_advance(&loop, &cursor)) {
    for (int64_t done = 0; done < row.size; done += CHUNK) {
      Lane lanes[COUNT_OF(tensors)];
      for (int i = 0; i < COUNT_OF(tensors); i++) {
        lanes[i] = tensor_lane(tensors[i], cursor.offsets[i] + done * row.strides[i], row.strides[i]);
      }
      compute_chunk(call, lanes, min64(CHUNK, row.size - done));
    }
  }
}

static int64_t wrapping_add(int64_t a, int64_t b) { return (int64_t)((uint64_t)a + (uint64_t)b); }
static int64_t wrapping_subtract(int64_t a, int64_t b) { return (int64_t)((uint64_t)a - (uint64_t)b); }
static int64_t wrapping_multiply(int64_t a, int64_t b) { return (int64_t)((uint64_t)a * (uint64_t)b); }

static int64_t truncated_quotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  return b == -1 ? wrapping_subtract(0, a) : a / b;
}

static int64_t truncated_remainder(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }

static bool rounds_the_wrong_way(int64_t a, int64_t b) { return truncated_remainder(a, b) && (a < 0) != (b < 0); }

static int64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  int64_t power = 1;
  for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, base = wrapping_multiply(base, base)) {
    if (bits & 1) power = wrapping_multiply(power, base);
  }
  return power;
}

static double floored_remainder(double a, double b) {
  double remainder = fmod(a, b);
  return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

// Runtimes round the quotient to the operands' type before they take its floor.
static double floored_quotient(double a, double b) {
  bool is_single = (float)a == a && (float)b == b;
  return floor(is_single ? (float)(a / b) : a / b);
}

// ---- Decompositions

static Value *decompose_neg(Builder *builder, const Node *node) {
  return with_number(builder, OP_MUL, node->inputs.at[0], -1);
}

static Value *decompose_abs(Builder *builder, const Node *node) {
  return binary(builder, OP_MAX, node->inputs.at[0], unary(builder, OP_NEG, node->inputs.at[0]));
}

static Value *decompose_rsqrt(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  return binary(builder, OP_DIV, scalar_like(builder, x, 1), unary(builder, OP_SQRT, x));
}

// Abramowitz and Stegun, formula 7.1.26: within 1.5e-7 of the true value.
static Value *approximate_erf(Builder *builder, const Node *node) {
  static const double coefficients[] = {1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592};
  Value *x = node->inputs.at[0];
  Value *one = scalar_like(builder, x, 1);
  Value *scaled = with_number(builder, OP_MUL, unary(builder, OP_ABS, x), 0.3275911);
  Value *t = binary(builder, OP_DIV, one, binary(builder, OP_ADD, scaled, one));
  Value *series = with_number(builder, OP_MUL, t, coefficients[0]);
  for (int i = 1; i < COUNT_OF(coefficients); i++) {
    series = binary(builder, OP_MUL, with_number(builder, OP_ADD, series, coefficients[i]), t);
  }
  Value *bell = unary(builder, OP_EXP, unary(builder, OP_NEG, binary(builder, OP_MUL, x, x)));
  Value *magnitude = binary(builder, OP_SUB, one, binary(builder, OP_MUL, series, bell));
  return binary(builder, OP_MUL, magnitude, unary(builder, OP_SIGN, x));
}

static Value *decompose_clip(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  if (node->attributes.low > -INFINITY) x = with_number(builder, OP_MAX, x, node->attributes.low);
  return node->attributes.high < INFINITY ? with_number(builder, OP_MIN, x, node->attributes.high) : x;
}

// Integer division in terms of the other rounding: a - remainder is an exact multiple of b.
static Value *divide_by_remainder(Builder *builder, const Node *node, Op remainder, Op division) {
  Value *multiple = binary(builder, OP_SUB, node->inputs.at[0], build(builder, remainder, NULL, node->inputs));
  return binary(builder, division, multiple, node->inputs.at[1]);
}

static Value *decompose_div(Builder *builder, const Node *node) {
  bool is_integer = dtype_in(output_type(node)->dtype, INTEGERS);
  return is_integer ? divide_by_remainder(builder, node, OP_TRUNC_MOD, OP_FLOOR_DIV) : NULL;
}

static Value *decompose_floor_div(Builder *builder, const Node *node) {
  if (dtype_in(output_type(node)->dtype, INTEGERS)) return divide_by_remainder(builder, node, OP_FLOOR_MOD, OP_DIV);
  return unary(builder, OP_FLOOR, build(builder, OP_DIV, NULL, node->inputs));
}

// The two remainders differ by the divisor where the other's sign is not that of `sign_giver`.
static Value *convert_remainder(Builder *builder, const Node *node, Op other, Value *sign_giver, Op correction) {
  Value *remainder = build(builder, other, NULL, node->inputs);
  Value *signs_differ = binary(builder, OP_NOT_EQUAL, with_number(builder, OP_LESS, remainder, 0),
                               with_number(builder, OP_LESS, sign_giver, 0));
  Value *is_wrong = binary(builder, OP_AND, signs_differ, with_number(builder, OP_NOT_EQUAL, remainder, 0));
  return where(builder, is_wrong, binary(builder, correction, remainder, node->inputs.at[1]), remainder);
}

static Value *decompose_floor_mod(Builder *builder, const Node *node) {
  return convert_remainder(builder, node, OP_TRUNC_MOD, node->inputs.at[1], OP_ADD);
}

static Value *decompose_trunc_mod(Builder *builder, const Node *node) {
  return convert_remainder(builder, node, OP_FLOOR_MOD, node->inputs.at[0], OP_SUB);
}

static Value *decompose_squared_difference(Builder *builder, const Node *node) {
  Value *difference = build(builder, OP_SUB, NULL, node->inputs);
  return binary(builder, OP_MUL, difference, difference);
}

static Value *decompose_not_equal(Builder *builder, const Node *node) {
  return unary(builder, OP_NOT, build(builder, OP_EQUAL, NULL, node->inputs));
}

static Value *decompose_or_equal(Builder *builder, const Node *node) {
  Value *is_beyond = build(builder, node->op == OP_LESS_EQUAL ? OP_LESS : OP_GREATER, NULL, node->inputs);
  return binary(builder, OP_OR, is_beyond, build(builder, OP_EQUAL, NULL, node->inputs));
}

static Value *decompose_extreme(Builder *builder, const Node *node) {
  if (!dtype_in(output_type(node)->dtype, INTEGERS)) return NULL;
  Value *first_wins = build(builder, node->op == OP_MIN ? OP_LESS : OP_GREATER, NULL, node->inputs);
  return where(builder, first_wins, node->inputs.at[0], node->inputs.at[1]);
}

// ---- Rows

#define ARITHMETIC(id, arity, on_reals, on_integers, ...)                                                              \
  REAL(id, on_reals) INTEGER(id, on_integers) ROW(id, arity, .types = NUMBERS, .integer = integer_##id, __VA_ARGS__)
#define PREDICATE(id, arity, operand_types, expression, more_traits, ...)                                              \
  REAL(id, expression)                                                                                                 \
  INTEGER(id, expression)                                                                                              \
  ROW(id, arity, .types = (operand_types), .integer = integer_##id,                                                    \
      .traits = POINTWISE | GIVES_BOOL | DISCONTINUOUS | (more_traits), __VA_ARGS__)

FLOAT_FUNCTION(FLOOR, floor(a), .traits = POINTWISE | DISCONTINUOUS);
FLOAT_FUNCTION(CEIL, ceil(a), .traits = POINTWISE | DISCONTINUOUS);
FLOAT_FUNCTION(ROUND, nearbyint(a), .traits = POINTWISE | DISCONTINUOUS); // halves go to the even neighbour
FLOAT_FUNCTION(SQRT, sqrt(a), .traits = POINTWISE);
FLOAT_FUNCTION(RSQRT, 1 / sqrt(a), .traits = POINTWISE, .decompose = decompose_rsqrt);
FLOAT_FUNCTION(EXP, exp(a), .traits = POINTWISE);
FLOAT_FUNCTION(LOG, log(a), .traits = POINTWISE);
FLOAT_FUNCTION(SIN, sin(a), .traits = POINTWISE);
FLOAT_FUNCTION(COS, cos(a), .traits = POINTWISE);
FLOAT_FUNCTION(TANH, tanh(a), .traits = POINTWISE);
FLOAT_FUNCTION(SIGMOID, 1 / (1 + exp(-a)), .traits = POINTWISE);
FLOAT_FUNCTION(ERF, erf(a), .traits = POINTWISE, .decompose = approximate_erf, .is_approximate = true);
// To [low, high]; a ReLU is a clip. NaN stays NaN.
FLOAT_FUNCTION(CLIP, isnan(a) ? a : fmin(fmax(a, attributes->low), attributes->high), .traits = POINTWISE,
               .decompose = decompose_clip);

ARITHMETIC(ABS, 1, fabs(a), a < 0 ? wrapping_subtract(0, a) : a, .traits = POINTWISE, .decompose = decompose_abs);
ARITHMETIC(NEG, 1, -a, wrapping_subtract(0, a), .traits = POINTWISE, .decompose = decompose_neg);
ARITHMETIC(SIGN, 1, isnan(a) ? a : (a > 0) - (a < 0), (a > 0) - (a < 0), .traits = POINTWISE | DISCONTINUOUS);
ARITHMETIC(ADD, 2, a + b, wrapping_add(a, b), .traits = POINTWISE | COMMUTES);
ARITHMETIC(SUB, 2, a - b, wrapping_subtract(a, b), .traits = POINTWISE);
ARITHMETIC(MUL, 2, (a * b), wrapping_multiply(a, b), .traits = POINTWISE | COMMUTES);
// On integers, DIV and TRUNC_MOD round towards zero, as C does; the FLOOR pair rounds down, as Python does.
ARITHMETIC(DIV, 2, a / b, truncated_quotient(a, b), .traits = POINTWISE, .decompose = decompose_div);
ARITHMETIC(TRUNC_MOD, 2, fmod(a, b), truncated_remainder(a, b), .traits = POINTWISE | DISCONTINUOUS,
           .decompose = decompose_trunc_mod);
ARITHMETIC(FLOOR_DIV, 2, floored_quotient(a, b), truncated_quotient(a, b) - rounds_the_wrong_way(a, b),
           .traits = POINTWISE | DISCONTINUOUS, .decompose = decompose_floor_div);
ARITHMETIC(FLOOR_MOD, 2, floored_remainder(a, b), truncated_remainder(a, b) + (rounds_the_wrong_way(a, b) ? b : 0),
           .traits = POINTWISE | DISCONTINUOUS, .decompose = decompose_floor_mod);
ARITHMETIC(POW, 2, pow(a, b), integer_power(a, b), .traits = POINTWISE);
// NaN wins.
ARITHMETIC(MIN, 2, isnan(a) || a < b ? a : b, min64(a, b), .traits = POINTWISE | COMMUTES,
           .decompose = decompose_extreme);
ARITHMETIC(MAX, 2, isnan(a) || a > b ? a : b, max64(a, b), .traits = POINTWISE | COMMUTES,
           .decompose = decompose_extreme);
ARITHMETIC(SQUARED_DIFFERENCE, 2, (a - b) * (a - b), integer_power(wrapping_subtract(a, b), 2), .traits = POINTWISE,
           .decompose = decompose_squared_difference);

PREDICATE(EQUAL, 2, PLAIN_TYPES, a == b, COMMUTES, );
PREDICATE(NOT_EQUAL, 2, PLAIN_TYPES, a != b, COMMUTES, .decompose = decompose_not_equal);
PREDICATE(LESS, 2, NUMBERS, a < b, 0, );
PREDICATE(LESS_EQUAL, 2, NUMBERS, a <= b, 0, .decompose = decompose_or_equal);
PREDICATE(GREATER, 2, NUMBERS, a > b, 0, );
PREDICATE(GREATER_EQUAL, 2, NUMBERS, a >= b, 0, .decompose = decompose_or_equal);
PREDICATE(NOT, 1, BOOLEANS, a == 0, 0, );
PREDICATE(AND, 2, BOOLEANS, a != 0 && b != 0, COMMUTES, );
PREDICATE(OR, 2, BOOLEANS, a != 0 || b != 0, COMMUTES, );

static void infer_where(Arena *arena, Node *node) {
  require(input_type(node, 0)->dtype == DTYPE_BOOL, "the condition is not boolean");
  infer_broadcast(arena, node);
}

static void evaluate_where(const Call *call) {
  const Tensor *tensors[] = {call->outputs[0], call->inputs[0], call->inputs[1], call->inputs[2]};
  const uint8_t *condition = call->inputs[0]->data;
  size_t size = (size_t)dtype_size(tensors[0]->dtype);
  Loop loop = loop_broadcasting(tensors, COUNT_OF(tensors));
  Level row = loop_row(&loop);
  Cursor cursor = {0};
  for (int64_t left = loop_row_count(&loop); left > 0; left--, loop_advance(&loop, &cursor)) {
    char *result = tensor_element(tensors[0], cursor.offsets[0]);
    for (int64_t i = 0; i < row.size; i++, result += size) {
      int chosen = condition[cursor.offsets[1] + i * row.strides[1]] ? 2 : 3;
      int64_t index = cursor.offsets[chosen] + i * row.strides[chosen];
      memcpy(result, (const char *)tensors[chosen]->data + (size_t)index * size, size);
    }
  }
}

// (condition, if true, if false)
OPERATOR(WHERE, .required = 3, .types = ALL_TYPES, .parameters = OPERAND(0), .traits = POINTWISE | MOVES_DATA,
         .infer = infer_where, .evaluate = evaluate_where);
