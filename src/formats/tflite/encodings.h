// The forms in which a file may store a constant, other than element by element. Each is read lazily.
#pragma once

#include "formats/tflite/tflite.h"

// A constant as a sparse or Huffman-coded tensor has it.
typedef struct {
  const Message *tensor;
  Slice bytes;
} StoredTensor;

// ---- sparse.c

Value *sparse_constant(Arena *arena, const Type *type, StoredTensor stored);
// NULL unless sparse_constant() made the constant.
const StoredTensor *sparse_source(const Value *constant);

// ---- huffman.c

Value *huffman_constant(Arena *arena, const Type *type, StoredTensor stored);
const StoredTensor *huffman_source(const Value *constant);

// ---- ggml.c

bool is_ggml_type(int64_t tensor_type);
// The weight in float32, from DEQUANTIZE_BLOCKS.
Value *ggml_weight(Builder *builder, int64_t tensor_type, const Type *shape, Slice bytes);
// The GGML type that holds the operands of a DEQUANTIZE_BLOCKS, if its blocks are to lie along `axis`; 0 if none does.
int ggml_type_for(const Node *blocks, int axis);
Payload ggml_payload(const Node *blocks);

// ---- strings.c

Value *string_constant(Arena *arena, const Type *type, Slice bytes);
Slice encode_strings(Arena *arena, const Value *constant);
