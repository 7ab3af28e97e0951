// Steps without a tuned kernel: reference kernels, branches, loops, and nodes whose shapes depend on data.
#include "base/system.h"
#include "engine/steps.h"
#include "ops/concrete.h"
#include "ops/indexing.h"

typedef struct {
  const Tensor **inputs, **outputs; // NULL where absent
  Tensor *arguments;
  Plan *plans[2];
  Program *program;
  struct Variable *variables;
} Untuned;

static const Tensor *const *current_inputs(const Step *step) {
  const Untuned *untuned = step->state;
  for (int i = 0; i < step->inputs.count; i++) {
    Slot *slot = step->inputs.at[i].slot;
    if (slot->owner != slot) slot->tensor.data = slot_data(slot, 0);
  }
  return untuned->inputs;
}

// A table of embeddings stays in the file even if it is misaligned, so that only the rows in use are read.
static Slot *operand_slot(Plan *plan, const Node *node, int index) {
  const Value *operand = node->inputs.at[index];
  bool stays = only_copies_from(node, index) && operand->is_constant && operand->data;
  return stays ? slot_holding(plan, tensor_view(&operand->type, operand->data)) : slot_of(plan, operand);
}

// A result gets a place in the block if it can have one.
static Untuned *add_untuned(Plan *plan, const Node *node, const char *kernel, void (*run)(const Step *), bool copies) {
  Arena *arena = plan->arena;
  Untuned *untuned = NEW(arena, Untuned);
  untuned->inputs = NEW_ARRAY(arena, const Tensor *, node->inputs.count + MAX_OPERANDS);
  untuned->outputs = NEW_ARRAY(arena, const Tensor *, node->outputs.count);
  untuned->arguments = NEW_ARRAY(arena, Tensor, node->inputs.count + node->outputs.count);
  Step *step = add_step(plan, kernel, run, untuned);
  for (int i = 0; i < node->inputs.count; i++) {
    const Slot *slot = step_read(step, operand_slot(plan, node, i), ANYWHERE);
    untuned->inputs[i] = slot ? &slot->tensor : NULL;
  }
  for (int i = 0; i < node->outputs.count; i++) {
    Slot *slot = slot_of(plan, node->outputs.at[i]);
    untuned->outputs[i] = &slot->tensor;
    const Type *type = &node->outputs.at[i]->type;
    if (!copies || (type_is_static(type) && !dtype_in(type->dtype, REFERENCES))) {
      step_write(step, slot, ANYWHERE);
    } else {
      APPEND(arena, step->outputs, (Operand){slot});
    }
  }
  return untuned;
}

static void run_reference(const Step *step) {
  const Untuned *untuned = step->state;
  node_evaluate_into(step->plan->scratch, step->node, current_inputs(step), untuned->outputs);
  arena_clear(step->plan->scratch);
}

void prepare_reference(Plan *plan, const Node *node) {
  require(node_can_evaluate(node) || type_count(output_type(node)) == 0, "the engine has no kernel for these shapes");
  add_untuned(plan, node, "reference", run_reference, false);
}

// Later steps trust whatever sizes inference found, so they are checked here.
static void deliver(const Step *step, const Tensor *results, bool are_lasting) {
  Arena *arena = step->plan->temporaries;
  for (int i = 0; i < step->outputs.count; i++) {
    Slot *slot = step->outputs.at[i].slot;
    if (slot->is_planned && tensor_same_shape(&results[i], &slot->tensor)) {
      if (slot->size) memcpy(slot->tensor.data, results[i].data, (size_t)slot->size);
      continue;
    }
    Type actual = tensor_type(&results[i]);
    const Type *expected = &step->node->outputs.at[i]->type;
    require(shapes_compatible(&actual, expected), "its result is %s, but the model needs %s", type_text(arena, &actual),
            type_text(arena, expected));
    slot->tensor = are_lasting ? results[i] : tensor_copy(arena, &results[i]);
  }
}

static bool is_true(const Tensor *condition) {
  require(tensor_count(condition) == 1, "its condition has %lld elements", (long long)tensor_count(condition));
  return condition->dtype == DTYPE_BOOL ? *(const uint8_t *)condition->data : tensor_integer(condition, 0);
}

static void run_if(const Step *step) {
  const Untuned *untuned = step->state;
  const Tensor *const *inputs = current_inputs(step);
  for (int i = 1; i < step->node->inputs.count; i++) untuned->arguments[i - 1] = *inputs[i];
  deliver(step, plan_run(untuned->plans[!is_true(inputs[0])], untuned->arguments), false);
}

// ---- Loops

typedef enum {
  UNCHANGED,
  FIXED_SIZE, // alternates between two buffers, since its next value may be a view of another's present one
  ANY_SIZE,
  APPENDED, // stays empty while the loop runs, so that a turn gives just the new piece, and copies no earlier ones
  STACKED,
} VariableKind;

typedef struct Variable {
  VariableKind kind;
  size_t size;
  void *buffers[2];
  Buffer pile;
  int64_t length; // of the pile
} Variable;

