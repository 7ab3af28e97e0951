#pragma once

#include "ir/model.h"

// Whether the two compute the same, under the same names. Keras exports each model as two such signatures.
bool is_same_entry(const Entry *a, const Entry *b);
