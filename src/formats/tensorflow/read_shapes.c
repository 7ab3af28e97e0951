// Constants, shapes, and operators that rearrange elements in regular patterns.
#include "base/numbers.h"
#include "formats/tensorflow/reader.h"
#include "ops/computed_axes.h"
#include "ops/indexing.h"
#include "recipes/slices.h"

static Value *read_constant(Import *import) {
  return tf_read_tensor(import->builder, get_message(tf_attribute(import, "value"), TF_ATTR_VALUE__TENSOR));
}

// ---- Shapes

static Value *read_shapes(Import *import) {
  Values shapes = tf_inputs(import, 0, import->inputs.count);
  for (int i = 0; i < shapes.count; i++)
    shapes.at[i] =
        build(import->builder, OP_SHAPE, ATTRIBUTES(.dtype = tf_output_dtype(import, i)), VALUES(shapes.at[i]));
  return build_tuple(import->builder, shapes);
}

static Value *read_size(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  Value *size = x->type.rank == UNRANKED ? reduce(builder, OP_REDUCE_PROD, shape_of(builder, x), AXES(0), true)
                                         : product_of_sizes(builder, x, 0, x->type.rank);
  return cast(builder, as_scalar(builder, size), tf_output_dtype(import, 0));
}

static Value *read_rank(Import *import) {
  Builder *builder = import->builder;
  return cast(builder, as_scalar(builder, shape_of(builder, shape_of(builder, tf_input(import, 0)))), DTYPE_INT32);
}

static Value *read_broadcast_args(Import *import) {
  Builder *builder = import->builder;
  Values shapes = tf_inputs(import, 0, 2);
  int ranks[2];
  for (int i = 0; i < 2; i++) ranks[i] = vector_length(import->arena, shapes.at[i], "a shape");
  require(ranks[0] >= 0 && ranks[1] >= 0, "the length of a shape is not known");
  for (int i = 0; i < 2; i++) {
    Value *ones =
        expand(builder, scalar_like(builder, shapes.at[i], 1), INTEGERS_OF(builder, max64(ranks[!i] - ranks[i], 0)));
    shapes.at[i] = concat(builder, VALUES(ones, shapes.at[i]), 0);
  }
  return where(builder, with_number(builder, OP_EQUAL, shapes.at[0], 1), shapes.at[1], shapes.at[0]);
}

// What it promises is kept, where inference does not know as much.
static Value *read_ensure_shape(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  Type promised = type_from_tf_shape(import->arena, x->type.dtype,
                                     get_message(tf_attribute(import, "shape"), TF_ATTR_VALUE__SHAPE));
  if (promised.rank == UNRANKED) return x;
  x = tf_with_rank(builder, x, promised.rank);
  Values sizes = values_new(import->arena, promised.rank);
  bool says_more = false;
  for (int axis = 0; axis < promised.rank; axis++) {
    Dim size = promised.dims[axis];
    require_size(x->type.dims[axis], size, "an axis");
    says_more |= dim_is_known(size) && !dim_is_known(x->type.dims[axis]);
    sizes.at[axis] = dim_is_known(size) ? INTEGERS_OF(builder, size.constant) : size_of(builder, x, axis);
  }
  return says_more ? reshape_by_sizes(builder, x, sizes) : x;
}

// A scalar stands for a vector of one.
static Value *vector_input(const Import *import, int index) {
  Value *x = tf_input(import, index);
  return x->type.rank == 0 ? unsqueeze(import->builder, x, AXES(0)) : x;
}

static Value *read_reshape(Import *import) {
  return reshape(import->builder, tf_input(import, 0), vector_input(import, 1));
}

static Value *read_squeeze(Import *import) {
  Axes axes = tf_axes(import->arena, tf_ints(import, "squeeze_dims"));
  return axes.count ? squeeze(import->builder, tf_input(import, 0), axes)
                    : squeeze_all(import->builder, tf_input(import, 0));
}

static Value *read_expand_dims(Import *import) {
  if (!tf_input(import, 1)->is_constant)
    return unsqueeze_computed(import->builder, tf_input(import, 0), vector_input(import, 1));
  return unsqueeze(import->builder, tf_input(import, 0), AXES((int8_t)tf_axis_input(import, 1)));
}

// ---- New tensors

static Value *read_fill(Import *import) {
  return expand(import->builder, as_scalar(import->builder, tf_input(import, 1)), vector_input(import, 0));
}

// The form is the number.
static Value *read_filled_like(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  if (x->type.dtype == DTYPE_STRING)
    return expand(builder, tf_string(builder, slice_of_text("")), shape_of(builder, x));
  if (!tf_is_complex(x->type.dtype)) return filled_like(builder, x, import->row->form);
  return expand(builder, tf_complex_cast(builder, scalar(builder, DTYPE_FLOAT32, import->row->form), x->type.dtype),
                shape_of(builder, x));
}

