// Layers on images: convolution, pooling, borders and resizing.
#include <math.h>

#include "base/numbers.h"
#include "formats/coreml/network/reader.h"
#include "formats/coreml/operations.h"
#include "ops/windows.h"
#include "recipes/statistics.h"

// ---- Batches: all the axes before the channels count as one

static Value *as_one_batch(Builder *builder, Value *x) {
  int rank = rank_of(x);
  if (rank <= 4) return raise_rank(builder, x, 4);
  return reshape_by_sizes(
      builder, x, VALUES(product_of_sizes(builder, x, 0, rank - 3), sizes_of(builder, x, axes_range(rank - 3, rank))));
}

static Value *with_batch_of(Builder *builder, Value *result, Value *x) {
  int rank = rank_of(x);
  if (rank <= 4) return squeeze(builder, result, axes_range(0, 4 - rank));
  return reshape_by_sizes(
      builder, result, VALUES(sizes_of(builder, x, axes_range(0, rank - 3)), sizes_of(builder, result, AXES(1, 2, 3))));
}

static Value *on_images(Builder *builder, Op op, const Attributes *attributes, Value *x) {
  return with_batch_of(builder, build(builder, op, attributes, VALUES(as_one_batch(builder, x))), x);
}

// ---- Padding

static void read_borders(const Message *borders, Attributes *attributes) {
  int count = field_count(borders, CML_BORDER_AMOUNTS__BORDER_AMOUNTS);
  require(count == 0 || count == 2, "it has %d pairs of borders, not one for the height and one for the width", count);
  for (int i = 0; i < count; i++) {
    const Message *edges = get_message_at(borders, CML_BORDER_AMOUNTS__BORDER_AMOUNTS, i);
    attributes->pad_begin[i] = checked_int32(get_int(edges, CML_BORDER_AMOUNTS_EDGE_SIZES__START_EDGE_SIZE));
    attributes->pad_end[i] = checked_int32(get_int(edges, CML_BORDER_AMOUNTS_EDGE_SIZES__END_EDGE_SIZE));
    require(attributes->pad_begin[i] >= 0 && attributes->pad_end[i] >= 0, "a border is too large");
  }
}

static Attributes read_window(const Layer *layer) {
  const Message *parameters = layer->parameters;
  Attributes attributes = {.dilations = {1, 1}};
  read_pair(parameters, sibling_field(parameters, CML_POOLING_LAYER__KERNEL_SIZE), 3, attributes.kernel);
  read_pair(parameters, sibling_field(parameters, CML_POOLING_LAYER__STRIDE), 1, attributes.strides);
  int valid = sibling_field(parameters, CML_POOLING_LAYER__VALID);
  int same = sibling_field(parameters, CML_POOLING_LAYER__SAME);
  int last_kind = parameters->type == CML_POOLING_LAYER ? CML_POOLING_LAYER__INCLUDE_LAST_PIXEL : same;
  if (chosen_field(parameters, valid, last_kind) == same) {
    bool is_lower = get_int(get_message(parameters, same), CML_SAME_PADDING__ASYMMETRY_MODE);
    attributes.padding = is_lower ? PADDING_SAME_LOWER : PADDING_SAME_UPPER;
  } else {
    read_borders(get_message(get_message(parameters, valid), CML_VALID_PADDING__PADDING_AMOUNTS), &attributes);
  }
  return attributes;
}

// The fields of each kind follow each other as depth, height and width.
static Attributes read_window_3d(const Layer *layer) {
  const Message *parameters = layer->parameters;
  int padding = choice_parameter(layer, CML_POOLING_3D_LAYER__PADDING_TYPE);
  Attributes attributes = {.padding = padding == CML_POOLING_3D_LAYER_POOLING_3D_PADDING_TYPE__SAME ? PADDING_SAME_UPPER
                                                                                                    : PADDING_EXPLICIT};
  for (int i = 0; i < 3; i++) {
    attributes.kernel[i] =
        (int32_t)get_int(parameters, sibling_field(parameters, CML_POOLING_3D_LAYER__KERNEL_DEPTH + i));
    attributes.strides[i] =
        (int32_t)get_int(parameters, sibling_field(parameters, CML_POOLING_3D_LAYER__STRIDE_DEPTH + i));
    if (padding != CML_POOLING_3D_LAYER_POOLING_3D_PADDING_TYPE__CUSTOM) continue;
    attributes.pad_begin[i] = (int32_t)int_parameter(layer, CML_POOLING_3D_LAYER__CUSTOM_PADDING_FRONT + 2 * i);
    attributes.pad_end[i] = (int32_t)int_parameter(layer, CML_POOLING_3D_LAYER__CUSTOM_PADDING_BACK + 2 * i);
  }
  return attributes;
}

