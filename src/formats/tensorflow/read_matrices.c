// Products, diagonals and the rest of linear algebra.
#include "base/numbers.h"
#include "formats/tensorflow/reader.h"
#include "ops/steps.h"
#include "recipes/diagonals.h"
#include "recipes/einsum.h"
#include "recipes/slices.h"

static Value *read_matmul(Import *import) {
  Builder *builder = import->builder;
  Attributes attributes = {.transpose_a = tf_flag(import, "transpose_a"),
                           .transpose_b = tf_flag(import, "transpose_b")};
  return build(builder, OP_MATMUL, &attributes,
               VALUES(tf_with_rank(builder, tf_input(import, 0), 2), tf_with_rank(builder, tf_input(import, 1), 2)));
}

static Value *read_batch_matmul(Import *import) {
  Builder *builder = import->builder;
  DType dtype = tf_output_dtype(import, 0);
  Attributes attributes = {.transpose_a = tf_flag(import, "adj_x"), .transpose_b = tf_flag(import, "adj_y")};
  return build(builder, OP_MATMUL, &attributes,
               VALUES(cast(builder, tf_input(import, 0), dtype), cast(builder, tf_input(import, 1), dtype)));
}

static Value *read_einsum(Import *import) {
  return einsum(import->builder, tf_text(import, "equation"), tf_inputs(import, 0, import->inputs.count));
}

static Value *rotated_by(Builder *builder, Value *vectors, int steps) {
  return gather(builder, vectors, INTEGERS_OF(builder, steps, (steps + 1) % 3, (steps + 2) % 3), -1);
}

static Value *read_cross(Import *import) {
  Builder *builder = import->builder;
  Value *a = tf_input(import, 0);
  Value *b = tf_input(import, 1);
  return binary(builder, OP_SUB, binary(builder, OP_MUL, rotated_by(builder, a, 1), rotated_by(builder, b, 2)),
                binary(builder, OP_MUL, rotated_by(builder, a, 2), rotated_by(builder, b, 1)));
}

// ---- Diagonals. Diagonal d is where the column less the row is d.

static Value *matrix_input(const Import *import) {
  Value *x = tf_input(import, 0);
  require(rank_of(x) >= 2, "its input is no matrix");
  return x;
}

static Value *diagonal_numbers(Builder *builder, Value *rows, Value *columns) {
  return binary(builder, OP_SUB, count_up_to(builder, columns),
                unsqueeze(builder, count_up_to(builder, rows), AXES(1)));
}

static Value *read_band_part(Import *import) {
  return matrix_band(import->builder, matrix_input(import), tf_input(import, 1), tf_input(import, 2));
}

// Several diagonals are packed as rows, the highest first. Each is moved to the left or to the right of its row.
typedef struct {
  int64_t lowest, highest;
  bool upper_is_right, lower_is_right;
  Value *rows, *columns; // of the matrices
} Band;

static Band read_band(Import *import, int index) {
  Band band = {0};
  if (index >= import->inputs.count) return band;
  const Value *limits = tf_input(import, index);
  const int64_t *numbers = constant_integers(import->arena, limits);
  require_supported(numbers && type_count(&limits->type) > 0, "a computed choice of diagonals is not supported");
  band.lowest = checked_int32(numbers[0]);
  band.highest = checked_int32(numbers[type_count(&limits->type) - 1]);
  require(band.lowest <= band.highest, "its lowest diagonal lies above its highest");
  int alignment =
      tf_attribute(import, "align") ? tf_choice(import, "align", "LEFT_LEFT LEFT_RIGHT RIGHT_LEFT RIGHT_RIGHT") : 0;
  band.upper_is_right = alignment & 2;
  band.lower_is_right = alignment & 1;
  return band;
}

// Of the diagonals between these two, the longest.
static Value *diagonal_length(Builder *builder, const Band *band, Value *lowest, Value *highest) {
  return binary(builder, OP_MIN, binary(builder, OP_ADD, band->rows, with_number(builder, OP_MIN, highest, 0)),
                binary(builder, OP_SUB, band->columns, with_number(builder, OP_MAX, lowest, 0)));
}

static Value *packed_width(Builder *builder, const Band *band) {
  return diagonal_length(builder, band, INTEGERS_OF(builder, band->lowest), INTEGERS_OF(builder, band->highest));
}

