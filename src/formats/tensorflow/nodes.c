// Finding nodes and functions by name, and what an operator's definition says about a node.
#include "formats/tensorflow/tensorflow.h"

enum { MAX_TENSORS = 1 << 20 }; // on one side of a node

// ---- Names

static Map index_by_name(Arena *arena, const Message *owner, int field, int name_field) {
  Map places = {.arena = arena};
  for (int i = 0; i < field_count(owner, field); i++)
    map_put(&places, get_bytes(get_message_at(owner, field, i), name_field), arena_copy(arena, &i, sizeof i));
  return places;
}

Map tf_index_nodes(Arena *arena, const Message *owner, int field) {
  return index_by_name(arena, owner, field, TF_NODE_DEF__NAME);
}

Map tf_index_arguments(Arena *arena, const Message *signature) {
  return index_by_name(arena, signature, TF_OP_DEF__INPUT_ARG, TF_OP_DEF_ARG_DEF__NAME);
}

Map tf_index_functions(Arena *arena, const Message *graph) {
  const Message *library = get_message(graph, TF_GRAPH_DEF__LIBRARY);
  Map functions = {.arena = arena};
  for (int i = 0; i < field_count(library, TF_FUNCTION_DEF_LIBRARY__FUNCTION); i++) {
    const Message *function = get_message_at(library, TF_FUNCTION_DEF_LIBRARY__FUNCTION, i);
    map_put(&functions, get_bytes(get_message(function, TF_FUNCTION_DEF__SIGNATURE), TF_OP_DEF__NAME), function);
  }
  return functions;
}

Slice node_name_in(Slice reference) {
  if (slice_starts_with(reference, "^")) return (Slice){reference.data + 1, reference.size - 1};
  const char *colon = reference.size ? memchr(reference.data, ':', reference.size) : NULL;
  return (Slice){reference.data, colon ? (size_t)(colon - reference.data) : reference.size};
}

// ---- Attributes and arguments

const Message *find_attribute_definition(const Message *definition, Slice name) {
  for (int i = 0; i < field_count(definition, TF_OP_DEF__ATTR); i++) {
    const Message *attribute = get_message_at(definition, TF_OP_DEF__ATTR, i);
    if (slice_equals(get_bytes(attribute, TF_OP_DEF_ATTR_DEF__NAME), name)) return attribute;
  }
  return NULL;
}

const Message *own_attribute(const Message *node, const char *name) {
  return map_field_get(node, TF_NODE_DEF__ATTR, slice_of_text(name));
}

const Message *node_attribute(const Message *node, const Message *definition, Slice name) {
  const Message *value = map_field_get(node, TF_NODE_DEF__ATTR, name);
  return value ? value : get_message(find_attribute_definition(definition, name), TF_OP_DEF_ATTR_DEF__DEFAULT_VALUE);
}

// The attribute that a field of the argument names; NULL if it names none.
static const Message *named_attribute(const Message *node, const Message *definition, const Message *argument,
                                      int field) {
  Slice name = get_bytes(argument, field);
  if (!name.size) return NULL;
  const Message *value = node_attribute(node, definition, name);
  require(value, "the attribute '%.*s' is missing", (int)name.size, name.data);
  return value;
}

// How many tensors the node has for the argument at this position.
static int argument_size(const Message *node, const Message *definition, int side, int position) {
  const Message *argument = get_message_at(definition, side, position);
  const Message *types = named_attribute(node, definition, argument, TF_OP_DEF_ARG_DEF__TYPE_LIST_ATTR);
  if (types) return field_count(get_message(types, TF_ATTR_VALUE__LIST), TF_ATTR_VALUE_LIST_VALUE__TYPE);
  const Message *number = named_attribute(node, definition, argument, TF_OP_DEF_ARG_DEF__NUMBER_ATTR);
  int64_t size = number ? get_int(number, TF_ATTR_VALUE__I) : 1;
  require(size >= 0 && size <= MAX_TENSORS, "it cannot have a list of %lld tensors", (long long)size);
  return (int)size;
}

static int tensors_before(const Message *node, const Message *definition, int side, int position) {
  int64_t count = 0;
  for (int i = 0; i < position; i++) count += argument_size(node, definition, side, i);
  require(count <= MAX_TENSORS, "it cannot have %lld tensors", (long long)count);
  return (int)count;
}

int tensor_count_of(const Message *node, const Message *definition, int side) {
  return tensors_before(node, definition, side, field_count(definition, side));
}

const Message *argument_of_tensor(const Message *node, const Message *definition, int side, int *index) {
  for (int position = 0;; position++) {
    int size = argument_size(node, definition, side, position);
    if (*index < size) return get_message_at(definition, side, position);
    *index -= size;
  }
}

int64_t tensor_type_of(const Message *node, const Message *definition, int side, int index) {
  const Message *argument = argument_of_tensor(node, definition, side, &index);
  const Message *types = named_attribute(node, definition, argument, TF_OP_DEF_ARG_DEF__TYPE_LIST_ATTR);
  if (types)
    return tf_base_type(get_int_at(get_message(types, TF_ATTR_VALUE__LIST), TF_ATTR_VALUE_LIST_VALUE__TYPE, index));
  const Message *type = named_attribute(node, definition, argument, TF_OP_DEF_ARG_DEF__TYPE_ATTR);
  return tf_base_type(type ? get_int(type, TF_ATTR_VALUE__TYPE) : get_int(argument, TF_OP_DEF_ARG_DEF__TYPE));
}

int output_position(const Message *node, const Message *definition, Slice name) {
  for (int i = 0; i < field_count(definition, TF_OP_DEF__OUTPUT_ARG); i++) {
    if (slice_equals(get_bytes(get_message_at(definition, TF_OP_DEF__OUTPUT_ARG, i), TF_OP_DEF_ARG_DEF__NAME), name))
      return tensors_before(node, definition, TF_OP_DEF__OUTPUT_ARG, i);
  }
  fail("the operator has no output called '%.*s'", (int)name.size, name.data);
}