// ---- Convolution

// By how much the full result along an axis is longer than the one that is asked for.
static int64_t excess(const Layer *layer, const Attributes *attributes, const Type *x, int index) {
  int shape = sibling_field(layer->parameters, CML_CONVOLUTION_LAYER__OUTPUT_SHAPE);
  int64_t beyond_stride = window_extent(attributes, index) - attributes->strides[index];
  if (!field_present(layer->parameters, shape)) {
    return attributes->padding != PADDING_EXPLICIT ? beyond_stride
                                                   : (int64_t)attributes->pad_begin[index] + attributes->pad_end[index];
  }
  require(dim_is_known(x->dims[2 + index]), "its output shape is fixed, but its input's is not; fix that with --shape");
  return checked_add(checked_multiply(x->dims[2 + index].constant, attributes->strides[index]),
                     beyond_stride - checked_int32(get_int_at(layer->parameters, shape, index)));
}

// Borders that give the output shape stay. Else the excess is cut from both ends, and a lack is made up at the far one.
static void settle_deconvolution(const Layer *layer, Attributes *attributes, const Type *x) {
  for (int i = 0; i < x->rank - 2; i++) {
    int64_t total = checked_int32(excess(layer, attributes, x, i));
    if (total == (int64_t)attributes->pad_begin[i] + attributes->pad_end[i]) continue;
    attributes->pad_begin[i] = (int32_t)max64((total + (attributes->padding == PADDING_SAME_LOWER)) / 2, 0);
    attributes->pad_end[i] = (int32_t)total - attributes->pad_begin[i];
  }
  attributes->padding = PADDING_EXPLICIT;
}

// The schema says that a deconvolution has no dilation, while Apple's converter writes one, with an output shape that
// shows it. So it counts where there is an output shape.
static void settle_dilation(const Layer *layer, Attributes *attributes, const Type *x) {
  if (field_present(layer->parameters, CML_CONVOLUTION_LAYER__OUTPUT_SHAPE)) return;
  bool is_dilated = attributes->dilations[0] > 1 || attributes->dilations[1] > 1;
  require(!is_dilated || type_is_static(x), "whether its dilation counts is not defined for free sizes");
  attributes->dilations[0] = attributes->dilations[1] = 1;
}

// A deconvolution has its input channels first. For convolution3d the schema says otherwise, but Apple's tools do not.
static Value *convolve(Layer *layer, Attributes attributes, Value *x, int64_t input_channels) {
  bool is_transposed = int_parameter(layer, CML_CONVOLUTION_LAYER__IS_DECONVOLUTION);
  int64_t output_channels = int_parameter(layer, CML_CONVOLUTION_LAYER__OUTPUT_CHANNELS);
  Type shape = is_transposed ? SHAPE_OF(input_channels, output_channels / attributes.groups)
                             : SHAPE_OF(output_channels, input_channels);
  for (int i = 0; i < x->type.rank - 2; i++) {
    require(attributes.kernel[i] > 0 && attributes.strides[i] > 0 && attributes.dilations[i] > 0,
            "kernel sizes, strides and dilations must be positive");
    type_append(&shape, dim_of(attributes.kernel[i]));
  }
  Value *filter =
      layer->inputs.count > 1
          ? blob_input(layer, 1)
          : read_weight(layer, layer->parameters, sibling_field(layer->parameters, CML_CONVOLUTION_LAYER__WEIGHTS),
                        shape, is_transposed);
  if (!type_is_static(&filter->type)) filter = reshape_to(layer->builder, filter, &shape, false);
  Value *bias = read_bias(layer, CML_CONVOLUTION_LAYER__HAS_BIAS, CML_CONVOLUTION_LAYER__BIAS, output_channels);
  if (is_transposed) settle_deconvolution(layer, &attributes, &x->type);
  return build(layer->builder, is_transposed ? OP_CONV_TRANSPOSE : OP_CONV, &attributes, VALUES(x, filter, bias));
}

static int32_t read_groups(const Layer *layer) {
  int32_t groups = checked_int32(int_parameter(layer, CML_CONVOLUTION_LAYER__N_GROUPS));
  require(groups >= 0, "the number of groups is negative");
  return groups ? groups : 1;
}

