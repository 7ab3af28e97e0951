// Variables, which become states of the entry point, and hash tables, which become constants.
#include "formats/tflite/reader.h"
#include "recipes/lookup.h"

static Variable *find_variable(Reader *reader, const char *name) {
  Variable *variable = map_get(&reader->variable_index, slice_of_text(name));
  if (variable) return variable;
  variable = NEW(reader->arena, Variable);
  variable->name = name;
  map_put(&reader->variable_index, slice_of_text(name), variable);
  APPEND(reader->arena, reader->variables, variable);
  return variable;
}

// Evaluates what is computed from constants alone, however large; NULL for anything else.
static Value *as_constant(Builder *builder, Value *value) {
  const Node *producer = live_producer(value);
  if (producer && !producer->graphs[0]) value = build_like(folding_builder(builder->arena), producer, producer->inputs);
  return value->is_constant ? value : NULL;
}

static Value *variable_value(Import *import, Variable *variable, const Type *type) {
  const Subgraph *subgraph = import->subgraph;
  require(!subgraph->is_inner || (subgraph->has_variables && !variable->declared.dtype),
          "the variable '%s' cannot be used inside this sub-graph", variable->name);
  if (variable->input) return variable->current;
  require(!subgraph->is_inner, "the variable '%s' has no value before this branch or loop", variable->name);
  if (!variable->initial) {
    require(type_is_static(type), "the variable '%s' has no fixed shape", variable->name);
    // The runtime clears the bytes, except that int8 codes start at their zero point.
    Value *zero = type->dtype == DTYPE_INT8 ? scalar_like(import->builder, &(Value){.type = *type}, 0)
                                            : scalar(import->builder, type->dtype, 0);
    Value *shape = shape_of(import->builder, value_new(import->arena, type, NULL));
    variable->initial = as_constant(import->builder, expand(import->builder, zero, shape));
  }
  if (!variable->initial->type.quantization && type->quantization)
    variable->initial = retype(import->builder, variable->initial, type->quantization);
  variable->input = variable->current = value_new(import->arena, &variable->initial->type, variable->name);
  return variable->current;
}

Variables reachable_variables(Import *import) {
  Reader *reader = import->subgraph->reader;
  Variables found = {0};
  if (reader->is_initializing || (import->subgraph->is_inner && !import->subgraph->has_variables)) return found;
  for (int i = 0; i < reader->variables.count; i++) {
    Variable *variable = reader->variables.at[i];
    if (!variable->initial || variable->declared.dtype) continue;
    variable_value(import, variable, &variable->initial->type);
    APPEND(import->arena, found, variable);
  }
  return found;
}

// ---- Variable tensors

Variable *variable_tensor(Import *import, int index) {
  Subgraph *subgraph = import->subgraph;
  int tensor = operand_tensor(import, index);
  const Message *message = tensor == ABSENT_TENSOR ? NULL : tensor_message(subgraph, tensor);
  if (!get_int(message, TFL_TENSOR__IS_VARIABLE) || subgraph->values[tensor]) return NULL;
  if (subgraph->handles[tensor]) return subgraph->handles[tensor];
  const char *name = get_text(import->arena, message, TFL_TENSOR__NAME);
  if (!*name || map_get(&subgraph->reader->variable_index, slice_of_text(name)))
    name = format_text(import->arena, "state_%d_%d", subgraph->index, tensor);
  Type type = declared_type(subgraph, tensor);
  for (int axis = 0; axis < type.rank; axis++) {
    require(get_int_at(message, TFL_TENSOR__SHAPE, axis) >= 0, "the variable '%s' has no fixed shape", name);
    type.dims[axis] = dim_of(get_int_at(message, TFL_TENSOR__SHAPE, axis));
  }
  Variable *variable = find_variable(subgraph->reader, name);
  variable->declared = type;
  if (import->row->op == OP_LSTM && type.rank == 2) // the axis of the direction, as the IR's operator has it
    type = (Type){type.dtype, 3, type.quantization, .dims = {dim_of(1), type.dims[0], type.dims[1]}};
  variable_value(import, variable, &type);
  return subgraph->handles[tensor] = variable;
}

// ---- Resource variables

static Value *no_results(Import *import) { return build_tuple(import->builder, values_new(import->arena, 0)); }

static Value *give_handle(Import *import, const char *name) {
  import->subgraph->handles[output_tensor(import, 0)] = find_variable(import->subgraph->reader, name);
  return build_tuple(import->builder, values_new(import->arena, 2));
}

static Value *read_var_handle(Import *import) {
  const char *container = get_text(import->arena, import->options, TFL_VAR_HANDLE_OPTIONS__CONTAINER);
  const char *name = get_text(import->arena, import->options, TFL_VAR_HANDLE_OPTIONS__SHARED_NAME);
  return give_handle(import, *container ? format_text(import->arena, "%s/%s", container, name) : name);
}

