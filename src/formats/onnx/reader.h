// The ONNX reader's own parts.
#pragma once

#include "formats/onnx/native.h"

typedef struct {
  Arena *arena;
  const Source *source;
  Model *model;
  Map opsets; // from a domain to its OperatorSetIdProto
  Map operator_index;
  Map operators;  // from a name to its OperatorReader, once it has been looked for
  Map free_names; // from the address of an inner graph to what it takes from those around it
  Map functions;
  int expanded_nodes;
  int unknown_count, invalid_count; // of the nodes so far that could not be read
} Reader;

// A call of one of the model's functions.
typedef struct FunctionCall {
  const struct FunctionCall *caller;
  const Message *function;
  const char *name;
  Map attributes, opsets;
} FunctionCall;

// The names that a graph can see.
typedef struct Scope {
  Reader *reader;
  struct Scope *outer;
  Builder *builder;
  Map values;
  ValueList *captured;      // values of the outer scope that this graph, or its sibling branch, uses
  Map stand_ins;            // from the address of each of those to this graph's input for it
  Map declarations;         // from a name to its ValueInfoProto
  const FunctionCall *call; // NULL outside functions
  int depth;
} Scope;

typedef struct OperatorReader OperatorReader;

// One node being read.
typedef struct {
  Scope *scope;
  Builder *builder;
  Arena *arena;
  int opset; // of the node's domain
  const Message *node;
  const OperatorReader *row;
  Values inputs;
  int output_count; // up to the last one that has a name
  bool *consumed;   // for each attribute
} Import;

struct OperatorReader {
  const char *name;
  Value *(*read)(Import *import);
  Op op; // for a function that serves several
  // The function spells the operator out in several nodes. They are wrapped in a composite, so that ONNX gets it back.
  bool is_composite;
};

// One for each file that reads operators. Each ends with a row that has no name.
// clang-format off
#define READER_TABLES(X) \
  X(onnx_activation_readers) X(onnx_attention_readers) X(onnx_cast_readers) \
  X(onnx_container_readers) X(onnx_contrib_readers) X(onnx_control_readers) \
  X(onnx_fused_attention_readers) X(onnx_image_readers) X(onnx_indexing_readers) \
  X(onnx_layer_readers) X(onnx_linear_model_readers) X(onnx_loop_readers) \
  X(onnx_loss_readers) X(onnx_math_readers) X(onnx_ml_readers) \
  X(onnx_normalization_readers) X(onnx_patch_readers) X(onnx_qlinear_readers) \
  X(onnx_quantized_readers) X(onnx_random_readers) X(onnx_recurrent_readers) \
  X(onnx_reduction_readers) X(onnx_resize_readers) X(onnx_retired_readers) \
  X(onnx_signal_readers) X(onnx_string_readers) X(onnx_tensor_readers) \
  X(onnx_training_readers) X(onnx_tree_readers)
// clang-format on
#define X(table) extern const OperatorReader table[];
READER_TABLES(X)
#undef X

// ---- read_graph.c

Scope *scope_nested(Scope *outer, ValueList *captured);
// A NULL value is an optional argument that a function was not given.
void scope_define(Scope *scope, Slice name, Value *value);
// The innermost scope that defines the name; NULL if none does.
const Scope *scope_defining(const Scope *scope, Slice name);
// NULL if the name is not defined, or is absent.
Value *scope_find(Scope *scope, Slice name);
// What stands in this graph for a value of the one around it.
Value *scope_capture(Scope *scope, Value *outer);
// The graph's input for each captured value.
Values scope_stand_ins(Scope *scope);
void index_declarations(Scope *scope, const Message *owner, int field);
void index_opsets(Map *opsets, const Message *owner, int field);
// The type that a ValueInfoProto gives; of DTYPE_UNKNOWN if it gives none that the IR has.
Type type_declared_by(Arena *arena, const Message *info);
// Reads a graph whose inputs are already defined, and returns its outputs.
Values read_graph_body(Scope *scope, const Message *graph);

// ---- read_order.c, read_calls.c, read_sparse.c

// Reads the nodes that a field of a graph or function lists.
void read_nodes_in_order(Scope *scope, const Message *owner, int field);
// A value without a type that the node's inner graphs use; NULL if there is none.
Value *untyped_capture(Scope *scope, const Message *node);
void index_functions(Reader *reader, const Message *file);
// NULL if the node calls none.
const Message *called_function(const Reader *reader, const Message *node);
// The node with the attributes that its function was called with in place of references to them.
const Message *with_references_resolved(const Scope *scope, const Message *node);
Values read_call(Scope *caller, const Message *function, const Message *node, Values inputs);
Value *read_sparse_tensor(Reader *reader, const Message *tensor);

