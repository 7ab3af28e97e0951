// XNNPACK, which LiteRT uses by default, cannot run some operators on empty tensors. Where a size counts what was
// found in the data, and so may well be 0, they get one row of zeros instead, and their result is cut back.
#include "formats/tflite/tflite.h"
#include "ops/windows.h"

// A padding by computed amounts is the guard itself.
static bool counts_findings(const Value *value, int *budget) {
  const Node *node = value && !type_is_static(&value->type) ? live_producer(value) : NULL;
  if (!node || --*budget < 0 || (node->op == OP_PAD && !node->inputs.at[1]->is_constant)) return false;
  bool found = node->op == OP_NON_ZERO;
  for (int i = 0; !found && i < node->inputs.count; i++) found = counts_findings(node->inputs.at[i], budget);
  return found;
}

// Finds the axis of an operand that has this size.
static bool find_size(const Node *node, Dim size, int *operand, int *axis) {
  for (*operand = 0; *operand < node->inputs.count && *operand < 2; ++*operand) {
    for (*axis = 0; *axis < input_type(node, *operand)->rank; ++*axis) {
      if (dim_equal(input_type(node, *operand)->dims[*axis], size)) return true;
    }
  }
  return false;
}

bool may_fail_when_empty(const Node *node) {
  enum { MAX_VISITS = 200 };
  bool is_fragile = node->op == OP_SOFTMAX || (node->op == OP_CONV && conv_is_depthwise(node)) ||
                    (node->op == OP_MATMUL && !is_dense_layer(node));
  const Type *result = output_type(node);
  for (int i = 0; is_fragile && i < result->rank; i++)
    is_fragile = dim_is_known(result->dims[i]) || find_size(node, result->dims[i], &(int){0}, &(int){0});
  return is_fragile && (counts_findings(node_input(node, 0), &(int){MAX_VISITS}) ||
                        counts_findings(node_input(node, 1), &(int){MAX_VISITS}));
}

Value *avoid_empty_operands(Builder *builder, const Node *node) {
  Values inputs = values_copy(builder->arena, node->inputs);
  for (int i = 0; i < inputs.count; i++) {
    Value *x = inputs.at[i];
    if (!x || type_is_static(&x->type)) continue;
    Values missing = values_new(builder->arena, rank_of(x));
    for (int axis = 0; axis < missing.count; axis++)
      missing.at[axis] = cast(builder, with_number(builder, OP_EQUAL, size_of(builder, x, axis), 0), DTYPE_INT64);
    Value *none = integer_vector(builder, missing.count, (int64_t[MAX_RANK]){0});
    inputs.at[i] = pad(builder, x, none, concat(builder, missing, 0), scalar_like(builder, x, 0));
  }
  Value *result = build_like(builder, node, inputs);
  for (int i = 0; i < output_type(node)->rank; i++) {
    int operand = 0;
    int axis = 0;
    if (dim_is_known(output_type(node)->dims[i]) || !find_size(node, output_type(node)->dims[i], &operand, &axis))
      continue;
    result = gather(builder, result, positions_along(builder, node->inputs.at[operand], axis), i);
  }
  return result;
}
