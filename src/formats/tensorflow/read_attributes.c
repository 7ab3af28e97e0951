// A node's attributes, with the defaults of its operator's definition.
#include "formats/tensorflow/reader.h"

const Message *tf_attribute(Import *import, const char *name) {
  const Operation *operation = import->operation;
  texts_add_once(import->arena, &import->consumed, name);
  return node_attribute(operation->node, operation->definition, slice_of_text(name));
}

void tf_ignore(Import *import, const char *name) { texts_add_once(import->arena, &import->consumed, name); }

// An empty list may be written without its field.
static const Message *attribute_with(Import *import, const char *name, int field) {
  const Message *value = tf_attribute(import, name);
  require(value, "the attribute '%s' is missing", name);
  require(field_present(value, field) || field == TF_ATTR_VALUE__LIST, "the attribute '%s' has the wrong type", name);
  return value;
}

int64_t tf_int(Import *import, const char *name) {
  return get_int(attribute_with(import, name, TF_ATTR_VALUE__I), TF_ATTR_VALUE__I);
}

int tf_axis(Import *import, const char *name) {
  Axes axes = {0};
  axes_append(&axes, tf_int(import, name));
  return (int)axes.at[0];
}

bool tf_flag(Import *import, const char *name) {
  return get_int(attribute_with(import, name, TF_ATTR_VALUE__B), TF_ATTR_VALUE__B);
}

bool tf_flag_or(Import *import, const char *name, bool fallback) {
  return tf_attribute(import, name) ? tf_flag(import, name) : fallback;
}

float tf_real(Import *import, const char *name) {
  return (float)get_real(attribute_with(import, name, TF_ATTR_VALUE__F), TF_ATTR_VALUE__F);
}

const char *tf_text(Import *import, const char *name) {
  return get_text(import->arena, attribute_with(import, name, TF_ATTR_VALUE__S), TF_ATTR_VALUE__S);
}

// -1 if it is not among them.
static int word_position(const char *words, Slice word) {
  for (int position = 0; *words; position++) {
    size_t size = strcspn(words, " ");
    if (slice_equals((Slice){words, size}, word)) return position;
    words += size + (words[size] == ' ');
  }
  return -1;
}

int tf_choice(Import *import, const char *name, const char *words) {
  const char *text = tf_text(import, name);
  int position = word_position(words, slice_of_text(text));
  require_supported(position >= 0, "the %s '%s' is not supported", name, text);
  return position;
}

DType tf_dtype(Import *import, const char *name) {
  return dtype_from_tf(get_int(attribute_with(import, name, TF_ATTR_VALUE__TYPE), TF_ATTR_VALUE__TYPE));
}

static Value *list_attribute(Import *import, const char *name, int field, DType dtype) {
  const Message *list = get_message(attribute_with(import, name, TF_ATTR_VALUE__LIST), TF_ATTR_VALUE__LIST);
  int count = field_count(list, field);
  Type type = {dtype, 1, .dims = {dim_of(count)}};
  return constant_copy(import->arena, &type, count ? message_field(list, field)->items : "");
}

Value *tf_ints(Import *import, const char *name) {
  return list_attribute(import, name, TF_ATTR_VALUE_LIST_VALUE__I, DTYPE_INT64);
}

Value *tf_reals(Import *import, const char *name) {
  return list_attribute(import, name, TF_ATTR_VALUE_LIST_VALUE__F, DTYPE_FLOAT32);
}

DType tf_output_dtype(const Import *import, int index) {
  return dtype_from_tf(
      tensor_type_of(import->operation->node, import->operation->definition, TF_OP_DEF__OUTPUT_ARG, index));
}

// ---- What no reader asks for

// These repeat what the inputs say, or concern only speed, checks, gradients or devices.
static const char immaterial[] =
    "N Tin Tout allowed_devices clear_after_read config config_proto container debug_name dtype "
    "executor_type grad_a grad_b grad_x grad_y identical_element_shapes incompatible_shape_error output_shapes "
    "parallel_iterations sorted sparse_gradient tensor_array_name use_cudnn_on_gpu use_locking use_node_name_sharing "
    "validate_indices validate_shape";

static bool is_consumed(const Import *import, Slice name) {
  for (int i = 0; i < import->consumed.count; i++) {
    if (slice_is(name, import->consumed.at[i])) return true;
  }
  return slice_starts_with(name, "_") || word_position(immaterial, name) >= 0;
}

// A reader that leaves an attribute alone builds what its default means. Types are those of the values.
static bool needs_no_reader(const Import *import, Slice name, const Message *value) {
  const Message *definition = find_attribute_definition(import->operation->definition, name);
  const Message *usual = get_message(definition, TF_OP_DEF_ATTR_DEF__DEFAULT_VALUE);
  Slice kind = get_bytes(definition, TF_OP_DEF_ATTR_DEF__TYPE);
  return slice_is(kind, "type") || slice_is(kind, "list(type)") || (usual && attribute_values_equal(value, usual));
}

void tf_require_all_consumed(const Import *import) {
  const Message *node = import->operation->node;
  for (int i = 0; i < field_count(node, TF_NODE_DEF__ATTR); i++) {
    const Message *entry = get_message_at(node, TF_NODE_DEF__ATTR, i);
    Slice name = entry_key(entry);
    require_supported(is_consumed(import, name) || needs_no_reader(import, name, entry_value(entry)),
                      "the attribute '%s' is not supported", slice_to_text(import->arena, name));
  }
}
