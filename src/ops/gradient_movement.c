// Gradients of the operators that move, repeat or reduce elements.
#include <stdlib.h>

#include "ops/gradient.h"
#include "ops/slicing.h"

// ---- Strided slices

// The parts that leave one remainder by the stride are summed, and these phases are then woven together.
Value *sum_of_slices(Builder *builder, Values parts, Comb comb, int64_t size) {
  int64_t length = known_size(parts.at[0], comb.axis);
  int64_t reach = (parts.count - 1) * comb.dilation;
  if (length == 1) comb.stride = reach + 1;
  int64_t longest_shift = reach / comb.stride;
  Values phases = values_new(builder->arena, (int)(reach < comb.stride ? reach + 1 : comb.stride));
  for (int i = 0; i < parts.count; i++) {
    int64_t shift = i * comb.dilation / comb.stride;
    Value **phase = &phases.at[i * comb.dilation % comb.stride];
    Value *shifted = pad_along(builder, parts.at[i], comb.axis, shift, longest_shift - shift, NULL);
    *phase = *phase ? binary(builder, OP_ADD, *phase, shifted) : shifted;
  }
  for (int i = 1; i < phases.count; i++) {
    if (!phases.at[i]) phases.at[i] = zeros_like(builder, phases.at[0]);
  }
  Value *woven = phases.at[0];
  if (comb.stride > 1) {
    woven =
        pad_along(builder, stack(builder, phases, comb.axis + 1), comb.axis + 1, 0, comb.stride - phases.count, NULL);
    woven = merge_axes(builder, woven, AXES((int8_t)(comb.axis + 1)));
  }
  return pad_along(builder, woven, comb.axis, comb.first, size - comb.first - known_size(woven, comb.axis), NULL);
}

static const int64_t *constant_operand(const Backward *at, int index) {
  const int64_t *numbers = constant_integers(at->builder->arena, at->node->inputs.at[index]);
  require(numbers, "its gradient needs bounds that are constant");
  return numbers;
}

static Value *of_slice(const Backward *at) {
  Builder *builder = at->builder;
  if (type_is_static(&at->y->type) && !type_count(&at->y->type)) return zeros_like(builder, at->x);
  Value *gradient = at->dy;
  for (int i = 0; i < at->attributes->axes.count; i++) {
    int8_t axis = at->attributes->axes.at[i];
    int64_t step = constant_operand(at, 3)[i];
    if (step == 1 && dim_equal(at->x->type.dims[axis], at->y->type.dims[axis])) continue;
    int64_t size = known_size(at->x, axis);
    Span span = slice_span(size, constant_operand(at, 1)[i], constant_operand(at, 2)[i], step);
    if (span.count <= 1) step = 1;
    if (step < 0) gradient = reversed(builder, gradient, AXES(axis));
    Comb comb = {axis, step < 0 ? span.first + (span.count - 1) * step : span.first, llabs(step)};
    gradient = sum_of_slices(builder, VALUES(gradient), comb, size);
  }
  return gradient;
}

// ---- Other movements

static Value *of_view(const Backward *at) { return reshape(at->builder, at->dy, shape_of(at->builder, at->x)); }
static Value *of_expand(const Backward *at) { return sum_to_shape_of(at->builder, at->dy, at->x); }

static Value *of_transpose(const Backward *at) {
  return transpose(at->builder, at->dy, permutation_inverse(at->attributes->axes));
}

static Value *of_concat(const Backward *at) {
  int axis = at->attributes->axis;
  int64_t first = 0;
  for (int i = 0; i < at->operand; i++) first += known_size(at->node->inputs.at[i], axis);
  return slice(at->builder, at->dy, axis, first, first + known_size(at->x, axis));
}

static Value *of_split(const Backward *at) {
  Values parts = values_copy(at->builder->arena, at->dys);
  for (int i = 0; i < parts.count; i++) {
    if (!parts.at[i]) parts.at[i] = zeros_like(at->builder, at->node->outputs.at[i]);
  }
  return concat(at->builder, parts, at->attributes->axis);
}

static Value *of_pad(const Backward *at) {
  require(at->operand == 0, "the value that it pads with has no gradient");
  const int64_t *amounts = constant_operand(at, 1);
  Value *gradient = at->dy;
  for (int axis = 0; axis < rank_of(at->x); axis++, amounts += 2)
    gradient = pad_along(at->builder, gradient, axis, -amounts[0], -amounts[1], NULL);
  return gradient;
}

