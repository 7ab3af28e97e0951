// A training set-up as an algorithm, and new weights in their initialisers.
#include "formats/onnx/training.h"
#include "formats/onnx/writer.h"
#include "ops/gradient.h"

// ---- In the source's own file

static SourceFile *copy_of_source(Arena *arena, const Model *model) {
  SourceFile *source = arena_copy(arena, model->native, sizeof *source);
  source->message = message_copy(arena, source->message);
  return source;
}

const void *onnx_with_weights(Arena *arena, const Model *model, Values old, Values replacements) {
  const SourceFile *source = copy_of_source(arena, model);
  const Message *file = source->message;
  Map indexes = {.arena = arena};
  for (int i = 0; i < old.count; i++) {
    Slice name = slice_of_text(old.at[i]->name ? old.at[i]->name : "");
    Message *tensor = find_initializer(&indexes, get_message(file, ONNX_MODEL__GRAPH), name);
    for (int j = 0; !tensor && j < field_count(file, ONNX_MODEL__TRAINING_INFO); j++)
      tensor = find_initializer(
          &indexes, get_message(get_message_at(file, ONNX_MODEL__TRAINING_INFO, j), ONNX_TRAINING_INFO__ALGORITHM),
          name);
    if (!tensor) return NULL;
    for (int field = ONNX_TENSOR + 1; field <= ONNX_TENSOR + onnx_schema[ONNX_TENSOR].number; field++) {
      bool is_note =
          field == ONNX_TENSOR__NAME || field == ONNX_TENSOR__DOC_STRING || field == ONNX_TENSOR__METADATA_PROPS;
      if (!is_note) clear_field(tensor, field);
    }
    put_tensor_shape(tensor, replacements.at[i]);
    put_tensor_data(tensor, replacements.at[i]);
  }
  return source;
}

// Without its old information, the model goes through the writer, which adds the new.
const void *onnx_with_training(Arena *arena, const Model *model) {
  const SourceFile *source = copy_of_source(arena, model);
  clear_field((Message *)source->message, ONNX_MODEL__TRAINING_INFO);
  return source;
}

// ---- The algorithm

typedef struct {
  Writer *writer;
  const Training *training;
  Message *info, *graph;
  Message *node; // the latest
} Algorithm;

static const char *add_output(Algorithm *algorithm, const char *wish) {
  const char *name = fresh_name(algorithm->writer, format_text(algorithm->writer->arena, OWN_NAME("%s"), wish));
  put_text(algorithm->node, ONNX_NODE__OUTPUT, name);
  return name;
}

static void start_node(Algorithm *algorithm, const char *domain, const char *op_type) {
  algorithm->node = put_new_message(algorithm->graph, ONNX_GRAPH__NODE);
  put_text(algorithm->node, ONNX_NODE__OP_TYPE, op_type);
  if (domain) put_text(algorithm->node, ONNX_NODE__DOMAIN, domain);
}

// The second input may be NULL.
static const char *add_node(Algorithm *algorithm, const char *op_type, const char *first, const char *second) {
  start_node(algorithm, NULL, op_type);
  put_text(algorithm->node, ONNX_NODE__INPUT, first);
  if (second) put_text(algorithm->node, ONNX_NODE__INPUT, second);
  return add_output(algorithm, op_type);
}

static const char *add_constant(const Algorithm *algorithm, const char *wish, const Value *constant) {
  const char *name = fresh_name(algorithm->writer, format_text(algorithm->writer->arena, OWN_NAME("%s"), wish));
  put_initializer(algorithm->graph, name, constant);
  return name;
}

static void bind_update(const Algorithm *algorithm, const char *initializer, const char *next, const Type *type) {
  put_value_info(algorithm->graph, ONNX_GRAPH__OUTPUT, next, type);
  put_string_entry(algorithm->info, ONNX_TRAINING_INFO__UPDATE_BINDING, initializer, slice_of_text(next));
}

