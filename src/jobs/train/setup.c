// What to train, and how.
#include "base/nearest.h"
#include "jobs/train/train.h"
#include "ops/substitution.h"
#include "recipes/classification.h"

// ---- Layers

typedef struct {
  const char *layer; // NULL for a constant that is no layer's weight, and so is trained only by its own name
  Value *constant;
} Candidate;

typedef struct {
  Arena *arena;
  LIST(Candidate) list;
} Candidates;

static bool is_product(const Node *node) {
  return node && (node->op == OP_MATMUL || node->op == OP_CONV || node->op == OP_CONV_TRANSPOSE);
}

// The float constant of the file that the value is, in another shape or width; NULL if there is none.
static Value *stored_weight(Value *value) {
  while (value && value_is_weight(value) && value->producer) {
    Op op = value->producer->op;
    if (op != OP_CAST && op != OP_TRANSPOSE && !op_has(op, VIEW)) return NULL;
    value = value->producer->inputs.at[0];
  }
  return value && value->is_constant && dtype_in(value->type.dtype, FLOATS) ? value : NULL;
}

// The node whose layer an operand belongs to. A bias that is added to a product is that product's.
static const Node *owner_of(const Node *node, int operand) {
  if (is_product(node) || node->op == OP_NORMALIZE || node->op == OP_PRELU || node->op == OP_GATHER) return node;
  const Node *other = node->op == OP_ADD ? live_producer(node->inputs.at[!operand]) : NULL;
  while (other && op_has(other->op, VIEW)) other = live_producer(other->inputs.at[0]);
  bool holds_weight =
      is_product(other) && (value_is_weight(other->inputs.at[0]) || value_is_weight(other->inputs.at[1]));
  return holds_weight && node->inputs.at[operand]->type.rank ? other : NULL;
}

static void list_candidates(Candidates *candidates, Values results) {
  Nodes nodes = nodes_behind(candidates->arena, results, &(Map){0});
  for (int i = 0; i < nodes.count; i++) {
    const Node *node = nodes.at[i];
    if (node->op == OP_COMPOSITE) list_candidates(candidates, node->graphs[0]->outputs);
    for (int operand = 0; operand < node->inputs.count; operand++) {
      Value *constant = stored_weight(node->inputs.at[operand]);
      const Node *owner = constant && !node->outputs.at[0]->is_constant ? owner_of(node, operand) : NULL;
      const char *layer = !owner ? NULL : owner->origin ? owner->origin->name : "";
      if (constant) APPEND(candidates->arena, candidates->list, (Candidate){layer, constant});
    }
  }
}

// Names have brackets and backslashes of their own, so only * is special.
static bool matches(const char *pattern, const char *name) {
  const char *star = NULL;
  const char *resumed = NULL;
  while (name && *name) {
    if (*pattern == '*') {
      star = ++pattern;
      resumed = name;
    } else if (*pattern == *name) {
      pattern++;
      name++;
    } else if (star) {
      pattern = star;
      name = ++resumed;
    } else {
      return false;
    }
  }
  return name && !pattern[strspn(pattern, "*")];
}

static bool is_chosen_by(const char *pattern, const Candidate *candidate) {
  const char *name = candidate->constant->name;
  if (candidate->layer) return matches(pattern, candidate->layer) || matches(pattern, name);
  return name && text_equals(pattern, name);
}

static _Noreturn void fail_without_layer(const Candidates *candidates, const char *pattern) {
  Texts layers = {0};
  for (int i = 0; i < candidates->list.count; i++) {
    if (candidates->list.at[i].layer) texts_add_once(candidates->arena, &layers, candidates->list.at[i].layer);
  }
  require(layers.count, "the model has no layer with float weights; name any other float constant with --trainable");
  const char *heading =
      format_text(candidates->arena, "no layer with float weights is called '%s'; these are:", pattern);
  fail_with_list(FAILURE_MODEL, heading, layers.at, layers.count);
}

static Values choose_weights(Arena *arena, Value *prediction, const char *const *patterns, int count) {
  Candidates candidates = {arena};
  list_candidates(&candidates, VALUES(prediction));
  ValueList weights = {0};
  Map chosen = {.arena = arena};
  for (int i = 0; i < count; i++) {
    bool is_found = false;
    for (const Candidate *one = candidates.list.at; one < candidates.list.at + candidates.list.count; one++) {
      if (!is_chosen_by(patterns[i], one)) continue;
      is_found = true;
      if (!map_get(&chosen, SLICE_OF(one->constant))) APPEND(arena, weights, one->constant);
      map_put(&chosen, SLICE_OF(one->constant), one);
    }
    if (!is_found) fail_without_layer(&candidates, patterns[i]);
  }
  return listed_values(weights);
}

