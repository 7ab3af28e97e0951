#include "jobs/view/drawing.h"

#include <ctype.h>

#include "base/escape.h"
#include "base/numbers.h"
#include "base/utf8.h"
#include "jobs/inspect/costs.h"
#include "jobs/inspect/weights.h"
#include "jobs/view/scopes.h"
#include "ops/constant.h"

enum { LONGEST_LABEL = 30, FEWEST_IN_SCOPE = 3, MAX_SCOPE_DEPTH = 12 };
// In pixels. The sizes of text are those in graph.css.
enum {
  TITLE_SIZE = 12,
  SMALL_SIZE = 10,
  PADDING = 12,
  TOGGLE_ROOM = 28,
  LEAST_WIDTH = 56,
  ONE_LINE = 26,
  TWO_LINES = 38
};

// ---- Boxes

// In ems: a little more than it takes in Helvetica.
static double character_width(uint32_t code) {
  if (code > '~') return code == L'\u00d7' ? 0.6 : 1;
  if (strchr("iljt.,:;/ I", (int)code)) return 0.33;
  if (strchr("mwMW", (int)code)) return 0.92;
  return isupper((int)code) ? 0.73 : 0.59;
}

static int text_width(const char *text, int size) {
  double ems = 0;
  for (Slice rest = slice_of_text(text); rest.size;) ems += character_width(take_character(&rest));
  return (int)(ems * size);
}

// As in "1×3×224×224".
static const char *shape_text(Arena *arena, const Type *type) {
  Buffer text = {.arena = arena};
  for (int axis = 0; axis < type->rank && !type->container; axis++) {
    if (axis) buffer_print(&text, "\u00d7");
    dim_print(&text, type->dims[axis]);
  }
  return text_ending(arena, buffer_text(&text), LONGEST_LABEL);
}

// Its largest weight: the number itself if it is one, else the shape.
static const char *weight_text(Arena *arena, const Layer *layer) {
  const Value *largest = NULL;
  for (int i = 0; i < layer->inputs.count; i++) {
    const Wire *wire = layer->inputs.at[i].wire;
    if (is_made_of_constants(wire->value) && (!largest || type_count(&wire->value->type) > type_count(&largest->type)))
      largest = wire->value;
  }
  if (!largest) return "";
  bool is_index = dtype_in(largest->type.dtype, INDEX_TYPES) && largest->type.rank < 2 && !largest->type.quantization;
  double number = 0;
  if (layer->inputs.count == 2 && (!is_index || work_of(layer->heaviest) == WORK_ARITHMETIC) &&
      constant_scalar(largest, &number))
    return format_text(arena, "%.5g", number);
  return type_count(&largest->type) > 1 && !is_index ? shape_text(arena, &largest->type) : "";
}

// That, and its fused activation.
static const char *subtitle_of(Arena *arena, const Layer *layer) {
  const char *weight = weight_text(arena, layer);
  for (int i = 0; i < layer->attributes.list.count; i++) {
    const Fact *fact = &layer->attributes.list.at[i];
    if (strstr(fact->name, "fused_activation") && !text_equals(fact->value, "NONE"))
      return format_text(arena, "%s%s%.16s", weight, *weight ? " \u00b7 " : "", fact->value);
  }
  return weight;
}

static const char *style_of(const Layer *layer) {
  static const char *const styles[] = {[WORK_NONE] = "shape",
                                       [WORK_SHAPE] = "shape",
                                       [WORK_MOVEMENT] = "movement",
                                       [WORK_CONVERSION] = "conversion",
                                       [WORK_ARITHMETIC] = "arithmetic",
                                       [WORK_ACTIVATION] = "activation",
                                       [WORK_POOLING] = "pooling",
                                       [WORK_NORMALIZATION] = "normalization",
                                       [WORK_PRODUCT] = "product",
                                       [WORK_CONTROL] = "control",
                                       [WORK_UNKNOWN] = "shape"};
  if (layer_problem(layer)) return "problem";
  return layer->inner.count ? "control" : styles[work_of(layer->heaviest)];
}

static Box layer_box(Drawings *drawings, const Layer *layer, bool groups_scopes) {
  Arena *arena = drawings->arena;
  if (layer->kind != LAYER_OPERATOR) {
    const Wire *wire = layer->kind == LAYER_INPUT ? layer->outputs.at[0] : layer->inputs.at[0].wire;
    const char *dtype = wire->value->type.dtype ? dtype_name(wire->value->type.dtype) : "";
    if (text_equals(layer->op, "state")) dtype = format_text(arena, "%s state", dtype);
    return (Box){layer->sheet->owner ? "port" : "terminal", *layer->name ? layer->name : layer->op,
                 layer->sheet->owner ? "" : dtype, layer};
  }
  Box box = {style_of(layer), layer->op, subtitle_of(arena, layer), layer};
  for (int i = 0; i < layer->inner.count; i++) {
    Drawing *pane = draw_sheet(drawings, layer->inner.at[i], groups_scopes);
    APPEND(arena, box.panes, pane);
  }
  return box;
}

