// Sequences, optionals and maps.
#include "base/numbers.h"
#include "formats/onnx/reader.h"
#include "ops/containers.h"
#include "recipes/features.h"

static Value *container_input(const Import *import, ContainerKind kind) {
  const Type *type = &input(import, 0)->type;
  require(type->container && type->container->kind == kind, "its first input is %s", type_text(import->arena, type));
  return input(import, 0);
}

static Value *boxed(Builder *builder, Value *item) { return box(builder, SEQUENCE, NULL, VALUES(item)); }

// ---- Sequences

static Value *read_sequence_empty(Import *import) {
  Type element = {dtype_from_onnx(int_attribute(import, "dtype", ONNX_TENSOR_DATA_TYPE__FLOAT)), .rank = UNRANKED};
  return box(import->builder, SEQUENCE, &element, (Values){0});
}

static Value *read_sequence_construct(Import *import) {
  input(import, 0);
  return box(import->builder, SEQUENCE, NULL, import->inputs);
}

static Value *read_sequence_at(Import *import) {
  return unbox(import->builder, container_input(import, SEQUENCE), input(import, 1));
}

static Value *read_sequence_length(Import *import) {
  return as_scalar(import->builder, size_of(import->builder, container_input(import, SEQUENCE), 0));
}

// A position as a vector of one, counted from the front. It may be the length itself if `allows_end`.
static Value *position_input(Import *import, int index, bool allows_end) {
  Builder *builder = import->builder;
  Value *length = size_of(builder, input(import, 0), 0);
  if (!optional_input(import, index)) return allows_end ? length : with_number(builder, OP_SUB, length, 1);
  Value *position = cast(builder, reshape(builder, input(import, index), INTEGERS_OF(builder, 1)), DTYPE_INT64);
  position =
      where(builder, with_number(builder, OP_LESS, position, 0), binary(builder, OP_ADD, position, length), position);
  // Looking it up among the valid ones makes any other an error.
  return gather(builder, count_up_to(builder, with_number(builder, OP_ADD, length, allows_end)), position, 0);
}

// The sequence with the items in [first, end) replaced by `middle`, which may be NULL.
static Value *splice(Builder *builder, Value *sequence, Value *first, Value *end, Value *middle) {
  Value *before = slice_between(builder, sequence, 0, INTEGERS_OF(builder, 0), first);
  Value *after = slice_between(builder, sequence, 0, end, INTEGERS_OF(builder, INT64_MAX));
  return concat(builder, middle ? VALUES(before, middle, after) : VALUES(before, after), 0);
}

static Value *read_sequence_insert(Import *import) {
  Builder *builder = import->builder;
  Value *sequence = container_input(import, SEQUENCE);
  Value *item = boxed(builder, input(import, 1));
  if (!optional_input(import, 2)) return concat(builder, VALUES(sequence, item), 0);
  Value *position = position_input(import, 2, true);
  return splice(builder, sequence, position, position, item);
}

static Value *read_sequence_erase(Import *import) {
  Value *sequence = container_input(import, SEQUENCE);
  Value *position = position_input(import, 1, false);
  return splice(import->builder, sequence, position, with_number(import->builder, OP_ADD, position, 1), NULL);
}

static Value *read_concat_from_sequence(Import *import) {
  Builder *builder = import->builder;
  Attributes attributes = {.axis = axis_attribute(import, "axis", 0),
                           .adds_axis = int_attribute(import, "new_axis", 0)};
  return build(builder, OP_JOIN, &attributes, VALUES(container_input(import, SEQUENCE)));
}

typedef struct {
  int axis;
  bool drops_axis;
} Cutting;

// Part number `index`, a vector of one.
static Value *cut_part(Builder *builder, Cutting cutting, Value *x, Value *starts, Value *ends, Value *index) {
  Value *part =
      slice_between(builder, x, cutting.axis, gather(builder, starts, index, 0), gather(builder, ends, index, 0));
  return cutting.drops_axis ? squeeze(builder, part, AXES((int8_t)cutting.axis)) : part;
}

static Value *cut_in_a_loop(Builder *builder, Cutting cutting, Value *x, Value *starts, Value *ends) {
  enum { INDEX, PARTS, WHOLE, STARTS, ENDS, VARIABLE_COUNT };
  Type element = {x->type.dtype, .rank = x->type.rank - cutting.drops_axis};
  Node request = {OP_WHILE, .inputs = VALUES(INTEGERS_OF(builder, 0), box(builder, SEQUENCE, &element, (Values){0}), x,
                                             starts, ends)};
  for (int is_body = 0; is_body < 2; is_body++) {
    Builder *inner = builder_nested(builder);
    Values own = build_inputs_like(inner, request.inputs);
    own.at[PARTS]->type.dims[0] = dim_unknown(builder->arena);
    Values next = values_copy(builder->arena, own);
    if (is_body) {
      Value *part = cut_part(inner, cutting, own.at[WHOLE], own.at[STARTS], own.at[ENDS], own.at[INDEX]);
      next.at[PARTS] = concat(inner, VALUES(own.at[PARTS], boxed(inner, part)), 0);
      next.at[INDEX] = with_number(inner, OP_ADD, own.at[INDEX], 1);
    } else {
      next =
          values_copy(builder->arena, VALUES(binary(inner, OP_LESS, own.at[INDEX], size_of(inner, own.at[STARTS], 0))));
    }
    request.graphs[is_body] = graph_finish(builder->arena, own, next);
  }
  return build_node(builder, &request)->members.at[PARTS];
}

