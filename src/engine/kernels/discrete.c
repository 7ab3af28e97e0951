// Comparisons, logic, choices, and arithmetic on indices and doubles: plain loops, which the compiler makes vectors of.
#include <math.h>

#include "engine/kernels/set.h"

enum { BLOCK = 512 };

typedef struct {
  void *restrict y;
  const void *at[MAX_POINTWISE_OPERANDS];
  int64_t count;
} Run;

// In an expression, `a` and `b` are the operands.
#define MAP(Result, Operand, expression)                                                                               \
  for (int64_t i = 0; i < run.count; i++) {                                                                            \
    const Operand a = ((const Operand *)run.at[0])[i];                                                                 \
    const Operand b __attribute__((unused)) = ((const Operand *)run.at[1])[i];                                         \
    ((Result *)run.y)[i] = (Result)(expression);                                                                       \
  }                                                                                                                    \
  break

// clang-format off
#define COMPARISONS(Operand) \
  case OP_EQUAL: MAP(uint8_t, Operand, a == b); \
  case OP_NOT_EQUAL: MAP(uint8_t, Operand, a != b); \
  case OP_LESS: MAP(uint8_t, Operand, a < b); \
  case OP_LESS_EQUAL: MAP(uint8_t, Operand, a <= b)

#define ARITHMETIC(Operand, Wrapping) \
  case OP_ADD: MAP(Wrapping, Wrapping, a + b); \
  case OP_SUB: MAP(Wrapping, Wrapping, a - b); \
  case OP_MUL: MAP(Wrapping, Wrapping, (a * b)); \
  case OP_BIT_AND: MAP(Wrapping, Wrapping, (a & b)); \
  case OP_BIT_OR: MAP(Wrapping, Wrapping, a | b); \
  case OP_BIT_XOR: MAP(Wrapping, Wrapping, a ^ b); \
  case OP_MIN: MAP(Operand, Operand, a < b ? a : b); \
  case OP_MAX: MAP(Operand, Operand, a > b ? a : b)
// clang-format on

static void on_floats(Op op, DType result, Run run) {
  switch (op == OP_CAST && result == DTYPE_BOOL ? OP_NOT : op) {
    COMPARISONS(float);
  case OP_POW: MAP(float, float, powf(a, b));
  case OP_NOT: MAP(uint8_t, float, a != 0);
  default:
    if (result == DTYPE_FLOAT64) {
      MAP(double, float, a);
    }
    if (result == DTYPE_INT32) {
      MAP(int32_t, float, a >= 0x1p31F ? INT32_MAX : a < -0x1p31F ? INT32_MIN : isnan(a) ? 0 : (int32_t)a);
    }
    MAP(int64_t, float, USUALLY(fabsf(a) < 0x1p63F) ? (int64_t)a : isnan(a) ? 0 : a < 0 ? INT64_MIN : INT64_MAX);
  }
}

static void on_doubles(Op op, Run run) {
  switch (op) {
    COMPARISONS(double);
  case OP_ADD: MAP(double, double, a + b);
  case OP_SUB: MAP(double, double, a - b);
  case OP_MUL: MAP(double, double, (a * b));
  case OP_DIV: MAP(double, double, a / b);
  default: MAP(float, double, a);
  }
}

static void widen_bytes(bool is_signed, DType result, Run run) {
  const int flip = is_signed ? 0x80 : 0;
  switch (result) {
  case DTYPE_INT16: MAP(int16_t, uint8_t, (a ^ flip) - flip);
  case DTYPE_INT32: MAP(int32_t, uint8_t, (a ^ flip) - flip);
  default: MAP(int64_t, uint8_t, (a ^ flip) - flip);
  }
}

static void on_int32(Op op, DType result, Run run) {
  switch (op == OP_CAST && result == DTYPE_BOOL ? OP_NOT : op) {
    COMPARISONS(int32_t);
    ARITHMETIC(int32_t, uint32_t);
  case OP_DIV:
    MAP(uint32_t, int32_t, b == -1 ? -(uint32_t)a : (uint32_t)(int32_t)((double)(b ? a : 0) / (b == -1 || !b ? 1 : b)));
  case OP_NOT: MAP(uint8_t, int32_t, a != 0);
  default: MAP(int64_t, int32_t, a);
  }
}

