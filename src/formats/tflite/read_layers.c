// Convolution, pooling, products, resizing, activations and conversions.
#include <math.h>

#include "base/numbers.h"
#include "formats/tflite/reader.h"
#include "ops/windows.h"
#include "recipes/fake_quant.h"

// A layer on floats may keep its weights in fewer bits.
static Value *build_layer(Import *import, Op op, Attributes attributes, Value *x, Value *weight, Value *bias) {
  if (x->type.quantization && dtype_in(weight->type.dtype, FLOATS)) { // as a weight in blocks is
    Value *reals = dequantize(import->builder, x);
    return stored_as_declared(
        import, build(import->builder, op, &attributes, VALUES(reals, weight, as_reals(import->builder, bias))));
  }
  if (!x->type.quantization) weight = float_weight(import->builder, weight, x->type.dtype);
  return build_result(import, op, attributes, VALUES(x, weight, bias));
}

static int32_t positive_option(const Import *import, const char *name) {
  int64_t value = options_field(import->options->type, name) ? option(import, name) : 1;
  require(value > 0, "%s is not positive", name);
  return (int32_t)value;
}

static Attributes read_window(const Import *import) {
  Attributes attributes = {.channels_last = true,
                           .padding =
                               option(import, "padding") == TFL_PADDING__SAME ? PADDING_SAME_UPPER : PADDING_EXPLICIT};
  int first = import->options->type != TFL_CONV_3D_OPTIONS;
  for (int i = first; i < MAX_SPATIAL_RANK; i++) {
    attributes.strides[i - first] = positive_option(import, window_options[i].stride);
    attributes.dilations[i - first] = positive_option(import, window_options[i].dilation);
    attributes.kernel[i - first] = positive_option(import, window_options[i].kernel);
  }
  return attributes;
}

static Value *read_conv(Import *import) {
  Attributes attributes = read_window(import);
  Value *x = operand(import, 0);
  Value *filter = operand(import, 1);
  int rank = import->row->builtin == BUILTIN(CONV_3D) ? 5 : 4;
  if (import->row->builtin == BUILTIN(DEPTHWISE_CONV_2D)) filter = transpose(import->builder, filter, AXES(3, 1, 2, 0));
  if (import->row->builtin == BUILTIN(CONV_3D)) filter = transpose(import->builder, filter, AXES(4, 0, 1, 2, 3));
  require_rank(import->arena, &x->type, rank, "the input");
  require_rank(import->arena, &filter->type, rank, "the filter");
  Dim groups = dim_divide(import->arena, x->type.dims[rank - 1], filter->type.dims[rank - 1]);
  if (!dim_is_known(groups) && import->row->builtin == BUILTIN(DEPTHWISE_CONV_2D)) {
    groups = dim_divide(import->arena, filter->type.dims[0], dim_of(max64(option(import, "depth_multiplier"), 1)));
  }
  attributes.groups = dim_is_known(groups) ? checked_int32(groups.constant) : 1;
  return build_layer(import, OP_CONV, attributes, x, filter, optional_operand(import, 2));
}

// Computes the full result, and then cuts it or fills it up to a shape that is known only at run time.
static Value *transpose_conv_to_shape(Import *import, Attributes attributes, Value *filter) {
  Builder *builder = import->builder;
  int rank = rank_of(filter);
  bool is_same = attributes.padding != PADDING_EXPLICIT;
  attributes.padding = PADDING_EXPLICIT;
  Value *full = build(builder, OP_CONV_TRANSPOSE, &attributes,
                      VALUES(as_reals(builder, operand(import, 2)), float_weight(builder, filter, DTYPE_FLOAT32)));
  Value *sizes = slice(builder, cast(builder, operand(import, 0), DTYPE_INT64), 0, 1, rank - 1);
  Value *growth = binary(builder, OP_SUB, sizes, sizes_of(builder, full, axes_range(1, rank - 1)));
  Value *before = with_number(builder, OP_MUL, growth, 0);
  if (is_same) {
    Value *strides =
        slice(builder, INTEGERS_OF(builder, attributes.strides[0], attributes.strides[1], attributes.strides[2]), 0, 0,
              rank - 2);
    Value *covered =
        with_number(builder, OP_ADD, binary(builder, OP_FLOOR_MOD, with_number(builder, OP_SUB, sizes, 1), strides), 1);
    Value *total = binary(builder, OP_SUB, covered, sizes_of(builder, filter, axes_range(1, rank - 1)));
    before = with_number(builder, OP_DIV, with_number(builder, OP_MIN, total, 0), 2);
  }
  Value *none = INTEGERS_OF(builder, 0);
  Value *result = pad_or_cut(builder, full, concat(builder, VALUES(none, before, none), 0),
                             concat(builder, VALUES(none, binary(builder, OP_SUB, growth, before), none), 0));
  if (optional_operand(import, 3)) result = binary(builder, OP_ADD, result, float_operand(import, 3));
  import->source->is_spelled_out = true;
  return stored_as_declared(import, result);
}