// Where in its row each of these diagonals starts.
static Value *packed_offsets(Builder *builder, const Band *band, Value *numbers) {
  Value *slack = binary(builder, OP_SUB, packed_width(builder, band), diagonal_length(builder, band, numbers, numbers));
  Value *is_right =
      where(builder, with_number(builder, OP_GREATER, numbers, 0), scalar_like(builder, slack, band->upper_is_right),
            scalar_like(builder, slack, band->lower_is_right));
  return binary(builder, OP_MUL, slack, is_right);
}

// Takes elements from the merged last axes of x, and the fallback wherever there are none.
static Value *gather_or(Builder *builder, Value *x, int axis, Value *exists, Value *places, Value *fallback) {
  places = where(builder, exists, places, scalar_like(builder, places, 0));
  return where(builder, exists, gather(builder, merge_from(builder, x, axis), places, axis), fallback);
}

static Value *unpacked(Builder *builder, const Band *band, Value *packed, Value *background) {
  int axis = checked_axis(band->lowest == band->highest ? -1 : -2, rank_of(packed));
  Value *numbers = diagonal_numbers(builder, band->rows, band->columns);
  Value *along = binary(builder, OP_SUB, count_up_to(builder, band->columns), with_number(builder, OP_MAX, numbers, 0));
  Value *row = binary(builder, OP_SUB, INTEGERS_OF(builder, band->highest), numbers);
  Value *starts = binary(builder, OP_MUL, row, size_of(builder, packed, rank_of(packed) - 1));
  Value *places =
      binary(builder, OP_ADD, starts, binary(builder, OP_ADD, along, packed_offsets(builder, band, numbers)));
  Value *exists = binary(builder, OP_AND, with_number(builder, OP_GREATER_EQUAL, row, 0),
                         with_number(builder, OP_GREATER_EQUAL, numbers, (double)band->lowest));
  return gather_or(builder, packed, axis, exists, places, background);
}

static Band band_of_matrices(Import *import, int index) {
  Value *x = matrix_input(import);
  Band band = read_band(import, index);
  band.rows = size_of(import->builder, x, rank_of(x) - 2);
  band.columns = size_of(import->builder, x, rank_of(x) - 1);
  return band;
}

static Value *read_set_diagonals(Import *import) {
  Band band = band_of_matrices(import, 2);
  if (!band.lowest && !band.highest) return matrix_set_diag(import->builder, tf_input(import, 0), tf_input(import, 1));
  return unpacked(import->builder, &band, tf_input(import, 1), tf_input(import, 0));
}

// A size of -1 is the least that fits. If both are, the matrices are square.
static Value *read_from_diagonals(Import *import) {
  Builder *builder = import->builder;
  Value *packed = tf_input(import, 0);
  if (import->inputs.count == 1) return matrix_diag(builder, packed);
  Band band = read_band(import, 1);
  Value *width = size_of(builder, packed, checked_axis(-1, rank_of(packed)));
  Value *rows = with_number(builder, OP_SUB, width, (double)min64(band.highest, 0));
  Value *columns = with_number(builder, OP_ADD, width, (double)max64(band.lowest, 0));
  bool has_rows = !constant_is_near(tf_input(import, 2), -1);
  bool has_columns = !constant_is_near(tf_input(import, 3), -1);
  if (!has_rows && !has_columns) rows = columns = binary(builder, OP_MAX, rows, columns);
  band.rows = has_rows ? as_integer_vector(builder, tf_input(import, 2)) : rows;
  band.columns = has_columns ? as_integer_vector(builder, tf_input(import, 3)) : columns;
  return unpacked(builder, &band, packed, tf_input(import, 4));
}

