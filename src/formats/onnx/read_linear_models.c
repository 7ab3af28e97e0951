// ai.onnx.ml: linear models and support vector machines.
#include <math.h>

#include "base/numbers.h"
#include "formats/onnx/ml.h"

static Value *read_rows(Import *import, const char *name, int64_t rows) {
  Value *list = required_list(import, floats_attribute, name);
  require(rows > 0 && length_of(list) % rows == 0, "'%s' does not divide into %lld rows", name, (long long)rows);
  return reshape(import->builder, list, INTEGERS_OF(import->builder, rows, -1));
}

// The product of each sample with each row. The bias may be NULL.
static Value *dot_rows(Builder *builder, Value *samples, Value *rows, Value *bias) {
  return build(builder, OP_MATMUL, ATTRIBUTES(.transpose_b = true), VALUES(samples, rows, bias));
}

static Value *linear_scores(Import *import, int64_t count) {
  Value *intercepts = floats_attribute(import, "intercepts");
  return dot_rows(import->builder, read_samples(import, DTYPE_FLOAT32), read_rows(import, "coefficients", count),
                  length_of(intercepts) ? intercepts : NULL);
}

Value *read_linear_regressor(Import *import) {
  Value *scores = linear_scores(import, int_attribute(import, "targets", 1));
  return transform_several(import->builder, scores, read_transform(import));
}

Value *read_linear_classifier(Import *import) {
  Builder *builder = import->builder;
  ignore_attribute(import, "multi_class"); // how it was trained
  Value *labels = read_labels(import, "classlabels_ints");
  Transform transform = read_transform(import);
  int64_t count = length_of(floats_attribute(import, "intercepts"));
  Value *scores = linear_scores(import, count ? count : length_of(labels));
  if (count == 1 && length_of(labels) == 2) {
    return build_tuple(builder,
                       VALUES(label_above(builder, labels, scores, 0), both_scores(builder, scores, true, transform)));
  }
  return build_tuple(builder,
                     VALUES(best_label(builder, labels, scores), transform_several(builder, scores, transform)));
}

// ---- Support vector machines

static Value *squared_lengths(Builder *builder, Value *rows, bool keep_dims) {
  return reduce(builder, OP_REDUCE_SUM, binary(builder, OP_MUL, rows, rows), AXES(1), keep_dims);
}

// By one product of matrices. Measuring from the middle of the vectors keeps its terms from cancelling.
static Value *squared_distances(Builder *builder, Value *samples, Value *vectors) {
  Value *middle = reduce(builder, OP_REDUCE_MEAN, vectors, AXES(0), false);
  samples = binary(builder, OP_SUB, samples, middle);
  vectors = binary(builder, OP_SUB, vectors, middle);
  Value *rest =
      dot_rows(builder, samples, with_number(builder, OP_MUL, vectors, -2), squared_lengths(builder, vectors, false));
  return clip(builder, binary(builder, OP_ADD, rest, squared_lengths(builder, samples, true)), 0, INFINITY);
}

// The kernel of each sample with each support vector. A model that has none gets its samples back.
static Value *read_kernels(Import *import, int64_t vector_count) {
  enum { LINEAR, POLY, RBF, SIGMOID };
  Builder *builder = import->builder;
  int kind =
      choice_attribute(import, "kernel_type", (const char *const[]){"LINEAR", "POLY", "RBF", "SIGMOID", NULL}, LINEAR);
  const Value *list = floats_attribute(import, "kernel_params");
  Value *samples = read_samples(import, DTYPE_FLOAT32);
  ignore_attribute(import, "support_vectors");
  if (!vector_count) return samples;
  Value *vectors = read_rows(import, "support_vectors", vector_count);
  if (kind == LINEAR) return dot_rows(builder, samples, vectors, NULL);

  struct {
    float gamma, offset, degree;
  } kernel = {0};
  require(length_of(list) == 3, "'kernel_params' does not have three numbers");
  memcpy(&kernel, list->data, sizeof kernel);
  if (kind == RBF) {
    return unary(builder, OP_EXP,
                 with_number(builder, OP_MUL, squared_distances(builder, samples, vectors), -kernel.gamma));
  }
  Value *products = with_number(builder, OP_MUL, dot_rows(builder, samples, vectors, NULL), kernel.gamma);
  products = with_number(builder, OP_ADD, products, kernel.offset);
  return kind == POLY ? with_number(builder, OP_POW, products, kernel.degree) : unary(builder, OP_TANH, products);
}

static Value *plus_first_rho(Import *import, Value *scores) {
  Value *rho = required_list(import, floats_attribute, "rho");
  return binary(import->builder, OP_ADD, scores, slice(import->builder, rho, 0, 0, 1));
}