static void on_int64(Op op, DType result, Run run) {
  switch (op == OP_CAST && result == DTYPE_BOOL ? OP_NOT : op) {
    COMPARISONS(int64_t);
    ARITHMETIC(int64_t, uint64_t);
  case OP_DIV: MAP(uint64_t, int64_t, b == -1 ? -(uint64_t)a : (uint64_t)(b ? a / b : 0));
  case OP_NOT: MAP(uint8_t, int64_t, a != 0);
  default:
    if (result == DTYPE_INT32) {
      MAP(uint32_t, int64_t, a);
    }
    MAP(float, int64_t, (double)a);
  }
}

static void on_booleans(Op op, DType result, Run run) {
  switch (op) {
  case OP_AND: MAP(uint8_t, uint8_t, (a != 0) & (b != 0));
  case OP_OR: MAP(uint8_t, uint8_t, (a | b) != 0);
  case OP_NOT: MAP(uint8_t, uint8_t, a == 0);
  case OP_EQUAL: MAP(uint8_t, uint8_t, (a != 0) == (b != 0));
  case OP_NOT_EQUAL: MAP(uint8_t, uint8_t, (a != 0) != (b != 0));
  default:
    if (result == DTYPE_INT32) {
      MAP(int32_t, uint8_t, a != 0);
    }
    MAP(int64_t, uint8_t, a != 0);
  }
}

#define CHOOSE(Element)                                                                                                \
  for (int64_t i = 0; i < run.count; i++) {                                                                            \
    const Element if_true = ((const Element *)run.at[1])[i];                                                           \
    const Element if_false = ((const Element *)run.at[2])[i];                                                          \
    ((Element *)run.y)[i] = ((const uint8_t *)run.at[0])[i] ? if_true : if_false;                                      \
  }                                                                                                                    \
  break

static void choose_elements(int size, Run run) {
  switch (size) {
  case 1: CHOOSE(uint8_t);
  case 4: CHOOSE(uint32_t);
  default: CHOOSE(uint64_t);
  }
}

static void compute(const Pointwise *function, Run run) {
  Op op = function->op;
  DType result = function->result.dtype;
  if (op == OP_GREATER || op == OP_GREATER_EQUAL) {
    op = op == OP_GREATER ? OP_LESS : OP_LESS_EQUAL;
    run = (Run){run.y, {run.at[1], run.at[0]}, run.count};
  }
  if (!run.at[1]) run.at[1] = run.at[0];
  switch (function->operands[0].dtype) {
  case DTYPE_FLOAT32: on_floats(op, result, run); break;
  case DTYPE_FLOAT64: on_doubles(op, run); break;
  case DTYPE_INT8:
  case DTYPE_UINT8: widen_bytes(function->operands[0].dtype == DTYPE_INT8, result, run); break;
  case DTYPE_INT32: on_int32(op, result, run); break;
  case DTYPE_INT64: on_int64(op, result, run); break;
  default: op == OP_WHERE ? choose_elements(dtype_size(result), run) : on_booleans(op, result, run);
  }
}

INLINE int size_of(DType dtype) {
  if (dtype == DTYPE_INT16) return 2;
  return dtype_in(dtype, BOOLEANS | BYTE_INTEGERS) ? 1 : dtype == DTYPE_INT64 || dtype == DTYPE_FLOAT64 ? 8 : 4;
}

static void fill_copies(uint64_t *copies, const void *element, int size, int64_t count) {
  uint64_t word = 0;
  if (size == 8) {
    memcpy(&word, element, sizeof word);
  } else {
    uint32_t half = *(const uint8_t *)element * 0x01010101U;
    if (size == 4) memcpy(&half, element, sizeof half);
    word = half * 0x100000001U;
  }
  typedef uint64_t Words __attribute__((vector_size(sizeof(Vector))));
  for (int64_t at = 0; at < count * size; at += sizeof(Vector)) store((char *)copies + at, (Vector)(word + (Words){0}));
}

// A single operand becomes a block of its copies, so that each operator needs only one loop.
void KERNEL(discrete)(const Pointwise *function, void *y, const void *const *operands, int64_t count) {
  _Alignas(Vector) uint64_t copies[MAX_POINTWISE_OPERANDS][BLOCK];
  for (int64_t done = 0; done < count; done += BLOCK) {
    Run run = {(char *)y + done * size_of(function->result.dtype), .count = min64(BLOCK, count - done)};
    for (int i = 0; i < MAX_POINTWISE_OPERANDS && function->operands[i].dtype; i++) {
      int size = size_of(function->operands[i].dtype);
      if (function->is_single[i] && done == 0) fill_copies(copies[i], operands[i], size, run.count);
      run.at[i] = function->is_single[i] ? (const void *)copies[i] : (const char *)operands[i] + done * size;
    }
    compute(function, run);
  }
}

