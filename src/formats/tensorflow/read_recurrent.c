// The fused recurrent operators. Cells that are spelled out in a loop are left to passes/raise_recurrent.c.
#include "formats/tensorflow/reader.h"
#include "ops/recurrent.h"
#include "ops/steps.h"
#include "recipes/slices.h"

// ---- Blocks

// The inputs of an LSTM block, and its results.
enum { X, CELL, HIDDEN, WEIGHT, INPUT_PEEPHOLE, FORGET_PEEPHOLE, OUTPUT_PEEPHOLE, BIAS, BLOCK_INPUTS };
enum { NEXT_CELL = 1, NEXT_HIDDEN = 6, BLOCK_RESULTS };

typedef struct {
  float forget_bias, cell_clip;
  bool has_peepholes;
  bool has_forget_second; // the gates are (input, forget, cell, output), not (input, cell, forget, output)
} LstmOptions;

static LstmOptions read_block_options(Import *import) {
  bool is_second_version = tf_is(import->operation, "BlockLSTMV2");
  return (LstmOptions){is_second_version ? 0 : tf_real(import, "forget_bias"), tf_real(import, "cell_clip"),
                       tf_flag(import, "use_peephole"), is_second_version};
}

static Value *dense_on_both(Builder *builder, Value *x, Value *hidden, Value *weight, Value *bias) {
  return build(builder, OP_MATMUL, NULL, VALUES(concat(builder, VALUES(x, hidden), 1), weight, bias));
}

static Value *gate(Builder *builder, const LstmOptions *options, Value *sum, Value *cell, Value *peephole) {
  return unary(builder, OP_SIGMOID,
               options->has_peepholes ? binary(builder, OP_ADD, sum, binary(builder, OP_MUL, cell, peephole)) : sum);
}

static Values lstm_step(Builder *builder, const LstmOptions *options, Value *x, Value *const *in) {
  Values sums = split_evenly(builder, dense_on_both(builder, x, in[HIDDEN], in[WEIGHT], in[BIAS]), 1, LSTM_GATES);
  Value *forget_sum = with_number(builder, OP_ADD, sums.at[options->has_forget_second ? 1 : 2], options->forget_bias);
  Value *admitted = gate(builder, options, sums.at[0], in[CELL], in[INPUT_PEEPHOLE]);
  Value *kept = gate(builder, options, forget_sum, in[CELL], in[FORGET_PEEPHOLE]);
  Value *candidate = unary(builder, OP_TANH, sums.at[options->has_forget_second ? 2 : 1]);
  Value *cell =
      binary(builder, OP_ADD, binary(builder, OP_MUL, candidate, admitted), binary(builder, OP_MUL, in[CELL], kept));
  if (options->cell_clip > 0) cell = clip(builder, cell, -options->cell_clip, options->cell_clip);
  Value *shown = gate(builder, options, sums.at[3], cell, in[OUTPUT_PEEPHOLE]);
  Value *squashed = unary(builder, OP_TANH, cell);
  return values_copy(builder->arena, VALUES(admitted, cell, kept, shown, candidate, squashed,
                                            binary(builder, OP_MUL, squashed, shown)));
}

static Value *read_lstm_cell(Import *import) {
  LstmOptions options = read_block_options(import);
  Values inputs = tf_inputs(import, 0, BLOCK_INPUTS);
  return build_tuple(import->builder, lstm_step(import->builder, &options, inputs.at[X], inputs.at));
}

static Value *advance_block(Builder *builder, const void *options, Value **variables, Value *time) {
  Values results = lstm_step(builder, options, gather(builder, variables[X], time, 0), variables);
  variables[CELL] = results.at[NEXT_CELL];
  variables[HIDDEN] = results.at[NEXT_HIDDEN];
  return stack(builder, results, 0);
}

