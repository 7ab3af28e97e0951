// Convolution, pooling and normalisation.
#include "base/numbers.h"
#include "formats/onnx/layers.h"
#include "ops/windows.h"

// Reads a list with `rank` numbers for each of up to two destinations. Returns whether it is there.
static bool read_spatial(Import *import, const char *name, int rank, Spatial first, Spatial second) {
  const Value *list = ints_attribute(import, name);
  if (!list || type_count(&list->type) == 0) return false;
  require(type_count(&list->type) == (second ? 2 * rank : rank), "'%s' does not fit %d spatial axes", name, rank);
  const int64_t *numbers = constant_integers(import->arena, list);
  for (int i = 0; i < rank; i++) {
    first[i] = checked_int32(numbers[i]);
    if (second) second[i] = checked_int32(numbers[rank + i]);
  }
  return true;
}

Attributes read_window(Import *import, int rank) {
  enum { AUTO_PAD_VALID = PADDING_SAME_LOWER + 1 };
  require_supported(rank >= 1 && rank <= MAX_SPATIAL_RANK, "it has %d spatial axes; 1 to 3 are supported", rank);
  Attributes attributes = {.strides = {1, 1, 1}, .dilations = {1, 1, 1}};
  read_spatial(import, "kernel_shape", rank, attributes.kernel, NULL);
  read_spatial(import, "strides", rank, attributes.strides, NULL);
  read_spatial(import, "dilations", rank, attributes.dilations, NULL);
  for (int i = 0; i < rank; i++)
    require(attributes.strides[i] > 0 && attributes.dilations[i] > 0, "a stride or dilation is not positive");
  int padding = choice_attribute(import, "auto_pad", onnx_paddings, PADDING_EXPLICIT);
  ignore_attribute(import, "pads");
  if (padding == PADDING_EXPLICIT) read_spatial(import, "pads", rank, attributes.pad_begin, attributes.pad_end);
  attributes.padding = padding == AUTO_PAD_VALID ? PADDING_EXPLICIT : (Padding)padding;
  return attributes;
}

// Says a transposed convolution's output_padding, output_shape and auto_pad as explicit padding.
static void resolve_transposed_padding(Import *import, Attributes *attributes, int rank) {
  Spatial extra = {0};
  Spatial wanted = {0};
  read_spatial(import, "output_padding", rank, extra, NULL);
  bool has_shape = read_spatial(import, "output_shape", rank, wanted, NULL);
  for (int i = 0; i < rank; i++) {
    attributes->kernel[i] = checked_int32(input(import, 1)->type.dims[i + 2].constant);
    int64_t total = window_extent(attributes, i) + extra[i] - attributes->strides[i];
    if (has_shape) {
      Dim size = input(import, 0)->type.dims[checked_axis(i + 2, input(import, 0)->type.rank)];
      require(dim_is_known(size), "output_shape needs an input of known size");
      total = checked_add(total - wanted[i], checked_multiply(size.constant, attributes->strides[i]));
    }
    if (has_shape || attributes->padding != PADDING_EXPLICIT) {
      int64_t cut = max64(total, 0);
      attributes->pad_begin[i] = checked_int32(attributes->padding == PADDING_SAME_UPPER ? cut / 2 : cut - cut / 2);
      attributes->pad_end[i] = checked_int32((has_shape ? total : cut) - attributes->pad_begin[i]);
    }
    attributes->pad_end[i] = checked_int32((int64_t)attributes->pad_end[i] - extra[i]);
  }
  attributes->padding = PADDING_EXPLICIT;
}

Attributes read_conv_attributes(Import *import, const Value *filter) {
  int rank = rank_of(filter) - 2;
  Attributes attributes = read_window(import, rank);
  attributes.groups = checked_int32(int_attribute(import, "group", 1));
  if (import->row->op == OP_CONV_TRANSPOSE) resolve_transposed_padding(import, &attributes, rank);
  return attributes;
}

static Value *read_conv(Import *import) {
  Attributes attributes = read_conv_attributes(import, input(import, 1));
  return build(import->builder, import->row->op, &attributes,
               VALUES(input(import, 0), input(import, 1), optional_input(import, 2)));
}

Attributes read_pool_window(Import *import) {
  const Value *kernel = ints_attribute(import, "kernel_shape");
  require(kernel, "the attribute 'kernel_shape' is missing");
  int rank = checked_rank(type_count(&kernel->type));
  const Type *data = &input(import, 0)->type;
  if (data->rank != UNRANKED) require_rank(import->arena, data, rank + 2, "the input");
  Attributes attributes = read_window(import, rank);
  attributes.ceil_mode = int_attribute(import, "ceil_mode", 0) && attributes.padding == PADDING_EXPLICIT;
  return attributes;
}

static Value *read_pool(Import *import) {
  if (import->row->op == OP_MAX_POOL && import->output_count > 1)
    return read_as_composite(import, read_max_pool_with_indices);
  Attributes attributes = read_pool_window(import);
  attributes.counts_padding = int_attribute(import, "count_include_pad", 0);
  ignore_attribute(import, "storage_order"); // of the indices
  return build(import->builder, import->row->op, &attributes, import->inputs);
}

