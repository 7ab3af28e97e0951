// The tuned float32 kernels. They are written once, in kernels/, and compiled for each instruction set.
// None of them fails, allocates, or touches memory outside its operands.
#pragma once

#include "ir/loop.h"
#include "ir/op.h"

// A unary function, on its own or as the tail of another kernel. OP_NONE is the identity.
typedef struct {
  Op op;
  float alpha, beta, low, high;
} Activation;

// c = activation(a * weights + bias + residual), for one panel of columns at a time.
// A row of `a` is several runs of elements, so that a convolution is a product without a copy of its windows.
typedef struct {
  const float *a;
  const int64_t *row_starts; // NULL if the rows are `a_stride` apart
  int64_t a_stride;
  const int64_t *run_starts; // from the start of a row
  int64_t run_length, depth; // `depth` is the length of all the runs together

  const float *weights; // packed: panel after panel, each [depth][its width rounded up to whole vectors]
  const float *bias;    // may be NULL
  int64_t columns, panel_width;

  float *c;
  const float *residual; // laid out as c; may be NULL
  int64_t c_stride;
  Activation activation;
} Gemm;

// A depthwise convolution or a pooling, over two spatial axes with the channels last.
typedef struct {
  Op op;
  const float *x, *weights, *bias; // the weights are [height][width][channels]
  float *y;
  int64_t channels;
  struct WindowAxis {
    int64_t size, count, kernel, stride, dilation, before, after;
  } rows, columns;
  bool counts_padding;
  Activation activation;
} Window;

// y = activation(a `op` b). The loop's operands are y, a and b, and its rows have strides of 0 or 1.
typedef struct {
  Op op;
  Loop loop;
  float *y;
  const float *a, *b;
  Activation activation;
} Binary;

// Normalises one row. The scale and the bias may be NULL.
typedef struct {
  const float *scale, *bias;
  float epsilon;
  bool is_uncentered;
} Normalization;

// Four corners of a pixel's neighbourhood, and how far the pixel lies towards the right and the bottom.
typedef struct {
  const float *top_left, *top_right, *bottom_left, *bottom_right;
  float right, down;
} Corners;

enum { GEMM_ROW_MULTIPLE = 24 }; // of every tile height

typedef struct {
  const char *name;
  int lanes, panel_vectors;

  void (*gemm)(const Gemm *gemm, int64_t panel, int64_t first_row, int64_t end_row);
  // Rows count through the batch.
  void (*window)(const Window *window, int64_t first_row, int64_t end_row);
  void (*unary)(const Activation *activation, float *y, const float *x, int64_t count);
  // Elements count through the rows.
  void (*binary)(const Binary *binary, int64_t first, int64_t end);
  void (*softmax)(float *y, const float *x, int64_t count);
  void (*normalize)(const Normalization *normalization, float *y, const float *x, int64_t count);
  // Combines `count` rows of `width` by OP_ADD, OP_MIN or OP_MAX, and scales the result.
  void (*reduce)(Op op, float *y, const float *x, int64_t count, int64_t width, float scale);
  void (*blend)(float *y, const Corners *corners, int64_t count);
  // Of int8 codes, or with `is_unsigned` uint8.
  void (*quantize)(uint8_t *y, const float *x, int64_t count, float scale, int32_t zero_point, bool is_unsigned);
  void (*dequantize)(float *y, const uint8_t *x, int64_t count, float scale, int32_t zero_point, bool is_unsigned);
} Kernels;

#define UNARY_KERNELS(X)                                                                                               \
  X(CLIP)                                                                                                              \
  X(SIGMOID)                                                                                                           \
  X(TANH) X(GELU) X(GELU_TANH) X(SILU) X(HARD_SWISH) X(HARD_SIGMOID) X(LEAKY_RELU) X(EXP) X(SQRT) X(RSQRT) X(NEG) X(ABS)
#define BINARY_KERNELS(X) X(ADD) X(SUB) X(MUL) X(DIV) X(MIN) X(MAX) X(PRELU) X(SQUARED_DIFFERENCE)

bool has_unary_kernel(Op op);
bool has_binary_kernel(Op op);

// The set with this name or, for NULL, the best that the processor has.
const Kernels *choose_kernels(const char *name);
