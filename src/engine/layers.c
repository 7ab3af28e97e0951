#include "engine/layers.h"

#include <math.h>

#include "engine/steps.h"
#include "ops/constant.h"
#include "ops/windows.h"

enum { BIAS = 2 };

static bool is_pool(const Node *node) { return node->op == OP_MAX_POOL || node->op == OP_AVERAGE_POOL; }

static bool is_window(const Node *node) {
  if (node->op == OP_MATMUL || spatial_rank(node) != 2) return false;
  return is_pool(node) || (conv_is_depthwise(node) && node->inputs.at[1]->is_constant);
}

static bool is_layer(const Node *node) {
  if (!node || !(node->op == OP_CONV || node->op == OP_MATMUL || (is_pool(node) && is_window(node)))) return false;
  return node_computes_on_codes(node) || input_type(node, 0)->dtype == DTYPE_FLOAT32;
}

// ---- Which layers sum integers

static bool is_byte_coding(const Type *type) {
  const Quantization *quantization = type->quantization;
  return quantization && !is_per_axis(quantization) && dtype_in(type->dtype, BYTE_INTEGERS) &&
         quantization->zero_points[0] >= dtype_lowest(type->dtype) &&
         quantization->zero_points[0] <= dtype_highest(type->dtype);
}

typedef struct {
  const Value *codes; // NULL if the layer's input is not made from any
  Coding coding;
  const Value *computed_zero_point; // a float, which stands for that of the coding
} InputCodes;

static InputCodes input_codes(const Node *layer) {
  const Value *x = layer->inputs.at[0];
  const Node *decoding = x->type.quantization ? NULL : live_producer(x);
  if (decoding && decoding->op == OP_DEQUANTIZE && node_is_static(decoding)) x = decoding->inputs.at[0];
  if (is_byte_coding(&x->type))
    return (InputCodes){x, {x->type.dtype, x->type.quantization->scales[0], x->type.quantization->zero_points[0]}};
  CodeSteps steps = x->type.quantization ? (CodeSteps){0} : code_steps_of(x);
  double zero_point = 0;
  bool is_computed = steps.zero_point && !constant_scalar(steps.zero_point, &zero_point);
  if (!steps.codes || (is_computed && is_window(layer))) return (InputCodes){0};
  return (InputCodes){
      steps.codes, {steps.codes->type.dtype, 1, (int32_t)zero_point}, is_computed ? steps.zero_point : NULL};
}

static bool can_sum_codes(const Node *layer, Weights weights) {
  enum { MAX_DEPTH = INT32_MAX / 2 / (UINT8_MAX * UINT8_MAX) }; // leaves half of the range to the bias
  const Value *bias = node_input(layer, BIAS);
  if (!input_codes(layer).codes || !layer->inputs.at[1]->is_constant || (bias && !bias->is_constant)) return false;
  const Quantization *quantization = weights.quantization;
  DType dtype = weights.stored->type.dtype;
  int axis = weight_channel_axis(layer);
  if (!quantization || !dtype_in(dtype, BYTE_INTEGERS) || (is_per_axis(quantization) && weights.quantized_axis != axis))
    return false;
  for (int i = 0; i < quantization->count; i++) {
    int32_t zero_point = quantization->zero_points[i];
    if (zero_point != quantization->zero_points[0] || zero_point > dtype_highest(dtype)) return false;
    if (zero_point < dtype_lowest(dtype) + is_window(layer)) return false; // the difference must fit in two bytes
  }
  int64_t depth = type_count(input_type(layer, 1)) / weights.axes[axis].size;
  Tensor x = tensor_view(input_type(layer, 0), NULL);
  bool is_one_matrix = layer->op == OP_CONV || (depth == x.dims[x.rank - 1] && !layer->attributes.transpose_a);
  return is_one_matrix && depth <= MAX_DEPTH;
}

bool runs_on_codes(const Node *node) {
  if (node->op == OP_CONV_TRANSPOSE || !layer_sums_codes(node) || !node_has_work(node)) return false;
  Weights weights = weights_of(node->inputs.at[1]);
  weights.quantization = input_type(node, 1)->quantization;
  weights.quantized_axis = weight_channel_axis(node);
  return is_byte_coding(output_type(node)) && can_sum_codes(node, weights);
}

// ---- Tails: layer, residual, activation, rounding, where nothing else needs the values between

typedef struct {
  const Node *layer, *activation;
  const Value *residual;
  const Type *codes; // of the result, if it is rounded
} Ending;

static bool has_slope_for_channels(const Node *prelu) {
  const Type *slopes = input_type(prelu, 1);
  const Type *result = output_type(prelu);
  if (!prelu->inputs.at[1]->is_constant || !same_shape(input_type(prelu, 0), result)) return false;
  return type_count(slopes) == 1 || (dim_is(slopes->dims[slopes->rank - 1], type_count(slopes)) &&
                                     dim_is(result->dims[result->rank - 1], type_count(slopes)));
}

