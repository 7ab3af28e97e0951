// ai.onnx.ml: linear models and support vector machines.
#include "formats/onnx/ml.h"
#include "recipes/support_vectors.h"

static Value *read_rows(Import *import, const char *name, int64_t rows) {
  Value *list = required_list(import, floats_attribute, name);
  require(rows > 0 && length_of(list) % rows == 0, "'%s' does not divide into %lld rows", name, (long long)rows);
  return reshape(import->builder, list, INTEGERS_OF(import->builder, rows, -1));
}

static Value *linear_scores(Import *import, int64_t count) {
  Value *intercepts = floats_attribute(import, "intercepts");
  return dot_rows(import->builder, read_samples(import, DTYPE_FLOAT32), read_rows(import, "coefficients", count),
                  length_of(intercepts) ? intercepts : NULL);
}

static Value *read_linear_regressor(Import *import) {
  Value *scores = linear_scores(import, int_attribute(import, "targets", 1));
  return transform_several(import->builder, scores, read_transform(import));
}

static Value *read_linear_classifier(Import *import) {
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

// The kernel of each sample with each support vector. A model that has none gets its samples back.
static Value *read_kernels(Import *import, int64_t vector_count) {
  KernelKind kind = choice_attribute(import, "kernel_type",
                                     (const char *const[]){"LINEAR", "POLY", "RBF", "SIGMOID", NULL}, KERNEL_LINEAR);
  const Value *list = floats_attribute(import, "kernel_params");
  Value *samples = read_samples(import, DTYPE_FLOAT32);
  ignore_attribute(import, "support_vectors");
  if (!vector_count) return samples;
  Value *vectors = read_rows(import, "support_vectors", vector_count);
  float numbers[3] = {0};
  if (kind != KERNEL_LINEAR) {
    require(length_of(list) == COUNT_OF(numbers), "'kernel_params' does not have three numbers");
    memcpy(numbers, list->data, sizeof numbers);
  }
  return kernel_values(import->builder, (SupportKernel){kind, numbers[0], numbers[1], numbers[2]}, samples, vectors);
}

static Value *plus_first_rho(Import *import, Value *scores) {
  Value *rho = required_list(import, floats_attribute, "rho");
  return binary(import->builder, OP_ADD, scores, slice(import->builder, rho, 0, 0, 1));
}

static Value *read_svm_regressor(Import *import) {
  Builder *builder = import->builder;
  Value *kernels = read_kernels(import, int_attribute(import, "n_supports", 0));
  Value *score = plus_first_rho(import, dot_rows(builder, kernels, read_rows(import, "coefficients", 1), NULL));
  read_transform(import); // onnxruntime applies none
  if (!int_attribute(import, "one_class", 0)) return score;
  return where(builder, with_number(builder, OP_GREATER, score, 0), scalar_like(builder, score, 1),
               scalar_like(builder, score, -1));
}

static Value *read_margins(Import *import, const int64_t *vector_counts, int64_t classes) {
  Value *rho = required_list(import, floats_attribute, "rho");
  require(length_of(rho) == contest_count(classes), "'rho' does not have a number for each pair of classes");
  Value *kernels = read_kernels(import, support_vector_count(vector_counts, classes));
  return contest_margins(import->builder, kernels, read_rows(import, "coefficients", classes - 1), rho, vector_counts);
}

static Value *read_svm_classifier(Import *import) {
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
  Value *label = best_label(builder, labels, contests_won(builder, margins, classes));
  Value *scores = margins;
  if (length_of(slopes) || length_of(offsets)) {
    require(length_of(slopes) == contest_count(classes) && length_of(offsets) == length_of(slopes),
            "'prob_a' and 'prob_b' do not have a number for each pair of classes");
    scores = contest_probabilities(builder, margins, slopes, offsets, classes);
  } else if (classes == 2) {
    return build_tuple(builder, VALUES(label, both_scores(builder, margins, transform != NO_TRANSFORM, transform)));
  }
  return build_tuple(builder, VALUES(label, transform_scores(builder, scores, transform)));
}

const OperatorReader onnx_linear_model_readers[] = {
    ML("LinearClassifier", read_linear_classifier),
    ML("LinearRegressor", read_linear_regressor),
    ML("SVMClassifier", read_svm_classifier),
    ML("SVMRegressor", read_svm_regressor),
    {0},
};
