// The target that reads a model, runs it, and converts or inspects it, through the public API.
#include "fuzz.h"

enum { MEMORY_FOR_A_JOB = 32 << 20, LARGEST_BLOCK = 1 << 19 };

typedef struct {
  Arena *arena;
  const nf_model *model;
  Slice main_file;
} Subject;

static void judge(nf_error *error) {
  if (error) judge_message(nf_error_message(error));
  nf_error_free(error);
}

static bool stop_loop(void *is_stopped) { return *(bool *)is_stopped = true; }

// Returns false if the model has a long loop, which the other jobs would run for longer.
static bool run(const nf_model *model) {
  bool is_stopped = false;
  nf_error *error = NULL;
  nf_data *data = nf_data_new(model, &error);
  nf_session_options options = {.should_stop = stop_loop, .stop_context = &is_stopped};
  nf_session *session = data && nf_data_fill(data, &error) ? nf_session_new(model, &options, &error) : NULL;
  if (session) {
    int count = 0;
    const nf_tensor *inputs = nf_data_tensors(data, &count);
    nf_session_run(session, inputs, count, &error);
  }
  nf_session_free(session);
  nf_data_free(data);
  judge(error);
  return !is_stopped;
}

// ---- Jobs

typedef struct {
  void (*body)(const Subject *subject, const nf_convert_options *options);
  nf_convert_options options;
} Job;

// So that nothing is left to delete.
static bool cancel_at_end(void *context, const char *stage, double fraction) { return fraction < 1; }

static void convert(const Subject *subject, const nf_convert_options *given) {
  nf_convert_options options = *given;
  options.progress = cancel_at_end;
  nf_error *error = NULL;
  nf_report_free(nf_convert(subject->model, scratch_path(subject->arena, "converted"), &options, &error));
  judge(error);
}

static void spell_and_free(void *result, nf_error *error) {
  if (result) judge_message(nf_result_json(result, &error));
  nf_result_free(result);
  judge(error);
}

static bool discard(void *context, const char *data, size_t size) { return true; }

static void show(const Subject *subject, const nf_convert_options *options) {
  nf_error *error = NULL;
  nf_summary *summary = nf_summarize(subject->model, &(nf_summary_options){.lists_layers = true}, &error);
  spell_and_free(summary, error);
  nf_error *errors[2] = {0};
  nf_view(subject->model, &(nf_view_options){.as_svg = true}, &(nf_output){.write = discard}, &errors[0]);
  nf_dump_graph(subject->model, NULL, &(nf_output){.write = discard}, &errors[1]);
  judge(errors[0]);
  judge(errors[1]);
}

static void check(const Subject *subject, const nf_convert_options *options) {
  nf_error *error = NULL;
  const char *path = scratch_file(subject->arena, subject->main_file);
  nf_findings *findings = nf_check(path, &(nf_check_options){.target = options->target}, &error);
  spell_and_free(findings, error);
}

static const Job jobs[] = {
    {check},
    {check, {.target = "litert-gpu"}},
    {check, {.target = "tflite-micro"}},
    {check, {.target = "edgetpu"}},
    {check, {.target = "ios13"}},
    {show},
    {convert, {"nfir", .io_layout = NF_LAYOUT_NHWC}},
    {convert, {"onnx"}},
    {convert, {"onnx", .opset = 13}},
    {convert, {"tflite"}},
    {convert, {"circle"}},
    {convert, {"mlmodel"}},
    {convert, {"mlpackage"}},
    {convert, {"graphdef"}},
    {convert, {"savedmodel"}},
    {convert, {"tflite", .quantize = {"int8", .default_range = {.low = -4, .high = 4}}}},
};

// ---- The target

static void close_model(void *model) { nf_model_close(model); }

static void open_and_do(Arena *arena, Slice input, const Job *first, const Job *end) {
  Files files = split_files(arena, input);
  allow_memory(MEMORY_FOR_A_JOB, LARGEST_BLOCK);
  nf_error *error = NULL;
  nf_model *model = nf_model_open_memory(files.at, files.count, NULL, &error);
  judge(error);
  if (model) {
    arena_defer(arena, close_model, model);
    const nf_model_info *info = nf_model_describe(model);
    for (int i = 0; i < info->unsupported_count; i++) judge_message(info->unsupported[i]);
    if (!run(model)) return;
  }
  for (const Job *job = first; job < end; job++) {
    allow_memory(MEMORY_FOR_A_JOB, LARGEST_BLOCK);
    if (model || job->body == check)
      job->body(&(Subject){arena, model, {files.at[0].data, files.at[0].size}}, &job->options);
  }
}

void fuzz_model(Arena *arena, Slice input) {
  const Job *job = &jobs[hash_bytes(0, input) % COUNT_OF(jobs)];
  open_and_do(arena, input, job, job + 1);
}

void fuzz_model_fully(Arena *arena, Slice input) { open_and_do(arena, input, jobs, jobs + COUNT_OF(jobs)); }
