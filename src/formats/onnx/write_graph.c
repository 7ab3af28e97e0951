// Models, graphs and names.
#include "formats/onnx/port_notes.h"
#include "formats/onnx/writer.h"
#include "nnferry.h"

const char *fresh_name(Writer *writer, const char *wish) {
  return map_claim_name(&writer->value_names, wish && *wish ? wish : "value");
}

void put_initializer(Message *graph, const char *name, const Value *constant) {
  Message *tensor = put_new_message(graph, ONNX_GRAPH__INITIALIZER);
  put_text(tensor, ONNX_TENSOR__NAME, name);
  put_tensor_shape(tensor, constant);
  put_tensor_data(tensor, constant);
}

const char *constant_name(Writer *writer, const Value *constant) {
  uint64_t key = constant->is_trainable ? (uintptr_t)constant : constant->fingerprint;
  const char *name = map_get(&writer->constants, SLICE_OF(key));
  if (name) return name;
  name = fresh_name(writer, constant->name ? constant->name : "constant");
  map_put(&writer->constants, SLICE_OF(key), name);
  if (constant->is_trainable) {
    APPEND(writer->arena, writer->trainable, (Value *)constant);
    APPEND(writer->arena, writer->trainable_names, name);
  }
  put_initializer(writer->main_graph, name, constant);
  return name;
}

void put_value_info(Message *graph, int field, const char *name, const Type *type) {
  Message *info = put_new_message(graph, field);
  put_text(info, ONNX_VALUE_INFO__NAME, name);
  if (type->dtype != DTYPE_UNKNOWN) put_type(put_new_message(info, ONNX_VALUE_INFO__TYPE), type);
}

// The IR has a ZipMap's result as the tensor of its scores.
static bool is_zip_map(const Value *value) {
  const SourceNode *source = live_producer(value) ? source_node(value->producer) : NULL;
  return source && slice_is(get_bytes(source->message, ONNX_NODE__OP_TYPE), "ZipMap");
}

static void declare_value(Message *graph, int field, const char *name, const Value *value) {
  if (!is_zip_map(value)) {
    put_value_info(graph, field, name, &value->type);
    return;
  }
  const Message *node = source_node(value->producer)->message;
  Container map = {MAP, &(Type){DTYPE_FLOAT32}, DTYPE_INT64};
  for (int i = 0; i < field_count(node, ONNX_NODE__ATTRIBUTE); i++) {
    if (field_present(get_message_at(node, ONNX_NODE__ATTRIBUTE, i), ONNX_ATTRIBUTE__STRINGS)) map.key = DTYPE_STRING;
  }
  Type maps = container_type(graph->arena, SEQUENCE, &(Type){DTYPE_TENSOR, .container = &map}, dim_of(0));
  put_value_info(graph, field, name, &maps);
}

Message *new_onnx_node(Writer *writer, const char *op_type, int input_count, const char *const *inputs,
                       const char *output) {
  Message *node = message_new(writer->arena, onnx_schema, ONNX_NODE);
  for (int i = 0; i < input_count; i++) put_text(node, ONNX_NODE__INPUT, inputs[i]);
  put_text(node, ONNX_NODE__OUTPUT, output);
  put_text(node, ONNX_NODE__OP_TYPE, op_type);
  return node;
}

// ONNX tensors carry no scales, so a retyped value is the same tensor.
static const Value *underlying(const Value *value) {
  while (!value->is_constant && value->producer && value->producer->op == OP_RETYPE)
    value = value->producer->inputs.at[0];
  return value;
}

static const char *name_of(Writer *writer, const char **names, const Value *value) {
  if (!value) return "";
  value = underlying(value);
  if (value->is_constant) return constant_name(writer, value);
  if (!names[value->index]) names[value->index] = fresh_name(writer, value->name);
  return names[value->index];
}

