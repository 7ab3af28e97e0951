#include "ops/slabs.h"

#include "base/numbers.h"
#include "ir/loop.h"
#include "ops/constant.h"
#include "ops/operator.h"
#include "ops/rearranged.h"

enum {
  SLAB_BYTES = 1 << 20,         // it stays in the cache between a recipe's steps
  CHEAP_BYTES = SLAB_BYTES / 4, // a recipe that handles no more may be evaluated anew for each slab
  FEWEST_SLABS = 16,
  WHOLE = -1,   // in place of an axis: every slab needs all of this operand
  NO_AXIS = -2, // a slab of the result is no slab of this operand
};

// Some positions of one axis, and all of the others.
typedef struct {
  int axis;
  int64_t first, count;
} Slab;

// ---- Which recipes can be cut

static int axis_before_reshape(const Type *operand, const Type *result, int axis) {
  Tensor before = tensor_view(operand, NULL);
  Tensor after = tensor_view(result, NULL);
  for (int i = 0; i < before.rank; i++) {
    if (before.dims[i] == after.dims[axis] && tensor_stride(&before, i) == tensor_stride(&after, axis)) return i;
  }
  return NO_AXIS;
}

// The axis of an operand that becomes this one of the result.
static int operand_axis(const Node *recipe, const Type *operand, int axis) {
  const Type *result = output_type(recipe);
  if (recipe->op == OP_TRANSPOSE) return recipe->attributes.axes.at[axis];
  if (op_has(recipe->op, VIEW)) return axis_before_reshape(operand, result, axis);
  if (!op_has(recipe->op, POINTWISE) || is_per_axis(operand->quantization) || is_per_axis(result->quantization))
    return NO_AXIS;
  int own = axis - (result->rank - operand->rank);
  return own < 0 || dim_is(operand->dims[own], 1) ? WHOLE : own;
}

static int operand_count(const Node *recipe) { return op_has(recipe->op, VIEW) ? 1 : recipe->inputs.count; }

static int64_t bytes_handled(const Value *constant) {
  int64_t bytes = type_bytes(&constant->type);
  const Node *recipe = constant->data || constant->decoder ? NULL : constant->producer;
  for (int i = 0; recipe && i < recipe->inputs.count; i++) {
    if (recipe->inputs.at[i]) bytes += bytes_handled(recipe->inputs.at[i]);
  }
  return bytes;
}

static bool is_at_hand(const Value *constant) { return constant->data || bytes_handled(constant) <= CHEAP_BYTES; }

static bool can_cut(const Value *constant, int axis) {
  if (axis == NO_AXIS) return false;
  if (is_at_hand(constant)) return true;
  if (axis == WHOLE || constant->decoder) return false;
  const Node *recipe = constant->producer;
  for (int i = 0; i < operand_count(recipe); i++) {
    const Value *operand = recipe->inputs.at[i];
    if (!operand || !can_cut(operand, operand_axis(recipe, &operand->type, axis))) return false;
  }
  return true;
}

// ---- Evaluating

static void copy_slab(const Tensor *whole, Slab slab, void *destination) {
  int64_t stride = tensor_stride(whole, slab.axis);
  int64_t run = slab.count * stride;
  Loop loop = {0};
  loop_nest(&loop, (Level){tensor_product(whole, 0, slab.axis), {run, whole->dims[slab.axis] * stride}});
  loop_nest(&loop, (Level){run, {1, 1}});
  loop_copy(&loop, destination, tensor_element(whole, slab.first * stride), dtype_size(whole->dtype));
}

