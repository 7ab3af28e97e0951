// Remedies that restate a node's shapes and axes.
#include "ops/resize.h"
#include "ops/windows.h"
#include "passes/remedies.h"

// Merges each axis in `joined` into the one before it.
static Value *merge_axes(Builder *builder, Value *x, Axes joined) {
  Axes starts = axes_complement(joined, rank_of(x));
  Values sizes = values_new(builder->arena, starts.count);
  for (int i = 0; i < starts.count; i++) {
    sizes.at[i] = product_of_sizes(builder, x, starts.at[i], i + 1 < starts.count ? starts.at[i + 1] : rank_of(x));
  }
  return reshape(builder, x, concat(builder, sizes, 0));
}

static Value *lower_transpose_rank(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  Axes permutation = node->attributes.axes;
  Axes joined = {0};
  for (int i = 1; i < permutation.count; i++) {
    if (permutation.at[i] == permutation.at[i - 1] + 1) axes_append(&joined, permutation.at[i]);
  }
  for (int i = 0; !joined.count && i < permutation.count; i++) { // an axis of size 1 can join any neighbour
    if (permutation.at[i] > 0 && dim_is(x->type.dims[permutation.at[i]], 1)) axes_append(&joined, permutation.at[i]);
  }
  Axes kept = axes_complement(joined, permutation.count);
  if (!joined.count && dim_is(x->type.dims[0], 1)) {
    joined = AXES(1);
    kept = axes_range(1, permutation.count);
  }
  if (!joined.count) return NULL;
  Axes merged = {0};
  for (int i = 0; i < permutation.count; i++) {
    if (axes_contain(kept, permutation.at[i])) axes_append(&merged, axes_find(kept, permutation.at[i]));
  }
  return reshape(builder, transpose(builder, merge_axes(builder, x, joined), merged),
                 sizes_of(builder, x, permutation));
}

// Whether an operand is whole on both of two adjacent axes of the result, or is broadcast along both.
static bool spans_alike(const Type *operand, const Type *result, int axis) {
  const Dim *own = operand->dims + axis - 1;
  const Dim *full = result->dims + axis - 1;
  if (dim_is(full[0], 1) || dim_is(full[1], 1)) return true;
  return (dim_is(own[0], 1) && dim_is(own[1], 1)) || (dim_equal(own[0], full[0]) && dim_equal(own[1], full[1]));
}

// The shape that operands of one rank broadcast to.
static Value *common_shape(Builder *builder, Values operands, const Type *result) {
  Values sizes = values_new(builder->arena, result->rank);
  for (int axis = 0; axis < result->rank; axis++) {
    Value *size = NULL;
    for (int i = 0; i < operands.count; i++) {
      Dim dim = operands.at[i]->type.dims[axis];
      Value *own = size_of(builder, operands.at[i], axis);
      if (dim_equal(dim, result->dims[axis])) {
        size = own;
        break;
      }
      if (!dim_is(dim, 1)) size = size ? where(builder, with_number(builder, OP_EQUAL, own, 1), size, own) : own;
    }
    sizes.at[axis] = size;
  }
  return concat(builder, sizes, 0);
}

// The first axis that can merge with the one before it; 0 if there is none.
static int mergeable_axis(Values operands, const Type *result) {
  for (int axis = 1; axis < result->rank; axis++) {
    bool can_merge = true;
    for (int i = 0; i < operands.count; i++) can_merge &= spans_alike(&operands.at[i]->type, result, axis);
    if (can_merge) return axis;
  }
  return 0;
}

// Serves a batched product too, whose last two axes are left alone. Where no axes can merge, the first two are
// expanded.
static Value *lower_broadcast_rank(Builder *builder, const Node *node, int own_axes) {
  int rank = output_type(node)->rank;
  Type batch = *output_type(node);
  batch.rank -= own_axes;
  Values inputs = values_copy(builder->arena, node->inputs);
  for (int i = 0; i < inputs.count; i++) inputs.at[i] = raise_rank(builder, inputs.at[i], rank);
  Value *shape = common_shape(builder, inputs, &batch);
  int axis = mergeable_axis(inputs, &batch);
  for (int i = 0; i < inputs.count; i++) {
    Value *x = inputs.at[i];
    if (!axis && !dim_is(type_product(builder->arena, &x->type, 0, 2), 1))
      x = expand(
          builder, x,
          concat(builder, VALUES(pick(builder, shape, AXES(0, 1)), sizes_of(builder, x, axes_range(2, rank))), 0));
    inputs.at[i] = merge_axes(builder, x, AXES((int8_t)(axis ? axis : 1)));
  }
  Value *merged = build_like(builder, node, inputs);
  Value *simple = reshape_to(builder, merged, output_type(node), false);
  if (simple) return simple;
  return reshape(builder, merged,
                 concat(builder, VALUES(shape, sizes_of(builder, merged, axes_range(batch.rank - 1, rank - 1))), 0));
}