static Value *read_convolution(Layer *layer) {
  Value *x = ranked_input(layer, 0, 3);
  Value *images = as_one_batch(layer->builder, x);
  Attributes attributes = read_window(layer);
  attributes.groups = read_groups(layer);
  read_pair(layer->parameters, CML_CONVOLUTION_LAYER__DILATION_FACTOR, 1, attributes.dilations);
  if (int_parameter(layer, CML_CONVOLUTION_LAYER__IS_DECONVOLUTION)) settle_dilation(layer, &attributes, &images->type);
  return with_batch_of(
      layer->builder, convolve(layer, attributes, images, int_parameter(layer, CML_CONVOLUTION_LAYER__KERNEL_CHANNELS)),
      x);
}

static Value *volumes_input(const Layer *layer) {
  Value *x = blob_input(layer, 0);
  require_rank(layer->arena, &x->type, 5, "its input");
  return x;
}

static Value *read_convolution_3d(Layer *layer) {
  Attributes attributes = read_window_3d(layer);
  attributes.groups = read_groups(layer);
  for (int i = 0; i < 3; i++)
    attributes.dilations[i] = (int32_t)int_parameter(layer, CML_CONVOLUTION_3D_LAYER__DILATION_DEPTH + i);
  int64_t channels = int_parameter(layer, CML_CONVOLUTION_3D_LAYER__INPUT_CHANNELS);
  if (!int_parameter(layer, CML_CONVOLUTION_3D_LAYER__IS_DECONVOLUTION)) channels /= attributes.groups;
  return convolve(layer, attributes, volumes_input(layer), channels);
}

// ---- Pooling

static Value *pool_globally(Builder *builder, int type, Value *x, int spatial_rank) {
  Axes axes = axes_range(rank_of(x) - spatial_rank, rank_of(x));
  if (type == CML_POOLING_LAYER_POOLING_TYPE__L2) return norm_over(builder, x, axes, 2);
  return reduce(builder, type == CML_POOLING_LAYER_POOLING_TYPE__MAX ? OP_REDUCE_MAX : OP_REDUCE_MEAN, x, axes, true);
}

static Value *read_pooling(Layer *layer) {
  Value *x = ranked_input(layer, 0, 3);
  int type = choice_parameter(layer, CML_POOLING_LAYER__TYPE);
  if (int_parameter(layer, CML_POOLING_LAYER__GLOBAL_POOLING)) return pool_globally(layer->builder, type, x, 2);
  Attributes attributes = read_window(layer);
  const Message *complete = get_message(layer->parameters, CML_POOLING_LAYER__INCLUDE_LAST_PIXEL);
  if (complete) {
    read_pair(complete, CML_POOLING_LAYER_VALID_COMPLETE_PADDING__PADDING_AMOUNTS, 0, attributes.pad_begin);
    memcpy(attributes.pad_end, attributes.pad_begin, sizeof(Spatial));
    attributes.ceil_mode = true;
  }
  if (type == CML_POOLING_LAYER_POOLING_TYPE__L2)
    return with_batch_of(layer->builder, l2_pooled(layer->builder, as_one_batch(layer->builder, x), attributes), x);
  if (type == CML_POOLING_LAYER_POOLING_TYPE__MAX) return on_images(layer->builder, OP_MAX_POOL, &attributes, x);
  attributes.counts_padding = !int_parameter(layer, CML_POOLING_LAYER__AVG_POOL_EXCLUDE_PADDING);
  return on_images(layer->builder, OP_AVERAGE_POOL, &attributes, x);
}

static Value *read_pooling_3d(Layer *layer) {
  Attributes attributes = read_window_3d(layer);
  bool is_average = choice_parameter(layer, CML_POOLING_3D_LAYER__TYPE);
  attributes.counts_padding = is_average && !int_parameter(layer, CML_POOLING_3D_LAYER__COUNT_EXCLUDE_PADDING);
  return build(layer->builder, is_average ? OP_AVERAGE_POOL : OP_MAX_POOL, &attributes, VALUES(volumes_input(layer)));
}

static Value *read_global_pooling_3d(Layer *layer) {
  return pool_globally(layer->builder, choice_parameter(layer, CML_GLOBAL_POOLING_3D_LAYER__TYPE), volumes_input(layer),
                       3);
}

