// Nodes that become layers with weights or windows.
#include "formats/coreml/network/writer.h"
#include "ops/resize.h"
#include "ops/windows.h"

// convolution3d takes no codes.
static void put_weight_and_bias(Writer *writer, Message *parameters, const Node *node, int channel_axis) {
  Value *weight = node->inputs.at[1];
  Value *bias = node_input(node, 2);
  bool as_halves = keeps_halves(writer->arena, weight, bias);
  if (parameters->type == CML_CONVOLUTION_3D_LAYER) {
    put_numbers(writer, parameters, CML_CONVOLUTION_LAYER__WEIGHTS, weight, as_halves);
  } else {
    put_weight(writer, parameters, CML_CONVOLUTION_LAYER__WEIGHTS, weight, channel_axis, as_halves);
  }
  if (!bias) return;
  put_int_parameter(parameters, CML_CONVOLUTION_LAYER__HAS_BIAS, true);
  put_numbers(writer, parameters, CML_CONVOLUTION_LAYER__BIAS, as_halves ? bias : plain_weight(writer, bias),
              as_halves);
}

// ---- Windows

static void put_window(Message *parameters, const Attributes *attributes) {
  for (int i = 0; i < 2; i++) {
    put_int_parameter(parameters, CML_POOLING_LAYER__KERNEL_SIZE, attributes->kernel[i]);
    put_int_parameter(parameters, CML_POOLING_LAYER__STRIDE, attributes->strides[i]);
  }
  if (attributes->padding != PADDING_EXPLICIT) {
    Message *same = put_new_message(parameters, sibling_field(parameters, CML_POOLING_LAYER__SAME));
    put_int(same, CML_SAME_PADDING__ASYMMETRY_MODE, attributes->padding == PADDING_SAME_LOWER);
  } else if (attributes->ceil_mode) {
    Message *complete = put_new_message(parameters, CML_POOLING_LAYER__INCLUDE_LAST_PIXEL);
    for (int i = 0; i < 2; i++)
      put_int(complete, CML_POOLING_LAYER_VALID_COMPLETE_PADDING__PADDING_AMOUNTS, attributes->pad_begin[i]);
  } else {
    Message *valid = put_new_message(parameters, sibling_field(parameters, CML_POOLING_LAYER__VALID));
    put_borders(valid, CML_VALID_PADDING__PADDING_AMOUNTS,
                (int64_t[]){attributes->pad_begin[0], attributes->pad_end[0], attributes->pad_begin[1],
                            attributes->pad_end[1]});
  }
}

void put_borders(Message *owner, int field, const int64_t *amounts) {
  Message *borders = put_new_message(owner, field);
  for (int i = 0; i < 2; i++, amounts += 2) {
    Message *edges = put_new_message(borders, CML_BORDER_AMOUNTS__BORDER_AMOUNTS);
    put_int(edges, CML_BORDER_AMOUNTS_EDGE_SIZES__START_EDGE_SIZE, amounts[0]);
    put_int(edges, CML_BORDER_AMOUNTS_EDGE_SIZES__END_EDGE_SIZE, amounts[1]);
  }
}

static void put_window_3d(Message *parameters, const Attributes *attributes) {
  bool is_same = attributes->padding != PADDING_EXPLICIT;
  if (is_same)
    put_int_parameter(parameters, CML_POOLING_3D_LAYER__PADDING_TYPE,
                      CML_POOLING_3D_LAYER_POOLING_3D_PADDING_TYPE__SAME);
  for (int i = 0; i < 3; i++) {
    put_int_parameter(parameters, CML_POOLING_3D_LAYER__KERNEL_DEPTH + i, attributes->kernel[i]);
    put_int_parameter(parameters, CML_POOLING_3D_LAYER__STRIDE_DEPTH + i, attributes->strides[i]);
    if (is_same) continue;
    put_int_parameter(parameters, CML_POOLING_3D_LAYER__CUSTOM_PADDING_FRONT + 2 * i, attributes->pad_begin[i]);
    put_int_parameter(parameters, CML_POOLING_3D_LAYER__CUSTOM_PADDING_BACK + 2 * i, attributes->pad_end[i]);
  }
}

