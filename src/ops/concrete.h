// The shapes that a node has once its operands are known.
#pragma once

#include "ir/graph.h"

// The node inferred again, with these tensors as its constant operands. An absent one is NULL.
const Node *node_on_tensors(Arena *arena, const Node *node, const Tensor *const *inputs);
