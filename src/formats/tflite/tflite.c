#include "formats/tflite/tflite.h"

#include <math.h>

#include "ops/recurrent.h"
#include "wire/schema_rows.h"

const SchemaRow tflite_schema[] = {
#include "tflite.def"
};

const size_t tflite_schema_size = sizeof tflite_schema;

enum {
  REAL = DTYPE_BIT(DTYPE_FLOAT32),
  NARROW = REAL | DTYPE_BIT(DTYPE_INT32),
  WIDE = REAL | INDEX_TYPES,
  PADDABLE = WIDE | BYTE_INTEGERS,
  SHORT_INTEGERS = INTEGERS & ~(DTYPE_BIT(DTYPE_INT64) | DTYPE_BIT(DTYPE_UINT64)),
  MOVABLE = PADDABLE | BOOLEANS,
  COMPLEX = DTYPE_BIT(DTYPE_COMPLEX64) | DTYPE_BIT(DTYPE_COMPLEX128),
  ANY_ELEMENT = PLAIN_TYPES | COMPLEX | STRINGS,
};

#define ROW(name, operand_types, ...)                                                                                  \
  { .builtin = BUILTIN(name), .types = (operand_types), __VA_ARGS__ }
#define PLAIN(name, operand_types, ...) ROW(name, operand_types, .is_plain = true, __VA_ARGS__)
#define OPTIONS(name) .options = TFL_##name##_OPTIONS
#define CODES .takes_codes = true

