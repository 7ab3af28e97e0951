// Looking into weights.
#pragma once

#include "ops/operator.h"

// Whether it is a constant, or is decoded from constants in a few steps, as a palettised weight is.
bool is_made_of_constants(const Value *value);

// Equal for two uses of one stored tensor.
uint64_t weight_identity(const char *name, const Value *weight);

// Calls visit() on each constant that the file holds for the weight.
void visit_stored_parts(const Value *weight, void (*visit)(const Value *part, void *context), void *context);

// The elements of such a value, in its own type.
Tensor weight_tensor(Arena *arena, const Value *weight);

// The numbers that the elements of a tensor of this type stand for.
Tensor dequantized(Arena *arena, const Type *type, const Tensor *tensor);

static inline bool holds_numbers(DType dtype) { return dtype_in(dtype, PLAIN_TYPES | SMALL_FLOATS | SMALL_INTEGERS); }

static inline bool stands_for_reals(const Type *type) {
  return type->quantization || dtype_in(type->dtype, FLOATS | SMALL_FLOATS);
}

typedef struct {
  int64_t count, zeros, nans, infinities;
  double min, max, mean, deviation; // of the finite ones; 0 if there are none
} Statistics;

// These take a tensor that holds numbers.
Statistics tensor_statistics(const Tensor *tensor);
bool tensor_is_finite(const Tensor *tensor);
// A hash of the numbers in float32, whatever their order.
uint64_t tensor_content(const Tensor *tensor);

// Counts the finite elements into equal bins from the least to the greatest.
void count_into_bins(const Tensor *tensor, const Statistics *statistics, int64_t *bins, int bin_count);

// The weight, or of a huge splat just the numbers that it repeats.
const Value *without_huge_repeats(const Value *value);
