// Calls of the model's own functions, which are read as if their bodies stood in their place.
#include "formats/onnx/reader.h"

static Slice function_key(Arena *arena, const Message *message, int domain_field, int name_field, int overload_field) {
  Slice parts[] = {domain_key(get_bytes(message, domain_field)), get_bytes(message, name_field),
                   get_bytes(message, overload_field)};
  Buffer key = {.arena = arena};
  for (int i = 0; i < COUNT_OF(parts); i++) {
    buffer_append(&key, &parts[i].size, sizeof parts[i].size);
    buffer_append(&key, parts[i].data, parts[i].size);
  }
  return (Slice){key.data, key.size};
}

void index_functions(Reader *reader, const Message *file) {
  Arena *arena = reader->arena;
  for (int i = 0; i < field_count(file, ONNX_MODEL__FUNCTIONS); i++) {
    const Message *function = get_message_at(file, ONNX_MODEL__FUNCTIONS, i);
    Slice key = function_key(arena, function, ONNX_FUNCTION__DOMAIN, ONNX_FUNCTION__NAME, ONNX_FUNCTION__OVERLOAD);
    require(!map_get(&reader->functions, key), "the function '%s' is defined twice",
            get_text(arena, function, ONNX_FUNCTION__NAME));
    map_put(&reader->functions, key, function);
  }
}

const Message *called_function(const Reader *reader, const Message *node) {
  if (!reader->functions.count) return NULL;
  return map_get(&reader->functions,
                 function_key(reader->arena, node, ONNX_NODE__DOMAIN, ONNX_NODE__OP_TYPE, ONNX_NODE__OVERLOAD));
}

static void index_attributes(Map *index, const Message *owner, int field) {
  for (int i = 0; i < field_count(owner, field); i++) {
    const Message *attribute = get_message_at(owner, field, i);
    map_put(index, get_bytes(attribute, ONNX_ATTRIBUTE__NAME), attribute);
  }
}

const Message *with_references_resolved(const Scope *scope, const Message *node) {
  Reader *reader = scope->reader;
  if (!scope->call) return node;
  count_inlined_nodes(&reader->expanded_nodes, 1);
  Message *resolved = message_alias(reader->arena, node);
  clear_field(resolved, ONNX_NODE__ATTRIBUTE);
  for (int i = 0; i < field_count(node, ONNX_NODE__ATTRIBUTE); i++) {
    Message *attribute = get_message_at(node, ONNX_NODE__ATTRIBUTE, i);
    Slice reference = get_bytes(attribute, ONNX_ATTRIBUTE__REF_ATTR_NAME);
    const Message *given = reference.size ? map_get(&scope->call->attributes, reference) : attribute;
    if (!given) continue; // the operator's own default applies
    Message *renamed = message_alias(reader->arena, given);
    copy_field(renamed, attribute, ONNX_ATTRIBUTE__NAME);
    put_message(resolved, ONNX_NODE__ATTRIBUTE, renamed);
  }
  return resolved;
}

static Scope *scope_of_call(Scope *caller, const Message *function, const Message *node, const Origin *origin) {
  Arena *arena = caller->reader->arena;
  for (const FunctionCall *active = caller->call; active; active = active->caller)
    require(active->function != function, "%s: the function calls itself", origin_text(arena, origin));
  FunctionCall *call = NEW(arena, FunctionCall);
  *call = (FunctionCall){caller->call, function, origin->name, {.arena = arena}, {.arena = arena}};
  index_attributes(&call->attributes, function, ONNX_FUNCTION__ATTRIBUTE_PROTO);
  index_attributes(&call->attributes, node, ONNX_NODE__ATTRIBUTE);
  index_opsets(&call->opsets, function, ONNX_FUNCTION__OPSET_IMPORT);
  Scope *scope = scope_nested(caller, NULL);
  scope->outer = NULL;
  scope->builder = caller->builder;
  scope->call = call;
  index_declarations(scope, function, ONNX_FUNCTION__VALUE_INFO);
  return scope;
}

Values read_call(Scope *caller, const Message *function, const Message *node, Values inputs) {
  Arena *arena = caller->reader->arena;
  Origin origin = node_origin(caller, node);
  int parameter_count = field_count(function, ONNX_FUNCTION__INPUT);
  Values outputs = values_new(arena, named_output_count(node));
  require(inputs.count <= parameter_count && outputs.count <= field_count(function, ONNX_FUNCTION__OUTPUT),
          "%s: it has more inputs or outputs than the function does", origin_text(arena, &origin));
  origin.native = arena_copy(arena, &(SourceNode){.message = node}, sizeof(SourceNode));
  FileNode *record = file_node_begin(caller->builder, origin, inputs);
  Scope *scope = scope_of_call(caller, function, node, &origin);
  for (int i = 0; i < parameter_count; i++)
    scope_define(scope, get_bytes_at(function, ONNX_FUNCTION__INPUT, i), i < inputs.count ? inputs.at[i] : NULL);
  for (int i = 0; i < outputs.count; i++) {
    map_put(&scope->declarations, get_bytes_at(function, ONNX_FUNCTION__OUTPUT, i),
            map_get(&caller->declarations, get_bytes_at(node, ONNX_NODE__OUTPUT, i)));
  }
  read_nodes_in_order(scope, function, ONNX_FUNCTION__NODE);
  for (int i = 0; i < outputs.count; i++) {
    Slice name = get_bytes_at(function, ONNX_FUNCTION__OUTPUT, i);
    outputs.at[i] = scope_find(scope, name);
    require(outputs.at[i], "%s: nothing in the function computes its output '%s'", origin_text(arena, &origin),
            slice_to_text(arena, name));
  }
  file_node_end(caller->builder, record, outputs);
  return outputs;
}