const TfliteCounterpart tflite_counterparts[OP_COUNT] = {
    [OP_ABS] = PLAIN(ABS, NARROW, ),
    [OP_NEG] = PLAIN(NEG, WIDE, ),
    [OP_SIGN] = PLAIN(SIGN, NARROW, ),
    [OP_FLOOR] = PLAIN(FLOOR, REAL, ),
    [OP_CEIL] = PLAIN(CEIL, REAL, ),
    [OP_ROUND] = PLAIN(ROUND, REAL, ),
    [OP_SQRT] = PLAIN(SQRT, REAL, ),
    [OP_RSQRT] = PLAIN(RSQRT, REAL, ),
    [OP_EXP] = PLAIN(EXP, REAL, ),
    [OP_LOG] = PLAIN(LOG, REAL, ),
    [OP_SIN] = PLAIN(SIN, REAL, ),
    [OP_COS] = PLAIN(COS, REAL, ),
    [OP_TANH] = PLAIN(TANH, REAL, CODES),
    [OP_SIGMOID] = PLAIN(LOGISTIC, REAL, CODES),
    [OP_HARD_SWISH] = PLAIN(HARD_SWISH, REAL, CODES),
    [OP_NOT] = PLAIN(LOGICAL_NOT, BOOLEANS, ),
    [OP_ADD] = PLAIN(ADD, WIDE, OPTIONS(ADD), .max_rank = 6, CODES),
    [OP_SUB] = PLAIN(SUB, WIDE, OPTIONS(SUB), .max_rank = 5, CODES),
    [OP_MUL] = PLAIN(MUL, WIDE, OPTIONS(MUL), .max_rank = 6, CODES),
    [OP_DIV] = PLAIN(DIV, NARROW, OPTIONS(DIV), .max_rank = 5),
    [OP_FLOOR_DIV] = PLAIN(FLOOR_DIV, NARROW, .max_rank = 4),
    [OP_FLOOR_MOD] = PLAIN(FLOOR_MOD, WIDE, .max_rank = 4),
    [OP_POW] = PLAIN(POW, NARROW, .max_rank = 4),
    [OP_MIN] = PLAIN(MINIMUM, WIDE, .max_rank = 5, CODES),
    [OP_MAX] = PLAIN(MAXIMUM, WIDE, .max_rank = 5, CODES),
    [OP_SQUARED_DIFFERENCE] = PLAIN(SQUARED_DIFFERENCE, NARROW, .max_rank = 4),
    [OP_ATAN2] = PLAIN(ATAN2, REAL, ),
    [OP_BIT_XOR] = PLAIN(BITWISE_XOR, SHORT_INTEGERS, .max_rank = 4),
    [OP_SHIFT_RIGHT] = ROW(RIGHT_SHIFT, SHORT_INTEGERS, .max_rank = 4),
    [OP_RANDOM] = ROW(RANDOM_UNIFORM, REAL, OPTIONS(RANDOM)),
    [OP_SUPPRESS] = PLAIN(NON_MAX_SUPPRESSION_V4, REAL, ),
    [OP_PRELU] = PLAIN(PRELU, REAL, .max_rank = 4, CODES),
    [OP_EQUAL] = PLAIN(EQUAL, WIDE | BOOLEANS, .max_rank = 4),
    [OP_NOT_EQUAL] = PLAIN(NOT_EQUAL, WIDE | BOOLEANS, .max_rank = 4),
    [OP_LESS] = PLAIN(LESS, WIDE, .max_rank = 4),
    [OP_LESS_EQUAL] = PLAIN(LESS_EQUAL, WIDE, .max_rank = 4),
    [OP_GREATER] = PLAIN(GREATER, WIDE, .max_rank = 4),
    [OP_GREATER_EQUAL] = PLAIN(GREATER_EQUAL, WIDE, .max_rank = 4),
    [OP_AND] = PLAIN(LOGICAL_AND, BOOLEANS, .max_rank = 4),
    [OP_OR] = PLAIN(LOGICAL_OR, BOOLEANS, .max_rank = 4),
    [OP_WHERE] = PLAIN(SELECT_V2, MOVABLE, .max_rank = 5),
    [OP_TILE] = PLAIN(TILE, MOVABLE | STRINGS, ),
    [OP_RANGE] = PLAIN(RANGE, WIDE, ),
    [OP_GATHER_ND] = PLAIN(GATHER_ND, MOVABLE | STRINGS, ),
    [OP_CLIP] = ROW(RELU, REAL, CODES),
    [OP_LEAKY_RELU] = ROW(LEAKY_RELU, REAL, OPTIONS(LEAKY_RELU), CODES),
    [OP_ELU] = ROW(ELU, REAL, ),
    [OP_GELU] = ROW(GELU, REAL, OPTIONS(GELU), CODES),
    [OP_GELU_TANH] = ROW(GELU, REAL, OPTIONS(GELU), CODES),
    [OP_CAST] = ROW(CAST, PLAIN_TYPES & ~DTYPE_BIT(DTYPE_UINT64), ),
    [OP_BIT_CAST] = ROW(BITCAST, PLAIN_TYPES, ),
    [OP_REINTERPRET] = ROW(BITCAST, PLAIN_TYPES, ),
    [OP_STRING_EQUAL] = ROW(EQUAL, STRINGS, .max_rank = 4),
    [OP_QUANTIZE] = ROW(QUANTIZE, REAL, ),
    [OP_DEQUANTIZE] = ROW(DEQUANTIZE, INTEGERS, ),
    [OP_RETYPE] = ROW(RESHAPE, INTEGERS, ),
    [OP_SHAPE] = ROW(SHAPE, ANY_ELEMENT, OPTIONS(SHAPE)),
    [OP_RESHAPE] = ROW(RESHAPE, ANY_ELEMENT, ),
    [OP_SQUEEZE] = ROW(SQUEEZE, ANY_ELEMENT, OPTIONS(SQUEEZE)),
    [OP_UNSQUEEZE] = ROW(EXPAND_DIMS, ANY_ELEMENT, ),
    [OP_TRANSPOSE] = ROW(TRANSPOSE, MOVABLE | DTYPE_BIT(DTYPE_INT16), .max_rank = 6),
    [OP_CONCAT] = ROW(CONCATENATION, MOVABLE, OPTIONS(CONCATENATION)),
    [OP_SPLIT] = ROW(SPLIT_V, PADDABLE, OPTIONS(SPLIT_V)),
    [OP_SLICE] = ROW(STRIDED_SLICE, MOVABLE | STRINGS, OPTIONS(STRIDED_SLICE), .max_rank = 5),
    [OP_PAD] = ROW(PAD, PADDABLE, .max_rank = 5),
    [OP_EXPAND] = ROW(BROADCAST_TO, MOVABLE, ),
    [OP_DEPTH_TO_SPACE] = ROW(DEPTH_TO_SPACE, PADDABLE, OPTIONS(DEPTH_TO_SPACE)),
    [OP_SPACE_TO_DEPTH] = ROW(SPACE_TO_DEPTH, PADDABLE, OPTIONS(SPACE_TO_DEPTH)),
    [OP_GATHER] = ROW(GATHER, MOVABLE | STRINGS, OPTIONS(GATHER)),
    [OP_SCATTER_ND] = ROW(DYNAMIC_UPDATE_SLICE, WIDE, ),
    [OP_SCATTER_REDUCE] = ROW(UNSORTED_SEGMENT_SUM, NARROW, ),
    [OP_NON_ZERO] = ROW(WHERE, BOOLEANS, ),
    [OP_REDUCE_SUM] = ROW(SUM, WIDE, OPTIONS(REDUCER), CODES),
    [OP_REDUCE_MEAN] = ROW(MEAN, WIDE, OPTIONS(REDUCER), CODES),
    [OP_REDUCE_PROD] = ROW(REDUCE_PROD, WIDE, OPTIONS(REDUCER)),
    [OP_REDUCE_MIN] = ROW(REDUCE_MIN, WIDE | BOOLEANS, OPTIONS(REDUCER), CODES),
    [OP_REDUCE_MAX] = ROW(REDUCE_MAX, WIDE | BOOLEANS, OPTIONS(REDUCER), CODES),
    [OP_ARG_MIN] = ROW(ARG_MIN, NARROW, OPTIONS(ARG_MIN), CODES),
    [OP_ARG_MAX] = ROW(ARG_MAX, NARROW, OPTIONS(ARG_MAX), CODES),
    [OP_CUMSUM] = ROW(CUMSUM, WIDE, OPTIONS(CUMSUM)),
    [OP_TOP_K] = ROW(TOPK_V2, WIDE, ),
    [OP_SOFTMAX] = ROW(SOFTMAX, REAL, OPTIONS(SOFTMAX), CODES),
    [OP_LOG_SOFTMAX] = ROW(LOG_SOFTMAX, REAL, ),
    [OP_LRN] = ROW(LOCAL_RESPONSE_NORMALIZATION, REAL, OPTIONS(LOCAL_RESPONSE_NORMALIZATION)),
    [OP_MATMUL] = ROW(BATCH_MATMUL, REAL, OPTIONS(BATCH_MAT_MUL), .max_rank = 5, CODES),
    [OP_CONV] = ROW(CONV_2D, REAL, OPTIONS(CONV_2D), CODES),
    [OP_CONV_TRANSPOSE] = ROW(TRANSPOSE_CONV, REAL, OPTIONS(TRANSPOSE_CONV), CODES),
    [OP_MAX_POOL] = ROW(MAX_POOL_2D, REAL, OPTIONS(POOL_2D), CODES),
    [OP_AVERAGE_POOL] = ROW(AVERAGE_POOL_2D, REAL, OPTIONS(POOL_2D), CODES),
    [OP_RESIZE] = ROW(RESIZE_BILINEAR, REAL, OPTIONS(RESIZE_BILINEAR), CODES),
    [OP_LSTM] = ROW(UNIDIRECTIONAL_SEQUENCE_LSTM, REAL, OPTIONS(UNIDIRECTIONAL_SEQUENCE_LSTM)),
    [OP_IF] = ROW(IF, ANY_ELEMENT, OPTIONS(IF)),
    [OP_WHILE] = ROW(WHILE, ANY_ELEMENT, OPTIONS(WHILE)),
};

