// Chooses a layout for each region: a connected set of nodes that work in any layout. A region takes the permutation
// that moves the fewest bytes at its borders, where it cancels the transpositions around convolutions.
#pragma once

#include "ops/builder.h"

// Whether the node can work on permuted inputs, and then gives its results permuted alike.
bool follows_layout(const Node *node);

// From the address of each node that should be permuted, here or in an inner graph, to its Axes.
Map *choose_layouts(Arena *arena, const Graph *graph);

// Builds the node between a permutation of its inputs and the inverse on its results.
Value *build_permuted(Builder *builder, const Node *node, Values inputs, Axes permutation);
