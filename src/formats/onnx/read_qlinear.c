// The quantised operators of com.microsoft, which onnxruntime's quantiser and optimiser write.
#include <strings.h>

#include "base/numbers.h"
#include "formats/onnx/quantized.h"
#include "ops/blocks.h"
#include "ops/recurrent.h"
#include "ops/steps.h"

// The codes at `index`, by the scale and zero point after them.
static Value *real_input(Import *import, int index) {
  return decode(import->builder, input(import, index), coding_at(import, index + 1, 0));
}

static Value *coded_result(Import *import, Value *reals, int scale_index, int codes_index) {
  return encode(import->builder, reals, coding_at(import, scale_index, 0), input(import, codes_index)->type.dtype);
}

// The standard operator that the row's name ends with.
static Value *read_qlinear_unary(Import *import) {
  const char *name = import->row->name + strlen("com.microsoft.QLinear");
  Import standard = *import;
  if (import->row->op == OP_SOFTMAX) standard.opset = checked_int32(int_attribute(import, "opset", NEWEST_OPSET));
  Value *y =
      read_in_any_layout(&standard, name, VALUES(real_input(import, 0)), int_attribute(import, "channels_last", 0));
  return coded_result(import, y, 3, 0);
}

static Value *read_qlinear_binary(Import *import) {
  Value *reals = binary(import->builder, import->row->op, real_input(import, 0), real_input(import, 3));
  return coded_result(import, reals, 6, 0);
}

static Value *read_qlinear_concat(Import *import) {
  require(import->inputs.count >= 5 && import->inputs.count % 3 == 2, "each part needs a scale and a zero point");
  Values parts = values_new(import->arena, import->inputs.count / 3);
  for (int i = 0; i < parts.count; i++) parts.at[i] = real_input(import, 2 + 3 * i);
  return coded_result(import, concat(import->builder, parts, axis_attribute(import, "axis", 0)), 0, 2);
}

static Value *read_qlinear_where(Import *import) {
  Value *reals = where(import->builder, input(import, 0), real_input(import, 1), real_input(import, 4));
  return coded_result(import, reals, 7, 1);
}

static Value *scaled_sums(Builder *builder, Value *sums, const Coding codings[2]) {
  return binary(builder, OP_MUL, cast(builder, sums, DTYPE_FLOAT32),
                unit_of_sums(builder, OP_MATMUL, rank_of(sums), codings));
}

// Without a scale for the result, that is float32.
static Value *read_qgemm(Import *import) {
  enum { WEIGHT = 3, TERM = 6, RESULT_SCALE = 7 };
  Builder *builder = import->builder;
  Attributes attributes = {.transpose_a = int_attribute(import, "transA", 0),
                           .transpose_b = int_attribute(import, "transB", 0)};
  Values operands = VALUES(input(import, 0), input(import, WEIGHT), optional_input(import, TERM));
  Coding codings[3] = {coding_at(import, 1, 0), coding_at(import, WEIGHT + 1, !attributes.transpose_b)};
  codings[0].scale = with_number(builder, OP_MUL, codings[0].scale, float_attribute(import, "alpha", 1));
  if (optional_input(import, RESULT_SCALE)) codings[2] = coding_at(import, RESULT_SCALE, 0);
  const Value *term = operands.at[2];
  require_rank(import->arena, &operands.at[1]->type, 2, "the weight");
  bool is_bias = !term || (term->type.rank == 1 &&
                           dim_equal(term->type.dims[0], operands.at[1]->type.dims[!attributes.transpose_b]));
  if (codings[2].zero_point && is_bias && float_attribute(import, "alpha", 1) == 1)
    return layer_on_codes(builder, OP_MATMUL, attributes, operands, codings);

  Value *sums = sum_codes(builder, OP_MATMUL, &attributes, operands, codings);
  Value *reals = scaled_sums(builder, term ? binary(builder, OP_ADD, sums, operands.at[2]) : sums, codings);
  return codings[2].scale ? coded_result(import, reals, RESULT_SCALE, codings[2].zero_point ? RESULT_SCALE + 1 : 0)
                          : reals;
}