// The first node that is written for a source node gets its name and its notes.
static void name_node(Writer *writer, Message *message, const Origin *origin, const char *op_type) {
  const char *wish = origin ? origin->name : op_type;
  const char *name = map_claim_name(&writer->node_names, wish);
  const SourceNode *source = origin && name == wish ? origin->native : NULL;
  put_text(message, ONNX_NODE__NAME, name);
  if (!source) return;
  copy_field(message, source->message, ONNX_NODE__DOC_STRING);
  copy_field(message, source->message, ONNX_NODE__METADATA_PROPS);
}

void import_domain(Writer *writer, Slice domain, int opset) {
  if (map_get(&writer->domains, domain)) return;
  Message *entry = put_new_message(writer->file, ONNX_MODEL__OPSET_IMPORT);
  put_bytes(entry, ONNX_OPERATOR_SET_ID__DOMAIN, domain);
  put_int(entry, ONNX_OPERATOR_SET_ID__VERSION, opset);
  map_put(&writer->domains, domain, entry);
}

// ONNX's checker gets the default of these operators' one attribute wrong.
static void spell_out_default(Message *node) {
  static const int64_t all_but_channels[] = {0, 2, 3};
  Slice op_type = get_bytes(node, ONNX_NODE__OP_TYPE);
  if (field_present(node, ONNX_NODE__ATTRIBUTE)) return;
  if (slice_is(op_type, "STFT")) put_int_attribute(node, "onesided", 1);
  if (slice_is(op_type, "MeanVarianceNormalization"))
    put_ints_attribute(node, "axes", COUNT_OF(all_but_channels), all_but_channels);
}

static void write_source_node(Writer *writer, Message *graph, const char **names, const Node *node) {
  const SourceNode *source = source_node(node);
  const Message *old = source->message;
  Message *message = put_new_message(graph, ONNX_GRAPH__NODE);
  for (int i = 0, given = 0; i < field_count(old, ONNX_NODE__INPUT); i++) {
    bool is_given = get_bytes_at(old, ONNX_NODE__INPUT, i).size;
    put_text(message, ONNX_NODE__INPUT, is_given ? name_of(writer, names, node->inputs.at[given++]) : "");
  }
  for (int i = 0; i < field_count(old, ONNX_NODE__OUTPUT); i++) {
    bool is_taken = get_bytes_at(old, ONNX_NODE__OUTPUT, i).size;
    put_text(message, ONNX_NODE__OUTPUT, is_taken ? name_of(writer, names, node->outputs.at[i]) : "");
  }
  copy_field(message, old, ONNX_NODE__OP_TYPE);
  copy_field(message, old, ONNX_NODE__ATTRIBUTE);
  name_node(writer, message, node->origin, NULL);
  if (is_default_domain(get_bytes(old, ONNX_NODE__DOMAIN))) {
    spell_out_default(message);
    return;
  }
  copy_field(message, old, ONNX_NODE__DOMAIN);
  copy_field(message, old, ONNX_NODE__OVERLOAD);
  import_domain(writer, get_bytes(old, ONNX_NODE__DOMAIN), source->opset);
}

static void write_node(Writer *writer, Message *graph, const char **names, const Node *node) {
  Arena *arena = writer->arena;
  Export export = {writer,
                   graph,
                   node,
                   &node->attributes,
                   .message = message_new(arena, onnx_schema, ONNX_NODE),
                   .op_type = onnx_counterparts[node->op].name};
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *input = node->inputs.at[i];
    APPEND(arena, export.inputs, input && input->is_constant ? NULL : name_of(writer, names, input));
  }
  for (int i = 0; i < node->outputs.count; i++)
    APPEND(arena, export.outputs, name_of(writer, names, node->outputs.at[i]));
  adjust_export(&export);

  for (int i = 0; i < export.inputs.count; i++) { // a constant is stored only now, if the operator did not replace it
    put_text(export.message, ONNX_NODE__INPUT,
             export.inputs.at[i] ? export.inputs.at[i] : constant_name(writer, node->inputs.at[i]));
  }
  for (int i = 0; i < export.outputs.count; i++) put_text(export.message, ONNX_NODE__OUTPUT, export.outputs.at[i]);
  put_text(export.message, ONNX_NODE__OP_TYPE, export.op_type);
  name_node(writer, export.message, node->origin, export.op_type);
  put_message(graph, ONNX_GRAPH__NODE, export.message);
  for (int i = 0; i < export.followers.count; i++) put_message(graph, ONNX_GRAPH__NODE, export.followers.at[i]);
}

