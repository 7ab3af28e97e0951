// Changes values inside a model, to lead it where no seeded input does: into a branch, or over a threshold.
#pragma once

#include "ir/model.h"
#include "ops/builder.h"

// Makes each element from itself and from all elements alike, so that the layout does not matter.
typedef Value *(*Steering)(Builder *builder, Value *x);

Value *steer_to_true(Builder *builder, Value *x);
Value *steer_to_false(Builder *builder, Value *x);
// Makes the largest magnitude 1, which passes a threshold and saturates nothing.
Value *steer_to_unit_peak(Builder *builder, Value *x);
// The same, and also changes which elements are the largest.
Value *steer_out_of_order(Builder *builder, Value *x);

// The entry with each of the values steered before it is used.
const Entry *steered(Arena *arena, const Entry *entry, Values values, Steering steering);
