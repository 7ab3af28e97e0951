// Models, graphs, names and scopes.
#include "formats/onnx/port_notes.h"
#include <stdlib.h>

#include "formats/onnx/reader.h"

// What the name of an absent argument stands for.
static const Value absent = {.is_constant = true};

// ---- Scopes

Scope *scope_nested(Scope *outer, ValueList *captured) {
  Arena *arena = outer->reader->arena;
  require_shallow(outer->depth + 1);
  Scope *scope = NEW(arena, Scope);
  *scope = (Scope){.reader = outer->reader,
                   .outer = outer,
                   .builder = builder_nested(outer->builder),
                   .values = {.arena = arena},
                   .captured = captured,
                   .stand_ins = {.arena = arena},
                   .declarations = {.arena = arena},
                   .call = outer->call,
                   .depth = outer->depth + 1};
  if (captured) scope_stand_ins(scope); // for what its sibling has captured
  return scope;
}

void scope_define(Scope *scope, Slice name, Value *value) {
  if (name.size == 0) return;
  map_put(&scope->values, name, value ? value : &absent);
  if (!value || scope->call) return; // a function's names mean nothing outside it
  // Of the names that a value goes by, the first is its own. A folded constant takes the latest.
  if (!value->name || (value->is_constant && value->producer)) value->name = slice_to_text(scope->reader->arena, name);
}

const Scope *scope_defining(const Scope *scope, Slice name) {
  while (scope && !map_get(&scope->values, name)) scope = scope->outer;
  return scope;
}

static Value *stand_in(Scope *scope, const Value *outer) {
  Value *inner = map_get(&scope->stand_ins, SLICE_OF(outer));
  if (inner) return inner;
  inner = value_new(scope->reader->arena, &outer->type, outer->name);
  inner->contents = outer->contents;
  map_put(&scope->stand_ins, SLICE_OF(outer), inner);
  return inner;
}

Value *scope_capture(Scope *scope, Value *outer) {
  if (!outer || outer->is_constant || !scope->captured) return outer;
  if (!map_get(&scope->stand_ins, SLICE_OF(outer))) APPEND(scope->reader->arena, *scope->captured, outer);
  return stand_in(scope, outer);
}

Value *scope_find(Scope *scope, Slice name) {
  Value *value = map_get(&scope->values, name);
  if (value || !scope->outer) return value == &absent ? NULL : value;
  value = scope_capture(scope, scope_find(scope->outer, name));
  if (value) map_put(&scope->values, name, value);
  return value;
}

Values scope_stand_ins(Scope *scope) {
  Values inputs = values_new(scope->reader->arena, scope->captured->count);
  for (int i = 0; i < inputs.count; i++) inputs.at[i] = stand_in(scope, scope->captured->at[i]);
  return inputs;
}

// ---- Declarations

typedef struct {
  Arena *arena;
  const Message *info;
  Type type;
} Declaration;

static void read_declaration(void *context) {
  Declaration *declaration = context;
  declaration->type = read_type(declaration->arena, get_message(declaration->info, ONNX_VALUE_INFO__TYPE));
}

Type type_declared_by(Arena *arena, const Message *info) {
  Declaration declaration = {arena, info};
  return info && !attempt_in(arena, read_declaration, &declaration) ? declaration.type : (Type){.rank = UNRANKED};
}

void index_declarations(Scope *scope, const Message *owner, int field) {
  for (int i = 0; i < field_count(owner, field); i++) {
    const Message *info = get_message_at(owner, field, i);
    if (field_present(info, ONNX_VALUE_INFO__TYPE))
      map_put(&scope->declarations, get_bytes(info, ONNX_VALUE_INFO__NAME), info);
  }
}

void index_opsets(Map *opsets, const Message *owner, int field) {
  for (int i = 0; i < field_count(owner, field); i++) {
    const Message *entry = get_message_at(owner, field, i);
    Slice domain = get_bytes(entry, ONNX_OPERATOR_SET_ID__DOMAIN);
    int64_t opset = get_int(entry, ONNX_OPERATOR_SET_ID__VERSION);
    require(!is_default_domain(domain) || (opset >= 1 && opset <= NEWEST_OPSET),
            "the model needs opset %lld; the newest known is %d", (long long)opset, NEWEST_OPSET);
    map_put(opsets, domain_key(domain), entry);
  }
}

// ---- Graphs

typedef struct {
  Reader *reader;
  const Message *tensor; // dense or sparse
} Initializer;

static Slice initializer_name(const Message *tensor) {
  if (tensor->type == ONNX_SPARSE_TENSOR) tensor = get_message(tensor, ONNX_SPARSE_TENSOR__VALUES);
  return get_bytes(tensor, ONNX_TENSOR__NAME);
}

static int initializer_count(const Message *graph) {
  return field_count(graph, ONNX_GRAPH__INITIALIZER) + field_count(graph, ONNX_GRAPH__SPARSE_INITIALIZER);
}

static const Message *initializer_at(const Message *graph, int index) {
  int dense_count = field_count(graph, ONNX_GRAPH__INITIALIZER);
  return index < dense_count ? get_message_at(graph, ONNX_GRAPH__INITIALIZER, index)
                             : get_message_at(graph, ONNX_GRAPH__SPARSE_INITIALIZER, index - dense_count);
}

static Value *read_initializer(void *context) {
  const Initializer *initializer = context;
  bool is_sparse = initializer->tensor->type == ONNX_SPARSE_TENSOR;
  return (is_sparse ? read_sparse_tensor : read_tensor)(initializer->reader, initializer->tensor);
}

