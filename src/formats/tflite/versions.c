// Operator versions. A runtime refuses a version that it does not know, so each is the lowest that is correct.
#include "formats/tflite/tflite.h"
#include "ops/windows.h"

// The version in which a builtin gained each element type; 0 for its first.
static const struct {
  int builtin;
  int8_t since[DTYPE_COUNT];
} type_versions[] = {
    {BUILTIN(ABS), {[DTYPE_INT32] = 5}},
    {BUILTIN(ADD), {[DTYPE_INT8] = 2, [DTYPE_INT64] = 4}},
    {BUILTIN(ARG_MAX), {[DTYPE_INT8] = 2}},
    {BUILTIN(ARG_MIN), {[DTYPE_INT8] = 2}},
    {BUILTIN(AVERAGE_POOL_2D), {[DTYPE_INT8] = 2}},
    {BUILTIN(BATCH_MATMUL), {[DTYPE_INT8] = 2}},
    {BUILTIN(BROADCAST_TO), {[DTYPE_INT8] = 3}},
    {BUILTIN(CAST),
     {[DTYPE_UINT32] = 2,
      [DTYPE_INT8] = 3,
      [DTYPE_UINT16] = 4,
      [DTYPE_FLOAT16] = 5,
      [DTYPE_FLOAT64] = 5,
      [DTYPE_BFLOAT16] = 7}},
    {BUILTIN(CONCATENATION), {[DTYPE_INT8] = 2, [DTYPE_INT16] = 3}},
    {BUILTIN(CONV_2D), {[DTYPE_INT8] = 3}},
    {BUILTIN(DEPTH_TO_SPACE), {[DTYPE_INT8] = 2}},
    {BUILTIN(DEPTHWISE_CONV_2D), {[DTYPE_INT8] = 3}},
    {BUILTIN(DEQUANTIZE), {[DTYPE_INT8] = 2, [DTYPE_INT16] = 3, [DTYPE_FLOAT16] = 3}},
    {BUILTIN(FILL), {[DTYPE_BOOL] = 2, [DTYPE_INT8] = 3}},
    {BUILTIN(FLOOR_DIV), {[DTYPE_FLOAT32] = 2}},
    {BUILTIN(FULLY_CONNECTED), {[DTYPE_INT8] = 4}},
    {BUILTIN(GATHER), {[DTYPE_INT8] = 2, [DTYPE_BOOL] = 3, [DTYPE_INT16] = 4}},
    {BUILTIN(GATHER_ND), {[DTYPE_INT16] = 3, [DTYPE_BOOL] = 5}},
    {BUILTIN(GELU), {[DTYPE_INT8] = 2, [DTYPE_UINT8] = 2}},
    {BUILTIN(LOGISTIC), {[DTYPE_INT8] = 2}},
    {BUILTIN(MAX_POOL_2D), {[DTYPE_INT8] = 2}},
    {BUILTIN(MAXIMUM), {[DTYPE_INT8] = 2}},
    {BUILTIN(MINIMUM), {[DTYPE_INT8] = 2}},
    {BUILTIN(MEAN), {[DTYPE_INT8] = 2}},
    {BUILTIN(MIRROR_PAD), {[DTYPE_INT8] = 2, [DTYPE_INT16] = 3}},
    {BUILTIN(MUL), {[DTYPE_INT8] = 2, [DTYPE_INT64] = 5}},
    {BUILTIN(PAD), {[DTYPE_INT8] = 2, [DTYPE_INT16] = 3}},
    {BUILTIN(PADV2), {[DTYPE_INT8] = 2, [DTYPE_INT16] = 3}},
    {BUILTIN(RANGE), {[DTYPE_INT64] = 2}},
    {BUILTIN(REDUCE_MAX), {[DTYPE_INT8] = 2}},
    {BUILTIN(REDUCE_MIN), {[DTYPE_INT8] = 2}},
    {BUILTIN(RELU), {[DTYPE_INT8] = 2, [DTYPE_UINT8] = 2}},
    {BUILTIN(RELU6), {[DTYPE_INT8] = 2}},
    {BUILTIN(RESIZE_BILINEAR), {[DTYPE_INT8] = 2}},
    {BUILTIN(RESIZE_NEAREST_NEIGHBOR), {[DTYPE_INT8] = 2}},
    {BUILTIN(SIGN), {[DTYPE_INT32] = 2}},
    {BUILTIN(SOFTMAX), {[DTYPE_INT8] = 2}},
    {BUILTIN(SPACE_TO_DEPTH), {[DTYPE_INT8] = 2}},
    {BUILTIN(SPLIT_V), {[DTYPE_INT8] = 2}},
    {BUILTIN(STRIDED_SLICE), {[DTYPE_INT8] = 2, [DTYPE_BOOL] = 3}},
    {BUILTIN(SUB), {[DTYPE_INT8] = 2, [DTYPE_INT64] = 4}},
    {BUILTIN(SUM), {[DTYPE_INT8] = 2}},
    {BUILTIN(TANH), {[DTYPE_INT8] = 2}},
    {BUILTIN(TILE), {[DTYPE_INT8] = 3}},
    {BUILTIN(TRANSPOSE), {[DTYPE_INT8] = 2, [DTYPE_BOOL] = 3, [DTYPE_INT16] = 5}},
    {BUILTIN(TRANSPOSE_CONV), {[DTYPE_INT8] = 2}},
};

