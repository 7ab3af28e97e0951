// The remedy for too many axes. A node works on a view with fewer, and the reshapes between such nodes then cancel.
#include "base/numbers.h"
#include "passes/remedies.h"

// The first step puts two axes side by side, so that they move together in the second.
static Value *transpose_in_two(Builder *builder, Value *x, Axes permutation) {
  if (permutation.count <= 4) return NULL; // the first step alone has four groups of axes
  int from = (int)permutation.at[1];
  Axes first = permutation_moving(permutation.count, from, permutation.at[0] + (from > permutation.at[0]));
  return transpose(builder, transpose(builder, x, first), permutation_compose(permutation_inverse(first), permutation));
}

// The axes that move with the one before them; else those of size 1, which can join any neighbour.
static Axes joinable_axes(const Type *type, Axes permutation) {
  Axes joined = {0};
  for (int i = 1; i < permutation.count; i++) {
    if (permutation.at[i] == permutation.at[i - 1] + 1) axes_append(&joined, permutation.at[i]);
  }
  for (int i = 0; !joined.count && i < permutation.count; i++) {
    if (permutation.at[i] > 0 && dim_is(type->dims[permutation.at[i]], 1)) axes_append(&joined, permutation.at[i]);
  }
  return joined;
}

static Value *lower_transpose_rank(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  Axes permutation = node->attributes.axes;
  Axes joined = joinable_axes(&x->type, permutation);
  Axes dropped = joined;
  if (!joined.count && dim_is(x->type.dims[0], 1)) {
    joined = AXES(1);
    dropped = AXES(0);
  }
  if (!joined.count) return transpose_in_two(builder, x, permutation);
  Value *moved = transpose(builder, merge_axes(builder, x, joined), permutation_without(permutation, dropped));
  return reshape(builder, moved, sizes_of(builder, x, permutation));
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

// ---- Operators that work along axes take one at a time, on a view of three: before, along and after.

static Value *around_axis(Builder *builder, Value *x, int axis) {
  Values sizes = VALUES(product_of_sizes(builder, x, 0, axis), size_of(builder, x, axis),
                        product_of_sizes(builder, x, axis + 1, rank_of(x)));
  return reshape(builder, x, concat(builder, sizes, 0));
}

// The inverse, with these sizes in place of the axis.
static Value *in_full_rank(Builder *builder, Value *result, Value *x, int axis, Value *sizes) {
  Values parts =
      VALUES(sizes_of(builder, x, axes_range(0, axis)), sizes, sizes_of(builder, x, axes_range(axis + 1, rank_of(x))));
  return reshape(builder, result, concat(builder, parts, 0));
}

static Value *between(Builder *builder, Value *middle, Value *outer) {
  outer = cast(builder, outer, middle->type.dtype);
  return concat(builder, VALUES(outer, middle, outer), 0);
}

// What the operand of a slice, a padding, a tiling or an expansion says for one of its axes.
static Value *operand_for_axis(Builder *builder, const Node *node, Value *operand, int index) {
  Value *own = slice(builder, operand, 0, index, index + 1);
  if (node->op == OP_SLICE) return own;
  return between(builder, own,
                 node->op == OP_PAD ? unsqueeze(builder, INTEGERS_OF(builder, 0, 0), AXES(0))
                                    : INTEGERS_OF(builder, 1));
}

static Value *axis_by_axis(Builder *builder, const Node *node) {
  int rank = output_type(node)->rank;
  Value *x = raise_rank(builder, node->inputs.at[0], node->op == OP_EXPAND ? rank : 0);
  Axes axes = op_has(node->op, SOME_AXES) ? node->attributes.axes : axes_range(0, rank);
  if (node->op == OP_EXPAND)
    axes = axes_range(rank - vector_length(builder->arena, node->inputs.at[1], "the shape"), rank);
  Attributes attributes = node->attributes;
  attributes.axes = op_has(node->op, SOME_AXES) ? AXES(1) : (Axes){0};
  attributes.keep_dims = op_has(node->op, REDUCES);
  attributes.is_literal = false;
  for (int i = 0; i < axes.count; i++) {
    Values inputs = values_copy(builder->arena, node->inputs);
    inputs.at[0] = around_axis(builder, x, axes.at[i]);
    for (int j = 1; j < inputs.count; j++) {
      if (!is_data_operand(node, j)) inputs.at[j] = operand_for_axis(builder, node, inputs.at[j], i);
    }
    Value *result = build_changed(builder, node, &attributes, inputs);
    x = in_full_rank(builder, result, x, axes.at[i], size_of(builder, result, 1));
  }
  return op_has(node->op, REDUCES) && !node->attributes.keep_dims ? squeeze(builder, x, axes) : x;
}

static Value *along_one_axis(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  int axis = node->attributes.axis;
  Attributes attributes = node->attributes;
  attributes.axis = 1;
  Values inputs = values_copy(builder->arena, node->inputs);
  for (int i = 0; i < inputs.count; i++) {
    if (is_data_operand(node, i)) inputs.at[i] = around_axis(builder, inputs.at[i], axis);
  }
  if (node->op == OP_GATHER) inputs.at[1] = reshape(builder, inputs.at[1], INTEGERS_OF(builder, -1));
  Values results = editable_members(builder, build_changed(builder, node, &attributes, inputs));
  for (int i = 0; i < results.count; i++) {
    Value *sizes = node->op == OP_GATHER ? shape_of(builder, node->inputs.at[1])
                                         : sizes_of(builder, results.at[i], axes_range(1, rank_of(results.at[i]) - 1));
    results.at[i] = in_full_rank(builder, results.at[i], x, axis, sizes);
  }
  return build_tuple(builder, results);
}

// A gather or a scatter by coordinates, with all of them in one list.
static Value *by_listed_coordinates(Builder *builder, const Node *node) {
  Value *indices = node->inputs.at[1];
  int outer_rank = rank_of(indices) - 1;
  if (outer_rank < 2 || node->attributes.batch_dims) return NULL;
  Values inputs = values_copy(builder->arena, node->inputs);
  for (int i = 1; i < inputs.count; i++) inputs.at[i] = merge_axes(builder, inputs.at[i], axes_range(1, outer_rank));
  Value *result = build_like(builder, node, inputs);
  if (node->op != OP_GATHER_ND) return result;
  Values sizes = VALUES(sizes_of(builder, indices, axes_range(0, outer_rank)),
                        sizes_of(builder, result, axes_range(1, rank_of(result))));
  return reshape(builder, result, concat(builder, sizes, 0));
}

// ---- What reads a value of too many axes goes back to the reshape that made it.

static Value *reshape_from_source(Builder *builder, const Node *node) {
  const Node *earlier = producer_of(node->inputs.at[0], OP_RESHAPE);
  return earlier ? build_with_input(builder, node, 0, earlier->inputs.at[0]) : NULL;
}

static Value *shape_from_source(Builder *builder, const Node *node) {
  const Node *earlier = producer_of(node->inputs.at[0], OP_RESHAPE);
  if (!earlier || earlier->attributes.copies_zeros) return NULL;
  Value *source = earlier->inputs.at[0];
  Value *shape = cast(builder, earlier->inputs.at[1], DTYPE_INT64);
  const Dim *known = value_contents(builder->arena, shape);
  bool has_only_sizes = known;
  for (int i = 0; has_only_sizes && i < input_type(node, 0)->rank; i++)
    has_only_sizes = dim_is_never_negative(known[i]);
  if (!has_only_sizes) { // one of them may be -1
    Value *others = unary(builder, OP_ABS, reduce(builder, OP_REDUCE_PROD, shape, AXES(0), true));
    Value *rest = binary(builder, OP_FLOOR_DIV, product_of_sizes(builder, source, 0, rank_of(source)),
                         with_number(builder, OP_MAX, others, 1));
    shape = where(builder, with_number(builder, OP_LESS, shape, 0), rest, shape);
    shape->contents = value_contents(builder->arena, node->outputs.at[0]);
  }
  return cast(builder, shape, node->attributes.dtype);
}

Value *remedy_lower_rank(const Objection *objection) {
  Builder *builder = objection->builder;
  const Node *node = objection->node;
  Op op = node->op;
  if (op == OP_TRANSPOSE) return lower_transpose_rank(builder, node);
  if (op == OP_MATMUL) return lower_broadcast_rank(builder, node, 2);
  if (op_has(op, POINTWISE)) return lower_broadcast_rank(builder, node, 0);
  if (op == OP_GATHER_ND || op == OP_SCATTER_ND || op == OP_SCATTER_REDUCE) return by_listed_coordinates(builder, node);
  if (op == OP_SHAPE) return shape_from_source(builder, node);
  if (op == OP_RESHAPE)
    return node->attributes.copies_zeros ? remedy_literal_shape(objection) : reshape_from_source(builder, node);
  if (op == OP_SQUEEZE || op == OP_UNSQUEEZE || op == OP_NORMALIZE) return operators[op]->decompose(builder, node);
  if (max64(input_type(node, 0)->rank, output_type(node)->rank) <= 3 || node_computes_on_codes(node)) return NULL;
  if (op == OP_SLICE || op == OP_PAD || op == OP_TILE || op == OP_EXPAND ||
      (op_has(op, SOME_AXES) && op_has(op, REDUCES)))
    return axis_by_axis(builder, node);
  bool has_one_axis =
      (op_has(op, ONE_AXIS) || op == OP_TOP_K) && op != OP_GATHER_ELEMENTS && !node->attributes.batch_dims;
  return has_one_axis ? along_one_axis(builder, node) : NULL;
}
