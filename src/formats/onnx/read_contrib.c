// Operators outside the standard: onnxruntime's fusions in com.microsoft, and ONNX's retired experiments.
#include <math.h>

#include "formats/onnx/quantized.h"
#include "ops/formulas.h"

Value *read_as_standard(Import *import, const char *name, Values inputs) {
  Import standard = *import;
  standard.row = find_operator_reader(import->scope->reader, name);
  standard.inputs = values_copy(import->arena, inputs);
  Value *result = standard.row->read(&standard);
  const Node *composite = producer_of(result, OP_COMPOSITE); // it would pass for the whole node
  return composite ? operators[OP_COMPOSITE]->decompose(import->builder, composite) : result;
}

Value *plus_optional(Import *import, Value *x, int index) {
  return optional_input(import, index) ? binary(import->builder, OP_ADD, x, input(import, index)) : x;
}

Value *read_in_any_layout(Import *import, const char *name, Values inputs, bool channels_last) {
  if (!channels_last) return read_as_standard(import, name, inputs);
  int rank = rank_of(input(import, 0));
  require(rank >= 3, "the input has no spatial axes");
  inputs = values_copy(import->arena, inputs);
  inputs.at[0] = transpose(import->builder, inputs.at[0], permutation_moving(rank, rank - 1, 1));
  Value *y = tuple_members(import->builder, read_as_standard(import, name, inputs)).at[0];
  return transpose(import->builder, y, permutation_moving(rank, 1, rank - 1));
}

static Value *read_channels_last_pool(Import *import) {
  return read_in_any_layout(import, "MaxPool", import->inputs, true);
}

static Value *read_quantized_conv(Import *import) {
  return read_in_any_layout(import, "QLinearConv", import->inputs, int_attribute(import, "channels_last", 0));
}

// ---- Layers with an activation

typedef enum {
  IDENTITY,
  RELU,
  TANH,
  SIGMOID,
  LEAKY_RELU,
  HARD_SIGMOID,
  HARD_SWISH,
  CLIP,
  ELU,
  SELU,
  SOFTPLUS,
  SOFTSIGN,
  THRESHOLDED_RELU,
  SCALED_TANH,
  PARAMETRIC_SOFTPLUS,
} Activation;

static const char *const activation_names[] = {
    "Identity", "Relu", "Tanh",     "Sigmoid",  "LeakyRelu",       "HardSigmoid", "HardSwish",          "Clip",
    "Elu",      "Selu", "Softplus", "Softsign", "ThresholdedRelu", "ScaledTanh",  "ParametricSoftplus", NULL};

// `first` and `second` are the activation's attributes, in their usual order.
static Value *activate(Builder *builder, Value *x, Activation activation, float first, float second) {
  switch (activation) {
  case IDENTITY: return x;
  case RELU: return clip(builder, x, 0, INFINITY);
  case TANH: return unary(builder, OP_TANH, x);
  case SIGMOID: return unary(builder, OP_SIGMOID, x);
  case LEAKY_RELU: return build(builder, OP_LEAKY_RELU, ATTRIBUTES(.alpha = first), VALUES(x));
  case HARD_SIGMOID: return build(builder, OP_HARD_SIGMOID, ATTRIBUTES(.alpha = first, .beta = second), VALUES(x));
  case HARD_SWISH: return unary(builder, OP_HARD_SWISH, x);
  case CLIP: return clip(builder, x, first, second);
  case ELU: return build(builder, OP_ELU, ATTRIBUTES(.alpha = first), VALUES(x));
  case SELU: return affine(builder, activate(builder, x, ELU, first, 0), second, 0);
  case SOFTPLUS: return unary(builder, OP_SOFTPLUS, x);
  case SOFTSIGN: return softsign(builder, x);
  case THRESHOLDED_RELU: return thresholded_relu(builder, x, first);
  default: return stretched(builder, activation == SCALED_TANH ? OP_TANH : OP_SOFTPLUS, x, first, second);
  }
}

