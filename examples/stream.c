// Feeds sound to a stateful model, frame by frame, and prints a score for each: stream MODEL < samples.f32
// The model takes float32 frames of a fixed size. The session carries its state from one call to the next.
#include <nnferry.h>
#include <stdio.h>
#include <stdlib.h>

static void stream(nf_session *session, const nf_port *port, nf_error **error) {
  nf_tensor frame = {port->name, NF_FLOAT32, port->rank};
  size_t size = 1;
  for (int axis = 0; axis < port->rank; axis++) {
    frame.shape[axis] = port->shape[axis] < 0 ? 1 : port->shape[axis];
    size *= (size_t)frame.shape[axis];
  }
  float *samples = calloc(size, sizeof *samples);
  frame.data = samples;
  while (samples && fread(samples, sizeof *samples, size, stdin) == size) {
    const nf_tensor *outputs = nf_session_run(session, &frame, 1, error);
    if (!outputs) break;
    printf("%.6f\n", nf_tensor_element(&outputs[0], 0));
  }
  free(samples);
}

int main(int count, char **arguments) {
  if (count != 2) return fputs("usage: stream MODEL < SAMPLES\n", stderr), 2;
  nf_error *error = NULL;
  nf_model *model = nf_model_open(arguments[1], NULL, &error);
  nf_session *session = model ? nf_session_new(model, &(nf_session_options){.threads = 1}, &error) : NULL;
  if (session && nf_model_describe(model)->input_count) stream(session, nf_model_describe(model)->inputs, &error);

  int status = error != NULL;
  if (error) fprintf(stderr, "%s\n", nf_error_message(error));
  nf_error_free(error);
  nf_session_free(session);
  nf_model_close(model);
  return status;
}
