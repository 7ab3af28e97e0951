// A network: how its inputs become blobs, the walk over its layers, and its outputs.
#include "formats/coreml/network/reader.h"

int layer_kind(const Message *layer) { return chosen_field(layer, FIRST_LAYER_KIND, LAST_LAYER_KIND); }

int version_of_kind(int kind) {
  if (kind >= LAYER(ONE_HOT)) return NEWEST_LAYERS;
  if (kind > LAYER(CUSTOM)) return ANY_RANKS;
  return kind == LAYER(RESIZE_BILINEAR) ? QUANTIZED_WEIGHTS : 1;
}

int sibling_field(const Message *message, int field) {
  int last = message->type + coreml_schema[message->type].number;
  if (field > message->type && field <= last) return field;
  for (int own = message->type + 1; own <= last; own++) {
    if (text_equals(coreml_schema[own].name, coreml_schema[field].name)) return own;
  }
  return 0;
}

// ---- Layers

const LayerReader *layer_reader(int kind) {
  static const LayerReader *const tables[] = {coreml_window_layers, coreml_math_layers,  coreml_dense_layers,
                                              coreml_shape_layers,  coreml_index_layers, coreml_recurrent_layers};
  for (int i = 0; i < COUNT_OF(tables); i++) {
    for (const LayerReader *row = tables[i]; row->kind; row++) {
      if (row->kind == kind) return row;
    }
  }
  return NULL;
}

Value *find_blob(const Scope *scope, Slice name) { return map_get(&scope->blobs, name); }

Origin layer_origin(Arena *arena, const Message *layer) {
  const char *name = get_text(arena, layer, get_bytes(layer, LAYER(NAME)).size ? LAYER(NAME) : LAYER(OUTPUT));
  return (Origin){name, kind_name(layer_kind(layer)),
                  .native = arena_copy(arena, &(SourceLayer){layer}, sizeof(SourceLayer)), .family = coreml_schema};
}

static Value *without_single_step(const Scope *scope, Value *x) {
  bool is_single_step = scope->network->is_rank5 && x->type.rank == 5 && dim_is(x->type.dims[0], 1);
  return is_single_step ? squeeze(scope->builder, x, AXES(0)) : x;
}

static Value *read_layer(void *context) {
  Layer *layer = context;
  const LayerReader *row = layer->row;
  int count = layer->inputs.count;
  require(count >= row->fewest_inputs && (count <= row->most_inputs || row->most_inputs == VARIADIC),
          "it cannot have %d inputs", count);
  require(layer->output_count > 0, "it has no outputs");
  require(!layer->parameters->unknown.count, "it has a parameter that is not known");
  Values results = editable_members(layer->builder, row->read(layer));
  for (int i = 0; i < results.count; i++)
    results.at[i] = without_single_step(layer->scope, as_blob(layer->builder, results.at[i]));
  return build_tuple(layer->builder, results);
}

static const char *unknown_layer_problem(Arena *arena, const Message *layer) {
  const Message *custom = get_message(layer, LAYER(CUSTOM));
  if (!custom) return "its kind is not known";
  return format_text(arena, "its code, the class '%s', is part of the application, not of the file",
                     get_text(arena, custom, CML_CUSTOM_LAYER__CLASS_NAME));
}

static void read_plain_layer(Scope *scope, const Message *message) {
  Arena *arena = scope->builder->arena;
  int kind = layer_kind(message);
  Origin origin = layer_origin(arena, message);
  Layer layer = {arena,
                 scope->builder,
                 scope,
                 layer_reader(kind),
                 (SourceLayer *)origin.native,
                 kind ? get_message(message, kind) : NULL,
                 values_new(arena, field_count(message, LAYER(INPUT))),
                 field_count(message, LAYER(OUTPUT))};
  if (!layer.row) origin.problem = unknown_layer_problem(arena, message);
  origin.is_unknown = !layer.row;
  for (int i = 0; i < layer.inputs.count; i++) {
    Slice name = get_bytes_at(message, LAYER(INPUT), i);
    layer.inputs.at[i] = find_blob(scope, name);
    if (!layer.inputs.at[i])
      origin.problem = format_text(arena, "no layer before it computes its input '%s'", slice_to_text(arena, name));
  }
  Values outputs = read_or_give_up(scope->builder, origin, layer.inputs, layer.output_count, read_layer, &layer);
  for (int i = 0; i < layer.output_count; i++) {
    Slice name = get_bytes_at(message, LAYER(OUTPUT), i);
    if (!outputs.at[i]->name) outputs.at[i]->name = slice_to_text(arena, name);
    map_put(&scope->blobs, name, outputs.at[i]);
  }
}

