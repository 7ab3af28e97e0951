// Runs two models on the same inputs, and decides whether a difference is a fault or rounding.
#pragma once

#include "jobs/runner.h"
#include "jobs/samples.h"
#include "jobs/verify/probes.h"

// What the calls that agreed have shown.
typedef struct {
  int runs;
  double largest_error, largest_steps;
  bool *has_spoken;    // for each output: some call gave values that could have shown a fault
  bool *was_too_noisy; // for each output, in the last call
  bool probes_have_spoken;
} Evidence;

typedef struct {
  Arena *arena;
  Engine *engine;
  double tolerance;
  Probes probes;
  bool *is_false_probe; // its twin has turned out to be another value
  double *first_peaks;  // for each output and probe: its largest magnitude in the first call
  Runner *runners[SIDES];
  Evidence evidence;
} Trial;

Trial *trial_new(Arena *arena, Engine *engine, double tolerance, const Entry *source, const Entry *written);

typedef struct {
  const Sampler *sampler;
  SampleStyle style;
  uint64_t seed;
  int most_calls; // that a state may take to fill
} Round;

// One call, or with state a few in a row. Returns why the source does not run, or NULL. Fails with FAILURE_MISMATCH if
// the written model does not run, or differs.
const char *trial_play(Trial *trial, Round round);
