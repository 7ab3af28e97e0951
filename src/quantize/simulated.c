// Ranges that training has simulated.
#include <math.h>

#include "quantize/quantize.h"

typedef struct {
  const Graph *graph;
  const Scheme *scheme;
  Wish *wishes; // for each of its nodes, by index: a range to take in place of the simulated one
} Adoption;

// ---- Ranges that give way to others

static bool simulated_range(const Node *node, Range *range) {
  double low = 0;
  double high = 0;
  if (!constant_scalar(node->inputs.at[1], &low) || !constant_scalar(node->inputs.at[2], &high)) return false;
  *range = (Range){(float)low, (float)high};
  return true;
}

// The range of a model's input says how the caller codes it, so a simulation on that keeps its own.
static Wish wish_for_simulation(const Scheme *scheme, const Node *node) {
  Wish wish = wish_for(&scheme->wishes, node->outputs.at[0]->name);
  const Value *x = node->inputs.at[0];
  return wish.has_range || (!x->is_constant && !x->producer) ? wish : wish_for(&scheme->wishes, x->name);
}

// The simulations whose results are joined in the value, or only moved about.
static void find_parts(Arena *arena, const Value *value, ValueList *parts, int depth) {
  enum { MAX_DEPTH = 8, MAX_PARTS = 1024 };
  const Node *node = live_producer(value);
  if (!node || depth > MAX_DEPTH || parts->count > MAX_PARTS) return;
  if (node->op == OP_FAKE_QUANTIZE) APPEND(arena, *parts, node->outputs.at[0]);
  for (int i = 0; shares_scale(node) && i < (node->op == OP_CONCAT ? node->inputs.count : 1); i++)
    find_parts(arena, node->inputs.at[i], parts, depth + 1);
}

// Gives a concatenation's parts, and a simulation on its result, the one range that covers theirs.
// Returns whether that widened any.
static bool widen_parts(Arena *arena, const Adoption *adoption, const Node *node) {
  bool follows = node->op == OP_FAKE_QUANTIZE && producer_of(node->inputs.at[0], OP_CONCAT);
  ValueList parts = {0};
  if (follows) APPEND(arena, parts, node->outputs.at[0]);
  if (follows || node->op == OP_CONCAT)
    find_parts(arena, follows ? node->inputs.at[0] : node->outputs.at[0], &parts, 0);
  Range all = {0};
  bool has_widened = false;
  for (int round = 0; round < 2; round++) {
    for (int i = 0; i < parts.count; i++) {
      Wish *wish = &adoption->wishes[parts.at[i]->producer->index];
      Range own = wish->range;
      if (!wish->has_range && !simulated_range(parts.at[i]->producer, &own)) continue;
      all = covering_range(all, own);
      if (round == 0 || (all.low == fminf(own.low, 0) && all.high == fmaxf(own.high, 0))) continue;
      *wish = (Wish){true, all, wish->dtype};
      has_widened = true;
    }
  }
  return has_widened;
}

// ---- From simulated to real

// The codes of the simulation start at 0, or at 1 if it is narrow, and zero is the nearest of them.
static const Quantization *simulated_quantization(Arena *arena, const Node *node, DType dtype) {
  Tensor low = constant_tensor(arena, node->inputs.at[1]);
  Tensor high = constant_tensor(arena, node->inputs.at[2]);
  int count = (int)tensor_count(&low);
  int axis = PER_TENSOR;
  for (int i = 0; i < low.rank; i++) {
    if (low.dims[i] > 1) axis = input_type(node, 0)->rank - low.rank + i;
  }
  if (!tensor_same_shape(&low, &high) || (axis != PER_TENSOR && input_type(node, 0)->dims[axis].constant != count))
    return NULL;
  float lowest = node->attributes.is_narrow;
  float highest = (float)((1 << node->attributes.size) - 1);
  int32_t shift = dtype == DTYPE_INT8 ? -(1 << (node->attributes.size - 1)) : 0;
  float *scales = NEW_ARRAY(arena, float, count);
  int32_t *zero_points = NEW_ARRAY(arena, int32_t, count);
  for (int i = 0; i < count; i++) {
    scales[i] = (float)(tensor_real(&high, i) - tensor_real(&low, i)) / (highest - lowest);
    if (!isnormal(scales[i]) || scales[i] < 0) return NULL;
    float zero_point = fminf(fmaxf(lowest - (float)tensor_real(&low, i) / scales[i], lowest), highest);
    zero_points[i] = (int32_t)floorf(zero_point + 0.5F) + shift;
  }
  return quantization_new(arena, axis, count, scales, zero_points);
}

