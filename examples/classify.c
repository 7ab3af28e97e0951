// Prints the class that a model gives a picture: classify MODEL PICTURE
#include <nnferry.h>
#include <stdio.h>

static int best_class(const nf_tensor *scores) {
  int best = 0;
  for (int i = 1; i < scores->shape[scores->rank - 1]; i++) {
    if (nf_tensor_element(scores, i) > nf_tensor_element(scores, best)) best = i;
  }
  return best;
}

int main(int count, char **arguments) {
  if (count != 3) return fputs("usage: classify MODEL PICTURE\n", stderr), 2;
  nf_error *error = NULL;
  nf_model *model = nf_model_open(arguments[1], NULL, &error);
  nf_session *session = model ? nf_session_new(model, NULL, &error) : NULL;
  nf_data *data = session ? nf_data_new(model, &error) : NULL;

  if (data && nf_data_load(data, NULL, arguments[2], NULL, &error)) {
    int input_count = 0;
    const nf_tensor *inputs = nf_data_tensors(data, &input_count);
    const nf_tensor *outputs = nf_session_run(session, inputs, input_count, &error);
    if (outputs) printf("class %d\n", best_class(&outputs[0]));
  }

  int status = error != NULL;
  if (error) fprintf(stderr, "%s\n", nf_error_message(error));
  nf_error_free(error);
  nf_data_free(data);
  nf_session_free(session);
  nf_model_close(model);
  return status;
}
