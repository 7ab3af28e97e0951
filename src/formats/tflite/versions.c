// Operator versions. A runtime refuses a version that it does not know, so each is the lowest that is correct.
#include "base/numbers.h"
#include "formats/tflite/file.h"

#define TYPE(name) TFL_TENSOR_TYPE__##name

enum { RESULT = -1, TYPE_COUNT = TYPE(UINT4) + 1 };

// The version in which an operand of a builtin gained each element type; 0 for its first.
static const struct {
  int builtin, operand;
  int8_t since[TYPE_COUNT];
} type_versions[] = {
    {BUILTIN(ABS), 0, {[TYPE(INT8)] = 2, [TYPE(UINT8)] = 2, [TYPE(INT16)] = 3, [TYPE(INT32)] = 5}},
    {BUILTIN(ADD), 0, {[TYPE(INT8)] = 2, [TYPE(INT64)] = 4, [TYPE(FLOAT16)] = 6}},
    {BUILTIN(ARG_MAX), 0, {[TYPE(INT8)] = 2, [TYPE(BOOL)] = 3}},
    {BUILTIN(ARG_MIN), 0, {[TYPE(INT8)] = 2, [TYPE(BOOL)] = 3}},
    {BUILTIN(AVERAGE_POOL_2D), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3}},
    {BUILTIN(BATCH_MATMUL), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3}},
    {BUILTIN(BATCH_TO_SPACE_ND), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 4}},
    {BUILTIN(BIDIRECTIONAL_SEQUENCE_LSTM), 2, {[TYPE(INT8)] = 2}},
    {BUILTIN(BIDIRECTIONAL_SEQUENCE_RNN), 1, {[TYPE(INT8)] = 2}},
    {BUILTIN(BROADCAST_TO), 0, {[TYPE(INT8)] = 3, [TYPE(INT16)] = 3}},
    {BUILTIN(CAST),
     0,
     {[TYPE(UINT32)] = 2,
      [TYPE(INT8)] = 3,
      [TYPE(UINT16)] = 4,
      [TYPE(FLOAT16)] = 5,
      [TYPE(FLOAT64)] = 5,
      [TYPE(INT4)] = 6,
      [TYPE(BFLOAT16)] = 7,
      [TYPE(INT2)] = 8,
      [TYPE(UINT4)] = 8}},
    {BUILTIN(CONCATENATION),
     0,
     {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3, [TYPE(UINT32)] = 4, [TYPE(INT4)] = 5, [TYPE(FLOAT16)] = 6}},
    {BUILTIN(CONV_2D), 0, {[TYPE(INT8)] = 3, [TYPE(INT16)] = 4}},
    {BUILTIN(CONV_2D), 1, {[TYPE(INT8)] = 2, [TYPE(INT4)] = 7}},
    {BUILTIN(COS), 0, {[TYPE(FLOAT16)] = 2}},
    {BUILTIN(DEPTH_TO_SPACE), 0, {[TYPE(INT8)] = 2}},
    {BUILTIN(DEPTHWISE_CONV_2D), 0, {[TYPE(INT8)] = 3, [TYPE(INT16)] = 5}},
    {BUILTIN(DEPTHWISE_CONV_2D), 1, {[TYPE(INT4)] = 7}},
    {BUILTIN(DEQUANTIZE),
     0,
     {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3, [TYPE(FLOAT16)] = 3, [TYPE(INT4)] = 6, [TYPE(INT2)] = 7, [TYPE(UINT4)] = 8}},
    {BUILTIN(DYNAMIC_UPDATE_SLICE),
     0,
     {[TYPE(FLOAT16)] = 3, [TYPE(INT16)] = 4, [TYPE(INT4)] = 5, [TYPE(BFLOAT16)] = 6}},
    {BUILTIN(DYNAMIC_UPDATE_SLICE), 2, {[TYPE(INT64)] = 2}},
    {BUILTIN(EMBEDDING_LOOKUP), 1, {[TYPE(INT4)] = 4, [TYPE(INT2)] = 5}},
    {BUILTIN(EQUAL), 0, {[TYPE(INT8)] = 2, [TYPE(STRING)] = 3, [TYPE(INT16)] = 5}},
    {BUILTIN(EXP), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 2}},
    {BUILTIN(FILL),
     1,
     {[TYPE(BOOL)] = 2, [TYPE(STRING)] = 2, [TYPE(INT8)] = 3, [TYPE(INT16)] = 3, [TYPE(FLOAT16)] = 4}},
    {BUILTIN(FLOOR_DIV), 0, {[TYPE(FLOAT32)] = 2, [TYPE(INT8)] = 3, [TYPE(INT16)] = 3}},
    {BUILTIN(FLOOR_MOD), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 2}},
    {BUILTIN(FULLY_CONNECTED), 0, {[TYPE(INT8)] = 4, [TYPE(INT16)] = 7}},
    {BUILTIN(FULLY_CONNECTED), 1, {[TYPE(INT8)] = 3, [TYPE(INT4)] = 10, [TYPE(INT2)] = 14}},
    {BUILTIN(GATHER), 0, {[TYPE(INT8)] = 2, [TYPE(BOOL)] = 3, [TYPE(INT16)] = 4, [TYPE(INT4)] = 7}},
    {BUILTIN(GATHER), 1, {[TYPE(INT16)] = 6}},
    {BUILTIN(GATHER_ND), 0, {[TYPE(STRING)] = 2, [TYPE(INT16)] = 3, [TYPE(BOOL)] = 5}},
    {BUILTIN(GATHER_ND), 1, {[TYPE(INT16)] = 4}},
    {BUILTIN(GELU), 0, {[TYPE(INT8)] = 2, [TYPE(UINT8)] = 2, [TYPE(FLOAT16)] = 3}},
    {BUILTIN(GREATER), 0, {[TYPE(INT8)] = 2}},
    {BUILTIN(GREATER_EQUAL), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3}},
    {BUILTIN(L2_NORMALIZATION), 0, {[TYPE(INT8)] = 2}},
    {BUILTIN(LEAKY_RELU), 0, {[TYPE(INT16)] = 2}},
    {BUILTIN(LESS), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3}},
    {BUILTIN(LESS_EQUAL), 0, {[TYPE(INT8)] = 2}},
    {BUILTIN(LOG), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 2}},
    {BUILTIN(LOG_SOFTMAX), 0, {[TYPE(INT8)] = 2}},
    {BUILTIN(LOGISTIC), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3}},
    {BUILTIN(LSTM), 0, {[TYPE(INT16)] = 5}},
    {BUILTIN(MAX_POOL_2D), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3}},
    {BUILTIN(MAXIMUM), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 4}},
    {BUILTIN(MEAN), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3}},
    {BUILTIN(MINIMUM), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 4}},
    {BUILTIN(MIRROR_PAD), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3}},
    {BUILTIN(MUL),
     0,
     {[TYPE(INT8)] = 2,
      [TYPE(INT16)] = 4,
      [TYPE(INT64)] = 5,
      [TYPE(COMPLEX64)] = 6,
      [TYPE(UINT32)] = 7,
      [TYPE(FLOAT16)] = 8}},
    {BUILTIN(NOT_EQUAL), 0, {[TYPE(INT8)] = 2, [TYPE(STRING)] = 3, [TYPE(INT16)] = 4}},
    {BUILTIN(PACK), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3, [TYPE(UINT32)] = 4}},
    {BUILTIN(PAD), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3, [TYPE(BOOL)] = 5}},
    {BUILTIN(PADV2), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3, [TYPE(BOOL)] = 5}},
    {BUILTIN(QUANTIZE), RESULT, {[TYPE(INT16)] = 2, [TYPE(INT4)] = 4, [TYPE(UINT4)] = 5}},
    {BUILTIN(RANGE), 0, {[TYPE(INT64)] = 2}},
    {BUILTIN(REDUCE_MAX), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3}},
    {BUILTIN(REDUCE_MIN), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3}},
    {BUILTIN(REDUCE_PROD), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 2}},
    {BUILTIN(RELU), 0, {[TYPE(INT8)] = 2, [TYPE(UINT8)] = 2, [TYPE(INT16)] = 3}},
    {BUILTIN(RELU6), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3}},
    {BUILTIN(RESIZE_BILINEAR), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 4}},
    {BUILTIN(RESIZE_NEAREST_NEIGHBOR), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 4}},
    {BUILTIN(REVERSE_V2), 0, {[TYPE(BOOL)] = 2, [TYPE(INT8)] = 3}},
    {BUILTIN(RNN), 1, {[TYPE(INT8)] = 2}},
    {BUILTIN(RSQRT), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3}},
    {BUILTIN(SELECT), 1, {[TYPE(INT8)] = 2, [TYPE(UINT32)] = 4}},
    {BUILTIN(SELECT_V2), 1, {[TYPE(UINT32)] = 2}},
    {BUILTIN(SIGN), 0, {[TYPE(INT32)] = 2}},
    {BUILTIN(SIN), 0, {[TYPE(FLOAT16)] = 2}},
    {BUILTIN(SLICE),
     0,
     {[TYPE(INT8)] = 2,
      [TYPE(STRING)] = 3,
      [TYPE(INT16)] = 4,
      [TYPE(UINT32)] = 6,
      [TYPE(INT4)] = 7,
      [TYPE(FLOAT16)] = 8}},
    {BUILTIN(SOFTMAX), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3, [TYPE(FLOAT16)] = 4}},
    {BUILTIN(SPACE_TO_BATCH_ND), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 4}},
    {BUILTIN(SPACE_TO_DEPTH), 0, {[TYPE(INT8)] = 2}},
    {BUILTIN(SPARSE_TO_DENSE), 2, {[TYPE(INT64)] = 2, [TYPE(INT8)] = 3, [TYPE(UINT8)] = 3}},
    {BUILTIN(SPLIT), 1, {[TYPE(INT8)] = 2, [TYPE(INT32)] = 3, [TYPE(INT16)] = 4}},
    {BUILTIN(SPLIT_V), 0, {[TYPE(INT8)] = 2}},
    {BUILTIN(SQRT), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 2}},
    {BUILTIN(SQUARED_DIFFERENCE), 0, {[TYPE(INT8)] = 2}},
    {BUILTIN(SQUEEZE), 0, {[TYPE(STRING)] = 2}},
    {BUILTIN(STRIDED_SLICE), 0, {[TYPE(INT8)] = 2, [TYPE(BOOL)] = 3, [TYPE(STRING)] = 5, [TYPE(UINT32)] = 7}},
    {BUILTIN(SUB), 0, {[TYPE(INT8)] = 2, [TYPE(INT64)] = 4}},
    {BUILTIN(SUM), 0, {[TYPE(INT8)] = 2}},
    {BUILTIN(SVDF), 0, {[TYPE(INT8)] = 3}},
    {BUILTIN(SVDF), 1, {[TYPE(INT8)] = 2}},
    {BUILTIN(TANH), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3}},
    {BUILTIN(TILE), 0, {[TYPE(STRING)] = 2, [TYPE(INT8)] = 3}},
    {BUILTIN(TOPK_V2), 0, {[TYPE(INT8)] = 2, [TYPE(INT16)] = 3}},
    {BUILTIN(TRANSPOSE),
     0,
     {[TYPE(INT8)] = 2,
      [TYPE(BOOL)] = 3,
      [TYPE(INT16)] = 5,
      [TYPE(INT4)] = 7,
      [TYPE(BFLOAT16)] = 8,
      [TYPE(FLOAT16)] = 9}},
    {BUILTIN(TRANSPOSE_CONV), 1, {[TYPE(INT8)] = 2}},
    {BUILTIN(UNIDIRECTIONAL_SEQUENCE_LSTM), 0, {[TYPE(INT16)] = 5}},
    {BUILTIN(UNIDIRECTIONAL_SEQUENCE_RNN), 1, {[TYPE(INT8)] = 2}},
    {BUILTIN(UNPACK),
     0,
     {[TYPE(INT8)] = 2,
      [TYPE(UINT8)] = 2,
      [TYPE(BOOL)] = 3,
      [TYPE(INT16)] = 4,
      [TYPE(FLOAT16)] = 5,
      [TYPE(BFLOAT16)] = 5}},
};