static bool is_activation(const Node *node) {
  return node->op == OP_CLIP || node->op == OP_LEAKY_RELU || node->op == OP_HARD_SWISH ||
         (node->op == OP_PRELU && has_slope_for_channels(node));
}

// A clip of a quantised layer's codes, with no change of scale, is a clip of its sums.
static const Node *clipped_layer_on_codes(const Ending *ending, const Node *decoding) {
  const Node *layer = absorbable_producer(decoding->inputs.at[0]);
  bool fits = is_layer(layer) && ending->codes && ending->activation && ending->activation->op == OP_CLIP &&
              output_type(layer)->dtype == ending->codes->dtype &&
              quantization_equal(output_type(layer)->quantization, ending->codes->quantization);
  return fits ? layer : NULL;
}

static bool fits_kernel(const Ending *ending) {
  const Node *layer = ending->layer;
  Op activation = ending->activation ? ending->activation->op : OP_CLIP;
  if (is_pool(layer)) return activation == OP_CLIP && !ending->residual && !ending->codes;
  return !ending->codes || (!ending->residual && activation != OP_HARD_SWISH);
}

// The layer is NULL unless one step can do all from there to this node.
static Ending ending_at(const Node *node) {
  Ending ending = {0};
  if (is_layer(node)) return (Ending){node, .codes = output_type(node)->quantization ? output_type(node) : NULL};
  if (node->op == OP_QUANTIZE && is_byte_coding(output_type(node))) {
    ending.codes = output_type(node);
    node = absorbable_producer(node->inputs.at[0]);
  }
  if (!node || output_type(node)->dtype != DTYPE_FLOAT32) return ending;
  if (is_activation(node)) {
    ending.activation = node;
    node = absorbable_producer(node->inputs.at[0]);
  }
  if (node && node->op == OP_DEQUANTIZE) node = clipped_layer_on_codes(&ending, node);
  if (node && node->op == OP_ADD && same_shape(input_type(node, 0), input_type(node, 1))) {
    const Node *later = absorbable_producer(node->inputs.at[1]);
    int side = is_layer(later) && !is_pool(later);
    ending.residual = node->inputs.at[!side];
    node = absorbable_producer(node->inputs.at[side]);
  }
  ending.layer = is_layer(node) ? node : NULL;
  return ending.layer && fits_kernel(&ending) ? ending : (Ending){0};
}

static void set_activation(Plan *plan, Layer *layer, const Node *activation) {
  Tail *tail = &layer->tail;
  if (activation->op == OP_CLIP) {
    tail->low = activation->attributes.low;
    tail->high = activation->attributes.high;
  } else if (activation->op == OP_HARD_SWISH) {
    tail->has_hard_swish = true;
  } else {
    bool is_leaky = activation->op == OP_LEAKY_RELU;
    const float *given = is_leaky ? &activation->attributes.alpha : lasting_bytes(plan, activation->inputs.at[1]);
    bool is_single = is_leaky || type_count(input_type(activation, 1)) == 1;
    float *slopes = NEW_ARRAY(plan->arena, float, layer->channels);
    for (int64_t i = 0; i < layer->channels; i++) slopes[i] = given[is_single ? 0 : i];
    tail->slopes = slopes;
  }
}

// Everything after the sums is done in steps of the result, if that is codes.
static void set_code_scales(Plan *plan, Layer *layer, float input_scale, const Type *result) {
  Tail *tail = &layer->tail;
  const Value *given = node_input(layer->node, BIAS);
  const Quantization *weights = layer->weights.quantization;
  float step = result ? result->quantization->scales[0] : 1;
  float *factors = NEW_ARRAY(plan->arena, float, layer->channels);
  float *bias = NEW_ARRAY(plan->arena, float, layer->channels);
  for (int64_t i = 0; i < layer->channels; i++)
    factors[i] = input_scale * weights->scales[weights->count > 1 ? i : 0] / step;
  const void *numbers = given ? lasting_bytes(plan, given) : NULL;
  bool is_whole = given && given->type.dtype == DTYPE_INT32;
  for (int64_t i = 0; given && !is_whole && i < layer->channels; i++) bias[i] = ((const float *)numbers)[i] / step;
  int32_t *offsets = NEW_ARRAY(plan->arena, int32_t, layer->channels);
  for (int64_t i = 0; is_whole && i < layer->channels; i++) {
    int32_t whole = ((const int32_t *)numbers)[i];
    bool could_overflow = whole > INT32_MAX / 2 || whole < INT32_MIN / 2;
    if (could_overflow) {
      bias[i] = (float)whole * factors[i];
    } else {
      offsets[i] = whole;
    }
  }
  tail->offsets = offsets;
  tail->factors = factors;
  tail->bias = bias;
  if (!result) return;
  tail->rounds = true;
  tail->zero_point = result->quantization->zero_points[0];
  float lowest = (float)(dtype_lowest(result->dtype) - tail->zero_point);
  float highest = (float)(dtype_highest(result->dtype) - tail->zero_point);
  tail->low = fminf(fmaxf(tail->low / step, lowest), highest);
  tail->high = fminf(fmaxf(tail->high / step, lowest), highest);
}

