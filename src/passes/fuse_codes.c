// Turns "dequantise, compute, quantise" into nodes on codes, in the forms that integer kernels have.
#include <math.h>

#include "ops/compose.h"
#include "ops/target.h"
#include "ops/windows.h"
#include "passes/code_tables.h"
#include "passes/rules.h"

enum { BIAS = 2, SIGN_SHIFT = 128, MAX_SELECTIONS = 8 };

// Whether each result is one of the operands' elements, and the same one under any increasing function of them.
static bool only_selects(const Node *node) {
  if (op_has(node->op, CONVERTS) || node->op == OP_PAD) return false;
  return op_has(node->op, MOVES_DATA | VIEW) || node->op == OP_MAX_POOL || node->op == OP_REDUCE_MAX ||
         node->op == OP_REDUCE_MIN || (node->op == OP_RESIZE && node->attributes.sampling == SAMPLE_NEAREST);
}

static const Quantization *one_scale(Arena *arena, float scale, int32_t zero_point) {
  return quantization_new(arena, PER_TENSOR, 1, arena_copy(arena, &scale, sizeof scale),
                          arena_copy(arena, &zero_point, sizeof zero_point));
}

static const Quantization *adjusted(Arena *arena, const Quantization *quantization, float factor, int32_t shift) {
  float *scales = NEW_ARRAY(arena, float, quantization->count);
  int32_t *zero_points = NEW_ARRAY(arena, int32_t, quantization->count);
  for (int i = 0; i < quantization->count; i++) {
    scales[i] = quantization->scales[i] * factor;
    zero_points[i] = quantization->zero_points[i] + shift;
  }
  return quantization_new(arena, quantization->axis, quantization->count, scales, zero_points);
}

// ---- A selection from codes is codes

// The node on what the `conversion`s before it were given; NULL unless those all have one type and scale.
static Value *select_before(Builder *builder, const Node *node, Op conversion) {
  Values codes = values_copy(builder->arena, node->inputs);
  const Type *first = NULL;
  for (int i = 0; i < codes.count; i++) {
    if (!is_data_operand(node, i)) continue;
    const Node *source = producer_of(codes.at[i], conversion);
    if (!source || codes.at[i]->type.quantization) return NULL;
    codes.at[i] = source->inputs.at[0];
    const Type *type = &codes.at[i]->type;
    if (!first) first = type;
    if (is_per_axis(type->quantization) || type->dtype != first->dtype ||
        !quantization_equal(type->quantization, first->quantization))
      return NULL;
  }
  return first ? build_like(builder, node, codes) : NULL;
}

// A format without scales in its types moves bare integers. They keep their scale here.
static Value *keep_scale(Builder *builder, const Node *node) {
  Value *typed = only_selects(node) ? select_before(builder, node, OP_RETYPE) : NULL;
  if (!typed) return NULL;
  Values results = editable_members(builder, typed);
  for (int i = 0; i < results.count; i++) results.at[i] = retype(builder, results.at[i], NULL);
  return build_tuple(builder, results);
}

// The codes that the reals equal; NULL if there are none.
static Value *codes_behind(Builder *builder, const Value *reals, int depth) {

  const Node *node = live_producer(reals);
  if (!node || !node_data(node) || depth > MAX_SELECTIONS) return NULL;
  if (node->op == OP_DEQUANTIZE) return node->inputs.at[0];
  if (node->op == OP_CONCAT) return select_before(builder, node, OP_DEQUANTIZE);
  bool is_relu = node->op == OP_CLIP && node->attributes.low == 0 && node->attributes.high == INFINITY;
  for (int i = 0; i < node->inputs.count; i++) {
    if (is_data_operand(node, i) != (i == 0)) return NULL;
  }
  Value *codes = is_relu || only_selects(node) ? codes_behind(builder, node->inputs.at[0], depth + 1) : NULL;
  if (!codes || is_per_axis(codes->type.quantization)) return NULL;
  Values results = tuple_members(builder, build_with_input(builder, node, 0, codes));
  return results.at[reals->index - node->outputs.at[0]->index];
}

// ---- Layers

static Value *bias_codes(Builder *builder, const Value *bias, const Value *x, const Value *weight) {
  bool is_exact = true;
  Value *codes = quantized_bias(builder->arena, bias, x, weight, &is_exact);
  if (codes && !is_exact && builder->pass->approximations)
    texts_add_once(builder->arena, builder->pass->approximations,
                   "a quantised layer's bias is rounded to the steps of its sums");
  return codes;
}