static Value *read_lrn(Layer *layer) {
  int32_t size = checked_int32(int_parameter(layer, CML_LRN_LAYER__LOCAL_SIZE));
  require(size > 0, "its size is not positive");
  Attributes attributes = {.size = size,
                           .alpha = (float)(real_parameter(layer, CML_LRN_LAYER__ALPHA) / size),
                           .beta = (float)real_parameter(layer, CML_LRN_LAYER__BETA),
                           .epsilon = (float)real_or(layer, CML_LRN_LAYER__K, 1)};
  Value *x = ranked_input(layer, 0, 3);
  return with_batch_of(layer->builder, response_norm(layer->builder, &attributes, as_one_batch(layer->builder, x)), x);
}

static Value *read_reorganize(Layer *layer) {
  int mode = choice_parameter(layer, CML_REORGANIZE_DATA_LAYER__MODE);
  Attributes attributes = {.size = checked_int32(int_parameter(layer, CML_REORGANIZE_DATA_LAYER__BLOCK_SIZE)),
                           .channel_major = mode == CML_REORGANIZE_DATA_LAYER_REORGANIZATION_TYPE__PIXEL_SHUFFLE};
  Op op = mode == CML_REORGANIZE_DATA_LAYER_REORGANIZATION_TYPE__SPACE_TO_DEPTH ? OP_SPACE_TO_DEPTH : OP_DEPTH_TO_SPACE;
  return on_images(layer->builder, op, &attributes, ranked_input(layer, 0, 3));
}

// ---- Borders

// `sign` is -1 to cut.
static Value *border_amounts(Builder *builder, const Message *borders, int rank, int sign) {
  Attributes edges = {0};
  read_borders(borders, &edges);
  int64_t amounts[MAX_RANK][2] = {0};
  for (int i = 0; i < 2; i++) {
    amounts[rank - 2 + i][0] = (int64_t)sign * edges.pad_begin[i];
    amounts[rank - 2 + i][1] = (int64_t)sign * edges.pad_end[i];
  }
  Type type = type_of_sizes(DTYPE_INT64, 2, (int64_t[]){rank, 2});
  return constant_copy(builder->arena, &type, amounts);
}

static Value *read_padding(Layer *layer) {
  static const Fill fills[] = {FILL_CONSTANT, FILL_REFLECT, FILL_EDGE};
  Builder *builder = layer->builder;
  Value *x = ranked_input(layer, 0, 2);
  int kind = chosen_field(layer->parameters, CML_PADDING_LAYER__CONSTANT, CML_PADDING_LAYER__REPLICATION);
  require(kind, "it does not say what to pad with");
  double number =
      get_real(get_message(layer->parameters, CML_PADDING_LAYER__CONSTANT), CML_PADDING_LAYER_PADDING_CONSTANT__VALUE);
  Value *amounts =
      border_amounts(builder, get_message(layer->parameters, CML_PADDING_LAYER__PADDING_AMOUNTS), rank_of(x), 1);
  return build(builder, OP_PAD, ATTRIBUTES(.fill = fills[kind - CML_PADDING_LAYER__CONSTANT]),
               VALUES(x, amounts, number != 0 ? scalar_like(builder, x, number) : NULL));
}

static Value *read_crop(Layer *layer) {
  Builder *builder = layer->builder;
  Value *x = ranked_input(layer, 0, 2);
  if (layer->inputs.count == 1)
    return binary(
        builder, OP_PAD, x,
        border_amounts(builder, get_message(layer->parameters, CML_CROP_LAYER__CROP_AMOUNTS), rank_of(x), -1));
  int32_t offsets[2];
  read_pair(layer->parameters, CML_CROP_LAYER__OFFSET, 0, offsets);
  Value *model = ranked_input(layer, 1, 2);
  Value *starts = INTEGERS_OF(builder, offsets[0], offsets[1]);
  Value *ends =
      binary(builder, OP_ADD, starts, sizes_of(builder, model, axes_range(rank_of(model) - 2, rank_of(model))));
  return build(builder, OP_SLICE, ATTRIBUTES(.axes = AXES(HEIGHT_AXIS, WIDTH_AXIS)),
               VALUES(x, starts, ends, INTEGERS_OF(builder, 1, 1)));
}

// ---- Resizing

