// nnferry convert
#include "convert.h"

#include <math.h>

#include "loading.h"
#include "prediction.h"
#include "progress.h"
#include "signals.h"
#include "terminal.h"

static void print_verdict(const nf_report *report) {
  if (!report->verified) {
    print_line("Not verified: %s", report->reason);
    return;
  }
  if (report->runs == 0) {
    puts("Verified by reading it back");
    return;
  }
  printf("Verified in %d run%s: largest error ", report->runs, plural(report->runs));
  double error = report->largest_error;
  double steps = report->largest_steps;
  if (error > 0 || steps == 0) printf("%.2g of an output's peak%s", error, steps > 0 ? ", and " : "");
  if (steps > 0) printf("%g step%s of a quantised output", steps, steps == 1 ? "" : "s");
  putchar('\n');
}

static void print_losses(const nf_report *report) {
  if (!report->output_loss_count) return;
  print_line("Quantised: %.0f%% of the source's size", 100 * (double)report->bytes / (double)report->source_bytes);
  for (const nf_loss *loss = report->output_losses; loss < report->output_losses + report->output_loss_count; loss++) {
    if (isnan(loss->error)) print_line("  the error of '%s' cannot be measured", loss->name);
    if (!isnan(loss->error)) print_line("  the error of '%s' is %.2g%%", loss->name, 100 * loss->error);
  }
  for (const nf_loss *loss = report->layer_losses; loss < report->layer_losses + report->layer_loss_count; loss++)
    print_line("  %.2g%% is lost in %s", 100 * loss->error, loss->name);
}

static json_object *json_losses(const nf_loss *losses, int count) {
  json_object *object = json_new_object();
  for (int i = 0; i < count; i++) json_set(object, losses[i].name, json_real(losses[i].error));
  return object;
}

void print_report(const char *path, const nf_report *report) {
  char room[NF_SHORT_TEXT];
  print_line("Wrote %s (%s, %s)", path, report->format, nf_spell_amount((double)report->bytes, "B", room));
  print_losses(report);
  print_verdict(report);
  if (report->caveat) print_line("Note: %s", report->caveat);
  for (int i = 0; i < report->renamed_count; i++) {
    print_line("Renamed: '%s' is now '%s'", report->renamed[i].from, report->renamed[i].to);
  }
  for (int i = 0; i < report->change_count; i++) print_line("Changed: %s", report->changes[i]);
  for (int i = 0; i < report->approximation_count; i++) print_line("Approximated: %s", report->approximations[i]);
  print_prediction(report->prediction);
}

json_object *json_report(const char *path, const nf_report *report) {
  json_object *renamed = json_new_object();
  for (int i = 0; i < report->renamed_count; i++) {
    json_set(renamed, report->renamed[i].from, json_text(report->renamed[i].to));
  }
  json_object *object = json_new_object();
  json_set(object, "path", json_text(path));
  json_set(object, "format", json_text(report->format));
  json_set(object, "bytes", json_integer((int64_t)report->bytes));
  json_set(object, "verified", json_flag(report->verified));
  json_set(object, "reason", json_text(report->reason));
  json_set(object, "caveat", json_text(report->caveat));
  json_set(object, "runs", json_integer(report->runs));
  json_set(object, "largest_error", json_real(report->largest_error));
  json_set(object, "largest_steps", json_real(report->largest_steps));
  json_set(object, "renamed", renamed);
  json_set(object, "changes", json_texts(report->changes, report->change_count));
  json_set(object, "approximations", json_texts(report->approximations, report->approximation_count));
  json_set(object, "source_bytes", json_integer((int64_t)report->source_bytes));
  json_set(object, "output_losses", json_losses(report->output_losses, report->output_loss_count));
  json_set(object, "layer_losses", json_losses(report->layer_losses, report->layer_loss_count));
  if (report->prediction) json_set(object, "target", json_result(report->prediction));
  return object;
}

// Once the output is about to appear, it deserves its report, and the exit status that says that it is there.
bool follow_progress(void *context, const char *stage, double fraction) {
  progress_show(stage, fraction);
  if (fraction >= 1) signals_hold();
  return true;
}

nf_convert_options conversion_options(const Command *command, const nf_labels *labels) {
  nf_convert_options options = command->conversion;
  options.labels = labels ? labels->labels : NULL;
  options.label_count = labels ? labels->count : 0;
  options.quantize.float_nodes = command->float_nodes.at;
  options.quantize.float_node_count = command->float_nodes.count;
  if (!command->pictures.count) options.quantize.calibration.scaling = command->picture; // else the model scales them
  return options;
}

void convert_model(const Command *command, const nf_model *model, const char *path) {
  nf_labels *labels = read_labels(command);
  nf_data *data = load_inputs(command, model);
  nf_convert_options options = conversion_options(command, labels);
  options.inputs = nf_data_tensors(data, &options.input_count);
  options.progress = follow_progress;

  nf_error *error = NULL;
  nf_report *report = nf_convert(model, path, &options, &error);
  progress_end();
  exit_on(error);

  if (command->json) {
    print_json(json_report(path, report));
  } else {
    print_report(path, report);
  }
  nf_report_free(report);
  nf_data_free(data);
  nf_result_free(labels);
}

static bool gives_scaling(const Command *command) {
  return command->picture.mean[0] != 0 || command->picture.deviation[0] != 0;
}

void convert(const Command *command) {
  if (gives_scaling(command) && !command->pictures.count && !command->data.count &&
      !command->conversion.quantize.calibration.path)
    exit_with(EXIT_USAGE, "--mean and --std would do nothing; add --picture to move them into the model");
  if (converts_into_folder(command)) {
    convert_into_folder(command);
    return;
  }
  if (command->conversion.skip_verification && command->data.count > 0)
    exit_with(EXIT_USAGE, "--input is for verification, which --no-verify turns off");
  nf_model *model = open_model(command, command->operands.at[0]);
  convert_model(command, model, command->operands.at[1]);
  nf_model_close(model);
}
