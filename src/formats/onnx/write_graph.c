// Models, graphs and names.
#include "formats/onnx/writer.h"
#include "nnferry.h"
#include "wire/protobuf.h"

const char *fresh_name(Writer *writer, const char *wish) {
  return map_claim_name(&writer->value_names, wish && *wish ? wish : "value");
}

static void put_initializer(Writer *writer, const char *name, const Value *constant) {
  Message *tensor = put_new_message(writer->main_graph, ONNX_GRAPH__INITIALIZER);
  put_text(tensor, ONNX_TENSOR__NAME, name);
  put_tensor_shape(tensor, constant);
  put_tensor_data(tensor, constant);
}

const char *constant_name(Writer *writer, const Value *constant) {
  const char *name = map_get(&writer->constants, SLICE_OF(constant->fingerprint));
  if (name) return name;
  name = fresh_name(writer, constant->name ? constant->name : "constant");
  map_put(&writer->constants, SLICE_OF(constant->fingerprint), name);
  put_initializer(writer, name, constant);
  return name;
}

void put_value_info(Message *graph, int field, const char *name, const Type *type) {
  Message *info = put_new_message(graph, field);
  put_text(info, ONNX_VALUE_INFO__NAME, name);
  put_type(put_new_message(info, ONNX_VALUE_INFO__TYPE), type);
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

static void write_node(Writer *writer, Message *graph, const char **names, const Node *node) {
  Arena *arena = writer->arena;
  Export export = {writer,
                   graph,
                   node,
                   &node->attributes,
                   names,
                   message_new(arena, onnx_schema, ONNX_NODE),
                   onnx_counterparts[node->op].name};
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
  put_text(export.message, ONNX_NODE__NAME,
           map_claim_name(&writer->node_names, node->origin ? node->origin->name : export.op_type));
  put_message(graph, ONNX_GRAPH__NODE, export.message);
  for (int i = 0; i < export.followers.count; i++) put_message(graph, ONNX_GRAPH__NODE, export.followers.at[i]);
}

Texts write_nodes(Writer *writer, Message *message, const Graph *graph, const char *const *inputs,
                  const char *const *wanted) {
  const char **names = NEW_ARRAY(writer->arena, const char *, graph->value_count);
  for (int i = 0; i < graph->inputs.count; i++) names[i] = inputs[i];
  Texts outputs = {0};
  for (int i = 0; i < graph->outputs.count; i++) {
    const Value *output = underlying(graph->outputs.at[i]);
    APPEND(writer->arena, outputs, wanted ? wanted[i] : fresh_name(writer, output->name));
    if (!output->is_constant && !names[output->index]) names[output->index] = outputs.at[i];
  }
  for (int i = 0; i < graph->nodes.count; i++) {
    if (graph->nodes.at[i]->op != OP_RETYPE) write_node(writer, message, names, graph->nodes.at[i]);
  }
  for (int i = 0; i < outputs.count; i++) {
    const char *name = name_of(writer, names, graph->outputs.at[i]);
    if (!text_equals(name, outputs.at[i]))
      put_message(message, ONNX_GRAPH__NODE, new_onnx_node(writer, "Identity", 1, &name, outputs.at[i]));
  }
  return outputs;
}

// ---- The model

static void raise_opset(const Node *node, void *opset) {
  if (onnx_opset_needed(node) > *(int *)opset) *(int *)opset = onnx_opset_needed(node);
}

static int ir_version_for(int opset) {
  static const struct {
    int first_opset, ir_version;
  } releases[] = {{25, 13}, {24, 12}, {23, 11}, {21, 10}, {19, 9}, {15, 8}, {12, 7}, {0, 6}};
  int release = 0;
  while (opset < releases[release].first_opset) release++;
  return releases[release].ir_version;
}

static void put_property(Message *file, const char *key, Slice value) {
  Message *entry = put_new_message(file, ONNX_MODEL__METADATA_PROPS);
  put_text(entry, ONNX_STRING_STRING_ENTRY__KEY, key);
  put_bytes(entry, ONNX_STRING_STRING_ENTRY__VALUE, value);
}

static void put_metadata(Message *file, const Model *model) {
  int state_count = model->entries.at[0].states.count;
  if (model->description && *model->description) put_text(file, ONNX_MODEL__DOC_STRING, model->description);
  for (int i = 0; i < model->properties.count; i++)
    put_property(file, model->properties.at[i].key, model->properties.at[i].value);
  if (model->labels) put_property(file, LABELS_KEY, slice_of_text(model->labels));
  if (state_count) put_property(file, STATE_COUNT_KEY, slice_of_text(format_text(file->arena, "%d", state_count)));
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
    note_lost_scale(arena, changes, inputs.at[i], graph->inputs.at[i]);
  }
  for (int i = 0; i < entry_output_count(entry); i++) {
    const Value *output = graph->outputs.at[i];
    const char *name = entry->output_names.at[i];
    bool is_input_itself = !output->producer && !output->is_constant && text_equals(output->name, name);
    APPEND(arena, outputs, is_input_itself ? name : fresh_name(writer, name));
    note_lost_scale(arena, changes, outputs.at[i], output);
  }
  for (int i = 0; i < entry->states.count; i++) {
    const char *name = fresh_name(writer, entry->states.at[i].name);
    const char *next = fresh_name(writer, format_text(arena, "%s_next", name));
    APPEND(arena, inputs, name);
    APPEND(arena, outputs, next);
    put_initializer(writer, name, entry->states.at[i].initial);
    APPEND(arena, *changes,
           format_text(arena, "a state is now the optional input '%s', to be fed from the output '%s'", name, next));
  }
  write_nodes(writer, writer->main_graph, graph, inputs.at, outputs.at);
  for (int i = 0; i < inputs.count; i++)
    put_value_info(writer->main_graph, ONNX_GRAPH__INPUT, inputs.at[i], &graph->inputs.at[i]->type);
  for (int i = 0; i < outputs.count; i++)
    put_value_info(writer->main_graph, ONNX_GRAPH__OUTPUT, outputs.at[i], &graph->outputs.at[i]->type);
}

void onnx_write(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output) {
  const Entry *entry = &model->entries.at[0];
  Message *file = message_new(arena, onnx_schema, ONNX_MODEL);
  Pass pass = {.arena = arena, .folds_everything = true};
  Writer writer = {arena,
                   builder_new(&pass),
                   options->version ? options->version : DEFAULT_OPSET,
                   put_new_message(file, ONNX_MODEL__GRAPH),
                   {.arena = arena},
                   {.arena = arena},
                   {.arena = arena}};
  graph_visit(entry->graph, raise_opset, &writer.opset);

  put_int(file, ONNX_MODEL__IR_VERSION, ir_version_for(writer.opset));
  put_text(file, ONNX_MODEL__PRODUCER_NAME, "nnferry");
  put_text(file, ONNX_MODEL__PRODUCER_VERSION, NF_VERSION);
  put_int(put_new_message(file, ONNX_MODEL__OPSET_IMPORT), ONNX_OPERATOR_SET_ID__VERSION, writer.opset);
  put_metadata(file, model);
  put_text(writer.main_graph, ONNX_GRAPH__NAME, entry->name);
  write_entry(&writer, entry, options->changes);
  protobuf_write(file, output);
}
