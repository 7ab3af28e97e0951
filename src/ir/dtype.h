// Element types, and conversion between them and the two types that reference kernels compute in.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
  DTYPE_UNKNOWN,
  DTYPE_BOOL,
  DTYPE_INT8,
  DTYPE_UINT8,
  DTYPE_INT16,
  DTYPE_UINT16,
  DTYPE_INT32,
  DTYPE_UINT32,
  DTYPE_INT64,
  DTYPE_UINT64,
  DTYPE_FLOAT16,
  DTYPE_BFLOAT16,
  DTYPE_FLOAT32,
  DTYPE_FLOAT64,
  // Storage types: they can be moved, cast and quantised to. Those of fewer than 8 bits take a byte each in memory.
  DTYPE_FLOAT8_E4M3FN,
  DTYPE_FLOAT8_E4M3FNUZ,
  DTYPE_FLOAT8_E5M2,
  DTYPE_FLOAT8_E5M2FNUZ,
  DTYPE_FLOAT8_E8M0,
  DTYPE_FLOAT4_E2M1,
  DTYPE_INT4,
  DTYPE_UINT4,
  DTYPE_INT2,
  DTYPE_UINT2,
  // These can only be moved, by all but a few operators.
  DTYPE_COMPLEX64,
  DTYPE_COMPLEX128,
  DTYPE_STRING, // a Slice of UTF-8
  DTYPE_TENSOR, // a pointer to a Tensor: what sequences, optionals and maps are made of
  DTYPE_COUNT,
} DType;

// Sets of element types.
#define DTYPE_BIT(dtype) (1U << (dtype))
enum {
  BOOLEANS = DTYPE_BIT(DTYPE_BOOL),
  BYTE_INTEGERS = DTYPE_BIT(DTYPE_INT8) | DTYPE_BIT(DTYPE_UINT8),
  INDEX_TYPES = DTYPE_BIT(DTYPE_INT32) | DTYPE_BIT(DTYPE_INT64),
  SIGNED_INTEGERS = DTYPE_BIT(DTYPE_INT8) | DTYPE_BIT(DTYPE_INT16) | INDEX_TYPES,
  UNSIGNED_INTEGERS =
      DTYPE_BIT(DTYPE_UINT8) | DTYPE_BIT(DTYPE_UINT16) | DTYPE_BIT(DTYPE_UINT32) | DTYPE_BIT(DTYPE_UINT64),
  INTEGERS = SIGNED_INTEGERS | UNSIGNED_INTEGERS,
  HALF_FLOATS = DTYPE_BIT(DTYPE_FLOAT16) | DTYPE_BIT(DTYPE_BFLOAT16),
  FLOATS = HALF_FLOATS | DTYPE_BIT(DTYPE_FLOAT32) | DTYPE_BIT(DTYPE_FLOAT64),
  NUMBERS = INTEGERS | FLOATS,
  PLAIN_TYPES = NUMBERS | BOOLEANS,
  SMALL_FLOATS = DTYPE_BIT(DTYPE_INT4) - DTYPE_BIT(DTYPE_FLOAT8_E4M3FN),
  SMALL_INTEGERS = DTYPE_BIT(DTYPE_COMPLEX64) - DTYPE_BIT(DTYPE_INT4),
  STRINGS = DTYPE_BIT(DTYPE_STRING),
  REFERENCES = STRINGS | DTYPE_BIT(DTYPE_TENSOR), // their elements point to more memory
  ALL_TYPES = DTYPE_BIT(DTYPE_COUNT) - DTYPE_BIT(DTYPE_BOOL),
};

static inline bool dtype_in(DType dtype, unsigned set) { return DTYPE_BIT(dtype) & set; }

const char *dtype_name(DType dtype);
DType dtype_named(const char *name);
int dtype_size(DType dtype);
// What an element takes in a file that packs them.
int dtype_bits(DType dtype);
bool dtype_is_aligned(DType dtype, const void *data);
// The largest finite value of a storage float.
double dtype_largest(DType dtype);

// The range of an integer or boolean type, as far as int64 reaches.
int64_t dtype_lowest(DType dtype);
int64_t dtype_highest(DType dtype);

// A run of elements: the first is data[offset], and `stride` elements lie between one and the next.
typedef struct {
  DType dtype;
  void *data;
  int64_t offset, stride;
} Lane;

// Elements that are not one number load as zero, and are not stored.
void load_reals(Lane lane, int64_t count, double *values);
void store_reals(Lane lane, int64_t count, const double *values); // to integers: truncates and saturates; NaN gives 0
void load_integers(Lane lane, int64_t count, int64_t *values);
void store_integers(Lane lane, int64_t count, const int64_t *values); // wraps around
