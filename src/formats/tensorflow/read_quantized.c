// Ranges from training with quantisation, and weights that are stored as codes.
#include <math.h>

#include "base/numbers.h"
#include "formats/tensorflow/reader.h"
#include "recipes/fake_quant.h"

enum { BYTE_BITS = 8 };

// real = step * (code - zero_point), with both as floats.
typedef struct {
  Value *step, *zero_point;
} Grid;

static Value *value_of_code(Builder *builder, Grid grid, int64_t code) {
  return binary(builder, OP_MUL,
                binary(builder, OP_SUB, scalar_like(builder, grid.step, (double)code), grid.zero_point), grid.step);
}

static Value *limited_to_codes(Builder *builder, Value *x, Grid grid, int64_t lowest, int64_t highest) {
  return binary(builder, OP_MIN, binary(builder, OP_MAX, x, value_of_code(builder, grid, lowest)),
                value_of_code(builder, grid, highest));
}

// NULL unless both are constant and every step is a usable scale. `offset` is added to each zero point.
static const Quantization *quantization_of(Arena *arena, const Value *x, int axis, Grid grid, int offset) {
  if (!grid.step->is_constant || !grid.zero_point->is_constant || x->type.rank == UNRANKED) return NULL;
  Tensor steps = constant_tensor(arena, grid.step);
  Tensor points = constant_tensor(arena, grid.zero_point);
  int count = checked_int32(tensor_count(&steps));
  float *scales = NEW_ARRAY(arena, float, count);
  int32_t *zero_points = NEW_ARRAY(arena, int32_t, count);
  for (int i = 0; i < count; i++) {
    scales[i] = (float)tensor_real(&steps, i);
    double zero_point = tensor_real(&points, i % tensor_count(&points)) + offset;
    if (!isnormal(scales[i]) || scales[i] < 0 || !(zero_point >= INT8_MIN && zero_point <= UINT8_MAX)) return NULL;
    zero_points[i] = (int32_t)zero_point;
  }
  return quantization_new(arena, count > 1 ? checked_axis(axis, x->type.rank) : PER_TENSOR, count, scales, zero_points);
}

// As int8, which unsigned codes are moved down to. NULL if the grid cannot be a type.
static Value *through_codes(Builder *builder, Value *x, int axis, Grid grid, int64_t lowest, int64_t highest) {
  int offset = lowest < 0 ? 0 : INT8_MIN;
  const Quantization *quantization = quantization_of(builder->arena, x, axis, grid, offset);
  if (!quantization || highest + offset > INT8_MAX || x->type.dtype != DTYPE_FLOAT32) return NULL;
  if (highest - lowest < UINT8_MAX) x = limited_to_codes(builder, x, grid, lowest, highest);
  return dequantize(builder, quantize(builder, x, DTYPE_INT8, quantization));
}

static Value *bound(Import *import, int index, const char *attribute) {
  if (index < import->inputs.count) return tf_input(import, index);
  return scalar_like(import->builder, tf_input(import, 0), tf_real(import, attribute));
}

static Value *read_fake_quant(Import *import) {
  return fake_quantize(import->builder, tf_input(import, 0), bound(import, 1, "min"), bound(import, 2, "max"),
                       tf_int(import, "num_bits"), tf_flag(import, "narrow_range"));
}

// ---- Ranges around zero

// The smallest step at which the codes reach both ends.
static Grid centered_grid(Builder *builder, Value *low, Value *high, int64_t lowest, int64_t highest) {
  Value *step = with_number(builder, OP_DIV, high, (double)highest);
  if (lowest < 0) step = binary(builder, OP_MAX, step, with_number(builder, OP_DIV, low, (double)lowest));
  return (Grid){step, scalar_like(builder, step, 0)};
}

// An axis of -1 stands for none.
static Value *range_input(Import *import, int index, int axis) {
  Value *range = tf_input(import, index);
  return axis == -1 ? as_scalar(import->builder, range)
                    : along_axis(import->builder, range, axis, rank_of(tf_input(import, 0)));
}

