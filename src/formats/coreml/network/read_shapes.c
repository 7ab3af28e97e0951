// Layers that make, reshape, join and cut blobs.
#include "base/numbers.h"
#include "formats/coreml/network/reader.h"
#include "formats/coreml/operations.h"
#include "recipes/slices.h"

static Value *data_input(const Layer *layer) { return data_inputs(layer, 1).at[0]; }

// The three forms of a layer have a shape in their parameters, in an input, or as that of an input.
static Value *target_shape(const Layer *layer, int index) {
  if (index >= layer->inputs.count) return list_parameter(layer, CML_FILL_STATIC_LAYER__TARGET_SHAPE);
  return layer->row->op == OP_SHAPE ? shape_of(layer->builder, layer->inputs.at[index])
                                    : as_integer_vector(layer->builder, integer_input(layer, index));
}

// ---- Making

static Value *read_copy(Layer *layer) { return layer->inputs.at[0]; }
static Value *read_get_shape(Layer *layer) { return shape_of(layer->builder, layer->inputs.at[0]); }

static Value *read_fill(Layer *layer) {
  return expand(layer->builder,
                scalar(layer->builder, DTYPE_FLOAT32, real_parameter(layer, CML_FILL_STATIC_LAYER__VALUE)),
                target_shape(layer, 0));
}

static Value *read_broadcast(Layer *layer) { return expand(layer->builder, data_input(layer), target_shape(layer, 1)); }

// The inputs replace the parameters in this order: end, start, step.
static Value *read_range(Layer *layer) {
  Layer bounds = *layer;
  bounds.inputs = values_new(layer->arena, 3);
  for (int i = 0; i < bounds.inputs.count; i++) {
    bounds.inputs.at[i] =
        i < layer->inputs.count
            ? as_scalar(layer->builder, layer->inputs.at[i])
            : scalar(layer->builder, DTYPE_FLOAT32, real_parameter(layer, CML_RANGE_STATIC_LAYER__END_VALUE + i));
  }
  Values operands = data_inputs(&bounds, 3);
  return build(layer->builder, OP_RANGE, NULL, VALUES(operands.at[1], operands.at[0], operands.at[2]));
}

static Value *read_tile(Layer *layer) {
  Builder *builder = layer->builder;
  Value *x = data_input(layer);
  Value *repeats = layer->inputs.count > 1 ? integer_input(layer, 1) : list_parameter(layer, CML_TILE_LAYER__REPS);
  int count = vector_length(layer->arena, repeats, "the list of repeats");
  require(count <= rank_of(x), "it has %d repeats for %d axes", count, rank_of(x));
  if (count >= 0 && count < rank_of(x))
    repeats =
        concat(builder,
               VALUES(expand(builder, INTEGERS_OF(builder, 1), INTEGERS_OF(builder, rank_of(x) - count)), repeats), 0);
  return binary(builder, OP_TILE, x, repeats);
}

static Value *read_sequence_repeat(Layer *layer) {
  Value *x = ranked_input(layer, 0, 5);
  int64_t repeats[MAX_RANK];
  for (int axis = 0; axis < rank_of(x); axis++) repeats[axis] = 1;
  repeats[rank_of(x) + SEQUENCE_AXIS] =
      max64(checked_int32(int_parameter(layer, CML_SEQUENCE_REPEAT_LAYER__N_REPETITIONS)), 1);
  return binary(layer->builder, OP_TILE, x, integer_vector(layer->builder, rank_of(x), repeats));
}

// ---- Reshaping

static Value *read_reshape(Layer *layer) { return reshape(layer->builder, data_input(layer), target_shape(layer, 1)); }

static Value *read_rank_preserving_reshape(Layer *layer) {
  return build(layer->builder, OP_RESHAPE, ATTRIBUTES(.copies_zeros = true),
               VALUES(data_input(layer), target_shape(layer, 1)));
}

static Value *channels_to_back(Builder *builder, Value *x) {
  return transpose(builder, x, permutation_moving(rank_of(x), rank_of(x) + CHANNEL_AXIS, rank_of(x) - 1));
}

