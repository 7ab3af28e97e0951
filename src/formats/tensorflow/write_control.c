// Branches and loops. Their functions take the node's operands, then a TensorList for each of a loop's stacks, and then
// the weights that they have captured.
#include "formats/tensorflow/writer.h"
#include "ops/stacks.h"

// The two graphs of an IF, and those of a WHILE.
typedef enum { THEN, ELSE, TEST, BODY } Part;

static const char *const part_names[] = {"then_branch", "else_branch", "cond", "body"};

static int stack_count(const Node *node) {
  return loop_has_stacks(node) ? node->outputs.count - node->inputs.count : 0;
}

// TensorFlow takes any tensor with elements for true, unless it is a scalar.
static Value *as_condition(TfScope *scope, Value *truth) {
  if (!truth->type.rank) return truth;
  return reshape(scope->builder, truth, integer_vector(scope->builder, 0, (const int64_t[]){0}));
}

// ---- Functions

static void declare(TfScope *scope, int side, const char *name, Wire wire) {
  Message *argument = put_new_message(get_message(scope->owner, TF_FUNCTION_DEF__SIGNATURE), side);
  put_text(argument, TF_OP_DEF_ARG_DEF__NAME, name);
  put_int(argument, TF_OP_DEF_ARG_DEF__TYPE, type_of_wire(wire));
}

static Wire add_argument(TfScope *scope, int position, int64_t type) {
  Wire argument = tf_new_argument(scope, format_text(scope->arena, "argument_%d", position), type);
  declare(scope, TF_OP_DEF__INPUT_ARG, argument.source->name, argument);
  return argument;
}

static void add_result(TfScope *scope, Wire wire) {
  const char *name = format_text(scope->arena, "result_%d", field_count(scope->owner, TF_FUNCTION_DEF__RET));
  Wire copy = tf_emit(scope, "Identity", WIRES(wire));
  declare(scope, TF_OP_DEF__OUTPUT_ARG, name, copy);
  Message *entry = put_new_message(scope->owner, TF_FUNCTION_DEF__RET);
  put_text(entry, TF_FUNCTION_DEF_RET_ENTRY__KEY, name);
  put_text(entry, TF_FUNCTION_DEF_RET_ENTRY__VALUE, tf_reference_to(scope, copy));
}

static TfScope *start_function(TfWriter *writer, const Node *node, Part part, ValueList *captures) {
  const Graph *graph = node->graphs[part % 2];
  TfScope *scope = tf_writing_scope(writer, message_new(writer->arena, tf_schema, TF_FUNCTION_DEF), captures);
  put_new_message(scope->owner, TF_FUNCTION_DEF__SIGNATURE);
  int count = graph->inputs.count;
  for (int i = 0; i < count; i++)
    set_wire(scope, graph->inputs.at[i], add_argument(scope, i, carried_type(graph->inputs.at[i]->type.dtype)));
  Wire *lists = NEW_ARRAY(scope->arena, Wire, stack_count(node));
  for (int i = 0; i < stack_count(node); i++) lists[i] = add_argument(scope, count + i, TF_TYPE(VARIANT));
  tf_write_nodes(scope, graph);
  for (int i = 0; i < graph->outputs.count; i++) {
    Wire result = wire_of(scope, part == TEST ? as_condition(scope, graph->outputs.at[i]) : graph->outputs.at[i]);
    if (part == BODY && i >= count) result = tf_emit(scope, "TensorListPushBack", WIRES(lists[i - count], result));
    add_result(scope, result);
  }
  return scope;
}

// Both functions of a node take all that either has captured, and a loop's body passes that on.
static const char *finish_function(TfScope *scope, Part part, bool is_stateful) {
  TfWriter *writer = scope->writer;
  Message *signature = get_message(scope->owner, TF_FUNCTION_DEF__SIGNATURE);
  for (int i = 0; i < scope->captures->count; i++) {
    Wire argument = wire_of(scope, scope->captures->at[i]);
    declare(scope, TF_OP_DEF__INPUT_ARG, argument.source->name, argument);
    if (part == BODY) add_result(scope, argument);
  }
  tf_finish_scope(scope);
  const char *name = format_text(scope->arena, "%s_%d", part_names[part], writer->function_count++);
  put_text(signature, TF_OP_DEF__NAME, name);
  if (is_stateful) put_int(signature, TF_OP_DEF__IS_STATEFUL, true);
  if (!field_present(writer->graph, TF_GRAPH_DEF__LIBRARY)) put_new_message(writer->graph, TF_GRAPH_DEF__LIBRARY);
  put_message(get_message(writer->graph, TF_GRAPH_DEF__LIBRARY), TF_FUNCTION_DEF_LIBRARY__FUNCTION, scope->owner);
  return name;
}

