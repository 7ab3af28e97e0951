#include "base/numbers.h"
#include "ops/slicing.h"
#include "recipes/detours.h"

enum { FEW_PARTS = 8 };

// A few copies of a few copies, and so on.
static Value *repeated(Builder *builder, Value *x, int axis, int64_t count) {
  enum { FACTOR = FEW_PARTS / 2 };
  if (count == 1) return x;
  Value *parts[FEW_PARTS];
  int used = 0;
  if (count > FEW_PARTS) {
    Value *share = repeated(builder, x, axis, count / FACTOR);
    while (used < FACTOR) parts[used++] = share;
    count %= FACTOR;
  }
  while (count-- > 0) parts[used++] = x;
  return concat(builder, (Values){parts, used}, axis);
}

Value *repeat_by_concat(Builder *builder, const Node *node) {
  const Type *result = output_type(node);
  if (!type_is_static(result) || !type_is_static(input_type(node, 0)) || type_count(result) == 0) return NULL;
  Value *x = raise_rank(builder, node->inputs.at[0], result->rank);
  for (int axis = result->rank - 1; axis >= 0; axis--)
    x = repeated(builder, x, axis, result->dims[axis].constant / x->type.dims[axis].constant);
  return x;
}

// NULL if that takes more than a few.
static Value *gather_by_slices(Builder *builder, Value *x, const Value *indices, int axis) {
  const int64_t *numbers = constant_integers(builder->arena, indices);
  if (!numbers || !dim_is_known(x->type.dims[axis])) return NULL;
  int64_t bounds[FEW_PARTS][2];
  int count = 0;
  for (int64_t i = 0; i < type_count(&indices->type); i++) {
    if (numbers[i] < 0 || numbers[i] >= x->type.dims[axis].constant) return NULL;
    if (!count || bounds[count - 1][1] != numbers[i]) {
      if (count == FEW_PARTS) return NULL;
      bounds[count++][0] = numbers[i];
    }
    bounds[count - 1][1] = numbers[i] + 1;
  }
  Value *parts[FEW_PARTS];
  for (int i = 0; i < count; i++) parts[i] = slice(builder, x, axis, bounds[i][0], bounds[i][1]);
  return count ? concat(builder, (Values){parts, count}, axis) : NULL;
}

// Each tuple of constant coordinates as one position among the first `depth` axes. NULL if one is out of range.
static Value *flat_positions(Builder *builder, const Type *data, const Value *coordinates, int depth) {
  const int64_t *numbers = constant_integers(builder->arena, coordinates);
  if (!numbers) return NULL;
  int count = checked_int32(type_count(&coordinates->type) / depth);
  int64_t *positions = NEW_ARRAY(builder->arena, int64_t, count);
  for (int i = 0; i < count; i++) {
    for (int axis = 0; axis < depth; axis++, numbers++) {
      if (*numbers < 0 || *numbers >= data->dims[axis].constant) return NULL;
      positions[i] = positions[i] * data->dims[axis].constant + *numbers;
    }
  }
  return cast(builder, integer_vector(builder, count, positions), DTYPE_INT32);
}

Value *gather_plainly(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  Value *indices = node->inputs.at[1];
  if (!type_is_static(&x->type) || !type_is_static(&indices->type) || is_per_axis(x->type.quantization) ||
      type_count(&x->type) > INT32_MAX)
    return NULL;
  int axis = node->op == OP_GATHER ? node->attributes.axis : 0;
  int depth = node->op == OP_GATHER ? 1 : (int)indices->type.dims[indices->type.rank - 1].constant;
  bool is_plain = node->op == OP_GATHER && indices->type.rank == 1;
  indices = depth > 1 ? flat_positions(builder, &x->type, indices, depth) : flattened(builder, indices);
  if (!indices || depth == 0) return NULL;
  if (depth > 1) {
    Values sizes = VALUES(product_of_sizes(builder, x, 0, depth), sizes_of(builder, x, axes_range(depth, rank_of(x))));
    x = reshape_by_sizes(builder, x, sizes);
  }
  Value *taken = gather_by_slices(builder, x, indices, axis);
  if (!taken && is_plain) return NULL;
  if (!taken) taken = build(builder, OP_GATHER, ATTRIBUTES(.axis = axis), VALUES(x, indices));
  return reshape_to(builder, taken, output_type(node), false);
}

