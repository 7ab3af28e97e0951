#include "passes/code_tables.h"

#include "ops/compose.h"

enum { CODE_COUNT = 256, MAX_DEPTH = 6 };

// What each code stands for, lowest first.
static Value *all_reals(Builder *builder, const Type *codes) {
  float reals[CODE_COUNT];
  for (int i = 0; i < CODE_COUNT; i++) {
    int64_t steps = dtype_lowest(codes->dtype) + i - codes->quantization->zero_points[0];
    reals[i] = (float)steps * codes->quantization->scales[0];
  }
  return constant_copy(builder->arena, &(Type){DTYPE_FLOAT32, .rank = 1, .dims = {dim_of(CODE_COUNT)}}, reals);
}

static bool is_single(const Value *value) { return value->is_constant && type_count(&value->type) == 1; }

// The value for each code, as a constant; NULL if it depends on more than the `codes`, which are set when first met.
static Value *tabulate(Builder *builder, Value *value, Value **codes, int depth) {
  if (value->is_constant) return is_single(value) ? as_scalar(builder, value) : NULL;
  const Node *node = value->producer;
  if (!node || depth > MAX_DEPTH || !op_has(node->op, POINTWISE) || node_computes_on_codes(node)) return NULL;
  if (node->op == OP_DEQUANTIZE) {
    Value *source = node->inputs.at[0];
    if (dtype_bits(source->type.dtype) != 8 || is_per_axis(source->type.quantization) ||
        value->type.dtype != DTYPE_FLOAT32)
      return NULL;
    if (is_single(source)) {
      int64_t position = *constant_integers(builder->arena, source) - dtype_lowest(source->type.dtype);
      return take(builder, all_reals(builder, &source->type), 0, position);
    }
    if (!*codes) *codes = source;
    return *codes == source ? all_reals(builder, &source->type) : NULL;
  }
  if (!node_can_evaluate(node) || op_has(node->op, CONVERTS)) return NULL;
  Values operands = values_copy(builder->arena, node->inputs);
  for (int i = 0; i < operands.count; i++) {
    operands.at[i] = tabulate(builder, operands.at[i], codes, depth + 1);
    if (!operands.at[i]) return NULL;
  }
  return build_like(builder, node, operands);
}

CodeTable find_code_table(Builder *builder, Value *reals) {
  CodeTable table = {0};
  table.reals = tabulate(builder, reals, &table.codes, 0);
  return table.codes && same_shape(&table.codes->type, &reals->type) ? table : (CodeTable){0};
}

Value *look_up_codes(Builder *builder, Value *codes, Value *results) {
  Value *positions = cast(builder, retype(builder, codes, NULL), DTYPE_INT32);
  if (codes->type.dtype == DTYPE_INT8) positions = with_number(builder, OP_SUB, positions, INT8_MIN);
  return gather(builder, results, positions, 0);
}
