// What TFLite Micro runs, by its reference kernels.
#include "formats/tflite/profiles/limits.h"

#define TITLE "TFLite Micro"

static Breach check_position(const Site *site) {
  return site_result(site).dtype == DTYPE_INT32
             ? FITS
             : BREACH(LIMIT_OPERATOR, TITLE " gives positions and sizes only as int32");
}

static Breach check_indices(const Site *site) {
  return site_input(site, 1).dtype == DTYPE_INT32 ? FITS : BREACH(LIMIT_OPERATOR, TITLE " gathers only by int32");
}

static Breach check_cast(const Site *site) {
  const unsigned results = REAL | INT8 | INT16 | INT32 | DTYPE_BIT(DTYPE_UINT32);
  DType from = site_input(site, 0).dtype;
  DType to = site_result(site).dtype;
  if (dtype_in(from, results | BOOLEANS) && dtype_in(to, results)) return FITS;
  return BREACH(LIMIT_OPERATOR,
                format_text(site->arena, TITLE " does not cast %s to %s", dtype_name(from), dtype_name(to)));
}

static Breach check_concatenation(const Site *site) {
  enum { MAX_PARTS = 10 };
  return site_input_count(site) <= MAX_PARTS ? FITS : BREACH(LIMIT_OPERATOR, TITLE " joins up to 10 parts");
}

static Breach check_product(const Site *site) {
  bool fits = site_is_hybrid(site) || site_input(site, 0).dtype == site_input(site, 1).dtype;
  return fits ? FITS : BREACH(LIMIT_OPERATOR, TITLE " multiplies only matrices of one type");
}

static Breach check_conversion(const Site *site) {
  Slot input = site_input(site, 0);
  Slot result = site_result(site);
  if (input.scale_count > 1 || result.scale_count > 1)
    return BREACH(LIMIT_OPERATOR, TITLE " converts only with one scale");
  bool has_bytes = input.dtype == DTYPE_UINT8 || result.dtype == DTYPE_UINT8;
  bool fits =
      !has_bytes || site->builtin == BUILTIN(DEQUANTIZE) || input.dtype == DTYPE_INT8 || result.dtype == DTYPE_INT8;
  return fits ? FITS : BREACH(LIMIT_OTHER, TITLE " quantises to uint8 only from int8");
}

static Breach check_any(const Site *site, int release) {
  if (site_is_hybrid(site))
    return BREACH(LIMIT_OPERATOR, "it is hybrid, with float inputs and integer weights, which " TITLE " does not run");
  return FITS;
}

#define KERNEL(builtin, method, ...) [BUILTIN(builtin)] = {__VA_ARGS__, .registration = "Add" #method}

