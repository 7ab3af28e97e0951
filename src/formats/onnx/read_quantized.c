// Quantised operators. An ONNX integer tensor carries no scale, so codes are retyped on their way in and out.
#include "base/numbers.h"
#include "formats/onnx/reader.h"

// From the scales at input `index`, and the zero points after them.
static const Quantization *read_quantization(Import *import, int index, int axis, const Value *codes) {
  Arena *arena = import->arena;
  Value *scale = input(import, index);
  Value *zero_point = optional_input(import, index + 1);
  require(scale->is_constant && (!zero_point || zero_point->is_constant),
          "scales that are computed at run time are not supported");
  int count = checked_int32(type_count(&scale->type));
  int32_t *zero_points = NEW_ARRAY(arena, int32_t, count);
  if (zero_point) {
    const int64_t *numbers = constant_integers(arena, zero_point);
    bool is_shared = type_count(&zero_point->type) == 1;
    require(numbers && (is_shared || type_count(&zero_point->type) == count), "the zero points do not fit the scales");
    for (int i = 0; i < count; i++) zero_points[i] = checked_int32(numbers[is_shared ? 0 : i]);
  }
  Tensor scales = constant_tensor(arena, scale);
  if (count > 1) axis = checked_axis(axis, codes->type.rank);
  return quantization_new(arena, axis, count, tensor_converted(arena, &scales, DTYPE_FLOAT32).data, zero_points);
}

// The input at `index`, with the quantisation that follows it.
static Value *codes_input(Import *import, int index, int axis) {
  return retype(import->builder, input(import, index),
                read_quantization(import, index + 1, axis, input(import, index)));
}

static int quantized_axis(Import *import) {
  require(int_attribute(import, "block_size", 0) == 0, "blockwise quantisation is not supported");
  return axis_attribute(import, "axis", 1);
}

static DType output_dtype(Import *import, DType fallback) {
  int64_t code = int_attribute(import, "output_dtype", 0);
  return code ? dtype_from_onnx(code) : fallback;
}

static Value *read_quantize(Import *import) {
  ignore_attribute(import, "saturate");
  Attributes attributes = {
      .dtype = output_dtype(import, optional_input(import, 2) ? input(import, 2)->type.dtype : DTYPE_UINT8),
      .quantization = read_quantization(import, 1, quantized_axis(import), input(import, 0))};
  return retype(import->builder, build(import->builder, OP_QUANTIZE, &attributes, VALUES(input(import, 0))), NULL);
}

static Value *read_dequantize(Import *import) {
  Attributes attributes = {.dtype = output_dtype(import, input(import, 1)->type.dtype)};
  return build(import->builder, OP_DEQUANTIZE, &attributes, VALUES(codes_input(import, 0, quantized_axis(import))));
}

static Value *read_quantized_layer(Import *import) {
  enum { WEIGHT = 3, RESULT_SCALE = 6, RESULT_ZERO_POINT = 7, BIAS = 8 };
  Builder *builder = import->builder;
  bool is_conv = import->row->op == OP_CONV;
  Value *x = codes_input(import, 0, -2);
  Value *weight = codes_input(import, WEIGHT, is_conv ? 0 : -1);
  Value *bias = optional_input(import, BIAS);
  if (bias)
    bias = retype(builder, bias, product_quantization(import->arena, x->type.quantization, weight->type.quantization));
  Attributes attributes = is_conv ? read_conv_attributes(import, weight) : (Attributes){0};
  attributes.dtype = input(import, RESULT_ZERO_POINT)->type.dtype;
  attributes.quantization = read_quantization(import, RESULT_SCALE, -2, x);
  return retype(builder, build(builder, import->row->op, &attributes, VALUES(x, weight, bias)), NULL);
}

const OperatorReader onnx_quantized_readers[] = {
    {"QuantizeLinear", read_quantize},
    {"DequantizeLinear", read_dequantize},
    {"QLinearConv", read_quantized_layer, OP_CONV},
    {"QLinearMatMul", read_quantized_layer, OP_MATMUL},
    {0},
};
