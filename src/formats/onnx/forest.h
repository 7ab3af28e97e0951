// Decision trees as tables, walked by gathers: every sample goes down every tree at once, one level a step.
#pragma once

#include "formats/onnx/ml.h"

// How a feature compares with a threshold: (feature <= threshold) + 2 * (feature >= threshold).
typedef enum { IS_MISSING, IS_BELOW, IS_ABOVE, IS_EQUAL, OUTCOME_COUNT } Outcome;
// In the order of TreeEnsemble's numbers for them.
typedef enum { AVERAGE, SUM, MINIMUM, MAXIMUM } Aggregate;
enum { NO_LEAF = -1 };

typedef struct {
  int64_t feature;
  double threshold;
  int32_t next[OUTCOME_COUNT];
  int32_t leaf; // the number of the leaf that it is, if it is one
} Fork;

typedef struct {
  int64_t leaf, target;
  double weight;
} Vote;

typedef struct {
  LIST(Fork) forks;
  LIST(int32_t) roots;
  LIST(Vote) votes;
  int32_t leaf_count;
  int64_t target_count;
  Aggregate aggregate;
} Forest;

// [samples, targets], in the samples' type. A target that gets no vote scores zero. It checks the features, the
// targets and that no path is a cycle; the numbers of forks and leaves have to be in range.
Value *forest_scores(Builder *builder, const Forest *forest, Value *samples);
