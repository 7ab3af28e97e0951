// LSTM, GRU and RNN, defined by their decomposition.
#include "ops/recurrent.h"

#include "ops/compose.h"
#include "ops/steps.h"

static void require_shape(Arena *arena, const Node *node, int operand, Type expected, const char *what) {
  if (!node_input(node, operand)) return;
  expected.dtype = input_type(node, operand)->dtype;
  require(shapes_compatible(input_type(node, operand), &expected), "%s is %s, where %s is needed", what,
          type_text(arena, input_type(node, operand)), type_text(arena, &expected));
}

static void infer_recurrent(Arena *arena, Node *node) {
  Type x = *input_type(node, RECURRENT_X);
  if (x.rank == UNRANKED) x = (Type){.rank = 3, .dims = {dim_unknown(arena), dim_unknown(arena), dim_unknown(arena)}};
  require_rank(arena, &x, 3, "the sequence");
  require_rank(arena, input_type(node, RECURRENT_R), 3, "the recurrent weight");
  Dim directions = dim_of(node->attributes.direction == BIDIRECTIONAL ? 2 : 1);
  Dim units = input_type(node, RECURRENT_R)->dims[2];
  require(dim_is_known(units) && units.constant > 0, "the number of units is not known");
  Dim gates = dim_multiply(arena, units, dim_of(recurrent_gate_count(node->op)));
  Type state = {output_type(node)->dtype, .rank = 3, .dims = {directions, x.dims[1], units}};

  require_shape(arena, node, RECURRENT_W, (Type){.rank = 3, .dims = {directions, gates, x.dims[2]}}, "the weight");
  require_shape(arena, node, RECURRENT_R, (Type){.rank = 3, .dims = {directions, gates, units}},
                "the recurrent weight");
  require_shape(arena, node, RECURRENT_BIAS, (Type){.rank = 2, .dims = {directions, dim_add(arena, gates, gates)}},
                "the bias");
  require_shape(arena, node, RECURRENT_LENGTHS, (Type){.rank = 1, .dims = {x.dims[1]}}, "the list of lengths");
  require_shape(arena, node, RECURRENT_HIDDEN, state, "the initial state");
  require_shape(arena, node, RECURRENT_CELL, state, "the initial cell state");
  require_shape(arena, node, RECURRENT_PEEPHOLES, (Type){.rank = 2, .dims = {directions, dim_of(3 * units.constant)}},
                "the peephole weight");
  *output_type(node) = (Type){state.dtype, .rank = 4, .dims = {x.dims[0], directions, x.dims[1], units}};
  for (int i = 1; i < node->outputs.count; i++) node->outputs.at[i]->type = state;
}

// What one direction carries from step to step.
enum { PROJECTED, WEIGHT, BIAS, PEEPHOLES, LENGTHS, HIDDEN, CELL, HISTORY, CARRIED_COUNT };

typedef struct {
  const Node *node;
  const CellVariant *variant;
  int direction;
} Cell;

static Value *activate(Builder *builder, const Cell *cell, CellFunction function, Value *x) {
  if (cell->variant->activate) return cell->variant->activate(builder, cell->variant, cell->direction, function, x);
  return unary(builder, function == CELL_GATE ? OP_SIGMOID : OP_TANH, x);
}

static Value *dense(Builder *builder, Value *x, Value *weight, Value *bias) {
  return build(builder, OP_MATMUL, ATTRIBUTES(.transpose_b = true), VALUES(x, weight, bias));
}

static Value *lstm_gate(Builder *builder, const Cell *cell, Value **carried, Values sums, int gate) {
  Value *sum = sums.at[gate];
  if (carried[PEEPHOLES]) {
    Value *weight = split_evenly(builder, carried[PEEPHOLES], 0, 3).at[gate];
    sum = binary(builder, OP_ADD, sum, binary(builder, OP_MUL, carried[CELL], weight));
  }
  return activate(builder, cell, CELL_GATE, sum);
}