// Signed weights have no zero point. One that would have another is left as reals, to be rounded afresh.
static Value *weight_in_range(Builder *builder, Value *weight, Range range, DType dtype) {
  if (dtype != DTYPE_UINT8) return clip(builder, weight, range.low, range.high);
  return round_through(builder, weight, dtype, quantization_for(builder->arena, range, dtype));
}

static Value *adopt_for_weight(Builder *builder, const Node *node, DType dtype) {
  if (dtype == DTYPE_INT16) dtype = DTYPE_INT8;
  const Quantization *quantization =
      node->attributes.size <= 8 ? simulated_quantization(builder->arena, node, dtype) : NULL;
  Value *reals = operators[node->op]->decompose(builder, node);
  bool fits = quantization && (dtype == DTYPE_UINT8 || quantization_is_centered(quantization));
  return fits ? round_through(builder, reals, dtype, quantization) : reals;
}

// A simulation with fewer codes than the type has is a clip as well. One with other steps gives only its range.
static Value *adopt_for_activation(Builder *builder, const Node *node, DType dtype) {
  const Quantization *steps = simulated_quantization(builder->arena, node, DTYPE_UINT8);
  if (!steps || is_per_axis(steps)) return node->outputs.at[0];
  int bits = node->attributes.size;
  Range range = {steps->scales[0] * (float)(node->attributes.is_narrow - steps->zero_points[0]),
                 steps->scales[0] * (float)((1 << bits) - 1 - steps->zero_points[0])};
  Value *x = node->inputs.at[0];
  bool has_same_steps = bits <= 8 && dtype != DTYPE_INT16;
  bool saturates_alike = dtype == DTYPE_INT16 ? range.low == -range.high : bits >= 8 && !node->attributes.is_narrow;
  if (!saturates_alike) x = clip(builder, x, range.low, range.high);
  return round_through(builder, x, dtype,
                       has_same_steps ? simulated_quantization(builder->arena, node, dtype)
                                      : quantization_for(builder->arena, range, dtype));
}

static Value *adopt(Builder *builder, Value *simulated, Wish wish, DType dtype) {
  const Node *node = producer_of(simulated, OP_FAKE_QUANTIZE);
  Value *x = node->inputs.at[0];
  if (x->type.dtype != DTYPE_FLOAT32 || x->type.rank == UNRANKED || wish.dtype == DTYPE_FLOAT32) return simulated;
  if (wish.dtype && !x->is_constant) dtype = wish.dtype;
  if (wish.has_range && x->is_constant) return weight_in_range(builder, x, wish.range, dtype);
  if (wish.has_range) return round_through(builder, x, dtype, quantization_for(builder->arena, wish.range, dtype));
  if (!node->inputs.at[1]->is_constant || !node->inputs.at[2]->is_constant) return simulated;
  return (x->is_constant ? adopt_for_weight : adopt_for_activation)(builder, node, dtype);
}

static Value *copy_adopting(Builder *builder, const Node *node, Values inputs) {
  const Adoption *adoption = builder->pass->context;
  const Scheme *scheme = adoption->scheme;
  if (is_weighted_layer(node) && inputs.at[1]->is_constant && inputs.at[1]->type.dtype == DTYPE_FLOAT32) {
    Wish wish = wish_for(&scheme->wishes, inputs.at[1]->name);
    if (wish.has_range) inputs.at[1] = weight_in_range(builder, inputs.at[1], wish.range, scheme->activations);
  }
  Value *result = build_like(builder, node, inputs);
  if (node->op != OP_FAKE_QUANTIZE) return result;
  return adopt(builder, result, is_node_of(adoption->graph, node) ? adoption->wishes[node->index] : (Wish){0},
               scheme->activations);
}

const Graph *adopt_simulated_ranges(Arena *arena, const Graph *graph, const Scheme *scheme) {
  Adoption adoption = {graph, scheme, NEW_ARRAY(arena, Wish, graph->nodes.count + 1)};
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    if (node->op == OP_FAKE_QUANTIZE) adoption.wishes[node->index] = wish_for_simulation(scheme, node);
  }
  for (bool has_widened = scheme->widens_concat_parts; has_widened;) {
    Arena *scratch = arena_new(arena);
    has_widened = false;
    for (int i = 0; i < graph->nodes.count; i++) has_widened |= widen_parts(scratch, &adoption, graph->nodes.at[i]);
    arena_free(scratch);
  }
  return rebuild_graph(&(Pass){.arena = arena, .copy = copy_adopting, .context = &adoption}, graph, graph->inputs);
}

static Value *skip_simulation(Builder *builder, const Node *node) {
  return node->op == OP_FAKE_QUANTIZE ? node->inputs.at[0] : NULL;
}

const Graph *drop_simulated_ranges(Arena *arena, const Graph *graph) {
  return rebuild_graph(&(Pass){.arena = arena, .rule = skip_simulation}, graph, graph->inputs);
}