// Every gate is a result, for each step. Past the given length they are zeros.
static Value *read_lstm_block(Import *import) {
  Builder *builder = import->builder;
  LstmOptions options = read_block_options(import);
  Values variables = tf_inputs(import, 1, BLOCK_INPUTS);
  Value *times = along_axis(builder, positions_along(builder, variables.at[X], 0), 0, 4);
  Value *model = expand(builder, variables.at[HIDDEN], INTEGERS_OF(builder, BLOCK_RESULTS, 1, 1));
  Value *history =
      run_steps(builder, &(Steps){size_of(builder, variables.at[X], 0), variables, advance_block, &options, model});
  history =
      where(builder, binary(builder, OP_LESS, times, tf_input(import, 0)), history, scalar_like(builder, history, 0));
  Values results = values_new(import->arena, BLOCK_RESULTS);
  for (int i = 0; i < results.count; i++) results.at[i] = take(builder, history, 1, i);
  return build_tuple(builder, results);
}

// It gives the two gates, the candidate and the state.
static Value *read_gru_cell(Import *import) {
  enum { INPUT, STATE, GATES_WEIGHT, CANDIDATE_WEIGHT, GATES_BIAS, CANDIDATE_BIAS, INPUT_COUNT };
  Builder *builder = import->builder;
  Value **in = tf_inputs(import, 0, INPUT_COUNT).at;
  Value *sums = dense_on_both(builder, in[INPUT], in[STATE], in[GATES_WEIGHT], in[GATES_BIAS]);
  Values gates = split_evenly(builder, unary(builder, OP_SIGMOID, sums), 1, 2);
  Value *reset = binary(builder, OP_MUL, in[STATE], gates.at[0]);
  Value *candidate =
      unary(builder, OP_TANH, dense_on_both(builder, in[INPUT], reset, in[CANDIDATE_WEIGHT], in[CANDIDATE_BIAS]));
  Value *change = binary(builder, OP_MUL, gates.at[1], binary(builder, OP_SUB, in[STATE], candidate));
  return build_tuple(builder, VALUES(gates.at[0], gates.at[1], candidate, binary(builder, OP_ADD, candidate, change)));
}

// ---- cuDNN. One vector has the weights of every layer and direction, and then all their biases.

typedef struct {
  Builder *builder;
  Op op;
  int directions;
  Value *parameters, *units;
  Value *next_weight, *next_bias; // places in the vector
} Stack;

// Takes [gates * units, width] from the place, and puts the gates in the IR's order.
static Value *take_gates(const Stack *layers, Value **place, Value *width) {
  static const Axes orders[] = {[OP_LSTM] = {4, {0, 3, 1, 2}}, [OP_GRU] = {3, {1, 0, 2}}, [OP_RNN] = {1}};
  Builder *builder = layers->builder;
  int gates = recurrent_gate_count(layers->op);
  Value *rows = with_number(builder, OP_MUL, layers->units, gates);
  Value *size = binary(builder, OP_MUL, rows, width);
  Value *flat = slice_by_sizes(builder, layers->parameters, *place, size);
  *place = binary(builder, OP_ADD, *place, size);
  Value *order = axes_vector(builder, orders[layers->op]);
  Value *sorted = gather(builder, reshape(builder, flat, INTEGERS_OF(builder, gates, -1)), order, 0);
  return reshape_by_sizes(builder, sorted, VALUES(rows, width));
}

static void take_layer(Stack *layers, Value **operands) {
  Builder *builder = layers->builder;
  Value *parts[RECURRENT_BIAS + 1][2];
  for (int i = 0; i < layers->directions; i++) {
    parts[RECURRENT_W][i] = take_gates(layers, &layers->next_weight, size_of(builder, operands[RECURRENT_X], 2));
    parts[RECURRENT_R][i] = take_gates(layers, &layers->next_weight, layers->units);
    Value *first = take_gates(layers, &layers->next_bias, INTEGERS_OF(builder, 1));
    Value *second = take_gates(layers, &layers->next_bias, INTEGERS_OF(builder, 1));
    parts[RECURRENT_BIAS][i] = squeeze(builder, concat(builder, VALUES(first, second), 0), AXES(1));
  }
  for (int i = RECURRENT_W; i <= RECURRENT_BIAS; i++)
    operands[i] = stack(builder, (Values){parts[i], layers->directions}, 0);
}

