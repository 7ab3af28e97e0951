// Linear models, tree ensembles and support vector machines. They compute in float64.
#include <math.h>

#include "base/numbers.h"
#include "formats/coreml/stages.h"
#include "recipes/features.h"
#include "recipes/forest.h"
#include "recipes/support_vectors.h"

// All the inputs, end to end, as a matrix of one row.
static Value *read_sample(const Stage *stage) {
  Builder *builder = stage->builder;
  Values parts = values_new(builder->arena, stage->inputs.count);
  for (int i = 0; i < parts.count; i++)
    parts.at[i] =
        reshape(builder, cast(builder, stage->inputs.at[i].value, DTYPE_FLOAT64), INTEGERS_OF(builder, 1, -1));
  return concat(builder, parts, 1);
}

// A row from each message of a field, which holds only a list of reals.
static Value *read_rows(Arena *arena, const Message *message, int field) {
  int numbers = coreml_schema[field].target + 1;
  int count = field_count(message, field);
  require(count > 0, "'%s' is empty", coreml_schema[field].name);
  int width = field_count(get_message_at(message, field, 0), numbers);
  for (int row = 0; row < count; row++)
    require(field_count(get_message_at(message, field, row), numbers) == width, "the rows of '%s' differ in length",
            coreml_schema[field].name);
  Type type = type_of_sizes(DTYPE_FLOAT64, 2, (int64_t[]){count, width});
  double *matrix = tensor_new(arena, &type).data;
  for (int64_t i = 0; i < (int64_t)count * width; i++)
    matrix[i] = get_real_at(get_message_at(message, field, (int)(i / width)), numbers, (int)(i % width));
  return constant_view(arena, &type, matrix);
}

static Value *both_shares(Builder *builder, Value *second) {
  return concat(builder, VALUES(binary(builder, OP_SUB, scalar_like(builder, second, 1), second), second), 1);
}

static Value *softmax(Builder *builder, Value *scores) {
  return build(builder, OP_SOFTMAX, ATTRIBUTES(.axis = 1), VALUES(scores));
}

// The first class has no score of its own: it is the reference, at zero.
static Value *softmax_with_reference(Builder *builder, Value *scores) {
  return softmax(builder, pad(builder, scores, INTEGERS_OF(builder, 0, 1), INTEGERS_OF(builder, 0, 0), NULL));
}

// ---- Linear models

static Value *normal_distribution(Builder *builder, Value *x) {
  Value *error = unary(builder, OP_ERF, with_number(builder, OP_MUL, x, M_SQRT1_2));
  return with_number(builder, OP_MUL, with_number(builder, OP_ADD, error, 1), 0.5);
}

static Value *linear_scores(const Stage *stage, const Message *model, int weights, int offsets) {
  Arena *arena = stage->builder->arena;
  return dot_rows(stage->builder, read_sample(stage), read_rows(arena, model, weights),
                  field_present(model, offsets) ? read_vector(arena, model, offsets) : NULL);
}

static void read_linear_regressor(Stage *stage, const Message *model) {
  Builder *builder = stage->builder;
  Value *scores = linear_scores(stage, model, CML_GLM_REGRESSOR__WEIGHTS, CML_GLM_REGRESSOR__OFFSET);
  switch (get_int(model, CML_GLM_REGRESSOR__POST_EVALUATION_TRANSFORM)) {
  case CML_GLM_REGRESSOR_POST_EVALUATION_TRANSFORM__NOTRANSFORM: break;
  case CML_GLM_REGRESSOR_POST_EVALUATION_TRANSFORM__LOGIT: scores = unary(builder, OP_SIGMOID, scores); break;
  case CML_GLM_REGRESSOR_POST_EVALUATION_TRANSFORM__PROBIT: scores = normal_distribution(builder, scores); break;
  default: fail("its transform is not known");
  }
  give_sole_output(stage, squeeze(builder, scores, AXES(0)));
}