int options_field(int options, const char *name) {
  for (int field = options + 1; field <= options + tflite_schema[options].number; field++) {
    if (text_equals(tflite_schema[field].name, name)) return field;
  }
  return 0;
}

const WindowOptions window_options[MAX_SPATIAL_RANK] = {
    {"stride_d", "dilation_d_factor", "filter_depth"},
    {"stride_h", "dilation_h_factor", "filter_height"},
    {"stride_w", "dilation_w_factor", "filter_width"},
};

const NamedClip named_clips[NAMED_CLIP_COUNT] = {
    {0, INFINITY, BUILTIN(RELU), ACTIVATION(RELU)},
    {0, 6, BUILTIN(RELU6), ACTIVATION(RELU6)},
    {-1, 1, BUILTIN(RELU_N1_TO_1), ACTIVATION(RELU_N1_TO_1)},
    {0, 1, BUILTIN(RELU_0_TO_1), ACTIVATION(NONE)},
};

const NamedClip *find_named_clip(const Attributes *attributes) {
  for (const NamedClip *named = named_clips; named < named_clips + NAMED_CLIP_COUNT; named++) {
    if (named->low == attributes->low && named->high == attributes->high) return named;
  }
  return NULL;
}

const int segment_builtins[COMBINER_COUNT] = {BUILTIN(UNSORTED_SEGMENT_SUM), BUILTIN(UNSORTED_SEGMENT_PROD),
                                              BUILTIN(UNSORTED_SEGMENT_MIN), BUILTIN(UNSORTED_SEGMENT_MAX)};

const int lstm_gate_order[4] = {LSTM_INPUT, LSTM_FORGET, LSTM_CELL, LSTM_OUTPUT};
