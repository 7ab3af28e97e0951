// ai.onnx.ml: the two ways in which it lists decision trees.
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "formats/onnx/ml.h"
#include "recipes/forest.h"

// ---- Lists with an element for each node or vote

static Tensor column(Import *import, const Value *list, const char *name, int64_t count, DType dtype) {
  require(length_of(list) == count, "'%s' has %lld elements, not %lld", name, (long long)length_of(list),
          (long long)count);
  if (!list) return (Tensor){dtype, 1};
  require(dtype_in(list->type.dtype, NUMBERS), "'%s' does not hold numbers", name);
  Tensor tensor = constant_tensor(import->arena, list);
  return tensor.dtype == dtype ? tensor : tensor_converted(import->arena, &tensor, dtype);
}

static const int64_t *integer_column(Import *import, const char *name, int64_t count) {
  return column(import, ints_attribute(import, name), name, count, DTYPE_INT64).data;
}

static const double *tensor_column(Import *import, const char *name, int64_t count) {
  return column(import, tensor_attribute(import, name), name, count, DTYPE_FLOAT64).data;
}

// The floats of this name, or the tensor that stands for them; NULL if there is neither.
static Value *real_list(Import *import, const char *name) {
  Value *floats = floats_attribute(import, name);
  Value *tensor = tensor_attribute(import, format_text(import->arena, "%s_as_tensor", name));
  return length_of(tensor) ? flattened(import->builder, tensor) : floats;
}

static const double *real_column(Import *import, const char *name, int64_t count) {
  return column(import, real_list(import, name), name, count, DTYPE_FLOAT64).data;
}

static const int64_t *read_missing_flags(Import *import, int64_t count) {
  const char *name = "nodes_missing_value_tracks_true";
  ignore_attribute(import, "nodes_hitrates"); // hints for speed
  ignore_attribute(import, "nodes_hitrates_as_tensor");
  return length_of(ints_attribute(import, name)) ? integer_column(import, name, count)
                                                 : NEW_ARRAY(import->arena, int64_t, count);
}

static Value *tree_samples(Import *import) {
  return read_samples(import, input(import, 0)->type.dtype == DTYPE_FLOAT64 ? DTYPE_FLOAT64 : DTYPE_FLOAT32);
}

// ---- TreeEnsemble: the forks by position, and then the leaves

static int32_t checked_position(int64_t position, int64_t count) {
  require(position >= 0 && position < count, "a tree refers to the node %lld of %lld", (long long)position,
          (long long)count);
  return (int32_t)position;
}

static const int32_t *read_branches(Import *import, const char *side, int64_t fork_count, int64_t leaf_count) {
  const int64_t *positions = integer_column(import, format_text(import->arena, "nodes_%snodeids", side), fork_count);
  const int64_t *is_leaf = integer_column(import, format_text(import->arena, "nodes_%sleafs", side), fork_count);
  int32_t *branches = NEW_ARRAY(import->arena, int32_t, fork_count);
  for (int64_t i = 0; i < fork_count; i++) {
    branches[i] = is_leaf[i] ? checked_int32(fork_count + checked_position(positions[i], leaf_count))
                             : checked_position(positions[i], fork_count);
  }
  return branches;
}