// ---- Stacks

static Wire item_shape(TfScope *scope, const Type *stack) {
  int64_t sizes[MAX_RANK];
  for (int axis = 1; axis < stack->rank; axis++)
    sizes[axis - 1] = dim_is_known(stack->dims[axis]) ? stack->dims[axis].constant : -1;
  return wire_of(scope, cast(scope->builder, integer_vector(scope->builder, stack->rank - 1, sizes), DTYPE_INT32));
}

static Wire empty_list(TfScope *scope, const Type *stack) {
  Wire shape = item_shape(scope, stack);
  Wire no_limit = wire_of(scope, scalar(scope->builder, DTYPE_INT32, -1));
  Wire list = tf_emit(scope, "EmptyTensorList", WIRES(shape, no_limit));
  set_dtype(list, "element_dtype", stack->dtype);
  return list;
}

// An empty list can be stacked only under a whole shape, so its items' free sizes are then 0.
static Wire stacked(TfScope *scope, Wire list, const Type *stack) {
  Wire shape = item_shape(scope, stack);
  if (type_free_sizes(stack) > !dim_is_known(stack->dims[0])) {
    Wire length = tf_emit(scope, "TensorListLength", WIRES(list));
    Wire free_size = tf_emit(scope, "Neg", WIRES(tf_emit(scope, "Sign", WIRES(length))));
    shape = tf_emit(scope, "Maximum", WIRES(shape, free_size));
  }
  Wire tensor = tf_emit(scope, "TensorListStack", WIRES(list, shape));
  set_dtype(tensor, "element_dtype", stack->dtype);
  return tensor;
}

// ---- The node

static void find_draws(const Node *node, void *found) { *(bool *)found |= node->op == OP_RANDOM; }

static bool is_stack(const Node *node, int output) {
  return output >= node->outputs.count - stack_count(node) && output < node->outputs.count;
}

// Without the results' shapes, TensorFlow takes a loop's variables to keep those that they start with.
static void describe_results(Wire control, const Node *node, Values results) {
  Message *shapes = tf_set_list(control, "output_shapes");
  Message *types = node->op == OP_IF ? tf_set_list(control, "Tout") : NULL;
  for (int i = 0; i < results.count; i++) {
    const Type *type = is_stack(node, i) ? &(const Type){0} : &results.at[i]->type;
    put_tf_shape(put_new_message(shapes, TF_ATTR_VALUE_LIST_VALUE__SHAPE), type);
    if (types) put_int(types, TF_ATTR_VALUE_LIST_VALUE__TYPE, carried_type(type->dtype));
  }
}

static Wires write_operands(TfScope *scope, const Node *node, ValueList captures) {
  Wires inputs = {0};
  for (int i = 0; i < node->inputs.count; i++) {
    Value *operand = node->inputs.at[i];
    APPEND(scope->arena, inputs, wire_of(scope, node->op == OP_IF && i == 0 ? as_condition(scope, operand) : operand));
  }
  for (int i = 0; i < stack_count(node); i++)
    APPEND(scope->arena, inputs, empty_list(scope, &node->outputs.at[node->inputs.count + i]->type));
  for (int i = 0; i < captures.count; i++) APPEND(scope->arena, inputs, wire_of(scope, captures.at[i]));
  return inputs;
}

void tf_write_control_flow(TfScope *scope, const Node *node) {
  static const char *const names[2][2] = {{"StatelessIf", "If"}, {"StatelessWhile", "While"}};
  bool is_loop = node->op == OP_WHILE;
  Part first = is_loop ? TEST : THEN;
  bool is_stateful = false;
  ValueList captures = {0};
  TfScope *functions[2];
  for (int i = 0; i < 2; i++) {
    graph_visit(node->graphs[i], find_draws, &is_stateful);
    functions[i] = start_function(scope->writer, node, first + i, &captures);
  }
  Wire control = tf_emit(scope, names[is_loop][is_stateful], write_operands(scope, node, captures));
  for (int i = 0; i < 2; i++) {
    Message *function = put_new_message(tf_set_attribute(control, part_names[first + i]), TF_ATTR_VALUE__FUNC);
    put_text(function, TF_NAME_ATTR_LIST__NAME, finish_function(functions[i], first + i, is_stateful));
  }
  describe_results(control, node,
                   is_loop ? values_join(scope->arena, node->outputs, listed_values(captures)) : node->outputs);
  for (int i = 0; i < node->outputs.count; i++) {
    const Value *output = node->outputs.at[i];
    Wire result = {control.source, i};
    tf_define_value(scope, output, is_stack(node, i) ? stacked(scope, result, &output->type) : result);
  }
}
