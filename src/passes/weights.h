// Other constants in place of a model's weights.
#pragma once

#include "ir/training.h"

// In every entry point, and in the training set-up. The model's lists become its own.
void replace_weights(Arena *arena, Model *model, Values old, Values replacements);

// So that a writer finds the parts of the model's set-up after any pass: sets `is_trainable` in its weights.
// Returns the model's new set-up.
Training *mark_training(Arena *arena, Model *model);
