// Weights in fewer bits.
#include <math.h>

#include "base/numbers.h"
#include "ops/blocks.h"
#include "ops/target.h"
#include "ops/windows.h"
#include "quantize/quantize.h"

enum {
  SMALLEST_WEIGHT = 1024, // elements; scales would take most of what a smaller one saves
  LARGEST_HALF = 65504,
};

Wish wish_for(const Wishes *wishes, const char *name) {
  const Wish *wish = name ? map_get(&wishes->own, slice_of_text(name)) : NULL;
  if (!wish && name && wishes->further) wish = map_get(wishes->further, slice_of_text(name));
  return wish ? *wish : (Wish){0};
}

bool stays_float(const Scheme *scheme, const Node *node) {
  const char *names[] = {node->origin ? node->origin->name : NULL, node->outputs.at[0]->name};
  for (int i = 0; i < COUNT_OF(names); i++) {
    if (names[i] && map_get(&scheme->float_nodes, slice_of_text(names[i]))) return true;
  }
  return wish_for(&scheme->wishes, node->outputs.at[0]->name).dtype == DTYPE_FLOAT32;
}

Value *weight_constant(Builder *builder, Value *value) {
  if (!value || value->type.dtype != DTYPE_FLOAT32) return NULL;
  if (value->is_constant) return value;
  const Node *widening = value_is_weight(value) ? producer_of(value, OP_CAST) : NULL;
  return widening ? cast(folding_builder(builder->arena), widening->inputs.at[0], DTYPE_FLOAT32) : NULL;
}

bool is_weighted_layer(const Node *node) { return node_is_layer(node) && value_is_weight(node->inputs.at[1]); }

int scale_axis(const Scheme *scheme, const Node *layer) {
  bool is_batched = layer->op == OP_MATMUL && input_type(layer, 1)->rank > 2;
  if (scheme->is_per_tensor || is_batched) return PER_TENSOR;
  return layer->op == OP_GATHER ? layer->attributes.axis : weight_channel_axis(layer);
}

// ---- One weight

Weight open_weight(Arena *arena, const Value *constant) {
  Arena *scratch = arena_new(arena);
  return (Weight){scratch, constant_tensor(scratch, constant), constant->fingerprint};
}

// One for each position of the axis. Each includes zero, and NaN counts as infinity.
static Range *channel_ranges(const Weight *weight, int axis) {
  const Tensor *reals = &weight->reals;
  int64_t channels = axis == PER_TENSOR ? 1 : reals->dims[axis];
  int64_t run = axis == PER_TENSOR ? tensor_count(reals) : tensor_stride(reals, axis);
  Range *ranges = NEW_ARRAY(weight->scratch, Range, channels);
  const float *numbers = reals->data;
  for (int64_t done = 0, count = tensor_count(reals); done < count; done += run) {
    Range range = ranges[done / run % channels];
    for (int64_t i = done; i < done + run; i++) {
      if (numbers[i] < range.low) range.low = numbers[i];
      if (!(numbers[i] <= range.high)) range.high = isnan(numbers[i]) ? INFINITY : numbers[i];
    }
    ranges[done / run % channels] = range;
  }
  return ranges;
}

Range weight_range(const Weight *weight) { return *channel_ranges(weight, PER_TENSOR); }

Range range_of_constant(Arena *arena, const Value *constant) {
  Weight weight = open_weight(arena, constant);
  Range range = weight_range(&weight);
  arena_free(weight.scratch);
  return range;
}

static float magnitude(Range range) { return fmaxf(-range.low, range.high); }

const Quantization *symmetric_quantization(Arena *arena, const Weight *weight, DType dtype, int axis,
                                           const float *least_scales) {
  int count = axis == PER_TENSOR ? 1 : checked_int32(weight->reals.dims[axis]);
  const Range *ranges = channel_ranges(weight, axis);
  float *scales = NEW_ARRAY(arena, float, count);
  for (int i = 0; i < count; i++) {
    require(isfinite(magnitude(ranges[i])), "a weight is NaN or infinite, so it cannot be quantised");
    scales[i] = fmaxf(magnitude(ranges[i]) / (float)dtype_highest(dtype), least_scales ? least_scales[i] : 0);
    if (scales[i] < 1e-20F) scales[i] = 1e-8F; // a dead channel: its bias needs a normal number for a scale too
  }
  return quantization_new(arena, axis, count, scales, NEW_ARRAY(arena, int32_t, count));
}

