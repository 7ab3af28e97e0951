#include "ir/loop.h"
#include "ops/compose.h"

static void infer_matmul(Arena *arena, Node *node) {
  Type a = *input_type(node, 0);
  Type b = *input_type(node, 1);
  require(a.rank >= 2 && b.rank >= 2, "%s and %s are not both matrices", type_text(arena, &a), type_text(arena, &b));
  a.rank -= 2;
  b.rank -= 2;
  const Dim *left = a.dims + a.rank;
  const Dim *right = b.dims + b.rank;
  require_size(right[node->attributes.transpose_b], left[!node->attributes.transpose_a],
               "the second matrix's inner axis");
  Type *result = output_type(node);
  result->rank = a.rank;
  broadcast_shape(arena, result, &b);
  type_append(result, left[node->attributes.transpose_a]);
  type_append(result, right[!node->attributes.transpose_b]);
  if (node_input(node, 2)) {
    require_rank(arena, input_type(node, 2), 1, "the bias");
    require_size(input_type(node, 2)->dims[0], result->dims[result->rank - 1], "the bias");
  }
}

static Tensor batch_of(const Tensor *matrices) {
  Tensor batch = *matrices;
  batch.rank -= 2;
  return batch;
}

// Sets a row of the result, from `index` on. The right operand is [depth][columns], as double or as int64.
static void store_row(const Call *call, int64_t index, Lane left, const void *right, int64_t depth, void *room) {
  const Tensor *result = call->outputs[0];
  const int64_t columns = result->dims[result->rank - 1];
  const Lane bias = call->inputs[2] ? tensor_lane(call->inputs[2], 0, 1) : (Lane){DTYPE_UNKNOWN};
  if (dtype_in(left.dtype, FLOATS)) {
    double *sums = room;
    double *a = sums + columns;
    load_reals(bias, columns, sums);
    load_reals(left, depth, a);
    for (const double *b = right, *end = a + depth; a < end; a++, b += columns) {
      for (int64_t j = 0; j < columns; j++) sums[j] += *a * b[j];
    }
    store_reals(tensor_lane(result, index, 1), columns, sums);
  } else {
    uint64_t *sums = room;
    uint64_t *a = sums + columns;
    load_integers(bias, columns, room);
    load_integers(left, depth, (int64_t *)a);
    for (const uint64_t *b = right, *end = a + depth; a < end; a++, b += columns) {
      for (int64_t j = 0; j < columns; j++) sums[j] += *a * b[j];
    }
    store_integers(tensor_lane(result, index, 1), columns, room);
  }
}

static void evaluate_matmul(const Call *call) {
  const Tensor *a = call->inputs[0];
  const Tensor *b = call->inputs[1];
  const Tensor *result = call->outputs[0];
  bool transpose_a = call->attributes->transpose_a;
  bool transpose_b = call->attributes->transpose_b;
  int64_t rows = result->dims[result->rank - 2];
  int64_t columns = result->dims[result->rank - 1];
  int64_t depth = a->dims[a->rank - 1 - transpose_a];
  void *room = NEW_ARRAY(call->scratch, double, depth + columns);
  double *right = NEW_ARRAY(call->scratch, double, depth *columns);
  int64_t loaded = -1; // the matrix that is in `right`

  Tensor batches[] = {batch_of(result), batch_of(a), batch_of(b)};
  Loop loop = loop_broadcasting((const Tensor *[]){&batches[0], &batches[1], &batches[2]}, COUNT_OF(batches));
  loop_end_rows(&loop);
  Cursor batch = {0};
  for (int64_t index = 0, count = tensor_count(result); index < count; loop_advance(&loop, &batch)) {
    for (int64_t k = 0; k < depth && loaded != batch.offsets[2]; k++) {
      Lane row =
          tensor_lane(b, batch.offsets[2] * depth * columns + k * (transpose_b ? 1 : columns), transpose_b ? depth : 1);
      dtype_in(b->dtype, FLOATS) ? load_reals(row, columns, right + k * columns)
                                 : load_integers(row, columns, (void *)(right + k * columns));
    }
    loaded = batch.offsets[2];
    for (int64_t i = 0; i < rows; i++, index += columns) {
      Lane row =
          tensor_lane(a, batch.offsets[1] * rows * depth + i * (transpose_a ? 1 : depth), transpose_a ? rows : 1);
      store_row(call, index, row, right, depth, room);
    }
  }
}

// Into a product with neither transposition nor bias.
static Value *decompose_matmul(Builder *builder, const Node *node) {
  const Attributes *attributes = &node->attributes;
  Value *a = node->inputs.at[0];
  Value *b = node->inputs.at[1];
  if (node_input(node, 2)) return binary(builder, OP_ADD, build_like(builder, node, VALUES(a, b)), node->inputs.at[2]);
  if (!attributes->transpose_a && !attributes->transpose_b) return NULL;
  if (attributes->transpose_a) a = transpose(builder, a, permutation_swapping(rank_of(a), -1, -2));
  if (attributes->transpose_b) b = transpose(builder, b, permutation_swapping(rank_of(b), -1, -2));
  return binary(builder, OP_MATMUL, a, b);
}

// (a, b, a bias for each column?). Axes before the last two broadcast.
OPERATOR(MATMUL, .required = 2, .optional = 1, .types = NUMBERS, .infer = infer_matmul, .evaluate = evaluate_matmul,
         .decompose = decompose_matmul);
