// Outputs can hide a fault: an ArgMax drops all but one score, a softmax saturates, a branch is not taken. Probes are
// the values just before such nodes, paired by name in two models, to be compared or replaced in both.
#pragma once

#include "ir/model.h"

enum { SOURCE, WRITTEN, SIDES };

// A branch of the source that depends on the inputs' values.
typedef struct {
  const Node *node;
  Value *conditions[SIDES];              // the written model's is NULL if it was not found
  bool has_inner_forks[2], was_taken[2]; // for each of the node's graphs
} Fork;

typedef struct {
  const Entry *entries[SIDES];
  ValueList values[SIDES];
  LIST(Fork) forks;
} Probes;

Probes find_probes(Arena *arena, const Entry *source, const Entry *written);

// The side's entry with further outputs: its probes, and for the source then each fork's condition.
const Entry *with_probes(Arena *arena, const Probes *probes, int side);
