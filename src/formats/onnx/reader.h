// The ONNX reader's own parts.
#pragma once

#include "formats/onnx/onnx.h"

typedef struct {
  Arena *arena;
  const Source *source;
  Model *model;
  int opset;
  Map operator_index;
  Map operators;  // from a name to its OperatorReader
  Map side_files; // from a location to its Slice
} Reader;

// The names that a graph can see.
typedef struct Scope {
  Reader *reader;
  struct Scope *outer;
  Builder *builder;
  Map values;
  Values *captured; // values of the outer scope that this graph, or its sibling branch, uses
  Map stand_ins;    // from the address of each of those to this graph's input for it
} Scope;

typedef struct OperatorReader OperatorReader;

// One node being read.
typedef struct {
  Scope *scope;
  Builder *builder;
  Arena *arena;
  int opset;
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

// Each ends with a row that has no name.
extern const OperatorReader onnx_function_readers[], onnx_indexing_readers[], onnx_signal_readers[],
    onnx_image_readers[], onnx_attention_readers[], onnx_loss_readers[], onnx_ml_readers[], onnx_contrib_readers[],
    onnx_cast_readers[], onnx_container_readers[], onnx_string_readers[], onnx_math_readers[], onnx_tensor_readers[],
    onnx_layer_readers[], onnx_quantized_readers[], onnx_control_readers[];

// ---- read_graph.c

Scope *scope_nested(Scope *outer, Values *captured);
void scope_define(Scope *scope, Slice name, Value *value);
// Reads a graph whose inputs are already defined, and returns its outputs.
Values read_graph_body(Scope *scope, const Message *graph);
// The graph's input for each captured value.
Values scope_stand_ins(Scope *scope);
// What `is_composite` does, for an operator that needs it in only some of its forms. The composite stands for the whole
// node: return it as it is, and leave the import's inputs as they came.
Value *read_as_composite(Import *import, Value *(*read)(Import *import));

// ---- read_layers.c

Attributes read_conv_attributes(Import *import, const Value *filter);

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
// As a scalar constant.
Value *string_attribute(Import *import, const char *name, const char *fallback);
// An operand that older opsets have as an attribute; NULL if absent.
Value *ints_operand(Import *import, int index, const char *name);
// The elements of a constant vector; none for NULL.
Axes constant_axes(const Import *import, const Value *vector);
