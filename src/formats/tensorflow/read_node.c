// Reading operations one by one, and the values of their inputs.
#include "formats/tensorflow/carriers.h"

// What a control edge holds, once its operation has run.
static const Value has_run;

Scope *tf_scope_new(Invocation *invocation, Builder *builder, int depth) {
  require_shallow(depth);
  return arena_copy(builder->arena, &(Scope){invocation, builder, {.arena = builder->arena}, depth}, sizeof(Scope));
}

void tf_scope_define(Scope *scope, Edge edge, Value *value) {
  if (!tf_is_listed(&scope->values, edge)) map_put(&scope->values, SLICE_OF(edge), value ? value : &has_run);
}

static Values values_of(const Scope *scope, Edges edges) {
  Values values = {values_new(scope->builder->arena, edges.count).at, 0};
  for (int i = 0; i < edges.count; i++) {
    if (edges.at[i].output != CONTROL) values.at[values.count++] = map_get(&scope->values, SLICE_OF(edges.at[i]));
  }
  return values;
}

// ---- One operation

static Value *read_operator(void *context) {
  Import *import = context;
  const Operation *operation = import->operation;
  if (operation->definition && !operation->is_enclosed) {
    int count = tensor_count_of(operation->node, operation->definition, TF_OP_DEF__INPUT_ARG);
    require(import->inputs.count == count, "it has %d inputs, but takes %d", import->inputs.count, count);
  }
  Value *result = import->row->read(import);
  tf_require_all_consumed(import);
  return result ? result : build_tuple(import->builder, values_new(import->arena, 0));
}

static Values typed_values(Arena *arena, Values values) {
  Values typed = {values_new(arena, values.count).at, 0};
  for (int i = 0; i < values.count; i++) {
    if (values.at[i]->type.dtype != DTYPE_UNKNOWN) typed.at[typed.count++] = values.at[i];
  }
  return typed;
}

static bool has_given_up(const Builder *builder, Values outputs) {
  const Node *node = outputs.count && !tf_carrier(outputs.at[0]) ? producer_of(outputs.at[0], OP_OPAQUE) : NULL;
  return node && node->origin == builder->origin;
}

static void read_operation(Scope *scope, Operation *operation) {
  Builder *builder = scope->builder;
  Arena *arena = builder->arena;
  if (scope->depth) count_inlined_nodes(&scope->invocation->reader->inlined_nodes, 1);
  Import import = {
      scope, builder, arena, operation, operation->row, values_of(scope, operation->inputs), operation->output_count};
  Origin origin = {operation->name, operation->op_name, operation->problem, operation->node};
  origin.is_unsupported = !import.row || operation->problem;
  if (!import.row) origin.problem = "the operator is not supported";
  Values inputs = import.row && import.row->inlines ? typed_values(arena, import.inputs) : import.inputs;

  const Origin *outer = builder->origin;
  Values outputs = read_or_give_up(builder, origin, inputs, import.output_count, read_operator, &import);
  if (has_given_up(builder, outputs)) tf_spoil_resources(&import, outputs.at[0]);
  builder->origin = outer;
  tf_scope_define(scope, (Edge){operation, CONTROL}, NULL);
  for (int i = 0; i < operation->output_count; i++) {
    Edge edge = {operation, i};
    tf_scope_define(scope, edge, outputs.at[i]);
    if (!outputs.at[i]->name && operation->node) outputs.at[i]->name = tf_edge_name(arena, edge);
  }
}

Values tf_read_edges(Scope *scope, Edges edges) {
  Operations order = tf_walk(scope->builder->arena, edges, tf_is_listed, &scope->values);
  for (int i = 0; i < order.count; i++) read_operation(scope, order.at[i]);
  return values_of(scope, edges);
}

Values tf_read_block(const Scope *caller, Builder *builder, const Block *block, Values arguments) {
  require(arguments.count == block->parameters.count, "it gives %d arguments to a function that takes %d",
          arguments.count, block->parameters.count);
  Scope *scope = tf_scope_new(caller->invocation, builder, caller->depth + 1);
  for (int i = 0; i < arguments.count; i++) tf_scope_define(scope, block->parameters.at[i], arguments.at[i]);
  for (int i = 0; i < block->given.count; i++) tf_scope_define(scope, block->given.at[i], NULL);
  Values results = tf_read_edges(scope, block->results);
  tf_read_edges(scope, block->effects);
  for (int i = 0; i < results.count; i++) results.at[i] = tf_dereferenced(scope, results.at[i]);
  return results;
}

// ---- Inputs

Value *tf_any_input(const Import *import, int index) {
  require(index >= 0 && index < import->inputs.count, "it has too few inputs");
  return tf_dereferenced(import->scope, import->inputs.at[index]);
}

Value *tf_input(const Import *import, int index) {
  Value *value = tf_any_input(import, index);
  require(!tf_carrier(value), "input %d is a %s, not a tensor", index, tf_list(value) ? "list" : "resource");
  return value;
}

Values tf_inputs(const Import *import, int first, int count) {
  require(count > 0, "it has too few inputs");
  Values values = values_new(import->arena, count);
  for (int i = 0; i < count; i++) values.at[i] = tf_input(import, first + i);
  return values;
}

Value *tf_read_plain(Import *import) {
  Values inputs = tf_inputs(import, 0, import->inputs.count);
  if (tf_is_complex(inputs.at[0]->type.dtype) && inputs.count <= 2)
    return tf_complex_pointwise(import->builder, import->row->op, inputs.at[0], inputs.count > 1 ? inputs.at[1] : NULL);
  return build(import->builder, import->row->op, NULL, inputs);
}

int64_t tf_constant_input(const Import *import, int index, const char *what) {
  const Value *value = tf_input(import, index);
  const int64_t *numbers = constant_integers(import->arena, value);
  require_supported(value->is_constant, "%s is computed, which is not supported", what);
  require(numbers && type_count(&value->type) == 1, "%s is not one integer", what);
  return numbers[0];
}

int tf_axis_input(const Import *import, int index) {
  Axes axes = {0};
  axes_append(&axes, tf_constant_input(import, index, "its axis"));
  return (int)axes.at[0];
}

Axes tf_axes(Arena *arena, const Value *constant) {
  const int64_t *numbers = constant_integers(arena, constant);
  require_supported(numbers, "computed axes are not supported");
  Axes axes = {0};
  for (int64_t i = 0; i < type_count(&constant->type); i++) axes_append(&axes, numbers[i]);
  return axes;
}

Axes tf_axes_input(const Import *import, int index) { return tf_axes(import->arena, tf_input(import, index)); }

Value *tf_with_rank(Builder *builder, Value *x, int rank) {
  if (x->type.rank != UNRANKED) require_rank(builder->arena, &x->type, rank, "an input");
  return rank ? transpose(builder, x, axes_range(0, rank)) : as_scalar(builder, x);
}
