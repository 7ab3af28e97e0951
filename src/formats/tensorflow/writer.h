// The TensorFlow writer's own parts.
#pragma once

#include "formats/tensorflow/checkpoint.h"
#include "formats/tensorflow/files.h"

// ---- counterparts.c, target.c

// An IR operator's counterpart, or the commonest of them.
typedef struct {
  const char *name;
  unsigned types; // that it has kernels for
} TfCounterpart;

extern const TfCounterpart tf_counterparts[OP_COUNT];

// The type that holds the values of a storage type, which TensorFlow's kernels do not take.
DType tf_carrier_of(DType dtype);
static inline int carried_type(DType dtype) { return dtype_to_tf(tf_carrier_of(dtype)); }
bool is_native_depthwise(const Node *node);

// ---- write_graph.c

// A NodeDef, or a function's argument. It is named as late as possible, so that it can take the name of its value.
typedef struct {
  Message *message; // NULL for an argument
  const Message *definition;
  const char *wish, *name;
  int64_t argument_type;
} Written;

// A tensor in the file.
typedef struct {
  Written *source;
  int index;
} Wire;

typedef struct {
  Wire *at;
  int count, capacity;
} Wires;

#define WIRES(...) ((Wires){(Wire[]){__VA_ARGS__}, (int)(sizeof((Wire[]){__VA_ARGS__}) / sizeof(Wire))})
#define NO_WIRES ((Wires){0})

typedef struct {
  Arena *arena;
  Registry *registry; // it ends up with just the operators that were used
  Message *graph;
  int function_count;
  bool spills; // large constants become variables, since protobuf holds only 2 GB
  SavedTensors variables;
  Wires handles; // of the variables
} TfWriter;

// The top-level graph, or a function.
typedef struct {
  TfWriter *writer;
  Arena *arena;
  Builder *builder; // for the nodes that one operator needs around it; they must be legal as they are
  Message *owner;
  ValueList *captures; // of a function: the spilled constants, which it gets as further arguments
  Map names, wires;
  LIST(Written *) nodes;
  const char *prefix; // of the names of nodes that have no value of their own
  bool avoids_bias_add;
} TfScope;

// `captures` is NULL at the top level.
TfScope *tf_writing_scope(TfWriter *writer, Message *owner, ValueList *captures);
// Names the nodes that nothing has referred to.
void tf_finish_scope(TfScope *scope);

// Adds a node, and returns its first output. Its inputs give it the attributes for their types and their number.
Wire tf_emit(TfScope *scope, const char *op, Wires inputs);
// The same, under a name that the scope has reserved.
Wire tf_emit_named(TfScope *scope, const char *name, const char *op, Wires inputs);
// Gives the tensor a reserved name: its own node's, if that has none yet, or else an Identity's.
void tf_name_output(TfScope *scope, const char *name, Wire wire);
void tf_add_control_input(TfScope *scope, Wire node, Wire earlier);
const char *node_name_of(TfScope *scope, Wire wire);
// As an input of a node in the scope spells it.
const char *tf_reference_to(TfScope *scope, Wire wire);
int64_t type_of_wire(Wire wire);
Wire tf_new_argument(TfScope *scope, const char *name, int64_t type);

// Adds an attribute to the wire's node, and returns its AttrValue.
Message *tf_set_attribute(Wire node, const char *name);
Message *tf_set_list(Wire node, const char *name);
static inline void set_integer(Wire node, const char *name, int64_t number) {
  put_int(tf_set_attribute(node, name), TF_ATTR_VALUE__I, number);
}
static inline void set_real(Wire node, const char *name, double number) {
  put_real(tf_set_attribute(node, name), TF_ATTR_VALUE__F, number);
}
static inline void set_truth(Wire node, const char *name, bool truth) {
  put_int(tf_set_attribute(node, name), TF_ATTR_VALUE__B, truth);
}
static inline void set_string(Wire node, const char *name, const char *text) {
  put_text(tf_set_attribute(node, name), TF_ATTR_VALUE__S, text);
}
static inline void set_dtype(Wire node, const char *name, DType dtype) {
  put_int(tf_set_attribute(node, name), TF_ATTR_VALUE__TYPE, carried_type(dtype));
}
// The attributes `dtype` and `shape`, of a placeholder or a variable.
void tf_set_declared_type(Wire node, const Type *type);

void put_tf_tensor(Message *tensor, const Value *constant);
// A variable that the checkpoint gives this value. Returns its handle.
Wire tf_add_variable(TfScope *scope, const char *name, const Value *initial);
Wire tf_read_variable(TfScope *scope, Wire handle, DType dtype);

void set_wire(TfScope *scope, const Value *value, Wire wire);
// The same, and its node takes the value's name if it still can.
void tf_define_value(TfScope *scope, const Value *value, Wire wire);
// Writes whatever the value needs that is not yet written.
Wire wire_of(TfScope *scope, Value *value);
// The graph's inputs must have their wires.
void tf_write_nodes(TfScope *scope, const Graph *graph);

// ---- write_control.c

// An IF or a WHILE, with its graphs as functions.
void tf_write_control_flow(TfScope *scope, const Node *node);

// ---- write_operators.c

bool endangers_biases(const Node *node);
// Returns the node's first output; the others follow it.
Wire write_tf_operator(TfScope *scope, const Node *node);