Value *reverse_by_gather(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  const int64_t *bounds[3];
  bool goes_back = false;
  for (int i = 0; i < COUNT_OF(bounds); i++) bounds[i] = constant_integers(builder->arena, node->inputs.at[i + 1]);
  if (!bounds[0] || !bounds[1] || !bounds[2] || !type_is_static(&x->type)) return NULL;
  for (int i = 0; i < node->attributes.axes.count; i++) goes_back |= bounds[2][i] < 0;
  for (int i = 0; goes_back && i < node->attributes.axes.count; i++) {
    int axis = (int)node->attributes.axes.at[i];
    Span span = slice_span(x->type.dims[axis].constant, bounds[0][i], bounds[1][i], bounds[2][i]);
    int64_t *positions = NEW_ARRAY(builder->arena, int64_t, span.count);
    for (int64_t j = 0; j < span.count; j++) positions[j] = span.first + j * bounds[2][i];
    x = bounds[2][i] == 1 ? slice(builder, x, axis, span.first, span.first + span.count)
                          : gather(builder, x, integer_vector(builder, checked_int32(span.count), positions), axis);
  }
  return goes_back ? x : NULL;
}

Value *concat_in_groups(Builder *builder, const Node *node) {
  Values parts = node->inputs;
  if (parts.count <= FEW_PARTS) return NULL;
  Values groups = values_new(builder->arena, (int)ceil_divide(parts.count, FEW_PARTS));
  for (int i = 0; i < groups.count; i++) {
    Values group = values_from(parts, i * FEW_PARTS);
    group.count = (int)min64(group.count, FEW_PARTS);
    groups.at[i] = build_like(builder, node, group);
  }
  return build_like(builder, node, groups);
}

Value *split_by_slices(Builder *builder, const Node *node) {
  Values parts = values_new(builder->arena, node->outputs.count);
  Value *sizes = cast(builder, node->inputs.at[1], DTYPE_INT64);
  Value *start = INTEGERS_OF(builder, 0);
  for (int i = 0; i < parts.count; i++) {
    Value *end = binary(builder, OP_ADD, start, slice(builder, sizes, 0, i, i + 1));
    parts.at[i] = slice_between(builder, node->inputs.at[0], node->attributes.axis, start, end);
    start = end;
  }
  return build_tuple(builder, parts);
}

Value *with_leading_axes(Builder *builder, const Node *node) {
  enum { RANK = 4 };
  int added = RANK - output_type(node)->rank;
  if (added <= 0 || !(op_has(node->op, POINTWISE) || node->op == OP_SLICE || node->op == OP_PAD)) return NULL;
  Attributes attributes = node->attributes;
  for (int i = 0; i < attributes.axes.count; i++) attributes.axes.at[i] = (int8_t)(attributes.axes.at[i] + added);
  Values inputs = values_copy(builder->arena, node->inputs);
  for (int i = 0; i < (op_has(node->op, POINTWISE) ? inputs.count : 1); i++) {
    if (i == 0 || inputs.at[i]->type.rank) inputs.at[i] = raise_rank(builder, inputs.at[i], RANK);
  }
  if (node->op == OP_PAD)
    inputs.at[1] = pad(builder, inputs.at[1], INTEGERS_OF(builder, added, 0), INTEGERS_OF(builder, 0, 0), NULL);
  return squeeze(builder, build_changed(builder, node, &attributes, inputs), axes_range(0, added));
}

Value *with_whole_operands(Builder *builder, const Node *node) {
  const Type *result = output_type(node);
  if (!type_is_static(result) || !op_has(node->op, POINTWISE)) return NULL;
  Values inputs = values_copy(builder->arena, node->inputs);
  bool has_changed = false;
  for (int i = 0; i < (node->op == OP_WHERE ? inputs.count : 1); i++) {
    Value *x = inputs.at[i];
    if (i > 0 && x->is_constant && type_count(&x->type) == 1) {
      inputs.at[i] = as_scalar(builder, x);
    } else if (!same_shape(&x->type, result)) {
      inputs.at[i] = expand(builder, x, shape_of(builder, node->outputs.at[0]));
    }
    has_changed |= !same_shape(&inputs.at[i]->type, &x->type);
  }
  return has_changed ? build_like(builder, node, inputs) : NULL;
}

Value *with_whole_batches(Builder *builder, const Node *node) {
  Type shape = *output_type(node);
  if (!type_is_static(&shape)) return NULL;
  Values inputs = values_copy(builder->arena, node->inputs);
  Value *batches = sizes_of(builder, node->outputs.at[0], axes_range(0, shape.rank - 2));
  for (int i = 0; i < 2; i++) {
    Value *x = inputs.at[i];
    Value *matrix = sizes_of(builder, x, axes_range(rank_of(x) - 2, rank_of(x)));
    inputs.at[i] = expand(builder, x, concat(builder, VALUES(batches, matrix), 0));
  }
  return build_like(builder, node, inputs);
}
