// nnferry toco: the command lines of toco and of TensorFlow 1's tflite_convert, turned into one of convert.
#include "toco.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "convert.h"
#include "loading.h"
#include "signals.h"
#include "terminal.h"

// ---- The command line

typedef struct {
  const char *name;
  size_t field;
  bool is_switch;
  const char *refusal; // why it cannot be honoured
} Flag;

#define ALIAS(name, field)                                                                                             \
  { #name, offsetof(TocoFlags, field) }
#define VALUE(name) ALIAS(name, name)
#define SWITCH(name)                                                                                                   \
  { #name, offsetof(TocoFlags, name), true }

// clang-format off
static const Flag known_flags[] = {
    VALUE(input_file), VALUE(graph_def_file), VALUE(saved_model_dir), ALIAS(savedmodel_directory, saved_model_dir),
    ALIAS(saved_model_tag_set, tag_set), ALIAS(savedmodel_tagset, tag_set), ALIAS(saved_model_signature_key, signature),
    VALUE(input_format), VALUE(output_file), VALUE(output_format),
    ALIAS(dump_graphviz, graphviz_folder), ALIAS(dump_graphviz_dir, graphviz_folder),
    VALUE(input_arrays), ALIAS(input_array, input_arrays), VALUE(output_arrays), ALIAS(output_array, output_arrays),
    VALUE(input_shapes), ALIAS(input_shape, input_shapes),
    VALUE(input_data_types), ALIAS(input_data_type, input_data_types),
    VALUE(mean_values), ALIAS(mean_value, mean_values),
    VALUE(std_values), ALIAS(std_value, std_values), ALIAS(std_dev_values, std_values),
    VALUE(rnn_states), VALUE(model_checks), VALUE(model_flags_file), ALIAS(arrays_extra_info_file, extra_info_file),
    SWITCH(variable_batch), SWITCH(allow_nonexistent_arrays), SWITCH(allow_nonascii_arrays),
    SWITCH(change_concat_input_ranges),
    VALUE(inference_type), VALUE(inference_input_type), ALIAS(input_type, inference_input_type),
    ALIAS(input_types, inference_input_type), VALUE(default_ranges_min), VALUE(default_ranges_max),
    SWITCH(drop_fake_quant), SWITCH(post_training_quantize), SWITCH(quantize_to_float16),
    {"quantize_weights", offsetof(TocoFlags, post_training_quantize), true},
    VALUE(target_ops), SWITCH(allow_custom_ops), SWITCH(reorder_across_fake_quant), SWITCH(drop_control_dependency),
    {"keras_model_file", .refusal = "nnferry does not read Keras files; export the model as a SavedModel"},
    {"dump_graphviz_video", .refusal = "nnferry has no picture for each step; --dump_graphviz gives the first and the last"},
};
// clang-format on

static const Flag *find_flag(const char *name) {
  const char *names[COUNT_OF(known_flags)];
  for (int i = 0; i < COUNT_OF(known_flags); i++) {
    const Flag *flag = &known_flags[i];
    names[i] = flag->name;
    if (strcmp(flag->name, name) != 0) continue;
    if (flag->refusal) exit_with(EXIT_USAGE, "--%s cannot be honoured: %s", name, flag->refusal);
    return flag;
  }
  const char *nearest = nf_nearest_name(name, names, COUNT_OF(names));
  if (nearest)
    exit_with(EXIT_USAGE, "'--%s' is not a flag that nnferry toco honours; did you mean '--%s'?", name, nearest);
  exit_with(EXIT_USAGE, "'--%s' is not a flag that nnferry toco honours", name);
}

static char *truth_value(const char *name, const char *text) {
  if (!text || strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0) return "true";
  if (strcasecmp(text, "false") == 0 || strcmp(text, "0") == 0) return "false";
  exit_with(EXIT_USAGE, "--%s needs true or false, not '%s'", name, text);
}

// A value follows "=", or is the next word.
static TocoFlags parse_flags(Words words) {
  TocoFlags flags = {0};
  for (int i = 0; i < words.count; i++) {
    char *value = (char *)words.at[i];
    if (strncmp(value, "--", 2) != 0) exit_with(EXIT_USAGE, "'%s' is not a flag; they look like --name=value", value);
    const Flag *flag = find_flag(strsep(&value, "=") + 2);
    if (!value && i + 1 < words.count && strncmp(words.at[i + 1], "--", 2) != 0) value = (char *)words.at[++i];
    if (!value && !flag->is_switch) exit_with(EXIT_USAGE, "--%s needs a value", flag->name);
    char **field = (char **)((char *)&flags + flag->field);
    if (flag->is_switch) value = truth_value(flag->name, value);
    if (*field && strcmp(*field, value) != 0)
      exit_with(EXIT_USAGE, "--%s is given twice, under this name or another", flag->name);
    *field = value;
  }
  return flags;
}

// The position of the text among the choices, in any case; the first if the flag is not given.
static int choice(const char *flag, const char *text, const char *const *choices) {
  for (int i = 0; choices[i]; i++) {
    if (!text || strcasecmp(text, choices[i]) == 0) return i;
  }
  char *list = new_text("%s", choices[0]);
  for (int i = 1; choices[i]; i++) list = new_text("%s%s%s", list, choices[i + 1] ? ", " : " or ", choices[i]);
  exit_with(EXIT_USAGE, "--%s needs %s, not '%s'", flag, list, text);
}

#define CHOICE(flags, name, ...) choice(#name, (flags)->name, (const char *const[]){__VA_ARGS__, NULL})

// ---- What the flags ask for

static const char *source_path(const TocoFlags *flags) {
  if (!!flags->input_file + !!flags->graph_def_file + !!flags->saved_model_dir != 1)
    exit_with(EXIT_USAGE, "one of --input_file, --graph_def_file and --saved_model_dir is needed");
  if (flags->tag_set && strcmp(flags->tag_set, "serve") != 0)
    exit_with(EXIT_USAGE, "the tag set '%s' cannot be honoured: nnferry reads the graph for 'serve'", flags->tag_set);
  return flags->input_file ? flags->input_file : flags->graph_def_file ? flags->graph_def_file : flags->saved_model_dir;
}

static void check_input_format(const TocoFlags *flags, const nf_model *model) {
  const char *wanted = CHOICE(flags, input_format, "TENSORFLOW_GRAPHDEF", "TFLITE") ? "tflite" : "graphdef";
  const char *format = nf_model_describe(model)->format;
  if (flags->input_format && !flags->saved_model_dir && strncmp(format, wanted, strlen(wanted)) != 0)
    exit_with(EXIT_FAILED, "--input_format is %s, but the file is in the format %s", flags->input_format, format);
}

// Builtins are all that is ever written, so they must be allowed.
static void check_target_ops(TocoFlags flags) {
  bool has_builtins = !flags.target_ops;
  for (char *rest = flags.target_ops; rest;) {
    flags.target_ops = strsep(&rest, ",");
    has_builtins |= CHOICE(&flags, target_ops, "TFLITE_BUILTINS", "SELECT_TF_OPS") == 0;
  }
  if (!has_builtins) exit_with(EXIT_USAGE, "--target_ops cannot be honoured without TFLITE_BUILTINS");
}

#define INFERENCE_TYPES "FLOAT", "QUANTIZED_UINT8", "QUANTIZED_INT16", "QUANTIZED_INT8", "INT8"
static const nf_dtype inference_types[] = {NF_FLOAT32, NF_UINT8, NF_INT16, NF_INT8, NF_INT8};

static nf_range default_range(const TocoFlags *flags) {
  if (!flags->default_ranges_min && !flags->default_ranges_max) return (nf_range){0};
  if (!flags->default_ranges_min || !flags->default_ranges_max)
    exit_with(EXIT_USAGE, "--default_ranges_min and --default_ranges_max go together");
  nf_range range = {NULL, (float)toco_number("default_ranges_min", flags->default_ranges_min),
                    (float)toco_number("default_ranges_max", flags->default_ranges_max)};
  if (range.low >= range.high) exit_with(EXIT_USAGE, "--default_ranges_min must be below --default_ranges_max");
  return range;
}

static nf_quantize_options quantize_options(const TocoFlags *flags) {
  nf_dtype type = inference_types[CHOICE(flags, inference_type, INFERENCE_TYPES)];
  nf_dtype input_type =
      flags->inference_input_type ? inference_types[CHOICE(flags, inference_input_type, INFERENCE_TYPES)] : type;
  nf_quantize_options options = {.default_range = default_range(flags),
                                 .drops_fake_quant = is_on(flags->drop_fake_quant)};
  if (input_type != NF_FLOAT32) options.input_type = input_type;
  if (type != NF_FLOAT32) {
    options.mode = nf_dtype_name(type);
    options.output_type = type;
  }
  bool shrinks_weights = is_on(flags->post_training_quantize);
  if (shrinks_weights && options.mode)
    exit_with(EXIT_USAGE, "--post_training_quantize goes with --inference_type=FLOAT");
  if (is_on(flags->quantize_to_float16) && !shrinks_weights)
    exit_with(EXIT_USAGE, "--quantize_to_float16 goes with --post_training_quantize");
  if (shrinks_weights) options.mode = is_on(flags->quantize_to_float16) ? "fp16" : "dynamic";
  return options;
}

// ---- The job

static void draw(const nf_model *model, const char *folder, const char *name) {
  char *path = folder ? new_text("%s/%s", folder, name) : new_text("%s", name);
  nf_error *error = NULL;
  nf_view(model, &(nf_view_options){.as_dot = true}, &(nf_output){path}, &error);
  exit_on(error);
  print_line("Wrote %s", path);
  free(path);
}

// The graph is that of the TFLite file, which exists only until it is open again.
static nf_model *converted_in_passing(const nf_model *model, const char *beside, const nf_convert_options *options) {
  char *path = new_text("%s.XXXXXX", beside);
  signals_hold();
  int file = mkstemp(path);
  if (file < 0) exit_with(EXIT_FAILED, "cannot write beside '%s': %s", beside, strerror(errno));
  close(file);
  nf_error *error = NULL;
  nf_report_free(nf_convert(model, path, options, &error));
  nf_model *converted = error ? NULL : nf_model_open(path, NULL, &error);
  unlink(path);
  free(path);
  signals_release();
  exit_on(error);
  return converted;
}

void toco(const Command *command) {
  enum { TFLITE, GRAPHDEF, GRAPHVIZ };
  TocoFlags flags = parse_flags(command->operands);
  const char *source = source_path(&flags);
  if (!flags.output_file) exit_with(EXIT_USAGE, "--output_file is needed");
  int output_format = CHOICE(&flags, output_format, "TFLITE", "TENSORFLOW_GRAPHDEF", "GRAPHVIZ_DOT");
  check_target_ops(flags);
  if (!flags.input_file && !flags.change_concat_input_ranges)
    flags.change_concat_input_ranges = "false"; // the default of tflite_convert

  char *text = spell_model_flags(&flags);
  Command job = {
      .signature = flags.signature,
      .model_flags = {flags.model_flags_file, text, flags.extra_info_file},
      .conversion = {output_format == GRAPHDEF ? "graphdef" : "tflite", .quantize = quantize_options(&flags)}};
  nf_model *model = open_model(&job, source);
  check_input_format(&flags, model);
  if (flags.graphviz_folder) draw(model, flags.graphviz_folder, "toco_AT_IMPORT.dot");
  nf_model *converted = NULL;
  if (output_format == GRAPHVIZ) {
    converted = converted_in_passing(model, flags.output_file, &job.conversion);
    draw(converted, NULL, flags.output_file);
  } else {
    convert_model(&job, model, flags.output_file);
    if (flags.graphviz_folder) converted = open_model(&(Command){0}, flags.output_file);
  }
  if (flags.graphviz_folder) draw(converted, flags.graphviz_folder, "toco_AFTER_TRANSFORMATIONS.dot");
  nf_model_close(converted);
  nf_model_close(model);
  free(text);
}
