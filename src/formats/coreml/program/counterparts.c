// MIL's operators and element types, against the IR's.
#include "formats/coreml/program/program.h"

// A program computes in float16, float32 and int32. It holds float64 in float32, and the other integers in int32.
enum {
  REALS = FLOATS & ~DTYPE_BIT(DTYPE_BFLOAT16),
  ARITHMETIC = REALS | INDEX_TYPES,
  ORDERED = ARITHMETIC | BYTE_INTEGERS | DTYPE_BIT(DTYPE_INT16) | DTYPE_BIT(DTYPE_UINT16),
  MOVABLE = ORDERED | BOOLEANS,
};

#define PLAIN(name, types)                                                                                             \
  { name, types, true }

const MilCounterpart mil_counterparts[OP_COUNT] = {
    [OP_ABS] = PLAIN("abs", ARITHMETIC),
    [OP_SIGN] = PLAIN("sign", ORDERED),
    [OP_FLOOR] = PLAIN("floor", REALS),
    [OP_CEIL] = PLAIN("ceil", REALS),
    [OP_ROUND] = PLAIN("round", REALS),
    [OP_SQRT] = PLAIN("sqrt", REALS),
    [OP_EXP] = PLAIN("exp", REALS),
    [OP_SIN] = PLAIN("sin", REALS),
    [OP_COS] = PLAIN("cos", REALS),
    [OP_TAN] = PLAIN("tan", REALS),
    [OP_ASIN] = PLAIN("asin", REALS),
    [OP_ACOS] = PLAIN("acos", REALS),
    [OP_ATAN] = PLAIN("atan", REALS),
    [OP_SINH] = PLAIN("sinh", REALS),
    [OP_COSH] = PLAIN("cosh", REALS),
    [OP_TANH] = PLAIN("tanh", REALS),
    [OP_ATANH] = PLAIN("atanh", REALS),
    [OP_SIGMOID] = PLAIN("sigmoid", REALS),
    [OP_ERF] = PLAIN("erf", REALS),
    [OP_SOFTPLUS] = PLAIN("softplus", REALS),
    [OP_SILU] = PLAIN("silu", REALS),
    [OP_NOT] = PLAIN("logical_not", BOOLEANS),
    [OP_AND] = PLAIN("logical_and", BOOLEANS),
    [OP_OR] = PLAIN("logical_or", BOOLEANS),
    [OP_ADD] = PLAIN("add", ARITHMETIC),
    [OP_SUB] = PLAIN("sub", ARITHMETIC),
    [OP_MUL] = PLAIN("mul", ARITHMETIC),
    [OP_DIV] = PLAIN("real_div", ARITHMETIC),
    [OP_FLOOR_DIV] = PLAIN("floor_div", ARITHMETIC),
    [OP_FLOOR_MOD] = PLAIN("mod", ARITHMETIC),
    [OP_POW] = PLAIN("pow", ARITHMETIC),
    [OP_MIN] = PLAIN("minimum", ORDERED),
    [OP_MAX] = PLAIN("maximum", ORDERED),
    [OP_EQUAL] = PLAIN("equal", ORDERED),
    [OP_NOT_EQUAL] = PLAIN("not_equal", ORDERED),
    [OP_LESS] = PLAIN("less", ORDERED),
    [OP_LESS_EQUAL] = PLAIN("less_equal", ORDERED),
    [OP_GREATER] = PLAIN("greater", ORDERED),
    [OP_GREATER_EQUAL] = PLAIN("greater_equal", ORDERED),

    [OP_RSQRT] = {"rsqrt", REALS},
    [OP_LOG] = {"log", REALS},
    [OP_CLIP] = {"clip", REALS},
    [OP_WHERE] = {"select", MOVABLE},
    [OP_LEAKY_RELU] = {"leaky_relu", REALS},
    [OP_PRELU] = {"prelu", REALS},
    [OP_ELU] = {"elu", REALS},
    [OP_HARD_SIGMOID] = {"sigmoid_hard", REALS},
    [OP_GELU] = {"gelu", REALS},
    [OP_GELU_TANH] = {"gelu", REALS},
    [OP_RANDOM] = {NULL, REALS},
    [OP_SUPPRESS] = {"non_maximum_suppression", REALS},

    [OP_CAST] = {"cast", MOVABLE},
    [OP_QUANTIZE] = {"quantize", REALS},
    [OP_DEQUANTIZE] = {"dequantize", ORDERED},
    [OP_RETYPE] = {NULL, ORDERED},

    [OP_SHAPE] = {"shape", MOVABLE},
    [OP_RESHAPE] = {"reshape", MOVABLE},
    [OP_SQUEEZE] = {NULL, MOVABLE},
    [OP_UNSQUEEZE] = {"expand_dims", MOVABLE},
    [OP_RANGE] = {"range_1d", ARITHMETIC},
    [OP_TRANSPOSE] = {"transpose", MOVABLE},
    [OP_CONCAT] = {"concat", MOVABLE},
    [OP_SPLIT] = {"split", MOVABLE},
    [OP_SLICE] = {"slice_by_index", MOVABLE},
    [OP_PAD] = {"pad", REALS},
    [OP_EXPAND] = {NULL, MOVABLE},
    [OP_TILE] = {"tile", MOVABLE},
    [OP_DEPTH_TO_SPACE] = {"depth_to_space", REALS},
    [OP_SPACE_TO_DEPTH] = {"space_to_depth", REALS},

    [OP_GATHER] = {"gather", ORDERED},
    [OP_GATHER_ELEMENTS] = {"gather_along_axis", ORDERED},
    [OP_GATHER_ND] = {"gather_nd", ORDERED},
    [OP_SCATTER_ND] = {"scatter_nd", ORDERED},
    [OP_SCATTER_REDUCE] = {"scatter_nd", ARITHMETIC},
    [OP_NON_ZERO] = {"non_zero", BOOLEANS},

    [OP_REDUCE_SUM] = {"reduce_sum", ARITHMETIC},
    [OP_REDUCE_MEAN] = {"reduce_mean", ARITHMETIC},
    [OP_REDUCE_PROD] = {"reduce_prod", ARITHMETIC},
    [OP_REDUCE_MIN] = {"reduce_min", ORDERED},
    [OP_REDUCE_MAX] = {"reduce_max", ORDERED},
    [OP_ARG_MIN] = {"reduce_argmin", ORDERED},
    [OP_ARG_MAX] = {"reduce_argmax", ORDERED},
    [OP_CUMSUM] = {"cumsum", ARITHMETIC},
    [OP_TOP_K] = {"topk", ORDERED},

    [OP_SOFTMAX] = {"softmax", REALS},
    [OP_NORMALIZE] = {"layer_norm", REALS},
    [OP_LRN] = {"local_response_norm", REALS},
    [OP_MATMUL] = {"matmul", ARITHMETIC},
    [OP_CONV] = {"conv", REALS},
    [OP_CONV_TRANSPOSE] = {"conv_transpose", REALS},
    [OP_MAX_POOL] = {"max_pool", REALS},
    [OP_AVERAGE_POOL] = {"avg_pool", REALS},
    [OP_RESIZE] = {"resize", REALS},
    [OP_LSTM] = {"lstm", REALS},
    [OP_GRU] = {"gru", REALS},
    [OP_RNN] = {"rnn", REALS},

    [OP_IF] = {"cond", MOVABLE},
    [OP_WHILE] = {"while_loop", MOVABLE},
};

