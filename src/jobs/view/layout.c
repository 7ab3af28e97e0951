// The steps are Sugiyama's: rows, waypoints, order, coordinates.
#include "jobs/view/layout.h"

#include <limits.h>

#include "base/numbers.h"
#include "jobs/view/grid.h"

enum { MAX_WAYPOINTS = 1 << 17 };
enum { ASIDE, BRANCHING, MAIN_LINE }; // the priorities of segments

// ---- Rows

typedef struct {
  LIST(int) successors;
  int surplus;  // of routes out over edges in
  bool is_tied; // something above it also feeds another box
} Ties;

static Ties *find_ties(Arena *arena, const Layout *layout) {
  Ties *ties = NEW_ARRAY(arena, Ties, layout->slots.count);
  for (const Route *route = layout->routes.at; route < layout->routes.at + layout->routes.count; route++) {
    ties[route->from].surplus++;
    for (int i = 0; i < route->to.count; i++) {
      APPEND(arena, ties[route->from].successors, route->to.at[i]);
      ties[route->to.at[i]].surplus--;
    }
  }
  return ties;
}

// Each box goes as high as it can. Then it sinks to what it feeds, if that makes the edges shorter in all.
static void assign_rows(Arena *arena, Layout *layout) {
  Slot *slots = layout->slots.at;
  Ties *ties = find_ties(arena, layout);
  for (int box = 0; box < layout->slots.count; box++) {
    layout->row_count = (int)max64(layout->row_count, slots[box].row + 1);
    for (int i = 0; i < ties[box].successors.count; i++) {
      int next = ties[box].successors.at[i];
      slots[next].row = (int)max64(slots[next].row, slots[box].row + 1);
      ties[next].is_tied |= ties[box].is_tied || ties[box].successors.count > 1;
    }
  }
  for (int box = layout->slots.count - 1; box >= 0; box--) {
    int highest = INT_MAX;
    for (int i = 0; i < ties[box].successors.count; i++)
      highest = (int)min64(highest, slots[ties[box].successors.at[i]].row);
    if (highest != INT_MAX && (!ties[box].is_tied || ties[box].surplus > 0 || slots[box].is_aside))
      slots[box].row = highest - 1;
  }
}

// ---- Waypoints

static int64_t count_waypoints(const Layout *layout, int longest) {
  int64_t count = 0;
  for (int i = 0; i < layout->routes.count; i++)
    count += layout->routes.at[i].length <= longest ? layout->routes.at[i].length : 0;
  return count;
}

static void measure_trunks(Layout *layout) {
  const Slot *slots = layout->slots.at;
  for (Route *route = layout->routes.at; route < layout->routes.at + layout->routes.count; route++) {
    for (int i = 0; i < route->to.count; i++)
      route->length = (int)max64(route->length, slots[route->to.at[i]].row - slots[route->from].row - 1);
  }
  int longest = layout->row_count;
  while (count_waypoints(layout, longest) > MAX_WAYPOINTS) longest /= 2;
  for (int i = 0; i < layout->routes.count; i++) {
    if (layout->routes.at[i].length > longest) layout->routes.at[i].length = 0;
  }
}

// The trunk's vertices follow one another, from the one that is next to be added.
static void add_route(Grid *grid, const Layout *layout, const Route *route) {
  const Slot *source = &layout->slots.at[route->from];
  int first = grid->vertices.count;
  for (int i = 0; i < route->length; i++) {
    APPEND(grid->arena, grid->vertices, (Vertex){.is_waypoint = true, .row = source->row + 1 + i});
    APPEND(grid->arena, grid->segments,
           (Segment){{i ? first + i - 1 : route->from, first + i}, i ? MAIN_LINE : BRANCHING});
  }
  for (int i = 0; i < route->to.count; i++) {
    int passed = layout->slots.at[route->to.at[i]].row - source->row - 1;
    if (passed > route->length) continue;
    int priority = source->is_aside ? ASIDE : passed ? BRANCHING : MAIN_LINE;
    APPEND(grid->arena, grid->segments,
           (Segment){{passed ? first + passed - 1 : route->from, route->to.at[i]}, priority});
  }
}

static void attach_segments(Grid *grid) {
  for (Side side = ABOVE; side <= BELOW; side++) {
    Segment **room = NEW_ARRAY(grid->arena, Segment *, grid->segments.count);
    for (int i = 0; i < grid->segments.count; i++) grid->vertices.at[grid->segments.at[i].ends[!side]].degree[side]++;
    for (Vertex *vertex = grid->vertices.at; vertex < grid->vertices.at + grid->vertices.count; vertex++) {
      vertex->segments[side] = room;
      room += vertex->degree[side];
      vertex->degree[side] = 0;
    }
    for (int i = 0; i < grid->segments.count; i++) {
      Vertex *vertex = &grid->vertices.at[grid->segments.at[i].ends[!side]];
      vertex->segments[side][vertex->degree[side]++] = &grid->segments.at[i];
    }
  }
}

// ---- The whole

static void read_results(Arena *arena, const Grid *grid, Layout *layout) {
  const Vertex *vertex = grid->vertices.at;
  for (int i = 0; i < layout->slots.count; i++) layout->slots.at[i].x = vertex++->x;
  for (Route *route = layout->routes.at; route < layout->routes.at + layout->routes.count; route++) {
    route->trunk = NEW_ARRAY(arena, int, route->length);
    for (int i = 0; i < route->length; i++) route->trunk[i] = vertex++->x;
  }
  for (int i = 0; i < grid->vertices.count; i++)
    layout->width = (int)max64(layout->width, grid->vertices.at[i].x + grid->vertices.at[i].reach);
}

void lay_out(Arena *arena, Layout *layout) {
  if (!layout->slots.count) return;
  Grid grid = {arena_new(arena)};
  assign_rows(grid.arena, layout);
  measure_trunks(layout);
  grid.row_count = layout->row_count;
  for (const Slot *slot = layout->slots.at; slot < layout->slots.at + layout->slots.count; slot++)
    APPEND(grid.arena, grid.vertices, (Vertex){slot->reach, .row = slot->row});
  for (int i = 0; i < layout->routes.count; i++) add_route(&grid, layout, &layout->routes.at[i]);
  attach_segments(&grid);
  order_rows(&grid);
  place_vertices(&grid);
  read_results(arena, &grid, layout);
  arena_free(grid.arena);
}
