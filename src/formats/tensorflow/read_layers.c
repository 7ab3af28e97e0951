// Convolution, pooling and normalisation.
#include "base/numbers.h"
#include "formats/tensorflow/reader.h"
#include "ops/windows.h"
#include "recipes/batches.h"
#include "recipes/precision.h"
#include "recipes/statistics.h"

static bool has_channels_last(Import *import) {
  if (!tf_attribute(import, "data_format")) return true;
  return tf_choice(import, "data_format", "NCHW NHWC NCDHW NDHWC CHANNELS_FIRST CHANNELS_LAST") % 2;
}

// The list has `width` numbers for each axis, and those for the batch and the channels must have no effect.
static void read_spatial(Import *import, const Attributes *layout, int rank, const Value *list,
                         int32_t *const targets[], int width) {
  const int64_t *numbers = constant_integers(import->arena, list);
  require(numbers && type_count(&list->type) == (int64_t)rank * width,
          "its window must have constant sizes for each of %d axes", rank);
  for (int i = 0; i < rank * width; i++) {
    int index = i / width - spatial_axis(layout, 0);
    int neutral = width == 1;
    bool is_spatial = index >= 0 && index < rank - 2;
    require_supported(is_spatial || numbers[i] == neutral,
                      "windows across the batch or the channels are not supported");
    require(numbers[i] >= neutral, "its window has the size %lld", (long long)numbers[i]);
    if (is_spatial) targets[i % width][index] = checked_int32(numbers[i]);
  }
}

Attributes tf_window(Import *import, int rank, Value *kernel, Value *strides, Value *dilations) {
  enum { VALID, SAME, EXPLICIT };
  require(rank >= 3 && rank <= MAX_SPATIAL_RANK + 2, "it must have 1 to %d spatial axes", MAX_SPATIAL_RANK);
  Attributes window = {.channels_last = has_channels_last(import), .dilations = {1, 1, 1}};
  if (kernel) read_spatial(import, &window, rank, kernel, (int32_t *[]){window.kernel}, 1);
  read_spatial(import, &window, rank, strides, (int32_t *[]){window.strides}, 1);
  if (dilations && type_count(&dilations->type))
    read_spatial(import, &window, rank, dilations, (int32_t *[]){window.dilations}, 1);
  int padding = tf_choice(import, "padding", "VALID SAME EXPLICIT");
  if (padding == SAME) window.padding = PADDING_SAME_UPPER;
  if (padding == EXPLICIT)
    read_spatial(import, &window, rank, tf_ints(import, "explicit_paddings"),
                 (int32_t *[]){window.pad_begin, window.pad_end}, 2);
  return window;
}

// ---- Convolution

enum { DEPTHWISE = 1 };

// The filter is [kernel..., in / groups, out], or for a depthwise one [kernel..., groups, out / groups]. For a
// transposed convolution, "in" and "out" are those of the convolution whose gradient it is.
static Value *read_filter(Import *import, Value *filter, Dim channels, Attributes *window) {
  Builder *builder = import->builder;
  int rank = rank_of(filter);
  require(type_is_static(&filter->type) && type_count(&filter->type) > 0, "the filter is %s",
          type_text(import->arena, &filter->type));
  *window = tf_window(import, rank, NULL, tf_ints(import, "strides"), tf_ints(import, "dilations"));
  int64_t depth = filter->type.dims[rank - 2].constant;
  window->groups = dim_is_known(channels) ? checked_int32(channels.constant / depth) : 1;
  if (import->row->form == DEPTHWISE) {
    window->groups = checked_int32(depth);
    filter = reshape_by_sizes(builder, filter,
                              VALUES(sizes_of(builder, filter, axes_range(0, rank - 2)), INTEGERS_OF(builder, 1, -1)));
  }
  filter = transpose(builder, filter, permutation_moving(rank, rank - 1, 0));
  return window->channels_last ? filter : transpose(builder, filter, permutation_moving(rank, rank - 1, 1));
}

static Value *read_convolution(Import *import) {
  Value *filter = tf_input(import, 1);
  int rank = rank_of(filter);
  require(rank > 2, "the filter has no spatial axes");
  Value *x = tf_with_rank(import->builder, tf_input(import, 0), rank);
  Attributes window;
  tf_ignore(import, "groups");
  filter = read_filter(import, filter, x->type.dims[has_channels_last(import) ? rank - 1 : 1], &window);
  return build(import->builder, OP_CONV, &window, VALUES(x, filter));
}

