// Which tensor of the checkpoint each variable gets. TensorFlow's own loaders find out by running the saver's restore
// node; this follows that node instead, which serves every version of TensorFlow and of Keras alike.
#include <stdlib.h>

#include "formats/tensorflow/checkpoint.h"
#include "formats/tensorflow/files.h"
#include "wire/protobuf.h"

enum { MAX_STEPS = 1 << 22, MAX_CALL_DEPTH = 16 };

// The top-level graph, or the body of a function that it calls.
typedef struct Body {
  const struct Body *caller;
  const Message *call, *owner;
  int field, depth;
  Map nodes, arguments; // to their places
} Body;

typedef struct {
  const Body *body;
  const Message *node; // NULL if the reference leads nowhere
  int output;
} Producer;

typedef struct {
  Slice key, part;
} Binding;

struct Variables {
  Arena *arena;
  const Source *source;
  Map functions;
  Map bindings; // from the name of a variable's node
  Map nodes;    // the other way: from a key to a node's name, as a Slice
  int64_t steps;
  Checkpoint *checkpoint; // opened when first needed
  const Message *objects; // the checkpoint's own graph of them, read when first needed
  const char *problem;    // the first that the checkpoint had
};

static bool has_operator(const Message *node, const char *op) { return slice_is(get_bytes(node, TF_NODE_DEF__OP), op); }

static void count_steps(Variables *variables, int count) {
  variables->steps += count;
  require(variables->steps < MAX_STEPS, "the nodes that restore the variables have a cycle, or are too many");
}

// Looks through Identity nodes and function arguments.
static Producer producer_of_input(Variables *variables, const Body *body, const Message *node, int input) {
  while (input < field_count(node, TF_NODE_DEF__INPUT)) {
    count_steps(variables, 1);
    Slice reference = get_bytes_at(node, TF_NODE_DEF__INPUT, input);
    const int *place = map_get(&body->arguments, reference);
    if (place) {
      node = body->call;
      input = *place;
      body = body->caller;
      continue;
    }
    place = map_get(&body->nodes, node_name_in(reference));
    if (!place) break;
    node = get_message_at(body->owner, body->field, *place);
    input = 0;
    if (has_operator(node, "Identity")) continue;
    const char *colon = strrchr(slice_to_text(variables->arena, reference), ':');
    return (Producer){body, node, colon ? (int)strtol(colon + 1, NULL, 10) : 0};
  }
  return (Producer){0};
}

// The element of one of RestoreV2's lists that belongs to an output. A Const repeats its last element, if it has any.
static Slice listed_text(Variables *variables, Producer restore, int input) {
  const Message *list = producer_of_input(variables, restore.body, restore.node, input).node;
  require(has_operator(list, "Const"), "the names of the variables in the checkpoint are not constants");
  const Message *tensor = get_message(own_attribute(list, "value"), TF_ATTR_VALUE__TENSOR);
  int count = field_count(tensor, TF_TENSOR__STRING_VAL);
  if (!count) return slice_of_text("");
  return get_bytes_at(tensor, TF_TENSOR__STRING_VAL, restore.output < count ? restore.output : count - 1);
}

static void note_assignment(Variables *variables, const Body *body, const Message *node) {
  Producer variable = producer_of_input(variables, body, node, 0);
  Producer value = producer_of_input(variables, body, node, 1);
  if (!variable.node || variable.body->caller || !has_operator(value.node, "RestoreV2")) return;
  Binding binding = {listed_text(variables, value, 1), listed_text(variables, value, 2)};
  Slice name = get_bytes(variable.node, TF_NODE_DEF__NAME);
  map_put(&variables->bindings, name, arena_copy(variables->arena, &binding, sizeof binding));
  map_put(&variables->nodes, binding.key, arena_copy(variables->arena, &name, sizeof name));
}

static void follow_node(Variables *variables, const Body *body, const Message *node) {
  Arena *arena = variables->arena;
  if (has_operator(node, "Assign") || has_operator(node, "AssignVariableOp")) note_assignment(variables, body, node);
  const Message *callee = get_message(own_attribute(node, "f"), TF_ATTR_VALUE__FUNC);
  const Message *function = map_get(&variables->functions, callee ? get_bytes(callee, TF_NAME_ATTR_LIST__NAME)
                                                                  : get_bytes(node, TF_NODE_DEF__OP));
  if (!function) return;
  require(body->depth < MAX_CALL_DEPTH, "the functions that restore the variables call themselves");
  const Message *signature = get_message(function, TF_FUNCTION_DEF__SIGNATURE);
  int field = TF_FUNCTION_DEF__NODE_DEF;
  count_steps(variables, 1 + field_count(function, field) + field_count(signature, TF_OP_DEF__INPUT_ARG));
  Body inner = {body,
                node,
                function,
                field,
                body->depth + 1,
                tf_index_nodes(arena, function, field),
                tf_index_arguments(arena, signature)};
  for (int i = 0; i < field_count(function, field); i++)
    follow_node(variables, &inner, get_message_at(function, field, i));
}

