// nnferry check
#include "describe.h"
#include "loading.h"
#include "prediction.h"
#include "terminal.h"

static void print_findings(const char *path, const nf_findings *all) {
  for (int i = 0; i < all->count; i++) print_finding(&all->findings[i], "error");
  int warnings = all->count - all->error_count;
  print("%s (%s): ", path, all->format);
  if (all->error_count) print("%d ", all->error_count);
  print_in(all->error_count ? RED : GREEN, all->error_count > 1 ? "errors" : all->error_count ? "error" : "valid");
  if (warnings) print(", %d warning%s", warnings, plural(warnings));
  putchar('\n');
  print_prediction(all->target);
  print_prediction(all->fp16);
}

static bool is_blocked(const nf_prediction *prediction) { return prediction && prediction->blocker_count; }

void check(const Command *command) {
  const char *path = command->operands.at[0];
  nf_check_options options = command->checking;
  options.target = command->conversion.target;
  options.open = open_options(command);
  if (command->data.count && !options.fp16) exit_with(EXIT_USAGE, "--input goes with --fp16");
  nf_model *model = command->data.count ? open_model(command, path) : NULL;
  nf_data *data = model ? load_inputs(command, model) : NULL;
  if (data) options.inputs = nf_data_tensors(data, &options.input_count);

  nf_error *error = NULL;
  nf_findings *findings = nf_check(path, &options, &error);
  exit_on(error);
  if (command->json) {
    print_result(findings);
  } else {
    print_findings(path, findings);
  }
  bool is_fine = !findings->error_count && !is_blocked(findings->target) && !is_blocked(findings->fp16);
  nf_result_free(findings);
  nf_data_free(data);
  nf_model_close(model);
  finish(is_fine ? EXIT_DONE : EXIT_FAILED);
}
