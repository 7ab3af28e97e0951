// What a GraphDef or a SavedModel asks of the graph reader.
#include <stdlib.h>

#include "formats/tensorflow/files.h"
#include "formats/tensorflow/reader.h"
#include "wire/protobuf.h"

#define INIT_SIGNATURE "__saved_model_init_op"

// ---- Operator definitions

// A file's definition says what its nodes mean. Attributes that TensorFlow has added since have their defaults.
static void add_over_known(Registry *registry, const Message *list) {
  Arena *arena = registry->definitions.arena;
  for (int i = 0; i < field_count(list, TF_OP_LIST__OP); i++) {
    Message *definition = message_alias(arena, get_message_at(list, TF_OP_LIST__OP, i));
    Slice name = get_bytes(definition, TF_OP_DEF__NAME);
    const Message *known = registry_find(registry, name);
    for (int j = 0; j < field_count(known, TF_OP_DEF__ATTR); j++) {
      Message *attribute = get_message_at(known, TF_OP_DEF__ATTR, j);
      if (field_present(attribute, TF_OP_DEF_ATTR_DEF__DEFAULT_VALUE) &&
          !find_attribute_definition(definition, get_bytes(attribute, TF_OP_DEF_ATTR_DEF__NAME)))
        put_message(definition, TF_OP_DEF__ATTR, attribute);
    }
    map_put(&registry->definitions, name, definition);
  }
}

const Message *stripped_operator_list(const Message *meta_graph) {
  const Message *info = get_message(meta_graph, TF_META_GRAPH_DEF__META_INFO_DEF);
  return get_message(info, TF_META_GRAPH_DEF_META_INFO_DEF__STRIPPED_OP_LIST);
}

// The built-in definitions, under those of the meta graph, which may be NULL, and then the user's.
static Registry *registry_for_reading(Arena *arena, const Source *source, const Message *meta_graph) {
  Registry *registry = registry_new(arena, true);
  add_over_known(registry, stripped_operator_list(meta_graph));
  add_over_known(registry, given_operator_list(arena, source));
  return registry;
}

// ---- GraphDef

// In a frozen graph, a state is an input with a default and an output.
static void take_states(Arena *arena, Entry *entry, int count) {
  Values inputs = entry->graph->inputs;
  require(inputs.count >= count && !entry->states.count, "the node '" RECORD_NODE "' does not fit the graph");
  for (int i = inputs.count - count; i < inputs.count; i++) {
    const PortNote *note = entry_note(entry, inputs.at[i]->name);
    require(note && note->fallback, "the state '%s' has no initial value", inputs.at[i]->name);
    APPEND(arena, entry->states, (State){inputs.at[i]->name, note->fallback});
  }
  entry->output_names.count -= count;
}

// Other tools may have renamed or removed nodes since the record was written.
static bool graph_has_all(Arena *arena, const Message *graph, const Signature *signature) {
  Map nodes = tf_index_nodes(arena, graph, TF_GRAPH_DEF__NODE);
  const Terminals *sides[] = {&signature->inputs, &signature->outputs};
  for (int side = 0; side < COUNT_OF(sides); side++) {
    for (int i = 0; i < sides[side]->count; i++) {
      if (!map_get(&nodes, slice_of_text(sides[side]->at[i].name))) return false;
    }
  }
  return signature->outputs.count > 0;
}

static bool names_ports(const Source *source) { return source->input_names.count || source->output_names.count; }

void read_graph_def(Arena *arena, const Source *source, Model *model) {
  GraphRequest request = {tf_parse(arena, source->bytes), registry_for_reading(arena, source, NULL), source};
  request.assets.arena = arena;
  model->native = request.graph;
  Signature signature;
  int state_count = recorded_signature(arena, read_record(arena, request.graph, model), &signature);
  bool follows_record = !names_ports(source) && graph_has_all(arena, request.graph, &signature);
  if (follows_record) APPEND(arena, request.signatures, signature);
  tf_read_graph(arena, &request, model);
  if (follows_record && state_count) take_states(arena, model->entries.at, state_count);
}

