// The results of a WHILE beyond its variables: stacks of one item from each turn.
#pragma once

#include "ops/builder.h"

static inline bool loop_has_stacks(const Node *node) {
  return node->op == OP_WHILE && node->outputs.count > node->inputs.count;
}

// In control.c: the origin of the nodes that fail if a condition chooses a branch that the shapes have ruled out.
#define MISFIT_BRANCH "a branch that does not fit the input shapes"

// In control.c: whether each turn leaves the variable as it was.
bool loop_keeps_variable(const Node *loop, int variable);

// The same loop, with variables in their place; NULL if it has none.
Value *decompose_stacks(Builder *builder, const Node *loop);
// The same for a target that has no empty tensors.
Value *decompose_stacks_never_empty(Builder *builder, const Node *loop);

// Whether a variable starts with no rows, and each turn only appends to it.
bool loop_grows_from_nothing(const Node *node);
// The same loop with a first row in each such variable, which is cut off afterwards.
Value *grow_from_placeholders(Builder *builder, const Node *loop);
