// Lays out a directed graph in rows, with every edge going down. It knows nothing of models.
#pragma once

#include "base/arena.h"

// The room for one box.
typedef struct {
  int reach;     // from its centre to either side
  bool is_aside; // it makes way for the main line, as the preparation of a weight does
  int row, x;    // the results
} Slot;

// The edges that carry one thing out of a box. They share a trunk, from which each leaves in the row above its end.
typedef struct {
  int from;
  LIST(int) to; // ascending, and all after `from`
  int *trunk;   // the result: its x in each row after that of `from`
  int length;   // of the trunk. In a graph with too many long edges, the longest have none, and go straight
} Route;

typedef struct {
  LIST(Slot) slots;
  LIST(Route) routes;
  int row_count, width; // the results
} Layout;

// Time and memory grow with the slots and edges, times a logarithm.
void lay_out(Arena *arena, Layout *layout);
