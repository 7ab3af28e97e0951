// Numbers the distinct rows of a matrix.
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "ops/compose.h"
#include "ops/indexing.h"

typedef struct {
  const Tensor *matrix;
  int64_t index;
} Row;

static int compare_elements(const Tensor *tensor, int64_t left, int64_t right) {
  if (tensor->dtype == DTYPE_STRING) {
    Slice a = ((const Slice *)tensor->data)[left];
    Slice b = ((const Slice *)tensor->data)[right];
    size_t common = a.size < b.size ? a.size : b.size;
    int order = common ? memcmp(a.data, b.data, common) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
  }
  if (dtype_in(tensor->dtype, FLOATS)) {
    double a = tensor_real(tensor, left);
    double b = tensor_real(tensor, right);
    return isnan(a) || isnan(b) ? !isnan(b) - !isnan(a) : (a > b) - (a < b);
  }
  int64_t a = tensor_integer(tensor, left);
  int64_t b = tensor_integer(tensor, right);
  return integer_result(OP_LESS, tensor->dtype, a, b) ? -1 : a != b;
}

static int compare_rows(const void *left, const void *right) {
  const Row *a = left;
  const Row *b = right;
  int64_t width = a->matrix->dims[1];
  int order = 0;
  for (int64_t i = 0; i < width && !order; i++)
    order = compare_elements(a->matrix, a->index * width + i, b->index * width + i);
  return order;
}

static void infer_dense_rank(Arena *arena, Node *node) {
  require_rank(arena, input_type(node, 0), 2, "the input");
  require(dtype_in(node->attributes.dtype, INDEX_TYPES), "a rank is int32 or int64");
  output_type(node)->rank = 1;
}

static void evaluate_dense_rank(const Call *call) {
  int64_t count = call->inputs[0]->dims[0];
  Row *rows = NEW_ARRAY(call->scratch, Row, count);
  for (int64_t i = 0; i < count; i++) rows[i] = (Row){call->inputs[0], i};
  qsort(rows, (size_t)count, sizeof *rows, compare_rows);
  for (int64_t i = 0, rank = 0; i < count; i++) {
    rank += i > 0 && compare_rows(&rows[i - 1], &rows[i]) != 0;
    tensor_set_integer(call->outputs[0], rows[i].index, rank);
  }
}

// Sorts the vector, and counts the changes on the way from its smallest element.
static Value *rank_vector(Builder *builder, Value *x) {
  Values sorted = build(builder, OP_TOP_K, NULL, VALUES(x, as_scalar(builder, size_of(builder, x, 0))))->members;
  Value *next =
      concat(builder,
             VALUES(slice(builder, sorted.at[0], 0, 1, INT64_MAX), slice(builder, sorted.at[0], 0, -1, INT64_MAX)), 0);
  Value *changes = cast(builder, binary(builder, OP_NOT_EQUAL, sorted.at[0], next), DTYPE_INT32);
  Value *ranks = build(builder, OP_CUMSUM, ATTRIBUTES(.reverse = true), VALUES(changes));
  return scatter(builder, ranks, unsqueeze(builder, sorted.at[1], AXES(1)), ranks);
}

// Each further column breaks the ties that those before it have left.
static Value *decompose_dense_rank(Builder *builder, const Node *node) {
  enum { MAX_UNROLLED_WIDTH = 64 };
  Value *x = node->inputs.at[0];
  if (rank_of(x) != 2 || x->type.dtype == DTYPE_STRING) return NULL;
  Dim width = x->type.dims[1];
  if (!dim_is_known(width) || width.constant < 1 || width.constant > MAX_UNROLLED_WIDTH) return NULL;
  if (x->type.dtype == DTYPE_BOOL) x = cast(builder, x, DTYPE_INT32);
  Value *ranks = rank_vector(builder, take(builder, x, 1, 0));
  for (int column = 1; column < width.constant; column++) {
    Value *major = binary(builder, OP_MUL, cast(builder, ranks, DTYPE_INT64), size_of(builder, x, 0));
    Value *minor = cast(builder, rank_vector(builder, take(builder, x, 1, column)), DTYPE_INT64);
    ranks = rank_vector(builder, binary(builder, OP_ADD, major, minor));
  }
  return cast(builder, ranks, node->attributes.dtype);
}

// For each row, how many distinct rows sort before it. All NaNs are one value, which sorts last.
OPERATOR(DENSE_RANK, .required = 1, .types = PLAIN_TYPES | STRINGS, .traits = CONVERTS | DISCONTINUOUS,
         .infer = infer_dense_rank, .evaluate = evaluate_dense_rank, .decompose = decompose_dense_rank);