// An operator as it is written.
typedef struct {
  int builtin;
  const Message *subgraph, *message, *options;
} Written;

// NULL if it is absent.
static const Message *tensor_at(const Written *written, int operand) {
  if (operand == RESULT) return operator_tensor(written->subgraph, written->message, TFL_OPERATOR__OUTPUTS, 0);
  return operator_tensor(written->subgraph, written->message, TFL_OPERATOR__INPUTS, operand);
}

static int64_t type_at(const Written *written, int operand) {
  return get_int(tensor_at(written, operand), TFL_TENSOR__TYPE);
}
static int rank_at(const Written *written, int operand) {
  return field_count(tensor_at(written, operand), TFL_TENSOR__SHAPE);
}

static bool has_option(const Written *written, const char *name) { return option_or_zero(written->options, name) != 0; }

static int version_for_type(int builtin, int operand, int64_t type) {
  for (int i = 0; i < COUNT_OF(type_versions) && type >= 0 && type < TYPE_COUNT; i++) {
    if (type_versions[i].builtin == builtin && type_versions[i].operand == operand) return type_versions[i].since[type];
  }
  return 0;
}

static int since(bool has_feature, int version) { return has_feature ? version : 0; }
static int highest(int a, int b, int c) { return (int)max64(max64(a, b), c); }

