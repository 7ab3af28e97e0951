// Operators that rescale elements by their neighbours. They are defined by their decompositions.
#include "ops/compose.h"

// x less its maximum along the axis, so that exp() cannot overflow.
static Value *shifted(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  return binary(builder, OP_SUB, x, reduce(builder, OP_REDUCE_MAX, x, AXES((int8_t)node->attributes.axis), true));
}

static Value *sum_along_axis(Builder *builder, const Node *node, Value *x) {
  return reduce(builder, OP_REDUCE_SUM, x, AXES((int8_t)node->attributes.axis), true);
}

static Value *decompose_softmax(Builder *builder, const Node *node) {
  Value *powers = unary(builder, OP_EXP, shifted(builder, node));
  return binary(builder, OP_DIV, powers, sum_along_axis(builder, node, powers));
}

static Value *decompose_log_softmax(Builder *builder, const Node *node) {
  Value *x = shifted(builder, node);
  return binary(builder, OP_SUB, x, unary(builder, OP_LOG, sum_along_axis(builder, node, unary(builder, OP_EXP, x))));
}

OPERATOR(SOFTMAX, .required = 1, .types = FLOATS, .traits = ONE_AXIS, .decompose = decompose_softmax);
OPERATOR(LOG_SOFTMAX, .required = 1, .types = FLOATS, .traits = ONE_AXIS, .decompose = decompose_log_softmax);

static void infer_normalize(Arena *arena, Node *node) {
  node->attributes.axes = axes_sorted(node->attributes.axes);
  require(node->attributes.axes.count > 0, "there is no axis to normalise over");
  if (node_input(node, 1)) require_broadcasts_to(arena, input_type(node, 1), input_type(node, 0), "the scale");
  if (node_input(node, 2)) require_broadcasts_to(arena, input_type(node, 2), input_type(node, 0), "the bias");
}

static Value *decompose_normalize(Builder *builder, const Node *node) {
  Axes axes = node->attributes.axes;
  Value *x = node->inputs.at[0];
  if (!node->attributes.uncentered) x = binary(builder, OP_SUB, x, reduce(builder, OP_REDUCE_MEAN, x, axes, true));
  Value *variance = reduce(builder, OP_REDUCE_MEAN, binary(builder, OP_MUL, x, x), axes, true);
  x = binary(builder, OP_MUL, x,
             unary(builder, OP_RSQRT, with_number(builder, OP_ADD, variance, node->attributes.epsilon)));
  if (node_input(node, 1)) x = binary(builder, OP_MUL, x, node->inputs.at[1]);
  return node_input(node, 2) ? binary(builder, OP_ADD, x, node->inputs.at[2]) : x;
}

// (x, scale?, bias?) gives (x - mean) / sqrt(variance + epsilon) * scale + bias, with the population variance over
// the axes. `uncentered` leaves the mean in. This is layer, instance, group and RMS normalisation.
OPERATOR(NORMALIZE, .required = 1, .optional = 2, .types = FLOATS, .traits = SOME_AXES, .infer = infer_normalize,
         .decompose = decompose_normalize);

static void infer_lrn(Arena *arena, Node *node) {
  require(output_type(node)->rank >= 3, "the input has no spatial axes");
  require(node->attributes.size > 0 && node->attributes.size <= 4096, "the size is out of range");
}

static Value *decompose_lrn(Builder *builder, const Node *node) {
  const Attributes *attributes = &node->attributes;
  Value *x = node->inputs.at[0];
  int rank = rank_of(x);
  int axis = attributes->channels_last ? rank - 1 : 1;
  Value *squares =
      pad_along(builder, binary(builder, OP_MUL, x, x), axis, (attributes->size - 1) / 2, attributes->size / 2, NULL);
  Value *sum = slice(builder, squares, axis, attributes->size - 1, INT64_MAX);
  for (int first = 0; first < attributes->size - 1; first++) {
    sum = binary(builder, OP_ADD, sum, slice(builder, squares, axis, first, first + 1 - attributes->size));
  }
  Value *base = with_number(builder, OP_ADD, with_number(builder, OP_MUL, sum, attributes->alpha), attributes->epsilon);
  return binary(builder, OP_DIV, x, with_number(builder, OP_POW, base, attributes->beta));
}

// x / (epsilon + alpha * the sum of the squares of `size` channels) ^ beta. An even size reaches further up.
OPERATOR(LRN, .required = 1, .types = FLOATS, .traits = HAS_LAYOUT, .infer = infer_lrn, .decompose = decompose_lrn);