static Value *read_broadcast_to(Import *import) {
  return expand(import->builder, tf_input(import, 0), vector_input(import, 1));
}

static Value *read_range(Import *import) {
  Values bounds = tf_inputs(import, 0, 3);
  for (int i = 0; i < bounds.count; i++) bounds.at[i] = as_scalar(import->builder, bounds.at[i]);
  return build(import->builder, OP_RANGE, NULL, bounds);
}

static Value *read_linspace(Import *import) {
  Builder *builder = import->builder;
  Value *start = tf_input(import, 0);
  Value *intervals = with_number(builder, OP_MAX, with_number(builder, OP_SUB, tf_input(import, 2), 1), 1);
  Value *step = binary(builder, OP_DIV, binary(builder, OP_SUB, tf_input(import, 1), start),
                       cast(builder, intervals, start->type.dtype));
  Value *positions = cast(builder, count_up_to(builder, tf_input(import, 2)), start->type.dtype);
  return binary(builder, OP_ADD, start, binary(builder, OP_MUL, positions, step));
}

// ---- Joining and cutting

static Value *read_transpose(Import *import) {
  return transpose(import->builder, tf_input(import, 0), tf_axes_input(import, 1));
}

enum { AXIS_FIRST = 1 };

static Value *read_concat(Import *import) {
  bool has_axis_first = import->row->form == AXIS_FIRST;
  Values parts = tf_inputs(import, has_axis_first, import->inputs.count - 1);
  int rank = UNRANKED;
  for (int i = 0; i < parts.count; i++) rank = (int)max64(rank, parts.at[i]->type.rank);
  for (int i = 0; i < parts.count && rank > 0; i++) parts.at[i] = tf_with_rank(import->builder, parts.at[i], rank);
  return concat(import->builder, parts, tf_axis_input(import, has_axis_first ? 0 : parts.count));
}

static Value *read_pack(Import *import) {
  return stack(import->builder, tf_inputs(import, 0, import->inputs.count), tf_axis(import, "axis"));
}

static int part_count(Import *import, const char *name) {
  enum { MAX_PART_COUNT = 1 << 16 };
  int64_t count = tf_int(import, name);
  require(count > 0 && count <= MAX_PART_COUNT, "it cannot give %lld parts", (long long)count);
  return (int)count;
}

static Value *read_unpack(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  int axis = tf_axis(import, "axis");
  int count = part_count(import, "num");
  Value *ones = equal_sizes(builder, INTEGERS_OF(builder, 1), count);
  Values parts = editable_members(builder, split_by_sizes(builder, x, axis, ones, count));
  for (int i = 0; i < count; i++) {
    bool is_shape = x->contents && x->type.rank == 1; // whose elements are followed through slices, but not splits
    parts.at[i] = is_shape ? take(builder, x, 0, i) : squeeze(builder, parts.at[i], AXES((int8_t)axis));
  }
  return build_tuple(builder, parts);
}

static Value *read_split(Import *import) {
  Value *x = tf_input(import, 1);
  int axis = checked_axis(tf_axis_input(import, 0), rank_of(x));
  return build_tuple(import->builder, split_evenly(import->builder, x, axis, part_count(import, "num_split")));
}

static Value *read_split_by_sizes(Import *import) {
  return split_by_sizes(import->builder, tf_input(import, 0), tf_axis_input(import, 2), tf_input(import, 1),
                        part_count(import, "num_split"));
}

static Value *read_slice(Import *import) {
  return slice_by_sizes(import->builder, tf_input(import, 0), tf_input(import, 1), tf_input(import, 2));
}

static Value *sliced_with_masks(Import *import, Value *x) {
  SliceMasks masks = {(uint64_t)tf_int(import, "begin_mask"), (uint64_t)tf_int(import, "end_mask"),
                      (uint64_t)tf_int(import, "ellipsis_mask"), (uint64_t)tf_int(import, "new_axis_mask"),
                      (uint64_t)tf_int(import, "shrink_axis_mask")};
  masks.begin &= ~masks.shrink_axis;
  return strided_slice(import->builder, x, tf_input(import, 1), tf_input(import, 2), tf_input(import, 3), masks);
}

static Value *read_strided_slice(Import *import) { return sliced_with_masks(import, tf_input(import, 0)); }

// The same slice of the elements' positions says where the values go.
static Value *read_strided_update(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  Value *flat = flattened(builder, x);
  Value *positions = cast(builder, positions_along(builder, flat, 0), DTYPE_INT32);
  Value *places = sliced_with_masks(import, reshape(builder, positions, shape_of(builder, x)));
  Value *values = expand(builder, tf_input(import, 4), shape_of(builder, places));
  flat = tf_scatter(builder, OP_NONE, flat, reshape(builder, places, INTEGERS_OF(builder, -1, 1)),
                    flattened(builder, values));
  return reshape(builder, flat, shape_of(builder, x));
}