// Three sizes keep the sequence and the batch; a fourth, before them, is the new length of the sequence.
static Value *read_old_reshape(Layer *layer) {
  Builder *builder = layer->builder;
  Value *target = list_parameter(layer, CML_RESHAPE_LAYER__TARGET_SHAPE);
  int64_t count = type_count(&target->type);
  require(count == 3 || count == 4, "its shape has %lld sizes, not 3 or 4", (long long)count);
  Value *x = ranked_input(layer, 0, count == 4 ? 5 : 3);
  Value *leading = sizes_of(builder, x, axes_range(0, rank_of(x) - 3));
  Axes swap = permutation_swapping(rank_of(x), 0, 1);
  bool keeps_samples_apart = count == 4 && !dim_is(x->type.dims[1], 1);
  if (keeps_samples_apart) x = transpose(builder, x, swap);
  if (count == 4) {
    Values sizes = VALUES(pick(builder, target, AXES(0)), pick(builder, leading, AXES(1)));
    leading = concat(builder, VALUES(sizes.at[keeps_samples_apart], sizes.at[!keeps_samples_apart]), 0);
    target = pick(builder, target, AXES(1, 2, 3));
  }
  if (choice_parameter(layer, CML_RESHAPE_LAYER__MODE) == CML_RESHAPE_LAYER_RESHAPE_ORDER__CHANNEL_LAST) {
    x = reshape_by_sizes(builder, channels_to_back(builder, x), VALUES(leading, pick(builder, target, AXES(1, 2, 0))));
    x = transpose(builder, x, permutation_moving(rank_of(x), rank_of(x) - 1, rank_of(x) + CHANNEL_AXIS));
  } else {
    x = reshape_by_sizes(builder, x, VALUES(leading, target));
  }
  return keeps_samples_apart ? transpose(builder, x, swap) : x;
}

static Value *read_flatten(Layer *layer) {
  Value *x = ranked_input(layer, 0, 3);
  if (choice_parameter(layer, CML_FLATTEN_LAYER__MODE) == CML_FLATTEN_LAYER_FLATTEN_ORDER__CHANNEL_LAST)
    x = channels_to_back(layer->builder, x);
  return unsqueeze(layer->builder, merge_from(layer->builder, x, rank_of(x) + CHANNEL_AXIS), AXES(-2, -1));
}

static Value *read_flatten_to_2d(Layer *layer) {
  Builder *builder = layer->builder;
  Value *x = data_input(layer);
  int rank = rank_of(x);
  int axis = int_parameter(layer, CML_FLATTEN_TO_2D_LAYER__AXIS) == rank
                 ? rank
                 : axis_parameter(layer, CML_FLATTEN_TO_2D_LAYER__AXIS, rank);
  return reshape_by_sizes(builder, x,
                          VALUES(product_of_sizes(builder, x, 0, axis), product_of_sizes(builder, x, axis, rank)));
}

static Value *read_squeeze(Layer *layer) {
  Value *x = data_input(layer);
  if (int_parameter(layer, CML_SQUEEZE_LAYER__SQUEEZE_ALL)) return squeeze_all(layer->builder, x);
  return squeeze(layer->builder, x, axes_parameter(layer, CML_SQUEEZE_LAYER__AXES, rank_of(x)));
}

static Value *read_expand_dims(Layer *layer) {
  Value *x = data_input(layer);
  int rank = checked_rank((int64_t)rank_of(x) + field_count(layer->parameters, CML_EXPAND_DIMS_LAYER__AXES));
  return unsqueeze(layer->builder, x, axes_parameter(layer, CML_EXPAND_DIMS_LAYER__AXES, rank));
}

// ---- Reordering

// Apple's tools order the last three axes of an image by listing only three.
static Value *read_transpose(Layer *layer) {
  Value *x = data_input(layer);
  int count = (int)min64(field_count(layer->parameters, CML_TRANSPOSE_LAYER__AXES), rank_of(x));
  Axes listed = axes_parameter(layer, CML_TRANSPOSE_LAYER__AXES, count);
  require(listed.count > 0, "it has no axes");
  Axes permutation = axes_range(0, rank_of(x) - count);
  for (int i = 0; i < listed.count; i++) axes_append(&permutation, rank_of(x) - count + listed.at[i]);
  return transpose(layer->builder, x, permutation);
}