static Value *product_of_codes(Import *import, Value *codes, const Coding codings[2]) {
  Builder *builder = import->builder;
  bool is_vector = codes->type.rank == 1;
  if (is_vector) codes = unsqueeze(builder, codes, AXES(0));
  Value *sums = sum_codes(builder, OP_MATMUL, ATTRIBUTES(0), VALUES(codes, input(import, 1)), codings);
  Value *reals = scaled_sums(builder, sums, codings);
  return is_vector ? squeeze(builder, reals, AXES(-2)) : reals;
}

static Value *read_dynamic_matmul(Import *import) {
  Values coded = encode_by_range(import->builder, input(import, 0));
  Coding codings[] = {{coded.at[1], coded.at[2]}, coding_at(import, 2, -1)};
  return plus_optional(import, product_of_codes(import, coded.at[0], codings), 4);
}

static Value *read_matmul_to_float(Import *import) {
  Coding codings[] = {{input(import, 2), optional_input(import, 4), -2},
                      {input(import, 3), optional_input(import, 5), -1}};
  Value *product = product_of_codes(import, input(import, 0), codings);
  return plus_optional(import, cast(import->builder, product, input(import, 2)->type.dtype), 6);
}

// ---- Weights in blocks, of fewer bits than a byte

static Value *as_rows(Builder *builder, Value *x, int64_t rows) {
  return reshape(builder, x, INTEGERS_OF(builder, rows, -1));
}

static int read_bits(Import *import) {
  int64_t bits = int_attribute(import, "bits", 4);
  require_supported(bits == 2 || bits == 4 || bits == 8, "weights of %lld bits are not supported", (long long)bits);
  return (int)bits;
}

// The numbers in the bytes along the last axis, lowest bits first, as float32.
static Value *unpacked(Builder *builder, Value *bytes, int bits) {
  require(bytes->type.dtype == DTYPE_UINT8, "packed numbers are not in bytes");
  int last = checked_axis(-1, rank_of(bytes));
  Value *rest = cast(builder, bytes, DTYPE_FLOAT32);
  Values digits = values_new(builder->arena, 8 / bits);
  for (int i = 0; i < digits.count - 1; i++) {
    Value *higher = unary(builder, OP_FLOOR, with_number(builder, OP_MUL, rest, 1.0 / (1 << bits)));
    digits.at[i] = binary(builder, OP_SUB, rest, with_number(builder, OP_MUL, higher, 1 << bits));
    rest = higher;
  }
  digits.at[digits.count - 1] = rest;
  Value *length = with_number(builder, OP_MUL, size_of(builder, bytes, last), digits.count);
  return reshape_by_sizes(builder, stack(builder, digits, -1),
                          VALUES(slice(builder, shape_of(builder, bytes), 0, 0, last), length));
}

// Bytes are packed along the last axis, and their zero point is the middle code unless it is given.
static Value *read_block_gather(Import *import) {
  enum { CODES, INDICES, SCALES, ZERO_POINTS };
  Builder *builder = import->builder;
  int rank = rank_of(input(import, CODES));
  int axis = checked_axis(axis_attribute(import, "gather_axis", 0), rank);
  int block_axis = checked_axis(axis_attribute(import, "quantize_axis", 1), rank);
  int bits = read_bits(import);
  bool is_packed = input(import, CODES)->type.dtype == DTYPE_UINT8;
  require(block_axis > axis, "its blocks do not lie along an axis after the one that it gathers from");
  require(!is_packed || block_axis == rank - 1, "its bytes are not packed along the last axis");
  Value *parts[ZERO_POINTS + 1] = {0};
  for (int i = 0; i <= ZERO_POINTS; i++) {
    if (i == INDICES || (i == ZERO_POINTS && !optional_input(import, i))) continue;
    parts[i] = build(builder, OP_GATHER, ATTRIBUTES(.axis = axis, .wraps = true),
                     VALUES(input(import, i), input(import, INDICES)));
    if (is_packed && i != SCALES) parts[i] = unpacked(builder, parts[i], bits);
  }
  Coding coding = {parts[SCALES], parts[ZERO_POINTS], block_axis - rank,
                   checked_int32(int_attribute(import, "block_size", 128))};
  require(coding.block > 0, "block_size is not positive");
  if (is_packed) {
    Dim blocks = coding.scale->type.dims[checked_axis(-1, rank_of(coding.scale))];
    require(dim_is_known(blocks), "the number of blocks is not known");
    coding.zero_point = coding.zero_point ? slice(builder, coding.zero_point, -1, 0, blocks.constant)
                                          : scalar(builder, DTYPE_FLOAT32, 1 << (bits - 1));
  }
  return cast(builder, decode(builder, parts[CODES], coding), coding.scale->type.dtype);
}

