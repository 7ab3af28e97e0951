// From a legalised graph to a NeuralNetwork: blobs, the walk over the nodes, control flow, and the file.
#include "formats/coreml/network/training.h"
#include "formats/coreml/network/writer.h"
#include "ops/random.h"
#include "wire/protobuf.h"

// ---- Layers and blobs

void use_version(Writer *writer, int version) {
  if (version > writer->file->version) writer->file->version = version;
}

static void mention(Writer *writer, int field, Blob *blob) {
  APPEND(writer->arena, writer->file->mentions, (Mention){writer->layer, field, blob});
}

static Message *start_layer(Writer *writer, int kind) {
  writer->layer = put_new_message(writer->network, sibling_field(writer->network, CML_NEURAL_NETWORK__LAYERS));
  use_version(writer, version_of_kind(kind));
  return put_new_message(writer->layer, kind);
}

Message *add_layer(Writer *writer, int kind, Values inputs) {
  Blob **blobs = NEW_ARRAY(writer->arena, Blob *, inputs.count);
  for (int i = 0; i < inputs.count; i++) blobs[i] = inputs.at[i] ? blob_of(writer, inputs.at[i]) : NULL;
  Message *parameters = start_layer(writer, kind);
  for (int i = 0; i < inputs.count; i++) {
    if (blobs[i]) mention(writer, LAYER(INPUT), blobs[i]);
  }
  return parameters;
}

static Blob *new_blob(const Writer *writer, const Value *value) {
  const Origin *origin = writer->node ? writer->node->origin : NULL;
  // A node's result often has the node's name, which a step on the way to it must leave free.
  const char *wish = value->name;
  if (!wish) wish = origin && origin->name ? format_text(writer->arena, "%s_step", origin->name) : "blob";
  return arena_copy(writer->arena, &(Blob){wish}, sizeof(Blob));
}

void set_blob(Writer *writer, const Value *value, Blob *blob) {
  uint64_t key = value_key(value);
  map_put(&writer->blobs, SLICE_OF(key), blob);
}

static Blob *find_written(const Writer *writer, const Value *value) {
  uint64_t key = value_key(value);
  Blob *blob = NULL;
  for (; writer && !blob; writer = writer->outer) blob = map_get(&writer->blobs, SLICE_OF(key));
  return blob;
}

static void give_output(Writer *writer, const Value *value) {
  Blob *blob = new_blob(writer, value);
  mention(writer, LAYER(OUTPUT), blob);
  set_blob(writer, value, blob);
}

Value *add_output(Writer *writer, Type type) {
  Value *value = value_new(writer->arena, &type, NULL);
  give_output(writer, value);
  return value;
}

Message *add_node_layer(Writer *writer, int kind, Values inputs) {
  Message *parameters = add_layer(writer, kind, inputs);
  for (int i = 0; i < writer->node->outputs.count; i++) give_output(writer, writer->node->outputs.at[i]);
  return parameters;
}

void write_as(Writer *writer, Value *value) {
  Values results = tuple_members(writer->builder, value);
  for (int i = 0; i < results.count; i++) {
    const Value *output = writer->node->outputs.at[i];
    Blob *blob = blob_of(writer, results.at[i]);
    if (output->name && !results.at[i]->name) blob->wish = output->name;
    set_blob(writer, output, blob);
  }
}

Value *as_real(Writer *writer, const Value *value) {
  if (value->is_constant) return plain_weight(writer, value);
  Value *real = value_new(writer->arena, &value->type, value->name);
  real->type.dtype = DTYPE_FLOAT32;
  real->type.quantization = NULL;
  set_blob(writer, real, blob_of(writer, value));
  return real;
}

void put_int_parameter(Message *parameters, int field, int64_t number) {
  put_int(parameters, sibling_field(parameters, field), number);
}

void put_real_parameter(Message *parameters, int field, double number) {
  put_real(parameters, sibling_field(parameters, field), number);
}

void put_axes(Message *parameters, int field, Axes axes) {
  for (int i = 0; i < axes.count; i++) put_int_parameter(parameters, field, axes.at[i]);
}

void put_sizes(Message *parameters, int field, const Type *shape) {
  for (int axis = 0; axis < shape->rank; axis++) put_int_parameter(parameters, field, shape->dims[axis].constant);
  if (shape->rank == 0) put_int_parameter(parameters, field, 1);
}