// Its four numbers leave out the batch, which stays in place.
static Value *read_permute(Layer *layer) {
  Axes order = axes_parameter(layer, CML_PERMUTE_LAYER__AXIS, 4);
  if (!order.count) return layer->inputs.at[0];
  require(order.count == 4, "it has %d axes, not 4", order.count);
  Value *x = blob_input(layer, 0);
  if (rank_of(x) == 4 && order.at[0] == 0) return transpose(layer->builder, x, order);
  Axes permutation = {0};
  for (int i = 0; i < order.count; i++) {
    axes_append(&permutation, order.at[i] ? order.at[i] + 1 : 0);
    if (i == 0) axes_append(&permutation, 1);
  }
  return transpose(layer->builder, ranked_input(layer, 0, 5), permutation);
}

// A bit for each flag that is set.
static uint64_t as_mask(Arena *arena, const Value *flags) {
  require(flags->is_constant && type_count(&flags->type) <= MAX_RANK, "a mask is not a constant, or is too long");
  Tensor numbers = constant_tensor(arena, flags);
  uint64_t mask = 0;
  for (int64_t i = 0; i < tensor_count(&numbers); i++) mask |= (uint64_t)(tensor_real(&numbers, i) != 0) << i;
  return mask;
}

static Value *read_reverse(Layer *layer) {
  uint64_t mask = as_mask(layer->arena, list_parameter(layer, CML_REVERSE_LAYER__REVERSE_DIM));
  Axes axes = {0};
  for (int axis = 0; axis < MAX_RANK; axis++) {
    if (mask >> axis & 1) axes_append(&axes, axis);
  }
  return axes.count ? reversed(layer->builder, data_input(layer), axes) : layer->inputs.at[0];
}

static Value *read_reverse_sequence(Layer *layer) {
  Value *x = blob_input(layer, 0);
  return reverse_sequence(layer->builder, x, integer_input(layer, 1),
                          axis_parameter(layer, CML_REVERSE_SEQ_LAYER__SEQUENCE_AXIS, rank_of(x)),
                          axis_parameter(layer, CML_REVERSE_SEQ_LAYER__BATCH_AXIS, rank_of(x)));
}

// ---- Joining and splitting

static Value *read_old_concat(Layer *layer) {
  int axis = int_parameter(layer, CML_CONCAT_LAYER__SEQUENCE_CONCAT) ? SEQUENCE_AXIS : CHANNEL_AXIS;
  int rank = -axis;
  for (int i = 0; i < layer->inputs.count; i++) rank = (int)max64(rank, rank_of(layer->inputs.at[i]));
  Values parts = values_new(layer->arena, layer->inputs.count);
  for (int i = 0; i < parts.count; i++) parts.at[i] = ranked_input(layer, i, rank);
  return concat(layer->builder, parts, axis);
}

static Value *read_concat(Layer *layer) {
  Values parts = data_inputs(layer, layer->inputs.count);
  int axis = axis_parameter(layer, CML_CONCAT_ND_LAYER__AXIS, rank_of(parts.at[0]));
  return (int_parameter(layer, CML_CONCAT_ND_LAYER__INTERLEAVE) ? interleaved : concat)(layer->builder, parts, axis);
}

static Value *read_stack(Layer *layer) {
  Values parts = data_inputs(layer, layer->inputs.count);
  return stack(layer->builder, parts, axis_parameter(layer, CML_STACK_LAYER__AXIS, rank_of(parts.at[0]) + 1));
}

static Value *read_old_split(Layer *layer) {
  int64_t count = int_parameter(layer, CML_SPLIT_LAYER__N_OUTPUTS);
  require(!count || count == layer->output_count, "it has %d outputs for %lld parts", layer->output_count,
          (long long)count);
  return build_tuple(layer->builder,
                     split_evenly(layer->builder, ranked_input(layer, 0, 3), CHANNEL_AXIS, layer->output_count));
}

// As equal as they can be, with the larger ones first.
static Value *even_sizes(Builder *builder, Value *total, int count) {
  Value *reach = binary(builder, OP_SUB, with_number(builder, OP_ADD, total, count - 1),
                        count_up_to(builder, INTEGERS_OF(builder, count)));
  return with_number(builder, OP_FLOOR_DIV, reach, count);
}