static void lstm_step(Builder *builder, const Cell *cell, Value **carried, Value *projected) {
  Value *recurrent = dense(builder, carried[HIDDEN], carried[WEIGHT], NULL);
  Values sums = split_evenly(builder, binary(builder, OP_ADD, projected, recurrent), 1, LSTM_GATES);
  Value *admitted = lstm_gate(builder, cell, carried, sums, LSTM_INPUT);
  Value *kept = cell->variant->couples_gates ? binary(builder, OP_SUB, scalar_like(builder, admitted, 1), admitted)
                                             : lstm_gate(builder, cell, carried, sums, LSTM_FORGET);
  Value *candidate = activate(builder, cell, CELL_CANDIDATE, sums.at[LSTM_CELL]);
  Value *state = binary(builder, OP_ADD, binary(builder, OP_MUL, kept, carried[CELL]),
                        binary(builder, OP_MUL, admitted, candidate));
  float limit = cell->node->attributes.cell_clip;
  carried[CELL] = limit > 0 ? clip(builder, state, -limit, limit) : state;
  carried[HIDDEN] = binary(builder, OP_MUL, lstm_gate(builder, cell, carried, sums, LSTM_OUTPUT),
                           activate(builder, cell, CELL_OUTPUT, carried[CELL]));
}

// With `resets_after`, the reset gate multiplies the recurrent product and its bias; else the state before the product.
static void gru_step(Builder *builder, const Cell *cell, Value **carried, Value *projected) {
  Value *hidden = carried[HIDDEN];
  Values inputs = split_evenly(builder, projected, 1, GRU_GATES);
  Values products = values_new(builder->arena, GRU_GATES);
  Values weights = {0};
  if (cell->node->attributes.resets_after) {
    products = split_evenly(builder, dense(builder, hidden, carried[WEIGHT], carried[BIAS]), 1, GRU_GATES);
  } else {
    weights = split_evenly(builder, carried[WEIGHT], 0, GRU_GATES);
    for (int gate = 0; gate < GRU_CANDIDATE; gate++) products.at[gate] = dense(builder, hidden, weights.at[gate], NULL);
  }
  Value *gates[GRU_CANDIDATE];
  for (int gate = 0; gate < GRU_CANDIDATE; gate++)
    gates[gate] = activate(builder, cell, CELL_GATE, binary(builder, OP_ADD, inputs.at[gate], products.at[gate]));
  Value *reset = gates[GRU_RESET];
  Value *remembered = weights.count
                          ? dense(builder, binary(builder, OP_MUL, reset, hidden), weights.at[GRU_CANDIDATE], NULL)
                          : binary(builder, OP_MUL, reset, products.at[GRU_CANDIDATE]);
  Value *candidate =
      activate(builder, cell, CELL_CANDIDATE, binary(builder, OP_ADD, inputs.at[GRU_CANDIDATE], remembered));
  Value *change = binary(builder, OP_MUL, gates[GRU_UPDATE], binary(builder, OP_SUB, hidden, candidate));
  carried[HIDDEN] = binary(builder, OP_ADD, candidate, change);
}

static void rnn_step(Builder *builder, const Cell *cell, Value **carried, Value *projected) {
  Value *recurrent = dense(builder, carried[HIDDEN], carried[WEIGHT], NULL);
  carried[HIDDEN] = activate(builder, cell, CELL_CANDIDATE, binary(builder, OP_ADD, projected, recurrent));
}

// Advances the state over the input at `time`, and returns the output there.
static Value *advance(Builder *builder, const void *context, Value **carried, Value *time) {
  const Cell *cell = context;
  Op op = cell->node->op;
  Value *before[] = {[HIDDEN] = carried[HIDDEN], [CELL] = carried[CELL]};
  Value *projected = gather(builder, carried[PROJECTED], time, 0);
  (op == OP_LSTM ? lstm_step : op == OP_GRU ? gru_step : rnn_step)(builder, cell, carried, projected);
  Value *output = carried[HIDDEN];
  if (!carried[LENGTHS]) return output;
  Value *is_active = binary(builder, OP_LESS, time, carried[LENGTHS]);
  for (int state = HIDDEN; state <= CELL; state++) {
    if (before[state]) carried[state] = where(builder, is_active, carried[state], before[state]);
  }
  return where(builder, is_active, output, scalar_like(builder, output, 0));
}

static Value *operand_for(Builder *builder, const Node *node, int operand, int direction) {
  Value *given = node_input(node, operand);
  if (!given) return NULL;
  return dim_is(given->type.dims[0], 1) ? squeeze(builder, given, AXES(0)) : take(builder, given, 0, direction);
}

