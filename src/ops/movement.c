// Operators that rearrange elements in regular patterns.
#include "base/numbers.h"
#include "ir/loop.h"
#include "ops/compose.h"
#include "ops/slicing.h"

#define MOVEMENT(id, ...) OPERATOR(id, .types = ALL_TYPES, __VA_ARGS__)

// Copies a box of `box`'s shape between two tensors, starting at the given elements.
static void copy_box(const Tensor *box, const Tensor *to, int64_t to_first, const Tensor *from, int64_t from_first) {
  if (tensor_count(box) == 0) return;
  Loop loop = {0};
  for (int axis = 0; axis < box->rank; axis++) {
    loop_nest(&loop, (Level){box->dims[axis], {tensor_stride(to, axis), tensor_stride(from, axis)}});
  }
  loop_copy(&loop, tensor_element(to, to_first), tensor_element(from, from_first), dtype_size(to->dtype));
}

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
    copy_box(part, call->outputs[0], position * tensor_stride(part, axis), part, 0);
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
    copy_box(part, part, 0, call->inputs[0], position * tensor_stride(part, axis));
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

// ---- PAD

static void infer_pad(Arena *arena, Node *node) {
  Type *result = output_type(node);
  const Dim *amounts = operand_contents(arena, node->inputs.at[1], 2 * result->rank, "the padding");
  if (node_input(node, 2)) require_rank(arena, input_type(node, 2), 0, "the padding value");
  for (int axis = 0; axis < result->rank; axis++, amounts += 2) {
    Dim size = dim_add(arena, result->dims[axis], dim_add(arena, amounts[0], amounts[1]));
    result->dims[axis] = dim_is_of_sizes(size) ? size : dim_unknown(arena);
  }
}

// The position inside an axis that a position outside it repeats.
static int64_t repeated_position(Fill fill, int64_t position, int64_t size) {
  if (fill == FILL_EDGE || size == 1) return clamp64(position, 0, size - 1);
  int64_t period = fill == FILL_WRAP ? size : 2 * size - (fill == FILL_REFLECT ? 2 : 0);
  int64_t phase = position - floor_divide(position, period) * period;
  return phase < size ? phase : period - phase - (fill == FILL_SYMMETRIC);
}

static void fill_box(const Tensor *box, const Tensor *to, int64_t first, const void *element) {
  Loop loop = {0};
  for (int axis = 0; axis < box->rank; axis++) loop_nest(&loop, (Level){box->dims[axis], {tensor_stride(to, axis)}});
  loop_copy(&loop, tensor_element(to, first), element, dtype_size(to->dtype));
}

// Grows the finished box, which starts at element `first`, to the whole of one axis. It has `before` to go in front.
static void pad_axis(const Call *call, const Tensor *finished, int64_t first, int axis, int64_t before) {
  static const int64_t zero[2] = {0};
  const Tensor *result = call->outputs[0];
  int64_t stride = tensor_stride(result, axis);
  int64_t size = finished->dims[axis];
  const Span margins[] = {{-before, before}, {size, result->dims[axis] - before - size}};
  Tensor box = *finished;
  for (const Span *margin = margins; margin < margins + COUNT_OF(margins); margin++) {
    if (call->attributes->fill == FILL_CONSTANT) {
      box.dims[axis] = margin->count;
      fill_box(&box, result, first + margin->first * stride, call->inputs[2] ? call->inputs[2]->data : zero);
      continue;
    }
    require(size > 0 || margin->count == 0, "an empty axis has no elements to pad with");
    box.dims[axis] = 1;
    for (int64_t position = margin->first; position < margin->first + margin->count; position++) {
      int64_t source = repeated_position(call->attributes->fill, position, size);
      copy_box(&box, result, first + position * stride, result, first + source * stride);
    }
  }
}

static void evaluate_pad(const Call *call) {
  const Tensor *input = call->inputs[0];
  const Tensor *result = call->outputs[0];
  Tensor box = *input;
  int64_t before[MAX_RANK];
  int64_t from = 0;
  int64_t to = 0;
  for (int axis = 0; axis < input->rank; axis++) {
    int64_t amount = tensor_integer(call->inputs[1], 2 * (int64_t)axis);
    int64_t cut = -clamp64(amount, -input->dims[axis], 0);
    before[axis] = clamp64(amount, 0, result->dims[axis]);
    box.dims[axis] = min64(input->dims[axis] - cut, result->dims[axis] - before[axis]);
    from += cut * tensor_stride(input, axis);
    to += before[axis] * tensor_stride(result, axis);
  }
  copy_box(&box, result, to, input, from);
  for (int axis = input->rank - 1; axis >= 0; axis--) {
    if (box.dims[axis] < result->dims[axis]) pad_axis(call, &box, to, axis, before[axis]);
    box.dims[axis] = result->dims[axis];
    to -= before[axis] * tensor_stride(result, axis);
  }
}