static void read_linear_classifier(Stage *stage, const Message *model) {
  Builder *builder = stage->builder;
  Value *scores = linear_scores(stage, model, CML_GLM_CLASSIFIER__WEIGHTS, CML_GLM_CLASSIFIER__OFFSET);
  bool is_probit = get_int(model, CML_GLM_CLASSIFIER__POST_EVALUATION_TRANSFORM);
  Value *shares = is_probit ? normal_distribution(builder, scores) : unary(builder, OP_SIGMOID, scores);
  if (dim_is(scores->type.dims[1], 1)) {
    shares = both_shares(builder, shares);
  } else {
    require(!is_probit, "the probit is defined for two classes only");
    bool is_one_against_rest = get_int(model, CML_GLM_CLASSIFIER__CLASS_ENCODING);
    shares = is_one_against_rest ? normalized_rows(builder, shares, NORM_L1) : softmax_with_reference(builder, scores);
  }
  give_classes(stage, shares, read_label_list(builder->arena, model, CML_GLM_CLASSIFIER__STRING_CLASS_LABELS));
}

// ---- Trees

#define TREE_NODE(field) CML_TREE_ENSEMBLE_PARAMETERS_TREE_NODE__##field

static TreeNode read_tree_node(const Message *node) {
  static const ForkMode modes[] = {AT_MOST, BELOW, AT_LEAST, ABOVE, EQUAL, UNEQUAL, LEAF};
  int64_t behavior = get_int(node, TREE_NODE(NODE_BEHAVIOR));
  require(behavior >= 0 && behavior < COUNT_OF(modes), "there is no node behaviour %lld", (long long)behavior);
  return (TreeNode){{get_int(node, TREE_NODE(TREE_ID)), get_int(node, TREE_NODE(NODE_ID))},
                    modes[behavior],
                    get_int(node, TREE_NODE(BRANCH_FEATURE_INDEX)),
                    get_real(node, TREE_NODE(BRANCH_FEATURE_VALUE)),
                    get_int(node, TREE_NODE(TRUE_CHILD_NODE_ID)),
                    get_int(node, TREE_NODE(FALSE_CHILD_NODE_ID)),
                    get_int(node, TREE_NODE(MISSING_VALUE_TRACKS_TRUE_CHILD))};
}

static void add_votes(Arena *arena, Forest *forest, const Message *node, int32_t leaf) {
  for (int i = 0; i < field_count(node, TREE_NODE(EVALUATION_INFO)); i++) {
    const Message *vote = get_message_at(node, TREE_NODE(EVALUATION_INFO), i);
    APPEND(arena, forest->votes,
           (Vote){leaf, get_int(vote, CML_TREE_ENSEMBLE_PARAMETERS_TREE_NODE_EVALUATION_INFO__EVALUATION_INDEX),
                  get_real(vote, CML_TREE_ENSEMBLE_PARAMETERS_TREE_NODE_EVALUATION_INFO__EVALUATION_VALUE)});
  }
}

// The nodes come in any order: a root is one that is nobody's child.
static Forest read_forest(Arena *arena, const Message *ensemble) {
  int count = field_count(ensemble, CML_TREE_ENSEMBLE_PARAMETERS__NODES);
  TreeNode *nodes = NEW_ARRAY(arena, TreeNode, count);
  for (int i = 0; i < count; i++)
    nodes[i] = read_tree_node(get_message_at(ensemble, CML_TREE_ENSEMBLE_PARAMETERS__NODES, i));
  Forest forest = {.target_count = get_int(ensemble, CML_TREE_ENSEMBLE_PARAMETERS__NUM_PREDICTION_DIMENSIONS),
                   .aggregate = SUM};
  forest_link(arena, &forest, nodes, count);
  bool *is_child = NEW_ARRAY(arena, bool, count);
  for (int i = 0; i < count; i++) {
    const Fork *fork = &forest.forks.at[i];
    for (int way = 0; way < OUTCOME_COUNT && fork->leaf == NO_LEAF; way++) is_child[fork->next[way]] = true;
    if (fork->leaf != NO_LEAF)
      add_votes(arena, &forest, get_message_at(ensemble, CML_TREE_ENSEMBLE_PARAMETERS__NODES, i), fork->leaf);
  }
  for (int i = 0; i < count; i++) {
    if (!is_child[i]) APPEND(arena, forest.roots, i);
  }
  return forest;
}

