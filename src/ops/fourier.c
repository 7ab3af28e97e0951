// The discrete Fourier transform, in O(n log n) for any length.
#include <complex.h>
#include <math.h>

#include "ops/compose.h"

typedef double complex Complex;

typedef struct {
  int64_t length, padded;  // the second is a power of two
  Complex *roots;          // the first half of the padded length's roots of unity
  Complex *chirp, *filter; // only if the length is not a power of two
} Transform;

static Complex turn(int64_t numerator, int64_t denominator) {
  double angle = -2 * M_PI * (double)numerator / (double)denominator;
  return cos(angle) + sin(angle) * I;
}

static void butterflies(const Transform *transform, Complex *x) {
  int64_t size = transform->padded;
  for (int64_t i = 1, mirrored = 0; i < size; i++) {
    int64_t bit = size / 2;
    for (; mirrored & bit; bit /= 2) mirrored ^= bit;
    mirrored |= bit;
    if (i >= mirrored) continue;
    Complex element = x[i];
    x[i] = x[mirrored];
    x[mirrored] = element;
  }
  for (int64_t half = 1, stride = size / 2; half < size; half *= 2, stride /= 2) {
    for (Complex *block = x; block < x + size; block += 2 * half) {
      for (int64_t i = 0; i < half; i++) {
        Complex odd = block[half + i] * transform->roots[i * stride];
        block[half + i] = block[i] - odd;
        block[i] += odd;
      }
    }
  }
}

// A length that is not a power of two becomes a convolution with a chirp (Bluestein's algorithm).
static Transform prepare_transform(Arena *arena, int64_t length) {
  require(length <= INT32_MAX, "the signal is too long");
  bool is_direct = (length & (length - 1)) == 0;
  Transform transform = {length, 1};
  while (transform.padded < (is_direct ? length : 2 * length)) transform.padded *= 2;
  transform.roots = NEW_ARRAY(arena, Complex, transform.padded / 2);
  for (int64_t i = 0; i < transform.padded / 2; i++) transform.roots[i] = turn(i, transform.padded);
  if (is_direct) return transform;
  transform.chirp = NEW_ARRAY(arena, Complex, length);
  transform.filter = NEW_ARRAY(arena, Complex, transform.padded);
  for (int64_t i = 0; i < length; i++) {
    transform.chirp[i] = turn(i * i % (2 * length), 2 * length);
    transform.filter[i] = conj(transform.chirp[i]) / (double)transform.padded;
    if (i) transform.filter[transform.padded - i] = transform.filter[i];
  }
  butterflies(&transform, transform.filter);
  return transform;
}

static void apply_transform(const Transform *transform, Complex *x) {
  if (!transform->chirp) {
    butterflies(transform, x);
    return;
  }
  for (int64_t i = 0; i < transform->padded; i++) x[i] = i < transform->length ? x[i] * transform->chirp[i] : 0;
  butterflies(transform, x);
  for (int64_t i = 0; i < transform->padded; i++) x[i] = conj(x[i] * transform->filter[i]);
  butterflies(transform, x);
  for (int64_t i = 0; i < transform->length; i++) x[i] = conj(x[i]) * transform->chirp[i];
}

static void infer_dft(Arena *arena, Node *node) {
  require_rank(arena, input_type(node, 0), 3, "the signal");
  require_size(input_type(node, 0)->dims[2], dim_of(2), "the axis of real and imaginary parts");
}

static void evaluate_dft(const Call *call) {
  int64_t length = call->inputs[0]->dims[1];
  Transform transform = prepare_transform(call->scratch, length);
  Complex *line = NEW_ARRAY(call->scratch, Complex, transform.padded);
  for (int64_t i = 0; i < call->inputs[0]->dims[0]; i++) {
    load_reals(tensor_lane(call->inputs[0], i * 2 * length, 1), 2 * length, (double *)line);
    apply_transform(&transform, line);
    store_reals(tensor_lane(call->outputs[0], i * 2 * length, 1), 2 * length, (double *)line);
  }
}

