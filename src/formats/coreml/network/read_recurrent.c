// The four recurrent layers. Their blobs are [steps, batch, units, 1, 1].
#include <math.h>

#include "formats/coreml/network/reader.h"

static const float default_limit = 50; // on the cell state, and always on what enters an activation

typedef struct {
  Op op;
  int directions;
  int64_t inputs, units;
  const Message *options;    // LSTMParams, or else the layer's own parameters
  const Message *weights[2]; // of each direction
  const Message *activations[2][CELL_FUNCTIONS];
  bool has_bias;
} Recurrence;

// ---- Activations

static void list_activations(Recurrence *cell, const Message *parameters, int field, int direction) {
  int first = cell->op == OP_RNN ? CELL_CANDIDATE : CELL_GATE;
  int count = (cell->op == OP_LSTM ? CELL_FUNCTIONS : CELL_OUTPUT) - first;
  require(field_count(parameters, field) == count, "it has %d activations, not %d", field_count(parameters, field),
          count);
  for (int i = 0; i < count; i++) cell->activations[direction][first + i] = get_message_at(parameters, field, i);
}

static bool has_usual_activations(const Recurrence *cell) {
  for (int direction = 0; direction < cell->directions; direction++) {
    for (int i = 0; i < CELL_FUNCTIONS; i++) {
      const Message *activation = cell->activations[direction][i];
      if (activation &&
          !field_present(activation, i == CELL_GATE ? CML_ACTIVATION_PARAMS__SIGMOID : CML_ACTIVATION_PARAMS__TANH))
        return false;
    }
  }
  return true;
}

// Here a function's numbers are fixed, so files leave them out. The limit changes nothing before a function that has
// levelled off by then.
static Value *activate(Builder *builder, const CellVariant *variant, int direction, CellFunction function, Value *x) {
  const Message *activation = ((const Recurrence *)variant->context)->activations[direction][function];
  Activation own = read_plain_activation(activation);
  if (own.alpha == 0 && own.beta == 0) {
    if (own.kind == CML_ACTIVATION_PARAMS__LINEAR) own.alpha = 1;
    if (own.kind == CML_ACTIVATION_PARAMS__SIGMOID_HARD) own = (Activation){own.kind, 0.2F, 0.5F};
    if (own.kind == CML_ACTIVATION_PARAMS__SCALED_TANH) own = (Activation){own.kind, 1.7159F, 2.0F / 3};
  }
  bool levels_off = own.kind >= CML_ACTIVATION_PARAMS__TANH && own.kind <= CML_ACTIVATION_PARAMS__SIGMOID_HARD;
  if (function != CELL_OUTPUT && !levels_off) x = clip(builder, x, -default_limit, default_limit);
  return apply_activation(builder, own, x);
}

static Recurrence read_recurrence(const Layer *layer) {
  const Message *parameters = layer->parameters;
  Recurrence cell = {layer->row->op,
                     layer->row->kind == LAYER(BI_DIRECTIONAL_LSTM) ? 2 : 1,
                     int_parameter(layer, CML_GRU_LAYER__INPUT_VECTOR_SIZE),
                     int_parameter(layer, CML_GRU_LAYER__OUTPUT_VECTOR_SIZE),
                     parameters,
                     {parameters}};
  if (cell.op == OP_RNN) {
    list_activations(&cell, parameters, CML_SIMPLE_RECURRENT_LAYER__ACTIVATION, 0);
    cell.has_bias = get_int(parameters, CML_SIMPLE_RECURRENT_LAYER__HAS_BIAS_VECTOR);
    return cell;
  }
  for (int direction = 0; direction < cell.directions; direction++) {
    int field = cell.directions == 2 ? CML_BI_DIRECTIONAL_LSTM_LAYER__ACTIVATIONS_FORWARD_LSTM + direction
                                     : sibling_field(parameters, CML_GRU_LAYER__ACTIVATIONS);
    list_activations(&cell, parameters, field, direction);
    if (cell.op == OP_LSTM)
      cell.weights[direction] = get_message_at(
          parameters, sibling_field(parameters, CML_UNI_DIRECTIONAL_LSTM_LAYER__WEIGHT_PARAMS), direction);
  }
  if (cell.op == OP_LSTM)
    cell.options = get_message(parameters, sibling_field(parameters, CML_UNI_DIRECTIONAL_LSTM_LAYER__PARAMS));
  cell.has_bias =
      get_int(cell.options, cell.op == OP_LSTM ? CML_LSTM_PARAMS__HAS_BIAS_VECTORS : CML_GRU_LAYER__HAS_BIAS_VECTORS);
  return cell;
}

