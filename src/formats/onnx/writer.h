// The ONNX writer's own parts.
#pragma once

#include "formats/onnx/native.h"

typedef struct {
  Arena *arena;
  Builder *builder; // for constants
  int opset;
  Message *main_graph; // has all the initialisers, which inner graphs can see
  Map value_names, node_names;
  Map constants; // from a fingerprint to a name
  Message *file;
  Map domains;         // that it imports
  ValueList trainable; // the initialisers that are
  Texts trainable_names;
} Writer;

// One node being written. It starts as its operator's counterpart, with the IR's operands and results.
typedef struct {
  Writer *writer;
  Message *graph;
  const Node *node;
  const Attributes *attributes;
  Message *message;
  const char *op_type;
  Texts inputs, outputs;
  LIST(Message *) followers; // nodes to come right after it
} Export;

// ---- write_graph.c

const char *constant_name(Writer *writer, const Value *constant);
const char *fresh_name(Writer *writer, const char *wish);
// Writes a graph's nodes into a message, on inputs that have names. Returns the names of the outputs, which are made
// by nodes of that message and are distinct, and are `wanted` unless that is NULL.
Texts write_nodes(Writer *writer, Message *message, const Graph *graph, const char *const *inputs,
                  const char *const *wanted);
void import_domain(Writer *writer, Slice domain, int opset);
void put_initializer(Message *graph, const char *name, const Value *constant);
void put_value_info(Message *graph, int field, const char *name, const Type *type);
// A node with one output, not yet in a graph.
Message *new_onnx_node(Writer *writer, const char *op_type, int input_count, const char *const *inputs,
                       const char *output);

// ---- write_metadata.c

// Comes last, since it describes what has been written.
void write_metadata(Writer *writer, const Model *model, Texts *changes);

// ---- write_training.c

// After the graph. It writes nothing for a model without a set-up.
void write_training_info(Writer *writer, const Model *model, Texts *changes);

// ---- write_operators.c

// Gives the export its attributes, and the operands that ONNX wants.
void adjust_export(Export *export);

// Stores the input first if it is a constant.
const char *input_name(Export *export, int index);

// ---- write_control.c

void write_if(Export *export);
void write_while(Export *export);
