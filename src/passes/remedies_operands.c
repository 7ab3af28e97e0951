// Remedies that change the types or the form of a node's operands.
#include <math.h>

#include "base/numbers.h"
#include "ops/windows.h"
#include "passes/remedies.h"

Value *remedy_dequantize(const Objection *objection) {
  Builder *builder = objection->builder;
  const Node *node = objection->node;
  Values inputs = values_copy(builder->arena, node->inputs);
  for (int i = 0; i < inputs.count; i++) {
    if (!is_data_operand(node, i) || !inputs.at[i]->type.quantization) continue;
    inputs.at[i] = dequantize(builder, inputs.at[i]);
  }
  Attributes attributes = node->attributes;
  attributes.quantization = NULL;
  if (!op_has(node->op, CONVERTS)) attributes.dtype = DTYPE_UNKNOWN;

  Values results = editable_members(builder, build_changed(builder, node, &attributes, inputs));
  for (int i = 0; i < results.count; i++) {
    const Type *type = &node->outputs.at[i]->type;
    if (!type->quantization) continue;
    results.at[i] = quantize(builder, results.at[i], type->dtype, type->quantization);
  }
  return build_tuple(builder, results);
}

// The same zero points, with a scale of 1 or, to keep the numbers' magnitudes, the power of two below each scale.
static const Quantization *exact_steps(Arena *arena, const Quantization *quantization, bool keeps_magnitudes) {
  float *scales = NEW_ARRAY(arena, float, quantization->count);
  for (int i = 0; i < quantization->count; i++) {
    float own = fminf(fmaxf(fabsf(quantization->scales[i]), 0x1p-40F), 0x1p40F);
    scales[i] = keeps_magnitudes ? ldexpf(1, ilogbf(own)) : 1;
  }
  return quantization_new(arena, quantization->axis, quantization->count, scales, quantization->zero_points);
}

// Sums of whole numbers are exact in float32 up to 2^24, so the one rounding is that of the final scaling. Powers of
// two change none of that, and keep the sums in range where the verdict says that a runtime may take float16.
Value *remedy_sum_codes(const Objection *objection) {
  Builder *builder = objection->builder;
  Arena *arena = builder->arena;
  const Node *node = objection->node;
  const Quantization *units[3];
  for (int i = 0; i < 2; i++)
    units[i] = exact_steps(arena, input_type(node, i)->quantization, objection->verdict.dtype == DTYPE_FLOAT16);
  units[2] = product_quantization(arena, units[0], units[1]);
  Values steps = values_copy(arena, node->inputs);
  for (int i = 0; i < steps.count && i < COUNT_OF(units); i++) {
    if (steps.at[i]) steps.at[i] = dequantize(builder, retype(builder, steps.at[i], units[i]));
  }
  Attributes attributes = node->attributes;
  attributes.dtype = DTYPE_UNKNOWN;
  attributes.quantization = NULL;
  Value *sums = build_changed(builder, node, &attributes, steps);

  const Type *result = output_type(node);
  const Quantization *weight = input_type(node, 1)->quantization;
  float *factors = NEW_ARRAY(arena, float, weight->count);
  for (int i = 0; i < weight->count; i++)
    factors[i] = input_type(node, 0)->quantization->scales[0] * weight->scales[i] / result->quantization->scales[0] /
                 units[2]->scales[i];
  Value *factor = constant_copy(arena, &(Type){DTYPE_FLOAT32, .rank = 1, .dims = {dim_of(weight->count)}}, factors);
  Value *scaled = binary(builder, OP_MUL, sums, along_axis(builder, factor, result_channel_axis(node), result->rank));
  Attributes rounding = {.dtype = result->dtype, .quantization = exact_steps(arena, result->quantization, false)};
  return retype(builder, build(builder, OP_QUANTIZE, &rounding, VALUES(scaled)), result->quantization);
}

Value *remedy_compute_as(const Objection *objection) {
  Builder *builder = objection->builder;
  const Node *node = objection->node;
  Values inputs = values_copy(builder->arena, node->inputs);
  for (int i = 0; i < inputs.count; i++) {
    if (is_data_operand(node, i))
      inputs.at[i] = cast(builder, retype(builder, inputs.at[i], NULL), objection->verdict.dtype);
  }
  Values results = editable_members(builder, build_like(builder, node, inputs));
  for (int i = 0; i < results.count; i++) {
    DType dtype = node->outputs.at[i]->type.dtype;
    if (results.at[i]->type.dtype == dtype) continue;
    Attributes narrowing = {.dtype = dtype, .may_skip_rounding = dtype_in(dtype, HALF_FLOATS)};
    results.at[i] = build(builder, OP_CAST, &narrowing, VALUES(results.at[i]));
    results.at[i] = retype(builder, results.at[i], node->outputs.at[i]->type.quantization);
  }
  return build_tuple(builder, results);
}

static Value *saturated_constant(Builder *builder, const Value *constant, DType dtype) {
  const int64_t *numbers = constant_integers(builder->arena, constant);
  Type type = constant->type;
  type.dtype = dtype;
  Tensor tensor = tensor_new(builder->arena, &type);
  for (int64_t i = 0, count = tensor_count(&tensor); i < count; i++) {
    tensor_set_integer(&tensor, i, clamp64(numbers[i], dtype_lowest(dtype), dtype_highest(dtype)));
  }
  return constant_copy(builder->arena, &type, tensor.data);
}