// Viewers show these, and runtimes cannot infer them beyond an operator that they do not know.
static void declare_results(Message *graph, const char **names, const Node *node, const bool *is_output) {
  for (int i = 0; i < node->outputs.count; i++) {
    const Value *result = node->outputs.at[i];
    if (names[result->index] && !is_output[result->index] && result->type.dtype != DTYPE_UNKNOWN)
      declare_value(graph, ONNX_GRAPH__VALUE_INFO, names[result->index], result);
  }
}

// A transposition that moves nothing only states a rank. For a model's output, the declaration does that.
static const Value *without_statement_of_rank(const Value *output) {
  const Node *last = live_producer(output);
  bool states_rank = last && last->op == OP_TRANSPOSE && permutation_is_identity(last->attributes.axes);
  return states_rank && output->uses == 1 ? underlying(last->inputs.at[0]) : output;
}

// Identity, which passes a value on, took sequences later than graphs did.
static void require_opset(const Writer *writer, const char *name, const Type *type, bool is_passed_on) {
  enum { PASSES_SEQUENCES = 14, HAS_OPTIONALS = 16 };
  int needed = type->container && is_passed_on ? PASSES_SEQUENCES : 0;
  if (type_is_optional(type)) needed = HAS_OPTIONALS;
  require(writer->opset >= needed, "'%s' is %s, and needs opset %d", name, type_text(writer->arena, type), needed);
}

Texts write_nodes(Writer *writer, Message *message, const Graph *graph, const char *const *inputs,
                  const char *const *wanted) {
  const char **names = NEW_ARRAY(writer->arena, const char *, graph->value_count);
  for (int i = 0; i < graph->inputs.count; i++) names[i] = inputs[i];
  bool *is_output = NEW_ARRAY(writer->arena, bool, graph->value_count);
  bool *is_left_out = NEW_ARRAY(writer->arena, bool, graph->value_count);
  Texts outputs = {0};
  for (int i = 0; i < graph->outputs.count; i++) {
    const Value *output = underlying(graph->outputs.at[i]);
    APPEND(writer->arena, outputs, wanted ? wanted[i] : fresh_name(writer, output->name));
    if (output->is_constant || names[output->index]) continue;
    names[output->index] = outputs.at[i];
    is_output[output->index] = true;
    const Value *earlier = message == writer->main_graph ? without_statement_of_rank(output) : output;
    if (earlier->is_constant || names[earlier->index]) continue;
    names[earlier->index] = outputs.at[i];
    is_output[earlier->index] = true;
    is_left_out[output->index] = true;
  }
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    if (node->op == OP_RETYPE || (node->op == OP_TRANSPOSE && is_left_out[node->outputs.at[0]->index])) continue;
    (source_node(node) ? write_source_node : write_node)(writer, message, names, node);
    declare_results(message, names, node, is_output);
  }
  for (int i = 0; i < outputs.count; i++) {
    const char *name = name_of(writer, names, graph->outputs.at[i]);
    if (text_equals(name, outputs.at[i])) continue;
    require_opset(writer, outputs.at[i], &graph->outputs.at[i]->type, true);
    put_message(message, ONNX_GRAPH__NODE, new_onnx_node(writer, "Identity", 1, &name, outputs.at[i]));
  }
  return outputs;
}

// ---- The model

