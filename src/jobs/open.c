// Opening a model.
#include "formats/format.h"
#include "jobs/declarations.h"
#include "jobs/describe.h"
#include "jobs/flags/flags.h"
#include "passes/interface.h"
#include "passes/legalize.h"

typedef struct {
  Whereabouts where;
  nf_open_options options;
} Request;

static Texts copy_names(Arena *arena, const char *const *names, int count) {
  Texts copies = {0};
  for (int i = 0; i < count; i++) APPEND(arena, copies, format_text(arena, "%s", names[i]));
  return copies;
}

// Of several shapes for one input, the sizes that differ stay free.
static Map shapes_by_name(Arena *arena, const nf_open_options *options) {
  Map shapes = {.arena = arena};
  for (const nf_shape *shape = options->shapes; shape < options->shapes + options->shape_count; shape++) {
    Slice name = slice_of_text(shape->name ? shape->name : "");
    const Tensor *earlier = map_get(&shapes, name);
    Tensor *sizes = arena_copy(arena, &(Tensor){.rank = checked_rank(shape->rank)}, sizeof *sizes);
    for (int axis = 0; axis < sizes->rank; axis++) {
      bool is_free = shape->up_to[axis] || (earlier && earlier->dims[axis] != shape->sizes[axis]);
      sizes->dims[axis] = is_free ? -1 : shape->sizes[axis];
    }
    map_put(&shapes, name, sizes);
  }
  return shapes;
}

static void apply_options(Arena *arena, Entry *entry, const nf_open_options *options) {
  if (options->input_count || options->output_count) {
    cut_entry(arena, entry, copy_names(arena, options->inputs, options->input_count),
              copy_names(arena, options->outputs, options->output_count));
  }
  if (options->shape_count) declare_shapes(arena, entry, options->shapes, options->shape_count);
}

static Model *open_with_options(Arena *arena, const Source *source, const nf_open_options *options) {
  Model *model = read_model(arena, source);
  apply_options(arena, &model->entries.at[0], options);
  model->is_altered = options->input_count || options->output_count;
  model->is_narrowed = options->shape_count > 0;
  return model;
}

static Slice bytes_of(const nf_file *file) { return (Slice){file->data, file->size}; }

static Source source_in_memory(Arena *arena, const nf_file *files, int count) {
  if (count < 1) fail_as(FAILURE_USAGE, "a model needs at least one file");
  Source source =
      source_of_bytes(arena, format_text(arena, "%s", files->name ? files->name : "model"), bytes_of(files));
  source.side_files->are_all = true;
  for (int i = 1; i < count; i++) {
    if (!files[i].name) fail_as(FAILURE_USAGE, "a side file needs a name");
    add_side_file(&source, (SideFile){files[i].name, bytes_of(&files[i])});
  }
  return source;
}

static Source with_wishes(Arena *arena, Source source, const nf_open_options *options) {
  source.signature = options->signature ? format_text(arena, "%s", options->signature) : NULL;
  source.skips_others = options->signature || options->skips_other_signatures;
  source.operator_list = options->operator_list ? format_text(arena, "%s", options->operator_list) : NULL;
  source.input_names = copy_names(arena, options->inputs, options->input_count);
  source.output_names = copy_names(arena, options->outputs, options->output_count);
  source.input_shapes = shapes_by_name(arena, options);
  return source;
}

Source source_with(Arena *arena, Whereabouts where, const nf_open_options *options) {
  Source source = where.path ? source_at(arena, where.path) : source_in_memory(arena, where.files, where.file_count);
  return with_wishes(arena, source, options);
}

Map input_types_of(Arena *arena, const Entry *entry) {
  Map types = {.arena = arena};
  Values inputs = entry->graph->inputs;
  for (int i = 0; i < inputs.count; i++) map_put(&types, slice_of_text(inputs.at[i]->name), &inputs.at[i]->type);
  return types;
}

Model *read_cut(Arena *arena, Source source, const nf_open_options *options) {
  source = with_wishes(arena, source, options);
  Model *model = open_with_options(arena, &source, options);
  Texts problems = {0};
  if (options->shape_count) list_unreadable_nodes(arena, model->entries.at[0].graph, &problems);
  if (!problems.count) return model;
  source.input_types = input_types_of(arena, model->entries.at); // some nodes can be read only once shapes are known
  return open_with_options(arena, &source, options);
}

static Model *read_as_asked(Arena *arena, const Source *source, const nf_open_options *options, ModelFlags *flags) {
  Model *model = flags ? read_with_flags(arena, source, options, flags) : read_cut(arena, *source, options);
  model->is_altered |= options->picture_count || options->gives_intermediates;
  if (source->skips_others || model->is_altered) model->entries.count = 1;
  for (int i = 0; i < options->picture_count; i++) declare_picture(arena, model->entries.at, &options->pictures[i]);
  if (options->gives_intermediates) give_intermediates(arena, model->entries.at);
  return model;
}

static Model *empty_model(Arena *arena, const Format *format) {
  Model *model = NEW(arena, Model);
  model->format = format->name;
  APPEND(arena, model->entries, (Entry){"", graph_finish(arena, (Values){0}, (Values){0})});
  return model;
}

void require_model(const nf_model *model) {
  require(model->format->read, "'%s' is not a model, but a file in the format %s", model->source.path,
          model->format->name);
}

nf_model *model_open(Arena *arena, const Source *source, const nf_open_options *options) {
  const Format *format = format_of_content(source);
  ModelFlags *flags = parse_model_flags(arena, &options->model_flags);
  Model *model = format->read ? read_as_asked(arena, source, options, flags) : empty_model(arena, format);
  nf_model *handle = NEW(arena, nf_model);
  *handle = (nf_model){arena, model, describe_model(arena, model, source), format, *source, {.arena = arena}, flags};
  for (int i = handle->info.input_count - 1; i >= 0; i--)
    map_put(&handle->inputs, slice_of_text(handle->info.inputs[i].name), &handle->info.inputs[i]);
  return handle;
}

static void *open_model(Arena *arena, const void *context) {
  const Request *request = context;
  Source source = source_with(arena, request->where, &request->options);
  return model_open(arena, &source, &request->options);
}

nf_model *nf_model_open(const char *path, const nf_open_options *options, nf_error **error) {
  return guarded_new(open_model, &(Request){{path}, .options = options ? *options : (nf_open_options){0}}, error);
}

nf_model *nf_model_open_memory(const nf_file *files, int count, const nf_open_options *options, nf_error **error) {
  return guarded_new(open_model, &(Request){{NULL, files, count}, options ? *options : (nf_open_options){0}}, error);
}

const nf_model_info *nf_model_describe(const nf_model *model) { return &model->info; }

void nf_model_close(nf_model *model) {
  if (model) arena_free(model->arena);
}
