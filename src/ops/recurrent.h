// The operands of LSTM, GRU and RNN, for T steps, B sequences, I inputs, H units, G gates and D directions.
// The gates lie in the order (input, output, forget, cell) for LSTM, and (update, reset, candidate) for GRU.
// The outputs are every hidden state [T, D, B, H], the last one [D, B, H], and for LSTM the last cell state.
#pragma once

#include "ops/builder.h"

enum {
  RECURRENT_X,         // [T, B, I]
  RECURRENT_W,         // [D, G * H, I]
  RECURRENT_R,         // [D, G * H, H]
  RECURRENT_BIAS,      // [D, 2 * G * H]: W's, then R's. This and the rest are optional, and default to zeros.
  RECURRENT_LENGTHS,   // [B]. Past its length a sequence's state stands still and its output is zero. Default: T.
  RECURRENT_HIDDEN,    // [D, B, H]
  RECURRENT_CELL,      // [D, B, H]
  RECURRENT_PEEPHOLES, // [D, 3 * H], for the input, output and forget gates
};

enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CELL, LSTM_GATES };
enum { GRU_UPDATE, GRU_RESET, GRU_CANDIDATE, GRU_GATES };

static inline int recurrent_gate_count(Op op) { return op == OP_LSTM ? LSTM_GATES : op == OP_GRU ? GRU_GATES : 1; }

// The places where a cell applies a function. Only LSTM has the last, and RNN has no gates.
typedef enum { CELL_GATE, CELL_CANDIDATE, CELL_OUTPUT, CELL_FUNCTIONS } CellFunction;

// How a cell differs from the operators' own, which have a sigmoid at the gates and tanh elsewhere.
typedef struct CellVariant {
  Value *(*activate)(Builder *builder, const struct CellVariant *variant, int direction, CellFunction function,
                     Value *x);
  const void *context;
  bool couples_gates; // the forget gate is 1 less the input gate
  bool is_never_unrolled;
} CellVariant;

// The state [B, H] with which a direction starts, be it an operand or zeros.
Value *recurrent_start(Builder *builder, const Node *node, int operand, int direction);

// Spells out a node that has passed inference, with such a cell.
Value *build_recurrent_variant(Builder *builder, const Node *node, const CellVariant *variant);
// The operator's decomposition, as a loop however few its steps are.
Value *recurrent_as_loop(Builder *builder, const Node *node);
