// Making a network updatable, as far as Core ML's rules allow.
#include "formats/coreml/network/training.h"

typedef struct {
  Arena *arena;
  const Model *model;
  Message *file, *network;
  int layers;             // the network's field for them
  const char *prediction; // a blob
} Marking;

static int layer_count(const Marking *job) { return field_count(job->network, job->layers); }
static Message *layer_at(const Marking *job, int position) {
  return get_message_at(job->network, job->layers, position);
}

// The last layer before `end` that computes the blob; -1 if none does.
static int producer_before(const Marking *job, int end, Slice blob) {
  while (--end >= 0) {
    const Message *layer = layer_at(job, end);
    for (int i = 0; i < field_count(layer, LAYER(OUTPUT)); i++) {
      if (slice_equals(get_bytes_at(layer, LAYER(OUTPUT), i), blob)) return end;
    }
  }
  return -1;
}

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

static void mark_layers(const Marking *job) {
  Arena *arena = job->arena;
  int last = producer_before(job, layer_count(job), slice_of_text(job->prediction));
  bool is_entropy = job->model->training->loss == LOSS_CROSS_ENTROPY;
  require(last >= 0, "no layer computes '%s'", job->prediction);
  require(!is_entropy || layer_kind(layer_at(job, last)) == LAYER(SOFTMAX),
          "Core ML's cross-entropy needs a softmax layer");
  Map obstacles = {.arena = arena}; // from each blob after an updatable layer to the first layer that stops a gradient
  bool has_updatable = false;
  for (int i = 0; i <= last; i++) {
    Message *layer = layer_at(job, i);
    const char *name = get_text(arena, layer, LAYER(NAME));
    int kind = layer_kind(layer);
    bool is_updatable = false;
    message_visit(layer, CML_WEIGHT_PARAMS, find_marked, &is_updatable);
    require(!is_updatable || kind == LAYER(CONVOLUTION) || kind == LAYER(INNER_PRODUCT),
            "Core ML trains only convolution and innerProduct layers, and '%s' is %s", name, coreml_schema[kind].name);
    if (is_updatable) put_int(layer, LAYER(IS_UPDATABLE), true);
    if (is_updatable) message_visit(layer, CML_WEIGHT_PARAMS, mark_whole, (void *)name);
    has_updatable |= is_updatable;
    const char *obstacle = is_updatable ? "" : NULL;
    for (int j = 0; j < field_count(layer, LAYER(INPUT)); j++) {
      const char *earlier = map_get(&obstacles, get_bytes_at(layer, LAYER(INPUT), j));
      if (earlier && (!obstacle || *earlier)) obstacle = earlier;
    }
    if (obstacle && !*obstacle && !lets_gradient_through(layer) && !(is_entropy && i == last))
      obstacle = format_text(arena, "'%s' (%s)", name, kind ? coreml_schema[kind].name : "unknown");
    for (int j = 0; obstacle && j < field_count(layer, LAYER(OUTPUT)); j++)
      map_put(&obstacles, get_bytes_at(layer, LAYER(OUTPUT), j), obstacle);
  }
  const char *obstacle = map_get(&obstacles, slice_of_text(job->prediction));
  require(has_updatable && obstacle, "no layer before the loss has a weight to train");
  require(!*obstacle, "Core ML allows no layer such as %s between an updatable one and the loss", obstacle);
}

// ---- The parameters