Value *remedy_lower_rank(const Objection *objection) {
  const Node *node = objection->node;
  if (node->op == OP_TRANSPOSE) return lower_transpose_rank(objection->builder, node);
  if (node->op == OP_MATMUL) return lower_broadcast_rank(objection->builder, node, 2);
  return op_has(node->op, POINTWISE) ? lower_broadcast_rank(objection->builder, node, 0) : NULL;
}

Value *remedy_equal_ranks(const Objection *objection) {
  Builder *builder = objection->builder;
  Values inputs = values_copy(builder->arena, objection->node->inputs);
  for (int i = 0; i < inputs.count; i++)
    inputs.at[i] = raise_rank(builder, inputs.at[i], output_type(objection->node)->rank);
  return build_like(builder, objection->node, inputs);
}

Value *remedy_axis_last(const Objection *objection) {
  Builder *builder = objection->builder;
  Node changed = *objection->node;
  int rank = rank_of(changed.inputs.at[0]);
  Axes permutation = permutation_moving(rank, changed.attributes.axis, rank - 1);
  changed.attributes.axis = rank - 1;
  Value *moved = build_with_input(builder, &changed, 0, transpose(builder, changed.inputs.at[0], permutation));
  Values results = values_copy(builder->arena, tuple_members(builder, moved));
  for (int i = 0; i < results.count; i++)
    results.at[i] = transpose(builder, results.at[i], permutation_inverse(permutation));
  return build_tuple(builder, results);
}

// Size `position` of a shape operand or, where that is `placeholder`, x's size on `axis`.
static Value *literal_size(Builder *builder, Value *shape, int position, int64_t placeholder, Value *x, int axis) {
  Value *size = pick(builder, shape, AXES((int8_t)position));
  Value *own = cast(builder, size_of(builder, x, axis), size->type.dtype);
  if (size->is_constant) return constant_is_near(size, (double)placeholder) ? own : size;
  return where(builder, with_number(builder, OP_EQUAL, size, (double)placeholder), own, size);
}

static Value *expand_literally(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  Value *shape = cast(builder, node->inputs.at[1], DTYPE_INT64);
  const Type *result = output_type(node);
  Values sizes = values_new(builder->arena, result->rank);
  for (int i = 0; i < result->rank; i++) {
    int axis = i - (result->rank - x->type.rank);
    int position = i - (result->rank - vector_length(builder->arena, shape, "the shape"));
    if (dim_is_known(result->dims[i])) {
      sizes.at[i] = INTEGERS_OF(builder, result->dims[i].constant);
    } else if (axis < 0 || dim_is(x->type.dims[axis], 1)) {
      sizes.at[i] = pick(builder, shape, AXES((int8_t)position));
    } else {
      sizes.at[i] = position < 0 ? size_of(builder, x, axis) : literal_size(builder, shape, position, 1, x, axis);
    }
  }
  return build(builder, OP_EXPAND, ATTRIBUTES(.is_literal = true), VALUES(x, concat(builder, sizes, 0)));
}

Value *remedy_literal_shape(const Objection *objection) {
  Builder *builder = objection->builder;
  if (objection->node->op == OP_EXPAND) return expand_literally(builder, objection->node);
  Value *x = objection->node->inputs.at[0];
  Value *shape = objection->node->inputs.at[1];
  Value *simple = reshape_to(builder, x, output_type(objection->node), false);
  if (simple) return simple;
  const Dim *known = value_contents(builder->arena, shape);
  Values sizes = values_new(builder->arena, rank_of(objection->node->outputs.at[0]));
  for (int axis = 0; axis < sizes.count; axis++) {
    bool is_literal = axis >= rank_of(x) || (known && dim_is_of_sizes(known[axis]) && !dim_is(known[axis], 0));
    sizes.at[axis] =
        is_literal ? pick(builder, shape, AXES((int8_t)axis)) : literal_size(builder, shape, axis, 0, x, axis);
  }
  return reshape(builder, x, concat(builder, sizes, 0));
}

// A vector for the listed axes, spread over all of them, with the others taken from `fallback`.
static Value *spread(Builder *builder, Value *vector, Axes axes, Value *fallback, int rank) {
  fallback = expand(builder, cast(builder, fallback, vector->type.dtype), INTEGERS_OF(builder, rank));
  Values elements = values_new(builder->arena, rank);
  for (int axis = 0; axis < rank; axis++) {
    int listed = axes_find(axes, axis);
    elements.at[axis] =
        listed < 0 ? pick(builder, fallback, AXES((int8_t)axis)) : pick(builder, vector, AXES((int8_t)listed));
  }
  return concat(builder, elements, 0);
}

