// Constants, shapes, movement and indexing.
#include "base/numbers.h"
#include "formats/onnx/reader.h"
#include "ops/computed_axes.h"
#include "ops/indexing.h"
#include "recipes/diagonals.h"

static Value *read_constant(Import *import) {
  Builder *builder = import->builder;
  if (find_attribute(import, "value_float", ONNX_ATTRIBUTE_TYPE(FLOAT)))
    return scalar(builder, DTYPE_FLOAT32, float_attribute(import, "value_float", 0));
  if (find_attribute(import, "value_int", ONNX_ATTRIBUTE_TYPE(INT)))
    return as_scalar(builder, INTEGERS_OF(builder, int_attribute(import, "value_int", 0)));
  if (find_attribute(import, "value_string", ONNX_ATTRIBUTE_TYPE(STRING)))
    return string_attribute(import, "value_string", "");
  const Message *sparse = find_attribute(import, "sparse_value", ONNX_ATTRIBUTE_TYPE(SPARSE_TENSOR));
  if (sparse) return read_sparse_tensor(import->scope->reader, get_message(sparse, ONNX_ATTRIBUTE__SPARSE_TENSOR));
  Value *constant = tensor_attribute(import, "value");
  if (!constant) constant = ints_attribute(import, "value_ints");
  if (!constant) constant = floats_attribute(import, "value_floats");
  if (!constant) constant = strings_attribute(import, "value_strings");
  require(constant, "it has no value of a supported kind");
  return constant;
}

static Value *read_constant_of_shape(Import *import) {
  Value *element = tensor_attribute(import, "value");
  element = element ? as_scalar(import->builder, element) : scalar(import->builder, DTYPE_FLOAT32, 0);
  return expand(import->builder, element, input(import, 0));
}

static Value *read_identity(Import *import) { return input(import, 0); }

// ---- Shapes

static Value *read_shape(Import *import) {
  Value *shape = shape_of(import->builder, input(import, 0));
  int64_t start = int_attribute(import, "start", 0);
  int64_t end = int_attribute(import, "end", INT64_MAX);
  return start == 0 && end == INT64_MAX ? shape : slice(import->builder, shape, 0, start, end);
}

static Value *multiply_sizes(Import *import) {
  return reduce(import->builder, OP_REDUCE_PROD, shape_of(import->builder, input(import, 0)), AXES(0), false);
}

static Value *read_size(Import *import) {
  Value *x = input(import, 0);
  if (!type_is_static(&x->type) && x->type.rank < 2) return read_as_composite(import, multiply_sizes);
  return as_scalar(import->builder, product_of_sizes(import->builder, x, 0, x->type.rank));
}

static Value *read_reshape(Import *import) {
  Attributes attributes = {.copies_zeros = !int_attribute(import, "allowzero", 0)};
  return build(import->builder, OP_RESHAPE, &attributes, VALUES(input(import, 0), ints_operand(import, 1, "shape")));
}

static Value *read_flatten(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  int rank = x->type.rank;
  int axis = axis_attribute(import, "axis", 1);
  if (rank == UNRANKED) {
    Value *rows = reduce(builder, OP_REDUCE_PROD, slice(builder, shape_of(builder, x), 0, 0, axis), AXES(0), true);
    Value *width =
        reduce(builder, OP_REDUCE_PROD, slice(builder, shape_of(builder, x), 0, axis, INT64_MAX), AXES(0), true);
    return reshape_by_sizes(builder, x, VALUES(rows, width));
  }
  if (axis != rank) axis = checked_axis(axis, rank);
  return reshape_by_sizes(builder, x,
                          VALUES(product_of_sizes(builder, x, 0, axis), product_of_sizes(builder, x, axis, rank)));
}

// Which sizes are 1 is found at run time, so the result's rank is unknown.
static Value *squeeze_free_sizes(Import *import) {
  Builder *builder = import->builder;
  Value *shape = shape_of(builder, input(import, 0));
  Value *kept = true_positions(builder, with_number(builder, OP_NOT_EQUAL, shape, 1));
  return reshape(builder, input(import, 0), gather(builder, shape, kept, 0));
}

static Value *squeeze_along_input(Import *import) {
  return (import->row->op == OP_SQUEEZE ? squeeze_computed : unsqueeze_computed)(import->builder, input(import, 0),
                                                                                 input(import, 1));
}