bool pad_may_cut(const Node *pad, const Dim *amount) {
  if (amount && dim_is_known(*amount)) return amount->constant < 0;
  return pad->attributes.may_cut && !(amount && dim_is_never_negative(*amount));
}

// For amounts [before, after].
static Value *cut_axis(Builder *builder, Value *x, int axis, Value *amounts) {
  Value *start = unary(builder, OP_NEG, with_number(builder, OP_MIN, pick(builder, amounts, AXES(0)), 0));
  Value *after = pick(builder, amounts, AXES(1));
  Value *end = where(builder, with_number(builder, OP_LESS, after, 0), after, INTEGERS_OF(builder, INT64_MAX));
  return build(builder, OP_SLICE, ATTRIBUTES(.axes = AXES((int8_t)axis)),
               VALUES(x, start, end, INTEGERS_OF(builder, 1)));
}

static Value *repeat_along_axis(Builder *builder, Fill fill, Value *x, int axis, Value *amounts) {
  Value *size = as_scalar(builder, size_of(builder, x, axis));
  Value *zero = scalar_like(builder, size, 0);
  Value *one = scalar_like(builder, size, 1);
  amounts = binary(builder, OP_MAX, amounts, zero);
  Value *first = unary(builder, OP_NEG, take(builder, amounts, 0, 0));
  Value *limit = binary(builder, OP_ADD, size, take(builder, amounts, 0, 1));
  Value *positions = build(builder, OP_RANGE, NULL, VALUES(first, limit, one));
  if (fill == FILL_EDGE) {
    positions = binary(builder, OP_MIN, binary(builder, OP_MAX, positions, zero), binary(builder, OP_SUB, size, one));
  } else if (fill == FILL_WRAP) {
    positions = binary(builder, OP_FLOOR_MOD, positions, size);
  } else { // there and back again, with each end twice if the fill is symmetric
    bool repeats_ends = fill == FILL_SYMMETRIC;
    Value *period = with_number(builder, OP_SUB, binary(builder, OP_ADD, size, size), repeats_ends ? 0 : 2);
    Value *phase = binary(builder, OP_FLOOR_MOD, positions, binary(builder, OP_MAX, period, one));
    positions = binary(builder, OP_MIN, phase,
                       binary(builder, OP_SUB, with_number(builder, OP_SUB, period, repeats_ends), phase));
  }
  return gather(builder, x, positions, axis);
}

// A slice for what is cut off, and then a gather along each axis for the fills that repeat.
static Value *decompose_pad(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  Attributes attributes = node->attributes;
  const Dim *known = operand_contents(builder->arena, node->inputs.at[1], 2 * rank_of(x), "the padding");
  bool cuts = false;
  for (int axis = 0; axis < rank_of(x); axis++, known += 2) {
    if (dim_is(known[0], 0) && dim_is(known[1], 0)) continue;
    Value *amounts = cast(builder, take(builder, node->inputs.at[1], 0, axis), DTYPE_INT64);
    if (pad_may_cut(node, &known[0]) || pad_may_cut(node, &known[1])) {
      x = cut_axis(builder, x, axis, amounts);
      cuts = true;
    }
    if (attributes.fill != FILL_CONSTANT) x = repeat_along_axis(builder, attributes.fill, x, axis, amounts);
  }
  if (attributes.fill != FILL_CONSTANT) return x;
  if (!cuts) return NULL;
  attributes.may_cut = false;
  return build_changed(builder, node, &attributes,
                       VALUES(x, with_number(builder, OP_MAX, node->inputs.at[1], 0), node_input(node, 2)));
}

// (x, amounts [rank, 2], scalar value?). A negative amount cuts, before anything is filled; a computed one is negative
// only if `may_cut`. Without a value, the padding is zero bits.
MOVEMENT(PAD, .required = 2, .optional = 1, .parameters = OPERAND(1), .traits = MOVES_DATA, .infer = infer_pad,
         .evaluate = evaluate_pad, .decompose = decompose_pad);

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
