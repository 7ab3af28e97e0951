#include <math.h>

#include "base/numbers.h"
#include "ops/windows.h"
#include "recipes/detours.h"

// ---- Weights and layers

Value *folded(Builder *builder, const Node *node) {
  return build_like(folding_builder(builder->arena), node, node->inputs);
}

Value *dequantize_then_scale(Builder *builder, const Node *node) {
  static const float one = 1;
  Value *codes = node->inputs.at[0];
  const Quantization *own = codes->type.quantization;
  for (int i = 1; i < own->count; i++) {
    if (own->zero_points[i] != own->zero_points[0]) return folded(builder, node);
  }
  Value *steps = dequantize(
      builder, retype(builder, codes, quantization_new(builder->arena, PER_TENSOR, 1, &one, own->zero_points)));
  Value *scales = constant_vector(builder, DTYPE_FLOAT32, own->count, own->scales);
  return binary(builder, OP_MUL, steps, along_axis(builder, scales, own->axis, rank_of(codes)));
}

Value *dense_by_convolution(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  Value *weight = node->inputs.at[1];
  Value *bias = node_input(node, 2);
  const Quantization *quantization = weight->type.quantization;
  if (!weight->is_constant || weight->type.rank != 2 || !node->attributes.transpose_b || node->attributes.transpose_a ||
      (bias && bias->type.rank != 1) || (bias && !dim_equal(bias->type.dims[0], weight->type.dims[0])))
    return NULL;
  int64_t inputs = weight->type.dims[1].constant;
  Value *filter = retype(builder, unsqueeze(builder, retype(builder, weight, NULL), AXES(1, 2)), quantization);
  Attributes attributes = {
      .quantization = node->attributes.quantization, .dtype = node->attributes.dtype, .channels_last = true};
  Value *row = reshape(builder, x, INTEGERS_OF(builder, 1, 1, -1, inputs));
  Value *result = build(builder, OP_CONV, &attributes, VALUES(row, filter, bias));
  Values sizes = VALUES(sizes_of(builder, x, axes_range(0, rank_of(x) - 1)), size_of(builder, weight, 0));
  return reshape_by_sizes(builder, result, sizes);
}

Value *with_constant_on_the_right(Builder *builder, const Node *node) {
  if (!value_is_weight(node->inputs.at[0]) || value_is_weight(node->inputs.at[1])) return NULL;
  Attributes attributes = node->attributes;
  attributes.transpose_a = !node->attributes.transpose_b;
  attributes.transpose_b = !node->attributes.transpose_a;
  Value *product = build_changed(builder, node, &attributes, VALUES(node->inputs.at[1], node->inputs.at[0]));
  return transpose(builder, product, permutation_swapping(rank_of(product), -1, -2));
}

// Zeros after the input make the whole result long enough.
Value *transposed_then_cropped(Builder *builder, const Node *node) {
  const Type *result = output_type(node);
  const Attributes *own = &node->attributes;
  Value *x = node->inputs.at[0];
  if (!type_is_static(result) || !type_is_static(&x->type)) return NULL;
  const int64_t none[MAX_RANK] = {0};
  int64_t added[MAX_RANK] = {0};
  int64_t starts[MAX_RANK] = {0};
  bool is_whole = true;
  for (int i = 0; i < spatial_rank(node); i++) {
    int axis = i + 1;
    int64_t excess = (x->type.dims[axis].constant - 1) * own->strides[i] + own->kernel[i] - result->dims[axis].constant;
    starts[axis] = window_is_padded_as(node, PADDING_EXPLICIT) ? 0 : max64(excess, 0) / 2;
    added[axis] = ceil_divide(max64(-excess, 0), own->strides[i]);
    is_whole &= excess == 0;
  }
  if (is_whole && window_is_padded_as(node, PADDING_EXPLICIT)) return NULL;
  Attributes attributes = *own;
  attributes.padding = PADDING_EXPLICIT;
  memset(attributes.pad_begin, 0, sizeof attributes.pad_begin);
  memset(attributes.pad_end, 0, sizeof attributes.pad_end);
  x = pad(builder, x, integer_vector(builder, result->rank, none), integer_vector(builder, result->rank, added),
          scalar_like(builder, x, 0));
  Value *whole = build_changed(builder, node, &attributes, VALUES(x, node->inputs.at[1], node_input(node, 2)));
  for (int axis = 1; axis < result->rank - 1; axis++)
    whole = slice(builder, whole, axis, starts[axis], starts[axis] + result->dims[axis].constant);
  return whole;
}

