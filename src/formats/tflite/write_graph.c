// Models, signatures, sub-graphs and variables.
#include "base/numbers.h"
#include "formats/tflite/profiles/profiles.h"
#include "formats/tflite/writer.h"

int index_for(Map *indices, Slice key, int next) {
  const int *index = map_get(indices, key);
  if (!index) map_put(indices, key, arena_copy(indices->arena, &next, sizeof next));
  return index ? *index : next;
}

// ---- Operators

Message *new_options(const Writer *writer, int type) {
  return type ? message_new(writer->arena, tflite_schema, type) : NULL;
}

static int code_index(Writer *writer, int builtin, int version, const char *custom_name) {
  const char *key = format_text(writer->arena, "%d %d %s", builtin, version, custom_name);
  int count = field_count(writer->file, TFL_MODEL__OPERATOR_CODES);
  int index = index_for(&writer->codes, slice_of_text(key), count);
  if (index < count) return index;
  Message *code = put_new_message(writer->file, TFL_MODEL__OPERATOR_CODES);
  put_int(code, TFL_OPERATOR_CODE__DEPRECATED_BUILTIN_CODE, min64(builtin, BUILTIN(PLACEHOLDER_FOR_GREATER_OP_CODES)));
  put_int(code, TFL_OPERATOR_CODE__BUILTIN_CODE, builtin);
  put_int(code, TFL_OPERATOR_CODE__VERSION, version);
  if (builtin == BUILTIN(CUSTOM)) put_text(code, TFL_OPERATOR_CODE__CUSTOM_CODE, custom_name);
  return index;
}

static void put_tensors(Message *message, int field, Tensors tensors) {
  flatbuffers_put_vector(message, field);
  for (int i = 0; i < tensors.count; i++) put_int(message, field, tensors.at[i]);
}

static Message *new_operator(SubgraphWriter *subgraph, Tensors inputs, Tensors outputs) {
  Message *message = put_new_message(subgraph->message, TFL_SUB_GRAPH__OPERATORS);
  put_tensors(message, TFL_OPERATOR__INPUTS, inputs);
  put_tensors(message, TFL_OPERATOR__OUTPUTS, outputs);
  if (subgraph->writer->places) map_put(subgraph->writer->places, SLICE_OF(message), subgraph->writer->origin);
  return message;
}

// The first union ran out of tags.
static int options_union(const Message *options) {
  for (int i = 1; i <= tflite_schema[TFL_BUILTIN_OPTIONS2].number; i++) {
    if (tflite_schema[TFL_BUILTIN_OPTIONS2 + i].target == options->type) return TFL_OPERATOR__BUILTIN_OPTIONS2;
  }
  return TFL_OPERATOR__BUILTIN_OPTIONS;
}

Message *add_operator(SubgraphWriter *subgraph, int builtin, const Message *options, Tensors inputs, Tensors outputs) {
  Message *message = new_operator(subgraph, inputs, outputs);
  int version = builtin_version(builtin, subgraph->message, message, options);
  put_int(message, TFL_OPERATOR__OPCODE_INDEX, code_index(subgraph->writer, builtin, version, ""));
  if (options) flatbuffers_put_union(message, options_union(options), options);
  return message;
}

Message *add_custom_operator(SubgraphWriter *subgraph, const char *name, Slice options, Tensors inputs,
                             Tensors outputs) {
  Message *message = new_operator(subgraph, inputs, outputs);
  put_int(message, TFL_OPERATOR__OPCODE_INDEX, code_index(subgraph->writer, BUILTIN(CUSTOM), 1, name));
  put_bytes(message, TFL_OPERATOR__CUSTOM_OPTIONS, options);
  return message;
}

void add_simple_operator(SubgraphWriter *subgraph, int builtin, int count, const int *inputs, int output) {
  add_operator(subgraph, builtin, NULL, (Tensors){(int *)inputs, count}, (Tensors){&output, output != ABSENT_TENSOR});
}

static int add_shape_tensor(SubgraphWriter *subgraph, int rank) {
  return add_tensor(subgraph, &(Type){DTYPE_INT32, .rank = 1, .dims = {dim_of(rank)}}, "shape");
}

int add_shape(SubgraphWriter *subgraph, int input, int rank) {
  Message *options = new_options(subgraph->writer, TFL_SHAPE_OPTIONS);
  put_int(options, TFL_SHAPE_OPTIONS__OUT_TYPE, TFL_TENSOR_TYPE__INT32);
  int shape = add_shape_tensor(subgraph, rank);
  add_operator(subgraph, BUILTIN(SHAPE), options, (Tensors){&input, 1}, (Tensors){&shape, 1});
  return shape;
}

