// A job's progress callback, for a part of the job.
#pragma once

#include "base/failure.h"
#include "nnferry.h"

typedef struct {
  nf_progress callback; // may be NULL
  void *context;
  const char *stage;
  double begin, end; // the part's place in the whole
} Progress;

static inline Progress progress_part(Progress whole, const char *stage, double begin, double end) {
  double length = whole.end - whole.begin;
  return (Progress){whole.callback, whole.context, stage, whole.begin + begin * length, whole.begin + end * length};
}

// Fails if the caller cancels.
static inline void progress_advance(Progress progress, double fraction) {
  double overall = progress.begin + fraction * (progress.end - progress.begin);
  if (progress.callback && !progress.callback(progress.context, progress.stage, overall))
    fail_as(FAILURE_CANCELLED, "cancelled");
}