static Value *read_diagonals(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  Band band = band_of_matrices(import, 1);
  Value *numbers = binary(builder, OP_SUB, INTEGERS_OF(builder, band.highest),
                          count_up_to(builder, INTEGERS_OF(builder, band.highest - band.lowest + 1)));
  if (band.lowest < band.highest) numbers = unsqueeze(builder, numbers, AXES(1));
  Value *along = binary(builder, OP_SUB, count_up_to(builder, packed_width(builder, &band)),
                        packed_offsets(builder, &band, numbers));
  Value *exists = binary(builder, OP_AND, with_number(builder, OP_GREATER_EQUAL, along, 0),
                         binary(builder, OP_LESS, along, diagonal_length(builder, &band, numbers, numbers)));
  Value *row = binary(builder, OP_SUB, along, with_number(builder, OP_MIN, numbers, 0));
  Value *places =
      binary(builder, OP_ADD, binary(builder, OP_MUL, row, band.columns), binary(builder, OP_ADD, row, numbers));
  return gather_or(builder, x, rank_of(x) - 2, exists, places,
                   import->inputs.count > 2 ? tf_input(import, 2) : scalar_like(builder, x, 0));
}

// ---- Inverses, by Gauss and Jordan

// Swaps the row with the largest element of the column, of those not yet done, into place, and clears the column.
static Value *eliminate_column(Builder *builder, const void *context, Value **variables, Value *column) {
  Value *rows = variables[0]; // [matrices, size, 2 * size]
  Value *numbers = cast(builder, positions_along(builder, rows, 1), DTYPE_INT32);
  Value *sizes = unary(builder, OP_ABS, gather(builder, rows, column, 2));
  sizes = where(builder, binary(builder, OP_LESS, numbers, column), scalar_like(builder, sizes, -1), sizes);
  Value *best =
      build(builder, OP_ARG_MAX, ATTRIBUTES(.dtype = DTYPE_INT32, .axis = 1, .keep_dims = true), VALUES(sizes));
  Value *is_pivot = binary(builder, OP_EQUAL, numbers, column);
  Value *order =
      where(builder, is_pivot, best, where(builder, binary(builder, OP_EQUAL, numbers, best), column, numbers));
  rows = build(builder, OP_GATHER, ATTRIBUTES(.axis = 1, .batch_dims = 1), VALUES(rows, order));
  Value *place = unsqueeze(builder, column, AXES(0));
  Value *pivot = gather(builder, rows, place, 1);
  pivot = binary(builder, OP_DIV, pivot, gather(builder, pivot, place, 2));
  Value *cleared = binary(builder, OP_SUB, rows, binary(builder, OP_MUL, gather(builder, rows, place, 2), pivot));
  variables[0] = where(builder, unsqueeze(builder, is_pivot, AXES(1)), pivot, cleared);
  return NULL;
}

static Value *read_inverse(Import *import) {
  Builder *builder = import->builder;
  Value *x = matrix_input(import);
  int rank = rank_of(x);
  require_size(x->type.dims[rank - 2], x->type.dims[rank - 1], "a side of the matrix");
  if (tf_flag(import, "adjoint")) x = transpose(builder, x, permutation_swapping(rank, -1, -2));
  Value *size = size_of(builder, x, rank - 1);
  Value *shape = concat(builder, VALUES(product_of_sizes(builder, x, 0, rank - 2), size, size), 0);
  Value *identity =
      cast(builder, with_number(builder, OP_EQUAL, diagonal_numbers(builder, size, size), 0), x->type.dtype);
  Value *both = concat(builder, VALUES(reshape(builder, x, shape), expand(builder, identity, shape)), 2);
  run_steps(builder, &(Steps){size, {&both, 1}, eliminate_column});
  return reshape(builder, split_evenly(builder, both, 2, 2).at[1], shape_of(builder, x));
}

const OperatorReader tf_matrix_readers[] = {
    {"MatMul", read_matmul},
    {"BatchMatMul", read_batch_matmul},
    {"BatchMatMulV2", read_batch_matmul},
    {"BatchMatMulV3", read_batch_matmul},
    {"Einsum", read_einsum},
    {"Cross", read_cross},
    {"MatrixDeterminant", tf_read_plain, OP_DET},
    {"MatrixInverse", read_inverse},
    {"MatrixBandPart", read_band_part},
    {"MatrixDiag", read_from_diagonals},
    {"MatrixDiagV2", read_from_diagonals},
    {"MatrixDiagV3", read_from_diagonals},
    {"MatrixDiagPart", read_diagonals},
    {"MatrixDiagPartV2", read_diagonals},
    {"MatrixDiagPartV3", read_diagonals},
    {"MatrixSetDiag", read_set_diagonals},
    {"MatrixSetDiagV2", read_set_diagonals},
    {"MatrixSetDiagV3", read_set_diagonals},
    {0},
};
