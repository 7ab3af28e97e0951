// What the readers of quantised and of com.microsoft operators share.
#pragma once

#include "formats/onnx/reader.h"

// How integers stand for reals.
typedef struct {
  Value *scale;
  Value *zero_point; // NULL for zero
  int axis;          // that a vector of scales runs along
  int64_t block;     // so many positions of that axis share a scale; 0 if there are no blocks
} Coding;

// ---- read_contrib.c

// read_as_standard(), where the first input and the result may have their channels last.
Value *read_in_any_layout(Import *import, const char *name, Values inputs, bool channels_last);
// x plus an input, if that is there.
Value *plus_optional(Import *import, Value *x, int index);

// ---- read_quantized.c

// From the scale at input `index`, and the zero point after it.
Coding coding_at(const Import *import, int index, int axis);
// To float32.
Value *decode(Builder *builder, Value *codes, Coding coding);
Value *encode(Builder *builder, Value *reals, Coding coding, DType dtype);
// Gives the codes, their scale and their zero point.
Values encode_by_range(Builder *builder, Value *reals);

// The exact int32 sums of a convolution, or of a product of matrices with the attributes' transpositions.
Value *sum_codes(Builder *builder, Op op, const Attributes *attributes, Values codes, const Coding codings[2]);
// The real that one unit of those sums stands for.
Value *unit_of_sums(Builder *builder, Op op, int rank, const Coding codings[2]);
// The layer from codes to codes. The operands are the input, the weight and an optional int32 bias.
Value *layer_on_codes(Builder *builder, Op op, Attributes attributes, Values operands, const Coding codings[3]);
