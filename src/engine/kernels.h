// The tuned kernels. They are written once, in kernels/, over the layer in simd/, and compiled for each instruction
// set. None of them fails or allocates, and none touches memory outside its operands unless that is stated here.
#pragma once

#include <stddef.h>

#include "ir/op.h"
#include "ir/type.h"

// ---- Layers

// What becomes of a layer's sums, in the order of the fields. The arrays have an element for each channel.
typedef struct {
  const int32_t *offsets; // of integer sums only, as are the factors, which make them floats
  const float *factors;
  const float *bias;     // may be NULL for float sums; the next two may be for any
  const float *residual; // laid out as y
  const float *slopes;   // for what is below zero
  bool has_hard_swish;
  float low, high;
  bool rounds; // integer kernels only: y is bytes, the nearest whole numbers plus the zero point
  int32_t zero_point;
  void *y;
} Tail;

// How a product's weights lie, which is also how many elements of depth the kernel takes at a time.
typedef enum {
  SINGLES = 1, // in panels, one after another, each [depth][its width rounded up to whole vectors]
  PAIRS = 2,   // likewise, with two floats of depth side by side: a narrow panel then fills its vectors
  QUADS = 4,   // likewise, with four signed bytes
  LINES,       // [columns][depth], at any address: for so few rows or columns that vectors run along the depth
} Packing;

enum { CODE_OVERREAD = 2 * (QUADS - 1) }; // bytes past a run whose length is not a multiple of QUADS

// y = tail(a * weights). A row of `a` is several runs of elements, so that a convolution is a product without a copy of
// its windows. Row r starts at (r / line_rows) * line_stride + row_starts[r % line_rows].
typedef struct {
  const void *a;
  const int64_t *row_starts, *run_starts;
  int64_t line_rows, line_stride;
  int64_t run_count, run_length;
  bool has_one_row; // in the whole product, whose sums may then go in another order

  const void *weights;
  Packing packing;
  int64_t depth; // of the weights, where each run is filled up with zeros to whole pairs or quads
  int64_t columns, panel_width;

  uint32_t flips;                // turn four codes of `a` into the kind that the processor multiplies
  const void *weight_zero_point; // [depth], as wide as the elements of `a`, with zeros past each run; NULL for zeros

  int64_t y_stride;
  Tail tail;
} Gemm;

// One row times weights that stay in fewer bits. A weight is (code - zero point) * scale.
// Halves and bytes are [columns][depth], at any address, with a scale for each column. Nibbles are in panels of
// [depth / 8][NIBBLE_VECTORS * lanes] words, and their scales and zero points in panels of [depth / block][the same].
typedef struct {
  const float *a;
  const void *codes;
  DType dtype;
  int64_t depth, block;              // both are multiples of NIBBLES and of the lanes
  const float *scales, *zero_points; // for nibbles, the second may be NULL
  float *scratch;                    // for nibbles: depth + depth / block
  Tail tail;
} CompressedProduct;

enum {
  NIBBLES = 8,        // in a word
  NIBBLE_VECTORS = 4, // in a panel
};

// y = a * b, for plain matrices of float64, int32 or int64.
typedef struct {
  DType dtype;
  int64_t depth, columns;
  const void *a, *b;
  void *y;
} WideProduct;

typedef struct {
  int64_t size, count; // of the input, and of the result
  int64_t kernel, stride, dilation, before, after;
} WindowAxis;

// A depthwise convolution or a pooling, over two spatial axes with the channels last.
typedef struct {
  Op op;
  const float *x, *weights; // the weights are [height][width][channels]
  int64_t channels;
  WindowAxis rows, columns;
  bool counts_padding;
  Tail tail;
} Window;

enum { WINDOW_PIXELS = 8 }; // in a tile

// A depthwise convolution on bytes. For each row of the result, the input's rows are first woven four at a time into
// `quads`, so that one multiplication takes four taps. Where channels are few, several pixels count as one.
typedef struct {
  const uint8_t *x, *blank_row; // the second holds the zero point
  int64_t channels;
  WindowAxis rows, columns;
  uint32_t flips;

  int32_t *quads;      // [rows.kernel / 4, rounded up][quad_stride]
  int64_t quad_stride; // a padded row, and a tile more
  int64_t merged_pixels;
  int64_t tap_count;
  const int64_t *tap_starts; // in `quads`
  const int32_t *weights;    // [taps][merged_pixels * channels, rounded up to whole vectors]
  Tail tail;
} CodeWindow;

