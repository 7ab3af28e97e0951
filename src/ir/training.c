#include "ir/training.h"

#include <math.h>

const char *const loss_names[LOSS_COUNT] = {"cross-entropy", "mse"};
const char *const optimizer_names[OPTIMIZER_COUNT] = {"sgd", "adam"};
const char *const setting_names[SETTING_COUNT] = {"epochs",   "batch-size", "seed",  "learning-rate",
                                                  "momentum", "beta1",      "beta2", "epsilon"};

Training default_training(OptimizerKind optimizer) {
  return (Training){.settings = {[EPOCHS] = {10},
                                 [BATCH_SIZE] = {32},
                                 [LEARNING_RATE] = {optimizer == OPTIMIZER_ADAM ? 0.001 : 0.01},
                                 [BETA1] = {0.9},
                                 [BETA2] = {0.999},
                                 [EPSILON] = {1e-8}},
                    .shuffles = true,
                    .optimizer = optimizer};
}

static bool makes_sense(SettingKind kind, double number) {
  switch (kind) {
  case EPOCHS:
  case BATCH_SIZE: return number >= 1 && number <= INT32_MAX;
  case SEED: return fabs(number) < 0x1p63;
  case BETA1:
  case BETA2: return number >= 0 && number < 1;
  default: return number >= 0 && isfinite(number);
  }
}

void require_allowed(Arena *arena, const Training *training, SettingKind kind, double number, FailureKind failure) {
  const Setting *setting = &training->settings[kind];
  if (!makes_sense(kind, number)) fail_as(failure, "'%s' cannot be %g", setting_names[kind], number);
  Numbers allowed = setting->allowed;
  if (!allowed.count || (setting->is_range && number >= allowed.at[0] && number <= allowed.at[1])) return;
  Buffer choices = {.arena = arena};
  for (int i = 0; i < allowed.count; i++) {
    if (allowed.at[i] == number) return;
    buffer_print(&choices, "%s%g", !i ? "" : setting->is_range ? " to " : ", ", allowed.at[i]);
  }
  fail_as(failure, "'%s' is %g, but the model allows only %.200s; --optimizer starts a set-up without limits",
          setting_names[kind], number, buffer_text(&choices));
}

void drop_training(Arena *arena, const Training *training, const char *reason, Texts *changes) {
  require(!training->is_demanded, "the model cannot be marked as updatable: %s", reason);
  APPEND(arena, *changes, format_text(arena, "the training set-up is dropped: %s", reason));
}
