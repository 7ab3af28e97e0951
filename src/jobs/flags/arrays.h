// The arrays that the flags name.
#pragma once

#include "jobs/flags/flags.h"

// What the entries of arrays_extra_info, taken in order, say about one array.
typedef struct {
  const char *name;
  const Value *value; // in the graph that was searched
  Wish wish;
  const nf_shape *shape; // may be NULL
  bool is_constant;
  double constant;
} NotedArray;

typedef LIST(NotedArray) NotedArrays;

// Takes out the names that the model lacks, wherever the flags allow that.
void drop_missing_arrays(Arena *arena, const Source *source, const nf_open_options *options, ModelFlags *flags);

NotedArrays find_noted_arrays(Arena *arena, const Entry *entry, const ModelFlags *flags);
