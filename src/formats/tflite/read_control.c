// Branches, loops and variables.
#include "formats/tflite/reader.h"

static Value *read_if(Import *import) {
  Node request = {OP_IF, .inputs = all_operands(import)};
  require(request.inputs.count > 0, "it has no condition");
  static const char *const branches[] = {"then_subgraph_index", "else_subgraph_index"};
  for (int i = 0; i < 2; i++) {
    Values inputs = build_inputs_like(import->builder, values_from(request.inputs, 1));
    request.graphs[i] = read_inner_subgraph(import, option(import, branches[i]), inputs);
  }
  return build_node(import->builder, &request);
}

static Value *read_while(Import *import) {
  Node request = {OP_WHILE, .inputs = all_operands(import)};
  static const char *const parts[] = {"cond_subgraph_index", "body_subgraph_index"};
  for (int i = 0; i < 2; i++) {
    Values inputs = values_new(import->arena, request.inputs.count);
    for (int j = 0; j < inputs.count; j++) inputs.at[j] = loop_variable(import->arena, request.inputs.at[j], NULL);
    request.graphs[i] = read_inner_subgraph(import, option(import, parts[i]), inputs);
  }
  return build_node(import->builder, &request);
}

// ---- Variables

Variable *find_variable(Reader *reader, const char *name) {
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
  Pass pass = {.arena = builder->arena, .folds_everything = true};
  const Node *producer = live_producer(value);
  if (producer && !producer->graphs[0]) value = build_like(builder_new(&pass), producer, producer->inputs);
  return value->is_constant ? value : NULL;
}

Value *variable_value(Import *import, Variable *variable, const Type *type) {
  require(!import->subgraph->is_inner, "variables inside a branch or a loop are not supported");
  if (variable->input) return variable->current;
  if (!variable->initial) {
    require(type_is_static(type), "the variable '%s' has no fixed shape", variable->name);
    int64_t sizes[MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++) sizes[axis] = type->dims[axis].constant;
    Value *zero = scalar_like(import->builder, &(Value){.type = *type}, 0);
    variable->initial =
        as_constant(import->builder, expand(import->builder, zero, integer_vector(import->builder, type->rank, sizes)));
  }
  if (!variable->initial->type.quantization && type->quantization)
    variable->initial = retype(import->builder, variable->initial, type->quantization);
  variable->input = variable->current = value_new(import->arena, &variable->initial->type, variable->name);
  return variable->current;
}

static Value *no_results(Import *import) { return build_tuple(import->builder, values_new(import->arena, 0)); }

static Value *read_var_handle(Import *import) {
  const char *container = get_text(import->arena, import->options, TFL_VAR_HANDLE_OPTIONS__CONTAINER);
  const char *name = get_text(import->arena, import->options, TFL_VAR_HANDLE_OPTIONS__SHARED_NAME);
  int tensor = (int)get_int_at(import->message, TFL_OPERATOR__OUTPUTS, 0);
  import->subgraph->handles[tensor] =
      find_variable(import->subgraph->reader, *container ? format_text(import->arena, "%s/%s", container, name) : name);
  return build_tuple(import->builder, values_new(import->arena, 2));
}

static Variable *handled_variable(const Import *import) {
  int tensor = operand_tensor(import, 0);
  require(tensor != ABSENT_TENSOR && import->subgraph->handles[tensor], "its variable has no handle in this sub-graph");
  return import->subgraph->handles[tensor];
}

static Value *read_read_variable(Import *import) {
  Type type = declared_result(import);
  return variable_value(import, handled_variable(import), &type);
}

static Value *read_assign_variable(Import *import) {
  Variable *variable = handled_variable(import);
  Value *value = operand(import, 1);
  if (import->subgraph->reader->is_initializing) {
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

static Value *read_call_once(Import *import) {
  Reader *reader = import->subgraph->reader;
  reader->is_initializing = true;
  read_inner_subgraph(import, option(import, "init_subgraph_index"), (Values){0});
  reader->is_initializing = false;
  return no_results(import);
}

const BuiltinReader tflite_control_readers[] = {
    {BUILTIN(IF), read_if, .options = TFL_IF_OPTIONS},
    {BUILTIN(WHILE), read_while, .options = TFL_WHILE_OPTIONS},
    {BUILTIN(CALL_ONCE), read_call_once, .options = TFL_CALL_ONCE_OPTIONS},
    {BUILTIN(VAR_HANDLE), read_var_handle, .options = TFL_VAR_HANDLE_OPTIONS},
    {BUILTIN(READ_VARIABLE), read_read_variable},
    {BUILTIN(ASSIGN_VARIABLE), read_assign_variable},
    {0},
};
