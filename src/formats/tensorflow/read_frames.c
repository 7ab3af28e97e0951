// The control flow of TensorFlow 1 is spread over single nodes: values enter a loop through Enter and leave it through
// Exit, and enter a branch through Switch and leave it through Merge. This file finds where each operation lies, and
// then, from the inside out, puts one operation with two blocks in the place of each loop and each pair of branches.
// Inside the blocks, those nodes only pass their input on.
#include "formats/tensorflow/reader.h"

enum { MAX_NESTING = 64 };

// The top level has no construct. A side is the output of the Switches; a loop has only side 0.
typedef struct {
  struct Construct *construct;
  intptr_t side;
} Place;

typedef struct Construct {
  Place outside;
  bool is_loop;
  Edge predicate;
} Construct;

typedef struct {
  Place place;
  Construct *opens, *closes; // for a branch's Switch; for its Merge, and for an Exit
  int stage;                 // how many branches come before it, one after the other
} Site;

typedef struct {
  Reader *reader;
  Arena *arena;
  Edges roots;
  Map *fed;
  Map sites;           // by operation
  Map loops, branches; // by the frame's name; by the place and the predicate
  bool has_moved;
} Frames;

static bool is_switch(const Operation *operation) {
  return tf_is(operation, "Switch") || tf_is(operation, "RefSwitch");
}
static bool is_enter(const Operation *operation) { return tf_is(operation, "Enter") || tf_is(operation, "RefEnter"); }

static Operations needed_operations(Frames *frames) {
  return tf_walk(frames->arena, frames->roots, tf_is_listed, frames->fed);
}

// ---- Places

static Site *site_of(Frames *frames, const Operation *operation) {
  Site *site = map_get(&frames->sites, SLICE_OF(operation));
  if (!site) map_put(&frames->sites, SLICE_OF(operation), site = NEW(frames->arena, Site));
  return site;
}

static Place place_of(Frames *frames, Edge edge) {
  if (tf_is_listed(frames->fed, edge)) return (Place){0};
  const Site *site = site_of(frames, edge.from);
  return site->opens && edge.output != CONTROL ? (Place){site->opens, edge.output} : site->place;
}

static int depth_of(Place place) {
  int depth = 0;
  for (; place.construct; place = place.construct->outside)
    require(++depth <= MAX_NESTING, "branches and loops are nested more than %d deep, or in each other", MAX_NESTING);
  return depth;
}

static bool lies_in(Place place, const Construct *construct) {
  while (place.construct && place.construct != construct) place = place.construct->outside;
  return place.construct;
}

static Place deepest_input(Frames *frames, const Operation *operation) {
  Place deepest = {0};
  for (int i = 0; i < operation->inputs.count; i++) {
    Place place = place_of(frames, operation->inputs.at[i]);
    if (depth_of(place) > depth_of(deepest)) deepest = place;
  }
  return deepest;
}

static Construct *find_construct(Frames *frames, Map *constructs, Slice key, Construct fresh) {
  Construct *construct = map_get(constructs, key);
  if (!construct) map_put(constructs, key, construct = arena_copy(frames->arena, &fresh, sizeof fresh));
  return construct;
}

// A constant may enter from further out than the loop lies, so a later Enter can move the whole loop.
static void place_enter(Frames *frames, const Operation *enter, Site *site) {
  Slice name = get_bytes(own_attribute(enter->node, "frame_name"), TF_ATTR_VALUE__S);
  Construct *loop = find_construct(frames, &frames->loops, name, (Construct){site->place, .is_loop = true});
  if (depth_of(site->place) > depth_of(loop->outside)) {
    loop->outside = site->place;
    frames->has_moved = true;
  }
  site->place = (Place){loop};
}

static void place_switch(Frames *frames, const Operation *operation, Site *site) {
  Edge predicate = tf_data_input(operation, 1);
  while (tf_is(predicate.from, "Identity") && !tf_is_listed(frames->fed, predicate))
    predicate = tf_data_input(predicate.from, 0);
  if (!predicate.from) return;
  if (tf_is(predicate.from, "LoopCond")) {
    if (site->place.construct && site->place.construct->is_loop) site->place.construct->predicate = predicate;
    return;
  }
  struct {
    Place place;
    Edge predicate;
  } key = {site->place, predicate};
  site->opens = find_construct(frames, &frames->branches, SLICE_OF(key), (Construct){site->place, false, predicate});
}

static Construct *merged_branches(Frames *frames, const Operation *merge) {
  Edge first = tf_data_input(merge, 0);
  Edge second = tf_data_input(merge, 1);
  if (!second.from || tf_data_input(merge, 2).from || merge->back_edge.from) return NULL;
  Place a = place_of(frames, first);
  Place b = place_of(frames, second);
  return a.construct == b.construct && a.side + b.side == 1 ? a.construct : NULL;
}