void read_layers(Scope *scope, const Message *network, int first) {
  int layers = network ? sibling_field(network, CML_NEURAL_NETWORK__LAYERS) : 0;
  for (int i = first; i < field_count(network, layers); i++) {
    const Message *layer = get_message_at(network, layers, i);
    if (!chosen_field(layer, LAYER(BRANCH), LAYER(LOOP_CONTINUE))) {
      read_plain_layer(scope, layer);
    } else if (!read_control_layer(scope, network, i)) {
      return;
    }
  }
}

// ---- Inputs

bool is_network(const Message *body) {
  return body && (body->type == CML_NEURAL_NETWORK || body->type == CML_NEURAL_NETWORK_CLASSIFIER ||
                  body->type == CML_NEURAL_NETWORK_REGRESSOR);
}

bool has_hidden_axes(const Message *body) {
  return is_network(body) && !get_int(body, sibling_field(body, CML_NEURAL_NETWORK__ARRAY_INPUT_SHAPE_MAPPING));
}

static bool has_rank4_images(const Message *body) {
  return get_int(body, sibling_field(body, CML_NEURAL_NETWORK__IMAGE_INPUT_SHAPE_MAPPING));
}

// One layer of version 4 or later is enough to make every rank count.
static bool is_all_rank5(const Message *body) {
  int layers = sibling_field(body, CML_NEURAL_NETWORK__LAYERS);
  for (int i = 0; i < field_count(body, layers); i++) {
    if (layer_kind(get_message_at(body, layers, i)) > LAYER(CUSTOM)) return false;
  }
  return has_hidden_axes(body) && !has_rank4_images(body);
}

// The scale comes first, and each bias goes with its colour. A scale that is left out is 1.
static Value *scale_image(Builder *builder, Value *x, const Message *scaler, PictureKind picture) {
  static const int biases[][3] = {
      [PICTURE_GRAY] = {CML_NEURAL_NETWORK_IMAGE_SCALER__GRAY_BIAS},
      [PICTURE_RGB] = {CML_NEURAL_NETWORK_IMAGE_SCALER__RED_BIAS, CML_NEURAL_NETWORK_IMAGE_SCALER__GREEN_BIAS,
                       CML_NEURAL_NETWORK_IMAGE_SCALER__BLUE_BIAS},
      [PICTURE_BGR] = {CML_NEURAL_NETWORK_IMAGE_SCALER__BLUE_BIAS, CML_NEURAL_NETWORK_IMAGE_SCALER__GREEN_BIAS,
                       CML_NEURAL_NETWORK_IMAGE_SCALER__RED_BIAS}};
  double scale = get_real(scaler, CML_NEURAL_NETWORK_IMAGE_SCALER__CHANNEL_SCALE);
  if (scale != 0 && scale != 1) x = with_number(builder, OP_MUL, x, scale);
  Type shape = SHAPE_OF(picture == PICTURE_GRAY ? 1 : 3, 1, 1);
  float numbers[3];
  for (int i = 0; i < shape.dims[0].constant; i++) numbers[i] = (float)get_real(scaler, biases[picture][i]);
  Value *bias = constant_copy(builder->arena, &shape, numbers);
  return constant_is_all(builder->arena, bias, 0) ? x : binary(builder, OP_ADD, x, bias);
}

static Value *subtract_mean(Builder *builder, Value *x, const Message *mean) {
  const Field *numbers = message_field(mean, CML_NEURAL_NETWORK_MEAN_IMAGE__MEAN_IMAGE);
  require(type_is_static(&x->type) && type_count(&x->type) == (int64_t)numbers->count,
          "the mean image has %zu numbers, but the image is %s", numbers->count, type_text(builder->arena, &x->type));
  return binary(builder, OP_SUB, x, constant_view(builder->arena, &x->type, numbers->items));
}

// An entry without a name is for every image.
static Value *preprocess(const Stage *stage, const Message *body, int position) {
  Builder *builder = stage->builder;
  const Feature *input = &stage->inputs.at[position];
  PictureKind picture =
      declared_note(builder->arena,
                    get_message_at(stage->signature, signature_fields(stage->signature).input, position), true)
          .picture;
  int steps = sibling_field(body, CML_NEURAL_NETWORK__PREPROCESSING);
  Value *x = input->value;
  for (int i = 0; i < field_count(body, steps); i++) {
    const Message *step = get_message_at(body, steps, i);
    Slice name = get_bytes(step, CML_NEURAL_NETWORK_PREPROCESSING__FEATURE_NAME);
    if (name.size && !slice_is(name, input->name)) continue;
    const Message *mean = get_message(step, CML_NEURAL_NETWORK_PREPROCESSING__MEAN_IMAGE);
    x = mean ? subtract_mean(builder, x, mean)
             : scale_image(builder, x, get_message(step, CML_NEURAL_NETWORK_PREPROCESSING__SCALER), picture);
  }
  return x;
}

