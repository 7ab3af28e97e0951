// nnferry view
#include <stdlib.h>
#include <string.h>

#include "describe.h"
#include "loading.h"
#include "terminal.h"

void view(const Command *command) {
  const char *model_path = command->operands.at[0];
  char *name = final_name(model_path);
  char *path = command->output_path ? new_text("%s", command->output_path) : new_text("%s.html", name);
  nf_view_options options = command->viewing;
  options.target = command->conversion.target;
  options.as_svg = has_extension(path, ".svg");
  options.as_dot = has_extension(path, ".dot");
  if (!options.as_svg && !options.as_dot && !has_extension(path, ".html") && !has_extension(path, ".htm"))
    exit_with(EXIT_USAGE, "the name '%s' must end with .html, .svg or .dot", path);

  nf_model *model = open_model(command, model_path);
  nf_model *against = command->against_path ? open_model(command, command->against_path) : NULL;
  nf_data *data = load_inputs(command, model);
  options.against = against;
  options.inputs = nf_data_tensors(data, &options.input_count);
  nf_error *error = NULL;
  nf_view(model, &options, &(nf_output){path}, &error);
  exit_on(error);
  print_written(path, command->json);
  nf_data_free(data);
  nf_model_close(against);
  nf_model_close(model);
  free(path);
  free(name);
}