void add_reshape(SubgraphWriter *subgraph, int input, int output, const Type *type) {
  int64_t sizes[MAX_RANK];
  int free_sizes = 0;
  for (int axis = 0; axis < type->rank; axis++) {
    sizes[axis] = dim_is_known(type->dims[axis]) ? type->dims[axis].constant : -1;
    free_sizes += sizes[axis] < 0;
  }
  int shape = free_sizes > 1 ? add_shape(subgraph, input, type->rank)
                             : int32_constant(subgraph, integer_vector(subgraph->writer->builder, type->rank, sizes));
  add_simple_operator(subgraph, BUILTIN(RESHAPE), 2, (int[]){input, shape}, output);
}

// ---- Sub-graphs

static SubgraphWriter open_subgraph(Writer *writer, const Graph *graph, const char *name) {
  Arena *arena = writer->arena;
  SubgraphWriter subgraph = {writer,
                             put_new_message(writer->file, TFL_MODEL__SUBGRAPHS),
                             graph,
                             NEW_ARRAY(arena, int, graph->value_count),
                             NEW_ARRAY(arena, const char *, graph->value_count),
                             NEW_ARRAY(arena, const Node *, graph->value_count),
                             NEW_ARRAY(arena, int, graph->value_count),
                             NEW_ARRAY(arena, bool, graph->nodes.count + 1),
                             {.arena = arena},
                             {.arena = arena}};
  put_text(subgraph.message, TFL_SUB_GRAPH__NAME, name);
  static const int vectors[] = {TFL_SUB_GRAPH__TENSORS, TFL_SUB_GRAPH__INPUTS, TFL_SUB_GRAPH__OUTPUTS,
                                TFL_SUB_GRAPH__OPERATORS};
  for (int i = 0; i < COUNT_OF(vectors); i++) flatbuffers_put_vector(subgraph.message, vectors[i]);
  for (int i = 0; i < graph->value_count; i++) subgraph.tensors[i] = ABSENT_TENSOR;
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    if (earlier_codes(node)) subgraph.bypasses[node->inputs.at[0]->index]++;
    for (int j = 0; j < node->inputs.count; j++) {
      if (node->inputs.at[j] && !node->inputs.at[j]->is_constant) subgraph.users[node->inputs.at[j]->index] = node;
    }
  }
  return subgraph;
}

static void write_operators(SubgraphWriter *subgraph) {
  bool is_circle = subgraph->writer->dialect == DIALECT_CIRCLE;
  const Origin *outer = subgraph->writer->origin;
  if (is_circle) absorb_rotations(subgraph);
  for (int i = 0; i < subgraph->graph->nodes.count; i++) {
    const Node *node = subgraph->graph->nodes.at[i];
    subgraph->writer->origin = node->origin;
    if (subgraph->is_absorbed[node->index] || write_with_blocks(subgraph, node)) continue;
    if (!is_circle || !write_circle_operator(subgraph, node)) write_operator(subgraph, node);
  }
  subgraph->writer->origin = outer;
}

// LiteRT gives a reshaped empty constant no memory, and then cannot hand it out. A broadcast gets some.
static void add_empty(SubgraphWriter *subgraph, int output, const Type *type) {
  Builder *builder = subgraph->writer->builder;
  Value *empty = constant_copy(builder->arena, type, NULL);
  int inputs[2] = {tensor_of(subgraph, scalar_like(builder, empty, 0))};
  inputs[1] = int32_constant(subgraph, shape_of(builder, empty));
  add_operator(subgraph, BUILTIN(BROADCAST_TO), NULL, (Tensors){inputs, COUNT_OF(inputs)}, (Tensors){&output, 1});
}

// Gives each output a tensor that no other output and no input has, by a copy where need be.
static void put_output(SubgraphWriter *subgraph, const Value *value, const char *name) {
  bool is_copied = value->is_constant || subgraph->names[value->index] != name;
  int tensor = is_copied ? add_named_tensor(subgraph, &value->type, name) : tensor_of(subgraph, value);
  if (value->is_constant && type_count(&value->type) == 0) {
    add_empty(subgraph, tensor, &value->type);
  } else if (is_copied) {
    add_reshape(subgraph, tensor_of(subgraph, value), tensor, &value->type);
  }
  put_int(subgraph->message, TFL_SUB_GRAPH__OUTPUTS, tensor);
}

