// A SavedModel of TensorFlow 2 may have no signature, and only the functions of its root object. Each then gets the
// nodes and the signature that TensorFlow would have made for it.
#include <stdlib.h>

#include "formats/tensorflow/files.h"

typedef struct {
  Arena *arena;
  Message *meta_graph, *graph;
  const Message *objects;
  Variables *variables;
  Map functions;
  const char *name; // of the function being exposed
} Exposure;

static const Message *object_at(const Message *objects, int64_t id) {
  return get_message_at(objects, TF_SAVED_OBJECT_GRAPH__NODES, (int)id);
}

static void find_truth(Message *value, void *found) {
  *(bool *)found |= get_int(value, TF_STRUCTURED_VALUE__BOOL_VALUE);
}

// The first trace in which no switch, such as `training`, is on. Its name is empty if there is none.
static Slice chosen_trace(const Message *objects, const Message *function) {
  for (int i = 0; i < field_count(function, TF_SAVED_FUNCTION__CONCRETE_FUNCTIONS); i++) {
    Slice name = get_bytes_at(function, TF_SAVED_FUNCTION__CONCRETE_FUNCTIONS, i);
    const Message *trace = map_field_get(objects, TF_SAVED_OBJECT_GRAPH__CONCRETE_FUNCTIONS, name);
    Message *arguments = get_message(trace, TF_SAVED_CONCRETE_FUNCTION__CANONICALIZED_INPUT_SIGNATURE);
    bool is_switched = false;
    if (arguments) message_visit(arguments, TF_STRUCTURED_VALUE, find_truth, &is_switched);
    if (trace && !is_switched) return name;
  }
  return slice_of_text("");
}

static Message *add_node(const Exposure *exposure, const char *op) {
  Message *node = put_new_message(exposure->graph, TF_GRAPH_DEF__NODE);
  int position = field_count(exposure->graph, TF_GRAPH_DEF__NODE);
  put_text(node, TF_NODE_DEF__NAME, format_text(exposure->arena, "%s/%s_%d", exposure->name, op, position));
  put_text(node, TF_NODE_DEF__OP, op);
  return node;
}

static const Message *argument_attribute(const Message *function, int position, const char *name) {
  for (int i = 0; i < field_count(function, TF_FUNCTION_DEF__ARG_ATTR); i++) {
    const Message *entry = get_message_at(function, TF_FUNCTION_DEF__ARG_ATTR, i);
    if (get_int(entry, TF_FUNCTION_DEF_ARG_ATTR_ENTRY__KEY) == position)
      return map_field_get(entry_value(entry), TF_FUNCTION_DEF_ARG_ATTRS__ATTR, slice_of_text(name));
  }
  return NULL;
}

// Returns the name of its node.
static Slice add_input(const Exposure *exposure, const Message *function, int position, Message *signature, Map *keys) {
  const Message *argument =
      get_message_at(get_message(function, TF_FUNCTION_DEF__SIGNATURE), TF_OP_DEF__INPUT_ARG, position);
  Message *node = add_node(exposure, "Placeholder");
  put_int(map_field_put(node, TF_NODE_DEF__ATTR, "dtype"), TF_ATTR_VALUE__TYPE,
          get_int(argument, TF_OP_DEF_ARG_DEF__TYPE));
  const Message *shapes = get_message(argument_attribute(function, position, "_output_shapes"), TF_ATTR_VALUE__LIST);
  Message *shape = get_message(shapes, TF_ATTR_VALUE_LIST_VALUE__SHAPE);
  if (shape) put_message(map_field_put(node, TF_NODE_DEF__ATTR, "shape"), TF_ATTR_VALUE__SHAPE, shape);
  const char *key =
      get_text(exposure->arena, argument_attribute(function, position, "_user_specified_name"), TF_ATTR_VALUE__S);
  key = map_claim_name(keys, *key ? key : get_text(exposure->arena, argument, TF_OP_DEF_ARG_DEF__NAME));
  put_bytes(map_field_put(signature, TF_SIGNATURE_DEF__INPUTS, key), TF_TENSOR_INFO__NAME,
            get_bytes(node, TF_NODE_DEF__NAME));
  return get_bytes(node, TF_NODE_DEF__NAME);
}

static Slice captured_node(const Exposure *exposure, int64_t id) {
  const Message *object = object_at(exposure->objects, id);
  const Message *constant = get_message(object, TF_SAVED_OBJECT__CONSTANT);
  if (constant) return get_bytes(constant, TF_SAVED_CONSTANT__OPERATION);
  require(field_present(object, TF_SAVED_OBJECT__VARIABLE),
          "the function '%s' uses a table or a file; " SIGNATURE_ADVICE, exposure->name);
  return node_of_variable_object(exposure->variables, id);
}

static int compare_texts(const void *left, const void *right) {
  return strcmp(*(const char *const *)left, *(const char *const *)right);
}

// A dictionary's tensors are returned in the order of their keys.
static Texts output_keys(Arena *arena, const Message *trace, int count) {
  const Message *results = get_message(trace, TF_SAVED_CONCRETE_FUNCTION__OUTPUT_SIGNATURE);
  const Message *dictionary = get_message(results, TF_STRUCTURED_VALUE__DICT_VALUE);
  Texts keys = {0};
  for (int i = 0; i < field_count(dictionary, TF_DICT_VALUE__FIELDS); i++) {
    const Message *entry = get_message_at(dictionary, TF_DICT_VALUE__FIELDS, i);
    if (field_present(entry_value(entry), TF_STRUCTURED_VALUE__TENSOR_SPEC_VALUE))
      APPEND(arena, keys, slice_to_text(arena, entry_key(entry)));
  }
  if (keys.count) qsort((void *)keys.at, (size_t)keys.count, sizeof *keys.at, compare_texts);
  if (keys.count != count) keys.count = 0;
  for (int i = keys.count; i < count; i++) APPEND(arena, keys, format_text(arena, "output_%d", i));
  return keys;
}

