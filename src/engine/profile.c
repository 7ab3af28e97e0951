#include "engine/profile.h"

#include <time.h>

#include "engine/plan.h"

Profile *profile_new(Arena *arena) {
  Profile *profile = NEW(arena, Profile);
  *profile = (Profile){arena, .by_step = {.arena = arena}};
  return profile;
}

double profile_clock(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static StepTiming *timing_of(Profile *profile, const Step *step) {
  StepTiming *timing = map_get(&profile->by_step, SLICE_OF(step));
  if (timing) return timing;
  Arena *arena = profile->arena;
  Type result = tensor_type(&step->outputs.at[0].slot->tensor);
  timing = NEW(arena, StepTiming);
  *timing = (StepTiming){origin_text(arena, step->node->origin), operators[step->node->op]->name, step->kernel,
                         type_text(arena, &result)};
  map_put(&profile->by_step, SLICE_OF(step), timing);
  APPEND(arena, profile->steps, timing);
  return timing;
}

void profile_add(Profile *profile, const Step *step, double seconds) {
  StepTiming *timing = timing_of(profile, step);
  timing->runs++;
  timing->seconds += seconds;
  timing->operations += step->operations;
  profile->seconds += seconds;
}

void run_timed(Profile *profile, const Step *step) {
  double earlier = profile->seconds;
  double start = profile_clock();
  step_run(step);
  profile_add(profile, step, profile_clock() - start - (profile->seconds - earlier));
  profile->seconds = earlier + (profile_clock() - start); // an outer step is not charged for this bookkeeping
}
