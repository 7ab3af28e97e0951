// Times one verb through the C API, from opening the files to closing them. Prints the least processor time, in
// seconds. Arguments: the verb, the rounds, the model, and a second path: what `convert` writes and `diff` reads.
#include <nnferry.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef struct {
  const char *path, *other_path;
  nf_model *model;
  nf_error *error;
} Job;

static bool discard(void *context, const char *data, size_t size) { return true; }
static const nf_output nowhere = {.write = discard};

static void info(Job *job) { nf_result_free(nf_summarize(job->model, NULL, &job->error)); }
static void check(Job *job) { nf_result_free(nf_check(job->path, NULL, &job->error)); }
static void dump(Job *job) { nf_dump(job->path, &(nf_dump_options){.as_json = true}, &nowhere, &job->error); }
static void view(Job *job) { nf_view(job->model, NULL, &nowhere, &job->error); }
static void convert(Job *job) { nf_report_free(nf_convert(job->model, job->other_path, NULL, &job->error)); }

static void convert_unverified(Job *job) {
  nf_convert_options options = {.skip_verification = true};
  nf_report_free(nf_convert(job->model, job->other_path, &options, &job->error));
}

static void diff(Job *job) {
  nf_model *other = nf_model_open(job->other_path, NULL, &job->error);
  if (other) nf_result_free(nf_diff(job->model, other, NULL, &job->error));
  nf_model_close(other);
}

static void run(Job *job) {
  nf_data *data = nf_data_new(job->model, &job->error);
  nf_session *session = NULL;
  if (data && nf_data_fill(data, &job->error))
    session = nf_session_new(job->model, &(nf_session_options){.threads = 1}, &job->error);
  if (session) {
    int count = 0;
    const nf_tensor *inputs = nf_data_tensors(data, &count);
    nf_session_run(session, inputs, count, &job->error);
  }
  nf_session_free(session);
  nf_data_free(data);
}

typedef struct {
  const char *name;
  void (*perform)(Job *job);
  bool takes_path; // and opens the file itself
} Verb;

static const Verb verbs[] = {
    {"info", info}, {"check", check, true}, {"dump", dump, true},
    {"view", view}, {"convert", convert},   {"convert --no-verify", convert_unverified},
    {"diff", diff}, {"run", run},           {0},
};

static double time_once(const Verb *verb, Job job) {
  clock_t start = clock();
  if (!verb->takes_path) job.model = nf_model_open(job.path, NULL, &job.error);
  if (!job.error) verb->perform(&job);
  nf_model_close(job.model);
  if (job.error) {
    fprintf(stderr, "%s\n", nf_error_message(job.error));
    exit(1);
  }
  return (double)(clock() - start) / CLOCKS_PER_SEC;
}

int main(int count, char **arguments) {
  if (count != 5) return 2;
  const Verb *verb = verbs;
  while (verb->name && strcmp(verb->name, arguments[1]) != 0) verb++;
  if (!verb->name) return 2;
  Job job = {arguments[3], arguments[4]};
  double least = time_once(verb, job);
  for (long rounds = strtol(arguments[2], NULL, 10); rounds > 1; rounds--) {
    double seconds = time_once(verb, job);
    if (seconds < least) least = seconds;
  }
  printf("%f\n", least);
  return 0;
}
