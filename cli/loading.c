#include "loading.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "terminal.h"

nf_model *open_model(const Command *command) {
  nf_open_options options = {.signature = command->signature,
                             .inputs = command->cut_inputs.at,
                             .input_count = command->cut_inputs.count,
                             .outputs = command->cut_outputs.at,
                             .output_count = command->cut_outputs.count,
                             .shapes = command->shapes.at,
                             .shape_count = command->shapes.count};
  nf_error *error = NULL;
  nf_model *model = nf_model_open(command->model_path, &options, &error);
  exit_on(error);
  return model;
}

nf_session *open_session(const Command *command, const nf_model *model) {
  nf_error *error = NULL;
  nf_session *session = nf_session_new(model, &command->session, &error);
  exit_on(error);
  return session;
}

// The '=' that ends NAME in "[NAME=]FILE", or NULL. Names and paths may both have others.
static const char *end_of_name(const char *argument, const nf_model_info *model) {
  const char *end = NULL;
  for (int i = 0; i < model->input_count; i++) {
    size_t size = strlen(model->inputs[i].name);
    bool is_named = strncmp(argument, model->inputs[i].name, size) == 0 && argument[size] == '=';
    if (is_named && (!end || argument + size > end)) end = argument + size;
  }
  return end || access(argument, F_OK) == 0 ? end : strchr(argument, '=');
}

nf_data *load_inputs(const Command *command, const nf_model *model) {
  nf_error *error = NULL;
  nf_data *data = nf_data_new(model, &error);
  for (int i = 0; i < command->data.count && !error; i++) {
    const char *argument = command->data.at[i];
    const char *equals = end_of_name(argument, nf_model_describe(model));
    char *name = equals ? allocated(strndup(argument, (size_t)(equals - argument))) : NULL;
    nf_data_load(data, name, equals ? equals + 1 : argument, &command->picture, &error);
    free(name);
  }
  exit_on(error);
  return data;
}

static bool has_tensor(const nf_data *data, const char *name) {
  int count = 0;
  const nf_tensor *tensors = nf_data_tensors(data, &count);
  for (int i = 0; i < count; i++) {
    if (strcmp(tensors[i].name, name) == 0) return true;
  }
  return false;
}

Words seed_inputs(nf_data *data, const nf_model *model) {
  const nf_model_info *facts = nf_model_describe(model);
  Words seeded = {0};
  for (int i = 0; i < facts->input_count; i++) {
    if (!facts->inputs[i].is_optional && !has_tensor(data, facts->inputs[i].name))
      words_append(&seeded, facts->inputs[i].name);
  }
  nf_error *error = NULL;
  nf_data_fill(data, &error);
  exit_on(error);
  return seeded;
}

const nf_tensor *run_session(nf_session *session, const nf_data *data) {
  int count = 0;
  const nf_tensor *inputs = nf_data_tensors(data, &count);
  nf_error *error = NULL;
  const nf_tensor *outputs = nf_session_run(session, inputs, count, &error);
  exit_on(error);
  return outputs;
}
