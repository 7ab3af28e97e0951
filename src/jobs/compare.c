#include "jobs/compare.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"

static const double *as_doubles(Arena *arena, const Tensor *tensor) {
  return tensor_converted(arena, tensor, DTYPE_FLOAT64).data;
}

static double finite_magnitude(double x) { return isfinite(x) ? fabs(x) : 0; }

static double distance(double a, double b) {
  if (a == b || (isnan(a) && isnan(b))) return 0;
  return isfinite(a) && isfinite(b) ? fabs(a - b) : INFINITY;
}

double largest_magnitude(Arena *arena, const Tensor *tensor) {
  const double *values = as_doubles(arena, tensor);
  double largest = 0;
  for (int64_t i = 0, count = tensor_count(tensor); i < count; i++)
    largest = fmax(largest, finite_magnitude(values[i]));
  return largest;
}

// For each element, the least over the axes of the largest magnitude in its slice. Boxes beside scores, in one
// tensor, would otherwise hide any error in the scores.
static const double *local_magnitudes(Arena *arena, const Tensor *tensor, const double *values, double whole) {
  enum { MIN_SLICE = 8 };
  int64_t count = tensor_count(tensor);
  double *local = NEW_ARRAY(arena, double, count);
  for (int64_t i = 0; i < count; i++) local[i] = whole;
  for (int axis = 0; axis < tensor->rank; axis++) {
    int64_t size = tensor->dims[axis];
    int64_t stride = tensor_stride(tensor, axis);
    if (size <= 1 || count / size < MIN_SLICE) continue;
    double *slices = NEW_ARRAY(arena, double, size);
    for (int64_t i = 0; i < count; i++)
      slices[i / stride % size] = fmax(slices[i / stride % size], finite_magnitude(values[i]));
    for (int64_t i = 0; i < count; i++)
      local[i] = fmin(local[i], fmax(slices[i / stride % size], LEAST_SHARE_OF_WHOLE * whole));
  }
  return local;
}

double largest_difference(Arena *arena, const Tensor *a, const Tensor *b) {
  if (!tensor_same_shape(a, b)) return 0;
  Tensor sides[2] = {tensor_as_reals(a), tensor_as_reals(b)};
  if (!dtype_in(sides[0].dtype, FLOATS | SMALL_FLOATS)) return 0;
  const double *left = as_doubles(arena, &sides[0]);
  const double *right = as_doubles(arena, &sides[1]);
  double largest = 0;
  for (int64_t i = 0, count = tensor_count(&sides[0]); i < count; i++)
    largest = fmax(largest, distance(left[i], right[i]));
  return largest;
}

// Rounding moves a few codes, or many but both ways; a wrong zero point moves all one way. A run of equal elements
// counts once, since they round alike.
static bool is_shifted(const double *want, const double *got, int64_t count, double step) {
  double runs = 0;
  double net_moves = 0;
  for (int64_t i = 0; i < count; i++) {
    if (i && want[i] == want[i - 1]) continue;
    runs++;
    net_moves += (got[i] - want[i] > step / 2) - (want[i] - got[i] > step / 2);
  }
  return fabs(net_moves) > runs / 4 + 2 * sqrt(runs);
}

static Comparison compare_numbers(Arena *arena, const Tensor *expected, const Tensor *actual, Tolerance tolerance) {
  Arena *scratch = arena_new(arena);
  int64_t count = tensor_count(expected);
  const double *want = as_doubles(scratch, expected);
  Comparison result = {.agrees = true};
  for (int64_t i = 0; i < count && !result.says_something; i++)
    result.says_something = !isnan(want[i]) && (count == 1 || want[i] != want[0]);
  if (count && memcmp(expected->data, actual->data, tensor_bytes(expected)) != 0) {
    const double *got = as_doubles(scratch, actual);
    bool is_real = dtype_in(expected->dtype, FLOATS | SMALL_FLOATS);
    double whole = is_real ? largest_magnitude(scratch, expected) : 1;
    const double *local = is_real ? local_magnitudes(scratch, expected, want, whole) : NULL;
    double step = is_real ? tolerance.absolute : tolerance.steps;
    double slack = tolerance.noise + (step > 0 && is_shifted(want, got, count, step) ? 0 : step);
    double worst_excess = 0;
    for (int64_t i = 0; i < count; i++) {
      double error = distance(want[i], got[i]);
      double excess = error - slack - (local ? tolerance.relative * local[i] : 0);
      if (error > 0) result.error = fmax(result.error, error / whole);
      if (excess > worst_excess) {
        worst_excess = excess;
        result.worst = i;
      }
    }
    result.agrees = worst_excess == 0 && (is_real || result.error > 0); // large integers can differ and be one double
  }
  arena_free(scratch);
  return result;
}

static Comparison compare_references(Arena *arena, const Tensor *expected, const Tensor *actual, Tolerance tolerance) {
  Comparison all = {.agrees = true};
  for (int64_t i = 0; i < tensor_count(expected) && all.agrees; i++) {
    Comparison one = {.says_something = true};
    if (expected->dtype == DTYPE_STRING) {
      one.agrees = slice_equals(((const Slice *)expected->data)[i], ((const Slice *)actual->data)[i]);
    } else {
      one = compare_tensors(arena, ((const Tensor *const *)expected->data)[i], ((const Tensor *const *)actual->data)[i],
                            tolerance);
    }
    all = (Comparison){one.agrees, all.says_something || one.says_something, fmax(all.error, one.error), i};
  }
  return all;
}

Comparison compare_tensors(Arena *arena, const Tensor *expected, const Tensor *actual, Tolerance tolerance) {
  if (expected->dtype != actual->dtype || !tensor_same_shape(expected, actual))
    return (Comparison){.error = INFINITY, .worst = -1};
  if (dtype_in(expected->dtype, REFERENCES)) return compare_references(arena, expected, actual, tolerance);
  Tensor want = tensor_as_reals(expected);
  Tensor got = tensor_as_reals(actual);
  Comparison result = compare_numbers(arena, &want, &got, tolerance);
  if (want.dtype != expected->dtype) result.worst /= 2;
  return result;
}

static int ascending(const void *left, const void *right) {
  double a = *(const double *)left;
  double b = *(const double *)right;
  return isnan(a) || isnan(b) ? !isnan(b) - !isnan(a) : (a > b) - (a < b);
}

Tensor sorted_elements(Arena *arena, const Tensor *tensor) {
  Tensor sorted = {DTYPE_FLOAT64, 1, {tensor_count(tensor)}, (void *)as_doubles(arena, tensor)};
  qsort(sorted.data, (size_t)sorted.dims[0], sizeof(double), ascending);
  return sorted;
}

Tensor disturbed(Arena *arena, const Tensor *tensor, double amount, double floor, uint64_t seed) {
  if (!dtype_in(tensor->dtype, FLOATS)) return *tensor;
  Tensor wide = tensor_converted(arena, tensor, DTYPE_FLOAT64);
  double *values = wide.data;
  for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
    values[i] += (finite_magnitude(values[i]) + floor) * amount * (2 * random_unit(&seed) - 1);
  }
  return tensor_converted(arena, &wide, tensor->dtype);
}