static bool is_only_appended_to(const Node *loop, int index) {
  const Value *variable = loop->graphs[1]->inputs.at[index];
  const Value *next = loop->graphs[1]->outputs.at[index];
  const Node *concatenation = producer_of(next, OP_CONCAT);
  return concatenation && concatenation->attributes.axis == 0 && concatenation->inputs.at[0] == variable &&
         next->uses == 1 && variable->uses == 1 && loop->graphs[0]->inputs.at[index]->uses == 0 &&
         variable->type.rank > 0 && !dim_is_known(variable->type.dims[0]);
}

static Variable variable_of(Arena *arena, const Node *loop, int index) {
  if (index >= loop->inputs.count) return (Variable){STACKED};
  const Value *now = loop->graphs[1]->inputs.at[index];
  const Value *next = loop->graphs[1]->outputs.at[index];
  if (next == now) return (Variable){UNCHANGED};
  if (is_only_appended_to(loop, index)) return (Variable){APPENDED};
  if (!type_is_static(&now->type) || !same_shape(&now->type, &next->type) || dtype_in(now->type.dtype, REFERENCES))
    return (Variable){ANY_SIZE};
  size_t size = (size_t)type_bytes(&now->type);
  return (Variable){FIXED_SIZE, size, {arena_buffer(arena, size), arena_buffer(arena, size)}};
}

static void pile_up(Variable *variable, Tensor piece) {
  if (dtype_in(piece.dtype, REFERENCES)) piece = tensor_copy(variable->pile.arena, &piece);
  buffer_append(&variable->pile, piece.data, tensor_bytes(&piece));
  variable->length = checked_add(variable->length, variable->kind == STACKED ? 1 : piece.dims[0]);
}

// Moves the variables on by one turn. Returns the arena, inside `parent`, of those of any size; NULL if there are none.
static Arena *take_turn(const Step *step, Arena *parent, int64_t turn) {
  const Untuned *untuned = step->state;
  const Graph *body = step->node->graphs[1];
  const Tensor *results = plan_run(untuned->plans[1], untuned->arguments);
  Arena *arena = NULL;
  for (int i = 0; i < body->outputs.count; i++) {
    Variable *variable = &untuned->variables[i];
    if (variable->kind == ANY_SIZE || variable->kind == APPENDED) {
      Type actual = tensor_type(&results[i]);
      require(shapes_compatible(&actual, &body->inputs.at[i]->type), "a variable has changed its shape");
    }
    if (variable->kind == FIXED_SIZE && variable->size) {
      untuned->arguments[i].data = memcpy(variable->buffers[turn % 2], results[i].data, variable->size);
    } else if (variable->kind == ANY_SIZE) {
      if (!arena) arena = arena_new(parent);
      untuned->arguments[i] = tensor_copy(arena, &results[i]);
    } else if (variable->kind == APPENDED || variable->kind == STACKED) {
      pile_up(variable, results[i]);
    }
  }
  return arena;
}

// Its first size is still to be set.
static Tensor stack_of(const Type *item) {
  Tensor stack = {item->dtype, item->rank + 1};
  for (int axis = 0; axis < item->rank; axis++) stack.dims[axis + 1] = item->dims[axis].constant;
  return stack;
}

// Turns take from nanoseconds to seconds, so the clock says when to look up from them.
static void look_up(Engine *engine) {
  const double seconds_between_looks = 0.01;
  double now = coarse_seconds();
  if (now < engine->clock.next_look) return;
  engine->clock.next_look = now + seconds_between_looks;
  engine->clock.seconds = thread_seconds();
  if (engine->should_stop && engine->should_stop(engine->stop_context))
    fail_as(FAILURE_CANCELLED, "the call was cancelled");
}

static int64_t carried_bytes(const Step *step) {
  const Untuned *untuned = step->state;
  size_t bytes = 0;
  for (int i = 0; i < step->outputs.count; i++) {
    const Variable *variable = &untuned->variables[i];
    bytes += variable->kind == ANY_SIZE ? tensor_bytes(&untuned->arguments[i]) : variable->pile.size;
  }
  return (int64_t)bytes;
}

typedef struct {
  double seconds;
  int64_t bytes;
} LoopStart;

static void require_end_in_sight(const Step *step, LoopStart start, int64_t turn) {
  LoopClock *clock = &step->plan->engine->clock;
  double seconds = clock->seconds - start.seconds + clock->wasted_seconds;
  bool has_room = carried_bytes(step) - start.bytes <= MAX_LOOP_GROWTH_BYTES;
  if (turn < MAX_LOOP_TURNS && seconds < MAX_LOOP_SECONDS && has_room) return;
  clock->wasted_seconds = seconds;
  require(has_room, "the loop has not ended, and its variables have grown by %d MB", MAX_LOOP_GROWTH_BYTES >> 20);
  require(turn < MAX_LOOP_TURNS, "the loop has not ended after %d turns", MAX_LOOP_TURNS);
  fail("the loop has not ended after %d seconds", MAX_LOOP_SECONDS);
}

