// LSTM, GRU and RNN, defined by their decomposition: unrolled for a short known sequence, else a loop.
#include "ops/recurrent.h"

#include "ops/compose.h"

enum { MAX_UNROLLED_STEPS = 64 };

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

// What one direction carries from step to step. As a loop's variables, those that are absent are left out.
enum { STEP, STEPS, PROJECTED, WEIGHT, BIAS, PEEPHOLES, LENGTHS, HIDDEN, CELL, HISTORY, CARRIED_COUNT };
typedef struct {
  Value *at[CARRIED_COUNT];
} Carried;

static Value *dense(Builder *builder, Value *x, Value *weight, Value *bias) {
  return build(builder, OP_MATMUL, ATTRIBUTES(.transpose_b = true), VALUES(x, weight, bias));
}

static Value *lstm_gate(Builder *builder, const Carried *carried, Values sums, int gate) {
  Value *sum = sums.at[gate];
  if (carried->at[PEEPHOLES]) {
    Value *weight = split_evenly(builder, carried->at[PEEPHOLES], 0, 3).at[gate];
    sum = binary(builder, OP_ADD, sum, binary(builder, OP_MUL, carried->at[CELL], weight));
  }
  return unary(builder, OP_SIGMOID, sum);
}

static void lstm_step(Builder *builder, const Node *node, Carried *carried, Value *projected) {
  Value *recurrent = dense(builder, carried->at[HIDDEN], carried->at[WEIGHT], NULL);
  Values sums = split_evenly(builder, binary(builder, OP_ADD, projected, recurrent), 1, LSTM_GATES);
  Value *kept = binary(builder, OP_MUL, lstm_gate(builder, carried, sums, LSTM_FORGET), carried->at[CELL]);
  Value *candidate = unary(builder, OP_TANH, sums.at[LSTM_CELL]);
  Value *cell =
      binary(builder, OP_ADD, kept, binary(builder, OP_MUL, lstm_gate(builder, carried, sums, LSTM_INPUT), candidate));
  float limit = node->attributes.cell_clip;
  carried->at[CELL] = limit > 0 ? clip(builder, cell, -limit, limit) : cell;
  carried->at[HIDDEN] = binary(builder, OP_MUL, lstm_gate(builder, carried, sums, LSTM_OUTPUT),
                               unary(builder, OP_TANH, carried->at[CELL]));
}

// With `resets_after`, the reset gate multiplies the recurrent product and its bias; else the state before the product.
static void gru_step(Builder *builder, const Node *node, Carried *carried, Value *projected) {
  Value *hidden = carried->at[HIDDEN];
  Values inputs = split_evenly(builder, projected, 1, GRU_GATES);
  Values products = values_new(builder->arena, GRU_GATES);
  Values weights = {0};
  if (node->attributes.resets_after) {
    products = split_evenly(builder, dense(builder, hidden, carried->at[WEIGHT], carried->at[BIAS]), 1, GRU_GATES);
  } else {
    weights = split_evenly(builder, carried->at[WEIGHT], 0, GRU_GATES);
    for (int gate = 0; gate < GRU_CANDIDATE; gate++) products.at[gate] = dense(builder, hidden, weights.at[gate], NULL);
  }
  Value *update = unary(builder, OP_SIGMOID, binary(builder, OP_ADD, inputs.at[GRU_UPDATE], products.at[GRU_UPDATE]));
  Value *reset = unary(builder, OP_SIGMOID, binary(builder, OP_ADD, inputs.at[GRU_RESET], products.at[GRU_RESET]));
  Value *remembered = weights.count
                          ? dense(builder, binary(builder, OP_MUL, reset, hidden), weights.at[GRU_CANDIDATE], NULL)
                          : binary(builder, OP_MUL, reset, products.at[GRU_CANDIDATE]);
  Value *candidate = unary(builder, OP_TANH, binary(builder, OP_ADD, inputs.at[GRU_CANDIDATE], remembered));
  Value *change = binary(builder, OP_MUL, update, binary(builder, OP_SUB, hidden, candidate));
  carried->at[HIDDEN] = binary(builder, OP_ADD, candidate, change);
}

static void rnn_step(Builder *builder, const Node *node, Carried *carried, Value *projected) {
  Value *recurrent = dense(builder, carried->at[HIDDEN], carried->at[WEIGHT], NULL);
  carried->at[HIDDEN] = unary(builder, OP_TANH, binary(builder, OP_ADD, projected, recurrent));
}

// Advances the state over the input at `time`, and returns the output there.
static Value *advance(Builder *builder, const Node *node, Carried *carried, Value *time) {
  Carried before = *carried;
  Value *projected = gather(builder, carried->at[PROJECTED], time, 0);
  (node->op == OP_LSTM ? lstm_step : node->op == OP_GRU ? gru_step : rnn_step)(builder, node, carried, projected);
  Value *output = carried->at[HIDDEN];
  if (!carried->at[LENGTHS]) return output;
  Value *is_active = binary(builder, OP_LESS, time, carried->at[LENGTHS]);
  for (int state = HIDDEN; state <= CELL; state++) {
    if (before.at[state]) carried->at[state] = where(builder, is_active, carried->at[state], before.at[state]);
  }
  return where(builder, is_active, output, scalar_like(builder, output, 0));
}

static void unroll(Builder *builder, const Node *node, Carried *carried, bool backward, int steps) {
  Values outputs = values_new(builder->arena, steps);
  for (int step = 0; step < steps; step++) {
    int time = backward ? steps - 1 - step : step;
    outputs.at[time] = advance(builder, node, carried, scalar(builder, DTYPE_INT32, time));
  }
  carried->at[HISTORY] = stack(builder, outputs, 0);
}