// ---- Nodes

static void write_branch(Writer *writer, const Node *node);
static void write_loop(Writer *writer, const Node *node);

const NodeWriter *node_writer(Op op) {
  static const NodeWriter control[OP_COUNT] = {[OP_IF] = {.write = write_branch}, [OP_WHILE] = {.write = write_loop}};
  static const NodeWriter *const tables[] = {coreml_math_writers, coreml_layer_writers, coreml_shape_writers, control};
  for (int i = 0; i < COUNT_OF(tables); i++) {
    if (tables[i][op].kind || tables[i][op].write) return &tables[i][op];
  }
  return NULL;
}

static void write_node(Writer *writer, const Node *node) {
  const NodeWriter *row = node_writer(node->op);
  require(row, "internal error: Core ML has no layer for %s", operators[node->op]->name);
  const Node *outer = writer->node;
  writer->node = node;
  writer->builder->origin = node->origin;
  if (row->write) row->write(writer, node);
  if (!row->write) add_node_layer(writer, row->kind, node->inputs);
  if (node->op == OP_RANDOM) put_text(writer->layer, LAYER(NAME), draws_name(writer->arena, node));
  writer->node = outer;
}

// A weight is written by the layer that holds it, or else where it is first used as a blob.
static bool is_deferred(const Value *value) {
  return value->is_constant || (value_is_weight(value) && dtype_in(value->type.dtype, FLOATS));
}

Blob *blob_of(Writer *writer, const Value *value) {
  if (find_written(writer, value)) return find_written(writer, value);
  if (is_deferred(value)) {
    require(type_count(&value->type) > 0, "%s: Core ML has no empty tensors",
            origin_text(writer->arena, writer->node ? writer->node->origin : NULL));
    Message *parameters = start_layer(writer, LAYER(LOAD_CONSTANT_ND));
    put_sizes(parameters, CML_LOAD_CONSTANT_ND_LAYER__SHAPE, &value->type);
    put_weight(writer, parameters, CML_LOAD_CONSTANT_ND_LAYER__DATA, value, NO_CHANNEL_AXIS,
               keeps_halves(writer->arena, value, NULL));
    give_output(writer, value);
  } else {
    write_node(writer, value->producer);
  }
  return find_written(writer, value);
}

static void write_nodes(Writer *writer, const Graph *graph) {
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    if (!is_deferred(node->outputs.at[0]) && !is_classification(node)) write_node(writer, node);
  }
}

// ---- Control flow. Only a copy may overwrite a blob, so every result of an inner network is copied out.

static Writer new_writer(NetworkFile *file, const Writer *outer, Message *network) {
  Arena *arena = file->arena;
  Builder *builder = builder_new(arena_copy(arena, &(Pass){.arena = arena}, sizeof(Pass)));
  return (Writer){file, arena, outer, network, builder, {.arena = arena}, outer ? outer->node : NULL};
}

static void add_copy(Writer *writer, Blob *from, Blob *to) {
  start_layer(writer, LAYER(COPY));
  mention(writer, LAYER(INPUT), from);
  mention(writer, LAYER(OUTPUT), to);
}

// The sources are read before any target is written.
static void write_inner_graph(const Writer *outer, Message *network, const Graph *graph, Blob *const *arguments,
                              Blob *const *targets) {
  Writer writer = new_writer(outer->file, outer, network);
  for (int i = 0; i < graph->inputs.count; i++) set_blob(&writer, graph->inputs.at[i], arguments[i]);
  write_nodes(&writer, graph);
  Blob **sources = NEW_ARRAY(writer.arena, Blob *, graph->outputs.count);
  for (int i = 0; i < graph->outputs.count; i++) {
    if (!targets[i]) continue;
    sources[i] = blob_of(&writer, graph->outputs.at[i]);
    if (!sources[i]->is_variable) continue;
    Blob *saved = new_blob(&writer, graph->outputs.at[i]);
    add_copy(&writer, sources[i], saved);
    sources[i] = saved;
  }
  for (int i = 0; i < graph->outputs.count; i++) {
    if (targets[i]) add_copy(&writer, sources[i], targets[i]);
  }
}

