// The parts of a comparison between two models.
#pragma once

#include "jobs/inspect/outline.h"
#include "jobs/verify/trace.h"

typedef struct {
  Arena *arena;
  const nf_model *first, *second;
  nf_diff_options options;
  LIST(nf_change) changes;
  nf_difference *result;
} Diff;

void add_change(Diff *diff, const char *aspect, bool decides, const char *format, ...) PRINTF_LIKE(4, 5);

// Lists how the interfaces differ, and changes both entries, which are copies, to have one. That keeps the outputs
// that both have. Returns NULL, or why no inputs suit both.
const char *align_interfaces(Diff *diff, Entry *first, Entry *second);

// Runs the aligned entries on the same inputs. Sets the result's outputs and layers, or its reason.
void compare_numbers(Diff *diff, const Entry *first, const Entry *second);

// Without its name. With `may_move`, the two may differ in layout.
nf_deviation measure_deviation(const Diff *diff, const Twin *twin, double tolerance, bool may_move);
// Sets the result's layers, once its outputs are there.
void compare_tensors_inside(Diff *diff, Arena *scratch, const Side sides[2], double tolerance);

// Lists how the operators and the weights differ. It comes last: what it finds decides only where the numbers cannot.
void compare_contents(Diff *diff);