static Value *read_upsample(Layer *layer) {
  static const Coordinates linear_modes[] = {ASYMMETRIC, ALIGN_CORNERS, HALF_PIXEL};
  const int fractions = CML_UPSAMPLE_LAYER__FRACTIONAL_SCALING_FACTOR;
  Builder *builder = layer->builder;
  Attributes attributes = {.coordinates = ASYMMETRIC, .rounding = ROUND_DOWN};
  if (choice_parameter(layer, CML_UPSAMPLE_LAYER__MODE) == CML_UPSAMPLE_LAYER_INTERPOLATION_MODE__BILINEAR) {
    attributes.sampling = SAMPLE_LINEAR;
    attributes.coordinates = linear_modes[choice_parameter(layer, CML_UPSAMPLE_LAYER__LINEAR_UPSAMPLE_MODE)];
  }
  int32_t factors[2];
  read_pair(layer->parameters, CML_UPSAMPLE_LAYER__SCALING_FACTOR, 1, factors);
  float scales[] = {(float)factors[0], (float)factors[1]};
  for (int i = 0; i < COUNT_OF(scales) && field_present(layer->parameters, fractions); i++)
    scales[i] = (float)get_real_at(layer->parameters, fractions, i);
  Value *x = ranked_input(layer, 0, 3);
  return with_batch_of(builder, upsample(builder, as_one_batch(builder, x), scales, attributes), x);
}

static Grid read_grid(const Layer *layer) {
  const Message *mode =
      get_message(layer->parameters, sibling_field(layer->parameters, CML_RESIZE_BILINEAR_LAYER__MODE));
  int64_t method = get_int(mode, CML_SAMPLING_MODE__SAMPLING_METHOD);
  require(method >= 0 && method <= GRID_OFFSET, "there is no sampling mode %lld", (long long)method);
  return (Grid)method;
}

static Value *read_resize(Layer *layer) {
  Builder *builder = layer->builder;
  Value *x = ranked_input(layer, 0, 3);
  int32_t sizes[2];
  read_pair(layer->parameters, CML_RESIZE_BILINEAR_LAYER__TARGET_SIZE, 1, sizes);
  require(sizes[0] > 0 && sizes[1] > 0, "a target size is not positive");
  Value *target = INTEGERS_OF(builder, sizes[0], sizes[1]);
  return with_batch_of(builder, resize_bilinear(builder, as_one_batch(builder, x), target, read_grid(layer)), x);
}

static Value *read_crop_resize(Layer *layer) {
  Builder *builder = layer->builder;
  int64_t form = get_int(get_message(layer->parameters, CML_CROP_RESIZE_LAYER__BOX_INDICES_MODE),
                         CML_BOX_COORDINATES_MODE__BOX_MODE);
  require(form >= 0 && form <= CML_BOX_COORDINATES_MODE_COORDINATES__CENTER_SIZE_WIDTH_FIRST,
          "there is no box mode %lld", (long long)form);
  int32_t sizes[2];
  read_pair(layer->parameters, CML_CROP_RESIZE_LAYER__TARGET_SIZE, 1, sizes);
  Value *boxes = ranked_input(layer, 1, 5);
  Dim width = boxes->type.dims[2];
  require(dim_is(width, 4) || dim_is(width, 5), "its boxes are %s, without 4 or 5 channels",
          type_text(layer->arena, &boxes->type));
  CropResize given = {as_one_batch(builder, ranked_input(layer, 0, 5)),
                      reshape(builder, boxes, INTEGERS_OF(builder, -1, width.constant)),
                      .height = sizes[0],
                      .width = sizes[1],
                      .grid = read_grid(layer),
                      .is_normalized = int_parameter(layer, CML_CROP_RESIZE_LAYER__NORMALIZED_COORDINATES),
                      .has_width_first = form % 2,
                      .has_center_and_size = form / 2,
                      .scale = real_or(layer, CML_CROP_RESIZE_LAYER__SPATIAL_SCALE, 1)};
  if (dim_is(width, 5)) {
    given.owners = take(builder, given.boxes, 1, 0);
    given.boxes = slice(builder, given.boxes, 1, 1, 5);
  }
  return crop_resize(builder, given);
}

const LayerReader coreml_window_layers[] = {
    {LAYER(CONVOLUTION), read_convolution, 1, 2},
    {LAYER(CONVOLUTION3D), read_convolution_3d, 1, 1},
    {LAYER(POOLING), read_pooling, 1, 1},
    {LAYER(POOLING3D), read_pooling_3d, 1, 1},
    {LAYER(GLOBAL_POOLING3D), read_global_pooling_3d, 1, 1},
    {LAYER(LRN), read_lrn, 1, 1},
    {LAYER(REORGANIZE_DATA), read_reorganize, 1, 1},
    {LAYER(PADDING), read_padding, 1, 1},
    {LAYER(CROP), read_crop, 1, 2},
    {LAYER(UPSAMPLE), read_upsample, 1, 1},
    {LAYER(RESIZE_BILINEAR), read_resize, 1, 1},
    {LAYER(CROP_RESIZE), read_crop_resize, 2, 2},
    {0},
};
