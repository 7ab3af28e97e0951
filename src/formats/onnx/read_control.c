// If and Loop. ONNX's inner graphs see the names around them; the IR's are closed.
#include "formats/onnx/reader.h"

static const Message *graph_attribute(Import *import, const char *name) {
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
  Values captured = {0};
  Scope *scopes[2];
  Values outputs[2];
  for (int i = 0; i < 2; i++) {
    scopes[i] = scope_nested(import->scope, &captured);
    outputs[i] = read_graph_body(scopes[i], branches[i]);
  }
  Node request = {OP_IF, .inputs = values_join(import->arena, VALUES(input(import, 0)), captured)};
  for (int i = 0; i < 2; i++)
    request.graphs[i] = finish_inner_graph(import->arena, scope_stand_ins(scopes[i]), outputs[i]);
  return build_node(import->builder, &request);
}

// The loop's variables: these, the node's own, two for each scan output, and the captured values.
enum { TURN, GOES_ON, TRIP_COUNT, FIRST_CARRIED };

typedef struct {
  Values initial, current, next;
} Variables;

static Value *add_variable(Arena *arena, Variables *variables, Value *initial) {
  Value *current = loop_variable(arena, initial, NULL);
  variables->initial = values_join(arena, variables->initial, VALUES(initial));
  variables->current = values_join(arena, variables->current, VALUES(current));
  return current;
}

// A scan output grows as a flat vector, beside the shape of one element.
static void add_scan_output(Import *import, Builder *body, Variables *variables, Value *element) {
  Builder *outer = import->builder;
  Value *empty = expand(outer, scalar_like(outer, element, 0), INTEGERS_OF(outer, 0));
  Value *flat = add_variable(import->arena, variables, empty);
  add_variable(import->arena, variables, expand(outer, INTEGERS_OF(outer, 0), INTEGERS_OF(outer, rank_of(element))));
  Value *longer = concat(body, VALUES(flat, reshape(body, element, INTEGERS_OF(body, -1))), 0);
  variables->next = values_join(import->arena, variables->next, VALUES(longer, shape_of(body, element)));
}

static const Graph *loop_test(Import *import, Values variables) {
  Builder *builder = builder_nested(import->builder);
  Values inputs = build_inputs_like(builder, variables);
  Value *test = optional_input(import, 1) ? inputs.at[GOES_ON] : NULL;
  if (optional_input(import, 0)) {
    Value *has_turns = binary(builder, OP_LESS, inputs.at[TURN], inputs.at[TRIP_COUNT]);
    test = test ? binary(builder, OP_AND, has_turns, test) : has_turns;
  }
  require(test, "it has neither a trip count nor a condition, so it never ends");
  return graph_finish(import->arena, inputs, VALUES(test));
}

static Value *read_loop(Import *import) {
  Arena *arena = import->arena;
  Builder *builder = import->builder;
  const Message *graph = graph_attribute(import, "body");
  int carried = import->inputs.count - 2;
  require(carried >= 0 && field_count(graph, ONNX_GRAPH__INPUT) == import->inputs.count &&
              field_count(graph, ONNX_GRAPH__OUTPUT) > carried,
          "its body does not match its inputs");
  Variables variables = {0};
  Value *zero = scalar(builder, DTYPE_INT64, 0);
  add_variable(arena, &variables, zero);
  add_variable(arena, &variables,
               optional_input(import, 1) ? as_scalar(builder, input(import, 1)) : scalar(builder, DTYPE_BOOL, 1));
  add_variable(arena, &variables, optional_input(import, 0) ? as_scalar(builder, input(import, 0)) : zero);
  for (int i = 0; i < carried; i++) add_variable(arena, &variables, input(import, i + 2));

  Values captured = {0};
  Scope *scope = scope_nested(import->scope, &captured);
  for (int i = 0; i < import->inputs.count; i++) {
    Slice name = get_bytes(get_message_at(graph, ONNX_GRAPH__INPUT, i), ONNX_VALUE_INFO__NAME);
    scope_define(scope, name, variables.current.at[i < TRIP_COUNT ? i : i + 1]);
  }
  Values results = read_graph_body(scope, graph);
  for (int i = 0; i < results.count; i++) {
    if (results.at[i]->type.dtype == DTYPE_UNKNOWN) finish_inner_graph(arena, variables.current, results);
  }
  Value *next_turn = with_number(scope->builder, OP_ADD, variables.current.at[TURN], 1);
  variables.next =
      values_join(arena, VALUES(next_turn, as_scalar(scope->builder, results.at[0]), variables.current.at[TRIP_COUNT]),
                  (Values){results.at + 1, carried});
  for (int i = 1 + carried; i < results.count; i++) add_scan_output(import, scope->builder, &variables, results.at[i]);

  Values stand_ins = scope_stand_ins(scope);
  Values inputs = values_join(arena, variables.current, stand_ins);
  Node request = {OP_WHILE, .inputs = values_join(arena, variables.initial, captured)};
  request.graphs[0] = loop_test(import, inputs);
  request.graphs[1] = finish_inner_graph(arena, inputs, values_join(arena, variables.next, stand_ins));
  Values ends = build_node(builder, &request)->members;

  Values outputs = values_copy(arena, (Values){ends.at + FIRST_CARRIED, results.count - 1});
  for (int i = carried, scan = FIRST_CARRIED + carried; i < outputs.count; i++, scan += 2) {
    Value *element_shape = ends.at[TURN]->producer->graphs[1]->outputs.at[scan + 1];
    if (!element_shape->is_constant) element_shape = ends.at[scan + 1];
    Value *shape = concat(builder, VALUES(unsqueeze(builder, ends.at[TURN], AXES(0)), element_shape), 0);
    outputs.at[i] = reshape(builder, ends.at[scan], shape);
  }
  return build_tuple(builder, outputs);
}

const OperatorReader onnx_control_readers[] = {{"If", read_if}, {"Loop", read_loop}, {0}};
