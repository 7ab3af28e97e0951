// Shapes, movement, indexing and reductions.
#include <float.h>

#include "base/numbers.h"
#include "formats/tflite/reader.h"
#include "ops/indexing.h"
#include "ops/random.h"

// TFLite allows an axis to be listed twice.
static Axes axes_operand(Import *import, int index, int rank) {
  const Value *vector = operand(import, index);
  const int64_t *numbers = constant_integers(import->arena, vector);
  require(numbers, "axes that are computed at run time are not supported");
  Axes axes = {0};
  for (int64_t i = 0; i < type_count(&vector->type); i++) {
    if (!axes_contain(axes, checked_axis(numbers[i], rank))) axes_append(&axes, checked_axis(numbers[i], rank));
  }
  return axes;
}

static int axis_operand(Import *import, int index, int rank) {
  Axes axes = axes_operand(import, index, rank);
  require(axes.count == 1, "it needs one axis");
  return axes.at[0];
}

static Value *flat_integers(Import *import, int index) {
  return cast(import->builder, reshape(import->builder, operand(import, index), INTEGERS_OF(import->builder, -1)),
              DTYPE_INT64);
}

// ---- Pointwise

static Value *read_cast(Import *import) {
  return cast(import->builder, retype(import->builder, operand(import, 0), NULL), declared_result(import).dtype);
}