static Value *read_global_pool(Import *import) {
  return reduce(import->builder, import->row->op, input(import, 0), axes_range(2, rank_of(input(import, 0))), true);
}

static double norm_order(Import *import) {
  double order = import->opset < 2 ? float_attribute(import, "p", 2) : (double)int_attribute(import, "p", 2);
  require(order > 0, "p is not positive");
  return order;
}

static Value *norm_terms(Builder *builder, Value *x, double order) {
  if (order == 2) return binary(builder, OP_MUL, x, x);
  return order == 1 ? unary(builder, OP_ABS, x) : with_number(builder, OP_POW, unary(builder, OP_ABS, x), order);
}

static Value *norm_of_sum(Builder *builder, Value *sum, double order) {
  if (order == 2) return unary(builder, OP_SQRT, sum);
  return order == 1 ? sum : with_number(builder, OP_POW, sum, 1 / order);
}

static Value *norm_over(Builder *builder, Value *x, Axes axes, double order) {
  Value *terms = norm_terms(builder, widened(builder, x), order);
  return cast(builder, norm_of_sum(builder, reduce(builder, OP_REDUCE_SUM, terms, axes, true), order), x->type.dtype);
}

// A sum is an average whose windows all have the full count of taps, so rounding up is said as more padding.
static Value *read_lp_pool(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  double order = norm_order(import);
  Attributes own = read_pool_window(import);
  Attributes padded = own;
  padded.ceil_mode = false;
  padded.counts_padding = true;
  double taps = 1;
  for (int i = 0; i < rank_of(x) - 2; i++) {
    int64_t overhang = window_count_offset(&own, i) - window_count_offset(&padded, i);
    padded.pad_end[i] = checked_int32(own.pad_end[i] + overhang);
    taps *= own.kernel[i];
  }
  Value *mean = build(builder, OP_AVERAGE_POOL, &padded, VALUES(norm_terms(builder, widened(builder, x), order)));
  return cast(builder, norm_of_sum(builder, with_number(builder, OP_MUL, mean, taps), order), x->type.dtype);
}

static Value *read_global_lp_pool(Import *import) {
  return norm_over(import->builder, input(import, 0), axes_range(2, rank_of(input(import, 0))), norm_order(import));
}

// ---- Normalisation

static Value *channel_operand(Import *import, int index) {
  Value *x = input(import, 0);
  Value *operand = cast(import->builder, input(import, index), x->type.dtype);
  return rank_of(operand) == 1 && rank_of(x) > 1 ? along_axis(import->builder, operand, 1, rank_of(x)) : operand;
}

typedef struct {
  Value *mean, *variance;
} Moments;

static Moments moments_over(Builder *builder, Value *x, Axes axes) {
  Value *mean = reduce(builder, OP_REDUCE_MEAN, x, axes, true);
  return (Moments){mean, reduce(builder, OP_REDUCE_MEAN, binary(builder, OP_SQUARED_DIFFERENCE, x, mean), axes, true)};
}

static Value *normalize_batch(Import *import, Moments moments) {
  Builder *builder = import->builder;
  Value *variance = with_number(builder, OP_ADD, moments.variance, float_attribute(import, "epsilon", 1e-5F));
  Value *factor = binary(builder, OP_DIV, channel_operand(import, 1), unary(builder, OP_SQRT, variance));
  Value *offset = binary(builder, OP_SUB, channel_operand(import, 2), binary(builder, OP_MUL, moments.mean, factor));
  return binary(builder, OP_ADD, binary(builder, OP_MUL, input(import, 0), factor), offset);
}

// After the result come the running mean and variance, and in old opsets those of the batch.
static Value *read_training_batch_normalization(Import *import) {
  enum { MEAN = 3, VARIANCE };
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  Axes axes = rank_of(input(import, MEAN)) > 1 ? AXES(0) : axes_complement(AXES(1), rank_of(x));
  Moments batch = moments_over(builder, x, axes);
  float momentum = float_attribute(import, "momentum", 0.9F);
  Value *running[2];
  Value *own[] = {batch.mean, batch.variance};
  for (int i = 0; i < COUNT_OF(own); i++) {
    Value *earlier = input(import, MEAN + i);
    own[i] = cast(builder, reshape(builder, own[i], shape_of(builder, earlier)), earlier->type.dtype);
    running[i] = binary(builder, OP_ADD, with_number(builder, OP_MUL, earlier, momentum),
                        with_number(builder, OP_MUL, own[i], 1 - momentum));
  }
  return build_tuple(builder, VALUES(normalize_batch(import, batch), running[0], running[1], own[0], own[1]));
}

static Value *read_batch_normalization(Import *import) {
  ignore_attribute(import, "momentum");
  ignore_attribute(import, "is_test"); // the number of outputs says the same
  ignore_attribute(import, "spatial"); // and so do the shapes of the statistics
  if (int_attribute(import, "training_mode", import->opset < 14 && import->output_count > 1))
    return read_as_composite(import, read_training_batch_normalization);
  return normalize_batch(import, (Moments){channel_operand(import, 3), channel_operand(import, 4)});
}

