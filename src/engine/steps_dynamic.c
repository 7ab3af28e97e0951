// Steps that the plan cannot lay out beforehand: branches, loops, and nodes whose shapes depend on data.
#include "base/numbers.h"
#include "engine/plan.h"
#include "ops/builder.h"

typedef struct {
  Plan *plans[2];
  Program *program;
  Tensor *arguments;
} Dynamic;

// Later steps trust whatever sizes inference found, so they are checked here.
static void deliver(const Step *step, const Tensor *results, bool copies) {
  for (int i = 0; i < step->node->outputs.count; i++) {
    Type actual = tensor_type(&results[i]);
    const Type *expected = &step->node->outputs.at[i]->type;
    require(shapes_compatible(&actual, expected), "its result is %s, but the model needs %s",
            type_text(step->plan->temporaries, &actual), type_text(step->plan->temporaries, expected));
    *step->outputs[i] = copies ? tensor_copy(step->plan->temporaries, &results[i]) : results[i];
  }
}

static bool is_true(const Tensor *condition) {
  require(tensor_count(condition) == 1, "its condition has %lld elements", (long long)tensor_count(condition));
  return tensor_integer(condition, 0);
}

static void run_if(const Step *step) {
  const Dynamic *dynamic = step->state;
  for (int i = 1; i < step->node->inputs.count; i++) dynamic->arguments[i - 1] = *step->inputs[i];
  deliver(step, plan_run(dynamic->plans[!is_true(step->inputs[0])], dynamic->arguments), true);
}

// ---- Loops. A variable that is only appended to stays empty while the loop runs, so that a turn gives just the new
// piece, and copies nothing that came before.

static bool is_only_appended_to(const Node *loop, int index) {
  const Value *variable = loop->graphs[1]->inputs.at[index];
  const Value *next = loop->graphs[1]->outputs.at[index];
  const Node *concatenation = producer_of(next, OP_CONCAT);
  return concatenation && concatenation->attributes.axis == 0 && concatenation->inputs.at[0] == variable &&
         next->uses == 1 && variable->uses == 1 && loop->graphs[0]->inputs.at[index]->uses == 0 &&
         variable->type.rank > 0 && !dim_is_known(variable->type.dims[0]);
}

typedef struct {
  Buffer bytes; // has no arena for any other variable
  int64_t length;
} Pile;

static void pile_up(Pile *pile, Tensor piece) {
  if (dtype_in(piece.dtype, REFERENCES)) piece = tensor_copy(pile->bytes.arena, &piece);
  buffer_append(&pile->bytes, piece.data, tensor_bytes(&piece));
  pile->length = checked_add(pile->length, piece.dims[0]);
}

// Moves the variables on by one turn, into `arena`.
static void take_turn(const Step *step, Arena *arena, Pile *piles) {
  const Dynamic *dynamic = step->state;
  const Graph *body = step->node->graphs[1];
  const Tensor *results = plan_run(dynamic->plans[1], dynamic->arguments);
  for (int i = 0; i < body->inputs.count; i++) {
    Type actual = tensor_type(&results[i]);
    require(shapes_compatible(&actual, &body->inputs.at[i]->type), "a variable has changed its shape");
    if (piles[i].bytes.arena) {
      pile_up(&piles[i], results[i]);
    } else if (body->outputs.at[i] != body->inputs.at[i]) {
      dynamic->arguments[i] = tensor_copy(arena, &results[i]);
    }
  }
}

static void run_while(const Step *step) {
  const Dynamic *dynamic = step->state;
  int count = step->node->inputs.count;
  Tensor *variables = dynamic->arguments;
  Arena *arena = arena_new(step->plan->temporaries);
  Pile *piles = NEW_ARRAY(arena, Pile, count);
  for (int i = 0; i < count; i++) {
    variables[i] = *step->inputs[i];
    if (!is_only_appended_to(step->node, i)) continue;
    piles[i].bytes.arena = arena;
    pile_up(&piles[i], variables[i]);
    variables[i].dims[0] = 0;
  }
  Arena *current = NULL;
  for (int64_t turn = 1; is_true(plan_run(dynamic->plans[0], variables)); turn++) {
    require(turn != step->engine->max_turns, "the loop has not ended after %lld turns", (long long)turn);
    Arena *next = arena_new(arena);
    take_turn(step, next, piles);
    arena_free(current);
    current = next;
  }
  for (int i = 0; i < count; i++) {
    if (!piles[i].bytes.arena) continue;
    variables[i].dims[0] = piles[i].length;
    variables[i].data = piles[i].bytes.data;
  }
  deliver(step, variables, true);
  arena_free(arena);
}

// ---- Shapes that depend on data

static void run_by_reference(const Step *step) {
  const Dynamic *dynamic = step->state;
  node_evaluate(step->plan->temporaries, step->node, step->inputs, dynamic->arguments);
  deliver(step, dynamic->arguments, false);
}

static void run_as_program(const Step *step) {
  const Dynamic *dynamic = step->state;
  for (int i = 0, count = 0; i < step->node->inputs.count; i++) {
    if (step->inputs[i]) dynamic->arguments[count++] = *step->inputs[i];
  }
  deliver(step, program_run(dynamic->program, dynamic->arguments), true);
}

// The node alone, as a program that is planned for the shapes that it meets.
static Program *program_of_node(Step *step) {
  Arena *arena = step->plan->arena;
  Builder *builder = builder_new(&(Pass){.arena = arena});
  Values operands = values_copy(arena, step->node->inputs);
  Values inputs = {values_new(arena, operands.count).at, 0};
  for (int i = 0; i < operands.count; i++) {
    if (!operands.at[i] || operands.at[i]->is_constant) continue;
    bind_input(step, i);
    inputs.at[inputs.count++] = operands.at[i] = value_new(arena, &operands.at[i]->type, NULL);
  }
  builder->origin = step->node->origin;
  Values outputs = tuple_members(builder, build_like(builder, step->node, operands));
  return program_new(arena, step->plan->engine, graph_finish(arena, inputs, outputs));
}

// Whether the shapes of the inputs are enough to give those of the outputs.
static bool is_worth_planning(const Node *node) {
  if (!node_has_only(node, PLAIN_TYPES)) return false;
  bool learns_shapes = false;
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *input = node->inputs.at[i];
    if (input && !is_data_operand(node, i) && !input->is_constant && node_can_evaluate(node)) return false;
    learns_shapes |= input && !type_is_static(&input->type);
  }
  return learns_shapes && !op_has(node->op, MOVES_DATA | CONVERTS);
}

void prepare_dynamic(Step *step) {
  const Node *node = step->node;
  Plan *plan = step->plan;
  Dynamic *dynamic = step->state = NEW(plan->arena, Dynamic);
  dynamic->arguments = NEW_ARRAY(plan->arena, Tensor, node->inputs.count + node->outputs.count);
  if (!node->graphs[0] && is_worth_planning(node)) {
    dynamic->program = program_of_node(step);
    step->run = run_as_program;
    return;
  }
  require(node->graphs[0] || node_can_evaluate(node), "the engine has no kernel for %s here",
          operators[node->op]->name);
  bind_inputs(step);
  for (int i = 0; i < COUNT_OF(node->graphs) && node->graphs[i]; i++)
    dynamic->plans[i] = plan_new(plan->arena, plan->engine, node->graphs[i]);
  step->run = node->op == OP_IF ? run_if : node->op == OP_WHILE ? run_while : run_by_reference;
}
