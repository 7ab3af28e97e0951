// Operators along axes that are known only at run time. Axes are integer vectors, and may count from the back.
#pragma once

#include "ops/builder.h"

// A row for each axis: that of `rows` where the axis is listed, and else `fallback`.
Value *spread_over_axes(Builder *builder, Value *rows, Value *axes, Value *fallback, int rank);

// With `empty_means_all`, a list that turns out empty stands for every axis.
Value *reduce_computed(Builder *builder, Op op, Value *x, Value *axes, bool empty_means_all);
// Drops axes of size 1. An empty list drops none.
Value *squeeze_computed(Builder *builder, Value *x, Value *axes);
Value *unsqueeze_computed(Builder *builder, Value *x, Value *axes);

// x as [before, along, after], around one axis.
Value *view_around(Builder *builder, Value *x, Value *axis);
