// Functions, blocks and the names in them.
#include "formats/coreml/program/reader.h"

// ---- Scopes

static BlockScope *new_scope(ProgramReader *reader, Builder *builder) {
  BlockScope *scope = NEW(reader->arena, BlockScope);
  *scope = (BlockScope){reader, NULL, builder, {.arena = reader->arena}, NULL, {.arena = reader->arena}};
  return scope;
}

BlockScope *block_scope(BlockScope *outer, ValueList *captured) {
  BlockScope *scope = new_scope(outer->reader, builder_nested(outer->builder));
  scope->outer = outer;
  scope->captured = captured;
  block_stand_ins(scope);
  return scope;
}

void define_variable(BlockScope *scope, Slice name, Variable variable) {
  map_put(&scope->variables, name, arena_copy(scope->reader->arena, &variable, sizeof variable));
}

static Value *new_stand_in(BlockScope *scope, Value *outer) {
  Value *stand_in = value_new(scope->reader->arena, &outer->type, outer->name);
  map_put(&scope->stand_ins, SLICE_OF(outer), stand_in);
  return stand_in;
}

// A weight is decoded again inside the block, where its users can see what it is.
static Value *capture(BlockScope *scope, Value *outer) {
  if (outer->is_constant) return outer;
  if (value_is_weight(outer)) return build_like(scope->builder, outer->producer, outer->producer->inputs);
  Value *stand_in = map_get(&scope->stand_ins, SLICE_OF(outer));
  if (stand_in) return stand_in;
  APPEND(scope->reader->arena, *scope->captured, outer);
  return new_stand_in(scope, outer);
}

Variable find_variable(BlockScope *scope, Slice name) {
  const Variable *own = map_get(&scope->variables, name);
  if (own) return *own;
  require(scope->outer, "'%s' is used before it is defined", slice_to_text(scope->reader->arena, name));
  Variable variable = find_variable(scope->outer, name);
  variable.value = capture(scope, variable.value);
  return variable;
}

Values block_stand_ins(BlockScope *scope) {
  Values stand_ins = values_copy(scope->reader->arena, listed_values(*scope->captured));
  for (int i = 0; i < stand_ins.count; i++) {
    Value *known = map_get(&scope->stand_ins, SLICE_OF(stand_ins.at[i]));
    stand_ins.at[i] = known ? known : new_stand_in(scope, stand_ins.at[i]);
  }
  return stand_ins;
}

// ---- Operations

static Value *read_plain(Operation *operation) {
  Op op = operation->row->op;
  Value *x = argument(operation, "x");
  return operators[op]->required == 1 ? unary(operation->builder, op, x)
                                      : binary(operation->builder, op, x, argument(operation, "y"));
}

OperationReaders all_operation_readers(Arena *arena) {
  static const OperationReader *const tables[] = {mil_math_readers,       mil_tensor_readers, mil_indexing_readers,
                                                  mil_layer_readers,      mil_image_readers,  mil_control_readers,
                                                  mil_compression_readers};
  OperationReaders rows = {0};
  for (Op op = 0; op < OP_COUNT; op++) {
    if (mil_counterparts[op].is_plain)
      APPEND(arena, rows, (OperationReader){mil_counterparts[op].name, read_plain, op});
  }
  for (int i = 0; i < COUNT_OF(tables); i++) {
    for (const OperationReader *row = tables[i]; row->name; row++) APPEND(arena, rows, *row);
  }
  return rows;
}

static Map index_operation_readers(Arena *arena) {
  Map readers = {.arena = arena};
  OperationReaders rows = all_operation_readers(arena);
  for (int i = 0; i < rows.count; i++) map_put(&readers, slice_of_text(rows.at[i].name), &rows.at[i]);
  return readers;
}

static Value *read_results(void *context) {
  Operation *operation = context;
  Builder *builder = operation->builder;
  Values results = editable_members(builder, operation->row->read(operation));
  require_arguments_consumed(operation);
  for (int i = 0; i < operation->output_count && i < results.count; i++) {
    DType dtype = declared_result(operation, i).dtype;
    if (dtype_in(dtype, PLAIN_TYPES)) results.at[i] = cast(builder, results.at[i], dtype);
  }
  return build_tuple(builder, results);
}

static void gather_all(void *operation) { gather_arguments(operation); }

// Those that are bound by name.
static Values named_inputs(const Operation *operation) {
  ValueList inputs = {0};
  for (int i = 0; i < operation->arguments.count; i++) {
    const Argument *given = &operation->arguments.at[i];
    for (int j = 0; given->bindings && j < given->values.count; j++)
      APPEND(operation->arena, inputs, given->values.at[j]);
  }
  return listed_values(inputs);
}

static Slice result_name(const Message *message, int index) {
  if (index >= field_count(message, MIL_OPERATION__OUTPUTS)) return slice_of_text("");
  return get_bytes(get_message_at(message, MIL_OPERATION__OUTPUTS, index), MIL_NAMED_VALUE_TYPE__NAME);
}

