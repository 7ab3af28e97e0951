// What readers and writers have in common.
#pragma once

#include "formats/format.h"
#include "ops/compose.h"
#include "wire/message.h"

// Adds one use of an operator to the model's counts. `index` is the reader's own, and starts empty.
void count_operator(Model *model, Map *index, const char *name);

Value *new_model_input(Arena *arena, const Source *source, const char *name, Type declared);

// For a reader that enters a branch, a loop or a call. Each fails past its limit.
void require_shallow(int depth);
void count_inlined_nodes(int *total, int count);

// Reads one node of a file. If the reader fails, or an input has no type, the node becomes opaque, so that one run
// can report every such node. `read` returns at least `output_count` values.
Values read_or_give_up(Builder *builder, Origin origin, Values inputs, int output_count, Value *(*read)(void *context),
                       void *context);

// read_or_give_up() records its node with these two. So does a reader that inlines a call by itself: the nodes that it
// reads between them are shown inside the call. The origin is copied.
FileNode *file_node_begin(Builder *builder, Origin origin, Values inputs);
void file_node_end(Builder *builder, FileNode *node, Values outputs);

// Names the first node of the model that could not be read, and the reason; NULL if there is none.
const char *first_unread_node(Arena *arena, const Model *model);
// Fails with the reasons if the graph has nodes that could not be read: the node around it cannot be read either.
void require_no_opaque_nodes(Arena *arena, const Graph *graph);
// graph_finish(), and then that.
const Graph *finish_inner_graph(Arena *arena, Values inputs, Values outputs);

// For a target's rewrite: a composite that looks as if the file had had it, so that the format's writer emits `native`.
// define() builds its one result, and gets `native` too.
typedef Value *(*Definition)(Builder *builder, Values operands, const void *native);
Value *build_as_native(Builder *builder, const void *family, const void *native, Values operands, Definition define);

// An input for a loop's draft body: the loop will find which sizes stay as they are.
Value *loop_variable(Arena *arena, const Value *initial, const char *name);

// For a writer's table of what it has written. Equal constants have one key.
static inline uint64_t value_key(const Value *value) {
  return value->is_constant ? value->fingerprint : (uintptr_t)value;
}

// The constant's bytes, produced when the file is written.
Payload constant_payload(const Value *constant);
