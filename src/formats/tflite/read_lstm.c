// The full LSTM: one step, a sequence, or a sequence in both directions. Every form is computed on floats. The integer
// ones saturate where the runtime's kernels do, and round wherever those keep only 8 bits.
#include <math.h>

#include "formats/tflite/recurrent.h"
#include "ops/recurrent.h"
#include "ops/steps.h"
#include "recipes/diagonals.h"

enum { INPUT_GATE, FORGET_GATE, CANDIDATE, OUTPUT_GATE, GATE_COUNT };

// Where one direction has its operands.
typedef struct {
  int offset; // of its weights from those of a unidirectional LSTM
  int hidden, cell;
  int layer_norms, auxiliary_weights; // 0 if it cannot have any
  bool is_backward;
} Layout;

// The numbers that a tensor of codes can hold. With a scale of 0 it is not limited.
typedef struct {
  float scale;
  int64_t lowest, highest; // in steps from zero
} Grid;

// What is carried from step to step. Each of the first four has a place for every gate.
enum {
  RECURRENT_WEIGHTS = 0,
  PEEPHOLES = GATE_COUNT,
  NORM_WEIGHTS = 2 * GATE_COUNT,
  NORM_BIASES = 3 * GATE_COUNT,
  INPUT_PARTS = 4 * GATE_COUNT,
  PROJECTION = 5 * GATE_COUNT,
  PROJECTION_BIAS,
  HIDDEN,
  CELL,
  CARRIED_COUNT,
};

typedef struct {
  Import *import;
  Layout layout;
  bool is_integer;
  int64_t activation;
  float cell_clip, projection_clip;
  Grid input_parts[GATE_COUNT], recurrent_parts[GATE_COUNT], sums[GATE_COUNT];
  Grid activations; // what the gates' functions take
  Grid cell, unprojected, hidden;
} Lstm;

static Value *weight_at(const Lstm *lstm, int index) {
  return optional_weight(lstm->import, lstm->layout.offset + index);
}

static Value *peephole(const Lstm *lstm, int gate) {
  return gate == CANDIDATE ? NULL : weight_at(lstm, LSTM_PEEPHOLES + (gate == OUTPUT_GATE ? 2 : gate));
}

static Value *norm_weight(const Lstm *lstm, int gate) {
  return lstm->layout.layer_norms ? optional_weight(lstm->import, lstm->layout.layer_norms + gate) : NULL;
}

// Without an input gate, 1 less the forget gate takes its place.
static int first_gate(const Lstm *lstm) { return weight_at(lstm, LSTM_INPUT_WEIGHTS) ? INPUT_GATE : FORGET_GATE; }

static Value *input_weight(const Lstm *lstm, int gate) {
  Value *weight = weight_operand(lstm->import, lstm->layout.offset + LSTM_INPUT_WEIGHTS + gate);
  int auxiliary = lstm->layout.auxiliary_weights;
  return auxiliary ? concat(lstm->import->builder, VALUES(weight, weight_operand(lstm->import, auxiliary + gate)), 1)
                   : weight;
}

static Value *recurrent_weight(const Lstm *lstm, int gate) {
  Value *weight = weight_operand(lstm->import, lstm->layout.offset + LSTM_RECURRENT_WEIGHTS + gate);
  return rank_of(weight) == 1 ? matrix_diag(lstm->import->builder, weight) : weight;
}

static Value *gate_bias(const Lstm *lstm, int gate) {
  const float norm_bias_step = 0x1p-10F;
  Import *import = lstm->import;
  int index = lstm->layout.offset + LSTM_BIASES + gate;
  if (!lstm->is_integer) return float_operand(import, index);
  float scale = norm_weight(lstm, gate) ? operand_scale(import, LSTM_LAYER_NORMS + gate) * norm_bias_step
                                        : operand_scale(import, 0) * operand_scale(import, LSTM_INPUT_WEIGHTS + gate);
  return bias_in_steps(import, index, scale);
}

// ---- The form that the IR has

// In the IR's order. An input gate that is absent is 1 - sigmoid(forget), which is sigmoid(-forget).
static Value *joined_gates(const Lstm *lstm, Value *(*part)(const Lstm *lstm, int gate)) {
  Builder *builder = lstm->import->builder;
  Values gates = values_new(builder->arena, LSTM_GATES);
  gates.count -= part == peephole;
  for (int gate = 0; gate < GATE_COUNT; gate++) {
    gates.at[lstm_gate_order[gate]] =
        gate < first_gate(lstm) ? unary(builder, OP_NEG, part(lstm, FORGET_GATE)) : part(lstm, gate);
  }
  return unsqueeze(builder, concat(builder, gates, 0), AXES(0));
}

