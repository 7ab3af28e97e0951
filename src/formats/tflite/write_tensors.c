// Tensors and their buffers.
#include "base/numbers.h"
#include "formats/tflite/encodings.h"
#include "formats/tflite/writer.h"

static void put_quantization(Message *tensor, const Quantization *quantization) {
  Message *parameters = put_new_message(tensor, TFL_TENSOR__QUANTIZATION);
  for (int i = 0; i < quantization->count; i++) {
    put_real(parameters, TFL_QUANTIZATION_PARAMETERS__SCALE, quantization->scales[i]);
    put_int(parameters, TFL_QUANTIZATION_PARAMETERS__ZERO_POINT, quantization->zero_points[i]);
  }
  if (is_per_axis(quantization))
    put_int(parameters, TFL_QUANTIZATION_PARAMETERS__QUANTIZED_DIMENSION, quantization->axis);
}

int add_named_tensor(SubgraphWriter *subgraph, const Type *type, const char *name) {
  require(type->rank != UNRANKED, "the rank of '%s' is not known; fix the model's input shapes with --shape", name);
  Message *tensor = put_new_message(subgraph->message, TFL_SUB_GRAPH__TENSORS);
  put_text(tensor, TFL_TENSOR__NAME, name);
  put_int(tensor, TFL_TENSOR__TYPE, dtype_to_tflite(type->dtype));
  put_int(tensor, TFL_TENSOR__HAS_RANK, true);
  flatbuffers_put_vector(tensor, TFL_TENSOR__SHAPE);
  for (int axis = 0; axis < type->rank; axis++) {
    int size = dim_is_known(type->dims[axis]) ? checked_int32(type->dims[axis].constant) : -1;
    put_int(tensor, TFL_TENSOR__SHAPE, size < 0 ? 1 : size);
    if (!type_is_static(type)) put_int(tensor, TFL_TENSOR__SHAPE_SIGNATURE, size);
  }
  if (type->quantization) put_quantization(tensor, type->quantization);
  return field_count(subgraph->message, TFL_SUB_GRAPH__TENSORS) - 1;
}

int add_tensor(SubgraphWriter *subgraph, const Type *type, const char *name) {
  return add_named_tensor(subgraph, type, map_claim_name(&subgraph->tensor_names, name && *name ? name : "value"));
}

int add_resource_tensor(SubgraphWriter *subgraph, const Type *type, const char *name) {
  int tensor = add_tensor(subgraph, type, name);
  put_int(written_tensor(subgraph, tensor), TFL_TENSOR__TYPE, TFL_TENSOR_TYPE__RESOURCE);
  return tensor;
}

// Equal for the same codes under different scales, so that they are stored once.
static uint64_t storage_key(const Value *constant) {
  const Node *recipe = constant->type.quantization ? constant->producer : NULL;
  if (recipe && recipe->op == OP_RETYPE) return storage_key(recipe->inputs.at[0]);
  if (!recipe || recipe->op != OP_TRANSPOSE) return constant->fingerprint;
  return hash_number(storage_key(recipe->inputs.at[0]), attributes_hash(&recipe->attributes));
}

Message *written_tensor(const SubgraphWriter *subgraph, int tensor) {
  return get_message_at(subgraph->message, TFL_SUB_GRAPH__TENSORS, tensor);
}

void give_buffer(SubgraphWriter *subgraph, int tensor, uint64_t key, Payload payload) {
  Message *file = subgraph->writer->file;
  int count = field_count(file, TFL_MODEL__BUFFERS);
  int index = index_for(&subgraph->writer->buffers, SLICE_OF(key), count);
  if (index == count) put_payload(put_new_message(file, TFL_MODEL__BUFFERS), TFL_BUFFER__DATA, payload);
  put_int(written_tensor(subgraph, tensor), TFL_TENSOR__BUFFER, index);
}

static const void *produce_as_is(Arena *scratch, const void *bytes) { return bytes; }

// Gives the tensor the bytes that it had in the source, and the field that says how they are encoded.
static void keep_encoding(SubgraphWriter *subgraph, int tensor, const StoredTensor *stored, int field) {
  copy_field(written_tensor(subgraph, tensor), stored->tensor, field);
  give_buffer(subgraph, tensor, hash_bytes(0, SLICE_OF(stored->bytes)),
              (Payload){stored->bytes.size, produce_as_is, stored->bytes.data});
}

static void fill_tensor(SubgraphWriter *subgraph, int tensor, const Value *constant) {
  const unsigned densified = DTYPE_BIT(DTYPE_FLOAT32) | DTYPE_BIT(DTYPE_FLOAT16) | DTYPE_BIT(DTYPE_INT8);
  if (sparse_source(constant) && dtype_in(constant->type.dtype, densified)) {
    int sparse = add_tensor(subgraph, &constant->type, constant->name);
    keep_encoding(subgraph, sparse, sparse_source(constant), TFL_TENSOR__SPARSITY);
    add_simple_operator(subgraph, BUILTIN(DENSIFY), 1, &sparse, tensor);
  } else if (huffman_source(constant) && subgraph->writer->dialect == DIALECT_CIRCLE) {
    keep_encoding(subgraph, tensor, huffman_source(constant), TFL_TENSOR__COMPRESSION_TYPE);
  } else if (constant->type.dtype == DTYPE_STRING) {
    Slice bytes = encode_strings(subgraph->writer->arena, constant);
    give_buffer(subgraph, tensor, constant->fingerprint, (Payload){bytes.size, produce_as_is, bytes.data});
  } else {
    give_buffer(subgraph, tensor, storage_key(constant), constant_payload(constant));
  }
}

static int constant_tensor_of(SubgraphWriter *subgraph, const Value *constant) {
  int count = field_count(subgraph->message, TFL_SUB_GRAPH__TENSORS);
  int tensor = index_for(&subgraph->constants, SLICE_OF(constant->fingerprint), count);
  if (tensor < count) return tensor;
  add_tensor(subgraph, &constant->type, constant->name ? constant->name : "constant");
  fill_tensor(subgraph, tensor, constant);
  return tensor;
}

int tensor_of(SubgraphWriter *subgraph, const Value *value) {
  if (!value) return ABSENT_TENSOR;
  if (value->is_constant) return constant_tensor_of(subgraph, value);
  int *tensor = &subgraph->tensors[value->index];
  const char *name = subgraph->names[value->index];
  if (*tensor == ABSENT_TENSOR)
    *tensor = name ? add_named_tensor(subgraph, &value->type, name) : add_tensor(subgraph, &value->type, value->name);
  return *tensor;
}

int int32_constant(SubgraphWriter *subgraph, Value *constant) {
  return tensor_of(subgraph, cast(subgraph->writer->builder, constant, DTYPE_INT32));
}
