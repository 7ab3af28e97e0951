#include "ir/dtype.h"

#include <math.h>
#include <string.h>

#include "ir/small_float.h"

static const struct {
  const char *name;
  int size;
  int64_t lowest, highest;
  int bits; // if fewer than 8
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
    [DTYPE_FLOAT8_E4M3FN] = {"float8_e4m3fn", 1},
    [DTYPE_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", 1},
    [DTYPE_FLOAT8_E5M2] = {"float8_e5m2", 1},
    [DTYPE_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", 1},
    [DTYPE_FLOAT8_E8M0] = {"float8_e8m0fnu", 1},
    [DTYPE_FLOAT4_E2M1] = {"float4_e2m1fn", 1, .bits = 4},
    [DTYPE_INT4] = {"int4", 1, -8, 7, 4},
    [DTYPE_UINT4] = {"uint4", 1, 0, 15, 4},
    [DTYPE_INT2] = {"int2", 1, -2, 1, 2},
    [DTYPE_UINT2] = {"uint2", 1, 0, 3, 2},
    [DTYPE_COMPLEX64] = {"complex64", 8},
    [DTYPE_COMPLEX128] = {"complex128", 16},
    [DTYPE_STRING] = {"string", sizeof(char *) + sizeof(size_t)},
    [DTYPE_TENSOR] = {"tensor", sizeof(void *)},
};

const char *dtype_name(DType dtype) { return dtypes[dtype].name; }
int dtype_size(DType dtype) { return dtypes[dtype].size; }
int64_t dtype_lowest(DType dtype) { return dtypes[dtype].lowest; }
int64_t dtype_highest(DType dtype) { return dtypes[dtype].highest; }

int dtype_bits(DType dtype) { return dtypes[dtype].bits ? dtypes[dtype].bits : 8 * dtypes[dtype].size; }
double dtype_largest(DType dtype) { return small_float_largest(dtype); }

bool dtype_is_aligned(DType dtype, const void *data) {
  int parts = dtype == DTYPE_COMPLEX64 || dtype == DTYPE_COMPLEX128 || dtype == DTYPE_STRING ? 2 : 1;
  return (uintptr_t)data % (uintptr_t)(dtype_size(dtype) / parts) == 0;
}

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
  if (magnitude < 0x1p-14) return sign | (uint16_t)nearbyint(magnitude * 0x1p24);
  enum { DROPPED_BITS = 42, BIAS_DIFFERENCE = (1023 - 15) << 10 };
  uint64_t bits = 0;
  memcpy(&bits, &magnitude, sizeof bits);
  // Halves go to the even neighbour, and a carry raises the exponent.
  bits += (1ULL << (DROPPED_BITS - 1)) - 1 + ((bits >> DROPPED_BITS) & 1);
  return sign | (uint16_t)((bits >> DROPPED_BITS) - BIAS_DIFFERENCE);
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

// The bits of the integer that the value truncates and saturates to, for a uint64 too.
static uint64_t saturated_bits(double value, DType dtype) {
  if (dtype != DTYPE_UINT64 || !(value >= 0x1p63)) return (uint64_t)saturate(value, dtype);
  return value >= 0x1p64 ? UINT64_MAX : (uint64_t)value;
}

// Only the low bits of a small integer's byte count.
static uint8_t low_bits(int64_t value, DType dtype) {
  return (uint8_t)(value & (dtype_highest(dtype) - dtype_lowest(dtype)));
}

static int64_t from_small_integer(uint8_t byte, DType dtype) {
  int64_t value = low_bits(byte, dtype);
  return value > dtype_highest(dtype) ? value + 2 * dtype_lowest(dtype) : value;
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
#define EACH_SMALL_FLOAT(convert, expression)                                                                          \
  convert(DTYPE_FLOAT8_E4M3FN, uint8_t, expression);                                                                   \
  convert(DTYPE_FLOAT8_E4M3FNUZ, uint8_t, expression);                                                                 \
  convert(DTYPE_FLOAT8_E5M2, uint8_t, expression);                                                                     \
  convert(DTYPE_FLOAT8_E5M2FNUZ, uint8_t, expression);                                                                 \
  convert(DTYPE_FLOAT8_E8M0, uint8_t, expression);                                                                     \
  convert(DTYPE_FLOAT4_E2M1, uint8_t, expression)
#define EACH_SMALL_INTEGER(convert, expression)                                                                        \
  convert(DTYPE_INT4, uint8_t, expression);                                                                            \
  convert(DTYPE_UINT4, uint8_t, expression);                                                                           \
  convert(DTYPE_INT2, uint8_t, expression);                                                                            \
  convert(DTYPE_UINT2, uint8_t, expression)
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
    EACH_SMALL_FLOAT(LOAD, from_small_float(x, lane.dtype));
    EACH_SMALL_INTEGER(LOAD, from_small_integer(x, lane.dtype));
    LOAD(DTYPE_BOOL, uint8_t, x != 0);
  default: memset(values, 0, (size_t)count * sizeof *values);
  }
}

void store_reals(Lane lane, int64_t count, const double *values) {
  switch (lane.dtype) {
    EACH_INTEGER(STORE, saturated_bits(x, lane.dtype));
    STORE(DTYPE_FLOAT16, uint16_t, to_float16(x));
    STORE(DTYPE_BFLOAT16, uint16_t, to_bfloat16(x));
    STORE(DTYPE_FLOAT32, float, x);
    STORE(DTYPE_FLOAT64, double, x);
    EACH_SMALL_FLOAT(STORE, to_small_float(x, lane.dtype));
    EACH_SMALL_INTEGER(STORE, low_bits(saturate(x, lane.dtype), lane.dtype));
    STORE(DTYPE_BOOL, uint8_t, x != 0);
  default: break;
  }
}

void load_integers(Lane lane, int64_t count, int64_t *values) {
  switch (lane.dtype) {
    EACH_INTEGER(LOAD, x);
    LOAD(DTYPE_FLOAT16, uint16_t, saturate(from_float16(x), DTYPE_INT64));
    LOAD(DTYPE_BFLOAT16, uint16_t, saturate(from_bfloat16(x), DTYPE_INT64));
    LOAD(DTYPE_FLOAT32, float, saturate(x, DTYPE_INT64));
    LOAD(DTYPE_FLOAT64, double, saturate(x, DTYPE_INT64));
    EACH_SMALL_FLOAT(LOAD, saturate(from_small_float(x, lane.dtype), DTYPE_INT64));
    EACH_SMALL_INTEGER(LOAD, from_small_integer(x, lane.dtype));
    LOAD(DTYPE_BOOL, uint8_t, x != 0);
  default: memset(values, 0, (size_t)count * sizeof *values);
  }
}

void store_integers(Lane lane, int64_t count, const int64_t *values) {
  switch (lane.dtype) {
    EACH_INTEGER(STORE, x);
    STORE(DTYPE_FLOAT16, uint16_t, to_float16((double)x));
    STORE(DTYPE_BFLOAT16, uint16_t, to_bfloat16((double)x));
    STORE(DTYPE_FLOAT32, float, x);
    STORE(DTYPE_FLOAT64, double, x);
    EACH_SMALL_FLOAT(STORE, to_small_float((double)x, lane.dtype));
    EACH_SMALL_INTEGER(STORE, low_bits(x, lane.dtype));
    STORE(DTYPE_BOOL, uint8_t, x != 0);
  default: break;
  }
}
