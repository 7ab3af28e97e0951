// What an input is used for says which values are valid for it.
#pragma once

#include "ir/graph.h"

typedef struct Hint {
  bool is_bounded; // to whole numbers in [low, high]
  int64_t low, high;
  bool has_favourite; // a number that it is compared with
  double favourite;
  bool is_mask;    // it is subtracted from 1.0
  bool is_setting; // one number that scales a whole tensor, as a speed or a temperature does
  bool is_sound;   // the contents of a WAV file
} Hint;

// For each of the graph's values, by its index.
Hint *find_hints(Arena *arena, const Graph *graph);

void hint_bound(Hint *hint, int64_t low, int64_t high);
