// Turns a graph into one that a target accepts. It serves the writers and the engine alike.
#pragma once

#include "ops/target.h"

typedef struct {
  const Target *target;
  bool is_literal;       // makes only the changes that the target demands
  bool folds_everything; // see Pass
  Texts *approximations; // gets a line for each kind that is made; may be NULL
} Legalization;

// The inputs get the types of `models`. Fails with a list of all the nodes that the target cannot take.
const Graph *legalize(Arena *arena, const Graph *graph, Values models, const Legalization *legalization);

// Adds a line for each node that could not be read.
void list_unreadable_nodes(Arena *arena, const Graph *graph, Texts *problems);
// Fails with that list, unless it is empty.
void require_readable(Arena *arena, const Graph *graph);
