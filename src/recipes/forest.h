// Decision trees as files list them, made into the tables of a FOREST.
#pragma once

#include "ops/compose.h"
#include "ops/forest.h"

// These two are in the order of ONNX's numbers for them.
typedef enum { AT_MOST, BELOW, AT_LEAST, ABOVE, EQUAL, UNEQUAL, MEMBER, LEAF } ForkMode;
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

// A fork that still lacks its feature and threshold.
Fork new_fork(ForkMode mode, bool missing_is_true, int32_t if_true, int32_t if_false);

typedef struct {
  int64_t tree, node;
} NodeId;

// A node as files list it, with the ids of its children.
typedef struct {
  NodeId id;
  ForkMode mode;
  int64_t feature;
  double threshold;
  int64_t if_true, if_false;
  bool missing_is_true;
} TreeNode;

typedef struct {
  Map places; // from a NodeId to its element of `nodes`
  const TreeNode *nodes;
} NodeIndex;

// Gives an empty forest a fork for each node, in order. The roots and votes are the caller's to add.
NodeIndex forest_link(Arena *arena, Forest *forest, const TreeNode *nodes, int count);
int32_t find_tree_node(const NodeIndex *index, NodeId id);

// [samples, targets], in the samples' type. A target that gets no vote scores zero. It checks the features, the
// targets and that no path is a cycle; the numbers of forks and leaves have to be in range.
Value *forest_scores(Builder *builder, const Forest *forest, Value *samples);
