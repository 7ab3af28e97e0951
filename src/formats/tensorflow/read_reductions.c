// Operators that work along axes.
#include <math.h>

#include "formats/tensorflow/reader.h"
#include "ops/computed_axes.h"
#include "recipes/lookup.h"
#include "recipes/slices.h"

static Value *reduced(Import *import, Op op, Value *x) {
  Builder *builder = import->builder;
  bool keep_dims = tf_flag(import, "keep_dims");
  Value *axes = tf_input(import, 1);
  if (axes->is_constant) return reduce(builder, op, x, tf_axes_input(import, 1), keep_dims);
  axes = as_integer_vector(builder, axes);
  Value *result = reduce_computed(builder, op, x, axes, false);
  return keep_dims ? result : squeeze_computed(builder, result, axes);
}

static Value *read_reduction(Import *import) { return reduced(import, import->row->op, tf_input(import, 0)); }

static Value *read_euclidean_norm(Import *import) {
  Value *x = tf_input(import, 0);
  return unary(import->builder, OP_SQRT, reduced(import, OP_REDUCE_SUM, binary(import->builder, OP_MUL, x, x)));
}

static Value *read_l2_loss(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  return with_number(builder, OP_MUL,
                     reduce(builder, OP_REDUCE_SUM, binary(builder, OP_MUL, x, x), axes_range(0, rank_of(x)), false),
                     0.5);
}

static Value *read_arg(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  DType dtype = tf_output_dtype(import, 0);
  Attributes attributes = {.dtype = dtype == DTYPE_INT64 ? DTYPE_INT64 : DTYPE_INT32, .axis = tf_axis_input(import, 1)};
  if (x->type.dtype == DTYPE_BOOL) x = cast(builder, x, DTYPE_INT32);
  return cast(builder, build(builder, import->row->op, &attributes, VALUES(x)), dtype);
}

static Value *read_running(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  Attributes attributes = {.axis = 1, .exclusive = tf_flag(import, "exclusive"), .reverse = tf_flag(import, "reverse")};
  if (!tf_input(import, 1)->is_constant) {
    Value *lines = build(builder, import->row->op, &attributes, VALUES(view_around(builder, x, tf_input(import, 1))));
    return reshape(builder, lines, shape_of(builder, x));
  }
  attributes.axis = tf_axis_input(import, 1);
  return build(builder, import->row->op, &attributes, VALUES(x));
}

// The first versions have it as an attribute.
static Value *k_operand(Import *import, int index) {
  Value *k = import->inputs.count > index ? tf_input(import, index) : INTEGERS_OF(import->builder, tf_int(import, "k"));
  return cast(import->builder, as_scalar(import->builder, k), DTYPE_INT32);
}

static Value *read_top_k(Import *import) {
  Builder *builder = import->builder;
  Values best =
      build(builder, OP_TOP_K, ATTRIBUTES(.axis = -1), VALUES(tf_input(import, 0), k_operand(import, 1)))->members;
  return build_tuple(builder, VALUES(best.at[0], cast(builder, best.at[1], tf_output_dtype(import, 1))));
}

// Each row's element in the column that its label names, as a column.
static Value *at_labels(Builder *builder, Value *rows, Value *labels) {
  return build(builder, OP_GATHER_ELEMENTS, ATTRIBUTES(.axis = 1), VALUES(rows, unsqueeze(builder, labels, AXES(1))));
}

