// onnxruntime's fusions, in com.microsoft.
#include <math.h>

#include "formats/onnx/quantized.h"
#include "ops/formulas.h"
#include "recipes/statistics.h"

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

static Value *read_fused_conv(Import *import) {
  Activation activation = activation_named(text_attribute(import, "activation", "Identity"));
  const Value *list = floats_attribute(import, "activation_params");
  int needed = !!activation.parameters[0] + !!activation.parameters[1];
  require((list ? type_count(&list->type) : 0) >= needed, "%s needs %d parameters", activation.name, needed);
  if (needed) memcpy(activation.numbers, list->data, (size_t)needed * sizeof(float));
  Value *y = read_as_standard(import, "Conv", VALUES(input(import, 0), input(import, 1), optional_input(import, 2)));
  return activation.apply(import->builder, &activation, plus_optional(import, y, 3));
}

static Value *read_fused_gemm(Import *import) {
  Activation activation = read_activation(import, text_attribute(import, "activation", "Identity"), "activation_");
  ignore_attribute(import, "activation_alpha"); // where the activation has no such parameter
  ignore_attribute(import, "activation_beta");
  return activation.apply(import->builder, &activation, read_as_standard(import, "Gemm", import->inputs));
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

// ---- Normalisation

static Attributes last_axis_normalization(Import *import) {
  return (Attributes){.axes = AXES(-1), .epsilon = float_attribute(import, "epsilon", 1e-12F)};
}

// The result, the mean, and the reciprocal of the deviation.
static Values normalization_results(Builder *builder, const Attributes *attributes, Values operands) {
  Value *x = cast(builder, operands.at[0], DTYPE_FLOAT32);
  Moments moments = moments_over(builder, x, attributes->axes);
  if (attributes->uncentered)
    moments.variance = reduce(builder, OP_REDUCE_MEAN, binary(builder, OP_MUL, x, x), attributes->axes, true);
  Value *factor = unary(builder, OP_RSQRT, with_number(builder, OP_ADD, moments.variance, attributes->epsilon));
  return values_copy(builder->arena, VALUES(build(builder, OP_NORMALIZE, attributes, operands), moments.mean, factor));
}

// The simplified form has neither a mean nor a shift.
static Value *read_skip_normalization(Import *import) {
  Builder *builder = import->builder;
  Attributes attributes = last_axis_normalization(import);
  attributes.uncentered = is_operator(import, "com.microsoft.SkipSimplifiedLayerNormalization");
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

static bool has_coded_weights(const Import *import) {
  return is_operator(import, "com.microsoft.QEmbedLayerNormalization");
}

// Some rows of a weight, or with no ids all of it. In the quantised form, the mask is followed by each weight's scale,
// and then by each one's zero point.
static Value *embedding_weight(Import *import, int index, Value *ids) {
  enum { WEIGHT_COUNT = MASK - WORDS };
  Value *weight = ids ? gather(import->builder, input(import, index), ids, 0) : input(import, index);
  if (!has_coded_weights(import)) return weight;
  int scale = MASK + 1 + index - WORDS;
  return decode(import->builder, weight, (Coding){input(import, scale), optional_input(import, scale + WEIGHT_COUNT)});
}

// Gives the embeddings, the length that the mask leaves of each sequence, and the embeddings before normalisation.
static Value *read_embedding(Import *import) {
  Builder *builder = import->builder;
  Value *ids = input(import, WORD_IDS);
  require_rank(import->arena, &ids->type, 2, "the tensor of word ids");
  ignore_attribute(import, "mask_index_type"); // says only whether the lengths are used
  Value *positions = has_coded_weights(import) ? NULL : optional_input(import, POSITION_IDS);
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
    {"com.microsoft.SkipLayerNormalization", read_skip_normalization},
    {"com.microsoft.SkipSimplifiedLayerNormalization", read_skip_normalization},
    {"com.microsoft.EmbedLayerNormalization", read_embedding},
    {"com.microsoft.QEmbedLayerNormalization", read_embedding},
    {"SimplifiedLayerNormalization", read_simplified_normalization}, // onnxruntime puts it in the default domain
    {0},
};
