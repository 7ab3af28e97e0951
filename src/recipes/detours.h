// Ways around an operator, or a form of one, that a runtime lacks. Each has the form of a target's rewrite: it returns
// the node's replacement, which changes no more than the rounding, or NULL if it knows none.
#pragma once

#include "ops/compose.h"

// ---- detours_movement.c

// EXPAND or TILE.
Value *repeat_by_concat(Builder *builder, const Node *node);
// GATHER or GATHER_ND: as a reshape or slices where the indices allow, else as a gather by a vector.
Value *gather_plainly(Builder *builder, const Node *node);
// A SLICE with negative steps.
Value *reverse_by_gather(Builder *builder, const Node *node);
Value *concat_in_groups(Builder *builder, const Node *node);
Value *split_by_slices(Builder *builder, const Node *node);
// A slice, a padding or a pointwise operator, on four axes.
Value *with_leading_axes(Builder *builder, const Node *node);
// A pointwise operator that broadcasts no more than its last operand, or for WHERE, nothing but numbers.
Value *with_whole_operands(Builder *builder, const Node *node);
// A batched product that broadcasts nothing.
Value *with_whole_batches(Builder *builder, const Node *node);

// ---- detours_arithmetic.c

// A node on constants, however large its result.
Value *folded(Builder *builder, const Node *node);
// A DEQUANTIZE with a scale for each channel.
Value *dequantize_then_scale(Builder *builder, const Node *node);
// A dense layer, channels last.
Value *dense_by_convolution(Builder *builder, const Node *node);
// A transposed convolution, channels last, that leaves out as much at its start as at its end, or one less.
Value *transposed_then_cropped(Builder *builder, const Node *node);
// A depthwise convolution, channels last.
Value *without_depth_multiplier(Builder *builder, const Node *node);
// An operator that gives positions or sizes in a type of its choice.
Value *giving_int32(Builder *builder, const Node *node);
Value *cast_in_steps(Builder *builder, const Node *node);
Value *ceil_by_floor(Builder *builder, const Node *node);
Value *sign_by_comparing(Builder *builder, const Node *node);
Value *power_by_products(Builder *builder, const Node *node);
// NOT or OR.
Value *logic_by_arithmetic(Builder *builder, const Node *node);
// A CUMSUM that is exclusive or reversed.
Value *plain_running_sum(Builder *builder, const Node *node);
// A batched product.
Value *with_constant_on_the_right(Builder *builder, const Node *node);
// Of a PRELU, channels last. The rewrite takes a node that has passed the test.
bool has_one_slope_for_each_channel(const Node *node);
Value *with_slopes_as_vector(Builder *builder, const Node *node);
Value *without_leaky_relu(Builder *builder, const Node *node);