static Values pack_variables(Builder *builder, const Carried *carried) {
  Values variables = {values_new(builder->arena, CARRIED_COUNT).at, 0};
  for (int i = 0; i < CARRIED_COUNT; i++) {
    if (carried->at[i]) variables.at[variables.count++] = carried->at[i];
  }
  return variables;
}

static Carried unpack_variables(Values variables, const Carried *model) {
  Carried carried = {0};
  for (int i = 0, next = 0; i < CARRIED_COUNT; i++) carried.at[i] = model->at[i] ? variables.at[next++] : NULL;
  return carried;
}

static void loop(Builder *builder, const Node *node, Carried *carried, bool backward) {
  Value *steps = size_of(builder, carried->at[PROJECTED], 0);
  Value *history_shape = concat(builder, VALUES(steps, shape_of(builder, carried->at[HIDDEN])), 0);
  carried->at[STEP] = scalar(builder, DTYPE_INT32, 0);
  carried->at[STEPS] = cast(builder, take(builder, steps, 0, 0), DTYPE_INT32);
  carried->at[HISTORY] = expand(builder, scalar_like(builder, carried->at[HIDDEN], 0), history_shape);
  Node request = {OP_WHILE, .inputs = pack_variables(builder, carried)};
  request.outputs.count = request.inputs.count;

  // The graphs are only drafts, which building the loop rebuilds under the builder's own rule.
  Pass drafting = {.arena = builder->arena};
  Builder *test = builder_new(&drafting);
  Builder *body = builder_new(&drafting);
  test->origin = body->origin = builder->origin;
  Values inputs = build_inputs_like(test, request.inputs);
  Carried inner = unpack_variables(inputs, carried);
  request.graphs[0] =
      graph_finish(builder->arena, inputs, VALUES(binary(test, OP_LESS, inner.at[STEP], inner.at[STEPS])));

  inputs = build_inputs_like(body, request.inputs);
  inner = unpack_variables(inputs, carried);
  Value *next = with_number(body, OP_ADD, inner.at[STEP], 1);
  Value *time = backward ? binary(body, OP_SUB, inner.at[STEPS], next) : inner.at[STEP];
  Value *output = advance(body, node, &inner, time);
  inner.at[HISTORY] =
      build(body, OP_SCATTER_ND, NULL, VALUES(inner.at[HISTORY], unsqueeze(body, time, AXES(0)), output));
  inner.at[STEP] = next;
  request.graphs[1] = graph_finish(builder->arena, inputs, pack_variables(body, &inner));
  *carried = unpack_variables(build_node(builder, &request)->members, carried);
}

static Value *operand_for(Builder *builder, const Node *node, int operand, int direction) {
  return node_input(node, operand) ? take(builder, node->inputs.at[operand], 0, direction) : NULL;
}

static Value *initial_state(Builder *builder, const Node *node, int operand, int direction) {
  if (node_input(node, operand)) return operand_for(builder, node, operand, direction);
  Value *x = node->inputs.at[RECURRENT_X];
  Value *shape = concat(builder, VALUES(size_of(builder, x, 1), size_of(builder, node->inputs.at[RECURRENT_R], 2)), 0);
  return expand(builder, scalar_like(builder, x, 0), shape);
}

static Carried run_direction(Builder *builder, const Node *node, int direction) {
  Carried carried = {0};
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
  carried.at[HIDDEN] = initial_state(builder, node, RECURRENT_HIDDEN, direction);
  if (node->op == OP_LSTM) carried.at[CELL] = initial_state(builder, node, RECURRENT_CELL, direction);
  if (node_input(node, RECURRENT_LENGTHS)) {
    carried.at[LENGTHS] = unsqueeze(builder, cast(builder, node->inputs.at[RECURRENT_LENGTHS], DTYPE_INT32), AXES(1));
  }

  bool backward = direction == 1 || node->attributes.direction == BACKWARD;
  Dim steps = x->type.dims[checked_axis(0, x->type.rank)];
  if (dim_is_known(steps) && steps.constant > 0 && steps.constant <= MAX_UNROLLED_STEPS) {
    unroll(builder, node, &carried, backward, (int)steps.constant);
  } else {
    loop(builder, node, &carried, backward);
  }
  return carried;
}

static Value *decompose_recurrent(Builder *builder, const Node *node) {
  static const int sources[] = {HISTORY, HIDDEN, CELL};
  int directions = node->attributes.direction == BIDIRECTIONAL ? 2 : 1;
  Carried ends[2] = {0};
  for (int direction = 0; direction < directions; direction++)
    ends[direction] = run_direction(builder, node, direction);
  Values outputs = values_new(builder->arena, node->outputs.count);
  for (int i = 0; i < outputs.count && i < COUNT_OF(sources); i++) {
    Value *parts[] = {ends[0].at[sources[i]], ends[1].at[sources[i]]};
    outputs.at[i] = stack(builder, (Values){parts, directions}, sources[i] == HISTORY);
  }
  return build_tuple(builder, outputs);
}

#define RECURRENT(id, optional_count, output_count)                                                                    \
  OPERATOR(id, .required = 3, .optional = (optional_count), .outputs = (output_count), .types = FLOATS,                \
           .parameters = OPERAND(RECURRENT_LENGTHS), .traits = ANY_RANK, .infer = infer_recurrent,                     \
           .decompose = decompose_recurrent)

RECURRENT(LSTM, 5, 3); // a positive `cell_clip` limits the cell state
RECURRENT(GRU, 3, 2);
RECURRENT(RNN, 3, 2);
