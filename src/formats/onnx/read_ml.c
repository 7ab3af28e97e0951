// ai.onnx.ml: scores and labels, and the operators that prepare features.
#include <math.h>

#include "base/numbers.h"
#include "formats/onnx/ml.h"
#include "recipes/features.h"
#include "recipes/precision.h"

// ---- Samples, scores and labels

static Value *as_matrix(Builder *builder, Value *x) {
  require(rank_of(x) == 1 || rank_of(x) == 2, "an input is %s, not a vector or a matrix",
          type_text(builder->arena, &x->type));
  return raise_rank(builder, x, 2);
}

Value *read_samples(Import *import, DType dtype) {
  return cast(import->builder, as_matrix(import->builder, input(import, 0)), dtype);
}

Value *required_list(Import *import, Value *(*get)(Import *import, const char *name), const char *name) {
  Value *list = get(import, name);
  require(length_of(list), "the attribute '%s' is missing or empty", name);
  return list;
}

static Value *strings_or_integers(Import *import, const char *strings_name, const char *integers_name) {
  Value *strings = strings_attribute(import, strings_name);
  ignore_attribute(import, integers_name);
  return length_of(strings) ? strings : required_list(import, ints_attribute, integers_name);
}

Value *read_labels(Import *import, const char *integers_name) {
  return strings_or_integers(import, "classlabels_strings", integers_name);
}

Transform read_transform(Import *import) {
  static const char *const names[] = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT", NULL};
  return choice_attribute(import, "post_transform", names, NO_TRANSFORM);
}

// By Winitzki's formula for the inverse of erf, as in onnxruntime and in ONNX's reference.
static Value *probit(Builder *builder, Value *shares) {
  const double a = 0.147;
  Value *x = with_number(builder, OP_SUB, with_number(builder, OP_MUL, shares, 2), 1);
  Value *product = binary(builder, OP_MUL, binary(builder, OP_SUB, scalar_like(builder, x, 1), x),
                          with_number(builder, OP_ADD, x, 1));
  Value *logarithm = unary(builder, OP_LOG, product);
  Value *middle = with_number(builder, OP_ADD, with_number(builder, OP_MUL, logarithm, 0.5), 2 / (M_PI * a));
  Value *radicand =
      binary(builder, OP_SUB, binary(builder, OP_MUL, middle, middle), with_number(builder, OP_DIV, logarithm, a));
  Value *root = unary(builder, OP_SQRT, binary(builder, OP_SUB, unary(builder, OP_SQRT, radicand), middle));
  return with_number(builder, OP_MUL, binary(builder, OP_MUL, root, unary(builder, OP_SIGN, x)), M_SQRT2);
}

// A score of zero stays zero, and takes no share.
static Value *softmax_of_nonzero(Builder *builder, Value *scores) {
  Value *peak = reduce(builder, OP_REDUCE_MAX, scores, AXES(1), true);
  Value *counts = with_number(builder, OP_GREATER, unary(builder, OP_ABS, scores), 1e-7);
  Value *powers = where(builder, counts, unary(builder, OP_EXP, binary(builder, OP_SUB, scores, peak)),
                        scalar_like(builder, scores, 0));
  return binary(builder, OP_DIV, powers, reduce(builder, OP_REDUCE_SUM, powers, AXES(1), true));
}

Value *transform_scores(Builder *builder, Value *scores, Transform transform) {
  switch (transform) {
  case SOFTMAX: return build(builder, OP_SOFTMAX, ATTRIBUTES(.axis = 1), VALUES(scores));
  case LOGISTIC: return unary(builder, OP_SIGMOID, scores);
  case SOFTMAX_ZERO: return softmax_of_nonzero(builder, scores);
  case PROBIT: return probit(builder, scores);
  default: return scores;
  }
}

Value *transform_several(Builder *builder, Value *scores, Transform transform) {
  return dim_is(scores->type.dims[1], 1) && transform != PROBIT ? scores : transform_scores(builder, scores, transform);
}