static const Kernel kernels[BUILTIN_COUNT] = {
    KERNEL(ABS, Abs, REAL | INT8 | INT16),
    KERNEL(ADD, Add, REAL | INT8 | INT16 | INT32),
    KERNEL(ADD_N, AddN, REAL | INT8),
    KERNEL(ARG_MAX, ArgMax, REAL | INT8, check_position),
    KERNEL(ARG_MIN, ArgMin, REAL | INT8, check_position),
    KERNEL(ASSIGN_VARIABLE, AssignVariable, ANY_TYPE),
    KERNEL(AVERAGE_POOL_2D, AveragePool2D, REAL | INT8 | INT16),
    KERNEL(BATCH_MATMUL, BatchMatMul, REAL | INT8 | INT16, check_product, .max_rank = 5),
    KERNEL(BATCH_TO_SPACE_ND, BatchToSpaceNd, REAL | INT8),
    KERNEL(BROADCAST_ARGS, BroadcastArgs, INT32 | INT64),
    KERNEL(BROADCAST_TO, BroadcastTo, ANY_TYPE, .max_rank = 5),
    KERNEL(CALL_ONCE, CallOnce, ANY_TYPE),
    KERNEL(CAST, Cast, ANY_TYPE, check_cast),
    KERNEL(CEIL, Ceil, REAL),
    KERNEL(CONCATENATION, Concatenation, REAL | INT8 | INT16 | INT32 | INT64 | BOOLEANS, check_concatenation,
           .has_no_activation = true),
    KERNEL(CONV_2D, Conv2D, REAL | INT8 | INT16),
    KERNEL(COS, Cos, REAL),
    KERNEL(CUMSUM, CumSum, REAL | INT8),
    KERNEL(DEPTH_TO_SPACE, DepthToSpace, REAL | INT8),
    KERNEL(DEPTHWISE_CONV_2D, DepthwiseConv2D, REAL | INT8 | INT16),
    KERNEL(DEQUANTIZE, Dequantize, BYTE_INTEGERS | INT16, check_conversion),
    KERNEL(DIV, Div, REAL | INT8 | INT32, .max_rank = 5),
    KERNEL(DYNAMIC_UPDATE_SLICE, DynamicUpdateSlice, REAL | INT8 | INT16 | INT32),
    KERNEL(ELU, Elu, REAL | INT8),
    KERNEL(EMBEDDING_LOOKUP, EmbeddingLookup, REAL | INT8),
    KERNEL(EQUAL, Equal, REAL | INT8 | INT32 | INT64 | BOOLEANS, .max_rank = 4),
    KERNEL(EXP, Exp, REAL),
    KERNEL(EXPAND_DIMS, ExpandDims, REAL | INT8 | INT16),
    KERNEL(FILL, Fill, REAL | INT8 | INT32),
    KERNEL(FLOOR, Floor, REAL),
    KERNEL(FLOOR_DIV, FloorDiv, REAL, .max_rank = 4),
    KERNEL(FLOOR_MOD, FloorMod, REAL, .max_rank = 4),
    KERNEL(FULLY_CONNECTED, FullyConnected, REAL | INT8 | INT16, check_dense_scales),
    KERNEL(GATHER, Gather, REAL | INT8, check_indices),
    KERNEL(GATHER_ND, GatherNd, REAL | INT8, check_indices),
    KERNEL(GREATER, Greater, REAL | INT8 | INT16 | INT32 | INT64, .max_rank = 4),
    KERNEL(GREATER_EQUAL, GreaterEqual, REAL | INT8 | INT32 | INT64, .max_rank = 4),
    KERNEL(HARD_SWISH, HardSwish, REAL | INT8),
    KERNEL(IF, If, ANY_TYPE),
    KERNEL(L2_NORMALIZATION, L2Normalization, REAL | INT8, .max_rank = 4),
    KERNEL(L2_POOL_2D, L2Pool2D, REAL),
    KERNEL(LEAKY_RELU, LeakyRelu, REAL | INT8 | INT16),
    KERNEL(LESS, Less, REAL | INT8 | INT32 | INT64, .max_rank = 4),
    KERNEL(LESS_EQUAL, LessEqual, REAL | INT8 | INT32 | INT64, .max_rank = 4),
    KERNEL(LOG, Log, REAL),
    KERNEL(LOG_SOFTMAX, LogSoftmax, REAL | INT8),
    KERNEL(LOGICAL_AND, LogicalAnd, BOOLEANS, .max_rank = 4),
    KERNEL(LOGICAL_NOT, LogicalNot, BOOLEANS),
    KERNEL(LOGICAL_OR, LogicalOr, BOOLEANS, .max_rank = 4),
    KERNEL(LOGISTIC, Logistic, REAL | INT8 | INT16),
    KERNEL(MAX_POOL_2D, MaxPool2D, REAL | INT8 | INT16),
    KERNEL(MAXIMUM, Maximum, REAL | INT8 | INT16 | INT32 | INT64, .max_rank = 5),
    KERNEL(MEAN, Mean, REAL | INT8 | INT16, .max_rank = 5),
    KERNEL(MINIMUM, Minimum, REAL | INT8 | INT16 | INT32 | INT64, .max_rank = 5),
    KERNEL(MIRROR_PAD, MirrorPad, REAL | INT8),
    KERNEL(MUL, Mul, REAL | INT8 | INT16 | INT32),
    KERNEL(NEG, Neg, REAL),
    KERNEL(NOT_EQUAL, NotEqual, REAL | INT8 | INT32 | INT64 | BOOLEANS, .max_rank = 4),
    KERNEL(PACK, Pack, REAL | INT8 | INT16 | INT32 | INT64),
    KERNEL(PAD, Pad, REAL | INT8 | INT16 | INT32, .max_rank = 5),
    KERNEL(PADV2, PadV2, REAL | INT8 | INT16 | INT32, .max_rank = 5),
    KERNEL(PRELU, Prelu, REAL | INT8 | INT16, .max_rank = 4),
    KERNEL(QUANTIZE, Quantize, REAL | BYTE_INTEGERS | INT16 | INT32, check_conversion),
    KERNEL(READ_VARIABLE, ReadVariable, ANY_TYPE),
    KERNEL(REDUCE_ALL, ReduceAll, BOOLEANS, .max_rank = 5),
    KERNEL(REDUCE_MAX, ReduceMax, REAL | INT8, .max_rank = 5),
    KERNEL(REDUCE_MIN, ReduceMin, REAL | INT8, .max_rank = 5),
    KERNEL(RELU, Relu, REAL | INT8 | INT16),
    KERNEL(RELU6, Relu6, REAL | INT8 | INT16),
    KERNEL(RESHAPE, Reshape, PLAIN_TYPES, .takes_computed_shape = true),
    KERNEL(RESIZE_BILINEAR, ResizeBilinear, REAL | INT8),
    KERNEL(RESIZE_NEAREST_NEIGHBOR, ResizeNearestNeighbor, REAL | INT8 | INT16),
    KERNEL(REVERSE_V2, ReverseV2, REAL | BYTE_INTEGERS | INT16 | INT32 | INT64 | BOOLEANS),
    KERNEL(ROUND, Round, REAL),
    KERNEL(RSQRT, Rsqrt, REAL | INT8 | INT16),
    KERNEL(SELECT_V2, SelectV2, REAL | INT8 | INT16, .max_rank = 5),
    KERNEL(SHAPE, Shape, ANY_TYPE, check_position),
    KERNEL(SIN, Sin, REAL),
    KERNEL(SLICE, Slice, REAL | INT8 | INT16 | INT32 | BOOLEANS, .max_rank = 5, .takes_computed_shape = true),
    KERNEL(SOFTMAX, Softmax, REAL | INT8 | INT16),
    KERNEL(SPACE_TO_BATCH_ND, SpaceToBatchNd, REAL | INT8),
    KERNEL(SPACE_TO_DEPTH, SpaceToDepth, REAL | INT8),
    KERNEL(SPLIT, Split, REAL | INT8 | INT16 | INT32),
    KERNEL(SPLIT_V, SplitV, REAL | INT8 | INT16 | INT32),
    KERNEL(SQRT, Sqrt, REAL),
    KERNEL(SQUARE, Square, REAL),
    KERNEL(SQUARED_DIFFERENCE, SquaredDifference, REAL | INT8 | INT16 | INT32, .max_rank = 4),
    KERNEL(SQUEEZE, Squeeze, PLAIN_TYPES),
    KERNEL(STRIDED_SLICE, StridedSlice, REAL | INT8 | INT16 | INT32 | BOOLEANS, .max_rank = 4),
    KERNEL(SUB, Sub, REAL | INT8 | INT16 | INT32, .max_rank = 5),
    KERNEL(SUM, Sum, REAL | INT8 | INT16, .max_rank = 5),
    KERNEL(SVDF, Svdf, REAL | INT8),
    KERNEL(TANH, Tanh, REAL | INT8 | INT16),
    KERNEL(TRANSPOSE, Transpose, REAL | INT8 | INT16, .max_rank = 5),
    KERNEL(TRANSPOSE_CONV, TransposeConv, REAL | INT8 | INT16, .takes_computed_shape = true),
    KERNEL(UNIDIRECTIONAL_SEQUENCE_LSTM, UnidirectionalSequenceLSTM, REAL | INT8 | INT16),
    KERNEL(UNPACK, Unpack, REAL | INT8 | INT16 | INT32),
    KERNEL(VAR_HANDLE, VarHandle, ANY_TYPE),
    KERNEL(WHILE, While, ANY_TYPE),
    KERNEL(ZEROS_LIKE, ZerosLike, REAL | INT8 | INT32 | INT64),
};