static Value *read_split(Layer *layer) {
  Value *x = data_input(layer);
  int axis = axis_parameter(layer, CML_SPLIT_ND_LAYER__AXIS, rank_of(x));
  if (field_present(layer->parameters, CML_SPLIT_ND_LAYER__SPLIT_SIZES))
    return split_by_sizes(layer->builder, x, axis, list_parameter(layer, CML_SPLIT_ND_LAYER__SPLIT_SIZES),
                          layer->output_count);
  require(int_parameter(layer, CML_SPLIT_ND_LAYER__NUM_SPLITS) == layer->output_count,
          "'numSplits' is not the number of its outputs");
  Value *sizes = even_sizes(layer->builder, size_of(layer->builder, x, axis), layer->output_count);
  return split_by_sizes(layer->builder, x, axis, sizes, layer->output_count);
}

// ---- Slices and padding

static Value *read_old_slice(Layer *layer) {
  Builder *builder = layer->builder;
  int8_t axis = (int8_t)(CHANNEL_AXIS + choice_parameter(layer, CML_SLICE_LAYER__AXIS));
  int64_t step = int_parameter(layer, CML_SLICE_LAYER__STRIDE);
  require(step > 0, "its stride is not positive");
  Values operands =
      VALUES(data_input(layer), INTEGERS_OF(builder, int_parameter(layer, CML_SLICE_LAYER__START_INDEX)),
             INTEGERS_OF(builder, int_parameter(layer, CML_SLICE_LAYER__END_INDEX)), INTEGERS_OF(builder, step));
  return build(builder, OP_SLICE, ATTRIBUTES(.axes = AXES(axis)), operands);
}

// The inputs after the first replace these parameters, in this order.
static Value *read_slice(Layer *layer) {
  enum { STARTS, ENDS, STEPS, START_MASK, END_MASK, SQUEEZE_MASK, LIST_COUNT };
  static const int fields[LIST_COUNT] = {CML_SLICE_STATIC_LAYER__BEGIN_IDS, CML_SLICE_STATIC_LAYER__END_IDS,
                                         CML_SLICE_STATIC_LAYER__STRIDES,   CML_SLICE_STATIC_LAYER__BEGIN_MASKS,
                                         CML_SLICE_STATIC_LAYER__END_MASKS, CML_SLICE_STATIC_LAYER__SQUEEZE_MASKS};
  Builder *builder = layer->builder;
  Value *x = data_input(layer);
  Value *lists[LIST_COUNT];
  for (int i = 0; i < LIST_COUNT; i++) {
    lists[i] = i + 1 < layer->inputs.count ? integer_input(layer, i + 1) : list_parameter(layer, fields[i]);
    if (i + 1 >= layer->inputs.count && lists[i]->type.dims[0].constant > rank_of(x)) // Apple's default has five
      lists[i] = slice(builder, lists[i], 0, 0, rank_of(x));
    if (dim_is(lists[i]->type.dims[0], 0))
      lists[i] = expand(builder, INTEGERS_OF(builder, i == STEPS), INTEGERS_OF(builder, rank_of(x)));
    operand_contents(layer->arena, lists[i], rank_of(x), coreml_schema[fields[i]].name);
  }
  SliceMasks masks = {as_mask(layer->arena, lists[START_MASK]), as_mask(layer->arena, lists[END_MASK]),
                      .shrink_axis = as_mask(layer->arena, lists[SQUEEZE_MASK])};
  masks.begin &= ~masks.shrink_axis;
  return strided_slice(builder, x, lists[STARTS], lists[ENDS], lists[STEPS], masks);
}

static Value *read_slice_by_size(Layer *layer) {
  Builder *builder = layer->builder;
  Value *x = data_input(layer);
  Value *offsets = count_up_to(builder, INTEGERS_OF(builder, int_parameter(layer, CML_SLICE_BY_SIZE_LAYER__SIZE)));
  Attributes attributes = {.axis = axis_parameter(layer, CML_SLICE_BY_SIZE_LAYER__AXIS, rank_of(x)), .wraps = true};
  return build(builder, OP_GATHER, &attributes,
               VALUES(x, binary(builder, OP_ADD, offsets, as_scalar(builder, integer_input(layer, 1)))));
}

