// nnferry bench
#include <math.h>
#include <stdlib.h>

#include "describe.h"
#include "loading.h"
#include "progress.h"
#include "terminal.h"

// Without --repeat, calls go on for about this long.
static const double default_seconds = 1;
enum { FEWEST_CALLS = 5, MOST_CALLS = 100000 };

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
  json_object *ports = json_object_new_array();
  for (int i = 0; i < input_count; i++) {
    nf_port port = port_of_tensor(&inputs[i]);
    json_object_array_add(ports, json_port(&port));
  }
  json_object *object = json_object_new_object();
  json_object_object_add(object, "inputs", ports);
  json_object_object_add(object, "isa", json_text(isa));
  json_object_object_add(object, "first_result_ms", json_real(timing->first_result));
  json_object_object_add(object, "min_ms", json_real(timing->min));
  json_object_object_add(object, "median_ms", json_real(timing->median));
  json_object_object_add(object, "calls", json_object_new_int(timing->calls));
  return object;
}

void bench(const Command *command) {
  double start = seconds_now();
  nf_model *model = open_model(command);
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
  if (command->json) {
    print_json(json_timing(&timing, nf_session_isa(session), inputs, input_count));
  } else {
    print_timing(&timing, nf_session_isa(session), inputs, input_count);
  }
  nf_data_free(data);
  nf_session_free(session);
  nf_model_close(model);
}