Value *recurrent_start(Builder *builder, const Node *node, int operand, int direction) {
  if (node_input(node, operand)) return operand_for(builder, node, operand, direction);
  Value *x = node->inputs.at[RECURRENT_X];
  Value *shape = concat(builder, VALUES(size_of(builder, x, 1), size_of(builder, node->inputs.at[RECURRENT_R], 2)), 0);
  return expand(builder, scalar_like(builder, x, 0), shape);
}

static Values run_direction(Builder *builder, const Node *node, const CellVariant *variant, int direction) {
  Values carried = values_new(builder->arena, CARRIED_COUNT);
  Value *bias = operand_for(builder, node, RECURRENT_BIAS, direction);
  if (bias) {
    Values halves = split_evenly(builder, bias, 0, 2);
    if (node->attributes.resets_after) carried.at[BIAS] = halves.at[1];
    bias = node->attributes.resets_after ? halves.at[0] : binary(builder, OP_ADD, halves.at[0], halves.at[1]);
  }
  Value *x = node->inputs.at[RECURRENT_X];
  carried.at[PROJECTED] = dense(builder, x, operand_for(builder, node, RECURRENT_W, direction), bias);
  carried.at[WEIGHT] = operand_for(builder, node, RECURRENT_R, direction);
  carried.at[PEEPHOLES] = operand_for(builder, node, RECURRENT_PEEPHOLES, direction);
  carried.at[HIDDEN] = recurrent_start(builder, node, RECURRENT_HIDDEN, direction);
  if (node->op == OP_LSTM) carried.at[CELL] = recurrent_start(builder, node, RECURRENT_CELL, direction);
  if (node_input(node, RECURRENT_LENGTHS)) {
    carried.at[LENGTHS] = unsqueeze(builder, cast(builder, node->inputs.at[RECURRENT_LENGTHS], DTYPE_INT32), AXES(1));
  }

  Steps steps = {.count = size_of(builder, x, 0),
                 .variables = carried,
                 .step = advance,
                 .context = &(Cell){node, variant, direction},
                 .output_model = carried.at[HIDDEN],
                 .backward = direction == 1 || node->attributes.direction == BACKWARD,
                 .is_never_unrolled = variant->is_never_unrolled};
  carried.at[HISTORY] = run_steps(builder, &steps);
  return carried;
}

Value *build_recurrent_variant(Builder *builder, const Node *node, const CellVariant *variant) {
  static const int sources[] = {HISTORY, HIDDEN, CELL};
  int directions = node->attributes.direction == BIDIRECTIONAL ? 2 : 1;
  Values first = run_direction(builder, node, variant, 0);
  Values last = directions == 2 ? run_direction(builder, node, variant, 1) : first;
  Values outputs = values_new(builder->arena, node->outputs.count);
  for (int i = 0; i < outputs.count && i < COUNT_OF(sources); i++) {
    Value *parts[] = {first.at[sources[i]], last.at[sources[i]]};
    outputs.at[i] = stack(builder, (Values){parts, directions}, sources[i] == HISTORY);
  }
  return build_tuple(builder, outputs);
}

// A source's loop stays one, unless spelling it out takes no more nodes than a loop does.
static Value *decompose_recurrent(Builder *builder, const Node *node) {
  Dim steps = input_type(node, RECURRENT_X)->dims[0];
  bool stays_loop = node->attributes.was_loop && !dim_is(steps, 1) && !dim_is(steps, 2);
  return build_recurrent_variant(builder, node, &(CellVariant){.is_never_unrolled = stays_loop});
}

Value *recurrent_as_loop(Builder *builder, const Node *node) {
  return build_recurrent_variant(builder, node, &(CellVariant){.is_never_unrolled = true});
}

#define RECURRENT(id, optional_count, output_count)                                                                    \
  OPERATOR(id, .required = 3, .optional = (optional_count), .outputs = (output_count), .types = FLOATS,                \
           .parameters = OPERAND(RECURRENT_LENGTHS), .traits = ANY_RANK, .infer = infer_recurrent,                     \
           .decompose = decompose_recurrent)

RECURRENT(LSTM, 5, 3); // a positive `cell_clip` limits the cell state
RECURRENT(GRU, 3, 2);
RECURRENT(RNN, 3, 2);
