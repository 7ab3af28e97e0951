#include "recipes/fourier.h"

#include "recipes/slices.h"

static bool is_complex(const Value *x) { return x->type.dtype == DTYPE_COMPLEX64 || x->type.dtype == DTYPE_COMPLEX128; }

Value *complex_parts(Builder *builder, Value *x) {
  if (!is_complex(x))
    return stack(builder, VALUES(x, expand(builder, scalar_like(builder, x, 0), shape_of(builder, x))), -1);
  DType dtype = x->type.dtype == DTYPE_COMPLEX64 ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
  return build(builder, OP_REINTERPRET, ATTRIBUTES(.dtype = dtype), VALUES(x));
}

Value *complex_of_parts(Builder *builder, Value *parts) {
  bool is_double = parts->type.dtype == DTYPE_FLOAT64;
  return build(builder, OP_REINTERPRET, ATTRIBUTES(.dtype = is_double ? DTYPE_COMPLEX128 : DTYPE_COMPLEX64),
               VALUES(cast(builder, parts, is_double ? DTYPE_FLOAT64 : DTYPE_FLOAT32)));
}

Value *complex_magnitude(Builder *builder, Value *x) {
  Value *parts = complex_parts(builder, x);
  Value *squares = binary(builder, OP_MUL, parts, parts);
  return unary(builder, OP_SQRT, binary(builder, OP_ADD, take(builder, squares, -1, 0), take(builder, squares, -1, 1)));
}

Value *complex_product(Builder *builder, Value *a, Value *b) {
  Values first = split_evenly(builder, complex_parts(builder, a), -1, 2);
  Values second = split_evenly(builder, complex_parts(builder, b), -1, 2);
  Value *real = binary(builder, OP_SUB, binary(builder, OP_MUL, first.at[0], second.at[0]),
                       binary(builder, OP_MUL, first.at[1], second.at[1]));
  Value *imaginary = binary(builder, OP_ADD, binary(builder, OP_MUL, first.at[0], second.at[1]),
                            binary(builder, OP_MUL, first.at[1], second.at[0]));
  return complex_of_parts(builder, concat(builder, VALUES(real, imaginary), -1));
}

Value *one_sided_length(Builder *builder, Value *length) {
  return with_number(builder, OP_ADD, with_number(builder, OP_DIV, length, 2), 1);
}

// Cuts signals [count, length, parts] or fills them up with zeros, to [count, `length`, `parts`].
static Value *fitted(Builder *builder, Value *x, Value *length, int parts) {
  Value *shape = concat(builder, VALUES(size_of(builder, x, 0), length, INTEGERS_OF(builder, parts)), 0);
  return pad_or_cut(builder, x, INTEGERS_OF(builder, 0, 0, 0), binary(builder, OP_SUB, shape, shape_of(builder, x)));
}

static Value *forward(Builder *builder, Value *x, Value *length, bool is_one_sided) {
  Value *spectrum = unary(builder, OP_DFT, fitted(builder, x, length, 2));
  return is_one_sided ? fitted(builder, spectrum, one_sided_length(builder, length), 2) : spectrum;
}

// The inverse is the forward transform between two conjugations. A real signal's missing bins mirror the others, so
// each bin that is not its own mirror counts twice.
static Value *inverse(Builder *builder, Value *x, Value *length, bool is_one_sided) {
  DType dtype = x->type.dtype;
  Value *signs = cast(builder, INTEGERS_OF(builder, 1, -1), dtype);
  x = binary(builder, OP_MUL, fitted(builder, x, is_one_sided ? one_sided_length(builder, length) : length, 2), signs);
  if (is_one_sided) {
    Value *phases =
        binary(builder, OP_FLOOR_MOD, with_number(builder, OP_MUL, positions_along(builder, x, 1), 2), length);
    Value *weights = with_number(builder, OP_ADD, with_number(builder, OP_MIN, phases, 1), 1);
    x = binary(builder, OP_MUL, x, unsqueeze(builder, cast(builder, weights, dtype), AXES(1)));
  }
  x = binary(builder, OP_DIV, forward(builder, x, length, false), cast(builder, length, dtype));
  return is_one_sided ? slice(builder, x, 2, 0, 1) : binary(builder, OP_MUL, x, signs);
}

Value *fourier_transform(Builder *builder, Value *parts, Fourier transform) {
  int axis = rank_of(parts) - 2;
  require(transform.axis >= 0 && transform.axis <= axis, "its axis is that of the real and imaginary parts");
  Dim count = parts->type.dims[axis + 1];
  require(!dim_is_known(count) || count.constant == 1 || count.constant == 2, "its last axis must have size 1 or 2");
  Axes order = permutation_moving(axis + 2, transform.axis, axis);
  Value *x = transpose(builder, parts, order);
  Value *length = transform.length ? transform.length : size_of(builder, x, axis);
  if (!transform.length && transform.is_inverse && transform.is_one_sided)
    length = with_number(builder, OP_MUL, with_number(builder, OP_SUB, length, 1), 2);
  Value *shape = concat(
      builder, VALUES(product_of_sizes(builder, x, 0, axis), sizes_of(builder, x, axes_range(axis, axis + 2))), 0);
  Value *lines =
      (transform.is_inverse ? inverse : forward)(builder, reshape(builder, x, shape), length, transform.is_one_sided);
  shape = concat(builder, VALUES(sizes_of(builder, x, axes_range(0, axis)), sizes_of(builder, lines, AXES(1, 2))), 0);
  return transpose(builder, reshape(builder, lines, shape), permutation_inverse(order));
}

Value *real_fft_2d(Builder *builder, Value *x, Value *lengths) {
  lengths = as_integer_vector(builder, lengths);
  require_size(lengths->type.dims[0], dim_of(2), "the list of lengths");
  int rows = checked_axis(-2, rank_of(x));
  Value *parts = unsqueeze(builder, x, AXES(-1));
  parts =
      fourier_transform(builder, parts, (Fourier){rows + 1, slice(builder, lengths, 0, 1, 2), .is_one_sided = true});
  Value *height = slice(builder, lengths, 0, 0, 1);
  if (!constant_is_near(height, 1) || !dim_is(x->type.dims[rows], 1))
    parts = fourier_transform(builder, parts, (Fourier){rows, height});
  return complex_of_parts(builder, parts);
}