static Value *read_bit_cast(Import *import) {
  return build(import->builder, OP_BIT_CAST, ATTRIBUTES(.dtype = declared_result(import).dtype), all_operands(import));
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

// A vector of conditions picks along the first axis.
static Value *read_select(Import *import) {
  Value *condition = operand(import, 0);
  if (rank_of(condition) == 1) condition = along_axis(import->builder, condition, 0, rank_of(operand(import, 1)));
  return where(import->builder, condition, operand(import, 1), operand(import, 2));
}

static Value *read_right_shift(Import *import) {
  Builder *builder = import->builder;
  Value *distance = with_number(builder, OP_MAX, operand(import, 1), 0);
  distance = with_number(builder, OP_MIN, distance, dtype_bits(distance->type.dtype) - 1);
  return binary(builder, OP_SHIFT_RIGHT, operand(import, 0), distance);
}

static Value *read_random(Import *import) {
  Attributes attributes = {.is_normal = import->row->builtin == BUILTIN(RANDOM_STANDARD_NORMAL),
                           .is_seeded = option(import, "seed") || option(import, "seed2")};
  uint64_t seed = (uint64_t)option(import, "seed") + (uint64_t)option(import, "seed2") * UINT16_MAX;
  return random_draws(import->builder, operand(import, 0), attributes, (int64_t)seed, import->builder->origin->name);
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
  return count ? squeeze(import->builder, x, axes) : squeeze_all(import->builder, x);
}

static Value *read_expand_dims(Import *import) {
  Value *x = operand(import, 0);
  return unsqueeze(import->builder, x, AXES((int8_t)axis_operand(import, 1, rank_of(x) + 1)));
}

static Value *read_fill(Import *import) { return expand(import->builder, operand(import, 1), operand(import, 0)); }
static Value *read_broadcast_to(Import *import) {
  return expand(import->builder, operand(import, 0), operand(import, 1));
}

static Value *read_zeros_like(Import *import) {
  return expand(import->builder, scalar_like(import->builder, operand(import, 0), 0),
                shape_of(import->builder, operand(import, 0)));
}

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

// A size of -1 takes what is left.
static Value *read_split_v(Import *import) {
  Builder *builder = import->builder;
  Value *x = operand(import, 0);
  int axis = axis_operand(import, 2, rank_of(x));
  Value *sizes = flat_integers(import, 1);
  Value *is_open = with_number(builder, OP_LESS, sizes, 0);
  if (!constant_is_all(import->arena, is_open, 0)) {
    Value *rest =
        binary(builder, OP_SUB, size_of(builder, x, axis), reduce(builder, OP_REDUCE_SUM, sizes, AXES(0), true));
    sizes = where(builder, is_open, with_number(builder, OP_SUB, rest, 1), sizes);
  }
  return build_node(builder, &(Node){OP_SPLIT, .attributes = {.axis = axis}, .inputs = VALUES(x, sizes),
                                     .outputs.count = output_count(import)});
}

// A size of -1 reaches the end.
static Value *read_slice(Import *import) {
  Builder *builder = import->builder;
  Value *x = operand(import, 0);
  Value *starts = flat_integers(import, 1);
  Value *sizes = flat_integers(import, 2);
  Value *ends = where(builder, with_number(builder, OP_LESS, sizes, 0), INTEGERS_OF(builder, INT32_MAX),
                      binary(builder, OP_ADD, starts, sizes));
  Value *steps = expand(builder, INTEGERS_OF(builder, 1), INTEGERS_OF(builder, rank_of(x)));
  return build(builder, OP_SLICE, ATTRIBUTES(.axes = axes_range(0, rank_of(x))), VALUES(x, starts, ends, steps));
}

typedef struct {
  Axes axes;
  Value *bounds[3][MAX_RANK]; // start, end, step
} Slicing;

static bool is_masked(const Import *import, const char *mask, int entry) {
  return (uint64_t)option(import, mask) >> entry & 1;
}

static void add_strided_entry(Import *import, Slicing *slicing, int entry, int axis) {
  Builder *builder = import->builder;
  Axes position = AXES((int8_t)entry);
  Value *start = pick(builder, flat_integers(import, 1), position);
  Value *end = pick(builder, flat_integers(import, 2), position);
  Value *step = pick(builder, flat_integers(import, 3), position);
  Value *highest = INTEGERS_OF(builder, INT32_MAX);
  Value *is_forward = with_number(builder, OP_GREATER, step, 0);
  if (option(import, "offset")) end = binary(builder, OP_ADD, start, end);
  if (is_masked(import, "begin_mask", entry))
    start = where(builder, is_forward, INTEGERS_OF(builder, 0), INTEGERS_OF(builder, -1));
  if (is_masked(import, "end_mask", entry)) end = where(builder, is_forward, highest, INTEGERS_OF(builder, -INT32_MAX));
  if (is_masked(import, "shrink_axis_mask", entry)) {
    end = where(builder, with_number(builder, OP_EQUAL, start, -1), highest, with_number(builder, OP_ADD, start, 1));
    step = INTEGERS_OF(builder, 1);
  }
  if (constant_is_near(start, 0) && end->is_constant && end->fingerprint == highest->fingerprint &&
      constant_is_near(step, 1))
    return;
  axes_append(&slicing->axes, axis);
  Value *bounds[] = {start, end, step};
  for (int i = 0; i < COUNT_OF(bounds); i++) slicing->bounds[i][slicing->axes.count - 1] = bounds[i];
}

static Value *read_strided_slice(Import *import) {
  Builder *builder = import->builder;
  Value *x = operand(import, 0);
  int entries = checked_rank(vector_length(import->arena, operand(import, 1), "the list of starts"));
  Slicing slicing = {0};
  Axes dropped = {0};
  Axes added = {0};
  for (int entry = 0, axis = 0; entry < entries; entry++) {
    if (is_masked(import, "ellipsis_mask", entry)) {
      axis = rank_of(x);
      for (int later = entry + 1; later < entries; later++) axis -= !is_masked(import, "new_axis_mask", later);
    } else if (is_masked(import, "new_axis_mask", entry)) {
      axes_append(&added, axis - dropped.count + added.count);
    } else {
      if (is_masked(import, "shrink_axis_mask", entry)) axes_append(&dropped, axis);
      add_strided_entry(import, &slicing, entry, axis++);
    }
  }
  Value *inputs[] = {x, NULL, NULL, NULL};
  for (int i = 0; slicing.axes.count && i < 3; i++)
    inputs[i + 1] = concat(builder, (Values){slicing.bounds[i], slicing.axes.count}, 0);
  if (slicing.axes.count)
    x = build(builder, OP_SLICE, ATTRIBUTES(.axes = slicing.axes), (Values){inputs, COUNT_OF(inputs)});
  return unsqueeze(builder, squeeze(builder, x, dropped), added);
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

// ---- Indexing

static Value *read_gather(Import *import) {
  int64_t batch_dims = option(import, "batch_dims");
  Attributes attributes = {.axis = (int32_t)option(import, "axis"),
                           .batch_dims =
                               (int32_t)(batch_dims < 0 ? batch_dims + rank_of(operand(import, 1)) : batch_dims)};
  return build(import->builder, OP_GATHER, &attributes, all_operands(import));
}

static Value *read_where(Import *import) {
  return build(import->builder, OP_NON_ZERO, ATTRIBUTES(.dtype = DTYPE_INT64),
               VALUES(cast(import->builder, operand(import, 0), DTYPE_BOOL)));
}

// Only an update of whole rows along the first axis. Its start is clamped so that it fits.
static Value *read_dynamic_update_slice(Import *import) {
  Builder *builder = import->builder;
  Value *data = operand(import, 0);
  Value *update = operand(import, 1);
  require(rank_of(data) > 0 && rank_of(update) == rank_of(data), "the update has another rank than the data");
  Value *room = binary(builder, OP_SUB, size_of(builder, data, 0), size_of(builder, update, 0));
  Value *start =
      binary(builder, OP_MIN, with_number(builder, OP_MAX, pick(builder, flat_integers(import, 2), AXES(0)), 0), room);
  Value *rows = unsqueeze(builder, binary(builder, OP_ADD, positions_along(builder, update, 0), start), AXES(1));
  return build(builder, OP_SCATTER_ND, NULL, VALUES(data, rows, update));
}

// Rows with a negative index go to a spare segment, which is then cut off.
static Value *read_segments(Import *import) {
  static const double starts[COMBINER_COUNT] = {0, 1, FLT_MAX, -FLT_MAX};
  Builder *builder = import->builder;
  Combiner combiner = COMBINE_ADD;
  while (segment_builtins[combiner] != import->row->builtin) combiner++;
  Value *data = operand(import, 0);
  Value *indices = operand(import, 1);
  Value *count = with_number(builder, OP_ADD, flat_integers(import, 2), 1);
  Value *shape =
      concat(builder, VALUES(count, sizes_of(builder, data, axes_range(rank_of(indices), rank_of(data)))), 0);
  Value *start = expand(builder, scalar_like(builder, data, starts[combiner]), shape);
  indices = unsqueeze(builder, with_number(builder, OP_MAX, indices, -1), AXES(-1));
  return slice(builder, scatter_reduce(builder, combiner, start, indices, data), 0, 0, -1);
}

// ---- Along axes

static Value *read_reduce(Import *import) {
  Value *x = operand(import, 0);
  return build_result(
      import, import->row->op,
      (Attributes){.axes = axes_operand(import, 1, rank_of(x)), .keep_dims = option(import, "keep_dims")}, VALUES(x));
}

static Value *read_arg(Import *import) {
  Value *x = operand(import, 0);
  return build(import->builder, import->row->op,
               ATTRIBUTES(.dtype = declared_result(import).dtype, .axis = axis_operand(import, 1, rank_of(x))),
               VALUES(x));
}

static Value *read_cumsum(Import *import) {
  Value *x = operand(import, 0);
  Attributes attributes = {.axis = axis_operand(import, 1, rank_of(x)),
                           .exclusive = option(import, "exclusive"),
                           .reverse = option(import, "reverse")};
  return build(import->builder, OP_CUMSUM, &attributes, VALUES(x));
}

static Value *read_top_k(Import *import) {
  return build(import->builder, OP_TOP_K, ATTRIBUTES(.axis = -1), all_operands(import));
}

const BuiltinReader tflite_tensor_readers[] = {
    {BUILTIN(CAST), read_cast},
    {BUILTIN(BITCAST), read_bit_cast},
    {BUILTIN(SQUARE), read_square},
    {BUILTIN(ADD_N), read_add_n},
    {BUILTIN(SELECT), read_select},
    {BUILTIN(RIGHT_SHIFT), read_right_shift},
    {BUILTIN(RANDOM_UNIFORM), read_random, .options = TFL_RANDOM_OPTIONS},
    {BUILTIN(RANDOM_STANDARD_NORMAL), read_random, .options = TFL_RANDOM_OPTIONS},
    {BUILTIN(SHAPE), read_shape},
    {BUILTIN(RANK), read_rank},
    {BUILTIN(RESHAPE), read_reshape, .options = TFL_RESHAPE_OPTIONS},
    {BUILTIN(SQUEEZE), read_squeeze, .options = TFL_SQUEEZE_OPTIONS},
    {BUILTIN(EXPAND_DIMS), read_expand_dims},
    {BUILTIN(FILL), read_fill},
    {BUILTIN(BROADCAST_TO), read_broadcast_to},
    {BUILTIN(ZEROS_LIKE), read_zeros_like},
    {BUILTIN(TRANSPOSE), read_transpose},
    {BUILTIN(REVERSE_V2), read_reverse},
    {BUILTIN(CONCATENATION), read_concatenation, .options = TFL_CONCATENATION_OPTIONS},
    {BUILTIN(PACK), read_pack, .options = TFL_PACK_OPTIONS},
    {BUILTIN(UNPACK), read_unpack, .options = TFL_UNPACK_OPTIONS},
    {BUILTIN(SPLIT), read_split},
    {BUILTIN(SPLIT_V), read_split_v},
    {BUILTIN(SLICE), read_slice},
    {BUILTIN(STRIDED_SLICE), read_strided_slice, .options = TFL_STRIDED_SLICE_OPTIONS},
    {BUILTIN(PAD), read_pad},
    {BUILTIN(PADV2), read_pad},
    {BUILTIN(MIRROR_PAD), read_mirror_pad, .options = TFL_MIRROR_PAD_OPTIONS},
    {BUILTIN(DEPTH_TO_SPACE), read_blocks, OP_DEPTH_TO_SPACE, TFL_DEPTH_TO_SPACE_OPTIONS},
    {BUILTIN(SPACE_TO_DEPTH), read_blocks, OP_SPACE_TO_DEPTH, TFL_SPACE_TO_DEPTH_OPTIONS},
    {BUILTIN(GATHER), read_gather, .options = TFL_GATHER_OPTIONS},
    {BUILTIN(WHERE), read_where},
    {BUILTIN(DYNAMIC_UPDATE_SLICE), read_dynamic_update_slice},
    {BUILTIN(UNSORTED_SEGMENT_SUM), read_segments},
    {BUILTIN(UNSORTED_SEGMENT_PROD), read_segments},
    {BUILTIN(UNSORTED_SEGMENT_MIN), read_segments},
    {BUILTIN(UNSORTED_SEGMENT_MAX), read_segments},
    {BUILTIN(SUM), read_reduce, OP_REDUCE_SUM, TFL_REDUCER_OPTIONS},
    {BUILTIN(MEAN), read_reduce, OP_REDUCE_MEAN, TFL_REDUCER_OPTIONS},
    {BUILTIN(REDUCE_PROD), read_reduce, OP_REDUCE_PROD, TFL_REDUCER_OPTIONS},
    {BUILTIN(REDUCE_MIN), read_reduce, OP_REDUCE_MIN, TFL_REDUCER_OPTIONS},
    {BUILTIN(REDUCE_MAX), read_reduce, OP_REDUCE_MAX, TFL_REDUCER_OPTIONS},
    {BUILTIN(REDUCE_ALL), read_reduce, OP_REDUCE_MIN, TFL_REDUCER_OPTIONS},
    {BUILTIN(REDUCE_ANY), read_reduce, OP_REDUCE_MAX, TFL_REDUCER_OPTIONS},
    {BUILTIN(ARG_MIN), read_arg, OP_ARG_MIN},
    {BUILTIN(ARG_MAX), read_arg, OP_ARG_MAX},
    {BUILTIN(CUMSUM), read_cumsum, .options = TFL_CUMSUM_OPTIONS},
    {BUILTIN(TOPK_V2), read_top_k},
    {0},
};