static void write_branch(Writer *writer, const Node *node) {
  Blob **operands = NEW_ARRAY(writer->arena, Blob *, node->inputs.count);
  Blob **results = NEW_ARRAY(writer->arena, Blob *, node->outputs.count);
  for (int i = 0; i < node->inputs.count; i++) {
    bool is_used = i == 0 || node->graphs[0]->inputs.at[i - 1]->uses || node->graphs[1]->inputs.at[i - 1]->uses;
    if (is_used) operands[i] = blob_of(writer, node->inputs.at[i]);
  }
  for (int i = 0; i < node->outputs.count; i++) {
    results[i] = new_blob(writer, node->outputs.at[i]);
    set_blob(writer, node->outputs.at[i], results[i]);
  }
  Message *parameters = start_layer(writer, LAYER(BRANCH));
  mention(writer, LAYER(INPUT), operands[0]);
  for (int side = 0; side < 2; side++)
    write_inner_graph(writer, put_new_message(parameters, CML_BRANCH_LAYER__IF_BRANCH + side), node->graphs[side],
                      operands + 1, results);
}

static void write_loop(Writer *writer, const Node *node) {
  const Graph *body = node->graphs[1];
  Blob **variables = NEW_ARRAY(writer->arena, Blob *, node->inputs.count);
  Blob **changing = NEW_ARRAY(writer->arena, Blob *, node->inputs.count);
  for (int i = 0; i < node->inputs.count; i++) {
    variables[i] = blob_of(writer, node->inputs.at[i]);
    if (body->outputs.at[i] != body->inputs.at[i]) {
      changing[i] = new_blob(writer, node->outputs.at[i]);
      changing[i]->is_variable = true;
      add_copy(writer, variables[i], changing[i]);
      variables[i] = changing[i];
    }
    set_blob(writer, node->outputs.at[i], variables[i]);
  }
  Blob *condition = new_blob(writer, node->graphs[0]->outputs.at[0]);
  Message *parameters = start_layer(writer, LAYER(LOOP));
  APPEND(writer->arena, writer->file->mentions, (Mention){parameters, CML_LOOP_LAYER__CONDITION_VAR, condition});
  write_inner_graph(writer, put_new_message(parameters, CML_LOOP_LAYER__CONDITION_NETWORK), node->graphs[0], variables,
                    &condition);
  write_inner_graph(writer, put_new_message(parameters, CML_LOOP_LAYER__BODY_NETWORK), body, variables, changing);
}

// ---- The file

// A blob that no port has claimed, which a layer computes.
static Blob *unclaimed_blob(Writer *writer, const Value *value) {
  Blob *blob = blob_of(writer, value);
  if (!blob->name) return blob;
  Message *identity =
      put_new_message(add_layer(writer, LAYER(ACTIVATION), VALUES((Value *)value)), CML_ACTIVATION_PARAMS__LINEAR);
  put_real(identity, CML_ACTIVATION_LINEAR__ALPHA, 1);
  return blob_of(writer, add_output(writer, value->type));
}

static void write_labels(Writer *writer, const Node *classification) {
  Tensor labels = constant_tensor(writer->arena, classification->inputs.at[1]);
  bool are_strings = labels.dtype == DTYPE_STRING;
  Message *list = put_new_message(writer->network, are_strings ? CML_NEURAL_NETWORK_CLASSIFIER__STRING_CLASS_LABELS
                                                               : CML_NEURAL_NETWORK_CLASSIFIER__INT64_CLASS_LABELS);
  for (int64_t i = 0; i < tensor_count(&labels); i++) {
    if (are_strings) put_valid_text(list, CML_STRING_VECTOR__VECTOR, ((const Slice *)labels.data)[i]);
    if (!are_strings) put_int(list, CML_INT64_VECTOR__VECTOR, tensor_integer(&labels, i));
  }
  Blob *scores = unclaimed_blob(writer, classification->inputs.at[0]);
  APPEND(writer->arena, writer->file->mentions,
         (Mention){writer->network, CML_NEURAL_NETWORK_CLASSIFIER__LABEL_PROBABILITY_LAYER_NAME, scores});
}

static void name_layer(Message *layer, void *taken) {
  int field = field_present(layer, LAYER(NAME)) ? LAYER(NAME) : LAYER(OUTPUT);
  const char *wish =
      field_present(layer, field) ? get_text(layer->arena, layer, field) : coreml_schema[layer_kind(layer)].name;
  put_text(layer, LAYER(NAME), map_claim_name(taken, wish));
}

