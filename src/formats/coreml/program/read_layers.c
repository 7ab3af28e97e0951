// Convolution, pooling, products and normalisation.
#include <math.h>

#include "base/numbers.h"
#include "formats/coreml/operations.h"
#include "formats/coreml/program/reader.h"
#include "ops/formulas.h"
#include "ops/windows.h"
#include "recipes/einsum.h"
#include "recipes/precision.h"
#include "recipes/statistics.h"

// ---- Windows

static void spatial_argument(Operation *operation, const char *parameter, int rank, Spatial sizes) {
  const int64_t *numbers = ints_argument(operation, parameter, rank);
  for (int i = 0; i < rank; i++) {
    sizes[i] = numbers ? (int32_t)numbers[i] : 1;
    require(sizes[i] > 0, "its argument '%s' is not positive", parameter);
  }
}

static Attributes window_arguments(Operation *operation, const Value *x) {
  enum { CUSTOM = PADDING_SAME_LOWER + 1 };
  static const char *const paddings[] = {"valid", "same", "same_lower", "custom", NULL};
  int rank = rank_of(x) - 2;
  require_supported(rank >= 1 && rank <= MAX_SPATIAL_RANK, "it has %d spatial axes; 1 to 3 are supported", rank);
  int padding = choice_argument(operation, "pad_type", paddings, PADDING_EXPLICIT);
  Attributes attributes = {.padding = padding == CUSTOM ? PADDING_EXPLICIT : padding};
  spatial_argument(operation, "strides", rank, attributes.strides);
  optional_argument(operation, "pad"); // it is written even where it does not count
  const int64_t *amounts = padding == CUSTOM ? ints_argument(operation, "pad", 2 * rank) : NULL;
  for (int i = 0; amounts && i < rank; i++, amounts += 2) {
    attributes.pad_begin[i] = (int32_t)amounts[0];
    attributes.pad_end[i] = (int32_t)amounts[1];
  }
  return attributes;
}

// The result's size settles the padding at the end, and for "same" that at the start too.
static void settle_transposed_padding(Operation *operation, Attributes *attributes, const Value *x,
                                      const Value *filter) {
  int rank = rank_of(x);
  require_rank(operation->arena, &filter->type, rank, "the filter");
  const int64_t *shape = ints_argument(operation, "output_shape", rank);
  bool is_same = attributes->padding != PADDING_EXPLICIT;
  for (int i = 0; i < rank - 2 && (shape || is_same); i++) {
    Dim size = x->type.dims[i + 2];
    require(!shape || dim_is_known(size), "it has an output shape, but an input of a free size");
    attributes->kernel[i] = checked_int32(filter->type.dims[i + 2].constant);
    int64_t total = window_extent(attributes, i) - attributes->strides[i];
    if (shape) total = checked_add(total - shape[i + 2], checked_multiply(size.constant, attributes->strides[i]));
    if (is_same)
      attributes->pad_begin[i] = checked_int32((max64(total, 0) + (attributes->padding == PADDING_SAME_LOWER)) / 2);
    attributes->pad_end[i] = checked_int32(total - attributes->pad_begin[i]);
  }
  attributes->padding = PADDING_EXPLICIT;
}

static Value *read_conv(Operation *operation) {
  Value *x = argument(operation, "x");
  require_argument(operation, "weight");
  Value *filter = argument_like(operation, "weight", x);
  Attributes attributes = window_arguments(operation, x);
  spatial_argument(operation, "dilations", rank_of(x) - 2, attributes.dilations);
  attributes.groups = int_argument(operation, "groups", 1);
  if (operation->row->op == OP_CONV_TRANSPOSE) settle_transposed_padding(operation, &attributes, x, filter);
  return build(operation->builder, operation->row->op, &attributes,
               VALUES(x, filter, argument_like(operation, "bias", x)));
}

static Attributes pool_arguments(Operation *operation, const Value *x) {
  Attributes attributes = window_arguments(operation, x);
  require_argument(operation, "kernel_sizes");
  spatial_argument(operation, "kernel_sizes", rank_of(x) - 2, attributes.kernel);
  attributes.ceil_mode = flag_argument(operation, "ceil_mode");
  return attributes;
}

static Value *read_pool(Operation *operation) {
  Value *x = argument(operation, "x");
  Attributes attributes = pool_arguments(operation, x);
  if (operation->row->op == OP_AVERAGE_POOL)
    attributes.counts_padding = !flag_argument(operation, "exclude_padding_from_average");
  return build(operation->builder, operation->row->op, &attributes, VALUES(x));
}

static Value *read_l2_pool(Operation *operation) {
  Value *x = widened(operation->builder, argument(operation, "x"));
  return l2_pooled(operation->builder, x, pool_arguments(operation, x));
}

// ---- Products. A vector counts as one row on the left, and as one column on the right.

static Value *read_linear(Operation *operation) {
  Value *x = argument(operation, "x");
  require_rank(operation->arena, &argument(operation, "weight")->type, 2, "the weight");
  return matrix_product(operation->builder, x, argument_like(operation, "weight", x),
                        argument_like(operation, "bias", x), (Attributes){.transpose_b = true});
}

