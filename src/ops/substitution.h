// Computing values again from other operands. These work on graphs that are still being built, and follow the recipes
// of folded constants.
#pragma once

#include "ops/builder.h"

typedef LIST(const Node *) Nodes;

// The nodes that the results need, each after those that it needs. The walk ends at the values whose addresses `ends`
// has as keys.
Nodes nodes_behind(Arena *arena, Values results, const Map *ends);

// Builds the results again, through the pass's copy(), with each replacement in place of its old value. Composites are
// inlined unless every constant is replaced by a constant.
Values build_substituted(Builder *builder, Values results, Values old, Values replacements);
