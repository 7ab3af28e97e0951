// What the reader and the writer of a NeuralNetwork both know about its layers.
#pragma once

#include "formats/coreml/profiles.h"
#include "formats/coreml/stages.h"
#include "ops/recurrent.h"

#define LAYER(kind) CML_NEURAL_NETWORK_LAYER__##kind

enum { FIRST_LAYER_KIND = LAYER(CONVOLUTION), LAST_LAYER_KIND = LAYER(CONVOLUTION3D) };

// 0 if it has none that is known.
int layer_kind(const Message *layer);
static inline const char *kind_name(int kind) { return kind ? coreml_schema[kind].name : "unknown"; }
int version_of_kind(int kind);

// The axes by which the oldest layers go.
enum { SEQUENCE_AXIS = -5, CHANNEL_AXIS = -3, HEIGHT_AXIS = -2, WIDTH_AXIS = -1 };

#define SHAPE_OF(...)                                                                                                  \
  type_of_sizes(DTYPE_FLOAT32, (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (int64_t[]){__VA_ARGS__})

// The field of this message that has the same name as the given one of another; 0 if there is none.
int sibling_field(const Message *message, int field);

// ---- Recurrent layers

// The fields of each kind follow each other, from the one that is given here.
typedef struct {
  int weights, recursions, biases;
  int places[LSTM_GATES]; // among them, of each of the IR's gates
} GateFields;

static inline GateFields gate_fields(Op op) {
  if (op == OP_LSTM) {
    return (GateFields){CML_LSTM_WEIGHT_PARAMS__INPUT_GATE_WEIGHT_MATRIX,
                        CML_LSTM_WEIGHT_PARAMS__INPUT_GATE_RECURSION_MATRIX,
                        CML_LSTM_WEIGHT_PARAMS__INPUT_GATE_BIAS_VECTOR,
                        {[LSTM_INPUT] = 0, [LSTM_FORGET] = 1, [LSTM_CELL] = 2, [LSTM_OUTPUT] = 3}};
  }
  if (op == OP_GRU) {
    return (GateFields){CML_GRU_LAYER__UPDATE_GATE_WEIGHT_MATRIX,
                        CML_GRU_LAYER__UPDATE_GATE_RECURSION_MATRIX,
                        CML_GRU_LAYER__UPDATE_GATE_BIAS_VECTOR,
                        {0, 1, 2}};
  }
  return (GateFields){CML_SIMPLE_RECURRENT_LAYER__WEIGHT_MATRIX, CML_SIMPLE_RECURRENT_LAYER__RECURSION_MATRIX,
                      CML_SIMPLE_RECURRENT_LAYER__BIAS_VECTOR};
}

// For LSTM_INPUT, LSTM_OUTPUT or LSTM_FORGET.
static inline int peephole_field(int gate) {
  if (gate == LSTM_INPUT) return CML_LSTM_WEIGHT_PARAMS__INPUT_GATE_PEEPHOLE_VECTOR;
  return gate == LSTM_OUTPUT ? CML_LSTM_WEIGHT_PARAMS__OUTPUT_GATE_PEEPHOLE_VECTOR
                             : CML_LSTM_WEIGHT_PARAMS__FORGET_GATE_PEEPHOLE_VECTOR;
}

// A limit on the cell state from which on there is none.
#define NO_CELL_LIMIT 1e30F
