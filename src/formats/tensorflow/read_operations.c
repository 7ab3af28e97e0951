// Turns lists of NodeDefs into linked operations, and puts those in order.
#include "formats/tensorflow/reader.h"

enum { MAX_OUTPUTS = 1 << 16 };

// ---- Edges

// Removes a final ":number" from the name, and returns the number; 0 if there is none.
static int take_output_number(Slice *name) {
  size_t start = name->size;
  while (start > 0 && name->data[start - 1] >= '0' && name->data[start - 1] <= '9') start--;
  if (start == 0 || start == name->size || name->data[start - 1] != ':') return 0;
  int number = 0;
  for (size_t i = start; i < name->size && number < MAX_OUTPUTS; i++) number = 10 * number + (name->data[i] - '0');
  name->size = start - 1;
  return number;
}

static Edge edge_from(Operation *operation, int output) {
  if (!operation) return (Edge){0};
  require(output < MAX_OUTPUTS, "node '%s' cannot have %d outputs", operation->name, output);
  if (output >= operation->output_count) operation->output_count = output + 1;
  return (Edge){operation, output};
}

// A function says "node:argument:0" for the first tensor of one of the node's output arguments.
Edge tf_find_edge(const Body *body, Slice name) {
  if (slice_starts_with(name, "^"))
    return edge_from(map_get(&body->by_name, (Slice){name.data + 1, name.size - 1}), CONTROL);
  int output = take_output_number(&name);
  const char *colon = name.size ? memchr(name.data, ':', name.size) : NULL;
  if (!colon) return edge_from(map_get(&body->by_name, name), output);
  Slice argument = {colon + 1, name.size - (size_t)(colon + 1 - name.data)};
  Operation *operation = map_get(&body->by_name, (Slice){name.data, (size_t)(colon - name.data)});
  if (operation && operation->definition) output += output_position(operation->node, operation->definition, argument);
  return edge_from(operation, output);
}

const char *tf_edge_name(Arena *arena, Edge edge) {
  return edge.output > 0 ? format_text(arena, "%s:%d", edge.from->name, (int)edge.output) : edge.from->name;
}

Edge tf_data_input(const Operation *operation, int index) {
  for (int i = 0; i < operation->inputs.count; i++) {
    if (operation->inputs.at[i].output != CONTROL && index-- == 0) return operation->inputs.at[i];
  }
  return (Edge){0};
}

// ---- Linking

static Operation *add_operation(Arena *arena, Body *body, Slice name) {
  Operation *operation = NEW(arena, Operation);
  *operation = (Operation){slice_to_text(arena, name), "argument"};
  require(!map_get(&body->by_name, name), "two nodes are called '%s'", operation->name);
  map_put(&body->by_name, name, operation);
  APPEND(arena, body->operations, operation);
  return operation;
}

// A node may call a function by having its name in place of an operator's.
static void add_node(Reader *reader, Body *body, const Message *node) {
  Operation *operation = add_operation(reader->arena, body, get_bytes(node, TF_NODE_DEF__NAME));
  Slice op_name = get_bytes(node, TF_NODE_DEF__OP);
  const Message *function = map_get(&reader->functions, op_name);
  operation->node = node;
  operation->op_name = slice_to_text(reader->arena, op_name);
  operation->definition =
      function ? get_message(function, TF_FUNCTION_DEF__SIGNATURE) : registry_find(reader->request->registry, op_name);
  operation->row = map_get(&reader->rows, function ? slice_of_text("PartitionedCall") : op_name);
}

static void link_inputs(Arena *arena, const Body *body, Operation *operation) {
  for (int i = 0; i < field_count(operation->node, TF_NODE_DEF__INPUT); i++) {
    Slice name = get_bytes_at(operation->node, TF_NODE_DEF__INPUT, i);
    Edge edge = tf_find_edge(body, name);
    require(edge.from, "node '%s' (%s): its input '%s' is defined nowhere", operation->name, operation->op_name,
            slice_to_text(arena, name));
    if (tf_is(operation, "Merge") && tf_is(edge.from, "NextIteration") && !operation->back_edge.from) {
      operation->back_edge = edge;
    } else {
      APPEND(arena, operation->inputs, edge);
    }
  }
}

static void link_nodes(Reader *reader, Body *body, const Message *owner, int field) {
  for (int i = 0; i < field_count(owner, field); i++) add_node(reader, body, get_message_at(owner, field, i));
  for (int i = 0; i < body->operations.count; i++) link_inputs(reader->arena, body, body->operations.at[i]);
}

Body tf_link_graph(Reader *reader) {
  Body body = {.by_name = {.arena = reader->arena}};
  link_nodes(reader, &body, reader->request->graph, TF_GRAPH_DEF__NODE);
  return body;
}

// ---- Functions

static Slice argument_name(const Message *signature, int side, int index) {
  return get_bytes(get_message_at(signature, side, index), TF_OP_DEF_ARG_DEF__NAME);
}

