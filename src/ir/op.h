// The names of the IR's operators. Each is defined, with its operands and edge cases, by a row in src/ops/.
#pragma once

// clang-format off
#define OPERATORS(X) \
  /* pointwise.c */ \
  X(ABS) X(NEG) X(SIGN) X(FLOOR) X(CEIL) X(ROUND) X(SQRT) X(RSQRT) X(EXP) X(LOG) X(SIN) X(COS) X(TANH) X(SIGMOID) \
  X(ERF) X(NOT) X(CLIP) \
  X(ADD) X(SUB) X(MUL) X(DIV) X(FLOOR_DIV) X(FLOOR_MOD) X(TRUNC_MOD) X(POW) X(MIN) X(MAX) X(SQUARED_DIFFERENCE) \
  X(EQUAL) X(NOT_EQUAL) X(LESS) X(LESS_EQUAL) X(GREATER) X(GREATER_EQUAL) X(AND) X(OR) X(WHERE) \
  /* trigonometry.c, bits.c */ \
  X(TAN) X(ASIN) X(ACOS) X(ATAN) X(ATAN2) X(SINH) X(COSH) X(ASINH) X(ACOSH) X(ATANH) \
  X(BIT_AND) X(BIT_OR) X(BIT_XOR) X(SHIFT_RIGHT) \
  /* determinant.c, distinct.c, fingerprint.c, forest.c, fourier.c, random.c, suppression.c */ \
  X(DET) X(DENSE_RANK) X(FINGERPRINT) X(FOREST) X(DFT) X(RANDOM) X(SUPPRESS) \
  /* activations.c */ \
  X(LEAKY_RELU) X(PRELU) X(ELU) X(SOFTPLUS) X(HARD_SIGMOID) X(HARD_SWISH) X(SILU) X(GELU) X(GELU_TANH) \
  /* blocks.c, conversions.c, reinterpret.c */ \
  X(CAST) X(BIT_CAST) X(QUANTIZE) X(DEQUANTIZE) X(RETYPE) X(DEQUANTIZE_BLOCKS) X(REINTERPRET) \
  /* fake_quantize.c */ \
  X(FAKE_QUANTIZE) \
  /* shapes.c */ \
  X(SHAPE) X(RESHAPE) X(SQUEEZE) X(UNSQUEEZE) X(RANGE) \
  /* movement.c, padding.c */ \
  X(TRANSPOSE) X(CONCAT) X(SPLIT) X(SLICE) X(PAD) X(EXPAND) X(TILE) X(DEPTH_TO_SPACE) X(SPACE_TO_DEPTH) \
  /* indexing.c */ \
  X(GATHER) X(GATHER_ELEMENTS) X(GATHER_ND) X(SCATTER_ND) X(SCATTER_REDUCE) X(NON_ZERO) \
  /* reductions.c, ranking.c */ \
  X(REDUCE_SUM) X(REDUCE_MEAN) X(REDUCE_PROD) X(REDUCE_MIN) X(REDUCE_MAX) X(ARG_MIN) X(ARG_MAX) X(CUMSUM) \
  X(CUMPROD) X(TOP_K) \
  /* normalization.c */ \
  X(SOFTMAX) X(LOG_SOFTMAX) X(NORMALIZE) X(LRN) \
  /* matmul.c, windows.c, resize.c, recurrent.c */ \
  X(MATMUL) X(CONV) X(CONV_TRANSPOSE) X(MAX_POOL) X(AVERAGE_POOL) X(RESIZE) X(LSTM) X(GRU) X(RNN) \
  /* containers.c, strings.c */ \
  X(BOX) X(UNBOX) X(JOIN) X(STRING_EQUAL) X(STRING_CONCAT) X(STRING_CASE) X(STRING_MATCH) X(STRING_SPLIT) \
  /* wav.c */ \
  X(DECODE_WAV) \
  /* control.c */ \
  X(IF) X(WHILE) X(COMPOSITE) X(OPAQUE)
// clang-format on

typedef enum {
  OP_NONE,
#define X(name) OP_##name,
  OPERATORS(X)
#undef X
      OP_COUNT,
} Op;
