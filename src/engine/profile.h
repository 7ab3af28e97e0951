// Where the time of a run goes.
#pragma once

#include "base/map.h"

typedef struct {
  const char *origin, *op, *kernel, *result;
  int64_t runs;
  double seconds;    // without those of the steps inside it
  double operations; // multiplications and additions, as the definition of the operator has them
} StepTiming;

typedef struct {
  Arena *arena;
  LIST(StepTiming *) steps; // in the order in which they first ended
  Map by_step;
  double seconds; // that have been accounted for
} Profile;

Profile *profile_new(Arena *arena);
