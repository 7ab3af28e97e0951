// Sub-graphs: their inputs, their outputs, and what LiteRT needs of those of branches and loops.
#include "formats/tflite/profiles/profiles.h"
#include "formats/tflite/writer.h"

SubgraphWriter start_subgraph(Writer *writer, const Graph *graph, const char *name) {
  Arena *arena = writer->arena;
  SubgraphWriter subgraph = {.writer = writer,
                             .message = put_new_message(writer->file, TFL_MODEL__SUBGRAPHS),
                             .graph = graph,
                             .tensors = NEW_ARRAY(arena, int, graph->value_count),
                             .names = NEW_ARRAY(arena, const char *, graph->value_count),
                             .users = NEW_ARRAY(arena, const Node *, graph->value_count),
                             .bypasses = NEW_ARRAY(arena, int, graph->value_count),
                             .is_absorbed = NEW_ARRAY(arena, bool, graph->nodes.count + 1),
                             .constants = {.arena = arena},
                             .tensor_names = {.arena = arena}};
  put_text(subgraph.message, TFL_SUB_GRAPH__NAME, name);
  static const int vectors[] = {TFL_SUB_GRAPH__TENSORS, TFL_SUB_GRAPH__INPUTS, TFL_SUB_GRAPH__OUTPUTS,
                                TFL_SUB_GRAPH__OPERATORS};
  for (int i = 0; i < COUNT_OF(vectors); i++) flatbuffers_put_vector(subgraph.message, vectors[i]);
  for (int i = 0; i < graph->value_count; i++) subgraph.tensors[i] = ABSENT_TENSOR;
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    if (earlier_codes(node)) subgraph.bypasses[node->inputs.at[0]->index]++;
    for (int j = 0; j < node->inputs.count; j++) {
      if (node->inputs.at[j] && !node->inputs.at[j]->is_constant) subgraph.users[node->inputs.at[j]->index] = node;
    }
  }
  return subgraph;
}

void write_operators(SubgraphWriter *subgraph) {
  bool is_circle = subgraph->writer->dialect == DIALECT_CIRCLE;
  const Origin *outer = subgraph->writer->origin;
  if (is_circle) absorb_rotations(subgraph);
  for (int i = 0; i < subgraph->graph->nodes.count; i++) {
    const Node *node = subgraph->graph->nodes.at[i];
    subgraph->writer->origin = node->origin;
    if (subgraph->is_absorbed[node->index] || write_with_blocks(subgraph, node)) continue;
    if (!is_circle || !write_circle_operator(subgraph, node)) write_operator(subgraph, node);
  }
  subgraph->writer->origin = outer;
}

// LiteRT gives a reshaped empty constant no memory, and then cannot hand it out. A broadcast gets some.
static void add_empty(SubgraphWriter *subgraph, int output, const Type *type) {
  Builder *builder = subgraph->writer->builder;
  Value *empty = constant_copy(builder->arena, type, NULL);
  int inputs[2] = {tensor_of(subgraph, scalar_like(builder, empty, 0))};
  inputs[1] = int32_constant(subgraph, shape_of(builder, empty));
  add_simple_operator(subgraph, BUILTIN(BROADCAST_TO), COUNT_OF(inputs), inputs, output);
}

// Gives each output a tensor that no other output and no input has, by a copy where need be.
void put_output(SubgraphWriter *subgraph, const Value *value, const char *name) {
  bool is_copied = value->is_constant || subgraph->names[value->index] != name;
  int tensor = is_copied ? add_named_tensor(subgraph, &value->type, name) : tensor_of(subgraph, value);
  if (value->is_constant && type_count(&value->type) == 0) {
    add_empty(subgraph, tensor, &value->type);
  } else if (is_copied) {
    add_reshape(subgraph, tensor_of(subgraph, value), tensor, &value->type);
  }
  put_int(subgraph->message, TFL_SUB_GRAPH__OUTPUTS, tensor);
}

// A copy whose shape LiteRT cannot work out beforehand. It prepares nothing after it until the sub-graph runs.
static int add_late_copy(SubgraphWriter *subgraph, const Value *value) {
  int tensor = tensor_of(subgraph, value);
  int shape = add_shape(subgraph, tensor, value->type.rank);
  int late_shape = add_shape_tensor(subgraph, value->type.rank);
  add_simple_operator(subgraph, BUILTIN(MAXIMUM), 2, (int[]){shape, shape}, late_shape);
  int copy = add_tensor(subgraph, &value->type, value->name);
  add_simple_operator(subgraph, BUILTIN(RESHAPE), 2, (int[]){tensor, late_shape}, copy);
  return copy;
}

