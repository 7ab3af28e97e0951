// nnferry dump
#include "describe.h"
#include "loading.h"
#include "terminal.h"

// The library has escaped the text.
static bool write_to_stream(void *stream, const char *data, size_t size) {
  if (fwrite(data, 1, size, stream) != size) finish(EXIT_FAILED);
  return true;
}

void dump(const Command *command) {
  const char *path = command->operands.at[0];
  if (command->weights_path && (command->dumps_graph || command->output_path))
    exit_with(EXIT_USAGE, "--weights saves the weights and nothing else, so it does not go with --ir or --output");
  nf_dump_options options = {command->json, command->dumping.is_whole};
  nf_output output = {command->output_path, write_to_stream, stdout};
  nf_model *model = command->dumps_graph || command->weights_path ? open_model(command, path) : NULL;
  const char *written = command->weights_path ? command->weights_path : command->output_path;
  nf_error *error = NULL;
  if (command->weights_path) {
    nf_save_weights(model, written, &error);
  } else {
    if (model) {
      nf_dump_graph(model, &options, &output, &error);
    } else {
      nf_dump(path, &options, &output, &error);
    }
  }
  exit_on(error);
  if (written) print_written(written, command->json);
  nf_model_close(model);
}
