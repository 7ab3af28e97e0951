// The stages of a pipeline that prepare features, and the one that suppresses boxes.
#include <math.h>

#include "base/numbers.h"
#include "formats/coreml/operations.h"
#include "formats/coreml/stages.h"
#include "ops/containers.h"
#include "recipes/features.h"

static Value *sole_input(const Stage *stage) {
  require(stage->inputs.count == 1, "it has %d inputs, not one", stage->inputs.count);
  return stage->inputs.at[0].value;
}

void give_sole_output(Stage *stage, Value *value) {
  require(stage->outputs.count == 1, "it has %d outputs, not one", stage->outputs.count);
  stage->outputs.at[0].value = value;
}

// NULL if there is none. Files leave the thresholds of a suppression out of its description, so the pipeline is asked.
static Value *named_input(const Stage *stage, Slice name) {
  for (int i = 0; i < stage->inputs.count; i++) {
    if (slice_is(name, stage->inputs.at[i].name)) return stage->inputs.at[i].value;
  }
  return stage->scope ? map_get(stage->scope, name) : NULL;
}

static Value *required_input(const Stage *stage, const Message *message, int field) {
  Value *input = named_input(stage, get_bytes(message, field));
  require(input, "it has no input '%s'", get_text(stage->builder->arena, message, field));
  return input;
}

// The scalar in a field.
static Value *read_scalar(Builder *builder, const Message *message, int field) {
  return as_scalar(builder, read_vector(builder->arena, message, field));
}

// ---- Numbers

static void read_identity(Stage *stage, const Message *body) {
  for (Feature *output = stage->outputs.at; output < stage->outputs.at + stage->outputs.count; output++)
    output->value = named_input(stage, slice_of_text(output->name));
}

static void read_scaler(Stage *stage, const Message *scaler) {
  Builder *builder = stage->builder;
  Value *x = cast(builder, sole_input(stage), DTYPE_FLOAT64);
  for (int field = CML_SCALER__SHIFT_VALUE; field <= CML_SCALER__SCALE_VALUE; field++) {
    if (!field_present(scaler, field)) continue;
    Value *list = per_feature(builder, read_vector(builder->arena, scaler, field), x);
    x = binary(builder, field == CML_SCALER__SHIFT_VALUE ? OP_ADD : OP_MUL, x, list);
  }
  give_sole_output(stage, x);
}

static void read_normalizer(Stage *stage, const Message *normalizer) {
  int64_t norm = get_int(normalizer, CML_NORMALIZER__NORM_TYPE);
  require(norm >= NORM_MAX && norm <= NORM_L2, "there is no norm %lld", (long long)norm);
  give_sole_output(stage,
                   normalized_rows(stage->builder, cast(stage->builder, sole_input(stage), DTYPE_FLOAT64), (Norm)norm));
}

static void read_imputer(Stage *stage, const Message *imputer) {
  Builder *builder = stage->builder;
  Value *x = sole_input(stage);
  int field = chosen_field(imputer, CML_IMPUTER__IMPUTED_DOUBLE_VALUE, CML_IMPUTER__IMPUTED_INT64_ARRAY);
  require(field, "only numbers, strings and arrays can be imputed");
  const Message *array = field >= CML_IMPUTER__IMPUTED_DOUBLE_ARRAY ? get_message(imputer, field) : NULL;
  Value *list =
      array ? read_vector(builder->arena, array, array->type + 1) : read_vector(builder->arena, imputer, field);
  int marked = chosen_field(imputer, CML_IMPUTER__REPLACE_DOUBLE_VALUE, CML_IMPUTER__REPLACE_STRING_VALUE);
  if (!marked && !dtype_in(x->type.dtype, FLOATS)) {
    give_sole_output(stage, x);
    return;
  }
  Value *marker =
      marked ? cast(builder, read_scalar(builder, imputer, marked), x->type.dtype) : scalar_like(builder, x, NAN);
  give_sole_output(stage, imputed(builder, x, marker, list));
}

static void read_feature_extractor(Stage *stage, const Message *extractor) {
  Builder *builder = stage->builder;
  Value *features = flattened(builder, sole_input(stage));
  give_sole_output(
      stage,
      gather(builder, features, read_vector(builder->arena, extractor, CML_ARRAY_FEATURE_EXTRACTOR__EXTRACT_INDEX), 0));
}

// ---- Categories and dictionaries. One that a stage makes is the vector of its values, whose keys are their positions.

