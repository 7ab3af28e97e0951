#include "ir/axes.h"

#include <string.h>

#include "base/failure.h"

int checked_rank(int64_t rank) {
  require(rank >= 0 && rank <= MAX_RANK, "rank %lld is past the limit of %d", (long long)rank, MAX_RANK);
  return (int)rank;
}

int checked_axis(int64_t axis, int rank) {
  require(rank != UNRANKED, "the rank of an input is not known; fix the model's input shapes with --shape");
  require(axis >= -rank && axis < rank, "axis %lld is out of range for rank %d", (long long)axis, rank);
  return (int)(axis < 0 ? axis + rank : axis);
}

void axes_append(Axes *axes, int64_t axis) {
  require(axis >= -MAX_RANK && axis < MAX_RANK, "axis %lld is out of range", (long long)axis);
  axes->count = (int8_t)checked_rank(axes->count + 1);
  axes->at[axes->count - 1] = (int8_t)axis;
}

Axes axes_range(int begin, int end) {
  Axes axes = {0};
  for (int axis = begin; axis < end; axis++) axes_append(&axes, axis);
  return axes;
}

int axes_find(Axes axes, int axis) {
  for (int i = 0; i < axes.count; i++) {
    if (axes.at[i] == axis) return i;
  }
  return -1;
}

bool axes_equal(Axes a, Axes b) { return a.count == b.count && memcmp(a.at, b.at, (size_t)a.count) == 0; }

Axes axes_checked(Axes axes, int rank) {
  Axes checked = {0};
  for (int i = 0; i < axes.count; i++) {
    int axis = checked_axis(axes.at[i], rank);
    require(!axes_contain(checked, axis), "axis %d is given twice", axis);
    axes_append(&checked, axis);
  }
  return checked;
}

Axes axes_complement(Axes axes, int rank) {
  Axes others = {0};
  for (int axis = 0; axis < rank; axis++) {
    if (!axes_contain(axes, axis)) axes_append(&others, axis);
  }
  return others;
}

Axes axes_distinct(Axes axes, int rank) {
  Axes distinct = {0};
  for (int i = 0; i < axes.count; i++) {
    int axis = checked_axis(axes.at[i], rank);
    if (!axes_contain(distinct, axis)) axes_append(&distinct, axis);
  }
  return distinct;
}

Axes axes_joined(Axes first, Axes second) {
  for (int i = 0; i < second.count; i++) axes_append(&first, second.at[i]);
  return first;
}

Axes axes_sorted(Axes axes) { return axes_complement(axes_complement(axes, MAX_RANK), MAX_RANK); }

Axes permutation_inverse(Axes permutation) {
  Axes inverse = {.count = permutation.count};
  for (int i = 0; i < permutation.count; i++) inverse.at[permutation.at[i]] = (int8_t)i;
  return inverse;
}

Axes permutation_compose(Axes first, Axes second) {
  Axes both = {.count = second.count};
  for (int i = 0; i < second.count; i++) both.at[i] = first.at[second.at[i]];
  return both;
}

Axes permutation_moving(int rank, int from, int to) {
  Axes others = axes_complement(AXES((int8_t)from), rank);
  Axes permutation = {0};
  for (int i = 0; i < rank; i++) axes_append(&permutation, i == to ? from : others.at[i - (i > to)]);
  return permutation;
}

Axes permutation_swapping(int rank, int a, int b) {
  Axes permutation = axes_range(0, rank);
  permutation.at[checked_axis(a, rank)] = (int8_t)checked_axis(b, rank);
  permutation.at[checked_axis(b, rank)] = (int8_t)checked_axis(a, rank);
  return permutation;
}

Axes permutation_without(Axes permutation, Axes dropped) {
  Axes kept = axes_complement(dropped, permutation.count);
  Axes rest = {0};
  for (int i = 0; i < permutation.count; i++) {
    if (axes_contain(kept, permutation.at[i])) axes_append(&rest, axes_find(kept, permutation.at[i]));
  }
  return rest;
}