static Variable *handled_variable(const Import *import) {
  int tensor = operand_tensor(import, 0);
  require(tensor != ABSENT_TENSOR && import->subgraph->handles[tensor], "its first input is not a handle");
  return import->subgraph->handles[tensor];
}

static Value *read_read_variable(Import *import) {
  Variable *variable = handled_variable(import);
  Type type = declared_result(import);
  if (!import->subgraph->reader->is_initializing) return variable_value(import, variable, &type);
  require(variable->initial, "the variable '%s' has no value yet", variable->name);
  return variable->initial;
}

static Value *read_assign_variable(Import *import) {
  Variable *variable = handled_variable(import);
  Value *value = operand(import, 1);
  if (import->subgraph->reader->is_initializing) {
    require(!variable->input, "the variable '%s' is used before it gets its initial value", variable->name);
    variable->initial = as_constant(import->builder, value);
    require(variable->initial, "an initial value is not a constant");
    return no_results(import);
  }
  const Type *type = &variable_value(import, variable, &value->type)->type;
  require(type->dtype == value->type.dtype && shapes_compatible(type, &value->type),
          "it changes the variable from %s to %s", type_text(import->arena, type),
          type_text(import->arena, &value->type));
  variable->current = retype(import->builder, value, type->quantization);
  return no_results(import);
}

static void initialize(void *context) {
  Import *import = context;
  read_inner_subgraph(import, option(import, "init_subgraph_index"), (Values){0});
}

static Value *read_call_once(Import *import) {
  Reader *reader = import->subgraph->reader;
  reader->is_initializing = true;
  Failure *failure = attempt(initialize, import);
  reader->is_initializing = false;
  if (failure) raise_failure(failure);
  return no_results(import);
}

// ---- Hash tables

static Value *read_hashtable(Import *import) {
  return give_handle(import, format_text(import->arena, "hash table %lld", (long long)option(import, "table_id")));
}

// Only the first import counts.
static Value *read_hashtable_import(Import *import) {
  Variable *table = handled_variable(import);
  if (table->keys) return no_results(import);
  Value *keys = operand(import, 1);
  Value *values = operand(import, 2);
  require(keys->is_constant && values->is_constant, "the contents of its table are not constants");
  require(type_count(&keys->type) == type_count(&values->type), "it has not as many values as keys");
  table->values = reshape(import->builder, values, INTEGERS_OF(import->builder, type_count(&values->type)));
  table->keys = reshape(import->builder, keys, INTEGERS_OF(import->builder, type_count(&keys->type)));
  return no_results(import);
}

static Value *find_in_table(Import *import) {
  Value *fallback = take(import->builder, flattened(import->builder, operand(import, TABLE_FALLBACK)), 0, 0);
  return look_up(import->builder, operand(import, TABLE_KEYS), operand(import, TABLE_VALUES),
                 operand(import, TABLE_QUERIES), fallback);
}

static Value *read_hashtable_find(Import *import) {
  const Variable *table = handled_variable(import);
  require(table->keys, "nothing has been imported into its table");
  Values inputs = VALUES([TABLE_KEYS] = table->keys, [TABLE_VALUES] = table->values,
                         [TABLE_QUERIES] = operand(import, 1), [TABLE_FALLBACK] = operand(import, 2));
  return build_whole(import, inputs, find_in_table, (Attributes){0});
}

// A key that is listed twice counts once.
static Value *read_hashtable_size(Import *import) {
  const Variable *table = handled_variable(import);
  if (!table->keys) return INTEGERS_OF(import->builder, 0);
  Builder *builder = folding_builder(import->arena);
  Value *ranks =
      build(builder, OP_DENSE_RANK, ATTRIBUTES(.dtype = DTYPE_INT64), VALUES(unsqueeze(builder, table->keys, AXES(1))));
  Value *all = concat(builder, VALUES(ranks, INTEGERS_OF(builder, -1)), 0);
  return with_number(builder, OP_ADD, reduce(builder, OP_REDUCE_MAX, all, AXES(0), true), 1);
}

#define RESOURCE_ROW(name, function, ...)                                                                              \
  { BUILTIN(name), function, .is_never_composite = true, __VA_ARGS__ }

const BuiltinReader tflite_resource_readers[] = {
    RESOURCE_ROW(CALL_ONCE, read_call_once, .options = TFL_CALL_ONCE_OPTIONS),
    RESOURCE_ROW(VAR_HANDLE, read_var_handle, .options = TFL_VAR_HANDLE_OPTIONS),
    RESOURCE_ROW(READ_VARIABLE, read_read_variable, ),
    RESOURCE_ROW(ASSIGN_VARIABLE, read_assign_variable, ),
    RESOURCE_ROW(HASHTABLE, read_hashtable, .options = TFL_HASHTABLE_OPTIONS),
    RESOURCE_ROW(HASHTABLE_IMPORT, read_hashtable_import, ),
    RESOURCE_ROW(HASHTABLE_FIND, read_hashtable_find, ),
    RESOURCE_ROW(HASHTABLE_SIZE, read_hashtable_size, ),
    {0},
};
