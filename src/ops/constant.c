#include "ops/constant.h"

#include <math.h>

#include "base/map.h"
#include "ops/indexing.h"

enum {
  SMALL_CONSTANT_BYTES = 1024, // these are always evaluated and aligned, and are compared by content
  MAX_RECIPE_SIZE = 32,
};

static Value *new_constant(Arena *arena, const Type *type, const void *data, Slice identity) {
  Value *constant = value_new(arena, type, NULL);
  constant->is_constant = true;
  constant->data = data;
  constant->fingerprint = hash_bytes(type_hash(type), identity);
  return constant;
}

Value *constant_copy(Arena *arena, const Type *type, const void *data) {
  size_t size = (size_t)type_bytes(type);
  return new_constant(arena, type, arena_copy(arena, data, size), (Slice){data, size});
}

Value *constant_view(Arena *arena, const Type *type, const void *data) {
  if (type_bytes(type) <= SMALL_CONSTANT_BYTES) return constant_copy(arena, type, data);
  return new_constant(arena, type, data, SLICE_OF(data));
}

static const void *decoded_bytes(Arena *arena, const Type *type, const Decoder *decoder) {
  Tensor elements = tensor_new(arena, type);
  decoder->decode(decoder->source, &elements);
  return elements.data;
}

Value *constant_decoded(Arena *arena, const Type *type, Decoder decoder) {
  bool is_small = type_bytes(type) <= SMALL_CONSTANT_BYTES;
  Value *constant = is_small ? constant_copy(arena, type, decoded_bytes(arena, type, &decoder))
                             : new_constant(arena, type, NULL, SLICE_OF(decoder));
  constant->decoder = arena_copy(arena, &decoder, sizeof decoder);
  return constant;
}

size_t packed_size(const Type *type) { return (size_t)(type_count(type) * dtype_bits(type->dtype) + 7) / 8; }

static void unpack(const void *source, const Tensor *elements) {
  const uint8_t *packed = source;
  uint8_t *unpacked = elements->data;
  size_t bits = (size_t)dtype_bits(elements->dtype);
  for (size_t i = 0, count = tensor_bytes(elements); i < count; i++)
    unpacked[i] = packed[i * bits / 8] >> (i * bits % 8) & ((1U << bits) - 1);
}

Value *constant_unpacked(Arena *arena, const Type *type, const void *packed) {
  if (dtype_bits(type->dtype) >= 8) return constant_view(arena, type, packed);
  return constant_decoded(arena, type, (Decoder){unpack, packed});
}

const void *constant_packed_bytes(Arena *scratch, const Value *constant) {
  size_t bits = (size_t)dtype_bits(constant->type.dtype);
  if (bits >= 8) return constant_bytes(scratch, constant);
  if (constant->decoder && constant->decoder->decode == unpack) return constant->decoder->source;
  const uint8_t *unpacked = constant_bytes(scratch, constant);
  uint8_t *packed = NEW_ARRAY(scratch, uint8_t, packed_size(&constant->type));
  for (size_t i = 0, count = (size_t)type_count(&constant->type); i < count; i++)
    packed[i * bits / 8] |= (uint8_t)((unpacked[i] & ((1U << bits) - 1)) << (i * bits % 8));
  return packed;
}

static Tensor recipe_operand(Arena *scratch, const Node *recipe, int index) {
  const Value *operand = recipe->inputs.at[index];
  if (recipe->op == OP_SHAPE) return tensor_view(&operand->type, NULL);
  if (only_copies_from(recipe, index)) return tensor_view(&operand->type, constant_bytes(scratch, operand));
  return constant_tensor(scratch, operand);
}

// Evaluates all the outputs of a recipe into `arena`.
static Tensor *evaluate_recipe(Arena *arena, const Node *recipe) {
  Arena *scratch = arena_new(arena);
  Tensor *operands = NEW_ARRAY(scratch, Tensor, recipe->inputs.count);
  const Tensor **inputs = NEW_ARRAY(scratch, const Tensor *, recipe->inputs.count);
  for (int i = 0; i < recipe->inputs.count; i++) {
    if (!recipe->inputs.at[i]) continue;
    operands[i] = recipe_operand(scratch, recipe, i);
    inputs[i] = &operands[i];
  }
  Tensor *results = NEW_ARRAY(arena, Tensor, recipe->outputs.count);
  const Tensor **outputs = NEW_ARRAY(scratch, const Tensor *, recipe->outputs.count);
  for (int i = 0; i < recipe->outputs.count; i++) {
    results[i] = tensor_new(arena, &recipe->outputs.at[i]->type);
    outputs[i] = &results[i];
  }
  if (op_has(recipe->op, VIEW)) {
    memcpy(results[0].data, operands[0].data, tensor_bytes(&results[0]));
  } else {
    node_evaluate_into(scratch, recipe, inputs, outputs);
  }
  arena_free(scratch);
  return results;
}

