// The operators and element types that stand for those of the IR, as far as they have kernels for the CPU.
#include "formats/tensorflow/writer.h"

enum {
  SINGLES = DTYPE_BIT(DTYPE_FLOAT32),
  // The kernels that sum half floats do so in half precision, so they are not used.
  WIDE_FLOATS = SINGLES | DTYPE_BIT(DTYPE_FLOAT64),
  SUMMED = WIDE_FLOATS | INDEX_TYPES,
  SIGNED = FLOATS | SIGNED_INTEGERS,
  COMPLEX = DTYPE_BIT(DTYPE_COMPLEX64) | DTYPE_BIT(DTYPE_COMPLEX128),
  // An integer of fewer than 8 bits travels as a byte.
  MOVED = PLAIN_TYPES | SMALL_INTEGERS | COMPLEX | STRINGS,
};

const TfCounterpart tf_counterparts[OP_COUNT] = {
    [OP_ABS] = {"Abs", SIGNED},
    [OP_NEG] = {"Neg", SIGNED},
    [OP_SIGN] = {"Sign", SIGNED},
    [OP_FLOOR] = {"Floor", FLOATS},
    [OP_CEIL] = {"Ceil", FLOATS},
    [OP_ROUND] = {"Round", FLOATS},
    [OP_SQRT] = {"Sqrt", FLOATS},
    [OP_RSQRT] = {"Rsqrt", FLOATS},
    [OP_EXP] = {"Exp", FLOATS},
    [OP_LOG] = {"Log", FLOATS},
    [OP_SIN] = {"Sin", FLOATS},
    [OP_COS] = {"Cos", FLOATS},
    [OP_TANH] = {"Tanh", FLOATS},
    [OP_SIGMOID] = {"Sigmoid", FLOATS},
    [OP_ERF] = {"Erf", FLOATS},
    [OP_NOT] = {"LogicalNot", BOOLEANS},
    [OP_CLIP] = {"Relu", FLOATS},
    [OP_ADD] = {"AddV2", NUMBERS},
    [OP_SUB] = {"Sub", NUMBERS},
    [OP_MUL] = {"Mul", NUMBERS},
    [OP_DIV] = {"RealDiv", NUMBERS},
    [OP_FLOOR_DIV] = {"FloorDiv", NUMBERS},
    [OP_FLOOR_MOD] = {"FloorMod", NUMBERS},
    [OP_TRUNC_MOD] = {"TruncateMod", SUMMED},
    [OP_POW] = {"Pow", SIGNED},
    [OP_MIN] = {"Minimum", NUMBERS},
    [OP_MAX] = {"Maximum", NUMBERS},
    [OP_SQUARED_DIFFERENCE] = {"SquaredDifference", FLOATS | INDEX_TYPES},
    [OP_EQUAL] = {"Equal", PLAIN_TYPES},
    [OP_NOT_EQUAL] = {"NotEqual", PLAIN_TYPES},
    [OP_LESS] = {"Less", NUMBERS},
    [OP_LESS_EQUAL] = {"LessEqual", NUMBERS},
    [OP_GREATER] = {"Greater", NUMBERS},
    [OP_GREATER_EQUAL] = {"GreaterEqual", NUMBERS},
    [OP_AND] = {"LogicalAnd", BOOLEANS},
    [OP_OR] = {"LogicalOr", BOOLEANS},
    [OP_WHERE] = {"SelectV2", MOVED},
    [OP_TAN] = {"Tan", FLOATS},
    [OP_ASIN] = {"Asin", FLOATS},
    [OP_ACOS] = {"Acos", FLOATS},
    [OP_ATAN] = {"Atan", FLOATS},
    [OP_ATAN2] = {"Atan2", FLOATS},
    [OP_SINH] = {"Sinh", FLOATS},
    [OP_COSH] = {"Cosh", FLOATS},
    [OP_ASINH] = {"Asinh", FLOATS},
    [OP_ACOSH] = {"Acosh", FLOATS},
    [OP_ATANH] = {"Atanh", FLOATS},
    [OP_BIT_AND] = {"BitwiseAnd", INTEGERS},
    [OP_BIT_OR] = {"BitwiseOr", INTEGERS},
    [OP_BIT_XOR] = {"BitwiseXor", INTEGERS},
    [OP_SHIFT_RIGHT] = {"RightShift", INTEGERS},
    [OP_DET] = {"MatrixDeterminant", WIDE_FLOATS},
    [OP_RANDOM] = {"RandomUniform", ALL_TYPES},
    [OP_SUPPRESS] = {"NonMaxSuppressionV4", SINGLES},
    [OP_LEAKY_RELU] = {"LeakyRelu", FLOATS},
    [OP_ELU] = {"Elu", FLOATS},
    [OP_SOFTPLUS] = {"Softplus", FLOATS},
    [OP_CAST] = {"Cast", ALL_TYPES},
    [OP_BIT_CAST] = {"Bitcast", NUMBERS | COMPLEX},
    [OP_RETYPE] = {"Identity", MOVED},
    [OP_SHAPE] = {"Shape", MOVED},
    [OP_RESHAPE] = {"Reshape", MOVED},
    [OP_SQUEEZE] = {"Squeeze", MOVED},
    [OP_UNSQUEEZE] = {"ExpandDims", MOVED},
    [OP_RANGE] = {"Range", SUMMED},
    [OP_TRANSPOSE] = {"Transpose", MOVED},
    [OP_CONCAT] = {"ConcatV2", MOVED},
    [OP_SPLIT] = {"SplitV", MOVED},
    [OP_SLICE] = {"StridedSlice", MOVED},
    [OP_PAD] = {"Pad", MOVED},
    [OP_EXPAND] = {"BroadcastTo", MOVED},
    [OP_TILE] = {"Tile", MOVED & ~DTYPE_BIT(DTYPE_UINT16)},
    [OP_DEPTH_TO_SPACE] = {"DepthToSpace", MOVED},
    [OP_SPACE_TO_DEPTH] = {"SpaceToDepth", MOVED},
    [OP_GATHER] = {"GatherV2", MOVED},
    [OP_GATHER_ND] = {"GatherNd", MOVED},
    [OP_SCATTER_ND] = {"TensorScatterUpdate", MOVED},
    [OP_SCATTER_REDUCE] = {"TensorScatterAdd", NUMBERS},
    [OP_NON_ZERO] = {"Where", BOOLEANS},
    [OP_REDUCE_SUM] = {"Sum", WIDE_FLOATS | INTEGERS},
    [OP_REDUCE_MEAN] = {"Mean", SUMMED},
    [OP_REDUCE_PROD] = {"Prod", WIDE_FLOATS | INTEGERS},
    [OP_REDUCE_MIN] = {"Min", PLAIN_TYPES},
    [OP_REDUCE_MAX] = {"Max", PLAIN_TYPES},
    [OP_ARG_MIN] = {"ArgMin", NUMBERS},
    [OP_ARG_MAX] = {"ArgMax", NUMBERS},
    [OP_CUMSUM] = {"Cumsum", WIDE_FLOATS | INTEGERS},
    [OP_CUMPROD] = {"Cumprod", WIDE_FLOATS | INTEGERS},
    [OP_TOP_K] = {"TopKV2", NUMBERS},
    [OP_SOFTMAX] = {"Softmax", WIDE_FLOATS},
    [OP_LOG_SOFTMAX] = {"LogSoftmax", WIDE_FLOATS},
    [OP_LRN] = {"LRN", SINGLES},
    [OP_MATMUL] = {"MatMul", SUMMED},
    [OP_CONV] = {"Conv2D", WIDE_FLOATS},
    [OP_CONV_TRANSPOSE] = {"Conv2DBackpropInput", WIDE_FLOATS},
    [OP_MAX_POOL] = {"MaxPool", WIDE_FLOATS},
    [OP_AVERAGE_POOL] = {"AvgPool", WIDE_FLOATS},
    [OP_RESIZE] = {"ResizeBilinear", SINGLES},
    [OP_STRING_EQUAL] = {"Equal", STRINGS},
    [OP_STRING_CONCAT] = {"Add", STRINGS},
    [OP_STRING_CASE] = {"StringLower", STRINGS},
    [OP_IF] = {"StatelessIf", MOVED},
    [OP_WHILE] = {"StatelessWhile", MOVED},
};

