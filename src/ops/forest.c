// Decision trees. Where there is no kernel, gathers take every sample down every tree at once, one level a step.
#include "ops/forest.h"

#include "ops/compose.h"
#include "ops/steps.h"

static void infer_forest(Arena *arena, Node *node) {
  const Attributes *attributes = &node->attributes;
  for (int i = 0; i < node->inputs.count; i++) {
    require_rank(arena, input_type(node, i), i == FOREST_SAMPLES || i == FOREST_VOTES ? 2 : 1, "an operand");
    require(i == FOREST_SAMPLES || (node->inputs.at[i]->is_constant && type_count(input_type(node, i)) > 0),
            "a table is empty, or is not a constant");
    require(i < FOREST_ROOTS || input_type(node, i)->dtype == DTYPE_INT32, "a table of positions is not int32");
  }
  require(attributes->size >= 0 && attributes->groups > 0 && attributes->combiner != COMBINE_MUL,
          "its attributes are out of range");
  const int64_t forks = type_count(input_type(node, FOREST_THRESHOLDS));
  const Dim *votes = input_type(node, FOREST_VOTES)->dims;
  const Value *targets = node_input(node, FOREST_TARGETS);
  require_size(input_type(node, FOREST_FEATURES)->dims[0], dim_of(forks), "the table of features");
  require_size(input_type(node, FOREST_LEAVES)->dims[0], dim_of(forks), "the table of leaves");
  require_size(input_type(node, FOREST_NEXT)->dims[0], dim_of(forks * OUTCOME_COUNT), "the table of ways");
  require_size(votes[1], dim_of(targets ? 1 : attributes->groups), "a leaf's row of votes");
  if (targets) require_size(targets->type.dims[0], votes[0], "the table of targets");
  output_type(node)->dims[1] = dim_of(attributes->groups);
}

// The forks are [samples, trees].
enum { FORKS, SAMPLES };

static Value *weighted_test(Builder *builder, Op op, Values operands, int weight) {
  return where(builder, build(builder, op, NULL, operands), scalar(builder, DTYPE_INT32, weight),
               scalar(builder, DTYPE_INT32, 0));
}

static Value *descend(Builder *builder, const void *context, Value **variables, Value *level) {
  Value *const *tables = context;
  Value *forks = variables[FORKS];
  Value *tested = build(builder, OP_GATHER, ATTRIBUTES(.axis = 1, .batch_dims = 1),
                        VALUES(variables[SAMPLES], gather(builder, tables[FOREST_FEATURES], forks, 0)));
  Values operands = VALUES(tested, gather(builder, tables[FOREST_THRESHOLDS], forks, 0));
  Value *outcomes = binary(builder, OP_ADD, weighted_test(builder, OP_LESS_EQUAL, operands, IS_BELOW),
                           weighted_test(builder, OP_GREATER_EQUAL, operands, IS_ABOVE));
  Value *ways = binary(builder, OP_ADD, with_number(builder, OP_MUL, forks, OUTCOME_COUNT), outcomes);
  variables[FORKS] = gather(builder, tables[FOREST_NEXT], ways, 0);
  return NULL;
}

static Value *find_leaves(Builder *builder, const Node *node) {
  Value *const *tables = node->inputs.at;
  Value *samples = tables[FOREST_SAMPLES];
  Value *shape = concat(builder, VALUES(size_of(builder, samples, 0), size_of(builder, tables[FOREST_ROOTS], 0)), 0);
  Steps steps = {INTEGERS_OF(builder, node->attributes.size),
                 VALUES(expand(builder, tables[FOREST_ROOTS], shape), samples), descend, tables};
  if (node->attributes.size) run_steps(builder, &steps);
  return gather(builder, tables[FOREST_LEAVES], steps.variables.at[FORKS], 0);
}

static Value *decompose_forest(Builder *builder, const Node *node) {
  static const Op reductions[] = {
      [COMBINE_ADD] = OP_REDUCE_SUM, [COMBINE_MIN] = OP_REDUCE_MIN, [COMBINE_MAX] = OP_REDUCE_MAX};
  const Combiner combiner = node->attributes.combiner;
  Value *leaves = find_leaves(builder, node);
  Value *votes = gather(builder, node->inputs.at[FOREST_VOTES], leaves, 0);
  if (node_input(node, FOREST_TARGETS)) {
    Value *chosen = unsqueeze(builder, gather(builder, node->inputs.at[FOREST_TARGETS], leaves, 0), AXES(2));
    Value *all = count_up_to(builder, scalar(builder, DTYPE_INT32, node->attributes.groups));
    votes = where(builder, binary(builder, OP_EQUAL, chosen, all), votes,
                  scalar_like(builder, votes, abstention(combiner)));
  }
  return reduce(builder, reductions[combiner], votes, AXES(1), false);
}

// Gives [samples, targets], of which there are `groups`. Every path has reached its leaf after `size` steps. The
// `combiner` makes one score of the trees' votes.
OPERATOR(FOREST, .required = FOREST_TARGETS, .optional = 1, .types = FLOATS,
         .parameters = OPERAND(MAX_OPERANDS) - OPERAND(FOREST_ROOTS), .traits = DISCONTINUOUS, .infer = infer_forest,
         .decompose = decompose_forest);