// A vector is the channels, after a batch and a sequence if the user has asked for them.
static Value *as_rank5(Builder *builder, const Feature *input, Value *x) {
  int declared = feature_type(builder->arena, input).rank;
  require((declared == 1 || declared == 3) && rank_of(x) <= 5,
          "the input '%s' is %s, which the rank-5 mapping does not take", input->name,
          type_text(builder->arena, &x->type));
  if (declared == 1 && rank_of(x) <= 3) x = unsqueeze(builder, x, AXES(-2, -1));
  return rank_of(x) < 4 ? raise_rank(builder, x, 4) : x;
}

static Value *input_blob(Scope *scope, const Message *body, int position) {
  Builder *builder = scope->builder;
  const Feature *input = &scope->network->stage->inputs.at[position];
  Value *x = input->value;
  builder->origin = arena_copy(builder->arena, &(Origin){input->name, "input"}, sizeof(Origin));
  if (x->type.dtype == DTYPE_UNKNOWN) return x;
  if (field_present(input->type, CML_FEATURE_TYPE__IMAGE_TYPE)) {
    x = preprocess(scope->network->stage, body, position);
    return scope->network->is_rank5 || has_rank4_images(body) ? x : raise_rank(builder, x, 5);
  }
  require(field_present(input->type, CML_FEATURE_TYPE__MULTI_ARRAY_TYPE),
          "the network's input '%s' is neither an array nor an image", input->name);
  if (dtype_in(x->type.dtype, FLOATS)) x = cast(builder, x, DTYPE_FLOAT32);
  if (!has_hidden_axes(body)) return x;
  require(scope->network->is_rank5, "its arrays have the rank-5 mapping, which its layers or images do not allow");
  return without_single_step(scope, as_rank5(builder, input, x));
}

// ---- Outputs

// Unless it declares fewer axes, an array has all five. NULL if no layer computes it.
static Value *output_blob(const Scope *scope, const Feature *output) {
  Value *blob = find_blob(scope, slice_of_text(output->name));
  int rank = feature_type(scope->builder->arena, output).rank;
  bool lacks_sequence = blob && scope->network->is_rank5 && blob->type.rank == 4;
  return lacks_sequence && (rank == UNRANKED || rank == 5) ? unsqueeze(scope->builder, blob, AXES(0)) : blob;
}

// The scores are the blob that is named for them, or else what the last layer gives.
static Value *find_scores(const Scope *scope, const Message *body) {
  const Message *signature = scope->network->stage->signature;
  Slice name = get_bytes(body, CML_NEURAL_NETWORK_CLASSIFIER__LABEL_PROBABILITY_LAYER_NAME);
  Slice output = get_bytes(signature, signature_fields(signature).scores_name);
  int count = field_count(body, CML_NEURAL_NETWORK_CLASSIFIER__LAYERS);
  if (!name.size && find_blob(scope, output)) name = output;
  if (!name.size && count)
    name = get_bytes(get_message_at(body, CML_NEURAL_NETWORK_CLASSIFIER__LAYERS, count - 1), LAYER(OUTPUT));
  Value *scores = find_blob(scope, name);
  require(scores, "no layer computes the scores '%s'", slice_to_text(scope->builder->arena, name));
  return scores;
}

static void classify_outputs(const Scope *scope, const Message *body) {
  Stage *stage = scope->network->stage;
  Builder *builder = scope->builder;
  Value *labels = read_label_list(builder->arena, body, CML_NEURAL_NETWORK_CLASSIFIER__STRING_CLASS_LABELS);
  Value *scores = find_scores(scope, body);
  if (scores->type.dtype == DTYPE_UNKNOWN) scores->type = SHAPE_OF(type_count(&labels->type));
  builder->origin =
      arena_copy(builder->arena, &(Origin){scores->name ? scores->name : "", "classifier"}, sizeof(Origin));
  give_classes(stage, cast(builder, scores, DTYPE_FLOAT32), labels);
}

static void count_layer(Message *layer, void *context) {
  const Stage *stage = context;
  count_operator(stage->model, stage->operator_index, kind_name(layer_kind(layer)));
}

void read_network(Stage *stage, const Message *body) {
  Builder *builder = stage->builder;
  Network network = {stage, is_all_rank5(body), {.arena = builder->arena}};
  Scope scope = {&network, builder, {.arena = builder->arena}};
  message_visit((Message *)body, CML_NEURAL_NETWORK_LAYER, count_layer, stage);
  survey_reads(&network, body);
  for (int i = 0; i < stage->inputs.count; i++)
    map_put(&scope.blobs, slice_of_text(stage->inputs.at[i].name), input_blob(&scope, body, i));
  read_layers(&scope, body, 0);
  for (int i = 0; i < stage->outputs.count; i++)
    stage->outputs.at[i].value = output_blob(&scope, &stage->outputs.at[i]);
  if (body->type == CML_NEURAL_NETWORK_CLASSIFIER) classify_outputs(&scope, body);
  read_training(&network, body);
}
