// Shorthand for the nodes that readers, decompositions and rewrites build all the time.
// Helpers that take sizes take them as values, so that one piece of code serves static and dynamic shapes.
#pragma once

#include "ops/builder.h"
#include "ops/constant.h"

// One under which constants fold whatever their size. They are lazy, so that costs nothing yet.
Builder *folding_builder(Arena *arena);

Value *unary(Builder *builder, Op op, Value *x);
Value *binary(Builder *builder, Op op, Value *a, Value *b);
// x `op` number
Value *with_number(Builder *builder, Op op, Value *x, double number);
Value *clip(Builder *builder, Value *x, double low, double high);
Value *where(Builder *builder, Value *condition, Value *if_true, Value *if_false);
Value *cast(Builder *builder, Value *x, DType dtype);
// The same, but a storage float takes its largest value for any that is beyond it.
Value *saturating_cast(Builder *builder, Value *x, DType dtype);
Value *retype(Builder *builder, Value *x, const Quantization *quantization);
Value *quantize(Builder *builder, Value *reals, DType dtype, const Quantization *quantization);
Value *dequantize(Builder *builder, Value *codes); // to float32
// Quantises, and dequantises again.
Value *round_through(Builder *builder, Value *reals, DType dtype, const Quantization *quantization);

Value *scalar(Builder *builder, DType dtype, double number);
// In x's type and quantisation.
Value *scalar_like(Builder *builder, const Value *x, double number);
// Zeros of the value's type and shape.
Value *zeros_like(Builder *builder, Value *value);
// Copies the elements.
Value *constant_vector(Builder *builder, DType dtype, int64_t count, const void *elements);
Value *integer_vector(Builder *builder, int count, const int64_t *numbers);
Value *axes_vector(Builder *builder, Axes axes);
#define INTEGERS_OF(builder, ...)                                                                                      \
  integer_vector(builder, (int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (int64_t[]){__VA_ARGS__})

// The rank of x. Fails if it is not known.
int rank_of(const Value *x);
Value *shape_of(Builder *builder, Value *x);
// The sizes of some of x's axes, as an int64 vector.
Value *sizes_of(Builder *builder, Value *x, Axes axes);
Value *size_of(Builder *builder, Value *x, int axis);
// The product of the sizes of the axes in [begin, end), as a vector of one.
Value *product_of_sizes(Builder *builder, Value *x, int begin, int end);
// Elements of a vector.
Value *pick(Builder *builder, Value *vector, Axes positions);

Value *reshape(Builder *builder, Value *x, Value *shape);
// The shape is these vectors, one after the other.
Value *reshape_by_sizes(Builder *builder, Value *x, Values sizes);
// All the elements, as a vector.
Value *flattened(Builder *builder, Value *x);
// A reshape to the dims, if a constant shape can say them; else NULL. It may copy sizes of x if `may_copy`.
Value *reshape_to(Builder *builder, Value *x, const Type *shape, bool may_copy);
// Makes one axis of `axis` and all those after it.
Value *merge_from(Builder *builder, Value *x, int axis);
// Merges each of the `joined` axes into the one before it.
Value *merge_axes(Builder *builder, Value *x, Axes joined);
// A tensor of one element, as a scalar.
Value *as_scalar(Builder *builder, Value *x);
// 0, 1, ... below a limit of one element, in its type.
Value *count_up_to(Builder *builder, Value *limit);
// 0, 1, ... up to the size of an axis of x, as int64.
Value *positions_along(Builder *builder, Value *x, int axis);
Value *squeeze(Builder *builder, Value *x, Axes axes);
// Drops every axis of size 1. Fails if a size is free.
Value *squeeze_all(Builder *builder, Value *x);
Value *unsqueeze(Builder *builder, Value *x, Axes axes);
// Adds leading axes of size 1.
Value *raise_rank(Builder *builder, Value *x, int rank);
// A vector as a tensor that broadcasts along `axis` of one with this rank.
Value *along_axis(Builder *builder, Value *vector, int axis, int rank);
Value *transpose(Builder *builder, Value *x, Axes permutation);
Value *concat(Builder *builder, Values parts, int axis);
Value *stack(Builder *builder, Values parts, int axis);
Value *slice(Builder *builder, Value *x, int axis, int64_t begin, int64_t end);
// The same, with bounds that are int64 vectors of one.
Value *slice_between(Builder *builder, Value *x, int axis, Value *begin, Value *end);
Value *reversed(Builder *builder, Value *x, Axes axes);
// Position `index` of an axis, without that axis.
Value *take(Builder *builder, Value *x, int axis, int64_t index);
// For a split: `count` times the size. Inference needs them, so they are a constant however many there are.
Value *equal_sizes(Builder *builder, Value *size, int count);
// Into `count` equal parts, along an axis of known size.
Values split_evenly(Builder *builder, Value *x, int axis, int count);
// The amounts are vectors with an element for each axis. The value may be NULL for zero.
Value *pad(Builder *builder, Value *x, Value *before, Value *after, Value *value);
// Pads with zeros, or cuts where an amount is negative.
Value *pad_or_cut(Builder *builder, Value *x, Value *before, Value *after);
// Pads one axis, or cuts it where an amount is negative. The value may be NULL for zero.
Value *pad_along(Builder *builder, Value *x, int axis, int64_t before, int64_t after, Value *value);
Value *expand(Builder *builder, Value *x, Value *shape);
Value *gather(Builder *builder, Value *x, Value *indices, int axis);
Value *reduce(Builder *builder, Op op, Value *x, Axes axes, bool keep_dims);
