// Lines up the values of two models. They keep their source's names through every pass and into the written file, but
// not their layouts.
#pragma once

#include "ir/graph.h"
#include "jobs/compare.h"

// What writers call a value that has no name. An earlier conversion's are numbered differently from this one's.
bool is_made_up(const char *name);
// For each of the source's values, by its index, the written model's of the same name or, among the first outputs,
// in the same place; else NULL.
Value **find_twins(Arena *arena, const Graph *source, const Graph *written, int output_count);

// compare_tensors() for two of one type whose layouts may differ.
Comparison compare_twins(Arena *arena, const Tensor *expected, const Tensor *actual, Tolerance tolerance);
// For a twin that was reshaped as well: the elements are also compared in sorted order.
Comparison compare_in_any_layout(Arena *arena, const Tensor *expected, const Tensor *actual, Tolerance tolerance);

// Finds the order for reordered() that brings `tensor` closest to `model`. False if none gives its shape.
bool find_order(Arena *arena, const Tensor *tensor, const Tensor *model, Axes *order);
// The elements of `tensor`, with its axes other than those of size 1 in the given order, in the shape of `model`.
Tensor reordered(Arena *arena, const Tensor *tensor, Axes order, const Tensor *model);