// Classes that tie are all inside. A target is outside if it is no class, or if any score of its row is not finite.
static Value *read_in_top_k(Import *import) {
  Builder *builder = import->builder;
  Value *scores = tf_with_rank(builder, tf_input(import, 0), 2);
  Value *targets = cast(builder, tf_input(import, 1), DTYPE_INT64);
  Value *last = with_number(builder, OP_SUB, size_of(builder, scores, 1), 1);
  Value *classes = binary(builder, OP_MIN, with_number(builder, OP_MAX, targets, 0), last);
  Value *is_better = binary(builder, OP_GREATER, scores, at_labels(builder, scores, classes));
  Value *better = reduce(builder, OP_REDUCE_SUM, cast(builder, is_better, DTYPE_INT32), AXES(1), false);
  Value *is_finite = with_number(builder, OP_LESS, unary(builder, OP_ABS, scores), INFINITY);
  Value *is_valid = binary(builder, OP_AND, binary(builder, OP_EQUAL, classes, targets),
                           reduce(builder, OP_REDUCE_MIN, is_finite, AXES(1), false));
  return binary(builder, OP_AND, is_valid, binary(builder, OP_LESS, better, k_operand(import, 2)));
}

static Value *read_softmax(Import *import) {
  return build(import->builder, import->row->op, ATTRIBUTES(.axis = -1), VALUES(tf_input(import, 0)));
}

// The second result is the gradient.
static Value *read_cross_entropy(Import *import) {
  Builder *builder = import->builder;
  Value *logits = tf_with_rank(builder, tf_input(import, 0), 2);
  Value *labels = tf_input(import, 1);
  Value *logarithms = build(builder, OP_LOG_SOFTMAX, ATTRIBUTES(.axis = 1), VALUES(logits));
  bool is_sparse = dtype_in(labels->type.dtype, INTEGERS);
  Value *terms = is_sparse ? at_labels(builder, logarithms, labels) : binary(builder, OP_MUL, logarithms, labels);
  if (is_sparse)
    labels = one_hot(builder, labels, size_of(builder, logits, 1), scalar_like(builder, logits, 1),
                     scalar_like(builder, logits, 0), 1);
  Value *loss = unary(builder, OP_NEG, reduce(builder, OP_REDUCE_SUM, terms, AXES(1), false));
  return build_tuple(builder, VALUES(loss, binary(builder, OP_SUB, unary(builder, OP_EXP, logarithms), labels)));
}

// How many elements of each sorted row come before each of that row's values.
static Value *read_bound(Import *import) {
  Builder *builder = import->builder;
  Value *rows = unsqueeze(builder, tf_with_rank(builder, tf_input(import, 0), 2), AXES(1));
  Value *is_before = binary(builder, import->row->op, rows, unsqueeze(builder, tf_input(import, 1), AXES(2)));
  if (import->row->op == OP_GREATER) is_before = unary(builder, OP_NOT, is_before); // so that NaN comes last
  return reduce(builder, OP_REDUCE_SUM, cast(builder, is_before, tf_output_dtype(import, 0)), AXES(2), false);
}

const OperatorReader tf_reduction_readers[] = {
    {"All", read_reduction, OP_REDUCE_MIN},
    {"Any", read_reduction, OP_REDUCE_MAX},
    {"Max", read_reduction, OP_REDUCE_MAX},
    {"Mean", read_reduction, OP_REDUCE_MEAN},
    {"Min", read_reduction, OP_REDUCE_MIN},
    {"Prod", read_reduction, OP_REDUCE_PROD},
    {"Sum", read_reduction, OP_REDUCE_SUM},
    {"EuclideanNorm", read_euclidean_norm},
    {"L2Loss", read_l2_loss},
    {"ArgMax", read_arg, OP_ARG_MAX},
    {"ArgMin", read_arg, OP_ARG_MIN},
    {"Cumsum", read_running, OP_CUMSUM},
    {"Cumprod", read_running, OP_CUMPROD},
    {"TopK", read_top_k},
    {"TopKV2", read_top_k},
    {"InTopK", read_in_top_k},
    {"InTopKV2", read_in_top_k},
    {"Softmax", read_softmax, OP_SOFTMAX},
    {"LogSoftmax", read_softmax, OP_LOG_SOFTMAX},
    {"SoftmaxCrossEntropyWithLogits", read_cross_entropy},
    {"SparseSoftmaxCrossEntropyWithLogits", read_cross_entropy},
    {"LowerBound", read_bound, OP_LESS},
    {"UpperBound", read_bound, OP_GREATER},
    {0},
};
