// Entry points: their inputs, outputs and states.
#include "formats/tensorflow/carriers.h"
#include "formats/tensorflow/files.h"

static const OperatorReader *const tables[] = {
    tf_box_readers,       tf_color_readers,  tf_control_readers, tf_image_readers,     tf_indexing_readers,
    tf_layer_readers,     tf_list_readers,   tf_math_readers,    tf_matrix_readers,    tf_patch_readers,
    tf_quantized_readers, tf_ragged_readers, tf_random_readers,  tf_recurrent_readers, tf_reduction_readers,
    tf_resource_readers,  tf_shape_readers,  tf_signal_readers,  tf_sparse_readers,    tf_string_readers,
    tf_table_readers};

Map tf_readable_operators(Arena *arena) {
  Map rows = {.arena = arena};
  for (int i = 0; i < COUNT_OF(tables); i++) {
    for (const OperatorReader *row = tables[i]; row->name; row++) map_put(&rows, slice_of_text(row->name), row);
  }
  return rows;
}

// ---- Initialisation

// A bare graph does not say which nodes fill its tables.
static Edges initializers(Reader *reader, const Body *body) {
  const GraphRequest *request = reader->request;
  Edges edges = {0};
  for (int i = 0; i < request->init_nodes.count; i++) {
    Edge edge = tf_find_edge(body, slice_of_text(request->init_nodes.at[i]));
    require(edge.from, "the node '%s', which initialises the model, is missing", request->init_nodes.at[i]);
    APPEND(reader->arena, edges, (Edge){edge.from, CONTROL});
  }
  for (int i = 0; i < body->operations.count && !request->signatures.count; i++) {
    Slice op_name = slice_of_text(body->operations.at[i]->op_name);
    if (slice_starts_with(op_name, "InitializeTable") || slice_starts_with(op_name, "LookupTableImport"))
      APPEND(reader->arena, edges, (Edge){body->operations.at[i], CONTROL});
  }
  return edges;
}

static void feed(Scope *scope, Edge edge, Value *value) {
  tf_scope_define(scope, edge, value);
  tf_scope_define(scope, (Edge){edge.from, CONTROL}, NULL);
}

static Scope *top_scope(Invocation *invocation, const Body *body) {
  Scope *scope = tf_scope_new(invocation, invocation->builder, 0);
  for (int i = 0; i < body->operations.count; i++) {
    const char *path = map_get(&invocation->reader->request->assets, slice_of_text(body->operations.at[i]->name));
    if (path) feed(scope, (Edge){body->operations.at[i], 0}, tf_string(scope->builder, slice_of_text(path)));
  }
  return scope;
}

static void initialize(Invocation *invocation) {
  Reader *reader = invocation->reader;
  if (reader->request->signatures.count && !reader->request->init_nodes.count) return;
  Body body = tf_link_graph(reader);
  Edges roots = initializers(reader, &body);
  Scope *scope = top_scope(invocation, &body);
  invocation->is_initializing = true;
  tf_gather_frames(reader, roots, &scope->values);
  tf_read_edges(scope, roots);
  invocation->is_initializing = false;
}

// ---- One entry point

static void note_default(Scope *scope, const char *name, Edge edge) {
  Edge source = tf_data_input(edge.from, 0);
  if (!tf_is(edge.from, "PlaceholderWithDefault") || !source.from) return;
  Value *fallback = tf_read_edges(scope, (Edges){&source, 1}).at[0];
  if (fallback->is_constant)
    put_note(scope->builder->arena, scope->invocation->entry, (PortNote){name, .fallback = fallback});
}

static Values feed_inputs(Scope *scope, const Body *body, Terminals terminals) {
  Reader *reader = scope->invocation->reader;
  Values inputs = values_new(reader->arena, terminals.count);
  for (int i = 0; i < inputs.count; i++) {
    const Terminal *terminal = &terminals.at[i];
    Edge edge = tf_terminal_edge(reader, body, terminal, true);
    require(!tf_is_listed(&scope->values, edge), "the input '%s' is listed twice", terminal->name);
    inputs.at[i] = new_model_input(reader->arena, reader->request->source, terminal->name,
                                   tf_input_type(reader, body, terminal, edge));
    note_default(scope, terminal->name, edge);
    feed(scope, edge, inputs.at[i]);
  }
  return inputs;
}

