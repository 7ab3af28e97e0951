// Models, graphs, names and scopes.
#include <stdlib.h>

#include "formats/onnx/reader.h"
#include "wire/protobuf.h"

// ---- Scopes

Scope *scope_nested(Scope *outer, Values *captured) {
  Arena *arena = outer->reader->arena;
  Scope *scope = NEW(arena, Scope);
  *scope = (Scope){outer->reader, outer, builder_nested(outer->builder), {.arena = arena}, captured, {.arena = arena}};
  return scope;
}

void scope_define(Scope *scope, Slice name, Value *value) {
  if (name.size == 0) return;
  // Of the names that a value goes by, the first is its own. A folded constant takes the latest.
  if (!value->name || (value->is_constant && value->producer)) value->name = slice_to_text(scope->reader->arena, name);
  map_put(&scope->values, name, value);
}

static Value *stand_in(Scope *scope, const Value *outer) {
  Value *inner = map_get(&scope->stand_ins, SLICE_OF(outer));
  if (inner) return inner;
  inner = value_new(scope->reader->arena, &outer->type, outer->name);
  inner->contents = outer->contents;
  map_put(&scope->stand_ins, SLICE_OF(outer), inner);
  return inner;
}

static Value *scope_find(Scope *scope, Slice name) {
  Value *value = map_get(&scope->values, name);
  if (value || !scope->outer) return value;
  value = scope_find(scope->outer, name);
  if (!value || value->is_constant || !scope->captured) return value;
  int position = 0;
  while (position < scope->captured->count && scope->captured->at[position] != value) position++;
  if (position == scope->captured->count)
    *scope->captured = values_join(scope->reader->arena, *scope->captured, VALUES(value));
  map_put(&scope->values, name, stand_in(scope, value));
  return stand_in(scope, value);
}

Values scope_stand_ins(Scope *scope) {
  Values inputs = values_new(scope->reader->arena, scope->captured->count);
  for (int i = 0; i < inputs.count; i++) inputs.at[i] = stand_in(scope, scope->captured->at[i]);
  return inputs;
}

// ---- Nodes

static Value *read_plain(Import *import) { return build(import->builder, import->row->op, NULL, import->inputs); }

static void index_operators(Reader *reader) {
  static const OperatorReader *const tables[] = {
      onnx_math_readers,    onnx_tensor_readers,    onnx_layer_readers,     onnx_quantized_readers,
      onnx_control_readers, onnx_function_readers,  onnx_indexing_readers,  onnx_signal_readers,
      onnx_image_readers,   onnx_attention_readers, onnx_loss_readers,      onnx_ml_readers,
      onnx_contrib_readers, onnx_cast_readers,      onnx_container_readers, onnx_string_readers};
  for (Op op = 0; op < OP_COUNT; op++) {
    OperatorReader row = {onnx_counterparts[op].name, read_plain, op};
    if (onnx_counterparts[op].is_plain)
      map_put(&reader->operators, slice_of_text(row.name), arena_copy(reader->arena, &row, sizeof row));
  }
  for (int i = 0; i < COUNT_OF(tables); i++) {
    for (const OperatorReader *row = tables[i]; row->name; row++)
      map_put(&reader->operators, slice_of_text(row->name), row);
  }
}

static bool is_default_domain(Slice domain) { return domain.size == 0 || slice_is(domain, "ai.onnx"); }

static const char *operator_name(Arena *arena, const Message *node) {
  const char *name = get_text(arena, node, ONNX_NODE__OP_TYPE);
  if (is_default_domain(get_bytes(node, ONNX_NODE__DOMAIN))) return name;
  return format_text(arena, "%s.%s", get_text(arena, node, ONNX_NODE__DOMAIN), name);
}

