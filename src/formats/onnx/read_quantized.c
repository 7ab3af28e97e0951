// Quantised operators. An ONNX integer tensor carries no scale, so codes are retyped on their way in and out.
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "formats/onnx/quantized.h"
#include "ops/blocks.h"

// ---- Codings

Coding coding_at(const Import *import, int index, int axis) {
  return (Coding){input(import, index), optional_input(import, index + 1), axis};
}

// Whether a type can hold the coding. Any other is spelled out in arithmetic.
static bool coding_is_typed(Arena *arena, Coding coding) {
  if (coding.block || !coding.scale->is_constant || (coding.zero_point && !coding.zero_point->is_constant))
    return false;
  Tensor scales = constant_tensor(arena, coding.scale);
  bool is_typed = scales.rank <= 1 || tensor_count(&scales) == 1;
  for (int64_t i = 0; is_typed && i < tensor_count(&scales); i++)
    is_typed = isnormal((float)tensor_real(&scales, i)) && tensor_real(&scales, i) > 0;
  return is_typed;
}

static const Quantization *quantization_of(Arena *arena, Coding coding, int rank) {
  int count = checked_int32(type_count(&coding.scale->type));
  int32_t *zero_points = NEW_ARRAY(arena, int32_t, count);
  if (coding.zero_point) {
    const int64_t *numbers = constant_integers(arena, coding.zero_point);
    int64_t given = type_count(&coding.zero_point->type);
    require(numbers && (given == 1 || given == count), "the zero points do not fit the scales");
    for (int i = 0; i < count; i++) zero_points[i] = checked_int32(numbers[given == 1 ? 0 : i]);
  }
  Tensor scales = constant_tensor(arena, coding.scale);
  int axis = count > 1 ? checked_axis(coding.axis, rank) : PER_TENSOR;
  return quantization_new(arena, axis, count, tensor_converted(arena, &scales, DTYPE_FLOAT32).data, zero_points);
}

static Value *typed_codes(Builder *builder, Value *codes, Coding coding) {
  return retype(builder, codes, quantization_of(builder->arena, coding, codes->type.rank));
}

// Scales or zero points as float32, shaped to broadcast against a tensor of this rank.
static Value *aligned(Builder *builder, Value *numbers, int axis, int rank) {
  numbers = cast(builder, numbers, DTYPE_FLOAT32);
  if (type_is_static(&numbers->type) && type_count(&numbers->type) == 1) return as_scalar(builder, numbers);
  return numbers->type.rank == 1 ? along_axis(builder, numbers, axis, rank) : numbers;
}

// The same against x, with each block's number repeated for its positions.
static Value *spread(Builder *builder, Value *numbers, Coding coding, Value *x) {
  if (coding.block && numbers->type.rank) {
    int axis = checked_axis(coding.axis, rank_of(x));
    require_rank(builder->arena, &numbers->type, rank_of(x), "a scale or zero point for each block");
    require_size(numbers->type.dims[axis],
                 dim_divide(builder->arena, dim_add(builder->arena, x->type.dims[axis], dim_of(coding.block - 1)),
                            dim_of(coding.block)),
                 "the axis of the blocks");
    Value *positions = cast(builder, positions_along(builder, x, axis), DTYPE_INT32);
    Value *blocks = with_number(builder, OP_DIV, positions, (double)coding.block);
    return gather(builder, cast(builder, numbers, DTYPE_FLOAT32), blocks, axis);
  }
  numbers = aligned(builder, numbers, coding.axis, x->type.rank);
  if (numbers->type.rank > 0) require_broadcasts_to(builder->arena, &numbers->type, &x->type, "a scale or zero point");
  return numbers;
}

// The codes less their zero points, as float32.
static Value *steps_of(Builder *builder, Value *codes, Coding coding) {
  Value *steps = cast(builder, codes, DTYPE_FLOAT32);
  return coding.zero_point ? binary(builder, OP_SUB, steps, spread(builder, coding.zero_point, coding, codes)) : steps;
}

