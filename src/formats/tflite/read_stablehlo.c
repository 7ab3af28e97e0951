// The StableHLO operators that have no graphs inside. Those that LiteRT has no kernel for are not written back.
#include "base/numbers.h"
#include "formats/tflite/stablehlo.h"
#include "ops/bits.h"
#include "recipes/slices.h"

// A list among the options, of at most twice MAX_RANK numbers.
static Value *vector_option(Import *import, const char *name) {
  int64_t numbers[2 * MAX_RANK];
  int field = options_field(import->options->type, name);
  int count = field_count(import->options, field);
  require(count <= COUNT_OF(numbers), "its list %s is too long", name);
  for (int i = 0; i < count; i++) numbers[i] = checked_int32(get_int_at(import->options, field, i));
  return integer_vector(import->builder, count, numbers);
}

Value *sized_option(Import *import, const char *name, int count, int64_t fallback) {
  Builder *builder = import->builder;
  Value *vector = vector_option(import, name);
  if (dim_is(vector->type.dims[0], 0))
    return expand(builder, INTEGERS_OF(builder, fallback), INTEGERS_OF(builder, count));
  require_size(vector->type.dims[0], dim_of(count), name);
  return vector;
}

Axes axes_option(Import *import, const char *name, int rank) {
  int field = options_field(import->options->type, name);
  Axes axes = {0};
  for (int i = 0; i < field_count(import->options, field); i++)
    axes_append(&axes, get_int_at(import->options, field, i));
  return axes_checked(axes, rank);
}

Value *spread_and_pad(Builder *builder, Value *x, Value *strides, Value *margins, Value *filler) {
  return build(builder, OP_PAD, ATTRIBUTES(.may_cut = true),
               VALUES(spread_out(builder, x, strides, filler), margins, filler));
}

// These operators state their result's shape only in its type.
static Value *declared_shape(Import *import) {
  Type result = declared_result(import);
  require(type_is_static(&result), "the shape of its result is not fixed");
  return shape_of(import->builder, value_new(import->arena, &result, NULL));
}

// ---- Pointwise

static Value *read_pointwise(Import *import) {
  Op op = import->row->op;
  if ((op == OP_AND || op == OP_OR) && operand(import, 0)->type.dtype != DTYPE_BOOL)
    op = op == OP_AND ? OP_BIT_AND : OP_BIT_OR;
  if (operand(import, 0)->type.dtype == DTYPE_BOOL && (op == OP_ADD || op == OP_MAX)) op = OP_OR;
  if (operand(import, 0)->type.dtype == DTYPE_BOOL && (op == OP_MUL || op == OP_MIN)) op = OP_AND;
  return build_result(import, op, (Attributes){0}, all_operands(import));
}

static Value *read_clamp(Import *import) {
  Value *raised = binary(import->builder, OP_MAX, operand(import, 1), operand(import, 0));
  return build_result(import, OP_MIN, (Attributes){0}, VALUES(raised, operand(import, 2)));
}

static Value *read_cbrt(Import *import) {
  Builder *builder = import->builder;
  Value *x = operand(import, 0);
  return binary(builder, OP_MUL, unary(builder, OP_SIGN, x),
                with_number(builder, OP_POW, unary(builder, OP_ABS, x), 1.0 / 3));
}

// A distance that is negative, or not below the type's bits, gives zero.
static Value *read_shift_left(Import *import) {
  Builder *builder = import->builder;
  Value *x = operand(import, 0);
  Value *distance = operand(import, 1);
  require(dtype_in(distance->type.dtype, INTEGERS), "its distance is not an integer");
  Value *limited =
      with_number(builder, OP_MIN, with_number(builder, OP_MAX, distance, 0), dtype_bits(distance->type.dtype) - 1);
  return where(builder, binary(builder, OP_EQUAL, limited, distance),
               binary(builder, OP_MUL, x, powers_of_two(builder, limited)), scalar_like(builder, x, 0));
}

// Integers that are ordered as the floats are, with -0 below +0 and NaNs at the ends.
static Value *in_total_order(Builder *builder, Value *x) {
  DType dtype = x->type.dtype == DTYPE_FLOAT64 ? DTYPE_INT64 : DTYPE_INT32;
  if (dtype_in(x->type.dtype, HALF_FLOATS)) x = cast(builder, x, DTYPE_FLOAT32);
  Value *bits = build(builder, OP_BIT_CAST, ATTRIBUTES(.dtype = dtype), VALUES(x));
  Value *flipped = with_number(builder, OP_BIT_XOR, bits, (double)dtype_highest(dtype));
  return where(builder, with_number(builder, OP_LESS, bits, 0), flipped, bits);
}

