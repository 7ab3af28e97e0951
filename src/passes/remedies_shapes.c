// Remedies that restate a node's shapes and axes.
#include "ops/resize.h"
#include "ops/windows.h"
#include "passes/remedies.h"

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
  Values results = editable_members(builder, moved);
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
    if (ratio.constant < 1 || ratio.constant > MAX_WHOLE_SCALE) return NULL;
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
  bool goes_to_space = node->op == OP_DEPTH_TO_SPACE;
  int axis = channel_axis(&attributes, 4);
  Dim depth = (goes_to_space ? input_type(node, 0) : output_type(node))->dims[axis];
  if (!dim_is_known(depth) || depth.constant > INT32_MAX) return NULL;
  int64_t pixels = (int64_t)attributes.size * attributes.size;
  int64_t period = goes_to_space ? depth.constant / pixels : pixels;
  int64_t *order = NEW_ARRAY(builder->arena, int64_t, depth.constant);
  for (int64_t i = 0; i < depth.constant; i++) order[i] = i % period * (depth.constant / period) + i / period;
  attributes.channel_major = false;
  Value *channels = integer_vector(builder, (int)depth.constant, order);
  if (!goes_to_space) return gather(builder, build_changed(builder, node, &attributes, node->inputs), channels, axis);
  return build_changed(builder, node, &attributes,
                       VALUES(reorder_channels(builder, node->inputs.at[0], axis, channels, 0)));
}
