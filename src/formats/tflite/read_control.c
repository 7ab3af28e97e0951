// Branches, loops and calls. The IR's graphs are closed, so the variables go in and out of them as values.
#include "formats/tflite/reader.h"
#include "ops/steps.h"

static Subgraph open_inner_subgraph(const Import *import, Builder *builder, int64_t index) {
  Reader *reader = import->subgraph->reader;
  require_shallow(builder->depth + 1);
  Subgraph inner = open_subgraph(reader, index, builder_nested(builder));
  count_inlined_nodes(&reader->inner_reads, 1 + field_count(inner.message, TFL_SUB_GRAPH__TENSORS));
  inner.is_inner = true;
  return inner;
}

const Graph *read_inner_subgraph(Import *import, int64_t index, Values inputs) {
  Subgraph inner = open_inner_subgraph(import, import->builder, index);
  return finish_inner_graph(import->arena, inputs, without_gaps(import->arena, read_subgraph(&inner, inputs)));
}

// What an operator hands to its sub-graphs. A handle is no value of the IR, and leaves a gap among the operands.
typedef struct {
  Import *import;
  int first; // the operand that is the sub-graphs' first input
  Values operands;
  Variables variables;
  Values arguments; // the operands without gaps, and then the variables
  Values results;   // of the last sub-graph that was read, with gaps
} Handover;

static Values current_values(Arena *arena, Variables variables) {
  Values values = values_new(arena, variables.count);
  for (int i = 0; i < values.count; i++) values.at[i] = variables.at[i]->current;
  return values;
}

// From the end of the list.
static void set_current_values(Variables variables, Values values) {
  for (int i = 0; i < variables.count; i++) variables.at[i]->current = values.at[values.count - variables.count + i];
}

static Variable *operand_handle(const Import *import, int index) {
  int tensor = operand_tensor(import, index);
  return tensor == ABSENT_TENSOR ? NULL : import->subgraph->handles[tensor];
}

static Handover prepare_handover(Import *import, int first) {
  Arena *arena = import->arena;
  require(operand_count(import) >= first, "it has no condition");
  Handover handover = {import, first, values_new(arena, operand_count(import) - first), reachable_variables(import)};
  for (int i = 0; i < handover.operands.count; i++)
    handover.operands.at[i] = operand_handle(import, first + i) ? NULL : operand(import, first + i);
  handover.arguments =
      values_join(arena, without_gaps(arena, handover.operands), current_values(arena, handover.variables));
  return handover;
}

typedef struct {
  Handover *handover;
  int64_t index;
  Values inputs;
  bool is_test; // of a loop, which gives only its verdict
  const Graph *graph;
} Part;

static void try_reading_part(void *context) {
  Part *part = context;
  Handover *handover = part->handover;
  Import *import = handover->import;
  Arena *arena = import->arena;
  Subgraph inner = open_inner_subgraph(import, import->builder, part->index);
  for (int i = 0; i < handover->operands.count; i++)
    inner.handles[port_tensor(&inner, TFL_SUB_GRAPH__INPUTS, i)] = operand_handle(import, handover->first + i);
  inner.has_variables = !import->subgraph->is_inner || import->subgraph->has_variables;
  set_current_values(handover->variables, part->inputs);
  handover->results = read_subgraph(&inner, with_gaps(arena, part->inputs, handover->operands));
  Values outputs = without_gaps(arena, handover->results);
  Values next = current_values(arena, handover->variables);
  for (int i = 0; part->is_test && i < next.count; i++)
    require(next.at[i] == part->inputs.at[part->inputs.count - next.count + i], "its condition assigns a variable");
  for (int i = 0; !part->is_test && i < handover->results.count; i++) {
    if (!handover->results.at[i])
      import->subgraph->handles[output_tensor(import, i)] =
          inner.handles[port_tensor(&inner, TFL_SUB_GRAPH__OUTPUTS, i)];
  }
  part->graph = finish_inner_graph(arena, part->inputs, part->is_test ? outputs : values_join(arena, outputs, next));
}

// Whatever happens, the variables do not keep values of the inner graph.
static const Graph *read_part(Part part) {
  Failure *failure = attempt(try_reading_part, &part);
  set_current_values(part.handover->variables, part.handover->arguments);
  if (failure) raise_failure(failure);
  return part.graph;
}

static const Graph *read_branch(Handover *handover, int64_t index) {
  return read_part((Part){handover, index, build_inputs_like(handover->import->builder, handover->arguments)});
}

static Value *take_results(const Handover *handover, Values outputs) {
  Builder *builder = handover->import->builder;
  require(outputs.count == without_gaps(builder->arena, handover->results).count + handover->variables.count,
          "its sub-graphs have different numbers of outputs");
  set_current_values(handover->variables, outputs);
  return build_tuple(builder,
                     values_join(builder->arena, with_gaps(builder->arena, outputs, handover->results), VALUES(NULL)));
}

static Values build_if(Builder *builder, Value *condition, Values arguments, const Graph *first, const Graph *second) {
  if (!first->outputs.count && !second->outputs.count) return (Values){0};
  Node request = {OP_IF, .inputs = values_join(builder->arena, VALUES(condition), arguments),
                  .graphs = {first, second}};
  return tuple_members(builder, build_node(builder, &request));
}

