// Changes of element type.
#include "formats/onnx/reader.h"

// Before opset 6, a type went by its name.
static DType wanted_type(Import *import) {
  if (is_operator(import, "CastLike")) return input(import, 1)->type.dtype;
  if (import->opset >= 6) return dtype_from_onnx(int_attribute(import, "to", 0));
  const char *name = text_attribute(import, "to", "");
  for (int code = 0; schema_constant_name(onnx_schema, ONNX_TENSOR_DATA_TYPE, code); code++) {
    if (text_equals(name, schema_constant_name(onnx_schema, ONNX_TENSOR_DATA_TYPE, code))) return dtype_from_onnx(code);
  }
  fail("there is no element type '%s'", name);
}

static Value *read_cast(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  DType dtype = wanted_type(import);
  bool saturates = int_attribute(import, "saturate", 1);
  ignore_attribute(import, "round_mode");
  if (dtype == DTYPE_FLOAT8_E8M0) choice_attribute(import, "round_mode", (const char *const[]){"up", NULL}, 0);
  if (dtype == x->type.dtype) return x;
  if (dtype_in(dtype, SMALL_INTEGERS) && dtype_in(x->type.dtype, FLOATS))
    x = cast(builder, x, DTYPE_INT32); // to wrap around
  return saturates ? saturating_cast(builder, x, dtype) : cast(builder, x, dtype);
}

static Value *read_bit_cast(Import *import) {
  Attributes attributes = {.dtype = dtype_from_onnx(int_attribute(import, "to", 0))};
  return build(import->builder, OP_BIT_CAST, &attributes, import->inputs);
}

const OperatorReader onnx_cast_readers[] = {
    {"Cast", read_cast},
    {"CastLike", read_cast},
    {"BitCast", read_bit_cast, .is_composite = true},
    {0},
};