static Value *codes_of(Builder *builder, Value *steps, Coding coding, DType dtype, bool saturates) {
  bool is_integer = dtype_in(dtype, INTEGERS | SMALL_INTEGERS);
  require(is_integer || dtype_in(dtype, SMALL_FLOATS), "there are no codes of type %s", dtype_name(dtype));
  if (is_integer) steps = unary(builder, OP_ROUND, steps);
  if (coding.zero_point) steps = binary(builder, OP_ADD, steps, spread(builder, coding.zero_point, coding, steps));
  if (is_integer) steps = clip(builder, steps, (double)dtype_lowest(dtype), (double)dtype_highest(dtype));
  return (saturates ? saturating_cast : cast)(builder, steps, dtype);
}

static bool decodes_by_type(Arena *arena, const Value *codes, Coding coding) {
  return dtype_in(codes->type.dtype, INTEGERS | SMALL_INTEGERS) && coding_is_typed(arena, coding);
}

static bool encodes_by_type(Arena *arena, DType dtype, Coding coding) {
  return dtype_in(dtype, INTEGERS) && coding_is_typed(arena, coding);
}

// Whether the codes fall into whole blocks, each with a scale of its own.
static bool has_whole_blocks(const Value *codes, Coding coding) {
  if (!coding.block || !type_is_static(&codes->type) || type_count(&codes->type) == 0) return false;
  Type blocks = codes->type;
  Dim *size = &blocks.dims[checked_axis(coding.axis, blocks.rank)];
  if (size->constant % coding.block) return false;
  size->constant /= coding.block;
  return dtype_in(codes->type.dtype, INTEGERS | SMALL_INTEGERS | SMALL_FLOATS) &&
         same_shape(&coding.scale->type, &blocks) &&
         (!coding.zero_point || same_shape(&coding.zero_point->type, &blocks));
}

static Value *decode_to(Builder *builder, Value *codes, Coding coding, DType dtype) {
  if (has_whole_blocks(codes, coding))
    return dequantize_blocks(builder, ATTRIBUTES(.dtype = dtype), VALUES(codes, coding.scale, coding.zero_point));
  if (decodes_by_type(builder->arena, codes, coding))
    return build(builder, OP_DEQUANTIZE, ATTRIBUTES(.dtype = dtype), VALUES(typed_codes(builder, codes, coding)));
  Value *scale = spread(builder, coding.scale, coding, codes);
  return cast(builder, binary(builder, OP_MUL, steps_of(builder, codes, coding), scale), dtype);
}

Value *decode(Builder *builder, Value *codes, Coding coding) {
  return decode_to(builder, codes, coding, DTYPE_FLOAT32);
}

Value *encode(Builder *builder, Value *reals, Coding coding, DType dtype) {
  reals = cast(builder, reals, DTYPE_FLOAT32);
  if (!encodes_by_type(builder->arena, dtype, coding)) {
    Value *steps = binary(builder, OP_DIV, reals, spread(builder, coding.scale, coding, reals));
    return codes_of(builder, steps, coding, dtype, true);
  }
  Attributes attributes = {.dtype = dtype, .quantization = quantization_of(builder->arena, coding, reals->type.rank)};
  return retype(builder, build(builder, OP_QUANTIZE, &attributes, VALUES(reals)), NULL);
}

// The range is widened to hold zero. If that leaves it empty, the scale is 1.
Values encode_by_range(Builder *builder, Value *reals) {
  Value *flat = flattened(builder, reals);
  Value *low = with_number(builder, OP_MIN, reduce(builder, OP_REDUCE_MIN, flat, AXES(0), false), 0);
  Value *high = with_number(builder, OP_MAX, reduce(builder, OP_REDUCE_MAX, flat, AXES(0), false), 0);
  Value *step = with_number(builder, OP_DIV, binary(builder, OP_SUB, high, low), UINT8_MAX);
  Coding coding = {where(builder, binary(builder, OP_EQUAL, high, low), scalar_like(builder, step, 1), step)};
  coding.zero_point = encode(builder, unary(builder, OP_NEG, low), coding, DTYPE_UINT8);
  Value *codes = encode(builder, reals, coding, DTYPE_UINT8);
  return values_copy(builder->arena, VALUES(codes, coding.scale, coding.zero_point));
}