#define ELEMENT(code, name, dtype, bits, blob_code)                                                                    \
  { MIL_DATA_TYPE__##code, name, DTYPE_##dtype, bits, blob_code }

static const MilElement elements[] = {
    ELEMENT(FLOAT32, "fp32", FLOAT32, 32, 2),
    ELEMENT(INT32, "int32", INT32, 32, 14),
    ELEMENT(STRING, "string", STRING, 8, 0),
    ELEMENT(BOOL, "bool", BOOL, 8, 0),
    ELEMENT(FLOAT16, "fp16", FLOAT16, 16, 1),
    ELEMENT(FLOAT64, "fp64", FLOAT64, 64, 0),
    ELEMENT(BFLOAT16, "bf16", BFLOAT16, 16, 5),
    ELEMENT(FLOAT8E4M3FN, "fp8e4m3fn", FLOAT8_E4M3FN, 8, 16),
    ELEMENT(FLOAT8E5M2, "fp8e5m2", FLOAT8_E5M2, 8, 17),
    ELEMENT(INT8, "int8", INT8, 8, 4),
    ELEMENT(UINT8, "uint8", UINT8, 8, 3),
    ELEMENT(INT16, "int16", INT16, 16, 6),
    ELEMENT(UINT16, "uint16", UINT16, 16, 7),
    ELEMENT(UINT32, "uint32", UINT32, 32, 15),
    ELEMENT(INT64, "int64", INT64, 64, 0),
    ELEMENT(UINT64, "uint64", UINT64, 64, 0),
    ELEMENT(INT4, "int4", INT4, 4, 8),
    ELEMENT(UINT4, "uint4", UINT4, 4, 11),
    ELEMENT(UINT1, "uint1", UINT8, 1, 9),
    ELEMENT(UINT2, "uint2", UINT8, 2, 10),
    ELEMENT(UINT3, "uint3", UINT8, 3, 12),
    ELEMENT(UINT6, "uint6", UINT8, 6, 13),
};

const MilElement *element_coded(int64_t code) {
  for (int i = 0; i < COUNT_OF(elements); i++) {
    if (elements[i].code == code) return &elements[i];
  }
  fail("the element type %lld is not known", (long long)code);
}

const MilElement *element_named(const char *name) {
  for (int i = 0; i < COUNT_OF(elements); i++) {
    if (text_equals(elements[i].name, name)) return &elements[i];
  }
  fail("the element type '%s' is not known", name);
}

const MilElement *element_of(DType dtype) {
  for (int i = 0; i < COUNT_OF(elements); i++) {
    if (elements[i].dtype == dtype) return &elements[i];
  }
  fail("an ML Program cannot hold %s", dtype_name(dtype));
}

const MilElement *unsigned_element(int bits) {
  for (int i = 0; i < COUNT_OF(elements); i++) {
    bool is_unsigned = elements[i].dtype == DTYPE_UINT8 || elements[i].dtype == DTYPE_UINT4;
    if (is_unsigned && elements[i].bits == bits) return &elements[i];
  }
  fail("there is no element type of %d bits", bits);
}

bool element_is_in_bytes(const MilElement *element) {
  return dtype_in(element->dtype,
                  HALF_FLOATS | SMALL_FLOATS | SMALL_INTEGERS | BYTE_INTEGERS | DTYPE_BIT(DTYPE_UINT32));
}

size_t element_bytes(const MilElement *element, int64_t count) { return (size_t)(count * element->bits + 7) / 8; }

const MilListing mil_listings[] = {
    {MIL_TENSOR_VALUE__FLOATS, MIL_TENSOR_VALUE_REPEATED_FLOATS__VALUES, DTYPE_FLOAT32},
    {MIL_TENSOR_VALUE__INTS, MIL_TENSOR_VALUE_REPEATED_INTS__VALUES, DTYPE_INT32},
    {MIL_TENSOR_VALUE__BOOLS, MIL_TENSOR_VALUE_REPEATED_BOOLS__VALUES, DTYPE_BOOL},
    {MIL_TENSOR_VALUE__STRINGS, MIL_TENSOR_VALUE_REPEATED_STRINGS__VALUES, DTYPE_STRING},
    {MIL_TENSOR_VALUE__LONG_INTS, MIL_TENSOR_VALUE_REPEATED_LONG_INTS__VALUES, DTYPE_INT64},
    {MIL_TENSOR_VALUE__DOUBLES, MIL_TENSOR_VALUE_REPEATED_DOUBLES__VALUES, DTYPE_FLOAT64},
    {0},
};

const MilListing *listing_of(DType dtype) {
  for (const MilListing *listing = mil_listings; listing->holder; listing++) {
    if (listing->dtype == dtype) return listing;
  }
  fail("an ML Program cannot list %s", dtype_name(dtype));
}
