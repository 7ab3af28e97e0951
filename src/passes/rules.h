// The sets of rewrites. Each is a Rule. All are exact, or change only the rounding.
#pragma once

#include "ops/builder.h"

// Removes and merges data movement and casts. No remedy is undone by these, so they are always on.
Value *simplify(Builder *builder, const Node *node);

// For the end, once layouts are chosen: permutations that move nothing become reshapes, and others join across them.
Value *simplify_permutation(Builder *builder, const Node *node);
// Whether transpositions on both sides of the reshape can be joined.
bool splits_and_merges(const Node *reshaping);

// Takes from a loop the variables that are constants, and those that nothing needs.
Value *prune_loop(Builder *builder, const Node *node, Values inputs);

// Folds arithmetic into weights, and padding and transposition into the operators that can take them.
Value *fuse(Builder *builder, const Node *node);

// Finds composite operators in their spelled-out forms.
Value *raise_composite(Builder *builder, const Node *node);

// Turns "dequantise, compute, quantise" into one node on codes.
Value *fuse_quantization(Builder *builder, const Node *node);

// The little of that which pays where a target has no such nodes: it moves codes, not the reals between them.
Value *cancel_rounding(Builder *builder, const Node *node);

// Finds the rule for the node's operator in a table indexed by operator.
static inline Value *apply_from(const Rule table[OP_COUNT], Builder *builder, const Node *node) {
  return table[node->op] ? table[node->op](builder, node) : NULL;
}
