// A graph as a block: its names, the order of its operations, and the blocks inside it.
#include "formats/coreml/program/writer.h"
#include "ops/stacks.h"

BlockWriter *block_writer(ProgramWriter *program, BlockWriter *top, Message *block) {
  Arena *arena = program->arena;
  BlockWriter *writer = NEW(arena, BlockWriter);
  Map empty = {.arena = arena};
  Builder *builder = builder_new(arena_copy(arena, &(Pass){.arena = arena}, sizeof(Pass)));
  *writer = (BlockWriter){program, top ? top : writer, arena, builder, block, empty, empty, empty, empty, empty};
  return writer;
}

const char *new_name(BlockWriter *writer, const char *wish) {
  return map_claim_name(&writer->top->names, coreml_legal_name(writer->arena, wish));
}

void define_symbol(BlockWriter *writer, const Value *value, Symbol symbol) {
  map_put(&writer->symbols, SLICE_OF(value), arena_copy(writer->arena, &symbol, sizeof symbol));
}

Symbol copy_as(BlockWriter *writer, Value *value, const char *name) {
  Type type = carried_type(&value->type);
  Statement *statement = begin_statement(writer, "identity");
  bind_value(statement, "x", value);
  return end_as(statement, name, &type);
}

// ---- Branches and loops

static BlockWriter *inner_writer(Statement *statement) {
  BlockWriter *outer = statement->writer;
  return block_writer(outer->program, outer->top, put_new_message(statement->message, MIL_OPERATION__BLOCKS));
}

static void pass_inwards(BlockWriter *outer, Value *value, BlockWriter *inner, const Value *input) {
  if (input->uses) define_symbol(inner, input, symbol_of(outer, value));
}

// A block gives only what it has computed itself, and each value once.
static void put_results(BlockWriter *writer, Values results) {
  Map given = {.arena = writer->arena};
  for (int i = 0; i < results.count; i++) {
    Value *result = results.at[i];
    int count = field_count(writer->block, MIL_BLOCK__OPERATIONS);
    Symbol symbol = symbol_as(writer, result, carried_dtype(result->type.dtype));
    bool is_own = live_producer(result) && !value_is_weight(result) && !map_get(&writer->aliases, SLICE_OF(result));
    bool is_new = count < field_count(writer->block, MIL_BLOCK__OPERATIONS);
    if (!(is_own || is_new) || map_get(&given, slice_of_text(symbol.name)))
      symbol = copy_as(writer, result, new_name(writer, "result"));
    map_put(&given, slice_of_text(symbol.name), result);
    put_text(writer->block, MIL_BLOCK__OUTPUTS, symbol.name);
  }
}

// The branches must give one type, so sizes in which they differ are hidden behind a shape that the condition selects.
static Value *with_hidden_sizes(BlockWriter *writer, Symbol condition, Value *result, const Type *type) {
  Statement *choice = begin_statement(writer, "select");
  Value *shape = shape_of(writer->builder, result);
  bind_symbol(choice, "cond", condition);
  bind_value(choice, "a", shape);
  bind_value(choice, "b", shape);
  Statement *statement = begin_statement(writer, "reshape");
  bind_value(statement, "shape", end_as_new(choice, &shape->type));
  bind_value(statement, "x", result);
  return end_as_new(statement, type);
}

static Value *write_if(BlockWriter *writer, const Node *node) {
  Statement *statement = begin_statement(writer, "cond");
  Symbol condition = symbol_of(writer, as_scalar(writer->builder, node->inputs.at[0]));
  bind_symbol(statement, "pred", condition);
  for (int i = 0; i < COUNT_OF(node->graphs); i++) {
    const Graph *branch = node->graphs[i];
    BlockWriter *inner = inner_writer(statement);
    for (int j = 0; j < branch->inputs.count; j++)
      pass_inwards(writer, node->inputs.at[j + 1], inner, branch->inputs.at[j]);
    write_operations(inner, branch);
    Values results = values_copy(writer->arena, branch->outputs);
    for (int j = 0; j < results.count; j++) {
      if (!shapes_compatible(&results.at[j]->type, &node->graphs[!i]->outputs.at[j]->type))
        results.at[j] = with_hidden_sizes(inner, condition, results.at[j], &node->outputs.at[j]->type);
    }
    put_results(inner, results);
  }
  return end_statement(statement, node->outputs);
}