// The sizes of the result, which old graphs may give for the spatial axes alone.
static Value *result_shape(Import *import, Value *x, bool channels_last) {
  Builder *builder = import->builder;
  Value *sizes = cast(builder, tf_input(import, 0), DTYPE_INT64);
  if (vector_length(import->arena, sizes, "the result's shape") != rank_of(x) - 2) return sizes;
  Value *channels = size_of(builder, tf_input(import, 1), rank_of(x) - 2);
  return concat(builder,
                VALUES(size_of(builder, x, 0), channels_last ? sizes : channels, channels_last ? channels : sizes), 0);
}

// What to add before and after one axis of the full result, which is mostly negative.
static void find_margins(Builder *builder, const Attributes *window, int index, Value *excess, Value **before,
                         Value **after) {
  Value *cut = INTEGERS_OF(builder, window->pad_begin[index]);
  if (window->padding != PADDING_EXPLICIT)
    cut = with_number(builder, OP_DIV, with_number(builder, OP_MAX, excess, 0), 2);
  *before = unary(builder, OP_NEG, cut);
  *after = binary(builder, OP_SUB, cut, excess);
}

static Value *read_transposed_convolution(Import *import) {
  Builder *builder = import->builder;
  int rank = rank_of(tf_input(import, 1));
  require(rank > 2, "the filter has no spatial axes");
  Value *x = tf_with_rank(builder, tf_input(import, 2), rank);
  Value *shape = result_shape(import, x, has_channels_last(import));
  const Dim *sizes = operand_contents(import->arena, shape, rank, "the result's shape");
  Attributes window;
  Value *filter = read_filter(import, tf_input(import, 1), sizes[has_channels_last(import) ? rank - 1 : 1], &window);
  Attributes unpadded = window;
  unpadded.padding = PADDING_EXPLICIT;
  memset(unpadded.pad_begin, 0, sizeof unpadded.pad_begin);
  memset(unpadded.pad_end, 0, sizeof unpadded.pad_end);
  Value *full = build(builder, OP_CONV_TRANSPOSE, &unpadded, VALUES(x, filter));

  Values before = values_new(import->arena, rank);
  Values after = values_new(import->arena, rank);
  for (int axis = 0; axis < rank; axis++) before.at[axis] = after.at[axis] = INTEGERS_OF(builder, 0);
  Attributes padded = unpadded;
  bool is_known = true;
  for (int i = 0; i < rank - 2; i++) {
    int axis = spatial_axis(&window, i);
    Value *excess = binary(builder, OP_SUB, size_of(builder, full, axis), pick(builder, shape, AXES((int8_t)axis)));
    find_margins(builder, &window, i, excess, &before.at[axis], &after.at[axis]);
    is_known &= after.at[axis]->is_constant;
    if (!is_known) continue;
    padded.pad_begin[i] = checked_int32(checked_multiply(*constant_integers(import->arena, before.at[axis]), -1));
    padded.pad_end[i] = checked_int32(checked_multiply(*constant_integers(import->arena, after.at[axis]), -1));
  }
  if (is_known) return build(builder, OP_CONV_TRANSPOSE, &padded, VALUES(x, filter));
  return pad_or_cut(builder, full, concat(builder, before, 0), concat(builder, after, 0));
}

// ---- Dilation, as TensorFlow spells it: a convolution between SpaceToBatch and BatchToSpace

typedef struct {
  Value *x, *block, *paddings;
} Spreading;

// The first versions have one size for both spatial axes.
static Value *block_operand(Import *import) {
  if (import->inputs.count > 2) return tf_input(import, 1);
  return INTEGERS_OF(import->builder, tf_int(import, "block_size"), tf_int(import, "block_size"));
}

static Value *read_space_to_batch(Import *import) {
  Spreading spreading = {tf_input(import, 0), block_operand(import), tf_input(import, import->inputs.count - 1)};
  Value *result = space_to_batch(import->builder, spreading.x, spreading.block, spreading.paddings);
  map_put(&import->scope->invocation->spreadings, SLICE_OF(result),
          arena_copy(import->arena, &spreading, sizeof spreading));
  return result;
}

