// Coordinates and updates, for those who build GATHER_ND and the scatters.
#pragma once

#include "ops/builder.h"

// The pointwise operator of each combiner.
extern const Op combiner_ops[COMBINER_COUNT];

// Whether the kernels only copy bytes from this operand, which then need not be aligned.
static inline bool only_copies_from(const Node *node, int operand) {
  return node->op == OP_CONCAT ||
         (operand == 0 && (node->op == OP_GATHER || node->op == OP_SLICE || node->op == OP_TRANSPOSE));
}

// Coordinates on the first `count` axes: `indices` on one axis, and each element's own position on the others.
Value *coordinates_around(Builder *builder, Value *indices, int axis, int count);
// The data with the indexed parts replaced by the updates, or combined with them. Indices may be negative.
Value *scatter(Builder *builder, Value *data, Value *indices, Value *updates);
Value *scatter_reduce(Builder *builder, Combiner combiner, Value *data, Value *indices, Value *updates);
// The positions of the true elements of a vector.
Value *true_positions(Builder *builder, Value *mask);