static void write_loop_block(Statement *statement, const Node *loop, const Graph *graph, const bool *is_carried) {
  BlockWriter *inner = inner_writer(statement);
  ValueList results = {0};
  for (int i = 0; i < loop->inputs.count; i++) {
    const Value *input = graph->inputs.at[i];
    if (!is_carried[i]) {
      pass_inwards(statement->writer, loop->inputs.at[i], inner, input);
      continue;
    }
    Type type = carried_type(&loop->outputs.at[i]->type);
    Symbol symbol = {new_name(inner, input->name ? input->name : "variable"), type.dtype};
    put_named_type(inner->block, MIL_BLOCK__INPUTS, symbol.name, &type);
    define_symbol(inner, input, symbol);
    if (graph == loop->graphs[1]) APPEND(inner->arena, results, graph->outputs.at[i]);
  }
  if (graph == loop->graphs[0]) APPEND(inner->arena, results, as_scalar(inner->builder, graph->outputs.at[0]));
  write_operations(inner, graph);
  put_results(inner, listed_values(results));
}

static Value *write_while(BlockWriter *writer, const Node *node) {
  Statement *statement = begin_statement(writer, "while_loop");
  Values results = values_copy(writer->arena, node->inputs);
  bool *is_carried = NEW_ARRAY(writer->arena, bool, node->inputs.count);
  ValueList ends = {0};
  for (int i = 0; i < node->inputs.count; i++) {
    // The blocks see the others where they are, so a weight stays a weight.
    is_carried[i] = !loop_keeps_variable(node, i) || (i == node->inputs.count - 1 && !ends.count);
    if (!is_carried[i]) continue;
    bind_value(statement, "loop_vars", node->inputs.at[i]);
    results.at[i] = node->outputs.at[i];
    APPEND(writer->arena, ends, results.at[i]);
  }
  for (int i = 0; i < COUNT_OF(node->graphs); i++) write_loop_block(statement, node, node->graphs[i], is_carried);
  end_statement(statement, listed_values(ends));
  return build_tuple(writer->builder, results);
}

// ---- Nodes

static Value *write_plain(BlockWriter *writer, const Node *node) {
  Statement *statement = begin_node(writer, node);
  bind_value(statement, "y", node_input(node, 1));
  return end_statement(statement, node->outputs);
}

// Core ML looks for a float operation between a dequantize and a quantize, and joins bytes no other way.
static Value *move_as_reals(BlockWriter *writer, const Node *node) {
  Builder *builder = writer->builder;
  const Type *type = output_type(node);
  Values inputs =
      values_join(writer->arena, node->inputs, values_new(writer->arena, node->op == OP_PAD && !node_input(node, 2)));
  if (inputs.count > node->inputs.count)
    inputs.at[2] = retype(builder, scalar(builder, type->dtype, 0), type->quantization);
  for (int i = 0; i < inputs.count; i++) {
    if (inputs.at[i]->type.quantization) inputs.at[i] = dequantize(builder, inputs.at[i]);
  }
  Attributes attributes = node->attributes;
  attributes.dtype = DTYPE_UNKNOWN;
  attributes.quantization = NULL;
  Values results = editable_members(builder, build_changed(builder, node, &attributes, inputs));
  for (int i = 0; i < results.count; i++)
    results.at[i] = quantize(builder, results.at[i], type->dtype, type->quantization);
  return build_tuple(builder, results);
}

