// Branches, loops, composites, and nodes that the library does not understand.
#include "base/limits.h"
#include "ops/compose.h"
#include "ops/stacks.h"

// Makes `type` cover `other` too. Returns whether it had to change.
static bool widen_type(Arena *arena, Type *type, const Type *other) {
  require(type->dtype == other->dtype && quantization_equal(type->quantization, other->quantization),
          "a value is %s on one path and %s on another", type_text(arena, type), type_text(arena, other));
  const Container *container = type->container;
  type->container = container_covering(arena, container, other->container);
  bool changed = type->container != container;
  if (type->rank == UNRANKED) return changed;
  if (type->rank != other->rank) {
    type->rank = UNRANKED;
    return true;
  }
  for (int axis = 0; axis < type->rank; axis++) {
    if (dim_equal(type->dims[axis], other->dims[axis])) continue;
    type->dims[axis] = dim_unknown(arena);
    changed = true;
  }
  return changed;
}

// Rebuilds a graph for inputs like `models`, of which the constants are built in.
static const Graph *specialize_graph(Builder *outer, const Graph *graph, Values models) {
  Builder *builder = builder_nested(outer);
  Values inputs = build_inputs_like(builder, models);
  Values arguments = values_copy(builder->arena, inputs);
  for (int i = 0; i < models.count; i++) {
    inputs.at[i]->contents = models.at[i]->contents;
    if (models.at[i]->is_constant) arguments.at[i] = models.at[i];
  }
  return graph_finish(builder->arena, inputs, build_graph(builder, graph, arguments));
}

static void require_condition(Arena *arena, const Type *type) {
  require(type->dtype == DTYPE_BOOL && (!type_is_static(type) || type_count(type) == 1),
          "the condition is %s, not one boolean", type_text(arena, type));
}

typedef struct {
  Builder *builder;
  const Graph *graph;
  Values arguments;
} Specialization;

static void try_specializing(void *context) {
  Specialization *specialization = context;
  specialization->graph = specialize_graph(specialization->builder, specialization->graph, specialization->arguments);
}

// NULL if the branch makes no sense for these shapes, as when each branch is meant for another size of input.
static const Graph *specialize_branch(Builder *builder, const Graph *branch, Values arguments, const char **problem) {
  Specialization specialization = {builder, branch, arguments};
  *problem = attempt_in(builder->arena, try_specializing, &specialization);
  if (!*problem) return specialization.graph;
  Builder plain = *builder;
  plain.pass = &(Pass){.arena = builder->arena, .node_count = builder->pass->node_count};
  specialization.builder = &plain;
  require(!builder->pass->rule || attempt_in(builder->arena, try_specializing, &specialization), "%s", *problem);
  builder->pass->node_count = plain.pass->node_count;
  return NULL;
}

// The one branch that fits, with each result looked up at an index that is valid only if the condition chose it.
static Value *inline_guarded(Builder *builder, const Node *request, int branch) {
  Values results = build_graph(builder, request->graphs[branch], values_from(request->inputs, 1));
  const Origin *origin = builder->origin;
  Origin guard = {origin ? origin->name : "", MISFIT_BRANCH};
  builder->origin = arena_copy(builder->arena, &guard, sizeof guard);
  Value *condition = as_scalar(builder, request->inputs.at[0]);
  Value *index = cast(builder, branch ? condition : unary(builder, OP_NOT, condition), DTYPE_INT32);
  for (int i = 0; i < results.count; i++) {
    if (!results.at[i]->type.container)
      results.at[i] = gather(builder, unsqueeze(builder, results.at[i], AXES(0)), index, 0);
  }
  builder->origin = origin;
  return build_tuple(builder, results);
}

