#include "ops/steps.h"

#include "ops/compose.h"

enum { MAX_UNROLLED_STEPS = 64 };

// The loop's variables are these, and then the caller's.
enum { TURN, TURNS, HISTORY, OWN_VARIABLES };

static Value *unroll(Builder *builder, const Steps *steps, int count) {
  Values outputs = values_new(builder->arena, count);
  for (int turn = 0; turn < count; turn++) {
    int time = steps->backward ? count - 1 - turn : turn;
    outputs.at[time] = steps->step(builder, steps->context, steps->variables.at, scalar(builder, DTYPE_INT32, time));
  }
  return steps->output_model ? stack(builder, outputs, 0) : NULL;
}

Values without_gaps(Arena *arena, Values variables) {
  Values present = {values_new(arena, variables.count).at, 0};
  for (int i = 0; i < variables.count; i++) {
    if (variables.at[i]) present.at[present.count++] = variables.at[i];
  }
  return present;
}

Values with_gaps(Arena *arena, Values present, Values model) {
  Values variables = values_new(arena, model.count);
  for (int i = 0, next = 0; i < model.count; i++) variables.at[i] = model.at[i] ? present.at[next++] : NULL;
  return variables;
}

static Graph *draft_test(Builder *builder, Values initial) {
  Values inputs = build_inputs_like(builder, without_gaps(builder->arena, initial));
  return graph_finish(builder->arena, inputs, VALUES(binary(builder, OP_LESS, inputs.at[TURN], inputs.at[TURNS])));
}

static Graph *draft_body(Builder *builder, const Steps *steps, Values initial) {
  Arena *arena = builder->arena;
  Values inputs = build_inputs_like(builder, without_gaps(arena, initial));
  Values variables = with_gaps(arena, inputs, initial);
  Value *next = with_number(builder, OP_ADD, variables.at[TURN], 1);
  Value *time = steps->backward ? binary(builder, OP_SUB, variables.at[TURNS], next) : variables.at[TURN];
  Value *output = steps->step(builder, steps->context, variables.at + OWN_VARIABLES, time);
  if (steps->output_model) {
    variables.at[HISTORY] =
        build(builder, OP_SCATTER_ND, NULL, VALUES(variables.at[HISTORY], unsqueeze(builder, time, AXES(0)), output));
  }
  variables.at[TURN] = next;
  return graph_finish(arena, inputs, without_gaps(arena, variables));
}

static Value *loop(Builder *builder, const Steps *steps) {
  Arena *arena = builder->arena;
  Values initial = values_join(arena, values_new(arena, OWN_VARIABLES), steps->variables);
  initial.at[TURN] = scalar(builder, DTYPE_INT32, 0);
  initial.at[TURNS] = cast(builder, take(builder, steps->count, 0, 0), DTYPE_INT32);
  if (steps->output_model) {
    Value *shape = concat(builder, VALUES(steps->count, shape_of(builder, steps->output_model)), 0);
    initial.at[HISTORY] = expand(builder, scalar_like(builder, steps->output_model, 0), shape);
  }
  Node request = {OP_WHILE, .inputs = without_gaps(arena, initial)};
  request.outputs.count = request.inputs.count;

  // The graphs are only drafts, which building the loop rebuilds under the builder's own rule.
  Pass drafting = {.arena = arena};
  Builder *test = builder_new(&drafting);
  Builder *body = builder_new(&drafting);
  test->origin = body->origin = builder->origin;
  request.graphs[0] = draft_test(test, initial);
  request.graphs[1] = draft_body(body, steps, initial);

  Values ends = with_gaps(arena, build_node(builder, &request)->members, initial);
  for (int i = 0; i < steps->variables.count; i++) steps->variables.at[i] = ends.at[OWN_VARIABLES + i];
  return ends.at[HISTORY];
}

Value *run_steps(Builder *builder, const Steps *steps) {
  double count = 0;
  bool is_short = constant_scalar(steps->count, &count) && count > 0 && count <= MAX_UNROLLED_STEPS;
  return is_short && !steps->is_never_unrolled ? unroll(builder, steps, (int)count) : loop(builder, steps);
}
