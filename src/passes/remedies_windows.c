// Remedies for convolution, pooling and the other operators on images.
#include <math.h>

#include "base/numbers.h"
#include "ops/windows.h"
#include "passes/layout.h"
#include "passes/remedies.h"

static bool has_filter(const Node *node) { return node->op == OP_CONV || node->op == OP_CONV_TRANSPOSE; }

// Wraps the node in transpositions. The layout pass then removes those that it can.
Value *remedy_switch_layout(const Objection *objection) {
  Builder *builder = objection->builder;
  const Node *node = objection->node;
  Attributes attributes = node->attributes;
  bool to_last = objection->target->channels_last;
  int rank = rank_of(node->inputs.at[0]);
  Axes permutation = to_last ? permutation_moving(rank, 1, rank - 1) : permutation_moving(rank, rank - 1, 1);
  if (node->op == OP_NORMALIZE)
    return build_permuted(builder, node, values_copy(builder->arena, node->inputs), permutation);
  if (node->op == OP_RESIZE) {
    Axes others = axes_complement(attributes.axes, rank);
    if (others.count != 2) return NULL;
    permutation = AXES(others.at[0]);
    if (!to_last) axes_append(&permutation, others.at[1]);
    for (int i = 0; i < attributes.axes.count; i++) axes_append(&permutation, attributes.axes.at[i]);
    if (to_last) axes_append(&permutation, others.at[1]);
    attributes.axes = to_last ? axes_range(1, rank - 1) : axes_range(2, rank);
  } else {
    attributes.channels_last = to_last;
  }
  Values inputs = values_copy(builder->arena, node->inputs);
  for (int i = 0; i <= has_filter(node); i++) inputs.at[i] = transpose(builder, inputs.at[i], permutation);
  return transpose(builder, build_changed(builder, node, &attributes, inputs), permutation_inverse(permutation));
}

static void insert_first(Spatial values, int32_t first) {
  values[1] = values[0];
  values[0] = first;
}

Value *remedy_add_spatial_axis(const Objection *objection) {
  Builder *builder = objection->builder;
  const Node *node = objection->node;
  Attributes attributes = node->attributes;
  Values inputs = values_copy(builder->arena, node->inputs);
  int axis = node->op == OP_RESIZE ? attributes.axes.at[0] : spatial_axis(&attributes, 0);
  if (node->op == OP_RESIZE) {
    attributes.axes = axes_range(axis, axis + 2);
    inputs.at[1] =
        concat(builder, VALUES(cast(builder, INTEGERS_OF(builder, 1), inputs.at[1]->type.dtype), inputs.at[1]), 0);
  } else {
    insert_first(attributes.kernel, 1);
    insert_first(attributes.strides, 1);
    insert_first(attributes.dilations, 1);
    insert_first(attributes.pad_begin, 0);
    insert_first(attributes.pad_end, 0);
  }
  for (int i = 0; i <= has_filter(node); i++) inputs.at[i] = unsqueeze(builder, inputs.at[i], AXES((int8_t)axis));
  return squeeze(builder, build_changed(builder, node, &attributes, inputs), AXES((int8_t)axis));
}

// ---- Padding

typedef struct {
  Value *before, *after; // int64 vectors, with an element for each axis
} Amounts;

static Value *at_least_zero(Builder *builder, Value *x) { return with_number(builder, OP_MAX, x, 0); }

// How far the windows reach beyond the two ends of one axis together.
static Value *total_overhang(Builder *builder, const Node *node, int index) {
  const Attributes *attributes = &node->attributes;
  int32_t stride = attributes->strides[index];
  Value *size = size_of(builder, node->inputs.at[0], spatial_axis(attributes, index));
  Value *last_start = with_number(builder, OP_ADD, size, (double)(window_count_offset(attributes, index) - stride));
  if (stride > 1)
    last_start = with_number(builder, OP_MUL, with_number(builder, OP_FLOOR_DIV, last_start, stride), stride);
  return binary(builder, OP_SUB, with_number(builder, OP_ADD, last_start, (double)window_extent(attributes, index)),
                size);
}

// The declared padding or, with `whole`, all that the windows reach.
static Amounts padding_amounts(Builder *builder, const Node *node, bool whole) {
  const Attributes *attributes = &node->attributes;
  int rank = input_type(node, 0)->rank;
  Values before = values_new(builder->arena, rank);
  Values after = values_new(builder->arena, rank);
  for (int axis = 0; axis < rank; axis++) before.at[axis] = after.at[axis] = INTEGERS_OF(builder, 0);
  for (int i = 0; i < spatial_rank(node); i++) {
    int axis = spatial_axis(attributes, i);
    before.at[axis] = INTEGERS_OF(builder, attributes->pad_begin[i]);
    after.at[axis] = INTEGERS_OF(builder, attributes->pad_end[i]);
    if (attributes->padding == PADDING_EXPLICIT && !(whole && attributes->ceil_mode)) continue;
    Value *total = at_least_zero(builder, total_overhang(builder, node, i));
    if (attributes->padding != PADDING_EXPLICIT) {
      Value *rounded = attributes->padding == PADDING_SAME_LOWER ? with_number(builder, OP_ADD, total, 1) : total;
      before.at[axis] = with_number(builder, OP_FLOOR_DIV, rounded, 2);
    }
    after.at[axis] = binary(builder, OP_MAX, binary(builder, OP_SUB, total, before.at[axis]), after.at[axis]);
  }
  return (Amounts){concat(builder, before, 0), concat(builder, after, 0)};
}

