// Weights in their encodings. None is expanded before its numbers are needed.
#include "base/numbers.h"
#include "formats/coreml/network/reader.h"
#include "formats/coreml/network/training.h"
#include "ops/blocks.h"

static Value *view_of(Arena *arena, Type type, DType dtype, Slice bytes) {
  type.dtype = dtype;
  require(bytes.size == (size_t)type_bytes(&type), "it has %zu numbers, where %s needs %lld",
          bytes.size / (size_t)dtype_size(dtype), type_text(arena, &type), (long long)type_count(&type));
  return constant_view(arena, &type, bytes.data);
}

static Value *floats_of(Arena *arena, const Message *message, int field, Type shape) {
  const Field *floats = message_field(message, field);
  return view_of(arena, shape, DTYPE_FLOAT32, (Slice){floats->items, floats->count * sizeof(float)});
}

// ---- Codes: one stream of bits, which fills each byte from its high end

typedef struct {
  const uint8_t *bytes;
  int bits;
} CodeStream;

static void unpack_codes(const void *source, const Tensor *codes) {
  const CodeStream *stream = source;
  const uint8_t *next = stream->bytes;
  uint32_t pending = 0;
  int pending_bits = 0;
  for (int64_t i = 0, count = tensor_count(codes); i < count; i++) {
    if (pending_bits < stream->bits) {
      pending = pending << 8 | *next++;
      pending_bits += 8;
    }
    pending_bits -= stream->bits;
    ((uint8_t *)codes->data)[i] = (uint8_t)(pending >> pending_bits & ((1U << stream->bits) - 1));
  }
}

static Value *read_codes(Arena *arena, Slice bytes, int64_t bits, Type shape) {
  require(bits >= 1 && bits <= 8, "its codes have %lld bits, not 1 to 8", (long long)bits);
  shape.dtype = DTYPE_UINT8;
  size_t size = (size_t)ceil_divide(type_count(&shape) * bits, 8);
  require(bytes.size >= size, "it has %zu bytes, where %lld codes of %lld bits need %zu", bytes.size,
          (long long)type_count(&shape), (long long)bits, size);
  if (bits == 8) return constant_view(arena, &shape, bytes.data);
  CodeStream stream = {(const uint8_t *)bytes.data, (int)bits};
  return constant_decoded(arena, &shape, (Decoder){unpack_codes, arena_copy(arena, &stream, sizeof stream)});
}

static Value *scale_codes(Layer *layer, Value *codes, const Message *linear, int channel_axis) {
  int count = field_count(linear, CML_LINEAR_QUANTIZATION_PARAMS__SCALE);
  require(count == 1 || dim_is(codes->type.dims[channel_axis], count), "it has %d scales for %s", count,
          type_text(layer->arena, &codes->type));
  Type shape = codes->type;
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = dim_of(axis == channel_axis ? count : 1);
  Value *scales = floats_of(layer->arena, linear, CML_LINEAR_QUANTIZATION_PARAMS__SCALE, shape);
  Value *offsets = field_present(linear, CML_LINEAR_QUANTIZATION_PARAMS__BIAS)
                       ? floats_of(layer->arena, linear, CML_LINEAR_QUANTIZATION_PARAMS__BIAS, shape)
                       : NULL;
  return dequantize_blocks(layer->builder, ATTRIBUTES(.dtype = DTYPE_FLOAT32), VALUES(codes, scales, NULL, offsets));
}

static Value *read_quantized(Layer *layer, const Message *weights, Type shape, int channel_axis) {
  Arena *arena = layer->arena;
  const Message *quantization = get_message(weights, CML_WEIGHT_PARAMS__QUANTIZATION);
  const Message *linear = get_message(quantization, CML_QUANTIZATION_PARAMS__LINEAR_QUANTIZATION);
  const Message *table = get_message(quantization, CML_QUANTIZATION_PARAMS__LOOKUP_TABLE_QUANTIZATION);
  int64_t bits = get_int(quantization, CML_QUANTIZATION_PARAMS__NUMBER_OF_BITS);
  Slice signed_codes = get_bytes(weights, CML_WEIGHT_PARAMS__INT8_RAW_VALUE);
  require(linear || (table && !signed_codes.size), "it has codes, but no scale or table for them");
  Value *codes = signed_codes.size ? view_of(arena, shape, DTYPE_INT8, signed_codes)
                                   : read_codes(arena, get_bytes(weights, CML_WEIGHT_PARAMS__RAW_VALUE), bits, shape);
  if (linear) return scale_codes(layer, codes, linear, channel_axis);
  return gather(folding_builder(arena),
                floats_of(arena, table, CML_LOOK_UP_TABLE_QUANTIZATION_PARAMS__FLOAT_VALUE, SHAPE_OF(1 << bits)), codes,
                0);
}

