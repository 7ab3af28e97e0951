// Changes of element type and of quantisation.
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "ops/compose.h"

static const char *number_to_text(Arena *arena, const Tensor *numbers, int64_t index) {
  if (numbers->dtype == DTYPE_UINT64)
    return format_text(arena, "%llu", (unsigned long long)tensor_integer(numbers, index));
  if (!dtype_in(numbers->dtype, FLOATS | SMALL_FLOATS))
    return format_text(arena, "%lld", (long long)tensor_integer(numbers, index));
  double number = tensor_real(numbers, index);
  if (isfinite(number)) return format_text(arena, "%.8g", number);
  return isnan(number) ? "NaN" : number > 0 ? "INF" : "-INF";
}

static void text_to_number(const char *text, const Tensor *numbers, int64_t index) {
  char *end = NULL;
  int64_t integer = numbers->dtype == DTYPE_UINT64 ? (int64_t)strtoull(text, &end, 10) : strtoll(text, &end, 10);
  if (!*end && end != text && dtype_in(numbers->dtype, INTEGERS)) {
    tensor_set_integer(numbers, index, integer);
    return;
  }
  tensor_set_real(numbers, index, strtod(text, &end));
  require(!*end && end != text, "'%.40s' is not a number", text);
}

static void infer_cast(Arena *arena, Node *node) {
  const unsigned castable = PLAIN_TYPES | SMALL_FLOATS | SMALL_INTEGERS | STRINGS;
  DType from = input_type(node, 0)->dtype;
  DType to = node->attributes.dtype;
  require(dtype_in(from, castable) && dtype_in(to, castable) && (from != to || to != DTYPE_STRING),
          "%s cannot be cast to %s", dtype_name(from), dtype_name(to));
}

static void evaluate_cast(const Call *call) {
  const Tensor *from = call->inputs[0];
  const Tensor *to = call->outputs[0];
  if (from->dtype != DTYPE_STRING && to->dtype != DTYPE_STRING) {
    tensor_convert_into(from, to);
    return;
  }
  for (int64_t i = 0; i < tensor_count(from); i++) {
    if (to->dtype == DTYPE_STRING) {
      ((Slice *)to->data)[i] = slice_of_text(number_to_text(call->scratch, from, i));
    } else {
      text_to_number(slice_to_text(call->scratch, ((const Slice *)from->data)[i]), to, i);
    }
  }
}

// Floats become integers by truncation, and any number but zero is true. A pass may skip a narrowing that
// `may_skip_rounding`: it only stands between two steps that were widened.
OPERATOR(CAST, .required = 1, .types = ALL_TYPES, .traits = POINTWISE | CONVERTS | DISCONTINUOUS | ANY_RANK,
         .infer = infer_cast, .evaluate = evaluate_cast);

static void infer_bit_cast(Arena *arena, Node *node) {
  DType from = input_type(node, 0)->dtype;
  DType to = node->attributes.dtype;
  require(dtype_bits(from) == dtype_bits(to) && !dtype_in(to, REFERENCES), "%s and %s differ in width",
          dtype_name(from), dtype_name(to));
}

static void evaluate_bit_cast(const Call *call) {
  memcpy(call->outputs[0]->data, call->inputs[0]->data, tensor_bytes(call->inputs[0]));
}

OPERATOR(BIT_CAST, .required = 1, .types = ALL_TYPES & ~REFERENCES, .traits = POINTWISE | CONVERTS | ANY_RANK,
         .infer = infer_bit_cast, .evaluate = evaluate_bit_cast);

// Weights go between float32 and bytes by the million, so that has a way of its own, with the same results.
static bool convert_bytes(Lane from, Lane to, int64_t count, float scale, int32_t zero_point) {
  const float rounder = 0x1.8p23F; // adding it leaves no room for a fraction
  if (from.dtype == DTYPE_FLOAT32 && dtype_in(to.dtype, BYTE_INTEGERS)) {
    const float *reals = (const float *)from.data + from.offset;
    float low = (float)(dtype_lowest(to.dtype) - zero_point);
    float high = (float)(dtype_highest(to.dtype) - zero_point);
    for (int64_t i = 0; i < count; i++) {
      float steps = reals[i] / scale;
      steps = steps < low ? low : steps > high ? high : steps;
      ((uint8_t *)to.data)[to.offset + i] =
          isnan(steps) ? 0 : (uint8_t)((int32_t)(steps + rounder - rounder) + zero_point);
    }
    return true;
  }
  if (to.dtype != DTYPE_FLOAT32 || from.dtype != DTYPE_INT8) return false;
  for (int64_t i = 0; i < count; i++)
    ((float *)to.data)[to.offset + i] =
        ((float)((const int8_t *)from.data)[from.offset + i] - (float)zero_point) * scale;
  return true;
}

