#include "jobs/handles.h"
#include "jobs/runner.h"
#include "jobs/samples.h"
#include "passes/legalize.h"

enum { LEAST_DROPPED_FILE = 8 << 20 }; // a smaller one is not worth the system calls

struct nf_session {
  Arena *arena;
  Engine *engine;
  Runner *runner;
  nf_tensor *outputs;
  Arena *containers; // of the latest call
  Arena *profiles;
  const Tensor *defaults; // of the inputs
  const nf_model *model;
};

typedef struct {
  const nf_model *model;
  nf_session_options options;
} Request;

static void *new_session(Arena *arena, const void *context) {
  const Request *request = context;
  const Entry *entry = chosen_entry(request->model);
  int threads = request->options.threads;
  if (threads < 0 || threads > MAX_THREADS)
    fail_as(FAILURE_USAGE, "the number of threads must be from 1 to %d", MAX_THREADS);
  require_model(request->model);
  require_readable(arena, entry->graph);
  Engine *engine = engine_new(arena, threads ? threads : threads_available(), request->options.isa);
  engine->loops_freely = true;
  engine->sources = mappings_of(arena, request->model->arena, LEAST_DROPPED_FILE);
  engine->should_stop = request->options.should_stop;
  engine->stop_context = request->options.stop_context;
  nf_session *session = NEW(arena, nf_session);
  *session = (nf_session){arena,
                          engine,
                          runner_new(arena, engine, entry),
                          NEW_ARRAY(arena, nf_tensor, entry_output_count(entry)),
                          arena_new(arena),
                          arena_new(arena),
                          default_inputs(arena, entry),
                          request->model};
  return session;
}

int nf_processor_count(void) { return threads_available(); }

nf_session *nf_session_new(const nf_model *model, const nf_session_options *options, nf_error **error) {
  return guarded_new(new_session, &(Request){model, options ? *options : (nf_session_options){0}}, error);
}

void nf_session_free(nf_session *session) {
  if (session) arena_free(session->arena);
}

const char *nf_session_isa(const nf_session *session) { return session->engine->kernels->name; }
void nf_session_reset(nf_session *session) { runner_reset(session->runner); }

typedef struct {
  nf_session *session;
  const nf_tensor *inputs;
  int count;
  const nf_buffer *buffers; // may be NULL
} Invocation;

static void require_room(const nf_buffer *buffer, const Tensor *output, const char *name) {
  if (dtype_in(output->dtype, REFERENCES))
    fail_as(FAILURE_USAGE, "the output '%s' points to more memory, so it cannot go into a buffer", name);
  if (buffer->size < tensor_bytes(output))
    fail_as(FAILURE_USAGE, "the output '%s' takes %zu bytes, but its buffer has %zu", name, tensor_bytes(output),
            buffer->size);
}

static void hand_over(const Invocation *call, const Tensor *outputs) {
  int count = entry_output_count(call->session->runner->entry);
  for (int i = 0; i < count; i++) {
    if (call->buffers[i].data) require_room(&call->buffers[i], &outputs[i], call->session->outputs[i].name);
  }
  for (int i = 0; i < count; i++) {
    void *buffer = call->buffers[i].data;
    if (buffer && buffer != outputs[i].data)
      call->session->outputs[i].data = memmove(buffer, outputs[i].data, tensor_bytes(&outputs[i]));
  }
}

static void run(void *context) {
  const Invocation *call = context;
  Runner *runner = call->session->runner;
  const Entry *entry = runner->entry;
  Arena *containers = call->session->containers;
  arena_clear(containers);
  arrange_inputs(containers, call->session->model, call->inputs, call->count, runner->inputs);
  for (int i = 0; i < entry_input_count(entry); i++) {
    if (runner->inputs[i].dtype == DTYPE_UNKNOWN) runner->inputs[i] = call->session->defaults[i];
    require(runner->inputs[i].dtype != DTYPE_UNKNOWN, "the input '%s' is missing", entry->graph->inputs.at[i]->name);
  }
  for (int i = 0; i < entry_output_count(entry); i++)
    runner->destinations[i] =
        call->buffers ? (Destination){call->buffers[i].data, call->buffers[i].size} : (Destination){0};
  const Tensor *outputs = runner_call(runner);
  for (int i = 0; i < entry_output_count(entry); i++)
    call->session->outputs[i] = tensor_to_public(containers, &outputs[i], entry->output_names.at[i]);
  if (call->buffers) hand_over(call, outputs);
}

const nf_tensor *nf_session_run_into(nf_session *session, const nf_tensor *inputs, int input_count,
                                     const nf_buffer *buffers, nf_error **error) {
  return guarded(run, &(Invocation){session, inputs, input_count, buffers}, error) ? session->outputs : NULL;
}

const nf_tensor *nf_session_run(nf_session *session, const nf_tensor *inputs, int input_count, nf_error **error) {
  return nf_session_run_into(session, inputs, input_count, NULL, error);
}

// ---- Profiles

typedef struct {
  Invocation call;
  int calls, step_count;
  nf_step *steps;
} Profiling;

static void take_profile(void *context) {
  Profiling *profiling = context;
  nf_session *session = profiling->call.session;
  if (profiling->calls < 1) fail_as(FAILURE_USAGE, "a profile needs at least one call");
  arena_clear(session->profiles);
  Profile *fastest = NULL;
  for (int i = 0; i < profiling->calls; i++) {
    Profile *profile = session->engine->profile = profile_new(arena_new(session->profiles));
    run(&profiling->call);
    Profile *slower = fastest && fastest->seconds <= profile->seconds ? profile : fastest;
    if (slower != profile) fastest = profile;
    if (slower) arena_free(slower->arena);
  }
  profiling->step_count = fastest->steps.count;
  profiling->steps = NEW_ARRAY(fastest->arena, nf_step, fastest->steps.count);
  for (int i = 0; i < fastest->steps.count; i++) {
    const StepTiming *step = fastest->steps.at[i];
    profiling->steps[i] =
        (nf_step){step->origin, step->op, step->kernel, step->result, step->runs, step->seconds, step->operations};
  }
}

const nf_step *nf_session_profile(nf_session *session, const nf_tensor *inputs, int input_count, int calls,
                                  int *step_count, nf_error **error) {
  Profiling profiling = {{session, inputs, input_count}, calls};
  guarded(take_profile, &profiling, error);
  session->engine->profile = NULL;
  *step_count = profiling.step_count;
  return profiling.steps;
}
