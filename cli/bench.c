// nnferry bench
#include <math.h>
#include <stdlib.h>

#include "describe.h"
#include "loading.h"
#include "progress.h"
#include "terminal.h"

// Without --repeat, calls go on for about this long.
static const double default_seconds = 1;
enum { FEWEST_CALLS = 5, MOST_CALLS = 100000, MOST_PROFILED_CALLS = 100 };

typedef struct {
  double first_result, min, median; // in milliseconds
  int calls;
} Timing;

static int compare_reals(const void *a, const void *b) {
  double x = *(const double *)a;
  double y = *(const double *)b;
  return (x > y) - (x < y);
}

static double fraction_done(int calls, int repeat, double seconds) {
  if (repeat > 0) return (double)calls / repeat;
  return fmin((double)calls / FEWEST_CALLS, fmax(seconds / default_seconds, (double)calls / MOST_CALLS));
}

static void time_warm_calls(nf_session *session, const nf_data *data, int repeat, Timing *timing) {
  double *times = allocated(calloc(repeat > 0 ? repeat : MOST_CALLS, sizeof *times));
  int calls = 0;
  double start = seconds_now();
  double fraction = 0;
  while (fraction < 1) {
    progress_show("timing", fraction);
    double before = seconds_now();
    run_session(session, data);
    double after = seconds_now();
    times[calls++] = 1000 * (after - before);
    fraction = fraction_done(calls, repeat, after - start);
  }
  progress_end();

  qsort(times, calls, sizeof *times, compare_reals);
  timing->calls = calls;
  timing->min = times[0];
  timing->median = (times[(calls - 1) / 2] + times[calls / 2]) / 2;
  free(times);
}

static void print_timing(const Timing *timing, const char *isa, const nf_tensor *inputs, int input_count) {
  for (int i = 0; i < input_count; i++) {
    nf_port port = port_of_tensor(&inputs[i]);
    print("Input ");
    print_port(&port);
    putchar('\n');
  }
  print_line("Kernels: %s", isa);
  print_line("Load to first result: %.3f ms", timing->first_result);
  print_line("Warm call: min %.3f ms, median %.3f ms, of %d", timing->min, timing->median, timing->calls);
}

static json_object *json_timing(const Timing *timing, const char *isa, const nf_tensor *inputs, int input_count) {
  json_object *ports = json_new_array();
  for (int i = 0; i < input_count; i++) {
    json_append(ports, json_tensor(&inputs[i]));
  }
  json_object *object = json_new_object();
  json_set(object, "inputs", ports);
  json_set(object, "isa", json_text(isa));
  json_set(object, "first_result_ms", json_real(timing->first_result));
  json_set(object, "min_ms", json_real(timing->min));
  json_set(object, "median_ms", json_real(timing->median));
  json_set(object, "calls", json_integer(timing->calls));
  return object;
}

// ---- Profiles

typedef struct {
  const nf_step *at;
  int count;
  double seconds;
} Steps;

static Steps take_profile(nf_session *session, const nf_tensor *inputs, int input_count, int timed_calls) {
  Steps steps = {0};
  nf_error *error = NULL;
  int calls = timed_calls < MOST_PROFILED_CALLS ? timed_calls : MOST_PROFILED_CALLS;
  steps.at = nf_session_profile(session, inputs, input_count, calls, &steps.count, &error);
  exit_on(error);
  for (int i = 0; i < steps.count; i++) steps.seconds += steps.at[i].seconds;
  return steps;
}

static void print_steps(Steps steps) {
  putchar('\n');
  print_line("%9s %6s %8s %5s  %-15s %-19s %-26s %s", "ms", "share", "GFLOP/s", "runs", "operator", "kernel", "result",
             "from");
  for (const nf_step *step = steps.at; step < steps.at + steps.count; step++) {
    print("%9.4f %5.1f%% ", 1000 * step->seconds, 100 * step->seconds / steps.seconds);
    if (step->operations > 0) {
      print("%8.1f", 1e-9 * step->operations / step->seconds);
    } else {
      print("%8s", "");
    }
    print_line(" %5lld  %-15s %-19s %-26s %s", (long long)step->runs, step->op, step->kernel, step->result,
               step->origin);
  }
}

static json_object *json_steps(Steps steps) {
  json_object *list = json_new_array();
  for (const nf_step *step = steps.at; step < steps.at + steps.count; step++) {
    json_object *object = json_new_object();
    json_set(object, "origin", json_text(step->origin));
    json_set(object, "operator", json_text(step->op));
    json_set(object, "kernel", json_text(step->kernel));
    json_set(object, "result", json_text(step->result));
    json_set(object, "runs", json_integer(step->runs));
    json_set(object, "ms", json_real(1000 * step->seconds));
    json_set(object, "operations", json_real(step->operations));
    json_append(list, object);
  }
  return list;
}

void bench(const Command *command) {
  double start = seconds_now();
  nf_model *model = open_model_to_run(command, command->operands.at[0]);
  nf_session *session = open_session(command, model);
  double loading = seconds_now() - start;

  // Making the inputs is not the model's time.
  nf_data *data = load_inputs(command, model);
  free(seed_inputs(data, model).at);

  start = seconds_now();
  run_session(session, data);
  Timing timing = {.first_result = 1000 * (loading + seconds_now() - start)};
  time_warm_calls(session, data, command->repeat, &timing);

  int input_count = 0;
  const nf_tensor *inputs = nf_data_tensors(data, &input_count);
  Steps steps = command->profile ? take_profile(session, inputs, input_count, timing.calls) : (Steps){0};
  if (command->json) {
    json_object *object = json_timing(&timing, nf_session_isa(session), inputs, input_count);
    if (command->profile) json_set(object, "steps", json_steps(steps));
    print_json(object);
  } else {
    print_timing(&timing, nf_session_isa(session), inputs, input_count);
    if (command->profile) print_steps(steps);
  }
  nf_data_free(data);
  nf_session_free(session);
  nf_model_close(model);
}