static bool has_lstm_option(const Recurrence *cell, int field) {
  return cell->op == OP_LSTM && get_int(cell->options, field);
}

// ---- Operands

// [directions, gates * units, columns].
static Value *read_matrices(Layer *layer, const Recurrence *cell, int first_field, int64_t columns) {
  ValueList parts = {0};
  for (int direction = 0; direction < cell->directions; direction++) {
    for (int gate = 0; gate < recurrent_gate_count(cell->op); gate++) {
      Value *part = read_weight(layer, cell->weights[direction], first_field + gate_fields(cell->op).places[gate],
                                SHAPE_OF(cell->units, columns), 0);
      APPEND(layer->arena, parts, part);
    }
  }
  return join_weights(layer, listed_values(parts),
                      SHAPE_OF(cell->directions, recurrent_gate_count(cell->op) * cell->units, columns));
}

// The second half of each row, which is for the recursion, is zero. The schema says that `forgetBias` adds 1, but Core
// ML ignores it: Apple's converters set it beside biases that are complete.
static Value *read_biases(Layer *layer, const Recurrence *cell) {
  if (!cell->has_bias) return NULL;
  GateFields fields = gate_fields(cell->op);
  Type shape = SHAPE_OF(cell->units);
  Value *zeros = constant_view(layer->arena, &shape, NEW_ARRAY(layer->arena, float, cell->units));
  int gates = recurrent_gate_count(cell->op);
  ValueList parts = {0};
  for (int direction = 0; direction < cell->directions; direction++) {
    for (int gate = 0; gate < 2 * gates; gate++) {
      Value *part = gate < gates
                        ? read_plain_weight(layer, cell->weights[direction], fields.biases + fields.places[gate], shape)
                        : zeros;
      APPEND(layer->arena, parts, part);
    }
  }
  return join_weights(layer, listed_values(parts), SHAPE_OF(cell->directions, cell->units * 2 * gates));
}

static Value *read_peepholes(Layer *layer, const Recurrence *cell) {
  ValueList parts = {0};
  for (int direction = 0; direction < cell->directions; direction++) {
    for (int gate = 0; gate < LSTM_CELL; gate++) {
      Value *part = read_plain_weight(layer, cell->weights[direction], peephole_field(gate), SHAPE_OF(cell->units));
      APPEND(layer->arena, parts, part);
    }
  }
  return join_weights(layer, listed_values(parts), SHAPE_OF(cell->directions, cell->units * LSTM_CELL));
}

// The inputs after the first are each direction's hidden state and then its cell state. One sample serves a batch.
static Value *read_state(Layer *layer, const Recurrence *cell, int first_input, Value *x) {
  Builder *builder = layer->builder;
  if (first_input >= layer->inputs.count) return NULL;
  Value *shape =
      concat(builder, VALUES(INTEGERS_OF(builder, 1), size_of(builder, x, 1), INTEGERS_OF(builder, cell->units)), 0);
  Values states = values_new(layer->arena, cell->directions);
  for (int direction = 0; direction < cell->directions; direction++) {
    int index = first_input + 2 * direction;
    Value *state = index < layer->inputs.count
                       ? reshape(builder, blob_input(layer, index), INTEGERS_OF(builder, 1, -1, cell->units))
                       : scalar_like(builder, x, 0);
    states.at[direction] = expand(builder, state, shape);
  }
  return concat(builder, states, 0);
}

