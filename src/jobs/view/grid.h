// A graph in rows whose edges each join two neighbouring rows: a long edge has a vertex in each row that it passes.
#pragma once

#include "base/arena.h"

typedef enum { ABOVE, BELOW } Side;

typedef struct {
  int ends[2];  // the vertices above and below
  int priority; // how much it wants to be vertical
} Segment;

typedef struct {
  int reach;
  bool is_waypoint; // of a long edge
  int row, place;   // `place` counts from the left
  int x;
  Segment **segments[2]; // to either side, in the order of their other ends once the rows are ordered
  int degree[2];
} Vertex;

typedef struct {
  int *at;
  int count;
} Row;

typedef struct {
  Arena *arena;
  LIST(Vertex) vertices;
  LIST(Segment) segments;
  Row *rows;
  int row_count;
} Grid;

static inline Vertex *neighbour(const Grid *grid, const Vertex *vertex, Side side, int index) {
  return &grid->vertices.at[vertex->segments[side][index]->ends[side]];
}

// Fills the rows, in an order in which few segments cross.
void order_rows(Grid *grid);
// Sets each vertex's x, so that as many segments as can be are vertical. The least that any reaches is 0.
void place_vertices(Grid *grid);
