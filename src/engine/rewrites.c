// Forms that only the engine wants.
#include "engine/steps.h"
#include "ops/compose.h"
#include "ops/windows.h"

static Value *reshaped(Builder *builder, Value *x, const Tensor *shape) {
  return reshape(builder, x, integer_vector(builder, shape->rank, shape->dims));
}

static void append_size(Tensor *shape, int64_t size) { shape->dims[shape->rank++] = size; }

// From [in, kernel..., out] to [phases... * out, taps..., in], with the taps reversed. Those past the kernel are zeros.
static Value *filter_by_phases(Builder *builder, const Node *node) {
  const int rank = spatial_rank(node);
  const Tensor own = tensor_view(input_type(node, 1), NULL);
  int64_t after[MAX_RANK] = {0};
  Tensor split = {.rank = 1, .dims = {own.dims[0]}};
  Tensor joined = {.rank = 1, .dims = {own.dims[rank + 1]}};
  Axes phases = {0};
  Axes taps = {0};
  for (int i = 0; i < rank; i++) {
    int64_t stride = node->attributes.strides[i];
    int64_t count = ceil_divide(own.dims[i + 1], stride);
    after[i + 1] = count * stride - own.dims[i + 1];
    axes_append(&taps, split.rank);
    axes_append(&phases, split.rank + 1);
    append_size(&split, count);
    append_size(&split, stride);
    joined.dims[0] = checked_multiply(joined.dims[0], stride);
    append_size(&joined, count);
  }
  axes_append(&phases, split.rank);
  append_size(&split, own.dims[rank + 1]);
  append_size(&joined, own.dims[0]);
  for (int i = 0; i < rank; i++) axes_append(&phases, taps.at[i]);
  axes_append(&phases, 0);
  Value *none = integer_vector(builder, own.rank, (int64_t[MAX_RANK]){0});
  Value *padded = pad(builder, node->inputs.at[1], none, integer_vector(builder, own.rank, after), NULL);
  Value *turned = reversed(builder, reshaped(builder, padded, &split), taps);
  return reshaped(builder, transpose(builder, turned, phases), &joined);
}

// The results whose positions leave one remainder by the stride, a phase, are an ordinary convolution with some of the
// taps. One convolution makes all the phases as channels, and those are then woven into space.
Value *convolve_by_phases(Builder *builder, const Node *node) {
  const int rank = spatial_rank(node);
  const Tensor x = tensor_view(input_type(node, 0), NULL);
  const Tensor y = tensor_view(output_type(node), NULL);
  Value *filter = filter_by_phases(builder, node);
  Attributes attributes = {.channels_last = true, .groups = 1};
  Tensor deep = {.rank = 1 + rank, .dims = {x.dims[0]}};
  Tensor wide = y;
  Axes weave = AXES(0);
  int64_t first[MAX_RANK];
  for (int i = 0; i < rank; i++) {
    int64_t stride = node->attributes.strides[i];
    int64_t cut = node->attributes.pad_begin[i];
    int64_t first_block = floor_divide(cut, stride);
    int64_t blocks = ceil_divide(cut + y.dims[i + 1], stride) - first_block;
    int64_t before = filter->type.dims[i + 1].constant - 1 - first_block;
    int64_t after = first_block + blocks - x.dims[i + 1];
    attributes.pad_begin[i] = checked_int32(max64(before, 0));
    attributes.pad_end[i] = checked_int32(max64(after, 0));
    int64_t extra = max64(-before, 0); // blocks that are made only to be cut
    deep.dims[i + 1] = blocks + extra + max64(-after, 0);
    append_size(&deep, stride);
    wide.dims[i + 1] = checked_multiply(deep.dims[i + 1], stride);
    first[i + 1] = cut - (first_block - extra) * stride;
    axes_append(&weave, 1 + i);
    axes_append(&weave, 1 + rank + i);
  }
  axes_append(&weave, deep.rank);
  append_size(&deep, y.dims[rank + 1]);

  Value *bias = node_input(node, 2);
  if (bias) {
    Value *shape = INTEGERS_OF(builder, filter->type.dims[0].constant / y.dims[rank + 1], y.dims[rank + 1]);
    bias = reshape(builder, expand(builder, bias, shape), INTEGERS_OF(builder, -1));
  }
  Value *phases = build(builder, OP_CONV, &attributes, VALUES(node->inputs.at[0], filter, bias));
  // Where it can be one operator, no later transposition merges with the weaving, which would leave it no long runs.
  const int32_t *strides = node->attributes.strides;
  Value *result =
      rank == 2 && strides[0] == strides[1]
          ? build(builder, OP_DEPTH_TO_SPACE, ATTRIBUTES(.size = strides[0], .channels_last = true), VALUES(phases))
          : reshaped(builder, transpose(builder, reshaped(builder, phases, &deep), weave), &wide);
  for (int axis = 1; axis <= rank; axis++) {
    if (wide.dims[axis] > y.dims[axis]) result = slice(builder, result, axis, first[axis], first[axis] + y.dims[axis]);
  }
  return result;
}

// The window of two adjacent spatial axes, or with `is_single` of the first alone.
static Attributes window_from(const Attributes *whole, int first, bool is_single) {
  Attributes part = *whole;
  int32_t *fields[] = {part.kernel, part.strides, part.dilations, part.pad_begin, part.pad_end};
  for (int i = 0; i < COUNT_OF(fields); i++) {
    int32_t neutral = fields[i] != part.pad_begin && fields[i] != part.pad_end;
    fields[i][0] = fields[i][first];
    fields[i][1] = is_single ? neutral : fields[i][first + 1];
    fields[i][2] = neutral;
  }
  return part;
}

// Pooling is separable: three axes are one, and then two.
Value *pool_in_two_steps(Builder *builder, const Node *node) {
  const Tensor x = tensor_view(input_type(node, 0), NULL);
  const Tensor y = tensor_view(output_type(node), NULL);
  Attributes down = window_from(&node->attributes, 0, true);
  Attributes across = window_from(&node->attributes, 1, false);
  Value *planes = reshape(builder, node->inputs.at[0], INTEGERS_OF(builder, x.dims[0], x.dims[1], 1, -1));
  planes = build(builder, node->op, &down, VALUES(planes));
  planes = reshape(builder, planes, INTEGERS_OF(builder, -1, x.dims[2], x.dims[3], x.dims[4]));
  return reshaped(builder, build(builder, node->op, &across, VALUES(planes)), &y);
}

// No tensor of the input's size has two readers, so that none is ever made whole.
Value *normalize_in_passes(Builder *builder, const Node *node) {
  const Attributes *attributes = &node->attributes;
  Value *x = node->inputs.at[0];
  Value *mean = attributes->uncentered ? NULL : reduce(builder, OP_REDUCE_MEAN, x, attributes->axes, true);
  Value *squares = mean ? binary(builder, OP_SQUARED_DIFFERENCE, x, mean) : binary(builder, OP_MUL, x, x);
  Value *variance = reduce(builder, OP_REDUCE_MEAN, squares, attributes->axes, true);
  Value *factor = unary(builder, OP_RSQRT, with_number(builder, OP_ADD, variance, attributes->epsilon));
  if (node_input(node, 1)) factor = binary(builder, OP_MUL, factor, node->inputs.at[1]);
  x = binary(builder, OP_MUL, mean ? binary(builder, OP_SUB, x, mean) : x, factor);
  return node_input(node, 2) ? binary(builder, OP_ADD, x, node->inputs.at[2]) : x;
}