static Value *run_fused(const Lstm *lstm, Value *x, Value **hidden, Value **cell) {
  Builder *builder = lstm->import->builder;
  Value *bias = joined_gates(lstm, gate_bias);
  Value *inputs[] = {
      [RECURRENT_X] = x,
      [RECURRENT_W] = joined_gates(lstm, input_weight),
      [RECURRENT_R] = joined_gates(lstm, recurrent_weight),
      [RECURRENT_BIAS] = concat(builder, VALUES(bias, with_number(builder, OP_MUL, bias, 0)), 1),
      [RECURRENT_HIDDEN] = unsqueeze(builder, *hidden, AXES(0)),
      [RECURRENT_CELL] = unsqueeze(builder, *cell, AXES(0)),
      [RECURRENT_PEEPHOLES] = peephole(lstm, FORGET_GATE) ? joined_gates(lstm, peephole) : NULL,
  };
  Attributes attributes = {.cell_clip = lstm->cell_clip, .direction = lstm->layout.is_backward ? BACKWARD : FORWARD};
  Values outputs = build(builder, OP_LSTM, &attributes, (Values){inputs, COUNT_OF(inputs)})->members;
  *hidden = squeeze(builder, outputs.at[1], AXES(0));
  *cell = squeeze(builder, outputs.at[2], AXES(0));
  return squeeze(builder, outputs.at[0], AXES(1));
}

// ---- Every other form, step by step

static Value *on_grid(Builder *builder, Value *x, Grid grid) {
  if (grid.scale == 0) return x;
  if (grid.highest - grid.lowest <= UINT8_MAX) {
    Value *steps = unary(builder, OP_ROUND, with_number(builder, OP_DIV, x, grid.scale));
    x = with_number(builder, OP_MUL, steps, grid.scale);
  }
  return clip(builder, x, (double)grid.lowest * grid.scale, (double)grid.highest * grid.scale);
}

static Value *limited(Builder *builder, Value *x, float limit) {
  return limit > 0 ? clip(builder, x, -limit, limit) : x;
}

static Value *gate_sum(Builder *builder, const Lstm *lstm, Value **carried, Value *time, int gate) {
  const float norm_epsilon = 1e-8F;
  Value *recurrent = dense_layer(builder, carried[HIDDEN], carried[RECURRENT_WEIGHTS + gate], NULL);
  Value *sum = binary(builder, OP_ADD, gather(builder, carried[INPUT_PARTS + gate], time, 0),
                      on_grid(builder, recurrent, lstm->recurrent_parts[gate]));
  sum = on_grid(builder, sum, lstm->sums[gate]);
  if (carried[PEEPHOLES + gate]) {
    sum = binary(builder, OP_ADD, sum, binary(builder, OP_MUL, carried[CELL], carried[PEEPHOLES + gate]));
    sum = on_grid(builder, sum, lstm->sums[gate]);
  }
  if (!carried[NORM_WEIGHTS + gate]) return sum;
  sum = build(builder, OP_NORMALIZE, ATTRIBUTES(.axes = AXES(1), .epsilon = norm_epsilon),
              VALUES(sum, carried[NORM_WEIGHTS + gate], carried[NORM_BIASES + gate]));
  return on_grid(builder, sum, lstm->activations);
}

