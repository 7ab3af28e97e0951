// A model in numbers.
#include "jobs/inspect/summary.h"

#include "base/escape.h"
#include "jobs/inspect/costs.h"

#include "jobs/inspect/weights.h"

// ---- Facts

static const nf_fact *public_facts(Arena *arena, const Facts *facts, int *count) {
  nf_fact *copies = NEW_ARRAY(arena, nf_fact, facts->list.count);
  for (int i = 0; i < facts->list.count; i++) copies[i] = (nf_fact){facts->list.at[i].name, facts->list.at[i].value};
  *count = facts->list.count;
  return copies;
}

static void add_property(Facts *facts, Property property) {
  if (is_plain_text(property.value)) {
    add_fact(facts, property.key, "%s", slice_to_text(facts->arena, property.value));
  } else {
    add_fact(facts, property.key, "%zu bytes", property.value.size);
  }
}

static void list_facts(Arena *arena, const nf_model *handle, nf_summary *summary) {
  const Inspector *inspector = handle->format->inspector;
  const Model *model = handle->model;
  Facts facts = {arena};
  Source source = source_copy(arena, &handle->source);
  if (inspector && inspector->list_facts) inspector->list_facts(&source, inspector->parse(arena, &source), &facts);
  summary->facts = public_facts(arena, &facts, &summary->fact_count);

  Facts metadata = {arena};
  add_fact(&metadata, "description", "%s", model->description ? model->description : "");
  for (int i = 0; i < model->properties.count; i++) add_property(&metadata, model->properties.at[i]);
  for (int i = 0; i < model->native_properties.count; i++) add_property(&metadata, model->native_properties.at[i]);
  summary->metadata = public_facts(arena, &metadata, &summary->metadata_count);
}

// ---- Weights

static void count_part(const Value *part, void *by_type) {
  nf_storage *storage = (nf_storage *)by_type + part->type.dtype;
  uint64_t count = (uint64_t)type_count(&part->type);
  storage->dtype = (nf_dtype)part->type.dtype;
  storage->tensors++;
  storage->elements += count;
  if (part->type.dtype != DTYPE_STRING) storage->bytes += (count * (uint64_t)dtype_bits(part->type.dtype) + 7) / 8;
  for (uint64_t i = 0; part->type.dtype == DTYPE_STRING && i < count; i++)
    storage->bytes += ((const Slice *)part->data)[i].size;
}

static void count_weights(Arena *arena, const Outline *outline, nf_summary *summary) {
  nf_storage *storage = NEW_ARRAY(arena, nf_storage, DTYPE_COUNT);
  for (int i = 0; i < outline->weights.count; i++) {
    const Value *weight = outline->weights.at[i]->value;
    summary->parameters += (uint64_t)type_count(&weight->type);
    visit_stored_parts(weight, count_part, storage);
  }
  for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) { // the used ones go to the front, the largest first
    nf_storage item = storage[dtype];
    if (!item.tensors) continue;
    int place = summary->storage_count++;
    for (; place > 0 && storage[place - 1].bytes < item.bytes; place--) storage[place] = storage[place - 1];
    storage[place] = item;
  }
  summary->storage = storage;
}

// ---- Quantisation

typedef struct {
  unsigned weights, activations; // sets of types
  bool is_per_channel;
} Codes;

static void note_codes(const Node *node, void *context) {
  Codes *codes = context;
  if (node->op == OP_COMPOSITE) graph_visit(node->graphs[0], note_codes, context);
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *input = node->inputs.at[i];
    if (!input || !input->type.quantization || dtype_size(input->type.dtype) > 2) continue; // wide codes are biases
    bool is_weight = is_made_of_constants(input);
    *(is_weight ? &codes->weights : &codes->activations) |= DTYPE_BIT(input->type.dtype);
    codes->is_per_channel |= is_weight && is_per_axis(input->type.quantization);
  }
}

static void print_types(Buffer *text, unsigned types) {
  const char *separator = "";
  for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++) {
    if (!dtype_in(dtype, types)) continue;
    buffer_print(text, "%s%s", separator, dtype_name(dtype));
    separator = " and ";
  }
}