static Tensor evaluate_slab(Arena *scratch, const Value *constant, Slab slab) {
  if (slab.axis == WHOLE) return constant_tensor(scratch, constant);
  Tensor result = tensor_view(&constant->type, NULL);
  result.dims[slab.axis] = slab.count;
  if (is_at_hand(constant)) {
    Tensor whole = tensor_view(&constant->type, constant_bytes(scratch, constant));
    result.data = arena_buffer(scratch, tensor_bytes(&result));
    copy_slab(&whole, slab, result.data);
    return result;
  }

  const Node *recipe = constant->producer;
  Tensor *operands = NEW_ARRAY(scratch, Tensor, operand_count(recipe));
  const Tensor **inputs = NEW_ARRAY(scratch, const Tensor *, operand_count(recipe));
  for (int i = 0; i < operand_count(recipe); i++) {
    const Value *operand = recipe->inputs.at[i];
    Slab own = {operand_axis(recipe, &operand->type, slab.axis), slab.first, slab.count};
    operands[i] = evaluate_slab(scratch, operand, own);
    inputs[i] = &operands[i];
  }
  if (op_has(recipe->op, VIEW)) {
    result.data = operands[0].data;
  } else {
    result.data = arena_buffer(scratch, tensor_bytes(&result));
    node_evaluate_into(scratch, recipe, inputs, (const Tensor *[]){&result});
  }
  return result;
}

// A transposition reads each position as a column, and a few of those would waste most of every cache line.
static int64_t positions_in_slab(int64_t size, int64_t position_bytes) {
  enum { WIDE_ENOUGH = 128 };
  return max64(SLAB_BYTES / position_bytes, min64(WIDE_ENOUGH, ceil_divide(size, FEWEST_SLABS)));
}

// Some positions of the loop's outermost level that has to be cut, at one position of those outside it.
static Slice rearranged_part(Arena *scratch, const Rearranged *whole, const Type *type, size_t offset) {
  int64_t element_bytes = dtype_size(type->dtype);
  int64_t position_bytes = type_bytes(type);
  const char *source = whole->data;
  for (const Level *level = whole->loop.levels;; level++) {
    position_bytes /= level->size;
    int64_t first = (int64_t)offset / position_bytes % level->size;
    source += first * level->strides[1] * element_bytes;
    bool reads_columns = level->strides[1] == 1 && level->size >= FEWEST_SLABS;
    if (position_bytes > SLAB_BYTES && !reads_columns) continue;

    int64_t count = min64(positions_in_slab(level->size, position_bytes), level->size - first);
    int64_t stride = count * position_bytes / element_bytes;
    Loop loop = {0};
    for (const Level *inner = level; inner < whole->loop.levels + whole->loop.rank; inner++) {
      int64_t size = inner == level ? count : inner->size;
      stride /= size;
      loop_nest(&loop, (Level){size, {stride, inner->strides[1]}});
    }
    Slice part = {arena_buffer(scratch, (size_t)(count * position_bytes)), (size_t)(count * position_bytes)};
    loop_copy(&loop, (void *)part.data, source, (int)element_bytes);
    return part;
  }
}

Slice constant_part(Arena *scratch, const Value *constant, size_t offset) {
  Tensor whole = tensor_view(&constant->type, NULL);
  bool is_worth_cutting = !constant->data && tensor_bytes(&whole) > SLAB_BYTES;
  Rearranged rearranged;
  if (is_worth_cutting && find_rearranged(constant, &rearranged))
    return rearranged_part(scratch, &rearranged, &constant->type, offset);
  int axis = 0;
  while (axis < whole.rank && whole.dims[axis] == 1) axis++;
  if (!is_worth_cutting || !can_cut(constant, axis))
    return (Slice){constant_bytes(scratch, constant), tensor_bytes(&whole)};

  int64_t position_bytes = (int64_t)tensor_bytes(&whole) / whole.dims[axis];
  int64_t first = (int64_t)offset / position_bytes;
  int64_t count = min64(positions_in_slab(whole.dims[axis], position_bytes), whole.dims[axis] - first);
  Tensor slab = evaluate_slab(scratch, constant, (Slab){axis, first, count});
  return (Slice){slab.data, tensor_bytes(&slab)};
}