// The node from codes to the codes that `rounding` makes; NULL if an operand has none.
static Value *compute_on_codes(Builder *builder, const Node *node, const Attributes *rounding, float weight_factor) {
  Node changed = *node;
  changed.attributes.dtype = rounding->dtype;
  changed.attributes.quantization = rounding->quantization;
  changed.inputs = values_copy(builder->arena, node->inputs);
  Value **codes = changed.inputs.at;
  for (int i = 0; i < node->inputs.count; i++) {
    if (!is_data_operand(node, i)) continue;
    codes[i] = codes_behind(builder, codes[i], 0);
    if (i == BIAS && node_is_layer(node))
      codes[i] = bias_codes(builder, codes[i] ? codes[i] : node->inputs.at[i], codes[0], codes[1]);
    if (!codes[i] || (is_per_axis(codes[i]->type.quantization) && op_has(node->op, MOVES_DATA))) return NULL;
  }
  for (int i = 1; i <= BIAS && weight_factor != 1 && node_input(node, i); i++)
    codes[i] = retype(builder, codes[i], adjusted(builder->arena, codes[i]->type.quantization, weight_factor, 0));
  return build_node(builder, &changed);
}

// No scale is given for what a leaky ReLU takes from a layer, and one of our choice would round twice. But the
// result is the larger of the layer and of the layer with smaller weights, and both can be rounded to its own scale.
static Value *fuse_leaky_layer(Builder *builder, const Node *leaky, const Attributes *rounding) {
  const Value *sums = leaky->inputs.at[0];
  float slope = leaky->attributes.alpha;
  if (sums->is_constant || !sums->producer || !node_is_layer(sums->producer) || sums->uses > 1) return NULL;
  Value *above = slope > 1e-6 && slope < 1 ? compute_on_codes(builder, sums->producer, rounding, 1) : NULL;
  return above ? binary(builder, OP_MAX, above, compute_on_codes(builder, sums->producer, rounding, slope)) : NULL;
}

// Pooling kernels keep their input's scale. With one divisor throughout, a convolution of each channel can change it.
static Value *fuse_rescaled_average(Builder *builder, const Node *pool, const Attributes *rounding) {
  enum { MAX_FILTER_SIZE = 1 << 20 };
  Attributes attributes = pool->attributes;
  if (pool->op != OP_AVERAGE_POOL || !node_is_ranked(pool) || attributes.ceil_mode || attributes.channels_last)
    return NULL;
  if (!attributes.counts_padding && !window_is_padded_as(pool, PADDING_EXPLICIT)) return NULL;
  Value *codes = codes_behind(builder, pool->inputs.at[0], 0);
  Dim channels = input_type(pool, 0)->dims[1];
  if (!codes || !dim_is_known(channels) || quantization_equal(codes->type.quantization, rounding->quantization))
    return NULL;
  Type filter = {DTYPE_INT8, .rank = 2, .dims = {channels, dim_of(1)}};
  double area = 1;
  for (int i = 0; i < spatial_rank(pool); i++) {
    type_append(&filter, dim_of(attributes.kernel[i]));
    area *= attributes.kernel[i];
  }
  if (channels.constant == 0 || area * (double)channels.constant > MAX_FILTER_SIZE) return NULL;
  filter.quantization = one_scale(builder->arena, (float)(1 / area), 0);
  void *ones = memset(arena_buffer(builder->arena, (size_t)type_bytes(&filter)), 1, (size_t)type_bytes(&filter));
  attributes.counts_padding = false;
  attributes.groups = (int32_t)channels.constant;
  attributes.dtype = rounding->dtype;
  attributes.quantization = rounding->quantization;
  return build(builder, OP_CONV, &attributes, VALUES(codes, constant_view(builder->arena, &filter, ones)));
}

// Rounding is monotonic, so a selection or a clip gives the same codes after it.
static Value *round_before(Builder *builder, const Node *inner, const Node *rounding) {
  Values codes = values_copy(builder->arena, inner->inputs);
  for (int i = 0; i < codes.count; i++) {
    if (is_data_operand(inner, i)) codes.at[i] = build_like(builder, rounding, VALUES(codes.at[i]));
  }
  if (inner->op == OP_PAD && inner->attributes.fill == FILL_CONSTANT && !node_input(inner, 2))
    return build_like(builder, inner, VALUES(codes.at[0], codes.at[1], scalar_like(builder, codes.at[0], 0)));
  return build_like(builder, inner, codes);
}

