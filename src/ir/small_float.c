#include "ir/small_float.h"

#include <math.h>

typedef struct {
  int mantissa_bits, bias;
  uint8_t sign, largest; // the codes above the largest are infinity, if the type has it, and then NaN
  bool has_infinity;
  bool lacks_negative_zero; // that code is NaN instead
} Encoding;

static const Encoding encodings[DTYPE_COUNT] = {
    [DTYPE_FLOAT8_E4M3FN] = {3, 7, 0x80, 0x7E},
    [DTYPE_FLOAT8_E4M3FNUZ] = {3, 8, 0x80, 0x7F, .lacks_negative_zero = true},
    [DTYPE_FLOAT8_E5M2] = {2, 15, 0x80, 0x7B, .has_infinity = true},
    [DTYPE_FLOAT8_E5M2FNUZ] = {2, 16, 0x80, 0x7F, .lacks_negative_zero = true},
    [DTYPE_FLOAT8_E8M0] = {0, 127, 0, 0xFE},
    [DTYPE_FLOAT4_E2M1] = {1, 1, 0x08, 0x07},
};

double small_float_largest(DType dtype) { return from_small_float(encodings[dtype].largest, dtype); }

double from_small_float(uint8_t code, DType dtype) {
  const Encoding *encoding = &encodings[dtype];
  if (dtype == DTYPE_FLOAT8_E8M0) return code > encoding->largest ? NAN : ldexp(1, code - encoding->bias);
  int magnitude = code & (encoding->sign - 1);
  double sign = code & encoding->sign ? -1 : 1;
  if (magnitude > encoding->largest)
    return encoding->has_infinity && magnitude == encoding->largest + 1 ? sign * INFINITY : NAN;
  if (encoding->lacks_negative_zero && code == encoding->sign) return NAN;
  int exponent = magnitude >> encoding->mantissa_bits;
  int significand = exponent ? magnitude - ((exponent - 1) << encoding->mantissa_bits) : magnitude;
  return sign * ldexp(significand, (exponent ? exponent : 1) - encoding->bias - encoding->mantissa_bits);
}

static uint8_t to_power_of_two(double value, const Encoding *encoding) {
  if (isnan(value)) return UINT8_MAX;
  return (uint8_t)fmin(fmax(ceil(log2(fabs(value))) + encoding->bias, 0), encoding->largest);
}

uint8_t to_small_float(double value, DType dtype) {
  const Encoding *encoding = &encodings[dtype];
  if (dtype == DTYPE_FLOAT8_E8M0) return to_power_of_two(value, encoding);
  bool has_nan = encoding->largest < encoding->sign - 1;
  uint8_t sign = signbit(value) ? encoding->sign : 0;
  if (isnan(value)) return has_nan ? sign | (encoding->sign - 1) : encoding->sign;

  double magnitude = fmin(fabs(value), 0x1p20);
  int lowest = 1 - encoding->bias;
  int exponent = magnitude < ldexp(1, lowest) ? lowest : ilogb(magnitude);
  int code = ((exponent - lowest) << encoding->mantissa_bits) +
             (int)nearbyint(ldexp(magnitude, encoding->mantissa_bits - exponent));
  if (encoding->lacks_negative_zero && (code == 0 || code > encoding->largest)) return code ? encoding->sign : 0;
  return sign | (uint8_t)(code > encoding->largest ? encoding->largest + has_nan : code);
}
