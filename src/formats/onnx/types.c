// Element types, and how tensors and types are written.
#include "formats/onnx/onnx.h"

static const int dtype_codes[DTYPE_COUNT] = {
    [DTYPE_BOOL] = ONNX_TENSOR_DATA_TYPE__BOOL,
    [DTYPE_INT8] = ONNX_TENSOR_DATA_TYPE__INT8,
    [DTYPE_UINT8] = ONNX_TENSOR_DATA_TYPE__UINT8,
    [DTYPE_INT16] = ONNX_TENSOR_DATA_TYPE__INT16,
    [DTYPE_UINT16] = ONNX_TENSOR_DATA_TYPE__UINT16,
    [DTYPE_INT32] = ONNX_TENSOR_DATA_TYPE__INT32,
    [DTYPE_UINT32] = ONNX_TENSOR_DATA_TYPE__UINT32,
    [DTYPE_INT64] = ONNX_TENSOR_DATA_TYPE__INT64,
    [DTYPE_UINT64] = ONNX_TENSOR_DATA_TYPE__UINT64,
    [DTYPE_FLOAT16] = ONNX_TENSOR_DATA_TYPE__FLOAT16,
    [DTYPE_BFLOAT16] = ONNX_TENSOR_DATA_TYPE__BFLOAT16,
    [DTYPE_FLOAT32] = ONNX_TENSOR_DATA_TYPE__FLOAT,
    [DTYPE_FLOAT64] = ONNX_TENSOR_DATA_TYPE__DOUBLE,
    [DTYPE_FLOAT8_E4M3FN] = ONNX_TENSOR_DATA_TYPE__FLOAT8E4M3FN,
    [DTYPE_FLOAT8_E4M3FNUZ] = ONNX_TENSOR_DATA_TYPE__FLOAT8E4M3FNUZ,
    [DTYPE_FLOAT8_E5M2] = ONNX_TENSOR_DATA_TYPE__FLOAT8E5M2,
    [DTYPE_FLOAT8_E5M2FNUZ] = ONNX_TENSOR_DATA_TYPE__FLOAT8E5M2FNUZ,
    [DTYPE_FLOAT8_E8M0] = ONNX_TENSOR_DATA_TYPE__FLOAT8E8M0,
    [DTYPE_FLOAT4_E2M1] = ONNX_TENSOR_DATA_TYPE__FLOAT4E2M1,
    [DTYPE_INT4] = ONNX_TENSOR_DATA_TYPE__INT4,
    [DTYPE_UINT4] = ONNX_TENSOR_DATA_TYPE__UINT4,
    [DTYPE_INT2] = ONNX_TENSOR_DATA_TYPE__INT2,
    [DTYPE_UINT2] = ONNX_TENSOR_DATA_TYPE__UINT2,
    [DTYPE_COMPLEX64] = ONNX_TENSOR_DATA_TYPE__COMPLEX64,
    [DTYPE_COMPLEX128] = ONNX_TENSOR_DATA_TYPE__COMPLEX128,
    [DTYPE_STRING] = ONNX_TENSOR_DATA_TYPE__STRING,

};

int dtype_to_onnx(DType dtype) { return dtype_codes[dtype]; }

DType dtype_from_onnx(int64_t code) {
  for (DType dtype = DTYPE_BOOL; dtype < DTYPE_TENSOR; dtype++) {
    if (dtype_codes[dtype] == code) return dtype;
  }
  const char *name = schema_constant_name(onnx_schema, ONNX_TENSOR_DATA_TYPE, code);
  require(name, "there is no element type %lld", (long long)code);
  fail_unsupported("the element type %s is not supported", name);
}

int opset_for_type(const Type *type) {
  static const int since[DTYPE_COUNT] = {
      [DTYPE_BFLOAT16] = 13,        [DTYPE_FLOAT8_E4M3FN] = 19, [DTYPE_FLOAT8_E4M3FNUZ] = 19, [DTYPE_FLOAT8_E5M2] = 19,
      [DTYPE_FLOAT8_E5M2FNUZ] = 19, [DTYPE_INT4] = 21,          [DTYPE_UINT4] = 21,           [DTYPE_FLOAT4_E2M1] = 23,
      [DTYPE_FLOAT8_E8M0] = 24,     [DTYPE_INT2] = 25,          [DTYPE_UINT2] = 25,           [DTYPE_TENSOR] = 16,
  };
  return since[type->dtype];
}

void put_tensor_shape(Message *tensor, const Value *constant) {
  for (int axis = 0; axis < constant->type.rank; axis++)
    put_int(tensor, ONNX_TENSOR__DIMS, constant->type.dims[axis].constant);
  put_int(tensor, ONNX_TENSOR__DATA_TYPE, dtype_to_onnx(constant->type.dtype));
}

void put_tensor_data(Message *tensor, const Value *constant) {
  if (constant->type.dtype != DTYPE_STRING) {
    put_payload(tensor, ONNX_TENSOR__RAW_DATA, constant_payload(constant));
    return;
  }
  const Slice *strings = constant_bytes(tensor->arena, constant);
  for (int64_t i = 0; i < type_count(&constant->type); i++) put_bytes(tensor, ONNX_TENSOR__STRING_DATA, strings[i]);
}

static void put_container(Message *message, const Container *container) {
  static const struct {
    int own, element;
  } fields[] = {[SEQUENCE] = {ONNX_TYPE__SEQUENCE_TYPE, ONNX_TYPE_SEQUENCE__ELEM_TYPE},
                [OPTIONAL] = {ONNX_TYPE__OPTIONAL_TYPE, ONNX_TYPE_OPTIONAL__ELEM_TYPE},
                [MAP] = {ONNX_TYPE__MAP_TYPE, ONNX_TYPE_MAP__VALUE_TYPE}};
  Message *own = put_new_message(message, fields[container->kind].own);
  Type element = *container->element;
  if (!element.container) element.rank = UNRANKED;
  if (container->kind == MAP) put_int(own, ONNX_TYPE_MAP__KEY_TYPE, dtype_to_onnx(container->key));
  put_type(put_new_message(own, fields[container->kind].element), &element);
}

void put_type(Message *message, const Type *type) {
  if (type->container) {
    put_container(message, type->container);
    return;
  }
  Message *tensor = put_new_message(message, ONNX_TYPE__TENSOR_TYPE);
  put_int(tensor, ONNX_TYPE_TENSOR__ELEM_TYPE, dtype_to_onnx(type->dtype));
  if (type->rank == UNRANKED) return;
  Message *shape = put_new_message(tensor, ONNX_TYPE_TENSOR__SHAPE);
  for (int axis = 0; axis < type->rank; axis++) {
    Message *dimension = put_new_message(shape, ONNX_TENSOR_SHAPE__DIM);
    if (dim_is_known(type->dims[axis]))
      put_int(dimension, ONNX_TENSOR_SHAPE_DIMENSION__DIM_VALUE, type->dims[axis].constant);
    if (dim_name(type->dims[axis]))
      put_text(dimension, ONNX_TENSOR_SHAPE_DIMENSION__DIM_PARAM, dim_name(type->dims[axis]));
  }
}
