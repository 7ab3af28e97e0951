// Coordinates by the method of Brandes and Köpf: from each of the four corners, vertices join a median neighbour in
// vertical blocks, which are packed. Each vertex then takes the middle of its four places.
#include <limits.h>

#include "base/numbers.h"
#include "jobs/view/grid.h"

enum { CORNERS = 4, BOX_GAP = 22, LINE_GAP = 14, NEVER = -1 };

// ---- Which segments may be vertical

static bool joins_waypoints(const Grid *grid, const Segment *segment) {
  return grid->vertices.at[segment->ends[ABOVE]].is_waypoint && grid->vertices.at[segment->ends[BELOW]].is_waypoint;
}

// The place above that a long edge comes from into this vertex; -1 if none does.
static int trunk_place(const Grid *grid, const Vertex *vertex) {
  return vertex->degree[ABOVE] && joins_waypoints(grid, vertex->segments[ABOVE][0])
             ? neighbour(grid, vertex, ABOVE, 0)->place
             : -1;
}

// Long edges stay straight, so a segment that crosses one cannot.
static void forbid_crossers(const Grid *grid, const Row *row) {
  for (int step = 1; step >= -1; step -= 2) {
    int bound = -1;
    for (int place = step > 0 ? 0 : row->count - 1; place >= 0 && place < row->count; place += step) {
      const Vertex *vertex = &grid->vertices.at[row->at[place]];
      if (trunk_place(grid, vertex) >= 0) bound = trunk_place(grid, vertex);
      for (int i = 0; i < vertex->degree[ABOVE] && bound >= 0; i++) {
        if ((neighbour(grid, vertex, ABOVE, i)->place - bound) * step < 0) vertex->segments[ABOVE][i]->priority = NEVER;
      }
    }
  }
}

// Keeps in each vertex's lists only the segments that have the highest priority at both their ends.
static void keep_candidates(Grid *grid) {
  for (int i = 1; i < grid->row_count; i++) forbid_crossers(grid, &grid->rows[i]);
  int(*highest)[2] = arena_array(grid->arena, (size_t)grid->vertices.count, sizeof *highest);
  for (const Segment *segment = grid->segments.at; segment < grid->segments.at + grid->segments.count; segment++) {
    for (Side side = ABOVE; side <= BELOW; side++)
      highest[segment->ends[side]][!side] = (int)max64(highest[segment->ends[side]][!side], segment->priority);
  }
  for (Vertex *vertex = grid->vertices.at; vertex < grid->vertices.at + grid->vertices.count; vertex++) {
    for (Side side = ABOVE; side <= BELOW; side++) {
      int kept = 0;
      for (int i = 0; i < vertex->degree[side]; i++) {
        Segment *segment = vertex->segments[side][i];
        if (segment->priority >= max64(highest[segment->ends[ABOVE]][BELOW], highest[segment->ends[BELOW]][ABOVE]))
          vertex->segments[side][kept++] = segment;
      }
      vertex->degree[side] = kept;
    }
  }
}

// ---- From one corner

typedef struct {
  const Grid *grid;
  Arena *scratch;
  Side side;         // that of the neighbours which a vertex joins
  int step;          // 1 from the left, -1 from the right
  int *roots;        // for each vertex, the first of its block
  int *next_members; // the one after it in its block; 0 for none, else one more than its index
} Corner;

static void align_row(const Corner *corner, const Row *row) {
  const Grid *grid = corner->grid;
  int passed = INT_MIN;
  for (int i = 0; i < row->count; i++) {
    int index = row->at[corner->step > 0 ? i : row->count - 1 - i];
    const Vertex *vertex = &grid->vertices.at[index];
    int degree = vertex->degree[corner->side];
    int medians[] = {(degree - 1) / 2, degree / 2};
    corner->roots[index] = index;
    for (int j = 0; j < 2 && degree && corner->roots[index] == index; j++) {
      const Vertex *other = neighbour(grid, vertex, corner->side, medians[corner->step > 0 ? j : 1 - j]);
      if (other->place * corner->step <= passed) continue;
      passed = other->place * corner->step;
      corner->roots[index] = corner->roots[other - grid->vertices.at];
      corner->next_members[other - grid->vertices.at] = index + 1;
    }
  }
}

// The index of the vertex beside this one, away from the corner or towards it; -1 if there is none.
static int beside(const Corner *corner, int index, int away) {
  const Vertex *vertex = &corner->grid->vertices.at[index];
  const Row *row = &corner->grid->rows[vertex->row];
  int place = vertex->place + away * corner->step;
  return place >= 0 && place < row->count ? row->at[place] : -1;
}

static int separation(const Corner *corner, int near, int far) {
  const Vertex *a = &corner->grid->vertices.at[near];
  const Vertex *b = &corner->grid->vertices.at[far];
  return a->reach + b->reach + (a->is_waypoint || b->is_waypoint ? LINE_GAP : BOX_GAP);
}

