// The quantisation that a conversion starts with.
#pragma once

#include "jobs/flags/flags.h"
#include "jobs/progress.h"
#include "quantize/quantize.h"

typedef struct {
  const nf_quantize_options *options;
  const Format *format;
  WriteOptions writing;
  Progress progress;
  Tensor *samples; // to verify on, for the first entry; those of DTYPE_UNKNOWN are filled in from the calibration
  const ModelFlags *flags; // may be NULL

  Loss *output_losses; // for each output of the first entry; NULL if nothing was rounded
  Loss *layer_losses;  // the largest first
  int layer_count;
} Quantizing;

static inline bool asks_to_quantize(const nf_quantize_options *options) {
  bool has_settings = options->calibration.path || options->calibration.array_count || options->clip_outliers ||
                      options->block_size || options->per_tensor || options->float_node_count;
  if (has_settings && !options->mode)
    fail_as(FAILURE_USAGE, "there are settings for quantisation, but no mode; add --quantize");
  return options->mode || options->input_type || options->output_type || options->drops_fake_quant;
}

bool uses_ranges(const nf_quantize_options *options);

// The model's list of entries must be its own. The samples get the new types of the inputs.
void quantize_model(Arena *arena, Model *model, Quantizing *job);

// Adds a line about the nodes of a legalised graph that compute in float, if the mode is one of integers.
void note_float_nodes(Arena *arena, const nf_quantize_options *options, const Graph *graph, Texts *changes);