static void copy_types(Message *call, const char *name, const Message *definition, int side) {
  Message *list = put_new_message(map_field_put(call, TF_NODE_DEF__ATTR, name), TF_ATTR_VALUE__LIST);
  for (int i = 0; i < field_count(definition, side); i++)
    put_int(list, TF_ATTR_VALUE_LIST_VALUE__TYPE,
            get_int(get_message_at(definition, side, i), TF_OP_DEF_ARG_DEF__TYPE));
}

// The function takes the caller's tensors, and then the objects that it has captured.
static void expose(const Exposure *exposure, Slice trace_name) {
  Arena *arena = exposure->arena;
  const Message *trace = map_field_get(exposure->objects, TF_SAVED_OBJECT_GRAPH__CONCRETE_FUNCTIONS, trace_name);
  const Message *function = map_get(&exposure->functions, trace_name);
  const Message *definition = get_message(function, TF_FUNCTION_DEF__SIGNATURE);
  int captured_count = field_count(trace, TF_SAVED_CONCRETE_FUNCTION__BOUND_INPUTS);
  int own_count = field_count(definition, TF_OP_DEF__INPUT_ARG) - captured_count;
  require(definition && own_count >= 0, "the function '%s' is not in the graph's library", exposure->name);

  Message *signature = map_field_put(exposure->meta_graph, TF_META_GRAPH_DEF__SIGNATURE_DEF, exposure->name);
  Message *call = add_node(exposure, "StatefulPartitionedCall");
  Map keys = {.arena = arena};
  for (int i = 0; i < own_count; i++)
    put_bytes(call, TF_NODE_DEF__INPUT, add_input(exposure, function, i, signature, &keys));
  for (int i = 0; i < captured_count; i++)
    put_bytes(call, TF_NODE_DEF__INPUT,
              captured_node(exposure, get_int_at(trace, TF_SAVED_CONCRETE_FUNCTION__BOUND_INPUTS, i)));
  put_bytes(put_new_message(map_field_put(call, TF_NODE_DEF__ATTR, "f"), TF_ATTR_VALUE__FUNC), TF_NAME_ATTR_LIST__NAME,
            trace_name);
  copy_types(call, "Tin", definition, TF_OP_DEF__INPUT_ARG);
  copy_types(call, "Tout", definition, TF_OP_DEF__OUTPUT_ARG);
  Texts outputs = output_keys(arena, trace, field_count(definition, TF_OP_DEF__OUTPUT_ARG));
  for (int i = 0; i < outputs.count; i++) {
    put_text(map_field_put(signature, TF_SIGNATURE_DEF__OUTPUTS, outputs.at[i]), TF_TENSOR_INFO__NAME,
             format_text(arena, "%s:%d", get_text(arena, call, TF_NODE_DEF__NAME), i));
  }
}

const Message *with_function_as_signature(Arena *arena, const Message *meta_graph, Variables *variables,
                                          const char *chosen) {
  const Message *objects = get_message(meta_graph, TF_META_GRAPH_DEF__OBJECT_GRAPH_DEF);
  const Message *root = get_message(objects, TF_SAVED_OBJECT_GRAPH__NODES);
  Exposure exposure = {arena,     message_alias(arena, meta_graph),    NULL, objects,
                       variables, .name = chosen ? chosen : "__call__"};
  exposure.graph = message_alias(arena, get_message(meta_graph, TF_META_GRAPH_DEF__GRAPH_DEF));
  exposure.functions = tf_index_functions(arena, exposure.graph);
  put_message(exposure.meta_graph, TF_META_GRAPH_DEF__GRAPH_DEF, exposure.graph);
  copy_field(exposure.meta_graph, NULL, TF_META_GRAPH_DEF__OBJECT_GRAPH_DEF); // so that the nodes give the order
  Buffer others = {.arena = arena};
  for (int i = 0; i < field_count(root, TF_SAVED_OBJECT__CHILDREN); i++) {
    const Message *child = get_message_at(root, TF_SAVED_OBJECT__CHILDREN, i);
    const char *name = get_text(arena, child, TF_TRACKABLE_OBJECT_GRAPH_TRACKABLE_OBJECT_OBJECT_REFERENCE__LOCAL_NAME);
    int64_t id = get_int(child, TF_TRACKABLE_OBJECT_GRAPH_TRACKABLE_OBJECT_OBJECT_REFERENCE__NODE_ID);
    Slice trace = chosen_trace(objects, get_message(object_at(objects, id), TF_SAVED_OBJECT__FUNCTION));
    if (!trace.size) continue;
    buffer_print(&others, "%s'%s'", others.size ? ", " : "", name);
    if (!text_equals(name, exposure.name)) continue;
    expose(&exposure, trace);
    return exposure.meta_graph;
  }
  require(others.size, "the model has no signature; " SIGNATURE_ADVICE);
  fail("the model has no signature, and no function called '%s'; choose one of %s with --signature", exposure.name,
       others.data);
}
