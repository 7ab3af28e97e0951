// The public API's contracts, on the example model. The sanitizers check that no path leaks.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nnferry.h"

#define MODEL "examples/digits.onnx"
#define PICTURE "examples/digit.png"

enum { SIDE = 28, CLASSES = 10, PICTURED_DIGIT = 7, PATH_SIZE = 64 };

typedef struct {
  nf_model *model;
  nf_session *session;
  nf_data *data;
  char folder[PATH_SIZE];
  char path[2 * PATH_SIZE]; // in the folder
} Fixture;

static int set_up(void **state) {
  Fixture *fixture = *state = calloc(1, sizeof *fixture);
  fixture->model = nf_model_open(MODEL, NULL, NULL);
  assert_non_null(fixture->model);
  fixture->session = nf_session_new(fixture->model, NULL, NULL);
  fixture->data = nf_data_new(fixture->model, NULL);
  assert_true(fixture->session && fixture->data);
  assert_non_null(mkdtemp(strcpy(fixture->folder, "/tmp/nnferry-test-XXXXXX")));
  snprintf(fixture->path, sizeof fixture->path, "%s/file", fixture->folder);
  return 0;
}

// Fails if any other file was left in the folder.
static int tear_down(void **state) {
  Fixture *fixture = *state;
  unlink(fixture->path);
  int status = rmdir(fixture->folder);
  nf_data_free(fixture->data);
  nf_session_free(fixture->session);
  nf_model_close(fixture->model);
  free(fixture);
  return status;
}

// Frees the error.
static void assert_error(nf_error **error, nf_status status, const char *cause) {
  assert_non_null(*error);
  if (!strstr(nf_error_message(*error), cause)) fail_msg("no \"%s\" in \"%s\"", cause, nf_error_message(*error));
  assert_int_equal(nf_error_status(*error), status);
  nf_error_free(*error);
  *error = NULL;
}

static int best_class(const nf_tensor *scores) {
  int best = 0;
  for (int i = 1; i < CLASSES; i++) {
    if (nf_tensor_element(scores, i) > nf_tensor_element(scores, best)) best = i;
  }
  return best;
}

// Returns -1 if anything fails. It makes no assertions, so any thread may call it.
static int classify_picture(const nf_model *model) {
  nf_session *session = nf_session_new(model, &(nf_session_options){.threads = 2}, NULL);
  nf_data *data = nf_data_new(model, NULL);
  const nf_tensor *scores = NULL;
  if (session && data && nf_data_load(data, NULL, PICTURE, NULL, NULL)) {
    int count = 0;
    const nf_tensor *inputs = nf_data_tensors(data, &count);
    scores = nf_session_run(session, inputs, count, NULL);
  }
  int digit = scores ? best_class(scores) : -1;
  nf_data_free(data);
  nf_session_free(session);
  return digit;
}

static void types_and_elements(void **state) {
  assert_string_equal(nf_dtype_name(NF_BFLOAT16), "bfloat16");
  assert_null(nf_dtype_name((nf_dtype)(NF_TENSOR + 1)));
  assert_int_equal(nf_dtype_size(NF_UINT16), 2);
  const uint16_t halves[] = {0x3C00, 0xC100};
  assert_true(nf_tensor_element(&(nf_tensor){.dtype = NF_FLOAT16, .rank = 1, .shape = {2}, .data = halves}, 1) == -2.5);
}

static void freeing_nothing_is_allowed(void **state) {
  nf_model *model = nf_model_open("examples/absent.onnx", NULL, NULL);
  assert_null(model);
  nf_model_close(model);
  nf_session_free(NULL);
  nf_data_free(NULL);
  nf_report_free(NULL);
  nf_error_free(NULL);
}

static void opening_fails_with_a_cause(void **state) {
  nf_error *error = NULL;
  assert_null(nf_model_open("examples/absent.onnx", NULL, &error));
  assert_error(&error, NF_ERROR_MODEL, "absent.onnx");
  nf_shape shape = {.name = "stray", .rank = 1, .sizes = {1}};
  assert_null(nf_model_open(MODEL, &(nf_open_options){.shapes = &shape, .shape_count = 1}, &error));
  assert_error(&error, NF_ERROR_MODEL, "'stray'");
}

static void model_describes_itself(void **state) {
  const Fixture *fixture = *state;
  const nf_model_info *info = nf_model_describe(fixture->model);
  assert_string_equal(info->format, "onnx");
  assert_int_equal(info->input_count, 1);
  assert_int_equal(info->state_count + info->unsupported_count, 0);
  assert_string_equal(info->inputs[0].name, "image");
  assert_int_equal(info->inputs[0].dtype, NF_FLOAT32);
  assert_int_equal(info->inputs[0].rank, 4);
  const int64_t shape[] = {-1, 1, SIDE, SIDE};
  assert_memory_equal(info->inputs[0].shape, shape, sizeof shape);
  assert_string_equal(info->inputs[0].dim_names[0], "batch");
}

