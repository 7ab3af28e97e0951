// Convolution, pooling, normalisation, resizing and recurrent layers.
#include <math.h>
#include <strings.h>

#include "base/numbers.h"
#include "formats/onnx/reader.h"
#include "ops/recurrent.h"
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

static Attributes read_window(Import *import, int rank) {
  enum { AUTO_PAD_VALID = PADDING_SAME_LOWER + 1 };
  require(rank >= 1 && rank <= MAX_SPATIAL_RANK, "it has %d spatial axes; 1 to 3 are supported", rank);
  Attributes attributes = {.strides = {1, 1, 1}, .dilations = {1, 1, 1}};
  read_spatial(import, "kernel_shape", rank, attributes.kernel, NULL);
  read_spatial(import, "strides", rank, attributes.strides, NULL);
  read_spatial(import, "dilations", rank, attributes.dilations, NULL);
  for (int i = 0; i < rank; i++)
    require(attributes.strides[i] && attributes.dilations[i], "a stride or dilation is zero");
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

static Value *read_pool(Import *import) {
  const Value *kernel = ints_attribute(import, "kernel_shape");
  require(kernel, "the attribute 'kernel_shape' is missing");
  Attributes attributes = read_window(import, checked_rank(type_count(&kernel->type)));
  attributes.ceil_mode = int_attribute(import, "ceil_mode", 0) && attributes.padding == PADDING_EXPLICIT;
  attributes.counts_padding = int_attribute(import, "count_include_pad", 0);
  ignore_attribute(import, "storage_order"); // of the indices, which are not supported
  return build(import->builder, import->row->op, &attributes, import->inputs);
}

static Value *read_global_pool(Import *import) {
  return reduce(import->builder, import->row->op, input(import, 0), axes_range(2, rank_of(input(import, 0))), true);
}

// ---- Normalisation

static Value *channel_operand(Import *import, int index) {
  Value *x = input(import, 0);
  Value *operand = cast(import->builder, input(import, index), x->type.dtype);
  return rank_of(operand) == 1 && rank_of(x) > 1 ? along_axis(import->builder, operand, 1, rank_of(x)) : operand;
}

static Value *read_batch_normalization(Import *import) {
  Builder *builder = import->builder;
  ignore_attribute(import, "momentum");
  ignore_attribute(import, "is_test");
  ignore_attribute(import, "spatial"); // the shapes of the statistics say the same
  require(!int_attribute(import, "training_mode", 0), "training mode is not supported");
  Value *variance = with_number(builder, OP_ADD, channel_operand(import, 4), float_attribute(import, "epsilon", 1e-5F));
  Value *factor = binary(builder, OP_DIV, channel_operand(import, 1), unary(builder, OP_SQRT, variance));
  Value *offset =
      binary(builder, OP_SUB, channel_operand(import, 2), binary(builder, OP_MUL, channel_operand(import, 3), factor));
  return binary(builder, OP_ADD, binary(builder, OP_MUL, input(import, 0), factor), offset);
}

static Value *normalize(Import *import, Axes axes, Values operands) {
  ignore_attribute(import, "stash_type"); // the least precision of the statistics
  Attributes attributes = {
      .axes = axes, .epsilon = float_attribute(import, "epsilon", 1e-5F), .uncentered = import->row->op == OP_RSQRT};
  return build(import->builder, OP_NORMALIZE, &attributes, operands);
}

static Value *read_layer_normalization(Import *import) {
  int axis = axis_attribute(import, "axis", -1);
  return normalize(import, axes_range(axis, axis < 0 ? 0 : rank_of(input(import, 0))), import->inputs);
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
  Value *grouped =
      reshape(builder, x, concat(builder, VALUES(size_of(builder, x, 0), INTEGERS_OF(builder, groups, -1)), 0));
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
  Value *terms = p == 1 ? unary(builder, OP_ABS, x) : binary(builder, OP_MUL, x, x);
  Value *norm = reduce(builder, OP_REDUCE_SUM, terms, AXES((int8_t)axis_attribute(import, "axis", -1)), true);
  if (p == 2) norm = unary(builder, OP_SQRT, norm);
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

// ---- Resizing

static bool leaves_axis(const Import *import, Value *amounts, Axes axes, int position) {
  Value *amount = pick(import->builder, amounts, AXES((int8_t)position));
  if (amounts->type.dtype == DTYPE_FLOAT32) return constant_is_near(amount, 1);
  const Dim *size = value_contents(import->arena, amount);
  return size && dim_equal(*size, input(import, 0)->type.dims[axes.at[position]]);
}

// Keeps the axes of the image: all but the batch and the channels, where those are seen to stay as they are.
static Value *resize_image(Import *import, Attributes *attributes, Value *amounts) {
  Axes axes = attributes->axes;
  Axes kept = axes_range(0, axes.count);
  if (axes.count >= 3 && axes.count == rank_of(input(import, 0)) && leaves_axis(import, amounts, axes, 0)) {
    if (leaves_axis(import, amounts, axes, 1)) {
      kept = axes_range(2, axes.count);
    } else if (leaves_axis(import, amounts, axes, axes.count - 1)) {
      kept = axes_range(1, axes.count - 1);
    }
  }
  attributes->axes = permutation_compose(axes, kept);
  return build(import->builder, OP_RESIZE, attributes, VALUES(input(import, 0), pick(import->builder, amounts, kept)));
}

// Upsample, and Resize before opset 11, have one rule.
static Value *read_resize(Import *import) {
  Value *x = input(import, 0);
  Attributes attributes = {.sampling =
                               choice_attribute(import, "mode", onnx_samplings, 0) ? SAMPLE_LINEAR : SAMPLE_NEAREST,
                           .coordinates = ASYMMETRIC,
                           .rounding = ROUND_DOWN};
  attributes.axes = axes_checked(constant_axes(import, ints_attribute(import, "axes")), x->type.rank);
  if (!attributes.axes.count) attributes.axes = axes_range(0, rank_of(x));
  Value *amounts = optional_input(import, 1) ? input(import, 1) : floats_attribute(import, "scales");
  if (import->opset >= 11 && import->row->op == OP_RESIZE) {
    attributes.coordinates = choice_attribute(import, "coordinate_transformation_mode", onnx_coordinates, HALF_PIXEL);
    attributes.rounding = choice_attribute(import, "nearest_mode", onnx_roundings, ROUND_HALF_DOWN);
    require(!int_attribute(import, "antialias", 0), "antialiasing is not supported");
    choice_attribute(import, "keep_aspect_ratio_policy", (const char *const[]){"stretch", NULL}, 0);
    ignore_attribute(import, "cubic_coeff_a"); // these three concern other modes
    ignore_attribute(import, "exclude_outside");
    ignore_attribute(import, "extrapolation_value");
    amounts = optional_input(import, 3) ? input(import, 3) : optional_input(import, 2);
  }
  require(amounts, "it has neither scales nor sizes");
  if (attributes.sampling == SAMPLE_LINEAR) attributes.rounding = 0;
  return resize_image(import, &attributes, amounts);
}

// ---- Recurrent layers

static void require_default_activations(Import *import) {
  static const char *const defaults[] = {"Sigmoid", "Tanh", "Tanh"};
  Op op = import->row->op;
  const Message *names = find_attribute(import, "activations", ONNX_ATTRIBUTE_TYPE(STRINGS));
  for (int i = 0; i < field_count(names, ONNX_ATTRIBUTE__STRINGS); i++) {
    const char *name = slice_to_text(import->arena, get_bytes_at(names, ONNX_ATTRIBUTE__STRINGS, i));
    const char *expected = op == OP_RNN ? "Tanh" : defaults[i % (recurrent_gate_count(op) - 1)];
    require(strcasecmp(name, expected) == 0, "the activation %s is not supported in place of %s", name, expected);
  }
  ignore_attribute(import, "activation_alpha"); // the defaults take no parameters
  ignore_attribute(import, "activation_beta");
}

static Value *read_recurrent(Import *import) {
  Builder *builder = import->builder;
  require_default_activations(import);
  ignore_attribute(import, "hidden_size"); // the weights say the same
  ignore_attribute(import, "output_sequence");
  require(!int_attribute(import, "input_forget", 0), "coupled input and forget gates are not supported");
  Attributes attributes = {.direction = choice_attribute(import, "direction", onnx_directions, FORWARD)};
  if (import->row->op == OP_GRU) attributes.resets_after = int_attribute(import, "linear_before_reset", 0);
  if (!int_attribute(import, "layout", 0)) return build(builder, import->row->op, &attributes, import->inputs);

  Values inputs = values_copy(import->arena, import->inputs);
  for (int i = 0; i < inputs.count; i++) {
    bool has_batch = i == RECURRENT_X || i == RECURRENT_HIDDEN || i == RECURRENT_CELL;
    if (has_batch && inputs.at[i]) inputs.at[i] = transpose(builder, inputs.at[i], AXES(1, 0, 2));
  }
  Values outputs = values_copy(import->arena, build(builder, import->row->op, &attributes, inputs)->members);
  for (int i = 0; i < outputs.count; i++)
    outputs.at[i] = transpose(builder, outputs.at[i], i ? AXES(1, 0, 2) : AXES(2, 0, 1, 3));
  return build_tuple(builder, outputs);
}

const OperatorReader onnx_layer_readers[] = {
    {"Conv", read_conv, OP_CONV},
    {"ConvTranspose", read_conv, OP_CONV_TRANSPOSE},
    {"MaxPool", read_pool, OP_MAX_POOL},
    {"AveragePool", read_pool, OP_AVERAGE_POOL},
    {"GlobalMaxPool", read_global_pool, OP_REDUCE_MAX},
    {"GlobalAveragePool", read_global_pool, OP_REDUCE_MEAN},
    {"BatchNormalization", read_batch_normalization},
    {"LayerNormalization", read_layer_normalization},
    {"RMSNormalization", read_layer_normalization, OP_RSQRT},
    {"InstanceNormalization", read_instance_normalization},
    {"GroupNormalization", read_group_normalization},
    {"LpNormalization", read_lp_normalization},
    {"LRN", read_lrn},
    {"Resize", read_resize, OP_RESIZE},
    {"Upsample", read_resize},
    {"LSTM", read_recurrent, OP_LSTM},
    {"GRU", read_recurrent, OP_GRU},
    {"RNN", read_recurrent, OP_RNN},
    {0},
};
