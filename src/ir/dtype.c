#include "ir/dtype.h"

#include <math.h>
#include <string.h>

static const struct {
  const char *name;
  int size;
  int64_t lowest, highest;
} dtypes[DTYPE_COUNT] = {
    [DTYPE_UNKNOWN] = {"unknown", 1, 0, 0},
    [DTYPE_BOOL] = {"bool", 1, 0, 1},
    [DTYPE_INT8] = {"int8", 1, INT8_MIN, INT8_MAX},
    [DTYPE_UINT8] = {"uint8", 1, 0, UINT8_MAX},
    [DTYPE_INT16] = {"int16", 2, INT16_MIN, INT16_MAX},
    [DTYPE_UINT16] = {"uint16", 2, 0, UINT16_MAX},
    [DTYPE_INT32] = {"int32", 4, INT32_MIN, INT32_MAX},
    [DTYPE_UINT32] = {"uint32", 4, 0, UINT32_MAX},
    [DTYPE_INT64] = {"int64", 8, INT64_MIN, INT64_MAX},
    [DTYPE_UINT64] = {"uint64", 8, 0, INT64_MAX},
    [DTYPE_FLOAT16] = {"float16", 2, 0, 0},
    [DTYPE_BFLOAT16] = {"bfloat16", 2, 0, 0},
    [DTYPE_FLOAT32] = {"float32", 4, 0, 0},
    [DTYPE_FLOAT64] = {"float64", 8, 0, 0},
};

const char *dtype_name(DType dtype) { return dtypes[dtype].name; }
int dtype_size(DType dtype) { return dtypes[dtype].size; }
int64_t dtype_lowest(DType dtype) { return dtypes[dtype].lowest; }
int64_t dtype_highest(DType dtype) { return dtypes[dtype].highest; }

DType dtype_named(const char *name) {
  for (DType dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++) {
    if (strcmp(dtypes[dtype].name, name) == 0) return dtype;
  }
  return DTYPE_UNKNOWN;
}

typedef union {
  float real;
  uint32_t bits;
} FloatBits;

static float from_float16(uint16_t half) {
  FloatBits magnitude = {.bits = (uint32_t)(half & 0x7FFF) << 13};
  if ((half & 0x7C00) == 0x7C00) {
    magnitude.bits |= 0x7F800000;
  } else {
    magnitude.real *= 0x1p112F; // moves the exponent's bias from 15 to 127, subnormals included
  }
  magnitude.bits |= (uint32_t)(half & 0x8000) << 16;
  return magnitude.real;
}

static uint16_t to_float16(double value) {
  uint16_t sign = signbit(value) ? 0x8000 : 0;
  double magnitude = fabs(value);
  if (isnan(value)) return sign | 0x7E00;
  if (magnitude >= 65520) return sign | 0x7C00;
  int exponent = magnitude < 0x1p-14 ? -14 : ilogb(magnitude);
  // The leading one, or a carry out of the rounding, lands in the exponent field.
  return sign | (uint16_t)(((exponent + 14) << 10) + (int)nearbyint(ldexp(magnitude, 10 - exponent)));
}

static float from_bfloat16(uint16_t half) { return ((FloatBits){.bits = (uint32_t)half << 16}).real; }

static uint16_t to_bfloat16(double value) {
  if (isnan(value)) return 0x7FC0;
  uint32_t bits = ((FloatBits){.real = (float)value}).bits;
  return (uint16_t)((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

static int64_t saturate(double value, DType dtype) {
  if (isnan(value)) return 0;
  if (value <= (double)dtype_lowest(dtype)) return dtype_lowest(dtype);
  return value >= (double)dtype_highest(dtype) ? dtype_highest(dtype) : (int64_t)value;
}

// Each conversion is a loop over `values` and the lane, with `x` as the element on its way.
#define LOAD(dtype, Stored, expression)                                                                                \
  case dtype:                                                                                                          \
    for (int64_t i = 0; i < count; i++) {                                                                              \
      Stored x = ((const Stored *)lane.data)[lane.offset + i * lane.stride];                                           \
      values[i] = (__typeof__(*values))(expression);                                                                   \
    }                                                                                                                  \
    break
#define STORE(dtype, Stored, expression)                                                                               \
  case dtype:                                                                                                          \
    for (int64_t i = 0; i < count; i++) {                                                                              \
      __typeof__(*values) x = values[i];                                                                               \
      ((Stored *)lane.data)[lane.offset + i * lane.stride] = (Stored)(expression);                                     \
    }                                                                                                                  \
    break
#define EACH_INTEGER(convert, expression)                                                                              \
  convert(DTYPE_INT8, int8_t, expression);                                                                             \
  convert(DTYPE_UINT8, uint8_t, expression);                                                                           \
  convert(DTYPE_INT16, int16_t, expression);                                                                           \
  convert(DTYPE_UINT16, uint16_t, expression);                                                                         \
  convert(DTYPE_INT32, int32_t, expression);                                                                           \
  convert(DTYPE_UINT32, uint32_t, expression);                                                                         \
  convert(DTYPE_INT64, int64_t, expression);                                                                           \
  convert(DTYPE_UINT64, uint64_t, expression)

void load_reals(Lane lane, int64_t count, double *values) {
  switch (lane.dtype) {
    EACH_INTEGER(LOAD, x);
    LOAD(DTYPE_FLOAT16, uint16_t, from_float16(x));
    LOAD(DTYPE_BFLOAT16, uint16_t, from_bfloat16(x));
    LOAD(DTYPE_FLOAT32, float, x);
    LOAD(DTYPE_FLOAT64, double, x);
  default: LOAD(DTYPE_BOOL, uint8_t, x != 0);
  }
}

void store_reals(Lane lane, int64_t count, const double *values) {
  switch (lane.dtype) {
    EACH_INTEGER(STORE, saturate(x, lane.dtype));
    STORE(DTYPE_FLOAT16, uint16_t, to_float16(x));
    STORE(DTYPE_BFLOAT16, uint16_t, to_bfloat16(x));
    STORE(DTYPE_FLOAT32, float, x);
    STORE(DTYPE_FLOAT64, double, x);
  default: STORE(DTYPE_BOOL, uint8_t, x != 0);
  }
}

void load_integers(Lane lane, int64_t count, int64_t *values) {
  switch (lane.dtype) {
    EACH_INTEGER(LOAD, x);
    LOAD(DTYPE_FLOAT16, uint16_t, saturate(from_float16(x), DTYPE_INT64));
    LOAD(DTYPE_BFLOAT16, uint16_t, saturate(from_bfloat16(x), DTYPE_INT64));
    LOAD(DTYPE_FLOAT32, float, saturate(x, DTYPE_INT64));
    LOAD(DTYPE_FLOAT64, double, saturate(x, DTYPE_INT64));
  default: LOAD(DTYPE_BOOL, uint8_t, x != 0);
  }
}

void store_integers(Lane lane, int64_t count, const int64_t *values) {
  switch (lane.dtype) {
    EACH_INTEGER(STORE, x);
    STORE(DTYPE_FLOAT16, uint16_t, to_float16((double)x));
    STORE(DTYPE_BFLOAT16, uint16_t, to_bfloat16((double)x));
    STORE(DTYPE_FLOAT32, float, x);
    STORE(DTYPE_FLOAT64, double, x);
  default: STORE(DTYPE_BOOL, uint8_t, x != 0);
  }
}