// A number for each block of each row, made to broadcast against [rows, blocks, block size].
static Value *per_block(Import *import, Value *numbers, Value *groups, const int64_t shape[3]) {
  Builder *builder = import->builder;
  numbers = reshape(builder, cast(builder, numbers, DTYPE_FLOAT32), integer_vector(builder, 2, shape));
  if (!groups) return unsqueeze(builder, numbers, AXES(2));
  Value *padding = binary(builder, OP_SUB, INTEGERS_OF(builder, shape[1] * shape[2]), size_of(builder, groups, 0));
  groups = pad(builder, groups, INTEGERS_OF(builder, 0), padding, NULL);
  return reshape(builder, gather(builder, numbers, groups, 1), integer_vector(builder, 3, shape));
}

enum { PACKED_WEIGHT = 1, PACKED_SCALES, PACKED_ZERO_POINTS, PACKED_GROUPS, PACKED_BIAS };

// By the number of bits, which the reader has checked.
static const DType unsigned_codes[] = {[2] = DTYPE_UINT2, [4] = DTYPE_UINT4, [8] = DTYPE_UINT8};
static const DType signed_codes[] = {[2] = DTYPE_INT2, [4] = DTYPE_INT4, [8] = DTYPE_INT8};

// A constant's bytes as rows of unsigned numbers.
static Value *constant_digits(Import *import, Value *bytes, int64_t rows, int bits) {
  const Type *type = &as_rows(import->builder, bytes, rows)->type;
  require(type->dtype == DTYPE_UINT8, "packed numbers are not in bytes");
  Type digits = {unsigned_codes[bits], .rank = 2, .dims = {dim_of(rows), dim_of(type->dims[1].constant * (8 / bits))}};
  return constant_unpacked(import->arena, &digits, constant_bytes(import->arena, bytes));
}

// Codes around the middle one are signed codes, which is how other formats have them.
static Value *weight_in_blocks(Import *import, const int64_t shape[3], int bits) {
  Builder *builder = import->builder;
  Value *grid = integer_vector(builder, 2, shape);
  Value *codes = constant_digits(import, input(import, PACKED_WEIGHT), shape[0], bits);
  require_size(codes->type.dims[1], dim_of(shape[1] * shape[2]), "a row of the weight");
  Value *zero = optional_input(import, PACKED_ZERO_POINTS);
  if (!zero) {
    Value *centered = with_number(builder, OP_SUB, cast(builder, codes, DTYPE_UINT8), 1 << (bits - 1));
    codes = cast(builder, centered, signed_codes[bits]);
  } else if (zero->type.dtype == DTYPE_UINT8) {
    zero = slice(builder, constant_digits(import, zero, shape[0], bits), 1, 0, shape[1]);
  }
  Value *scales = reshape(builder, input(import, PACKED_SCALES), grid);
  return dequantize_blocks(builder, ATTRIBUTES(.dtype = DTYPE_FLOAT32),
                           VALUES(codes, scales, zero ? reshape(builder, zero, grid) : NULL));
}

