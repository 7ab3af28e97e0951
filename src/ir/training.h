// How a model is to be trained, in no format's words.
#pragma once

#include "ir/model.h"

typedef enum { LOSS_CROSS_ENTROPY, LOSS_SQUARED_ERROR, LOSS_COUNT } LossKind;
typedef enum { OPTIMIZER_SGD, OPTIMIZER_ADAM, OPTIMIZER_COUNT } OptimizerKind;
typedef enum { EPOCHS, BATCH_SIZE, SEED, LEARNING_RATE, MOMENTUM, BETA1, BETA2, EPSILON, SETTING_COUNT } SettingKind;

extern const char *const loss_names[LOSS_COUNT];
extern const char *const optimizer_names[OPTIMIZER_COUNT];
extern const char *const setting_names[SETTING_COUNT];

typedef LIST(double) Numbers;

// A number, and those that may be chosen instead.
typedef struct {
  double value;
  Numbers allowed; // any, if it is empty
  bool is_range;   // `allowed` has the least and the greatest
} Setting;

typedef LIST(Entry) Entries;

typedef struct Training {
  const char *problem; // why the file's set-up cannot be used; nothing else counts then
  Values inputs;       // what the data has to give, as the file declares it; the target comes last
  Values weights;      // the constants that change
  Setting settings[SETTING_COUNT];
  bool shuffles;
  bool is_demanded; // the user has asked for it to be written

  // Either a loss and an optimiser...
  LossKind loss;
  const char *prediction;      // the name of the output or tensor that the loss compares with the target
  bool predicts_probabilities; // for cross-entropy: it is a softmax, not the input of one
  OptimizerKind optimizer;

  // ...or an algorithm of the file's own, whose states are the weights. The initialisations take no inputs. For each
  // batch, the steps are called in turn on `inputs`; their one output, if any has one, is the loss.
  Entries initializations, steps;
} Training;

// With the usual settings.
Training default_training(OptimizerKind optimizer);
// Fails unless the number makes sense for the setting, and the set-up allows it.
void require_allowed(Arena *arena, const Training *training, SettingKind kind, double number, FailureKind failure);
// For a writer that cannot hold the set-up. Fails if it is demanded.
void drop_training(Arena *arena, const Training *training, const char *reason, Texts *changes);

static inline const Value *training_target(const Training *training) {
  return training->inputs.at[training->inputs.count - 1];
}
