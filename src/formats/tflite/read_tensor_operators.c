// Shapes, movement and reductions.
#include "formats/tflite/reader.h"
#include "ops/computed_axes.h"
#include "recipes/batches.h"
#include "recipes/fourier.h"
#include "recipes/slices.h"

// TFLite allows an axis to be listed twice.
static Axes axes_operand(Import *import, int index, int rank) {
  const Value *vector = operand(import, index);
  const int64_t *numbers = constant_integers(import->arena, vector);
  require_supported(numbers, "axes that are computed at run time are not supported");
  Axes axes = {0};
  for (int64_t i = 0; i < type_count(&vector->type); i++) axes_append(&axes, numbers[i]);
  return axes_distinct(axes, rank);
}

static int axis_operand(Import *import, int index, int rank) {
  Axes axes = axes_operand(import, index, rank);
  require(axes.count == 1, "it needs one axis");
  return axes.at[0];
}

// ---- Pointwise

// A complex number becomes its real part.
static Value *read_cast(Import *import) {
  Builder *builder = import->builder;
  Value *x = retype(builder, operand(import, 0), NULL);
  DType dtype = declared_result(import).dtype;
  if (x->type.dtype == dtype) return x;
  import->source->is_spelled_out = x->type.dtype == DTYPE_COMPLEX64 || dtype == DTYPE_COMPLEX64;
  if (x->type.dtype == DTYPE_COMPLEX64) x = take(builder, complex_parts(builder, x), -1, 0);
  if (dtype != DTYPE_COMPLEX64) return cast(builder, x, dtype);
  return complex_of_parts(builder, complex_parts(builder, cast(builder, x, DTYPE_FLOAT32)));
}

static Value *read_bit_cast(Import *import) {
  Value *x = retype(import->builder, operand(import, 0), NULL);
  DType dtype = declared_result(import).dtype;
  Op op = dtype_size(dtype) == dtype_size(x->type.dtype) ? OP_BIT_CAST : OP_REINTERPRET;
  return build(import->builder, op, ATTRIBUTES(.dtype = dtype), VALUES(x));
}

static Value *read_square(Import *import) {
  return build_result(import, OP_MUL, (Attributes){0}, VALUES(operand(import, 0), operand(import, 0)));
}

static Value *read_add_n(Import *import) {
  Value *sum = operand(import, 0);
  for (int i = 1; operand_tensor(import, i) != ABSENT_TENSOR; i++)
    sum = binary(import->builder, OP_ADD, sum, operand(import, i));
  return sum;
}

// A vector of conditions picks along the first axis, if there is one.
static Value *read_select(Import *import) {
  Value *condition = operand(import, 0);
  int rank = rank_of(operand(import, 1));
  if (rank_of(condition) == 1)
    condition = rank ? along_axis(import->builder, condition, 0, rank) : as_scalar(import->builder, condition);
  return where(import->builder, condition, operand(import, 1), operand(import, 2));
}

static Value *read_right_shift(Import *import) {
  Builder *builder = import->builder;
  Value *distance = with_number(builder, OP_MAX, operand(import, 1), 0);
  distance = with_number(builder, OP_MIN, distance, dtype_bits(distance->type.dtype) - 1);
  return binary(builder, OP_SHIFT_RIGHT, operand(import, 0), distance);
}

// ---- Shapes

static Value *read_shape(Import *import) {
  return build(import->builder, OP_SHAPE, ATTRIBUTES(.dtype = declared_result(import).dtype),
               VALUES(operand(import, 0)));
}

static Value *read_rank(Import *import) { return scalar(import->builder, DTYPE_INT32, rank_of(operand(import, 0))); }

static Value *read_reshape(Import *import) {
  Value *shape = optional_operand(import, 1);
  if (!shape || shape->type.rank != 1 || shape->type.dtype != DTYPE_INT32) {
    int64_t sizes[MAX_RANK];
    int rank = checked_rank(field_count(import->options, TFL_RESHAPE_OPTIONS__NEW_SHAPE));
    for (int i = 0; i < rank; i++) sizes[i] = get_int_at(import->options, TFL_RESHAPE_OPTIONS__NEW_SHAPE, i);
    shape = integer_vector(import->builder, rank == 1 && sizes[0] == 0 ? 0 : rank, sizes); // [0] once meant a scalar
  }
  return reshape(import->builder, operand(import, 0), shape);
}