static Value *advance(Builder *builder, const void *context, Value **carried, Value *time) {
  const Lstm *lstm = context;
  Value *kept = unary(builder, OP_SIGMOID, gate_sum(builder, lstm, carried, time, FORGET_GATE));
  Value *admitted = carried[INPUT_PARTS + INPUT_GATE]
                        ? unary(builder, OP_SIGMOID, gate_sum(builder, lstm, carried, time, INPUT_GATE))
                        : binary(builder, OP_SUB, scalar_like(builder, kept, 1), kept);
  Value *candidate = activate(builder, lstm->activation, gate_sum(builder, lstm, carried, time, CANDIDATE));
  Value *cell = binary(builder, OP_ADD, binary(builder, OP_MUL, kept, carried[CELL]),
                       binary(builder, OP_MUL, admitted, candidate));
  carried[CELL] = limited(builder, on_grid(builder, cell, lstm->cell), lstm->cell_clip);

  Value *shown = unary(builder, OP_SIGMOID, gate_sum(builder, lstm, carried, time, OUTPUT_GATE));
  Value *hidden = binary(builder, OP_MUL, shown, activate(builder, lstm->activation, carried[CELL]));
  if (carried[PROJECTION]) {
    hidden = dense_layer(builder, on_grid(builder, hidden, lstm->unprojected), carried[PROJECTION],
                         carried[PROJECTION_BIAS]);
    if (!lstm->is_integer) hidden = limited(builder, hidden, lstm->projection_clip);
  } else if (lstm->unprojected.scale != lstm->hidden.scale) { // the state takes these codes as they are
    hidden = with_number(builder, OP_MUL, hidden, lstm->hidden.scale / lstm->unprojected.scale);
  }
  return carried[HIDDEN] = on_grid(builder, hidden, lstm->hidden);
}

static Value *projection_bias(const Lstm *lstm) {
  Import *import = lstm->import;
  int index = lstm->layout.offset + LSTM_PROJECTION + 1;
  if (!weight_at(lstm, LSTM_PROJECTION) || !optional_operand(import, index)) return NULL;
  if (!lstm->is_integer) return float_operand(import, index);
  return bias_in_steps(import, index, lstm->unprojected.scale * operand_scale(import, LSTM_PROJECTION));
}

static Value *run_stepwise(const Lstm *lstm, Value *x, Value **hidden, Value **cell) {
  Builder *builder = lstm->import->builder;
  Value *carried[CARRIED_COUNT] = {[PROJECTION] = weight_at(lstm, LSTM_PROJECTION),
                                   [PROJECTION_BIAS] = projection_bias(lstm),
                                   [HIDDEN] = *hidden,
                                   [CELL] = *cell};
  for (int gate = first_gate(lstm); gate < GATE_COUNT; gate++) {
    Value *norm = carried[NORM_WEIGHTS + gate] = norm_weight(lstm, gate);
    Value *part = dense_layer(builder, x, input_weight(lstm, gate), norm ? NULL : gate_bias(lstm, gate));
    carried[INPUT_PARTS + gate] = on_grid(builder, part, lstm->input_parts[gate]);
    carried[RECURRENT_WEIGHTS + gate] = recurrent_weight(lstm, gate);
    carried[PEEPHOLES + gate] = peephole(lstm, gate);
    if (norm) carried[NORM_BIASES + gate] = gate_bias(lstm, gate);
  }
  Steps steps = {size_of(builder, x, 0), {carried, CARRIED_COUNT}, advance, lstm, *hidden, lstm->layout.is_backward};
  Value *outputs = run_steps(builder, &steps);
  *hidden = carried[HIDDEN];
  *cell = carried[CELL];
  return outputs;
}

// ---- The integer forms

static Grid grid_of(const Type *type, const char *what) {
  require(type->quantization && !is_per_axis(type->quantization), "%s does not have one scale", what);
  require(dtype_bits(type->dtype) <= 32, "%s is %s", what, dtype_name(type->dtype));
  int32_t zero_point = type->quantization->zero_points[0];
  return (Grid){type->quantization->scales[0], dtype_lowest(type->dtype) - zero_point,
                dtype_highest(type->dtype) - zero_point};
}

static Grid short_grid(float scale) { return (Grid){scale, INT16_MIN, INT16_MAX}; }

static Grid intermediate_grid(const Lstm *lstm, int index) {
  require(index < lstm->import->source->intermediates.count, "it lacks the scales of its intermediate results");
  return grid_of(&lstm->import->source->intermediates.at[index], "an intermediate result");
}

