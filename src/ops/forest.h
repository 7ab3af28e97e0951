// An ensemble of decision trees, as tables.
#pragma once

#include <math.h>

#include "ir/attributes.h"

// How a feature compares with a threshold: (feature <= threshold) + 2 * (feature >= threshold).
typedef enum { IS_MISSING, IS_BELOW, IS_ABOVE, IS_EQUAL, OUTCOME_COUNT } Outcome;

// The operands of FOREST. All but the first are constants, and those from FOREST_ROOTS on are int32.
enum {
  FOREST_SAMPLES,    // [samples, features]
  FOREST_THRESHOLDS, // [forks]
  FOREST_VOTES,      // [leaves, targets], or with FOREST_TARGETS [leaves, 1]
  FOREST_ROOTS,      // [trees]
  FOREST_FEATURES,   // [forks]
  FOREST_NEXT,       // [forks * OUTCOME_COUNT]; a fork that is a leaf leads to itself
  FOREST_LEAVES,     // [forks]: which leaf each is
  FOREST_TARGETS,    // [leaves]: the one target that each votes for; optional
};

// What a leaf gives to a target that it has no vote for.
static inline double abstention(Combiner combiner) {
  if (combiner == COMBINE_MIN) return INFINITY;
  return combiner == COMBINE_MAX ? -INFINITY : 0;
}