// The padding is that of the convolution which would take the given result back to the input.
static Value *read_transpose_conv(Import *import) {
  enum { ANY_LARGE_SIZE = 1 << 20 }; // the padding does not depend on it
  Arena *arena = import->arena;
  Attributes attributes = read_window(import);
  Value *x = operand(import, 2);
  Axes order = import->row->builtin == BUILTIN(TRANSPOSE_CONV) ? AXES(3, 1, 2, 0) : AXES(4, 0, 1, 2, 3);
  Value *filter = transpose(import->builder, operand(import, 1), order);
  require_rank(arena, &x->type, order.count, "the input");
  const Dim *shape = operand_contents(arena, operand(import, 0), order.count, "the output shape");
  for (int i = 0; i < order.count - 2; i++) {
    attributes.kernel[i] = checked_int32(filter->type.dims[i + 1].constant);
    Dim growth =
        dim_subtract(arena, shape[i + 1], dim_multiply(arena, x->type.dims[i + 1], dim_of(attributes.strides[i])));
    if (!dim_is_known(growth)) return transpose_conv_to_shape(import, read_window(import), filter);
    int64_t size = dim_is_known(x->type.dims[i + 1]) ? x->type.dims[i + 1].constant : ANY_LARGE_SIZE;
    int64_t like_size = checked_multiply(size, attributes.strides[i]);
    int64_t before = window_margins(&attributes, attributes.padding, i, checked_add(like_size, growth.constant)).before;
    attributes.pad_begin[i] = checked_int32(before);
    attributes.pad_end[i] =
        checked_int32(window_extent(&attributes, i) - attributes.strides[i] - before - checked_int32(growth.constant));
  }
  attributes.padding = PADDING_EXPLICIT;
  return build_layer(import, OP_CONV_TRANSPOSE, attributes, x, filter, optional_operand(import, 3));
}

static Value *read_pool(Import *import) {
  require_rank(import->arena, &operand(import, 0)->type, 4, "the input");
  return build_result(import, import->row->op, read_window(import), VALUES(operand(import, 0)));
}

static Value *read_l2_pool(Import *import) {
  Value *x = float_operand(import, 0);
  require_rank(import->arena, &x->type, 4, "the input");
  Attributes window = read_window(import);
  return unary(import->builder, OP_SQRT,
               build(import->builder, OP_AVERAGE_POOL, &window, VALUES(binary(import->builder, OP_MUL, x, x))));
}

static Value *read_fully_connected(Import *import) {
  Value *x = operand(import, 0);
  Value *weight = unshuffled_weight(import, operand(import, 1));
  Value *bias = optional_operand(import, 2);
  require_rank(import->arena, &weight->type, 2, "the weight");
  int rank = rank_of(x);
  bool is_rows =
      rank >= 2 && (option(import, "keep_num_dims") || (rank == 2 && dim_equal(x->type.dims[1], weight->type.dims[1])));
  if (!is_rows)
    x = reshape_by_sizes(import->builder, x,
                         VALUES(INTEGERS_OF(import->builder, -1), size_of(import->builder, weight, 1)));
  if (bias) bias = flattened(import->builder, bias);
  Value *result = build_layer(import, OP_MATMUL, (Attributes){.transpose_b = true}, x, weight, bias);
  return rank == 1 && option(import, "keep_num_dims") ? squeeze(import->builder, result, AXES(0)) : result;
}

