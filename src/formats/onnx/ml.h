// What the readers of ai.onnx.ml share. Where its specification is silent, they do as onnxruntime does.
#pragma once

#include "formats/onnx/reader.h"

// In the order of TreeEnsemble's numbers for them.
typedef enum { NO_TRANSFORM, SOFTMAX, LOGISTIC, SOFTMAX_ZERO, PROBIT } Transform;

static inline int64_t length_of(const Value *list) { return list ? type_count(&list->type) : 0; }

#define ML(name, read)                                                                                                 \
  { "ai.onnx.ml." name, read, .is_composite = true }

// The first input as a matrix with a row for each sample.
Value *read_samples(Import *import, DType dtype);
// A list that has to be there.
Value *required_list(Import *import, Value *(*get)(Import *import, const char *name), const char *name);
// The strings `classlabels_strings`, or else the integers of this name.
Value *read_labels(Import *import, const char *integers_name);
Transform read_transform(Import *import);
Value *transform_scores(Builder *builder, Value *scores, Transform transform);
// The same, but of the transforms only the probit applies to a lone score.
Value *transform_several(Builder *builder, Value *scores, Transform transform);
// The label of each row's first highest score.
Value *best_label(Builder *builder, Value *labels, Value *scores);
// The second of two labels where the one score of a row is above the threshold, and else the first.
Value *label_above(Builder *builder, Value *labels, Value *score, double threshold);
// The scores of two classes from that of the second: a share of 1, or else a margin around 0.
// The logistic transform takes it for a margin; the softmaxes do not apply.
Value *both_scores(Builder *builder, Value *score, bool is_share, Transform transform);