Value *read_as_composite(Import *import, Value *(*read)(Import *import)) {
  Import inner = *import;
  inner.builder = builder_nested(import->builder);
  inner.inputs = values_copy(import->arena, import->inputs);
  Node request = {OP_COMPOSITE, .inputs = {values_new(import->arena, import->inputs.count).at, 0}};
  Values parameters = values_new(import->arena, import->inputs.count);
  for (int i = 0; i < import->inputs.count; i++) {
    Value *input = import->inputs.at[i];
    if (!input) continue;
    Value *parameter = parameters.at[request.inputs.count] = value_new(import->arena, &input->type, NULL);
    parameter->contents = input->contents;
    if (!input->is_constant) inner.inputs.at[i] = parameter;
    request.inputs.at[request.inputs.count++] = input;
  }
  parameters.count = request.inputs.count;
  Values results = tuple_members(inner.builder, read(&inner));
  if (results.count > import->output_count) results.count = import->output_count;
  request.graphs[0] = graph_finish(import->arena, parameters, results);
  return build_node(import->builder, &request);
}

static Value *read_operator(void *context) {
  Import *import = context;
  ignore_attribute(import, "consumed_inputs"); // a hint about memory, in the first opsets
  const OperatorReader *row = import->row;
  Value *result = row->is_composite ? read_as_composite(import, row->read) : row->read(import);
  require_all_consumed(import);
  return result;
}

static void read_node(Scope *scope, const Message *node) {
  Arena *arena = scope->reader->arena;
  Import import = {scope, scope->builder, arena, scope->reader->opset, node};
  import.output_count = field_count(node, ONNX_NODE__OUTPUT);
  while (import.output_count && !get_bytes_at(node, ONNX_NODE__OUTPUT, import.output_count - 1).size)
    import.output_count--;
  bool has_name = get_bytes(node, ONNX_NODE__NAME).size > 0;
  Origin origin = {get_text(arena, node, has_name ? ONNX_NODE__NAME : ONNX_NODE__OUTPUT), operator_name(arena, node)};
  import.row = map_get(&scope->reader->operators, slice_of_text(origin.op_name));
  if (!import.row) origin.problem = "the operator is not supported";

  import.consumed = NEW_ARRAY(arena, bool, field_count(node, ONNX_NODE__ATTRIBUTE));
  import.inputs = values_new(arena, field_count(node, ONNX_NODE__INPUT));
  for (int i = 0; i < import.inputs.count; i++) {
    Slice name = get_bytes_at(node, ONNX_NODE__INPUT, i);
    import.inputs.at[i] = name.size ? scope_find(scope, name) : NULL;
    require(!name.size || import.inputs.at[i], "%s: its input '%s' is defined nowhere, or depends on the node itself",
            origin_text(arena, &origin), slice_to_text(arena, name));
  }
  Values outputs = read_or_give_up(scope->builder, origin, import.inputs, import.output_count, read_operator, &import);
  for (int i = 0; i < import.output_count; i++)
    scope_define(scope, get_bytes_at(node, ONNX_NODE__OUTPUT, i), outputs.at[i]);
}

// ---- Graphs

typedef struct {
  Reader *reader;
  const Message *tensor;
} Initializer;

static Value *read_initializer(void *context) {
  const Initializer *initializer = context;
  return read_tensor(initializer->reader, initializer->tensor);
}

