// Operators that read a shape, change it without moving an element, or count.
#include <math.h>

#include "base/numbers.h"
#include "ops/compose.h"

static void infer_shape(Arena *arena, Node *node) {
  int rank = input_type(node, 0)->rank;
  require(dtype_in(node->attributes.dtype, INDEX_TYPES), "a shape is int32 or int64");
  output_type(node)->rank = 1;
  output_type(node)->dims[0] = rank == UNRANKED ? dim_unknown(arena) : dim_of(rank);
}

static void evaluate_shape(const Call *call) {
  store_integers(tensor_lane(call->outputs[0], 0, 1), call->inputs[0]->rank, call->inputs[0]->dims);
}

OPERATOR(SHAPE, .required = 1, .parameters = OPERAND(0), .traits = CONVERTS | ANY_RANK, .infer = infer_shape,
         .evaluate = evaluate_shape);

// Finds where a quantised axis is after a change of shape.
static void follow_quantized_axis(Arena *arena, Node *node) {
  const Type *old = input_type(node, 0);
  Type *new = output_type(node);
  if (!is_per_axis(old->quantization)) return;
  Dim before = type_product(arena, old, 0, old->quantization->axis);
  for (int axis = 0; axis < new->rank; axis++) {
    if (!dim_is(new->dims[axis], old->quantization->count)) continue;
    if (!dim_equal(type_product(arena, new, 0, axis), before)) continue;
    new->quantization = quantization_on_axis(arena, old->quantization, axis);
    return;
  }
  fail("it splits or merges an axis that has a scale for each position");
}

// What is left of the input's elements for the axis `open`. Equal sizes cancel first, since polynomials divide poorly.
static Dim remaining_size(Arena *arena, const Type *input, const Type *result, int open) {
  if (input->rank == UNRANKED) return dim_unknown(arena);
  Type rest = *input;
  Dim divisor = dim_of(1);
  for (int axis = 0; axis < result->rank; axis++) {
    if (axis == open) continue;
    require(!dim_is(result->dims[axis], 0), "a size of -1 is ambiguous beside a size of 0");
    int match = 0;
    while (match < rest.rank && !dim_equal(rest.dims[match], result->dims[axis])) match++;
    if (match < rest.rank) {
      rest.dims[match] = dim_of(1);
    } else {
      divisor = dim_multiply(arena, divisor, result->dims[axis]);
    }
  }
  return dim_divide(arena, type_product(arena, &rest, 0, rest.rank), divisor);
}

static void infer_reshape(Arena *arena, Node *node) {
  const Type *input = input_type(node, 0);
  Type *result = output_type(node);
  int rank = vector_length(arena, node->inputs.at[1], "the shape");
  result->rank = rank < 0 ? UNRANKED : checked_rank(rank);
  if (rank < 0) return;

  const Dim *sizes = operand_contents(arena, node->inputs.at[1], rank, "the shape");
  int open = -1;
  for (int axis = 0; axis < rank; axis++) {
    result->dims[axis] = dim_is_of_sizes(sizes[axis]) ? sizes[axis] : dim_unknown(arena);
    if (dim_is(sizes[axis], 0) && node->attributes.copies_zeros) {
      result->dims[axis] = input->rank == UNRANKED ? dim_unknown(arena) : input->dims[checked_axis(axis, input->rank)];
    } else if (dim_is_known(sizes[axis]) && sizes[axis].constant < 0) {
      require(open < 0 && sizes[axis].constant == -1, "the shape may have one -1 and no other negative size");
      open = axis;
    }
  }
  if (open >= 0) result->dims[open] = remaining_size(arena, input, result, open);
  require(!type_is_static(input) || !type_is_static(result) || type_count(input) == type_count(result),
          "%s cannot be reshaped to %s", type_text(arena, input), type_text(arena, result));
  follow_quantized_axis(arena, node);
}

// (x, shape). One size may be -1. With `copies_zeros`, a size of 0 stands for x's size on that axis.
OPERATOR(RESHAPE, .required = 2, .types = ALL_TYPES, .parameters = OPERAND(1), .traits = MOVES_DATA | VIEW | ANY_RANK,
         .infer = infer_reshape);