static void place_operation(Frames *frames, const Operation *operation) {
  Site *site = site_of(frames, operation);
  *site = (Site){deepest_input(frames, operation)};
  Construct *around = site->place.construct;
  if (is_enter(operation)) place_enter(frames, operation, site);
  if (is_switch(operation)) place_switch(frames, operation, site);
  if (tf_is(operation, "Merge")) site->closes = merged_branches(frames, operation);
  if (tf_is(operation, "Exit") && around && around->is_loop) site->closes = around;
  if (site->closes) site->place = site->closes->outside;
}

// ---- Blocks

typedef struct {
  Frames *frames;
  const Construct *construct;
  Operation *whole;
  Block shared; // what both blocks take
  Map taken;    // those edges
} Enclosure;

static Enclosure begin_enclosure(Frames *frames, const Construct *construct, const Operation *end,
                                 const char *op_name) {
  Operation *whole = NEW(frames->arena, Operation);
  const char *slash = strrchr(end->name, '/');
  whole->name = slash ? slice_to_text(frames->arena, (Slice){end->name, (size_t)(slash - end->name)}) : end->name;
  whole->op_name = op_name;
  whole->row = map_get(&frames->reader->rows, slice_of_text(op_name));
  site_of(frames, whole)->place = construct->outside;
  return (Enclosure){frames, construct, whole, .taken = {.arena = frames->arena}};
}

// The blocks get `inner` from the whole's input `outer`, which may have no source.
static void take_edge(Enclosure *enclosure, Edge outer, Edge inner) {
  Arena *arena = enclosure->frames->arena;
  map_put(&enclosure->taken, SLICE_OF(inner), inner.from);
  if (outer.from) APPEND(arena, enclosure->whole->inputs, outer);
  APPEND(arena, *(inner.output == CONTROL ? &enclosure->shared.given : &enclosure->shared.parameters), inner);
}

static bool is_border(void *context, Edge edge) {
  Enclosure *enclosure = context;
  if (tf_is_listed(&enclosure->taken, edge)) return true;
  if (lies_in(place_of(enclosure->frames, edge), enclosure->construct)) return false;
  take_edge(enclosure, edge, edge);
  return true;
}

static void finish_enclosure(Enclosure *enclosure, const Edges results[2]) {
  Arena *arena = enclosure->frames->arena;
  for (int side = 0; side < 2; side++) {
    Operations inside = tf_walk(arena, results[side], is_border, enclosure);
    for (int i = 0; i < inside.count; i++) {
      Operation *operation = inside.at[i];
      if (operation->is_enclosed && operation->row && operation->row->writes && !enclosure->construct->is_loop)
        enclosure->whole->problem =
            "an assignment in branches whose results are needed at different times is not supported";
      const Site *site = site_of(enclosure->frames, operation);
      operation->is_enclosed |= (site->opens ? site->opens : site->place.construct) == enclosure->construct;
    }
  }
  for (int side = 0; side < 2; side++) {
    enclosure->shared.results = results[side];
    enclosure->whole->blocks[side] = arena_copy(arena, &enclosure->shared, sizeof(Block));
  }
}

static void redirect(Enclosure *enclosure, Operation *end, int output) {
  end->inputs = (Edges){0};
  end->is_enclosed = true;
  APPEND(enclosure->frames->arena, end->inputs, (Edge){enclosure->whole, output});
}

// The first block is that of the true branch.
static void enclose_branches(Frames *frames, const Construct *construct, Operations merges) {
  Enclosure enclosure = begin_enclosure(frames, construct, merges.at[0], "If");
  Edges results[2] = {0};
  APPEND(frames->arena, enclosure.whole->inputs, construct->predicate);
  for (int i = 0; i < merges.count; i++) {
    for (int input = 0; input < 2; input++) {
      Edge edge = tf_data_input(merges.at[i], input);
      APPEND(frames->arena, results[!place_of(frames, edge).side], edge);
    }
  }
  finish_enclosure(&enclosure, results);
  enclosure.whole->output_count = merges.count;
  for (int i = 0; i < merges.count; i++) redirect(&enclosure, merges.at[i], i);
}

