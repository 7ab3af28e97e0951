// Core ML trains through flatten and softmax, but not through reshapes or softmaxND. So the loss looks behind the last
// reshapes, and the layers on matrices at the end of a network get two more axes, which the result then loses again.
#include "formats/coreml/network/marking.h"

int producer_before(const Marking *job, int end, Slice blob) {
  while (--end >= 0) {
    const Message *layer = layer_at(job, end);
    for (int i = 0; i < field_count(layer, LAYER(OUTPUT)); i++) {
      if (slice_equals(get_bytes_at(layer, LAYER(OUTPUT), i), blob)) return end;
    }
  }
  return -1;
}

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

void end_in_channels(Marking *job, bool gives_matrix) {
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
  const char *output = get_text(job->arena, layer_at(job, last), LAYER(OUTPUT));
  job->prediction = output;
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
