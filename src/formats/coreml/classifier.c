// Lists of labels, and the outputs of a classifier.
#include "formats/coreml/stages.h"

Value *read_vector(Arena *arena, const Message *message, int field) {
  FieldKind kind = coreml_schema[field].kind;
  DType dtype = kind_is_real(kind) ? DTYPE_FLOAT64 : DTYPE_INT64;
  if (kind == KIND_STRING) dtype = DTYPE_STRING;
  Type type = {dtype, .rank = 1, .dims = {dim_of(field_count(message, field))}};
  Tensor tensor = tensor_new(arena, &type);
  for (int i = 0; i < tensor.dims[0]; i++) {
    if (dtype == DTYPE_STRING) ((Slice *)tensor.data)[i] = get_bytes_at(message, field, i);
    if (dtype == DTYPE_FLOAT64) ((double *)tensor.data)[i] = get_real_at(message, field, i);
    if (dtype == DTYPE_INT64) ((int64_t *)tensor.data)[i] = get_int_at(message, field, i);
  }
  return constant_view(arena, &type, tensor.data);
}

Value *read_label_list(Arena *arena, const Message *message, int strings_field) {
  const Message *strings = get_message(message, strings_field);
  Value *list = strings ? read_vector(arena, strings, CML_STRING_VECTOR__VECTOR)
                        : read_vector(arena, get_message(message, strings_field + 1), CML_INT64_VECTOR__VECTOR);
  require(type_count(&list->type) > 0, "its list of labels or keys is empty");
  return list;
}

static const char *label_lines(Arena *arena, const Value *labels) {
  Tensor list = constant_tensor(arena, labels);
  Buffer lines = {.arena = arena};
  for (int64_t i = 0; i < tensor_count(&list); i++) {
    if (i) buffer_print(&lines, "\n");
    if (list.dtype != DTYPE_STRING) {
      buffer_print(&lines, "%lld", (long long)tensor_integer(&list, i));
      continue;
    }
    Slice label = ((const Slice *)list.data)[i];
    for (const char *at = label.data; at < label.data + label.size; at++)
      buffer_append(&lines, *at == '\n' || *at == '\r' || !*at ? " " : at, 1);
  }
  return buffer_text(&lines);
}

Value *classify(Stage *stage, Value *scores, Value *labels) {
  Value *results = classification(stage->builder, scores, labels);
  stage->model->labels = label_lines(stage->builder->arena, labels);
  return results;
}

void give_classes(Stage *stage, Value *scores, Value *labels) {
  SignatureFields fields = signature_fields(stage->signature);
  Values results = classify(stage, scores, labels)->members;
  for (Feature *output = stage->outputs.at; output < stage->outputs.at + stage->outputs.count; output++) {
    if (slice_is(get_bytes(stage->signature, fields.label_name), output->name)) output->value = results.at[0];
    if (slice_is(get_bytes(stage->signature, fields.scores_name), output->name)) output->value = results.at[1];
  }
}
