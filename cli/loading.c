#include "loading.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "terminal.h"

nf_open_options open_options(const Command *command) {
  return (nf_open_options){.signature = command->signature,
                           .inputs = command->cut_inputs.at,
                           .input_count = command->cut_inputs.count,
                           .outputs = command->cut_outputs.at,
                           .output_count = command->cut_outputs.count,
                           .shapes = command->shapes.at,
                           .shape_count = command->shapes.count,
                           .pictures = command->pictures.at,
                           .picture_count = command->pictures.count,
                           .operator_list = command->operator_list,
                           .gives_intermediates = command->gives_intermediates,
                           .model_flags = command->model_flags};
}

static nf_model *open_with(const char *path, nf_open_options options) {
  nf_error *error = NULL;
  nf_model *model = nf_model_open(path, &options, &error);
  exit_on(error);
  return model;
}

nf_model *open_model(const Command *command, const char *path) { return open_with(path, open_options(command)); }

nf_model *open_model_to_run(const Command *command, const char *path) {
  nf_open_options options = open_options(command);
  options.skips_other_signatures = true;
  return open_with(path, options);
}

nf_labels *read_labels(const Command *command) {
  nf_error *error = NULL;
  nf_labels *labels = command->labels_path ? nf_read_labels(command->labels_path, &error) : NULL;
  exit_on(error);
  return labels;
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
    nf_data_load(data, name, equals ? equals + 1 : argument, command->pictures.count ? NULL : &command->picture,
                 &error);
    free(name);
  }
  exit_on(error);
  return data;
}

Words seed_inputs(nf_data *data, const nf_model *model) {
  const nf_model_info *facts = nf_model_describe(model);
  Words seeded = {0};
  int count = 0;
  const nf_tensor *given = nf_data_tensors(data, &count); // in the order of the inputs
  for (int i = 0, next = 0; i < facts->input_count; i++) {
    bool is_given = next < count && strcmp(given[next].name, facts->inputs[i].name) == 0;
    next += is_given;
    if (!is_given && !facts->inputs[i].is_optional) words_append(&seeded, facts->inputs[i].name);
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

char *final_name(const char *path) {
  char *copy = new_text("%s", path);
  char *name = new_text("%s", basename(copy));
  free(copy);
  return name;
}

bool has_extension(const char *path, const char *extension) {
  size_t size = strlen(path);
  return size >= strlen(extension) && strcasecmp(path + size - strlen(extension), extension) == 0;
}