static Box port_box(const Wire *wire) {
  const char *slash = strrchr(wire->name, '/');
  return (Box){"port", slash && slash[1] ? slash + 1 : *wire->name ? wire->name : "tensor", "", .wire = wire};
}

static int add_box(Arena *arena, Drawing *drawing, Box box, bool is_aside) {
  box.title = text_ending(arena, box.title, LONGEST_LABEL);
  int text = (int)max64(text_width(box.title, text_equals(box.style, "port") ? SMALL_SIZE : TITLE_SIZE),
                        text_width(box.subtitle, SMALL_SIZE));
  box.width = (int)round_up(max64(LEAST_WIDTH, text + 2 * PADDING + (box.panes.count ? TOGGLE_ROOM : 0)), 2);
  box.height = *box.subtitle ? TWO_LINES : ONE_LINE;
  APPEND(arena, drawing->boxes, box);
  APPEND(arena, drawing->layout.slots, (Slot){box.width / 2, is_aside});
  return drawing->boxes.count - 1;
}

// ---- One drawing

// A sheet's layers in the order of find_scopes().
typedef struct {
  Drawings *drawings;
  const ScopedLayer *layers;
  int *places;    // in that order, by a layer's position
  Map last_users; // from a wire to the last of the layers that takes it
  bool groups_scopes;
} Arrangement;

// A run of them.
typedef struct {
  const Arrangement *arrangement;
  int begin, end, depth;
  Drawing *drawing;
  int *boxes; // by a layer's place, from `begin`
  Map links;  // from a wire to the position of its link
} Sketch;

// Returns the position of the wire's link.
static int link_of(Sketch *sketch, const Wire *wire) {
  Arena *arena = sketch->arrangement->drawings->arena;
  Drawing *drawing = sketch->drawing;
  const int *known = map_get(&sketch->links, SLICE_OF(wire));
  if (known) return *known;
  int place = sketch->arrangement->places[wire->producer->position];
  int from =
      place >= sketch->begin ? sketch->boxes[place - sketch->begin] : add_box(arena, drawing, port_box(wire), false);
  map_put(&sketch->links, SLICE_OF(wire), arena_copy(arena, &drawing->links.count, sizeof(int)));
  APPEND(arena, drawing->links, (Link){wire, shape_text(arena, &wire->value->type)});
  APPEND(arena, drawing->layout.routes, (Route){from});
  return drawing->links.count - 1;
}

// Adds the box that stands for the layers in [begin, end), with the links into it.
static void add_linked_box(Sketch *sketch, Box box, int begin, int end) {
  const Arrangement *arrangement = sketch->arrangement;
  Arena *arena = arrangement->drawings->arena;
  LIST(int) links = {0};
  for (int place = begin; place < end; place++) {
    const Layer *layer = arrangement->layers[place].layer;
    for (int i = 0; i < layer->inputs.count; i++) {
      const Wire *wire = layer->inputs.at[i].wire;
      if (!wire->producer || arrangement->places[wire->producer->position] >= begin) continue;
      int link = link_of(sketch, wire);
      APPEND(arena, links, link);
    }
  }
  int index = add_box(arena, sketch->drawing, box, box.layer && arrangement->layers[begin].is_aside);
  for (int place = begin; place < end; place++) sketch->boxes[place - sketch->begin] = index;
  for (int i = 0; i < links.count; i++) {
    Route *route = &sketch->drawing->layout.routes.at[links.at[i]];
    if (!route->to.count || route->to.at[route->to.count - 1] != index) APPEND(arena, route->to, index);
  }
}

static void add_exits(Sketch *sketch) {
  const Arrangement *arrangement = sketch->arrangement;
  Arena *arena = arrangement->drawings->arena;
  for (int place = sketch->begin; place < sketch->end; place++) {
    const Layer *layer = arrangement->layers[place].layer;
    for (int i = 0; i < layer->outputs.count; i++) {
      const Wire *wire = layer->outputs.at[i];
      const ScopedLayer *last_user = map_get(&arrangement->last_users, SLICE_OF(wire));
      if (!last_user || last_user < &arrangement->layers[sketch->end]) continue;
      int link = link_of(sketch, wire);
      int port = add_box(arena, sketch->drawing, port_box(wire), false);
      APPEND(arena, sketch->drawing->layout.routes.at[link].to, port);
    }
  }
}

// A box's links say each shape once, with room for it on either side of the line.
static void settle_labels(Arena *arena, Drawing *drawing) {
  Map said = {.arena = arena};
  for (int i = 0; i < drawing->links.count; i++) {
    Link *link = &drawing->links.at[i];
    int from = drawing->layout.routes.at[i].from;
    Slot *slot = &drawing->layout.slots.at[from];
    Slice key = slice_of_text(format_text(arena, "%d %s", from, link->label));
    if (map_get(&said, key) || slot->is_aside) link->label = "";
    map_put(&said, key, link);
    slot->reach = (int)max64(slot->reach, text_width(link->label, SMALL_SIZE));
  }
}

