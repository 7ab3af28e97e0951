#include "recipes/forest.h"

#include <math.h>

#include "base/numbers.h"
#include "ops/steps.h"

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

// ---- The walk

typedef struct {
  Value *features, *thresholds, *next, *leaves;
  int depth;
} Walk;

// A leaf leads to itself.
static Walk plan_walk(Builder *builder, const Forest *forest, const Type *samples) {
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
  return (Walk){table_of(builder, DTYPE_INT32, count, features), real_table(builder, samples->dtype, count, thresholds),
                table_of(builder, DTYPE_INT32, next_count, next), table_of(builder, DTYPE_INT32, count, leaves),
                forest_depth(arena, forest)};
}

// The forks are [samples, trees].
enum { FORKS, SAMPLES };

static Value *weighted_test(Builder *builder, Op op, Values operands, int weight) {
  return where(builder, build(builder, op, NULL, operands), scalar(builder, DTYPE_INT32, weight),
               scalar(builder, DTYPE_INT32, 0));
}

static Value *descend(Builder *builder, const void *context, Value **variables, Value *level) {
  const Walk *walk = context;
  Value *forks = variables[FORKS];
  Value *tested = build(builder, OP_GATHER, ATTRIBUTES(.axis = 1, .batch_dims = 1),
                        VALUES(variables[SAMPLES], gather(builder, walk->features, forks, 0)));
  Values operands = VALUES(tested, gather(builder, walk->thresholds, forks, 0));
  Value *outcomes = binary(builder, OP_ADD, weighted_test(builder, OP_LESS_EQUAL, operands, IS_BELOW),
                           weighted_test(builder, OP_GREATER_EQUAL, operands, IS_ABOVE));
  Value *ways = binary(builder, OP_ADD, with_number(builder, OP_MUL, forks, OUTCOME_COUNT), outcomes);
  variables[FORKS] = gather(builder, walk->next, ways, 0);
  return NULL;
}

static Value *find_leaves(Builder *builder, const Forest *forest, Value *samples) {
  Walk walk = plan_walk(builder, forest, &samples->type);
  Value *shape = concat(builder, VALUES(size_of(builder, samples, 0), INTEGERS_OF(builder, forest->roots.count)), 0);
  Value *roots = expand(builder, table_of(builder, DTYPE_INT32, forest->roots.count, forest->roots.at), shape);
  Steps steps = {INTEGERS_OF(builder, walk.depth), VALUES(roots, samples), descend, &walk};
  if (walk.depth) run_steps(builder, &steps);
  return gather(builder, walk.leaves, steps.variables.at[FORKS], 0);
}

// ---- The votes

// What a leaf gives to a target that it has no vote for.
static double abstention(Aggregate aggregate) {
  if (aggregate == MINIMUM) return INFINITY;
  return aggregate == MAXIMUM ? -INFINITY : 0;
}

static double combined(Aggregate aggregate, double a, double b) {
  if (aggregate == MINIMUM) return fmin(a, b);
  return aggregate == MAXIMUM ? fmax(a, b) : a + b;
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

// [samples, trees, targets]
static Value *cast_votes(Builder *builder, const Forest *forest, Value *leaves, DType dtype) {
  const int32_t *targets = sole_targets(builder->arena, forest);
  int64_t width = targets ? 1 : forest->target_count;
  int64_t size = forest->leaf_count * width;
  require(targets || size <= min64(MAX_CELLS, (int64_t)MAX_CELLS_PER_VOTE * forest->votes.count),
          "it has too many leaves and targets for a table of its votes");
  double *weights = NEW_ARRAY(builder->arena, double, size);
  for (int64_t i = 0; i < size; i++) weights[i] = abstention(forest->aggregate);
  for (int i = 0; i < forest->votes.count; i++) {
    Vote vote = forest->votes.at[i];
    double *weight = &weights[vote.leaf * width + (targets ? 0 : vote.target)];
    *weight = combined(forest->aggregate, *weight, vote.weight);
  }
  Value *table = reshape(builder, real_table(builder, dtype, size, weights), INTEGERS_OF(builder, -1, width));
  Value *votes = gather(builder, table, leaves, 0);
  if (width == forest->target_count) return votes;

  Value *chosen = gather(builder, table_of(builder, DTYPE_INT32, forest->leaf_count, targets), leaves, 0);
  Value *all = count_up_to(builder, scalar(builder, DTYPE_INT32, (double)forest->target_count));
  return where(builder, binary(builder, OP_EQUAL, unsqueeze(builder, chosen, AXES(2)), all), votes,
               scalar(builder, dtype, abstention(forest->aggregate)));
}

Value *forest_scores(Builder *builder, const Forest *forest, Value *samples) {
  static const Op reductions[] = {
      [AVERAGE] = OP_REDUCE_MEAN, [SUM] = OP_REDUCE_SUM, [MINIMUM] = OP_REDUCE_MIN, [MAXIMUM] = OP_REDUCE_MAX};
  require(forest->roots.count && forest->leaf_count, "it has no trees");
  require(checked_int32(forest->target_count) > 0, "it has no targets");
  for (int i = 0; i < forest->votes.count; i++) {
    int64_t target = forest->votes.at[i].target;
    require(target >= 0 && target < forest->target_count, "there is no target %lld", (long long)target);
  }
  Value *votes = cast_votes(builder, forest, find_leaves(builder, forest, samples), samples->type.dtype);
  Value *scores = reduce(builder, reductions[forest->aggregate], votes, AXES(1), false);
  if (abstention(forest->aggregate) == 0) return scores;
  return where(builder, with_number(builder, OP_EQUAL, scores, abstention(forest->aggregate)),
               scalar_like(builder, scores, 0), scores);
}