// ---- Exact sums

enum { EXACT_IN_FLOAT32 = 1 << 24, LARGEST_STEP = UINT8_MAX };

// The largest sum of one result channel's steps, without their signs.
static int64_t measured_weight(Arena *arena, const Value *weight, const Value *zero_point, int axis) {
  Arena *scratch = arena_new(arena);
  Tensor shape = tensor_view(&weight->type, NULL);
  const int64_t *codes = constant_integers(scratch, weight);
  const int64_t *zeros = zero_point ? constant_integers(scratch, zero_point) : NULL;
  bool has_own_zeros = zeros && type_count(&zero_point->type) > 1;
  int64_t *sums = NEW_ARRAY(scratch, int64_t, shape.dims[axis]);
  int64_t largest = 0;
  for (int64_t i = 0, count = tensor_count(&shape), stride = tensor_stride(&shape, axis); i < count; i++) {
    int64_t channel = i / stride % shape.dims[axis];
    sums[channel] += llabs(codes[i] - (zeros ? zeros[has_own_zeros ? channel : 0] : 0));
    largest = max64(largest, sums[channel]);
  }
  arena_free(scratch);
  return largest;
}

// The largest input step whose sums float32 is sure to hold.
static int64_t exact_reach(Arena *arena, Op op, const Attributes *attributes, const Value *weight, Coding coding) {
  int rank = rank_of(weight);
  Dim depth = op == OP_CONV ? type_product(arena, &weight->type, 1, rank)
                            : weight->type.dims[checked_axis(rank - 2 + attributes->transpose_b, rank)];
  if (!dim_is_known(depth)) return 1;
  int64_t bound = checked_multiply(depth.constant, LARGEST_STEP);
  bool is_known = weight->is_constant && type_count(&weight->type) &&
                  (!coding.zero_point || (coding.zero_point->is_constant && coding.zero_point->type.rank <= 1));
  if (is_known && bound > EXACT_IN_FLOAT32 / LARGEST_STEP)
    bound = min64(bound, measured_weight(arena, weight, coding.zero_point, checked_axis(coding.axis, rank)));
  return max64(EXACT_IN_FLOAT32 / max64(bound, 1), 1);
}

// The fast kernels are float32. Where a sum could outgrow that, the input is split into digits, one layer for each.
Value *sum_codes(Builder *builder, Op op, const Attributes *attributes, Values codes, const Coding codings[2]) {
  for (int i = 0; i < 2; i++) {
    DType dtype = codes.at[i]->type.dtype;
    require_supported(dtype == DTYPE_INT8 || dtype == DTYPE_UINT8, "codes of type %s are not supported",
                      dtype_name(dtype));
    require(!codings[i].zero_point || codings[i].zero_point->type.dtype == dtype,
            "a zero point is not of its codes' type");
  }
  Value *rest = steps_of(builder, codes.at[0], codings[0]);
  Value *weight = steps_of(builder, codes.at[1], codings[1]);
  int64_t reach = exact_reach(builder->arena, op, attributes, codes.at[1], codings[1]);
  int64_t base = 2;
  while (2 * base <= reach) base *= 2;
  Value *total = NULL;
  for (int64_t place = 1; rest; place *= base) {
    Value *digit = rest;
    rest = NULL;
    if (ceil_divide(LARGEST_STEP, place) > reach) {
      rest = unary(builder, OP_FLOOR, with_number(builder, OP_MUL, digit, 1.0 / (double)base));
      digit = binary(builder, OP_SUB, digit, with_number(builder, OP_MUL, rest, (double)base));
    }
    Value *sums = cast(builder, build(builder, op, attributes, VALUES(digit, weight)), DTYPE_INT32);
    total = total ? binary(builder, OP_ADD, total, with_number(builder, OP_MUL, sums, (double)place)) : sums;
  }
  return total;
}