// A copy whose shape LiteRT cannot work out beforehand. It prepares nothing after it until the sub-graph runs.
static int add_late_copy(SubgraphWriter *subgraph, const Value *value) {
  int tensor = tensor_of(subgraph, value);
  int shape = add_shape(subgraph, tensor, value->type.rank);
  int late_shape = add_shape_tensor(subgraph, value->type.rank);
  add_simple_operator(subgraph, BUILTIN(MAXIMUM), 2, (int[]){shape, shape}, late_shape);
  int copy = add_tensor(subgraph, &value->type, value->name);
  add_simple_operator(subgraph, BUILTIN(RESHAPE), 2, (int[]){tensor, late_shape}, copy);
  return copy;
}

// LiteRT prepares both branches, though the one that is not taken may make no sense for the sizes at hand.
static void delay_free_inputs(SubgraphWriter *subgraph) {
  for (int i = 0; i < subgraph->graph->inputs.count; i++) {
    const Value *input = subgraph->graph->inputs.at[i];
    if (input->uses && !type_is_static(&input->type)) subgraph->tensors[input->index] = add_late_copy(subgraph, input);
  }
}

// For each value, whether it depends on an input.
static const bool *find_live_values(Arena *arena, const Graph *graph) {
  bool *is_live = NEW_ARRAY(arena, bool, graph->value_count);
  for (int i = 0; i < graph->inputs.count; i++) is_live[graph->inputs.at[i]->index] = true;
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    bool has_live_input = false;
    for (int j = 0; j < node->inputs.count; j++) {
      const Value *input = node->inputs.at[j];
      has_live_input |= input && !input->is_constant && is_live[input->index];
    }
    for (int j = 0; j < node->outputs.count; j++) is_live[node->outputs.at[j]->index] = has_live_input;
  }
  return is_live;
}

// LiteRT computes what depends on constants alone in advance, and then frees the wrong memory if a branch gives it out.
static void put_fixed_output(SubgraphWriter *subgraph, const Value *value) {
  bool is_stored = value->is_constant && type_count(&value->type) > 0;
  put_int(subgraph->message, TFL_SUB_GRAPH__OUTPUTS,
          is_stored ? tensor_of(subgraph, value) : add_late_copy(subgraph, value));
}

static const char *reserve_name(SubgraphWriter *subgraph, const Value *value, const char *wish) {
  const char *name =
      format_text(subgraph->writer->arena, "%s", map_claim_name(&subgraph->tensor_names, wish ? wish : "value"));
  bool wants_copies = subgraph->writer->dialect == DIALECT_CIRCLE || copies_shared_outputs(subgraph->writer->profile);
  bool is_exposed = wants_copies && live_producer(value) && value->uses > 1;
  if (!value->is_constant && !is_exposed && !subgraph->names[value->index]) subgraph->names[value->index] = name;
  return name;
}

static void put_inputs(SubgraphWriter *subgraph, int count) {
  for (int i = 0; i < count; i++) {
    const Value *input = subgraph->graph->inputs.at[i];
    reserve_name(subgraph, input, input->name);
    put_int(subgraph->message, TFL_SUB_GRAPH__INPUTS, tensor_of(subgraph, input));
  }
}

int write_inner_subgraph(Writer *writer, const Graph *graph, const char *name) {
  int index = field_count(writer->file, TFL_MODEL__SUBGRAPHS);
  SubgraphWriter subgraph = open_subgraph(writer, graph, format_text(writer->arena, "%s_%d", name, index));
  put_inputs(&subgraph, graph->inputs.count);
  if (text_equals(name, "then") || text_equals(name, "else")) delay_free_inputs(&subgraph);
  const char **names = NEW_ARRAY(writer->arena, const char *, graph->outputs.count);
  for (int i = 0; i < graph->outputs.count; i++)
    names[i] = reserve_name(&subgraph, graph->outputs.at[i], graph->outputs.at[i]->name);
  write_operators(&subgraph);
  bool is_loop = text_equals(name, "body") || text_equals(name, "cond");
  const bool *is_live = find_live_values(writer->arena, graph);
  for (int i = 0; i < graph->outputs.count; i++) {
    const Value *output = graph->outputs.at[i];
    const Value *variable = text_equals(name, "body") ? graph->inputs.at[i] : NULL;
    if (variable && output->type.rank > 0 && !dim_equal(variable->type.dims[0], output->type.dims[0])) {
      // Else LiteRT takes a variable whose first size goes from 0 to 1 for a scalar, and so for fixed.
      put_int(subgraph.message, TFL_SUB_GRAPH__OUTPUTS, add_late_copy(&subgraph, output));
    } else if (!is_loop && (output->is_constant || !is_live[output->index])) {
      put_fixed_output(&subgraph, output);
    } else {
      put_output(&subgraph, output, output == variable ? subgraph.names[output->index] : names[i]);
    }
  }
  return index;
}

