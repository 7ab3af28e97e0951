// The model's set-up for training, and what the user's options change in it.
#include "jobs/train/train.h"
#include "recipes/classification.h"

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

// --loss replaces a set-up that cannot be used, and an algorithm. NULL if the model has none that counts.
static const Training *own_training(const Model *model, const nf_train_options *options) {
  const Training *own = model->training;
  if (options->loss) return own && !own->problem && !own->steps.count ? own : NULL;
  if (!own)
    fail_as(FAILURE_USAGE,
            "the model does not say how to train it; name a loss with --loss cross-entropy or --loss mse");
  require(!own->problem, "the model's training set-up cannot be used: %s", own->problem);
  return own;
}

static void choose_method(Arena *arena, const Entry *entry, const nf_train_options *options, Training *training) {
  require(!entry->states.count, "a model that keeps state between calls cannot be trained");
  if (options->optimizer) {
    training->optimizer = choice_named("optimizer", options->optimizer, optimizer_names);
    memcpy(training->settings, default_training(training->optimizer).settings, sizeof training->settings);
  }
  bool has_other_loss = options->loss && !text_equals(options->loss, loss_names[training->loss]);
  if (!training->prediction || options->prediction || has_other_loss) choose_loss(arena, entry, options, training);
  Value *prediction = find_prediction(arena, entry, training->prediction);
  if (options->layer_count)
    training->weights = choose_weights(arena, prediction, options->layers, options->layer_count);
  if (!training->weights.count) training->weights = choose_weights(arena, prediction, (const char *[]){"*"}, 1);
}

Training settle_training(Arena *arena, const Model *model, const nf_train_options *options) {
  const Training *own = own_training(model, options);
  if (!(options->validation >= 0 && options->validation < 1))
    fail_as(FAILURE_USAGE, "the share of samples to hold out must be below 1");
  Training training = own ? *own : default_training(OPTIMIZER_ADAM);
  bool changes_method = options->layer_count || options->optimizer || options->prediction ||
                        options->learning_rate != 0 || options->momentum != 0;
  if (training.steps.count && changes_method)
    fail_as(FAILURE_USAGE, "the model has an algorithm of its own, with its own rate and layers; --loss replaces it");
  if (!training.steps.count) choose_method(arena, model->entries.at, options, &training);
  override_settings(arena, options, &training);
  return training;
}
