// Operators that rearrange elements in regular patterns.
#include "base/numbers.h"
#include "ir/loop.h"
#include "ops/compose.h"
#include "ops/slicing.h"

#define MOVEMENT(id, ...) OPERATOR(id, .types = ALL_TYPES, __VA_ARGS__)

// ---- TRANSPOSE

static void infer_transpose(Arena *arena, Node *node) {
  const Type *input = input_type(node, 0);
  Type *result = output_type(node);
  Axes permutation = node->attributes.axes = axes_checked(node->attributes.axes, node->attributes.axes.count);
  if (input->rank != UNRANKED) require_rank(arena, input, permutation.count, "the input");
  result->rank = (int)permutation.count;
  for (int axis = 0; axis < result->rank; axis++) {
    result->dims[axis] = input->rank == UNRANKED ? dim_unknown(arena) : input->dims[permutation.at[axis]];
  }
  if (is_per_axis(input->quantization)) {
    int axis = axes_find(permutation, input->quantization->axis);
    result->quantization = quantization_on_axis(arena, input->quantization, axis);
  }
}

static void evaluate_transpose(const Call *call) {
  tensor_permute_into(call->inputs[0], call->attributes->axes, call->outputs[0]->data);
}

MOVEMENT(TRANSPOSE, .required = 1, .traits = MOVES_DATA | ANY_RANK, .infer = infer_transpose,
         .evaluate = evaluate_transpose);

// ---- CONCAT and SPLIT

static void infer_concat(Arena *arena, Node *node) {
  Type *result = output_type(node);
  for (int i = 1; i < node->inputs.count; i++) {
    const Type *part = input_type(node, i);
    require_rank(arena, part, result->rank, "an input");
    for (int axis = 0; axis < result->rank; axis++) {
      Dim *size = &result->dims[axis];
      if (axis == node->attributes.axis) {
        *size = dim_add(arena, *size, part->dims[axis]);
        continue;
      }
      require_size(part->dims[axis], *size, "an axis of an input");
      if (dim_is_known(part->dims[axis])) *size = part->dims[axis];
    }
  }
}

static void evaluate_concat(const Call *call) {
  int axis = call->attributes->axis;
  int64_t position = 0;
  for (int i = 0; i < call->node->inputs.count; i++) {
    const Tensor *part = call->inputs[i];
    tensor_copy_box(part, call->outputs[0], position * tensor_stride(part, axis), part, 0);
    position += part->dims[axis];
  }
}

MOVEMENT(CONCAT, .required = 1, .optional = VARIADIC, .traits = MOVES_DATA | ONE_AXIS, .infer = infer_concat,
         .evaluate = evaluate_concat);

static void infer_split(Arena *arena, Node *node) {
  int axis = node->attributes.axis;
  const Dim *sizes = operand_contents(arena, node->inputs.at[1], node->outputs.count, "the list of sizes");
  Dim total = dim_of(0);
  for (int i = 0; i < node->outputs.count; i++) {
    node->outputs.at[i]->type.dims[axis] = dim_is_of_sizes(sizes[i]) ? sizes[i] : dim_unknown(arena);
    total = dim_add(arena, total, sizes[i]);
  }
  require_size(input_type(node, 0)->dims[axis], total, "the split axis");
}

static void evaluate_split(const Call *call) {
  int axis = call->attributes->axis;
  int64_t position = 0;
  for (int i = 0; i < call->node->outputs.count; i++) {
    const Tensor *part = call->outputs[i];
    tensor_copy_box(part, part, 0, call->inputs[0], position * tensor_stride(part, axis));
    position += part->dims[axis];
  }
}

// (x, the size of each part)
MOVEMENT(SPLIT, .required = 2, .outputs = VARIADIC, .parameters = OPERAND(1), .traits = MOVES_DATA | ONE_AXIS,
         .infer = infer_split, .evaluate = evaluate_split);

// ---- SLICE

Span slice_span(int64_t size, int64_t start, int64_t end, int64_t step) {
  if (size == 0) return (Span){0, 0};
  if (start < 0) start += size;
  if (end < 0) end += size;
  if (step > 0) {
    start = clamp64(start, 0, size);
    return (Span){start, max64(ceil_divide(clamp64(end, 0, size) - start, step), 0)};
  }
  start = clamp64(start, 0, size - 1);
  return (Span){start, max64(ceil_divide(start - clamp64(end, -1, size - 1), -max64(step, -INT64_MAX)), 0)};
}