static int64_t size_at(const Written *written, int operand, int axis) {
  return axis < rank_at(written, operand) ? get_int_at(tensor_at(written, operand), TFL_TENSOR__SHAPE, axis) : 0;
}

static bool broadcasts_rank_5(const Written *written) {
  int rank = rank_at(written, RESULT);
  bool differ = field_present(tensor_at(written, RESULT), TFL_TENSOR__SHAPE_SIGNATURE);
  for (int axis = 0; axis < rank; axis++) differ |= size_at(written, 0, axis) != size_at(written, 1, axis);
  return rank > 4 && differ;
}

static int version_for_dense_layer(const Written *written, bool is_hybrid) {
  bool has_16_bits = type_at(written, 0) == TYPE(INT16);
  if (has_16_bits && type_at(written, 1) == TYPE(INT4)) return 13;
  if (is_hybrid && scale_count(tensor_at(written, 1)) > 1) return 12;
  if (has_16_bits && has_option(written, "quantized_bias_type")) return 11;
  if (is_hybrid && has_option(written, "asymmetric_quantize_inputs")) return 9;
  return highest(since(field_count(written->message, TFL_OPERATOR__INPUTS) == 2, 6),
                 since(has_option(written, "keep_num_dims"), 5), since(has_option(written, "weights_format"), 2));
}

