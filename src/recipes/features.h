// Preparing the features of classical models. They lie along the last axis.
// Where something unknown is an error, it becomes an index that is out of range.
#pragma once

#include "ops/compose.h"

// A constant list with one number, or one for each feature of x, in x's type.
Value *per_feature(Builder *builder, Value *list, const Value *x);

typedef enum { NORM_MAX, NORM_L1, NORM_L2 } Norm;
// A row whose norm is zero stays as it is.
Value *normalized_rows(Builder *builder, Value *x, Norm kind);

// Replaces what equals the marker, a scalar that may be NaN, by the list's element for its feature.
Value *imputed(Builder *builder, Value *x, Value *marker, Value *list);

// The value whose key each element is; of equal keys, the last counts. Without a fallback, any other is an error.
Value *translated(Builder *builder, Value *x, Value *keys, Value *values, Value *fallback);
// float32, along a new last axis.
Value *one_hot_categories(Builder *builder, Value *x, Value *categories, bool allows_unknown);
// Of a map's keys and values: the value for each of the wanted keys, and `filler` for those that it lacks.
Value *values_for_keys(Builder *builder, Value *wanted, Value *keys, Value *values, Value *filler);
