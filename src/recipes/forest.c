#include "recipes/forest.h"

#include <math.h>

#include "base/numbers.h"

// The table of votes has a cell for each leaf and target, even where the file has no vote.
enum { MAX_CELLS_PER_VOTE = 1 << 12, MAX_CELLS = 1 << 28 };

Fork new_fork(ForkMode mode, bool missing_is_true, int32_t if_true, int32_t if_false) {
  static const bool holds[LEAF][OUTCOME_COUNT] = {
      [AT_MOST] = {[IS_BELOW] = true, [IS_EQUAL] = true},
      [BELOW] = {[IS_BELOW] = true},
      [AT_LEAST] = {[IS_ABOVE] = true, [IS_EQUAL] = true},
      [ABOVE] = {[IS_ABOVE] = true},
      [EQUAL] = {[IS_EQUAL] = true},
      [UNEQUAL] = {[IS_MISSING] = true, [IS_BELOW] = true, [IS_ABOVE] = true},
      [MEMBER] = {[IS_EQUAL] = true},
  };
  Fork fork = {.leaf = NO_LEAF};
  for (int i = 0; i < OUTCOME_COUNT; i++) fork.next[i] = holds[mode][i] ? if_true : if_false;
  if (missing_is_true) fork.next[IS_MISSING] = if_true;
  return fork;
}

int32_t find_tree_node(const NodeIndex *index, NodeId id) {
  const TreeNode *node = map_get(&index->places, SLICE_OF(id));
  require(node, "tree %lld has no node %lld", (long long)id.tree, (long long)id.node);
  return (int32_t)(node - index->nodes);
}

NodeIndex forest_link(Arena *arena, Forest *forest, const TreeNode *nodes, int count) {
  NodeIndex index = {{.arena = arena}, nodes};
  for (const TreeNode *node = nodes; node < nodes + count; node++) {
    require(!map_get(&index.places, SLICE_OF(node->id)), "tree %lld has two nodes %lld", (long long)node->id.tree,
            (long long)node->id.node);
    map_put(&index.places, SLICE_OF(node->id), node);
  }
  for (const TreeNode *node = nodes; node < nodes + count; node++) {
    if (node->mode == LEAF) {
      APPEND(arena, forest->forks, (Fork){.leaf = forest->leaf_count++});
      continue;
    }
    Fork fork =
        new_fork(node->mode, node->missing_is_true, find_tree_node(&index, (NodeId){node->id.tree, node->if_true}),
                 find_tree_node(&index, (NodeId){node->id.tree, node->if_false}));
    fork.feature = node->feature;
    fork.threshold = node->threshold;
    APPEND(arena, forest->forks, fork);
  }
  return index;
}

// The number of steps after which every path has reached its leaf.
static int forest_depth(Arena *arena, const Forest *forest) {
  int count = forest->forks.count;
  int64_t *parents = NEW_ARRAY(arena, int64_t, count);
  for (const Fork *fork = forest->forks.at; fork < forest->forks.at + count; fork++) {
    for (int i = 0; i < OUTCOME_COUNT && fork->leaf == NO_LEAF; i++) parents[fork->next[i]]++;
  }
  int *queue = NEW_ARRAY(arena, int, count);
  int *depths = NEW_ARRAY(arena, int, count);
  int queued = 0;
  for (int i = 0; i < count; i++) {
    if (!parents[i]) queue[queued++] = i;
  }
  for (int done = 0; done < queued; done++) {
    const Fork *fork = &forest->forks.at[queue[done]];
    for (int i = 0; i < OUTCOME_COUNT && fork->leaf == NO_LEAF; i++) {
      if (--parents[fork->next[i]]) continue;
      depths[fork->next[i]] = depths[queue[done]] + 1; // the queue is in order of depth
      queue[queued++] = fork->next[i];
    }
  }
  require(queued == count, "a tree has a cycle");
  return depths[queue[count - 1]];
}

static Value *table_of(Builder *builder, DType dtype, int64_t count, const void *data) {
  Type type = type_of_sizes(dtype, 1, &count);
  return constant_view(builder->arena, &type, data);
}

static Value *real_table(Builder *builder, DType dtype, int64_t count, const double *numbers) {
  Tensor tensor = {DTYPE_FLOAT64, 1, {count}, (void *)numbers};
  return table_of(builder, dtype, count, tensor_converted(builder->arena, &tensor, dtype).data);
}