// ---- SavedModel: the graph, and what it needs before it runs

const Message *chosen_meta_graph(Arena *arena, const Message *file) {
  if (file->type != TF_SAVED_MODEL) return NULL;
  int count = field_count(file, TF_SAVED_MODEL__META_GRAPHS);
  const Message *chosen = NULL;
  Buffer all_tags = {.arena = arena};
  for (int i = 0; i < count; i++) {
    const Message *meta_graph = get_message_at(file, TF_SAVED_MODEL__META_GRAPHS, i);
    const Message *info = get_message(meta_graph, TF_META_GRAPH_DEF__META_INFO_DEF);
    int tag_count = field_count(info, TF_META_GRAPH_DEF_META_INFO_DEF__TAGS);
    if (count == 1) chosen = meta_graph;
    for (int j = 0; j < tag_count; j++) {
      Slice tag = get_bytes_at(info, TF_META_GRAPH_DEF_META_INFO_DEF__TAGS, j);
      buffer_print(&all_tags, "%s%s", all_tags.size ? ", " : "", slice_to_text(arena, tag));
      if (slice_is(tag, SERVING_TAG) && (!chosen || tag_count == 1)) chosen = meta_graph; // not the one for a TPU
    }
  }
  require(chosen, "none of its graphs has the tag '" SERVING_TAG "'; the tags are %s", buffer_text(&all_tags));
  require(field_present(chosen, TF_META_GRAPH_DEF__GRAPH_DEF), "it has no graph: the file is truncated or damaged");
  return chosen;
}

static const Message *collection(const Message *meta_graph, const char *name, int kind) {
  return get_message(map_field_get(meta_graph, TF_META_GRAPH_DEF__COLLECTION_DEF, slice_of_text(name)), kind);
}

// Each generation of TensorFlow has kept it elsewhere.
static Texts init_nodes(Arena *arena, const Message *meta_graph) {
  Slice key = slice_of_text(INIT_SIGNATURE);
  const Message *signature = map_field_get(meta_graph, TF_META_GRAPH_DEF__SIGNATURE_DEF, key);
  Slice name = get_bytes(map_field_get(signature, TF_SIGNATURE_DEF__OUTPUTS, key), TF_TENSOR_INFO__NAME);
  static const char *const collections[] = {"saved_model_main_op", "legacy_init_op"};
  for (int i = 0; i < COUNT_OF(collections) && !name.size; i++)
    name = get_bytes(collection(meta_graph, collections[i], TF_COLLECTION_DEF__NODE_LIST),
                     TF_COLLECTION_DEF_NODE_LIST__VALUE);
  Texts nodes = {0};
  if (name.size) APPEND(arena, nodes, slice_to_text(arena, node_name_in(name)));
  return nodes;
}

static void add_asset(GraphRequest *request, const Message *asset) {
  Slice tensor = get_bytes(get_message(asset, TF_ASSET_FILE_DEF__TENSOR_INFO), TF_TENSOR_INFO__NAME);
  map_put(&request->assets, node_name_in(tensor), get_text(request->assets.arena, asset, TF_ASSET_FILE_DEF__FILENAME));
}

static void add_assets(Arena *arena, const Message *meta_graph, GraphRequest *request) {
  const Message *packed = collection(meta_graph, "saved_model_assets", TF_COLLECTION_DEF__ANY_LIST);
  request->assets.arena = arena;
  for (int i = 0; i < field_count(packed, TF_COLLECTION_DEF_ANY_LIST__VALUE); i++) {
    Slice bytes = get_bytes(get_message_at(packed, TF_COLLECTION_DEF_ANY_LIST__VALUE, i), TF_WELL_KNOWN_ANY__VALUE);
    add_asset(request, protobuf_read(arena, tf_schema, TF_ASSET_FILE_DEF, bytes));
  }
  for (int i = 0; i < field_count(meta_graph, TF_META_GRAPH_DEF__ASSET_FILE_DEF); i++)
    add_asset(request, get_message_at(meta_graph, TF_META_GRAPH_DEF__ASSET_FILE_DEF, i));
}

