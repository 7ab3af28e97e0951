// The TFLite reader's own parts.
#pragma once

#include "formats/tflite/tflite.h"

// A variable tensor or a resource variable: a state of the entry point.
typedef struct {
  const char *name;
  Value *initial; // NULL for zeros
  Value *input;   // NULL until it is read or assigned
  Value *current;
} Variable;

typedef struct {
  Arena *arena;
  const Source *source;
  const Message *file;
  Pass pass;
  LIST(Variable *) variables;
  Map variable_index;         // by name
  LIST(Value *) lost_effects; // opaque nodes for operators that have no outputs
  int inner_reads;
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
} Subgraph;

typedef struct BuiltinReader BuiltinReader;

// One operator being read.
typedef struct {
  Subgraph *subgraph;
  Builder *builder;
  Arena *arena;
  const Message *message;
  const Message *options; // with every default, if the file has none
  const BuiltinReader *row;
} Import;

struct BuiltinReader {
  int builtin;
  Value *(*read)(Import *import);
  Op op;       // for a function that serves several
  int options; // the row of its options table
};

// Each ends with a row that has no function.
extern const BuiltinReader tflite_tensor_readers[], tflite_layer_readers[], tflite_control_readers[];

// ---- read_graph.c

// NULL if absent.
Value *optional_operand(Import *import, int index);
Value *operand(Import *import, int index);
Values all_operands(Import *import);
// The tensor's index; ABSENT_TENSOR if there is none.
int operand_tensor(const Import *import, int index);
const Message *tensor_message(const Subgraph *subgraph, int tensor);
Type declared_type(const Subgraph *subgraph, int tensor);
Type declared_result(const Import *import);

// Reads another sub-graph as a function of these inputs.
const Graph *read_inner_subgraph(Import *import, int64_t index, Values inputs);

// Builds the operator with the quantisation that the file gives its result.
Value *build_result(Import *import, Op op, Attributes attributes, Values inputs);

static inline int64_t option(const Import *import, const char *name) {
  return get_int(import->options, options_field(import->options->type, name));
}

// ---- read_control.c

Variable *find_variable(Reader *reader, const char *name);
// The variable's value so far. On its first use it becomes an input of this type.
Value *variable_value(Import *import, Variable *variable, const Type *type);