static void write_convolution(Writer *writer, const Node *node) {
  const Attributes *attributes = &node->attributes;
  const Dim *filter = input_type(node, 1)->dims;
  bool is_transposed = node->op == OP_CONV_TRANSPOSE;
  bool has_weight = value_is_weight(node->inputs.at[1]);
  Message *parameters = add_node_layer(writer, spatial_rank(node) == 3 ? LAYER(CONVOLUTION3D) : LAYER(CONVOLUTION),
                                       (Values){node->inputs.at, has_weight ? 1 : 2});
  put_int_parameter(parameters, CML_CONVOLUTION_LAYER__OUTPUT_CHANNELS, output_type(node)->dims[1].constant);
  put_int_parameter(parameters, CML_CONVOLUTION_LAYER__N_GROUPS, attributes->groups);
  if (is_transposed) put_int_parameter(parameters, CML_CONVOLUTION_LAYER__IS_DECONVOLUTION, true);
  if (spatial_rank(node) == 3) {
    put_int(parameters, CML_CONVOLUTION_3D_LAYER__INPUT_CHANNELS,
            is_transposed ? filter[0].constant : filter[1].constant * attributes->groups);
    put_window_3d(parameters, attributes);
    for (int i = 0; i < 3; i++)
      put_int(parameters, CML_CONVOLUTION_3D_LAYER__DILATION_DEPTH + i, attributes->dilations[i]);
  } else {
    put_int(parameters, CML_CONVOLUTION_LAYER__KERNEL_CHANNELS, filter[is_transposed ? 0 : 1].constant);
    put_window(parameters, attributes);
    for (int i = 0; i < 2; i++) put_int(parameters, CML_CONVOLUTION_LAYER__DILATION_FACTOR, attributes->dilations[i]);
  }
  if (!has_weight) use_version(writer, ANY_RANKS);
  if (has_weight) put_weight_and_bias(writer, parameters, node, weight_channel_axis(node));
}

static void write_pooling(Writer *writer, const Node *node) {
  bool is_3d = spatial_rank(node) == 3;
  bool is_average = node->op == OP_AVERAGE_POOL;
  Message *parameters = add_node_layer(writer, is_3d ? LAYER(POOLING3D) : LAYER(POOLING), node->inputs);
  put_int_parameter(parameters, CML_POOLING_LAYER__TYPE,
                    is_average ? CML_POOLING_LAYER_POOLING_TYPE__AVERAGE : CML_POOLING_LAYER_POOLING_TYPE__MAX);
  (is_3d ? put_window_3d : put_window)(parameters, &node->attributes);
  put_int(parameters, is_3d ? CML_POOLING_3D_LAYER__COUNT_EXCLUDE_PADDING : CML_POOLING_LAYER__AVG_POOL_EXCLUDE_PADDING,
          !node->attributes.counts_padding);
}

static void write_lrn(Writer *writer, const Node *node) {
  Message *parameters = add_node_layer(writer, LAYER(LRN), node->inputs);
  put_real(parameters, CML_LRN_LAYER__ALPHA, (double)node->attributes.alpha * node->attributes.size);
  put_real(parameters, CML_LRN_LAYER__BETA, node->attributes.beta);
  put_int(parameters, CML_LRN_LAYER__LOCAL_SIZE, node->attributes.size);
  put_real(parameters, CML_LRN_LAYER__K, node->attributes.epsilon);
}

static void write_blocks(Writer *writer, const Node *node) {
  if (node->attributes.size == 1) {
    write_as(writer, node->inputs.at[0]);
    return;
  }
  Message *parameters = add_node_layer(writer, LAYER(REORGANIZE_DATA), node->inputs);
  int mode = node->op == OP_DEPTH_TO_SPACE ? CML_REORGANIZE_DATA_LAYER_REORGANIZATION_TYPE__DEPTH_TO_SPACE
                                           : CML_REORGANIZE_DATA_LAYER_REORGANIZATION_TYPE__SPACE_TO_DEPTH;
  if (node->attributes.channel_major) mode = CML_REORGANIZE_DATA_LAYER_REORGANIZATION_TYPE__PIXEL_SHUFFLE;
  put_int(parameters, CML_REORGANIZE_DATA_LAYER__MODE, mode);
  put_int(parameters, CML_REORGANIZE_DATA_LAYER__BLOCK_SIZE, node->attributes.size);
  if (node->attributes.channel_major) use_version(writer, NEWEST_LAYERS);
}