static Value *read_fused_conv(Import *import) {
  Activation activation = choice_attribute(import, "activation", activation_names, IDENTITY);
  const Value *list = floats_attribute(import, "activation_params");
  float parameters[2] = {0};
  int64_t count = list ? type_count(&list->type) : 0;
  int needed = activation == CLIP || activation == HARD_SIGMOID ? 2 : activation == LEAKY_RELU;
  require(activation <= CLIP, "a convolution cannot end in %s", activation_names[activation]);
  require(count >= needed, "%s needs %d parameters", activation_names[activation], needed);
  if (needed) memcpy(parameters, list->data, (size_t)needed * sizeof(float));
  Value *y = read_as_standard(import, "Conv", VALUES(input(import, 0), input(import, 1), optional_input(import, 2)));
  return activate(import->builder, plus_optional(import, y, 3), activation, parameters[0], parameters[1]);
}

static Value *read_fused_gemm(Import *import) {
  Activation activation = choice_attribute(import, "activation", activation_names, IDENTITY);
  static const float defaults[COUNT_OF(activation_names)][2] = {
      [LEAKY_RELU] = {0.01F},           [HARD_SIGMOID] = {0.2F, 0.5F}, [CLIP] = {-INFINITY, INFINITY}, [ELU] = {1},
      [SELU] = {1.6732632F, 1.050701F}, [THRESHOLDED_RELU] = {1}};
  float alpha = float_attribute(import, "activation_alpha", defaults[activation][0]);
  float second =
      float_attribute(import, activation == SELU ? "activation_gamma" : "activation_beta", defaults[activation][1]);
  return activate(import->builder, read_as_standard(import, "Gemm", import->inputs), activation, alpha, second);
}

static Value *fused_matmul_operand(Import *import, int index, const char *transposes, const char *moves_batch) {
  Builder *builder = import->builder;
  Value *x = input(import, index);
  if (int_attribute(import, moves_batch, 0))
    x = transpose(builder, x, permutation_moving(rank_of(x), 0, checked_axis(-2, rank_of(x))));
  bool swaps = int_attribute(import, transposes, 0) && rank_of(x) > 1;
  return swaps ? transpose(builder, x, permutation_swapping(rank_of(x), -1, -2)) : x;
}

static Value *read_fused_matmul(Import *import) {
  Values operands = VALUES(fused_matmul_operand(import, 0, "transA", "transBatchA"),
                           fused_matmul_operand(import, 1, "transB", "transBatchB"));
  return affine(import->builder, read_as_standard(import, "MatMul", operands), float_attribute(import, "alpha", 1), 0);
}

static Value *read_gelu(Import *import) {
  return unary(import->builder, import->row->op, plus_optional(import, input(import, 0), 1));
}

static Value *read_quick_gelu(Import *import) {
  Value *x = input(import, 0);
  Value *gate = stretched(import->builder, OP_SIGMOID, x, 1, float_attribute(import, "alpha", 1.702F));
  return binary(import->builder, OP_MUL, x, gate);
}

// ---- Normalisation

static Attributes last_axis_normalization(Import *import) {
  return (Attributes){.axes = AXES(-1), .epsilon = float_attribute(import, "epsilon", 1e-12F)};
}

// The result, the mean, and the reciprocal of the deviation.
static Values normalization_results(Builder *builder, const Attributes *attributes, Values operands) {
  Value *x = cast(builder, operands.at[0], DTYPE_FLOAT32);
  Value *mean = reduce(builder, OP_REDUCE_MEAN, x, attributes->axes, true);
  if (!attributes->uncentered) x = binary(builder, OP_SUB, x, mean);
  Value *variance = reduce(builder, OP_REDUCE_MEAN, binary(builder, OP_MUL, x, x), attributes->axes, true);
  Value *factor = unary(builder, OP_RSQRT, with_number(builder, OP_ADD, variance, attributes->epsilon));
  return values_copy(builder->arena, VALUES(build(builder, OP_NORMALIZE, attributes, operands), mean, factor));
}

// The row's operator marks the simplified form, which has neither a mean nor a shift.
static Value *read_skip_normalization(Import *import) {
  Builder *builder = import->builder;
  Attributes attributes = last_axis_normalization(import);
  attributes.uncentered = import->row->op == OP_RSQRT;
  Value *sum = binary(builder, OP_ADD, input(import, 0), input(import, 1));
  sum = plus_optional(import, sum, attributes.uncentered ? 3 : 4);
  Value *shift = attributes.uncentered ? NULL : optional_input(import, 3);
  Values results = normalization_results(builder, &attributes, VALUES(sum, input(import, 2), shift));
  return build_tuple(builder, values_join(import->arena, results, VALUES(sum)));
}

