// The TFLite reader's own parts.
#pragma once

#include "formats/tflite/file.h"

// A variable tensor or a resource variable, which are states of the entry point, or else a hash table.
typedef struct {
  const char *name;
  Value *initial; // NULL for zeros
  Value *input;   // NULL until it is read or assigned
  Value *current;
  Type declared;        // only of a variable tensor
  Value *keys, *values; // of a table, once they are imported
} Variable;

typedef LIST(Variable *) Variables;

typedef struct {
  Arena *arena;
  const Source *source;
  const Message *file;
  Pass pass;
  Variables variables;
  Map variable_index;         // by name
  LIST(Value *) lost_effects; // opaque nodes for operators that have no outputs
  int inner_reads;
  int unknown_count;    // of operators that may be valid, but that have no reader
  Map called_models;    // the graphs that RUN_MODEL has read, by file and signature
  bool is_initializing; // the sub-graph being read gives variables their initial values
} Reader;

typedef struct {
  Reader *reader;
  const Message *message;
  int index;
  bool is_inner; // of a branch or a loop
  Builder *builder;
  Value **values;     // by tensor; a constant appears when it is first used
  Variable **handles; // by tensor
  bool has_variables; // an inner one has been handed those that are reachable
} Subgraph;

typedef struct BuiltinReader BuiltinReader;

// One operator being read.
typedef struct {
  Subgraph *subgraph;
  Builder *builder;
  Arena *arena;
  const Message *message;
  SourceOperator *source;
  const BuiltinReader *row;
  const Message *options; // with every default, if the file has none
  Values operands;        // inside a composite: what stands for the operator's own
  Values next_states;     // of a recurrent operator, by operand
} Import;

struct BuiltinReader {
  int builtin;
  Value *(*read)(Import *import);
  Op op;       // for a function that serves several
  int options; // the row of its options table
  const char *custom_name;

  // An operator becomes a composite, which is written back whole, if its row says so or its types need that.
  bool is_composite, is_never_composite;
  bool is_recurrent; // a composite that applies its own activation, and whose variable tensors are states
};

// Each ends with a row that has no function.
extern const BuiltinReader tflite_tensor_readers[], tflite_layer_readers[], tflite_control_readers[],
    tflite_encoding_readers[], circle_readers[], tflite_resource_readers[], tflite_recurrent_readers[],
    tflite_indexing_readers[], tflite_feature_readers[], tflite_random_readers[], tflite_detection_readers[],
    tflite_mediapipe_readers[], tflite_stablehlo_readers[], tflite_region_readers[];

// ---- read_tensors.c

const Message *tensor_message(const Subgraph *subgraph, int tensor);
Type declared_type(const Subgraph *subgraph, int tensor);
Value *tensor_value(const Subgraph *subgraph, int tensor);
// Why nothing can be computed with a tensor, though it may be valid; NULL if something can.
const char *undefined_encoding(const Message *tensor);
// The weight of a FULLY_CONNECTED, row by row, whatever its `weights_format`.
Value *unshuffled_weight(Import *import, Value *weight);

static inline const char *tensor_name(const Subgraph *subgraph, int tensor) {
  return name_of_tensor(subgraph->reader->arena, subgraph->message, tensor);
}

// ---- read_graph.c

Subgraph open_subgraph(Reader *reader, int64_t index, Builder *builder);
// `side` is the field of the inputs or of the outputs.
int port_tensor(const Subgraph *subgraph, int side, int index);
// In an inner sub-graph, a handle leaves a gap among the inputs and the outputs.
Values read_subgraph(Subgraph *subgraph, Values inputs);

// ---- read_builtins.c

bool find_reader(int builtin, const char *custom_name, BuiltinReader *found);
// The context is an Import that has no options yet.
Value *read_builtin(void *context);
// A composite that is defined by read(), for which `inputs` are the operands.
Value *build_whole(Import *import, Values inputs, Value *(*read)(Import *import), Attributes attributes);

int operand_count(const Import *import);
int output_count(const Import *import);
// The tensor's index; ABSENT_TENSOR if there is none.
int operand_tensor(const Import *import, int index);
int output_tensor(const Import *import, int index);
Type declared_output(const Import *import, int index);
static inline Type declared_result(const Import *import) { return declared_output(import, 0); }

// NULL if absent.
Value *optional_operand(Import *import, int index);
Value *operand(Import *import, int index);
Values all_operands(Import *import);
// Dequantises codes, and passes anything else, and NULL.
Value *as_reals(Builder *builder, Value *x);
Value *float_operand(Import *import, int index);
// The weight of a layer on floats, in the layer's type.
Value *float_weight(Builder *builder, Value *weight, DType dtype);
Value *text_scalar(Builder *builder, const char *text);

// Builds the operator with the quantisation that the file gives its result.
Value *build_result(Import *import, Op op, Attributes attributes, Values inputs);
// Quantises or casts.
Value *stored_like(Builder *builder, Value *reals, const Type *type);
Value *stored_as_declared(Import *import, Value *reals);
Value *activate(Builder *builder, int64_t activation, Value *x);

static inline int64_t option(const Import *import, const char *name) {
  return get_int(import->options, options_field(import->options->type, name));
}

// 0 if the options have no such field.
static inline float real_option(const Import *import, const char *name) {
  int field = options_field(import->options->type, name);
  return field ? (float)get_real(import->options, field) : 0;
}

// ---- read_control.c

// Reads another sub-graph, which uses no variables, as a function of these inputs.
const Graph *read_inner_subgraph(Import *import, int64_t index, Values inputs);

// ---- read_resources.c

// The state that an operand is; NULL if it is no variable tensor.
Variable *variable_tensor(Import *import, int index);
// The resource variables that have a value, and so can be used inside a branch or a loop.
Variables reachable_variables(Import *import);
