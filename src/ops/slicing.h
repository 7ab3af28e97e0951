// The meaning of a slice's bounds, for those who translate them.
#pragma once

#include "ir/graph.h"

typedef struct {
  int64_t first, count;
} Span;

// A negative bound counts from the end, and then both are clamped to the axis. The step is not zero.
Span slice_span(int64_t size, int64_t start, int64_t end, int64_t step);
// Whether one of a PAD's amounts could be negative. NULL stands for one of which nothing is known.
bool pad_may_cut(const Node *pad, const Dim *amount);
