// LSTM, GRU and RNN. With other than the usual cell, they are spelled out.
#include <math.h>

#include "formats/onnx/reader.h"
#include "ops/recurrent.h"
#include "recipes/precision.h"

typedef struct {
  Activation activations[2][CELL_FUNCTIONS];
  float limit; // on what enters the gates and the candidate
  bool couples_gates, is_usual;
} CellSettings;

// The parameters in a list go, in order, to those activations that take one.
typedef struct {
  const Message *list;
  int next;
} Parameters;

static float next_parameter(Parameters *parameters, float fallback) {
  if (parameters->next >= field_count(parameters->list, ONNX_ATTRIBUTE__FLOATS)) return fallback;
  return (float)get_real_at(parameters->list, ONNX_ATTRIBUTE__FLOATS, parameters->next++);
}

static Direction read_direction(Import *import) {
  return choice_attribute(import, "direction", onnx_directions, FORWARD);
}

static CellSettings read_cell(Import *import) {
  Op op = import->row->op;
  CellSettings cell = {.limit = float_attribute(import, "clip", INFINITY),
                       .couples_gates = op == OP_LSTM && int_attribute(import, "input_forget", 0)};
  require(cell.limit > 0, "clip is not positive");
  cell.is_usual = isinf(cell.limit) && !cell.couples_gates;
  const Message *names = find_attribute(import, "activations", ONNX_ATTRIBUTE_TYPE(STRINGS));
  Parameters alphas = {find_attribute(import, "activation_alpha", ONNX_ATTRIBUTE_TYPE(FLOATS))};
  Parameters betas = {find_attribute(import, "activation_beta", ONNX_ATTRIBUTE_TYPE(FLOATS))};
  int first = op == OP_RNN ? CELL_CANDIDATE : CELL_GATE;
  int each = (op == OP_LSTM ? CELL_FUNCTIONS : CELL_OUTPUT) - first;
  int needed = read_direction(import) == BIDIRECTIONAL ? 2 * each : each;
  int listed = field_count(names, ONNX_ATTRIBUTE__STRINGS);
  require(listed == 0 || listed >= needed, "it lists %d activations, where %d are needed", listed, needed);
  for (int i = 0; i < needed; i++) {
    int function = first + i % each;
    Activation own = activation_named(function == CELL_GATE ? "Sigmoid" : "Tanh");
    const char *usual = own.name;
    if (listed) own = activation_named(slice_to_text(import->arena, get_bytes_at(names, ONNX_ATTRIBUTE__STRINGS, i)));
    if (own.parameters[0]) own.numbers[0] = next_parameter(&alphas, own.numbers[0]);
    if (own.parameters[1]) own.numbers[1] = next_parameter(&betas, own.numbers[1]);
    cell.activations[i / each][function] = own;
    cell.is_usual &= text_equals(own.name, usual);
  }
  return cell;
}

static Value *activate(Builder *builder, const CellVariant *variant, int direction, CellFunction function, Value *x) {
  const CellSettings *cell = variant->context;
  const Activation *activation = &cell->activations[direction][function];
  if (function != CELL_OUTPUT && !isinf(cell->limit)) x = clip(builder, x, -cell->limit, cell->limit);
  return activation->apply(builder, activation, x);
}

static Value *build_layer(Import *import, Values inputs) {
  Node request = {import->row->op, .attributes = {.direction = read_direction(import)}, .inputs = inputs};
  if (request.op == OP_GRU) request.attributes.resets_after = int_attribute(import, "linear_before_reset", 0);
  CellSettings cell = read_cell(import);
  if (cell.is_usual) return build_node(import->builder, &request);
  CellVariant variant = {activate, &cell, cell.couples_gates};
  return build_recurrent_variant(import->builder, node_infer(import->arena, &request), &variant);
}

static Value *read_in_layout(Import *import) {
  Builder *builder = import->builder;
  if (!int_attribute(import, "layout", 0)) return build_layer(import, import->inputs);
  Values inputs = values_copy(import->arena, import->inputs);
  for (int i = 0; i < inputs.count; i++) {
    bool has_batch = i == RECURRENT_X || i == RECURRENT_HIDDEN || i == RECURRENT_CELL;
    if (has_batch && inputs.at[i]) inputs.at[i] = transpose(builder, inputs.at[i], AXES(1, 0, 2));
  }
  Values outputs = values_copy(import->arena, build_layer(import, inputs)->members);
  for (int i = 0; i < outputs.count; i++)
    outputs.at[i] = transpose(builder, outputs.at[i], i ? AXES(1, 0, 2) : AXES(2, 0, 1, 3));
  return build_tuple(builder, outputs);
}

static Value *read_recurrent(Import *import) {
  ignore_attribute(import, "hidden_size"); // the weights say the same
  ignore_attribute(import, "output_sequence");
  return read_cell(import).is_usual ? read_in_layout(import) : read_as_composite(import, read_in_layout);
}

const OperatorReader onnx_recurrent_readers[] = {
    {"LSTM", read_recurrent, OP_LSTM},
    {"GRU", read_recurrent, OP_GRU},
    {"RNN", read_recurrent, OP_RNN},
    {0},
};
