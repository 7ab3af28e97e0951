// Padding, which may also cut.
#include "base/numbers.h"
#include "ir/loop.h"
#include "ops/compose.h"
#include "ops/slicing.h"

static bool cuts_too_much(Dim size, const Dim *amounts) {
  if (!dim_is_known(size) || !dim_is_known(amounts[0]) || !dim_is_known(amounts[1])) return false;
  return min64(amounts[0].constant, 0) + min64(amounts[1].constant, 0) < -size.constant;
}

static void infer_pad(Arena *arena, Node *node) {
  Type *result = output_type(node);
  const Dim *amounts = operand_pairs(arena, node->inputs.at[1], result->rank, "the padding");
  if (node_input(node, 2)) require_rank(arena, input_type(node, 2), 0, "the padding value");
  for (int axis = 0; axis < result->rank; axis++, amounts += 2) {
    Dim size = dim_add(arena, result->dims[axis], dim_add(arena, amounts[0], amounts[1]));
    require(node->attributes.fill == FILL_CONSTANT || !cuts_too_much(result->dims[axis], amounts),
            "it cuts more from axis %d than there is, and leaves nothing to pad with", axis);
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
      tensor_copy_box(&box, result, first + position * stride, result, first + source * stride);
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
  tensor_copy_box(&box, result, to, input, from);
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

static bool may_cut_axis(Arena *arena, const Node *node, int axis) {
  const Dim *amounts = operand_pairs(arena, node->inputs.at[1], input_type(node, 0)->rank, "the padding");
  const Dim *own = amounts + 2 * (ptrdiff_t)axis;
  return pad_may_cut(node, &own[0]) || pad_may_cut(node, &own[1]);
}

static Value *amounts_along(Builder *builder, const Node *node, int axis) {
  return cast(builder, take(builder, node->inputs.at[1], 0, axis), DTYPE_INT64);
}

// The slices come last, since a cut at one end may reach into the padding at the other.
static Value *pad_and_cut(Builder *builder, const Node *node) {
  Axes cut = {0};
  for (int axis = 0; axis < input_type(node, 0)->rank; axis++) {
    if (may_cut_axis(builder->arena, node, axis)) axes_append(&cut, axis);
  }
  if (!cut.count) return NULL;
  Attributes attributes = node->attributes;
  attributes.may_cut = false;
  Value *additions = with_number(builder, OP_MAX, node->inputs.at[1], 0);
  Value *x = build_changed(builder, node, &attributes, VALUES(node->inputs.at[0], additions, node_input(node, 2)));
  for (int i = 0; i < cut.count; i++) x = cut_axis(builder, x, cut.at[i], amounts_along(builder, node, cut.at[i]));
  return x;
}

static Value *cut_and_repeat(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  const Dim *known = operand_pairs(builder->arena, node->inputs.at[1], rank_of(x), "the padding");
  for (int axis = 0; axis < rank_of(x); axis++, known += 2) {
    if (dim_is(known[0], 0) && dim_is(known[1], 0)) continue;
    Value *amounts = amounts_along(builder, node, axis);
    if (may_cut_axis(builder->arena, node, axis)) x = cut_axis(builder, x, axis, amounts);
    x = repeat_along_axis(builder, node->attributes.fill, x, axis, amounts);
  }
  return x;
}

static Value *decompose_pad(Builder *builder, const Node *node) {
  return node->attributes.fill == FILL_CONSTANT ? pad_and_cut(builder, node) : cut_and_repeat(builder, node);
}

// (x, amounts [rank, 2], scalar value?). A negative amount cuts, before anything is filled; a computed one is negative
// only if `may_cut`. Without a value, the padding is zero bits.
OPERATOR(PAD, .types = ALL_TYPES, .required = 2, .optional = 1, .parameters = OPERAND(1), .traits = MOVES_DATA,
         .infer = infer_pad, .evaluate = evaluate_pad, .decompose = decompose_pad);
