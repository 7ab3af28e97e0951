// Orders each row by the mean place of its vertices' neighbours, down and up in turn, and keeps the best order seen.
#include <stdlib.h>
#include <string.h>

#include "jobs/view/grid.h"

enum { SWEEPS = 8 };

static void put_in_row(Grid *grid, int index) {
  Vertex *vertex = &grid->vertices.at[index];
  Row *row = &grid->rows[vertex->row];
  vertex->place = row->count;
  row->at[row->count++] = index;
}

// A walk in depth keeps each branch together.
static void fill_rows(Grid *grid) {
  int count = grid->vertices.count;
  grid->rows = NEW_ARRAY(grid->arena, Row, grid->row_count);
  int *room = NEW_ARRAY(grid->arena, int, count);
  for (int i = 0; i < count; i++) grid->rows[grid->vertices.at[i].row].count++;
  for (Row *row = grid->rows; row < grid->rows + grid->row_count; row++) {
    row->at = room;
    room += row->count;
    row->count = 0;
  }
  bool *is_placed = NEW_ARRAY(grid->arena, bool, count);
  LIST(int) stack = {0};
  for (int start = 0; start < count; start++) {
    APPEND(grid->arena, stack, start);
    while (stack.count) {
      int index = stack.at[--stack.count];
      const Vertex *vertex = &grid->vertices.at[index];
      if (is_placed[index]) continue;
      is_placed[index] = true;
      put_in_row(grid, index);
      for (int i = 0; i < vertex->degree[BELOW]; i++)
        APPEND(grid->arena, stack, vertex->segments[BELOW][i]->ends[BELOW]);
    }
  }
}

typedef struct {
  double key;
  int place, index;
} Ranking;

static int by_key(const void *left, const void *right) {
  const Ranking *a = left;
  const Ranking *b = right;
  return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->place - b->place;
}

// A vertex without neighbours on that side stays next to the one on its left.
static void sort_row(Grid *grid, const Row *row, Side side, Ranking *rankings) {
  for (int place = 0; place < row->count; place++) {
    const Vertex *vertex = &grid->vertices.at[row->at[place]];
    double sum = 0;
    for (int i = 0; i < vertex->degree[side]; i++) sum += neighbour(grid, vertex, side, i)->place;
    double inherited = place ? rankings[place - 1].key : -1;
    rankings[place] = (Ranking){vertex->degree[side] ? sum / vertex->degree[side] : inherited, place, row->at[place]};
  }
  qsort(rankings, (size_t)row->count, sizeof *rankings, by_key);
  for (int place = 0; place < row->count; place++) {
    row->at[place] = rankings[place].index;
    grid->vertices.at[row->at[place]].place = place;
  }
}

// `ends` is a Fenwick tree over the places in the row below, of the segments so far.
static int64_t count_crossings_below(const Grid *grid, const Row *row, int *ends) {
  int size = row[1].count;
  memset(ends, 0, ((size_t)size + 1) * sizeof *ends);
  int64_t crossings = 0;
  int seen = 0;
  for (int place = 0; place < row->count; place++) {
    const Vertex *vertex = &grid->vertices.at[row->at[place]];
    for (int i = 0; i < vertex->degree[BELOW]; i++) {
      crossings += seen;
      for (int node = neighbour(grid, vertex, BELOW, i)->place + 1; node > 0; node -= node & -node)
        crossings -= ends[node];
    }
    for (int i = 0; i < vertex->degree[BELOW]; i++, seen++) {
      for (int node = neighbour(grid, vertex, BELOW, i)->place + 1; node <= size; node += node & -node) ends[node]++;
    }
  }
  return crossings;
}

// Going through the rows from the left hands each vertex its segments in order.
static void sort_segments(Grid *grid, Side side) {
  int *filled = NEW_ARRAY(grid->arena, int, grid->vertices.count);
  for (int i = 0; i < grid->vertices.count; i++) {
    const Vertex *vertex = &grid->vertices.at[grid->rows[0].at[i]];
    for (int j = 0; j < vertex->degree[!side]; j++) {
      Segment *segment = vertex->segments[!side][j];
      int other = segment->ends[!side];
      grid->vertices.at[other].segments[side][filled[other]++] = segment;
    }
  }
}

void order_rows(Grid *grid) {
  fill_rows(grid);
  int *order = grid->rows[0].at; // of all the rows, one after another
  size_t size = (size_t)grid->vertices.count * sizeof *order;
  int *best = arena_buffer(grid->arena, size);
  int *ends = NEW_ARRAY(grid->arena, int, grid->vertices.count + 1);
  Ranking *rankings = NEW_ARRAY(grid->arena, Ranking, grid->vertices.count);
  int64_t fewest = INT64_MAX;
  for (int sweep = 0; sweep < SWEEPS && fewest > 0; sweep++) {
    Side side = sweep % 2 ? ABOVE : BELOW;
    for (int i = 1; i < grid->row_count; i++)
      sort_row(grid, &grid->rows[side == ABOVE ? i : grid->row_count - 1 - i], side, rankings);
    int64_t crossings = 0;
    for (int i = 0; i + 1 < grid->row_count; i++) crossings += count_crossings_below(grid, &grid->rows[i], ends);
    if (crossings >= fewest) continue;
    fewest = crossings;
    memcpy(best, order, size);
  }
  memcpy(order, best, size);
  for (const Row *row = grid->rows; row < grid->rows + grid->row_count; row++) {
    for (int place = 0; place < row->count; place++) grid->vertices.at[row->at[place]].place = place;
  }
  sort_segments(grid, ABOVE);
  sort_segments(grid, BELOW);
}