// Scales say the same as sizes where they are whole, and need no shape arithmetic. NULL if they are not.
static Value *whole_scales(Builder *builder, const Node *node) {
  Axes axes = node->attributes.axes;
  float scales[MAX_RANK];
  for (int i = 0; i < axes.count; i++) {
    Dim input = input_type(node, 0)->dims[axes.at[i]];
    Dim output = output_type(node)->dims[axes.at[i]];
    Dim ratio = dim_divide(builder->arena, output, input);
    if (!dim_is_known(ratio) || !dim_equal(dim_multiply(builder->arena, input, ratio), output)) return NULL;
    scales[i] = (float)ratio.constant;
  }
  return constant_copy(builder->arena, &(Type){DTYPE_FLOAT32, .rank = 1, .dims = {dim_of(axes.count)}}, scales);
}

Value *remedy_all_axes(const Objection *objection) {
  Builder *builder = objection->builder;
  const Node *node = objection->node;
  Value *x = node->inputs.at[0];
  Attributes attributes = node->attributes;
  attributes.axes = axes_range(0, rank_of(x));
  Values inputs = values_copy(builder->arena, node->inputs);
  if (node->op == OP_RESIZE && resize_scale(node, 0) == 0 && whole_scales(builder, node)) {
    inputs.at[1] = whole_scales(builder, node);
  }
  static const int64_t whole_axis[] = {0, INT32_MAX, 1}; // start, end, step
  for (int i = 1; i < inputs.count && i <= COUNT_OF(whole_axis); i++) {
    bool has_scales = inputs.at[i]->type.dtype == DTYPE_FLOAT32;
    Value *fallback = node->op == OP_SLICE ? INTEGERS_OF(builder, whole_axis[i - 1])
                      : has_scales         ? INTEGERS_OF(builder, 1)
                                           : shape_of(builder, x);
    inputs.at[i] = spread(builder, inputs.at[i], node->attributes.axes, fallback, rank_of(x));
  }
  return build_changed(builder, node, &attributes, inputs);
}

Value *remedy_resize_to_sizes(const Objection *objection) {
  Builder *builder = objection->builder;
  const Node *node = objection->node;
  Attributes attributes = node->attributes;
  attributes.coordinates = objection->verdict.attributes->coordinates;
  attributes.rounding = objection->verdict.attributes->rounding;
  Value *x = node->inputs.at[0];
  if (resize_scale(node, 0) == 0) return build_changed(builder, node, &attributes, node->inputs);
  Values sizes = values_new(builder->arena, attributes.axes.count);
  for (int i = 0; i < sizes.count; i++) {
    Dim size = output_type(node)->dims[attributes.axes.at[i]];
    sizes.at[i] = dim_is_known(size)
                      ? INTEGERS_OF(builder, size.constant)
                      : with_number(builder, OP_MUL, size_of(builder, x, attributes.axes.at[i]), resize_scale(node, i));
  }
  return build_changed(builder, node, &attributes, VALUES(x, concat(builder, sizes, 0)));
}

// Reorders channels in the filter that makes them where it can, so that it costs nothing at run time.
static Value *reorder_channels(Builder *builder, Value *x, int axis, Value *order, int depth) {
  enum { MAX_DEPTH = 4 };
  const Node *node = x->uses <= 1 && !x->is_constant && depth < MAX_DEPTH ? x->producer : NULL;
  if (node && (node->op == OP_TRANSPOSE || node->op == OP_CLIP)) {
    int inner_axis = node->op == OP_TRANSPOSE ? node->attributes.axes.at[axis] : axis;
    return build_like(builder, node,
                      VALUES(reorder_channels(builder, node->inputs.at[0], inner_axis, order, depth + 1)));
  }
  bool has_own_filter = node && producer_of(x, OP_CONV) && node->attributes.groups == 1 &&
                        node->inputs.at[1]->is_constant && axis == channel_axis(&node->attributes, x->type.rank);
  if (!has_own_filter) return gather(builder, x, order, axis);
  Value *filter = gather(builder, node->inputs.at[1], order, filter_whole_axis(&node->attributes, x->type.rank));
  Value *bias = node_input(node, 2) ? gather(builder, node->inputs.at[2], order, 0) : NULL;
  return build_like(builder, node, VALUES(node->inputs.at[0], filter, bias));
}

Value *remedy_pixel_major(const Objection *objection) {
  Builder *builder = objection->builder;
  const Node *node = objection->node;
  Attributes attributes = node->attributes;
  int axis = channel_axis(&attributes, 4);
  Dim depth = input_type(node, 0)->dims[axis];
  if (node->op != OP_DEPTH_TO_SPACE || !dim_is_known(depth) || depth.constant > INT32_MAX) return NULL;
  int64_t channels = output_type(node)->dims[axis].constant;
  int64_t *order = NEW_ARRAY(builder->arena, int64_t, depth.constant);
  for (int64_t i = 0; i < depth.constant; i++) order[i] = i % channels * (depth.constant / channels) + i / channels;
  attributes.channel_major = false;
  Value *x =
      reorder_channels(builder, node->inputs.at[0], axis, integer_vector(builder, (int)depth.constant, order), 0);
  return build_changed(builder, node, &attributes, VALUES(x));
}