// ---- Weights

typedef struct {
  Layer *layer;
  const Message *weights;
  Type shape;
  int channel_axis;
  Value *value;
} Decoding;

static void decode_weight(void *context) {
  Decoding *job = context;
  Arena *arena = job->layer->arena;
  Slice halves = get_bytes(job->weights, CML_WEIGHT_PARAMS__FLOAT16_VALUE);
  bool has_floats = field_present(job->weights, CML_WEIGHT_PARAMS__FLOAT_VALUE);
  int encodings = has_floats + (halves.size > 0) + (get_bytes(job->weights, CML_WEIGHT_PARAMS__RAW_VALUE).size > 0) +
                  (get_bytes(job->weights, CML_WEIGHT_PARAMS__INT8_RAW_VALUE).size > 0);
  require(encodings == 1, encodings ? "it has numbers in several encodings" : "it has no numbers");
  require(job->shape.rank > 0, "it has no shape");
  if (has_floats) {
    job->value = floats_of(arena, job->weights, CML_WEIGHT_PARAMS__FLOAT_VALUE, job->shape);
  } else if (halves.size) {
    job->value = cast(job->layer->builder, view_of(arena, job->shape, DTYPE_FLOAT16, halves), DTYPE_FLOAT32);
  } else {
    job->value = read_quantized(job->layer, job->weights, job->shape, job->channel_axis);
  }
}

// The constant that holds the weight's elements, or their codes.
static Value *stored_part(Value *weight) { return weight->is_constant ? weight : weight->producer->inputs.at[0]; }

Value *read_weight(Layer *layer, const Message *owner, int field, Type shape, int channel_axis) {
  Arena *arena = layer->arena;
  const char *name = coreml_schema[field].name;
  Decoding job = {layer, get_message(owner, field), shape, channel_axis};
  const char *problem = attempt_in(arena, decode_weight, &job);
  require(!problem, "'%s': %s", name, problem);
  stored_part(job.value)->name = weight_name(arena, layer->builder->origin->name, field);
  if (get_int(layer->source->message, LAYER(IS_UPDATABLE)) && get_int(job.weights, CML_WEIGHT_PARAMS__IS_UPDATABLE))
    APPEND(arena, layer->scope->network->updatable, stored_part(job.value));
  APPEND(arena, layer->source->weights, stored_part(job.value));
  APPEND(arena, layer->source->weight_names, name);
  return job.value;
}

Value *read_plain_weight(Layer *layer, const Message *owner, int field, Type shape) {
  return decoded_weight(layer->arena, read_weight(layer, owner, field, shape, 0));
}

Value *read_bias(Layer *layer, int flag_field, int field, int64_t count) {
  if (!int_parameter(layer, flag_field)) return NULL;
  return read_plain_weight(layer, layer->parameters, sibling_field(layer->parameters, field), SHAPE_OF(count));
}

int64_t weight_length(const Message *weights, Dim channels) {
  size_t count = (size_t)field_count(weights, CML_WEIGHT_PARAMS__FLOAT_VALUE) +
                 get_bytes(weights, CML_WEIGHT_PARAMS__FLOAT16_VALUE).size / 2;
  if (count) return (int64_t)count;
  int64_t bits =
      get_int(get_message(weights, CML_WEIGHT_PARAMS__QUANTIZATION), CML_QUANTIZATION_PARAMS__NUMBER_OF_BITS);
  int64_t room = (int64_t)get_bytes(weights, CML_WEIGHT_PARAMS__RAW_VALUE).size * 8 / max64(bits, 1);
  return dim_is_known(channels) && room >= channels.constant ? channels.constant : 1;
}

Value *join_weights(Layer *layer, Values weights, Type shape) {
  bool are_halves = true;
  for (int i = 0; i < weights.count; i++) are_halves &= producer_of(weights.at[i], OP_CAST) != NULL;
  Values parts = values_new(layer->arena, weights.count);
  for (int i = 0; i < parts.count; i++)
    parts.at[i] = are_halves ? stored_part(weights.at[i]) : decoded_weight(layer->arena, weights.at[i]);
  return cast(layer->builder, reshape_to(layer->builder, concat(layer->builder, parts, 0), &shape, false),
              DTYPE_FLOAT32);
}
