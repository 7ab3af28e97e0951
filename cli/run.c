// nnferry run
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "describe.h"
#include "loading.h"
#include "progress.h"
#include "summary.h"
#include "terminal.h"

enum { FEW_VALUES = 6 };

typedef struct {
  const nf_model_info *model;
  const nf_tensor *outputs;
  const char *const *labels;
  int label_count;
  Words seeded;
  nf_picture_report picture; // if --output is one
} Results;

static int64_t classes_of(const Results *results, int index) {
  return count_classes(&results->outputs[index], &results->model->outputs[index]);
}

static bool is_labelled(const Results *results, int index) {
  return results->label_count > 0 && classes_of(results, index) == results->label_count;
}

// Classes are ranked in an output that the labels fit, or in a model's only output if that is one row of scores.
static Summary summary_of(const Results *results, int index) {
  const nf_tensor *output = &results->outputs[index];
  const nf_port *port = &results->model->outputs[index];
  Summary summary = summarise(output, port);
  bool is_only_row = results->model->output_count == 1 && classes_of(results, index) == summary.count;
  if (is_only_row || is_labelled(results, index)) rank_classes(&summary, output, port);
  return summary;
}

static const char *label_of(const Results *results, int index, RankedClass ranked) {
  return is_labelled(results, index) ? results->labels[ranked.number] : NULL;
}

static void check_labels_fit(const Results *results, const char *path) {
  for (int i = 0; i < results->model->output_count; i++) {
    if (is_labelled(results, i)) return;
  }
  if (results->model->output_count == 1 && classes_of(results, 0) > 0) {
    exit_with(EXIT_FAILED, "'%s' has %d labels, but the model has %lld classes", path, results->label_count,
              (long long)classes_of(results, 0));
  }
  exit_with(EXIT_FAILED, "'%s' has %d labels, but no output has that many scores", path, results->label_count);
}

// ---- Text

static void print_strings(const nf_string *strings, int64_t count) {
  enum { LONGEST_SHOWN = 80 };
  for (int64_t i = 0; i < count && i < FEW_VALUES; i++) {
    int size = strings[i].size < LONGEST_SHOWN ? (int)strings[i].size : LONGEST_SHOWN;
    print("%s'%.*s'", i ? ", " : " = ", size, size ? strings[i].data : "");
  }
  if (count > FEW_VALUES) printf(", ...");
}

static void print_values(const nf_tensor *output, const nf_port *port, const Summary *summary) {
  if (output->dtype == NF_STRING) {
    print_strings(output->data, summary->count);
  } else if (!has_real_elements(output)) {
    printf(", not shown");
  } else if (summary->count <= FEW_VALUES) {
    for (int64_t i = 0; i < summary->count; i++) printf(i ? ", %.7g" : " = %.7g", output_value(output, port, i));
  } else {
    bool has_finite = summary->not_finite_count < summary->count;
    if (has_finite) printf(", from %.4g to %.4g, mean %.4g", summary->min, summary->max, summary->mean);
    if (summary->not_finite_count > 0) printf(", %lld not finite", (long long)summary->not_finite_count);
  }
  puts(port->scale != 0 ? " (dequantised)" : "");
}

static void print_output(const Results *results, int index) {
  const nf_tensor *output = &results->outputs[index];
  Summary summary = summary_of(results, index);
  nf_port as_run = port_of_tensor(output);
  print_port(&as_run);
  print_values(output, &results->model->outputs[index], &summary);

  if (summary.top_count > 0 && summary.count > classes_of(results, index)) puts("  In the first row:");
  for (int i = 0; i < summary.top_count; i++) {
    const char *label = label_of(results, index, summary.top[i]);
    printf("  %9.4f  ", summary.top[i].score);
    if (label) print("%s ", label);
    print_line(label ? "(class %lld)" : "class %lld", (long long)summary.top[i].number);
  }
}

static void print_results(const Results *results, const Command *command) {
  for (int i = 0; i < results->seeded.count; i++) {
    print("%s'%s'", i ? ", " : "No --input for ", results->seeded.at[i]);
  }
  if (results->seeded.count > 0) puts(": using seeded values");
  for (int i = 0; i < results->model->output_count; i++) print_output(results, i);
  const nf_picture_report *picture = &results->picture;
  if (picture->white > picture->black) {
    print_line("Wrote %s: '%s', with %g as black and %g as white", command->output_path,
               results->outputs[picture->output].name, picture->black, picture->white);
  } else if (command->output_path) {
    print_written(command->output_path, false);
  }
  if (command->vectors_path) print_written(command->vectors_path, false);
}

