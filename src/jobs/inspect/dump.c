// A file's message tree, its graph and its weights, as they are.
#include "wire/dump.h"
#include "jobs/stream.h"

#include "data/npz.h"
#include "formats/text/text.h"
#include "jobs/inspect/outline.h"
#include "jobs/inspect/weights.h"
#include "jobs/result.h"

typedef struct {
  Whereabouts where; // of the file to dump, or to save the weights in
  const nf_model *model;
  nf_dump_options options;
  const nf_output *output;
} Request;

static void write_graph(Arena *arena, const nf_model *model, const Request *request) {
  require_model(model);
  Slice text = text_of_model(arena, model->model, request->options.is_whole);
  if (request->options.as_json) {
    json_object *object = json_root(arena);
    json_add_text(object, "ir", text.data);
    Buffer json = {.arena = arena};
    append_json(&json, object, true);
    buffer_print(&json, "\n");
    text = (Slice){json.data, json.size};
  }
  Stream stream = stream_open(arena, request->output, &model->source);
  stream_write(&stream, text);
  stream_close(&stream);
}

static void dump_graph(Arena *arena, const void *context) {
  const Request *request = context;
  write_graph(arena, request->model, request);
}

typedef struct {
  Arena *arena;
  const Source *source;
  const Inspector *inspector;
  const Message *file;
} Parsing;

static void parse_file(void *context) {
  Parsing *parsing = context;
  parsing->file = parsing->inspector->parse(parsing->arena, parsing->source);
}

static void dump_tree(Arena *arena, const void *context) {
  const Request *request = context;
  Source source = source_with(arena, request->where, &(nf_open_options){0});
  Parsing parsing = {arena, &source, format_of_content(&source)->inspector};
  if (!parsing.inspector) { // the file is a graph and nothing more
    write_graph(arena, model_open(arena, &source, &(nf_open_options){0}), request);
    return;
  }
  const char *problem = attempt_in(arena, parse_file, &parsing);
  require(!problem, "'%s': %s", source.path, problem);
  Stream stream = stream_open(arena, request->output, &source);
  message_dump(arena, parsing.file,
               &(DumpStyle){request->options.as_json, request->options.is_whole, stream_write, &stream});
  stream_close(&stream);
}

static void save_weights(Arena *arena, const void *context) {
  const Request *request = context;
  require_other_file(arena, request->where.path, &request->model->source);
  const Outline *outline = outline_new(arena, request->model);
  NamedTensors arrays = {0};
  Map taken = {.arena = arena};
  for (int i = 0; i < outline->weights.count; i++) {
    const Wire *weight = outline->weights.at[i];
    if (weight->value->type.container) continue;
    const char *name = map_claim_name(&taken, *weight->name ? weight->name : "weight");
    APPEND(arena, arrays, (NamedTensor){name, weight_tensor(arena, weight->value)});
  }
  require(arrays.count, "the model has no weights");
  npz_write(arena, request->where.path, arrays);
}

bool nf_dump(const char *path, const nf_dump_options *options, const nf_output *output, nf_error **error) {
  return guarded_job(dump_tree, &(Request){{path}, NULL, options ? *options : (nf_dump_options){0}, output}, error);
}

bool nf_dump_memory(const nf_file *files, int count, const nf_dump_options *options, const nf_output *output,
                    nf_error **error) {
  Request request = {{NULL, files, count}, NULL, options ? *options : (nf_dump_options){0}, output};
  return guarded_job(dump_tree, &request, error);
}

bool nf_dump_graph(const nf_model *model, const nf_dump_options *options, const nf_output *output, nf_error **error) {
  return guarded_job(dump_graph, &(Request){{NULL}, model, options ? *options : (nf_dump_options){0}, output}, error);
}

bool nf_save_weights(const nf_model *model, const char *path, nf_error **error) {
  return guarded_job(save_weights, &(Request){{path}, model}, error);
}