static void take_variable(Enclosure *enclosure, Operation *merge) {
  const Operation *enter = tf_data_input(merge, 0).from;
  require(is_enter(enter) && tf_data_input(enter, 0).from, "node '%s' (Merge): a loop's variable has no initial value",
          merge->name);
  take_edge(enclosure, tf_data_input(enter, 0), (Edge){merge, 0});
  take_edge(enclosure, (Edge){0}, (Edge){merge, CONTROL});
  for (int i = 1; i < enter->inputs.count; i++) {
    if (enter->inputs.at[i].output == CONTROL)
      APPEND(enclosure->frames->arena, enclosure->whole->inputs, enter->inputs.at[i]);
  }
}

// The members are the Merges of its variables, and its Exits. The first block is the test.
static void enclose_loop(Frames *frames, const Construct *loop, Operations members) {
  Arena *arena = frames->arena;
  Enclosure enclosure = begin_enclosure(frames, loop, members.at[0], "While");
  require(loop->predicate.from, "the loop '%s' has no condition", enclosure.whole->name);
  Edges results[2] = {0};
  Map positions = {.arena = arena};
  APPEND(arena, results[0], loop->predicate);
  for (int i = 0; i < members.count; i++) {
    if (!members.at[i]->back_edge.from) continue;
    map_put(&positions, SLICE_OF(members.at[i]), arena_copy(arena, &results[1].count, sizeof(int)));
    take_variable(&enclosure, members.at[i]);
    APPEND(arena, results[1], members.at[i]->back_edge);
  }
  finish_enclosure(&enclosure, results);
  enclosure.whole->output_count = results[1].count;
  for (int i = 0; i < members.count; i++) {
    if (members.at[i]->back_edge.from) continue;
    const Operation *gate = tf_data_input(members.at[i], 0).from;
    const Operation *merge = is_switch(gate) ? tf_data_input(gate, 0).from : NULL;
    const int *position = map_get(&positions, SLICE_OF(merge));
    require(position, "node '%s' (Exit): its value is not one of the loop's variables", members.at[i]->name);
    redirect(&enclosure, members.at[i], *position);
  }
}

// ---- From the inside out

typedef struct {
  const Construct *construct;
  intptr_t stage;
} GroupKey;

typedef struct {
  GroupKey key;
  Operations members;
} Group;

// One predicate may choose several times, each after the other. Merges of one stage cannot depend on each other.
static GroupKey group_of(Frames *frames, const Operation *operation, int depth, bool of_loops) {
  Site *site = site_of(frames, operation);
  Construct *construct = operation->back_edge.from ? site->place.construct : site->closes;
  bool belongs = construct && construct->is_loop == of_loops && depth_of((Place){construct}) == depth;
  site->stage = 0;
  for (int i = 0; i < operation->inputs.count; i++) {
    int stage = site_of(frames, operation->inputs.at[i].from)->stage + belongs;
    if (stage > site->stage) site->stage = stage;
  }
  return belongs && (of_loops || site->closes) ? (GroupKey){construct, of_loops ? 0 : site->stage} : (GroupKey){0};
}

static void enclose_all(Frames *frames, int depth, bool of_loops) {
  Arena *arena = frames->arena;
  Operations order = needed_operations(frames);
  Map by_key = {.arena = arena};
  LIST(Group *) groups = {0};
  for (int i = 0; i < order.count; i++) {
    GroupKey key = group_of(frames, order.at[i], depth, of_loops);
    if (!key.construct) continue;
    Group *group = map_get(&by_key, SLICE_OF(key));
    if (!group) {
      map_put(&by_key, SLICE_OF(key), group = arena_copy(arena, &(Group){key}, sizeof *group));
      APPEND(arena, groups, group);
    }
    APPEND(arena, group->members, order.at[i]);
  }
  for (int i = 0; i < groups.count; i++)
    (of_loops ? enclose_loop : enclose_branches)(frames, groups.at[i]->key.construct, groups.at[i]->members);
}

void tf_gather_frames(Reader *reader, Edges roots, Map *fed) {
  Map empty = {.arena = reader->arena};
  Frames frames = {reader, reader->arena, roots, fed, empty, empty, empty};
  Operations order = needed_operations(&frames);
  for (int i = 0; i < order.count; i++) frames.has_moved |= is_switch(order.at[i]) || is_enter(order.at[i]);
  int depth = 0;
  for (int round = 0; frames.has_moved; round++) {
    require(round <= MAX_NESTING, "its loops are not properly nested");
    frames.has_moved = false;
    for (int i = 0; i < order.count; i++) {
      place_operation(&frames, order.at[i]);
      const Site *site = site_of(&frames, order.at[i]);
      int own = depth_of(site->place) + (site->opens != NULL);
      if (own > depth) depth = own;
    }
  }
  for (; depth > 0; depth--) {
    enclose_all(&frames, depth, true);
    enclose_all(&frames, depth, false);
  }
}
