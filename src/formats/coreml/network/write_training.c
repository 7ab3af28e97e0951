// Making a network updatable, as far as Core ML's rules allow.
#include <math.h>

#include "formats/coreml/network/marking.h"

// ---- Layers

static void unmark(Message *message, void *context) {
  clear_field(message, sibling_field(message, CML_WEIGHT_PARAMS__IS_UPDATABLE));
}

static void mark_weight(Message *place, const Value *weight) { put_int(place, CML_WEIGHT_PARAMS__IS_UPDATABLE, true); }

static void find_marked(Message *place, void *found) {
  *(bool *)found |= get_int(place, CML_WEIGHT_PARAMS__IS_UPDATABLE);
}

// Core ML trains all of a layer's weights, or none.
static void mark_whole(Message *place, void *name) {
  bool has_numbers = field_present(place, CML_WEIGHT_PARAMS__FLOAT_VALUE);
  require(has_numbers || (!get_bytes(place, CML_WEIGHT_PARAMS__FLOAT16_VALUE).size &&
                          !field_present(place, CML_WEIGHT_PARAMS__QUANTIZATION)),
          "Core ML trains only weights in float32, which those of '%s' are not", (const char *)name);
  if (has_numbers) mark_weight(place, NULL);
}

static bool lets_gradient_through(const Message *layer) {
  switch (layer_kind(layer)) {
  case LAYER(CONVOLUTION):
  case LAYER(INNER_PRODUCT):
  case LAYER(FLATTEN):
  case LAYER(POOLING):
  case LAYER(BATCHNORM): return true;
  default: {
    const Message *activation = get_message(layer, LAYER(ACTIVATION));
    return field_present(activation, CML_ACTIVATION_PARAMS__RELU) ||
           field_present(activation, CML_ACTIVATION_PARAMS__SIGMOID) ||
           field_present(activation, CML_ACTIVATION_PARAMS__TANH);
  }
  }
}

// Returns whether it has a marked weight.
static bool mark_layer(Message *layer) {
  const char *name = get_text(layer->arena, layer, LAYER(NAME));
  int kind = layer_kind(layer);
  bool is_updatable = false;
  message_visit(layer, CML_WEIGHT_PARAMS, find_marked, &is_updatable);
  if (!is_updatable) return false;
  require(kind == LAYER(CONVOLUTION) || kind == LAYER(INNER_PRODUCT),
          "Core ML trains only convolution and innerProduct layers, and '%s' is %s", name, kind_name(kind));
  put_int(layer, LAYER(IS_UPDATABLE), true);
  message_visit(layer, CML_WEIGHT_PARAMS, mark_whole, (void *)name);
  return true;
}

static void mark_layers(const Marking *job) {
  Arena *arena = job->arena;
  int last = producer_before(job, layer_count(job), slice_of_text(job->prediction));
  bool is_entropy = job->model->training->loss == LOSS_CROSS_ENTROPY;
  require(last >= 0, "no layer computes '%s'", job->prediction);
  require(!is_entropy || layer_kind(layer_at(job, last)) == LAYER(SOFTMAX),
          "Core ML's cross-entropy needs a softmax layer");
  // From each blob after an updatable layer to the name of a layer that stops the gradient on the way, or to "".
  Map obstacles = {.arena = arena};
  for (int i = 0; i <= last; i++) {
    Message *layer = layer_at(job, i);
    const char *obstacle = mark_layer(layer) ? "" : NULL;
    for (int j = 0; j < field_count(layer, LAYER(INPUT)); j++) {
      const char *earlier = map_get(&obstacles, get_bytes_at(layer, LAYER(INPUT), j));
      if (earlier && (!obstacle || *earlier)) obstacle = earlier;
    }
    if (!obstacle) continue;
    if (!*obstacle && !lets_gradient_through(layer) && !(is_entropy && i == last))
      obstacle = format_text(arena, "'%s' (%s)", get_text(arena, layer, LAYER(NAME)), kind_name(layer_kind(layer)));
    for (int j = 0; j < field_count(layer, LAYER(OUTPUT)); j++)
      map_put(&obstacles, get_bytes_at(layer, LAYER(OUTPUT), j), obstacle);
  }
  const char *obstacle = map_get(&obstacles, slice_of_text(job->prediction));
  require(obstacle, "no layer before the loss has a weight to train");
  require(!*obstacle, "Core ML allows no layer such as %s between an updatable one and the loss", obstacle);
}

