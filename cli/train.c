// nnferry train
#include <math.h>

#include "convert.h"
#include "loading.h"
#include "progress.h"
#include "signals.h"
#include "terminal.h"

static void print_means(const char *prefix, double loss, double accuracy) {
  if (!isnan(loss)) printf(", %sloss %.4g", prefix, loss);
  if (!isnan(accuracy)) printf(", %saccuracy %.1f%%", prefix, 100 * accuracy);
}

static bool print_epoch(void *context, const nf_epoch *epoch) {
  progress_end();
  printf("Epoch %d/%d: %.2f s", epoch->number, epoch->count, epoch->seconds);
  print_means("", epoch->loss, epoch->accuracy);
  print_means("validation ", epoch->validation_loss, epoch->validation_accuracy);
  putchar('\n');
  fflush(stdout);
  return true;
}

static bool record_epoch(void *epochs, const nf_epoch *epoch) {
  json_object *object = json_new_object();
  json_set(object, "loss", json_real(epoch->loss));
  json_set(object, "accuracy", json_real(epoch->accuracy));
  json_set(object, "validation_loss", json_real(epoch->validation_loss));
  json_set(object, "validation_accuracy", json_real(epoch->validation_accuracy));
  json_set(object, "seconds", json_real(epoch->seconds));
  json_append(epochs, object);
  return true;
}

void train(const Command *command) {
  const char *path = command->output_path;
  if (!path) exit_with_usage("train needs a place for its result: give it with -o");
  nf_model *model = open_model(command, command->operands.at[0]);
  json_object *epochs = json_new_array();
  nf_train_options options = command->training;
  options.layers = command->trained_layers.at;
  options.layer_count = command->trained_layers.count;
  options.threads = command->session.threads;
  options.format = command->conversion.format;
  options.progress = follow_progress;
  options.on_epoch = command->json ? record_epoch : print_epoch;
  options.progress_context = epochs;

  signals_outlast_pipe();
  nf_error *error = NULL;
  nf_report *report = nf_train(model, path, &options, &error);
  progress_end();
  exit_on(error);

  if (command->json) {
    json_object *object = json_report(path, report);
    json_set(object, "epochs", json_object_get(epochs));
    print_json(object);
  } else {
    print_report(path, report);
  }
  json_object_put(epochs);
  nf_report_free(report);
  nf_model_close(model);
}