// Each channel is repeated for each of its filters.
Value *without_depth_multiplier(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  Attributes attributes = node->attributes;
  if (!conv_is_depthwise(node) || !type_is_static(&x->type) || x->type.rank != 4) return NULL;
  int64_t channels = output_type(node)->dims[3].constant;
  if (channels == attributes.groups) return NULL;
  Value *column = reshape(builder, x, INTEGERS_OF(builder, -1, x->type.dims[2].constant, attributes.groups, 1));
  Value *copies =
      build(builder, OP_TILE, NULL, VALUES(column, INTEGERS_OF(builder, 1, 1, 1, channels / attributes.groups)));
  Type shape = x->type;
  shape.dims[3] = dim_of(channels);
  attributes.groups = (int32_t)channels;
  Values inputs = values_copy(builder->arena, node->inputs);
  inputs.at[0] = reshape_to(builder, copies, &shape, false);
  return build_changed(builder, node, &attributes, inputs);
}

// ---- Types

Value *giving_int32(Builder *builder, const Node *node) {
  Attributes attributes = node->attributes;
  if (output_type(node)->dtype == DTYPE_INT32) return NULL;
  attributes.dtype = DTYPE_INT32;
  return cast(builder, build_changed(builder, node, &attributes, node->inputs), output_type(node)->dtype);
}

// int64 or a half float that only passes between two casts is skipped. Flags go through float32.
Value *cast_in_steps(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  DType from = x->type.dtype;
  DType to = node->attributes.dtype;
  const Node *earlier = from == DTYPE_INT64 ? producer_of(x, OP_CAST) : NULL;
  if (earlier) {
    Value *source = earlier->inputs.at[0];
    bool is_whole = dtype_in(source->type.dtype, INTEGERS | BOOLEANS) && source->type.dtype != DTYPE_UINT64;
    if (is_whole || to == DTYPE_INT32) return cast(builder, source, to);
  }
  const Node *rounding = dtype_in(from, HALF_FLOATS) ? producer_of(x, OP_CAST) : NULL;
  if (rounding && input_type(rounding, 0)->dtype == to) return rounding->inputs.at[0];
  if (x->type.quantization) return NULL;
  if (to == DTYPE_BOOL && (from == DTYPE_FLOAT32 || from == DTYPE_INT32))
    return with_number(builder, OP_NOT_EQUAL, x, 0);
  return from == DTYPE_BOOL && to == DTYPE_INT32 ? cast(builder, cast(builder, x, DTYPE_FLOAT32), to) : NULL;
}

// ---- Pointwise

Value *ceil_by_floor(Builder *builder, const Node *node) {
  return unary(builder, OP_NEG, unary(builder, OP_FLOOR, unary(builder, OP_NEG, node->inputs.at[0])));
}

// Zeros and NaNs pass as they are.
Value *sign_by_comparing(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  Value *rest = where(builder, with_number(builder, OP_LESS, x, 0), scalar_like(builder, x, -1), x);
  return where(builder, with_number(builder, OP_GREATER, x, 0), scalar_like(builder, x, 1), rest);
}