static Value *read_squeeze(Import *import) {
  Value *x = input(import, 0);
  if (is_computed(axes_operand(import, 1))) return read_as_composite(import, squeeze_along_input);
  if (import->row->op == OP_UNSQUEEZE)
    return unsqueeze(import->builder, x, constant_axes(import, axes_operand(import, 1)));
  Axes axes = distinct_axes(import, axes_operand(import, 1), x);
  if (axes.count) return squeeze(import->builder, x, axes);
  return type_is_static(&x->type) ? squeeze_all(import->builder, x) : read_as_composite(import, squeeze_free_sizes);
}

static Value *read_range(Import *import) {
  Values bounds = values_new(import->arena, 3);
  for (int i = 0; i < bounds.count; i++) bounds.at[i] = as_scalar(import->builder, input(import, i));
  ignore_attribute(import, "stash_type");
  return build(import->builder, OP_RANGE, NULL, bounds);
}

// ---- Movement

static Value *read_transpose(Import *import) {
  Value *x = input(import, 0);
  Axes permutation = constant_axes(import, ints_attribute(import, "perm"));
  for (int axis = permutation.count ? 0 : rank_of(x); axis > 0; axis--) axes_append(&permutation, axis - 1);
  return transpose(import->builder, x, permutation);
}

static Value *read_concat(Import *import) {
  return concat(import->builder, import->inputs, axis_attribute(import, "axis", 1));
}

// Without sizes, the parts are equal but for a smaller last one.
static Value *read_split(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  int axis = axis_attribute(import, "axis", 0);
  int count = field_count(import->node, ONNX_NODE__OUTPUT);
  require(int_attribute(import, "num_outputs", count) == count && count > 0,
          "num_outputs is not the number of outputs");
  Value *sizes = ints_operand(import, 1, "split");
  if (sizes) sizes = cast(builder, sizes, DTYPE_INT64); // opset 1 has them in the data's type
  if (!sizes) {
    Value *total = size_of(builder, x, axis);
    Value *part = with_number(builder, OP_DIV, with_number(builder, OP_ADD, total, count - 1), count);
    Value *last = binary(builder, OP_SUB, total, with_number(builder, OP_MUL, part, count - 1));
    sizes = concat(builder, VALUES(equal_sizes(builder, part, count - 1), last), 0);
  }
  return build_node(
      builder, &(Node){OP_SPLIT, .attributes = {.axis = axis}, .inputs = VALUES(x, sizes), .outputs.count = count});
}

// onnxruntime takes the highest int32 or int64 for "no end" in either direction, and exporters rely on that.
static Value *with_open_ends(Builder *builder, Value *ends, const Value *steps) {
  const int64_t *given = constant_integers(builder->arena, ends);
  const int64_t *strides = constant_integers(builder->arena, steps);
  if (!given || !strides || ends->type.rank != 1 || !same_shape(&ends->type, &steps->type)) return ends;
  int64_t numbers[MAX_RANK];
  int count = checked_rank(type_count(&ends->type));
  for (int i = 0; i < count; i++) {
    bool is_open = strides[i] < 0 && (given[i] == INT32_MAX || given[i] == INT64_MAX);
    numbers[i] = is_open ? dtype_lowest(ends->type.dtype) : given[i];
  }
  return memcmp(numbers, given, (size_t)count * sizeof *given)
             ? cast(builder, integer_vector(builder, count, numbers), ends->type.dtype)
             : ends;
}

static Value *slice_along_input(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  Value *axes = input(import, 3);
  Value *one = INTEGERS_OF(builder, 1);
  Value *steps = optional_input(import, 4) ? input(import, 4) : expand(builder, one, shape_of(builder, axes));
  Value *bounds[] = {input(import, 1), input(import, 2), steps};
  Value *whole_axis = INTEGERS_OF(builder, 0, INT64_MAX, 1);
  Value *inputs[] = {x, NULL, NULL, NULL};
  for (int i = 0; i < COUNT_OF(bounds); i++) {
    inputs[i + 1] = spread_over_axes(builder, cast(builder, bounds[i], DTYPE_INT64), axes,
                                     take(builder, whole_axis, 0, i), rank_of(x));
  }
  return build(builder, OP_SLICE, ATTRIBUTES(.axes = axes_range(0, rank_of(x))), (Values){inputs, COUNT_OF(inputs)});
}

static Value *read_slice(Import *import) {
  if (is_computed(axes_operand(import, 3))) return read_as_composite(import, slice_along_input);
  Builder *builder = import->builder;
  Value *starts = ints_operand(import, 1, "starts");
  Value *ends = ints_operand(import, 2, "ends");
  require(starts && ends, "its bounds are missing");
  Axes axes = constant_axes(import, axes_operand(import, 3));
  if (!axes.count) axes = axes_range(0, checked_rank(vector_length(import->arena, starts, "the list of starts")));
  Value *steps = optional_input(import, 4);
  if (steps) ends = with_open_ends(builder, ends, steps);
  if (!steps) steps = expand(builder, scalar_like(builder, starts, 1), INTEGERS_OF(builder, axes.count));
  return build(builder, OP_SLICE, ATTRIBUTES(.axes = axes), VALUES(input(import, 0), starts, ends, steps));
}

