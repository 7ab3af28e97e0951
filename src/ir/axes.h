// Ranks, axes and permutations.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAX_RANK = 8, UNRANKED = -1 };

int checked_rank(int64_t rank);
// The axis counted from the front.
int checked_axis(int64_t axis, int rank);

// A list of axes, or a permutation: axis i of the result is axis at[i] of the source.
typedef struct {
  int8_t count;
  int8_t at[MAX_RANK];
} Axes;

#define AXES(...) ((Axes){(int8_t)sizeof((int8_t[]){__VA_ARGS__}), {__VA_ARGS__}})

void axes_append(Axes *axes, int64_t axis);
Axes axes_range(int begin, int end);
// The position of an axis in the list, or -1.
int axes_find(Axes axes, int axis);
static inline bool axes_contain(Axes axes, int axis) { return axes_find(axes, axis) >= 0; }
bool axes_equal(Axes a, Axes b);
// Counts each from the front. Fails on one that is out of range or repeated.
Axes axes_checked(Axes axes, int rank);
// The same, but a repeated one is left out.
Axes axes_distinct(Axes axes, int rank);
Axes axes_joined(Axes first, Axes second);
Axes axes_sorted(Axes axes);
// The axes below `rank` that are not listed.
Axes axes_complement(Axes axes, int rank);

static inline bool permutation_is_identity(Axes permutation) {
  return axes_equal(permutation, axes_range(0, permutation.count));
}
Axes permutation_inverse(Axes permutation);
// The one permutation that does `first` and then `second`.
Axes permutation_compose(Axes first, Axes second);
// Takes the axis at `from` out and puts it back at `to`.
Axes permutation_moving(int rank, int from, int to);
Axes permutation_swapping(int rank, int a, int b);
// What is left of a permutation once some of the source's axes are dropped.
Axes permutation_without(Axes permutation, Axes dropped);