static Value *read_compare(Import *import) {
  static const Op comparisons[] = {OP_EQUAL, OP_NOT_EQUAL, OP_GREATER_EQUAL, OP_GREATER, OP_LESS_EQUAL, OP_LESS};
  int64_t direction = option(import, "comparison_direction");
  require(direction >= 0 && direction < COUNT_OF(comparisons), "there is no comparison %lld", (long long)direction);
  bool is_total =
      option(import, "compare_type") == TFL_STABLEHLO_COMPARISON_TYPE__STABLEHLO_COMPARISON_TYPE_FLOAT_TOTAL_ORDER;
  Values sides = all_operands(import);
  for (int i = 0; i < sides.count; i++) {
    if (is_total) sides.at[i] = in_total_order(import->builder, sides.at[i]);
    if (sides.at[i]->type.dtype == DTYPE_BOOL) sides.at[i] = cast(import->builder, sides.at[i], DTYPE_INT32);
  }
  return build(import->builder, comparisons[direction], NULL, sides);
}

// ---- Shapes and movement

static Value *read_reshape(Import *import) {
  return reshape(import->builder, operand(import, 0), declared_shape(import));
}

static Value *read_transpose(Import *import) {
  return transpose(import->builder, operand(import, 0),
                   axes_option(import, "permutation", rank_of(operand(import, 0))));
}

static Value *read_concatenate(Import *import) {
  return concat(import->builder, all_operands(import),
                checked_axis(option(import, "dimension"), rank_of(operand(import, 0))));
}

static Value *read_broadcast_in_dim(Import *import) {
  Builder *builder = import->builder;
  int rank = declared_result(import).rank;
  Axes places = axes_option(import, "broadcast_dimensions", rank);
  Value *x = operand(import, 0);
  require(places.count == rank_of(x), "it does not place each axis of its input");
  x = unsqueeze(builder, x, axes_range(places.count, rank));
  x = transpose(builder, x, permutation_inverse(axes_joined(places, axes_complement(places, rank))));
  return expand(builder, x, declared_shape(import));
}

static Value *read_iota(Import *import) {
  Builder *builder = import->builder;
  Type result = declared_result(import);
  int axis = checked_axis(option(import, "iota_dimension"), result.rank);
  Value *positions =
      cast(builder, count_up_to(builder, pick(builder, declared_shape(import), AXES((int8_t)axis))), result.dtype);
  return expand(builder, along_axis(builder, positions, axis, result.rank), declared_shape(import));
}

static Value *read_slice(Import *import) {
  Value *x = operand(import, 0);
  Values inputs = VALUES(x, vector_option(import, "start_indices"), vector_option(import, "limit_indices"),
                         sized_option(import, "strides", rank_of(x), 1));
  return build(import->builder, OP_SLICE, ATTRIBUTES(.axes = axes_range(0, rank_of(x))), inputs);
}

// One scalar for each axis.
static Value *starts_from(Import *import, int first) {
  require(operand_count(import) > first, "it has no starts");
  Values starts = values_from(all_operands(import), first);
  for (int i = 0; i < starts.count; i++) starts.at[i] = as_integer_vector(import->builder, starts.at[i]);
  return concat(import->builder, starts, 0);
}

static Value *read_dynamic_slice(Import *import) {
  Value *x = operand(import, 0);
  return dynamic_slice(import->builder, x, starts_from(import, 1), sized_option(import, "slice_sizes", rank_of(x), 1));
}

static Value *read_dynamic_update_slice(Import *import) {
  return dynamic_update_slice(import->builder, operand(import, 0), operand(import, 1), starts_from(import, 2));
}

static Value *read_pad(Import *import) {
  Builder *builder = import->builder;
  Value *x = operand(import, 0);
  int rank = rank_of(x);
  Value *strides = with_number(builder, OP_ADD, sized_option(import, "interior_padding", rank, 0), 1);
  Values margins =
      VALUES(sized_option(import, "edge_padding_low", rank, 0), sized_option(import, "edge_padding_high", rank, 0));
  return spread_and_pad(builder, x, strides, stack(builder, margins, 1), as_scalar(builder, operand(import, 1)));
}

