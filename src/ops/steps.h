// Repeats a computation: unrolled for a few known steps, else as a loop.
#pragma once

#include "ops/builder.h"

typedef struct {
  Value *count;     // an int64 vector of one
  Values variables; // all that a step uses, constants aside. Some may be NULL. They end as the last step leaves them.
  // Updates the variables for the int32 scalar `time`. Returns that time's output, if there is an `output_model`.
  Value *(*step)(Builder *builder, const void *context, Value **variables, Value *time);
  const void *context;
  Value *output_model; // has the type and shape of an output
  bool backward;
  bool is_never_unrolled;
} Steps;

// Returns the outputs, stacked in order of time; NULL if there are none.
Value *run_steps(Builder *builder, const Steps *steps);

// A graph has no absent operands: these leave out the NULLs, and put them back where the model has them.
Values without_gaps(Arena *arena, Values variables);
Values with_gaps(Arena *arena, Values present, Values model);
