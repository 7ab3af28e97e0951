// The order in which a graph's nodes are read: the file's, except that a node waits for those that it needs.
#include "formats/onnx/reader.h"

typedef LIST(Slice) Names;

static void define_all(Map *defined, const Message *graph, int field, int name_field) {
  for (int i = 0; i < field_count(graph, field); i++)
    map_put(defined, get_bytes(get_message_at(graph, field, i), name_field), graph);
}

static void add_needs(Reader *reader, const Message *node, Names *needs);

// What an inner graph takes from those around it.
static const Names *free_names(Reader *reader, const Message *graph) {
  Names *needs = map_get(&reader->free_names, SLICE_OF(graph));
  if (needs) return needs;
  Arena *arena = reader->arena;
  needs = NEW(arena, Names);
  Map defined = {.arena = arena};
  Names used = {0};
  define_all(&defined, graph, ONNX_GRAPH__INPUT, ONNX_VALUE_INFO__NAME);
  define_all(&defined, graph, ONNX_GRAPH__INITIALIZER, ONNX_TENSOR__NAME);
  for (int i = 0; i < field_count(graph, ONNX_GRAPH__NODE); i++) {
    const Message *node = get_message_at(graph, ONNX_GRAPH__NODE, i);
    add_needs(reader, node, &used);
    for (int j = 0; j < field_count(node, ONNX_NODE__OUTPUT); j++)
      map_put(&defined, get_bytes_at(node, ONNX_NODE__OUTPUT, j), node);
  }
  for (int i = 0; i < field_count(graph, ONNX_GRAPH__OUTPUT); i++)
    APPEND(arena, used, get_bytes(get_message_at(graph, ONNX_GRAPH__OUTPUT, i), ONNX_VALUE_INFO__NAME));
  for (int i = 0; i < used.count; i++) {
    if (map_get(&defined, used.at[i])) continue;
    map_put(&defined, used.at[i], graph);
    APPEND(arena, *needs, used.at[i]);
  }
  map_put(&reader->free_names, SLICE_OF(graph), needs);
  return needs;
}

static void add_inner_needs(Reader *reader, const Message *node, Names *needs) {
  for (int i = 0; i < field_count(node, ONNX_NODE__ATTRIBUTE); i++) {
    const Message *graph = get_message(get_message_at(node, ONNX_NODE__ATTRIBUTE, i), ONNX_ATTRIBUTE__G);
    const Names *inner = graph ? free_names(reader, graph) : NULL;
    for (int j = 0; inner && j < inner->count; j++) APPEND(reader->arena, *needs, inner->at[j]);
  }
}

static void add_needs(Reader *reader, const Message *node, Names *needs) {
  for (int i = 0; i < field_count(node, ONNX_NODE__INPUT); i++)
    APPEND(reader->arena, *needs, get_bytes_at(node, ONNX_NODE__INPUT, i));
  add_inner_needs(reader, node, needs);
}

Value *untyped_capture(Scope *scope, const Message *node) {
  Names needs = {0};
  add_inner_needs(scope->reader, node, &needs);
  for (int i = 0; i < needs.count; i++) {
    const Scope *home = scope_defining(scope, needs.at[i]);
    const Value *value = home ? map_get(&home->values, needs.at[i]) : NULL;
    if (value && !value->is_constant && value->type.dtype == DTYPE_UNKNOWN) return scope_find(scope, needs.at[i]);
  }
  return NULL;
}

typedef enum { UNSEEN, WAITING, READ } Progress;

typedef struct {
  const Message *node;
  Progress progress;
  Names needs;
  int needs_met;
} Task;

// The next task that has to come before this one; NULL if there is none.
static Task *next_prerequisite(Scope *scope, const Map *producers, Task *task) {
  Arena *arena = scope->reader->arena;
  for (; task->needs_met < task->needs.count; task->needs_met++) {
    Slice name = task->needs.at[task->needs_met];
    Task *producer = name.size && !scope_defining(scope, name) ? map_get(producers, name) : NULL;
    if (!producer || producer->progress == READ) continue;
    if (producer->progress == UNSEEN) return producer;
    Origin origin = node_origin(scope, task->node);
    fail("%s: its input '%s' depends on the node itself: the graph has a cycle", origin_text(arena, &origin),
         slice_to_text(arena, name));
  }
  return NULL;
}

static void read_sorting(Scope *scope, const Message *owner, int field, int first) {
  Arena *scratch = arena_new(scope->reader->arena);
  int count = field_count(owner, field);
  Task *tasks = NEW_ARRAY(scratch, Task, count);
  Map producers = {.arena = scratch};
  for (int i = count - 1; i >= first; i--) {
    const Message *node = tasks[i].node = get_message_at(owner, field, i);
    add_needs(scope->reader, node, &tasks[i].needs);
    for (int j = 0; j < field_count(node, ONNX_NODE__OUTPUT); j++)
      map_put(&producers, get_bytes_at(node, ONNX_NODE__OUTPUT, j), &tasks[i]);
  }
  LIST(Task *) stack = {0};
  for (int i = first; i < count; i++) {
    if (tasks[i].progress == UNSEEN) APPEND(scratch, stack, &tasks[i]);
    while (stack.count) {
      Task *task = stack.at[stack.count - 1];
      task->progress = WAITING;
      Task *earlier = next_prerequisite(scope, &producers, task);
      if (earlier) {
        APPEND(scratch, stack, earlier);
        continue;
      }
      read_node(scope, task->node);
      task->progress = READ;
      stack.count--;
    }
  }
  arena_free(scratch);
}

// Most files list their nodes in an order that works.
void read_nodes_in_order(Scope *scope, const Message *owner, int field) {
  Names needs = {0};
  for (int i = 0, count = field_count(owner, field); i < count; i++) {
    const Message *node = get_message_at(owner, field, i);
    needs.count = 0;
    add_needs(scope->reader, node, &needs);
    for (int j = 0; j < needs.count; j++) {
      if (!needs.at[j].size || scope_defining(scope, needs.at[j])) continue;
      read_sorting(scope, owner, field, i);
      return;
    }
    read_node(scope, node);
  }
}