Value *power_by_products(Builder *builder, const Node *node) {
  enum { MAX_EXPONENT = 64 };
  Value *x = node->inputs.at[0];
  double base = 0;
  double exponent = 0;
  if (x->type.dtype != DTYPE_FLOAT32) return NULL;
  if (constant_scalar(x, &base) && base > 0 && same_shape(input_type(node, 1), output_type(node)))
    return unary(builder, OP_EXP, with_number(builder, OP_MUL, node->inputs.at[1], log(base)));
  if (!constant_scalar(node->inputs.at[1], &exponent) || !same_shape(&x->type, output_type(node))) return NULL;
  if (exponent == 0 || !(fabs(exponent) <= MAX_EXPONENT) || fmod(exponent, 0.25) != 0) return NULL;
  while (fmod(exponent, 1) != 0) {
    x = unary(builder, OP_SQRT, x);
    exponent *= 2;
  }
  Value *result = NULL;
  for (int bits = (int)fabs(exponent); bits; bits /= 2) {
    if (bits % 2) result = result ? binary(builder, OP_MUL, result, x) : x;
    x = binary(builder, OP_MUL, x, x);
  }
  return exponent > 0 ? result : binary(builder, OP_DIV, scalar_like(builder, x, 1), result);
}

Value *logic_by_arithmetic(Builder *builder, const Node *node) {
  Value *first = cast(builder, node->inputs.at[0], DTYPE_FLOAT32);
  if (node->op == OP_NOT) return with_number(builder, OP_LESS, first, 0.5);
  return with_number(builder, OP_GREATER,
                     binary(builder, OP_ADD, first, cast(builder, node->inputs.at[1], DTYPE_FLOAT32)), 0.5);
}

Value *plain_running_sum(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  Attributes attributes = node->attributes;
  Axes axes = AXES((int8_t)attributes.axis);
  if (attributes.reverse) {
    attributes.reverse = false;
    return reversed(builder, build_changed(builder, node, &attributes, VALUES(reversed(builder, x, axes))), axes);
  }
  if (!attributes.exclusive) return NULL;
  attributes.exclusive = false;
  int64_t before[MAX_RANK] = {0};
  const int64_t after[MAX_RANK] = {0};
  before[attributes.axis] = 1;
  Value *shifted =
      pad(builder, x, integer_vector(builder, rank_of(x), before), integer_vector(builder, rank_of(x), after), NULL);
  return build_changed(builder, node, &attributes, VALUES(slice(builder, shifted, attributes.axis, 0, -1)));
}

bool has_one_slope_for_each_channel(const Node *node) {
  const Type *x = input_type(node, 0);
  const Type *slopes = input_type(node, 1);
  return node->inputs.at[1]->is_constant && x->rank > 0 && slopes->rank > 0 && slopes->rank <= x->rank &&
         dim_is(slopes->dims[slopes->rank - 1], type_count(slopes)) && dim_is(x->dims[x->rank - 1], type_count(slopes));
}

Value *with_slopes_as_vector(Builder *builder, const Node *node) {
  return build_with_input(builder, node, 1, flattened(builder, node->inputs.at[1]));
}

// Codes take a PRELU, whose slope is one step of its own scale.
Value *without_leaky_relu(Builder *builder, const Node *node) {
  static const int32_t zero = 0;
  Value *x = node->inputs.at[0];
  Attributes attributes = node->attributes;
  if (!x->type.quantization)
    return binary(builder, attributes.alpha <= 1 ? OP_MAX : OP_MIN, x,
                  with_number(builder, OP_MUL, x, attributes.alpha));
  if (!x->type.rank || !dim_is_known(x->type.dims[x->type.rank - 1]) || !(attributes.alpha > 0)) return NULL;
  const float *scale = arena_copy(builder->arena, &attributes.alpha, sizeof *scale);
  Type type = {x->type.dtype, 1, quantization_new(builder->arena, PER_TENSOR, 1, scale, &zero),
               .dims = {x->type.dims[x->type.rank - 1]}};
  Tensor slopes = tensor_new(builder->arena, &type);
  for (int64_t i = 0; i < slopes.dims[0]; i++) tensor_set_integer(&slopes, i, 1);
  attributes.alpha = 0;
  return build(builder, OP_PRELU, &attributes, VALUES(x, constant_copy(builder->arena, &type, slopes.data)));
}
