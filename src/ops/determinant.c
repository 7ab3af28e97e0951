// Determinants, by Gaussian elimination with partial pivoting.
#include <math.h>

#include "ops/compose.h"

static void infer_det(Arena *arena, Node *node) {
  Type *result = output_type(node);
  require(result->rank >= 2, "%s is not a matrix", type_text(arena, result));
  result->rank -= 2;
  require_size(result->dims[result->rank + 1], result->dims[result->rank], "a row of the square matrix");
}

// Overwrites the matrix.
static double eliminate(double *matrix, int64_t size) {
  double product = 1;
  for (int64_t step = 0; step < size; step++) {
    double *top = matrix + step * size;
    double *best = top;
    for (double *row = top; row < matrix + size * size; row += size) {
      if (fabs(row[step]) > fabs(best[step])) best = row;
    }
    for (int64_t column = step; column < size; column++) {
      double element = top[column];
      top[column] = best[column];
      best[column] = element;
    }
    product *= best == top ? top[step] : -top[step];
    for (double *row = top + size; top[step] != 0 && row < matrix + size * size; row += size) {
      double factor = row[step] / top[step];
      for (int64_t column = step; column < size; column++) row[column] -= factor * top[column];
    }
  }
  return product;
}

static void evaluate_det(const Call *call) {
  const Tensor *input = call->inputs[0];
  int64_t size = input->dims[input->rank - 1];
  double *matrix = NEW_ARRAY(call->scratch, double, size *size);
  for (int64_t i = 0, count = tensor_count(call->outputs[0]); i < count; i++) {
    load_reals(tensor_lane(input, i * size * size, 1), size * size, matrix);
    tensor_set_real(call->outputs[0], i, eliminate(matrix, size));
  }
}

// One step on matrices [count, size, size]: returns what is left of them, and gives the signed pivots [count, 1, 1].
static Value *eliminate_column(Builder *builder, Value *matrices, Value **factor) {
  Attributes along_rows = {.dtype = DTYPE_INT32, .axis = 1, .keep_dims = true};
  Value *best =
      build(builder, OP_ARG_MAX, &along_rows, VALUES(unary(builder, OP_ABS, slice(builder, matrices, 2, 0, 1))));
  Value *rows = cast(builder, along_axis(builder, positions_along(builder, matrices, 1), 1, 3), DTYPE_INT32);
  Value *is_best = binary(builder, OP_EQUAL, rows, best);
  Value *top = reduce(builder, OP_REDUCE_SUM, where(builder, is_best, matrices, scalar_like(builder, matrices, 0)),
                      AXES(1), true);
  Value *others = slice(builder, where(builder, is_best, slice(builder, matrices, 1, 0, 1), matrices), 1, 1, INT64_MAX);
  Value *pivot = slice(builder, top, 2, 0, 1);
  *factor = where(builder, with_number(builder, OP_EQUAL, best, 0), pivot, unary(builder, OP_NEG, pivot));
  Value *divisor = where(builder, with_number(builder, OP_EQUAL, pivot, 0), scalar_like(builder, pivot, 1), pivot);
  Value *multiples = binary(builder, OP_MUL, binary(builder, OP_DIV, slice(builder, others, 2, 0, 1), divisor), top);
  return slice(builder, binary(builder, OP_SUB, others, multiples), 2, 1, INT64_MAX);
}

static Value *decompose_det(Builder *builder, const Node *node) {
  enum { MAX_UNROLLED_SIZE = 128 };
  Value *x = node->inputs.at[0];
  int rank = rank_of(x);
  Dim size = x->type.dims[rank - 1];
  if (!dim_is_known(size) || size.constant < 1 || size.constant > MAX_UNROLLED_SIZE) return NULL;
  Value *matrices = reshape(builder, x, INTEGERS_OF(builder, -1, size.constant, size.constant));
  Values factors = values_new(builder->arena, (int)size.constant);
  for (int i = 1; i < factors.count; i++) matrices = eliminate_column(builder, matrices, &factors.at[i]);
  factors.at[0] = matrices;
  Value *products = reduce(builder, OP_REDUCE_PROD, concat(builder, factors, 1), AXES(1, 2), false);
  return reshape(builder, products, sizes_of(builder, x, axes_range(0, rank - 2)));
}

// Of the matrices on the last two axes.
OPERATOR(DET, .required = 1, .types = FLOATS, .infer = infer_det, .evaluate = evaluate_det, .decompose = decompose_det);