Value *best_label(Builder *builder, Value *labels, Value *scores) {
  require_size(scores->type.dims[1], labels->type.dims[0], "the list of scores for the labels");
  Value *best = build(builder, OP_ARG_MAX, ATTRIBUTES(.dtype = DTYPE_INT32, .axis = 1), VALUES(scores));
  return gather(builder, labels, best, 0);
}

Value *label_above(Builder *builder, Value *labels, Value *score, double threshold) {
  require(length_of(labels) == 2, "one score needs two labels");
  Value *is_above = with_number(builder, OP_GREATER, squeeze(builder, score, AXES(1)), threshold);
  return gather(builder, labels, cast(builder, is_above, DTYPE_INT32), 0);
}

Value *both_scores(Builder *builder, Value *score, bool is_share, Transform transform) {
  require(transform != PROBIT, "the probit of one score for two classes is not defined");
  Value *first = binary(builder, OP_SUB, scalar_like(builder, score, is_share && transform != LOGISTIC), score);
  Value *both = concat(builder, VALUES(first, score), 1);
  return transform == LOGISTIC ? unary(builder, OP_SIGMOID, both) : both;
}

// The scores stand for the maps, in the order of the labels.
static Value *read_zip_map(Import *import) {
  Value *scores = as_matrix(import->builder, input(import, 0));
  require_size(scores->type.dims[1], read_labels(import, "classlabels_int64s")->type.dims[0],
               "the list of scores for the labels");
  return scores;
}

// ---- Numbers

static Value *read_scaler(Import *import) {
  Builder *builder = import->builder;
  Value *x = widened(builder, input(import, 0));
  Value *offset = floats_attribute(import, "offset");
  Value *scale = floats_attribute(import, "scale");

  if (length_of(offset)) x = binary(builder, OP_SUB, x, per_feature(builder, offset, x));
  if (length_of(scale)) x = binary(builder, OP_MUL, x, per_feature(builder, scale, x));
  return cast(builder, x, DTYPE_FLOAT32);
}

static Value *read_normalizer(Import *import) {
  Norm norm = choice_attribute(import, "norm", (const char *const[]){"MAX", "L1", "L2", NULL}, NORM_MAX);
  return normalized_rows(import->builder, cast(import->builder, input(import, 0), DTYPE_FLOAT32), norm);
}

static Value *read_binarizer(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  double threshold = float_attribute(import, "threshold", 0);
  if (!dtype_in(x->type.dtype, FLOATS)) threshold = floor(threshold);
  return cast(builder, with_number(builder, OP_GREATER, x, threshold), x->type.dtype);
}

static Value *integer_scalar(Import *import, const char *name, int64_t fallback) {
  return as_scalar(import->builder, INTEGERS_OF(import->builder, int_attribute(import, name, fallback)));
}

static Value *read_imputer(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  float real = float_attribute(import, "replaced_value_float", 0);
  Value *integer = integer_scalar(import, "replaced_value_int64", 0);
  Value *reals = floats_attribute(import, "imputed_value_floats");
  Value *integers = ints_attribute(import, "imputed_value_int64s");
  bool is_real = dtype_in(x->type.dtype, FLOATS);
  require(length_of(is_real ? reals : integers), "it has no values to impute for %s", dtype_name(x->type.dtype));
  Value *marker = is_real ? scalar_like(builder, x, real) : cast(builder, integer, x->type.dtype);
  return imputed(builder, x, marker, is_real ? reals : integers);
}

// ---- Categories

static Value *read_default(Import *import, DType dtype) {
  Value *tensor = tensor_attribute(import, "default_tensor");
  Value *string = string_attribute(import, "default_string", "_Unused");
  Value *integer = integer_scalar(import, "default_int64", -1);
  Value *real = scalar(import->builder, DTYPE_FLOAT32, float_attribute(import, "default_float", -0.0F));
  if (tensor) return tensor;
  if (dtype == DTYPE_STRING) return string;
  return cast(import->builder, dtype_in(dtype, FLOATS) ? real : integer, dtype);
}

