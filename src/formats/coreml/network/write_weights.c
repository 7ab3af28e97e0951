// Weights, in the encoding that they came in wherever a NeuralNetwork has it.
#include <math.h>

#include "base/numbers.h"
#include "formats/coreml/network/writer.h"
#include "ops/blocks.h"

Value *plain_weight(Writer *writer, const Value *weight) {
  Builder *builder = folding_builder(writer->arena);
  return cast(builder, retype(builder, decoded_weight(writer->arena, weight), NULL), DTYPE_FLOAT32);
}

// ---- Floats

static bool is_stored_in_halves(const Value *weight) {
  const Node *widening = weight->is_constant ? NULL : producer_of(weight, OP_CAST);
  return (widening ? input_type(widening, 0) : &weight->type)->dtype == DTYPE_FLOAT16;
}

bool keeps_halves(Arena *arena, const Value *weight, const Value *bias) {
  if (!is_stored_in_halves(weight)) return false;
  if (!bias || is_stored_in_halves(bias)) return true;
  if (!bias->is_constant) return false;
  Tensor numbers = constant_tensor(arena, bias);
  Tensor halves = tensor_converted(arena, &numbers, DTYPE_FLOAT16);
  for (int64_t i = 0; i < tensor_count(&numbers); i++) {
    if (tensor_real(&halves, i) != tensor_real(&numbers, i)) return false;
  }
  return true;
}

static void put_floats(Message *message, int field, const Value *numbers) {
  put_payload(message, field, constant_payload(numbers));
}

// ---- Codes

typedef struct {
  const Value *codes; // unsigned, or int8, which is moved up by 128
  int bits;
} Packing;

static const void *pack_codes(Arena *scratch, const void *source) {
  const Packing *packing = source;
  const uint8_t *codes = constant_bytes(scratch, packing->codes);
  int64_t count = type_count(&packing->codes->type);
  uint8_t shift = dtype_lowest(packing->codes->type.dtype) < 0 ? (uint8_t)(1U << (packing->bits - 1)) : 0;
  uint8_t *bytes = NEW_ARRAY(scratch, uint8_t, ceil_divide(count * packing->bits, 8) + 1);
  for (int64_t i = 0, position = 0; i < count; i++, position += packing->bits) {
    unsigned window = ((codes[i] + shift) & ((1U << packing->bits) - 1)) << (16 - packing->bits - position % 8);
    bytes[position / 8] |= (uint8_t)(window >> 8);
    bytes[position / 8 + 1] |= (uint8_t)window;
  }
  return bytes;
}

// Returns the QuantizationParams.
static Message *put_codes(Writer *writer, Message *weights, const Value *codes, int bits) {
  Packing *packing = arena_copy(writer->arena, &(Packing){codes, bits}, sizeof *packing);
  put_payload(weights, CML_WEIGHT_PARAMS__RAW_VALUE,
              (Payload){(size_t)ceil_divide(type_count(&codes->type) * bits, 8), pack_codes, packing});
  use_version(writer, QUANTIZED_WEIGHTS);
  Message *quantization = put_new_message(weights, CML_WEIGHT_PARAMS__QUANTIZATION);
  put_int(quantization, CML_QUANTIZATION_PARAMS__NUMBER_OF_BITS, bits);
  return quantization;
}

// A look-up table is still in the recipe of the constant that was made from it. Returns the indices, moved as the
// weight has been since; NULL if there is no table.
static Value *palette_indices(Builder *folder, const Value *weight, const Node **lookup) {
  const Node *recipe = weight->is_constant && !weight->data ? weight->producer : NULL;
  if (!recipe) return NULL;
  *lookup = recipe;
  if (recipe->op == OP_GATHER && input_type(recipe, 0)->rank == 1 && input_type(recipe, 1)->dtype == DTYPE_UINT8)
    return recipe->inputs.at[1];
  bool only_moves = recipe->op == OP_TRANSPOSE || recipe->op == OP_SLICE || op_has(recipe->op, VIEW);
  Value *indices = only_moves ? palette_indices(folder, recipe->inputs.at[0], lookup) : NULL;
  return indices ? build_with_input(folder, recipe, 0, indices) : NULL;
}

static bool put_palette(Writer *writer, Message *weights, const Value *weight) {
  const Node *recipe = NULL;
  const Value *indices = palette_indices(folding_builder(writer->arena), weight, &recipe);
  if (!indices) return false;
  int64_t size = type_count(input_type(recipe, 0));
  if (size < 2 || size > UINT8_MAX + 1 || size & (size - 1)) return false;
  Message *quantization = put_codes(writer, weights, indices, __builtin_ctzll((uint64_t)size));
  put_floats(put_new_message(quantization, CML_QUANTIZATION_PARAMS__LOOKUP_TABLE_QUANTIZATION),
             CML_LOOK_UP_TABLE_QUANTIZATION_PARAMS__FLOAT_VALUE, plain_weight(writer, recipe->inputs.at[0]));
  return true;
}