// ---- The set-up

static int choice_named(const char *what, const char *name, const char *const *choices) {
  for (int i = 0; i < 2; i++) {
    if (text_equals(name, choices[i])) return i;
  }
  fail_as(FAILURE_USAGE, "the %s is '%s' or '%s', not '%s'", what, choices[0], choices[1], name);
}

// The target is named after the prediction, as coremltools names it.
static void choose_loss(Arena *arena, const Entry *entry, const nf_train_options *options, Training *training) {
  const Node *classification = entry_classification(entry);
  if (options->loss) training->loss = choice_named("loss", options->loss, loss_names);
  if (options->prediction) training->prediction = options->prediction;
  for (int i = 0; i < entry_output_count(entry) && !training->prediction; i++) {
    bool is_label = classification && entry->graph->outputs.at[i] == classification->outputs.at[0];
    if (is_label || entry_output_count(entry) == 1) training->prediction = entry->output_names.at[i];
  }
  if (!training->prediction) fail_as(FAILURE_USAGE, "the model has several outputs; name one with --prediction");
  Value *prediction = find_prediction(arena, entry, training->prediction);
  training->predicts_probabilities = training->loss == LOSS_CROSS_ENTROPY && is_probability(prediction);
  Type type = target_type(training->loss, prediction);
  Value *target = value_new(arena, &type, format_text(arena, "%s_true", training->prediction));
  training->inputs = values_join(arena, (Values){entry->graph->inputs.at, entry_input_count(entry)}, VALUES(target));
}

static void override_settings(Arena *arena, const nf_train_options *options, Training *training) {
  const double given[SETTING_COUNT] = {[EPOCHS] = options->epochs,
                                       [BATCH_SIZE] = options->batch_size,
                                       [SEED] = (double)options->seed,
                                       [LEARNING_RATE] = options->learning_rate,
                                       [MOMENTUM] = options->momentum};
  if (options->momentum != 0 && training->optimizer != OPTIMIZER_SGD)
    fail_as(FAILURE_USAGE, "a momentum is for the optimizer sgd");
  for (SettingKind kind = 0; kind < SETTING_COUNT; kind++) {
    if (given[kind] != 0) training->settings[kind].value = given[kind];
    require_allowed(arena, training, kind, training->settings[kind].value,
                    given[kind] != 0 ? FAILURE_USAGE : FAILURE_MODEL);
  }
  training->shuffles &= !options->keeps_order;
}

Training settle_training(Arena *arena, const Model *model, const nf_train_options *options) {
  const Entry *entry = model->entries.at;
  const Training *own = options->loss && model->training && (model->training->problem || model->training->steps.count)
                            ? NULL
                            : model->training;
  require(!own || !own->problem, "the model's training set-up cannot be used: %s", own->problem);
  if (!own && !options->loss)
    fail_as(FAILURE_USAGE,
            "the model does not say how to train it; name a loss with --loss cross-entropy or --loss mse");
  if (!(options->validation >= 0 && options->validation < 1))
    fail_as(FAILURE_USAGE, "the share of samples to hold out must be below 1");
  Training training = own ? *own : default_training(OPTIMIZER_ADAM);
  if (training.steps.count) {
    if (options->layer_count || options->optimizer || options->prediction || options->learning_rate != 0 ||
        options->momentum != 0)
      fail_as(FAILURE_USAGE, "the model has an algorithm of its own, with its own rate and layers; --loss replaces it");
  } else {
    require(!entry->states.count, "a model that keeps state between calls cannot be trained");
    if (options->optimizer) {
      training.optimizer = choice_named("optimizer", options->optimizer, optimizer_names);
      memcpy(training.settings, default_training(training.optimizer).settings, sizeof training.settings);
    }
    if (!own || options->prediction || (options->loss && !text_equals(options->loss, loss_names[own->loss])))
      choose_loss(arena, entry, options, &training);
    Value *prediction = find_prediction(arena, entry, training.prediction);
    if (options->layer_count)
      training.weights = choose_weights(arena, prediction, options->layers, options->layer_count);
    if (!training.weights.count) training.weights = choose_weights(arena, prediction, (const char *[]){"*"}, 1);
  }
  override_settings(arena, options, &training);
  return training;
}