static Value *read_squeeze(Import *import) {
  Value *x = operand(import, 0);
  Axes axes = {0};
  int count = field_count(import->options, TFL_SQUEEZE_OPTIONS__SQUEEZE_DIMS);
  for (int i = 0; i < count; i++) axes_append(&axes, get_int_at(import->options, TFL_SQUEEZE_OPTIONS__SQUEEZE_DIMS, i));
  return count ? squeeze(import->builder, x, axes_distinct(axes, rank_of(x))) : squeeze_all(import->builder, x);
}

static Value *read_expand_dims(Import *import) {
  Value *x = operand(import, 0);
  import->source->is_spelled_out = !operand(import, 1)->is_constant;
  if (import->source->is_spelled_out)
    return unsqueeze_computed(import->builder, x, as_integer_vector(import->builder, operand(import, 1)));
  return unsqueeze(import->builder, x, AXES((int8_t)axis_operand(import, 1, rank_of(x) + 1)));
}

static Value *read_fill(Import *import) { return expand(import->builder, operand(import, 1), operand(import, 0)); }
static Value *read_broadcast_to(Import *import) {
  return expand(import->builder, operand(import, 0), operand(import, 1));
}

static Value *read_broadcast_args(Import *import) {
  Builder *builder = import->builder;
  Values shapes = VALUES(operand(import, 0), operand(import, 1));
  for (int i = 0; i < shapes.count; i++) require_rank(import->arena, &shapes.at[i]->type, 1, "a shape");
  Value *rank = binary(builder, OP_MAX, size_of(builder, shapes.at[0], 0), size_of(builder, shapes.at[1], 0));
  for (int i = 0; i < shapes.count; i++) {
    Value *missing = binary(builder, OP_SUB, rank, size_of(builder, shapes.at[i], 0));
    shapes.at[i] = pad(builder, shapes.at[i], missing, INTEGERS_OF(builder, 0), scalar_like(builder, shapes.at[i], 1));
  }
  return where(builder, with_number(builder, OP_EQUAL, shapes.at[0], 1), shapes.at[1], shapes.at[0]);
}

static Value *read_zeros_like(Import *import) { return zeros_like(import->builder, operand(import, 0)); }

// ---- Movement

static Value *read_transpose(Import *import) {
  return transpose(import->builder, operand(import, 0), axes_operand(import, 1, rank_of(operand(import, 0))));
}

static Value *read_reverse(Import *import) {
  return reversed(import->builder, operand(import, 0), axes_operand(import, 1, rank_of(operand(import, 0))));
}

static Value *read_concatenation(Import *import) {
  return build_result(import, OP_CONCAT, (Attributes){.axis = (int32_t)option(import, "axis")}, all_operands(import));
}

static Value *read_pack(Import *import) {
  return stack(import->builder, all_operands(import),
               checked_axis(option(import, "axis"), rank_of(operand(import, 0)) + 1));
}

static Value *read_unpack(Import *import) {
  int axis = checked_axis(option(import, "axis"), rank_of(operand(import, 0)));
  Values parts =
      values_copy(import->arena, split_evenly(import->builder, operand(import, 0), axis, output_count(import)));
  for (int i = 0; i < parts.count; i++) parts.at[i] = squeeze(import->builder, parts.at[i], AXES((int8_t)axis));
  return build_tuple(import->builder, parts);
}

static Value *read_split(Import *import) {
  Value *x = operand(import, 1);
  return build_tuple(import->builder,
                     split_evenly(import->builder, x, axis_operand(import, 0, rank_of(x)), output_count(import)));
}

static Value *read_split_v(Import *import) {
  Value *x = operand(import, 0);
  return split_by_sizes(import->builder, x, axis_operand(import, 2, rank_of(x)), operand(import, 1),
                        output_count(import));
}

static Value *read_slice(Import *import) {
  return slice_by_sizes(import->builder, operand(import, 0), operand(import, 1), operand(import, 2));
}

static Value *read_strided_slice(Import *import) {
  SliceMasks masks = {(uint64_t)option(import, "begin_mask"),       (uint64_t)option(import, "end_mask"),
                      (uint64_t)option(import, "ellipsis_mask"),    (uint64_t)option(import, "new_axis_mask"),
                      (uint64_t)option(import, "shrink_axis_mask"), option(import, "offset")};
  return strided_slice(import->builder, operand(import, 0), operand(import, 1), operand(import, 2), operand(import, 3),
                       masks);
}

