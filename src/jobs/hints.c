#include "jobs/hints.h"

#include <math.h>

#include "base/numbers.h"
#include "ops/constant.h"
#include "ops/operator.h"
#include "ops/recurrent.h"

void hint_bound(Hint *hint, int64_t low, int64_t high) {
  hint->low = hint->is_bounded ? max64(hint->low, low) : low;
  hint->high = hint->is_bounded ? min64(hint->high, high) : high;
  hint->is_bounded = true;
}

static void bound_by_axes(Hint *hint, const Node *node, int first, int64_t count) {
  const Type *data = input_type(node, 0);
  for (int axis = first; axis < first + count && axis < data->rank; axis++) {
    if (dim_is_known(data->dims[axis]))
      hint_bound(hint, node->attributes.wraps ? -data->dims[axis].constant : 0, data->dims[axis].constant - 1);
  }
}

static void merge_hint(Hint *hint, const Hint *other) {
  if (other->is_bounded) hint_bound(hint, other->low, other->high);
  hint->is_mask |= other->is_mask;
  hint->is_setting |= other->is_setting;
  hint->is_sound |= other->is_sound;
  if (other->has_favourite && !hint->has_favourite) {
    hint->has_favourite = true;
    hint->favourite = other->favourite;
  }
}

static void learn_from_parameter(Hint *hint, const Node *node, int operand) {
  const Type *own = input_type(node, operand);
  if (!dtype_in(own->dtype, INTEGERS) || own->rank == UNRANKED || input_type(node, 0)->rank == UNRANKED) return;
  switch (node->op) {
  case OP_GATHER:
  case OP_GATHER_ELEMENTS: bound_by_axes(hint, node, node->attributes.axis, 1); break;
  case OP_GATHER_ND:
  case OP_SCATTER_REDUCE:
  case OP_SCATTER_ND:
    if (operand != 1 || output_type(node)->rank == UNRANKED) break; // a count of rows, or operands never checked
    bound_by_axes(hint, node, node->attributes.batch_dims, own->dims[own->rank - 1].constant);
    break;
  case OP_LSTM:
  case OP_GRU:
  case OP_RNN: hint_bound(hint, 1, max64(input_type(node, RECURRENT_X)->dims[0].constant, 1)); break;
  case OP_SLICE: hint_bound(hint, operand == 1 ? 0 : operand == 2 ? 2 : 1, operand == 2 ? 5 : 1); break;
  default: hint_bound(hint, 1, 3); // sizes, repeats and amounts
  }
}

static bool has_one_element(const Value *value) {
  return type_is_static(&value->type) && type_count(&value->type) == 1;
}

// Not bounded unless the value is a small constant of integers.
static Hint range_of_constant(Arena *arena, const Value *value) {
  enum { MAX_COUNT = 1 << 16 };
  const int64_t *numbers =
      value->is_constant && type_count(&value->type) <= MAX_COUNT ? constant_integers(arena, value) : NULL;
  Hint range = {.low = INT32_MAX, .high = INT32_MIN};
  for (int64_t i = 0; numbers && i < type_count(&value->type); i++) {
    int64_t number = clamp64(numbers[i], INT32_MIN, INT32_MAX);
    range = (Hint){true, min64(range.low, number), max64(range.high, number)};
  }
  return range;
}

// What a sum's result is used for bounds its operand too. Where no range suits all of the constant's elements, the
// highest that one of them needs is taken, since too large a size is valid more often than too small a one.
static void learn_from_offset(Hint *hint, const Hint *result, Hint offsets, bool is_subtracted) {
  if (!result->is_bounded || !offsets.is_bounded) return;
  int64_t low = is_subtracted ? result->low + offsets.high : result->low - offsets.low;
  int64_t high = is_subtracted ? result->high + offsets.low : result->high - offsets.high;
  hint_bound(hint, low, max64(low, high));
}

static void learn_from_arithmetic(Arena *arena, Hint *hint, const Node *node, int operand, const Hint *result) {
  static const Hint no_offset = {.is_bounded = true};
  const Value *own = node->inputs.at[operand];
  const Value *other = node->inputs.at[!operand];
  bool is_float = dtype_in(own->type.dtype, FLOATS);
  switch (node->op) {
  case OP_ADD: learn_from_offset(hint, result, range_of_constant(arena, other), false); break;
  case OP_SUB:
    if (operand == 0)
      learn_from_offset(hint, result, other->is_constant ? range_of_constant(arena, other) : no_offset, true);
    hint->is_mask |= operand == 1 && is_float && constant_is_near(other, 1);
    break;
  case OP_MUL:
  case OP_DIV:
    hint->is_setting |= is_float && has_one_element(own) && !other->is_constant && !has_one_element(other);
    break;
  case OP_EQUAL:
  case OP_NOT_EQUAL: hint->has_favourite |= has_one_element(own) && constant_scalar(other, &hint->favourite); break;
  default: { // compared with positions, it is a length
    Hint positions = op_has(node->op, GIVES_BOOL) ? range_of_constant(arena, other) : (Hint){0};
    if (positions.is_bounded && positions.low == 0 && positions.high > 0)
      hint_bound(hint, positions.high / 2 + 1, positions.high + 1);
  }
  }
}

static void learn_from_node(Arena *arena, Hint *hints, const Node *node) {
  const Hint *inner[2] = {0};
  for (int i = 0; i < COUNT_OF(inner) && node->graphs[i]; i++) inner[i] = find_hints(arena, node->graphs[i]);
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *input = node->inputs.at[i];
    if (!input || input->is_constant) continue;
    Hint *hint = &hints[input->index];
    int parameter = i - (node->op == OP_IF);
    for (int j = 0; j < COUNT_OF(inner) && inner[j] && parameter >= 0; j++) merge_hint(hint, &inner[j][parameter]);
    if (inner[0] || node->op == OP_SHAPE) continue;
    if (!is_data_operand(node, i)) {
      learn_from_parameter(hint, node, i);
    } else if (op_has(node->op, MOVES_DATA) || node->op == OP_CAST) {
      merge_hint(hint, &hints[node->outputs.at[0]->index]);
    } else if (node->op == OP_DECODE_WAV) {
      hint->is_sound = true;
    } else if (op_has(node->op, POINTWISE) && node->inputs.count == 2) {
      learn_from_arithmetic(arena, hint, node, i, &hints[node->outputs.at[0]->index]);
    }
  }
}

Hint *find_hints(Arena *arena, const Graph *graph) {
  Hint *hints = NEW_ARRAY(arena, Hint, graph->value_count);
  for (int i = graph->nodes.count - 1; i >= 0; i--) learn_from_node(arena, hints, graph->nodes.at[i]);
  return hints;
}
