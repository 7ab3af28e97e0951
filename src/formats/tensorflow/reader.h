// The graph reader's own parts.
#pragma once

#include "formats/tensorflow/graph_reader.h"

typedef struct Operation Operation;
typedef struct OperatorReader OperatorReader;

// ---- A graph or a function, with its names resolved

enum { CONTROL = -1 }; // in place of an output: the edge only says that the operation has run

typedef struct {
  Operation *from;
  intptr_t output; // as wide as a pointer, so that an edge has no padding and can be a key
} Edge;

typedef LIST(Edge) Edges;
typedef LIST(Operation *) Operations;

// A function's body, a branch or a part of a loop: whatever lies between some edges and others.
typedef struct {
  Edges parameters, results;
  Edges effects; // control edges that must run too
  Edges given;   // control edges that have run before
} Block;

struct Operation {
  const char *name, *op_name;
  const Message *node;       // NULL for a function's argument
  const Message *definition; // an OpDef; NULL if the operator is unknown
  const OperatorReader *row; // NULL if it cannot be read
  Edges inputs;
  int output_count; // up to the last one that is used

  // See read_frames.c.
  Edge back_edge;         // of a loop's Merge
  const Block *blocks[2]; // of an operation that stands for a whole branch or loop
  bool is_enclosed;       // in such a block
  const char *problem;
};

typedef struct {
  Operations operations;
  Map by_name;
} Body;

// ---- The state of reading

typedef struct {
  Arena *arena;
  const GraphRequest *request;
  Map rows;            // from a name to its OperatorReader
  Map functions;       // from a name to its FunctionDef
  Map function_blocks; // those that have been called
  Map stored_values;   // of variables, by the name of the node
  Map state_names;
  int inlined_nodes;
} Reader;

// A variable, a table, or something that is only passed around.
typedef struct {
  const char *name;
  const Message *node;    // that declares it
  Value *content;         // a variable's present value, or a table's values; NULL if it has none
  Value *keys;            // of a table
  const Builder *builder; // of the graph that the content belongs to
  bool is_variable;
  bool is_state;
} Resource;

// One call of an entry point.
typedef struct {
  Reader *reader;
  Entry *entry;
  Builder *builder;
  Map resources;
  Map spreadings; // what each result of a SpaceToBatch was made from
  LIST(Resource *) states;
  ValueList state_inputs;
  bool is_initializing;
} Invocation;

typedef struct {
  Invocation *invocation;
  Builder *builder;
  Map values; // by edge
  int depth;
} Scope;

// One operation being read.
typedef struct {
  Scope *scope;
  Builder *builder;
  Arena *arena;
  const Operation *operation;
  const OperatorReader *row;
  Values inputs; // as they come, with lists and handles among them
  int output_count;
  Texts consumed; // attributes
} Import;

struct OperatorReader {
  const char *name;
  Value *(*read)(Import *import);
  Op op;        // for a function that serves several operators,
  int form;     // with whatever else tells them apart
  bool writes;  // to the variable or table that is its first input
  bool inlines; // a function, whose nodes are read one by one even if an argument could not be
};

// Each ends with a row that has no name.
extern const OperatorReader tf_box_readers[], tf_color_readers[], tf_control_readers[], tf_image_readers[],
    tf_indexing_readers[], tf_layer_readers[], tf_list_readers[], tf_math_readers[], tf_matrix_readers[],
    tf_patch_readers[], tf_quantized_readers[], tf_ragged_readers[], tf_random_readers[], tf_recurrent_readers[],
    tf_reduction_readers[], tf_resource_readers[], tf_shape_readers[], tf_signal_readers[], tf_sparse_readers[],
    tf_string_readers[], tf_table_readers[];

// ---- read_operations.c

Body tf_link_graph(Reader *reader);
const Block *tf_function_block(Reader *reader, Slice name);
// For "node", "node:1" or "^node". `from` is NULL if there is no such node.
Edge tf_find_edge(const Body *body, Slice name);
const char *tf_edge_name(Arena *arena, Edge edge);
// `from` is NULL if it has too few.
Edge tf_data_input(const Operation *operation, int index);
static inline bool tf_is(const Operation *operation, const char *op_name) {
  return operation && text_equals(operation->op_name, op_name);
}

// The operations that the roots need, each after its inputs. The walk does not follow an edge for which stops() is
// true.
Operations tf_walk(Arena *arena, Edges roots, bool (*stops)(void *context, Edge edge), void *context);
// Such a test: whether the edge is a key of the Map.
bool tf_is_listed(void *map, Edge edge);

// ---- read_frames.c

