// Converts a model to the format of the output's extension, and says what verification found: convert IN OUT
#include <nnferry.h>
#include <stdio.h>

static bool show_progress(void *context, const char *stage, double fraction) {
  fprintf(stderr, "%3.0f%% %s\n", 100 * fraction, stage);
  return true; // false would cancel
}

int main(int count, char **arguments) {
  if (count != 3) return fputs("usage: convert IN OUT\n", stderr), 2;
  nf_error *error = NULL;
  nf_model *model = nf_model_open(arguments[1], NULL, &error);
  nf_convert_options options = {.progress = show_progress};
  nf_report *report = model ? nf_convert(model, arguments[2], &options, &error) : NULL;
  if (report) puts(report->verified ? "verified" : report->reason);
  for (int i = 0; report && i < report->change_count; i++) puts(report->changes[i]);

  int status = error != NULL;
  if (error) fprintf(stderr, "%s\n", nf_error_message(error));
  nf_error_free(error);
  nf_report_free(report);
  nf_model_close(model);
  return status;
}