static NodeWriter writer_of(const Node *node) {
  Op op = node->op;
  if (op == OP_IF || op == OP_WHILE) return op == OP_IF ? write_if : write_while;
  bool moves_bytes = op_has(op, VIEW) || op == OP_TRANSPOSE || op == OP_SLICE || op == OP_GATHER;
  if (op_has(op, MOVES_DATA) && !moves_bytes && output_type(node)->quantization &&
      dtype_bits(output_type(node)->dtype) <= 16)
    return move_as_reals;
  if (mil_tensor_writers[op]) return mil_tensor_writers[op];
  if (mil_layer_writers[op]) return mil_layer_writers[op];
  require(mil_math_writers[op] || mil_counterparts[op].name, "internal error: %s has no writer", operators[op]->name);
  return mil_math_writers[op] ? mil_math_writers[op] : write_plain;
}

static void write_node(BlockWriter *writer, const Node *node) {
  const Origin *outer = writer->program->origin;
  if (node->origin) writer->program->origin = node->origin;
  Value *replacement = writer_of(node)(writer, node);
  writer->program->origin = outer;
  Values results = replacement ? tuple_members(writer->builder, replacement) : node->outputs;
  for (int i = 0; i < results.count; i++) {
    if (results.at[i] != node->outputs.at[i]) map_put(&writer->aliases, SLICE_OF(node->outputs.at[i]), results.at[i]);
  }
}

// The value's names pass to a replacement that is not yet written.
static Symbol replacement_symbol(BlockWriter *writer, const Value *value, Value *replacement) {
  const char *port_name = map_get(&writer->port_names, SLICE_OF(value));
  if (port_name && !map_get(&writer->port_names, SLICE_OF(replacement)))
    map_put(&writer->port_names, SLICE_OF(replacement), port_name);
  bool is_temporary = live_producer(replacement) && replacement->producer->index == 0;
  if (is_temporary && !replacement->name) replacement->name = value->name;
  Symbol symbol = symbol_of(writer, replacement);
  define_symbol(writer, value, symbol);
  return symbol;
}

Symbol symbol_of(BlockWriter *writer, Value *value) {
  const Symbol *known = map_get(&writer->symbols, SLICE_OF(value));
  if (known) return *known;
  if (value_is_weight(value)) return weight_symbol(writer, value);
  Value *replacement = map_get(&writer->aliases, SLICE_OF(value));
  if (replacement) return replacement_symbol(writer, value, replacement);
  write_node(writer, value->producer);
  return symbol_of(writer, value);
}

Symbol symbol_as(BlockWriter *writer, Value *value, DType dtype) {
  Symbol symbol = symbol_of(writer, value);
  if (symbol.dtype == dtype) return symbol;
  need_version(writer, IOS17); // one side is bytes
  Type type = value->type;
  type.dtype = dtype;
  Statement *statement = begin_statement(writer, "cast");
  bind_symbol(statement, "x", symbol);
  bind_text(statement, "dtype", element_of(dtype)->name);
  return end_as(statement, new_name(writer, "cast"), &type);
}

// An input's way from int32 to codes is left to its user, which may take a shorter one.
static bool waits_for_its_user(const Node *node) {
  const Node *earlier = live_producer(node->inputs.at[0]);
  if (node->op == OP_RETYPE && earlier) return earlier->op == OP_CAST && !earlier->inputs.at[0]->producer;
  return (node->op == OP_RETYPE || node->op == OP_CAST) && !earlier;
}

static void note_narrowing(BlockWriter *writer, const Value *value) {
  DType dtype = value->type.dtype;
  if (dtype == DTYPE_FLOAT64) texts_add_once(writer->arena, writer->program->changes, "float64 is computed in float32");
  if (dtype == DTYPE_INT64 && !value->contents)
    texts_add_once(writer->arena, writer->program->changes, "int64 is computed in int32");
}

// In the graph's order, so that the recursion in symbol_of() stays shallow.
void write_operations(BlockWriter *writer, const Graph *graph) {
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    if (is_classification(node) || value_is_weight(node->outputs.at[0]) || waits_for_its_user(node)) continue;
    for (int j = 0; j < node->outputs.count; j++) {
      if (!node->outputs.at[j]->uses) continue;
      note_narrowing(writer, node->outputs.at[j]);
      symbol_of(writer, node->outputs.at[j]);
    }
  }
}