// ---- read_node.c

typedef LIST(OperatorReader) OperatorReaders;

// Of two rows with one name, the later counts.
OperatorReaders all_operator_readers(Arena *arena);
// NULL if there is none.
const OperatorReader *find_operator_reader(Reader *reader, const char *name);
const char *operator_name(Arena *arena, const Message *node);
Origin node_origin(const Scope *scope, const Message *node);
// Up to the last one that has a name.
int named_output_count(const Message *node);
void read_node(Scope *scope, const Message *node);
// Reads a node that the file does not have, of one output and with an integer attribute unless that is NULL. What the
// IR does with containers can be written as ONNX only if it comes from such a node.
Value *read_implied(Scope *scope, const char *op_type, Values inputs, const char *attribute, int64_t number);
// What `is_composite` does, for an operator that needs it in only some of its forms. The composite stands for the whole
// node: return it as it is, and leave the import's inputs as they came.
Value *read_as_composite(Import *import, Value *(*read)(Import *import));

// The node as the standard operator `name` would read it, with these inputs.
Value *read_as_standard(Import *import, const char *name, Values inputs);
// For a function that serves several rows.
static inline bool is_operator(const Import *import, const char *name) { return text_equals(import->row->name, name); }

// ---- read_control.c

const Message *graph_attribute(Import *import, const char *name);

// ---- read_layers.c, read_patches.c

Attributes read_window(Import *import, int rank);
Attributes read_pool_window(Import *import);
Attributes read_conv_attributes(Import *import, const Value *filter);
Value *read_max_pool_with_indices(Import *import);

// ---- read_math.c. Some functions of reals are also defined on integers, and then truncate.

Value *integers_as_reals(Builder *builder, Value *x);
Value *real_function(Builder *builder, Op op, Value *x);

// ---- read_activations.c

// A function of each element, as an operator of its own or as part of a layer.
typedef struct Activation {
  const char *name;
  Value *(*apply)(Builder *builder, const struct Activation *activation, Value *x);
  Op op;
  const char *parameters[2]; // NULL past the last
  float numbers[2];
} Activation;

// With the defaults of its parameters. Case does not count.
Activation activation_named(const char *name);
// The same, with the node's attributes whose names are the prefix and a parameter's.
Activation read_activation(Import *import, const char *name, const char *prefix);

// ---- read_training.c

// Gives the model its set-up, once its graph has been read into `main`.
void read_training_info(Scope *main, const Message *file, const Entry *entry);

// ---- read_tensor.c

Value *read_tensor(Reader *reader, const Message *tensor);
Type read_type(Arena *arena, const Message *type);

// ---- read_attributes.c. Each getter marks its attribute as consumed, and fails if it has another type.

Value *input(const Import *import, int index);
// NULL if absent or empty: exporters pass empty tensors for operands that they do not use.
Value *optional_input(const Import *import, int index);

const Message *find_attribute(Import *import, const char *name, int type);
void ignore_attribute(Import *import, const char *name);
void require_all_consumed(const Import *import);
int64_t int_attribute(Import *import, const char *name, int64_t fallback);
int axis_attribute(Import *import, const char *name, int fallback);
float float_attribute(Import *import, const char *name, float fallback);
int choice_attribute(Import *import, const char *name, const char *const *choices, int fallback);
// A list of numbers as a constant; NULL if absent.
Value *ints_attribute(Import *import, const char *name);
Value *floats_attribute(Import *import, const char *name);
Value *strings_attribute(Import *import, const char *name);
Value *tensor_attribute(Import *import, const char *name);
const char *text_attribute(Import *import, const char *name, const char *fallback);
// The same as a scalar constant, which may hold any bytes.
Value *string_attribute(Import *import, const char *name, const char *fallback);
// An operand that older opsets have as an attribute; NULL if absent.
Value *ints_operand(Import *import, int index, const char *name);
// The same for axes, where an empty input counts as absent.
Value *axes_operand(Import *import, int index);
static inline bool is_computed(const Value *operand) { return operand && !operand->is_constant; }
// The elements of a constant vector; none for NULL.
Axes constant_axes(const Import *import, const Value *vector);

// The same as axes of x, each only once.
Axes distinct_axes(const Import *import, const Value *vector, const Value *x);