static void run_while(const Step *step) {
  const Untuned *untuned = step->state;
  const Graph *body = step->node->graphs[1];
  const Tensor *const *inputs = current_inputs(step);
  Tensor *values = untuned->arguments;
  Arena *arena = arena_new(step->plan->temporaries);
  for (int i = 0; i < body->outputs.count; i++) {
    Variable *variable = &untuned->variables[i];
    values[i] = variable->kind == STACKED ? stack_of(&body->outputs.at[i]->type) : *inputs[i];
    variable->pile = (Buffer){.arena = arena};
    variable->length = 0;
    if (variable->kind != APPENDED) continue;
    pile_up(variable, values[i]);
    values[i].dims[0] = 0;
  }
  Engine *engine = step->plan->engine;
  look_up(engine);
  LoopStart start = {engine->clock.seconds, carried_bytes(step)};
  Arena *current = NULL;
  for (int64_t turn = 1; is_true(plan_run(untuned->plans[0], values)); turn++) {
    look_up(engine);
    if (!engine->loops_freely) require_end_in_sight(step, start, turn);
    Arena *next = take_turn(step, arena, turn);
    arena_free(current);
    current = next;
  }
  for (int i = 0; i < body->outputs.count; i++) {
    const Variable *variable = &untuned->variables[i];
    if (variable->kind != APPENDED && variable->kind != STACKED) continue;
    values[i].dims[0] = variable->length;
    values[i].data = variable->pile.data;
  }
  deliver(step, values, false);
  arena_free(arena);
}

// ---- Shapes that depend on data

// A drawn number that a model takes as a scale or a count can ask for gigabytes, where another draw would do.
static void require_modest_result(const Step *step) {
  enum { MAX_GROWTH_BYTES = 64 << 20 };
  const Tensor *const *inputs = current_inputs(step);
  const Type *result = output_type(node_on_tensors(step->plan->temporaries, step->node, inputs));
  int64_t growth = type_is_static(result) ? type_bytes(result) : 0;
  for (int i = 0; i < step->inputs.count; i++) growth -= inputs[i] ? (int64_t)tensor_bytes(inputs[i]) : 0;
  require(growth <= MAX_GROWTH_BYTES, "on these values its result would be over %d MB larger than its operands",
          MAX_GROWTH_BYTES >> 20);
}

static void run_by_reference(const Step *step) {
  const Untuned *untuned = step->state;
  if (!step->plan->engine->loops_freely) require_modest_result(step);
  node_evaluate(step->plan->temporaries, step->node, current_inputs(step), untuned->arguments);
  deliver(step, untuned->arguments, true);
}

static void run_as_program(const Step *step) {
  const Untuned *untuned = step->state;
  current_inputs(step);
  for (int i = 0; i < step->inputs.count; i++) untuned->arguments[i] = step->inputs.at[i].slot->tensor;
  deliver(step, program_run(untuned->program, untuned->arguments), false);
}

// The node alone, as a program that is planned for the shapes that it meets.
static void prepare_program(Plan *plan, const Node *node) {
  Arena *arena = plan->arena;
  Builder *builder = builder_new(&(Pass){.arena = arena});
  Node computed = *node; // has only the operands that are not constants
  computed.inputs = values_new(arena, node->inputs.count);
  Values operands = values_copy(arena, node->inputs);
  Values inputs = {values_new(arena, operands.count).at, 0};
  for (int i = 0; i < operands.count; i++) {
    if (!operands.at[i] || operands.at[i]->is_constant) continue;
    computed.inputs.at[i] = operands.at[i];
    inputs.at[inputs.count++] = operands.at[i] = value_new(arena, &operands.at[i]->type, NULL);
  }
  builder->origin = node->origin;
  Values outputs = tuple_members(builder, build_like(builder, node, operands));
  add_untuned(plan, &computed, "planned when run", run_as_program, true)->program =
      program_new(arena, plan->engine, graph_finish(arena, inputs, outputs));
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

static void prepare_control(Plan *plan, const Node *node) {
  bool is_loop = node->op == OP_WHILE;
  Untuned *untuned = add_untuned(plan, node, is_loop ? "loop" : "branch", is_loop ? run_while : run_if, true);
  bool runs_rarely = plan->engine->runs_rarely;
  plan->engine->runs_rarely &= !is_loop;
  for (int i = 0; i < COUNT_OF(node->graphs); i++)
    untuned->plans[i] = plan_new(plan->arena, plan->engine, node->graphs[i]);
  plan->engine->runs_rarely = runs_rarely;
  if (!is_loop) return;
  untuned->variables = NEW_ARRAY(plan->arena, Variable, node->outputs.count);
  for (int i = 0; i < node->outputs.count; i++) untuned->variables[i] = variable_of(plan->arena, node, i);
}

void prepare_dynamic(Plan *plan, const Node *node) {
  if (node->graphs[0]) {
    prepare_control(plan, node);
  } else if (is_worth_planning(node)) {
    prepare_program(plan, node);
  } else {
    require(node_can_evaluate(node), "the engine has no kernel for %s here", operators[node->op]->name);
    add_untuned(plan, node, "sized when run", run_by_reference, true);
    if (op_has(node->op, VIEW)) slot_keep(slot_of(plan, node->inputs.at[0])); // its result points there
  }
}