// Layers are hybrid if they have floats and 8-bit weights.
static int version_for_layer(const Written *written) {
  bool is_lstm = written->builtin == BUILTIN(LSTM) || written->builtin == BUILTIN(UNIDIRECTIONAL_SEQUENCE_LSTM) ||
                 written->builtin == BUILTIN(BIDIRECTIONAL_SEQUENCE_LSTM);
  int weight = is_lstm ? 2 : 1;
  bool is_hybrid = type_at(written, 0) == TYPE(FLOAT32) && type_at(written, weight) == TYPE(INT8);
  bool is_per_channel = is_hybrid && scale_count(tensor_at(written, weight)) > 1;
  bool is_asymmetric = is_hybrid && has_option(written, "asymmetric_quantize_inputs");
  bool has_bias_type = type_at(written, RESULT) == TYPE(INT16) && has_option(written, "quantized_bias_type");
  bool is_dilated = option_or_zero(written->options, "dilation_w_factor") > 1 ||
                    option_or_zero(written->options, "dilation_h_factor") > 1;
  switch (written->builtin) {
  case BUILTIN(CONV_2D):
    return highest(since(has_bias_type, 8), since(size_at(written, 0, 3) > size_at(written, 1, 3), 6),
                   since(is_per_channel, 5));
  case BUILTIN(DEPTHWISE_CONV_2D): return highest(since(is_per_channel, 6), since(is_hybrid, 4), since(is_dilated, 2));
  case BUILTIN(TRANSPOSE_CONV):
    return highest(since(has_bias_type, 5), since(has_option(written, "fused_activation_function"), 4),
                   since(tensor_at(written, 3), 3));
  case BUILTIN(FULLY_CONNECTED): return version_for_dense_layer(written, is_hybrid);
  case BUILTIN(BATCH_MATMUL):
  case BUILTIN(SVDF): return since(is_asymmetric, 4);
  case BUILTIN(LSTM):
    return highest(since(is_asymmetric, 4), since(is_hybrid, 3), since(has_option(written, "kernel_type"), 2));
  case BUILTIN(UNIDIRECTIONAL_SEQUENCE_LSTM):
    return highest(since(has_option(written, "diagonal_recurrent_tensors"), 4), since(is_asymmetric, 3),
                   since(is_hybrid, 2));
  default: return since(is_asymmetric, 3); // the other recurrent layers
  }
}