static Value *of_tile(const Backward *at) {
  Builder *builder = at->builder;
  Value *gradient = at->dy;
  for (int axis = 0; axis < rank_of(at->x); axis++) {
    int64_t repeats = constant_operand(at, 1)[axis];
    if (repeats == 1) continue;
    Value *shape =
        concat(builder, VALUES(product_of_sizes(builder, at->x, 0, axis), INTEGERS_OF(builder, repeats, -1)), 0);
    gradient = reduce(builder, OP_REDUCE_SUM, reshape(builder, gradient, shape), AXES(1), false);
  }
  return reshape(builder, gradient, shape_of(builder, at->x));
}

static Value *of_blocks(const Backward *at) {
  Op inverse = at->node->op == OP_DEPTH_TO_SPACE ? OP_SPACE_TO_DEPTH : OP_DEPTH_TO_SPACE;
  return build(at->builder, inverse, at->attributes, VALUES(at->dy));
}

static Value *scattered(const Backward *at, Value *source, Value *indices, Value *parts) {
  return build(at->builder, OP_SCATTER_REDUCE, ATTRIBUTES(.combiner = COMBINE_ADD, .wraps = at->attributes->wraps),
               VALUES(zeros_like(at->builder, source), indices, parts));
}

static Value *of_gather_nd(const Backward *at) { return scattered(at, at->x, at->node->inputs.at[1], at->dy); }

// With the gathered axis in front, each row of the gradient is added to the row that it came from.
static Value *of_gather(const Backward *at) {
  Builder *builder = at->builder;
  int axis = at->attributes->axis;
  Value *indices = at->node->inputs.at[1];
  Axes order = axes_range(axis, axis + rank_of(indices));
  Axes others = axes_complement(order, rank_of(at->dy));
  for (int i = 0; i < others.count; i++) axes_append(&order, others.at[i]);
  Axes to_front = permutation_moving(rank_of(at->x), axis, 0);
  Value *sums = scattered(at, transpose(builder, at->x, to_front), unsqueeze(builder, indices, AXES(-1)),
                          transpose(builder, at->dy, order));
  return transpose(builder, sums, permutation_inverse(to_front));
}

// ---- Reductions

static Value *with_reduced_axes(const Backward *at, Value *result) {
  return at->attributes->keep_dims ? result : unsqueeze(at->builder, result, at->attributes->axes);
}

static Value *of_sum(const Backward *at) {
  Builder *builder = at->builder;
  Axes axes = at->attributes->axes;
  Value *share = with_reduced_axes(at, at->dy);
  for (int i = 0; i < axes.count && at->node->op == OP_REDUCE_MEAN; i++)
    share = binary(builder, OP_DIV, share, cast(builder, size_of(builder, at->x, axes.at[i]), share->type.dtype));
  return expand(builder, share, shape_of(builder, at->x));
}

// Elements that tie share it.
static Value *of_extreme(const Backward *at) {
  Builder *builder = at->builder;
  Value *wins = cast(builder, binary(builder, OP_EQUAL, at->x, with_reduced_axes(at, at->y)), at->x->type.dtype);
  Value *winners = reduce(builder, OP_REDUCE_SUM, wins, at->attributes->axes, true);
  return binary(builder, OP_MUL, wins, binary(builder, OP_DIV, with_reduced_axes(at, at->dy), winners));
}

static Value *of_cumsum(const Backward *at) {
  Attributes attributes = *at->attributes;
  attributes.reverse = !attributes.reverse;
  return build(at->builder, OP_CUMSUM, &attributes, VALUES(at->dy));
}

const GradientRule movement_gradients[OP_COUNT] = {
    [OP_RESHAPE] = of_view,    [OP_SQUEEZE] = of_view,          [OP_UNSQUEEZE] = of_view,
    [OP_EXPAND] = of_expand,   [OP_TRANSPOSE] = of_transpose,   [OP_CONCAT] = of_concat,
    [OP_SPLIT] = of_split,     [OP_SLICE] = of_slice,           [OP_PAD] = of_pad,
    [OP_TILE] = of_tile,       [OP_DEPTH_TO_SPACE] = of_blocks, [OP_SPACE_TO_DEPTH] = of_blocks,
    [OP_GATHER] = of_gather,   [OP_GATHER_ND] = of_gather_nd,   [OP_REDUCE_SUM] = of_sum,
    [OP_REDUCE_MEAN] = of_sum, [OP_REDUCE_MIN] = of_extreme,    [OP_REDUCE_MAX] = of_extreme,
    [OP_CUMSUM] = of_cumsum,
};
