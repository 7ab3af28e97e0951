// Losses over scores [N, classes, ...] and labels [N, ...].
#include "formats/onnx/reader.h"
#include "recipes/precision.h"

static Value *likelihood_loss(Import *import, Value *logarithms) {
  enum { NONE, SUM, MEAN };
  static const char *const reductions[] = {"none", "sum", "mean", NULL};
  Builder *builder = import->builder;
  Value *labels = input(import, 1);
  Value *is_ignored = NULL;
  if (find_attribute(import, "ignore_index", ONNX_ATTRIBUTE_TYPE(INT))) {
    Value *ignored = as_scalar(builder, INTEGERS_OF(builder, int_attribute(import, "ignore_index", 0)));
    is_ignored = binary(builder, OP_EQUAL, cast(builder, labels, DTYPE_INT64), ignored);
    labels = where(builder, is_ignored, scalar_like(builder, labels, 0), labels);
  }
  Value *chosen = build(builder, OP_GATHER_ELEMENTS, ATTRIBUTES(.axis = 1),
                        VALUES(logarithms, unsqueeze(builder, labels, AXES(1))));
  Value *losses = unary(builder, OP_NEG, squeeze(builder, chosen, AXES(1)));
  Value *weights = expand(builder, scalar_like(builder, losses, 1), shape_of(builder, labels));
  if (optional_input(import, 2)) {
    require_rank(import->arena, &input(import, 2)->type, 1, "the list of weights");
    weights = gather(builder, widened(builder, input(import, 2)), labels, 0);
    losses = binary(builder, OP_MUL, losses, weights);
  }
  if (is_ignored) {
    weights = where(builder, is_ignored, scalar_like(builder, losses, 0), weights);
    losses = where(builder, is_ignored, scalar_like(builder, losses, 0), losses);
  }

  int reduction = choice_attribute(import, "reduction", reductions, MEAN);
  Axes all = axes_range(0, rank_of(labels));
  if (reduction != NONE) losses = reduce(builder, OP_REDUCE_SUM, losses, all, false);
  if (reduction == MEAN) losses = binary(builder, OP_DIV, losses, reduce(builder, OP_REDUCE_SUM, weights, all, false));
  return cast(builder, losses, input(import, 0)->type.dtype);
}

static Value *read_likelihood_loss(Import *import) {
  return likelihood_loss(import, widened(import->builder, input(import, 0)));
}

static Value *read_cross_entropy_loss(Import *import) {
  Builder *builder = import->builder;
  Value *scores = input(import, 0);
  Value *logarithms = build(builder, OP_LOG_SOFTMAX, ATTRIBUTES(.axis = 1), VALUES(widened(builder, scores)));
  return build_tuple(builder,
                     VALUES(likelihood_loss(import, logarithms), cast(builder, logarithms, scores->type.dtype)));
}

const OperatorReader onnx_loss_readers[] = {
    {"NegativeLogLikelihoodLoss", read_likelihood_loss, .is_composite = true},
    {"SoftmaxCrossEntropyLoss", read_cross_entropy_loss, .is_composite = true},
    {0},
};
