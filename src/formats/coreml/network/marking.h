// A network that is being made updatable.
#pragma once

#include "formats/coreml/network/training.h"

typedef struct {
  Arena *arena;
  const Model *model;
  Message *file, *network;
  int layers;             // the network's field for them
  const char *prediction; // a blob
} Marking;

static inline int layer_count(const Marking *job) { return field_count(job->network, job->layers); }
static inline Message *layer_at(const Marking *job, int position) {
  return get_message_at(job->network, job->layers, position);
}

// The last layer before `end` that computes the blob; -1 if none does.
int producer_before(const Marking *job, int end, Slice blob);
// Puts the last layers in a form that Core ML can train through, and moves the prediction to their end.
void end_in_channels(Marking *job, bool gives_matrix);