// weight = (code - zero_point) * scale + offset, with float32 vectors. The last two may be NULL.
typedef struct {
  Value *scales, *zero_points, *offsets;
} Affine;

// `scales` is NULL unless the weight has one scale, or one for each channel.
static Affine affine_of(Writer *writer, const Node *decoding, int channel_axis) {
  Builder *builder = folding_builder(writer->arena);
  if (decoding->op == OP_DEQUANTIZE) {
    const Quantization *own = input_type(decoding, 0)->quantization;
    if (is_per_axis(own) && own->axis != channel_axis) return (Affine){0};
    Type vector = SHAPE_OF(own->count);
    Value *scales = constant_view(writer->arena, &vector, own->scales);
    vector.dtype = DTYPE_INT32;
    return (Affine){scales, cast(builder, constant_view(writer->arena, &vector, own->zero_points), DTYPE_FLOAT32)};
  }
  const Type *scales = input_type(decoding, BLOCK_SCALES);
  int64_t count = type_count(scales);
  if (count > 1 && (channel_axis == NO_CHANNEL_AXIS || !dim_is(scales->dims[channel_axis], count) ||
                    block_size(decoding, channel_axis) > 1))
    return (Affine){0};
  Value *vectors[BLOCK_OFFSETS + 1] = {0};
  for (int i = BLOCK_SCALES; i < decoding->inputs.count; i++) {
    if (decoding->inputs.at[i])
      vectors[i] = reshape(builder, plain_weight(writer, decoding->inputs.at[i]), INTEGERS_OF(builder, count));
  }
  return (Affine){vectors[BLOCK_SCALES], vectors[BLOCK_ZERO_POINTS], vectors[BLOCK_OFFSETS]};
}

// Codes of fewer bits are held as bytes.
static int bits_in_use(Arena *arena, const Value *codes) {
  if (codes->type.dtype != DTYPE_UINT8) return dtype_bits(codes->type.dtype);
  Arena *scratch = arena_new(arena);
  const uint8_t *bytes = constant_bytes(scratch, codes);
  unsigned used = 1;
  for (int64_t i = 0, count = type_count(&codes->type); i < count && used <= INT8_MAX; i++) used |= bytes[i];
  arena_free(scratch);
  return 32 - __builtin_clz(used);
}

static bool put_scaled_codes(Writer *writer, Message *weights, const Value *weight, int channel_axis) {
  const Node *decoding = live_producer(weight);
  if (!decoding || decoding->op == OP_CAST || !dtype_in(input_type(decoding, 0)->dtype, BYTE_INTEGERS | SMALL_INTEGERS))
    return false;
  Affine affine = affine_of(writer, decoding, channel_axis);
  if (!affine.scales) return false;
  Builder *builder = folding_builder(writer->arena);
  const Value *codes = decoding->inputs.at[0];
  Value *steps = scalar(builder, DTYPE_FLOAT32, (double)dtype_lowest(codes->type.dtype));
  if (affine.zero_points) steps = binary(builder, OP_SUB, steps, affine.zero_points);
  Value *biases = binary(builder, OP_MUL, steps, affine.scales);
  if (affine.offsets) biases = binary(builder, OP_ADD, biases, affine.offsets);
  Message *linear = put_new_message(put_codes(writer, weights, codes, bits_in_use(writer->arena, codes)),
                                    CML_QUANTIZATION_PARAMS__LINEAR_QUANTIZATION);
  put_floats(linear, CML_LINEAR_QUANTIZATION_PARAMS__SCALE, affine.scales);
  put_floats(linear, CML_LINEAR_QUANTIZATION_PARAMS__BIAS, biases);
  return true;
}

// ---- Weights

static Message *new_weights(Message *owner, int field, const Value *weight) {
  Message *weights = put_new_message(owner, sibling_field(owner, field));
  if (weight->is_trainable) put_int(weights, CML_WEIGHT_PARAMS__IS_UPDATABLE, true);
  return weights;
}

static void put_uncompressed(Writer *writer, Message *weights, const Value *weight, bool as_halves) {
  if (!as_halves) {
    put_floats(weights, CML_WEIGHT_PARAMS__FLOAT_VALUE, plain_weight(writer, weight));
    return;
  }
  Value *stored = weight->is_constant ? (Value *)weight : weight->producer->inputs.at[0];
  put_floats(weights, CML_WEIGHT_PARAMS__FLOAT16_VALUE, cast(folding_builder(writer->arena), stored, DTYPE_FLOAT16));
  use_version(writer, HALF_WEIGHTS);
}

void put_numbers(Writer *writer, Message *owner, int field, const Value *weight, bool as_halves) {
  put_uncompressed(writer, new_weights(owner, field, weight), weight, as_halves);
}

void put_weight(Writer *writer, Message *owner, int field, const Value *weight, int channel_axis, bool as_halves) {
  Message *weights = new_weights(owner, field, weight);
  if (!put_palette(writer, weights, weight) && !put_scaled_codes(writer, weights, weight, channel_axis))
    put_uncompressed(writer, weights, weight, as_halves);
}
