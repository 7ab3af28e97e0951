#include <math.h>

#include "base/numbers.h"
#include "ops/compose.h"
#include "ops/target.h"
#include "ops/windows.h"
#include "passes/rules.h"

// ---- Arithmetic with a constant, after a node that has a weight and a bias

static bool is_finite_constant(Arena *arena, const Value *constant) {
  Tensor tensor = constant_tensor(arena, constant);
  for (int64_t i = 0, count = tensor_count(&tensor); i < count; i++) {
    if (!isfinite(((const float *)tensor.data)[i])) return false;
  }
  return true;
}

// The constant as a vector with an element for each position of `axis`; NULL if it varies along any other.
static Value *per_channel(Builder *builder, Value *constant, const Type *result, int axis) {
  const Type *type = &constant->type;
  if (!dim_is_known(result->dims[axis])) return NULL;
  for (int i = 0; i < type->rank; i++) {
    if (i + result->rank - type->rank != axis && !dim_is(type->dims[i], 1)) return NULL;
  }
  Value *vector = reshape(builder, constant, INTEGERS_OF(builder, -1));
  vector = expand(builder, vector, INTEGERS_OF(builder, result->dims[axis].constant));
  return vector->is_constant && is_finite_constant(builder->arena, vector) ? vector : NULL;
}

// A quantised weight takes the factors' sizes into its scales, and their signs into its codes. NULL if it cannot.
static Value *scaled_codes(Builder *builder, const Value *weight, Value *factors, int axis) {
  Arena *arena = builder->arena;
  Value *codes = producer_of(weight, OP_DEQUANTIZE) ? weight->producer->inputs.at[0] : NULL;
  const Quantization *own = codes ? codes->type.quantization : NULL;
  if (!own || codes->type.dtype != DTYPE_INT8 || !quantization_is_centered(own) || axis < 0) return NULL;
  if (is_per_axis(own) && own->axis != axis) return NULL;
  Tensor numbers = constant_tensor(arena, factors);
  int count = checked_int32(tensor_count(&numbers));
  float *scales = NEW_ARRAY(arena, float, count);
  for (int i = 0; i < count; i++) {
    scales[i] = own->scales[i % own->count] * fabsf((float)tensor_real(&numbers, i));
    if (!isnormal(scales[i])) return NULL;
  }
  codes = retype(builder, codes, NULL);
  Value *signs = cast(builder, unary(builder, OP_SIGN, factors), DTYPE_INT8);
  if (!constant_is_all(arena, signs, 1)) {
    if (constant_is_near(reduce(builder, OP_REDUCE_MIN, codes, axes_range(0, rank_of(codes)), false), INT8_MIN))
      return NULL;
    codes = binary(builder, OP_MUL, codes, along_axis(builder, signs, axis, rank_of(codes)));
  }
  codes = retype(builder, codes, quantization_new(arena, axis, count, scales, NEW_ARRAY(arena, int32_t, count)));
  return build_like(builder, weight->producer, VALUES(codes));
}

// The weight, which may be absent, for results that are larger by the factors. NULL if there is none.
static Value *scaled_weight(Builder *builder, const Node *layer, Value *factors) {
  Value *weight = node_input(layer, 1);
  if (!weight) return factors;
  if (layer->op == OP_NORMALIZE) return weight->is_constant ? binary(builder, OP_MUL, weight, factors) : NULL;
  int axis = weight_channel_axis(layer);
  if (axis < 0 || !weight->is_constant) return scaled_codes(builder, weight, factors, axis);
  return binary(builder, OP_MUL, weight, along_axis(builder, factors, axis, weight->type.rank));
}

static Value *fold_into_layer(Builder *builder, Op op, const Node *layer, Value *constant) {
  Value *weight = node_input(layer, 1);
  Value *bias = node_input(layer, 2);
  if (bias && !bias->is_constant) return NULL;
  if (layer->op != OP_NORMALIZE) {
    if (!value_is_weight(weight)) return NULL;
    constant = per_channel(builder, constant, output_type(layer), result_channel_axis(layer));
    if (!constant) return NULL;
  }
  if (op == OP_ADD)
    return build_with_input(builder, layer, 2, bias ? binary(builder, OP_ADD, bias, constant) : constant);

  weight = scaled_weight(builder, layer, constant);
  if (!weight) return NULL;
  return build_like(builder, layer,
                    VALUES(layer->inputs.at[0], weight, bias ? binary(builder, OP_MUL, bias, constant) : NULL));
}