// Moves the block into the window's dilations, and the padding that is not cropped again into its own. The first
// `skipped` spatial axes have no block. Returns false if that cannot be done.
static bool dilate_window(Import *import, const Spreading *spreading, int skipped, int count, Attributes *window) {
  Arena *arena = import->arena;
  const int64_t *block = constant_integers(arena, spreading->block);
  const int64_t *own = constant_integers(arena, block_operand(import));
  if (!block || !own || type_count(&spreading->block->type) != count ||
      type_count(&block_operand(import)->type) != count)
    return false;
  const Dim *paddings = operand_pairs(arena, spreading->paddings, count, "the padding");
  const Dim *crops = operand_pairs(arena, tf_input(import, import->inputs.count - 1), count, "the crops");
  for (int i = 0; i < 2 * count; i++) {
    int index = skipped + i / 2;
    int32_t *margin = i % 2 ? &window->pad_end[index] : &window->pad_begin[index];
    Dim left = dim_subtract(arena, paddings[i], crops[i]);
    if (own[i / 2] != block[i / 2] || window->strides[index] != 1 || *margin || !dim_is_known(left) ||
        left.constant < 0)
      return false;
    *margin = checked_int32(left.constant);
    if (i % 2) window->dilations[index] = checked_int32(checked_multiply(window->dilations[index], block[i / 2]));
  }
  return true;
}

// A convolution along one axis lies between a new first spatial axis and its removal. NULL if there is no such pattern.
static Value *dilated_convolution(Import *import) {
  Builder *builder = import->builder;
  const Node *squeezing = producer_of(tf_input(import, 0), OP_SQUEEZE);
  const Node *conv = producer_of(squeezing ? squeezing->inputs.at[0] : tf_input(import, 0), OP_CONV);
  if (!conv || !conv->attributes.channels_last || conv->attributes.padding != PADDING_EXPLICIT) return NULL;
  Value *source = conv->inputs.at[0];
  if (squeezing) {
    const Node *raising = producer_of(source, OP_UNSQUEEZE);
    if (!raising || !axes_equal(raising->attributes.axes, AXES(1)) || !axes_equal(squeezing->attributes.axes, AXES(1)))
      return NULL;
    source = raising->inputs.at[0];
  }
  const Spreading *spreading = map_get(&import->scope->invocation->spreadings, SLICE_OF(source));
  Attributes window = conv->attributes;
  Axes added = squeezing ? AXES(1) : (Axes){0};
  if (!spreading || !dilate_window(import, spreading, added.count, spatial_rank(conv) - added.count, &window))
    return NULL;
  return squeeze(builder,
                 build(builder, OP_CONV, &window, VALUES(unsqueeze(builder, spreading->x, added), conv->inputs.at[1])),
                 added);
}

static Value *read_batch_to_space(Import *import) {
  Value *dilated = dilated_convolution(import);
  if (dilated) return dilated;
  return batch_to_space(import->builder, tf_input(import, 0), block_operand(import),
                        tf_input(import, import->inputs.count - 1));
}

// ---- Pooling. The form is the rank.

static Value *read_pool(Import *import) {
  bool has_operands = import->inputs.count > 1;
  Value *kernel = has_operands ? tf_input(import, 1) : tf_ints(import, "ksize");
  Value *strides = has_operands ? tf_input(import, 2) : tf_ints(import, "strides");
  Attributes window = tf_window(import, import->row->form, kernel, strides, NULL);
  return build(import->builder, import->row->op, &window,
               VALUES(tf_with_rank(import->builder, tf_input(import, 0), import->row->form)));
}

// ---- Normalisation

static Value *per_channel(Import *import, Value *vector, const Value *x) {
  return has_channels_last(import) ? vector : along_axis(import->builder, vector, 1, rank_of(x));
}

static Value *read_bias_add(Import *import) {
  Value *x = tf_input(import, 0);
  return binary(import->builder, OP_ADD, x, per_channel(import, tf_input(import, 1), x));
}

// The operands are the vectors of the means, the variances, the scales and the offsets.
static Value *normalized_per_channel(Import *import, Values operands, float epsilon) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  for (int i = 0; i < operands.count; i++) operands.at[i] = per_channel(import, operands.at[i], x);
  Moments moments = {operands.at[0], operands.at[1]};
  Value *wide = cast(builder, x, moments.variance->type.dtype);
  return cast(builder, normalized_by(builder, wide, moments, operands.at[2], operands.at[3], epsilon), x->type.dtype);
}

static Value *running_average(Import *import, int input, Value *latest) {
  Builder *builder = import->builder;
  float share = tf_attribute(import, "exponential_avg_factor") ? tf_real(import, "exponential_avg_factor") : 1;
  if (share == 1) return latest;
  return binary(builder, OP_ADD, with_number(builder, OP_MUL, tf_input(import, input), 1 - share),
                with_number(builder, OP_MUL, latest, share));
}

// NULL for a vector that has this value throughout.
static Value *unless_all(Import *import, int input, double neutral, const Value *x) {
  Value *vector = tf_input(import, input);
  const Node *splat = producer_of(vector, OP_EXPAND);
  return constant_is_all(import->arena, splat ? splat->inputs.at[0] : vector, neutral) ? NULL
                                                                                       : per_channel(import, vector, x);
}