static Value *tree_scores(const Stage *stage, const Message *ensemble, int64_t transform) {
  Builder *builder = stage->builder;
  Forest forest = read_forest(builder->arena, ensemble);
  Value *base = read_vector(builder->arena, ensemble, CML_TREE_ENSEMBLE_PARAMETERS__BASE_PREDICTION_VALUE);
  require(type_count(&base->type) == forest.target_count,
          "'basePredictionValue' does not have a number for each score");
  Value *scores = binary(builder, OP_ADD, forest_scores(builder, &forest, read_sample(stage)), base);
  switch (transform) {
  case CML_TREE_ENSEMBLE_POST_EVALUATION_TRANSFORM__NOTRANSFORM: return scores;
  case CML_TREE_ENSEMBLE_POST_EVALUATION_TRANSFORM__CLASSIFICATION_SOFTMAX: return softmax(builder, scores);
  case CML_TREE_ENSEMBLE_POST_EVALUATION_TRANSFORM__REGRESSION_LOGISTIC: return unary(builder, OP_SIGMOID, scores);
  case CML_TREE_ENSEMBLE_POST_EVALUATION_TRANSFORM__CLASSIFICATION_SOFTMAXWITHZEROCLASSREFERENCE:
    return softmax_with_reference(builder, scores);
  default: fail("its transform is not known");
  }
}

static void read_tree_regressor(Stage *stage, const Message *model) {
  Value *scores = tree_scores(stage, get_message(model, CML_TREE_ENSEMBLE_REGRESSOR__TREE_ENSEMBLE),
                              get_int(model, CML_TREE_ENSEMBLE_REGRESSOR__POST_EVALUATION_TRANSFORM));
  give_sole_output(stage, squeeze(stage->builder, scores, AXES(0)));
}

static void read_tree_classifier(Stage *stage, const Message *model) {
  Value *labels = read_label_list(stage->builder->arena, model, CML_TREE_ENSEMBLE_CLASSIFIER__STRING_CLASS_LABELS);
  Value *scores = tree_scores(stage, get_message(model, CML_TREE_ENSEMBLE_CLASSIFIER__TREE_ENSEMBLE),
                              get_int(model, CML_TREE_ENSEMBLE_CLASSIFIER__POST_EVALUATION_TRANSFORM));
  bool has_one_score = dim_is(scores->type.dims[1], 1) && type_count(&labels->type) == 2;
  give_classes(stage, has_one_score ? both_shares(stage->builder, scores) : scores, labels);
}

// ---- Support vector machines

static SupportKernel read_kernel(const Message *choice) {
  int field = chosen_field(choice, CML_KERNEL__LINEAR_KERNEL, CML_KERNEL__SIGMOID_KERNEL);
  require(field, "it has no kernel");
  const Message *kernel = get_message(choice, field);
  switch (field) {
  case CML_KERNEL__RBF_KERNEL: return (SupportKernel){KERNEL_RADIAL, get_real(kernel, CML_RBF_KERNEL__GAMMA)};
  case CML_KERNEL__POLY_KERNEL:
    return (SupportKernel){KERNEL_POLYNOMIAL, get_real(kernel, CML_POLY_KERNEL__GAMMA),
                           get_real(kernel, CML_POLY_KERNEL__C), (double)get_int(kernel, CML_POLY_KERNEL__DEGREE)};
  case CML_KERNEL__SIGMOID_KERNEL:
    return (SupportKernel){KERNEL_SIGMOID, get_real(kernel, CML_SIGMOID_KERNEL__GAMMA),
                           get_real(kernel, CML_SIGMOID_KERNEL__C)};
  default: return (SupportKernel){KERNEL_LINEAR};
  }
}

static Value *read_sparse_rows(Arena *arena, const Message *sparse, Dim width) {
  enum { MAX_CELLS = 1 << 28 };
  int count = field_count(sparse, CML_SPARSE_SUPPORT_VECTORS__VECTORS);
  Type type = {DTYPE_FLOAT64, .rank = 2, .dims = {dim_of(count), width}};
  require(type_is_static(&type) && type_count(&type) <= MAX_CELLS, "its sparse vectors are too large for a table");
  double *matrix = NEW_ARRAY(arena, double, type_count(&type));
  for (int row = 0; row < count; row++) {
    const Message *vector = get_message_at(sparse, CML_SPARSE_SUPPORT_VECTORS__VECTORS, row);
    for (int i = 0; i < field_count(vector, CML_SPARSE_VECTOR__NODES); i++) {
      const Message *node = get_message_at(vector, CML_SPARSE_VECTOR__NODES, i);
      int64_t feature = get_int(node, CML_SPARSE_NODE__INDEX); // from 1
      require(feature >= 1 && feature <= width.constant, "the input has no feature %lld", (long long)feature);
      matrix[row * width.constant + feature - 1] = get_real(node, CML_SPARSE_NODE__VALUE);
    }
  }
  return constant_view(arena, &type, matrix);
}