static Dim sliced_size(Arena *arena, Dim size, Dim start, Dim end, Dim step) {
  require(!dim_is(step, 0), "a step is zero");
  bool is_open = dim_is(start, INT32_MAX) || dim_is(end, INT32_MAX) || dim_is(end, -INT32_MAX);
  require(!is_open || !dim_is_known(size) || size.constant <= INT32_MAX,
          "an axis of size %lld is too long for a bound of 32 bits to reach its end", (long long)size.constant);
  if (dim_is_known(size) && dim_is_known(start) && dim_is_known(end) && dim_is_known(step)) {
    return dim_of(slice_span(size.constant, start.constant, end.constant, step.constant).count);
  }
  bool reaches_end = dim_equal(end, size) || (dim_is_known(end) && end.constant >= INT32_MAX);
  bool reaches_start = dim_is_known(end) && end.constant <= -INT32_MAX;
  if (dim_is(step, 1) && dim_is(start, 0) && reaches_end) return size;
  if (dim_is(step, -1) && dim_is(start, -1) && reaches_start) return size;
  return dim_function(arena, "slice", dim_function(arena, "from", size, start), dim_function(arena, "to", end, step));
}

static void infer_slice(Arena *arena, Node *node) {
  Axes axes = node->attributes.axes;
  const Dim *starts = operand_contents(arena, node->inputs.at[1], axes.count, "the list of starts");
  const Dim *ends = operand_contents(arena, node->inputs.at[2], axes.count, "the list of ends");
  const Dim *steps = operand_contents(arena, node->inputs.at[3], axes.count, "the list of steps");
  for (int i = 0; i < axes.count; i++) {
    Dim *size = &output_type(node)->dims[axes.at[i]];
    *size = sliced_size(arena, *size, starts[i], ends[i], steps[i]);
  }
}

static void evaluate_slice(const Call *call) {
  const Tensor *input = call->inputs[0];
  const Tensor *result = call->outputs[0];
  Loop loop = {0};
  int64_t first = 0;
  for (int axis = 0; axis < input->rank; axis++) {
    int64_t stride = tensor_stride(input, axis);
    int listed = axes_find(call->attributes->axes, axis);
    if (listed >= 0) {
      int64_t step = tensor_integer(call->inputs[3], listed);
      Span span = slice_span(input->dims[axis], tensor_integer(call->inputs[1], listed),
                             tensor_integer(call->inputs[2], listed), step);
      require(span.count == result->dims[axis], "its bounds do not give the size that was expected");
      first += span.first * stride;
      if (span.count > 1) stride *= step;
    }
    loop_nest(&loop, (Level){result->dims[axis], {tensor_stride(result, axis), stride}});
  }
  loop_copy(&loop, result->data, tensor_element(input, first), dtype_size(input->dtype));
}

// (x, starts, ends, steps), with an element of each for each of the axes. See slice_span().
MOVEMENT(SLICE, .required = 4, .parameters = OPERAND(1) | OPERAND(2) | OPERAND(3), .traits = MOVES_DATA | SOME_AXES,
         .infer = infer_slice, .evaluate = evaluate_slice);

// ---- EXPAND and TILE

static void infer_expand(Arena *arena, Node *node) {
  int rank = vector_length(arena, node->inputs.at[1], "the shape");
  if (rank < 0) {
    output_type(node)->rank = UNRANKED;
    return;
  }
  const Dim *sizes = operand_contents(arena, node->inputs.at[1], rank, "the shape");
  Type shape = {.dtype = output_type(node)->dtype};
  for (int i = 0; i < rank; i++) type_append(&shape, dim_is_of_sizes(sizes[i]) ? sizes[i] : dim_unknown(arena));
  broadcast_shape(arena, output_type(node), &shape);
}

static void evaluate_expand(const Call *call) {
  Loop loop = loop_broadcasting((const Tensor *[]){call->outputs[0], call->inputs[0]}, 2);
  loop_copy(&loop, call->outputs[0]->data, call->inputs[0]->data, dtype_size(call->inputs[0]->dtype));
}

// (x, shape): the result has the shape that both broadcast to. `is_literal` promises that this is `shape` itself.
MOVEMENT(EXPAND, .required = 2, .parameters = OPERAND(1), .traits = MOVES_DATA, .infer = infer_expand,
         .evaluate = evaluate_expand);

