// Element types.
#include "formats/tflite/tflite.h"

#define SAME(name)                                                                                                     \
  { DTYPE_##name, TFL_TENSOR_TYPE__##name }

static const struct {
  DType dtype;
  int code;
} types[] = {SAME(BOOL),    SAME(INT8),      SAME(UINT8),     SAME(INT16),   SAME(UINT16),        SAME(INT32),
             SAME(UINT32),  SAME(INT64),     SAME(UINT64),    SAME(FLOAT16), SAME(BFLOAT16),      SAME(FLOAT32),
             SAME(FLOAT64), SAME(INT4),      SAME(UINT4),     SAME(INT2),    SAME(FLOAT8_E4M3FN), SAME(FLOAT8_E5M2),
             SAME(STRING),  SAME(COMPLEX64), SAME(COMPLEX128)};

int dtype_to_tflite(DType dtype) {
  for (int i = 0; i < COUNT_OF(types); i++) {
    if (types[i].dtype == dtype) return types[i].code;
  }
  fail("TFLite and Circle have no element type %s", dtype_name(dtype));
}

DType dtype_from_tflite(int64_t code) {
  for (int i = 0; i < COUNT_OF(types); i++) {
    if (types[i].code == code) return types[i].dtype;
  }
  const char *name = schema_constant_name(tflite_schema, TFL_TENSOR_TYPE, code);
  require(name, "there is no element type %lld", (long long)code);
  fail_unsupported("the element type %s is not supported", name);
}