static void give_names(NetworkFile *file, Message *network, Map *taken) {
  for (const Mention *use = file->mentions.at; use < file->mentions.at + file->mentions.count; use++) {
    if (!use->blob->name) use->blob->name = map_claim_name(taken, coreml_legal_name(file->arena, use->blob->wish));
    put_text(use->layer, use->field, use->blob->name);
  }
  message_visit(network, CML_NEURAL_NETWORK_LAYER, name_layer, &(Map){.arena = file->arena});
}

typedef struct {
  Arena *arena;
  Texts *changes;
} Notes;

// Sizes are small, and a cast or a reshape computes nothing.
static void note_precision(const Node *node, void *context) {
  const Notes *notes = context;
  const Value *data = op_has(node->op, CONVERTS | VIEW) ? NULL : node_data(node);
  if (!data || dtype_size(data->type.dtype) < 4 || data->type.dtype == DTYPE_FLOAT32 || node->outputs.at[0]->contents)
    return;
  texts_add_once(notes->arena, notes->changes,
                 data->type.dtype == DTYPE_FLOAT64
                     ? "a NeuralNetwork computes in float32, also where the model has float64"
                     : "a NeuralNetwork holds integers as float32, so they are exact up to 2^24");
}

static bool has_arrays(Features features) {
  for (int i = 0; i < features.count; i++) {
    if (field_present(features.at[i].type, CML_FEATURE_TYPE__MULTI_ARRAY_TYPE)) return true;
  }
  return false;
}

Message *draft_network(Arena *arena, const Model *model, const WriteOptions *options) {
  const Graph *graph = model->entries.at[0].graph;
  require(entry_input_count(model->entries.at), "a NeuralNetwork needs at least one input");
  Message *message = new_coreml_model(arena, model, false, options->changes);
  Features inputs = list_features(arena, get_message(message, CML_MODEL__DESCRIPTION), CML_MODEL_DESCRIPTION__INPUT);
  Features outputs = list_features(arena, get_message(message, CML_MODEL__DESCRIPTION), CML_MODEL_DESCRIPTION__OUTPUT);
  const Node *classification = entry_classification(model->entries.at);
  NetworkFile file = {arena, .version = has_arrays(inputs) || has_arrays(outputs) ? ANY_RANKS : 1};
  Writer writer = new_writer(
      &file, NULL,
      put_new_message(message, classification ? CML_MODEL__NEURAL_NETWORK_CLASSIFIER : CML_MODEL__NEURAL_NETWORK));
  Map taken = {.arena = arena};
  for (int i = 0; i < inputs.count; i++)
    set_blob(&writer, graph->inputs.at[i],
             arena_copy(arena, &(Blob){.name = map_claim_name(&taken, inputs.at[i].name)}, sizeof(Blob)));
  write_nodes(&writer, graph);
  for (int i = 0; i < outputs.count; i++) {
    const char *name = map_claim_name(&taken, outputs.at[i].name);
    if (!is_classification(live_producer(graph->outputs.at[i])))
      unclaimed_blob(&writer, graph->outputs.at[i])->name = name;
  }
  if (classification) write_labels(&writer, classification);
  give_names(&file, writer.network, &taken);
  // The oldest layers count axes from the back, so between images they mean the same under the rank-5 mapping.
  if (file.version >= ANY_RANKS) {
    put_int_parameter(writer.network, CML_NEURAL_NETWORK__ARRAY_INPUT_SHAPE_MAPPING,
                      CML_NEURAL_NETWORK_MULTI_ARRAY_SHAPE_MAPPING__EXACT_ARRAY_MAPPING);
    put_int_parameter(writer.network, CML_NEURAL_NETWORK__IMAGE_INPUT_SHAPE_MAPPING,
                      CML_NEURAL_NETWORK_IMAGE_SHAPE_MAPPING__RANK4_IMAGE_MAPPING);
  }
  graph_visit(graph, note_precision, &(Notes){arena, options->changes});
  raise_version(message, file.version);
  return message;
}

void write_network(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output) {
  protobuf_write(with_written_training(draft_network(arena, model, options), model, options->changes), output);
}