static int ir_version_for(int opset) {
  static const struct {
    int first_opset, ir_version;
  } releases[] = {{25, 13}, {24, 12}, {23, 11}, {21, 10}, {19, 9}, {15, 8}, {12, 7}, {0, 6}};
  int release = 0;
  while (opset < releases[release].first_opset) release++;
  return releases[release].ir_version;
}

static void note_lost_scale(Arena *arena, Texts *changes, const char *name, const Value *value) {
  const Quantization *quantization = value->type.quantization;
  if (!quantization) return;
  APPEND(arena, *changes,
         format_text(arena, "'%s' holds the same codes, but ONNX cannot mark it with its scale %.9g and zero point %d",
                     name, quantization->scales[0], quantization->zero_points[0]));
}

static void write_entry(Writer *writer, const Entry *entry, Texts *changes) {
  Arena *arena = writer->arena;
  const Graph *graph = entry->graph;
  Texts inputs = {0};
  Texts outputs = {0};
  for (int i = 0; i < entry_input_count(entry); i++) {
    APPEND(arena, inputs, fresh_name(writer, graph->inputs.at[i]->name));
    require_opset(writer, inputs.at[i], &graph->inputs.at[i]->type, false);
    note_lost_scale(arena, changes, inputs.at[i], graph->inputs.at[i]);
  }
  for (int i = 0; i < entry_output_count(entry); i++) {
    const Value *output = graph->outputs.at[i];
    const char *name = entry->output_names.at[i];
    bool is_input_itself = !output->producer && !output->is_constant && text_equals(output->name, name);
    APPEND(arena, outputs, is_input_itself ? name : fresh_name(writer, name));
    require_opset(writer, outputs.at[i], &output->type, false);
    note_lost_scale(arena, changes, outputs.at[i], output);
  }
  for (int i = 0; i < entry->states.count; i++) {
    const char *name = fresh_name(writer, entry->states.at[i].name);
    const char *next = fresh_name(writer, format_text(arena, "%s_next", name));
    APPEND(arena, inputs, name);
    APPEND(arena, outputs, next);
    put_initializer(writer->main_graph, name, entry->states.at[i].initial);
    APPEND(arena, *changes,
           format_text(arena, "a state is now the optional input '%s', to be fed from the output '%s'", name, next));
  }
  write_nodes(writer, writer->main_graph, graph, inputs.at, outputs.at);
  for (int i = 0; i < inputs.count; i++)
    put_value_info(writer->main_graph, ONNX_GRAPH__INPUT, inputs.at[i], &graph->inputs.at[i]->type);
  for (int i = 0; i < outputs.count; i++)
    declare_value(writer->main_graph, ONNX_GRAPH__OUTPUT, outputs.at[i], graph->outputs.at[i]);
}

void onnx_write(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output) {
  const Entry *entry = &model->entries.at[0];
  Message *file = message_new(arena, onnx_schema, ONNX_MODEL);
  Map empty = {.arena = arena};
  Writer writer = {.arena = arena,
                   .builder = folding_builder(arena),
                   .opset = onnx_opset_to_write(entry->graph, options),
                   .main_graph = put_new_message(file, ONNX_MODEL__GRAPH),
                   .value_names = empty,
                   .node_names = empty,
                   .constants = empty,
                   .file = file,
                   .domains = empty};
  put_int(file, ONNX_MODEL__IR_VERSION, ir_version_for(writer.opset));
  put_text(file, ONNX_MODEL__PRODUCER_NAME, "nnferry");
  put_text(file, ONNX_MODEL__PRODUCER_VERSION, NF_VERSION);
  put_int(put_new_message(file, ONNX_MODEL__OPSET_IMPORT), ONNX_OPERATOR_SET_ID__VERSION, writer.opset);
  put_text(writer.main_graph, ONNX_GRAPH__NAME, entry->name);
  write_entry(&writer, entry, options->changes);
  write_training_info(&writer, model, options->changes);
  write_metadata(&writer, model, options->changes);
  write_port_notes(file, entry, options->changes);
  onnx_save(file, model->native, options, output);
}
