// The parts of nf_train().
#pragma once

#include "ir/training.h"
#include "jobs/progress.h"
#include "ops/compose.h"

// ---- layers.c

// The weights on the way to the prediction whose layers, or own names, match a pattern. Fails for one that none does.
Values choose_weights(Arena *arena, Value *prediction, const char *const *patterns, int count);

// ---- setup.c

// The model's own set-up with what the options change, or a new one.
Training settle_training(Arena *arena, const Model *model, const nf_train_options *options);

// ---- objective.c

// The value that a loss with this prediction looks at: for a classifier, its scores.
Value *find_prediction(Arena *arena, const Entry *entry, const char *name);
// Whether it is the result of a softmax.
bool is_probability(Value *prediction);
// Numbers like the prediction, or for cross-entropy a class for each row of scores.
Type target_type(LossKind loss, Value *prediction);

typedef struct {
  const Graph *graph; // from one sample's inputs, its target and the weights, to its loss and any accuracy
  int input_count;    // with the target
  int64_t class_count;
} Objective;

// `types` are those of one sample's inputs, and then of its target.
Objective objective_for(Arena *arena, const Entry *entry, const Training *training, const Type *types);
// A float32 scalar.
Value *mean_of_all(Builder *builder, Value *x);
// In the type that it is trained in.
Value *initial_weight(Arena *arena, Value *weight);

// ---- optimizer.c

// From a batch to the means of the objective's results. Its states are the weights and what the optimiser keeps, and
// change only if it `learns`.
Entry step_for(Arena *arena, const Objective *objective, const Training *training, int64_t batch_size, bool learns);

// ---- batches.c

typedef struct Batches Batches;

Batches *batches_open(Arena *arena, const Training *training, const nf_samples *samples);
int64_t sample_count(const Batches *batches);
// Static, for each training input. A class has the type float32.
const Type *sample_types(const Batches *batches);
// Turns the last input's labels, or numbers, into positions among the classes. Fails on one that is none of them.
void read_classes(Batches *batches, const Model *model, int64_t class_count);
// A tensor for each training input, with these samples one after the other.
const Tensor *read_batch(Arena *scratch, const Batches *batches, const int64_t *indices, int64_t count);

// ---- loop.c

// Returns a new constant for each weight.
Values run_training(Arena *arena, const Model *model, const Training *training, const nf_train_options *options,
                    Progress progress);