// ---- The parameters

static void put_number(Message *message, int field, double number) {
  if (kind_is_real(coreml_schema[field].kind)) {
    put_real(message, field, number);
    return;
  }
  int64_t whole = 0;
  store_reals((Lane){DTYPE_INT64, &whole}, 1, &number);
  put_int(message, field, whole);
}

// A setting that allows any number gets a range of all that make sense.
static void put_setting(Message *owner, int field, const Setting *setting) {
  Message *parameter = put_new_message(owner, field);
  bool is_whole = parameter->type == CML_INT64_PARAMETER;
  Numbers allowed = setting->allowed;
  put_number(parameter, sibling_field(parameter, CML_INT64_PARAMETER__DEFAULT_VALUE), setting->value);
  if (allowed.count && is_whole && !setting->is_range) {
    Message *set = put_new_message(parameter, CML_INT64_PARAMETER__SET);
    for (int i = 0; i < allowed.count; i++) put_number(set, CML_INT64_SET__VALUES, allowed.at[i]);
    return;
  }
  double least = is_whole && field != CML_NETWORK_UPDATE_PARAMETERS__SEED ? 1 : 0;
  double most = is_whole ? INT32_MAX : 1;
  Message *range = put_new_message(parameter, sibling_field(parameter, CML_INT64_PARAMETER__RANGE));
  put_number(range, sibling_field(range, CML_INT64_RANGE__MIN_VALUE),
             allowed.count ? allowed.at[0] : fmin(least, setting->value));
  put_number(range, sibling_field(range, CML_INT64_RANGE__MAX_VALUE),
             allowed.count ? allowed.at[allowed.count - 1] : fmax(most, setting->value));
}

static void put_parameters(const Marking *job) {
  const Training *training = job->model->training;
  Message *parameters = put_new_message(job->network, sibling_field(job->network, CML_NEURAL_NETWORK__UPDATE_PARAMS));
  Message *layer = put_new_message(parameters, CML_NETWORK_UPDATE_PARAMETERS__LOSS_LAYERS);
  Map taken = {.arena = job->arena};
  for (int i = 0; i < layer_count(job); i++) map_put(&taken, get_bytes(layer_at(job, i), LAYER(NAME)), job);
  put_text(layer, CML_LOSS_LAYER__NAME, map_claim_name(&taken, "lossLayer"));
  Message *loss =
      put_new_message(layer, training->loss == LOSS_CROSS_ENTROPY ? CML_LOSS_LAYER__CATEGORICAL_CROSS_ENTROPY_LOSS_LAYER
                                                                  : CML_LOSS_LAYER__MEAN_SQUARED_ERROR_LOSS_LAYER);
  put_text(loss, loss->type + 1, job->prediction);
  put_text(loss, loss->type + 2, coreml_legal_name(job->arena, training_target(training)->name));
  Message *optimizer = put_new_message(put_new_message(parameters, CML_NETWORK_UPDATE_PARAMETERS__OPTIMIZER),
                                       training->optimizer == OPTIMIZER_ADAM ? CML_OPTIMIZER__ADAM_OPTIMIZER
                                                                             : CML_OPTIMIZER__SGD_OPTIMIZER);
  for (const SettingField *row = setting_fields; row->field; row++) {
    Message *owner = row->kind == EPOCHS || row->kind == SEED ? parameters : optimizer;
    if (sibling_field(owner, row->field))
      put_setting(owner, sibling_field(owner, row->field), &training->settings[row->kind]);
  }
  put_int(put_new_message(parameters, CML_NETWORK_UPDATE_PARAMETERS__SHUFFLE), CML_BOOL_PARAMETER__DEFAULT_VALUE,
          training->shuffles);
}