// ---- Products

typedef struct {
  Value *matrices;    // [batch, free, contracted]
  Value *batch_sizes; // of the axes that were merged into the first
  Value *free_sizes;  // and into the second
} Factor;

static Factor read_factor(Import *import, int index, const char *batch_option, const char *contracted_option) {
  Builder *builder = import->builder;
  Value *x = as_reals(builder, operand(import, index));
  int rank = rank_of(x);
  Axes batch = axes_option(import, batch_option, rank);
  Axes contracted = axes_option(import, contracted_option, rank);
  Axes others = axes_complement(axes_joined(batch, contracted), rank);
  Value *moved = transpose(builder, x, axes_joined(axes_joined(batch, others), contracted));
  int last = rank - contracted.count;
  Values sizes =
      VALUES(product_of_sizes(builder, moved, 0, batch.count), product_of_sizes(builder, moved, batch.count, last),
             product_of_sizes(builder, moved, last, rank));
  Value *matrices = reshape_by_sizes(builder, moved, values_from(sizes, !batch.count));
  Type result = declared_result(import);
  return (Factor){result.quantization ? matrices : cast(builder, matrices, result.dtype), sizes_of(builder, x, batch),
                  sizes_of(builder, x, others)};
}

static Value *read_dot_general(Import *import) {
  Builder *builder = import->builder;
  Factor left = read_factor(import, 0, "lhs_batching_dimensions", "lhs_contracting_dimensions");
  Factor right = read_factor(import, 1, "rhs_batching_dimensions", "rhs_contracting_dimensions");
  Value *product = build(builder, OP_MATMUL, ATTRIBUTES(.transpose_b = true), VALUES(left.matrices, right.matrices));
  Value *shape = concat(builder, VALUES(left.batch_sizes, left.free_sizes, right.free_sizes), 0);
  return stored_as_declared(import, reshape(builder, product, shape));
}

// The permutation from the options' layout to the one with the channels last.
static Axes convolution_layout(Import *import, const char *first, const char *spatial, const char *last, int rank) {
  Axes order = axes_joined(AXES((int8_t)checked_axis(option(import, first), rank)), axes_option(import, spatial, rank));
  axes_append(&order, option(import, last));
  require(order.count == rank, "its layout does not list every axis");
  return axes_checked(order, rank);
}

static Value *convolution_filter(Import *import, int rank) {
  Builder *builder = import->builder;
  Axes order = convolution_layout(import, "kernel_output_feature_dimension", "kernel_spatial_dimensions",
                                  "kernel_input_feature_dimension", rank);
  Value *filter = transpose(builder, float_operand(import, 1), order);
  const int64_t *is_reversed = constant_integers(import->arena, sized_option(import, "window_reversal", rank - 2, 0));
  for (int i = 0; i < rank - 2; i++) {
    if (is_reversed[i]) filter = reversed(builder, filter, AXES((int8_t)(i + 1)));
  }
  return filter;
}

// Groups of the batch become groups of the channels.
static Value *batch_groups_as_channels(Builder *builder, Value *x, int64_t groups) {
  enum { MAX_GROUPS = 1 << 16 };
  require(groups <= MAX_GROUPS, "it has more than %d groups of the batch", MAX_GROUPS);
  return groups > 1 ? concat(builder, split_evenly(builder, x, 0, (int)groups), -1) : x;
}