static Value *read_reverse_sequence(Import *import) {
  return reverse_sequence(import->builder, operand(import, 0), operand(import, 1), (int)option(import, "seq_dim"),
                          (int)option(import, "batch_dim"));
}

static Value *read_dilate(Import *import) {
  Value *x = operand(import, 0);
  Value *filler = retype(import->builder, as_scalar(import->builder, operand(import, 2)), x->type.quantization);
  return spread_out(import->builder, x, operand(import, 1), filler);
}

static Value *read_batches(Import *import) {
  bool is_to_batch = import->row->builtin == BUILTIN(SPACE_TO_BATCH_ND);
  return (is_to_batch ? space_to_batch : batch_to_space)(import->builder, operand(import, 0), operand(import, 1),
                                                         operand(import, 2));
}

static Value *read_pad(Import *import) {
  Builder *builder = import->builder;
  Value *x = operand(import, 0);
  Value *value = optional_operand(import, 2);
  if (value) value = retype(builder, as_scalar(builder, value), x->type.quantization);
  if (!value && x->type.quantization) value = scalar_like(builder, x, 0);
  return build(builder, OP_PAD, NULL, VALUES(x, operand(import, 1), value));
}

static Value *read_mirror_pad(Import *import) {
  Fill fill = option(import, "mode") == TFL_MIRROR_PAD_MODE__REFLECT ? FILL_REFLECT : FILL_SYMMETRIC;
  return build(import->builder, OP_PAD, ATTRIBUTES(.fill = fill), VALUES(operand(import, 0), operand(import, 1)));
}

static Value *read_blocks(Import *import) {
  Attributes attributes = {.size = (int32_t)option(import, "block_size"), .channels_last = true};
  return build(import->builder, import->row->op, &attributes, all_operands(import));
}

// ---- Along axes

static Value *read_reduce(Import *import) {
  Builder *builder = import->builder;
  Value *x = operand(import, 0);
  if (operand(import, 1)->is_constant) {
    Axes axes = rank_of(x) ? axes_operand(import, 1, rank_of(x)) : (Axes){0};
    if (!axes.count) return stored_as_declared(import, as_reals(builder, x));
    return build_result(import, import->row->op, (Attributes){.axes = axes, .keep_dims = option(import, "keep_dims")},
                        VALUES(x));
  }
  import->source->is_spelled_out = true;
  Value *axes = as_integer_vector(builder, operand(import, 1));
  Value *result = reduce_computed(builder, import->row->op, as_reals(builder, x), axes, false);
  return stored_as_declared(import, option(import, "keep_dims") ? result : squeeze_computed(builder, result, axes));
}

// An axis that is computed at run time is the middle one of three.
static Value *along_axis_operand(Import *import, Attributes attributes, bool drops_axis) {
  Builder *builder = import->builder;
  Value *x = operand(import, 0);
  if (operand(import, 1)->is_constant) {
    attributes.axis = axis_operand(import, 1, rank_of(x));
    return build(builder, import->row->op, &attributes, VALUES(x));
  }
  import->source->is_spelled_out = true;
  attributes.axis = 1;
  Value *axis = as_integer_vector(builder, operand(import, 1));
  Value *result = build(builder, import->row->op, &attributes, VALUES(view_around(builder, x, axis)));
  if (!drops_axis) return reshape(builder, result, shape_of(builder, x));
  Value *is_dropped =
      spread_over_axes(builder, INTEGERS_OF(builder, 1), axis, scalar(builder, DTYPE_INT64, 0), rank_of(x));
  Value *shape = where(builder, cast(builder, is_dropped, DTYPE_BOOL), INTEGERS_OF(builder, 1), shape_of(builder, x));
  return squeeze_computed(builder, reshape(builder, result, shape), axis);
}

static Value *read_arg(Import *import) {
  return along_axis_operand(import, (Attributes){.dtype = declared_result(import).dtype}, true);
}

static Value *read_cumsum(Import *import) {
  return along_axis_operand(
      import, (Attributes){.exclusive = option(import, "exclusive"), .reverse = option(import, "reverse")}, false);
}

static Value *read_top_k(Import *import) {
  Builder *builder = import->builder;
  Values operands = VALUES(retype(builder, operand(import, 0), NULL), as_scalar(builder, operand(import, 1)));
  Values best = build(builder, OP_TOP_K, ATTRIBUTES(.axis = -1), operands)->members;
  return build_tuple(builder, VALUES(best.at[0], cast(builder, best.at[1], declared_output(import, 1).dtype)));
}