// Whether rounding sooner, before the nodes that only move the reals, would undo a dequantisation and add no node.
static bool rounding_cancels(const Value *reals, const Node *rounding, int depth) {
  const Node *node = live_producer(reals);
  if (!node || depth > MAX_SELECTIONS) return false;
  if (node->op == OP_DEQUANTIZE)
    return input_type(node, 0)->dtype == rounding->attributes.dtype &&
           quantization_equal(input_type(node, 0)->quantization, rounding->attributes.quantization);
  if (reals->uses > 1 || node->outputs.count > 1 || !only_selects(node) || !op_has(node->op, MOVES_DATA | VIEW))
    return false;
  int cancelling = 0;
  int others = 0;
  for (int i = 0; i < node->inputs.count; i++) {
    if (!is_data_operand(node, i)) continue;
    bool cancels = rounding_cancels(node->inputs.at[i], rounding, depth + 1);
    cancelling += cancels;
    others += !cancels;
  }
  return cancelling > 0 && others <= 1;
}

Value *cancel_rounding(Builder *builder, const Node *node) {
  if (node->op != OP_QUANTIZE || !dtype_in(node->attributes.dtype, BYTE_INTEGERS)) return NULL;
  if (is_per_axis(node->attributes.quantization) || !rounding_cancels(node->inputs.at[0], node, 0)) return NULL;
  return round_before(builder, node->inputs.at[0]->producer, node);
}

// Whether integer runtimes have a kernel for the function. Those for bounded ones fix the scale of the result.
static bool has_integer_kernel(Op op, const Quantization *result) {
  static const bool has_any_scale[OP_COUNT] = {
      [OP_ADD] = true,        [OP_SUB] = true,        [OP_MUL] = true,  [OP_CLIP] = true,     [OP_PRELU] = true,
      [OP_LEAKY_RELU] = true, [OP_HARD_SWISH] = true, [OP_GELU] = true, [OP_GELU_TANH] = true};
  if (op == OP_SIGMOID) return result->scales[0] == 1.0F / 256;
  return op == OP_TANH ? result->scales[0] == 1.0F / 128 : has_any_scale[op];
}

// The table has the sign of the codes that go in.
static Value *round_by_table(Builder *builder, CodeTable table, const Type *result) {
  bool changes_sign = table.codes->type.dtype == DTYPE_INT8 && result->dtype == DTYPE_UINT8;
  const Quantization *quantization = adjusted(builder->arena, result->quantization, 1, changes_sign ? -SIGN_SHIFT : 0);
  Value *results = quantize(builder, table.reals, changes_sign ? DTYPE_INT8 : result->dtype, quantization);
  Value *codes = look_up_codes(builder, table.codes, results);
  return changes_sign ? quantize(builder, dequantize(builder, codes), DTYPE_UINT8, result->quantization) : codes;
}

// Arithmetic with a number has a kernel too, if a scale is chosen that makes the number a code.
static Value *fuse_with_number(Builder *builder, const Node *node, const Attributes *rounding) {
  enum { STEPS = 64 };
  bool is_arithmetic = node->op == OP_ADD || node->op == OP_SUB || node->op == OP_MUL || node->op == OP_DIV;
  double number = 0;
  if (!is_arithmetic || !constant_scalar(node->inputs.at[1], &number)) return NULL;
  if (node->op == OP_DIV) number = 1 / number;
  float scale = (float)fabs(number) / STEPS;
  Value *codes = isnormal(scale) ? codes_behind(builder, node->inputs.at[0], 0) : NULL;
  if (!codes || !dtype_in(codes->type.dtype, BYTE_INTEGERS | DTYPE_BIT(DTYPE_INT16))) return NULL;
  int32_t zero_point = codes->type.dtype == DTYPE_UINT8 ? SIGN_SHIFT : 0;
  Value *operand =
      quantize(builder, raise_rank(builder, scalar(builder, DTYPE_FLOAT32, number), input_type(node, 1)->rank),
               codes->type.dtype, one_scale(builder->arena, scale, zero_point));
  return build(builder, node->op == OP_DIV ? OP_MUL : node->op, rounding, VALUES(codes, operand));
}

static Value *fuse_rounding(Builder *builder, const Node *node) {
  const Value *reals = node->inputs.at[0];
  const Node *inner = live_producer(reals);
  if (!inner || !node_data(inner) || op_has(inner->op, CONVERTS) || is_per_axis(node->attributes.quantization))
    return NULL;
  Value *codes = codes_behind(builder, reals, 0);
  if (codes && inner->op != OP_CLIP) return build_like(builder, node, VALUES(dequantize(builder, codes)));
  if (reals->uses > 1 || inner->outputs.count > 1) return NULL;
  if (only_selects(inner) || inner->op == OP_PAD || (inner->op == OP_CLIP && !codes))
    return round_before(builder, inner, node);
  Value *fused = fuse_with_number(builder, inner, &node->attributes);
  if (!fused) fused = fuse_rescaled_average(builder, inner, &node->attributes);
  if (fused) return fused;
  fused = compute_on_codes(builder, inner, &node->attributes, 1);
  if (fused && has_integer_kernel(inner->op, node->attributes.quantization)) return fused;
  CodeTable table = find_code_table(builder, node->inputs.at[0]);
  if (table.reals) return round_by_table(builder, table, output_type(node));
  return fused || inner->op != OP_LEAKY_RELU ? fused : fuse_leaky_layer(builder, inner, &node->attributes);
}

