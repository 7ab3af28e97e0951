// Suggestions for mistyped names.
#pragma once

#include "base/text.h"

// The candidate that `name` is probably a misspelling of; NULL if none is close.
const char *nearest_name(const char *name, const char *const *candidates, int count);

// For the end of a message: "; did you mean 'x'?", or nothing.
const char *suggestion(Arena *arena, const char *name, Texts candidates);