static void put_setting(Message *owner, int field, const Setting *setting) {
  Message *parameter = put_new_message(owner, field);
  bool is_whole = parameter->type == CML_INT64_PARAMETER;
  bool is_range = setting->is_range || !is_whole;
  Numbers allowed = setting->allowed;
  if (!allowed.count) { // whatever makes sense
    allowed.at = arena_copy(owner->arena, (double[]){0, is_whole ? INT32_MAX : 1}, 2 * sizeof(double));
    if (is_whole && field != CML_NETWORK_UPDATE_PARAMETERS__SEED) allowed.at[0] = 1;
    if (setting->value < allowed.at[0]) allowed.at[0] = setting->value;
    if (setting->value > allowed.at[1]) allowed.at[1] = setting->value;
    allowed.count = 2;
    is_range = true;
  }
  Message *limits = put_new_message(parameter, is_range ? sibling_field(parameter, CML_INT64_PARAMETER__RANGE)
                                                        : CML_INT64_PARAMETER__SET);
  for (int i = -1; i < allowed.count; i++) {
    Message *place = i < 0 ? parameter : limits;
    int number_field = place->type + 1 + (is_range && i > 0);
    double number = i < 0 ? setting->value : allowed.at[i];
    if (!is_whole) put_real(place, number_field, number);
    if (is_whole)
      put_int(place, number_field, number >= 0x1p63 ? INT64_MAX : number > -0x1p63 ? (int64_t)number : INT64_MIN);
  }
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

// ---- Matrices as channels

static Message *new_unit_axes_layer(const Marking *job, int kind, Slice input, const char *output) {
  Message *layer = message_new(job->arena, coreml_schema, CML_NEURAL_NETWORK_LAYER);
  put_text(layer, LAYER(NAME), format_text(job->arena, "%s_%s", output, coreml_schema[kind].name));
  put_bytes(layer, LAYER(INPUT), input);
  put_text(layer, LAYER(OUTPUT), output);
  Message *parameters = put_new_message(layer, kind);
  for (int axis = 2; axis < 4; axis++) put_int(parameters, parameters->type + 1, axis);
  return layer;
}

static void insert_layer(const Marking *job, int position, Message *layer) {
  Message *old = message_alias(job->arena, job->network);
  clear_field(job->network, job->layers);
  for (int i = 0; i <= field_count(old, job->layers); i++) {
    if (i == position) put_message(job->network, job->layers, layer);
    if (i < field_count(old, job->layers)) put_message(job->network, job->layers, get_message_at(old, job->layers, i));
  }
}

static void change_kind(Message *layer, int kind) {
  clear_field(layer, layer_kind(layer));
  put_new_message(layer, kind);
}

static const char *rename_blob(Message *layer, int field) {
  const char *name = format_text(layer->arena, "%s__channels", get_text(layer->arena, layer, field));
  clear_field(layer, field);
  put_text(layer, field, name);
  return name;
}

static int input_layer(const Marking *job, int position) {
  return producer_before(job, position, get_bytes(layer_at(job, position), LAYER(INPUT)));
}

// NULL unless there is a layer at the position, and it is of this kind.
static const Message *parameters_at(const Marking *job, int position, int kind) {
  return position < 0 ? NULL : get_message(layer_at(job, position), kind);
}

static bool works_on_rows(const Marking *job, int position) {
  const Message *activation = parameters_at(job, position, LAYER(ACTIVATION));
  bool has_channels = field_present(activation, CML_ACTIVATION_PARAMS__PRELU);
  return parameters_at(job, position, LAYER(INNER_PRODUCT)) || (activation && !has_channels);
}

// Whether the layer makes a row of each image that a convolution has led to.
static bool flattens_images(const Marking *job, int position) {
  const Message *reshaping = parameters_at(job, position, LAYER(RESHAPE_STATIC));
  if (field_count(reshaping, CML_RESHAPE_STATIC_LAYER__TARGET_SHAPE) != 2) return false;
  int64_t rows = get_int(reshaping, CML_RESHAPE_STATIC_LAYER__TARGET_SHAPE);
  position = input_layer(job, position);
  while (parameters_at(job, position, LAYER(ACTIVATION))) position = input_layer(job, position);
  return rows <= 1 &&
         (parameters_at(job, position, LAYER(POOLING)) || parameters_at(job, position, LAYER(CONVOLUTION)));
}

// Whether the layer only gives the rows of an innerProduct the axes that a softmax needs.
static bool makes_channels(const Marking *job, int position) {
  const int sizes = CML_RESHAPE_STATIC_LAYER__TARGET_SHAPE;
  const Message *reshaping = parameters_at(job, position, LAYER(RESHAPE_STATIC));
  if (field_count(reshaping, sizes) != 4) return false;
  const Message *product = parameters_at(job, input_layer(job, position), LAYER(INNER_PRODUCT));
  return product && get_int_at(reshaping, sizes, 1) == get_int(product, CML_INNER_PRODUCT_LAYER__OUTPUT_CHANNELS) &&
         get_int_at(reshaping, sizes, 2) == 1 && get_int_at(reshaping, sizes, 3) == 1;
}

// The layer and the one that feeds it exchange what they do.
static void swap_with_input(const Marking *job, int position) {
  Message *layers[] = {layer_at(job, position), layer_at(job, input_layer(job, position))};
  int kinds[] = {layer_kind(layers[0]), layer_kind(layers[1])};
  Message *parameters[] = {get_message(layers[0], kinds[0]), get_message(layers[1], kinds[1])};
  for (int i = 0; i < 2; i++) {
    clear_field(layers[i], kinds[i]);
    put_message(layers[i], kinds[!i], parameters[!i]);
  }
}

// Core ML trains through flatten and softmax, but not through reshapes or softmaxND. So the loss looks behind the last
// reshapes, and the layers on matrices at the end of a network get two more axes, which the result then loses again.
static void end_in_channels(Marking *job, bool gives_matrix) {
  int last = producer_before(job, layer_count(job), slice_of_text(job->prediction));
  bool is_reshaped = false;
  for (; parameters_at(job, last, LAYER(RESHAPE_STATIC)); last = input_layer(job, last)) is_reshaped = true;
  if (last < 0) return;
  bool has_softmax = gives_matrix && !is_reshaped && layer_kind(layer_at(job, last)) == LAYER(SOFTMAX_ND) &&
                     get_int(parameters_at(job, last, LAYER(SOFTMAX_ND)), CML_SOFTMAX_ND_LAYER__AXIS) == 1;
  if (has_softmax) change_kind(layer_at(job, last), LAYER(SOFTMAX));
  if (parameters_at(job, last, LAYER(SOFTMAX)) && makes_channels(job, input_layer(job, last))) {
    swap_with_input(job, last);
    last = input_layer(job, last);
    has_softmax = is_reshaped = true;
  }
  const char *output = job->prediction = get_text(job->arena, layer_at(job, last), LAYER(OUTPUT));
  int first = last;
  while (works_on_rows(job, input_layer(job, first))) first = input_layer(job, first);
  bool flattens = flattens_images(job, input_layer(job, first));
  if (!has_softmax && !(flattens && works_on_rows(job, last))) return;
  if (!is_reshaped) {
    job->prediction = rename_blob(layer_at(job, last), LAYER(OUTPUT));
    insert_layer(job, last + 1, new_unit_axes_layer(job, LAYER(SQUEEZE), slice_of_text(job->prediction), output));
  }
  if (flattens) {
    change_kind(layer_at(job, input_layer(job, first)), LAYER(FLATTEN));
    return;
  }
  Slice matrix = get_bytes(layer_at(job, first), LAYER(INPUT));
  const char *channels = rename_blob(layer_at(job, first), LAYER(INPUT));
  insert_layer(job, first, new_unit_axes_layer(job, LAYER(EXPAND_DIMS), matrix, channels));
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
