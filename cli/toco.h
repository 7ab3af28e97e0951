// The flags of toco and of TensorFlow 1's tflite_convert.
#pragma once

#include <stdbool.h>

// Each is NULL unless it is given. A switch is "true" or "false".
typedef struct {
  char *input_file, *graph_def_file, *saved_model_dir, *tag_set, *signature, *input_format;
  char *output_file, *output_format, *graphviz_folder;
  char *input_arrays, *input_shapes, *mean_values, *std_values, *input_data_types, *output_arrays;
  char *rnn_states, *model_checks, *model_flags_file, *extra_info_file;
  char *variable_batch, *allow_nonexistent_arrays, *allow_nonascii_arrays, *change_concat_input_ranges;
  char *inference_type, *inference_input_type, *default_ranges_min, *default_ranges_max;
  char *drop_fake_quant, *post_training_quantize, *quantize_to_float16;
  char *target_ops, *allow_custom_ops, *reorder_across_fake_quant, *drop_control_dependency;
} TocoFlags;

bool is_on(const char *flag);
// Exits unless the text is a finite number.
double toco_number(const char *flag, const char *text);

// The flags that describe the model, as a ModelFlags in text. To free. Exits on wrong usage.
char *spell_model_flags(const TocoFlags *flags);