static void *classify_on_thread(void *model) { return classify_picture(model) == PICTURED_DIGIT ? model : NULL; }

static void threads_share_a_model(void **state) {
  enum { THREADS = 4 };
  const Fixture *fixture = *state;
  pthread_t threads[THREADS];
  void *results[THREADS];
  for (int i = 0; i < THREADS; i++) {
    assert_int_equal(pthread_create(&threads[i], NULL, classify_on_thread, fixture->model), 0);
  }
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], &results[i]);
  for (int i = 0; i < THREADS; i++) assert_non_null(results[i]);
}

static void session_survives_bad_inputs(void **state) {
  const Fixture *fixture = *state;
  static const float blank[3 * SIDE * SIDE];
  const nf_tensor bad_inputs[] = {
      {"stray", NF_FLOAT32, 4, {1, 1, SIDE, SIDE}, blank}, {NULL, NF_INT32, 4, {1, 1, SIDE, SIDE}, blank},
      {NULL, (nf_dtype)99, 4, {1, 1, SIDE, SIDE}, blank},  {NULL, NF_FLOAT32, 4, {1, 3, SIDE, SIDE}, blank},
      {NULL, NF_FLOAT32, 4, {-1, 1, SIDE, SIDE}, blank},   {NULL, NF_FLOAT32, 99, {1, 1, SIDE, SIDE}, blank},
      {NULL, NF_FLOAT32, 4, {1, 1, SIDE, SIDE}, NULL},
  };
  for (size_t i = 0; i < sizeof bad_inputs / sizeof *bad_inputs; i++) {
    assert_null(nf_session_run(fixture->session, &bad_inputs[i], 1, NULL));
  }
  assert_null(nf_session_run(fixture->session, NULL, 0, NULL));

  const nf_tensor *scores =
      nf_session_run(fixture->session, &(nf_tensor){NULL, NF_FLOAT32, 4, {3, 1, SIDE, SIDE}, blank}, 1, NULL);
  assert_non_null(scores);
  assert_string_equal(scores->name, "probabilities");
  assert_int_equal(scores->shape[0], 3);
  double total = 0;
  for (int i = 0; i < 3 * CLASSES; i++) total += nf_tensor_element(scores, i);
  assert_true(fabs(total - 3) < 1e-5);
}

static void saved_tensors_load_again(void **state) {
  const Fixture *fixture = *state;
  assert_true(nf_data_fill(fixture->data, NULL));
  int count = 0;
  const nf_tensor *seeded = nf_data_tensors(fixture->data, &count);
  assert_int_equal(count, 1);
  assert_true(nf_save_npz(fixture->path, (nf_tensor[]){*seeded, *seeded}, 2, NULL));

  nf_data *again = nf_data_new(fixture->model, NULL);
  assert_true(nf_data_load(again, NULL, fixture->path, NULL, NULL));
  assert_true(nf_data_fill(again, NULL));
  const nf_tensor *loaded = nf_data_tensors(again, &count);
  assert_memory_equal(loaded->shape, seeded->shape, 4 * sizeof *seeded->shape);
  assert_memory_equal(loaded->data, seeded->data, seeded->shape[0] * SIDE * SIDE * sizeof(float));
  nf_data_free(again);
}

static void failed_load_adds_nothing(void **state) {
  const Fixture *fixture = *state;
  static const float blank[SIDE * SIDE];
  const nf_tensor arrays[] = {{"image", NF_FLOAT32, 4, {1, 1, SIDE, SIDE}, blank}, {NULL, NF_FLOAT32, 0, {0}, blank}};
  assert_true(nf_save_npz(fixture->path, arrays, 2, NULL));
  nf_error *error = NULL;
  assert_false(nf_data_load(fixture->data, NULL, fixture->path, NULL, &error));
  assert_error(&error, NF_ERROR_MODEL, "'arr_1'");
  assert_false(nf_data_load(fixture->data, NULL, PICTURE, &(nf_picture_options){.mean = {NAN}}, &error));
  assert_error(&error, NF_ERROR_USAGE, "finite");

  int count = -1;
  nf_data_tensors(fixture->data, &count);
  assert_int_equal(count, 0);
  assert_true(nf_data_load(fixture->data, "image", PICTURE, NULL, NULL));
}