// Redoes a chain of shape arithmetic in the other type, so that no cast remains. A bound that means "to the end"
// saturates.
static Value *convert_indices(Builder *builder, Value *value, DType dtype, bool may_be_huge, int depth) {
  enum { MAX_DEPTH = 10 };
  if (value->type.dtype == dtype) return value;
  if (value->is_constant) return saturated_constant(builder, value, dtype);
  const Node *node = value->producer;
  if (node && node->op == OP_SHAPE) return build(builder, OP_SHAPE, ATTRIBUTES(.dtype = dtype), node->inputs);
  if (node && node->op == OP_CAST && input_type(node, 0)->dtype == DTYPE_INT32)
    return cast(builder, node->inputs.at[0], dtype);
  if (node && value->contents && depth < MAX_DEPTH && op_has(node->op, MOVES_DATA | POINTWISE) &&
      !op_has(node->op, CONVERTS)) {
    Values inputs = values_copy(builder->arena, node->inputs);
    for (int i = 0; i < inputs.count; i++) {
      if (is_data_operand(node, i))
        inputs.at[i] = convert_indices(builder, inputs.at[i], dtype, may_be_huge, depth + 1);
    }
    return build_like(builder, node, inputs);
  }
  if (may_be_huge && dtype == DTYPE_INT32) {
    value = with_number(builder, OP_MAX, with_number(builder, OP_MIN, value, INT32_MAX), -INT32_MAX);
  }
  return cast(builder, value, dtype);
}

static void require_sizes_fit(Values tensors, DType dtype) {
  for (int i = 0; i < tensors.count; i++) {
    for (int axis = 0; tensors.at[i] && axis < tensors.at[i]->type.rank; axis++) {
      Dim size = tensors.at[i]->type.dims[axis];
      require(!dim_is_known(size) || size.constant <= dtype_highest(dtype),
              "the size %lld does not fit in %s, as the target needs", (long long)size.constant, dtype_name(dtype));
    }
  }
}

Value *remedy_parameters_as(const Objection *objection) {
  Builder *builder = objection->builder;
  const Node *node = objection->node;
  require_sizes_fit(node->inputs, objection->verdict.dtype);
  require_sizes_fit(node->outputs, objection->verdict.dtype);
  Values inputs = values_copy(builder->arena, node->inputs);
  for (int i = 0; i < inputs.count; i++) {
    if (!inputs.at[i] || is_data_operand(node, i) || !dtype_in(inputs.at[i]->type.dtype, INTEGERS)) continue;
    inputs.at[i] = convert_indices(builder, inputs.at[i], objection->verdict.dtype, node->op == OP_SLICE, 0);
  }
  return build_like(builder, node, inputs);
}

static bool has_negative_element(Arena *arena, const Value *constant) {
  const int64_t *numbers = constant_integers(arena, constant);
  for (int64_t i = 0, count = type_count(&constant->type); i < count; i++) {
    if (numbers[i] < 0) return true;
  }
  return false;
}

// The sizes of the axes that the node's indices point into.
static Value *indexed_sizes(Builder *builder, const Node *node) {
  Value *data = node->inputs.at[0];
  if (op_has(node->op, ONE_AXIS)) return take(builder, size_of(builder, data, node->attributes.axis), 0, 0);
  const Value *indices = node->inputs.at[1];
  int first = node->attributes.batch_dims;
  return sizes_of(builder, data, axes_range(first, first + (int)indices->type.dims[rank_of(indices) - 1].constant));
}

Value *remedy_wrap_indices(const Objection *objection) {
  Builder *builder = objection->builder;
  Node changed = *objection->node;

  Value *indices = changed.inputs.at[1];
  changed.attributes.wraps = false;
  if (!indices->is_constant || has_negative_element(builder->arena, indices)) {
    Value *sizes = indexed_sizes(builder, &changed);
    // Not a remainder: an index that is out of range must stay an error.
    Value *wrapped = binary(builder, OP_ADD, indices, convert_indices(builder, sizes, indices->type.dtype, false, 0));
    indices = where(builder, with_number(builder, OP_LESS, indices, 0), wrapped, indices);
  }
  return build_with_input(builder, &changed, 1, indices);
}

Value *remedy_add_bias(const Objection *objection) {
  Arena *arena = objection->builder->arena;
  const Node *node = objection->node;
  const Type *result = output_type(node);
  Type type = {result->dtype, .rank = 1, .dims = {result->dims[channel_axis(&node->attributes, result->rank)]}};
  if (result->quantization) {
    type.dtype = DTYPE_INT32;
    type.quantization =
        product_quantization(arena, input_type(node, 0)->quantization, input_type(node, 1)->quantization);
  }
  Value *zeros = constant_copy(arena, &type, arena_array(arena, (size_t)type_bytes(&type), 1));
  return build_with_input(objection->builder, node, 2, zeros);
}

Value *remedy_dense_form(const Objection *objection) {
  Builder *builder = objection->builder;
  const Node *node = objection->node;
  Attributes attributes = node->attributes;
  Value *x = node->inputs.at[0];
  Value *weight = node->inputs.at[1];
  if (attributes.transpose_a) x = transpose(builder, x, permutation_swapping(rank_of(x), -1, -2));
  if (!attributes.transpose_b) weight = transpose(builder, weight, AXES(1, 0));
  attributes.transpose_a = false;
  attributes.transpose_b = true;
  return build_changed(builder, node, &attributes, VALUES(x, weight, node_input(node, 2)));
}
