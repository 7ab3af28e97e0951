// An updatable network: its set-up as a record, and new weights in their places.
#include "formats/coreml/network/training.h"

#include "formats/coreml/network/reader.h"

const SettingField setting_fields[] = {{EPOCHS, CML_NETWORK_UPDATE_PARAMETERS__EPOCHS},
                                       {SEED, CML_NETWORK_UPDATE_PARAMETERS__SEED},
                                       {LEARNING_RATE, CML_SGD_OPTIMIZER__LEARNING_RATE},
                                       {BATCH_SIZE, CML_SGD_OPTIMIZER__MINI_BATCH_SIZE},
                                       {MOMENTUM, CML_SGD_OPTIMIZER__MOMENTUM},
                                       {BETA1, CML_ADAM_OPTIMIZER__BETA1},
                                       {BETA2, CML_ADAM_OPTIMIZER__BETA2},
                                       {EPSILON, CML_ADAM_OPTIMIZER__EPS},
                                       {0}};

// ---- Reading

typedef struct {
  Stage *stage;
  const Message *parameters;
  Training *training;
} Reading;

static double number_at(const Message *message, int field, int index) {
  if (index >= field_count(message, field)) return 0;
  return kind_is_real(coreml_schema[field].kind) ? get_real_at(message, field, index)
                                                 : (double)get_int_at(message, field, index);
}

// Both kinds of parameter start with the default, and both kinds of range with the least number.
static Setting read_setting(Arena *arena, const Message *parameter) {
  Setting setting = {number_at(parameter, parameter->type + 1, 0)};
  const Message *range = get_message(parameter, sibling_field(parameter, CML_INT64_PARAMETER__RANGE));
  const Message *set = parameter->type == CML_INT64_PARAMETER ? get_message(parameter, CML_INT64_PARAMETER__SET) : NULL;
  setting.is_range = range != NULL;
  for (int i = 1; range && i <= 2; i++) APPEND(arena, setting.allowed, number_at(range, range->type + i, 0));
  for (int i = 0; !range && i < field_count(set, CML_INT64_SET__VALUES); i++)
    APPEND(arena, setting.allowed, number_at(set, CML_INT64_SET__VALUES, i));
  return setting;
}

static void read_optimizer(Arena *arena, const Message *parameters, Training *training) {
  const Message *choice = get_message(parameters, CML_NETWORK_UPDATE_PARAMETERS__OPTIMIZER);
  const Message *adam = get_message(choice, CML_OPTIMIZER__ADAM_OPTIMIZER);
  const Message *optimizer = adam ? adam : get_message(choice, CML_OPTIMIZER__SGD_OPTIMIZER);
  require(optimizer, "it has no optimizer");
  *training = default_training(adam ? OPTIMIZER_ADAM : OPTIMIZER_SGD);
  for (const SettingField *row = setting_fields; row->field; row++) {
    const Message *owner = row->kind == EPOCHS || row->kind == SEED ? parameters : optimizer;
    int field = sibling_field(owner, row->field);
    const Message *parameter = field ? get_message(owner, field) : NULL;
    require(parameter || !field || row->kind == SEED || row->kind == MOMENTUM, "it lacks '%s'",
            coreml_schema[field].name);
    if (parameter) training->settings[row->kind] = read_setting(arena, parameter);
  }
  const Message *shuffle = get_message(parameters, CML_NETWORK_UPDATE_PARAMETERS__SHUFFLE);
  if (shuffle) training->shuffles = get_int(shuffle, CML_BOOL_PARAMETER__DEFAULT_VALUE);
}

// A pipeline takes its own inputs, whatever its last stage does.
static void read_inputs(const Stage *stage, const char *target_name, Training *training) {
  Arena *arena = stage->builder->arena;
  const Message *description = get_message(stage->model->native, CML_MODEL__DESCRIPTION);
  Features own = list_features(arena, description, CML_MODEL_DESCRIPTION__INPUT);
  Features listed = list_features(arena, description, CML_MODEL_DESCRIPTION__TRAINING_INPUT);
  ValueList inputs = {0};
  for (const Feature *input = own.at; input < own.at + own.count; input++) {
    Type type = feature_type(arena, input);
    APPEND(arena, inputs, value_new(arena, &type, input->name));
  }
  // A classifier may list its label in place of the loss's target.
  Slice label_name = get_bytes(description, CML_MODEL_DESCRIPTION__PREDICTED_FEATURE_NAME);
  const Feature *target = NULL;
  for (const Feature *input = listed.at; input < listed.at + listed.count; input++) {
    if (text_equals(input->name, target_name) || (!target && slice_is(label_name, input->name))) target = input;
  }
  require(target, "its training inputs lack the target '%s'", target_name);
  Type type = feature_type(arena, target);
  if (type.rank == 0) type_append(&type, dim_of(1));
  APPEND(arena, inputs, value_new(arena, &type, target->name));
  training->inputs = listed_values(inputs);
}