// ---- Products

enum { TERMS = 4, BLOCK_DEPTH = 16 * TERMS };

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define ADD_MULTIPLES(Number)                                                                                          \
  INLINE void add_multiples_##Number(int terms, Number *restrict y, const Number *a, const Number *b,                  \
                                     int64_t columns) {                                                                \
    for (int64_t j = 0; j < columns; j++) {                                                                            \
      Number sum = y[j];                                                                                               \
      UNROLL for (int k = 0; k < terms; k++) sum += a[k] * b[k * columns + j];                                         \
      y[j] = sum;                                                                                                      \
    }                                                                                                                  \
  }
// NOLINTEND(bugprone-macro-parentheses)

ADD_MULTIPLES(double)
ADD_MULTIPLES(uint32_t)
ADD_MULTIPLES(uint64_t)

// Adds to a row of the result some rows of `b`, each times its element of `a`.
INLINE void add_multiples(int terms, const WideProduct *product, int64_t row, int64_t step) {
  const int size = size_of(product->dtype);
  void *y = (char *)product->y + row * product->columns * size;
  const void *a = (const char *)product->a + (row * product->depth + step) * size;
  const void *b = (const char *)product->b + step * product->columns * size;
  switch (product->dtype) {
  case DTYPE_FLOAT64: add_multiples_double(terms, y, a, b, product->columns); break;
  case DTYPE_INT32: add_multiples_uint32_t(terms, y, a, b, product->columns); break;
  default: add_multiples_uint64_t(terms, y, a, b, product->columns);
  }
}

typedef double Doubles __attribute__((vector_size(sizeof(Vector))));
enum { TILE_ROWS = 8, TILE_COLUMNS = sizeof(Doubles) / sizeof(double), STRIP_DEPTH = 128 };

// Adds what a strip of `b` gives to whole tiles of rows. The strip is copied, since its rows may share a cache set.
static void add_double_strip(const WideProduct *product, int64_t rows, int64_t first, int64_t column) {
  const int64_t depth = min64(STRIP_DEPTH, product->depth - first);
  const int64_t lanes = 2 * min64(TILE_COLUMNS, product->columns - column);
  Doubles strip[STRIP_DEPTH];
  for (int64_t step = 0; step < depth; step++)
    strip[step] = (Doubles)load_part((const double *)product->b + (first + step) * product->columns + column, lanes);
  for (int64_t row = 0; row < rows; row += TILE_ROWS) {
    const double *a = (const double *)product->a + row * product->depth + first;
    double *y = (double *)product->y + row * product->columns + column;
    Doubles sums[TILE_ROWS];
    UNROLL for (int i = 0; i < TILE_ROWS; i++) sums[i] = (Doubles)load_part(y + i * product->columns, lanes);
    for (int64_t step = 0; step < depth; step++) {
      UNROLL for (int i = 0; i < TILE_ROWS; i++) sums[i] += a[i * product->depth + step] * strip[step];
    }
    UNROLL for (int i = 0; i < TILE_ROWS; i++) store_part(y + i * product->columns, (Vector)sums[i], lanes);
  }
}

void KERNEL(wide_product)(const WideProduct *shared, int64_t rows) {
  const WideProduct product = *shared; // no store can alias it
  const int64_t tiled_rows = product.dtype == DTYPE_FLOAT64 ? rows - rows % TILE_ROWS : 0;
  memset(product.y, 0, (size_t)(rows * product.columns * size_of(product.dtype)));
  for (int64_t first = 0; tiled_rows && first < product.depth; first += STRIP_DEPTH) {
    for (int64_t column = 0; column < product.columns; column += TILE_COLUMNS)
      add_double_strip(&product, tiled_rows, first, column);
  }
  for (int64_t first = 0; first < product.depth; first += BLOCK_DEPTH) {
    const int64_t end = min64(first + BLOCK_DEPTH, product.depth);
    for (int64_t row = tiled_rows; row < rows; row++) {
      int64_t step = first;
      for (; step + TERMS <= end; step += TERMS) add_multiples(TERMS, &product, row, step);
      for (; step < end; step++) add_multiples(1, &product, row, step);
    }
  }
}