Value *weight_codes(Arena *arena, Scheme *scheme, const Weight *weight, DType dtype, const Quantization *quantization) {
  uint64_t key = hash_number(hash_number(weight->fingerprint, quantization->hash), dtype);
  Value *codes = map_get(&scheme->rounded_weights, SLICE_OF(key));
  if (codes) return codes;
  Type type = tensor_type(&weight->reals);
  Value *lazy = quantize(folding_builder(weight->scratch), constant_view(weight->scratch, &type, weight->reals.data),
                         dtype, quantization);
  codes = constant_view(arena, &lazy->type,
                        arena_copy(arena, constant_bytes(weight->scratch, lazy), (size_t)type_bytes(&lazy->type)));
  map_put(&scheme->rounded_weights, SLICE_OF(key), codes);
  return codes;
}

const float *record_weight_loss(Arena *arena, Scheme *scheme, const Node *node, const Weight *weight, Value *rounded) {
  if (!rounded->is_constant)
    rounded = build_like(folding_builder(weight->scratch), rounded->producer, rounded->producer->inputs);
  const float *exact = weight->reals.data;
  const float *near = constant_tensor(weight->scratch, rounded).data;
  double squares = 0;
  double squared_errors = 0;
  for (int64_t i = 0, count = tensor_count(&weight->reals); i < count; i++) {
    squares += exact[i] * exact[i];
    squared_errors += (near[i] - exact[i]) * (near[i] - exact[i]);
  }
  const char *name = format_text(arena, "the weight of %s", origin_text(arena, node->origin));
  if (squares > 0) APPEND(arena, scheme->losses, (Loss){name, sqrt(squared_errors / squares)});
  return near;
}

// ---- Blocks

// In float16, as runtimes keep them. The largest element may be half a step beyond the highest code.
static float block_scale(const float *block, int64_t size, int64_t stride, DType dtype) {
  float largest = 0;
  for (int64_t i = 0; i < size; i++)
    largest = fmaxf(largest, isnan(block[i * stride]) ? INFINITY : fabsf(block[i * stride]));
  float scale = largest / ((float)dtype_highest(dtype) + 0.5F);
  require(scale <= LARGEST_HALF, "a weight is NaN, or too large for the float16 scale of a block");
  return fmaxf(scale, 0x1p-14F); // runtimes want a normal number
}

static Value *in_blocks(Builder *builder, const Scheme *scheme, const Weight *weight, int axis, DType dtype) {
  Type type = tensor_type(&weight->reals);
  type.dtype = dtype;
  Type scales_type = type;
  scales_type.dtype = DTYPE_FLOAT16;
  scales_type.dims[axis].constant /= scheme->block_size;
  Tensor codes = tensor_new(builder->arena, &type);
  Tensor scales = tensor_new(builder->arena, &scales_type);
  int64_t stride = tensor_stride(&codes, axis);
  double *steps = NEW_ARRAY(weight->scratch, double, scheme->block_size);
  for (int64_t block = 0; block < tensor_count(&scales); block++) {
    int64_t first = block / stride * stride * scheme->block_size + block % stride;
    const float *numbers = (const float *)weight->reals.data + first;
    tensor_set_real(&scales, block, block_scale(numbers, scheme->block_size, stride, dtype));
    float scale = (float)tensor_real(&scales, block);
    for (int i = 0; i < scheme->block_size; i++) steps[i] = rintf(numbers[i * stride] / scale);
    store_reals(tensor_lane(&codes, first, stride), scheme->block_size, steps);
  }
  return dequantize_blocks(builder, ATTRIBUTES(.dtype = DTYPE_FLOAT32, .stays_packed = true),
                           VALUES(constant_view(builder->arena, &type, codes.data),
                                  constant_view(builder->arena, &scales_type, scales.data)));
}

// The axis of the weight that the node sums over, or that holds one item of a table; -1 if blocks do not suit it.
static int axis_of_blocks(const Node *node, const Tensor *weight, int block_size) {
  if (weight->rank != 2 || !block_size || (node->op != OP_MATMUL && node->op != OP_GATHER)) return -1;
  int axis = node->op == OP_GATHER ? !node->attributes.axis : node->attributes.transpose_b;
  return weight->dims[axis] % block_size == 0 ? axis : -1;
}

// ---- The pass