static Value *read_pad(Import *import) {
  Value *filler = import->inputs.count > 2 ? as_scalar(import->builder, tf_input(import, 2)) : NULL;
  Fill fill = FILL_CONSTANT;
  if (tf_attribute(import, "mode"))
    fill = tf_choice(import, "mode", "REFLECT SYMMETRIC") ? FILL_SYMMETRIC : FILL_REFLECT;
  Value *amounts = tf_input(import, 1);
  const int64_t *known = constant_integers(import->arena, amounts);
  for (int64_t i = 0; known && i < type_count(&amounts->type); i++) require(known[i] >= 0, "the padding is negative");
  return build(import->builder, OP_PAD, ATTRIBUTES(.fill = fill), VALUES(tf_input(import, 0), amounts, filler));
}

static Value *read_tile(Import *import) {
  return binary(import->builder, OP_TILE, tf_input(import, 0), tf_input(import, 1));
}

// ---- Reordering

static Value *reversed_along(Builder *builder, Value *x, Axes axes) {
  return axes.count ? reversed(builder, x, axes) : x;
}

static Value *read_reverse(Import *import) {
  return reversed_along(import->builder, tf_input(import, 0), tf_axes_input(import, 1));
}

static Value *read_reverse_by_flags(Import *import) {
  Axes axes = tf_axes(import->arena, true_positions(import->builder, tf_input(import, 1)));
  return reversed_along(import->builder, tf_input(import, 0), axes);
}

static Value *read_reverse_sequence(Import *import) {
  return reverse_sequence(import->builder, tf_input(import, 0), tf_input(import, 1), tf_axis(import, "seq_dim"),
                          tf_axis(import, "batch_dim"));
}

static Value *read_roll(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  Value *shifts = as_integer_vector(builder, tf_input(import, 1));
  Axes axes = tf_axes_input(import, 2);
  require_size(shifts->type.dims[0], dim_of(axes.count), "the list of shifts");
  for (int i = 0; i < axes.count; i++) {
    int axis = checked_axis(axes.at[i], rank_of(x));
    Value *size = size_of(builder, x, axis);
    Value *cut = binary(builder, OP_FLOOR_MOD, unary(builder, OP_NEG, pick(builder, shifts, AXES((int8_t)i))),
                        with_number(builder, OP_MAX, size, 1));

    Value *rolled = concat(builder,
                           VALUES(slice_between(builder, x, axis, cut, size),
                                  slice_between(builder, x, axis, INTEGERS_OF(builder, 0), cut)),
                           axis);
    x = same_shape(&rolled->type, &x->type) ? rolled : reshape(builder, rolled, shape_of(builder, x));
  }
  return x;
}

static Value *read_blocks(Import *import) {
  Attributes attributes = {.size = checked_int32(tf_int(import, "block_size")),
                           .channels_last = tf_choice(import, "data_format", "NCHW NHWC")};
  return build(import->builder, import->row->op, &attributes, VALUES(tf_images_input(import)));
}

const OperatorReader tf_shape_readers[] = {
    {"Const", read_constant},
    {"HostConst", read_constant},
    {"Shape", read_shapes},
    {"ShapeN", read_shapes},
    {"Size", read_size},
    {"Rank", read_rank},
    {"BroadcastArgs", read_broadcast_args},
    {"EnsureShape", read_ensure_shape},
    {"Reshape", read_reshape},
    {"Squeeze", read_squeeze},
    {"ExpandDims", read_expand_dims},
    {"Fill", read_fill},
    {"ZerosLike", read_filled_like},
    {"OnesLike", read_filled_like, .form = 1},
    {"BroadcastTo", read_broadcast_to},
    {"Range", read_range},
    {"LinSpace", read_linspace},
    {"Transpose", read_transpose},
    {"Concat", read_concat, .form = AXIS_FIRST},
    {"ConcatV2", read_concat},
    {"Pack", read_pack},
    {"Unpack", read_unpack},
    {"Split", read_split},
    {"SplitV", read_split_by_sizes},
    {"Slice", read_slice},
    {"StridedSlice", read_strided_slice},
    {"TensorStridedSliceUpdate", read_strided_update},
    {"Pad", read_pad},
    {"PadV2", read_pad},
    {"MirrorPad", read_pad},
    {"Tile", read_tile},
    {"Reverse", read_reverse_by_flags},
    {"ReverseV2", read_reverse},
    {"ReverseSequence", read_reverse_sequence},
    {"Roll", read_roll},
    {"DepthToSpace", read_blocks, OP_DEPTH_TO_SPACE},
    {"SpaceToDepth", read_blocks, OP_SPACE_TO_DEPTH},
    {0},
};
