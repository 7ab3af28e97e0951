// Values turned into positions, and positions into values.
#pragma once

#include "ops/compose.h"

// `axis` is the new one, among the result's. An index outside [0, depth) is nowhere hot.
Value *one_hot(Builder *builder, Value *indices, Value *depth, Value *on, Value *off, int axis);

// All but the first are int64 vectors.
typedef struct {
  Value *values;  // the distinct slices along the axis
  Value *firsts;  // where each of them first occurs
  Value *inverse; // for each slice of the input, its place among them
  Value *counts;
} Distinct;

// In the order of their first occurrence, unless `is_sorted`.
Distinct find_distinct(Builder *builder, Value *x, int axis, bool is_sorted);

// How many of the boundaries, a vector, are not above each element: int32.
Value *bucketize(Builder *builder, Value *x, Value *boundaries);

// For each query, the first position of its equal in the vector of keys, or else the number of keys: int32.
Value *find_keys(Builder *builder, Value *keys, Value *queries);
// The rows of `values` for the keys that equal the queries. A query that is no key gets `fallback`.
Value *look_up(Builder *builder, Value *keys, Value *values, Value *queries, Value *fallback);
