// Weights that are quantised in blocks: too many scales for a type to carry, so they are operands.
#pragma once

#include "ops/builder.h"

// The operands of DEQUANTIZE_BLOCKS, which gives (codes - zero_points) * scales + offsets, each step in float32.
enum {
  BLOCK_CODES,       // integers or storage floats, of a static shape and without quantisation
  BLOCK_SCALES,      // of the codes' rank. Each size divides the codes', and the quotient is a block's size
  BLOCK_ZERO_POINTS, // this and the next are optional, of any number type, and shaped as the scales
  BLOCK_OFFSETS,
};

// The attributes give the result's `dtype`, and may say that the weight `stays_packed`: a runtime may then multiply by
// the codes themselves, and round the other operand to 8 bits for that, as the source's runtime does.
Value *dequantize_blocks(Builder *builder, const Attributes *attributes, Values operands);

int64_t block_size(const Node *node, int axis);
// The one axis along which a block has several elements; the last if there is none, and -1 if there are more.
int block_axis(const Node *node);

// The weight with its axes permuted, still in blocks.
Value *transpose_blocks(Builder *builder, const Node *node, Axes permutation);