static Value *read_quantize_and_dequantize(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  int axis = tf_axis(import, "axis");
  int64_t bits =
      import->inputs.count > 3 ? tf_constant_input(import, 3, "the number of bits") : tf_int(import, "num_bits");
  require(bits >= 2 && bits <= 32, "it has %lld bits, not 2 to 32", (long long)bits);
  bool is_signed = tf_flag(import, "signed_input");
  bool is_narrow = tf_flag(import, "narrow_range");
  int64_t highest = ((int64_t)1 << (bits - is_signed)) - 1;
  int64_t lowest = is_signed ? -highest - !is_narrow : 0;
  Axes others = axis == -1 ? axes_range(0, rank_of(x))
                           : axes_complement(AXES((int8_t)checked_axis(axis, rank_of(x))), rank_of(x));
  bool is_given = tf_flag(import, "range_given");
  Value *low = is_given ? range_input(import, 1, axis) : reduce(builder, OP_REDUCE_MIN, x, others, true);
  Value *high = is_given ? range_input(import, 2, axis) : reduce(builder, OP_REDUCE_MAX, x, others, true);
  Grid grid = centered_grid(builder, low, high, lowest, highest);

  bool rounds_up = tf_attribute(import, "round_mode") && tf_choice(import, "round_mode", "HALF_TO_EVEN HALF_UP");
  Value *typed = rounds_up || !is_given ? NULL : through_codes(builder, x, axis, grid, lowest, highest);
  if (typed) return typed;
  grid.step = with_number(builder, OP_MAX, grid.step, 0x1p-126);
  Value *codes = binary(builder, OP_DIV, is_given ? limited_to_codes(builder, x, grid, lowest, highest) : x, grid.step);
  codes =
      rounds_up ? unary(builder, OP_FLOOR, with_number(builder, OP_ADD, codes, 0.5)) : unary(builder, OP_ROUND, codes);
  return binary(builder, OP_MUL, codes, grid.step);
}

// ---- Stored codes

// The first mode's zero point is the only one that need not be whole.
static Value *read_dequantize(Import *import) {
  enum { MIN_COMBINED, MIN_FIRST, SCALED };
  Builder *builder = import->builder;
  Value *codes = tf_input(import, 0);
  int axis = tf_axis(import, "axis");
  int mode = tf_choice(import, "mode", "MIN_COMBINED MIN_FIRST SCALED");
  require_supported(dtype_in(codes->type.dtype, INTEGERS) && dtype_bits(codes->type.dtype) <= 2 * BYTE_BITS,
                    "codes of more than 16 bits are not supported");
  Value *low = range_input(import, 1, axis);
  Value *high = range_input(import, 2, axis);
  int64_t lowest = dtype_lowest(codes->type.dtype);
  int64_t highest = dtype_highest(codes->type.dtype);
  Grid grid = centered_grid(builder, low, high, lowest + (tf_flag(import, "narrow_range") && lowest < 0), highest);
  if (mode != SCALED)
    grid.step = with_number(builder, OP_DIV, binary(builder, OP_SUB, high, low), (double)(highest - lowest));
  if (mode == MIN_COMBINED) {
    Value *steps = with_number(builder, OP_SUB, cast(builder, codes, DTYPE_FLOAT32), (double)lowest);
    return cast(builder, binary(builder, OP_ADD, binary(builder, OP_MUL, steps, grid.step), low),
                tf_output_dtype(import, 0));
  }
  if (mode == MIN_FIRST) {
    grid.step = with_number(builder, OP_MAX, grid.step, 0x1p-126);
    grid.zero_point = binary(builder, OP_SUB, scalar_like(builder, low, (double)lowest),
                             unary(builder, OP_ROUND, binary(builder, OP_DIV, low, grid.step)));
  }
  const Quantization *quantization = quantization_of(import->arena, codes, axis, grid, 0);
  bool is_typed = quantization && !is_per_axis(quantization) && quantization->zero_points[0] >= lowest &&
                  quantization->zero_points[0] <= highest;
  Value *reals = is_typed
                     ? dequantize(builder, retype(builder, codes, quantization))
                     : binary(builder, OP_MUL,
                              binary(builder, OP_SUB, cast(builder, codes, DTYPE_FLOAT32), grid.zero_point), grid.step);
  return cast(builder, reals, tf_output_dtype(import, 0));
}

const OperatorReader tf_quantized_readers[] = {
    {"FakeQuantWithMinMaxArgs", read_fake_quant},
    {"FakeQuantWithMinMaxVars", read_fake_quant},
    {"FakeQuantWithMinMaxVarsPerChannel", read_fake_quant},
    {"QuantizeAndDequantizeV2", read_quantize_and_dequantize},
    {"QuantizeAndDequantizeV3", read_quantize_and_dequantize},
    {"QuantizeAndDequantizeV4", read_quantize_and_dequantize},
    {"Dequantize", read_dequantize},
    {0},
};
