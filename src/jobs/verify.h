// Runs a model and the file that was written from it, and compares them.
#pragma once

#include "ir/model.h"

typedef struct {
  const Tensor *given; // for each input; those of DTYPE_UNKNOWN are seeded. May be NULL.
  void (*progress)(void *context, double fraction);
  void *context;
  Texts *notes; // gets a line for what the comparison could not cover
} Verification;

typedef struct {
  const char *doubt; // why nothing can be said; NULL if the two agree
  int runs;
  double largest_error, largest_steps;
} Agreement;

// Fails with FAILURE_MISMATCH, naming the first node that diverges, if the two differ.
Agreement verify_entry(Arena *arena, const Entry *source, const Entry *written, const Verification *verification);
