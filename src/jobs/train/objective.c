// The loss of one sample, as a graph of its inputs, its target and the weights.
#include "jobs/train/train.h"
#include "ops/gradient.h"
#include "ops/substitution.h"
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

Value *mean_of_all(Builder *builder, Value *x) {
  return reduce(builder, OP_REDUCE_MEAN, cast(builder, x, DTYPE_FLOAT32), axes_range(0, rank_of(x)), false);
}

static Value *target_as(Builder *builder, Value *target, const Type *type) {
  require(type_is_static(type), "the shape of the prediction depends on the data");
  require(type_count(&target->type) == type_count(type), "a sample of '%s' has %lld numbers, but the loss needs %lld",
          target->name, (long long)type_count(&target->type), (long long)type_count(type));
  return cast(builder, reshape_to(builder, target, type, false), type->dtype);
}

// A tuple of the loss and the accuracy. Of classes that tie, the first is the prediction.
static Value *cross_entropy(Builder *builder, Scores scores, Value *target) {
  Value *logs = build(builder, OP_LOG_SOFTMAX, ATTRIBUTES(.axis = scores.axis), VALUES(scores.logits));
  Attributes best = {.dtype = DTYPE_INT32, .axis = scores.axis, .keep_dims = true};
  Value *predicted = cast(builder, build(builder, OP_ARG_MAX, &best, VALUES(scores.logits)), logs->type.dtype);
  target = target_as(builder, target, &predicted->type);
  Value *classes = cast(builder, positions_along(builder, logs, scores.axis), logs->type.dtype);
  Value *is_right = binary(builder, OP_EQUAL, target, along_axis(builder, classes, scores.axis, rank_of(logs)));
  Value *terms = where(builder, is_right, logs, scalar_like(builder, logs, 0));
  Value *right = reduce(builder, OP_REDUCE_SUM, terms, AXES((int8_t)scores.axis), true);
  return build_tuple(builder, VALUES(unary(builder, OP_NEG, mean_of_all(builder, right)),
                                     mean_of_all(builder, binary(builder, OP_EQUAL, predicted, target))));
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

Value *initial_weight(Arena *arena, Value *weight) { return widened(folding_builder(arena), weight); }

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