// The first node takes the prediction, which is how the reader finds it.
static const char *add_loss(Algorithm *algorithm, const char *target) {
  Builder *builder = algorithm->writer->builder;
  const char *prediction = add_node(algorithm, "Cast", algorithm->training->prediction, NULL);
  put_int_attribute(algorithm->node, "to", dtype_to_onnx(DTYPE_FLOAT32));
  const char *any = add_constant(algorithm, "any", INTEGERS_OF(builder, -1));
  target = add_node(algorithm, "Reshape", target, any);
  if (algorithm->training->loss == LOSS_SQUARED_ERROR) {
    const char *error = add_node(algorithm, "Sub", add_node(algorithm, "Reshape", prediction, any), target);
    const char *loss = add_node(algorithm, "ReduceMean", add_node(algorithm, "Mul", error, error), NULL);
    put_int_attribute(algorithm->node, "keepdims", 0);
    return loss;
  }
  const char *shape = add_node(algorithm, "Concat", add_node(algorithm, "Shape", target, NULL), any);
  put_int_attribute(algorithm->node, "axis", 0);
  const char *scores = add_node(algorithm, "Reshape", prediction, shape);
  if (algorithm->training->predicts_probabilities) {
    const char *least = add_constant(algorithm, "least", scalar(builder, DTYPE_FLOAT32, 1e-30));
    scores = add_node(algorithm, "Log", add_node(algorithm, "Max", scores, least), NULL);
  }
  return add_node(algorithm, "SoftmaxCrossEntropyLoss", scores, target);
}

static Texts add_gradient(Algorithm *algorithm, const char *loss, Texts data) {
  const Writer *writer = algorithm->writer;
  start_node(algorithm, TRAINING_DOMAIN, "Gradient");
  put_text_attribute(algorithm->node, "y", loss);
  for (int side = 0; side < 2; side++) {
    Texts names = side ? data : writer->trainable_names;
    Message *attribute = new_attribute(algorithm->node, side ? "zs" : "xs", ONNX_ATTRIBUTE_TYPE(STRINGS));
    for (int i = 0; i < names.count; i++) {
      put_text(attribute, ONNX_ATTRIBUTE__STRINGS, names.at[i]);
      put_text(algorithm->node, ONNX_NODE__INPUT, names.at[i]);
    }
  }
  Texts gradients = {0};
  for (int i = 0; i < writer->trainable.count; i++) APPEND(writer->arena, gradients, add_output(algorithm, "gradient"));
  return gradients;
}

static void add_optimizer(Algorithm *algorithm, Texts gradients) {
  const Writer *writer = algorithm->writer;
  const Setting *settings = algorithm->training->settings;
  bool is_adam = algorithm->training->optimizer == OPTIMIZER_ADAM;
  Value *one = scalar(writer->builder, DTYPE_INT64, 1);
  const char *step = add_constant(algorithm, "step", one);
  bind_update(algorithm, step, add_node(algorithm, "Add", step, add_constant(algorithm, "one", one)), &one->type);
  start_node(algorithm, TRAINING_DOMAIN, is_adam ? "Adam" : "Momentum");
  put_float_attribute(algorithm->node, "norm_coefficient", 0);
  put_float_attribute(algorithm->node, "alpha", settings[is_adam ? BETA1 : MOMENTUM].value);
  put_float_attribute(algorithm->node, "beta", is_adam ? settings[BETA2].value : 1);
  if (is_adam) put_float_attribute(algorithm->node, "epsilon", settings[EPSILON].value);
  if (!is_adam) put_text_attribute(algorithm->node, "mode", "standard");
  Value *rate = scalar(writer->builder, DTYPE_FLOAT32, settings[LEARNING_RATE].value);
  put_text(algorithm->node, ONNX_NODE__INPUT, add_constant(algorithm, "rate", rate));
  put_text(algorithm->node, ONNX_NODE__INPUT, step);
  enum { WEIGHTS, GRADIENTS, MEANS, MEAN_SQUARES };
  for (int role = WEIGHTS; role <= (is_adam ? MEAN_SQUARES : MEANS); role++) {
    for (int i = 0; i < gradients.count; i++) {
      Value *weight = writer->trainable.at[i];
      const char *name = role == WEIGHTS ? writer->trainable_names.at[i] : gradients.at[i];
      if (role > GRADIENTS) name = add_constant(algorithm, "sum", zeros_like(writer->builder, weight));
      put_text(algorithm->node, ONNX_NODE__INPUT, name);
      if (role != GRADIENTS) bind_update(algorithm, name, add_output(algorithm, "next"), &weight->type);
    }
  }
}