Values read_graph_body(Scope *scope, const Message *graph) {
  Arena *arena = scope->reader->arena;
  require(graph, "a graph is missing");
  require(!field_present(graph, ONNX_GRAPH__SPARSE_INITIALIZER), "sparse initialisers are not supported");
  const Origin *outer_origin = scope->builder->origin;
  for (int i = 0; i < field_count(graph, ONNX_GRAPH__INITIALIZER); i++) {
    Initializer initializer = {scope->reader, get_message_at(graph, ONNX_GRAPH__INITIALIZER, i)};
    Origin origin = {get_text(arena, initializer.tensor, ONNX_TENSOR__NAME), "initialiser"};
    if (map_get(&scope->values, slice_of_text(origin.name))) continue; // the initial value of a state
    Value *constant = read_or_give_up(scope->builder, origin, (Values){0}, 1, read_initializer, &initializer).at[0];
    scope_define(scope, slice_of_text(origin.name), constant);
  }
  for (int i = 0; i < field_count(graph, ONNX_GRAPH__NODE); i++)
    read_node(scope, get_message_at(graph, ONNX_GRAPH__NODE, i));
  scope->builder->origin = outer_origin;

  Values outputs = values_new(arena, field_count(graph, ONNX_GRAPH__OUTPUT));
  for (int i = 0; i < outputs.count; i++) {
    const char *name = get_text(arena, get_message_at(graph, ONNX_GRAPH__OUTPUT, i), ONNX_VALUE_INFO__NAME);
    outputs.at[i] = scope_find(scope, slice_of_text(name));
    require(outputs.at[i], "nothing computes the output '%s'", name);
  }
  return outputs;
}

static void count_operators(Reader *reader, const Message *graph) {
  for (int i = 0; i < field_count(graph, ONNX_GRAPH__NODE); i++) {
    const Message *node = get_message_at(graph, ONNX_GRAPH__NODE, i);
    count_operator(reader->model, &reader->operator_index, operator_name(reader->arena, node));
    for (int j = 0; j < field_count(node, ONNX_NODE__ATTRIBUTE); j++) {
      count_operators(reader, get_message(get_message_at(node, ONNX_NODE__ATTRIBUTE, j), ONNX_ATTRIBUTE__G));
    }
  }
}

// ---- The model

// Returns the number of states.
static int read_metadata(Reader *reader, const Message *file) {
  Arena *arena = reader->arena;
  int state_count = 0;
  reader->model->description = get_text(arena, file, ONNX_MODEL__DOC_STRING);
  for (int i = 0; i < field_count(file, ONNX_MODEL__METADATA_PROPS); i++) {
    const Message *entry = get_message_at(file, ONNX_MODEL__METADATA_PROPS, i);
    Property property = {get_text(arena, entry, ONNX_STRING_STRING_ENTRY__KEY),
                         get_bytes(entry, ONNX_STRING_STRING_ENTRY__VALUE)};
    if (text_equals(property.key, STATE_COUNT_KEY)) {
      state_count = (int)strtol(slice_to_text(arena, property.value), NULL, 10);
    } else if (text_equals(property.key, LABELS_KEY)) {
      reader->model->labels = slice_to_text(arena, property.value);
    } else {
      APPEND(arena, reader->model->properties, property);
    }
  }
  return state_count;
}

static int read_opset(const Message *file) {
  int64_t opset = 1;
  for (int i = 0; i < field_count(file, ONNX_MODEL__OPSET_IMPORT); i++) {
    const Message *entry = get_message_at(file, ONNX_MODEL__OPSET_IMPORT, i);
    if (is_default_domain(get_bytes(entry, ONNX_OPERATOR_SET_ID__DOMAIN)))
      opset = get_int(entry, ONNX_OPERATOR_SET_ID__VERSION);
  }
  require(opset >= 1 && opset <= NEWEST_OPSET, "the model needs opset %lld; the newest known is %d", (long long)opset,
          NEWEST_OPSET);
  return (int)opset;
}

typedef struct {
  Arena *arena;
  const Message *info;
  Type type;
} Declaration;

static void read_declaration(void *context) {
  Declaration *declaration = context;
  declaration->type = read_type(declaration->arena, get_message(declaration->info, ONNX_VALUE_INFO__TYPE));
}

