// Turns a graph's nodes into steps, and runs them.
#include "engine/plan.h"

#include "ops/builder.h"

// ---- Tails: a step also adds a residual and applies an activation, where nothing else needs the values between.

typedef struct {
  const Node *head;
  const Value *residual;
  Activation activation;
} Fusion;

static bool is_on_floats(const Node *node) {
  const Value *data = node_data(node);
  return data && data->type.dtype == DTYPE_FLOAT32 && node_is_static(node) && type_count(output_type(node)) > 0 &&
         type_count(&data->type) > 0;
}

static const Node *absorbable_producer(const Value *value) {
  const Node *producer = value->is_constant || value->uses > 1 ? NULL : value->producer;
  return producer && is_on_floats(producer) ? producer : NULL;
}

static bool is_product(const Node *node) {
  return node && (node->op == OP_MATMUL || (node->op == OP_CONV && !runs_as_window(node)));
}

// The step that ends at this node.
static Fusion fusion_ending_at(const Node *node) {
  Fusion fusion = {node};
  if (!is_on_floats(node)) return fusion;
  if (has_unary_kernel(node->op)) {
    const Node *inner = absorbable_producer(node->inputs.at[0]);
    const Attributes *attributes = &node->attributes;
    fusion.activation = (Activation){node->op, attributes->alpha, attributes->beta, attributes->low, attributes->high};
    if (inner && (is_product(inner) || runs_as_window(inner) || has_binary_kernel(inner->op))) fusion.head = inner;
  }
  const Node *sum = fusion.head;
  for (int i = 1; sum->op == OP_ADD && i >= 0 && !fusion.residual; i--) {
    const Node *inner = absorbable_producer(sum->inputs.at[i]);
    if (!is_product(inner) || !same_shape(input_type(sum, 0), input_type(sum, 1))) continue;
    fusion.head = inner;
    fusion.residual = sum->inputs.at[!i];
  }
  return fusion;
}

// For each node that ends a step, that step; the nodes inside steps have no head.
static const Fusion *find_fusions(Arena *arena, const Graph *graph) {
  Fusion *fusions = NEW_ARRAY(arena, Fusion, graph->nodes.count + 1);
  bool *is_inside = NEW_ARRAY(arena, bool, graph->nodes.count + 1);
  for (int index = graph->nodes.count; index > 0; index--) {
    const Node *node = graph->nodes.at[index - 1];
    if (is_inside[index]) continue;
    fusions[index] = fusion_ending_at(node);
    is_inside[fusions[index].head->index] = true;
    if (fusions[index].residual && fusions[index].activation.op) is_inside[node->inputs.at[0]->producer->index] = true;
  }
  return fusions;
}

// ---- Steps

void bind_input(Step *step, int index) {
  const Value *input = node_input(step->node, index);
  if (input) step->inputs[index] = plan_read(step->plan, input);
}

void bind_inputs(Step *step) {
  for (int i = 0; i < step->node->inputs.count; i++) bind_input(step, i);
}

static void run_reference(const Step *step) {
  node_evaluate_into(step->plan->scratch, step->node, step->inputs, (const Tensor *const *)step->outputs);
  arena_clear(step->plan->scratch);
}

static void run_view(const Step *step) { step->outputs[0]->data = step->inputs[0]->data; }

static void prepare_tuned(Step *step) {
  const Node *node = step->node;
  if (node->op == OP_DEQUANTIZE || node->op == OP_QUANTIZE) prepare_conversion(step);
  if (!is_on_floats(node)) return;
  if (is_product(node)) prepare_product(step);
  if (node->op == OP_CONV_TRANSPOSE) prepare_transposed(step);
  if (runs_as_window(node)) prepare_window(step);
  if (resizes_image(node)) prepare_resize(step);
  if (runs_as_rows(node)) prepare_rows(step);
  if (runs_as_recurrent(node)) prepare_recurrent(step);
  if (has_unary_kernel(node->op) || has_binary_kernel(node->op)) prepare_pointwise(step);
}

static void add_step(Plan *plan, const Fusion *fusion, const Node *last) {
  const Node *node = fusion->head;
  Step step = {.plan = plan, .engine = plan->engine, .node = node, .kernel = "tuned", .activation = fusion->activation};
  step.inputs = NEW_ARRAY(plan->arena, const Tensor *, node->inputs.count + MAX_OPERANDS);
  step.outputs = NEW_ARRAY(plan->arena, Tensor *, node->outputs.count);
  bool is_dynamic = node->graphs[0] || !node_is_static(node) || node_allocates(node);
  bool is_view = op_has(node->op, VIEW);
  for (int i = 0; i < node->outputs.count; i++)
    step.outputs[i] = plan_write(plan, last->outputs.at[i], !is_dynamic && !is_view);
  if (is_view && plan_alias(plan, node->outputs.at[0], node->inputs.at[0]) && !is_dynamic) return;
  if (fusion->residual) step.residual = plan_read(plan, fusion->residual);

  (is_dynamic ? prepare_dynamic : prepare_tuned)(&step);
  if (!step.run) {
    require(node_can_evaluate(node) || type_count(output_type(node)) == 0, "the engine has no kernel for these shapes");
    step.run = is_view ? run_view : run_reference;
    step.kernel = "reference";
    bind_inputs(&step);
  }
  APPEND(plan->arena, plan->steps, step);
  plan->current_step++;
}

Plan *plan_new(Arena *arena, Engine *engine, const Graph *graph) {
  Plan *plan = NEW(arena, Plan);
  *plan = (Plan){engine, arena, arena_new(arena), arena_new(arena), graph};
  start_slots(plan);
  const Fusion *fusions = find_fusions(arena, graph);
  for (int i = 0; i < graph->nodes.count; i++) {
    if (fusions[i + 1].head) add_step(plan, &fusions[i + 1], graph->nodes.at[i]);
  }
  plan->results = NEW_ARRAY(arena, const Tensor *, graph->outputs.count);
  plan->outputs = NEW_ARRAY(arena, Tensor, graph->outputs.count);
  for (int i = 0; i < graph->outputs.count; i++) plan->results[i] = plan_read(plan, graph->outputs.at[i]);
  place_slots(plan);
  return plan;
}

static void run_steps(void *context) {
  Plan *plan = context;
  for (plan->current_step = 0; plan->current_step < plan->steps.count; plan->current_step++) {
    const Step *step = &plan->steps.at[plan->current_step];
    plan->engine->profile ? run_timed(plan->engine->profile, step) : step->run(step);
  }
}

const Tensor *plan_run(Plan *plan, const Tensor *inputs) {
  arena_clear(plan->temporaries);
  for (int i = 0; i < plan->graph->inputs.count; i++) *plan_input(plan, i) = inputs[i];
  Failure *failure = attempt(run_steps, plan);
  if (failure) raise_at(failure, plan->steps.at[plan->current_step].node->origin);
  for (int i = 0; i < plan->graph->outputs.count; i++) plan->outputs[i] = *plan->results[i];
  return plan->outputs;
}