// The dense vectors are in the field after the sparse ones.
static Value *read_kernel_values(const Stage *stage, const Message *model, int kernel_field, int sparse_field) {
  Arena *arena = stage->builder->arena;
  Value *sample = read_sample(stage);
  const Message *sparse = get_message(model, sparse_field);
  Value *vectors = sparse ? read_sparse_rows(arena, sparse, sample->type.dims[1])
                          : read_rows(arena, get_message(model, sparse_field + 1), CML_DENSE_SUPPORT_VECTORS__VECTORS);
  return kernel_values(stage->builder, read_kernel(get_message(model, kernel_field)), sample, vectors);
}

static void read_vector_regressor(Stage *stage, const Message *model) {
  Builder *builder = stage->builder;
  Value *kernels = read_kernel_values(stage, model, CML_SUPPORT_VECTOR_REGRESSOR__KERNEL,
                                      CML_SUPPORT_VECTOR_REGRESSOR__SPARSE_SUPPORT_VECTORS);
  Value *sum =
      dot_rows(builder, kernels, read_rows(builder->arena, model, CML_SUPPORT_VECTOR_REGRESSOR__COEFFICIENTS), NULL);
  give_sole_output(stage, with_number(builder, OP_SUB, sum, get_real(model, CML_SUPPORT_VECTOR_REGRESSOR__RHO)));
}

static Value *read_contest_list(Arena *arena, const Message *model, int field, int64_t classes) {
  require(field_count(model, field) == contest_count(classes), "'%s' does not have a number for each pair of classes",
          coreml_schema[field].name);
  return read_vector(arena, model, field);
}

static void read_vector_classifier(Stage *stage, const Message *model) {
  Builder *builder = stage->builder;
  Arena *arena = builder->arena;
  Value *labels = read_label_list(arena, model, CML_SUPPORT_VECTOR_CLASSIFIER__STRING_CLASS_LABELS);
  int64_t classes = type_count(&labels->type);
  Value *counts = read_vector(arena, model, CML_SUPPORT_VECTOR_CLASSIFIER__NUMBER_OF_SUPPORT_VECTORS_PER_CLASS);
  Value *weights = read_rows(arena, model, CML_SUPPORT_VECTOR_CLASSIFIER__COEFFICIENTS);
  require(type_count(&counts->type) == classes && dim_is(weights->type.dims[0], classes - 1),
          "its vectors and coefficients do not fit the labels");
  Value *kernels = read_kernel_values(stage, model, CML_SUPPORT_VECTOR_CLASSIFIER__KERNEL,
                                      CML_SUPPORT_VECTOR_CLASSIFIER__SPARSE_SUPPORT_VECTORS);
  Value *offsets = unary(builder, OP_NEG, read_contest_list(arena, model, CML_SUPPORT_VECTOR_CLASSIFIER__RHO, classes));
  Value *margins = contest_margins(builder, kernels, weights, offsets, constant_integers(arena, counts));
  if (!field_present(model, CML_SUPPORT_VECTOR_CLASSIFIER__PROB_A)) {
    give_classes(stage, contests_won(builder, margins, classes), labels);
    return;
  }
  Value *slopes = read_contest_list(arena, model, CML_SUPPORT_VECTOR_CLASSIFIER__PROB_A, classes);
  Value *intercepts = read_contest_list(arena, model, CML_SUPPORT_VECTOR_CLASSIFIER__PROB_B, classes);
  give_classes(stage, contest_probabilities(builder, margins, slopes, intercepts, classes), labels);
}

const StageReader coreml_predictor_readers[] = {
    {CML_MODEL__GLM_REGRESSOR, read_linear_regressor},
    {CML_MODEL__GLM_CLASSIFIER, read_linear_classifier},
    {CML_MODEL__TREE_ENSEMBLE_REGRESSOR, read_tree_regressor},
    {CML_MODEL__TREE_ENSEMBLE_CLASSIFIER, read_tree_classifier},
    {CML_MODEL__SUPPORT_VECTOR_REGRESSOR, read_vector_regressor},
    {CML_MODEL__SUPPORT_VECTOR_CLASSIFIER, read_vector_classifier},
    {0},
};