static int version_for_type(int builtin, DType dtype) {
  for (int i = 0; i < COUNT_OF(type_versions); i++) {
    if (type_versions[i].builtin == builtin) return type_versions[i].since[dtype];
  }
  return 0;
}

static bool is_set(const Message *options, const char *name) {
  return get_int(options, options_field(options->type, name));
}

static bool grows_codes(const Node *node) {
  const Quantization *result = output_type(node)->quantization;
  return result && input_type(node, 0)->quantization->scales[0] * input_type(node, 1)->quantization->scales[0] >=
                       result->scales[0];
}

static int version_for_features(int builtin, const Node *node, const Message *options, int input_count) {
  const Type *result = output_type(node);
  bool has_rank_5 = result->rank > 4;
  bool broadcasts_rank_5 =
      has_rank_5 && node->inputs.count == 2 && !same_shape(input_type(node, 0), input_type(node, 1));
  switch (builtin) {
  case BUILTIN(BROADCAST_TO): return 2;
  case BUILTIN(CAST): return version_for_type(builtin, result->dtype);
  case BUILTIN(CONV_2D): return node->attributes.groups > 1 ? 6 : 0;
  case BUILTIN(DEPTHWISE_CONV_2D):
    return node->attributes.dilations[0] > 1 || node->attributes.dilations[1] > 1 ? 2 : 0;
  case BUILTIN(TRANSPOSE_CONV): return is_set(options, "fused_activation_function") ? 4 : input_count == 4 ? 3 : 0;
  case BUILTIN(FULLY_CONNECTED): return is_set(options, "keep_num_dims") ? 5 : 0;
  case BUILTIN(GATHER): return node->attributes.batch_dims ? 5 : 0;
  case BUILTIN(DEQUANTIZE): return is_per_axis(input_type(node, 0)->quantization) ? 5 : 0;
  case BUILTIN(QUANTIZE): return is_per_axis(result->quantization) ? 3 : result->dtype == DTYPE_INT16 ? 2 : 0;
  case BUILTIN(MUL): return grows_codes(node) ? 3 : 0;
  case BUILTIN(DIV): return broadcasts_rank_5 ? 2 : 0;
  case BUILTIN(SUB):
  case BUILTIN(MINIMUM):
  case BUILTIN(MAXIMUM): return broadcasts_rank_5 ? 3 : 0;
  case BUILTIN(PAD):
  case BUILTIN(PADV2):
  case BUILTIN(STRIDED_SLICE): return has_rank_5 ? 4 : 0;
  case BUILTIN(TRANSPOSE): return result->rank > 5 ? 6 : has_rank_5 ? 4 : 0;
  case BUILTIN(RESIZE_BILINEAR): return is_set(options, "half_pixel_centers") ? 3 : 0;
  case BUILTIN(RESIZE_NEAREST_NEIGHBOR):
    return is_set(options, "half_pixel_centers") || is_set(options, "align_corners") ? 3 : 0;
  default: return 0;
  }
}

int builtin_version(int builtin, const Node *node, const Message *options, int input_count) {
  int for_type = node_data(node) ? version_for_type(builtin, node_data(node)->type.dtype) : 0;
  int for_features = version_for_features(builtin, node, options, input_count);
  int version = for_type > for_features ? for_type : for_features;
  return version ? version : 1;
}
