// The graphs that training runs: the loss of a sample, and a step of the optimiser.
#include "engine/plan.h"
#include "jobs/train/train.h"
#include "ops/gradient.h"
#include "ops/substitution.h"
#include "passes/batching.h"
#include "passes/interface.h"
#include "passes/legalize.h"
#include "recipes/classification.h"

Value *find_prediction(Arena *arena, const Entry *entry, const char *name) {
  Value *found = find_value(entry->graph, name);
  for (int i = 0; i < entry_output_count(entry); i++) {
    if (text_equals(entry->output_names.at[i], name)) found = entry->graph->outputs.at[i];
  }
  require(found, "the loss looks at '%s', which the model does not compute", name);
  if (is_classification(live_producer(found))) found = found->producer->inputs.at[0];
  require_readable(arena, entry->graph);
  require(dtype_in(found->type.dtype, FLOATS), "the loss needs floats, but '%s' is %s", name,
          type_text(arena, &found->type));
  return found;
}

// ---- Losses

typedef struct {
  Value *logits;
  int axis;
  bool were_probabilities;
} Scores;

// A softmax at the end is taken back, since the logarithm of its result would lose the small probabilities.
static Scores scores_behind(Value *prediction) {
  const Node *last = live_producer(prediction);
  while (last &&
         (op_has(last->op, VIEW) || last->op == OP_CAST || last->op == OP_TRANSPOSE || last->op == OP_COMPOSITE))
    last = live_producer(last->op == OP_COMPOSITE ? last->graphs[0]->outputs.at[0] : last->inputs.at[0]);
  if (last && (last->op == OP_SOFTMAX || last->op == OP_LOG_SOFTMAX))
    return (Scores){last->inputs.at[0], checked_axis(last->attributes.axis, rank_of(last->inputs.at[0])),
                    last->op == OP_SOFTMAX};
  require(!last || last->op != OP_SIGMOID,
          "cross-entropy needs a softmax or its input, not a sigmoid; use the loss mse");
  int axis = rank_of(prediction) - 1;
  while (axis >= 0 && dim_is(prediction->type.dims[axis], 1)) axis--;
  require(axis >= 0, "cross-entropy needs a score for each of several classes");
  return (Scores){prediction, axis};
}

bool is_probability(Value *prediction) { return scores_behind(prediction).were_probabilities; }

Type target_type(LossKind loss, Value *prediction) {
  Scores scores = loss == LOSS_CROSS_ENTROPY ? scores_behind(prediction) : (Scores){prediction, -1};
  Type type = {loss == LOSS_CROSS_ENTROPY ? DTYPE_INT64 : DTYPE_FLOAT32};
  for (int axis = 0; axis < rank_of(scores.logits); axis++) {
    bool is_idle = loss == LOSS_CROSS_ENTROPY && axis && dim_is(scores.logits->type.dims[axis], 1);
    if (axis != scores.axis && !is_idle) type_append(&type, scores.logits->type.dims[axis]);
  }
  if (!type.rank) type_append(&type, dim_of(1));
  return type;
}

static Value *mean_of_all(Builder *builder, Value *x) {
  return reduce(builder, OP_REDUCE_MEAN, cast(builder, x, DTYPE_FLOAT32), axes_range(0, rank_of(x)), false);
}

static Value *target_as(Builder *builder, Value *target, const Type *type) {
  require(type_is_static(type), "the shape of the prediction depends on the data");
  require(type_count(&target->type) == type_count(type), "a sample of '%s' has %lld numbers, but the loss needs %lld",
          target->name, (long long)type_count(&target->type), (long long)type_count(type));
  return cast(builder, reshape_to(builder, target, type, false), type->dtype);
}

// A tuple of the loss and the accuracy.
static Value *cross_entropy(Builder *builder, Scores scores, Value *target) {
  Axes axes = AXES((int8_t)scores.axis);
  Value *logs = build(builder, OP_LOG_SOFTMAX, ATTRIBUTES(.axis = scores.axis), VALUES(scores.logits));
  Value *best = reduce(builder, OP_REDUCE_MAX, logs, axes, true);
  Value *classes = cast(builder, positions_along(builder, logs, scores.axis), logs->type.dtype);
  Value *is_right = binary(builder, OP_EQUAL, target_as(builder, target, &best->type),
                           along_axis(builder, classes, scores.axis, rank_of(logs)));
  Value *right =
      reduce(builder, OP_REDUCE_SUM, where(builder, is_right, logs, scalar_like(builder, logs, 0)), axes, true);
  return build_tuple(builder, VALUES(unary(builder, OP_NEG, mean_of_all(builder, right)),
                                     mean_of_all(builder, binary(builder, OP_EQUAL, right, best))));
}