static Value *read_matmul(Operation *operation) {
  Value *x = argument(operation, "x");
  require_argument(operation, "y");
  Attributes attributes = {.transpose_a = flag_argument(operation, "transpose_x"),
                           .transpose_b = flag_argument(operation, "transpose_y")};
  return matrix_product(operation->builder, x, argument_like(operation, "y", x), NULL, attributes);
}

static Value *read_einsum(Operation *operation) {
  return einsum(operation->builder, text_argument(operation, "equation", ""), argument_list(operation, "values"));
}

static Value *read_attention(Operation *operation) {
  Builder *builder = operation->builder;
  Value *query = widened(builder, argument(operation, "query"));
  Value *features = cast(builder, as_scalar(builder, size_of(builder, query, rank_of(query) - 1)), query->type.dtype);
  query = binary(builder, OP_MUL, query, unary(builder, OP_RSQRT, features));
  Value *scores =
      build(builder, OP_MATMUL, ATTRIBUTES(.transpose_b = true), VALUES(query, argument_like(operation, "key", query)));
  Value *mask = optional_argument(operation, "attn_mask");
  if (mask && mask->type.dtype == DTYPE_BOOL)
    mask = where(builder, mask, scalar_like(builder, scores, 0), scalar_like(builder, scores, -INFINITY));
  if (mask) scores = binary(builder, OP_ADD, scores, cast(builder, mask, scores->type.dtype));
  Value *shares = build(builder, OP_SOFTMAX, ATTRIBUTES(.axis = -1), VALUES(scores));
  return binary(builder, OP_MATMUL, shares, argument_like(operation, "value", query));
}

// ---- Normalisation

static Value *read_batch_norm(Operation *operation) {
  Builder *builder = operation->builder;
  Value *x = widened(builder, argument(operation, "x"));
  require_argument(operation, "mean");
  require_argument(operation, "variance");
  Moments moments = {channel_argument(operation, "mean", x), channel_argument(operation, "variance", x)};
  Value *gamma = channel_argument(operation, "gamma", x);
  Value *beta = channel_argument(operation, "beta", x);
  return normalized_by(builder, x, moments, gamma ? gamma : scalar_like(builder, x, 1),
                       beta ? beta : scalar_like(builder, x, 0), real_argument(operation, "epsilon", 1e-5));
}

static Value *normalized(Operation *operation, Axes axes, Value *gamma, Value *beta) {
  Attributes attributes = {.axes = axes, .epsilon = (float)real_argument(operation, "epsilon", 1e-5)};
  return build(operation->builder, OP_NORMALIZE, &attributes, VALUES(argument(operation, "x"), gamma, beta));
}

static Value *read_instance_norm(Operation *operation) {
  Value *x = argument(operation, "x");
  Value *gamma = channel_argument(operation, "gamma", x);
  return normalized(operation, axes_range(2, rank_of(x)), gamma, channel_argument(operation, "beta", x));
}

static Value *read_layer_norm(Operation *operation) {
  Value *x = argument(operation, "x");
  Axes axes = axes_sorted(axes_checked(axes_argument(operation, "axes", rank_of(x)), rank_of(x)));
  Axes gaps = {0}; // the other axes, counted from the first normalised one
  for (int axis = axes.at[0]; axis < rank_of(x); axis++) {
    if (!axes_contain(axes, axis)) axes_append(&gaps, axis - axes.at[0]);
  }
  Value *parts[] = {argument_like(operation, "gamma", x), argument_like(operation, "beta", x)};
  for (int i = 0; i < COUNT_OF(parts); i++) {
    if (parts[i]) parts[i] = unsqueeze(operation->builder, parts[i], gaps);
  }
  return normalized(operation, axes, parts[0], parts[1]);
}

static Value *read_l2_normalization(Operation *operation) {
  Value *x = widened(operation->builder, argument(operation, "x"));
  return l2_normalized(operation->builder, x, real_argument(operation, "epsilon", 1e-6));
}

static Value *read_response_norm(Operation *operation) {
  Builder *builder = operation->builder;
  Attributes attributes = {.size = int_argument(operation, "size", 0)};
  attributes.alpha = (float)(real_argument(operation, "alpha", 1e-4) / attributes.size);
  attributes.beta = (float)real_argument(operation, "beta", 0.75);
  attributes.epsilon = (float)real_argument(operation, "k", 1);
  return response_norm(builder, &attributes, argument(operation, "x"));
}

const OperationReader mil_layer_readers[] = {
    {"conv", read_conv, OP_CONV},
    {"conv_transpose", read_conv, OP_CONV_TRANSPOSE},
    {"max_pool", read_pool, OP_MAX_POOL},
    {"avg_pool", read_pool, OP_AVERAGE_POOL},
    {"l2_pool", read_l2_pool},
    {"linear", read_linear},
    {"matmul", read_matmul},
    {"einsum", read_einsum},
    {"scaled_dot_product_attention", read_attention},
    {"batch_norm", read_batch_norm},
    {"instance_norm", read_instance_norm},
    {"layer_norm", read_layer_norm},
    {"l2_norm", read_l2_normalization},
    {"local_response_norm", read_response_norm},
    {"lstm", read_recurrent_operation, OP_LSTM},
    {"gru", read_recurrent_operation, OP_GRU},
    {"rnn", read_recurrent_operation, OP_RNN},
    {0},
};