static Value *read_batch_matmul(Import *import) {
  Attributes attributes = {.transpose_a = option(import, "adj_x"), .transpose_b = option(import, "adj_y")};
  Values factors = VALUES(operand(import, 0), operand(import, 1));
  if (factors.at[0]->type.dtype != DTYPE_INT8 || declared_result(import).dtype != DTYPE_INT32)
    return build_layer(import, OP_MATMUL, attributes, factors.at[0], factors.at[1], NULL);
  // These are the sums of the codes' products, without regard to zero points.
  import->source->is_spelled_out = true;
  for (int i = 0; i < factors.count; i++)
    factors.at[i] = cast(import->builder, retype(import->builder, factors.at[i], NULL), DTYPE_INT32);
  return build(import->builder, OP_MATMUL, &attributes, factors);
}

static Value *read_resize(Import *import) {
  Sampling sampling = import->row->builtin == BUILTIN(RESIZE_BILINEAR) ? SAMPLE_LINEAR : SAMPLE_NEAREST;
  for (const ResizeRule *rule = resize_rules; rule < resize_rules + RESIZE_RULE_COUNT; rule++) {
    if (rule->attributes.sampling != sampling || rule->align_corners != !!option(import, "align_corners") ||
        rule->half_pixel_centers != !!option(import, "half_pixel_centers")) {
      continue;
    }
    Attributes attributes = rule->attributes;
    attributes.axes = AXES(1, 2);
    return build(import->builder, OP_RESIZE, &attributes, VALUES(operand(import, 0), operand(import, 1)));
  }
  fail("align_corners and half_pixel_centers are both set");
}

// ---- Activations and normalisation

static Value *read_clip(Import *import) {
  const NamedClip *named = named_clips;
  while (named->builtin != import->row->builtin) named++;
  return build_result(import, OP_CLIP, (Attributes){.low = named->low, .high = named->high}, all_operands(import));
}

static Value *read_leaky(Import *import) {
  float alpha = import->row->op == OP_ELU ? 1 : real_option(import, "alpha");
  return build_result(import, import->row->op, (Attributes){.alpha = alpha}, all_operands(import));
}

static Value *read_gelu(Import *import) {
  return build_result(import, option(import, "approximate") ? OP_GELU_TANH : OP_GELU, (Attributes){0},
                      all_operands(import));
}

static Value *read_softmax(Import *import) {
  Value *x = operand(import, 0);
  double beta = import->row->op == OP_SOFTMAX ? real_option(import, "beta") : 1;
  if (beta == 1) return build_result(import, import->row->op, (Attributes){.axis = -1}, VALUES(x));
  import->source->is_spelled_out = true;
  x = with_number(import->builder, OP_MUL, as_reals(import->builder, x), beta);
  return stored_as_declared(import, build(import->builder, OP_SOFTMAX, ATTRIBUTES(.axis = -1), VALUES(x)));
}

static Value *read_l2_normalization(Import *import) {
  Builder *builder = import->builder;
  Value *x = as_reals(builder, operand(import, 0));
  Value *norm = unary(builder, OP_SQRT, reduce(builder, OP_REDUCE_SUM, binary(builder, OP_MUL, x, x), AXES(-1), true));
  return stored_as_declared(import, binary(builder, OP_DIV, x, with_number(builder, OP_MAX, norm, 1e-6)));
}

static Value *read_lrn(Import *import) {
  Attributes attributes = {.channels_last = true,
                           .size = checked_int32(2 * option(import, "radius") + 1),
                           .alpha = real_option(import, "alpha"),
                           .beta = real_option(import, "beta"),
                           .epsilon = real_option(import, "bias")};
  return build_result(import, OP_LRN, attributes, all_operands(import));
}

static Value *read_conversion(Import *import) {
  return stored_as_declared(import, as_reals(import->builder, operand(import, 0)));
}