static const char *describe_quantization(Arena *arena, const Graph *graph) {
  Codes codes = {0};
  graph_visit(graph, note_codes, &codes);
  Buffer text = {.arena = arena};
  print_types(&text, codes.weights);
  if (codes.weights) buffer_print(&text, " weights, per %s", codes.is_per_channel ? "channel" : "tensor");
  if (codes.weights && codes.activations) buffer_print(&text, "; ");
  print_types(&text, codes.activations);
  if (codes.activations) buffer_print(&text, " activations");
  return text.data;
}

// ---- The summary

static void describe_storage(Facts *figures, const nf_summary *summary) {
  Buffer text = {.arena = figures->arena};
  for (int i = 0; i < summary->storage_count; i++) {
    buffer_print(&text, "%s%s %s", i ? ", " : "", amount_text(text.arena, (double)summary->storage[i].bytes, "B"),
                 nf_dtype_name(summary->storage[i].dtype));
  }
  add_fact(figures, "weights", "%s", buffer_text(&text));
}

static void list_figures(Arena *arena, const nf_model *model, nf_summary *summary) {
  const nf_model_info *info = &model->info;
  Facts figures = {arena};
  double bytes = 0;
  for (int i = 0; i < info->file_count; i++) bytes += (double)info->files[i].size;
  add_fact(&figures, "size", info->file_count > 1 ? "%s in %d files" : "%s", amount_text(arena, bytes, "B"),
           info->file_count);
  if (model->format->read) {
    const char *caveat = summary->has_free_sizes ? ", if each free size is 1" : "";
    add_fact(&figures, "parameters", "%s", amount_text(arena, (double)summary->parameters, ""));
    describe_storage(&figures, summary);
    if (summary->quantization) add_fact(&figures, "quantisation", "%s", summary->quantization);
    if (info->unsupported_count) caveat = ", in the nodes that can be read";
    add_fact(&figures, "multiply-adds", "%s%s", amount_text(arena, summary->multiply_adds, ""), caveat);
    add_fact(&figures, "peak activations", "%s%s", amount_text(arena, summary->peak_activation_bytes, "B"), caveat);
  }
  if (info->label_count)
    add_fact(&figures, "labels", "%d, from '%.30s' to '%.30s'", info->label_count, info->labels[0],
             info->labels[info->label_count - 1]);
  summary->figures = public_facts(arena, &figures, &summary->figure_count);
}

void summarize(Arena *arena, const nf_model *model, const Outline *outline, nf_summary *summary) {
  const Graph *graph = chosen_entry(model)->graph;
  summary->model = &model->info;
  list_facts(arena, model, summary);
  count_weights(arena, outline, summary);
  summary->quantization = describe_quantization(arena, graph);
  summary->multiply_adds = graph_multiply_adds(graph);
  summary->peak_activation_bytes = peak_activation_bytes(arena, graph);
  for (int i = 0; i < graph->inputs.count; i++) summary->has_free_sizes |= !type_is_static(&graph->inputs.at[i]->type);
  list_figures(arena, model, summary);
}

static void list_layers(Arena *arena, const Outline *outline, nf_summary *summary) {
  nf_layer *layers = NEW_ARRAY(arena, nf_layer, outline->layers.count);
  for (int i = 0; i < outline->layers.count; i++) {
    const Layer *layer = outline->layers.at[i];
    if (layer->kind != LAYER_OPERATOR || !layer_is_chosen(outline, layer)) continue;
    Buffer result = {.arena = arena};
    for (int j = 0; j < layer->outputs.count; j++)
      buffer_print(&result, "%s%s", j ? ", " : "", type_text(arena, &layer->outputs.at[j]->value->type));
    layers[summary->layer_count++] = (nf_layer){
        layer->name,         layer->op, layer->sheet->depth, buffer_text(&result), (uint64_t)layer->parameters,
        layer->multiply_adds};
  }
  summary->layers = layers;
}

typedef struct {
  const nf_model *model;
  nf_summary_options options;
} Request;

static void *make_summary(Arena *arena, const void *context) {
  const Request *request = context;
  nf_summary *summary = result_new(arena, sizeof *summary, write_summary_json);
  const Outline *outline = outline_new(arena, request->model);
  summarize(arena, request->model, outline, summary);
  if (request->options.lists_layers) list_layers(arena, outline, summary);
  return summary;
}

nf_summary *nf_summarize(const nf_model *model, const nf_summary_options *options, nf_error **error) {
  return guarded_result(make_summary, &(Request){model, options ? *options : (nf_summary_options){0}}, error);
}