static void infer_squeeze(Arena *arena, Node *node) {
  const Type *input = input_type(node, 0);
  node->attributes.axes = axes_sorted(node->attributes.axes);
  output_type(node)->rank = 0;
  for (int axis = 0; axis < input->rank; axis++) {
    if (axes_contain(node->attributes.axes, axis)) {
      require_size(input->dims[axis], dim_of(1), "a squeezed axis");
    } else {
      type_append(output_type(node), input->dims[axis]);
    }
  }
  follow_quantized_axis(arena, node);
}

static void infer_unsqueeze(Arena *arena, Node *node) {
  const Type *input = input_type(node, 0);
  Type *result = output_type(node);
  result->rank = checked_rank(input->rank + node->attributes.axes.count);
  node->attributes.axes = axes_sorted(axes_checked(node->attributes.axes, result->rank));
  for (int axis = 0, next = 0; axis < result->rank; axis++) {
    result->dims[axis] = axes_contain(node->attributes.axes, axis) ? dim_of(1) : input->dims[next++];
  }
  follow_quantized_axis(arena, node);
}

static Value *decompose_squeeze(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  Value *simple = reshape_to(builder, x, output_type(node), false);
  return simple ? simple
                : reshape(builder, x, sizes_of(builder, x, axes_complement(node->attributes.axes, rank_of(x))));
}

static Value *decompose_unsqueeze(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  Value *simple = reshape_to(builder, x, output_type(node), false);
  if (simple) return simple;
  Values sizes = values_new(builder->arena, rank_of(node->outputs.at[0]));
  for (int axis = 0, next = 0; axis < sizes.count; axis++) {
    sizes.at[axis] = axes_contain(node->attributes.axes, axis) ? INTEGERS_OF(builder, 1) : size_of(builder, x, next++);
  }
  return reshape(builder, x, concat(builder, sizes, 0));
}

OPERATOR(SQUEEZE, .required = 1, .types = ALL_TYPES, .traits = MOVES_DATA | VIEW | SOME_AXES, .infer = infer_squeeze,
         .decompose = decompose_squeeze);
// The axes count in the result.
OPERATOR(UNSQUEEZE, .required = 1, .types = ALL_TYPES, .traits = MOVES_DATA | VIEW, .infer = infer_unsqueeze,
         .decompose = decompose_unsqueeze);

static Dim range_length(Arena *arena, const Node *node) {
  double start = 0;
  double limit = 0;
  double step = 0;
  if (!constant_scalar(node->inputs.at[2], &step)) return dim_unknown(arena);
  require(step != 0, "the step is zero");
  if (constant_scalar(node->inputs.at[0], &start) && constant_scalar(node->inputs.at[1], &limit)) {
    double steps = (limit - start) / step;
    double length = fmax(ceil(output_type(node)->dtype == DTYPE_FLOAT32 ? (float)steps : steps), 0);
    require(length < 0x1p62, "the range is too long");
    return dim_of((int64_t)length);
  }
  const Dim *first = value_contents(arena, node->inputs.at[0]);
  const Dim *last = value_contents(arena, node->inputs.at[1]);
  if (!first || !last || step != 1) return dim_unknown(arena);
  Dim length = dim_subtract(arena, *last, *first);
  return dim_is_never_negative(length) ? length : dim_unknown(arena);
}

static void infer_range(Arena *arena, Node *node) {
  for (int i = 0; i < node->inputs.count; i++) require_rank(arena, input_type(node, i), 0, "a bound");
  type_append(output_type(node), range_length(arena, node));
}

static void evaluate_range(const Call *call) {
  const Tensor *result = call->outputs[0];
  for (int64_t i = 0; i < result->dims[0]; i++) {
    if (dtype_in(result->dtype, FLOATS)) {
      tensor_set_real(result, i, tensor_real(call->inputs[0], 0) + (double)i * tensor_real(call->inputs[2], 0));
    } else {
      uint64_t distance = (uint64_t)i * (uint64_t)tensor_integer(call->inputs[2], 0);
      tensor_set_integer(result, i, (int64_t)((uint64_t)tensor_integer(call->inputs[0], 0) + distance));
    }
  }
}

// (start, limit, step), all scalars.
OPERATOR(RANGE, .required = 3, .types = NUMBERS, .infer = infer_range, .evaluate = evaluate_range);
