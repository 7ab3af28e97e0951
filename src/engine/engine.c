#include "engine/plan.h"
#include "engine/stages.h"
#include "passes/legalize.h"

enum { MAX_PLANS = 8, MAX_STAGES = 8 };

struct Program {
  Arena *arena;
  Engine *engine;
  const Graph *graph;
  int stage;              // how many have run before it
  Plan *plans[MAX_PLANS]; // the most recently used first
  Arena *unfinished;      // of a plan that could not be made

  // The plans take turns in one block, which so stays in the cache when the shapes change.
  Arena *block_arena;
  char *block;
  size_t block_size;
  const Plan *block_user;
};

Engine *engine_new(Arena *arena, int threads, const char *instruction_set) {
  Engine *engine = NEW(arena, Engine);
  *engine = (Engine){arena, choose_kernels(instruction_set), pool_new(arena, threads), .weights = {.arena = arena}};
  return engine;
}

Program *program_new(Arena *arena, Engine *engine, const Graph *graph) {
  Program *program = NEW(arena, Program);
  *program = (Program){arena, engine, graph, .block_arena = arena_new(arena)};
  return program;
}

static Plan *make_plan(Program *program, const Tensor *inputs) {
  arena_free(program->unfinished);
  Arena *arena = program->unfinished = arena_new(program->arena);
  const Graph *graph = program->graph;
  Values models = values_new(arena, graph->inputs.count);
  for (int i = 0; i < models.count; i++) {
    Type type = type_with_shape(&graph->inputs.at[i]->type, &inputs[i]);
    models.at[i] = value_new(arena, &type, graph->inputs.at[i]->name);
  }
  Target target = engine_target();
  Legalization legalization = {&target, .is_literal = program->engine->is_literal, .folds_everything = true};
  Stages stages = {legalize(arena, graph, models, &legalization)};
  if (program->stage < MAX_STAGES) stages = split_into_stages(arena, stages.first);
  Plan *plan = plan_without_block(arena, program->engine, stages.first);
  if (stages.rest) {
    plan->rest = program_new(arena, program->engine, stages.rest);
    plan->rest->stage = program->stage + 1;
  }
  program->unfinished = NULL;
  return plan;
}

static bool plan_fits(Plan *plan, const Tensor *inputs) {
  for (int i = 0; i < plan->graph->inputs.count; i++) {
    if (!tensor_same_shape(&plan->slots[i].tensor, &inputs[i])) return false;
  }
  return true;
}

static Plan *plan_for(Program *program, const Tensor *inputs) {
  Plan **plans = program->plans;
  int position = 0;
  while (position < MAX_PLANS - 1 && plans[position] && !plan_fits(plans[position], inputs)) position++;
  Plan *plan = plans[position];
  if (!plan || !plan_fits(plan, inputs)) {
    program->block_user = NULL;
    plan = make_plan(program, inputs);
    if (plans[position]) arena_free(plans[position]->arena);
  }
  for (; position > 0; position--) plans[position] = plans[position - 1];
  plans[0] = plan;
  return plan;
}

// A block that grows gets room to spare, since it is likely to grow again.
static void fit_block(Program *program) {
  size_t needed = 1;
  for (int i = 0; i < MAX_PLANS && program->plans[i]; i++) {
    if (program->plans[i]->block_size > needed) needed = program->plans[i]->block_size;
  }
  if (needed <= program->block_size && needed > program->block_size / 2) return;
  size_t size = needed + (program->block_size ? needed / 4 : 0);
  program->block_size = 0;
  arena_clear(program->block_arena);
  program->block = arena_buffer(program->block_arena, size);
  program->block_size = size;
}

const Tensor *program_run_into(Program *program, const Tensor *inputs, const Destination *destinations) {
  Plan *plan = plan_for(program, inputs);
  if (program->block_user != plan) {
    program->block_user = NULL;
    fit_block(program);
    use_block(plan, program->block);
    program->block_user = plan;
  }
  if (plan->rest) return program_run_into(plan->rest, plan_run(plan, inputs), destinations);
  aim_results(plan, destinations);
  return plan_run(plan, inputs);
}

const Tensor *program_run(Program *program, const Tensor *inputs) { return program_run_into(program, inputs, NULL); }