static Value *read_split_to_sequence(Import *import) {
  enum { MAX_UNROLLED_PARTS = 1024 };
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  Value *split =
      optional_input(import, 1) ? cast(builder, input(import, 1), DTYPE_INT64) : scalar(builder, DTYPE_INT64, 1);
  Cutting cutting = {checked_axis(axis_attribute(import, "axis", 0), x->type.rank),
                     !int_attribute(import, "keepdims", 1) && !optional_input(import, 1)};
  Value *starts =
      rank_of(split)
          ? build(builder, OP_CUMSUM, ATTRIBUTES(.exclusive = true), VALUES(split))
          : build(builder, OP_RANGE, NULL,
                  VALUES(scalar_like(builder, split, 0), as_scalar(builder, size_of(builder, x, cutting.axis)), split));
  Value *ends = binary(builder, OP_ADD, starts, split);
  Dim count = starts->type.dims[0];
  if (!dim_is_known(count) || count.constant == 0 || count.constant > MAX_UNROLLED_PARTS)
    return cut_in_a_loop(builder, cutting, x, starts, ends);
  Values parts = values_new(import->arena, (int)count.constant);
  for (int i = 0; i < parts.count; i++)
    parts.at[i] = cut_part(builder, cutting, x, starts, ends, INTEGERS_OF(builder, i));
  return box(builder, SEQUENCE, NULL, parts);
}

// ---- Optionals. A tensor or a sequence counts as one that is there.

static Value *read_optional(Import *import) {
  const Message *type =
      get_message(find_attribute(import, "type", ONNX_ATTRIBUTE_TYPE(TYPE_PROTO)), ONNX_ATTRIBUTE__TP);
  if (import->inputs.count && import->inputs.at[0])
    return box(import->builder, OPTIONAL, NULL, VALUES(input(import, 0)));
  Type element = read_type(import->arena, type);
  return box(import->builder, OPTIONAL, &element, (Values){0});
}

static Value *read_optional_has_element(Import *import) {
  Builder *builder = import->builder;
  Value *x = import->inputs.count ? import->inputs.at[0] : NULL;
  if (!x || !type_is_optional(&x->type)) return scalar(builder, DTYPE_BOOL, x != NULL);
  return with_number(builder, OP_GREATER, as_scalar(builder, size_of(builder, x, 0)), 0);
}

static Value *read_optional_get_element(Import *import) {
  Value *x = input(import, 0);
  return type_is_optional(&x->type) ? unbox(import->builder, x, scalar(import->builder, DTYPE_INT64, 0)) : x;
}

// ---- Maps

static Value *map_part(Import *import, int position) {
  return unbox(import->builder, container_input(import, MAP), scalar(import->builder, DTYPE_INT64, position));
}

// A row with the map's value for each of the wanted keys, and `filler` for those that it lacks.
static Value *look_up(Import *import, Value *wanted, Value *values, Value *filler) {
  return unsqueeze(import->builder, values_for_keys(import->builder, wanted, map_part(import, 0), values, filler),
                   AXES(0));
}

static Value *read_dict_vectorizer(Import *import) {
  Value *integers = ints_attribute(import, "int64_vocabulary");
  Value *strings = strings_attribute(import, "string_vocabulary");
  require(!integers != !strings, "it needs exactly one vocabulary");
  Value *values = map_part(import, 1);
  return look_up(import, integers ? integers : strings, values, scalar_like(import->builder, values, 0));
}

static Value *read_cast_map(Import *import) {
  static const DType types[] = {DTYPE_FLOAT32, DTYPE_STRING, DTYPE_INT64};
  Builder *builder = import->builder;
  DType dtype =
      types[choice_attribute(import, "cast_to", (const char *const[]){"TO_FLOAT", "TO_STRING", "TO_INT64", NULL}, 0)];
  bool is_sparse = choice_attribute(import, "map_form", (const char *const[]){"DENSE", "SPARSE", NULL}, 0);
  Value *count = scalar(builder, DTYPE_INT64, (double)int_attribute(import, "max_map", 1));
  Value *keys = map_part(import, 0);
  Value *sorted =
      build(builder, OP_TOP_K, ATTRIBUTES(.reverse = true), VALUES(keys, size_of(builder, keys, 0)))->members.at[0];
  Value *wanted = is_sparse ? count_up_to(builder, count) : sorted;
  Slice zero_text = slice_of_text("0.f");
  Value *filler = dtype == DTYPE_STRING ? constant_copy(import->arena, &(Type){DTYPE_STRING}, &zero_text)
                                        : scalar(builder, dtype, 0);
  return look_up(import, wanted, cast(builder, map_part(import, 1), dtype), filler);
}

const OperatorReader onnx_container_readers[] = {
    {"SequenceEmpty", read_sequence_empty, .is_composite = true},
    {"SequenceConstruct", read_sequence_construct, .is_composite = true},
    {"SequenceAt", read_sequence_at, .is_composite = true},
    {"SequenceLength", read_sequence_length, .is_composite = true},
    {"SequenceInsert", read_sequence_insert, .is_composite = true},
    {"SequenceErase", read_sequence_erase, .is_composite = true},
    {"ConcatFromSequence", read_concat_from_sequence, .is_composite = true},
    {"SplitToSequence", read_split_to_sequence, .is_composite = true},
    {"Optional", read_optional, .is_composite = true},
    {"OptionalHasElement", read_optional_has_element, .is_composite = true},
    {"OptionalGetElement", read_optional_get_element, .is_composite = true},
    {"ai.onnx.ml.DictVectorizer", read_dict_vectorizer, .is_composite = true},
    {"ai.onnx.ml.CastMap", read_cast_map, .is_composite = true},
    {0},
};
