#include "ops/concrete.h"

#include "ops/constant.h"
#include "ops/operator.h"

const Node *node_on_tensors(Arena *arena, const Node *node, const Tensor *const *inputs) {
  Node request = *node;
  request.inputs = values_new(arena, node->inputs.count);
  for (int i = 0; i < node->inputs.count; i++) {
    if (!inputs[i]) continue;
    Type type = type_with_shape(input_type(node, i), inputs[i]);
    request.inputs.at[i] = constant_view(arena, &type, inputs[i]->data);
  }
  return node_infer(arena, &request);
}
