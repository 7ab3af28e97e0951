// Training as a job: the set-up, the epochs, and the conversion that writes the result.
#include "jobs/train/train.h"

#include "jobs/handles.h"
#include "passes/weights.h"

typedef struct {
  const nf_model *source;
  const char *path;
  nf_train_options options;
  nf_error **error;
  nf_report *report;
  Arena *arena;
} Request;

static const double training_share = 0.98; // of the whole job's time

static bool relay_progress(void *context, const char *stage, double fraction) {
  const nf_train_options *options = context;
  return !options->progress ||
         options->progress(options->progress_context, stage, training_share + (1 - training_share) * fraction);
}

// Hours of training must not end with a name that cannot be written.
static const Format *output_format(Arena *scratch, const Request *request) {
  const char *path = without_final_slashes(scratch, request->path);
  const char *name = request->options.format;
  const Format *format = name ? format_named(name) : format_of_path(path, request->source->format);
  require(format->write, "a model cannot be written in the format %s", format->name);
  if (request->options.marks_updatable && !format->with_training)
    fail_as(FAILURE_USAGE, "the format %s cannot say how to train a model; mlmodel and onnx can", format->name);
  if (format->folder_entries) output_open_folder(scratch, path, format->folder_entries);
  if (!format->folder_entries) output_open(scratch, path);
  arena_clear(scratch);
  return format;
}

static void prepare_model(Arena *arena, const Request *request, Model *model) {
  const nf_train_options *options = &request->options;
  const Format *own = request->source->format;
  bool has_data = options->data.path || options->data.array_count;
  if (!has_data && !options->marks_updatable) fail_as(FAILURE_USAGE, "training needs data; give it with --data");
  const Format *format = output_format(arena_new(arena), request);
  Training *training = NEW(arena, Training);
  *training = settle_training(arena, model, options);
  if (options->marks_updatable && !training->steps.count) {
    training->is_demanded = true;
    model->training = training;
    if (format->read == own->read && own->with_training) model->native = own->with_training(arena, model);
  }
  if (!has_data) return;
  Progress progress = {options->progress, options->progress_context, .end = training_share};
  Values weights = run_training(arena, request->source->model, training, options, progress);
  const void *native = own->with_weights ? own->with_weights(arena, model, training->weights, weights) : NULL;
  if (native) model->native = native;
  model->is_retrained = !native;
  replace_weights(arena, model, training->weights, weights);
}

static void train(void *context) {
  Request *request = context;
  require_model(request->source);
  request->arena = arena_new(NULL);
  nf_model trained = *request->source;
  trained.model = arena_copy(request->arena, trained.model, sizeof(Model));
  prepare_model(request->arena, request, trained.model);
  nf_convert_options writing = {request->options.format, .progress = relay_progress,
                                .progress_context = &request->options};
  request->report = nf_convert(&trained, request->path, &writing, request->error);
}

nf_report *nf_train(const nf_model *model, const char *path, const nf_train_options *options, nf_error **error) {
  Request request = {model, path, .error = error};
  if (options) request.options = *options;
  guarded(train, &request, error);
  arena_free(request.arena);
  return request.report;
}