static int version_for_arithmetic(const Written *written) {
  bool has_16_bits = type_at(written, 0) == TYPE(INT16);
  bool has_codes = scale_count(tensor_at(written, 0));
  bool has_free_scales = has_16_bits && written->options && !has_option(written, "pot_scale_int16");
  double product = first_scale(tensor_at(written, 0)) * first_scale(tensor_at(written, 1));
  bool grows_codes = has_codes && product >= first_scale(tensor_at(written, RESULT));
  switch (written->builtin) {
  case BUILTIN(ABS): return since(has_16_bits && !has_codes, 4);
  case BUILTIN(ADD): return has_16_bits && !has_codes ? 5 : since(has_free_scales, 3);
  case BUILTIN(SUB): return has_free_scales ? 5 : since(broadcasts_rank_5(written), 3);
  case BUILTIN(MUL): return has_16_bits && !has_codes ? 7 : since(grows_codes, 3);
  case BUILTIN(DIV): return since(broadcasts_rank_5(written), 2);
  case BUILTIN(MINIMUM):
  case BUILTIN(MAXIMUM): return since(broadcasts_rank_5(written), 3);
  default: return 0;
  }
}

// The second form of blocks lists their shape.
static bool has_shaped_blocks(const Written *written, int operand) {
  const Message *details =
      get_message(quantization_of(tensor_at(written, operand)), TFL_QUANTIZATION_PARAMETERS__DETAILS);
  return field_present(details, TFL_BLOCKWISE_QUANTIZATION__BLOCK_SHAPE);
}

static int version_for_features(const Written *written) {
  int rank = rank_at(written, 0);
  switch (written->builtin) {
  case BUILTIN(BROADCAST_TO): return 2;
  case BUILTIN(CAST): return version_for_type(BUILTIN(CAST), 0, type_at(written, RESULT));
  case BUILTIN(GATHER): return since(has_option(written, "batch_dims"), 5);
  case BUILTIN(FULLY_CONNECTED): return since(has_shaped_blocks(written, 1), 16);
  case BUILTIN(EMBEDDING_LOOKUP):
    return has_shaped_blocks(written, 1) ? 6 : since(scale_count(tensor_at(written, 1)) > 1, 4);
  case BUILTIN(DEQUANTIZE): return since(scale_count(tensor_at(written, 0)) > 1, 5);
  case BUILTIN(QUANTIZE): return since(scale_count(tensor_at(written, RESULT)) > 1, 3);
  case BUILTIN(FAKE_QUANT): return since(has_option(written, "narrow_range"), 2);
  case BUILTIN(WHERE): return since(type_at(written, 0) != TYPE(BOOL), 2);
  case BUILTIN(PAD):
  case BUILTIN(PADV2): return since(rank > 4, 4);
  case BUILTIN(SLICE): return since(rank > 4, 5);
  case BUILTIN(SELECT): return since(rank_at(written, RESULT) > 4, 3);
  case BUILTIN(SPACE_TO_BATCH_ND):
  case BUILTIN(BATCH_TO_SPACE_ND): return since(rank != 4, 3);
  case BUILTIN(STRIDED_SLICE):
    return highest(since(has_option(written, "offset"), 8),
                   since(has_option(written, "ellipsis_mask") || has_option(written, "new_axis_mask"), 6),
                   since(rank > 4, 4));
  case BUILTIN(TRANSPOSE): return highest(since(rank > 6, 8), since(rank > 5, 6), since(rank > 4, 4));
  case BUILTIN(RESIZE_BILINEAR): return since(has_option(written, "half_pixel_centers"), 3);
  case BUILTIN(RESIZE_NEAREST_NEIGHBOR):
    return since(has_option(written, "half_pixel_centers") || has_option(written, "align_corners"), 3);
  default: return 0;
  }
}

int builtin_version(int builtin, const Message *subgraph, const Message *op, const Message *options) {
  enum { LAST_TYPED_OPERAND = 2 };
  const Written written = {builtin, subgraph, op, options};
  int version = highest(version_for_layer(&written), version_for_arithmetic(&written), version_for_features(&written));
  for (int operand = RESULT; operand <= LAST_TYPED_OPERAND; operand++)
    version = highest(1, version, version_for_type(builtin, operand, type_at(&written, operand)));
  return version;
}
