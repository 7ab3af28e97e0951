// A step of SGD or Adam, as a graph.
#include "engine/plan.h"
#include "jobs/train/train.h"
#include "ops/gradient.h"
#include "passes/batching.h"
#include "passes/legalize.h"

typedef struct {
  Builder *builder;
  const Setting *settings;
  Entry entry;
  ValueList inputs, outputs;
  Value *rate, *epsilon; // Adam's, with this step's correction of its bias
} Optimizing;

// The caller appends its next value to the outputs.
static Value *add_state(Optimizing *job, Value *input, Value *initial) {
  Arena *arena = job->builder->arena;
  APPEND(arena, job->entry.states, (State){format_text(arena, "%d", job->entry.states.count), initial});
  APPEND(arena, job->inputs, input);
  return input;
}

// A state that becomes `decay` times itself, plus the increment.
static Value *running_sum(Optimizing *job, double decay, Value *increment) {
  Builder *builder = job->builder;
  Value *initial = zeros_like(folding_builder(builder->arena), increment);
  Value *sum = add_state(job, value_new(builder->arena, &increment->type, NULL), initial);
  sum = binary(builder, OP_ADD, with_number(builder, OP_MUL, sum, decay), increment);
  APPEND(builder->arena, job->outputs, sum);
  return sum;
}

static Value *sgd_change(Optimizing *job, Value *gradient) {
  double momentum = job->settings[MOMENTUM].value;
  Value *velocity = momentum != 0 ? running_sum(job, momentum, gradient) : gradient;
  return with_number(job->builder, OP_MUL, velocity, job->settings[LEARNING_RATE].value);
}

static Value *running_mean(Optimizing *job, SettingKind decay, Value *latest) {
  double beta = job->settings[decay].value;
  return running_sum(job, beta, with_number(job->builder, OP_MUL, latest, 1 - beta));
}

// The running mean of ones is 1 - beta^t, which is what a running mean has to be divided by.
static void correct_bias(Optimizing *job) {
  Builder *builder = job->builder;
  Value *one = scalar(builder, DTYPE_FLOAT64, 1);
  Value *share = running_mean(job, BETA1, one);
  Value *root = unary(builder, OP_SQRT, running_mean(job, BETA2, one));
  job->rate = with_number(builder, OP_MUL, binary(builder, OP_DIV, root, share), job->settings[LEARNING_RATE].value);
  job->epsilon = with_number(builder, OP_MUL, root, job->settings[EPSILON].value);
}

static Value *adam_change(Optimizing *job, Value *gradient) {
  Builder *builder = job->builder;
  DType dtype = gradient->type.dtype;
  if (!job->rate) correct_bias(job);
  Value *mean = running_mean(job, BETA1, gradient);
  Value *mean_square = running_mean(job, BETA2, binary(builder, OP_MUL, gradient, gradient));
  Value *divisor = binary(builder, OP_ADD, unary(builder, OP_SQRT, mean_square), cast(builder, job->epsilon, dtype));
  return binary(builder, OP_DIV, binary(builder, OP_MUL, mean, cast(builder, job->rate, dtype)), divisor);
}

// The graph is differentiated in the engine's layout, so that the way back needs no transpositions either.
Entry step_for(Arena *arena, const Objective *objective, const Training *training, int64_t batch_size, bool learns) {
  const Graph *graph = batched_graph(arena, objective->graph, objective->input_count, batch_size);
  Target target = engine_target();
  graph = legalize(arena, graph, graph->inputs, &(Legalization){&target});

  Builder *builder = builder_new(&(Pass){.arena = arena});
  Optimizing job = {builder, training->settings};
  Values inputs = build_inputs_like(builder, graph->inputs);
  Values results = build_graph(builder, graph, inputs);
  for (int i = 0; i < objective->input_count; i++) APPEND(arena, job.inputs, inputs.at[i]);
  for (int i = 0; i < results.count; i++) {
    APPEND(arena, job.outputs, mean_of_all(builder, results.at[i]));
    APPEND(arena, job.entry.output_names, i ? "accuracy" : "loss");
  }
  Values weights = values_from(inputs, objective->input_count);
  for (int i = 0; i < weights.count; i++)
    APPEND(arena, job.outputs, add_state(&job, weights.at[i], initial_weight(arena, training->weights.at[i])));
  Values gradients = learns ? differentiate(builder, job.outputs.at[0], weights) : (Values){0};
  for (int i = 0; i < gradients.count; i++) {
    Value *change = (training->optimizer == OPTIMIZER_ADAM ? adam_change : sgd_change)(&job, gradients.at[i]);
    job.outputs.at[results.count + i] = binary(builder, OP_SUB, weights.at[i], change);
  }
  job.entry.graph = graph_finish(arena, listed_values(job.inputs), listed_values(job.outputs));
  return job.entry;
}