// ---- State: resource variables, unless a recurrent operator keeps it

static int add_handle(SubgraphWriter *subgraph, const State *state) {
  Message *options = new_options(subgraph->writer, TFL_VAR_HANDLE_OPTIONS);
  put_text(options, TFL_VAR_HANDLE_OPTIONS__CONTAINER, "");
  put_text(options, TFL_VAR_HANDLE_OPTIONS__SHARED_NAME, state->name);
  int handle = add_resource_tensor(subgraph, &(Type){.dtype = DTYPE_INT32},
                                   format_text(subgraph->writer->arena, "%s_handle", state->name));
  add_operator(subgraph, BUILTIN(VAR_HANDLE), options, (Tensors){0}, (Tensors){&handle, 1});
  return handle;
}

static bool is_resource(const Entry *entry, int state) {
  return !is_kept_state(entry->graph->outputs.at[entry_output_count(entry) + state]);
}

// One sub-graph gives all the model's variables their initial values. Returns its index, or -1 if there are none.
static int write_initializer(Writer *writer, const Model *model) {
  SubgraphWriter subgraph = {0};
  Map done = {.arena = writer->arena};
  for (const Entry *entry = model->entries.at; entry < model->entries.at + model->entries.count; entry++) {
    for (int i = 0; i < entry->states.count; i++) {
      const State *state = &entry->states.at[i];
      if (!is_resource(entry, i) || map_get(&done, slice_of_text(state->name))) continue;
      map_put(&done, slice_of_text(state->name), state);
      if (!subgraph.writer) subgraph = open_subgraph(writer, NEW(writer->arena, Graph), "initialize");
      int handle = add_handle(&subgraph, state);
      add_simple_operator(&subgraph, BUILTIN(ASSIGN_VARIABLE), 2, (int[]){handle, tensor_of(&subgraph, state->initial)},
                          ABSENT_TENSOR);
    }
  }
  return subgraph.writer ? field_count(writer->file, TFL_MODEL__SUBGRAPHS) - 1 : -1;
}

static int *read_variables(SubgraphWriter *subgraph, const Entry *entry, int initializer) {
  if (initializer >= 0) {
    Message *options = new_options(subgraph->writer, TFL_CALL_ONCE_OPTIONS);
    put_int(options, TFL_CALL_ONCE_OPTIONS__INIT_SUBGRAPH_INDEX, initializer);
    add_operator(subgraph, BUILTIN(CALL_ONCE), options, (Tensors){0}, (Tensors){0});
  }
  int *handles = NEW_ARRAY(subgraph->writer->arena, int, entry->states.count);
  for (int i = 0; i < entry->states.count; i++) {
    if (!is_resource(entry, i)) continue;
    handles[i] = add_handle(subgraph, &entry->states.at[i]);
    add_simple_operator(subgraph, BUILTIN(READ_VARIABLE), 1, &handles[i],
                        tensor_of(subgraph, entry->graph->inputs.at[entry_input_count(entry) + i]));
  }
  return handles;
}

// ---- The model

static void put_signature(const SubgraphWriter *subgraph, const Entry *entry, int index) {
  Message *signature = put_new_message(subgraph->writer->file, TFL_MODEL__SIGNATURE_DEFS);
  put_text(signature, TFL_SIGNATURE_DEF__SIGNATURE_KEY, entry->name);
  put_int(signature, TFL_SIGNATURE_DEF__SUBGRAPH_INDEX, index);
  for (int is_output = 0; is_output < 2; is_output++) {
    int ports = is_output ? TFL_SUB_GRAPH__OUTPUTS : TFL_SUB_GRAPH__INPUTS;
    int maps = is_output ? TFL_SIGNATURE_DEF__OUTPUTS : TFL_SIGNATURE_DEF__INPUTS;
    flatbuffers_put_vector(signature, maps);
    for (int i = 0; i < field_count(subgraph->message, ports); i++) {
      Message *map = put_new_message(signature, maps);
      put_text(map, TFL_TENSOR_MAP__NAME, is_output ? entry->output_names.at[i] : entry->graph->inputs.at[i]->name);
      put_int(map, TFL_TENSOR_MAP__TENSOR_INDEX, get_int_at(subgraph->message, ports, i));
    }
  }
}