// A leaf leads to itself.
static void set_forks(Builder *builder, const Forest *forest, Value **operands) {
  const Type *samples = &operands[FOREST_SAMPLES]->type;
  Arena *arena = builder->arena;
  int count = forest->forks.count;
  int32_t *features = NEW_ARRAY(arena, int32_t, count);
  int32_t *leaves = NEW_ARRAY(arena, int32_t, count);
  int32_t next_count = checked_int32((int64_t)count * OUTCOME_COUNT);
  int32_t *next = NEW_ARRAY(arena, int32_t, next_count);
  double *thresholds = NEW_ARRAY(arena, double, count);
  int64_t width = dim_is_known(samples->dims[1]) ? samples->dims[1].constant : INT32_MAX;
  for (int i = 0; i < count; i++) {
    const Fork *fork = &forest->forks.at[i];
    bool is_leaf = fork->leaf != NO_LEAF;
    require(is_leaf || (fork->feature >= 0 && fork->feature < width), "the input has no feature %lld",
            (long long)fork->feature);
    features[i] = is_leaf ? 0 : checked_int32(fork->feature);
    thresholds[i] = fork->threshold;
    leaves[i] = is_leaf ? fork->leaf : 0;
    for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
      next[i * OUTCOME_COUNT + outcome] = is_leaf ? i : fork->next[outcome];
  }
  operands[FOREST_ROOTS] = table_of(builder, DTYPE_INT32, forest->roots.count, forest->roots.at);
  operands[FOREST_FEATURES] = table_of(builder, DTYPE_INT32, count, features);
  operands[FOREST_THRESHOLDS] = real_table(builder, samples->dtype, count, thresholds);
  operands[FOREST_NEXT] = table_of(builder, DTYPE_INT32, next_count, next);
  operands[FOREST_LEAVES] = table_of(builder, DTYPE_INT32, count, leaves);
}

static double combined(Combiner combiner, double a, double b) {
  if (combiner == COMBINE_MIN) return fmin(a, b);
  return combiner == COMBINE_MAX ? fmax(a, b) : a + b;
}

// The target of each leaf, as in boosted trees; NULL if a leaf votes for several.
static const int32_t *sole_targets(Arena *arena, const Forest *forest) {
  int32_t *targets = NEW_ARRAY(arena, int32_t, forest->leaf_count);
  bool *has_voted = NEW_ARRAY(arena, bool, forest->leaf_count);
  for (int i = 0; i < forest->votes.count; i++) {
    Vote vote = forest->votes.at[i];
    if (has_voted[vote.leaf] && targets[vote.leaf] != vote.target) return NULL;
    has_voted[vote.leaf] = true;
    targets[vote.leaf] = (int32_t)vote.target;
  }
  return targets;
}

static void set_votes(Builder *builder, const Forest *forest, Combiner combiner, Value **operands) {
  const int32_t *targets = sole_targets(builder->arena, forest);
  int64_t width = targets ? 1 : forest->target_count;
  int64_t size = forest->leaf_count * width;
  require(targets || size <= min64(MAX_CELLS, (int64_t)MAX_CELLS_PER_VOTE * forest->votes.count),
          "it has too many leaves and targets for a table of its votes");
  double *weights = NEW_ARRAY(builder->arena, double, size);
  for (int64_t i = 0; i < size; i++) weights[i] = abstention(combiner);
  for (int i = 0; i < forest->votes.count; i++) {
    Vote vote = forest->votes.at[i];
    double *weight = &weights[vote.leaf * width + (targets ? 0 : vote.target)];
    *weight = combined(combiner, *weight, vote.weight);
  }
  Value *table = real_table(builder, operands[FOREST_SAMPLES]->type.dtype, size, weights);
  operands[FOREST_VOTES] = reshape(builder, table, INTEGERS_OF(builder, -1, width));
  if (width < forest->target_count)
    operands[FOREST_TARGETS] = table_of(builder, DTYPE_INT32, forest->leaf_count, targets);
}

Value *forest_scores(Builder *builder, const Forest *forest, Value *samples) {
  static const Combiner combiners[] = {
      [AVERAGE] = COMBINE_ADD, [SUM] = COMBINE_ADD, [MINIMUM] = COMBINE_MIN, [MAXIMUM] = COMBINE_MAX};
  require(forest->roots.count && forest->leaf_count, "it has no trees");
  require(checked_int32(forest->target_count) > 0, "it has no targets");
  for (int i = 0; i < forest->votes.count; i++) {
    int64_t target = forest->votes.at[i].target;
    require(target >= 0 && target < forest->target_count, "there is no target %lld", (long long)target);
  }
  const Combiner combiner = combiners[forest->aggregate];
  Values operands = values_new(builder->arena, FOREST_TARGETS + 1);
  operands.at[FOREST_SAMPLES] = samples;
  set_forks(builder, forest, operands.at);
  set_votes(builder, forest, combiner, operands.at);
  Attributes attributes = {
      .groups = (int32_t)forest->target_count, .size = forest_depth(builder->arena, forest), .combiner = combiner};
  Value *scores = build(builder, OP_FOREST, &attributes, operands);
  if (forest->aggregate == AVERAGE) return with_number(builder, OP_DIV, scores, forest->roots.count);
  if (forest->aggregate == SUM) return scores;
  return where(builder, with_number(builder, OP_EQUAL, scores, abstention(combiner)), scalar_like(builder, scores, 0),
               scores);
}