static Value *pad_input(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  Value *pads = ints_operand(import, 1, import->opset < 2 ? "paddings" : "pads");
  require(pads, "its padding is missing");
  Value *amounts = transpose(builder, reshape(builder, pads, INTEGERS_OF(builder, 2, -1)), AXES(1, 0));
  if (optional_input(import, 3))
    amounts = spread_over_axes(builder, amounts, input(import, 3), INTEGERS_OF(builder, 0, 0), rank_of(x));
  Attributes attributes = {.fill = choice_attribute(import, "mode", onnx_fills, FILL_CONSTANT),
                           .may_cut = !amounts->is_constant};
  Value *value = optional_input(import, 2) ? as_scalar(builder, input(import, 2))
                                           : scalar_like(builder, x, float_attribute(import, "value", 0));
  bool needs_value = attributes.fill == FILL_CONSTANT && !constant_is_near(value, 0);
  return build(builder, OP_PAD, &attributes, VALUES(x, amounts, needs_value ? value : NULL));
}

static Value *read_pad(Import *import) {
  return is_computed(optional_input(import, 3)) ? read_as_composite(import, pad_input) : pad_input(import);
}

// Before opset 6, it repeated along one axis.
static Value *read_tile(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  if (import->opset >= 6) return build(builder, OP_TILE, NULL, import->inputs);
  Value *count = reshape(builder, cast(builder, input(import, 1), DTYPE_INT64), INTEGERS_OF(builder, 1));
  Value *axis = cast(builder, input(import, 2), DTYPE_INT64);
  return binary(builder, OP_TILE, x,
                spread_over_axes(builder, count, axis, scalar(builder, DTYPE_INT64, 1), rank_of(x)));
}

static Value *read_blocks(Import *import) {
  static const char *const orders[] = {"DCR", "CRD", NULL};
  Attributes attributes = {.size = checked_int32(int_attribute(import, "blocksize", 0)),
                           .channel_major = choice_attribute(import, "mode", orders, 0)};
  return build(import->builder, import->row->op, &attributes, import->inputs);
}

// ---- Indexing

static Value *read_indexing(Import *import) {
  Op op = import->row->op;
  Attributes attributes = {.wraps = true};
  if (op == OP_GATHER_ND) attributes.batch_dims = axis_attribute(import, "batch_dims", 0);
  if (op_has(op, ONE_AXIS)) attributes.axis = axis_attribute(import, "axis", 0);
  return build(import->builder, op, &attributes, import->inputs);
}

static Value *read_non_zero(Import *import) {
  Builder *builder = import->builder;
  Value *mask = cast(builder, input(import, 0), DTYPE_BOOL);
  return transpose(builder, build(builder, OP_NON_ZERO, ATTRIBUTES(.dtype = DTYPE_INT64), VALUES(mask)), AXES(1, 0));
}

static Value *read_trilu(Import *import) {
  return matrix_triangle(import->builder, input(import, 0), optional_input(import, 1),
                         int_attribute(import, "upper", 1));
}

const OperatorReader onnx_tensor_readers[] = {
    {"Constant", read_constant},
    {"ConstantOfShape", read_constant_of_shape},
    {"Identity", read_identity},

    {"Shape", read_shape},
    {"Size", read_size},
    {"Reshape", read_reshape},
    {"Flatten", read_flatten},
    {"Squeeze", read_squeeze, OP_SQUEEZE},
    {"Unsqueeze", read_squeeze, OP_UNSQUEEZE},
    {"Range", read_range},
    {"Transpose", read_transpose},
    {"Concat", read_concat},
    {"Split", read_split},
    {"Slice", read_slice},
    {"Pad", read_pad},
    {"Tile", read_tile},
    {"DepthToSpace", read_blocks, OP_DEPTH_TO_SPACE},
    {"SpaceToDepth", read_blocks, OP_SPACE_TO_DEPTH},
    {"Gather", read_indexing, OP_GATHER},
    {"GatherElements", read_indexing, OP_GATHER_ELEMENTS},
    {"GatherND", read_indexing, OP_GATHER_ND},
    {"NonZero", read_non_zero},
    {"Trilu", read_trilu, .is_composite = true},

    {0},
};