static int channel_axis_of_sums(Op op) { return op == OP_CONV ? 1 : -1; }

Value *unit_of_sums(Builder *builder, Op op, int rank, const Coding codings[2]) {
  return binary(builder, OP_MUL, aligned(builder, codings[0].scale, -2, rank),
                aligned(builder, codings[1].scale, channel_axis_of_sums(op), rank));
}

static bool layer_is_typed(Arena *arena, const Coding codings[3]) {
  return coding_is_typed(arena, codings[0]) && coding_is_typed(arena, codings[1]) && coding_is_typed(arena, codings[2]);
}

Value *layer_on_codes(Builder *builder, Op op, Attributes attributes, Values operands, const Coding codings[3]) {
  Arena *arena = builder->arena;
  Value *bias = operands.at[2];
  require(codings[2].zero_point, "the result has no zero point");
  DType dtype = codings[2].zero_point->type.dtype;
  if (layer_is_typed(arena, codings)) {
    Value *x = typed_codes(builder, operands.at[0], codings[0]);
    Value *weight = typed_codes(builder, operands.at[1], codings[1]);
    if (bias)
      bias = retype(builder, bias, product_quantization(arena, x->type.quantization, weight->type.quantization));
    attributes.dtype = dtype;
    attributes.quantization = quantization_of(arena, codings[2], x->type.rank);
    return retype(builder, build(builder, op, &attributes, VALUES(x, weight, bias)), NULL);
  }
  Value *sums = sum_codes(builder, op, &attributes, operands, codings);
  int rank = rank_of(sums);
  if (bias) sums = binary(builder, OP_ADD, sums, along_axis(builder, bias, channel_axis_of_sums(op), rank));
  Value *factor = binary(builder, OP_DIV, unit_of_sums(builder, op, rank, codings),
                         aligned(builder, codings[2].scale, codings[2].axis, rank));
  return codes_of(builder, binary(builder, OP_MUL, cast(builder, sums, DTYPE_FLOAT32), factor), codings[2], dtype,
                  true);
}

// ---- Readers

static Coding read_coding(Import *import) {
  Coding coding = coding_at(import, 1, axis_attribute(import, "axis", 1));
  coding.block = checked_int32(int_attribute(import, "block_size", 0));
  require(coding.block >= 0, "block_size is negative");
  return coding;
}

static DType dtype_attribute(Import *import, const char *name, DType fallback) {
  int64_t code = int_attribute(import, name, 0);
  return code ? dtype_from_onnx(code) : fallback;
}

static DType code_dtype(Import *import) {
  const Value *zero_point = optional_input(import, 2);
  return dtype_attribute(import, "output_dtype", zero_point ? zero_point->type.dtype : DTYPE_UINT8);
}

static Value *quantize_by_arithmetic(Import *import) {
  Builder *builder = import->builder;
  Coding coding = read_coding(import);
  DType precision = dtype_attribute(import, "precision", DTYPE_FLOAT32);
  require(dtype_in(precision, FLOATS), "the precision is not a float type");
  Value *x = cast(builder, input(import, 0), precision);
  Value *steps = binary(builder, OP_DIV, x, cast(builder, spread(builder, coding.scale, coding, x), precision));
  return codes_of(builder, cast(builder, steps, DTYPE_FLOAT32), coding, code_dtype(import),
                  int_attribute(import, "saturate", 1));
}

// ONNX gets the standard form back. That of com.microsoft is spelled out.
static Value *read_untyped(Import *import, Value *(*read)(Import *import)) {
  return is_default_domain(get_bytes(import->node, ONNX_NODE__DOMAIN)) ? read_as_composite(import, read) : read(import);
}

static Value *read_quantize(Import *import) {
  Coding coding = read_coding(import);
  ignore_attribute(import, "saturate"); // integers always do
  if (dtype_attribute(import, "precision", DTYPE_FLOAT32) == DTYPE_FLOAT32 &&
      encodes_by_type(import->arena, code_dtype(import), coding))
    return encode(import->builder, input(import, 0), coding, code_dtype(import));
  return read_untyped(import, quantize_by_arithmetic);
}