static Value *values_in_order(Builder *builder, Value *map, Value *wanted) {
  require(map->type.container && map->type.container->key == wanted->type.dtype, "its input is %s",
          type_text(builder->arena, &map->type));
  Value *values = unbox(builder, map, scalar(builder, DTYPE_INT64, 1));
  return values_for_keys(builder, wanted, unbox(builder, map, scalar(builder, DTYPE_INT64, 0)), values,
                         scalar_like(builder, values, 0));
}

static void read_dict_vectorizer(Stage *stage, const Message *vectorizer) {
  Value *keys = read_label_list(stage->builder->arena, vectorizer, CML_DICT_VECTORIZER__STRING_TO_INDEX);
  give_sole_output(stage, values_in_order(stage->builder, sole_input(stage), keys));
}

static void read_feature_vectorizer(Stage *stage, const Message *vectorizer) {
  Builder *builder = stage->builder;
  Values parts = values_new(builder->arena, field_count(vectorizer, CML_FEATURE_VECTORIZER__INPUT_LIST));
  for (int i = 0; i < parts.count; i++) {
    const Message *column = get_message_at(vectorizer, CML_FEATURE_VECTORIZER__INPUT_LIST, i);
    Value *width = INTEGERS_OF(builder, get_int(column, CML_FEATURE_VECTORIZER_INPUT_COLUMN__INPUT_DIMENSIONS));
    Value *x = required_input(stage, column, CML_FEATURE_VECTORIZER_INPUT_COLUMN__INPUT_COLUMN);
    if (x->type.container) x = values_in_order(builder, x, count_up_to(builder, width));
    parts.at[i] = reshape(builder, cast(builder, x, DTYPE_FLOAT64), width);
  }
  give_sole_output(stage, concat(builder, parts, 0));
}

static void read_one_hot_encoder(Stage *stage, const Message *encoder) {
  Builder *builder = stage->builder;
  Value *categories = read_label_list(builder->arena, encoder, CML_ONE_HOT_ENCODER__STRING_CATEGORIES);
  Value *x = cast(builder, as_scalar(builder, sole_input(stage)), categories->type.dtype);
  give_sole_output(stage,
                   one_hot_categories(builder, x, categories, get_int(encoder, CML_ONE_HOT_ENCODER__HANDLE_UNKNOWN)));
}

// The keys (0) or the values (1) of a message that holds only a map. Protobuf may leave out a zero.
static Value *map_column(Arena *arena, const Message *holder, int position) {
  int entries = holder->type + 1;
  int field = coreml_schema[entries].target + 1 + position;
  bool has_strings = coreml_schema[field].kind == KIND_STRING;
  Message *list = message_new(arena, coreml_schema, has_strings ? CML_STRING_VECTOR : CML_INT64_VECTOR);
  for (int i = 0; i < field_count(holder, entries); i++) {
    const Message *entry = get_message_at(holder, entries, i);
    if (has_strings) put_bytes(list, CML_STRING_VECTOR__VECTOR, get_bytes(entry, field));
    if (!has_strings) put_int(list, CML_INT64_VECTOR__VECTOR, get_int(entry, field));
  }
  return read_vector(arena, list, list->type + 1);
}

static void read_categorical_mapping(Stage *stage, const Message *mapping) {
  Builder *builder = stage->builder;
  int field =
      chosen_field(mapping, CML_CATEGORICAL_MAPPING__STRING_TO_INT64_MAP, CML_CATEGORICAL_MAPPING__INT64_TO_STRING_MAP);
  int unknown = chosen_field(mapping, CML_CATEGORICAL_MAPPING__STR_VALUE, CML_CATEGORICAL_MAPPING__INT64_VALUE);
  require(field, "it has no map");
  const Message *map = get_message(mapping, field);
  give_sole_output(stage, translated(builder, sole_input(stage), map_column(builder->arena, map, 0),
                                     map_column(builder->arena, map, 1),
                                     unknown ? read_scalar(builder, mapping, unknown) : NULL));
}

// ---- Boxes

// A threshold that the caller can set has the stage's own as its default.
static Value *read_threshold(Stage *stage, const Message *body, int field, int name_field) {
  Builder *builder = stage->builder;
  Value *own = scalar(builder, DTYPE_FLOAT64, get_real(body, field));
  Value *given = named_input(stage, get_bytes(body, name_field));
  if (!given) return own;
  require(dtype_in(given->type.dtype, FLOATS | INTEGERS), "a threshold is %s, not a number",
          type_text(builder->arena, &given->type));
  if (given->producer || given->is_constant || given->type.rank != 0) return given;
  edit_note(builder->arena, stage->entry, given->name)->fallback = cast(builder, own, given->type.dtype);
  return given;
}

