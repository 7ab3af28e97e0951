// Nodes, their names and their constants, at the top level and in functions.
#include <ctype.h>

#include "formats/tensorflow/writer.h"

enum { SMALLEST_SPILLED_BYTES = 1 << 12 };

// ---- Names

// "x:0" becomes "x", whose first tensor is called just that.
const char *tf_legal_name(Arena *arena, const char *name) {
  const char *start = name;
  while (*start && *start != '.' && !(isascii(*start) && isalnum(*start))) start++;
  size_t size = strlen(start);
  if (size > 2 && text_equals(start + size - 2, ":0")) size -= 2;
  if (!size) return "node";
  char *legal = format_text(arena, "%.*s", (int)size, start);
  for (char *at = legal; *at; at++) {
    bool is_allowed = (isascii(*at) && isalnum(*at)) || strchr("_.-", *at) || (*at == '/' && at[1]);
    if (!is_allowed) *at = '_';
  }
  return text_equals(legal, name) ? name : legal;
}

static void give_name(Written *written, const char *name) {
  written->name = name;
  if (written->message) put_text(written->message, TF_NODE_DEF__NAME, name);
}

const char *node_name_of(TfScope *scope, Wire wire) {
  if (!wire.source->name)
    give_name(wire.source, map_claim_name(&scope->names, tf_legal_name(scope->arena, wire.source->wish)));
  return wire.source->name;
}

const char *tf_reference_to(TfScope *scope, Wire wire) {
  const char *name = node_name_of(scope, wire);
  const Written *source = wire.source;
  if (!source->message) return name;
  if (!scope->captures) return wire.index ? format_text(scope->arena, "%s:%d", name, wire.index) : name;
  const Message *argument = argument_of_tensor(source->message, source->definition, TF_OP_DEF__OUTPUT_ARG, &wire.index);
  return format_text(scope->arena, "%s:%s:%d", name, get_text(scope->arena, argument, TF_OP_DEF_ARG_DEF__NAME),
                     wire.index);
}

TfScope *tf_writing_scope(TfWriter *writer, Message *owner, ValueList *captures) {
  Arena *arena = writer->arena;
  Pass *pass = arena_copy(arena, &(Pass){.arena = arena}, sizeof *pass);
  TfScope scope = {writer, arena, builder_new(pass), owner, captures, {arena}, {arena}, .prefix = ""};
  return arena_copy(arena, &scope, sizeof scope);
}

void tf_finish_scope(TfScope *scope) {
  for (int i = 0; i < scope->nodes.count; i++) node_name_of(scope, (Wire){scope->nodes.at[i]});
}

// ---- Nodes

int64_t type_of_wire(Wire wire) {
  const Written *source = wire.source;
  if (!source->message) return source->argument_type;
  return tensor_type_of(source->message, source->definition, TF_OP_DEF__OUTPUT_ARG, wire.index);
}

Message *tf_set_attribute(Wire node, const char *name) {
  Message *value = map_field_get(node.source->message, TF_NODE_DEF__ATTR, slice_of_text(name));
  return value ? value : map_field_put(node.source->message, TF_NODE_DEF__ATTR, name);
}

Message *tf_set_list(Wire node, const char *name) {
  return put_new_message(tf_set_attribute(node, name), TF_ATTR_VALUE__LIST);
}

void tf_set_declared_type(Wire node, const Type *type) {
  set_dtype(node, "dtype", type->dtype);
  put_tf_shape(put_new_message(tf_set_attribute(node, "shape"), TF_ATTR_VALUE__SHAPE), type);
}

// No operator that is written has two lists among its inputs.
static void describe_inputs(Arena *arena, Wire node, Wires inputs) {
  const Message *definition = node.source->definition;
  int argument_count = field_count(definition, TF_OP_DEF__INPUT_ARG);
  for (int i = 0, first = 0; i < argument_count; i++) {
    const Message *argument = get_message_at(definition, TF_OP_DEF__INPUT_ARG, i);
    const char *type = get_text(arena, argument, TF_OP_DEF_ARG_DEF__TYPE_ATTR);
    const char *number = get_text(arena, argument, TF_OP_DEF_ARG_DEF__NUMBER_ATTR);
    const char *types = get_text(arena, argument, TF_OP_DEF_ARG_DEF__TYPE_LIST_ATTR);
    int size = *number || *types ? inputs.count - (argument_count - 1) : 1;
    if (*type) put_int(tf_set_attribute(node, type), TF_ATTR_VALUE__TYPE, type_of_wire(inputs.at[first]));
    if (*number) set_integer(node, number, size);
    Message *list = *types ? tf_set_list(node, types) : NULL;
    for (int j = 0; list && j < size; j++)
      put_int(list, TF_ATTR_VALUE_LIST_VALUE__TYPE, type_of_wire(inputs.at[first + j]));
    first += size;
  }
}

Wire tf_emit(TfScope *scope, const char *op, Wires inputs) {
  Arena *arena = scope->arena;
  Written *written = NEW(arena, Written);
  written->message = put_new_message(scope->owner, scope->captures ? TF_FUNCTION_DEF__NODE_DEF : TF_GRAPH_DEF__NODE);
  written->definition = registry_find(scope->writer->registry, slice_of_text(op));
  written->wish = format_text(arena, "%s%s%s", scope->prefix, *scope->prefix ? "/" : "", op);
  put_text(written->message, TF_NODE_DEF__OP, op);
  for (int i = 0; i < inputs.count; i++)
    put_text(written->message, TF_NODE_DEF__INPUT, tf_reference_to(scope, inputs.at[i]));
  describe_inputs(arena, (Wire){written}, inputs);
  APPEND(arena, scope->nodes, written);
  return (Wire){written};
}