// With `padToGivenOutputSizeMode`, an amount is the size to reach by padding on its side.
static Value *read_constant_pad(Layer *layer) {
  Builder *builder = layer->builder;
  Value *x = blob_input(layer, 0);
  Value *amounts = layer->inputs.count > 1 ? integer_input(layer, 1)
                                           : list_parameter(layer, CML_CONSTANT_PADDING_LAYER__PAD_AMOUNTS);
  amounts = reshape(builder, amounts, INTEGERS_OF(builder, rank_of(x), 2));
  if (int_parameter(layer, CML_CONSTANT_PADDING_LAYER__PAD_TO_GIVEN_OUTPUT_SIZE_MODE))
    amounts = with_number(builder, OP_MAX,
                          binary(builder, OP_SUB, amounts, unsqueeze(builder, shape_of(builder, x), AXES(1))), 0);
  double number = real_parameter(layer, CML_CONSTANT_PADDING_LAYER__VALUE);
  return build(builder, OP_PAD, NULL, VALUES(x, amounts, number != 0 ? scalar_like(builder, x, number) : NULL));
}

// OP_SHAPE marks the forms that take the shape of an input.
const LayerReader coreml_shape_layers[] = {
    {LAYER(COPY), read_copy, 1, 1},
    {LAYER(GET_SHAPE), read_get_shape, 1, 1},
    {LAYER(FILL_STATIC), read_fill, 0, 0},
    {LAYER(FILL_DYNAMIC), read_fill, 1, 1},
    {LAYER(FILL_LIKE), read_fill, 1, 1, OP_SHAPE},
    {LAYER(BROADCAST_TO_STATIC), read_broadcast, 1, 1},
    {LAYER(BROADCAST_TO_DYNAMIC), read_broadcast, 2, 2},
    {LAYER(BROADCAST_TO_LIKE), read_broadcast, 2, 2, OP_SHAPE},
    {LAYER(RANGE_STATIC), read_range, 0, 0},
    {LAYER(RANGE_DYNAMIC), read_range, 1, 3},
    {LAYER(TILE), read_tile, 1, 2},
    {LAYER(SEQUENCE_REPEAT), read_sequence_repeat, 1, 1},

    {LAYER(RESHAPE), read_old_reshape, 1, 1},
    {LAYER(RESHAPE_STATIC), read_reshape, 1, 1},
    {LAYER(RESHAPE_DYNAMIC), read_reshape, 2, 2},
    {LAYER(RESHAPE_LIKE), read_reshape, 2, 2, OP_SHAPE},
    {LAYER(RANK_PRESERVING_RESHAPE), read_rank_preserving_reshape, 1, 1},
    {LAYER(FLATTEN), read_flatten, 1, 1},
    {LAYER(FLATTEN_TO_2D), read_flatten_to_2d, 1, 1},
    {LAYER(SQUEEZE), read_squeeze, 1, 1},
    {LAYER(EXPAND_DIMS), read_expand_dims, 1, 1},
    {LAYER(PERMUTE), read_permute, 1, 1},
    {LAYER(TRANSPOSE), read_transpose, 1, 1},
    {LAYER(REVERSE), read_reverse, 1, 1},
    {LAYER(REVERSE_SEQ), read_reverse_sequence, 2, 2},

    {LAYER(CONCAT), read_old_concat, 1, VARIADIC},
    {LAYER(CONCAT_ND), read_concat, 1, VARIADIC},
    {LAYER(STACK), read_stack, 1, VARIADIC},
    {LAYER(SPLIT), read_old_split, 1, 1},
    {LAYER(SPLIT_ND), read_split, 1, 1},
    {LAYER(SLICE), read_old_slice, 1, 1},
    {LAYER(SLICE_STATIC), read_slice, 1, 1},
    {LAYER(SLICE_DYNAMIC), read_slice, 2, 7},
    {LAYER(SLICE_BY_SIZE), read_slice_by_size, 2, 2},
    {LAYER(CONSTANT_PAD), read_constant_pad, 1, 2},
    {0},
};