static Value *specialize_if(Builder *builder, Node *request) {
  require(node_input(request, 0), "it has no condition");
  require_condition(builder->arena, input_type(request, 0));
  Values arguments = values_from(request->inputs, 1);
  double condition = 0;
  if (constant_scalar(request->inputs.at[0], &condition)) {
    return build_tuple(builder, build_graph(builder, request->graphs[condition == 0], arguments));
  }
  const char *problems[2];
  const Graph *branches[2];
  for (int i = 0; i < 2; i++) branches[i] = specialize_branch(builder, request->graphs[i], arguments, &problems[i]);
  require(branches[0] || branches[1], "%s", problems[0]);
  if (!branches[0] || !branches[1]) return inline_guarded(builder, request, !branches[0]);
  memcpy(request->graphs, branches, sizeof branches);
  request->outputs.count = request->graphs[0]->outputs.count;
  return NULL;
}

static void infer_if(Arena *arena, Node *node) {
  require(node->graphs[1]->outputs.count == node->outputs.count, "its branches have different numbers of outputs");
  for (int i = 0; i < node->outputs.count; i++) {
    Type *type = &node->outputs.at[i]->type;
    *type = node->graphs[0]->outputs.at[i]->type;
    widen_type(arena, type, &node->graphs[1]->outputs.at[i]->type);
  }
}

// (condition, arguments...). Both branches take all the arguments; graphs[0] runs if the condition is true.
OPERATOR(IF, .required = 1, .optional = VARIADIC, .outputs = VARIADIC, .parameters = ~0U, .traits = ANY_RANK,
         .infer = infer_if);

bool loop_keeps_variable(const Node *loop, int variable) {
  const Value *next = loop->graphs[1]->outputs.at[variable];
  const Value *initial = loop->inputs.at[variable];
  return next == loop->graphs[1]->inputs.at[variable] ||
         (next->is_constant && initial->is_constant && next->fingerprint == initial->fingerprint);
}

// Widens the variables' types by one turn of the body. Returns whether that changed anything.
static bool widen_variables(Arena *arena, Values variables, const Graph *body, Axes *varying) {
  bool changed = false;
  for (int i = 0; i < variables.count; i++) {
    Type *type = &variables.at[i]->type;
    Type next = body->outputs.at[i]->type;
    for (int axis = 0; axis < type->rank && type->rank == next.rank; axis++) {
      if (axes_contain(varying[i], axis)) next.dims[axis] = type->dims[axis]; // already as wide as it gets
      if (!dim_equal(type->dims[axis], next.dims[axis])) axes_append(&varying[i], axis);
    }
    if (!variables.at[i]->is_constant) changed |= widen_type(arena, type, &next);
  }
  return changed;
}

static Value *specialize_while(Builder *builder, Node *request) {
  const Graph *draft = request->graphs[1];
  int count = request->inputs.count;
  request->outputs.count = draft->outputs.count;
  require(draft->inputs.count == count && draft->outputs.count >= count && request->graphs[0]->outputs.count == 1,
          "its body does not take and give its %d variables", count);
  Values variables = values_copy(builder->arena, request->inputs);
  for (int i = 0; i < count; i++) {
    require(variables.at[i], "input %d is missing", i);
    if (!variables.at[i]->is_constant || !loop_keeps_variable(request, i)) {
      variables.at[i] = value_new(builder->arena, &variables.at[i]->type, draft->inputs.at[i]->name);
    }
  }
  Axes *varying = NEW_ARRAY(builder->arena, Axes, count);
  int64_t earlier_nodes = builder->pass->node_count;
  do { // a loop inside is built as often in each round, so nesting can double the work at each level
    require_within_limit(builder->pass->node_count - earlier_nodes <= MAX_REBUILT_NODES,
                         "finding the shapes of nested loops takes more than %d nodes", MAX_REBUILT_NODES);
    request->graphs[1] = specialize_graph(builder, draft, variables);
  } while (widen_variables(builder->arena, variables, request->graphs[1], varying));
  request->graphs[0] = specialize_graph(builder, request->graphs[0], variables);
  return NULL;
}