// ---- Signs. A kernel wants all its codes signed, or all unsigned. The change is exact.

static bool is_codes_of(const Type *type, DType dtype) { return type->quantization && type->dtype == dtype; }

static bool was_signed(const Value *codes) {
  const Node *rounding = is_codes_of(&codes->type, DTYPE_UINT8) ? producer_of(codes, OP_QUANTIZE) : NULL;
  const Node *source = rounding ? producer_of(rounding->inputs.at[0], OP_DEQUANTIZE) : NULL;
  return source && input_type(source, 0)->dtype == DTYPE_INT8;
}

static Value *signed_codes(Builder *builder, Value *codes) {
  if (!is_codes_of(&codes->type, DTYPE_UINT8)) return codes;
  const Quantization *quantization = adjusted(builder->arena, codes->type.quantization, 1, -SIGN_SHIFT);
  if (codes->is_constant) {
    Value *wrapped = with_number(builder, OP_ADD, retype(builder, codes, NULL), SIGN_SHIFT);
    return retype(builder, build(builder, OP_BIT_CAST, ATTRIBUTES(.dtype = DTYPE_INT8), VALUES(wrapped)), quantization);
  }
  const Node *rounding = producer_of(codes, OP_QUANTIZE);
  Value *result =
      quantize(builder, rounding ? rounding->inputs.at[0] : dequantize(builder, codes), DTYPE_INT8, quantization);
  if (!result->name && rounding) result->name = codes->name;
  return result;
}

// Signed weights have no zero point, and only they can have a scale for each channel.
static bool weight_can_be_signed(const Type *weight) {
  for (int i = 0; is_codes_of(weight, DTYPE_UINT8) && i < weight->quantization->count; i++) {
    if (weight->quantization->zero_points[i] != SIGN_SHIFT) return false;
  }
  return true;
}

// What follows a signed node is signed too, so that the conversions between them cancel.
static bool should_be_signed(const Node *node) {
  if (op_has(node->op, CONVERTS) && node->op != OP_DEQUANTIZE) return false;
  if (node_is_layer(node) && node->inputs.at[1]->is_constant && !weight_can_be_signed(input_type(node, 1)))
    return false;
  bool has_unsigned = is_codes_of(output_type(node), DTYPE_UINT8);
  bool has_signed = is_codes_of(output_type(node), DTYPE_INT8);
  for (int i = 0; i < node->inputs.count; i++) {
    if (!is_data_operand(node, i)) continue;
    const Type *type = input_type(node, i);
    has_unsigned |= is_codes_of(type, DTYPE_UINT8);
    has_signed |= is_codes_of(type, DTYPE_INT8) || was_signed(node->inputs.at[i]) ||
                  (node_is_layer(node) && i == 1 && is_per_axis(type->quantization));
  }
  return has_unsigned && has_signed;
}

static Value *compute_signed(Builder *builder, const Node *node) {
  Values codes = values_copy(builder->arena, node->inputs);
  for (int i = 0; i < codes.count; i++) {
    if (is_data_operand(node, i)) codes.at[i] = signed_codes(builder, codes.at[i]);
  }
  Attributes attributes = node->attributes;
  if (attributes.quantization && attributes.dtype == DTYPE_UINT8) {
    attributes.dtype = DTYPE_INT8;
    attributes.quantization = adjusted(builder->arena, attributes.quantization, 1, -SIGN_SHIFT);
  }
  Values results = editable_members(builder, build_changed(builder, node, &attributes, codes));
  for (int i = 0; i < results.count; i++) {
    const Type *type = &node->outputs.at[i]->type;
    if (is_codes_of(type, DTYPE_UINT8))
      results.at[i] = quantize(builder, dequantize(builder, results.at[i]), DTYPE_UINT8, type->quantization);
  }
  return build_tuple(builder, results);
}

Value *fuse_quantization(Builder *builder, const Node *node) {
  if (node->op == OP_QUANTIZE) return fuse_rounding(builder, node);
  return should_be_signed(node) ? compute_signed(builder, node) : keep_scale(builder, node);
}
