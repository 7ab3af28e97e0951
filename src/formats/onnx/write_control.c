// If and Loop.
#include "formats/onnx/writer.h"
#include "ops/stacks.h"

static Message *new_graph_attribute(Export *export, const char *name) {
  Message *graph = put_new_message(new_attribute(export->message, name, ONNX_ATTRIBUTE_TYPE(GRAPH)), ONNX_ATTRIBUTE__G);
  put_text(graph, ONNX_GRAPH__NAME, name);
  return graph;
}

void write_if(Export *export) {
  for (int i = 0; i < export->inputs.count; i++) export->inputs.at[i] = input_name(export, i);
  for (int i = 0; i < 2; i++) {
    const Graph *branch = export->node->graphs[i];
    Message *graph = new_graph_attribute(export, i ? "else_branch" : "then_branch");
    Texts outputs = write_nodes(export->writer, graph, branch, export->inputs.at + 1, NULL);
    for (int j = 0; j < outputs.count; j++)
      put_value_info(graph, ONNX_GRAPH__OUTPUT, outputs.at[j], &branch->outputs.at[j]->type);
  }
  export->inputs.count = 1;
}

// A test of the form `counter < limit`, or `counter < limit and flag`, which Loop makes by itself.
typedef struct {
  const Value *limit; // as the graph around the loop has it; NULL if the test has another form
  int counter, flag;  // variables; -1 for none
} Counting;

static bool is_variable(const Value *value) { return !value->is_constant && !value->producer; }

static bool counts_turns(const Node *loop, int variable) {
  const Value *current = loop->graphs[1]->inputs.at[variable];
  const Node *step = producer_of(loop->graphs[1]->outputs.at[variable], OP_ADD);
  return step && current->type.dtype == DTYPE_INT64 && constant_is_near(loop->inputs.at[variable], 0) &&
         step->inputs.at[0] == current && constant_is_near(step->inputs.at[1], 1);
}

static Counting find_counting(const Node *loop) {
  const Counting none = {NULL, -1, -1};
  const Value *test = loop->graphs[0]->outputs.at[0];
  const Node *both = producer_of(test, OP_AND);
  const Node *less = producer_of(both ? both->inputs.at[0] : test, OP_LESS);
  if (test->type.rank != 0 || !less || (both && !is_variable(both->inputs.at[1]))) return none;
  const Value *counter = less->inputs.at[0];
  const Value *limit = less->inputs.at[1];
  if (!is_variable(counter) || !counts_turns(loop, counter->index)) return none;
  if (is_variable(limit) ? !loop_keeps_variable(loop, limit->index) : !limit->is_constant) return none;
  return (Counting){limit, counter->index, both ? both->inputs.at[1]->index : -1};
}

// The name by which the body knows a variable that Loop need not carry; NULL for one that it must.
static const char *uncarried_name(Export *export, const Counting *counting, int variable, const char *turn,
                                  const char *goes_on) {
  if (export->node->outputs.at[variable]->uses) return NULL;
  if (loop_keeps_variable(export->node, variable)) return input_name(export, variable);
  if (variable == counting->counter) return turn;
  return variable == counting->flag ? goes_on : NULL;
}

// The trip count and the first condition. A test that is not a count is written twice: here, and in the body.
static Texts loop_controls(Export *export, const Counting *counting) {
  Writer *writer = export->writer;
  const char *trips = "";
  const char *condition = counting->flag < 0 ? "" : input_name(export, counting->flag);
  if (counting->limit) {
    trips = counting->limit->is_constant ? constant_name(writer, counting->limit)
                                         : input_name(export, counting->limit->index);
  } else {
    for (int i = 0; i < export->inputs.count; i++) export->inputs.at[i] = input_name(export, i);
    condition = write_nodes(writer, export->graph, export->node->graphs[0], export->inputs.at, NULL).at[0];
  }
  Texts controls = {0};
  APPEND(writer->arena, controls, trips);
  APPEND(writer->arena, controls, condition);
  return controls;
}

static Value *next_condition(Builder *builder, const Node *loop, const Counting *counting, Values next) {
  if (!counting->limit) return build_graph(builder, loop->graphs[0], (Values){next.at, loop->inputs.count}).at[0];
  return counting->flag < 0 ? scalar(builder, DTYPE_BOOL, 1) : next.at[counting->flag];
}

void write_while(Export *export) {
  Writer *writer = export->writer;
  Arena *arena = writer->arena;
  const Node *loop = export->node;
  Counting counting = find_counting(loop);
  Builder *builder = builder_new(&(Pass){.arena = arena});
  Values current = build_inputs_like(builder, loop->graphs[1]->inputs);
  Values next = build_graph(builder, loop->graphs[1], current);
  ValueList results = {0};
  APPEND(arena, results, next_condition(builder, loop, &counting, next));

  Message *graph = new_graph_attribute(export, "body");
  const char *turn = fresh_name(writer, "turn");
  const char *goes_on = fresh_name(writer, "goes_on");
  put_value_info(graph, ONNX_GRAPH__INPUT, turn, &(Type){.dtype = DTYPE_INT64});
  put_value_info(graph, ONNX_GRAPH__INPUT, goes_on, &results.at[0]->type);
  Texts inputs = loop_controls(export, &counting);
  Texts outputs = {0};
  const char **names = NEW_ARRAY(arena, const char *, current.count);
  const Type **types = NEW_ARRAY(arena, const Type *, next.count + 1);
  types[0] = &results.at[0]->type;
  for (int i = 0; i < current.count; i++) {
    names[i] = uncarried_name(export, &counting, i, turn, goes_on);
    if (names[i]) continue;
    names[i] = fresh_name(writer, current.at[i]->name);
    types[results.count] = &current.at[i]->type;
    put_value_info(graph, ONNX_GRAPH__INPUT, names[i], &current.at[i]->type);
    APPEND(arena, inputs, input_name(export, i));
    APPEND(arena, outputs, export->outputs.at[i]);
    APPEND(arena, results, next.at[i]);
  }
  for (int i = current.count; i < next.count; i++) { // the stacks are scan outputs
    types[results.count] = &next.at[i]->type;
    APPEND(arena, outputs, export->outputs.at[i]);
    APPEND(arena, results, next.at[i]);
  }
  Texts written = write_nodes(writer, graph, graph_finish(arena, current, listed_values(results)), names, NULL);
  for (int i = 0; i < written.count; i++) put_value_info(graph, ONNX_GRAPH__OUTPUT, written.at[i], types[i]);
  export->inputs = inputs;
  export->outputs = outputs;
}