static Value *fold_constant_operand(Builder *builder, const Node *node, Value *x, Value *constant) {
  static const Op layers[] = {OP_CONV, OP_CONV_TRANSPOSE, OP_MATMUL, OP_NORMALIZE};
  if (!constant->is_constant || x->is_constant || !same_shape(&x->type, output_type(node))) return NULL;
  bool is_scaling = node->op == OP_MUL || node->op == OP_DIV;
  if (constant_is_all(builder->arena, constant, is_scaling)) return x;
  if (x->type.dtype != DTYPE_FLOAT32) return NULL;
  for (int i = 0; i < COUNT_OF(layers); i++) {
    const Node *layer = sole_producer(x, layers[i]);
    if (!layer || !node_is_ranked(layer)) continue;
    if (node->op == OP_SUB) constant = unary(builder, OP_NEG, constant);
    if (node->op == OP_DIV) constant = binary(builder, OP_DIV, scalar_like(builder, constant, 1), constant);
    return fold_into_layer(builder, is_scaling ? OP_MUL : OP_ADD, layer, constant);
  }
  return NULL;
}

static Value *fuse_arithmetic(Builder *builder, const Node *node) {
  Value *fused = fold_constant_operand(builder, node, node->inputs.at[0], node->inputs.at[1]);
  if (fused || !op_has(node->op, COMMUTES)) return fused;
  return fold_constant_operand(builder, node, node->inputs.at[1], node->inputs.at[0]);
}

// ---- Other fusions

static Value *fuse_square(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  double exponent = 0;
  bool is_square =
      constant_scalar(node->inputs.at[1], &exponent) && exponent == 2 && same_shape(&x->type, output_type(node));
  return is_square ? binary(builder, OP_MUL, x, x) : NULL;
}

static Value *fuse_clips(Builder *builder, const Node *node) {
  const Node *earlier = sole_producer(node->inputs.at[0], OP_CLIP);
  if (!earlier) return NULL;
  float low = fmaxf(earlier->attributes.low, node->attributes.low);
  float high = fminf(earlier->attributes.high, node->attributes.high);
  return low <= high ? clip(builder, earlier->inputs.at[0], low, high) : NULL;
}

static Value *fuse_padding(Builder *builder, const Node *node) {
  const Node *padding = sole_producer(node->inputs.at[0], OP_PAD);
  Attributes attributes = node->attributes;
  if (!padding || padding->attributes.fill != FILL_CONSTANT || attributes.padding != PADDING_EXPLICIT) return NULL;
  const int64_t *amounts = constant_integers(builder->arena, padding->inputs.at[1]);
  if (!amounts || (node_input(padding, 2) && !constant_is_near(padding->inputs.at[2], 0))) return NULL;
  for (int axis = 0; axis < output_type(node)->rank; axis++, amounts += 2) {
    int index = axis - spatial_axis(&attributes, 0);
    int64_t limit = index >= 0 && index < spatial_rank(node) ? INT16_MAX : 0;
    if (amounts[0] < 0 || amounts[1] < 0 || amounts[0] > limit || amounts[1] > limit) return NULL;
    if (!limit) continue;
    if (attributes.pad_begin[index] > INT16_MAX || attributes.pad_end[index] > INT16_MAX) return NULL;
    attributes.pad_begin[index] += (int32_t)amounts[0];
    attributes.pad_end[index] += (int32_t)amounts[1];
  }
  return build_changed(builder, node, &attributes,
                       VALUES(padding->inputs.at[0], node->inputs.at[1], node_input(node, 2)));
}

static Value *fuse_transposition(Builder *builder, const Node *node) {
  for (int i = 0; i < 2; i++) {
    const Node *earlier = sole_producer(node->inputs.at[i], OP_TRANSPOSE);
    if (!earlier || !axes_equal(earlier->attributes.axes, permutation_swapping(input_type(node, i)->rank, -1, -2)))
      continue;
    Node changed = *node;
    bool *is_transposed = i ? &changed.attributes.transpose_b : &changed.attributes.transpose_a;
    *is_transposed = !*is_transposed;
    return build_with_input(builder, &changed, i, earlier->inputs.at[0]);
  }
  return NULL;
}

// A computed shape becomes a constant that copies the free sizes.
static Value *fuse_shape(Builder *builder, const Node *node) {
  return node->inputs.at[1]->is_constant ? NULL : reshape_to(builder, node->inputs.at[0], output_type(node), true);
}

Value *fuse(Builder *builder, const Node *node) {
  static const Rule rules[OP_COUNT] = {
      [OP_ADD] = fuse_arithmetic, [OP_SUB] = fuse_arithmetic,       [OP_MUL] = fuse_arithmetic,
      [OP_DIV] = fuse_arithmetic, [OP_POW] = fuse_square,           [OP_CLIP] = fuse_clips,
      [OP_CONV] = fuse_padding,   [OP_MATMUL] = fuse_transposition, [OP_RESHAPE] = fuse_shape,
  };
  return node_is_ranked(node) && !node_computes_on_codes(node) ? apply_from(rules, builder, node) : NULL;
}