static void infer_tile(Arena *arena, Node *node) {
  Type *result = output_type(node);
  const Dim *repeats = operand_contents(arena, node->inputs.at[1], result->rank, "the list of repeats");
  for (int axis = 0; axis < result->rank; axis++) {
    Dim size = dim_multiply(arena, result->dims[axis], repeats[axis]);
    result->dims[axis] = dim_is_of_sizes(size) ? size : dim_unknown(arena);
  }
}

static void evaluate_tile(const Call *call) {
  const Tensor *input = call->inputs[0];
  const Tensor *result = call->outputs[0];
  Loop loop = {0};
  for (int axis = 0; axis < input->rank; axis++) {
    int64_t size = input->dims[axis];
    loop_nest(&loop, (Level){result->dims[axis] / size, {size * tensor_stride(result, axis), 0}});
    loop_nest(&loop, (Level){size, {tensor_stride(result, axis), tensor_stride(input, axis)}});
  }
  loop_copy(&loop, result->data, input->data, dtype_size(input->dtype));
}

// (x, repeats)
MOVEMENT(TILE, .required = 2, .parameters = OPERAND(1), .traits = MOVES_DATA, .infer = infer_tile,
         .evaluate = evaluate_tile);

// ---- DEPTH_TO_SPACE and SPACE_TO_DEPTH

static Dim divide_into_blocks(Arena *arena, Dim size, Dim block) {
  require(!dim_is_known(size) || size.constant % block.constant == 0, "the size %lld is not a multiple of %lld",
          (long long)size.constant, (long long)block.constant);
  return dim_divide(arena, size, block);
}

static void infer_blocks(Arena *arena, Node *node) {
  Type *result = output_type(node);
  require_rank(arena, result, 4, "the input");
  require(node->attributes.size > 0, "the block size is not positive");
  Dim side = dim_of(node->attributes.size);
  for (int axis = 1; axis < 4; axis++) {
    bool is_channel = axis == (node->attributes.channels_last ? 3 : 1);
    Dim factor = is_channel ? dim_multiply(arena, side, side) : side;
    bool shrinks = is_channel == (node->op == OP_DEPTH_TO_SPACE);
    result->dims[axis] = (shrinks ? divide_into_blocks : dim_multiply)(arena, result->dims[axis], factor);
  }
}

static void evaluate_blocks(const Call *call) {
  bool to_space = call->node->op == OP_DEPTH_TO_SPACE;
  const Tensor *deep = to_space ? call->inputs[0] : call->outputs[0];
  const Tensor *wide = to_space ? call->outputs[0] : call->inputs[0];
  int channel_axis = call->attributes->channels_last ? 3 : 1;
  int64_t side = call->attributes->size;
  int64_t channels = wide->dims[channel_axis];
  int64_t channel_stride = tensor_stride(deep, channel_axis);
  int64_t within_block = channel_stride * (call->attributes->channel_major ? side : side * channels);

  Loop loop = {0};
  for (int axis = 0; axis < 4; axis++) {
    int64_t wide_stride = tensor_stride(wide, axis);
    Level outer = {.size = axis == channel_axis ? channels : deep->dims[axis]};
    bool is_spatial = axis != 0 && axis != channel_axis;
    bool skips_blocks = axis == channel_axis && call->attributes->channel_major;
    outer.strides[!to_space] = wide_stride * (is_spatial ? side : 1);
    outer.strides[to_space] = tensor_stride(deep, axis) * (skips_blocks ? side * side : 1);
    loop_nest(&loop, outer);
    if (!is_spatial) continue;
    Level inner = {.size = side};
    inner.strides[!to_space] = wide_stride;
    inner.strides[to_space] = within_block;
    loop_nest(&loop, inner);
    within_block /= side;
  }
  loop_copy(&loop, call->outputs[0]->data, call->inputs[0]->data, dtype_size(deep->dtype));
}

// Blocks of `size` by `size` pixels. The deep side's channels count (row, column, channel), or with `channel_major`
// (channel, row, column), as in PyTorch's pixel shuffle.
MOVEMENT(DEPTH_TO_SPACE, .required = 1, .traits = MOVES_DATA | HAS_LAYOUT, .infer = infer_blocks,
         .evaluate = evaluate_blocks);
MOVEMENT(SPACE_TO_DEPTH, .required = 1, .traits = MOVES_DATA | HAS_LAYOUT, .infer = infer_blocks,
         .evaluate = evaluate_blocks);
