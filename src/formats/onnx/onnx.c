#include "formats/onnx/onnx.h"

#include "wire/protobuf.h"
#include "wire/schema_rows.h"

const SchemaRow onnx_schema[] = {
#include "onnx.def"
};

static const int dtype_codes[DTYPE_COUNT] = {
    [DTYPE_BOOL] = ONNX_TENSOR_DATA_TYPE__BOOL,         [DTYPE_INT8] = ONNX_TENSOR_DATA_TYPE__INT8,
    [DTYPE_UINT8] = ONNX_TENSOR_DATA_TYPE__UINT8,       [DTYPE_INT16] = ONNX_TENSOR_DATA_TYPE__INT16,
    [DTYPE_UINT16] = ONNX_TENSOR_DATA_TYPE__UINT16,     [DTYPE_INT32] = ONNX_TENSOR_DATA_TYPE__INT32,
    [DTYPE_UINT32] = ONNX_TENSOR_DATA_TYPE__UINT32,     [DTYPE_INT64] = ONNX_TENSOR_DATA_TYPE__INT64,
    [DTYPE_UINT64] = ONNX_TENSOR_DATA_TYPE__UINT64,     [DTYPE_FLOAT16] = ONNX_TENSOR_DATA_TYPE__FLOAT16,
    [DTYPE_BFLOAT16] = ONNX_TENSOR_DATA_TYPE__BFLOAT16, [DTYPE_FLOAT32] = ONNX_TENSOR_DATA_TYPE__FLOAT,
    [DTYPE_FLOAT64] = ONNX_TENSOR_DATA_TYPE__DOUBLE,
};

int dtype_to_onnx(DType dtype) { return dtype_codes[dtype]; }

DType dtype_from_onnx(int64_t code) {
  for (DType dtype = DTYPE_BOOL; dtype < DTYPE_COUNT; dtype++) {
    if (dtype_codes[dtype] == code) return dtype;
  }
  const char *name = schema_constant_name(onnx_schema, ONNX_TENSOR_DATA_TYPE, code);
  require(name, "there is no element type %lld", (long long)code);
  fail("the element type %s is not supported", name);
}

enum {
  REALS = FLOATS & ~DTYPE_BIT(DTYPE_BFLOAT16),
  WIDE = REALS | INDEX_TYPES,
  BYTES = DTYPE_BIT(DTYPE_INT8) | DTYPE_BIT(DTYPE_UINT8),
};

#define PLAIN(name, since, types)                                                                                      \
  { name, since, types, true }

