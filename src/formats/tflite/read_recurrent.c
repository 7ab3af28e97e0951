// RNN, SVDF and the basic LSTM cell, and what they share with the full LSTM.
#include "formats/tflite/recurrent.h"
#include "ops/recurrent.h"

Value *weight_operand(Import *import, int index) {
  return float_weight(import->builder, operand(import, index), DTYPE_FLOAT32);
}

Value *optional_weight(Import *import, int index) {
  return optional_operand(import, index) ? weight_operand(import, index) : NULL;
}

float operand_scale(Import *import, int index) {
  const Quantization *quantization = operand(import, index)->type.quantization;
  require(quantization && !is_per_axis(quantization), "input %d does not have one scale", index);
  return quantization->scales[0];
}

Value *bias_in_steps(Import *import, int index, float scale) {
  Builder *builder = import->builder;
  require(dtype_in(operand(import, index)->type.dtype, INDEX_TYPES), "its input is integer, but a bias is not");
  return with_number(builder, OP_MUL, cast(builder, retype(builder, operand(import, index), NULL), DTYPE_FLOAT32),
                     scale);
}

Value *dense_layer(Builder *builder, Value *x, Value *weight, Value *bias) {
  require_rank(builder->arena, &weight->type, 2, "a weight");
  return build(builder, OP_MATMUL, ATTRIBUTES(.transpose_b = true), VALUES(x, weight, bias));
}

Value *state_rows(Import *import, int index, Value *width) {
  Builder *builder = import->builder;
  return reshape_by_sizes(builder, operand(import, index), VALUES(INTEGERS_OF(builder, -1), width));
}

void set_state(Import *import, int index, Value *next) {
  Builder *builder = import->builder;
  Value *state = operand(import, index);
  bool is_variable = false;
  for (int i = 0; i < import->source->states.count; i++) is_variable |= import->source->states.at[i].operand == index;
  require(is_variable || import->row->builtin == BUILTIN(LSTM), "its state is not a variable tensor");
  if (!next->type.quantization) next = stored_like(builder, next, &state->type);
  import->next_states.at[index] = reshape(builder, next, shape_of(builder, state));
}

Value *time_major(Import *import, Value *x) {
  require_rank(import->arena, &x->type, 3, "the sequence");
  return option(import, "time_major") ? x : transpose(import->builder, x, AXES(1, 0, 2));
}

Value *direction_input(Import *import, int auxiliary, bool has_auxiliary_weights, bool is_backward) {
  Value *x =
      operand(import, is_backward && !has_auxiliary_weights && optional_operand(import, auxiliary) ? auxiliary : 0);
  if (has_auxiliary_weights) x = concat(import->builder, VALUES(x, operand(import, auxiliary)), 2);
  return time_major(import, x);
}

Value *both_directions(Import *import, Value *forward, Value *backward) {
  Builder *builder = import->builder;
  if (option(import, "merge_outputs")) return time_major(import, concat(builder, VALUES(forward, backward), 2));
  return build_tuple(builder, VALUES(time_major(import, forward), time_major(import, backward)));
}

// ---- RNN

enum { RNN_WEIGHT = 1, RNN_RECURRENT_WEIGHT, RNN_BIAS, RNN_STATE };

static Value *activate_cell(Builder *builder, const CellVariant *variant, int direction, CellFunction function,
                            Value *x) {
  return activate(builder, option(variant->context, "fused_activation_function"), x);
}

// Takes and gives [steps, batch, features]. The backward direction's operands follow the forward one's.
static Value *run_rnn(Import *import, Value *x, Value *auxiliary_weight, bool is_backward) {
  Builder *builder = import->builder;
  int offset = is_backward ? RNN_STATE : 0;
  Value *weight = weight_operand(import, offset + RNN_WEIGHT);
  if (auxiliary_weight) weight = concat(builder, VALUES(weight, auxiliary_weight), 1);
  Value *bias = float_operand(import, offset + RNN_BIAS);
  Value *inputs[] = {
      [RECURRENT_W] = weight,
      [RECURRENT_R] = weight_operand(import, offset + RNN_RECURRENT_WEIGHT),
      [RECURRENT_BIAS] = concat(builder, VALUES(bias, with_number(builder, OP_MUL, bias, 0)), 0),
      [RECURRENT_HIDDEN] = state_rows(import, offset + RNN_STATE, size_of(builder, bias, 0)),
  };
  for (int i = 0; i < COUNT_OF(inputs); i++) inputs[i] = inputs[i] ? unsqueeze(builder, inputs[i], AXES(0)) : NULL;
  inputs[RECURRENT_X] = x;
  Node request = {OP_RNN, .attributes.direction = is_backward ? BACKWARD : FORWARD,
                  .inputs = {inputs, COUNT_OF(inputs)}};
  Value *outputs = option(import, "fused_activation_function") == ACTIVATION(TANH)
                       ? build_node(builder, &request)
                       : build_recurrent_variant(builder, node_infer(import->arena, &request),
                                                 &(CellVariant){activate_cell, import});
  set_state(import, offset + RNN_STATE, outputs->members.at[1]);
  return squeeze(builder, outputs->members.at[0], AXES(1));
}

static Value *read_rnn(Import *import) {
  Value *x = unsqueeze(import->builder, operand(import, 0), AXES(0));
  return squeeze(import->builder, run_rnn(import, x, NULL, false), AXES(0));
}

static Value *read_sequence_rnn(Import *import) {
  return time_major(import, run_rnn(import, time_major(import, operand(import, 0)), NULL, false));
}