static void link_results(Arena *arena, const Body *body, const Message *function, Block *block) {
  const Message *signature = get_message(function, TF_FUNCTION_DEF__SIGNATURE);
  Map sources = {.arena = arena};
  for (int i = 0; i < field_count(function, TF_FUNCTION_DEF__RET); i++) {
    const Message *entry = get_message_at(function, TF_FUNCTION_DEF__RET, i);
    map_put(&sources, entry_key(entry), entry);
  }
  for (int i = 0; i < field_count(signature, TF_OP_DEF__OUTPUT_ARG); i++) {
    Slice name = argument_name(signature, TF_OP_DEF__OUTPUT_ARG, i);
    Edge edge = tf_find_edge(body, get_bytes(map_get(&sources, name), TF_FUNCTION_DEF_RET_ENTRY__VALUE));
    require(edge.from && edge.output != CONTROL, "nothing computes the function's result '%s'",
            slice_to_text(arena, name));
    APPEND(arena, block->results, edge);
  }
}

// Before functions listed their control results, TensorFlow ran every node that has a side effect.
static void link_effects(Arena *arena, const Body *body, const Message *function, Block *block) {
  Map listed = {.arena = arena};
  for (int i = 0; i < field_count(function, TF_FUNCTION_DEF__CONTROL_RET); i++) {
    const Message *entry = get_message_at(function, TF_FUNCTION_DEF__CONTROL_RET, i);
    map_put(&listed, get_bytes(entry, TF_FUNCTION_DEF_CONTROL_RET_ENTRY__VALUE), entry);
  }
  for (int i = 0; i < body->operations.count; i++) {
    Operation *operation = body->operations.at[i];
    if (map_get(&listed, slice_of_text(operation->name)) || (!listed.count && operation->row && operation->row->writes))
      APPEND(arena, block->effects, (Edge){operation, CONTROL});
  }
}

const Block *tf_function_block(Reader *reader, Slice name) {
  Arena *arena = reader->arena;
  Block *block = map_get(&reader->function_blocks, name);
  if (block) return block;
  const Message *function = map_get(&reader->functions, name);
  require(function, "the file has no function called '%s'", slice_to_text(arena, name));
  const Message *signature = get_message(function, TF_FUNCTION_DEF__SIGNATURE);
  Body body = {.by_name = {.arena = arena}};
  Map fed = {.arena = arena};
  block = NEW(arena, Block);
  for (int i = 0; i < field_count(signature, TF_OP_DEF__INPUT_ARG); i++) {
    Operation *argument = add_operation(arena, &body, argument_name(signature, TF_OP_DEF__INPUT_ARG, i));
    APPEND(arena, block->parameters, (Edge){argument, 0});
    APPEND(arena, block->given, (Edge){argument, CONTROL});
  }
  link_nodes(reader, &body, function, TF_FUNCTION_DEF__NODE_DEF);
  link_results(arena, &body, function, block);
  link_effects(arena, &body, function, block);

  Edges roots = {0};
  for (int i = 0; i < block->results.count; i++) APPEND(arena, roots, block->results.at[i]);
  for (int i = 0; i < block->effects.count; i++) APPEND(arena, roots, block->effects.at[i]);
  tf_gather_frames(reader, roots, &fed);
  map_put(&reader->function_blocks, name, block);
  return block;
}

// ---- Order

typedef struct {
  Operation *operation;
  int next_input;
  bool is_finished;
} Visit;

typedef struct {
  Arena *arena;
  Map visits; // by operation
  LIST(Visit *) path;
} Walk;

static void begin_visit(Walk *walk, Operation *operation) {
  Visit *visit = map_get(&walk->visits, SLICE_OF(operation));
  require(!visit || visit->is_finished, "node '%s' (%s) depends on itself", operation->name, operation->op_name);
  if (visit) return;
  visit = arena_copy(walk->arena, &(Visit){operation}, sizeof *visit);
  map_put(&walk->visits, SLICE_OF(operation), visit);
  APPEND(walk->arena, walk->path, visit);
}

Operations tf_walk(Arena *arena, Edges roots, bool (*stops)(void *context, Edge edge), void *context) {
  Arena *scratch = arena_new(arena);
  Walk walk = {scratch, {.arena = scratch}};
  Operations order = {0};
  Edges pending = {0};
  for (int i = 0; i < roots.count; i++) APPEND(scratch, pending, roots.at[i]);
  for (int i = 0; i < pending.count; i++) {
    if (!stops(context, pending.at[i])) begin_visit(&walk, pending.at[i].from);
    while (walk.path.count) {
      Visit *visit = walk.path.at[walk.path.count - 1];
      Operation *operation = visit->operation;
      if (visit->next_input < operation->inputs.count) {
        Edge input = operation->inputs.at[visit->next_input++];
        if (!stops(context, input)) begin_visit(&walk, input.from);
        continue;
      }
      visit->is_finished = true;
      walk.path.count--;
      APPEND(arena, order, operation);
      if (operation->back_edge.from) APPEND(scratch, pending, operation->back_edge);
    }
  }
  arena_free(scratch);
  return order;
}

bool tf_is_listed(void *map, Edge edge) { return map_get(map, SLICE_OF(edge)); }