static void write_entry(SubgraphWriter *subgraph, const Entry *entry, int initializer) {
  Values outputs = entry->graph->outputs;
  put_inputs(subgraph, entry_input_count(entry));
  const char **names = NEW_ARRAY(subgraph->writer->arena, const char *, outputs.count);
  for (int i = 0; i < entry_output_count(entry); i++)
    names[i] = reserve_name(subgraph, outputs.at[i], entry->output_names.at[i]);
  const int *handles = read_variables(subgraph, entry, initializer);
  write_operators(subgraph);
  for (int i = 0; i < entry_output_count(entry); i++) put_output(subgraph, outputs.at[i], names[i]);
  for (int i = 0; i < entry->states.count; i++) {
    if (!is_resource(entry, i)) continue;
    int next = tensor_of(subgraph, outputs.at[entry_output_count(entry) + i]);
    add_simple_operator(subgraph, BUILTIN(ASSIGN_VARIABLE), 2, (int[]){handles[i], next}, ABSENT_TENSOR);
  }
}

static Writer new_writer(Arena *arena, Dialect dialect) {
  Pass *pass = arena_copy(arena, &(Pass){.arena = arena, .folds_everything = true}, sizeof *pass);
  Writer writer = {arena,           builder_new(pass), message_new(arena, tflite_schema, TFL_MODEL),
                   dialect,         {.arena = arena},  {.arena = arena},
                   {.arena = arena}};
  put_int(writer.file, TFL_MODEL__VERSION, SCHEMA_VERSION);
  flatbuffers_put_vector(writer.file, TFL_MODEL__OPERATOR_CODES);
  put_new_message(writer.file, TFL_MODEL__BUFFERS); // the one that tensors without data point to
  return writer;
}

// A node may belong to no graph yet, so its values are numbered in copies. The writing looks back at `depth` producers.
static Values numbered_copies(Graph *graph, Arena *arena, Values values, int depth) {
  Values copies = values_copy(arena, values);
  for (int i = 0; i < copies.count; i++) {
    if (!values.at[i] || values.at[i]->is_constant) continue;
    Value *copy = copies.at[i] = arena_copy(arena, values.at[i], sizeof *copy);
    copy->index = graph->value_count++;
    copy->uses = 1;
    bool is_seen = depth && copy->producer && copy->producer->inputs.count <= MAX_OPERANDS;
    copy->producer = is_seen ? arena_copy(arena, copy->producer, sizeof(Node)) : NULL;
    if (is_seen) copy->producer->inputs = numbered_copies(graph, arena, copy->producer->inputs, depth - 1);
  }
  return copies;
}

const Message *draft_node(Arena *arena, const Node *node, const bool **is_weight) {
  Writer writer = new_writer(arena, DIALECT_TFLITE);
  Graph graph = {0};
  Node copy = *node;
  copy.inputs = numbered_copies(&graph, arena, node->inputs, 1);
  copy.outputs = numbered_copies(&graph, arena, node->outputs, 0);
  SubgraphWriter subgraph = open_subgraph(&writer, &graph, "node");
  if (!write_with_blocks(&subgraph, &copy)) write_operator(&subgraph, &copy);
  bool *flags = NEW_ARRAY(arena, bool, field_count(subgraph.message, TFL_SUB_GRAPH__TENSORS));
  for (int i = 0; i < copy.inputs.count; i++) {
    const Value *input = copy.inputs.at[i];
    if (input && !input->is_constant && subgraph.tensors[input->index] != ABSENT_TENSOR)
      flags[subgraph.tensors[input->index]] = value_is_weight(input);
  }
  *is_weight = flags;
  return writer.file;
}

Message *draft_file(Arena *arena, const Model *legal, Dialect dialect, const WriteOptions *options, Map *places) {
  Writer writer = new_writer(arena, dialect);
  writer.profile = options->profile;
  writer.places = places;
  const Model *model = with_writable_blocks(arena, legal, dialect, options->changes);
  int count = model->entries.count;
  SubgraphWriter *subgraphs = NEW_ARRAY(arena, SubgraphWriter, count);
  for (int i = 0; i < count; i++)
    subgraphs[i] = open_subgraph(&writer, model->entries.at[i].graph, i ? model->entries.at[i].name : "main");
  int initializer = write_initializer(&writer, model);
  for (int i = 0; i < count; i++) {
    write_entry(&subgraphs[i], &model->entries.at[i], initializer);
    put_signature(&subgraphs[i], &model->entries.at[i], i);
  }
  put_metadata(writer.file, model);
  return writer.file;
}

static void write_model(Arena *arena, const Model *legal, Dialect dialect, const WriteOptions *options,
                        OutputFile *output) {
  tflite_save(draft_file(arena, legal, dialect, options, NULL), dialect, options, output);
  write_attachments(arena, legal, options, output);
}

void tflite_write(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output) {
  write_model(arena, model, DIALECT_TFLITE, options, output);
}

void circle_write(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output) {
  write_model(arena, model, DIALECT_CIRCLE, options, output);
}