#define CUSTOM(name, method)                                                                                           \
  {                                                                                                                    \
    name, { ANY_TYPE, .registration = "Add" #method }                                                                  \
  }
#define SIGNAL(method) CUSTOM("Signal" #method, method)

static const CustomKernel customs[] = {
    CUSTOM("CIRCULAR_BUFFER", CircularBuffer),
    CUSTOM("ethos-u", EthosU),
    CUSTOM("TFLite_Detection_PostProcess", DetectionPostprocess),
    CUSTOM("TFLM_DECODE", Decode),
    SIGNAL(Delay),
    SIGNAL(Energy),
    SIGNAL(FftAutoScale),
    SIGNAL(FilterBank),
    SIGNAL(FilterBankLog),
    SIGNAL(FilterBankSpectralSubtraction),
    SIGNAL(FilterBankSquareRoot),
    SIGNAL(Framer),
    SIGNAL(Irfft),
    SIGNAL(OverlapAdd),
    SIGNAL(PCAN),
    SIGNAL(Rfft),
    SIGNAL(Stacker),
    SIGNAL(Window),
    {0},
};

static void survey(const Message *file, const Map *places, Prediction *prediction) {
  prediction->arena_bytes = estimate_arena(prediction->findings.arena, file);
}

const Limits micro_limits = {TITLE, kernels, customs, .max_rank = 6, check_any, survey, .has_little_memory = true};
