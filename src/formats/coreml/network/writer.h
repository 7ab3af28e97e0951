// Writing a NeuralNetwork. Every value is a float32 blob there, whatever its type, and a scalar has one axis.
#pragma once

#include "formats/coreml/network/layers.h"
#include "formats/coreml/verdicts.h"

// Names are given last, so that a blob that turns out to be an output can take its name.
typedef struct {
  const char *wish;
  const char *name;
  bool is_variable; // of a loop, which overwrites it
} Blob;

typedef struct {
  Message *layer;
  int field;
  Blob *blob;
} Mention;

typedef struct {
  Arena *arena;
  LIST(Mention) mentions;
  int version; // that the layers need
} NetworkFile;

// Of one network: the file's own, or one inside a branch or a loop.
typedef struct Writer {
  NetworkFile *file;
  Arena *arena;
  const struct Writer *outer;
  Message *network;
  Builder *builder; // for spelling out a node: the nodes that it builds are written when their blobs are asked for
  Map blobs;
  const Node *node; // the one being written
  Message *layer;   // the latest
} Writer;

// ---- write_network.c

// Writes whatever the value needs and has not been written.
Blob *blob_of(Writer *writer, const Value *value);
void set_blob(Writer *writer, const Value *value, Blob *blob);
// The node's result is the value.
void write_as(Writer *writer, Value *value);
// The same blob as a float32 value, to spell out a node with.
Value *as_real(Writer *writer, const Value *value);

// Adds a layer on these values' blobs, which are those that are not NULL. Returns its parameters.
Message *add_layer(Writer *writer, int kind, Values inputs);
// Gives the latest layer an output, as a value of this type.
Value *add_output(Writer *writer, Type type);
// A layer whose outputs are those of the node.
Message *add_node_layer(Writer *writer, int kind, Values inputs);
void use_version(Writer *writer, int version);
// In these, a field may be named by its sibling in the parameters of another kind.
void put_int_parameter(Message *parameters, int field, int64_t number);
void put_real_parameter(Message *parameters, int field, double number);
void put_axes(Message *parameters, int field, Axes axes);
void put_sizes(Message *parameters, int field, const Type *shape);

// ---- write_weights.c

enum { NO_CHANNEL_AXIS = -1 };

// Whether the weight is stored in float16, and the bias, which may be NULL, loses nothing by that. A layer cannot
// mix the two widths.
bool keeps_halves(Arena *arena, const Value *weight, const Value *bias);
// Uncompressed.
void put_numbers(Writer *writer, Message *owner, int field, const Value *weight, bool as_halves);
// As codes, if it has them. `channel_axis` is the one along which a scale may vary, or NO_CHANNEL_AXIS.
void put_weight(Writer *writer, Message *owner, int field, const Value *weight, int channel_axis, bool as_halves);
// Its numbers as a constant, whatever it is stored as.
Value *plain_weight(Writer *writer, const Value *weight);

// ---- write_layers.c

// Before and after the rows, and then the columns.
void put_borders(Message *owner, int field, const int64_t *amounts);

// ---- write_recurrent.c

void write_recurrent_layer(Writer *writer, const Node *node);

// ---- The nodes

typedef struct {
  int kind; // the layer that stands for the operator as it is
  void (*write)(Writer *writer, const Node *node);
} NodeWriter;

// An operator has a row in at most one of them.
extern const NodeWriter coreml_math_writers[OP_COUNT], coreml_layer_writers[OP_COUNT], coreml_shape_writers[OP_COUNT];
// NULL if it has none.
const NodeWriter *node_writer(Op op);

// ---- The forms that the target asks for and the writers rely on

// Whether the constant holds one number, or one for each of the channels of x, which are its third axis from the end.
bool is_per_channel(const Value *constant, const Type *x);
bool holds_its_weight(const Node *product);
bool has_constant_bounds(const Node *slice);
// That of the scale and the bias of a layer's or an instance's normalisation; of rank 0 if the node is neither.
Type normalized_shape(Arena *arena, const Node *node);

// How a resize of the last two axes is written; `kind` is 0 if it cannot be.
typedef struct {
  int kind, mode;
  int64_t amounts[2]; // factors for an upsampling, else sizes
} Resizing;

Resizing resizing_of(Arena *arena, const Node *node);