// From zero, the cell state grows by less than 1 a step, so a short sequence never reaches the limit.
static float cell_limit(const Recurrence *cell, Values operands) {
  float limit = (float)get_real(cell->options, CML_LSTM_PARAMS__CELL_CLIP_THRESHOLD);
  if (limit == 0) limit = default_limit;
  require(limit > 0, "its cell's limit is not positive");
  Dim steps = operands.at[RECURRENT_X]->type.dims[0];
  bool is_out_of_reach = !operands.at[RECURRENT_CELL] && has_usual_activations(cell) && dim_is_known(steps) &&
                         (float)steps.constant <= limit;
  return is_out_of_reach || limit >= NO_CELL_LIMIT ? 0 : limit;
}

// ---- The layers

static Values run_cell(Layer *layer, const Recurrence *cell, Value *x) {
  Value *operands[RECURRENT_PEEPHOLES + 1] = {x};
  operands[RECURRENT_W] = read_matrices(layer, cell, gate_fields(cell->op).weights, cell->inputs);
  operands[RECURRENT_R] = read_matrices(layer, cell, gate_fields(cell->op).recursions, cell->units);
  operands[RECURRENT_BIAS] = read_biases(layer, cell);
  operands[RECURRENT_HIDDEN] = read_state(layer, cell, 1, x);
  Node request = {cell->op, .attributes = {.direction = cell->directions == 2 ? BIDIRECTIONAL : FORWARD},
                  .inputs = {operands, RECURRENT_CELL}};
  if (cell->op == OP_LSTM) {
    operands[RECURRENT_CELL] = read_state(layer, cell, 2, x);
    if (has_lstm_option(cell, CML_LSTM_PARAMS__HAS_PEEPHOLE_VECTORS))
      operands[RECURRENT_PEEPHOLES] = read_peepholes(layer, cell);
    request.inputs.count = COUNT_OF(operands);
    request.attributes.cell_clip = cell_limit(cell, request.inputs);
  }
  CellVariant variant = {activate, cell, has_lstm_option(cell, CML_LSTM_PARAMS__COUPLED_INPUT_AND_FORGET_GATE)};
  if (has_usual_activations(cell) && !variant.couples_gates) return build_node(layer->builder, &request)->members;
  return build_recurrent_variant(layer->builder, node_infer(layer->arena, &request), &variant)->members;
}

// The directions lie side by side in the first output. With `reverseInput`, its steps are in the order of computing.
static Value *read_recurrent(Layer *layer) {
  Builder *builder = layer->builder;
  Recurrence cell = read_recurrence(layer);
  Value *x = merge_from(builder, ranked_input(layer, 0, 5), 2);
  if (cell.directions == 1 && int_parameter(layer, CML_GRU_LAYER__REVERSE_INPUT)) x = reversed(builder, x, AXES(0));
  Values results = run_cell(layer, &cell, x);
  bool gives_sequence = cell.op == OP_LSTM ? has_lstm_option(&cell, CML_LSTM_PARAMS__SEQUENCE_OUTPUT)
                                           : int_parameter(layer, CML_GRU_LAYER__SEQUENCE_OUTPUT);
  Value *steps = gives_sequence ? results.at[0] : unsqueeze(builder, results.at[1], AXES(0));
  ValueList outputs = {0};
  APPEND(layer->arena, outputs,
         cell.directions == 1 ? squeeze(builder, steps, AXES(1))
                              : merge_from(builder, transpose(builder, steps, AXES(0, 2, 1, 3)), 2));
  for (int direction = 0; direction < cell.directions; direction++) {
    for (int i = 1; i < results.count; i++)
      APPEND(layer->arena, outputs, slice(builder, results.at[i], 0, direction, direction + 1));
  }
  for (int i = 0; i < outputs.count; i++) outputs.at[i] = unsqueeze(builder, outputs.at[i], AXES(3, 4));
  return build_tuple(builder, listed_values(outputs));
}

const LayerReader coreml_recurrent_layers[] = {
    {LAYER(SIMPLE_RECURRENT), read_recurrent, 1, 2, OP_RNN},
    {LAYER(GRU), read_recurrent, 1, 2, OP_GRU},
    {LAYER(UNI_DIRECTIONAL_LSTM), read_recurrent, 1, 3, OP_LSTM},
    {LAYER(BI_DIRECTIONAL_LSTM), read_recurrent, 1, 5, OP_LSTM},
    {0},
};