// A size that is free in an item is 0 in a stack of none, so it is not the same symbol.
static Type stack_type(Arena *arena, Dim length, const Type *item) {
  require(!item->container && !is_per_axis(item->quantization), "%s cannot be stacked", type_text(arena, item));
  Type stack = *item;
  if (item->rank == UNRANKED) return stack;
  stack.rank = 0;
  type_append(&stack, length);
  for (int axis = 0; axis < item->rank; axis++)
    type_append(&stack, dim_is_known(item->dims[axis]) ? item->dims[axis] : dim_unknown(arena));
  return stack;
}

static void infer_while(Arena *arena, Node *node) {
  require_condition(arena, &node->graphs[0]->outputs.at[0]->type);
  const Graph *body = node->graphs[1];
  Dim turns = dim_unknown(arena);
  for (int i = 0; i < node->outputs.count; i++) {
    bool is_variable = i < node->inputs.count;
    node->outputs.at[i]->type =
        is_variable ? body->inputs.at[i]->type : stack_type(arena, turns, &body->outputs.at[i]->type);
  }
}

// (variables...). While graphs[0] gives true for them, graphs[1] makes the next ones. Their shapes may change.
// Each further result of graphs[1] has one shape in all turns, and is stacked along a new first axis.
OPERATOR(WHILE, .required = 1, .optional = VARIADIC, .outputs = VARIADIC, .parameters = ~0U, .traits = ANY_RANK,
         .infer = infer_while, .decompose = decompose_stacks);

static bool is_built_for(const Graph *graph, Values models) {
  for (int i = 0; i < models.count && models.count == graph->inputs.count; i++) {
    const Value *own = graph->inputs.at[i];
    const Value *model = models.at[i];
    bool has_type = own->type.dtype == model->type.dtype && same_shape(&own->type, &model->type) &&
                    quantization_equal(own->type.quantization, model->type.quantization) &&
                    own->type.container == model->type.container;
    if (!has_type || own->contents != model->contents || (model->is_constant && own->uses)) return false;
  }
  return models.count == graph->inputs.count;
}

// No rule applies inside, where the graph only defines the node until it is inlined.
static Value *specialize_composite(Builder *builder, Node *request) {
  Pass plain = {.arena = builder->arena, .node_count = builder->pass->node_count};
  Builder outer = *builder;
  if (!request->attributes.is_literal) outer.pass = &plain;
  if (request->attributes.is_literal || !is_built_for(request->graphs[0], request->inputs))
    request->graphs[0] = specialize_graph(&outer, request->graphs[0], request->inputs);
  const Graph *graph = request->graphs[0];
  builder->pass->node_count = outer.pass->node_count;
  request->outputs.count = graph->outputs.count;
  for (int i = 0; i < graph->outputs.count; i++) {
    if (!graph->outputs.at[i]->is_constant) return NULL;
  }
  return build_tuple(builder, graph->outputs);
}

static void infer_composite(Arena *arena, Node *node) {
  for (int i = 0; i < node->outputs.count; i++) {
    node->outputs.at[i]->type = node->graphs[0]->outputs.at[i]->type;
    node->outputs.at[i]->contents = node->graphs[0]->outputs.at[i]->contents;
  }
}

static Value *inline_composite(Builder *builder, const Node *node) {
  return build_tuple(builder, build_graph(builder, node->graphs[0], node->inputs));
}

// A source operator that the IR has no name for, defined by graphs[0]. Its own format can write it back from its
// origin; for every other target it is inlined. With `is_literal` the graph is written too, so passes treat it like a
// branch.
OPERATOR(COMPOSITE, .optional = VARIADIC, .outputs = VARIADIC, .parameters = ~0U, .traits = ANY_RANK,
         .infer = infer_composite, .decompose = inline_composite);

Value *specialize_control(Builder *builder, Node *request) {
  if (request->op == OP_COMPOSITE) return specialize_composite(builder, request);
  return (request->op == OP_IF ? specialize_if : specialize_while)(builder, request);
}

// Stands for a source node that could not be read. Its origin says why.
OPERATOR(OPAQUE, .optional = VARIADIC, .outputs = VARIADIC, .parameters = ~0U, .traits = ANY_RANK);