// Strings become integers, and integers strings.
static Value *map_either_way(Import *import, Value *strings, Value *integers) {
  Value *x = input(import, 0);
  if (x->type.dtype == DTYPE_STRING)
    return translated(import->builder, x, strings, integers, read_default(import, DTYPE_INT64));
  return translated(import->builder, x, integers, strings, read_default(import, DTYPE_STRING));
}

static Value *read_category_mapper(Import *import) {
  Value *strings = required_list(import, strings_attribute, "cats_strings");
  return map_either_way(import, strings, required_list(import, ints_attribute, "cats_int64s"));
}

// The one list of any type whose name starts with `prefix`.
static Value *typed_list(Import *import, const char *prefix) {
  static const struct {
    const char *suffix;
    Value *(*get)(Import *import, const char *name);
  } forms[] = {{"strings", strings_attribute},
               {"int64s", ints_attribute},
               {"floats", floats_attribute},
               {"tensor", tensor_attribute}};
  Value *found = NULL;
  for (int i = 0; i < COUNT_OF(forms); i++) {
    Value *list = forms[i].get(import, format_text(import->arena, "%s_%s", prefix, forms[i].suffix));
    require(!found || !length_of(list), "it has two lists of %s", prefix);
    if (length_of(list)) found = list;
  }
  require(found, "it has no %s", prefix);
  return found;
}

// The first version has only a list of classes, which map to their positions.
static Value *read_label_encoder(Import *import) {
  Value *classes = strings_attribute(import, "classes_strings");
  if (classes) return map_either_way(import, classes, positions_along(import->builder, classes, 0));
  Value *keys = typed_list(import, "keys");
  Value *values = typed_list(import, "values");
  return translated(import->builder, input(import, 0), keys, values, read_default(import, values->type.dtype));
}

static Value *read_one_hot_encoder(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  if (x->type.dtype != DTYPE_STRING) x = cast(builder, x, DTYPE_INT64);
  Value *categories = strings_or_integers(import, "cats_strings", "cats_int64s");
  return one_hot_categories(builder, x, categories, int_attribute(import, "zeros", 1));
}

// ---- Features

static Value *read_feature_extractor(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  if (rank_of(x) == 1) x = raise_rank(builder, x, 2);
  return gather(builder, x, flattened(builder, input(import, 1)), -1);
}

// Each input is cut, or padded with zeros, to its stated width.
static Value *read_feature_vectorizer(Import *import) {
  Builder *builder = import->builder;
  const Value *list = required_list(import, ints_attribute, "inputdimensions");
  require(length_of(list) == import->inputs.count, "'inputdimensions' does not fit the inputs");
  const int64_t *widths = constant_integers(import->arena, list);
  Values parts = values_new(import->arena, import->inputs.count);
  for (int i = 0; i < parts.count; i++) {
    Value *x = cast(builder, input(import, i), DTYPE_FLOAT32);
    require(checked_int32(widths[i]) >= 0, "a width is negative");
    if (rank_of(x) > 2) x = merge_from(builder, x, 1);
    x = slice(builder, as_matrix(builder, x), 1, 0, widths[i]);
    Value *missing = binary(builder, OP_SUB, INTEGERS_OF(builder, widths[i]), size_of(builder, x, 1));
    Value *after = concat(builder, VALUES(INTEGERS_OF(builder, 0), missing), 0);
    parts.at[i] = pad(builder, x, INTEGERS_OF(builder, 0, 0), after, NULL);
  }
  return concat(builder, parts, 1);
}

const OperatorReader onnx_ml_readers[] = {
    ML("ArrayFeatureExtractor", read_feature_extractor),
    ML("Binarizer", read_binarizer),
    ML("CategoryMapper", read_category_mapper),
    ML("FeatureVectorizer", read_feature_vectorizer),
    ML("Imputer", read_imputer),
    ML("LabelEncoder", read_label_encoder),
    ML("Normalizer", read_normalizer),
    ML("OneHotEncoder", read_one_hot_encoder),
    ML("Scaler", read_scaler),
    ML("ZipMap", read_zip_map),
    {0},
};