static Value *read_if(Import *import) {
  Handover handover = prepare_handover(import, 1);
  const Graph *first = read_branch(&handover, option(import, "then_subgraph_index"));
  const Graph *second = read_branch(&handover, option(import, "else_subgraph_index"));
  return take_results(&handover, build_if(import->builder, operand(import, 0), handover.arguments, first, second));
}

// The branches from `number` on, as a chain of IFs. `inputs` are the chosen number and then the arguments.
static Values build_cases(Builder *builder, Values inputs, const Graph *const *branches, int number, int count) {
  Arena *arena = builder->arena;
  if (number == count - 1) return build_graph(builder, branches[number], values_from(inputs, 1));
  const Graph *sides[2];
  for (int side = 0; side < 2; side++) {
    Builder *inner = builder_nested(builder);
    Values own = build_inputs_like(inner, inputs);
    sides[side] = graph_finish(arena, own, build_cases(inner, own, branches, number + side, side ? count : number + 1));
  }
  return build_if(builder, with_number(builder, OP_EQUAL, inputs.at[0], number), inputs, sides[0], sides[1]);
}

// A number that no branch has chooses the last.
static Value *read_case(Import *import) {
  enum { MAX_BRANCHES = 64 };
  Handover handover = prepare_handover(import, 1);
  int count = field_count(import->options, TFL_STABLEHLO_CASE_OPTIONS__BRANCH_SUBGRAPH_INDICES);
  require_supported(count > 0 && count <= MAX_BRANCHES, "it has %d branches; 1 to %d are supported", count,
                    MAX_BRANCHES);
  const Graph *branches[MAX_BRANCHES];
  for (int i = 0; i < count; i++)
    branches[i] =
        read_branch(&handover, get_int_at(import->options, TFL_STABLEHLO_CASE_OPTIONS__BRANCH_SUBGRAPH_INDICES, i));
  Values inputs = values_join(import->arena, VALUES(operand(import, 0)), handover.arguments);
  return take_results(&handover, build_cases(import->builder, inputs, branches, 0, count));
}

static Value *read_while(Import *import) {
  static const char *const parts[] = {"cond_subgraph_index", "body_subgraph_index"};
  Handover handover = prepare_handover(import, 0);
  Node request = {OP_WHILE, .inputs = handover.arguments};
  for (int i = 0; i < COUNT_OF(parts); i++) {
    Values inputs = build_inputs_like(import->builder, request.inputs);
    for (int j = 0; j < inputs.count - handover.variables.count; j++)
      inputs.at[j] = loop_variable(import->arena, request.inputs.at[j], NULL);
    request.graphs[i] = read_part((Part){&handover, option(import, parts[i]), inputs, .is_test = i == 0});
  }
  require(request.graphs[1]->outputs.count == request.inputs.count, "its body does not give what it takes");
  return take_results(&handover, tuple_members(import->builder, build_node(import->builder, &request)));
}

static Value *inline_subgraph(Import *import, int64_t index) {
  Handover handover = prepare_handover(import, 0);
  const Graph *graph = read_branch(&handover, index);
  return take_results(&handover, build_graph(import->builder, graph, handover.arguments));
}

static Value *read_call(Import *import) { return inline_subgraph(import, option(import, "subgraph")); }

static Value *read_decomposition(Import *import) {
  Subgraph inner = open_inner_subgraph(import, import->builder, option(import, "decomposition_subgraph_index"));
  inner.builder = import->builder;
  return build_tuple(import->builder, without_gaps(import->arena, read_subgraph(&inner, all_operands(import))));
}

static bool has_handles(const Subgraph *subgraph) {
  for (int i = 0; i < field_count(subgraph->message, TFL_SUB_GRAPH__TENSORS); i++) {
    if (get_int(tensor_message(subgraph, i), TFL_TENSOR__TYPE) == TFL_TENSOR_TYPE__RESOURCE) return true;
  }
  return false;
}

// Delegates know such an operator by its name, so it stays whole, with its decomposition legalised for them.
static Value *read_composite(Import *import) {
  int64_t index = option(import, "decomposition_subgraph_index");
  Subgraph decomposition = open_inner_subgraph(import, import->builder, index);
  if (has_handles(&decomposition)) return inline_subgraph(import, index);
  return build_whole(import, all_operands(import), read_decomposition, (Attributes){.is_literal = true});
}

#define CONTROL_ROW(name, function, table)                                                                             \
  { BUILTIN(name), function, .options = (table), .is_never_composite = true }

const BuiltinReader tflite_control_readers[] = {
    CONTROL_ROW(IF, read_if, TFL_IF_OPTIONS),
    CONTROL_ROW(WHILE, read_while, TFL_WHILE_OPTIONS),
    CONTROL_ROW(CALL, read_call, TFL_CALL_OPTIONS),
    CONTROL_ROW(STABLEHLO_CASE, read_case, TFL_STABLEHLO_CASE_OPTIONS),
    CONTROL_ROW(STABLEHLO_WHILE, read_while, TFL_STABLEHLO_WHILE_OPTIONS),
    CONTROL_ROW(STABLEHLO_COMPOSITE, read_composite, TFL_STABLE_HLO_COMPOSITE_OPTIONS),
    {0},
};