static Values fetch_outputs(Scope *scope, const Body *body, Terminals terminals) {
  Invocation *invocation = scope->invocation;
  Arena *arena = scope->builder->arena;
  Edges edges = {0};
  for (int i = 0; i < terminals.count; i++) {
    APPEND(arena, edges, tf_terminal_edge(invocation->reader, body, &terminals.at[i], false));
    APPEND(arena, invocation->entry->output_names, terminals.at[i].name);
  }
  tf_gather_frames(invocation->reader, edges, &scope->values);
  Values outputs = tf_read_edges(scope, edges);
  for (int i = 0; i < outputs.count; i++) {
    outputs.at[i] = tf_dereferenced(scope, outputs.at[i]);
    require(!tf_carrier(outputs.at[i]), "the output '%s' is a list or a resource, not a tensor", terminals.at[i].name);
  }
  return outputs;
}

Entry tf_read_signature(Reader *reader, Signature signature, bool infers_terminals) {
  Arena *arena = reader->arena;
  Entry entry = {.name = signature.name};
  Pass pass = {.arena = arena};
  Invocation invocation = {reader, &entry, builder_new(&pass), {.arena = arena}, {.arena = arena}};
  initialize(&invocation);
  pass.file_nodes = &entry.file_nodes;

  Body body = tf_link_graph(reader);
  if (infers_terminals) tf_infer_terminals(reader, &body, &signature);
  Scope *scope = top_scope(&invocation, &body);
  Values inputs = feed_inputs(scope, &body, signature.inputs);
  Values outputs = fetch_outputs(scope, &body, signature.outputs);
  Values states = values_new(arena, invocation.states.count);
  for (int i = 0; i < states.count; i++) states.at[i] = invocation.states.at[i]->content;
  entry.graph = graph_finish(arena, values_join(arena, inputs, listed_values(invocation.state_inputs)),
                             values_join(arena, outputs, states));
  return entry;
}

// ---- The model

static void count_nodes(Model *model, Map *index, const Message *owner, int field) {
  for (int i = 0; i < field_count(owner, field); i++)
    count_operator(model, index, get_text(index->arena, get_message_at(owner, field, i), TF_NODE_DEF__OP));
}

static void index_graph(Reader *reader, Model *model) {
  const Message *library = get_message(reader->request->graph, TF_GRAPH_DEF__LIBRARY);
  Map counted = {.arena = reader->arena};
  count_nodes(model, &counted, reader->request->graph, TF_GRAPH_DEF__NODE);
  reader->functions = tf_index_functions(reader->arena, reader->request->graph);
  for (int i = 0; i < field_count(library, TF_FUNCTION_DEF_LIBRARY__FUNCTION); i++) {
    const Message *function = get_message_at(library, TF_FUNCTION_DEF_LIBRARY__FUNCTION, i);
    count_nodes(model, &counted, function, TF_FUNCTION_DEF__NODE_DEF);
  }
}

static Terminals named_terminals(Arena *arena, Texts names) {
  Terminals terminals = {0};
  for (int i = 0; i < names.count; i++) APPEND(arena, terminals, (Terminal){names.at[i], names.at[i]});
  return terminals;
}

// Variables are taken for constants until one is seen to be assigned. Then all is read again, with that one as a state.
void tf_read_graph(Arena *arena, const GraphRequest *request, Model *model) {
  Map empty = {.arena = arena};
  Reader reader = {arena, request, tf_readable_operators(arena), empty, empty, empty, empty};
  index_graph(&reader, model);
  Signature bare = {DEFAULT_SIGNATURE, named_terminals(arena, request->source->input_names),
                    named_terminals(arena, request->source->output_names)};
  size_t state_count = 0;
  do {
    state_count = reader.state_names.count;
    model->entries.count = 0;
    if (!request->signatures.count) APPEND(arena, model->entries, tf_read_signature(&reader, bare, true));
    for (int i = 0; i < request->signatures.count; i++)
      APPEND(arena, model->entries, tf_read_signature(&reader, request->signatures.at[i], false));
  } while (reader.state_names.count > state_count);
}