// ---- Signatures. Protobuf's maps have no order, so the graph or the names must give one.

// Runs of digits compare as numbers, so that output_2 comes before output_10.
static int compare_naturally(const char *a, const char *b) {
  for (;; a++, b++) {
    size_t own_digits = strspn(a, "0123456789");
    size_t other_digits = strspn(b, "0123456789");
    if (own_digits && other_digits && own_digits != other_digits) return own_digits < other_digits ? -1 : 1;
    if (*a != *b || !*a) return (unsigned char)*a - (unsigned char)*b;
  }
}

typedef struct {
  Terminal terminal;
  int place; // of its node
} PlacedTerminal;

static int compare_terminals(const void *left, const void *right) {
  const PlacedTerminal *a = left;
  const PlacedTerminal *b = right;
  return a->place != b->place ? a->place - b->place : compare_naturally(a->terminal.name, b->terminal.name);
}

// `nodes` gives the order, unless it is empty. Returns false if one is a sparse or ragged tensor.
static bool read_terminals(Arena *arena, const Message *signature, int side, const Map *nodes, Terminals *terminals) {
  int count = field_count(signature, side);
  PlacedTerminal *placed = NEW_ARRAY(arena, PlacedTerminal, count);
  for (int i = 0; i < count; i++) {
    const Message *entry = get_message_at(signature, side, i);
    const Message *info = entry_value(entry);
    Slice tensor = get_bytes(info, TF_TENSOR_INFO__NAME);
    if (!tensor.size) return false;
    const int *place = map_get(nodes, node_name_in(tensor));
    placed[i] = (PlacedTerminal){{slice_to_text(arena, entry_key(entry)), slice_to_text(arena, tensor)}};
    placed[i].place = place ? *place : 0;
    const Message *shape = get_message(info, TF_TENSOR_INFO__TENSOR_SHAPE);
    DType dtype = find_tf_dtype(get_int(info, TF_TENSOR_INFO__DTYPE));
    // Old exporters wrote an empty shape for any that they did not know, so a scalar's is left to its node.
    if (side == TF_SIGNATURE_DEF__OUTPUTS || !dtype || !field_present(shape, TF_TENSOR_SHAPE__DIM)) continue;
    Type type = type_from_tf_shape(arena, dtype, shape);
    placed[i].terminal.type = arena_copy(arena, &type, sizeof type);
  }
  qsort(placed, (size_t)count, sizeof *placed, compare_terminals);
  for (int i = 0; i < count; i++) APPEND(arena, *terminals, placed[i].terminal);
  return true;
}

static int compare_signatures(const void *left, const void *right) {
  const char *a = *(const char *const *)left;
  const char *b = *(const char *const *)right;
  int preference = text_equals(b, DEFAULT_SIGNATURE) - text_equals(a, DEFAULT_SIGNATURE);
  return preference ? preference : compare_naturally(a, b);
}

// The default first.
static Texts signature_names(Arena *arena, const Message *meta_graph) {
  Texts names = {0};
  for (int i = 0; i < field_count(meta_graph, TF_META_GRAPH_DEF__SIGNATURE_DEF); i++) {
    Slice name = entry_key(get_message_at(meta_graph, TF_META_GRAPH_DEF__SIGNATURE_DEF, i));
    if (!slice_starts_with(name, "__saved_model_")) APPEND(arena, names, slice_to_text(arena, name));
  }
  if (names.count) qsort((void *)names.at, (size_t)names.count, sizeof *names.at, compare_signatures);
  return names;
}