static Value *read_simplified_normalization(Import *import) {
  Builder *builder = import->builder;
  Value *x = cast(builder, input(import, 0), input(import, 1)->type.dtype);
  ignore_attribute(import, "stash_type"); // the least precision of the statistics
  Attributes attributes = {.axes = axes_range(checked_axis(axis_attribute(import, "axis", -1), rank_of(x)), rank_of(x)),
                           .epsilon = float_attribute(import, "epsilon", 1e-5F),
                           .uncentered = true};
  Values results = normalization_results(builder, &attributes, VALUES(x, input(import, 1)));
  return build_tuple(builder, VALUES(results.at[0], results.at[2]));
}

enum { WORD_IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, SCALE, SHIFT, MASK, POSITION_IDS };

// Some rows of a weight, or with no ids all of it. The row's operator marks the quantised form, in which the mask is
// followed by each weight's scale, and then by each one's zero point.
static Value *embedding_weight(Import *import, int index, Value *ids) {
  enum { WEIGHT_COUNT = MASK - WORDS };
  Value *weight = ids ? gather(import->builder, input(import, index), ids, 0) : input(import, index);
  if (!import->row->op) return weight;
  int scale = MASK + 1 + index - WORDS;
  return decode(import->builder, weight, (Coding){input(import, scale), optional_input(import, scale + WEIGHT_COUNT)});
}

// Gives the embeddings, the length that the mask leaves of each sequence, and the embeddings before normalisation.
static Value *read_embedding(Import *import) {
  Builder *builder = import->builder;
  Value *ids = input(import, WORD_IDS);
  require_rank(import->arena, &ids->type, 2, "the tensor of word ids");
  ignore_attribute(import, "mask_index_type"); // says only whether the lengths are used
  Value *positions = import->row->op ? NULL : optional_input(import, POSITION_IDS);
  if (!positions) positions = positions_along(builder, ids, 1);
  Value *sum =
      binary(builder, OP_ADD, embedding_weight(import, WORDS, ids), embedding_weight(import, POSITIONS, positions));
  if (optional_input(import, SEGMENT_IDS))
    sum = binary(builder, OP_ADD, sum, embedding_weight(import, SEGMENTS, input(import, SEGMENT_IDS)));

  Value *mask = optional_input(import, MASK);
  Value *counted = mask ? cast(builder, with_number(builder, OP_EQUAL, mask, 1), DTYPE_INT32)
                        : with_number(builder, OP_MUL, cast(builder, ids, DTYPE_INT32), 0);
  Attributes attributes = last_axis_normalization(import);
  Value *y = build(builder, OP_NORMALIZE, &attributes,
                   VALUES(sum, embedding_weight(import, SCALE, NULL), embedding_weight(import, SHIFT, NULL)));
  return build_tuple(builder, VALUES(y, reduce(builder, OP_REDUCE_SUM, counted, AXES(1), false), sum));
}

// ---- Retired operators

static Value *read_affine(Import *import) {
  return affine(import->builder, input(import, 0), float_attribute(import, "alpha", 1),
                float_attribute(import, "beta", 0));
}

static Value *read_stretched(Import *import) {
  return stretched(import->builder, import->row->op, input(import, 0), float_attribute(import, "alpha", 1),
                   float_attribute(import, "beta", 1));
}

static Value *read_scale(Import *import) {
  return affine(import->builder, input(import, 0), float_attribute(import, "scale", 1), 0);
}

static Value *read_image_scaler(Import *import) {
  Builder *builder = import->builder;
  Value *y = read_scale(import);
  Value *bias = floats_attribute(import, "bias");
  if (!bias || !type_count(&bias->type)) return y;
  return binary(builder, OP_ADD, y, along_axis(builder, cast(builder, bias, y->type.dtype), 1, rank_of(y)));
}

