// Reading the layers of a NeuralNetwork. Core ML's blobs are all float32, and have at least one axis. Here a blob that
// holds sizes, indices or truths keeps its natural type until a layer needs it as numbers.
#pragma once

#include "formats/coreml/network/layers.h"

typedef struct {
  Stage *stage;
  // Under the rank-5 mapping, a blob whose sequence is one step long goes without that axis, as other formats have it.
  bool is_rank5;
  Map reads;           // from a blob's name to how many times it is read, an int
  ValueList updatable; // the weights that are marked so, in layers that are
} Network;

// The blobs of one graph, as they stand after the layers so far.
typedef struct {
  Network *network;
  Builder *builder;
  Map blobs;
  bool is_in_loop;
} Scope;

// What a layer's Origin.native points to.
typedef struct {
  const Message *message;
  ValueList weights;
  Texts weight_names;
} SourceLayer;

typedef struct LayerReader LayerReader;

typedef struct {
  Arena *arena;
  Builder *builder;
  Scope *scope;
  const LayerReader *row;
  SourceLayer *source;
  const Message *parameters;
  Values inputs;
  int output_count;
} Layer;

struct LayerReader {
  int kind;
  Value *(*read)(Layer *layer);
  int fewest_inputs, most_inputs; // the second may be VARIADIC
  Op op;
};

// Each ends with a row of zeros.
extern const LayerReader coreml_math_layers[], coreml_window_layers[], coreml_dense_layers[], coreml_shape_layers[],
    coreml_index_layers[], coreml_recurrent_layers[];

// ---- read_network.c

// NULL for a kind that is control flow, or is not read.
const LayerReader *layer_reader(int kind);

// Reads a network's layers from the given one on.
void read_layers(Scope *scope, const Message *network, int first);
Value *find_blob(const Scope *scope, Slice name);
Origin layer_origin(Arena *arena, const Message *layer);

// In training.c. Gives an updatable model its set-up, once the layers have been read.
void read_training(const Network *network, const Message *body);

// ---- read_control.c

// Counts the reads of each blob.
void survey_reads(Network *network, const Message *body);
// For the layer at this position, which is a branch, a loop, a break or a continue. Returns whether the layers after it
// remain to be read.
bool read_control_layer(Scope *scope, const Message *network, int position);

// ---- read_operands.c. A field may be named by its sibling in the parameters of another kind.

Value *blob_input(const Layer *layer, int index);    // as float32
Value *integer_input(const Layer *layer, int index); // as int64
Value *truth_input(const Layer *layer, int index);
// With at least this many axes. Under the rank-5 mapping it may be 5.
Value *ranked_input(const Layer *layer, int index, int rank);
// The first `count`, in one type: int64 if they are sizes and whole constants, so that shapes stay known.
Values data_inputs(const Layer *layer, int count);
// A result without axes gets one.
Value *as_blob(Builder *builder, Value *x);

int64_t int_parameter(const Layer *layer, int field);
double real_parameter(const Layer *layer, int field);
double real_or(const Layer *layer, int field, double fallback); // if it is zero
int choice_parameter(const Layer *layer, int field);            // checked against its enum
int axis_parameter(const Layer *layer, int field, int rank);
// An int64 vector.
Value *list_parameter(const Layer *layer, int field);
Axes axes_parameter(const Layer *layer, int field, int rank);
// The sizes in a field.
Type shape_parameter(const Layer *layer, int field);
// A height and a width, or the fallback for both.
void read_pair(const Message *message, int field, int32_t fallback, int32_t *pair);

// ---- read_weights.c

// The WeightParams in a field, as float32 of this shape, in the encoding that it is stored in. `channel_axis` is the
// one along which a scale may vary.
Value *read_weight(Layer *layer, const Message *owner, int field, Type shape, int channel_axis);
// The same as a plain constant, for what is small or must be computed with.
Value *read_plain_weight(Layer *layer, const Message *owner, int field, Type shape);
// NULL unless the flag is set.
Value *read_bias(Layer *layer, int flag_field, int field, int64_t count);
// One number, or one for each channel: how many the field holds.
int64_t weight_length(const Message *weights, Dim channels);
// Weights end to end, as one of this shape.
Value *join_weights(Layer *layer, Values weights, Type shape);

// ---- read_math.c

// Any of the 13 but the two that have weights.
typedef struct {
  int kind; // a field of ActivationParams
  float alpha, beta;
} Activation;

Activation read_plain_activation(const Message *choice);
Value *apply_activation(Builder *builder, Activation activation, Value *x);