static Value *weight_by_arithmetic(Import *import, const int64_t shape[3], int bits) {
  Builder *builder = import->builder;
  Value *zero = optional_input(import, PACKED_ZERO_POINTS);
  Value *groups = optional_input(import, PACKED_GROUPS);
  if (zero && zero->type.dtype == DTYPE_UINT8)
    zero = slice(builder, unpacked(builder, as_rows(builder, zero, shape[0]), bits), 1, 0, shape[1]);
  zero = zero ? per_block(import, zero, groups, shape) : scalar(builder, DTYPE_FLOAT32, 1 << (bits - 1));
  Value *codes = unpacked(builder, as_rows(builder, input(import, PACKED_WEIGHT), shape[0]), bits);
  Value *steps = binary(builder, OP_SUB, reshape(builder, codes, integer_vector(builder, 3, shape)), zero);
  Value *weight = binary(builder, OP_MUL, steps, per_block(import, input(import, PACKED_SCALES), groups, shape));
  return as_rows(builder, weight, shape[0]);
}

static Value *read_packed_matmul(Import *import) {
  Builder *builder = import->builder;
  int64_t depth = checked_int32(int_attribute(import, "K", 0));
  int64_t rows = checked_int32(int_attribute(import, "N", 0));
  int64_t block = checked_int32(int_attribute(import, "block_size", 0));
  int bits = read_bits(import);
  require(depth > 0 && rows > 0 && block > 0, "K, N or block_size is not positive");
  require(!int_attribute(import, "weight_prepacked", 0), "its weights are packed for one kind of GPU");
  ignore_attribute(import, "accuracy_level"); // the least precision of the input
  int64_t shape[] = {rows, ceil_divide(depth, block), block};

  const Value *zero = optional_input(import, PACKED_ZERO_POINTS);
  bool has_blocks = input(import, PACKED_WEIGHT)->is_constant && (!zero || zero->is_constant) &&
                    !optional_input(import, PACKED_GROUPS);
  Value *weight = (has_blocks ? weight_in_blocks : weight_by_arithmetic)(import, shape, bits);
  weight = cast(builder, slice(builder, weight, 1, 0, depth), input(import, 0)->type.dtype);
  Value *product = read_as_standard(import, "MatMul", VALUES(input(import, 0), transpose(builder, weight, AXES(1, 0))));
  return plus_optional(import, product, PACKED_BIAS);
}

// ---- DynamicQuantizeLSTM: the sequence, and the hidden state at each step, are rounded to 8 bits of their own range

static Value *rounded_by_range(Builder *builder, Value *x) {
  Values coded = encode_by_range(builder, x);
  return decode(builder, coded.at[0], (Coding){coded.at[1], coded.at[2]});
}

// The variables are the operands of an LSTM of one direction.
static Value *dynamic_lstm_step(Builder *builder, const void *context, Value **variables, Value *time) {
  Values operands = values_copy(builder->arena, (Values){variables, RECURRENT_PEEPHOLES + 1});
  operands.at[RECURRENT_X] = unsqueeze(builder, gather(builder, variables[RECURRENT_X], time, 0), AXES(0));
  operands.at[RECURRENT_HIDDEN] = rounded_by_range(builder, variables[RECURRENT_HIDDEN]);
  operands.at[RECURRENT_LENGTHS] = NULL;
  Values results = build(builder, OP_LSTM, NULL, operands)->members;
  Value *lengths = variables[RECURRENT_LENGTHS];
  Value *is_active = lengths ? binary(builder, OP_LESS, time, unsqueeze(builder, lengths, AXES(1))) : NULL;
  for (int state = RECURRENT_HIDDEN; state <= RECURRENT_CELL; state++) {
    Value *next = results.at[1 + state - RECURRENT_HIDDEN];
    variables[state] = is_active ? where(builder, is_active, next, variables[state]) : next;
  }
  return is_active ? where(builder, is_active, results.at[1], scalar_like(builder, results.at[1], 0)) : results.at[1];
}

// The codes are [directions, inputs, gates], with a scale for each direction, or for each of its gates.
static Value *dynamic_lstm_weight(Import *import, int index, int scale_index, int direction) {
  Builder *builder = import->builder;
  Coding coding = {take(builder, input(import, scale_index), 0, direction),
                   take(builder, input(import, scale_index + 1), 0, direction), 1};
  Value *codes = transpose(builder, slice(builder, input(import, index), 0, direction, direction + 1), AXES(0, 2, 1));
  return decode(builder, codes, coding);
}

