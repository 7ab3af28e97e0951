#include "ops/compose.h"

#include <math.h>

Builder *folding_builder(Arena *arena) {
  return builder_new(arena_copy(arena, &(Pass){.arena = arena, .folds_everything = true}, sizeof(Pass)));
}

Value *unary(Builder *builder, Op op, Value *x) { return build(builder, op, NULL, VALUES(x)); }

Value *binary(Builder *builder, Op op, Value *a, Value *b) {
  bool compares_strings = op == OP_EQUAL && a && a->type.dtype == DTYPE_STRING;
  return build(builder, compares_strings ? OP_STRING_EQUAL : op, NULL, VALUES(a, b));
}

Value *with_number(Builder *builder, Op op, Value *x, double number) {
  return binary(builder, op, x, scalar_like(builder, x, number));
}

Value *clip(Builder *builder, Value *x, double low, double high) {
  return build(builder, OP_CLIP, ATTRIBUTES(.low = (float)low, .high = (float)high), VALUES(x));
}

Value *where(Builder *builder, Value *condition, Value *if_true, Value *if_false) {
  return build(builder, OP_WHERE, NULL, VALUES(condition, if_true, if_false));
}

Value *cast(Builder *builder, Value *x, DType dtype) {
  return x->type.dtype == dtype ? x : build(builder, OP_CAST, ATTRIBUTES(.dtype = dtype), VALUES(x));
}

Value *saturating_cast(Builder *builder, Value *x, DType dtype) {
  if (dtype_in(dtype, SMALL_FLOATS) && dtype_bits(dtype) == 8 && dtype != DTYPE_FLOAT8_E8M0) {
    x = clip(builder, dtype_in(x->type.dtype, FLOATS) ? x : cast(builder, x, DTYPE_FLOAT32), -dtype_largest(dtype),
             dtype_largest(dtype));
  }
  return cast(builder, x, dtype);
}

Value *retype(Builder *builder, Value *x, const Quantization *quantization) {
  if (quantization_equal(x->type.quantization, quantization)) return x;
  return build(builder, OP_RETYPE, ATTRIBUTES(.dtype = x->type.dtype, .quantization = quantization), VALUES(x));
}

Value *quantize(Builder *builder, Value *reals, DType dtype, const Quantization *quantization) {
  return build(builder, OP_QUANTIZE, ATTRIBUTES(.dtype = dtype, .quantization = quantization), VALUES(reals));
}

Value *dequantize(Builder *builder, Value *codes) {
  return build(builder, OP_DEQUANTIZE, ATTRIBUTES(.dtype = DTYPE_FLOAT32), VALUES(codes));
}

Value *round_through(Builder *builder, Value *reals, DType dtype, const Quantization *quantization) {
  return dequantize(builder, quantize(builder, reals, dtype, quantization));
}

static Value *scalar_of_type(Builder *builder, const Type *type, double stored) {
  require(type->dtype != DTYPE_TENSOR, "an input is a sequence, not a tensor");
  int64_t storage[2] = {0};
  Tensor tensor = tensor_view(type, storage);
  tensor_set_real(&tensor, 0, stored);
  return constant_copy(builder->arena, type, storage);
}

Value *scalar(Builder *builder, DType dtype, double number) {
  return scalar_of_type(builder, &(Type){.dtype = dtype}, number);
}

Value *scalar_like(Builder *builder, const Value *x, double number) {
  const Quantization *quantization = x->type.quantization;
  require_supported(!is_per_axis(quantization), "an input with a scale for each channel is not supported here");
  if (quantization) number = nearbyint(number / quantization->scales[0]) + quantization->zero_points[0];
  return scalar_of_type(builder, &(Type){.dtype = x->type.dtype, .quantization = quantization}, number);
}

Value *zeros_like(Builder *builder, Value *value) {
  Value *zero = scalar_like(builder, value, 0);
  return rank_of(value) ? expand(builder, zero, shape_of(builder, value)) : zero;
}

Value *constant_vector(Builder *builder, DType dtype, int64_t count, const void *elements) {
  return constant_copy(builder->arena, &(Type){.dtype = dtype, .rank = 1, .dims = {dim_of(count)}}, elements);
}

Value *integer_vector(Builder *builder, int count, const int64_t *numbers) {
  return constant_vector(builder, DTYPE_INT64, count, numbers);
}

Value *axes_vector(Builder *builder, Axes axes) {
  int64_t numbers[MAX_RANK];
  for (int i = 0; i < axes.count; i++) numbers[i] = (int64_t)axes.at[i];
  return integer_vector(builder, axes.count, numbers);
}

int rank_of(const Value *x) {
  require(x->type.rank != UNRANKED, "the rank of an input is not known; fix the model's input shapes with --shape");
  return x->type.rank;
}

Value *shape_of(Builder *builder, Value *x) {
  return build(builder, OP_SHAPE, ATTRIBUTES(.dtype = DTYPE_INT64), VALUES(x));
}