static Node without_padding(const Node *node) {
  Node bare = *node;
  memset(bare.attributes.pad_begin, 0, sizeof(Spatial));
  memset(bare.attributes.pad_end, 0, sizeof(Spatial));
  bare.attributes.padding = PADDING_EXPLICIT;
  bare.attributes.ceil_mode = bare.attributes.counts_padding = false;
  return bare;
}

// For each window of an average, the share of its taps that count.
static Value *counted_share(Builder *builder, const Node *node, const Node *bare, Amounts whole) {
  Value *x = node->inputs.at[0];
  int rank = x->type.rank;
  Values sizes = values_new(builder->arena, rank);
  for (int axis = 0; axis < rank; axis++) {
    bool is_spatial = axis != 0 && axis != channel_axis(&node->attributes, rank);
    sizes.at[axis] = is_spatial ? size_of(builder, x, axis) : INTEGERS_OF(builder, 1);
  }
  Value *shape = concat(builder, sizes, 0);
  if (node->attributes.counts_padding) {
    Amounts declared = padding_amounts(builder, node, false);
    shape = binary(builder, OP_ADD, shape, binary(builder, OP_ADD, declared.before, declared.after));
    whole = (Amounts){binary(builder, OP_SUB, whole.before, declared.before),
                      binary(builder, OP_SUB, whole.after, declared.after)};
  }
  bool folded_everything = builder->pass->folds_everything;
  builder->pass->folds_everything = true;
  Value *ones = expand(builder, scalar_like(builder, x, 1), shape);
  Value *share = build_like(builder, bare, VALUES(pad(builder, ones, whole.before, whole.after, NULL)));
  builder->pass->folds_everything = folded_everything;
  return share;
}

static Value *crop_transposed(const Objection *objection, Node *bare) {
  Builder *builder = objection->builder;
  const Node *node = objection->node;
  bool grows = false;
  for (int i = 0; i < spatial_rank(node); i++)
    grows |= node->attributes.pad_begin[i] < 0 || node->attributes.pad_end[i] < 0;
  Value *late_bias = grows ? node_input(node, 2) : NULL;
  if (late_bias && node_computes_on_codes(node)) return remedy_dequantize(objection);
  Amounts cuts = padding_amounts(builder, node, false);
  Value *full = build_with_input(builder, bare, 2, late_bias ? NULL : node_input(node, 2));
  Value *result = pad(builder, full, unary(builder, OP_NEG, cuts.before), unary(builder, OP_NEG, cuts.after),
                      scalar_like(builder, full, 0));
  int rank = result->type.rank;
  return late_bias ? binary(builder, OP_ADD, result,
                            along_axis(builder, late_bias, channel_axis(&node->attributes, rank), rank))
                   : result;
}

Value *remedy_explicit_padding(const Objection *objection) {
  Builder *builder = objection->builder;
  const Node *node = objection->node;
  Node bare = without_padding(node);
  if (node->op == OP_CONV_TRANSPOSE) return crop_transposed(objection, &bare);
  bool corrects_divisor =
      node->op == OP_AVERAGE_POOL && (!node->attributes.counts_padding || node->attributes.ceil_mode);
  if (corrects_divisor && node_computes_on_codes(node)) return remedy_dequantize(objection);

  Value *x = node->inputs.at[0];
  Amounts amounts = padding_amounts(builder, node, true);
  Value *filler = scalar_like(builder, x, node->op == OP_MAX_POOL ? -INFINITY : 0);
  Value *result = build_with_input(builder, &bare, 0, pad(builder, x, amounts.before, amounts.after, filler));
  return corrects_divisor ? binary(builder, OP_DIV, result, counted_share(builder, node, &bare, amounts)) : result;
}

// ---- Dilation, groups and filters

// Puts zeros between the taps along one axis.
static Value *spread_filter(Builder *builder, Value *filter, int axis, int64_t dilation) {
  int64_t extent = (filter->type.dims[axis].constant - 1) * dilation + 1;
  Type shape = filter->type;
  shape.dims[axis] = dim_of(extent + dilation - 1);
  Value *padded =
      pad_along(builder, unsqueeze(builder, filter, AXES((int8_t)(axis + 1))), axis + 1, 0, dilation - 1, NULL);
  return slice(builder, reshape_to(builder, padded, &shape, false), axis, 0, extent);
}