// By the statistics of the batch itself. Keras writes layer normalisation this way too.
static Value *normalized_in_training(Import *import) {
  Builder *builder = import->builder;
  Value *x = widened(builder, tf_input(import, 0));
  int channel = has_channels_last(import) ? rank_of(x) - 1 : 1;
  Axes axes = axes_complement(AXES((int8_t)checked_axis(channel, rank_of(x))), rank_of(x));
  Value *result =
      build(builder, OP_NORMALIZE, ATTRIBUTES(.axes = axes, .epsilon = tf_real(import, "epsilon")), VALUES(x));
  Value *scale = unless_all(import, 1, 1, x);
  Value *offset = unless_all(import, 2, 0, x);
  if (scale) result = binary(builder, OP_MUL, result, scale);
  if (offset) result = binary(builder, OP_ADD, result, offset);

  Value *mean = reduce(builder, OP_REDUCE_MEAN, x, axes, true);
  Value *squares = reduce(builder, OP_REDUCE_SUM, binary(builder, OP_SQUARED_DIFFERENCE, x, mean), axes, false);
  Value *count =
      reduce(builder, OP_REDUCE_PROD, cast(builder, sizes_of(builder, x, axes), x->type.dtype), AXES(0), false);
  Value *variance =
      binary(builder, OP_DIV, squares, with_number(builder, OP_MAX, with_number(builder, OP_SUB, count, 1), 1));
  return build_tuple(builder, VALUES(cast(builder, result, tf_input(import, 0)->type.dtype),
                                     running_average(import, 3, squeeze(builder, mean, axes)),
                                     running_average(import, 4, variance)));
}

static Value *read_batch_norm(Import *import) {
  if (tf_flag(import, "is_training")) return normalized_in_training(import);
  Values inputs = tf_inputs(import, 0, 5);
  tf_ignore(import, "exponential_avg_factor");
  Value *result = normalized_per_channel(import, VALUES(inputs.at[3], inputs.at[4], inputs.at[1], inputs.at[2]),
                                         tf_real(import, "epsilon"));
  return build_tuple(import->builder, VALUES(result, inputs.at[3], inputs.at[4]));
}

static Value *read_global_batch_norm(Import *import) {
  Values inputs = tf_inputs(import, 0, 5);
  Value *scale =
      tf_flag(import, "scale_after_normalization") ? inputs.at[4] : scalar_like(import->builder, inputs.at[4], 1);
  return normalized_per_channel(import, VALUES(inputs.at[1], inputs.at[2], scale, inputs.at[3]),
                                tf_real(import, "variance_epsilon"));
}

static Value *read_lrn(Import *import) {
  int64_t radius = checked_int32(tf_int(import, "depth_radius"));
  Attributes attributes = {.size = checked_int32(2 * radius + 1),
                           .alpha = tf_real(import, "alpha"),
                           .beta = tf_real(import, "beta"),
                           .epsilon = tf_real(import, "bias"),
                           .channels_last = true};
  return build(import->builder, OP_LRN, &attributes, VALUES(tf_images_input(import)));
}

const OperatorReader tf_layer_readers[] = {
    {"Conv", read_convolution},
    {"Conv2D", read_convolution},
    {"Conv3D", read_convolution},
    {"DepthwiseConv2dNative", read_convolution, .form = DEPTHWISE},
    {"Conv2DBackpropInput", read_transposed_convolution},
    {"Conv3DBackpropInputV2", read_transposed_convolution},
    {"DepthwiseConv2dNativeBackpropInput", read_transposed_convolution, .form = DEPTHWISE},
    {"SpaceToBatch", read_space_to_batch},
    {"SpaceToBatchND", read_space_to_batch},
    {"BatchToSpace", read_batch_to_space},
    {"BatchToSpaceND", read_batch_to_space},
    {"AvgPool", read_pool, OP_AVERAGE_POOL, 4},
    {"AvgPool3D", read_pool, OP_AVERAGE_POOL, 5},
    {"MaxPool", read_pool, OP_MAX_POOL, 4},
    {"MaxPoolV2", read_pool, OP_MAX_POOL, 4},
    {"MaxPool3D", read_pool, OP_MAX_POOL, 5},
    {"BiasAdd", read_bias_add},
    {"BiasAddV1", read_bias_add},
    {"FusedBatchNorm", read_batch_norm},
    {"FusedBatchNormV2", read_batch_norm},
    {"FusedBatchNormV3", read_batch_norm},
    {"BatchNormWithGlobalNormalization", read_global_batch_norm},
    {"LRN", read_lrn},
    {0},
};
