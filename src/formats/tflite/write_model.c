// Models, signatures and variables.
#include "formats/tflite/writer.h"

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
      if (!subgraph.writer) subgraph = start_subgraph(writer, NEW(writer->arena, Graph), "initialize");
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
  Map empty = {.arena = arena};
  Writer writer = {arena, folding_builder(arena), message_new(arena, tflite_schema, TFL_MODEL), dialect, empty, empty,
                   empty};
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
  writer.is_draft = true;
  Graph graph = {0};
  Node copy = *node;
  copy.inputs = numbered_copies(&graph, arena, node->inputs, 1);
  copy.outputs = numbered_copies(&graph, arena, node->outputs, 0);
  SubgraphWriter subgraph = start_subgraph(&writer, &graph, "node");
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
    subgraphs[i] = start_subgraph(&writer, model->entries.at[i].graph, i ? model->entries.at[i].name : "main");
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