// `border` is the left, top, right and bottom margins. `scale`, a height and a width, overrides the last two.
static Value *read_crop(Import *import) {
  const Value *border = ints_attribute(import, "border");
  const Value *scale = ints_attribute(import, "scale");
  bool has_size = scale && type_count(&scale->type);
  require(border && type_count(&border->type) == 4, "'border' does not have four numbers");
  require(!has_size || type_count(&scale->type) == 2, "'scale' does not have two numbers");
  Value *x = input(import, 0);
  require_rank(import->arena, &x->type, 4, "the input");
  const int64_t *margins = constant_integers(import->arena, border);
  for (int i = 0; i < 2; i++) {
    int64_t before = margins[1 - i];
    int64_t other = has_size ? constant_integers(import->arena, scale)[i] : margins[3 - i];
    Dim size = x->type.dims[2 + i];
    int64_t limit = dim_is_known(size) ? size.constant : INT32_MAX;
    require(before >= 0 && other >= 0 && other <= limit - before, "the crop does not fit the picture");
    int64_t end = other ? -other : INT64_MAX;
    x = slice(import->builder, x, 2 + i, before, has_size ? before + other : end);
  }
  return x;
}

static Value *read_dynamic_slice(Import *import) {
  Import modern = *import;
  modern.opset = NEWEST_OPSET;
  return read_as_standard(&modern, "Slice", import->inputs);
}

// The attribute `shape`, or else the input's shape or contents, and then `extra_shape`.
static Value *fill_shape(Import *import) {
  Builder *builder = import->builder;
  Value *shape = ints_attribute(import, "shape");
  Value *extra = ints_attribute(import, "extra_shape");
  bool input_is_shape = int_attribute(import, "input_as_shape", 0);
  if (import->inputs.count && import->inputs.at[0])
    shape = input_is_shape ? cast(builder, input(import, 0), DTYPE_INT64) : shape_of(builder, input(import, 0));
  if (!shape) shape = integer_vector(builder, 0, NULL);
  return extra ? concat(builder, VALUES(shape, extra), 0) : shape;
}

static Value *read_constant_fill(Import *import) {
  DType dtype = dtype_from_onnx(int_attribute(import, "dtype", dtype_to_onnx(DTYPE_FLOAT32)));
  require(dtype_in(dtype, PLAIN_TYPES), "it cannot fill with %s", dtype_name(dtype));
  return expand(import->builder, scalar(import->builder, dtype, float_attribute(import, "value", 0)),
                fill_shape(import));
}

static Value *read_given_fill(Import *import) {
  Value *values = floats_attribute(import, "values");
  require(values, "the attribute 'values' is missing");
  return reshape(import->builder, values, fill_shape(import));
}

const OperatorReader onnx_contrib_readers[] = {
    {"com.microsoft.FusedConv", read_fused_conv},
    {"com.microsoft.FusedGemm", read_fused_gemm},
    {"com.microsoft.FusedMatMul", read_fused_matmul},
    {"com.microsoft.TransposeMatMul", read_fused_matmul},
    {"com.microsoft.NhwcMaxPool", read_channels_last_pool},
    {"com.microsoft.QLinearConv", read_quantized_conv},
    {"com.microsoft.Gelu", read_gelu, OP_GELU},
    {"com.microsoft.BiasGelu", read_gelu, OP_GELU},
    {"com.microsoft.FastGelu", read_gelu, OP_GELU_TANH},
    {"com.microsoft.QuickGelu", read_quick_gelu},
    {"com.microsoft.SkipLayerNormalization", read_skip_normalization},
    {"com.microsoft.SkipSimplifiedLayerNormalization", read_skip_normalization, OP_RSQRT},
    {"com.microsoft.EmbedLayerNormalization", read_embedding},
    {"com.microsoft.QEmbedLayerNormalization", read_embedding, OP_DEQUANTIZE},
    {"SimplifiedLayerNormalization", read_simplified_normalization}, // onnxruntime puts it in the default domain
    {"Affine", read_affine},
    {"ScaledTanh", read_stretched, OP_TANH},
    {"ParametricSoftplus", read_stretched, OP_SOFTPLUS},
    {"Scale", read_scale},
    {"ImageScaler", read_image_scaler},
    {"Crop", read_crop},
    {"DynamicSlice", read_dynamic_slice},
    {"ConstantFill", read_constant_fill},
    {"GivenTensorFill", read_given_fill},
    {0},
};
