// If. ONNX's inner graphs see the names around them; the IR's are closed.
#include "formats/onnx/reader.h"

const Message *graph_attribute(Import *import, const char *name) {
  const Message *graph = get_message(find_attribute(import, name, ONNX_ATTRIBUTE_TYPE(GRAPH)), ONNX_ATTRIBUTE__G);
  require(graph, "the attribute '%s' is missing", name);
  return graph;
}

static Value *read_if(Import *import) {
  const Message *branches[] = {graph_attribute(import, "then_branch"), graph_attribute(import, "else_branch")};
  double condition = 0;
  if (constant_scalar(input(import, 0), &condition)) { // the other branch need not even make sense for these shapes
    Scope *scope = scope_nested(import->scope, NULL);
    scope->builder = import->builder;
    return build_tuple(import->builder, read_graph_body(scope, branches[condition == 0]));
  }
  ValueList captured = {0};
  Scope *scopes[2];
  Values outputs[2];
  for (int i = 0; i < 2; i++) {
    scopes[i] = scope_nested(import->scope, &captured);
    outputs[i] = read_graph_body(scopes[i], branches[i]);
  }
  Node request = {OP_IF, .inputs = values_join(import->arena, VALUES(input(import, 0)), listed_values(captured))};
  for (int i = 0; i < 2; i++)
    request.graphs[i] = finish_inner_graph(import->arena, scope_stand_ins(scopes[i]), outputs[i]);
  return build_node(import->builder, &request);
}

const OperatorReader onnx_control_readers[] = {
    {"If", read_if},
    {0},
};
