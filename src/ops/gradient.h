// Reverse-mode differentiation. Gradients are built from ordinary operators, so they run and convert as any graph does.
#pragma once

#include "ops/compose.h"

// The derivative of the sum of y's elements by each variable. No variable is a constant. An operator without a rule
// is differentiated through its decomposition; a node that has neither is refused by name.
Values differentiate(Builder *builder, Value *y, Values variables);

// ---- For the rules

// The question that a rule answers: what is the gradient of one operand, given those of the node's results?
typedef struct {
  Builder *builder;
  const Node *node;
  const Attributes *attributes;
  int operand;
  Value *x;      // that operand
  Value *y, *dy; // the first result, and its gradient
  Values dys;    // of all the results
} Backward;

// A pointwise operator's rule leaves the summing over broadcast axes to its caller.
typedef Value *(*GradientRule)(const Backward *at);

// An operator has a row in at most one of them.
extern const GradientRule pointwise_gradients[OP_COUNT], movement_gradients[OP_COUNT], layer_gradients[OP_COUNT];

// Sums over the axes along which `operand` was broadcast to the gradient's shape.
Value *sum_to_shape_of(Builder *builder, Value *gradient, Value *operand);
int64_t known_size(const Value *x, int axis);

// Strided slices along one axis: part i has the positions first + i * dilation + j * stride, for every j.
typedef struct {
  int axis;
  int64_t first, stride, dilation;
} Comb;

// Adds the parts into zeros, whose axis has this size. Positions outside it are dropped.
Value *sum_of_slices(Builder *builder, Values parts, Comb comb, int64_t size);