static void set_code_input(Plan *plan, Layer *layer, InputCodes input) {
  bool is_signed = input.coding.dtype == DTYPE_INT8;
  const Kernels *kernels = plan->engine->kernels;
  bool flips =
      is_signed != kernels->multiplies_signed_inputs && (is_window(layer->node) || !kernels->multiplies_shorts);
  layer->x = slot_of(plan, input.codes);
  layer->computed_zero_point = slot_of(plan, input.computed_zero_point);
  layer->stored_zero_point = input.coding.zero_point;
  layer->zero_point = layer->stored_zero_point + (!flips ? 0 : is_signed ? 128 : -128);
  layer->flips = flips ? 0x80808080U : 0;
}

bool prepare_layer(Plan *plan, const Node *last) {
  if (is_wide_product(last)) return prepare_wide_product(plan, last);
  Ending ending = ending_at(last);
  const Node *node = ending.layer;
  if (!node) return false;
  Weights codes = is_pool(node) ? (Weights){0} : weight_codes_of(plan->arena, node->inputs.at[1]);
  bool is_on_codes = codes.quantization && can_sum_codes(node, codes);
  if (ending.codes && !is_on_codes) return false;
  plan->node = node;
  Layer *layer = NEW(plan->arena, Layer);
  *layer = (Layer){node, .y = slot_of(plan, last->outputs.at[0]), .residual = slot_of(plan, ending.residual)};
  layer->channels = layer->y->tensor.dims[layer->y->tensor.rank - 1];
  layer->tail = (Tail){.low = -INFINITY, .high = INFINITY};
  if (ending.activation) set_activation(plan, layer, ending.activation);
  if (is_on_codes) {
    layer->weights = codes;
    set_code_input(plan, layer, input_codes(node));
    set_code_scales(plan, layer, input_codes(node).coding.scale, ending.codes);
  } else {
    layer->x = slot_of(plan, node->inputs.at[0]);
    layer->bias = slot_of(plan, node_input(node, BIAS));
    if (!is_pool(node)) layer->weights = weights_of(node->inputs.at[1]);
  }
  if (is_window(node)) {
    add_window(plan, layer);
  } else if (!add_winograd(plan, layer) && !add_compressed(plan, layer)) {
    add_product(plan, layer);
  }
  return true;
}

// ---- For the steps

void bind_layer(Step *step, const Layer *layer, int64_t item_elements) {
  step_write(step, layer->y, each_item(item_elements * dtype_size(layer->y->tensor.dtype)));
  step_read(step, layer->residual, each_item(item_elements * (int64_t)sizeof(float)));
  step_read(step, layer->bias, ANYWHERE);
  if (is_pool(layer->node)) return;
  const Type *weight = input_type(layer->node, 1);
  int64_t terms = type_count(weight) / layer->channels;
  if (layer->node->op == OP_MATMUL) terms = layer->x->tensor.dims[layer->x->tensor.rank - 1];
  step->operations = 2 * (double)tensor_count(&layer->y->tensor) * (double)terms;
}

// What has no effect, such as the stride of a single window, is made 1.
WindowAxis window_axis(const Layer *layer, int index) {
  const Attributes *attributes = &layer->node->attributes;
  int64_t size = layer->x->tensor.dims[index + 1];
  int64_t count = layer->y->tensor.dims[index + 1];
  int64_t kernel = attributes->kernel[index];
  Margins margins = window_margins(attributes, attributes->padding, index, size);
  return (WindowAxis){size,
                      count,
                      kernel,
                      count > 1 ? attributes->strides[index] : 1,
                      kernel > 1 ? attributes->dilations[index] : 1,
                      margins.before,
                      margins.after};
}

Reach window_reach(const Slot *x, const WindowAxis *down, int64_t rows) {
  int64_t row_bytes = tensor_stride(&x->tensor, 1) * dtype_size(x->tensor.dtype);
  int64_t extent = (rows - 1) * down->stride + (down->kernel - 1) * down->dilation + 1;
  checked_multiply(checked_add(checked_multiply(down->count + rows, down->stride), extent + down->before), row_bytes);
  return (Reach){rows * down->stride * row_bytes, down->before * row_bytes, extent * row_bytes};
}
