// lstm, gru and rnn.
#include <math.h>

#include "formats/coreml/program/reader.h"
#include "ops/recurrent.h"

// "scaled_tanh" is left out: nothing says what its two factors are.
typedef enum { SIGMOID, TANH, RELU, LINEAR, HARD_SIGMOID, SIGMOID_HARD } Function;
static const char *const function_names[] = {"sigmoid", "tanh", "relu", "linear", "hard_sigmoid", "sigmoid_hard", NULL};

static Value *activate(Builder *builder, const CellVariant *variant, int direction, CellFunction place, Value *x) {
  switch (((const Function *)variant->context)[place]) {
  case SIGMOID: return unary(builder, OP_SIGMOID, x);
  case TANH: return unary(builder, OP_TANH, x);
  case RELU: return clip(builder, x, 0, INFINITY);
  case LINEAR: return x;
  default: return build(builder, OP_HARD_SIGMOID, ATTRIBUTES(.alpha = 0.2F, .beta = 0.5F), VALUES(x));
  }
}

// A weight of both directions, with the IR's order of gates; NULL if neither has it.
static Value *weight_argument(Operation *operation, const char *parameter, int directions, Axes places) {
  Builder *builder = operation->builder;
  const Value *x = argument(operation, "x");
  Value *parts[2] = {argument_like(operation, parameter, x)};
  if (directions == 2) parts[1] = argument_like(operation, format_text(operation->arena, "%s_back", parameter), x);
  Value *given = parts[0] ? parts[0] : parts[1];
  if (!given) return NULL;
  for (int i = 0; i < directions; i++) {
    parts[i] = parts[i] ? with_gates_in_order(builder, parts[i], places)
                        : expand(builder, scalar_like(builder, x, 0), shape_of(builder, given));
  }
  return stack(builder, (Values){parts, directions}, 0);
}

// With `reset_after`, a GRU's `bias` is that of the recurrent product.
static Value *bias_argument(Operation *operation, int directions, bool resets_after) {
  Builder *builder = operation->builder;
  Axes places = mil_gate_places(operation->row->op);
  Value *halves[2] = {0};
  halves[resets_after] = weight_argument(operation, "bias", directions, places);
  halves[!resets_after] = weight_argument(operation, "input_bias", 1, places);
  Value *given = halves[0] ? halves[0] : halves[1];
  if (!given) return NULL;
  Value *none = INTEGERS_OF(builder, 0, 0);
  Value *width = concat(builder, VALUES(INTEGERS_OF(builder, 0), size_of(builder, given, 1)), 0);
  if (!halves[0] || !halves[1]) return pad(builder, given, halves[0] ? none : width, halves[0] ? width : none, NULL);
  return concat(builder, (Values){halves, 2}, 1);
}

// MIL has the directions side by side on the last axis.
static Value *state_argument(Operation *operation, const char *parameter, int directions) {
  Builder *builder = operation->builder;
  Value *state = argument(operation, parameter);
  require_rank(operation->arena, &state->type, 2, "an initial state");
  return directions == 1 ? unsqueeze(builder, state, AXES(0)) : stack(builder, split_evenly(builder, state, 1, 2), 0);
}

static Value *side_by_side(Builder *builder, Value *x, int axis) {
  if (dim_is(x->type.dims[axis], 1)) return squeeze(builder, x, AXES((int8_t)axis));
  return concat(builder, VALUES(take(builder, x, axis, 0), take(builder, x, axis, 1)), -1);
}

static Value *run_cell(Operation *operation, const Node *request) {
  bool is_lstm = request->op == OP_LSTM;
  Function functions[CELL_FUNCTIONS] = {
      choice_argument(operation, "recurrent_activation", function_names, SIGMOID),
      choice_argument(operation, is_lstm ? "cell_activation" : "activation", function_names, TANH),
      choice_argument(operation, "activation", function_names, TANH)};
  if (functions[CELL_GATE] == SIGMOID && functions[CELL_CANDIDATE] == TANH && functions[CELL_OUTPUT] == TANH)
    return build_node(operation->builder, request);
  return build_recurrent_variant(operation->builder, node_infer(operation->arena, request),
                                 &(CellVariant){activate, functions});
}

// In reverse, the outputs come in the order in which they are computed. A bidirectional LSTM's are in order of time.
Value *read_recurrent_operation(Operation *operation) {
  static const char *const direction_names[] = {"forward", "reverse", "bidirectional", NULL};
  Builder *builder = operation->builder;
  Op op = operation->row->op;
  Direction direction = choice_argument(operation, "direction", direction_names, FORWARD);
  int directions = direction == BIDIRECTIONAL ? 2 : 1;
  Node request = {op, .attributes = {.direction = direction == BACKWARD ? FORWARD : direction}};
  Value **inputs = (request.inputs = values_new(operation->arena, RECURRENT_PEEPHOLES + 1)).at;
  if (op == OP_GRU) request.attributes.resets_after = flag_argument(operation, "reset_after");
  Value *x = argument(operation, "x");
  inputs[RECURRENT_X] = direction == BACKWARD ? reversed(builder, x, AXES(0)) : x;
  inputs[RECURRENT_W] = weight_argument(operation, "weight_ih", directions, mil_gate_places(op));
  inputs[RECURRENT_R] = weight_argument(operation, "weight_hh", directions, mil_gate_places(op));
  inputs[RECURRENT_BIAS] = bias_argument(operation, directions, request.attributes.resets_after);
  inputs[RECURRENT_HIDDEN] = state_argument(operation, "initial_h", directions);
  if (op == OP_LSTM) {
    inputs[RECURRENT_CELL] = state_argument(operation, "initial_c", directions);
    inputs[RECURRENT_PEEPHOLES] = weight_argument(operation, "peephole", directions, MIL_PEEPHOLE_PLACES);
    request.attributes.cell_clip = (float)real_argument(operation, "clip", 0);
  }

  Values results = values_copy(operation->arena, run_cell(operation, &request)->members);
  for (int i = 0; i < results.count; i++) results.at[i] = side_by_side(builder, results.at[i], i == 0);
  if (!flag_argument(operation, "output_sequence")) results.at[0] = unsqueeze(builder, results.at[1], AXES(0));
  return build_tuple(builder, results);
}