static Value *read_convolution(Import *import) {
  Builder *builder = import->builder;
  Value *x = float_operand(import, 0);
  int rank = rank_of(x);
  require_supported(rank > 2 && rank <= MAX_SPATIAL_RANK + 2, "it has %d spatial axes; 1 to 3 are supported", rank - 2);
  x = transpose(
      builder, x,
      convolution_layout(import, "input_batch_dimension", "input_spatial_dimensions", "input_feature_dimension", rank));
  Value *one = INTEGERS_OF(builder, 1);
  Value *none = INTEGERS_OF(builder, 0, 0);
  Value *spacing = concat(builder, VALUES(one, sized_option(import, "lhs_dilation", rank - 2, 1), one), 0);
  Value *margins = concat(builder, VALUES(none, sized_option(import, "padding", 2 * (rank - 2), 0), none), 0);
  x = spread_and_pad(builder, x, spacing, reshape(builder, margins, INTEGERS_OF(builder, rank, 2)),
                     scalar_like(builder, x, 0));

  int64_t batch_groups = max64(option(import, "batch_group_count"), 1);
  Attributes attributes = {.channels_last = true,
                           .groups = checked_int32(max64(option(import, "feature_group_count"), batch_groups))};
  for (int i = 0; i < rank - 2; i++) {
    attributes.strides[i] =
        (int32_t)constant_integers(import->arena, sized_option(import, "window_strides", rank - 2, 1))[i];
    attributes.dilations[i] =
        (int32_t)constant_integers(import->arena, sized_option(import, "rhs_dilation", rank - 2, 1))[i];
  }
  Value *result = build(builder, OP_CONV, &attributes,
                        VALUES(batch_groups_as_channels(builder, x, batch_groups), convolution_filter(import, rank)));
  Axes order = convolution_layout(import, "output_batch_dimension", "output_spatial_dimensions",
                                  "output_feature_dimension", rank);
  return stored_as_declared(import, transpose(builder, result, permutation_inverse(order)));
}

#define POINTWISE_ROW(name, operator, ...)                                                                             \
  { BUILTIN(STABLEHLO_##name), read_pointwise, operator, __VA_ARGS__ }
#define ROW(name, function)                                                                                            \
  { BUILTIN(STABLEHLO_##name), function, .options = TFL_STABLEHLO_##name##_OPTIONS, .is_never_composite = true }
#define WHOLE .is_composite = true
#define LOWERED .is_never_composite = true

const BuiltinReader tflite_stablehlo_readers[] = {
    POINTWISE_ROW(ADD, OP_ADD, WHOLE),
    POINTWISE_ROW(MULTIPLY, OP_MUL, WHOLE),
    POINTWISE_ROW(MAXIMUM, OP_MAX, WHOLE),
    POINTWISE_ROW(MINIMUM, OP_MIN, WHOLE),
    POINTWISE_ROW(AND, OP_AND, WHOLE),
    POINTWISE_ROW(OR, OP_OR, LOWERED),
    POINTWISE_ROW(SUBTRACT, OP_SUB, LOWERED),
    POINTWISE_ROW(DIVIDE, OP_DIV, LOWERED),
    POINTWISE_ROW(REMAINDER, OP_TRUNC_MOD, LOWERED),
    POINTWISE_ROW(POWER, OP_POW, LOWERED),
    POINTWISE_ROW(ABS, OP_ABS, LOWERED),
    POINTWISE_ROW(NEGATE, OP_NEG, LOWERED),
    POINTWISE_ROW(FLOOR, OP_FLOOR, LOWERED),
    POINTWISE_ROW(RSQRT, OP_RSQRT, LOWERED),
    POINTWISE_ROW(EXPONENTIAL, OP_EXP, LOWERED),
    POINTWISE_ROW(LOG, OP_LOG, LOWERED),
    POINTWISE_ROW(COSINE, OP_COS, LOWERED),
    POINTWISE_ROW(TANH, OP_TANH, LOWERED),
    POINTWISE_ROW(LOGISTIC, OP_SIGMOID, LOWERED),
    POINTWISE_ROW(SELECT, OP_WHERE, LOWERED),
    {BUILTIN(STABLEHLO_CLAMP), read_clamp, LOWERED},
    {BUILTIN(STABLEHLO_CBRT), read_cbrt, LOWERED},

    {BUILTIN(STABLEHLO_SHIFT_LEFT), read_shift_left, WHOLE},
    {BUILTIN(STABLEHLO_RESHAPE), read_reshape, LOWERED},
    {BUILTIN(STABLEHLO_DYNAMIC_UPDATE_SLICE), read_dynamic_update_slice, LOWERED},
    {BUILTIN(STABLEHLO_PAD), read_pad, .options = TFL_STABLEHLO_PAD_OPTIONS, WHOLE},
    ROW(COMPARE, read_compare),
    ROW(TRANSPOSE, read_transpose),
    ROW(CONCATENATE, read_concatenate),
    ROW(BROADCAST_IN_DIM, read_broadcast_in_dim),
    ROW(IOTA, read_iota),
    ROW(SLICE, read_slice),
    ROW(DYNAMIC_SLICE, read_dynamic_slice),
    ROW(DOT_GENERAL, read_dot_general),
    ROW(CONVOLUTION, read_convolution),
    {0},
};