static Value *squared_error(Builder *builder, Value *prediction, Value *target) {
  return mean_of_all(builder,
                     binary(builder, OP_SQUARED_DIFFERENCE, prediction, target_as(builder, target, &prediction->type)));
}

// Small steps vanish in half floats, so training computes in float32.
static Value *widened(Builder *builder, Value *x) {
  return x && dtype_in(x->type.dtype, HALF_FLOATS) ? cast(builder, x, DTYPE_FLOAT32) : x;
}

static Value *copy_widened(Builder *builder, const Node *node, Values inputs) {
  if (builder->depth || node->graphs[0]) return build_like(builder, node, inputs);
  for (int i = 0; i < inputs.count; i++) inputs.at[i] = widened(builder, inputs.at[i]);
  if (node->op == OP_CAST && dtype_in(node->attributes.dtype, HALF_FLOATS))
    return cast(builder, inputs.at[0], DTYPE_FLOAT32);
  return build_like(builder, node, inputs);
}

static Value *initial_weight(Arena *arena, Value *weight) {
  return widened(builder_new(&(Pass){.arena = arena, .folds_everything = true}), weight);
}

Objective objective_for(Arena *arena, const Entry *entry, const Training *training, const Type *types) {
  Builder *builder = builder_new(&(Pass){.arena = arena, .copy = copy_widened});
  Objective objective = {.input_count = training->inputs.count};
  Values inputs = values_new(arena, objective.input_count + training->weights.count);
  ValueList old = {0};
  ValueList replacements = {0};
  for (int i = 0; i < inputs.count; i++) {
    bool is_weight = i >= objective.input_count;
    Value *own = is_weight ? training->weights.at[i - objective.input_count] : training->inputs.at[i];
    inputs.at[i] = value_new(arena, is_weight ? &initial_weight(arena, own)->type : &types[i], own->name);
    if (i == objective.input_count - 1) continue;
    Value *place = is_weight ? own : find_value(entry->graph, own->name);
    require(place, "the training input '%s' is not an input of the model", own->name);
    APPEND(arena, old, place);
    APPEND(arena, replacements, inputs.at[i]);
  }
  Value *prediction = find_prediction(arena, entry, training->prediction);
  prediction = build_substituted(builder, VALUES(prediction), listed_values(old), listed_values(replacements)).at[0];
  Value *target = inputs.at[objective.input_count - 1];
  Value *results = NULL;
  if (training->loss == LOSS_CROSS_ENTROPY) {
    Scores scores = scores_behind(prediction);
    objective.class_count = known_size(scores.logits, scores.axis);
    results = cross_entropy(builder, scores, target);
  } else {
    results = squared_error(builder, prediction, target);
  }
  objective.graph = graph_finish(arena, inputs, tuple_members(builder, results));
  return objective;
}

// ---- Optimisers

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
  Value *initial = zeros_like(builder_new(&(Pass){.arena = builder->arena, .folds_everything = true}), increment);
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

// The running mean of ones is 1 - beta^t, which is what a running mean has to be divided by.
static void correct_bias(Optimizing *job) {
  Builder *builder = job->builder;
  Value *shares[2];
  for (int i = 0; i < 2; i++) {
    double beta = job->settings[BETA1 + i].value;
    shares[i] = running_sum(job, beta, scalar(builder, DTYPE_FLOAT64, 1 - beta));
  }
  Value *root = unary(builder, OP_SQRT, shares[1]);
  job->rate =
      with_number(builder, OP_MUL, binary(builder, OP_DIV, root, shares[0]), job->settings[LEARNING_RATE].value);
  job->epsilon = with_number(builder, OP_MUL, root, job->settings[EPSILON].value);
}

static Value *adam_change(Optimizing *job, Value *gradient) {
  Builder *builder = job->builder;
  DType dtype = gradient->type.dtype;
  double beta1 = job->settings[BETA1].value;
  double beta2 = job->settings[BETA2].value;
  if (!job->rate) correct_bias(job);
  Value *mean = running_sum(job, beta1, with_number(builder, OP_MUL, gradient, 1 - beta1));
  Value *square = binary(builder, OP_MUL, gradient, gradient);
  Value *mean_square = running_sum(job, beta2, with_number(builder, OP_MUL, square, 1 - beta2));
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