const Counterpart onnx_counterparts[OP_COUNT] = {
    [OP_ABS] = PLAIN("Abs", 6, WIDE),
    [OP_NEG] = PLAIN("Neg", 6, WIDE),
    [OP_SIGN] = PLAIN("Sign", 9, WIDE),
    [OP_FLOOR] = PLAIN("Floor", 6, REALS),
    [OP_CEIL] = PLAIN("Ceil", 6, REALS),
    [OP_ROUND] = PLAIN("Round", 11, REALS),
    [OP_SQRT] = PLAIN("Sqrt", 6, REALS),
    [OP_EXP] = PLAIN("Exp", 6, REALS),
    [OP_LOG] = PLAIN("Log", 6, REALS),
    [OP_SIN] = PLAIN("Sin", 7, REALS),
    [OP_COS] = PLAIN("Cos", 7, REALS),
    [OP_TANH] = PLAIN("Tanh", 6, REALS),
    [OP_SIGMOID] = PLAIN("Sigmoid", 6, REALS),
    [OP_ERF] = PLAIN("Erf", 9, REALS),
    [OP_NOT] = PLAIN("Not", 1, BOOLEANS),
    [OP_SOFTPLUS] = PLAIN("Softplus", 1, REALS),
    [OP_HARD_SWISH] = PLAIN("HardSwish", 14, REALS),
    [OP_ADD] = PLAIN("Add", 7, WIDE),
    [OP_SUB] = PLAIN("Sub", 7, WIDE),
    [OP_MUL] = PLAIN("Mul", 7, WIDE),
    [OP_DIV] = PLAIN("Div", 7, WIDE),
    [OP_EQUAL] = PLAIN("Equal", 11, WIDE | BOOLEANS),
    [OP_LESS] = PLAIN("Less", 9, WIDE),
    [OP_LESS_EQUAL] = PLAIN("LessOrEqual", 12, WIDE),
    [OP_GREATER] = PLAIN("Greater", 9, WIDE),
    [OP_GREATER_EQUAL] = PLAIN("GreaterOrEqual", 12, WIDE),
    [OP_AND] = PLAIN("And", 7, BOOLEANS),
    [OP_OR] = PLAIN("Or", 7, BOOLEANS),
    [OP_WHERE] = PLAIN("Where", 9, WIDE),
    [OP_EXPAND] = PLAIN("Expand", 8, ALL_TYPES),
    [OP_TILE] = PLAIN("Tile", 6, ALL_TYPES),
    [OP_RANGE] = PLAIN("Range", 11, WIDE & ~HALF_FLOATS),
    [OP_POW] = PLAIN("Pow", 7, WIDE),
    [OP_MIN] = PLAIN("Min", 8, WIDE),
    [OP_MAX] = PLAIN("Max", 8, WIDE),
    [OP_PRELU] = PLAIN("PRelu", 9, REALS),
    [OP_SCATTER_ND] = PLAIN("ScatterND", 11, ALL_TYPES),
    [OP_CLIP] = {"Clip", 11, REALS},
    [OP_FLOOR_MOD] = {"Mod", 10, WIDE},
    [OP_TRUNC_MOD] = {"Mod", 10, WIDE},
    [OP_LEAKY_RELU] = {"LeakyRelu", 6, REALS},
    [OP_ELU] = {"Elu", 6, REALS},
    [OP_HARD_SIGMOID] = {"HardSigmoid", 6, REALS},
    [OP_GELU] = {"Gelu", 20, REALS},
    [OP_GELU_TANH] = {"Gelu", 20, REALS},
    [OP_CAST] = {"Cast", 9, ALL_TYPES},
    [OP_QUANTIZE] = {"QuantizeLinear", 10, DTYPE_BIT(DTYPE_FLOAT32)},
    [OP_DEQUANTIZE] = {"DequantizeLinear", 10, INTEGERS},
    [OP_RETYPE] = {"Identity", 1, INTEGERS},
    [OP_SHAPE] = {"Shape", 1, ALL_TYPES},
    [OP_RESHAPE] = {"Reshape", 5, ALL_TYPES},
    [OP_SQUEEZE] = {"Squeeze", 11, ALL_TYPES},
    [OP_UNSQUEEZE] = {"Unsqueeze", 11, ALL_TYPES},
    [OP_TRANSPOSE] = {"Transpose", 1, ALL_TYPES},
    [OP_CONCAT] = {"Concat", 11, ALL_TYPES},
    [OP_SPLIT] = {"Split", 11, ALL_TYPES},
    [OP_SLICE] = {"Slice", 11, ALL_TYPES},
    [OP_PAD] = {"Pad", 11, WIDE | BYTES},
    [OP_DEPTH_TO_SPACE] = {"DepthToSpace", 11, REALS},
    [OP_SPACE_TO_DEPTH] = {"SpaceToDepth", 1, REALS},
    [OP_GATHER] = {"Gather", 11, ALL_TYPES},
    [OP_GATHER_ELEMENTS] = {"GatherElements", 11, ALL_TYPES},
    [OP_GATHER_ND] = {"GatherND", 11, ALL_TYPES},
    [OP_NON_ZERO] = {"NonZero", 9, BOOLEANS},
    [OP_REDUCE_SUM] = {"ReduceSum", 11, WIDE},
    [OP_REDUCE_MEAN] = {"ReduceMean", 11, REALS | DTYPE_BIT(DTYPE_INT32)},
    [OP_REDUCE_PROD] = {"ReduceProd", 11, WIDE},
    [OP_REDUCE_MIN] = {"ReduceMin", 11, WIDE},
    [OP_REDUCE_MAX] = {"ReduceMax", 11, WIDE},
    [OP_ARG_MIN] = {"ArgMin", 11, WIDE},
    [OP_ARG_MAX] = {"ArgMax", 11, WIDE},
    [OP_CUMSUM] = {"CumSum", 11, WIDE & ~HALF_FLOATS},
    [OP_TOP_K] = {"TopK", 11, WIDE},
    [OP_SOFTMAX] = {"Softmax", 11, REALS},
    [OP_LOG_SOFTMAX] = {"LogSoftmax", 11, REALS},
    [OP_NORMALIZE] = {"LayerNormalization", 6, REALS},
    [OP_LRN] = {"LRN", 1, REALS},
    [OP_MATMUL] = {"MatMul", 11, WIDE},
    [OP_CONV] = {"Conv", 11, REALS},
    [OP_CONV_TRANSPOSE] = {"ConvTranspose", 11, REALS},
    [OP_MAX_POOL] = {"MaxPool", 11, REALS},
    [OP_AVERAGE_POOL] = {"AveragePool", 11, REALS},
    [OP_RESIZE] = {"Resize", 11, REALS | BYTES | DTYPE_BIT(DTYPE_INT32)},
    [OP_LSTM] = {"LSTM", 7, REALS},
    [OP_GRU] = {"GRU", 7, REALS},
    [OP_RNN] = {"RNN", 7, REALS},
    [OP_IF] = {"If", 11, ALL_TYPES},
    [OP_WHILE] = {"Loop", 11, ALL_TYPES},
};

const char *const onnx_paddings[] = {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", NULL};
const char *const onnx_fills[] = {"constant", "reflect", "symmetric", "edge", "wrap", NULL};
const char *const onnx_samplings[] = {"nearest", "linear", "bilinear", NULL};
const char *const onnx_coordinates[] = {"half_pixel", "pytorch_half_pixel",   "align_corners",
                                        "asymmetric", "tf_half_pixel_for_nn", NULL};
const char *const onnx_roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL};
const char *const onnx_directions[] = {"forward", "reverse", "bidirectional", NULL};

// A file starts with its IR version, and goes on with more of ModelProto's fields.
static int probe(Slice bytes) {
  int known = protobuf_probe(onnx_schema, ONNX_MODEL, bytes);
  return known < 2 ? 0 : SURE / 2 + known;
}

const Format onnx_format = {
    .name = "onnx", .extension = "onnx", .probe = probe, .read = onnx_read, .target = onnx_target, .write = onnx_write};
