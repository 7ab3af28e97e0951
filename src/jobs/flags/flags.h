// TOCO's ModelFlags: what a user says about the graph that goes in. TOCO calls a tensor an array.
#pragma once

#include "jobs/handles.h"
#include "quantize/quantize.h"

// real = (code - mean) / deviation
typedef struct {
  const char *name;
  const nf_shape *shape; // may be NULL
  DType dtype;           // may be DTYPE_UNKNOWN
  bool has_scaling;
  double mean, deviation;
} InputArray;

// What `source` is in one call, `state` is in the next.
typedef struct {
  const char *state, *source;
  bool is_discardable;
  int size, rank; // of a state whose shape the model does not have
} BackEdge;

typedef struct {
  const char *counted;
  int64_t fewest, most;
} ModelCheck;

// It applies to the array of this name, and to all that the pattern matches. Either may be NULL.
typedef struct {
  const char *name, *pattern;
  Wish wish;
  const nf_shape *shape; // may be NULL
  bool is_constant;
  double constant;
} ExtraInfo;

struct ModelFlags {
  LIST(InputArray) inputs;
  Texts outputs;
  LIST(BackEdge) back_edges;
  LIST(ModelCheck) checks;
  LIST(ExtraInfo) extras;
  bool has_variable_batch, allows_nonexistent_arrays, changes_concat_ranges;

  // Filled in as the model is read
  Map wishes;  // from an array's name to its Wish
  Texts notes; // for the report of a conversion
};

// NULL if the options give none.
ModelFlags *parse_model_flags(Arena *arena, const nf_flag_sources *sources);

// The model, cut and shaped as both the flags and the options ask.
Model *read_with_flags(Arena *arena, const Source *source, const nf_open_options *options, ModelFlags *flags);

// Fails with a list of the checks that the written model does not pass.
void run_model_checks(Arena *arena, const ModelFlags *flags, const nf_model *written);
