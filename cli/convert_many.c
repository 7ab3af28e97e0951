// nnferry convert IN... FOLDER
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "convert.h"
#include "loading.h"
#include "signals.h"
#include "terminal.h"

enum { MOST_WORKERS = 16, STACK_SIZE = 8 << 20 };

typedef struct {
  const char *source;
  char *path;
  nf_report *report;
  nf_error *error;
} Job;

typedef struct {
  const Command *command;
  nf_convert_options options;
  Job *jobs;
  int count, next;
  pthread_mutex_t lock; // over `next` and the terminal
} Batch;

static bool find_format(const char *name, nf_format *format) {
  for (int i = 0; name && nf_format_at(i, format); i++) {
    if (strcasecmp(format->name, name) == 0) return true;
  }
  return false;
}

static bool is_folder(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

// "convert *.onnx --to tflite" must not write over the last of two models.
static void require_no_second_source(const char *source, const char *path, const nf_format *format) {
  const char *extension = strrchr(source, '.');
  if (!extension || strcmp(source, path) == 0 || strcasecmp(extension + 1, format->extension) == 0) return;
  if (has_extension(path, extension) && !strchr(extension, '/') && access(path, F_OK) == 0)
    exit_with(EXIT_USAGE,
              "'%s' looks like another model to convert, so it is not written over; name a folder after the models",
              path);
}

bool converts_into_folder(const Command *command) {
  if (command->operands.count > 2) return true;
  const char *path = command->operands.at[1];
  nf_format format;
  if (!find_format(command->conversion.format, &format)) return false;
  require_no_second_source(command->operands.at[0], path, &format);
  return !format.is_folder && (is_folder(path) || has_extension(path, "/"));
}

static Job *list_jobs(const Command *command, const char *folder, int count) {
  nf_format format;
  if (!find_format(command->conversion.format, &format))
    exit_with_usage("several models go into a folder, and then --to must name a format");
  Job *jobs = allocated(calloc((size_t)count, sizeof *jobs));
  for (int i = 0; i < count; i++) {
    char *stem = final_name(command->operands.at[i]);
    char *dot = strrchr(stem, '.');
    if (dot && dot != stem) *dot = '\0';
    jobs[i] = (Job){command->operands.at[i], new_text("%s%s%s%s%s", folder, has_extension(folder, "/") ? "" : "/", stem,
                                                      *format.extension ? "." : "", format.extension)};
    free(stem);
    for (int j = 0; j < i; j++) {
      if (strcmp(jobs[j].path, jobs[i].path) == 0)
        exit_with(EXIT_USAGE, "'%s' and '%s' would both become '%s'", jobs[j].source, jobs[i].source, jobs[i].path);
    }
  }
  return jobs;
}

// A signal to this thread must not end the process while another puts its output in place.
static bool hold_signals_at_end(void *is_holding, const char *stage, double fraction) {
  if (fraction < 1 || *(bool *)is_holding) return true;
  *(bool *)is_holding = true;
  signals_hold();
  return true;
}

static void do_job(const Batch *batch, Job *job) {
  bool is_holding = false;
  nf_convert_options options = batch->options;
  options.progress = hold_signals_at_end;
  options.progress_context = &is_holding;
  nf_open_options opening = open_options(batch->command);
  nf_model *model = nf_model_open(job->source, &opening, &job->error);
  if (model) job->report = nf_convert(model, job->path, &options, &job->error);
  if (is_holding) signals_release();
  nf_model_close(model);
}

static void tell_of(const Job *job) {
  if (job->report) {
    print_report(job->path, job->report);
    fflush(stdout);
  } else {
    print_error(job->source, job->error);
  }
}

static void *work(void *context) {
  Batch *batch = context;
  pthread_mutex_lock(&batch->lock);
  while (batch->next < batch->count) {
    Job *job = &batch->jobs[batch->next++];
    pthread_mutex_unlock(&batch->lock);
    do_job(batch, job);
    pthread_mutex_lock(&batch->lock);
    if (!batch->command->json) tell_of(job);
  }
  pthread_mutex_unlock(&batch->lock);
  return NULL;
}

static void work_in_parallel(Batch *batch) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_SIZE);
  pthread_t helpers[MOST_WORKERS];
  int started = 0;
  int wanted = nf_processor_count() < batch->count ? nf_processor_count() - 1 : batch->count - 1;
  while (started < wanted && started < MOST_WORKERS && pthread_create(&helpers[started], &attributes, work, batch) == 0)
    started++;
  work(batch);
  while (started) pthread_join(helpers[--started], NULL);
  pthread_attr_destroy(&attributes);
}

static json_object *json_batch(const Batch *batch) {
  json_object *models = json_new_array();
  for (const Job *job = batch->jobs; job < batch->jobs + batch->count; job++) {
    json_object *item = job->report ? json_report(job->path, job->report) : json_new_object();
    json_set(item, "source", json_text(job->source));
    json_set(item, "error", json_text(job->error ? nf_error_message(job->error) : NULL));
    json_append(models, item);
  }
  json_object *object = json_new_object();
  json_set(object, "models", models);
  return object;
}

// Returns the gravest status.
static ExitStatus summarise_batch(const Batch *batch) {
  ExitStatus status = EXIT_DONE;
  int written = 0;
  int verified = 0;
  for (const Job *job = batch->jobs; job < batch->jobs + batch->count; job++) {
    written += job->report != NULL;
    verified += job->report && job->report->verified;
    if (job->error && exit_status_of(job->error) > status) status = exit_status_of(job->error);
  }
  if (batch->command->json) {
    print_json(json_batch(batch));
    return status;
  }
  print_line("Converted %d of %d, and verified %d", written, batch->count, verified);
  for (const Job *job = batch->jobs; job < batch->jobs + batch->count; job++) {
    if (job->error) print_line("Failed: %s", job->source);
  }
  return status;
}

void convert_into_folder(const Command *command) {
  if (command->data.count > 0) exit_with(EXIT_USAGE, "--input is for one model, not for a folder of them");
  int count = command->operands.count - 1;
  const char *folder = command->operands.at[count];
  Job *jobs = list_jobs(command, folder, count);
  nf_labels *labels = read_labels(command);
  if (!is_folder(folder) && mkdir(folder, S_IRWXU | S_IRWXG | S_IRWXO) != 0)
    exit_with(EXIT_FAILED, "cannot make the folder '%s': %s", folder, strerror(errno));
  Batch batch = {command, conversion_options(command, labels), jobs, count, .lock = PTHREAD_MUTEX_INITIALIZER};
  signals_outlast_pipe();
  work_in_parallel(&batch);
  ExitStatus status = summarise_batch(&batch);
  for (Job *job = jobs; job < jobs + count; job++) {
    nf_report_free(job->report);
    nf_error_free(job->error);
    free(job->path);
  }
  free(jobs);
  nf_result_free(labels);
  finish(status);
}