// An input with an initialiser is a weight, since old exporters list them all, unless it is marked as state.
static Values read_inputs(Scope *scope, const Message *graph, int state_count, Entry *entry) {
  Arena *arena = scope->reader->arena;
  Map initializers = {.arena = arena};
  for (int i = 0; i < field_count(graph, ONNX_GRAPH__INITIALIZER); i++) {
    const Message *tensor = get_message_at(graph, ONNX_GRAPH__INITIALIZER, i);
    map_put(&initializers, get_bytes(tensor, ONNX_TENSOR__NAME), tensor);
  }
  int count = field_count(graph, ONNX_GRAPH__INPUT);
  require(state_count >= 0 && state_count <= count && state_count <= field_count(graph, ONNX_GRAPH__OUTPUT),
          "the metadata '" STATE_COUNT_KEY "' does not fit the graph");
  Values inputs = {values_new(arena, count).at, 0};
  for (int i = 0; i < count; i++) {
    Declaration declaration = {arena, get_message_at(graph, ONNX_GRAPH__INPUT, i)};
    const char *name = get_text(arena, declaration.info, ONNX_VALUE_INFO__NAME);
    const Message *initializer = map_get(&initializers, slice_of_text(name));
    bool is_state = i >= count - state_count;
    if (initializer && !is_state) continue;
    const char *problem = attempt_in(arena, read_declaration, &declaration);
    require(!problem, "input '%s': %s", name, problem);
    require(!map_get(&scope->values, slice_of_text(name)), "two inputs are called '%s'", name);
    if (is_state) {
      APPEND(arena, entry->states, (State){name, read_tensor(scope->reader, initializer)});
      declaration.type = entry->states.at[entry->states.count - 1].initial->type;
    }
    inputs.at[inputs.count] = new_model_input(arena, scope->reader->source, name, declaration.type);
    scope_define(scope, slice_of_text(name), inputs.at[inputs.count++]);
  }
  return inputs;
}

// Declared shapes are often stale, so they count only where inference has nothing.
static Value *apply_declaration(Builder *builder, Value *output, const Message *info) {
  Declaration declaration = {builder->arena, info};
  if (output->type.rank != UNRANKED || attempt_in(builder->arena, read_declaration, &declaration)) return output;
  if (output->type.dtype == DTYPE_UNKNOWN && output->producer->op == OP_OPAQUE) {
    output->type = declaration.type;
    return output;
  }
  int rank = declaration.type.rank;
  return rank > 0 ? build(builder, OP_TRANSPOSE, ATTRIBUTES(.axes = axes_range(0, rank)), VALUES(output)) : output;
}

void onnx_read(Arena *arena, const Source *source, Model *model) {
  const Message *file = protobuf_read(arena, onnx_schema, ONNX_MODEL, source->bytes);
  const Message *graph = get_message(file, ONNX_MODEL__GRAPH);
  require(graph, "the file has no graph: it is truncated, or is not an ONNX model");
  require(field_present(file, ONNX_MODEL__OPSET_IMPORT) || get_int(file, ONNX_MODEL__IR_VERSION) < 3,
          "the file names no opset: it is truncated or damaged");
  Reader reader = {arena, source, model, read_opset(file), {.arena = arena}, {.arena = arena}, {.arena = arena}};
  index_operators(&reader);
  count_operators(&reader, graph);

  Pass pass = {.arena = arena};
  Scope scope = {.reader = &reader, .builder = builder_new(&pass), .values = {.arena = arena}};
  Entry entry = {.name = "serving_default"};
  Values inputs = read_inputs(&scope, graph, read_metadata(&reader, file), &entry);
  Values outputs = read_graph_body(&scope, graph);
  for (int i = 0; i < outputs.count - entry.states.count; i++) {
    const Message *info = get_message_at(graph, ONNX_GRAPH__OUTPUT, i);
    APPEND(arena, entry.output_names, get_text(arena, info, ONNX_VALUE_INFO__NAME));
    outputs.at[i] = apply_declaration(scope.builder, outputs.at[i], info);
  }
  entry.graph = graph_finish(arena, inputs, outputs);
  APPEND(arena, model->entries, entry);
}