// Replaces the branches and loops of TensorFlow 1 that the roots need by single operations. `fed` has edges as keys.
void tf_gather_frames(Reader *reader, Edges roots, Map *fed);

// ---- read_graph.c, read_terminals.c

Entry tf_read_signature(Reader *reader, Signature signature, bool infers_terminals);
// Fills in the inputs or the outputs, if it has none.
void tf_infer_terminals(Reader *reader, const Body *body, Signature *signature);
// Fails with a list of candidates if there is none.
Edge tf_terminal_edge(Reader *reader, const Body *body, const Terminal *terminal, bool is_input);
Type tf_input_type(Reader *reader, const Body *body, const Terminal *terminal, Edge edge);

// ---- read_node.c

Scope *tf_scope_new(Invocation *invocation, Builder *builder, int depth);
void tf_scope_define(Scope *scope, Edge edge, Value *value);
// Reads what the edges need, and returns the value of each that has one.
Values tf_read_edges(Scope *scope, Edges edges);
Values tf_read_block(const Scope *caller, Builder *builder, const Block *block, Values arguments);

// Any input, with a reference replaced by its variable's value.
Value *tf_any_input(const Import *import, int index);
// One that is a tensor.
Value *tf_input(const Import *import, int index);
Values tf_inputs(const Import *import, int first, int count);
// The element of a constant input.
int64_t tf_constant_input(const Import *import, int index, const char *what);
int tf_axis_input(const Import *import, int index);
Axes tf_axes(Arena *arena, const Value *constant);
Axes tf_axes_input(const Import *import, int index);
// Gives this rank to a value that has none yet. Fails if it has another.
Value *tf_with_rank(Builder *builder, Value *x, int rank);

// ---- read_attributes.c. Each getter marks its attribute as consumed, and fails if it is missing or of another type.

// NULL if it is missing.
const Message *tf_attribute(Import *import, const char *name);
// For one that has no effect on the results.
void tf_ignore(Import *import, const char *name);
void tf_require_all_consumed(const Import *import);
int64_t tf_int(Import *import, const char *name);
int tf_axis(Import *import, const char *name);
bool tf_flag(Import *import, const char *name);
// For one that only some versions of the operator have.
bool tf_flag_or(Import *import, const char *name, bool fallback);
float tf_real(Import *import, const char *name);
const char *tf_text(Import *import, const char *name);
// The position of its text among the words.
int tf_choice(Import *import, const char *name, const char *words);
DType tf_dtype(Import *import, const char *name);
// A list of numbers, as a constant vector.
Value *tf_ints(Import *import, const char *name);
Value *tf_reals(Import *import, const char *name);
// The type that the operator's definition gives an output.
DType tf_output_dtype(const Import *import, int index);

// ---- read_tensor.c

Value *tf_read_tensor(Builder *builder, const Message *tensor);
Value *tf_string(Builder *builder, Slice text);

// ---- What the readers of operators share

// For an operator without results or effects.
static inline Value *tf_read_nothing(Import *import) { return NULL; }
// The row's operator, on all the inputs.
Value *tf_read_plain(Import *import);
// A pointwise operator on complex numbers. `b` may be NULL.
Value *tf_complex_pointwise(Builder *builder, Op op, Value *a, Value *b);
Value *tf_complex_cast(Builder *builder, Value *x, DType dtype);
// With OP_NONE the updates replace what is there.
Value *tf_scatter(Builder *builder, Op op, Value *data, Value *indices, Value *updates);
// The geometry that the node's padding and data format give with these lists. All but the strides may be NULL.
Attributes tf_window(Import *import, int rank, Value *kernel, Value *strides, Value *dilations);
// The largest of them, or 0, as an int64 vector of one.
Value *tf_longest(Builder *builder, Value *lengths);
// A tuple of the coordinates, the values and the shape of a sparse tensor that has the kept elements of each row of x,
// moved to the front.
Value *tf_packed_rows(Builder *builder, Value *x, Value *is_kept);

static inline Value *tf_images_input(const Import *import) {
  return tf_with_rank(import->builder, tf_input(import, 0), 4);
}

static inline bool tf_is_complex(DType dtype) { return dtype == DTYPE_COMPLEX64 || dtype == DTYPE_COMPLEX128; }

// The sizes of x from an axis on.
static inline Value *sizes_from(Builder *builder, Value *x, int axis) {
  return slice(builder, shape_of(builder, x), 0, axis, rank_of(x));
}

static inline Value *filled_like(Builder *builder, Value *x, double number) {
  return expand(builder, scalar_like(builder, x, number), shape_of(builder, x));
}