static Value *as_codes(Builder *builder, Scheme *scheme, const Node *node, const Weight *weight) {
  DType dtype = scheme->bits == 4 ? DTYPE_INT4 : DTYPE_INT8;
  int axis = axis_of_blocks(node, &weight->reals, scheme->block_size);
  if (axis >= 0) return in_blocks(builder, scheme, weight, axis, dtype);
  if (scheme->needs_blocks) dtype = DTYPE_INT8;
  axis = scale_axis(scheme, node);
  Value *codes = weight_codes(builder->arena, scheme, weight, dtype,
                              symmetric_quantization(builder->arena, weight, dtype, axis, NULL));
  return build(builder, OP_DEQUANTIZE, ATTRIBUTES(.dtype = DTYPE_FLOAT32, .stays_packed = scheme->rounds_inputs),
               VALUES(codes));
}

static bool is_weight_operand(const Scheme *scheme, const Node *node, int operand) {
  if (node->op == OP_GATHER) return operand == 0 && input_type(node, 0)->rank > 1;
  bool is_recurrent = node->op == OP_LSTM || node->op == OP_GRU || node->op == OP_RNN;
  if (!is_recurrent && !is_weighted_layer(node)) return false;
  if (scheme->coding == WEIGHTS_HALF) return operand > 0; // biases too, since Core ML wants one type in a layer
  return is_recurrent ? scheme->coding == WEIGHTS_PALETTE && (operand == 1 || operand == 2) : operand == 1;
}

// NULL if the weight cannot have the scheme's form.
static Value *compress(Builder *builder, Scheme *scheme, const Node *node, Value *constant) {
  Weight weight = open_weight(builder->arena, constant);
  Value *compressed = NULL;
  if (scheme->coding == WEIGHTS_LINEAR) compressed = as_codes(builder, scheme, node, &weight);
  if (scheme->coding == WEIGHTS_PALETTE) compressed = palettized(builder->arena, &weight, scheme->bits);
  if (scheme->coding == WEIGHTS_HALF && magnitude(weight_range(&weight)) <= LARGEST_HALF)
    compressed = cast(builder, cast(builder, constant, DTYPE_FLOAT16), DTYPE_FLOAT32);
  if (compressed && weight.reals.rank > 1) record_weight_loss(builder->arena, scheme, node, &weight, compressed);
  arena_free(weight.scratch);
  return compressed;
}

// Layers that share a weight, and sum over the same axis of it, share what it becomes.
static Value *compress_once(Builder *builder, Scheme *scheme, const Node *node, Value *constant) {
  int axis = node->op == OP_GATHER ? node->attributes.axis : is_weighted_layer(node) ? scale_axis(scheme, node) : 0;
  uint64_t key[] = {constant->fingerprint, scheme->coding == WEIGHTS_LINEAR ? (uint64_t)axis : 0, (uintptr_t)builder};
  Value *compressed = map_get(&scheme->rounded_weights, SLICE_OF(key));
  if (!compressed) compressed = compress(builder, scheme, node, constant);
  if (compressed) map_put(&scheme->rounded_weights, SLICE_OF(key), compressed);
  return compressed;
}

static Value *copy_compressed(Builder *builder, const Node *node, Values inputs) {
  Scheme *scheme = (Scheme *)builder->pass->context;
  inputs = values_copy(builder->arena, inputs);
  for (int i = 0; i < inputs.count && !stays_float(scheme, node); i++) {
    Value *weight = is_weight_operand(scheme, node, i) ? weight_constant(builder, inputs.at[i]) : NULL;
    bool is_worth_it = weight && type_count(&weight->type) >= (scheme->coding == WEIGHTS_HALF ? 1 : SMALLEST_WEIGHT);
    Value *compressed = is_worth_it ? compress_once(builder, scheme, node, weight) : NULL;
    if (compressed) inputs.at[i] = compressed;
  }
  // A kernel that takes codes wants its bias as it will add it.
  Value *bias = is_weighted_layer(node) && inputs.count > 2 && scheme->coding == WEIGHTS_LINEAR
                    ? weight_constant(builder, inputs.at[2])
                    : NULL;
  if (bias) inputs.at[2] = bias;
  return build_like(builder, node, inputs);
}

const Graph *quantize_weights(Arena *arena, const Graph *graph, Scheme *scheme) {
  return rebuild_graph(&(Pass){.arena = arena, .copy = copy_compressed, .context = scheme}, graph, graph->inputs);
}