bool tf_writes_operator(const char *name) {
  // clang-format off
  static const char *const besides_counterparts[] = {
      "All", "Any", "AsString", "AssignVariableOp", "AvgPool3D", "BatchMatMulV2", "BiasAdd", "Const", "Conv3D",
      "Conv3DBackpropInputV2", "DepthwiseConv2dNative", "EmptyTensorList", "Fill", "If", "MaxPool3D", "MirrorPad",
      "NoOp", "PadV2", "Placeholder", "PlaceholderWithDefault", "RandomStandardNormal", "ReadVariableOp", "Relu6",
      "ResizeNearestNeighbor", "RestoreV2", "SaveV2", "StringToNumber", "StringUpper", "TensorListLength",
      "TensorListPushBack", "TensorListStack", "TensorScatterMax", "TensorScatterMin", "TruncateDiv",
      "UnsortedSegmentProd", "VarHandleOp", "While"};
  // clang-format on
  for (int i = 0; i < COUNT_OF(besides_counterparts); i++) {
    if (text_equals(name, besides_counterparts[i])) return true;
  }
  for (Op op = 0; op < OP_COUNT; op++) {
    if (tf_counterparts[op].name && text_equals(name, tf_counterparts[op].name)) return true;
  }
  return false;
}

DType tf_carrier_of(DType dtype) {
  if (dtype_in(dtype, SMALL_FLOATS)) return DTYPE_FLOAT32;
  if (!dtype_in(dtype, SMALL_INTEGERS)) return dtype;
  return dtype_lowest(dtype) < 0 ? DTYPE_INT8 : DTYPE_UINT8;
}

Type tf_port_type(const Type *type) {
  Type plain = *type;
  plain.quantization = NULL;
  if (dtype_in(type->dtype, SMALL_INTEGERS)) plain.dtype = tf_carrier_of(type->dtype);
  return plain;
}
