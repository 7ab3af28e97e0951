// Changes of element type and of quantisation.
#include <math.h>

#include "base/numbers.h"
#include "ops/compose.h"

static void evaluate_cast(const Call *call) { tensor_convert_into(call->inputs[0], call->outputs[0]); }

// Floats become integers by truncation, and any number but zero is true. A pass may skip a narrowing that
// `may_skip_rounding`: it only stands between two steps that were widened.
OPERATOR(CAST, .required = 1, .types = ALL_TYPES, .traits = POINTWISE | CONVERTS | DISCONTINUOUS,
         .evaluate = evaluate_cast);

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
    load_reals(tensor_lane(input, done, 1), size, values);
    convert(values, size, quantization->scales[channel], quantization->zero_points[channel]);
    store_reals(tensor_lane(call->outputs[0], done, 1), size, values);
    done += size;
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
  Value *codes = cast(builder, retype(builder, x, NULL), DTYPE_FLOAT32);
  Value *steps =
      binary(builder, OP_SUB, codes, parameter(builder, quantization, DTYPE_INT32, quantization->zero_points, x));
  Value *reals =
      binary(builder, OP_MUL, steps, parameter(builder, quantization, DTYPE_FLOAT32, quantization->scales, x));
  return cast(builder, reals, output_type(node)->dtype);
}

// The library's one rounding rule: divide in float32, round once with halves to even, and saturate.
OPERATOR(QUANTIZE, .required = 1, .types = FLOATS, .traits = POINTWISE | CONVERTS | DISCONTINUOUS | ANY_RANK,
         .infer = infer_quantize, .evaluate = evaluate_quantize);
OPERATOR(DEQUANTIZE, .required = 1, .types = INTEGERS, .traits = POINTWISE | CONVERTS | ANY_RANK,
         .infer = infer_dequantize, .evaluate = evaluate_dequantize, .decompose = decompose_dequantize);

static void infer_retype(Arena *arena, Node *node) {
  require(output_type(node)->dtype == input_type(node, 0)->dtype, "its input is %s, but its zero point is %s",
          dtype_name(input_type(node, 0)->dtype), dtype_name(output_type(node)->dtype));
}

// The same codes under another quantisation, or none.
OPERATOR(RETYPE, .required = 1, .types = INTEGERS, .traits = POINTWISE | CONVERTS | VIEW | ANY_RANK,
         .infer = infer_retype);
