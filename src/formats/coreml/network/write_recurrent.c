// Recurrent layers, in one direction.
#include "formats/coreml/network/writer.h"

// `field` is that of the first gate.
static void put_gates(Writer *writer, Message *owner, int field, Value *rows, Op op) {
  Builder *folder = folding_builder(writer->arena);
  int gates = recurrent_gate_count(op);
  int64_t units = rows->type.dims[1].constant / gates;
  for (int gate = 0; gate < gates; gate++)
    put_weight(writer, owner, field + gate_fields(op).places[gate],
               slice(folder, rows, 1, gate * units, (gate + 1) * units), NO_CHANNEL_AXIS, false);
}

static void put_cell_weights(Writer *writer, Message *owner, const Node *node) {
  Builder *folder = folding_builder(writer->arena);
  GateFields fields = gate_fields(node->op);
  put_gates(writer, owner, fields.weights, plain_weight(writer, node->inputs.at[RECURRENT_W]), node->op);
  put_gates(writer, owner, fields.recursions, plain_weight(writer, node->inputs.at[RECURRENT_R]), node->op);
  if (node_input(node, RECURRENT_BIAS)) {
    Values halves = split_evenly(folder, plain_weight(writer, node->inputs.at[RECURRENT_BIAS]), 1, 2);
    put_gates(writer, owner, fields.biases, build(folder, OP_ADD, NULL, halves), node->op);
  }
  if (!node_input(node, RECURRENT_PEEPHOLES)) return;
  Values peepholes = split_evenly(folder, plain_weight(writer, node->inputs.at[RECURRENT_PEEPHOLES]), 1, LSTM_CELL);
  for (int gate = 0; gate < peepholes.count; gate++)
    put_numbers(writer, owner, peephole_field(gate), peepholes.at[gate], false);
}

static void put_activations(Message *parameters, Op op) {
  int field =
      op == OP_RNN ? CML_SIMPLE_RECURRENT_LAYER__ACTIVATION : sibling_field(parameters, CML_GRU_LAYER__ACTIVATIONS);
  if (op != OP_RNN) put_new_message(put_new_message(parameters, field), CML_ACTIVATION_PARAMS__SIGMOID);
  put_new_message(put_new_message(parameters, field), CML_ACTIVATION_PARAMS__TANH);
  if (op == OP_LSTM) put_new_message(put_new_message(parameters, field), CML_ACTIVATION_PARAMS__TANH);
}

// An LSTM has its options and its weights in messages of their own.
static void put_cell(Writer *writer, Message *parameters, const Node *node) {
  put_int_parameter(parameters, CML_GRU_LAYER__INPUT_VECTOR_SIZE, input_type(node, RECURRENT_W)->dims[2].constant);
  put_int_parameter(parameters, CML_GRU_LAYER__OUTPUT_VECTOR_SIZE, input_type(node, RECURRENT_R)->dims[2].constant);
  put_activations(parameters, node->op);
  Message *options = parameters;
  Message *weights = parameters;
  if (node->op == OP_LSTM) {
    options = put_new_message(parameters, CML_UNI_DIRECTIONAL_LSTM_LAYER__PARAMS);
    weights = put_new_message(parameters, CML_UNI_DIRECTIONAL_LSTM_LAYER__WEIGHT_PARAMS);
    put_int(options, CML_LSTM_PARAMS__HAS_PEEPHOLE_VECTORS, node_input(node, RECURRENT_PEEPHOLES) != NULL);
    put_real(options, CML_LSTM_PARAMS__CELL_CLIP_THRESHOLD,
             node->attributes.cell_clip > 0 ? node->attributes.cell_clip : NO_CELL_LIMIT);
  }
  int has_bias = node->op == OP_RNN ? CML_SIMPLE_RECURRENT_LAYER__HAS_BIAS_VECTOR : CML_GRU_LAYER__HAS_BIAS_VECTORS;
  put_int_parameter(options, has_bias, node_input(node, RECURRENT_BIAS) != NULL);
  put_int_parameter(options, CML_GRU_LAYER__SEQUENCE_OUTPUT, true);
  put_cell_weights(writer, weights, node);
}

static Value *zero_state(Builder *builder, Value *sequence, int64_t units) {
  Value *batch = size_of(builder, sequence, 1);
  Value *shape = concat(builder, VALUES(INTEGERS_OF(builder, 1), batch, INTEGERS_OF(builder, units, 1, 1)), 0);
  return expand(builder, scalar_like(builder, sequence, 0), shape);
}

// The layer takes all its states or none, and a simple one always takes its state.
void write_recurrent_layer(Writer *writer, const Node *node) {
  Builder *builder = writer->builder;
  Values inputs =
      VALUES(node->inputs.at[RECURRENT_X], node_input(node, RECURRENT_HIDDEN), node_input(node, RECURRENT_CELL));
  inputs.count = node->outputs.count;
  for (int i = 0; i < inputs.count; i++) {
    if (inputs.at[i]) inputs.at[i] = unsqueeze(builder, as_real(writer, inputs.at[i]), AXES(3, 4));
  }
  bool needs_states = node->op == OP_RNN || inputs.at[1] || inputs.at[inputs.count - 1];
  for (int i = 1; needs_states && i < inputs.count; i++) {
    if (!inputs.at[i])
      inputs.at[i] = zero_state(builder, inputs.at[0], input_type(node, RECURRENT_R)->dims[2].constant);
  }
  put_cell(writer, add_layer(writer, coreml_layer_writers[node->op].kind, inputs), node);
  Values results = values_new(writer->arena, node->outputs.count);
  const Dim *sizes = output_type(node)->dims; // steps, directions, batch and units
  for (int i = 0; i < results.count; i++) {
    Dim steps = i == 0 ? sizes[0] : dim_of(1);
    results.at[i] =
        add_output(writer, (Type){DTYPE_FLOAT32, .rank = 5, .dims = {steps, sizes[2], sizes[3], dim_of(1), dim_of(1)}});
  }
  for (int i = 0; i < results.count; i++) results.at[i] = squeeze(builder, results.at[i], AXES(3, 4));
  results.at[0] = unsqueeze(builder, results.at[0], AXES(1));
  for (int i = 0; i < results.count; i++) {
    if (node->outputs.at[i]->uses) set_blob(writer, node->outputs.at[i], blob_of(writer, results.at[i]));
  }
}