static void failed_save_writes_nothing(void **state) {
  const Fixture *fixture = *state;
  const int8_t values[] = {1, 2};
  const nf_tensor namesakes[] = {{"x", NF_INT8, 0, {0}, &values[0]}, {"x", NF_INT8, 0, {0}, &values[1]}};
  nf_error *error = NULL;
  assert_false(nf_save_npz(fixture->path, namesakes, 2, &error));
  assert_error(&error, NF_ERROR_USAGE, "'x'");
  assert_false(nf_save_npz(fixture->path, NULL, 0, &error));
  assert_error(&error, NF_ERROR_USAGE, "no tensors");
  assert_int_not_equal(access(fixture->path, F_OK), 0);
}

// Each conversion after the first replaces its own source.
static void conversions_keep_the_answer(void **state) {
  const Fixture *fixture = *state;
  const char *const formats[] = {"tflite", "onnx"};
  nf_model *model = nf_model_open(MODEL, NULL, NULL);
  for (int i = 0; i < 2; i++) {
    nf_report *report = nf_convert(model, fixture->path, &(nf_convert_options){.format = formats[i]}, NULL);
    nf_model_close(model);
    assert_non_null(report);
    assert_true(report->verified);
    assert_null(report->reason);
    assert_string_equal(report->format, formats[i]);
    nf_report_free(report);

    model = nf_model_open(fixture->path, NULL, NULL);
    assert_non_null(model);
    assert_string_equal(nf_model_describe(model)->format, formats[i]);
    assert_int_equal(classify_picture(model), PICTURED_DIGIT);
  }
  nf_model_close(model);
}

static bool count_down(void *remaining, const char *stage, double fraction) { return (*(int *)remaining)-- > 0; }

static void conversion_cancels_at_any_point(void **state) {
  const Fixture *fixture = *state;
  int remaining = 0;
  nf_convert_options options = {.format = "tflite", .progress = count_down, .progress_context = &remaining};
  int cancellations = 0;
  nf_error *error = NULL;
  nf_report *report = NULL;
  while (!(report = nf_convert(fixture->model, fixture->path, &options, &error))) {
    assert_error(&error, NF_ERROR_CANCELLED, "cancel");
    assert_int_not_equal(access(fixture->path, F_OK), 0);
    remaining = ++cancellations;
  }
  assert_true(cancellations > 1);
  nf_report_free(report);
}

static void a_model_opens_from_memory(void **state) {
  const nf_model_info *info = nf_model_describe(((const Fixture *)*state)->model);
  nf_model *copy = nf_model_open_memory(info->files, info->file_count, NULL, NULL);
  assert_non_null(copy);
  assert_int_equal(classify_picture(copy), PICTURED_DIGIT);
  nf_model_close(copy);
  nf_error *error = NULL;
  assert_null(nf_model_open_memory(&(nf_file){0}, 1, NULL, &error));
  assert_error(&error, NF_ERROR_MODEL, "empty");
}

static void outputs_go_into_the_callers_buffers(void **state) {
  const Fixture *fixture = *state;
  assert_true(nf_data_load(fixture->data, NULL, PICTURE, NULL, NULL));
  int count = 0;
  const nf_tensor *inputs = nf_data_tensors(fixture->data, &count);
  float scores[CLASSES];
  nf_error *error = NULL;
  assert_null(nf_session_run_into(fixture->session, inputs, count, &(nf_buffer){scores, sizeof scores - 1}, &error));
  assert_error(&error, NF_ERROR_USAGE, "'probabilities' takes 40 bytes");
  const nf_tensor *outputs =
      nf_session_run_into(fixture->session, inputs, count, &(nf_buffer){scores, sizeof scores}, NULL);
  assert_ptr_equal(outputs[0].data, scores);
  assert_int_equal(best_class(outputs), PICTURED_DIGIT);
}

#define WITH_MODEL(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(types_and_elements),
      cmocka_unit_test(freeing_nothing_is_allowed),
      cmocka_unit_test(opening_fails_with_a_cause),
      WITH_MODEL(model_describes_itself),
      WITH_MODEL(a_model_opens_from_memory),
      WITH_MODEL(outputs_go_into_the_callers_buffers),
      WITH_MODEL(threads_share_a_model),
      WITH_MODEL(session_survives_bad_inputs),
      WITH_MODEL(saved_tensors_load_again),
      WITH_MODEL(failed_load_adds_nothing),
      WITH_MODEL(failed_save_writes_nothing),
      WITH_MODEL(conversions_keep_the_answer),
      WITH_MODEL(conversion_cancels_at_any_point),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