// A classifier's target has the type of its label.
static void put_training_inputs(const Marking *job) {
  const Training *training = job->model->training;
  const Value *target = training_target(training);
  Message *description = get_message(job->file, CML_MODEL__DESCRIPTION);
  clear_field(description, CML_MODEL_DESCRIPTION__TRAINING_INPUT);
  for (int i = 0; i < field_count(description, CML_MODEL_DESCRIPTION__INPUT); i++)
    put_message(description, CML_MODEL_DESCRIPTION__TRAINING_INPUT,
                get_message_at(description, CML_MODEL_DESCRIPTION__INPUT, i));
  Message *feature = put_new_message(description, CML_MODEL_DESCRIPTION__TRAINING_INPUT);
  put_text(feature, CML_FEATURE_DESCRIPTION__NAME, coreml_legal_name(job->arena, target->name));
  Message *type = put_new_message(feature, CML_FEATURE_DESCRIPTION__TYPE);
  bool is_entropy = training->loss == LOSS_CROSS_ENTROPY;
  if (is_entropy && job->network->type == CML_NEURAL_NETWORK_CLASSIFIER) {
    bool has_strings = field_present(job->network, CML_NEURAL_NETWORK_CLASSIFIER__STRING_CLASS_LABELS);
    put_new_message(type, has_strings ? CML_FEATURE_TYPE__STRING_TYPE : CML_FEATURE_TYPE__INT64_TYPE);
    return;
  }
  Message *array = put_new_message(type, CML_FEATURE_TYPE__MULTI_ARRAY_TYPE);
  put_int(array, CML_ARRAY_FEATURE_TYPE__DATA_TYPE, array_data_type(is_entropy ? DTYPE_INT32 : DTYPE_FLOAT32));
  for (int axis = 0; axis < target->type.rank; axis++) {
    Dim size = target->type.dims[axis];
    require(!is_entropy || !dim_conflict(size, dim_of(1)), "Core ML's cross-entropy takes one class for a sample");
    put_int(array, CML_ARRAY_FEATURE_TYPE__SHAPE, dim_is_known(size) ? size.constant : 1);
  }
}

// ---- The file

// A classifier's prediction is the blob of its scores.
static Marking start_marking(Message *file, const Model *model) {
  Arena *arena = file->arena;
  Marking job = {arena, model, file, body_field(file) ? get_message(file, body_field(file)) : NULL};
  require(is_network(job.network), "only a single NeuralNetwork can be made updatable");
  job.layers = sibling_field(job.network, CML_NEURAL_NETWORK__LAYERS);
  job.prediction = model->training->prediction;
  if (job.network->type == CML_NEURAL_NETWORK_CLASSIFIER && layer_count(&job) &&
      producer_before(&job, layer_count(&job), slice_of_text(job.prediction)) < 0) {
    job.prediction = get_text(arena, job.network, CML_NEURAL_NETWORK_CLASSIFIER__LABEL_PROBABILITY_LAYER_NAME);
    if (!*job.prediction) job.prediction = get_text(arena, layer_at(&job, layer_count(&job) - 1), LAYER(OUTPUT));
  }
  return job;
}

static void finish_marking(const Marking *job) {
  mark_layers(job);
  put_parameters(job);
  put_training_inputs(job);
  put_int(job->file, CML_MODEL__IS_UPDATABLE, true);
  raise_version(job->file, ANY_RANKS);
}

const void *network_with_training(Arena *arena, const Model *model) {
  Message *file = message_copy(arena, model->native);
  if (field_present(file, CML_MODEL__ML_PROGRAM)) return model->native; // it becomes a network when it is written
  Marking job = start_marking(file, model);
  message_visit(file, CML_WEIGHT_PARAMS, unmark, NULL);
  message_visit(file, CML_NEURAL_NETWORK_LAYER, unmark, NULL);
  require(visit_weights(file, model->training->weights, mark_weight), "the layers to train have no names of their own");
  finish_marking(&job);
  return file;
}

static void mark_written(void *context) {
  Marking *job = context;
  *job = start_marking(job->file, job->model);
  const Entry *entry = job->model->entries.at;
  const Node *classification = entry_classification(entry);
  const Value *result = classification ? classification->inputs.at[0] : entry->graph->outputs.at[0];
  bool is_sole = classification || entry_output_count(entry) == 1;
  if (is_sole && !classification) job->prediction = entry->output_names.at[0];
  if (is_sole) end_in_channels(job, result->type.rank == 2);
  finish_marking(job);
}

Message *with_written_training(Message *file, const Model *model, Texts *changes) {
  if (!model->training) return file;
  Marking job = {.model = model, .file = message_copy(file->arena, file)};
  const char *problem = attempt_in(file->arena, mark_written, &job);
  if (!problem) return job.file;
  drop_training(file->arena, model->training, problem, changes);
  message_visit(file, CML_WEIGHT_PARAMS, unmark, NULL);
  return file;
}