Resizing resizing_of(Arena *arena, const Node *node) {
  enum { NONE = -1 };
  static const struct {
    Attributes attributes;
    int by_factors, to_sizes; // a LinearUpsampleMode, and a SamplingMode
  } rules[] = {
      {{.coordinates = ASYMMETRIC, .rounding = ROUND_DOWN}, CML_UPSAMPLE_LAYER_LINEAR_UPSAMPLE_MODE__DEFAULT, NONE},
      {{.sampling = SAMPLE_LINEAR, .coordinates = ASYMMETRIC},
       CML_UPSAMPLE_LAYER_LINEAR_UPSAMPLE_MODE__DEFAULT,
       CML_SAMPLING_MODE_METHOD__UPSAMPLE_MODE},
      {{.sampling = SAMPLE_LINEAR, .coordinates = ALIGN_CORNERS},
       CML_UPSAMPLE_LAYER_LINEAR_UPSAMPLE_MODE__ALIGN_CORNERS_TRUE,
       CML_SAMPLING_MODE_METHOD__STRICT_ALIGN_ENDPOINTS_MODE},
      {{.sampling = SAMPLE_LINEAR, .coordinates = HALF_PIXEL},
       CML_UPSAMPLE_LAYER_LINEAR_UPSAMPLE_MODE__ALIGN_CORNERS_FALSE,
       NONE},
  };
  const Dim *sizes = output_type(node)->dims + output_type(node)->rank - 2;
  for (int i = 0; i < COUNT_OF(rules); i++) {
    if (rules[i].attributes.sampling != node->attributes.sampling || !resize_is_same_with(node, &rules[i].attributes))
      continue;
    int32_t factors[2];
    bool can_take_sizes = rules[i].to_sizes != NONE && dim_is_known(sizes[0]) && dim_is_known(sizes[1]);
    bool needs_newer_version = rules[i].by_factors != CML_UPSAMPLE_LAYER_LINEAR_UPSAMPLE_MODE__DEFAULT;
    if (!(can_take_sizes && needs_newer_version) && has_whole_scales(arena, node, factors))
      return (Resizing){LAYER(UPSAMPLE), rules[i].by_factors, {factors[0], factors[1]}};
    if (can_take_sizes)
      return (Resizing){LAYER(RESIZE_BILINEAR), rules[i].to_sizes, {sizes[0].constant, sizes[1].constant}};
  }
  return (Resizing){0};
}

static void write_resize(Writer *writer, const Node *node) {
  Resizing resizing = resizing_of(writer->arena, node);
  bool takes_sizes = resizing.kind == LAYER(RESIZE_BILINEAR);
  Message *parameters = add_node_layer(writer, resizing.kind, VALUES(node->inputs.at[0]));
  for (int i = 0; i < 2; i++)
    put_int(parameters, takes_sizes ? CML_RESIZE_BILINEAR_LAYER__TARGET_SIZE : CML_UPSAMPLE_LAYER__SCALING_FACTOR,
            resizing.amounts[i]);
  if (takes_sizes) {
    put_int(put_new_message(parameters, CML_RESIZE_BILINEAR_LAYER__MODE), CML_SAMPLING_MODE__SAMPLING_METHOD,
            resizing.mode);
    return;
  }
  put_int(parameters, CML_UPSAMPLE_LAYER__MODE, node->attributes.sampling == SAMPLE_LINEAR);
  if (resizing.mode == CML_UPSAMPLE_LAYER_LINEAR_UPSAMPLE_MODE__DEFAULT) return;
  put_int(parameters, CML_UPSAMPLE_LAYER__LINEAR_UPSAMPLE_MODE, resizing.mode);
  use_version(writer, NEWEST_LAYERS);
}

// ---- Products and normalisation

bool holds_its_weight(const Node *product) {
  return input_type(product, 1)->rank == 2 && value_is_weight(product->inputs.at[1]);
}

static void write_product(Writer *writer, const Node *node) {
  if (!holds_its_weight(node)) {
    Message *parameters = add_node_layer(writer, LAYER(BATCHED_MATMUL), node->inputs);
    put_int(parameters, CML_BATCHED_MAT_MUL_LAYER__TRANSPOSE_A, node->attributes.transpose_a);
    put_int(parameters, CML_BATCHED_MAT_MUL_LAYER__TRANSPOSE_B, node->attributes.transpose_b);
    return;
  }
  bool is_inner = input_type(node, 0)->rank <= 3;
  const Dim *weight = input_type(node, 1)->dims;
  Message *parameters =
      add_node_layer(writer, is_inner ? LAYER(INNER_PRODUCT) : LAYER(BATCHED_MATMUL), VALUES(node->inputs.at[0]));
  put_int(parameters,
          is_inner ? CML_INNER_PRODUCT_LAYER__INPUT_CHANNELS : CML_BATCHED_MAT_MUL_LAYER__WEIGHT_MATRIX_FIRST_DIMENSION,
          weight[1].constant);
  put_int(parameters,
          is_inner ? CML_INNER_PRODUCT_LAYER__OUTPUT_CHANNELS
                   : CML_BATCHED_MAT_MUL_LAYER__WEIGHT_MATRIX_SECOND_DIMENSION,
          weight[0].constant);
  put_weight_and_bias(writer, parameters, node, 0);
}

