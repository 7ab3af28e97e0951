// Puts the planned roundings into a graph, and rounds the constants of the nodes between them.
#include <math.h>

#include "ops/target.h"
#include "ops/windows.h"
#include "quantize/roundings.h"

enum { BIAS = 2, LARGEST_BIAS_CODE = 1 << 30 }; // the rest of an int32 is for the sums

typedef struct {
  const Graph *graph;
  Scheme *scheme;
  const Observation *observations;
  Roundings roundings;
} Insertion;

static Value *rounded_constant(Builder *builder, Value *constant, DType dtype) {
  Arena *arena = builder->arena;
  return round_through(builder, constant, dtype, quantization_for(arena, range_of_constant(arena, constant), dtype));
}

// NULL unless the reals are codes with one scale, or are a weight's.
static const Quantization *quantization_behind(const Value *reals) {
  const Node *source = producer_of(reals, OP_DEQUANTIZE);
  return source ? input_type(source, 0)->quantization : NULL;
}

// ---- Layers

int summed_axis(const Node *layer) {
  if (!is_weighted_layer(layer) || layer->op == OP_CONV_TRANSPOSE) return -1;
  int rank = input_type(layer, 0)->rank;
  if (layer->op == OP_CONV) return channel_axis(&layer->attributes, rank);
  return input_type(layer, 1)->rank == 2 && !layer->attributes.transpose_a ? rank - 1 : -1;
}

// The scales of a weight below which the bias would not fit in its int32.
static const float *least_scales(Arena *arena, const Value *bias, float input_scale, int64_t count) {
  float *scales = NEW_ARRAY(arena, float, count);
  Tensor numbers = constant_tensor(arena, bias);
  for (int64_t i = 0; i < tensor_count(&numbers); i++) {
    float *scale = &scales[i % count];
    *scale = fmaxf(*scale, (float)(fabs(tensor_real(&numbers, i)) / input_scale / LARGEST_BIAS_CODE));
  }
  return scales;
}

static Value *rounded_weight(Builder *builder, Scheme *scheme, const Node *layer, const Value *x, const Weight *weight,
                             const Value *bias) {
  Arena *arena = builder->arena;
  if (scheme->activations == DTYPE_UINT8)
    return dequantize(builder, weight_codes(arena, scheme, weight, DTYPE_UINT8,
                                            quantization_for(arena, weight_range(weight), DTYPE_UINT8)));
  int axis = scale_axis(scheme, layer);
  const Quantization *input = scheme->activations == DTYPE_INT8 ? quantization_behind(x) : NULL;
  int64_t count = axis == PER_TENSOR ? 1 : weight->reals.dims[axis];
  const float *least = bias && input ? least_scales(weight->scratch, bias, input->scales[0], count) : NULL;
  return dequantize(builder, weight_codes(arena, scheme, weight, DTYPE_INT8,
                                          symmetric_quantization(arena, weight, DTYPE_INT8, axis, least)));
}

// Adds what rounding the weight takes from each result on average: the differences, times their inputs' means.
static Value *corrected_bias(Arena *arena, const Node *layer, const Value *bias, const Weight *weight,
                             const float *rounded, const float *means) {
  const Tensor *exact = &weight->reals;
  int output_axis = weight_channel_axis(layer);
  int input_axis = layer->op == OP_CONV ? filter_group_axis(&layer->attributes, exact->rank) : !output_axis;
  int64_t group_size = exact->dims[output_axis] / (layer->op == OP_CONV ? layer->attributes.groups : 1);
  int64_t taps = tensor_count(exact) / (exact->dims[output_axis] * exact->dims[input_axis]);
  int64_t tap_stride = layer->attributes.channels_last ? exact->dims[exact->rank - 1] : 1;
  int64_t input_stride = tensor_stride(exact, input_axis);
  Tensor biases = constant_tensor(weight->scratch, bias);
  float *corrected = tensor_copy(arena, &biases).data;
  for (int64_t output = 0; output < exact->dims[output_axis]; output++) {
    const float *group_means = means + output / group_size * exact->dims[input_axis];
    int64_t first = output * tensor_stride(exact, output_axis);
    double lost = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
      for (int64_t input = 0; input < exact->dims[input_axis]; input++) {
        int64_t at = first + tap * tap_stride + input * input_stride;
        lost += (((const float *)exact->data)[at] - rounded[at]) * group_means[input];
      }
    }
    corrected[output] += (float)lost;
  }
  return constant_view(arena, &bias->type, corrected);
}