static void read_set_up(void *context) {
  const Reading *reading = context;
  Arena *arena = reading->stage->builder->arena;
  Training *training = reading->training;
  read_optimizer(arena, reading->parameters, training);
  int count = field_count(reading->parameters, CML_NETWORK_UPDATE_PARAMETERS__LOSS_LAYERS);
  require(count == 1, "it has %d loss layers, not one", count);
  const Message *layer = get_message(reading->parameters, CML_NETWORK_UPDATE_PARAMETERS__LOSS_LAYERS);
  const Message *entropy = get_message(layer, CML_LOSS_LAYER__CATEGORICAL_CROSS_ENTROPY_LOSS_LAYER);
  const Message *loss = entropy ? entropy : get_message(layer, CML_LOSS_LAYER__MEAN_SQUARED_ERROR_LOSS_LAYER);
  require(loss, "its loss is of no known kind");
  training->loss = entropy ? LOSS_CROSS_ENTROPY : LOSS_SQUARED_ERROR;
  training->predicts_probabilities = entropy != NULL;
  training->prediction = get_text(arena, loss, loss->type + 1);
  read_inputs(reading->stage, get_text(arena, loss, loss->type + 2), training);
}

void read_training(const Network *network, const Message *body) {
  Stage *stage = network->stage;
  Arena *arena = stage->builder->arena;
  if (!get_int(stage->model->native, CML_MODEL__IS_UPDATABLE) || !get_int(stage->message, CML_MODEL__IS_UPDATABLE))
    return;
  Training *training = NEW(arena, Training);
  Reading reading = {stage, get_message(body, sibling_field(body, CML_NEURAL_NETWORK__UPDATE_PARAMS)), training};
  const char *problem = attempt_in(arena, read_set_up, &reading);
  training->weights = listed_values(network->updatable);
  for (int i = 0; i < training->weights.count; i++) {
    if (!dtype_in(training->weights.at[i]->type.dtype, FLOATS)) problem = "an updatable weight is quantised";
  }
  training->problem = problem || training->weights.count ? problem : "no layer and weight is marked as updatable";
  stage->model->training = training;
}

// ---- Weights by name

typedef struct {
  Map weights;
  WeightVisitor *visit;
  int count;
} Search;

static void search_layer(Message *layer, void *context) {
  Search *search = context;
  Message *parameters = layer_kind(layer) ? get_message(layer, layer_kind(layer)) : NULL;
  for (int i = 1; parameters && i <= coreml_schema[parameters->type].number; i++) {
    int field = parameters->type + i;
    if (coreml_schema[field].target != CML_WEIGHT_PARAMS || !field_present(parameters, field)) continue;
    const char *name = weight_name(layer->arena, layer_origin(layer->arena, layer).name, field);
    const Value *weight = map_get(&search->weights, slice_of_text(name));
    search->count += weight != NULL;
    if (weight) search->visit(get_message(parameters, field), weight);
  }
}

bool visit_weights(Message *file, Values weights, WeightVisitor *visit) {
  Search search = {{.arena = file->arena}, visit};
  for (int i = 0; i < weights.count; i++) {
    if (weights.at[i]->name) map_put(&search.weights, slice_of_text(weights.at[i]->name), weights.at[i]);
  }
  message_visit(file, CML_NEURAL_NETWORK_LAYER, search_layer, &search);
  return search.count == weights.count;
}

static void store_numbers(Message *place, const Value *weight) {
  int field = weight->type.dtype == DTYPE_FLOAT16 ? CML_WEIGHT_PARAMS__FLOAT16_VALUE : CML_WEIGHT_PARAMS__FLOAT_VALUE;
  clear_field(place, field);
  put_payload(place, field, constant_payload(weight));
}

const void *network_with_weights(Arena *arena, const Model *model, Values old, Values replacements) {
  Message *file = message_copy(arena, model->native);
  return visit_weights(file, replacements, store_numbers) ? file : NULL;
}
