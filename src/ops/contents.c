// Symbolic contents of small integer tensors, so that chains of shape arithmetic give types and often fold away.
#include "ops/constant.h"
#include "ops/operator.h"

enum { MAX_CONTENTS = 64, MAX_OPERAND_LENGTH = 1 << 16 };

static bool can_have_contents(const Type *type, int64_t limit) {
  return type_is_static(type) && !type->quantization && dtype_in(type->dtype, INDEX_TYPES | BOOLEANS) &&
         type_count(type) <= limit;
}

int vector_length(Arena *arena, const Value *value, const char *what) {
  const Type *type = &value->type;
  require(dtype_in(type->dtype, INDEX_TYPES) && type->rank <= 1, "%s is %s, not a vector of int32 or int64", what,
          type_text(arena, type));
  if (!type_is_static(type)) return -1;
  require(type_count(type) <= MAX_OPERAND_LENGTH, "%s is too long", what);
  return (int)type_count(type);
}

const Dim *value_contents(Arena *arena, const Value *value) {
  if (!value->is_constant) return value->contents;
  if (!can_have_contents(&value->type, MAX_OPERAND_LENGTH)) return NULL;
  const int64_t *numbers = constant_integers(arena, value);
  int64_t count = type_count(&value->type);
  Dim *contents = NEW_ARRAY(arena, Dim, count);
  for (int64_t i = 0; i < count; i++) contents[i] = dim_of(numbers[i]);
  return contents;
}

static const Dim *contents_or_symbols(Arena *arena, const Value *value, int64_t count) {
  const Dim *known = value_contents(arena, value);
  if (known) return known;
  Dim *symbols = NEW_ARRAY(arena, Dim, count);
  for (int64_t i = 0; i < count; i++) symbols[i] = dim_unknown_number(arena);
  return symbols;
}

const Dim *operand_contents(Arena *arena, const Value *value, int count, const char *what) {
  const Type *type = &value->type;
  bool fits = type->rank <= 1 && (!type_is_static(type) || type_count(type) == count);
  require(dtype_in(type->dtype, INDEX_TYPES) && fits, "%s is %s, where %d integers are needed", what,
          type_text(arena, type), count);
  return contents_or_symbols(arena, value, count);
}

const Dim *operand_pairs(Arena *arena, const Value *value, int count, const char *what) {
  const Type *type = &value->type;
  bool fits = type->rank == UNRANKED || (type->rank == 2 && !dim_conflict(type->dims[0], dim_of(count)) &&
                                         !dim_conflict(type->dims[1], dim_of(2)));
  require(dtype_in(type->dtype, INDEX_TYPES) && fits, "%s is %s, where %d pairs of integers are needed", what,
          type_text(arena, type), count);
  return contents_or_symbols(arena, value, 2 * count);
}

// Runs the operator's own kernel on the positions of the elements, and so learns where each goes.
static const Dim *move_contents(Arena *arena, const Node *node) {
  LIST(Dim) elements = {0};
  APPEND(arena, elements, dim_of(0)); // position 0 is what a kernel pads with
  Tensor *operands = NEW_ARRAY(arena, Tensor, node->inputs.count);
  const Tensor **inputs = NEW_ARRAY(arena, const Tensor *, node->inputs.count);
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *input = node->inputs.at[i];
    if (!input) continue;
    inputs[i] = &operands[i];
    if (!is_data_operand(node, i)) {
      if (!input->is_constant) return NULL;
      operands[i] = constant_tensor(arena, input);
      continue;
    }
    if (!can_have_contents(&input->type, MAX_CONTENTS)) return NULL;
    Type positions = input->type;
    positions.dtype = DTYPE_INT64;
    operands[i] = tensor_new(arena, &positions);
    const Dim *contents = contents_or_symbols(arena, input, type_count(&positions));
    for (int64_t j = 0; j < type_count(&positions); j++) {
      tensor_set_integer(&operands[i], j, elements.count);
      APPEND(arena, elements, contents[j]);
    }
  }

  Type type = *output_type(node);
  type.dtype = DTYPE_INT64;
  Tensor moved = tensor_new(arena, &type);
  node_evaluate_into(arena, node, inputs, (const Tensor *[]){&moved});
  Dim *contents = NEW_ARRAY(arena, Dim, tensor_count(&moved));
  for (int64_t i = 0; i < tensor_count(&moved); i++) contents[i] = elements.at[tensor_integer(&moved, i)];
  return contents;
}