// Calls convert() on runs of elements that share one scale and zero point.
static void convert_runs(const Call *call, const Quantization *quantization,
                         void (*convert)(double *values, int64_t count, float scale, int32_t zero_point)) {
  enum { CHUNK = 256 };
  const Tensor *input = call->inputs[0];
  int64_t count = tensor_count(input);
  int64_t run = is_per_axis(quantization) ? tensor_stride(input, quantization->axis) : count;
  for (int64_t done = 0; done < count;) {
    double values[CHUNK];
    int64_t size = min64(CHUNK, run - done % run);
    int64_t channel = done / run % quantization->count;
    Lane from = tensor_lane(input, done, 1);
    Lane to = tensor_lane(call->outputs[0], done, 1);
    done += size;
    if (convert_bytes(from, to, size, quantization->scales[channel], quantization->zero_points[channel])) continue;
    load_reals(from, size, values);
    convert(values, size, quantization->scales[channel], quantization->zero_points[channel]);
    store_reals(to, size, values);
  }
}

static void quantize_run(double *values, int64_t count, float scale, int32_t zero_point) {
  for (int64_t i = 0; i < count; i++) values[i] = (double)rintf((float)values[i] / scale) + zero_point;
}

static void dequantize_run(double *values, int64_t count, float scale, int32_t zero_point) {
  for (int64_t i = 0; i < count; i++) values[i] = (values[i] - zero_point) * scale;
}

static void infer_quantize(Arena *arena, Node *node) {
  require(output_type(node)->quantization, "its result has no scale");
  require(!input_type(node, 0)->quantization, "its input is already quantised");
}

static void infer_dequantize(Arena *arena, Node *node) {
  require(input_type(node, 0)->quantization, "its input has no scale");
  require(dtype_in(output_type(node)->dtype, FLOATS), "its result is not a float");
}

static void evaluate_quantize(const Call *call) { convert_runs(call, call->attributes->quantization, quantize_run); }

static void evaluate_dequantize(const Call *call) {
  convert_runs(call, input_type(call->node, 0)->quantization, dequantize_run);
}

// The scales or zero points, shaped to broadcast against x.
static Value *parameter(Builder *builder, const Quantization *quantization, DType dtype, const void *numbers,
                        const Value *x) {
  Type type = {dtype, .rank = is_per_axis(quantization), .dims = {dim_of(quantization->count)}};
  Value *vector = cast(builder, constant_copy(builder->arena, &type, numbers), DTYPE_FLOAT32);
  return type.rank ? along_axis(builder, vector, quantization->axis, rank_of(x)) : vector;
}

static Value *decompose_dequantize(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  const Quantization *quantization = x->type.quantization;
  if (dtype_in(x->type.dtype, SMALL_INTEGERS)) {
    return build_like(builder, node,
                      VALUES(retype(builder, cast(builder, retype(builder, x, NULL), DTYPE_INT8), quantization)));
  }
  Value *codes = cast(builder, retype(builder, x, NULL), DTYPE_FLOAT32);
  Value *steps =
      binary(builder, OP_SUB, codes, parameter(builder, quantization, DTYPE_INT32, quantization->zero_points, x));
  Value *reals =
      binary(builder, OP_MUL, steps, parameter(builder, quantization, DTYPE_FLOAT32, quantization->scales, x));
  return cast(builder, reals, output_type(node)->dtype);
}

static Value *decompose_quantize(Builder *builder, const Node *node) {
  Value *x = cast(builder, node->inputs.at[0], DTYPE_FLOAT32);
  const Quantization *quantization = node->attributes.quantization;
  DType dtype = node->attributes.dtype;
  Value *steps = binary(builder, OP_DIV, x, parameter(builder, quantization, DTYPE_FLOAT32, quantization->scales, x));
  Value *codes = binary(builder, OP_ADD, unary(builder, OP_ROUND, steps),
                        parameter(builder, quantization, DTYPE_INT32, quantization->zero_points, x));
  codes = clip(builder, codes, (double)dtype_lowest(dtype), (double)dtype_highest(dtype));
  return retype(builder, cast(builder, codes, dtype), quantization);
}

// The library's one rounding rule: divide in float32, round once with halves to even, and saturate.
OPERATOR(QUANTIZE, .required = 1, .types = FLOATS, .traits = POINTWISE | CONVERTS | DISCONTINUOUS | ANY_RANK,
         .infer = infer_quantize, .evaluate = evaluate_quantize, .decompose = decompose_quantize);
OPERATOR(DEQUANTIZE, .required = 1, .types = INTEGERS | SMALL_INTEGERS, .traits = POINTWISE | CONVERTS | ANY_RANK,
         .infer = infer_dequantize, .evaluate = evaluate_dequantize, .decompose = decompose_dequantize);

static void infer_retype(Arena *arena, Node *node) {
  require(output_type(node)->dtype == input_type(node, 0)->dtype, "its input is %s, but its zero point is %s",
          dtype_name(input_type(node, 0)->dtype), dtype_name(output_type(node)->dtype));
}

// The same codes under another quantisation, or none.
OPERATOR(RETYPE, .required = 1, .types = INTEGERS | SMALL_INTEGERS, .traits = POINTWISE | CONVERTS | VIEW | ANY_RANK,
         .infer = infer_retype);