static Value *in_time_major_order(Import *import, Value *x) {
  bool is_so = tf_flag_or(import, "time_major", true);
  return transpose(import->builder, x, is_so ? AXES(0, 1, 2) : AXES(1, 0, 2));
}

static Stack read_stack(Import *import, Value *hidden) {
  static const Op ops[] = {OP_LSTM, OP_GRU, OP_RNN};
  Builder *builder = import->builder;
  Stack layers = {builder,
                  ops[tf_choice(import, "rnn_mode", "lstm gru rnn_tanh")],
                  1 + tf_choice(import, "direction", "unidirectional bidirectional"),
                  tf_input(import, 3),
                  size_of(builder, hidden, 2),
                  INTEGERS_OF(builder, 0)};
  Value *biases = with_number(builder, OP_MUL, binary(builder, OP_MUL, size_of(builder, hidden, 0), layers.units),
                              2 * recurrent_gate_count(layers.op));
  layers.next_bias = binary(builder, OP_SUB, shape_of(builder, layers.parameters), biases);
  require_supported(!tf_flag(import, "is_training") || tf_real(import, "dropout") == 0,
                    "dropout between its layers is not supported");
  tf_ignore(import, "dropout");
  tf_ignore(import, "seed");
  tf_ignore(import, "seed2");
  return layers;
}

static Value *read_cudnn(Import *import) {
  enum { MAX_LAYERS = 64 };
  Builder *builder = import->builder;
  Value *x = in_time_major_order(import, tf_input(import, 0));
  Value *hidden = in_time_major_order(import, tf_input(import, 1));
  Stack layers = read_stack(import, hidden);
  Dim count = hidden->type.dims[0];
  require(dim_is_known(count) && count.constant > 0 && count.constant <= MAX_LAYERS,
          "the number of its layers is not known, or above %d", MAX_LAYERS);
  Value *cell = layers.op == OP_LSTM ? in_time_major_order(import, tf_input(import, 2)) : NULL;
  Value *lengths = import->inputs.count > 4 ? tf_input(import, 4) : NULL;
  ValueList last_hidden = {0};
  ValueList last_cell = {0};
  for (int first = 0; first < count.constant; first += layers.directions) {
    Value *operands[RECURRENT_PEEPHOLES] = {x, [RECURRENT_LENGTHS] = lengths};
    operands[RECURRENT_HIDDEN] = slice(builder, hidden, 0, first, first + layers.directions);
    if (cell) operands[RECURRENT_CELL] = slice(builder, cell, 0, first, first + layers.directions);
    take_layer(&layers, operands);
    Attributes attributes = {.direction = layers.directions == 2 ? BIDIRECTIONAL : FORWARD,
                             .resets_after = layers.op == OP_GRU};
    Values results = build(builder, layers.op, &attributes, (Values){operands, COUNT_OF(operands)})->members;
    x = merge_from(builder, transpose(builder, results.at[0], AXES(0, 2, 1, 3)), 2);
    APPEND(import->arena, last_hidden, results.at[1]);
    APPEND(import->arena, last_cell, results.at[results.count - 1]);
  }
  return build_tuple(builder, VALUES(in_time_major_order(import, x),
                                     in_time_major_order(import, concat(builder, listed_values(last_hidden), 0)),
                                     in_time_major_order(import, concat(builder, listed_values(last_cell), 0))));
}

const OperatorReader tf_recurrent_readers[] = {
    {"LSTMBlockCell", read_lstm_cell}, {"BlockLSTM", read_lstm_block},
    {"BlockLSTMV2", read_lstm_block},  {"GRUBlockCell", read_gru_cell},
    {"CudnnRNN", read_cudnn},          {"CudnnRNNV2", read_cudnn},
    {"CudnnRNNV3", read_cudnn},        {0},
};