Wire tf_emit_named(TfScope *scope, const char *name, const char *op, Wires inputs) {
  Wire node = tf_emit(scope, op, inputs);
  give_name(node.source, name);
  return node;
}

void tf_name_output(TfScope *scope, const char *name, Wire wire) {
  if (wire.source->name || wire.index) wire = tf_emit(scope, "Identity", WIRES(wire));
  give_name(wire.source, name);
}

void tf_add_control_input(TfScope *scope, Wire node, Wire earlier) {
  put_text(node.source->message, TF_NODE_DEF__INPUT, format_text(scope->arena, "^%s", node_name_of(scope, earlier)));
}

// ---- Constants and variables

// A storage type's constant, in its carrier.
static const Value *carried(Arena *arena, const Value *constant) {
  DType carrier = tf_carrier_of(constant->type.dtype);
  if (carrier == constant->type.dtype) return constant;
  Builder *builder = folding_builder(arena);
  return cast(builder, retype(builder, (Value *)constant, NULL), carrier);
}

void put_tf_tensor(Message *tensor, const Value *constant) {
  constant = carried(tensor->arena, constant);
  require(dtype_to_tf(constant->type.dtype), "TensorFlow has no constants of type %s",
          type_text(tensor->arena, &constant->type));
  put_int(tensor, TF_TENSOR__DTYPE, dtype_to_tf(constant->type.dtype));
  put_tf_shape(put_new_message(tensor, TF_TENSOR__TENSOR_SHAPE), &constant->type);
  if (constant->type.dtype != DTYPE_STRING) {
    if (type_count(&constant->type)) put_payload(tensor, TF_TENSOR__TENSOR_CONTENT, constant_payload(constant));
    return;
  }
  Tensor strings = constant_tensor(tensor->arena, constant);
  for (int64_t i = 0; i < tensor_count(&strings); i++)
    put_bytes(tensor, TF_TENSOR__STRING_VAL, ((const Slice *)strings.data)[i]);
}

Wire tf_add_variable(TfScope *scope, const char *name, const Value *initial) {
  Wire handle = tf_emit(scope, "VarHandleOp", NO_WIRES);
  handle.source->wish = name;
  name = node_name_of(scope, handle);
  set_string(handle, "shared_name", name);
  tf_set_declared_type(handle, &initial->type);
  APPEND(scope->arena, scope->writer->variables, (SavedTensor){name, carried(scope->arena, initial)});
  APPEND(scope->arena, scope->writer->handles, handle);
  return handle;
}

Wire tf_read_variable(TfScope *scope, Wire handle, DType dtype) {
  Wire value = tf_emit(scope, "ReadVariableOp", WIRES(handle));
  value.source->wish = format_text(scope->arena, "%s/read", node_name_of(scope, handle));
  set_dtype(value, "dtype", dtype);
  return value;
}

Wire tf_new_argument(TfScope *scope, const char *name, int64_t type) {
  Written argument = {.name = map_claim_name(&scope->names, name), .argument_type = type};
  return (Wire){arena_copy(scope->arena, &argument, sizeof argument)};
}

static Wire capture(TfScope *scope, Value *constant) {
  ValueList *captures = scope->captures;
  int position = 0;
  while (position < captures->count && captures->at[position]->fingerprint != constant->fingerprint) position++;
  if (position == captures->count) APPEND(scope->arena, *captures, constant);
  return tf_new_argument(scope, format_text(scope->arena, "captured_%d", position), carried_type(constant->type.dtype));
}

static Wire write_constant(TfScope *scope, Value *constant) {
  bool has_name = constant->name && *constant->name;
  if (scope->writer->spills && type_bytes(&constant->type) >= SMALLEST_SPILLED_BYTES) {
    if (scope->captures) return capture(scope, constant);
    return tf_read_variable(scope, tf_add_variable(scope, has_name ? constant->name : "weight", constant),
                            constant->type.dtype);
  }
  Wire node = tf_emit(scope, "Const", NO_WIRES);
  if (has_name) node.source->wish = constant->name;
  set_dtype(node, "dtype", constant->type.dtype);
  put_tf_tensor(put_new_message(tf_set_attribute(node, "value"), TF_ATTR_VALUE__TENSOR), constant);
  return node;
}

// ---- Values

void set_wire(TfScope *scope, const Value *value, Wire wire) {
  uint64_t key = value_key(value);
  map_put(&scope->wires, SLICE_OF(key), arena_copy(scope->arena, &wire, sizeof wire));
}

void tf_define_value(TfScope *scope, const Value *value, Wire wire) {
  if (value->name && *value->name && !wire.index) wire.source->wish = value->name;
  set_wire(scope, value, wire);
}

static void write_node(TfScope *scope, const Node *node) {
  if (node->graphs[0]) {
    tf_write_control_flow(scope, node);
    return;
  }
  Wire first = write_tf_operator(scope, node);
  for (int i = 0; i < node->outputs.count; i++)
    tf_define_value(scope, node->outputs.at[i], (Wire){first.source, first.index + i});
}

Wire wire_of(TfScope *scope, Value *value) {
  uint64_t key = value_key(value);
  if (!map_get(&scope->wires, SLICE_OF(key))) {
    if (value->is_constant) {
      set_wire(scope, value, write_constant(scope, value));
    } else {
      write_node(scope, value->producer);
    }
  }
  return *(const Wire *)map_get(&scope->wires, SLICE_OF(key));
}

void tf_write_nodes(TfScope *scope, const Graph *graph) {
  for (int i = 0; i < graph->nodes.count; i++) scope->avoids_bias_add |= endangers_biases(graph->nodes.at[i]);
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    scope->prefix = node->origin && node->origin->name ? node->origin->name : "";
    write_node(scope, node);
  }
  scope->prefix = "";
}