// The real and imaginary parts of exp(-2 pi i row column / period), each [rows, columns].
static Values roots_of_unity(Builder *builder, DType dtype, Value *rows, Value *columns, Value *period) {
  Value *products =
      binary(builder, OP_MUL, unsqueeze(builder, count_up_to(builder, rows), AXES(1)), count_up_to(builder, columns));
  Value *steps = cast(builder, binary(builder, OP_FLOOR_MOD, products, period), dtype);
  Value *angles = with_number(builder, OP_MUL, binary(builder, OP_DIV, steps, cast(builder, period, dtype)), -2 * M_PI);
  return values_copy(builder->arena, VALUES(unary(builder, OP_COS, angles), unary(builder, OP_SIN, angles)));
}

static Value *times_i(Builder *builder, Value *x) {
  return concat(builder, VALUES(unary(builder, OP_NEG, slice(builder, x, -1, 1, 2)), slice(builder, x, -1, 0, 1)), -1);
}

static Value *multiply_by_matrix(Builder *builder, Value *x) {
  Value *length = size_of(builder, x, 1);
  Values roots = roots_of_unity(builder, x->type.dtype, length, length, length);
  Value *first = stack(builder, roots, 2);
  Value *width = with_number(builder, OP_MUL, length, 2);
  Value *matrix = reshape(builder, stack(builder, VALUES(first, times_i(builder, first)), 1),
                          concat(builder, VALUES(width, width), 0));
  Value *rows = reshape(builder, x, concat(builder, VALUES(size_of(builder, x, 0), width), 0));
  return reshape(builder, binary(builder, OP_MATMUL, rows, matrix), shape_of(builder, x));
}

// Transforms each column of [count, rows, columns, 2], and gives [count, columns, rows, 2].
static Value *transform_columns(Builder *builder, Value *x, int64_t rows, int64_t columns) {
  Value *lines = reshape(builder, transpose(builder, x, AXES(0, 2, 1, 3)), INTEGERS_OF(builder, -1, rows, 2));
  return reshape(builder, unary(builder, OP_DFT, lines), INTEGERS_OF(builder, -1, columns, rows, 2));
}

// A long transform splits into two sets of shorter ones (Cooley and Tukey), so that the matrices stay small.
static Value *decompose_dft(Builder *builder, const Node *node) {
  enum { MAX_DIRECT_LENGTH = 64 };
  Value *x = node->inputs.at[0];
  if (rank_of(x) != 3) return NULL;
  int64_t length = dim_is_known(x->type.dims[1]) ? x->type.dims[1].constant : 0;
  int64_t rows = length > MAX_DIRECT_LENGTH && length <= INT32_MAX ? (int64_t)sqrt((double)length) : 1;
  while (length % rows) rows--;
  if (rows == 1) return multiply_by_matrix(builder, x);
  int64_t columns = length / rows;
  Value *partial =
      transform_columns(builder, reshape(builder, x, INTEGERS_OF(builder, -1, rows, columns, 2)), rows, columns);
  Values twiddles = roots_of_unity(builder, x->type.dtype, INTEGERS_OF(builder, columns), INTEGERS_OF(builder, rows),
                                   INTEGERS_OF(builder, length));
  Value *turned =
      binary(builder, OP_ADD, binary(builder, OP_MUL, partial, unsqueeze(builder, twiddles.at[0], AXES(2))),
             binary(builder, OP_MUL, times_i(builder, partial), unsqueeze(builder, twiddles.at[1], AXES(2))));
  Value *spectrum = transpose(builder, transform_columns(builder, turned, columns, rows), AXES(0, 2, 1, 3));
  return reshape(builder, spectrum, INTEGERS_OF(builder, -1, length, 2));
}

// The forward transform, unscaled, of signals [count, length, real and imaginary].
OPERATOR(DFT, .required = 1, .types = FLOATS, .infer = infer_dft, .evaluate = evaluate_dft, .decompose = decompose_dft);