static Values round_layer(Builder *builder, const Insertion *insertion, const Node *layer, Values inputs) {
  Arena *arena = builder->arena;
  const Value *constant = weight_constant(builder, inputs.at[1]);
  Value *bias = inputs.count > BIAS ? weight_constant(builder, inputs.at[BIAS]) : NULL;
  if (constant && type_count(&constant->type)) {
    Weight weight = open_weight(arena, constant);
    inputs.at[1] = rounded_weight(builder, insertion->scheme, layer, inputs.at[0], &weight, bias);
    const float *numbers = record_weight_loss(arena, insertion->scheme, layer, &weight, inputs.at[1]);
    const float *means = insertion->observations[layer->outputs.at[0]->index].channel_means;
    if (bias && means) bias = inputs.at[BIAS] = corrected_bias(arena, layer, bias, &weight, numbers, means);
    arena_free(weight.scratch);
  }
  const Quantization *of_input = quantization_behind(inputs.at[0]);
  const Quantization *of_weight = quantization_behind(inputs.at[1]);
  if (bias && of_input && of_weight && !is_per_axis(of_input) && insertion->scheme->activations != DTYPE_INT16)
    inputs.at[BIAS] = round_through(builder, bias, DTYPE_INT32, product_quantization(arena, of_input, of_weight));
  return inputs;
}

// ---- Other nodes

// A constant that is only moved gets the scale of the result. One that pads is rounded with it, by the target.
static Values round_constants(Builder *builder, const Insertion *insertion, const Node *node, Values inputs) {
  Codes shared = insertion->roundings.codes[node->outputs.at[0]->index];
  double number = 0;
  bool is_function = node->op != OP_ADD && node->op != OP_SUB && node->op != OP_MUL && node->op != OP_PRELU &&
                     !shares_scale(node) && inputs.count == 2 && constant_scalar(inputs.at[1], &number);
  for (int i = 0; i < inputs.count && node->op != OP_PAD && !is_function; i++) {
    Value *constant = is_data_operand(node, i) ? weight_constant(builder, inputs.at[i]) : NULL;
    if (!constant) continue;
    if (!shares_scale(node)) inputs.at[i] = rounded_constant(builder, constant, insertion->scheme->activations);
    if (shares_scale(node) && shared.quantization)
      inputs.at[i] = round_through(builder, constant, shared.dtype, shared.quantization);
  }
  return inputs;
}

static Value *round_if_planned(Builder *builder, const Roundings *roundings, const Value *old, Value *x) {
  if (!roundings->is_rounded[old->index]) return x;
  Codes codes = roundings->codes[old->index];
  Value *result = quantize(builder, x, codes.dtype, codes.quantization);
  if (!result->name && old->producer) result->name = old->name;
  return dequantize(builder, result);
}

static Value *copy_rounded(Builder *builder, const Node *node, Values inputs) {
  const Insertion *insertion = builder->pass->context;
  if (!is_node_of(insertion->graph, node)) return build_like(builder, node, inputs);
  inputs = values_copy(builder->arena, inputs);
  if (insertion->roundings.takes_codes[node->index])
    inputs = (is_weighted_layer(node) ? round_layer : round_constants)(builder, insertion, node, inputs);
  Values results = editable_members(builder, build_like(builder, node, inputs));
  for (int i = 0; i < results.count; i++)
    results.at[i] = round_if_planned(builder, &insertion->roundings, node->outputs.at[i], results.at[i]);
  return build_tuple(builder, results);
}

const Graph *quantize_activations(Arena *arena, const Entry *entry, Scheme *scheme, const Observation *observations) {
  const Graph *graph = entry->graph;
  Insertion insertion = {graph, scheme, observations, plan_roundings(arena, entry, scheme, observations)};
  Pass pass = {.arena = arena, .copy = copy_rounded, .context = &insertion};
  Builder *builder = builder_new(&pass);
  Values inputs = build_inputs_like(builder, graph->inputs);
  Values arguments = values_new(arena, inputs.count);
  for (int i = 0; i < inputs.count; i++)
    arguments.at[i] = round_if_planned(builder, &insertion.roundings, graph->inputs.at[i], inputs.at[i]);
  return graph_finish(arena, inputs, build_graph(builder, graph, arguments));
}
