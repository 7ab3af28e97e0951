// The IR: pure SSA graphs. A finished graph never changes; a pass builds a new one.
#pragma once

#include "ir/attributes.h"
#include "ir/op.h"
#include "ir/tensor.h"

typedef struct Node Node;
typedef struct Graph Graph;
typedef struct Value Value;

// An absent optional operand is NULL.
typedef struct {
  Value **at;
  int count;
} Values;

#define VALUES(...) ((Values){(Value *[]){__VA_ARGS__}, (int)(sizeof((Value *[]){__VA_ARGS__}) / sizeof(Value *))})

// Makes the elements of a constant that its file stores in another form. It may fail.
typedef struct {
  void (*decode)(const void *source, const Tensor *elements);
  const void *source;
} Decoder;

struct Value {
  Type type;
  const char *name; // of the source's tensor that it equals, up to layout; may be NULL
  Node *producer;   // NULL for an input or a literal; for a lazy constant, its recipe
  int index;        // among its graph's values
  int uses;

  // A constant belongs to no graph, and any number of graphs may share it.
  bool is_constant;
  bool is_trainable;      // or is made of one that is: it counts as equal to nothing else
  int recipe_size;        // how many nodes evaluating it takes
  const void *data;       // NULL if lazy; possibly misaligned
  const Decoder *decoder; // of a lazy constant that has no recipe
  uint64_t fingerprint;   // equal in constants that are known to be equal

  const Dim *contents; // of a small integer tensor that is not constant, if anything is known
  Values members;      // set only in a tuple, which stands for several results while a graph is being built
};

// Where a node came from, in the words of the source file.
typedef struct {
  const char *name, *op_name;
  const char *problem; // why an OP_OPAQUE node could not be read; NULL if it only follows such a node
  const void *native;  // the node as its own format has it, for that format's writer; may be NULL
  bool is_unknown;     // the problem is only that its operator is not known, so that writer may write it back
  bool is_unsupported; // the node may well be valid: the problem is a gap in nnferry
  const void *family;  // whose `native` it is: that format's schema. Only a format that writes nodes back needs it
} Origin;

struct Node {
  Op op;
  int index; // in its graph, from 1; 0 until the graph is finished
  Attributes attributes;
  Values inputs, outputs;
  const Graph *graphs[2]; // closed: they get everything but constants as inputs
  const Origin *origin;
};

struct Graph {
  Values inputs, outputs;
  LIST(Node *) nodes; // each after those that it depends on
  int value_count;
};

Values values_new(Arena *arena, int count);
Values values_copy(Arena *arena, Values values);
Values values_join(Arena *arena, Values first, Values second);
static inline Values values_from(Values values, int first) { return (Values){values.at + first, values.count - first}; }

typedef LIST(Value *) ValueList;
static inline Values listed_values(ValueList list) { return (Values){list.at, list.count}; }

Value *value_new(Arena *arena, const Type *type, const char *name);
// NULL for an input, and for a constant, which may have a recipe but is computed by no graph.
static inline const Node *live_producer(const Value *value) { return value->is_constant ? NULL : value->producer; }

// Collects the nodes that the outputs need, ordered by a walk from the outputs, so that the order does not depend on
// how a compiler evaluated the calls that built them.
Graph *graph_finish(Arena *arena, Values inputs, Values outputs);

static inline Value *node_input(const Node *node, int index) {
  return index < node->inputs.count ? node->inputs.at[index] : NULL;
}
static inline Type *input_type(const Node *node, int index) { return &node->inputs.at[index]->type; }
static inline Type *output_type(const Node *node) { return &node->outputs.at[0]->type; }

// As in "node 'conv1' (Conv)".
const char *origin_text(Arena *arena, const Origin *origin);
// Raises the failure again, with the origin as its place unless it has one.
_Noreturn void raise_at(Failure *failure, const Origin *origin);

// Calls visit() on each node of the graph and of its branches and loops.
void graph_visit(const Graph *graph, void (*visit)(const Node *node, void *context), void *context);
