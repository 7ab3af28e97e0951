// Evaluates a large lazy constant a slab at a time, so that neither it nor its recipe's steps are ever whole in memory.
#pragma once

#include "ir/graph.h"

// The next of the constant's bytes, which may be misaligned: a slab, or all of them if the recipe cannot be cut.
// `offset` is 0 or where the last part ended. Whatever has to be computed is put in `scratch`.
Slice constant_part(Arena *scratch, const Value *constant, size_t offset);