static Dim compare_dims(Arena *arena, Op op, Dim a, Dim b) {
  Dim difference = dim_subtract(arena, a, b);
  Dim one = dim_of(1);
  bool is_greater = dim_is_never_negative(dim_subtract(arena, difference, one));
  bool is_less = dim_is_never_negative(dim_subtract(arena, dim_subtract(arena, b, a), one));
  if (dim_is(difference, 0) || is_greater || is_less) return dim_of(operators[op]->integer(is_greater, is_less));
  if (dim_is_never_negative(difference) && (op == OP_LESS || op == OP_GREATER_EQUAL)) return dim_of(op != OP_LESS);
  return dim_unknown_number(arena);
}

static Dim combine_dims(Arena *arena, Op op, Dim a, Dim b, Dim c) {
  const int64_t huge = (int64_t)1 << 40; // a slice's "to the end" takes part in no arithmetic
  if (op == OP_WHERE) return dim_is_known(a) ? (a.constant ? b : c) : dim_unknown_number(arena);
  if (a.constant < -huge || a.constant > huge || b.constant < -huge || b.constant > huge) {
    return dim_unknown_number(arena);
  }
  if (dim_is_known(a) && dim_is_known(b) && op != OP_MUL && operators[op]->integer) {
    return dim_of(operators[op]->integer(a.constant, b.constant));
  }
  bool divides_sizes = dim_is_never_negative(a) && dim_is_never_negative(b) && !dim_is(b, 0);
  switch (op) {
  case OP_ADD: return dim_add(arena, a, b);
  case OP_SUB: return dim_subtract(arena, a, b);
  case OP_MUL: return dim_multiply(arena, a, b);
  case OP_NEG: return dim_multiply(arena, a, dim_of(-1));
  case OP_DIV:
  case OP_FLOOR_DIV: return divides_sizes ? dim_divide(arena, a, b) : dim_unknown_number(arena);
  case OP_EQUAL:
  case OP_NOT_EQUAL:
  case OP_LESS:
  case OP_LESS_EQUAL:
  case OP_GREATER:
  case OP_GREATER_EQUAL: return compare_dims(arena, op, a, b);
  default: return dim_unknown_number(arena);
  }
}

static const Dim *combine_contents(Arena *arena, const Node *node) {
  int64_t count = type_count(output_type(node));
  Dim *operands[3] = {NEW_ARRAY(arena, Dim, count), NEW_ARRAY(arena, Dim, count), NEW_ARRAY(arena, Dim, count)};
  for (int i = 0; i < node->inputs.count; i++) {
    if (!can_have_contents(input_type(node, i), MAX_CONTENTS)) return NULL;
    int64_t own_count = type_count(input_type(node, i));
    if (own_count != 1 && own_count != count) return NULL;
    const Dim *contents = contents_or_symbols(arena, node->inputs.at[i], own_count);
    for (int64_t j = 0; j < count; j++) operands[i][j] = contents[own_count == 1 ? 0 : j];
  }
  for (int64_t j = 0; j < count; j++) {
    operands[0][j] = combine_dims(arena, node->op, operands[0][j], operands[1][j], operands[2][j]);
  }
  return operands[0];
}

static const Dim *find_contents(Arena *arena, const Node *node) {
  if (node->op == OP_SHAPE) return input_type(node, 0)->rank == UNRANKED ? NULL : input_type(node, 0)->dims;
  bool knows_any = false;
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *input = node->inputs.at[i];
    knows_any |= input && (input->contents || (input->is_constant && node->op == OP_CONCAT));
  }
  if (!knows_any) return NULL;
  bool keeps_numbers = node->op == OP_CAST && output_type(node)->dtype != DTYPE_BOOL;
  if (keeps_numbers || op_has(node->op, VIEW)) return node->inputs.at[0]->contents;
  if (op_has(node->op, MOVES_DATA) && node_can_evaluate(node)) return move_contents(arena, node);
  return op_has(node->op, POINTWISE) && !op_has(node->op, CONVERTS) ? combine_contents(arena, node) : NULL;
}

Value *propagate_contents(Arena *arena, Node *node) {
  Value *result = node->outputs.at[0];
  if (node->graphs[0] || node->outputs.count > 1 || !can_have_contents(&result->type, MAX_CONTENTS)) return NULL;
  result->contents = find_contents(arena, node);
  if (!result->contents) return NULL;

  int64_t storage[MAX_CONTENTS];
  Tensor known = tensor_view(&result->type, storage);
  for (int64_t i = 0; i < tensor_count(&known); i++) {
    if (!dim_is_known(result->contents[i])) return NULL;
    tensor_set_integer(&known, i, result->contents[i].constant);
  }
  return constant_copy(arena, &result->type, storage);
}
