// A frozen GraphDef, and a SavedModel. The latter has one flat graph and a saver, which every loader takes: those of
// TensorFlow 1 and 2, of TensorFlow Serving, and of the C API.
#include "formats/tensorflow/writer.h"
#include "wire/protobuf.h"

enum { PRODUCER_VERSION = 175, OLDEST_CONSUMER = 12 }; // TensorFlow 2.1's graphs; the first to have functions

static TfScope *start_graph(Arena *arena, bool spills) {
  TfWriter *writer = NEW(arena, TfWriter);
  *writer = (TfWriter){arena, registry_new(arena, true), message_new(arena, tf_schema, TF_GRAPH_DEF), .spills = spills};
  Message *versions = put_new_message(writer->graph, TF_GRAPH_DEF__VERSIONS);
  put_int(versions, TF_VERSION_DEF__PRODUCER, PRODUCER_VERSION);
  put_int(versions, TF_VERSION_DEF__MIN_CONSUMER, OLDEST_CONSUMER);
  return tf_writing_scope(writer, writer->graph, NULL);
}

static void require_port(Arena *arena, const char *name, const Type *type) {
  require(dtype_to_tf(type->dtype) && tf_carrier_of(type->dtype) == type->dtype,
          "'%s' is %s, which TensorFlow cannot have as an input or an output", name, type_text(arena, type));
}

static Wire add_input(TfScope *scope, const char *name, const Value *input, Value *fallback) {
  require_port(scope->arena, input->name, &input->type);
  Wire node = fallback ? tf_emit_named(scope, name, "PlaceholderWithDefault", WIRES(wire_of(scope, fallback)))
                       : tf_emit_named(scope, name, "Placeholder", NO_WIRES);
  tf_set_declared_type(node, &input->type);
  set_wire(scope, input, node);
  return node;
}

static Value *fallback_of(const Entry *entry, const Value *input) {
  const PortNote *note = entry_note(entry, input->name);
  return note && note->fallback && note->fallback->type.dtype == input->type.dtype ? note->fallback : NULL;
}

static const char *reserve_name(TfScope *scope, const char *wish) {
  return map_claim_name(&scope->names, tf_legal_name(scope->arena, wish));
}

// ---- GraphDef

void write_graph_def(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output) {
  const Entry *entry = &model->entries.at[0];
  const Graph *graph = entry->graph;
  TfScope *scope = start_graph(arena, false);
  Texts inputs = {0};
  Texts outputs = {0};
  for (int i = 0; i < entry_input_count(entry); i++)
    APPEND(arena, inputs, reserve_name(scope, graph->inputs.at[i]->name));
  for (int i = 0; i < entry_output_count(entry); i++)
    APPEND(arena, outputs, reserve_name(scope, entry->output_names.at[i]));
  for (int i = 0; i < entry->states.count; i++) {
    const char *name = reserve_name(scope, *entry->states.at[i].name ? entry->states.at[i].name : "state");
    APPEND(arena, inputs, name);
    APPEND(arena, outputs, reserve_name(scope, format_text(arena, "%s_next", name)));
    APPEND(arena, *options->changes,
           format_text(arena, "a state is the optional input '%s' and the output '%s'", name,
                       outputs.at[outputs.count - 1]));
  }
  require(!map_get(&scope->names, slice_of_text(RECORD_NODE)),
          "an input or an output cannot be called '" RECORD_NODE "'");
  reserve_name(scope, RECORD_NODE);

  for (int i = 0; i < inputs.count; i++) {
    int state = i - entry_input_count(entry);
    const Value *input = graph->inputs.at[i];
    add_input(scope, inputs.at[i], input, state < 0 ? fallback_of(entry, input) : entry->states.at[state].initial);
  }
  tf_write_nodes(scope, graph);
  for (int i = 0; i < outputs.count; i++) {
    require_port(arena, outputs.at[i], &graph->outputs.at[i]->type);
    tf_name_output(scope, outputs.at[i], wire_of(scope, graph->outputs.at[i]));
  }
  tf_finish_scope(scope);
  put_record(scope->owner, model, inputs, outputs);
  require(options->form != FORM_BINARY || protobuf_size(scope->owner) <= MAX_PROTOBUF_SIZE,
          "a GraphDef holds at most 2 GB; write a SavedModel, which keeps larger weights in its checkpoint");
  tf_save(scope->owner, (Form)options->form, output);
}

