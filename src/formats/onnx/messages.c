// The parts that several of ONNX's messages have: attributes, and lists of keys and values.
#include "formats/onnx/onnx.h"

// ---- Attributes

const Message *attribute_named(const Message *node, const char *name) {
  for (int i = 0; i < field_count(node, ONNX_NODE__ATTRIBUTE); i++) {
    const Message *attribute = get_message_at(node, ONNX_NODE__ATTRIBUTE, i);
    if (slice_is(get_bytes(attribute, ONNX_ATTRIBUTE__NAME), name)) return attribute;
  }
  return NULL;
}

Message *new_attribute(Message *node, const char *name, int type) {
  Message *attribute = put_new_message(node, ONNX_NODE__ATTRIBUTE);
  put_text(attribute, ONNX_ATTRIBUTE__NAME, name);
  put_int(attribute, ONNX_ATTRIBUTE__TYPE, type);
  return attribute;
}

void put_int_attribute(Message *node, const char *name, int64_t value) {
  put_int(new_attribute(node, name, ONNX_ATTRIBUTE_TYPE(INT)), ONNX_ATTRIBUTE__I, value);
}

void put_float_attribute(Message *node, const char *name, double value) {
  put_real(new_attribute(node, name, ONNX_ATTRIBUTE_TYPE(FLOAT)), ONNX_ATTRIBUTE__F, value);
}

void put_text_attribute(Message *node, const char *name, const char *value) {
  put_text(new_attribute(node, name, ONNX_ATTRIBUTE_TYPE(STRING)), ONNX_ATTRIBUTE__S, value);
}

void put_ints_attribute(Message *node, const char *name, int64_t count, const int64_t *values) {
  Message *attribute = new_attribute(node, name, ONNX_ATTRIBUTE_TYPE(INTS));
  for (int64_t i = 0; i < count; i++) put_int(attribute, ONNX_ATTRIBUTE__INTS, values[i]);
}

// ---- Keys and values

const char *find_string_entry(Arena *arena, const Message *message, int field, const char *key) {
  for (int i = 0; i < field_count(message, field); i++) {
    const Message *entry = get_message_at(message, field, i);
    if (slice_is(get_bytes(entry, ONNX_STRING_STRING_ENTRY__KEY), key))
      return get_text(arena, entry, ONNX_STRING_STRING_ENTRY__VALUE);
  }
  return NULL;
}

void put_string_entry(Message *message, int field, const char *key, Slice value) {
  Message *entry = put_new_message(message, field);
  put_text(entry, ONNX_STRING_STRING_ENTRY__KEY, key);
  put_bytes(entry, ONNX_STRING_STRING_ENTRY__VALUE, value);
}
