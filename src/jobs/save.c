// A call's tensors as a picture or as test vectors, and labels from a file.
#include <ctype.h>
#include <strings.h>

#include "data/c_arrays.h"
#include "data/npz.h"
#include "data/picture_output.h"
#include "formats/impostors.h"
#include "jobs/inspect/weights.h"
#include "jobs/result.h"
#include "wire/spelling.h"

typedef struct {
  const char *path;
  const nf_model *model;
  const nf_tensor *inputs, *outputs;
  int input_count;
  nf_picture_report *report;
} Saving;

static void write_whole(Arena *arena, const char *path, Slice bytes) {
  OutputFile *file = output_open(arena, path);
  output_write(file, bytes.data, bytes.size);
  output_commit(file);
}

// ---- Pictures

static void save_picture(Arena *arena, const void *context) {
  const Saving *saving = context;
  const Entry *entry = chosen_entry(saving->model);
  for (int i = 0; i < entry_output_count(entry); i++) {
    Tensor tensor = tensor_from_public(arena, &saving->outputs[i]);
    if (!looks_like_picture(&tensor)) continue;
    nf_picture kind = saving->model->info.outputs[i].picture;
    tensor = dequantized(arena, &entry->graph->outputs.at[i]->type, &tensor);
    Levels levels = kind ? (Levels){0, UINT8_MAX} : guess_levels(&tensor);
    write_whole(arena, saving->path, encode_png(arena, &tensor, levels, kind == NF_PICTURE_BGR));
    if (saving->report) *saving->report = (nf_picture_report){i, levels.black, levels.white};
    return;
  }
  fail("no output is a picture: that needs a height, a width, and 1, 3 or 4 channels");
}

bool nf_save_picture(const char *path, const nf_model *model, const nf_tensor *outputs, nf_picture_report *report,
                     nf_error **error) {
  return guarded_job(save_picture, &(Saving){path, model, .outputs = outputs, .report = report}, error);
}

// ---- Test vectors

static void save_vectors(Arena *arena, const void *context) {
  const Saving *saving = context;
  const nf_model_info *model = &saving->model->info;
  Tensor *inputs = NEW_ARRAY(arena, Tensor, model->input_count);
  arrange_inputs(arena, saving->model, saving->inputs, saving->input_count, inputs);
  NamedTensors arrays = {0};
  for (int i = 0; i < model->input_count; i++) {
    if (inputs[i].dtype) APPEND(arena, arrays, (NamedTensor){model->inputs[i].name, inputs[i]});
  }
  int input_count = arrays.count;
  for (int i = 0; i < model->output_count; i++)
    APPEND(arena, arrays, (NamedTensor){model->outputs[i].name, tensor_from_public(arena, &saving->outputs[i])});
  if (strcasecmp(file_extension(saving->path), "npz") == 0) {
    npz_write(arena, saving->path, arrays);
    return;
  }
  if (strcasecmp(file_extension(saving->path), "h") != 0)
    fail_as(FAILURE_USAGE, "the name '%s' must end with .npz or .h", saving->path);
  Buffer source = {.arena = arena};
  Map taken = {.arena = arena};
  buffer_print(&source, "// The inputs of one call, and the outputs that nnferry got for them.\n" C_ARRAYS_PREAMBLE);
  for (int i = 0; i < arrays.count; i++)
    append_c_array(&source, &taken, i < input_count ? "input" : "output", arrays.at[i].name, &arrays.at[i].tensor);
  write_whole(arena, saving->path, (Slice){source.data, source.size});
}

bool nf_save_vectors(const char *path, const nf_model *model, const nf_tensor *inputs, int input_count,
                     const nf_tensor *outputs, nf_error **error) {
  return guarded_job(save_vectors, &(Saving){path, model, inputs, outputs, input_count}, error);
}

// ---- Labels

static void write_labels(json_object *object, const void *result) {
  const nf_labels *labels = result;
  json_add_texts(object, "labels", labels->labels, labels->count);
}

static void *read_labels(Arena *arena, const void *path) {
  Slice text = without_byte_order_mark(file_map(arena, path));
  require_fetched(path, text);
  require(!text.size || !memchr(text.data, 0, text.size), "'%s' is not text in UTF-8", (const char *)path);
  Texts lines = split_lines(arena, slice_to_text(arena, text));
  for (int i = 0; i < lines.count; i++) {
    char *label = (char *)lines.at[i];
    for (size_t size = strlen(label); size && isspace((unsigned char)label[size - 1]);) label[--size] = '\0';
  }
  while (lines.count && !*lines.at[lines.count - 1]) lines.count--;
  require(lines.count, "'%s' has no labels", (const char *)path);
  nf_labels *labels = result_new(arena, sizeof *labels, write_labels);
  *labels = (nf_labels){lines.at, lines.count};
  return labels;
}

nf_labels *nf_read_labels(const char *path, nf_error **error) { return guarded_result(read_labels, path, error); }