Value *read_svm_regressor(Import *import) {
  Builder *builder = import->builder;
  Value *kernels = read_kernels(import, int_attribute(import, "n_supports", 0));
  Value *score = plus_first_rho(import, dot_rows(builder, kernels, read_rows(import, "coefficients", 1), NULL));
  read_transform(import); // onnxruntime applies none
  if (!int_attribute(import, "one_class", 0)) return score;
  return where(builder, with_number(builder, OP_GREATER, score, 0), scalar_like(builder, score, 1),
               scalar_like(builder, score, -1));
}

// There is a contest between each two classes: (0, 1), (0, 2), ... (1, 2), ...
static int64_t contest_count(int64_t classes) { return classes * (classes - 1) / 2; }

// The margin by which the first class wins each contest. Each class's vectors have a row of weights for each rival.
static Value *read_margins(Import *import, const int64_t *vector_counts, int64_t classes) {
  Builder *builder = import->builder;
  Value *rho = required_list(import, floats_attribute, "rho");
  require(length_of(rho) == contest_count(classes), "'rho' does not have a number for each pair of classes");
  int64_t total = 0;
  for (int64_t i = 0; i < classes; i++) {
    require(vector_counts[i] >= 0, "a count of support vectors is negative");
    total = checked_add(total, vector_counts[i]);
  }
  Value *kernels = read_kernels(import, total);
  Value *weights = read_rows(import, "coefficients", classes - 1);
  require_size(weights->type.dims[1], dim_of(total), "a row of coefficients");

  Values parts = values_new(import->arena, (int)classes);
  int64_t *sides = NEW_ARRAY(import->arena, int64_t, 2 * length_of(rho));
  for (int64_t i = 0, begin = 0, filled = 0; i < classes; begin += vector_counts[i++]) {
    int64_t end = begin + vector_counts[i];
    parts.at[i] =
        dot_rows(builder, slice(builder, kernels, 1, begin, end), slice(builder, weights, 1, begin, end), NULL);
    for (int64_t rival = i + 1; rival < classes; rival++) {
      sides[filled++] = i * (classes - 1) + rival - 1;
      sides[filled++] = rival * (classes - 1) + i;
    }
  }
  Value *pairs =
      reshape(builder, integer_vector(builder, checked_int32(2 * length_of(rho)), sides), INTEGERS_OF(builder, -1, 2));
  Value *sums = reduce(builder, OP_REDUCE_SUM, gather(builder, concat(builder, parts, 1), pairs, 1), AXES(2), false);
  return binary(builder, OP_ADD, sums, rho);
}

// From the first class's share of each contest: [samples, class, rival], with zeros where the two are the same.
static Value *shares_by_rival(Builder *builder, Value *shares, int64_t classes) {
  int64_t contests = contest_count(classes);
  int64_t *sources = NEW_ARRAY(builder->arena, int64_t, classes * classes);
  for (int64_t i = 0, contest = 0; i < classes; i++) {
    for (int64_t rival = i + 1; rival < classes; rival++, contest++) {
      sources[i * classes + rival] = 1 + contest;
      sources[rival * classes + i] = 1 + contests + contest;
    }
  }
  Value *others = binary(builder, OP_SUB, scalar_like(builder, shares, 1), shares);
  Value *all = pad(builder, concat(builder, VALUES(shares, others), 1), INTEGERS_OF(builder, 0, 1),
                   INTEGERS_OF(builder, 0, 0), NULL);
  Value *table = integer_vector(builder, checked_int32(classes * classes), sources);
  return gather(builder, all, reshape(builder, table, INTEGERS_OF(builder, classes, classes)), 1);
}

// Probabilities p from the contests, by the second method of Wu, Lin and Weng: p'Qp is minimised one class at a time.
// The loop stops where libsvm's does, which is far enough from the optimum to show.
enum { SWEEPS, PROBABILITIES, FORM, DIAGONAL };

// p'Qp - Qp, which is zero at the optimum.
static Value *imbalance(Builder *builder, Value *form, Value *p) {
  Value *terms = binary(builder, OP_MUL, form, unsqueeze(builder, p, AXES(1)));
  Value *slopes = reduce(builder, OP_REDUCE_SUM, terms, AXES(2), false);
  Value *level = reduce(builder, OP_REDUCE_SUM, binary(builder, OP_MUL, p, slopes), AXES(1), true);
  return binary(builder, OP_SUB, level, slopes);
}

// 1 for each sample that needs another sweep, else 0.
static Value *unsettled(Builder *builder, Values variables) {
  Value *p = variables.at[PROBABILITIES];
  Value *errors = unary(builder, OP_ABS, imbalance(builder, variables.at[FORM], p));
  Value *worst = reduce(builder, OP_REDUCE_MAX, errors, AXES(1), true);
  double tolerance = 0.005 / (double)p->type.dims[1].constant;
  return cast(builder, with_number(builder, OP_GREATER_EQUAL, worst, tolerance), DTYPE_FLOAT32);
}