// Pooling is separable: along each axis in turn, combine one strided slice for each tap.
static Value *pool_by_slices(Builder *builder, const Node *node) {
  enum { MAX_TAPS = 256 };
  const Attributes *attributes = &node->attributes;
  Value *x = node->inputs.at[0];
  for (int i = 0; i < spatial_rank(node); i++) {
    if (attributes->kernel[i] > MAX_TAPS) return NULL;
    Value *pooled = NULL;
    for (int64_t first = 0; first < window_extent(attributes, i); first += attributes->dilations[i]) {
      int64_t end = first + 1 - window_extent(attributes, i);
      Value *taps = build(builder, OP_SLICE, ATTRIBUTES(.axes = AXES((int8_t)spatial_axis(attributes, i))),
                          VALUES(x, INTEGERS_OF(builder, first), INTEGERS_OF(builder, end ? end : INT64_MAX),
                                 INTEGERS_OF(builder, attributes->strides[i])));
      pooled = pooled ? binary(builder, node->op == OP_MAX_POOL ? OP_MAX : OP_ADD, pooled, taps) : taps;
    }
    x = node->op == OP_MAX_POOL ? pooled : with_number(builder, OP_DIV, pooled, attributes->kernel[i]);
  }
  return x;
}

Value *remedy_undilate(const Objection *objection) {
  Builder *builder = objection->builder;
  Node changed = *objection->node;
  if (node_computes_on_codes(&changed)) return remedy_dequantize(objection);
  if (!has_filter(&changed)) {
    return window_is_padded_as(&changed, PADDING_EXPLICIT) ? pool_by_slices(builder, &changed)
                                                           : remedy_explicit_padding(objection);
  }
  Value *filter = changed.inputs.at[1];
  bool folded_everything = builder->pass->folds_everything;
  builder->pass->folds_everything = true;
  for (int i = 0; i < spatial_rank(&changed); i++) {
    filter = spread_filter(builder, filter, spatial_axis(&changed.attributes, i), changed.attributes.dilations[i]);
    changed.attributes.dilations[i] = 1;
  }
  builder->pass->folds_everything = folded_everything;
  return build_with_input(builder, &changed, 1, filter);
}

Value *remedy_split_groups(const Objection *objection) {
  Builder *builder = objection->builder;
  const Node *node = objection->node;
  if (node_computes_on_codes(node)) return remedy_dequantize(objection);
  Attributes attributes = node->attributes;
  int rank = input_type(node, 0)->rank;
  Values inputs = split_evenly(builder, node->inputs.at[0], channel_axis(&attributes, rank), attributes.groups);
  Values filters = split_evenly(builder, node->inputs.at[1], filter_whole_axis(&attributes, rank), attributes.groups);
  Values biases = node_input(node, 2) ? split_evenly(builder, node->inputs.at[2], 0, attributes.groups)
                                      : values_new(builder->arena, attributes.groups);
  Values results = values_new(builder->arena, attributes.groups);
  attributes.groups = 1;
  for (int i = 0; i < results.count; i++) {
    results.at[i] = build_changed(builder, node, &attributes, VALUES(inputs.at[i], filters.at[i], biases.at[i]));
  }
  return concat(builder, results, channel_axis(&attributes, rank));
}

Value *remedy_swap_filter(const Objection *objection) {
  Node changed = *objection->node;
  Value *filter = changed.inputs.at[1];
  Axes swap = permutation_swapping(filter->type.rank, 0, channel_axis(&changed.attributes, filter->type.rank));
  changed.attributes.filter_swapped ^= true;
  return build_with_input(objection->builder, &changed, 1, transpose(objection->builder, filter, swap));
}

// Each size of the result is a linear function of the input's.
Value *remedy_add_result_shape(const Objection *objection) {
  Builder *builder = objection->builder;
  const Node *node = objection->node;
  const Attributes *attributes = &node->attributes;
  int rank = output_type(node)->rank;
  int64_t factors[MAX_RANK] = {1};
  int64_t terms[MAX_RANK] = {0};
  terms[channel_axis(attributes, rank)] = output_type(node)->dims[channel_axis(attributes, rank)].constant;
  for (int i = 0; i < spatial_rank(node); i++) {
    int axis = spatial_axis(attributes, i);
    factors[axis] = attributes->strides[i];
    terms[axis] =
        window_extent(attributes, i) - attributes->strides[i] - attributes->pad_begin[i] - attributes->pad_end[i];
  }
  Value *scaled =
      binary(builder, OP_MUL, shape_of(builder, node->inputs.at[0]), integer_vector(builder, rank, factors));
  return build_with_input(builder, node, 3, binary(builder, OP_ADD, scaled, integer_vector(builder, rank, terms)));
}