// ---- SavedModel

static const char *first_tensor_of(TfScope *scope, Wire node) {
  return format_text(scope->arena, "%s:0", node_name_of(scope, node));
}

static void describe_port(TfScope *scope, Message *signature, int side, const char *key, Wire node, const Type *type) {
  Message *info = map_field_put(signature, side, key);
  put_text(info, TF_TENSOR_INFO__NAME, first_tensor_of(scope, node));
  put_int(info, TF_TENSOR_INFO__DTYPE, dtype_to_tf(type->dtype));
  put_tf_shape(put_new_message(info, TF_TENSOR_INFO__TENSOR_SHAPE), type);
}

// States of one name are one variable, which `handles` remembers. Its shape is the input's, which may be free.
static Wire state_handle(TfScope *scope, Map *handles, const State *state, const Type *type) {
  const Wire *known = map_get(handles, slice_of_text(state->name));
  if (known) return *known;
  Wire handle = tf_add_variable(scope, *state->name ? state->name : "state", state->initial);
  tf_set_declared_type(handle, type);
  map_put(handles, slice_of_text(state->name), arena_copy(scope->arena, &handle, sizeof handle));
  return handle;
}

// Returns the assignments, each of which comes after its variable has been read.
static Wires write_with_states(TfScope *scope, Map *handles, const Entry *entry) {
  Values before = values_from(entry->graph->inputs, entry_input_count(entry));
  Values after = values_from(entry->graph->outputs, entry_output_count(entry));
  for (int i = 0; i < before.count; i++) {
    Wire handle = state_handle(scope, handles, &entry->states.at[i], &before.at[i]->type);
    set_wire(scope, before.at[i], tf_read_variable(scope, handle, before.at[i]->type.dtype));
  }
  tf_write_nodes(scope, entry->graph);
  Wires assignments = {0};
  for (int i = 0; i < before.count; i++) {
    if (after.at[i] == before.at[i]) continue;
    Wire handle = state_handle(scope, handles, &entry->states.at[i], &before.at[i]->type);
    Wire assignment = tf_emit(scope, "AssignVariableOp", WIRES(handle, wire_of(scope, after.at[i])));
    tf_add_control_input(scope, assignment, wire_of(scope, before.at[i]));
    APPEND(scope->arena, assignments, assignment);
  }
  return assignments;
}

static void write_signature(TfScope *scope, Map *handles, const Entry *entry, const char *name, Message *signature) {
  Arena *arena = scope->arena;
  const Graph *graph = entry->graph;
  put_text(signature, TF_SIGNATURE_DEF__METHOD_NAME, "tensorflow/serving/predict");
  for (int i = 0; i < entry_input_count(entry); i++) {
    const Value *input = graph->inputs.at[i];
    const char *node_name = reserve_name(scope, format_text(arena, "%s_%s", name, input->name));
    Value *fallback = fallback_of(entry, input);
    if (fallback) put_tf_tensor(map_field_put(signature, TF_SIGNATURE_DEF__DEFAULTS, input->name), fallback);
    Wire node = add_input(scope, node_name, input, fallback);
    describe_port(scope, signature, TF_SIGNATURE_DEF__INPUTS, input->name, node, &input->type);
  }
  Wires assignments = write_with_states(scope, handles, entry);
  require(entry_output_count(entry) || !assignments.count,
          "the signature '%s' changes a state but has no output, so TensorFlow would not run it", name);
  for (int i = 0; i < entry_output_count(entry); i++) {
    const char *key = entry->output_names.at[i];
    Value *output = graph->outputs.at[i];
    require_port(arena, key, &output->type);
    Wire value = wire_of(scope, output);
    Wire node =
        tf_emit_named(scope, reserve_name(scope, format_text(arena, "%s_%s", name, key)), "Identity", WIRES(value));
    for (int j = 0; j < assignments.count; j++) tf_add_control_input(scope, node, assignments.at[j]);
    describe_port(scope, signature, TF_SIGNATURE_DEF__OUTPUTS, key, node, &output->type);
  }
}