static Value *read_dequantize(Import *import) {
  Value *x = operand(import, 0);
  const Node *blocks = producer_of(x, OP_DEQUANTIZE_BLOCKS); // the layers after this multiply by floats
  if (blocks) return build_changed(import->builder, blocks, ATTRIBUTES(.dtype = DTYPE_FLOAT32), blocks->inputs);
  require(x->type.quantization || dtype_in(x->type.dtype, FLOATS), "its input has no scale");
  return cast(import->builder, as_reals(import->builder, x), DTYPE_FLOAT32);
}

static Value *read_fake_quant(Import *import) {
  Value *x = operand(import, 0);
  return fake_quantize(import->builder, x, scalar_like(import->builder, x, real_option(import, "min")),
                       scalar_like(import->builder, x, real_option(import, "max")), option(import, "num_bits"),
                       option(import, "narrow_range"));
}

const BuiltinReader tflite_layer_readers[] = {
    {BUILTIN(CONV_2D), read_conv, .options = TFL_CONV_2D_OPTIONS},
    {BUILTIN(DEPTHWISE_CONV_2D), read_conv, .options = TFL_DEPTHWISE_CONV_2D_OPTIONS},
    {BUILTIN(CONV_3D), read_conv, .options = TFL_CONV_3D_OPTIONS},
    {BUILTIN(TRANSPOSE_CONV), read_transpose_conv, .options = TFL_TRANSPOSE_CONV_OPTIONS},
    {BUILTIN(CONV_3D_TRANSPOSE), read_transpose_conv, .options = TFL_CONV_3D_OPTIONS},
    {BUILTIN(MAX_POOL_2D), read_pool, OP_MAX_POOL, TFL_POOL_2D_OPTIONS},
    {BUILTIN(AVERAGE_POOL_2D), read_pool, OP_AVERAGE_POOL, TFL_POOL_2D_OPTIONS},
    {BUILTIN(L2_POOL_2D), read_l2_pool, .options = TFL_POOL_2D_OPTIONS, .is_composite = true},
    {BUILTIN(FULLY_CONNECTED), read_fully_connected, .options = TFL_FULLY_CONNECTED_OPTIONS},
    {BUILTIN(BATCH_MATMUL), read_batch_matmul, .options = TFL_BATCH_MAT_MUL_OPTIONS},
    {BUILTIN(RESIZE_BILINEAR), read_resize, .options = TFL_RESIZE_BILINEAR_OPTIONS},
    {BUILTIN(RESIZE_NEAREST_NEIGHBOR), read_resize, .options = TFL_RESIZE_NEAREST_NEIGHBOR_OPTIONS},
    {BUILTIN(RELU), read_clip},
    {BUILTIN(RELU6), read_clip},
    {BUILTIN(RELU_N1_TO_1), read_clip},
    {BUILTIN(RELU_0_TO_1), read_clip},
    {BUILTIN(LEAKY_RELU), read_leaky, OP_LEAKY_RELU, TFL_LEAKY_RELU_OPTIONS},
    {BUILTIN(ELU), read_leaky, OP_ELU},
    {BUILTIN(GELU), read_gelu, .options = TFL_GELU_OPTIONS},
    {BUILTIN(SOFTMAX), read_softmax, OP_SOFTMAX, TFL_SOFTMAX_OPTIONS},
    {BUILTIN(LOG_SOFTMAX), read_softmax, OP_LOG_SOFTMAX},
    {BUILTIN(L2_NORMALIZATION), read_l2_normalization, .options = TFL_L2_NORM_OPTIONS, .is_composite = true},
    {BUILTIN(LOCAL_RESPONSE_NORMALIZATION), read_lrn, .options = TFL_LOCAL_RESPONSE_NORMALIZATION_OPTIONS},
    {BUILTIN(QUANTIZE), read_conversion},
    {BUILTIN(STABLEHLO_CONVERT), read_conversion, .is_never_composite = true},
    {BUILTIN(DEQUANTIZE), read_dequantize, .is_never_composite = true},
    {BUILTIN(FAKE_QUANT), read_fake_quant, .options = TFL_FAKE_QUANT_OPTIONS, .is_composite = true},
    {0},
};