static Value *read_bidirectional_rnn(Import *import) {
  enum { AUXILIARY_INPUT = 9, AUXILIARY_WEIGHTS };
  Value *outputs[2];
  for (int side = 0; side < 2; side++) {
    Value *weight = optional_weight(import, AUXILIARY_WEIGHTS + side);
    outputs[side] = run_rnn(import, direction_input(import, AUXILIARY_INPUT, weight, side), weight, side);
  }
  return both_directions(import, outputs[0], outputs[1]);
}

// ---- SVDF

// Each filter remembers its latest products with the input, and weighs them by age. `rank` filters add up to a unit.
// The integer kernels leave the activation to the result's range.
static Value *read_svdf(Import *import) {
  enum { FEATURE_WEIGHT = 1, TIME_WEIGHT, BIAS, STATE };
  Builder *builder = import->builder;
  bool is_integer = operand(import, 0)->type.quantization;
  Value *ages = weight_operand(import, TIME_WEIGHT);
  require_rank(import->arena, &operand(import, 0)->type, 2, "the input");
  require_rank(import->arena, &ages->type, 2, "the weight of time");
  require(option(import, "rank") > 0, "its rank is not positive");
  Value *latest = dense_layer(builder, float_operand(import, 0), weight_operand(import, FEATURE_WEIGHT), NULL);
  latest = stored_like(builder, unsqueeze(builder, latest, AXES(2)), &operand(import, STATE)->type);
  Value *older = slice(builder, state_rows(import, STATE, shape_of(builder, ages)), 2, 1, INT64_MAX);
  Value *memory = concat(builder, VALUES(older, latest), 2);
  set_state(import, STATE, memory);

  Value *units = concat(builder,
                        VALUES(size_of(builder, memory, 0),
                               with_number(builder, OP_DIV, size_of(builder, ages, 0), (double)option(import, "rank")),
                               INTEGERS_OF(builder, -1)),
                        0);
  Value *products = reshape(builder, binary(builder, OP_MUL, as_reals(builder, memory), ages), units);
  Value *sums = reduce(builder, OP_REDUCE_SUM, products, AXES(2), false);
  if (optional_operand(import, BIAS)) {
    Value *bias = is_integer
                      ? bias_in_steps(import, BIAS, operand_scale(import, STATE) * operand_scale(import, TIME_WEIGHT))
                      : float_operand(import, BIAS);
    sums = binary(builder, OP_ADD, sums, bias);
  }
  return is_integer ? stored_as_declared(import, sums)
                    : activate(builder, option(import, "fused_activation_function"), sums);
}

// ---- The basic LSTM cell

// One weight serves the input and the last output side by side. The joined input and the gates' sums are outputs too.
static Value *read_basic_lstm(Import *import) {
  enum { LAST_OUTPUT = 1, WEIGHT, BIAS, LAST_CELL };
  enum { SUMS = 3 }; // the last output
  enum { ADMITTED, CANDIDATE, KEPT, SHOWN, GATE_COUNT };
  Builder *builder = import->builder;
  require(output_count(import) == 4, "a basic LSTM has four outputs");
  Value *joined = concat(builder, VALUES(float_operand(import, 0), float_operand(import, LAST_OUTPUT)), -1);
  Value *sums = dense_layer(builder, joined, float_operand(import, WEIGHT), float_operand(import, BIAS));
  Type declared = declared_output(import, SUMS);
  sums = stored_like(builder, sums, &declared);
  Values gates = values_copy(import->arena, split_evenly(builder, as_reals(builder, sums), -1, GATE_COUNT));
  for (int i = 0; i < GATE_COUNT; i++) gates.at[i] = unary(builder, i == CANDIDATE ? OP_TANH : OP_SIGMOID, gates.at[i]);
  Value *cell = binary(builder, OP_ADD, binary(builder, OP_MUL, gates.at[ADMITTED], gates.at[CANDIDATE]),
                       binary(builder, OP_MUL, gates.at[KEPT], float_operand(import, LAST_CELL)));
  Value *output = binary(builder, OP_MUL, gates.at[SHOWN], unary(builder, OP_TANH, cell));
  set_state(import, LAST_OUTPUT, output);
  set_state(import, LAST_CELL, cell);
  Value *results[] = {output, cell, joined, sums};
  for (int i = 0; i < SUMS; i++) {
    declared = declared_output(import, i);
    results[i] = stored_like(builder, results[i], &declared);
  }
  return build_tuple(builder, (Values){results, COUNT_OF(results)});
}

static Value *read_lstm(Import *import) {
  return option(import, "kernel_type") == TFL_LSTM_KERNEL_TYPE__BASIC ? read_basic_lstm(import)
                                                                      : read_full_lstm(import);
}

#define RECURRENT_ROW(name, function, operator, table)                                                                 \
  { BUILTIN(name), function, operator, TFL_##table##_OPTIONS, .is_recurrent = true }

const BuiltinReader tflite_recurrent_readers[] = {
    RECURRENT_ROW(RNN, read_rnn, OP_RNN, RNN),
    RECURRENT_ROW(UNIDIRECTIONAL_SEQUENCE_RNN, read_sequence_rnn, OP_RNN, SEQUENCE_RNN),
    RECURRENT_ROW(BIDIRECTIONAL_SEQUENCE_RNN, read_bidirectional_rnn, OP_RNN, BIDIRECTIONAL_SEQUENCE_RNN),
    RECURRENT_ROW(SVDF, read_svdf, OP_NONE, SVDF),
    RECURRENT_ROW(LSTM, read_lstm, OP_NONE, LSTM),
    RECURRENT_ROW(UNIDIRECTIONAL_SEQUENCE_LSTM, read_sequence_lstm, OP_LSTM, UNIDIRECTIONAL_SEQUENCE_LSTM),
    RECURRENT_ROW(BIDIRECTIONAL_SEQUENCE_LSTM, read_bidirectional_lstm, OP_LSTM, BIDIRECTIONAL_SEQUENCE_LSTM),
    {0},
};
