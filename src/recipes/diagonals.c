#include "recipes/diagonals.h"

static Value *is_on_diagonal(Builder *builder, Value *rows, Value *columns) {
  return binary(builder, OP_EQUAL, unsqueeze(builder, rows, AXES(1)), columns);
}

Value *matrix_diag(Builder *builder, Value *diagonals) {
  Value *positions = positions_along(builder, diagonals, rank_of(diagonals) - 1);
  return where(builder, is_on_diagonal(builder, positions, positions), unsqueeze(builder, diagonals, AXES(-1)),
               scalar_like(builder, diagonals, 0));
}

// A row below the diagonal's end repeats its last element, which is never chosen there.
Value *matrix_set_diag(Builder *builder, Value *matrices, Value *diagonals) {
  int last = checked_axis(-2, rank_of(matrices));
  require_rank(builder->arena, &diagonals->type, last + 1, "the tensor of diagonals");
  Value *rows = positions_along(builder, matrices, last);
  if (!dim_equal(diagonals->type.dims[last], matrices->type.dims[last])) {
    Value *end = with_number(builder, OP_SUB, size_of(builder, diagonals, last), 1);
    diagonals = gather(builder, diagonals, binary(builder, OP_MIN, rows, end), last);
  }
  return where(builder, is_on_diagonal(builder, rows, positions_along(builder, matrices, -1)),
               unsqueeze(builder, diagonals, AXES(-1)), matrices);
}

Value *matrix_triangle(Builder *builder, Value *matrices, Value *offset, bool is_upper) {
  Value *diagonal = unsqueeze(builder, positions_along(builder, matrices, -2), AXES(1));
  if (offset) diagonal = binary(builder, OP_ADD, diagonal, as_scalar(builder, offset));
  Value *is_kept =
      binary(builder, is_upper ? OP_GREATER_EQUAL : OP_LESS_EQUAL, positions_along(builder, matrices, -1), diagonal);
  return where(builder, is_kept, matrices, scalar_like(builder, matrices, 0));
}

static Value *is_within(Builder *builder, Value *distances, Value *count) {
  count = cast(builder, as_scalar(builder, count), DTYPE_INT64);
  Value *reach = where(builder, with_number(builder, OP_LESS, count, 0), scalar_like(builder, count, INT32_MAX), count);
  return binary(builder, OP_LESS_EQUAL, distances, reach);
}

Value *matrix_band(Builder *builder, Value *matrices, Value *below, Value *above) {
  Value *rows = unsqueeze(builder, positions_along(builder, matrices, -2), AXES(1));
  Value *depths = binary(builder, OP_SUB, rows, positions_along(builder, matrices, -1));
  Value *is_kept = binary(builder, OP_AND, is_within(builder, depths, below),
                          is_within(builder, unary(builder, OP_NEG, depths), above));
  return where(builder, is_kept, matrices, scalar_like(builder, matrices, 0));
}
