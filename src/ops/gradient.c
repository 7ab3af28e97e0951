#include "ops/gradient.h"

#include "ops/substitution.h"

int64_t known_size(const Value *x, int axis) {
  require(dim_is_known(x->type.dims[axis]), "its gradient needs the size of axis %d, which is free", axis);
  return x->type.dims[axis].constant;
}

Value *sum_to_shape_of(Builder *builder, Value *gradient, Value *operand) {
  int added = rank_of(gradient) - rank_of(operand);
  Axes axes = {0};
  for (int axis = 0; axis < rank_of(gradient); axis++) {
    bool is_single = axis < added || dim_is(operand->type.dims[axis - added], 1);
    if (is_single && !dim_is(gradient->type.dims[axis], 1)) axes_append(&axes, axis);
  }
  return squeeze(builder, reduce(builder, OP_REDUCE_SUM, gradient, axes, true), axes_range(0, added));
}

// One sweep backwards. Both maps go by the addresses of values.
typedef struct {
  Builder *builder;
  Values results, seeds, variables;
  Map varying, gradients;
} Sweep;

static void sweep_back(void *context);

static void accumulate(Sweep *sweep, const Value *value, Value *gradient) {
  Value *earlier = map_get(&sweep->gradients, SLICE_OF(value));
  map_put(&sweep->gradients, SLICE_OF(value), earlier ? binary(sweep->builder, OP_ADD, earlier, gradient) : gradient);
}

static bool varies(const Sweep *sweep, const Value *value) { return map_get(&sweep->varying, SLICE_OF(value)); }

// NULL for a variable that the results do not depend on.
static Values gradients_of(Builder *builder, Values results, Values seeds, Values variables) {
  Sweep sweep = {builder, results, seeds, variables, {.arena = builder->arena}, {.arena = builder->arena}};
  builder->depth++;
  with_origin(builder, sweep_back, &sweep);
  builder->depth--;
  Values found = values_new(builder->arena, variables.count);
  for (int i = 0; i < found.count; i++) found.at[i] = map_get(&sweep.gradients, SLICE_OF(variables.at[i]));
  return found;
}

static GradientRule rule_for(const Node *node) {
  static const GradientRule *const tables[] = {pointwise_gradients, movement_gradients, layer_gradients};
  if (node->attributes.batch_dims || (node->op == OP_PAD && node->attributes.fill != FILL_CONSTANT)) return NULL;
  for (int i = 0; i < COUNT_OF(tables); i++) {
    if (tables[i][node->op]) return tables[i][node->op];
  }
  return NULL;
}

// The decomposition of a step function would give zeros, and a model that silently learns nothing.
static void follow_decomposition(Sweep *sweep, const Node *node, Values dys) {
  Builder *builder = sweep->builder;
  const Operator *row = operators[node->op];
  bool is_usable = row->decompose && !row->is_approximate && !op_has(node->op, DISCONTINUOUS);
  Value *spelled = is_usable ? row->decompose(builder, node) : NULL;
  require(spelled, "%s has no gradient", row->name);
  ValueList operands = {0};
  for (int i = 0; i < node->inputs.count; i++) {
    int first = 0;
    while (node->inputs.at[first] != node->inputs.at[i]) first++;
    if (first == i && varies(sweep, node->inputs.at[i])) APPEND(builder->arena, operands, node->inputs.at[i]);
  }
  Values found = gradients_of(builder, tuple_members(builder, spelled), dys, listed_values(operands));
  for (int i = 0; i < found.count; i++) {
    if (found.at[i]) accumulate(sweep, operands.at[i], found.at[i]);
  }
}

static void pass_through(Sweep *sweep, const Node *node) {
  Builder *builder = sweep->builder;
  Values dys = values_new(builder->arena, node->outputs.count);
  bool is_reached = false;
  for (int i = 0; i < dys.count; i++) {
    dys.at[i] = map_get(&sweep->gradients, SLICE_OF(node->outputs.at[i]));
    is_reached |= dys.at[i] != NULL;
  }
  if (!is_reached) return;
  for (int i = 0; i < node->inputs.count; i++)
    require(!varies(sweep, node->inputs.at[i]) || !input_type(node, i)->quantization, "codes have no gradient");
  GradientRule rule = rule_for(node);
  if (!rule) {
    follow_decomposition(sweep, node, dys);
    return;
  }
  for (int i = 0; i < node->inputs.count; i++) {
    Value *x = node->inputs.at[i];
    if (!varies(sweep, x) || !is_data_operand(node, i)) continue;
    Value *gradient = rule(&(Backward){builder, node, &node->attributes, i, x, node->outputs.at[0], dys.at[0], dys});
    accumulate(sweep, x, op_has(node->op, POINTWISE) ? sum_to_shape_of(builder, gradient, x) : gradient);
  }
}

// Integers and truths do not vary. Codes, containers and complex numbers do, so that they are refused.
static void mark_varying(Sweep *sweep, const Node *node) {
  bool has_varying_input = false;
  for (int i = 0; i < node->inputs.count; i++) has_varying_input |= varies(sweep, node->inputs.at[i]);
  for (int i = 0; i < node->outputs.count && has_varying_input; i++) {
    const Value *result = node->outputs.at[i];
    if (result->type.quantization || !dtype_in(result->type.dtype, INTEGERS | BOOLEANS))
      map_put(&sweep->varying, SLICE_OF(result), result);
  }
}

static void sweep_back(void *context) {
  Sweep *sweep = context;
  for (int i = 0; i < sweep->variables.count; i++)
    map_put(&sweep->varying, SLICE_OF(sweep->variables.at[i]), sweep->variables.at[i]);
  Nodes nodes = nodes_behind(sweep->builder->arena, sweep->results, &sweep->varying);
  for (int i = 0; i < nodes.count; i++) mark_varying(sweep, nodes.at[i]);
  for (int i = 0; i < sweep->results.count; i++) {
    if (sweep->seeds.at[i] && varies(sweep, sweep->results.at[i]))
      accumulate(sweep, sweep->results.at[i], sweep->seeds.at[i]);
  }
  for (int i = nodes.count - 1; i >= 0; i--) {
    sweep->builder->origin = nodes.at[i]->origin;
    pass_through(sweep, nodes.at[i]);
  }
}

Values differentiate(Builder *builder, Value *y, Values variables) {
  require(dtype_in(y->type.dtype, FLOATS), "only floats have a gradient, not %s", type_text(builder->arena, &y->type));
  Value *one = scalar_like(builder, y, 1);
  Value *seed = rank_of(y) ? expand(builder, one, shape_of(builder, y)) : one;
  Values found = gradients_of(builder, VALUES(y), VALUES(seed), variables);
  for (int i = 0; i < found.count; i++) {
    if (!found.at[i]) found.at[i] = zeros_like(builder, variables.at[i]);
  }
  return found;
}
