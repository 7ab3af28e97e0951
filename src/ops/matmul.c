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

// Sets one element of the result from a row and a column.
static void store_product(const Call *call, int64_t index, int64_t column, Lane left, Lane right, void *room,
                          int64_t depth) {
  const Tensor *bias = call->inputs[2];
  if (dtype_in(left.dtype, FLOATS)) {
    double *a = room;
    load_reals(left, depth, a);
    load_reals(right, depth, a + depth);
    double sum = bias ? tensor_real(bias, column) : 0;
    for (int64_t k = 0; k < depth; k++) sum += a[k] * a[depth + k];
    tensor_set_real(call->outputs[0], index, sum);
  } else {
    int64_t *a = room;
    load_integers(left, depth, a);
    load_integers(right, depth, a + depth);
    uint64_t sum = bias ? (uint64_t)tensor_integer(bias, column) : 0;
    for (int64_t k = 0; k < depth; k++) sum += (uint64_t)a[k] * (uint64_t)a[depth + k];
    tensor_set_integer(call->outputs[0], index, (int64_t)sum);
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
  void *room = NEW_ARRAY(call->scratch, double, 2 * depth);

  Tensor batches[] = {batch_of(result), batch_of(a), batch_of(b)};
  Loop loop = loop_broadcasting((const Tensor *[]){&batches[0], &batches[1], &batches[2]}, COUNT_OF(batches));
  loop_end_rows(&loop);
  Cursor batch = {0};
  for (int64_t index = 0, count = tensor_count(result); index < count; loop_advance(&loop, &batch)) {
    for (int64_t i = 0; i < rows; i++) {
      Lane row =
          tensor_lane(a, batch.offsets[1] * rows * depth + i * (transpose_a ? 1 : depth), transpose_a ? rows : 1);
      for (int64_t j = 0; j < columns; j++) {
        int64_t first = batch.offsets[2] * depth * columns + j * (transpose_b ? depth : 1);
        store_product(call, index++, j, row, tensor_lane(b, first, transpose_b ? 1 : columns), room, depth);
      }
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