static Wire string_constant(TfScope *scope, const Slice *strings, int rank, int count) {
  return wire_of(scope, constant_copy(scope->arena, &(Type){DTYPE_STRING, rank, .dims = {dim_of(count)}}, strings));
}

// TensorFlow 2 finds a graph's variables in a collection.
static Slice describe_variable(TfScope *scope, Wire handle, Wire value, Wire initializer) {
  Message *variable = message_new(scope->arena, tf_schema, TF_VARIABLE_DEF);
  put_text(variable, TF_VARIABLE_DEF__VARIABLE_NAME, first_tensor_of(scope, handle));
  put_text(variable, TF_VARIABLE_DEF__INITIALIZER_NAME, node_name_of(scope, initializer));
  put_text(variable, TF_VARIABLE_DEF__SNAPSHOT_NAME, first_tensor_of(scope, value));
  put_int(variable, TF_VARIABLE_DEF__IS_RESOURCE, true);
  return protobuf_encode(scope->arena, variable);
}

static void write_saver(TfScope *scope, Message *meta_graph) {
  Arena *arena = scope->arena;
  TfWriter *writer = scope->writer;
  int count = writer->variables.count;
  Slice *keys = NEW_ARRAY(arena, Slice, count);
  Slice *parts = NEW_ARRAY(arena, Slice, count);
  for (int i = 0; i < count; i++) {
    keys[i] = slice_of_text(writer->variables.at[i].key);
    parts[i] = slice_of_text("");
  }
  writer->spills = false;
  scope->prefix = "save";
  Wire path =
      tf_emit(scope, "PlaceholderWithDefault", WIRES(string_constant(scope, (Slice[]){slice_of_text("model")}, 0, 1)));
  tf_set_declared_type(path, &(Type){DTYPE_STRING});
  Wires saved = {0};
  APPEND(arena, saved, path);
  APPEND(arena, saved, string_constant(scope, keys, 1, count));
  APPEND(arena, saved, string_constant(scope, parts, 1, count));
  Wire restore = tf_emit(scope, "RestoreV2", saved);
  Message *dtypes = tf_set_list(restore, "dtypes");
  Message *listed = put_new_message(map_field_put(meta_graph, TF_META_GRAPH_DEF__COLLECTION_DEF, "variables"),
                                    TF_COLLECTION_DEF__BYTES_LIST);
  Wires assignments = {0};
  for (int i = 0; i < count; i++) {
    DType dtype = writer->variables.at[i].constant->type.dtype;
    Wire handle = writer->handles.at[i];
    put_int(dtypes, TF_ATTR_VALUE_LIST_VALUE__TYPE, dtype_to_tf(dtype));
    APPEND(arena, assignments, tf_emit(scope, "AssignVariableOp", WIRES(handle, {restore.source, i})));
    APPEND(arena, saved, tf_read_variable(scope, handle, dtype));
    put_bytes(listed, TF_COLLECTION_DEF_BYTES_LIST__VALUE,
              describe_variable(scope, handle, saved.at[saved.count - 1], assignments.at[i]));
  }
  Wire restored = tf_emit(scope, "NoOp", NO_WIRES);
  for (int i = 0; i < count; i++) tf_add_control_input(scope, restored, assignments.at[i]);
  Wire save = tf_emit(scope, "SaveV2", saved);
  Wire done = tf_emit(scope, "Identity", WIRES(path));
  tf_add_control_input(scope, done, save);

  Message *saver = put_new_message(meta_graph, TF_META_GRAPH_DEF__SAVER_DEF);
  put_text(saver, TF_SAVER_DEF__FILENAME_TENSOR_NAME, first_tensor_of(scope, path));
  put_text(saver, TF_SAVER_DEF__SAVE_TENSOR_NAME, first_tensor_of(scope, done));
  put_text(saver, TF_SAVER_DEF__RESTORE_OP_NAME, node_name_of(scope, restored));
  put_int(saver, TF_SAVER_DEF__VERSION, TF_SAVER_DEF_CHECKPOINT_FORMAT_VERSION__V2);
}