static void add_numbers(const Algorithm *algorithm, const char *name, Numbers numbers) {
  Type type = {DTYPE_FLOAT64, .rank = 1, .dims = {dim_of(numbers.count)}};
  add_constant(algorithm, name, constant_copy(algorithm->writer->arena, &type, numbers.at));
}

static void add_settings(const Algorithm *algorithm) {
  Arena *arena = algorithm->writer->arena;
  const Training *training = algorithm->training;
  double choices[CHOICE_COUNT] = {training->loss, training->optimizer, training->shuffles,
                                  training->predicts_probabilities};
  add_numbers(algorithm, "choices", (Numbers){choices, CHOICE_COUNT});
  for (SettingKind kind = 0; kind < SETTING_COUNT; kind++) {
    const Setting *setting = &training->settings[kind];
    Numbers numbers = {0};
    APPEND(arena, numbers, setting->value);
    APPEND(arena, numbers, setting->is_range);
    for (int i = 0; i < setting->allowed.count; i++) APPEND(arena, numbers, setting->allowed.at[i]);
    add_numbers(algorithm, setting_names[kind], numbers);
  }
}

// NULL if there is none.
static const char *obstacle_to_training(const Writer *writer, const Training *training) {
  enum { FIRST_OPSET_WITH_LOSSES = 12 };
  if (writer->opset < FIRST_OPSET_WITH_LOSSES) return "it needs opset 12";
  if (!writer->trainable.count) return "no weight to train is left as an initialiser";
  if (!map_get(&writer->value_names, slice_of_text(training->prediction))) return "its prediction is not an output";
  if (training->loss == LOSS_CROSS_ENTROPY && training_target(training)->type.rank > 1)
    return "it has several classes for a sample";
  return NULL;
}

void write_training_info(Writer *writer, const Model *model, Texts *changes) {
  const Training *training = model->training;
  const char *obstacle = training ? obstacle_to_training(writer, training) : NULL;
  if (obstacle) drop_training(writer->arena, training, obstacle, changes);
  if (!training || obstacle) return;
  import_domain(writer, slice_of_text(TRAINING_DOMAIN), 1);
  Message *info = put_new_message(writer->file, ONNX_MODEL__TRAINING_INFO);
  Algorithm algorithm = {writer, training, info, put_new_message(info, ONNX_TRAINING_INFO__ALGORITHM)};
  put_text(algorithm.graph, ONNX_GRAPH__NAME, OWN_ALGORITHM);
  add_settings(&algorithm);

  Texts data = {0};
  for (int i = 0; i < field_count(writer->main_graph, ONNX_GRAPH__INPUT); i++)
    APPEND(writer->arena, data,
           get_text(writer->arena, get_message_at(writer->main_graph, ONNX_GRAPH__INPUT, i), ONNX_VALUE_INFO__NAME));
  const char *target = fresh_name(writer, training_target(training)->name);
  APPEND(writer->arena, data, target);
  Type type = training_target(training)->type;
  type.dtype = training->loss == LOSS_CROSS_ENTROPY ? DTYPE_INT64 : DTYPE_FLOAT32;
  put_value_info(algorithm.graph, ONNX_GRAPH__INPUT, target, &type);
  const char *loss = add_loss(&algorithm, target);
  put_value_info(algorithm.graph, ONNX_GRAPH__OUTPUT, loss, &(Type){DTYPE_FLOAT32});
  add_optimizer(&algorithm, add_gradient(&algorithm, loss, data));
}
