// The order in which a graph's nodes are read: the file's, except that a node waits for those that it needs.
#include "formats/onnx/reader.h"

typedef LIST(Slice) Names;

static void define_all(Map *defined, const Message *graph, int field, int name_field) {
  for (int i = 0; i < field_count(graph, field); i++)
    map_put(defined, get_bytes(get_message_at(graph, field, i), name_field), graph);
}

static void add_needs(Arena *arena, const Message *node, Names *needs);

// What an inner graph takes from those around it.
static void add_free_names(Arena *arena, const Message *graph, Names *needs) {
  Map defined = {.arena = arena};
  Names used = {0};
  define_all(&defined, graph, ONNX_GRAPH__INPUT, ONNX_VALUE_INFO__NAME);
  define_all(&defined, graph, ONNX_GRAPH__INITIALIZER, ONNX_TENSOR__NAME);
  for (int i = 0; i < field_count(graph, ONNX_GRAPH__NODE); i++) {
    const Message *node = get_message_at(graph, ONNX_GRAPH__NODE, i);
    add_needs(arena, node, &used);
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
}

static void add_inner_needs(Arena *arena, const Message *node, Names *needs) {
  for (int i = 0; i < field_count(node, ONNX_NODE__ATTRIBUTE); i++) {
    const Message *graph = get_message(get_message_at(node, ONNX_NODE__ATTRIBUTE, i), ONNX_ATTRIBUTE__G);
    if (graph) add_free_names(arena, graph, needs);
  }
}

static void add_needs(Arena *arena, const Message *node, Names *needs) {
  for (int i = 0; i < field_count(node, ONNX_NODE__INPUT); i++)
    APPEND(arena, *needs, get_bytes_at(node, ONNX_NODE__INPUT, i));
  add_inner_needs(arena, node, needs);
}

Value *untyped_capture(Scope *scope, const Message *node) {
  Names needs = {0};
  add_inner_needs(scope->reader->arena, node, &needs);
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

void read_nodes_in_order(Scope *scope, const Message *owner, int field) {
  Arena *scratch = arena_new(scope->reader->arena);
  int count = field_count(owner, field);
  Task *tasks = NEW_ARRAY(scratch, Task, count);
  Map producers = {.arena = scratch};
  for (int i = count - 1; i >= 0; i--) {
    const Message *node = tasks[i].node = get_message_at(owner, field, i);
    add_needs(scratch, node, &tasks[i].needs);
    for (int j = 0; j < field_count(node, ONNX_NODE__OUTPUT); j++)
      map_put(&producers, get_bytes_at(node, ONNX_NODE__OUTPUT, j), &tasks[i]);
  }
  LIST(Task *) stack = {0};
  for (int i = 0; i < count; i++) {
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
