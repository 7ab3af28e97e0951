// The name scopes of a sheet: "encoder/layer.0/" for the node "/encoder/layer.0/MatMul".
#pragma once

#include "jobs/inspect/outline.h"

typedef struct {
  const Layer *layer;
  Slice scope;   // empty, or ending with a slash
  bool is_aside; // it only prepares a weight
} ScopedLayer;

// The sheet's layers, still each after those that it depends on: the inputs first, and whatever prepares a weight just
// before its first user, whose scope it takes. So a run of them with one scope can become a box without making a cycle.
const ScopedLayer *find_scopes(Arena *arena, const Sheet *sheet);

// The longest scope that both are in.
Slice common_scope(Slice a, Slice b);