static Value *decode_input(Import *import) {
  DType scale = input(import, 1)->type.dtype;
  DType dtype = dtype_attribute(import, "output_dtype", dtype_in(scale, FLOATS) ? scale : DTYPE_FLOAT32);
  return decode_to(import->builder, input(import, 0), read_coding(import), dtype);
}

static Value *read_dequantize(Import *import) {
  Coding coding = read_coding(import);
  bool has_operator =
      decodes_by_type(import->arena, input(import, 0), coding) || has_whole_blocks(input(import, 0), coding);
  return has_operator ? decode_input(import) : read_untyped(import, decode_input);
}

static Value *read_dynamic_quantize(Import *import) {
  return build_tuple(import->builder, encode_by_range(import->builder, input(import, 0)));
}

// A layer's two operands and its attributes. In a product, a vector becomes a matrix, by the `added` axes of the
// result.
typedef struct {
  Value *x, *weight;
  int weight_axis;
  Attributes attributes;
  Axes added;
} Layer;

static Layer read_layer(Import *import, int weight_index) {
  Layer layer = {input(import, 0), input(import, weight_index)};
  if (import->row->op == OP_CONV) {
    layer.attributes = read_conv_attributes(import, layer.weight);
    return layer;
  }
  layer.weight_axis = -1;
  if (layer.x->type.rank == 1) {
    layer.x = unsqueeze(import->builder, layer.x, AXES(0));
    axes_append(&layer.added, -2);
  }
  if (layer.weight->type.rank == 1) {
    layer.weight = unsqueeze(import->builder, layer.weight, AXES(1));
    axes_append(&layer.added, -1);
  }
  return layer;
}

static Value *read_integer_layer(Import *import) {
  Layer layer = read_layer(import, 1);
  Coding codings[] = {{NULL, optional_input(import, 2), -2}, {NULL, optional_input(import, 3), layer.weight_axis}};
  Value *sums = sum_codes(import->builder, import->row->op, &layer.attributes, VALUES(layer.x, layer.weight), codings);
  return squeeze(import->builder, sums, layer.added);
}

enum { INPUT_SCALE = 1, WEIGHT = 3, WEIGHT_SCALE = 4, RESULT_SCALE = 6, BIAS = 8 };

static Value *quantized_layer(Import *import) {
  Layer layer = read_layer(import, WEIGHT);
  Coding codings[] = {coding_at(import, INPUT_SCALE, -2), coding_at(import, WEIGHT_SCALE, layer.weight_axis),
                      coding_at(import, RESULT_SCALE, -2)};
  Value *codes = layer_on_codes(import->builder, import->row->op, layer.attributes,
                                VALUES(layer.x, layer.weight, optional_input(import, BIAS)), codings);
  return squeeze(import->builder, codes, layer.added);
}

static Value *read_quantized_layer(Import *import) {
  Coding codings[] = {coding_at(import, INPUT_SCALE, 0), coding_at(import, WEIGHT_SCALE, 0),
                      coding_at(import, RESULT_SCALE, 0)};
  return layer_is_typed(import->arena, codings) ? quantized_layer(import) : read_as_composite(import, quantized_layer);
}

const OperatorReader onnx_quantized_readers[] = {
    {"QuantizeLinear", read_quantize},
    {"DequantizeLinear", read_dequantize},
    {"DynamicQuantizeLinear", read_dynamic_quantize, .is_composite = true},
    {"QLinearConv", read_quantized_layer, OP_CONV},
    {"QLinearMatMul", read_quantized_layer, OP_MATMUL},
    {"ConvInteger", read_integer_layer, OP_CONV, .is_composite = true},
    {"MatMulInteger", read_integer_layer, OP_MATMUL, .is_composite = true},
    {"com.microsoft.QuantizeLinear", read_quantize},
    {"com.microsoft.DequantizeLinear", read_dequantize},
    {0},
};