static Texts wanted_signatures(Arena *arena, const Message *meta_graph, const char *chosen) {
  Texts names = signature_names(arena, meta_graph);
  if (!chosen) return names;
  Buffer list = {.arena = arena};
  for (int i = 0; i < names.count; i++) {
    if (text_equals(names.at[i], chosen)) return (Texts){&names.at[i], 1};
    buffer_print(&list, "%s'%s'", i ? ", " : "", names.at[i]);
  }
  fail("the model has no signature called '%s'; it has %s", chosen, list.size ? list.data : "none");
}

static void add_signatures(Arena *arena, const Message *meta_graph, GraphRequest *request, Model *model) {
  // TensorFlow 2 makes the nodes in alphabetical order, which says less than the names do.
  bool has_objects = field_present(meta_graph, TF_META_GRAPH_DEF__OBJECT_GRAPH_DEF);
  Map nodes = tf_index_nodes(arena, has_objects ? NULL : request->graph, TF_GRAPH_DEF__NODE);
  Texts names = wanted_signatures(arena, meta_graph, request->source->signature);
  for (int i = 0; i < names.count; i++) {
    const Message *definition = map_field_get(meta_graph, TF_META_GRAPH_DEF__SIGNATURE_DEF, slice_of_text(names.at[i]));
    Signature signature = {names.at[i]};
    bool is_dense = read_terminals(arena, definition, TF_SIGNATURE_DEF__INPUTS, &nodes, &signature.inputs) &&
                    read_terminals(arena, definition, TF_SIGNATURE_DEF__OUTPUTS, &nodes, &signature.outputs);
    require(is_dense || i, "the signature '%s' has a sparse or ragged input or output", signature.name);
    if (is_dense) {
      APPEND(arena, request->signatures, signature);
    } else {
      APPEND(arena, model->omissions,
             format_text(arena, "the signature '%s' is left out, since it has a sparse or ragged input or output",
                         signature.name));
    }
  }
}

// TensorFlow 2 keeps a default in the signature, and TensorFlow 1 in the input's node.
static void note_defaults(Arena *arena, const Message *meta_graph, Entry *entry) {
  const Message *signature = map_field_get(meta_graph, TF_META_GRAPH_DEF__SIGNATURE_DEF, slice_of_text(entry->name));
  for (int i = 0; i < entry_input_count(entry); i++) {
    const Value *input = entry->graph->inputs.at[i];
    const Message *tensor = map_field_get(signature, TF_SIGNATURE_DEF__DEFAULTS, slice_of_text(input->name));
    if (!tensor || entry_note(entry, input->name)) continue;
    Value *fallback = tf_read_tensor(folding_builder(arena), tensor);
    if (fallback->is_constant && fallback->type.dtype == input->type.dtype &&
        shapes_compatible(&fallback->type, &input->type))
      put_note(arena, entry, (PortNote){input->name, .fallback = fallback});
  }
}

void read_saved_model(Arena *arena, const Source *source, Model *model) {
  const Message *meta_graph = chosen_meta_graph(arena, tf_parse(arena, source->bytes));
  Variables *variables = find_variables(arena, source, meta_graph);
  if (field_present(meta_graph, TF_META_GRAPH_DEF__OBJECT_GRAPH_DEF) && !signature_names(arena, meta_graph).count)
    meta_graph = with_function_as_signature(arena, meta_graph, variables, source->signature);
  const Message *graph = get_message(meta_graph, TF_META_GRAPH_DEF__GRAPH_DEF);
  GraphRequest request = {graph, registry_for_reading(arena, source, meta_graph), source};
  request.init_nodes = init_nodes(arena, meta_graph);
  add_assets(arena, meta_graph, &request);
  add_signatures(arena, meta_graph, &request, model);
  read_record(arena, graph, model);
  read_with_variables(variables, &request, model);
  for (int i = 0; i < model->entries.count; i++) note_defaults(arena, meta_graph, &model->entries.at[i]);
}
