#include "base/numbers.h"
#include "formats/onnx/reader.h"

Value *input(const Import *import, int index) {
  require(index < import->inputs.count && import->inputs.at[index], "input %d is missing", index);
  return import->inputs.at[index];
}

Value *optional_input(const Import *import, int index) {
  Value *value = index < import->inputs.count ? import->inputs.at[index] : NULL;
  return value && type_is_static(&value->type) && type_count(&value->type) == 0 ? NULL : value;
}

static const Message *consume(Import *import, const char *name) {
  for (int i = 0; i < field_count(import->node, ONNX_NODE__ATTRIBUTE); i++) {
    const Message *attribute = get_message_at(import->node, ONNX_NODE__ATTRIBUTE, i);
    if (!slice_is(get_bytes(attribute, ONNX_ATTRIBUTE__NAME), name)) continue;
    import->consumed[i] = true;
    return attribute;
  }
  return NULL;
}

void ignore_attribute(Import *import, const char *name) { consume(import, name); }

const Message *find_attribute(Import *import, const char *name, int type) {
  const Message *attribute = consume(import, name);
  int64_t own = get_int(attribute, ONNX_ATTRIBUTE__TYPE); // the first files had none
  require(!own || own == type, "the attribute '%s' should be of type %s", name,
          schema_constant_name(onnx_schema, ONNX_ATTRIBUTE_ATTRIBUTE_TYPE, type));
  return attribute;
}

void require_all_consumed(const Import *import) {
  for (int i = 0; i < field_count(import->node, ONNX_NODE__ATTRIBUTE); i++) {
    const Message *attribute = get_message_at(import->node, ONNX_NODE__ATTRIBUTE, i);
    require(import->consumed[i], "the attribute '%s' is not supported",
            get_text(import->arena, attribute, ONNX_ATTRIBUTE__NAME));
  }
}

int64_t int_attribute(Import *import, const char *name, int64_t fallback) {
  const Message *attribute = find_attribute(import, name, ONNX_ATTRIBUTE_TYPE(INT));
  return attribute ? get_int(attribute, ONNX_ATTRIBUTE__I) : fallback;
}

int axis_attribute(Import *import, const char *name, int fallback) {
  Axes axes = {0};
  axes_append(&axes, int_attribute(import, name, fallback));
  return axes.at[0];
}

float float_attribute(Import *import, const char *name, float fallback) {
  const Message *attribute = find_attribute(import, name, ONNX_ATTRIBUTE_TYPE(FLOAT));
  return attribute ? (float)get_real(attribute, ONNX_ATTRIBUTE__F) : fallback;
}

int choice_attribute(Import *import, const char *name, const char *const *choices, int fallback) {
  const char *text = text_attribute(import, name, "");
  if (!*text) return fallback;
  for (int i = 0; choices[i]; i++) {
    if (text_equals(text, choices[i])) return i;
  }
  fail_unsupported("%s='%s' is not supported", name, text);
}

static Value *list_attribute(Import *import, const Message *attribute, int field, DType dtype) {
  if (!attribute) return NULL;
  Type type = {dtype, .rank = 1, .dims = {dim_of(field_count(attribute, field))}};
  return constant_copy(import->arena, &type, message_field(attribute, field)->items);
}

Value *ints_attribute(Import *import, const char *name) {
  return list_attribute(import, find_attribute(import, name, ONNX_ATTRIBUTE_TYPE(INTS)), ONNX_ATTRIBUTE__INTS,
                        DTYPE_INT64);
}

Value *floats_attribute(Import *import, const char *name) {
  return list_attribute(import, find_attribute(import, name, ONNX_ATTRIBUTE_TYPE(FLOATS)), ONNX_ATTRIBUTE__FLOATS,
                        DTYPE_FLOAT32);
}

Value *strings_attribute(Import *import, const char *name) {
  return list_attribute(import, find_attribute(import, name, ONNX_ATTRIBUTE_TYPE(STRINGS)), ONNX_ATTRIBUTE__STRINGS,
                        DTYPE_STRING);
}

const char *text_attribute(Import *import, const char *name, const char *fallback) {
  const Message *attribute = find_attribute(import, name, ONNX_ATTRIBUTE_TYPE(STRING));
  return attribute ? get_text(import->arena, attribute, ONNX_ATTRIBUTE__S) : fallback;
}

Value *string_attribute(Import *import, const char *name, const char *fallback) {
  const Message *attribute = find_attribute(import, name, ONNX_ATTRIBUTE_TYPE(STRING));
  Slice text = attribute ? get_bytes(attribute, ONNX_ATTRIBUTE__S) : slice_of_text(fallback);
  return constant_copy(import->arena, &(Type){.dtype = DTYPE_STRING}, &text);
}

Value *tensor_attribute(Import *import, const char *name) {
  const Message *attribute = find_attribute(import, name, ONNX_ATTRIBUTE_TYPE(TENSOR));
  return attribute ? read_tensor(import->scope->reader, get_message(attribute, ONNX_ATTRIBUTE__T)) : NULL;
}

Value *ints_operand(Import *import, int index, const char *name) {
  return index < import->inputs.count && import->inputs.at[index] ? import->inputs.at[index]
                                                                  : ints_attribute(import, name);
}

Value *axes_operand(Import *import, int index) {
  return optional_input(import, index) ? input(import, index) : ints_attribute(import, "axes");
}

Axes constant_axes(const Import *import, const Value *vector) {
  Axes axes = {0};
  if (!vector) return axes;
  const int64_t *numbers = constant_integers(import->arena, vector);
  require_supported(numbers, "axes that are computed at run time are not supported");
  for (int64_t i = 0; i < type_count(&vector->type); i++) axes_append(&axes, numbers[i]);
  return axes;
}

Axes distinct_axes(const Import *import, const Value *vector, const Value *x) {
  Axes axes = constant_axes(import, vector);
  return x->type.rank == UNRANKED ? axes : axes_distinct(axes, x->type.rank);
}