// There are five intermediates, the gates' sums and the state before its projection, or else three for each gate.
static void find_grids(Lstm *lstm) {
  const float activation_step = 0x1p-12F;
  const float fraction_step = 0x1p-15F;
  Import *import = lstm->import;
  bool has_byte_parts = import->source->intermediates.count == 3 * GATE_COUNT;
  lstm->activation = ACTIVATION(TANH);
  lstm->activations = short_grid(activation_step);
  lstm->hidden = lstm->unprojected = grid_of(&operand(import, LSTM_HIDDEN_STATE)->type, "its state");
  lstm->cell = grid_of(&operand(import, LSTM_CELL_STATE)->type, "its cell state");
  for (int gate = first_gate(lstm); gate < GATE_COUNT; gate++) {
    if (has_byte_parts) {
      lstm->sums[gate] = short_grid(intermediate_grid(lstm, 3 * gate).scale);
      lstm->input_parts[gate] = intermediate_grid(lstm, 3 * gate + 1);
      lstm->recurrent_parts[gate] = intermediate_grid(lstm, 3 * gate + 2);
    } else {
      lstm->sums[gate] = norm_weight(lstm, gate) ? short_grid(intermediate_grid(lstm, gate).scale) : lstm->activations;
      lstm->input_parts[gate] = lstm->sums[gate];
    }
  }
  if (has_byte_parts) {
    lstm->unprojected = short_grid(fraction_step);
  } else if (import->source->intermediates.count > GATE_COUNT) {
    lstm->unprojected = intermediate_grid(lstm, GATE_COUNT);
  }
  // The kernel clips codes, whatever their zero point.
  if (lstm->projection_clip > 0 && weight_at(lstm, LSTM_PROJECTION)) {
    int32_t zero_point = operand(import, LSTM_HIDDEN_STATE)->type.quantization->zero_points[0];
    int64_t limit =
        (int64_t)fminf(lstm->projection_clip / lstm->hidden.scale, (float)(lstm->hidden.highest + zero_point));
    if (limit) lstm->hidden = (Grid){lstm->hidden.scale, -limit - zero_point, limit - zero_point};
  }
}

// ---- The operators

// Takes and gives [steps, batch, features].
static Value *run_lstm(Import *import, Layout layout, Value *x) {
  Builder *builder = import->builder;
  Lstm lstm = {import,
               layout,
               x->type.quantization,
               option(import, "fused_activation_function"),
               real_option(import, "cell_clip"),
               real_option(import, "proj_clip")};
  require(!lstm.is_integer || layout.layer_norms, "a bidirectional LSTM cannot take integers");
  if (lstm.is_integer) find_grids(&lstm);
  Value *weight = recurrent_weight(&lstm, OUTPUT_GATE);
  require_rank(import->arena, &weight->type, 2, "a recurrent weight");
  Value *hidden = as_reals(builder, state_rows(import, layout.hidden, size_of(builder, weight, 1)));
  Value *cell = as_reals(builder, state_rows(import, layout.cell, size_of(builder, weight, 0)));
  bool is_usual = !lstm.is_integer && lstm.activation == ACTIVATION(TANH) && !weight_at(&lstm, LSTM_PROJECTION) &&
                  !norm_weight(&lstm, FORGET_GATE);
  Value *outputs = (is_usual ? run_fused : run_stepwise)(&lstm, as_reals(builder, x), &hidden, &cell);
  set_state(import, layout.hidden, hidden);
  set_state(import, layout.cell, cell);
  return stored_like(builder, outputs, &operand(import, layout.hidden)->type);
}

static const Layout single_layout = {0, LSTM_HIDDEN_STATE, LSTM_CELL_STATE, LSTM_LAYER_NORMS};

Value *read_full_lstm(Import *import) {
  require_rank(import->arena, &operand(import, 0)->type, 2, "the input");
  Value *x = unsqueeze(import->builder, operand(import, 0), AXES(0));
  return squeeze(import->builder, run_lstm(import, single_layout, x), AXES(0));
}

Value *read_sequence_lstm(Import *import) {
  return time_major(import, run_lstm(import, single_layout, time_major(import, operand(import, 0))));
}

Value *read_bidirectional_lstm(Import *import) {
  enum { BACKWARD_OFFSET = 17, STATES = 35, AUXILIARY_INPUT = 39, AUXILIARY_WEIGHTS = 40 };
  bool has_auxiliary_weights = optional_operand(import, AUXILIARY_WEIGHTS + FORGET_GATE);
  Value *outputs[2];
  for (int side = 0; side < 2; side++) {
    Layout layout = {side * BACKWARD_OFFSET, STATES + 2 * side, STATES + 2 * side + 1, .is_backward = side};
    if (has_auxiliary_weights) layout.auxiliary_weights = AUXILIARY_WEIGHTS + side * GATE_COUNT;
    outputs[side] = run_lstm(import, layout, direction_input(import, AUXILIARY_INPUT, has_auxiliary_weights, side));
  }
  return both_directions(import, outputs[0], outputs[1]);
}