static int compare_reals(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// A test of equality becomes a binary search of the sorted members, through new forks.
static Fork search_members(Arena *arena, Forest *forest, Fork test, const double *members, int64_t count) {
  Fork fork = test;
  int64_t middle = count / 2;
  fork.threshold = members[middle];
  for (Outcome side = IS_BELOW; side <= IS_ABOVE; side++) {
    int64_t rest = side == IS_BELOW ? middle : count - middle - 1;
    if (!rest) continue;
    Fork next = search_members(arena, forest, test, side == IS_BELOW ? members : members + middle + 1, rest);
    fork.next[side] = forest->forks.count;
    APPEND(arena, forest->forks, next);
  }
  return fork;
}

// Each set ends with a NaN.
static void read_member_sets(Import *import, Forest *forest, const double *modes, int fork_count) {
  int64_t count = length_of(tensor_attribute(import, "membership_values"));
  size_t size = (size_t)count * sizeof(double);
  double *members = arena_copy(import->arena, tensor_column(import, "membership_values", count), size);
  int64_t begin = 0;
  for (int i = 0; i < fork_count; i++) {
    if (modes[i] != MEMBER) continue;
    require(begin < count, "'membership_values' has too few sets");
    int64_t end = begin;
    while (end < count && !isnan(members[end])) end++;
    qsort(members + begin, (size_t)(end - begin), sizeof *members, compare_reals);
    Fork fork = forest->forks.at[i];
    if (end == begin) fork.next[IS_EQUAL] = fork.next[IS_BELOW];
    if (end > begin) fork = search_members(import->arena, forest, fork, members + begin, end - begin);
    forest->forks.at[i] = fork;
    begin = end + 1;
  }
}

static int read_number_up_to(Import *import, const char *name, int fallback, int last) {
  int64_t number = int_attribute(import, name, fallback);
  require_supported(number >= 0 && number <= last, "%s=%lld is not supported", name, (long long)number);
  return (int)number;
}

static Value *read_tree_ensemble(Import *import) {
  Arena *arena = import->arena;
  int count = checked_int32(length_of(required_list(import, ints_attribute, "nodes_featureids")));
  Forest forest = {.leaf_count = checked_int32(length_of(required_list(import, ints_attribute, "leaf_targetids"))),
                   .target_count = int_attribute(import, "n_targets", 0),
                   .aggregate = read_number_up_to(import, "aggregate_function", SUM, MAXIMUM)};
  const int64_t *features = integer_column(import, "nodes_featureids", count);
  const double *thresholds = tensor_column(import, "nodes_splits", count);
  const double *modes = tensor_column(import, "nodes_modes", count);
  const int64_t *missing_is_true = read_missing_flags(import, count);
  const int32_t *if_true = read_branches(import, "true", count, forest.leaf_count);
  const int32_t *if_false = read_branches(import, "false", count, forest.leaf_count);
  for (int i = 0; i < count; i++) {
    require(modes[i] >= 0 && modes[i] <= MEMBER, "there is no node mode %g", modes[i]);
    Fork fork = new_fork((ForkMode)modes[i], missing_is_true[i], if_true[i], if_false[i]);
    fork.feature = features[i];
    fork.threshold = thresholds[i];
    APPEND(arena, forest.forks, fork);
  }
  const int64_t *targets = integer_column(import, "leaf_targetids", forest.leaf_count);
  const double *weights = tensor_column(import, "leaf_weights", forest.leaf_count);
  for (int i = 0; i < forest.leaf_count; i++) {
    APPEND(arena, forest.forks, (Fork){.leaf = i});
    APPEND(arena, forest.votes, (Vote){i, targets[i], weights[i]});
  }
  read_member_sets(import, &forest, modes, count);
  const Value *roots = required_list(import, ints_attribute, "tree_roots");
  const int64_t *positions = constant_integers(arena, roots);
  for (int64_t i = 0; i < length_of(roots); i++) APPEND(arena, forest.roots, checked_position(positions[i], count));

  Value *scores = forest_scores(import->builder, &forest, tree_samples(import));
  scores = transform_several(import->builder, scores, read_number_up_to(import, "post_transform", 0, PROBIT));
  return cast(import->builder, scores, input(import, 0)->type.dtype);
}

// ---- The regressor and the classifier: nodes by the ids of their tree and their own

static ForkMode mode_named(Arena *arena, Slice name) {
  static const char *const names[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE", "BRANCH_GT",
                                      "BRANCH_EQ",  "BRANCH_NEQ", NULL,         "LEAF"};
  for (ForkMode mode = 0; mode <= LEAF; mode++) {
    if (names[mode] && slice_is(name, names[mode])) return mode;
  }
  fail("there is no node mode '%s'", slice_to_text(arena, name));
}

// A tree's first node is its root.
static NodeIndex read_nodes(Import *import, Forest *forest) {
  Arena *arena = import->arena;
  const Value *modes = required_list(import, strings_attribute, "nodes_modes");
  int count = checked_int32(length_of(modes));
  const int64_t *trees = integer_column(import, "nodes_treeids", count);
  const int64_t *ids = integer_column(import, "nodes_nodeids", count);
  const int64_t *features = integer_column(import, "nodes_featureids", count);
  const double *thresholds = real_column(import, "nodes_values", count);
  const int64_t *missing_is_true = read_missing_flags(import, count);
  const int64_t *if_true = integer_column(import, "nodes_truenodeids", count);
  const int64_t *if_false = integer_column(import, "nodes_falsenodeids", count);
  TreeNode *nodes = NEW_ARRAY(arena, TreeNode, count);
  Map seen_trees = {.arena = arena};
  for (int i = 0; i < count; i++) {
    ForkMode mode = mode_named(arena, ((const Slice *)modes->data)[i]);
    nodes[i] =
        (TreeNode){{trees[i], ids[i]}, mode, features[i], thresholds[i], if_true[i], if_false[i], missing_is_true[i]};
    if (map_get(&seen_trees, SLICE_OF(trees[i]))) continue;
    map_put(&seen_trees, SLICE_OF(trees[i]), trees);
    APPEND(arena, forest->roots, i);
  }
  return forest_link(arena, forest, nodes, count);
}

// The names of the votes' lists start with `prefix`. Old exporters give votes to inner nodes too, which never count.
static Forest read_forest(Import *import, const char *prefix) {
  Arena *arena = import->arena;
  Forest forest = {.aggregate = SUM};
  NodeIndex index = read_nodes(import, &forest);
  const char *targets_name = format_text(arena, "%s_ids", prefix);
  int64_t count = length_of(required_list(import, ints_attribute, targets_name));
  const int64_t *targets = integer_column(import, targets_name, count);
  const int64_t *trees = integer_column(import, format_text(arena, "%s_treeids", prefix), count);
  const int64_t *nodes = integer_column(import, format_text(arena, "%s_nodeids", prefix), count);
  const double *weights = real_column(import, format_text(arena, "%s_weights", prefix), count);
  for (int64_t i = 0; i < count; i++) {
    int32_t leaf = forest.forks.at[find_tree_node(&index, (NodeId){trees[i], nodes[i]})].leaf;
    if (leaf != NO_LEAF) APPEND(arena, forest.votes, (Vote){leaf, targets[i], weights[i]});
  }
  return forest;
}

static Value *scores_with_base(Import *import, const Forest *forest, Value *base) {
  Value *scores = forest_scores(import->builder, forest, tree_samples(import));
  if (!length_of(base)) return scores;
  require(length_of(base) == forest->target_count, "'base_values' does not have a number for each score");
  return binary(import->builder, OP_ADD, scores, cast(import->builder, base, scores->type.dtype));
}

static Value *read_tree_regressor(Import *import) {
  static const char *const aggregates[] = {"AVERAGE", "SUM", "MIN", "MAX", NULL};
  Forest forest = read_forest(import, "target");
  forest.target_count = int_attribute(import, "n_targets", 0);
  forest.aggregate = choice_attribute(import, "aggregate_function", aggregates, SUM);
  Value *scores = scores_with_base(import, &forest, real_list(import, "base_values"));
  return cast(import->builder, transform_several(import->builder, scores, read_transform(import)), DTYPE_FLOAT32);
}

// With two classes and votes for only one id, the votes are the second class's: shares if none is negative.
static Value *read_tree_classifier(Import *import) {
  Builder *builder = import->builder;
  Value *labels = read_labels(import, "classlabels_int64s");
  Value *base = real_list(import, "base_values");
  Transform transform = read_transform(import);
  Forest forest = read_forest(import, "class");
  bool has_one_score = length_of(labels) == 2;
  bool is_share = true;
  for (int i = 0; i < forest.votes.count; i++) {
    has_one_score &= forest.votes.at[i].target == forest.votes.at[0].target;
    is_share &= forest.votes.at[i].weight >= 0;
  }
  if (!has_one_score) {
    forest.target_count = length_of(labels);
    Value *scores = scores_with_base(import, &forest, base);
    Value *results = cast(builder, transform_several(builder, scores, transform), DTYPE_FLOAT32);
    return build_tuple(builder, VALUES(best_label(builder, labels, scores), results));
  }
  forest.target_count = 1;
  for (int i = 0; i < forest.votes.count; i++) forest.votes.at[i].target = 0;
  Value *score = scores_with_base(import, &forest, length_of(base) == 2 ? slice(builder, base, 0, 1, 2) : base);
  Value *results = cast(builder, both_scores(builder, score, is_share, transform), DTYPE_FLOAT32);
  return build_tuple(builder, VALUES(label_above(builder, labels, score, is_share ? 0.5 : 0), results));
}

const OperatorReader onnx_tree_readers[] = {
    ML("TreeEnsemble", read_tree_ensemble),
    ML("TreeEnsembleClassifier", read_tree_classifier),
    ML("TreeEnsembleRegressor", read_tree_regressor),
    {0},
};
