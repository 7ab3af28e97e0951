// The operands of LSTM, GRU and RNN, for T steps, B sequences, I inputs, H units, G gates and D directions.
// The gates lie in the order (input, output, forget, cell) for LSTM, and (update, reset, candidate) for GRU.
// The outputs are every hidden state [T, D, B, H], the last one [D, B, H], and for LSTM the last cell state.
#pragma once

#include "ir/op.h"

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