static Value *normalize(Import *import, Axes axes, Values operands) {
  ignore_attribute(import, "stash_type"); // the least precision of the statistics
  Attributes attributes = {
      .axes = axes, .epsilon = float_attribute(import, "epsilon", 1e-5F), .uncentered = import->row->op == OP_RSQRT};
  return build(import->builder, OP_NORMALIZE, &attributes, operands);
}

static Axes trailing_axes(Import *import) {
  int axis = axis_attribute(import, "axis", -1);
  return axes_range(axis, axis < 0 ? 0 : rank_of(input(import, 0)));
}

static Value *read_layer_statistics(Import *import) {
  Builder *builder = import->builder;
  DType dtype = dtype_from_onnx(int_attribute(import, "stash_type", dtype_to_onnx(DTYPE_FLOAT32)));
  Moments moments = moments_over(builder, widened(builder, input(import, 0)), trailing_axes(import));
  Value *variance = with_number(builder, OP_ADD, moments.variance, float_attribute(import, "epsilon", 1e-5F));
  return build_tuple(builder, VALUES(normalize(import, trailing_axes(import), import->inputs),
                                     cast(builder, moments.mean, dtype),
                                     cast(builder, unary(builder, OP_RSQRT, variance), dtype)));
}

static Value *read_layer_normalization(Import *import) {
  if (import->output_count > 1) return read_as_composite(import, read_layer_statistics);
  return normalize(import, trailing_axes(import), import->inputs);
}

static Value *read_instance_normalization(Import *import) {
  Value *x = input(import, 0);
  return normalize(import, axes_range(2, rank_of(x)),
                   VALUES(x, channel_operand(import, 1), channel_operand(import, 2)));
}

// Before opset 21, the scale and the bias had an element for each group.
static Value *read_group_normalization(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  int64_t groups = int_attribute(import, "num_groups", 0);
  require(groups > 0, "num_groups is not positive");
  Value *grouped = reshape_by_sizes(builder, x, VALUES(size_of(builder, x, 0), INTEGERS_OF(builder, groups, -1)));
  bool is_per_group = import->opset < 21;
  Value *scale = is_per_group ? along_axis(builder, input(import, 1), 1, 3) : NULL;
  Value *bias = is_per_group ? along_axis(builder, input(import, 2), 1, 3) : NULL;
  x = reshape(builder, normalize(import, AXES(2), VALUES(grouped, scale, bias)), shape_of(builder, x));
  return is_per_group ? x
                      : binary(builder, OP_ADD, binary(builder, OP_MUL, x, channel_operand(import, 1)),
                               channel_operand(import, 2));
}

// A vector of zeros stays one.
static Value *read_lp_normalization(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  int64_t p = int_attribute(import, "p", 2);
  require(p == 1 || p == 2, "p is neither 1 nor 2");
  Value *norm = norm_over(builder, x, AXES((int8_t)axis_attribute(import, "axis", -1)), (double)p);
  return binary(builder, OP_DIV, x,
                where(builder, with_number(builder, OP_EQUAL, norm, 0), scalar_like(builder, x, 1), norm));
}

static Value *read_lrn(Import *import) {
  int32_t size = checked_int32(int_attribute(import, "size", 0));
  Attributes attributes = {.size = size,
                           .alpha = float_attribute(import, "alpha", 1e-4F) / (float)size,
                           .beta = float_attribute(import, "beta", 0.75F),
                           .epsilon = float_attribute(import, "bias", 1)};
  return build(import->builder, OP_LRN, &attributes, import->inputs);
}

const OperatorReader onnx_layer_readers[] = {
    {"Conv", read_conv, OP_CONV},
    {"ConvTranspose", read_conv, OP_CONV_TRANSPOSE},
    {"MaxPool", read_pool, OP_MAX_POOL},
    {"AveragePool", read_pool, OP_AVERAGE_POOL},
    {"GlobalMaxPool", read_global_pool, OP_REDUCE_MAX},
    {"GlobalAveragePool", read_global_pool, OP_REDUCE_MEAN},
    {"LpPool", read_lp_pool, .is_composite = true},
    {"GlobalLpPool", read_global_lp_pool, .is_composite = true},
    {"BatchNormalization", read_batch_normalization},
    {"LayerNormalization", read_layer_normalization},
    {"RMSNormalization", read_layer_normalization, OP_RSQRT},
    {"InstanceNormalization", read_instance_normalization},
    {"GroupNormalization", read_group_normalization, .is_composite = true},
    {"LpNormalization", read_lp_normalization, .is_composite = true},
    {"LRN", read_lrn},
    {"LSTM", read_recurrent, OP_LSTM},
    {"GRU", read_recurrent, OP_GRU},
    {"RNN", read_recurrent, OP_RNN},
    {0},
};
