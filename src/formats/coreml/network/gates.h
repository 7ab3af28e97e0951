// Where the gates of the recurrent layers are among their fields, for the reader and the writer.
#pragma once

#include "formats/coreml/coreml.h"
#include "ops/recurrent.h"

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