Values read_graph_body(Scope *scope, const Message *graph) {
  Arena *arena = scope->reader->arena;
  require(graph, "a graph is missing");
  const Origin *outer_origin = scope->builder->origin;
  index_declarations(scope, graph, ONNX_GRAPH__VALUE_INFO);
  index_declarations(scope, graph, ONNX_GRAPH__OUTPUT);
  for (int i = 0; i < initializer_count(graph); i++) {
    Initializer initializer = {scope->reader, initializer_at(graph, i)};
    Slice name = initializer_name(initializer.tensor);
    if (map_get(&scope->values, name)) continue; // it is an input's initial value
    Origin origin = {slice_to_text(arena, name), "initialiser"};
    Value *constant = read_or_give_up(scope->builder, origin, (Values){0}, 1, read_initializer, &initializer).at[0];
    scope->reader->invalid_count += !constant->is_constant;
    scope_define(scope, name, constant);
  }
  read_nodes_in_order(scope, graph, ONNX_GRAPH__NODE);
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

static bool is_asked_for(const Source *source, const char *name) {
  for (int i = 0; i < source->input_names.count; i++) {
    if (text_equals(source->input_names.at[i], name)) return true;
  }
  return false;
}

// An input with an initialiser is a weight, since old exporters list them all, unless it is marked or is asked for.
static Values read_inputs(Scope *scope, const Message *file, int state_count, Entry *entry) {
  const Message *graph = get_message(file, ONNX_MODEL__GRAPH);
  Arena *arena = scope->reader->arena;
  Map initializers = {.arena = arena};
  for (int i = 0; i < initializer_count(graph); i++)
    map_put(&initializers, initializer_name(initializer_at(graph, i)), initializer_at(graph, i));
  int count = field_count(graph, ONNX_GRAPH__INPUT);
  require(state_count >= 0 && state_count <= count && state_count <= field_count(graph, ONNX_GRAPH__OUTPUT),
          "the metadata '" STATE_COUNT_KEY "' does not fit the graph");
  Values inputs = {values_new(arena, count).at, 0};
  for (int i = 0; i < count; i++) {
    Declaration declaration = {arena, get_message_at(graph, ONNX_GRAPH__INPUT, i)};
    const char *name = get_text(arena, declaration.info, ONNX_VALUE_INFO__NAME);
    const Message *initializer = map_get(&initializers, slice_of_text(name));
    bool is_state = i >= count - state_count;
    bool is_optional = initializer && !is_state && is_marked_optional(file, i);
    if (initializer && !is_state && !is_optional && !is_asked_for(scope->reader->source, name)) continue;
    const char *problem = attempt_in(arena, read_declaration, &declaration);
    require(!problem, "input '%s': %s", name, problem);
    require(!map_get(&scope->values, slice_of_text(name)), "two inputs are called '%s'", name);
    if (is_optional) put_note(arena, entry, (PortNote){name, .fallback = read_tensor(scope->reader, initializer)});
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
  Type declared = type_declared_by(builder->arena, info);
  if (output->type.rank != UNRANKED || declared.dtype == DTYPE_UNKNOWN) return output;
  if (output->type.dtype == DTYPE_UNKNOWN) {
    if (output->producer && output->producer->op == OP_OPAQUE) output->type = declared;
    return output;
  }
  int rank = declared.rank;
  return rank > 0 ? build(builder, OP_TRANSPOSE, ATTRIBUTES(.axes = axes_range(0, rank)), VALUES(output)) : output;
}

void onnx_read(Arena *arena, const Source *source, Model *model) {
  const Message *file = onnx_parse(arena, source->bytes);
  const Message *graph = get_message(file, ONNX_MODEL__GRAPH);
  require(graph, "the file has no graph: it is truncated, or is not an ONNX model");
  require(field_present(file, ONNX_MODEL__OPSET_IMPORT) || get_int(file, ONNX_MODEL__IR_VERSION) < 3,
          "the file names no opset: it is truncated or damaged");
  model->native = arena_copy(arena, &(SourceFile){file, *source}, sizeof(SourceFile));
  Map empty = {.arena = arena};
  Reader reader = {arena,
                   source,
                   model,
                   .opsets = empty,
                   .operator_index = empty,
                   .operators = empty,
                   .free_names = empty,
                   .functions = empty};
  index_opsets(&reader.opsets, file, ONNX_MODEL__OPSET_IMPORT);
  index_functions(&reader, file);
  count_operators(&reader, graph);

  Entry entry = {.name = "serving_default"};
  Pass pass = {.arena = arena, .file_nodes = &entry.file_nodes};
  Scope scope = {.reader = &reader, .builder = builder_new(&pass), .values = empty, .declarations = empty};
  Values inputs = read_inputs(&scope, file, read_metadata(&reader, file), &entry);
  Values outputs = read_graph_body(&scope, graph);
  for (int i = 0; i < outputs.count - entry.states.count; i++) {
    const Message *info = get_message_at(graph, ONNX_GRAPH__OUTPUT, i);
    APPEND(arena, entry.output_names, get_text(arena, info, ONNX_VALUE_INFO__NAME));
    outputs.at[i] = apply_declaration(scope.builder, outputs.at[i], info);
  }
  entry.graph = graph_finish(arena, inputs, outputs);
  read_port_notes(&reader, file, &entry);
  read_training_info(&scope, file, &entry);
  APPEND(arena, model->entries, entry);
}
