// Resources, and the operators on variables.
#include "formats/tensorflow/carriers.h"

Resource *tf_find_resource(Import *import, bool *is_new) {
  static const char anonymous[] = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";
  Invocation *invocation = import->scope->invocation;
  const char *shared = tf_text(import, "shared_name");
  Slice key = slice_of_text(*shared && !text_equals(shared, anonymous) ? shared : import->operation->name);
  Resource *resource = map_get(&invocation->resources, key);
  *is_new = !resource;
  if (resource) return resource;
  resource = arena_copy(import->arena,
                        &(Resource){import->operation->name, import->operation->node, .builder = invocation->builder},
                        sizeof *resource);
  map_put(&invocation->resources, key, resource);
  return resource;
}

Resource *tf_resource_input(const Import *import, bool is_variable) {
  Resource *resource = import->inputs.count ? tf_resource(import->inputs.at[0]) : NULL;
  require(resource && resource->is_variable == is_variable, "its first input is not a %s",
          is_variable ? "variable" : "table");
  return resource;
}

// ---- Variables

static Value *stored_value(Reader *reader, Slice name) {
  Value *value = map_get(&reader->stored_values, name);
  if (!value && reader->request->variable) value = reader->request->variable(reader->request->context, name);
  if (value) map_put(&reader->stored_values, name, value);
  return value;
}

enum { AS_REFERENCE = 1 };

static Value *read_variable(Import *import) {
  Value *stored = stored_value(import->scope->invocation->reader, slice_of_text(import->operation->name));
  bool is_new = false;
  Resource *variable = tf_find_resource(import, &is_new);
  require(is_new || variable->is_variable, "a table has the same shared name");
  tf_ignore(import, "shape");
  variable->is_variable = true;
  if (is_new) variable->content = stored;
  if (stored && !stored->name) stored->name = variable->name;
  return tf_handle_value(import->builder, variable, import->row->form == AS_REFERENCE);
}

Value *tf_variable_content(Invocation *invocation, Resource *variable) {
  Arena *arena = invocation->reader->arena;
  bool is_listed = map_get(&invocation->reader->state_names, slice_of_text(variable->name));
  if (variable->is_state || !is_listed || invocation->is_initializing) return variable->content;
  variable->is_state = true;
  if (!variable->content || !variable->content->is_constant) return variable->content;
  APPEND(arena, invocation->entry->states, (State){variable->name, variable->content});
  variable->content = value_new(arena, &variable->content->type, variable->name);
  APPEND(arena, invocation->state_inputs, variable->content);
  APPEND(arena, invocation->states, variable);
  return variable->content;
}

static Value *present_value(const Scope *scope, Resource *variable) {
  Value *content = tf_variable_content(scope->invocation, variable);
  require(content, "the variable '%s' has no value: the graph is not frozen. Freeze it, or convert the SavedModel",
          variable->name);
  require(content->is_constant || variable->builder == scope->builder,
          "the variable '%s' is used without being passed in", variable->name);
  return content;
}

Value *tf_dereferenced(const Scope *scope, Value *value) {
  return tf_carrier(value) && tf_carrier(value)->is_reference ? present_value(scope, tf_resource(value)) : value;
}

static void note_assignment(Invocation *invocation, const Resource *variable) {
  if (!invocation->is_initializing) map_put(&invocation->reader->state_names, slice_of_text(variable->name), variable);
}

// The node's output, if it has one, is the reference.
static Value *assign(Import *import, Value *value) {
  Resource *variable = tf_resource_input(import, true);
  const Value *old = tf_variable_content(import->scope->invocation, variable);
  require(variable->builder == import->builder, "the variable '%s' has no value before the branch or loop",
          variable->name);
  require(!old || !old->type.dtype ||
              (old->type.dtype == value->type.dtype && shapes_compatible(&old->type, &value->type)),
          "it changes the variable '%s' from %s to %s", variable->name, type_text(import->arena, &old->type),
          type_text(import->arena, &value->type));
  note_assignment(import->scope->invocation, variable);
  variable->content = value;
  return import->inputs.at[0];
}

static bool is_only_read(const Import *import, int input) {
  const Message *attribute = own_attribute(import->operation->node, "_read_only_resource_inputs");
  const Message *list = get_message(attribute, TF_ATTR_VALUE__LIST);
  for (int i = 0; i < field_count(list, TF_ATTR_VALUE_LIST_VALUE__I); i++) {
    if (get_int_at(list, TF_ATTR_VALUE_LIST_VALUE__I, i) == input) return true;
  }
  return false;
}