void constant_fold(Arena *arena, Node *node) {
  uint64_t fingerprint = hash_number(attributes_hash(&node->attributes), node->op);
  int recipe_size = 1;
  bool is_trainable = false;
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *input = node->inputs.at[i];
    fingerprint = hash_number(fingerprint, input ? input->fingerprint : 0);
    if (input && !input->data) recipe_size += input->recipe_size;
    is_trainable |= input && input->is_trainable;
  }

  const void *viewed = op_has(node->op, VIEW) ? node->inputs.at[0]->data : NULL;
  bool is_small = type_bytes(output_type(node)) <= SMALL_CONSTANT_BYTES;
  bool is_eager = !viewed && (is_small || node->outputs.count > 1 || recipe_size > MAX_RECIPE_SIZE);
  const Tensor *results = is_eager ? evaluate_recipe(arena, node) : NULL;
  for (int i = 0; i < node->outputs.count; i++) {
    Value *output = node->outputs.at[i];
    size_t size = (size_t)type_bytes(&output->type);
    output->is_constant = true;
    output->is_trainable = is_trainable && dtype_in(output->type.dtype, FLOATS);
    output->name = node->inputs.at[0]->name;
    output->data = results ? results[i].data : viewed;
    output->recipe_size = recipe_size;
    output->fingerprint = size <= SMALL_CONSTANT_BYTES
                              ? hash_bytes(type_hash(&output->type), (Slice){output->data, size})
                              : hash_number(fingerprint, (uint64_t)i);
  }
}

const void *constant_bytes(Arena *scratch, const Value *constant) {
  require(constant->is_constant, "internal error: a computed value is taken for a constant");
  if (constant->data) return constant->data;
  if (constant->decoder) return decoded_bytes(scratch, &constant->type, constant->decoder);
  const Node *recipe = constant->producer;
  if (op_has(recipe->op, VIEW)) return constant_bytes(scratch, recipe->inputs.at[0]);
  return evaluate_recipe(scratch, recipe)->data;
}

Tensor constant_tensor(Arena *scratch, const Value *constant) {
  Tensor tensor = tensor_view(&constant->type, constant_bytes(scratch, constant));
  return dtype_is_aligned(tensor.dtype, tensor.data) ? tensor : tensor_copy(scratch, &tensor);
}

bool constant_scalar(const Value *value, double *scalar) {
  if (!value || !value->is_constant || value->type.quantization || type_count(&value->type) != 1) return false;
  if (!dtype_in(value->type.dtype, PLAIN_TYPES | SMALL_FLOATS | SMALL_INTEGERS)) return false;
  Tensor tensor = tensor_view(&value->type, value->data);
  *scalar = tensor_real(&tensor, 0);
  return true;
}

bool constant_is_near(const Value *value, double expected) {
  double scalar = 0;
  return constant_scalar(value, &scalar) && !value->is_trainable && fabs(scalar - expected) <= 2e-7 * fabs(expected);
}

bool constant_is_all(Arena *arena, const Value *value, double expected) {
  if (!value->is_constant || value->is_trainable || value->type.quantization) return false;
  Arena *scratch = arena_new(arena);
  Tensor tensor = constant_tensor(scratch, value);
  int64_t count = tensor_count(&tensor);
  int64_t matching = 0;
  while (matching < count && tensor_real(&tensor, matching) == expected) matching++;
  arena_free(scratch);
  return matching == count;
}

const int64_t *constant_integers(Arena *arena, const Value *value) {
  if (!value || !value->is_constant || !dtype_in(value->type.dtype, INTEGERS | SMALL_INTEGERS | BOOLEANS)) return NULL;
  Tensor tensor = constant_tensor(arena, value);
  return tensor.dtype == DTYPE_INT64 ? tensor.data : tensor_converted(arena, &tensor, DTYPE_INT64).data;
}

bool value_is_weight(const Value *value) {
  const Node *producer = value->producer;
  if (value->is_constant || !producer) return value->is_constant;
  bool is_weight = producer->op == OP_CAST || producer->op == OP_DEQUANTIZE || producer->op == OP_DEQUANTIZE_BLOCKS;
  for (int i = 0; is_weight && i < producer->inputs.count; i++)
    is_weight = !producer->inputs.at[i] || producer->inputs.at[i]->is_constant;
  return is_weight;
}