Type normalized_shape(Arena *arena, const Node *node) {
  const Type *x = input_type(node, 0);
  Axes axes = node->attributes.axes;
  if (node->attributes.uncentered || !axes_equal(axes, axes_range(x->rank - axes.count, x->rank))) return (Type){0};
  Type last = {DTYPE_FLOAT32};
  for (int i = 0; i < axes.count; i++) type_append(&last, x->dims[axes.at[i]]);
  bool is_per_instance =
      axes.count == 2 && x->rank >= 3 && dim_is_known(x->dims[x->rank + CHANNEL_AXIS]) && node->attributes.epsilon > 0;
  bool is_per_layer = type_is_static(&last);
  for (int i = 1; i < node->inputs.count; i++) {
    const Value *operand = node->inputs.at[i];
    if (!operand) continue;
    is_per_instance &= is_per_channel(operand, x);
    is_per_layer &=
        value_is_weight(operand) && dim_is(type_product(arena, &operand->type, 0, operand->type.rank - axes.count), 1);
  }
  if (is_per_instance) return SHAPE_OF(x->dims[x->rank + CHANNEL_AXIS].constant, 1, 1);
  return is_per_layer ? last : (Type){0};
}

static void write_normalization(Writer *writer, const Node *node) {
  Type shape = normalized_shape(writer->arena, node);
  bool is_per_instance = shape.rank != node->attributes.axes.count;
  Message *parameters = add_node_layer(writer, is_per_instance ? LAYER(BATCHNORM) : LAYER(LAYER_NORMALIZATION),
                                       VALUES(node->inputs.at[0]));
  Builder *folder = folding_builder(writer->arena);
  Value *sizes = integer_vector(folder, shape.rank, tensor_view(&shape, NULL).dims);
  Value *gamma = node_input(node, 1) ? plain_weight(writer, node->inputs.at[1]) : scalar(folder, DTYPE_FLOAT32, 1);
  Value *beta = node_input(node, 2) ? plain_weight(writer, node->inputs.at[2]) : scalar(folder, DTYPE_FLOAT32, 0);
  put_numbers(writer, parameters, CML_BATCHNORM_LAYER__GAMMA, expand(folder, gamma, sizes), false);
  put_numbers(writer, parameters, CML_BATCHNORM_LAYER__BETA, expand(folder, beta, sizes), false);
  put_real(parameters, is_per_instance ? CML_BATCHNORM_LAYER__EPSILON : CML_LAYER_NORMALIZATION_LAYER__EPS,
           node->attributes.epsilon);
  if (!is_per_instance) {
    put_sizes(parameters, CML_LAYER_NORMALIZATION_LAYER__NORMALIZED_SHAPE, &shape);
    return;
  }
  put_int(parameters, CML_BATCHNORM_LAYER__CHANNELS, shape.dims[0].constant);
  put_int(parameters, CML_BATCHNORM_LAYER__COMPUTE_MEAN_VAR, true);
  put_int(parameters, CML_BATCHNORM_LAYER__INSTANCE_NORMALIZATION, true);
}

const NodeWriter coreml_layer_writers[OP_COUNT] = {
    [OP_CONV] = {LAYER(CONVOLUTION), write_convolution},
    [OP_CONV_TRANSPOSE] = {LAYER(CONVOLUTION), write_convolution},
    [OP_MAX_POOL] = {LAYER(POOLING), write_pooling},
    [OP_AVERAGE_POOL] = {LAYER(POOLING), write_pooling},
    [OP_LRN] = {LAYER(LRN), write_lrn},
    [OP_DEPTH_TO_SPACE] = {LAYER(REORGANIZE_DATA), write_blocks},
    [OP_SPACE_TO_DEPTH] = {LAYER(REORGANIZE_DATA), write_blocks},
    [OP_RESIZE] = {LAYER(UPSAMPLE), write_resize},
    [OP_MATMUL] = {LAYER(BATCHED_MATMUL), write_product},
    [OP_NORMALIZE] = {LAYER(LAYER_NORMALIZATION), write_normalization},
    [OP_LSTM] = {LAYER(UNI_DIRECTIONAL_LSTM), write_recurrent_layer},
    [OP_GRU] = {LAYER(GRU), write_recurrent_layer},
    [OP_RNN] = {LAYER(SIMPLE_RECURRENT), write_recurrent_layer},
};