// As a batch of one, and in the precision that it had before it was declared as double.
static Value *read_box_rows(Stage *stage, const Message *body, int name_field) {
  Value *rows = required_input(stage, body, name_field);
  const Node *widening = producer_of(rows, OP_CAST);
  if (widening && input_type(widening, 0)->dtype == DTYPE_FLOAT32) rows = widening->inputs.at[0];
  return rank_of(rows) == 3 ? rows : unsqueeze(stage->builder, rows, AXES(0));
}

// How few and how many rows the outputs may have; the second is negative if there is no limit.
static ShapeRange allowed_rows(const Stage *stage) {
  ShapeRange rows = {1, {0}, {-1}};
  for (int i = 0; i < stage->outputs.count; i++) {
    Type type = feature_type(stage->builder->arena, &stage->outputs.at[i]);
    PortNote note =
        declared_note(stage->builder->arena, get_message_at(stage->signature, CML_MODEL_DESCRIPTION__OUTPUT, i), false);
    if (type.rank > 0 && dim_is_known(type.dims[0]))
      return (ShapeRange){1, {type.dims[0].constant}, {type.dims[0].constant}};
    if (note.shapes.count) rows = note.shapes.at[note.shapes.count - 1];
  }
  return rows;
}

static void read_suppression(Stage *stage, const Message *body) {
  Builder *builder = stage->builder;
  const Message *method = get_message(body, CML_NON_MAXIMUM_SUPPRESSION__PICK_TOP);
  BoxSuppression given = {
      .boxes = read_box_rows(stage, body, CML_NON_MAXIMUM_SUPPRESSION__COORDINATES_INPUT_FEATURE_NAME),
      .scores = read_box_rows(stage, body, CML_NON_MAXIMUM_SUPPRESSION__CONFIDENCE_INPUT_FEATURE_NAME),
      .is_per_class = get_int(method, CML_NON_MAXIMUM_SUPPRESSION_PICK_TOP__PER_CLASS)};
  given.overlap = read_threshold(stage, body, CML_NON_MAXIMUM_SUPPRESSION__IOU_THRESHOLD,
                                 CML_NON_MAXIMUM_SUPPRESSION__IOU_THRESHOLD_INPUT_FEATURE_NAME);
  given.floor = read_threshold(stage, body, CML_NON_MAXIMUM_SUPPRESSION__CONFIDENCE_THRESHOLD,
                               CML_NON_MAXIMUM_SUPPRESSION__CONFIDENCE_THRESHOLD_INPUT_FEATURE_NAME);
  ShapeRange rows = allowed_rows(stage);
  given.limit = with_number(builder, OP_MAX, size_of(builder, given.boxes, 1), checked_int32(rows.low[0]));
  if (rows.high[0] >= 0) given.limit = with_number(builder, OP_MIN, given.limit, (double)rows.high[0]);
  Values found = suppress_boxes(builder, given)->members;
  Value *count = with_number(builder, OP_MAX, cast(builder, found.at[3], DTYPE_INT64), (double)rows.low[0]);
  if (rows.low[0] == rows.high[0]) count = INTEGERS_OF(builder, rows.low[0]);
  for (Feature *output = stage->outputs.at; output < stage->outputs.at + stage->outputs.count; output++) {
    bool has_scores =
        slice_is(get_bytes(body, CML_NON_MAXIMUM_SUPPRESSION__CONFIDENCE_OUTPUT_FEATURE_NAME), output->name);
    if (!has_scores &&
        !slice_is(get_bytes(body, CML_NON_MAXIMUM_SUPPRESSION__COORDINATES_OUTPUT_FEATURE_NAME), output->name))
      continue;
    Value *all = squeeze(builder, found.at[has_scores], AXES(0));
    output->value = build(builder, OP_SLICE, ATTRIBUTES(.axes = AXES(0)),
                          VALUES(all, INTEGERS_OF(builder, 0), count, INTEGERS_OF(builder, 1)));
  }
}

const StageReader coreml_preparation_readers[] = {
    {CML_MODEL__IDENTITY, read_identity},
    {CML_MODEL__SCALER, read_scaler},
    {CML_MODEL__NORMALIZER, read_normalizer},
    {CML_MODEL__IMPUTER, read_imputer},
    {CML_MODEL__ARRAY_FEATURE_EXTRACTOR, read_feature_extractor},
    {CML_MODEL__DICT_VECTORIZER, read_dict_vectorizer},
    {CML_MODEL__FEATURE_VECTORIZER, read_feature_vectorizer},
    {CML_MODEL__ONE_HOT_ENCODER, read_one_hot_encoder},
    {CML_MODEL__CATEGORICAL_MAPPING, read_categorical_mapping},
    {CML_MODEL__NON_MAXIMUM_SUPPRESSION, read_suppression},
    {0},
};