Value *pick(Builder *builder, Value *vector, Axes positions) {
  bool is_run = positions.count > 0 && positions.at[0] >= 0;
  for (int i = 0; i < positions.count; i++) is_run &= positions.at[i] == positions.at[0] + i;
  Value *picked =
      is_run ? slice(builder, vector, 0, positions.at[0], positions.at[0] + positions.count)
             : build(builder, OP_GATHER, ATTRIBUTES(.wraps = true), VALUES(vector, axes_vector(builder, positions)));
  require(!type_is_static(&picked->type) || type_count(&picked->type) >= positions.count,
          "an operand is %s, which has too few elements", type_text(builder->arena, &vector->type));
  return picked;
}

Value *sizes_of(Builder *builder, Value *x, Axes axes) { return pick(builder, shape_of(builder, x), axes); }
Value *size_of(Builder *builder, Value *x, int axis) { return sizes_of(builder, x, AXES((int8_t)axis)); }

Value *product_of_sizes(Builder *builder, Value *x, int begin, int end) {
  Value *product = begin < end ? size_of(builder, x, begin) : INTEGERS_OF(builder, 1);
  for (int axis = begin + 1; axis < end; axis++) product = binary(builder, OP_MUL, product, size_of(builder, x, axis));
  return product;
}

Value *reshape(Builder *builder, Value *x, Value *shape) { return binary(builder, OP_RESHAPE, x, shape); }

Value *reshape_by_sizes(Builder *builder, Value *x, Values sizes) {
  return reshape(builder, x, concat(builder, sizes, 0));
}

Value *flattened(Builder *builder, Value *x) { return reshape(builder, x, INTEGERS_OF(builder, -1)); }

Value *reshape_to(Builder *builder, Value *x, const Type *shape, bool may_copy) {
  if (shape->rank == UNRANKED) return NULL;
  int64_t sizes[MAX_RANK];
  int symbolic = 0;
  bool is_empty = false;
  for (int i = 0; i < shape->rank; i++) {
    sizes[i] = dim_is_known(shape->dims[i]) ? shape->dims[i].constant : -1;
    symbolic += sizes[i] < 0;
    is_empty |= sizes[i] == 0;
  }
  if (symbolic && is_empty) return NULL;
  bool copies = may_copy && symbolic > 1;
  for (int i = 0; copies && i < shape->rank && i < x->type.rank; i++) {
    if (sizes[i] >= 0 || !dim_equal(shape->dims[i], x->type.dims[i])) continue;
    sizes[i] = 0;
    symbolic--;
  }
  if (symbolic > 1) return NULL;
  return build(builder, OP_RESHAPE, ATTRIBUTES(.copies_zeros = copies),
               VALUES(x, integer_vector(builder, shape->rank, sizes)));
}

Value *merge_from(Builder *builder, Value *x, int axis) {
  Value *kept = sizes_of(builder, x, axes_range(0, axis));
  return reshape(builder, x, concat(builder, VALUES(kept, product_of_sizes(builder, x, axis, rank_of(x))), 0));
}

Value *merge_axes(Builder *builder, Value *x, Axes joined) {
  Axes starts = axes_complement(joined, rank_of(x));
  Values sizes = values_new(builder->arena, starts.count);
  for (int i = 0; i < starts.count; i++) {
    sizes.at[i] = product_of_sizes(builder, x, starts.at[i], i + 1 < starts.count ? starts.at[i + 1] : rank_of(x));
  }
  return reshape(builder, x, concat(builder, sizes, 0));
}

Value *as_scalar(Builder *builder, Value *x) {
  return x->type.rank ? reshape(builder, x, integer_vector(builder, 0, NULL)) : x;
}

Value *count_up_to(Builder *builder, Value *limit) {
  limit = as_scalar(builder, limit);
  return build(builder, OP_RANGE, NULL, VALUES(scalar_like(builder, limit, 0), limit, scalar_like(builder, limit, 1)));
}

Value *positions_along(Builder *builder, Value *x, int axis) {
  return count_up_to(builder, size_of(builder, x, checked_axis(axis, x->type.rank)));
}

Value *squeeze(Builder *builder, Value *x, Axes axes) {
  return axes.count ? build(builder, OP_SQUEEZE, ATTRIBUTES(.axes = axes), VALUES(x)) : x;
}

Value *squeeze_all(Builder *builder, Value *x) {
  Axes axes = {0};
  for (int axis = 0; axis < rank_of(x); axis++) {
    require(dim_is_known(x->type.dims[axis]),
            "it has no axes, so its rank depends on a free size; fix that with --shape");
    if (dim_is(x->type.dims[axis], 1)) axes_append(&axes, axis);
  }
  return squeeze(builder, x, axes);
}

Value *unsqueeze(Builder *builder, Value *x, Axes axes) {
  return axes.count ? build(builder, OP_UNSQUEEZE, ATTRIBUTES(.axes = axes), VALUES(x)) : x;
}