// With the definitions, an older TensorFlow can tell which attributes that it lacks are at their defaults.
static void describe_meta_graph(const TfWriter *writer, Message *meta_graph) {
  Message *info = put_new_message(meta_graph, TF_META_GRAPH_DEF__META_INFO_DEF);
  Message *used = put_new_message(info, TF_META_GRAPH_DEF_META_INFO_DEF__STRIPPED_OP_LIST);
  Texts names = built_in_operator_names(writer->arena);
  for (int i = 0; i < names.count; i++) {
    Message *definition = map_get(&writer->registry->definitions, slice_of_text(names.at[i]));
    if (definition) put_message(used, TF_OP_LIST__OP, definition);
  }
  put_text(info, TF_META_GRAPH_DEF_META_INFO_DEF__TAGS, SERVING_TAG);
  put_int(info, TF_META_GRAPH_DEF_META_INFO_DEF__STRIPPED_DEFAULT_ATTRS, true);
}

static Message *build_saved_model(TfScope *scope, const Model *model) {
  Message *file = message_new(scope->arena, tf_schema, TF_SAVED_MODEL);
  put_int(file, TF_SAVED_MODEL__SAVED_MODEL_SCHEMA_VERSION, 1);
  Message *meta_graph = put_new_message(file, TF_SAVED_MODEL__META_GRAPHS);
  put_message(meta_graph, TF_META_GRAPH_DEF__GRAPH_DEF, scope->owner);
  reserve_name(scope, RECORD_NODE);
  Map handles = {.arena = scope->arena};
  bool has_default = false;
  for (const Entry *entry = model->entries.at; entry < model->entries.at + model->entries.count; entry++) {
    const char *name = model->entries.count == 1 ? DEFAULT_SIGNATURE : entry->name;
    write_signature(scope, &handles, entry, name, map_field_put(meta_graph, TF_META_GRAPH_DEF__SIGNATURE_DEF, name));
    has_default |= text_equals(name, DEFAULT_SIGNATURE);
  }
  if (!has_default) { // the first is the default too
    Message *alias = message_alias(scope->arena, get_message(meta_graph, TF_META_GRAPH_DEF__SIGNATURE_DEF));
    put_text(alias, TF_META_GRAPH_DEF_SIGNATURE_DEF_ENTRY__KEY, DEFAULT_SIGNATURE);
    put_message(meta_graph, TF_META_GRAPH_DEF__SIGNATURE_DEF, alias);
  }
  if (scope->writer->variables.count) write_saver(scope, meta_graph);
  tf_finish_scope(scope);
  put_record(scope->owner, model, (Texts){0}, (Texts){0});
  describe_meta_graph(scope->writer, meta_graph);
  return file;
}

void write_saved_model(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output) {
  TfScope *scope = start_graph(arena, false);
  Message *file = build_saved_model(scope, model);
  if (protobuf_size(file) > MAX_PROTOBUF_SIZE) {
    scope = start_graph(arena, true);
    file = build_saved_model(scope, model);
  }
  tf_save(file, (Form)options->form, output);
  if (scope->writer->variables.count) checkpoint_write(arena, scope->writer->variables, output);
}