void tf_spoil_resources(const Import *import, Value *opaque) {
  const OperatorReader *row = import->row;
  bool has_graphs = row && (row->inlines || row->op == OP_IF || row->op == OP_WHILE);
  for (int i = 0; i < import->inputs.count; i++) {
    Resource *resource = tf_resource(import->inputs.at[i]);
    if (!resource || (row && !has_graphs && !(row->writes && i == 0))) continue;
    if (resource->is_variable) tf_variable_content(import->scope->invocation, resource);
    if (resource->is_variable && !is_only_read(import, i)) note_assignment(import->scope->invocation, resource);
    resource->content = resource->keys = opaque;
    resource->builder = import->builder;
  }
}

static Value *read_value(Import *import) { return present_value(import->scope, tf_resource_input(import, true)); }

static Value *read_variable_shape(Import *import) {
  return cast(import->builder, shape_of(import->builder, read_value(import)), tf_output_dtype(import, 0));
}

static Value *read_is_initialized(Import *import) {
  return scalar(import->builder, DTYPE_BOOL, tf_resource_input(import, true)->content != NULL);
}

static Value *read_assign(Import *import) {
  Value *value = tf_input(import, 1);
  return assign(import, import->row->op ? binary(import->builder, import->row->op, read_value(import), value) : value);
}

static Value *read_resource_gather(Import *import) {
  int batch_dims = import->row->op == OP_GATHER ? tf_axis(import, "batch_dims") : 0;
  Attributes attributes = {.axis = batch_dims, .batch_dims = batch_dims};
  return build(import->builder, import->row->op, &attributes, VALUES(read_value(import), tf_input(import, 1)));
}

enum { OF_ROWS, AT_COORDINATES };

static Value *read_resource_scatter(Import *import) {
  Builder *builder = import->builder;
  Value *data = read_value(import);
  Value *indices = tf_input(import, 1);
  Value *updates = tf_input(import, 2);
  if (import->row->form == OF_ROWS) {
    if (updates->type.rank == 0)
      updates = expand(builder, updates,
                       concat(builder, VALUES(shape_of(builder, indices), sizes_from(builder, data, 1)), 0));
    indices = unsqueeze(builder, indices, AXES(-1));
  }
  return assign(import, tf_scatter(builder, import->row->op, data, indices, updates));
}

const OperatorReader tf_resource_readers[] = {
    {"VarHandleOp", read_variable},
    {"Variable", read_variable, .form = AS_REFERENCE},
    {"VariableV2", read_variable, .form = AS_REFERENCE},
    {"ReadVariableOp", read_value},
    {"VariableShape", read_variable_shape},
    {"VarIsInitializedOp", read_is_initialized},
    {"IsVariableInitialized", read_is_initialized},
    {"DisableCopyOnRead", tf_read_nothing},
    {"ResourceGather", read_resource_gather, OP_GATHER},
    {"ResourceGatherNd", read_resource_gather, OP_GATHER_ND},
    {"Assign", read_assign, .writes = true},
    {"AssignAdd", read_assign, OP_ADD, .writes = true},
    {"AssignSub", read_assign, OP_SUB, .writes = true},
    {"AssignVariableOp", read_assign, .writes = true},
    {"AssignAddVariableOp", read_assign, OP_ADD, .writes = true},
    {"AssignSubVariableOp", read_assign, OP_SUB, .writes = true},
    {"ScatterUpdate", read_resource_scatter, .writes = true},
    {"ScatterAdd", read_resource_scatter, OP_ADD, .writes = true},
    {"ScatterSub", read_resource_scatter, OP_SUB, .writes = true},
    {"ResourceScatterUpdate", read_resource_scatter, .writes = true},
    {"ResourceScatterAdd", read_resource_scatter, OP_ADD, .writes = true},
    {"ResourceScatterSub", read_resource_scatter, OP_SUB, .writes = true},
    {"ResourceScatterNdUpdate", read_resource_scatter, .form = AT_COORDINATES, .writes = true},
    {"ResourceScatterNdAdd", read_resource_scatter, OP_ADD, AT_COORDINATES, .writes = true},
    {0},
};
