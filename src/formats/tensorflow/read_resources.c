// Variables and hash tables.
#include "base/numbers.h"
#include "formats/tensorflow/carriers.h"
#include "recipes/lookup.h"

// Nodes with one shared name stand for one resource.
static Resource *find_resource(Import *import, bool *is_new) {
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

static Resource *resource_input(const Import *import, bool is_variable) {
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
  Resource *variable = find_resource(import, &is_new);
  require(is_new || variable->is_variable, "a table has the same shared name");
  tf_attribute(import, "shape");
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
  Resource *variable = resource_input(import, true);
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

static Value *read_value(Import *import) { return present_value(import->scope, resource_input(import, true)); }

static Value *read_variable_shape(Import *import) {
  return cast(import->builder, shape_of(import->builder, read_value(import)), tf_output_dtype(import, 0));
}

static Value *read_is_initialized(Import *import) {
  return scalar(import->builder, DTYPE_BOOL, resource_input(import, true)->content != NULL);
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

// ---- Tables

static Value *read_table(Import *import) {
  bool is_new = false;
  return tf_handle_value(import->builder, find_resource(import, &is_new), false);
}

static Value *fill_table(Import *import, Value *keys, Value *values) {
  Resource *table = resource_input(import, false);
  require(keys->is_constant && values->is_constant, "tables with computed contents are not supported");
  require(table->builder == import->builder, "filling a table inside a branch or loop is not supported");
  require_rank(import->arena, &keys->type, 1, "the list of keys");
  require(values->type.rank > 0 && dim_equal(keys->type.dims[0], values->type.dims[0]),
          "it has not one value for each key");
  table->keys = keys;
  table->content = values;
  return NULL;
}

static Value *read_table_contents(Import *import) {
  return fill_table(import, tf_input(import, 1), tf_input(import, 2));
}

typedef LIST(Slice) Slices;

static Slices split_at(Arena *arena, Slice text, char mark) {
  Slices parts = {0};
  while (text.size) {
    const char *found = memchr(text.data, mark, text.size);
    size_t size = found ? (size_t)(found - text.data) : text.size;
    APPEND(arena, parts, (Slice){text.data, size - (size && text.data[size - 1] == '\r')});
    text = (Slice){text.data + size + !!found, text.size - size - !!found};
  }
  return parts;
}

// The attribute gives the number of a column, or stands for the whole line or for its number.
static Value *column_of(Import *import, Slices lines, const char *attribute, DType dtype) {
  enum { WHOLE_LINE = -2, LINE_NUMBER = -1 };
  Arena *arena = import->arena;
  int64_t column = tf_int(import, attribute);
  Type type = {column == LINE_NUMBER ? DTYPE_INT64 : DTYPE_STRING, 1, .dims = {dim_of(lines.count)}};
  Tensor cells = tensor_new(arena, &type);
  int64_t offset = tf_int(import, "offset");
  char delimiter = *tf_text(import, "delimiter");
  for (int i = 0; i < lines.count; i++) {
    if (column == LINE_NUMBER) {
      tensor_set_integer(&cells, i, checked_add(offset, i));
      continue;
    }
    Slices fields = column == WHOLE_LINE ? (Slices){&lines.at[i], 1} : split_at(arena, lines.at[i], delimiter);
    require(column >= WHOLE_LINE && column < fields.count, "line %d of the table's file has no column %lld", i + 1,
            (long long)column);
    ((Slice *)cells.data)[i] = fields.at[column == WHOLE_LINE ? 0 : column];
  }
  return cast(import->builder, constant_view(arena, &type, cells.data), dtype);
}

static DType table_dtype(const Resource *table, const char *attribute) {
  return dtype_from_tf(get_int(own_attribute(table->node, attribute), TF_ATTR_VALUE__TYPE));
}

// Wherever the graph says that the file was, it is looked for only with the model.
static Value *read_table_file(Import *import) {
  Arena *arena = import->arena;
  const GraphRequest *request = import->scope->invocation->reader->request;
  const Resource *table = resource_input(import, false);
  const Value *path = tf_input(import, 1);
  require(path->is_constant && path->type.dtype == DTYPE_STRING && type_count(&path->type) == 1,
          "a computed name of a file is not supported");
  const char *name = file_name(slice_to_text(arena, *(const Slice *)constant_tensor(arena, path).data));
  if (request->signatures.count) name = format_text(arena, "assets/%s", name);
  Slices lines = split_at(arena, side_file(request->source, name), '\n');
  int64_t count = tf_int(import, "vocab_size");
  require(count <= lines.count, "%s has %d lines, not %lld", name, lines.count, (long long)count);
  if (count >= 0) lines.count = (int)count;
  return fill_table(import, column_of(import, lines, "key_index", table_dtype(table, "key_dtype")),
                    column_of(import, lines, "value_index", table_dtype(table, "value_dtype")));
}

static const Resource *filled_table(const Import *import) {
  const Resource *table = resource_input(import, false);
  require(table->keys, "nothing fills the table '%s'", table->name);
  const Node *failed = table->keys->is_constant ? NULL : table->keys->producer;
  require(!failed, "the table '%s' is not filled, because of %s: %s", table->name,
          origin_text(import->arena, failed->origin),
          failed->origin->problem ? failed->origin->problem : "its contents cannot be read");
  return table;
}

static Value *read_table_find(Import *import) {
  const Resource *table = filled_table(import);
  return look_up(import->builder, table->keys, table->content, tf_input(import, 1), tf_input(import, 2));
}

static Value *read_table_size(Import *import) {
  return as_scalar(import->builder, size_of(import->builder, filled_table(import)->keys, 0));
}

static Value *read_nothing(Import *import) { return NULL; }

const OperatorReader tf_resource_readers[] = {
    {"VarHandleOp", read_variable},
    {"Variable", read_variable, .form = AS_REFERENCE},
    {"VariableV2", read_variable, .form = AS_REFERENCE},
    {"ReadVariableOp", read_value},
    {"VariableShape", read_variable_shape},
    {"VarIsInitializedOp", read_is_initialized},
    {"IsVariableInitialized", read_is_initialized},
    {"DisableCopyOnRead", read_nothing},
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
    {"HashTable", read_table},
    {"HashTableV2", read_table},
    {"InitializeTable", read_table_contents, .writes = true},
    {"InitializeTableV2", read_table_contents, .writes = true},
    {"LookupTableImportV2", read_table_contents, .writes = true},
    {"InitializeTableFromTextFile", read_table_file, .writes = true},
    {"InitializeTableFromTextFileV2", read_table_file, .writes = true},
    {"LookupTableFind", read_table_find},
    {"LookupTableFindV2", read_table_find},
    {"LookupTableSize", read_table_size},
    {"LookupTableSizeV2", read_table_size},
    {0},
};