// Winograd's convolution: tiles of the input and the filter are evaluated at a few points, multiplied there, and
// interpolated. Along each axis, `points` inputs give points - kernel + 1 results.
enum { MAX_POINTS = 8 };

typedef struct {
  const float *x; // one image, as is the tail's y
  int64_t channels, filters;
  WindowAxis rows, columns;
  int points[2];        // 1, 4, 6 or 8, down and across
  int64_t tiles_across; // tiles count row by row
  Tail tail;
} Winograd;

// Besides 0 and infinity, the points are these and their negatives. They are chosen for small rounding errors.
static inline float winograd_point(int points, int index) {
  if (points == 6) return index ? 1.5F : 0.625F;
  return index == 0 ? 1 : index == 1 ? 0.5F : 2;
}

// The filter's side: for each axis a matrix of [points][kernel].
typedef struct {
  int points[2], kernel[2];
  float matrices[2][MAX_POINTS][MAX_POINTS];
} FilterTransform;

// ---- Element by element

// An integer stands for (itself - zero_point) * scale.
typedef struct {
  DType dtype;
  float scale;
  int32_t zero_point;
} Coding;

enum { MAX_POINTWISE_OPERANDS = 3 };

typedef struct {
  Op op;
  float alpha, beta;
  float low, high;                        // of a clip, and of any function of two floats
  bool is_single[MAX_POINTWISE_OPERANDS]; // the operand is one element, for every result
  Coding operands[MAX_POINTWISE_OPERANDS], result;
} Pointwise;

// clang-format off
#define FUNCTIONS_OF_ONE(X) \
  X(CLIP) X(SIGMOID) X(TANH) X(GELU) X(GELU_TANH) X(SILU) X(HARD_SWISH) X(HARD_SIGMOID) X(LEAKY_RELU) X(ELU) \
  X(SOFTPLUS) X(EXP) X(LOG) X(ERF) X(SIN) X(COS) X(TAN) X(ATAN) X(SQRT) X(RSQRT) X(NEG) X(ABS) X(SIGN) X(FLOOR) \
  X(CEIL) X(ROUND) X(POW) /* to `alpha` */
#define FUNCTIONS_OF_TWO(X) X(ADD) X(SUB) X(MUL) X(DIV) X(MIN) X(MAX) X(PRELU) X(SQUARED_DIFFERENCE)
// clang-format on

enum { MAX_WHOLE_EXPONENT = 8 };

// ---- Along an axis

// The input is [count][length][inner].
typedef struct {
  Op op; // a softmax, a normalisation, or what a reduction combines by
  int64_t length, inner;
  float factor; // of a reduction's result
  const float *scale, *bias;
  float epsilon;
  bool is_uncentered;
  bool prefers_last; // of equal extremes
} Rows;

// ---- Others

// Two levels of a copy, with strides in bytes.
typedef struct {
  int64_t size, to, from;
} Strided;

typedef struct {
  Strided rows, columns;
  int element_size;
} Plane;

// A pixel is (1 - weight) * row[low] + weight * row[high], with offsets in elements.
typedef struct {
  int32_t low, high;
  float weight;
} Blend;

// One row of a resized image, from the two rows around it.
typedef struct {
  const float *top, *bottom;
  float down;
  float *scratch; // as long as they are
  int64_t input_length, channels, pixels;
  const Blend *blends;
} ResizedRow;

// One step of one sequence. The gates are in the order of ops/recurrent.h.
typedef struct {
  Op op; // LSTM, GRU, or NONE for the first half of a GRU that resets before: `cell` gets the reset hidden state
  int64_t units;
  const float *from_input, *from_hidden;
  float *hidden, *cell; // updated in place
  float cell_clip;
  bool resets_after;
} Cell;

enum { MAX_RADIX = 31 };