static Value *needs_sweep(Builder *builder, Values variables) {
  enum { MAX_SWEEPS = 100 };
  Value *count = reduce(builder, OP_REDUCE_SUM, unsettled(builder, variables), AXES(0, 1), false);
  return binary(builder, OP_AND, with_number(builder, OP_GREATER, count, 0),
                with_number(builder, OP_LESS, variables.at[SWEEPS], MAX_SWEEPS));
}

static Value *sweep(Builder *builder, Values variables, Value *identity) {
  Value *p = variables.at[PROBABILITIES];
  Value *rates = binary(builder, OP_DIV, unsettled(builder, variables), variables.at[DIAGONAL]);
  for (int64_t i = 0; i < identity->type.dims[0].constant; i++) {
    Value *steps = binary(builder, OP_MUL, imbalance(builder, variables.at[FORM], p), rates);
    Value *step = slice(builder, steps, 1, i, i + 1);
    p = binary(builder, OP_ADD, p, binary(builder, OP_MUL, step, slice(builder, identity, 0, i, i + 1)));
    p = binary(builder, OP_DIV, p, with_number(builder, OP_ADD, step, 1));
  }
  return build_tuple(builder, VALUES(with_number(builder, OP_ADD, variables.at[SWEEPS], 1), p, variables.at[FORM],
                                     variables.at[DIAGONAL]));
}

static Value *couple(Builder *builder, Value *shares, int64_t classes) {
  float *ones = NEW_ARRAY(builder->arena, float, classes *classes);
  for (int64_t i = 0; i < classes; i++) ones[i * classes + i] = 1;
  Type square = type_of_sizes(DTYPE_FLOAT32, 2, (int64_t[]){classes, classes});
  Value *identity = constant_view(builder->arena, &square, ones);

  Value *wins = shares_by_rival(builder, shares, classes);
  Value *diagonal = reduce(builder, OP_REDUCE_SUM, binary(builder, OP_MUL, wins, wins), AXES(1), false);
  Value *form = binary(builder, OP_SUB, binary(builder, OP_MUL, unsqueeze(builder, diagonal, AXES(1)), identity),
                       binary(builder, OP_MUL, wins, transpose(builder, wins, AXES(0, 2, 1))));
  Value *even = expand(builder, scalar(builder, DTYPE_FLOAT32, 1 / (double)classes), shape_of(builder, diagonal));
  Values variables = VALUES(scalar(builder, DTYPE_INT32, 0), even, form, diagonal);
  Node loop = {OP_WHILE, .inputs = variables};
  for (int is_body = 0; is_body < 2; is_body++) {
    Builder *inner = builder_nested(builder);
    Values inputs = build_inputs_like(inner, variables);
    Value *results = is_body ? sweep(inner, inputs, identity) : needs_sweep(inner, inputs);
    loop.graphs[is_body] = graph_finish(builder->arena, inputs, tuple_members(inner, results));
  }
  return build_node(builder, &loop)->members.at[PROBABILITIES];
}

Value *read_svm_classifier(Import *import) {
  Builder *builder = import->builder;
  Value *labels = read_labels(import, "classlabels_ints");
  int64_t classes = length_of(labels);
  Transform transform = read_transform(import);
  Value *slopes = floats_attribute(import, "prob_a");
  Value *offsets = floats_attribute(import, "prob_b");
  Value *counts = ints_attribute(import, "vectors_per_class");
  if (!counts || constant_is_all(import->arena, counts, 0)) {
    Value *scores = dot_rows(builder, read_kernels(import, 0), read_rows(import, "coefficients", classes), NULL);
    scores = plus_first_rho(import, scores);
    return build_tuple(builder,
                       VALUES(best_label(builder, labels, scores), transform_several(builder, scores, transform)));
  }

  require(length_of(counts) == classes, "'vectors_per_class' does not fit the labels");
  Value *margins = read_margins(import, constant_integers(import->arena, counts), classes);
  Value *wins =
      shares_by_rival(builder, cast(builder, with_number(builder, OP_GREATER, margins, 0), DTYPE_FLOAT32), classes);
  Value *label = best_label(builder, labels, reduce(builder, OP_REDUCE_SUM, wins, AXES(2), false));
  Value *scores = margins;
  if (length_of(slopes) || length_of(offsets)) {
    require(length_of(slopes) == contest_count(classes) && length_of(offsets) == length_of(slopes),
            "'prob_a' and 'prob_b' do not have a number for each pair of classes");
    Value *odds = binary(builder, OP_ADD, binary(builder, OP_MUL, margins, slopes), offsets);
    scores = couple(builder, clip(builder, unary(builder, OP_SIGMOID, unary(builder, OP_NEG, odds)), 1e-7, 1 - 1e-7),
                    classes);
  } else if (classes == 2) {
    return build_tuple(builder, VALUES(label, both_scores(builder, margins, transform != NO_TRANSFORM, transform)));
  }
  return build_tuple(builder, VALUES(label, transform_scores(builder, scores, transform)));
}
