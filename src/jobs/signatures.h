// Which of a model's entry points are worth converting.
#pragma once

#include "ir/model.h"

// Leaves out the further ones that cannot be read, or that only repeat the first, and says so in `changes`.
void drop_needless_entries(Arena *arena, Model *model, Texts *changes);