// ---- JSON

static json_object *json_output(const Results *results, int index) {
  Summary summary = summary_of(results, index);
  json_object *top = json_new_array();
  for (int i = 0; i < summary.top_count; i++) {
    json_object *ranked = json_new_object();
    json_set(ranked, "class", json_integer(summary.top[i].number));
    json_set(ranked, "label", json_text(label_of(results, index, summary.top[i])));
    json_set(ranked, "score", json_real(summary.top[i].score));
    json_append(top, ranked);
  }
  json_object *object = json_tensor(&results->outputs[index]);
  json_set(object, "min", json_real(summary.min));
  json_set(object, "max", json_real(summary.max));
  json_set(object, "mean", json_real(summary.mean));
  json_set(object, "not_finite", json_integer(summary.not_finite_count));
  json_set(object, "top", top);
  return object;
}

static json_object *json_results(const Results *results) {
  json_object *outputs = json_new_array();
  for (int i = 0; i < results->model->output_count; i++) json_append(outputs, json_output(results, i));
  json_object *object = json_new_object();
  json_set(object, "seeded", json_texts(results->seeded.at, results->seeded.count));
  json_set(object, "outputs", outputs);
  return object;
}

// ---- The verb

static const nf_tensor *run_repeatedly(nf_session *session, const nf_data *data, int calls) {
  for (int done = 1; done < calls; done++) {
    run_session(session, data);
    progress_show("running", (double)done / calls);
  }
  const nf_tensor *outputs = run_session(session, data);
  progress_end();
  return outputs;
}

static void save(const Command *command, const nf_model *model, const nf_data *data, Results *results) {
  const char *path = command->output_path;
  if (!path && !command->vectors_path) return;
  nf_error *error = NULL;
  int input_count = 0;
  const nf_tensor *inputs = nf_data_tensors(data, &input_count);
  if (command->vectors_path)
    nf_save_vectors(command->vectors_path, model, inputs, input_count, results->outputs, &error);
  if (path && !error && has_extension(path, ".png")) {
    nf_save_picture(path, model, results->outputs, &results->picture, &error);
  } else if (path && !error) {
    nf_save_npz(path, results->outputs, results->model->output_count, &error);
  }
  exit_on(error);
}

// A slip must cost neither the model nor a file that is then not what its name says.
static void check_output_name(const char *path, const char *model_path) {
  const char *dot = strrchr(path, '.');
  bool has_other_extension = dot && !strchr(dot, '/') && !has_extension(path, ".npz") && !has_extension(path, ".png");
  if (has_other_extension) exit_with(EXIT_USAGE, "the name '%s' must end with .npz or .png", path);
  struct stat output;
  struct stat model;
  if (stat(path, &output) == 0 && stat(model_path, &model) == 0 && output.st_ino == model.st_ino &&
      output.st_dev == model.st_dev)
    exit_with(EXIT_USAGE, "'%s' is the model's own file, so it is not written over", path);
}

void run(const Command *command) {
  if (command->output_path) check_output_name(command->output_path, command->operands.at[0]);
  nf_model *model = open_model_to_run(command, command->operands.at[0]);
  nf_session *session = open_session(command, model);
  const nf_model_info *facts = nf_model_describe(model);
  nf_labels *labels = read_labels(command);
  nf_data *data = load_inputs(command, model);
  Results results = {.model = facts,
                     .labels = labels ? labels->labels : facts->labels,
                     .label_count = labels ? labels->count : facts->label_count,
                     .seeded = seed_inputs(data, model)};

  results.outputs = run_repeatedly(session, data, command->repeat);
  if (labels) check_labels_fit(&results, command->labels_path);
  save(command, model, data, &results);
  if (command->json) {
    print_json(json_results(&results));
  } else {
    print_results(&results, command);
  }
  free(results.seeded.at);
  nf_result_free(labels);
  nf_data_free(data);
  nf_session_free(session);
  nf_model_close(model);
}