// A graph may have several savers, which map the variables differently, so only what the one node needs counts.
static void follow_restore(Variables *variables, const Message *graph, Slice restore) {
  Arena *arena = variables->arena;
  Body top = {NULL, NULL, graph, TF_GRAPH_DEF__NODE, 0, tf_index_nodes(arena, graph, TF_GRAPH_DEF__NODE), {arena}};
  bool *is_seen = NEW_ARRAY(arena, bool, field_count(graph, TF_GRAPH_DEF__NODE));
  LIST(Slice) pending = {0};
  APPEND(arena, pending, restore);
  while (pending.count) {
    const int *place = map_get(&top.nodes, node_name_in(pending.at[--pending.count]));
    if (!place || is_seen[*place]) continue;
    is_seen[*place] = true;
    const Message *node = get_message_at(graph, TF_GRAPH_DEF__NODE, *place);
    follow_node(variables, &top, node);
    for (int i = 0; i < field_count(node, TF_NODE_DEF__INPUT); i++)
      APPEND(arena, pending, get_bytes_at(node, TF_NODE_DEF__INPUT, i));
  }
}

Variables *find_variables(Arena *arena, const Source *source, const Message *meta_graph) {
  const Message *graph = get_message(meta_graph, TF_META_GRAPH_DEF__GRAPH_DEF);
  const Message *saver = get_message(meta_graph, TF_META_GRAPH_DEF__SAVER_DEF);
  Variables *variables = NEW(arena, Variables);
  *variables = (Variables){arena, source, tf_index_functions(arena, graph), {.arena = arena}, {.arena = arena}};
  if (saver) follow_restore(variables, graph, get_bytes(saver, TF_SAVER_DEF__RESTORE_OP_NAME));
  return variables;
}

// ---- Their values

static Value *stored_value(Variables *variables, Binding binding) {
  if (!variables->checkpoint) variables->checkpoint = checkpoint_open(variables->arena, variables->source);
  return checkpoint_value(variables->checkpoint, binding.key, binding.part);
}

// The checkpoint lists the objects in the same order, each with the keys of its tensors.
Slice node_of_variable_object(Variables *variables, int64_t id) {
  if (!variables->objects) {
    const Value *encoded = stored_value(variables, (Binding){slice_of_text("_CHECKPOINTABLE_OBJECT_GRAPH")});
    require(encoded->type.dtype == DTYPE_STRING && !encoded->type.rank, "the checkpoint's list of objects is damaged");
    variables->objects =
        protobuf_read(variables->arena, tf_schema, TF_TRACKABLE_OBJECT_GRAPH, *(const Slice *)encoded->data);
  }
  const Message *object = get_message_at(variables->objects, TF_TRACKABLE_OBJECT_GRAPH__NODES, (int)id);
  const Message *tensor = get_message(object, TF_TRACKABLE_OBJECT_GRAPH_TRACKABLE_OBJECT__ATTRIBUTES);
  const Slice *name =
      map_get(&variables->nodes,
              get_bytes(tensor, TF_TRACKABLE_OBJECT_GRAPH_TRACKABLE_OBJECT_SERIALIZED_TENSOR__CHECKPOINT_KEY));
  require(name, "a function uses a variable that the checkpoint lacks; " SIGNATURE_ADVICE);
  return *name;
}

typedef struct {
  Variables *variables;
  const Binding *binding;
  Value *value;
} Fetch;

static void fetch_value(void *context) {
  Fetch *fetch = context;
  fetch->value = stored_value(fetch->variables, *fetch->binding);
}

static Value *value_of_variable(void *context, Slice node_name) {
  Variables *variables = context;
  Fetch fetch = {variables, map_get(&variables->bindings, node_name)};
  if (fetch.binding && !variables->problem) variables->problem = attempt_in(variables->arena, fetch_value, &fetch);
  return fetch.value;
}

// A bad checkpoint is one fault of the file, and not one of each node that needs a variable.
void read_with_variables(Variables *variables, GraphRequest *request, Model *model) {
  request->variable = value_of_variable;
  request->context = variables;
  tf_read_graph(variables->arena, request, model);
  require(!variables->problem, "%s", variables->problem);
}