static void read_operation(BlockScope *scope, const Message *message) {
  ProgramReader *reader = scope->reader;
  Arena *arena = reader->arena;
  Builder *builder = scope->builder;
  const char *type = get_text(arena, message, MIL_OPERATION__TYPE);
  count_operator(reader->stage->model, reader->stage->operator_index, type);
  Operation operation = {scope, builder, arena, message, map_get(&reader->readers, slice_of_text(type))};
  operation.output_count = field_count(message, MIL_OPERATION__OUTPUTS);
  operation.has_fixed_length = NEW_ARRAY(arena, bool, operation.output_count + 1);
  Origin origin = {slice_to_text(arena, result_name(message, 0)), type, .native = message};
  origin.is_unsupported = !operation.row;
  if (!operation.row) origin.problem = "this operator is not supported";

  builder->origin = arena_copy(arena, &origin, sizeof origin);
  with_origin(builder, gather_all, &operation);
  Values results =
      read_or_give_up(builder, origin, named_inputs(&operation), operation.output_count, read_results, &operation);
  for (int i = 0; i < operation.output_count; i++) {
    Value *result = results.at[i];
    if (!result->name) result->name = i ? slice_to_text(arena, result_name(message, i)) : origin.name;
    const Message *declared =
        get_message(get_message_at(message, MIL_OPERATION__OUTPUTS, i), MIL_NAMED_VALUE_TYPE__TYPE);
    define_variable(scope, result_name(message, i), (Variable){result, declared, operation.has_fixed_length[i]});
  }
  // Nothing would use such a node, and so nothing would report it.
  if (!operation.output_count && builder->origin->problem)
    fail("%s: %s", origin_text(arena, builder->origin), builder->origin->problem);
}

Values read_block(BlockScope *scope, const Message *block) {
  for (int i = 0; i < field_count(block, MIL_BLOCK__OPERATIONS); i++)
    read_operation(scope, get_message_at(block, MIL_BLOCK__OPERATIONS, i));
  Values outputs = values_new(scope->reader->arena, field_count(block, MIL_BLOCK__OUTPUTS));
  for (int i = 0; i < outputs.count; i++)
    outputs.at[i] = find_variable(scope, get_bytes_at(block, MIL_BLOCK__OUTPUTS, i)).value;
  return outputs;
}

// ---- Functions

// The value under a key of a map field; NULL if there is none. An entry's two fields follow its row.
static const Message *keyed_message(const Message *owner, int field, Slice key) {
  for (int i = 0; i < field_count(owner, field); i++) {
    const Message *entry = get_message_at(owner, field, i);
    if (slice_equals(get_bytes(entry, entry->type + 1), key)) return get_message(entry, entry->type + 2);
  }
  return NULL;
}

// The description may give an input another type than the function does, and gives a scalar the shape [1].
static void define_input(BlockScope *scope, const Message *input) {
  Slice name = get_bytes(input, MIL_NAMED_VALUE_TYPE__NAME);
  Type declared = read_value_type(scope->reader->arena, get_message(input, MIL_NAMED_VALUE_TYPE__TYPE));
  const Variable *described = map_get(&scope->variables, name);
  require(described, "the function's input '%s' is not in the model's description",
          slice_to_text(scope->reader->arena, name));
  Value *value = described->value;
  if (dtype_in(declared.dtype, PLAIN_TYPES)) value = cast(scope->builder, value, declared.dtype);
  if (declared.rank == 0) value = as_scalar(scope->builder, value);
  define_variable(scope, name, (Variable){value, get_message(input, MIL_NAMED_VALUE_TYPE__TYPE)});
}

static void define_features(BlockScope *scope, Features features) {
  for (int i = 0; i < features.count; i++)
    define_variable(scope, slice_of_text(features.at[i].name), (Variable){features.at[i].value});
}

static void fetch_features(BlockScope *scope, Features features) {
  for (int i = 0; i < features.count; i++) {
    const Variable *variable = map_get(&scope->variables, slice_of_text(features.at[i].name));
    require(variable, "the program does not compute the output '%s'", features.at[i].name);
    features.at[i].value = variable->value;
  }
}

void read_program(Stage *stage, const Message *program) {
  Arena *arena = stage->builder->arena;
  const Message *function = keyed_message(program, MIL_PROGRAM__FUNCTIONS, slice_of_text(stage->function));
  require(function, "the program has no function called '%s'", stage->function);
  const Message *block =
      keyed_message(function, MIL_FUNCTION__BLOCK_SPECIALIZATIONS, get_bytes(function, MIL_FUNCTION__OPSET));
  require(block, "the function '%s' has no body for its operator set", stage->function);

  ProgramReader reader = {stage, arena, index_operation_readers(arena), coreml_model_folder(arena, stage->source)};
  BlockScope *scope = new_scope(&reader, stage->builder);
  define_features(scope, stage->inputs);
  define_features(scope, stage->states);
  for (int i = 0; i < field_count(function, MIL_FUNCTION__INPUTS); i++)
    define_input(scope, get_message_at(function, MIL_FUNCTION__INPUTS, i));
  read_block(scope, block);
  fetch_features(scope, stage->outputs);
  fetch_features(scope, stage->states);
}