// LiteRT prepares both branches, though the one that is not taken may make no sense for the sizes at hand.
static void delay_free_inputs(SubgraphWriter *subgraph) {
  for (int i = 0; i < subgraph->graph->inputs.count; i++) {
    const Value *input = subgraph->graph->inputs.at[i];
    if (input->uses && !type_is_static(&input->type)) subgraph->tensors[input->index] = add_late_copy(subgraph, input);
  }
}

// For each value, whether it depends on an input.
static const bool *find_live_values(Arena *arena, const Graph *graph) {
  bool *is_live = NEW_ARRAY(arena, bool, graph->value_count);
  for (int i = 0; i < graph->inputs.count; i++) is_live[graph->inputs.at[i]->index] = true;
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    bool has_live_input = false;
    for (int j = 0; j < node->inputs.count; j++) {
      const Value *input = node->inputs.at[j];
      has_live_input |= input && !input->is_constant && is_live[input->index];
    }
    for (int j = 0; j < node->outputs.count; j++) is_live[node->outputs.at[j]->index] = has_live_input;
  }
  return is_live;
}

// LiteRT computes what depends on constants alone in advance, and then frees the wrong memory if a branch gives it out.
static void put_fixed_output(SubgraphWriter *subgraph, const Value *value) {
  bool is_stored = value->is_constant && type_count(&value->type) > 0;
  put_int(subgraph->message, TFL_SUB_GRAPH__OUTPUTS,
          is_stored ? tensor_of(subgraph, value) : add_late_copy(subgraph, value));
}

const char *reserve_name(SubgraphWriter *subgraph, const Value *value, const char *wish) {
  const char *name =
      format_text(subgraph->writer->arena, "%s", map_claim_name(&subgraph->tensor_names, wish ? wish : "value"));
  bool wants_copies = subgraph->writer->dialect == DIALECT_CIRCLE || copies_shared_outputs(subgraph->writer->profile);
  bool is_exposed = wants_copies && live_producer(value) && value->uses > 1;
  if (!value->is_constant && !is_exposed && !subgraph->names[value->index]) subgraph->names[value->index] = name;
  return name;
}

void put_inputs(SubgraphWriter *subgraph, int count) {
  for (int i = 0; i < count; i++) {
    const Value *input = subgraph->graph->inputs.at[i];
    reserve_name(subgraph, input, input->name);
    put_int(subgraph->message, TFL_SUB_GRAPH__INPUTS, tensor_of(subgraph, input));
  }
}

const char *const inner_role_names[] = {"then", "else", "cond", "body", "decomposition", "scalars"};

int write_inner_subgraph(Writer *writer, const Graph *graph, InnerRole role) {
  if (writer->is_draft) return 0;
  const char *name = inner_role_names[role];
  int index = field_count(writer->file, TFL_MODEL__SUBGRAPHS);
  SubgraphWriter subgraph = start_subgraph(writer, graph, format_text(writer->arena, "%s_%d", name, index));
  put_inputs(&subgraph, graph->inputs.count);
  if (role == INNER_THEN || role == INNER_ELSE) delay_free_inputs(&subgraph);
  const char **names = NEW_ARRAY(writer->arena, const char *, graph->outputs.count);
  for (int i = 0; i < graph->outputs.count; i++)
    names[i] = reserve_name(&subgraph, graph->outputs.at[i], graph->outputs.at[i]->name);
  write_operators(&subgraph);
  bool is_loop = role == INNER_TEST || role == INNER_BODY;
  const bool *is_live = find_live_values(writer->arena, graph);
  for (int i = 0; i < graph->outputs.count; i++) {
    const Value *output = graph->outputs.at[i];
    const Value *variable = role == INNER_BODY ? graph->inputs.at[i] : NULL;
    if (variable && output->type.rank > 0 && !dim_equal(variable->type.dims[0], output->type.dims[0])) {
      // Else LiteRT takes a variable whose first size goes from 0 to 1 for a scalar, and so for fixed.
      put_int(subgraph.message, TFL_SUB_GRAPH__OUTPUTS, add_late_copy(&subgraph, output));
    } else if (!is_loop && (output->is_constant || !is_live[output->index])) {
      put_fixed_output(&subgraph, output);
    } else {
      put_output(&subgraph, output, output == variable ? subgraph.names[output->index] : names[i]);
    }
  }
  return index;
}