static Values dynamic_lstm_direction(Import *import, int direction, bool backward) {
  enum { W_SCALE = RECURRENT_PEEPHOLES + 1, R_SCALE = W_SCALE + 2 };
  Builder *builder = import->builder;
  Values variables = values_new(import->arena, W_SCALE);
  Value *x = variables.at[RECURRENT_X] = rounded_by_range(builder, input(import, RECURRENT_X));
  variables.at[RECURRENT_W] = dynamic_lstm_weight(import, RECURRENT_W, W_SCALE, direction);
  variables.at[RECURRENT_R] = dynamic_lstm_weight(import, RECURRENT_R, R_SCALE, direction);
  Value *units = size_of(builder, variables.at[RECURRENT_R], 2);
  Value *state_shape = concat(builder, VALUES(INTEGERS_OF(builder, 1), size_of(builder, x, 1), units), 0);
  for (int i = RECURRENT_BIAS; i < variables.count; i++) {
    Value *operand = optional_input(import, i);
    if (operand && i != RECURRENT_LENGTHS) operand = slice(builder, operand, 0, direction, direction + 1);
    if (!operand && (i == RECURRENT_HIDDEN || i == RECURRENT_CELL))
      operand = expand(builder, scalar_like(builder, x, 0), state_shape);
    variables.at[i] = operand;
  }
  Value *history = run_steps(builder, &(Steps){size_of(builder, x, 0), variables, dynamic_lstm_step,
                                               .output_model = variables.at[RECURRENT_HIDDEN], .backward = backward});
  return values_copy(import->arena, VALUES(history, variables.at[RECURRENT_HIDDEN], variables.at[RECURRENT_CELL]));
}

static Value *read_dynamic_lstm(Import *import) {
  const Value *names = strings_attribute(import, "activations");
  for (int64_t i = 0; names && i < type_count(&names->type); i++) {
    const char *name = slice_to_text(import->arena, ((const Slice *)names->data)[i]);
    require_supported(strcasecmp(name, i % CELL_FUNCTIONS == CELL_GATE ? "Sigmoid" : "Tanh") == 0,
                      "the activation %s is not supported", name);
  }
  ignore_attribute(import, "hidden_size"); // the weights say the same
  require_supported(!int_attribute(import, "input_forget", 0), "coupled input and forget gates are not supported");
  Direction direction = choice_attribute(import, "direction", onnx_directions, FORWARD);
  Values results = dynamic_lstm_direction(import, 0, direction == BACKWARD);
  if (direction == BIDIRECTIONAL) {
    Values second = dynamic_lstm_direction(import, 1, true);
    for (int i = 0; i < results.count; i++)
      results.at[i] = concat(import->builder, VALUES(results.at[i], second.at[i]), i == 0);
  }
  return build_tuple(import->builder, results);
}

const OperatorReader onnx_qlinear_readers[] = {
    {"com.microsoft.QLinearAdd", read_qlinear_binary, OP_ADD},
    {"com.microsoft.QLinearMul", read_qlinear_binary, OP_MUL},
    {"com.microsoft.QLinearSigmoid", read_qlinear_unary},
    {"com.microsoft.QLinearLeakyRelu", read_qlinear_unary},
    {"com.microsoft.QLinearSoftmax", read_qlinear_unary, OP_SOFTMAX},
    {"com.microsoft.QLinearAveragePool", read_qlinear_unary},
    {"com.microsoft.QLinearGlobalAveragePool", read_qlinear_unary},
    {"com.microsoft.QLinearConcat", read_qlinear_concat},
    {"com.microsoft.QLinearWhere", read_qlinear_where},
    {"com.microsoft.QGemm", read_qgemm},
    {"com.microsoft.DynamicQuantizeMatMul", read_dynamic_matmul},
    {"com.microsoft.MatMulIntegerToFloat", read_matmul_to_float},
    {"com.microsoft.MatMulNBits", read_packed_matmul},
    {"com.microsoft.GatherBlockQuantized", read_block_gather},
    {"com.microsoft.DynamicQuantizeLSTM", read_dynamic_lstm, .is_composite = true},
    {0},
};