typedef struct {
  int64_t length;     // has no prime factor above MAX_RADIX
  const float *roots; // [length][2]: exp(-2 pi i k / length)
  float *scratch;     // 4 * length vectors
} Fourier;

// ---- The table

// Where rows are numbered, they count through the batch.
typedef void GemmKernel(const Gemm *gemm, int64_t panel, int64_t first_row, int64_t end_row);
typedef void CompressedKernel(const CompressedProduct *product, int64_t first_column, int64_t end_column);
typedef void WideKernel(const WideProduct *product, int64_t rows);
typedef void WindowKernel(const Window *window, int64_t first_row, int64_t end_row);
typedef void CodeWindowKernel(const CodeWindow *window, int64_t first_row, int64_t end_row);
// Flips the bits of a panel of `steps` quads by `width` columns, sums each column, and puts it in the set's own order.
typedef void CodePanelKernel(int32_t *panel, int32_t *sums, int64_t steps, int64_t width, uint32_t flips);
// Between the image and `values`, which are [points down][points across][tiles][channels] with `stride` for a point.
typedef void WinogradKernel(const Winograd *winograd, float *values, int64_t stride, int64_t first, int64_t end);
// From [kernel down][kernel across][count] to [points down][points across] with `stride`. The count is whole vectors.
typedef void FilterKernel(const FilterTransform *transform, float *y, int64_t stride, const float *x, int64_t count);
typedef void PointwiseKernel(const Pointwise *pointwise, void *y, const void *const *operands, int64_t count);
typedef void RowsKernel(const Rows *rows, float *y, const float *x, int64_t count);
typedef void CopyKernel(const Plane *plane, char *to, const char *from);
typedef void ResizeKernel(const ResizedRow *row, float *y);
typedef void CellKernel(const Cell *cell);
typedef void FourierKernel(const Fourier *fourier, float *y, const float *x, int64_t count);

#define FLOAT_KERNELS(X)                                                                                               \
  X(GemmKernel, gemm)                                                                                                  \
  X(GemmKernel, dots)                                                                                                  \
  X(CompressedKernel, compressed_dots)                                                                                 \
  X(WideKernel, wide_product)                                                                                          \
  X(WindowKernel, window)                                                                                              \
  X(WinogradKernel, evaluate_tiles)                                                                                    \
  X(WinogradKernel, interpolate_tiles)                                                                                 \
  X(FilterKernel, evaluate_filter)                                                                                     \
  X(PointwiseKernel, unary)                                                                                            \
  X(PointwiseKernel, binary)   /* or with three operands, a * b + c */                                                 \
  X(PointwiseKernel, convert)  /* one coding to another, or with ADD, SUB or MUL of two */                             \
  X(PointwiseKernel, discrete) /* comparisons, logic, choices, and arithmetic and casts on indices */                  \
  X(RowsKernel, softmax)                                                                                               \
  X(RowsKernel, normalize)                                                                                             \
  X(RowsKernel, reduce)                                                                                                \
  X(RowsKernel, find_extremes) /* gives their positions as floats */                                                   \
  X(CopyKernel, copy)                                                                                                  \
  X(ResizeKernel, resize)                                                                                              \
  X(CellKernel, cell)                                                                                                  \
  X(FourierKernel, fourier)

// Some sets differ from another only in these.
#define INTEGER_KERNELS(X)                                                                                             \
  X(GemmKernel, code_gemm)                                                                                             \
  X(CodeWindowKernel, code_window)                                                                                     \
  X(CodePanelKernel, finish_code_panel)

typedef struct {
  const char *name;
  int lanes, panel_vectors, code_panel_vectors;
  bool multiplies_signed_inputs; // else unsigned ones; weights are always signed
  bool multiplies_shorts;        // so the left operand of a product of codes is int16, and is not flipped
#define X(Type, kernel) Type *kernel;
  FLOAT_KERNELS(X)
  INTEGER_KERNELS(X)
#undef X
} Kernels;

// The sets that this processor has, the best first, and then NULL.
const Kernels *available_kernels(int index);
// The set with this name or, for NULL, the best.
const Kernels *choose_kernels(const char *name);