// A label goes on the right, unless only that side has a line in its way. Those of one box stand below each other.
static void place_labels(Arena *arena, Drawing *drawing) {
  enum { LABEL_OFFSET = 6, FIRST_LINE = 13, LINE_HEIGHT = 11, MOST_LINES = 3 };
  const Layout *layout = &drawing->layout;
  struct {
    bool goes_left, goes_right;
    int lines;
  } *exits = arena_array(arena, (size_t)layout->slots.count, sizeof *exits);
  for (const Route *route = layout->routes.at; route < layout->routes.at + layout->routes.count; route++) {
    const Slot *source = &layout->slots.at[route->from];
    for (int i = 0; i < route->to.count; i++) {
      const Slot *target = &layout->slots.at[route->to.at[i]];
      int x = route->length && target->row > source->row + 1 ? route->trunk[0] : target->x;
      exits[route->from].goes_left |= x < source->x - LABEL_OFFSET;
      exits[route->from].goes_right |= x > source->x + LABEL_OFFSET;
    }
  }
  for (int i = 0; i < drawing->links.count; i++) {
    Link *link = &drawing->links.at[i];
    int from = layout->routes.at[i].from;
    if (exits[from].lines == MOST_LINES) link->label = "";
    if (!*link->label) continue;
    link->label_x = exits[from].goes_right && !exits[from].goes_left ? -LABEL_OFFSET : LABEL_OFFSET;
    link->label_y = FIRST_LINE + LINE_HEIGHT * exits[from].lines++;
  }
}

// ---- Scopes

// The scope that all the operators in [begin, end) are in, and how many there are.
static Slice scope_of_run(const Arrangement *arrangement, int begin, int end, int *count) {
  Slice scope = {0};
  for (const ScopedLayer *item = &arrangement->layers[begin]; item < &arrangement->layers[end]; item++) {
    if (item->layer->kind == LAYER_OPERATOR) scope = (*count)++ ? common_scope(scope, item->scope) : item->scope;
  }
  return scope;
}

// Where the layers from `begin` leave the first scope inside the sketch's own, whose name has `offset` bytes.
static int end_of_run(const Sketch *sketch, int begin, size_t offset) {
  const ScopedLayer *layers = sketch->arrangement->layers;
  int end = begin + 1;
  while (end < sketch->end && common_scope(layers[begin].scope, layers[end].scope).size > offset) end++;
  return end;
}

static Drawing *draw_run(const Arrangement *arrangement, int begin, int end, int depth);

static void add_run(Sketch *sketch, int begin, int end, size_t offset) {
  const Arrangement *arrangement = sketch->arrangement;
  Arena *arena = arrangement->drawings->arena;
  int count = 0;
  Slice scope = scope_of_run(arrangement, begin, end, &count);
  if (count < FEWEST_IN_SCOPE) {
    for (int place = begin; place < end; place++)
      add_linked_box(sketch,
                     layer_box(arrangement->drawings, arrangement->layers[place].layer, arrangement->groups_scopes),
                     place, place + 1);
    return;
  }
  const char *name = slice_to_text(arena, (Slice){scope.data, scope.size - 1});
  Box box = {"scope", name + offset, format_text(arena, "%d nodes", count), .scope = name};
  Drawing *pane = draw_run(arrangement, begin, end, sketch->depth + 1);
  APPEND(arena, box.panes, pane);
  arrangement->drawings->scope_count++;
  add_linked_box(sketch, box, begin, end);
}

static Drawing *draw_run(const Arrangement *arrangement, int begin, int end, int depth) {
  Drawings *drawings = arrangement->drawings;
  Arena *arena = drawings->arena;
  Drawing *drawing = NEW(arena, Drawing);
  *drawing = (Drawing){drawings->all.count, ""};
  APPEND(arena, drawings->all, drawing);
  Sketch sketch = {arrangement, begin, end, depth, drawing, NEW_ARRAY(arena, int, end - begin), {.arena = arena}};
  bool may_group = arrangement->groups_scopes && depth < MAX_SCOPE_DEPTH;
  size_t offset = scope_of_run(arrangement, begin, end, &(int){0}).size;
  for (int place = begin, next = 0; place < end; place = next) {
    next = may_group ? end_of_run(&sketch, place, offset) : place + 1;
    add_run(&sketch, place, next, offset);
  }
  add_exits(&sketch);
  settle_labels(arena, drawing);
  lay_out(arena, &drawing->layout);
  place_labels(arena, drawing);
  return drawing;
}

Drawing *draw_sheet(Drawings *drawings, const Sheet *sheet, bool groups_scopes) {
  Arena *arena = drawings->arena;
  int count = sheet->layers.count;
  Arrangement arrangement = {
      drawings, find_scopes(arena, sheet), NEW_ARRAY(arena, int, count), {.arena = arena}, groups_scopes};
  for (int place = 0; place < count; place++) {
    const Layer *layer = arrangement.layers[place].layer;
    arrangement.places[layer->position] = place;
    for (int i = 0; i < layer->inputs.count; i++)
      map_put(&arrangement.last_users, SLICE_OF(layer->inputs.at[i].wire), &arrangement.layers[place]);
  }
  Drawing *drawing = draw_run(&arrangement, 0, count, 0);
  drawing->name = sheet->name;
  return drawing;
}
