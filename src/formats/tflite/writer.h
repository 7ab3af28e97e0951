// The TFLite writer's own parts.
#pragma once

#include "formats/tflite/file.h"

typedef struct {
  Arena *arena;
  Builder *builder; // for constants
  Message *file;
  Dialect dialect;
  Map buffers;                  // from a fingerprint to an index
  Map codes;                    // from a builtin and a version to an index
  Map tables;                   // from the fingerprints of keys and values to an id
  const TargetProfile *profile; // may be NULL
  Map *places;                  // gets the Origin of each operator's message; may be NULL
  const Origin *origin;         // of the node being written
  bool is_draft;                // of one node, whose inner graphs may not be legal yet and are left out
} Writer;

typedef struct {
  Writer *writer;
  Message *message;
  const Graph *graph;
  int *tensors;       // for each value; ABSENT_TENSOR until it is needed
  const char **names; // for each value, where the interface dictates one
  const Node **users; // for each value, one node that takes it
  int *bypasses;      // for each value, how many of its users take earlier_codes() instead
  bool *is_absorbed;  // for each node
  Map constants;      // from a fingerprint to a tensor
  Map tensor_names;
} SubgraphWriter;

typedef LIST(int) Tensors;

enum { NO_BUILTIN = -1 }; // the node has been written in another way

// One operator being written. It starts as the node's counterpart, without operands.
typedef struct {
  SubgraphWriter *subgraph;
  Builder *builder;
  const Node *node;
  const Attributes *attributes;
  int builtin;
  Message *options;
  Tensors inputs, outputs;
} Export;

// ---- write_tensors.c

// ABSENT_TENSOR for NULL.
int tensor_of(SubgraphWriter *subgraph, const Value *value);
int add_tensor(SubgraphWriter *subgraph, const Type *type, const char *name);
int int32_constant(SubgraphWriter *subgraph, Value *constant);
// Under exactly this name.
int add_named_tensor(SubgraphWriter *subgraph, const Type *type, const char *name);
// A handle of this shape.
int add_resource_tensor(SubgraphWriter *subgraph, const Type *type, const char *name);
Message *written_tensor(const SubgraphWriter *subgraph, int tensor);
// Tensors with equal keys share one buffer.
void give_buffer(SubgraphWriter *subgraph, int tensor, uint64_t key, Payload payload);

// ---- write_blocks.c

// Whether a DEQUANTIZE_BLOCKS may become one tensor of the dialect. Those that do not are spelled out by the next.
bool may_stay_in_blocks(const Node *blocks, Dialect dialect);
// Whether it is a layer on floats that takes its weight as codes, and rounds its input by itself.
bool is_hybrid_layer(const Node *node);
// Leaves weights in blocks only where a dense layer or a look-up can take them as they are.
const Model *with_writable_blocks(Arena *arena, const Model *model, Dialect dialect, Texts *changes);
// Writes such a weight or such a look-up. Returns false for any other node.
bool write_with_blocks(SubgraphWriter *subgraph, const Node *node);

// ---- write_circle.c, write_onert.c

// Marks the nodes that a ROPE stands for, but the last.
void absorb_rotations(SubgraphWriter *subgraph);
// Each returns false for a node that is written as in TFLite.
bool write_for_onert(SubgraphWriter *subgraph, const Node *node);
bool write_circle_operator(SubgraphWriter *subgraph, const Node *node);

// ---- write_builtins.c

// The index that the map has for the key, which gets `next` if it has none.
int index_for(Map *indices, Slice key, int next);
// At its lowest correct version. The options may be NULL.
Message *add_operator(SubgraphWriter *subgraph, int builtin, const Message *options, Tensors inputs, Tensors outputs);
Message *add_custom_operator(SubgraphWriter *subgraph, const char *name, Slice options, Tensors inputs,
                             Tensors outputs);
// An operator without options, with one result.
void add_simple_operator(SubgraphWriter *subgraph, int builtin, int count, const int *inputs, int output);
int add_shape_tensor(SubgraphWriter *subgraph, int rank);
// Returns the tensor that gets the shape of `input`, as int32.
int add_shape(SubgraphWriter *subgraph, int input, int rank);
// Gives `output` the elements of `input`, under the shape of `type`, or under input's own if it has several free sizes.
void add_reshape(SubgraphWriter *subgraph, int input, int output, const Type *type);
Message *new_options(const Writer *writer, int type);

// ---- write_subgraphs.c

SubgraphWriter start_subgraph(Writer *writer, const Graph *graph, const char *name);
// Of the graph's first inputs.
void put_inputs(SubgraphWriter *subgraph, int count);
// Claims a name for an output. The value's own tensor gets it, unless the output has to be a copy.
const char *reserve_name(SubgraphWriter *subgraph, const Value *value, const char *wish);
void write_operators(SubgraphWriter *subgraph);
// Takes the name that reserve_name() gave.
void put_output(SubgraphWriter *subgraph, const Value *value, const char *name);

typedef enum { INNER_THEN, INNER_ELSE, INNER_TEST, INNER_BODY, INNER_DECOMPOSITION, INNER_SCALARS } InnerRole;
extern const char *const inner_role_names[];
// Returns the sub-graph's index.
int write_inner_subgraph(Writer *writer, const Graph *graph, InnerRole role);

// ---- write_model.c

// The tree that tflite_save() takes. `places` is as in Writer.
Message *draft_file(Arena *arena, const Model *legal, Dialect dialect, const WriteOptions *options, Map *places);
// A file with only the operators that one legal node becomes.
// `is_weight` gets a flag for each tensor: whether it is an operand that is only widened from a constant.
const Message *draft_node(Arena *arena, const Node *node, const bool **is_weight);

// ---- write_back.c

void write_source_operator(SubgraphWriter *subgraph, const Node *node);
// Whether the operator that gives a state's next value keeps the state itself, in a variable tensor.
bool is_kept_state(const Value *next);
int add_variable_tensor(SubgraphWriter *subgraph, const Type *type, const char *name);

// ---- write_layers.c

void write_lrn(Export *export);
void write_matmul(Export *export);
void write_window(Export *export);
void write_resize(Export *export);
void write_lstm(Export *export);

// ---- write_operators.c

void add_input(Export *export, int tensor);
void add_value(Export *export, const Value *value);
void add_operand(Export *export, int index);
void add_all_operands(Export *export);
void add_axis(Export *export, int axis);
void become(Export *export, int builtin, int options);
// Options that a table lacks are those that the builtin has no use for.
void set_option(Export *export, const char *name, double value);
// The node that alone takes the value, if it has this operator.
const Node *sole_user(const SubgraphWriter *subgraph, const Value *value, Op op);

void write_operator(SubgraphWriter *subgraph, const Node *node);
// The codes that a QUANTIZE can take in place of the reals that were made from them; NULL if there are none.
const Value *earlier_codes(const Node *node);