Value *raise_rank(Builder *builder, Value *x, int rank) {
  return unsqueeze(builder, x, axes_range(0, rank - rank_of(x)));
}

Value *along_axis(Builder *builder, Value *vector, int axis, int rank) {
  require_rank(builder->arena, &vector->type, 1, "a vector with one element for each channel");
  return unsqueeze(builder, vector, axes_range(1, rank - checked_axis(axis, rank)));
}

Value *transpose(Builder *builder, Value *x, Axes permutation) {
  if (permutation.count == x->type.rank && permutation_is_identity(permutation)) return x;
  return build(builder, OP_TRANSPOSE, ATTRIBUTES(.axes = permutation), VALUES(x));
}

Value *concat(Builder *builder, Values parts, int axis) {
  return parts.count == 1 && parts.at[0] ? parts.at[0] : build(builder, OP_CONCAT, ATTRIBUTES(.axis = axis), parts);
}

Value *stack(Builder *builder, Values parts, int axis) {
  Values raised = values_new(builder->arena, parts.count);
  for (int i = 0; i < parts.count; i++) raised.at[i] = unsqueeze(builder, parts.at[i], AXES((int8_t)axis));
  return concat(builder, raised, axis);
}

Value *slice_between(Builder *builder, Value *x, int axis, Value *begin, Value *end) {
  return build(builder, OP_SLICE, ATTRIBUTES(.axes = AXES((int8_t)axis)),
               VALUES(x, begin, end, INTEGERS_OF(builder, 1)));
}

Value *slice(Builder *builder, Value *x, int axis, int64_t begin, int64_t end) {
  return slice_between(builder, x, axis, INTEGERS_OF(builder, begin), INTEGERS_OF(builder, end));
}

Value *reversed(Builder *builder, Value *x, Axes axes) {
  Value *count = INTEGERS_OF(builder, axes.count);
  Value *minus_ones = expand(builder, INTEGERS_OF(builder, -1), count);
  Value *ends = expand(builder, INTEGERS_OF(builder, INT64_MIN), count);
  return build(builder, OP_SLICE, ATTRIBUTES(.axes = axes), VALUES(x, minus_ones, ends, minus_ones));
}

Value *take(Builder *builder, Value *x, int axis, int64_t index) {
  return squeeze(builder, slice(builder, x, axis, index, index == -1 ? INT64_MAX : index + 1), AXES((int8_t)axis));
}

Value *equal_sizes(Builder *builder, Value *size, int count) {
  return expand(size->is_constant ? folding_builder(builder->arena) : builder, size, INTEGERS_OF(builder, count));
}

Values split_evenly(Builder *builder, Value *x, int axis, int count) {
  Dim size = x->type.dims[checked_axis(axis, x->type.rank)];
  require(count > 0 && (!dim_is_known(size) || size.constant % count == 0), "%s does not split into %d equal parts",
          type_text(builder->arena, &x->type), count);
  Value *part = with_number(builder, OP_DIV, size_of(builder, x, checked_axis(axis, x->type.rank)), count);
  Value *sizes = equal_sizes(builder, part, count);
  Node request = {OP_SPLIT, .attributes = {.axis = axis}, .inputs = VALUES(x, sizes), .outputs.count = count};
  return tuple_members(builder, build_node(builder, &request));
}

Value *pad(Builder *builder, Value *x, Value *before, Value *after, Value *value) {
  return build(builder, OP_PAD, NULL, VALUES(x, stack(builder, VALUES(before, after), 1), value));
}

Value *pad_or_cut(Builder *builder, Value *x, Value *before, Value *after) {
  return build(builder, OP_PAD, ATTRIBUTES(.may_cut = true), VALUES(x, stack(builder, VALUES(before, after), 1)));
}

Value *pad_along(Builder *builder, Value *x, int axis, int64_t before, int64_t after, Value *value) {
  if (before < 0 || after < 0) x = slice(builder, x, axis, before < 0 ? -before : 0, after < 0 ? after : INT64_MAX);
  if (before <= 0 && after <= 0) return x;
  int64_t amounts[2][MAX_RANK] = {0};
  amounts[0][axis] = before < 0 ? 0 : before;
  amounts[1][axis] = after < 0 ? 0 : after;
  return pad(builder, x, integer_vector(builder, rank_of(x), amounts[0]),
             integer_vector(builder, rank_of(x), amounts[1]), value);
}

Value *expand(Builder *builder, Value *x, Value *shape) { return binary(builder, OP_EXPAND, x, shape); }

Value *gather(Builder *builder, Value *x, Value *indices, int axis) {
  return build(builder, OP_GATHER, ATTRIBUTES(.axis = axis), VALUES(x, indices));
}

Value *reduce(Builder *builder, Op op, Value *x, Axes axes, bool keep_dims) {
  return axes.count ? build(builder, op, ATTRIBUTES(.axes = axes, .keep_dims = keep_dims), VALUES(x)) : x;
}