// Packs the blocks towards the corner, and returns their roots in the order in which they were settled.
static const int *pack_blocks(const Corner *corner, int *distances, int *block_count) {
  int count = corner->grid->vertices.count;
  int *waiting_for = NEW_ARRAY(corner->scratch, int, count);
  int *queue = NEW_ARRAY(corner->scratch, int, count);
  for (int i = 0; i < count; i++) waiting_for[corner->roots[i]] += beside(corner, i, -1) >= 0;
  for (int i = 0; i < count; i++) {
    if (corner->roots[i] == i && !waiting_for[i]) queue[(*block_count)++] = i;
  }
  for (int done = 0; done < *block_count; done++) {
    for (int member = queue[done]; member >= 0; member = corner->next_members[member] - 1) {
      int far = beside(corner, member, 1);
      if (far < 0) continue;
      int root = corner->roots[far];
      distances[root] = (int)max64(distances[root], distances[queue[done]] + separation(corner, member, far));
      if (--waiting_for[root] == 0) queue[(*block_count)++] = root;
    }
  }
  return queue;
}

static int *place_from(const Grid *grid, Side side, int step) {
  int count = grid->vertices.count;
  Arena *scratch = arena_new(grid->arena);
  Corner corner = {grid, scratch, side, step, NEW_ARRAY(scratch, int, count), NEW_ARRAY(scratch, int, count)};
  for (int i = 0; i < grid->row_count; i++)
    align_row(&corner, &grid->rows[side == ABOVE ? i : grid->row_count - 1 - i]);
  int *distances = NEW_ARRAY(scratch, int, count);
  int block_count = 0;
  const int *settled = pack_blocks(&corner, distances, &block_count);
  for (int i = block_count - 1; i >= 0; i--) { // a block with room to spare moves up to its neighbours
    int furthest = INT_MAX;
    for (int member = settled[i]; member >= 0; member = corner.next_members[member] - 1) {
      int far = beside(&corner, member, 1);
      if (far >= 0) furthest = (int)min64(furthest, distances[corner.roots[far]] - separation(&corner, member, far));
    }
    if (furthest != INT_MAX) distances[settled[i]] = furthest;
  }
  int *xs = NEW_ARRAY(grid->arena, int, count);
  for (int i = 0; i < count; i++) xs[i] = step * distances[corner.roots[i]];
  arena_free(scratch);
  return xs;
}

// ---- The balance

// The index of the next waypoint of the same edge; -1 if there is none.
static int next_waypoint(const Grid *grid, int index) {
  const Vertex *vertex = &grid->vertices.at[index];
  for (int i = 0; i < vertex->degree[BELOW]; i++) {
    if (joins_waypoints(grid, vertex->segments[BELOW][i])) return vertex->segments[BELOW][i]->ends[BELOW];
  }
  return -1;
}

// A long edge that nothing holds ends up in the middle of its gap. It looks better beside the box that it leaves.
static void draw_in(Grid *grid, const Segment *first) {
  Vertex *vertices = grid->vertices.at;
  int wish = vertices[first->ends[ABOVE]].x - vertices[first->ends[BELOW]].x;
  Corner toward = {grid, .step = wish < 0 ? -1 : 1};
  int64_t distance = (int64_t)wish * toward.step;
  for (int index = first->ends[BELOW]; index >= 0; index = next_waypoint(grid, index)) {
    int other = beside(&toward, index, 1);
    if (other >= 0)
      distance =
          min64(distance, (vertices[other].x - vertices[index].x) * toward.step - separation(&toward, index, other));
  }
  for (int index = first->ends[BELOW]; index >= 0 && distance > 0; index = next_waypoint(grid, index))
    vertices[index].x += (int)distance * toward.step;
}

static void tighten(Grid *grid) {
  for (int i = grid->segments.count - 1; i >= 0; i--) {
    const Segment *segment = &grid->segments.at[i];
    if (grid->vertices.at[segment->ends[BELOW]].is_waypoint && !joins_waypoints(grid, segment)) draw_in(grid, segment);
  }
}

void place_vertices(Grid *grid) {
  keep_candidates(grid);
  int count = grid->vertices.count;
  int *xs[CORNERS];
  int64_t means[CORNERS] = {0};
  for (int corner = 0; corner < CORNERS; corner++) {
    xs[corner] = place_from(grid, corner / 2 ? BELOW : ABOVE, corner % 2 ? -1 : 1);
    for (int i = 0; i < count; i++) means[corner] += xs[corner][i];
    means[corner] /= count;
  }
  for (int i = 0; i < count; i++) {
    int64_t sum = 0;
    int64_t least = INT_MAX;
    int64_t most = INT_MIN;
    for (int corner = 0; corner < CORNERS; corner++) {
      int64_t x = xs[corner][i] - means[corner];
      sum += x;
      least = min64(least, x);
      most = max64(most, x);
    }
    grid->vertices.at[i].x = (int)floor_divide(sum - least - most, 2);
  }
  tighten(grid);
  int64_t leftmost = INT_MAX;
  for (int i = 0; i < count; i++) leftmost = min64(leftmost, grid->vertices.at[i].x - grid->vertices.at[i].reach);
  for (int i = 0; i < count; i++) grid->vertices.at[i].x -= (int)leftmost;
}