const BuiltinReader tflite_tensor_readers[] = {
    {BUILTIN(CAST), read_cast},
    {BUILTIN(BITCAST), read_bit_cast},
    {BUILTIN(SQUARE), read_square},
    {BUILTIN(ADD_N), read_add_n, .is_composite = true},
    {BUILTIN(SELECT), read_select, .is_composite = true},
    {BUILTIN(RIGHT_SHIFT), read_right_shift, .is_composite = true},
    {BUILTIN(SHAPE), read_shape},
    {BUILTIN(RANK), read_rank},
    {BUILTIN(RESHAPE), read_reshape, .options = TFL_RESHAPE_OPTIONS},
    {BUILTIN(SQUEEZE), read_squeeze, .options = TFL_SQUEEZE_OPTIONS},
    {BUILTIN(EXPAND_DIMS), read_expand_dims},
    {BUILTIN(FILL), read_fill},
    {BUILTIN(BROADCAST_TO), read_broadcast_to},
    {BUILTIN(ZEROS_LIKE), read_zeros_like, .is_composite = true},
    {BUILTIN(TRANSPOSE), read_transpose},
    {BUILTIN(REVERSE_V2), read_reverse, .is_composite = true},
    {BUILTIN(CONCATENATION), read_concatenation, .options = TFL_CONCATENATION_OPTIONS},
    {BUILTIN(PACK), read_pack, .options = TFL_PACK_OPTIONS, .is_composite = true},
    {BUILTIN(UNPACK), read_unpack, .options = TFL_UNPACK_OPTIONS, .is_composite = true},
    {BUILTIN(SPLIT), read_split},
    {BUILTIN(SPLIT_V), read_split_v},
    {BUILTIN(SLICE), read_slice, .is_composite = true},
    {BUILTIN(STRIDED_SLICE), read_strided_slice, .options = TFL_STRIDED_SLICE_OPTIONS, .is_composite = true},
    {BUILTIN(PAD), read_pad},
    {BUILTIN(PADV2), read_pad},
    {BUILTIN(MIRROR_PAD), read_mirror_pad, .options = TFL_MIRROR_PAD_OPTIONS},
    {BUILTIN(DEPTH_TO_SPACE), read_blocks, OP_DEPTH_TO_SPACE, TFL_DEPTH_TO_SPACE_OPTIONS},
    {BUILTIN(SPACE_TO_DEPTH), read_blocks, OP_SPACE_TO_DEPTH, TFL_SPACE_TO_DEPTH_OPTIONS},
    {BUILTIN(SPACE_TO_BATCH_ND), read_batches, .is_composite = true},
    {BUILTIN(BATCH_TO_SPACE_ND), read_batches, .is_composite = true},
    {BUILTIN(REVERSE_SEQUENCE), read_reverse_sequence, .options = TFL_REVERSE_SEQUENCE_OPTIONS, .is_composite = true},
    {BUILTIN(DILATE), read_dilate, .is_composite = true},
    {BUILTIN(BROADCAST_ARGS), read_broadcast_args, .is_composite = true},
    {BUILTIN(SUM), read_reduce, OP_REDUCE_SUM, TFL_REDUCER_OPTIONS},
    {BUILTIN(MEAN), read_reduce, OP_REDUCE_MEAN, TFL_REDUCER_OPTIONS},
    {BUILTIN(REDUCE_PROD), read_reduce, OP_REDUCE_PROD, TFL_REDUCER_OPTIONS},
    {BUILTIN(REDUCE_MIN), read_reduce, OP_REDUCE_MIN, TFL_REDUCER_OPTIONS},
    {BUILTIN(REDUCE_MAX), read_reduce, OP_REDUCE_MAX, TFL_REDUCER_OPTIONS},
    {BUILTIN(REDUCE_ALL), read_reduce, OP_REDUCE_MIN, TFL_REDUCER_OPTIONS},
    {BUILTIN(REDUCE_ANY), read_reduce, OP_REDUCE_MAX, TFL_REDUCER_OPTIONS},
    {BUILTIN(ARG_MIN), read_arg, OP_ARG_MIN},
    {BUILTIN(ARG_MAX), read_arg, OP_ARG_MAX},
    {BUILTIN(CUMSUM), read_cumsum, OP_CUMSUM, TFL_CUMSUM_OPTIONS},
    {BUILTIN(TOPK_V2), read_top_k, .is_composite = true},
    {0},
};
