#include "ir/type.h"

#include <math.h>

#include "base/map.h"
#include "base/numbers.h"

static const int64_t max_elements = (int64_t)1 << 44;

const Quantization *quantization_new(Arena *arena, int axis, int count, const float *scales,
                                     const int32_t *zero_points) {
  require(count > 0, "quantisation needs at least one scale");
  for (int i = 0; i < count; i++) {
    require(isfinite(scales[i]) && scales[i] >= 0, "%g is not a valid quantisation scale", scales[i]);
  }
  Quantization *quantization = NEW(arena, Quantization);
  *quantization = (Quantization){count == 1 ? PER_TENSOR : axis, count, scales, zero_points, 0};
  uint64_t hash =
      hash_bytes((uint64_t)quantization->axis, (Slice){(const char *)scales, (size_t)count * sizeof(float)});
  quantization->hash = hash_bytes(hash, (Slice){(const char *)zero_points, (size_t)count * sizeof(int32_t)});
  return quantization;
}

const Quantization *quantization_on_axis(Arena *arena, const Quantization *quantization, int axis) {
  return quantization_new(arena, axis, quantization->count, quantization->scales, quantization->zero_points);
}

const Quantization *product_quantization(Arena *arena, const Quantization *input, const Quantization *weight) {
  float *scales = NEW_ARRAY(arena, float, weight->count);
  for (int i = 0; i < weight->count; i++) scales[i] = input->scales[0] * weight->scales[i];
  return quantization_new(arena, 0, weight->count, scales, NEW_ARRAY(arena, int32_t, weight->count));
}

bool quantization_is_centered(const Quantization *quantization) {
  for (int i = 0; i < quantization->count; i++) {
    if (quantization->zero_points[i]) return false;
  }
  return true;
}

bool quantization_equal(const Quantization *a, const Quantization *b) {
  return a == b || (a && b && a->hash == b->hash);
}

int checked_rank(int64_t rank) {
  require(rank >= 0 && rank <= MAX_RANK, "rank %lld is past the limit of %d", (long long)rank, MAX_RANK);
  return (int)rank;
}

int checked_axis(int64_t axis, int rank) {
  require(rank != UNRANKED, "the rank of an input is not known; fix the model's input shapes with --shape");
  require(axis >= -rank && axis < rank, "axis %lld is out of range for rank %d", (long long)axis, rank);
  return (int)(axis < 0 ? axis + rank : axis);
}

Type type_of_sizes(DType dtype, int rank, const int64_t *sizes) {
  Type type = {.dtype = dtype, .rank = checked_rank(rank)};
  for (int i = 0; i < rank; i++) type.dims[i] = dim_of(sizes[i]);
  return type;
}

Type container_type(Arena *arena, ContainerKind kind, const Type *element, Dim length) {
  Container container = {kind, arena_copy(arena, element, sizeof *element)};
  return (Type){DTYPE_TENSOR, 1, .container = arena_copy(arena, &container, sizeof container), .dims = {length}};
}

Type item_type_at(const Container *container, int64_t position) {
  Type type = *container->element;
  if (container->kind == MAP && position == 0) type.dtype = container->key;
  return type;
}

const Container *container_covering(Arena *arena, const Container *a, const Container *b) {
  if (!a || a == b) return a;
  require(a->element->dtype == b->element->dtype, "a sequence would mix %s and %s", dtype_name(a->element->dtype),
          dtype_name(b->element->dtype));
  if (a->element->rank == b->element->rank || a->element->rank == UNRANKED) return a;
  Type element = *a->element;
  element.rank = UNRANKED;
  return container_type(arena, a->kind, &element, dim_of(0)).container;
}

void type_append(Type *type, Dim dim) {
  type->rank = checked_rank(type->rank + 1);
  type->dims[type->rank - 1] = dim;
}

bool type_is_static(const Type *type) {
  for (int i = 0; i < type->rank; i++) {
    if (!dim_is_known(type->dims[i])) return false;
  }
  return type->rank != UNRANKED && type->dtype != DTYPE_UNKNOWN;
}

int type_free_sizes(const Type *type) {
  int count = 0;
  for (int axis = 0; axis < type->rank; axis++) count += !dim_is_known(type->dims[axis]);
  return count;
}

int64_t type_count(const Type *type) {
  int64_t count = 1;
  bool is_empty = false; // the other sizes of an empty tensor still make strides, so they are limited too
  for (int i = 0; i < type->rank; i++) {
    int64_t size = type->dims[i].constant;
    require(size >= 0, "a tensor has the negative size %lld", (long long)size);
    is_empty |= size == 0;
    count = checked_multiply(count, max64(size, 1));
  }
  require(count <= max_elements, "a tensor of %lld elements is past the limit", (long long)count);
  return is_empty ? 0 : count;
}

Dim type_product(Arena *arena, const Type *type, int begin, int end) {
  Dim product = dim_of(1);
  for (int i = begin; i < end; i++) product = dim_multiply(arena, product, type->dims[i]);
  return product;
}

bool same_shape(const Type *a, const Type *b) {
  if (a->rank != b->rank || a->rank == UNRANKED) return false;
  for (int i = 0; i < a->rank; i++) {
    if (!dim_equal(a->dims[i], b->dims[i])) return false;
  }
  return true;
}

bool shapes_compatible(const Type *a, const Type *b) {
  if (a->rank == UNRANKED || b->rank == UNRANKED) return true;
  if (a->rank != b->rank) return false;
  for (int i = 0; i < a->rank; i++) {
    if (dim_conflict(a->dims[i], b->dims[i])) return false;
  }
  return true;
}

uint64_t type_hash(const Type *type) {
  uint64_t hash = hash_number(type->quantization ? type->quantization->hash : 0, type->dtype);
  for (int i = 0; i < type->rank; i++) hash = hash_number(hash, dim_hash(type->dims[i]));
  return hash_number(hash, (uint64_t)type->rank);
}

const char *type_text(Arena *arena, const Type *type) {
  static const char *const kinds[] = {[SEQUENCE] = "sequence", [OPTIONAL] = "optional", [MAP] = "map"};
  if (type->container)
    return format_text(arena, "%s(%s)", kinds[type->container->kind], dtype_name(type->container->element->dtype));
  Buffer text = {.arena = arena};
  buffer_print(&text, "%s[%s", dtype_name(type->dtype), type->rank == UNRANKED ? "..." : "");
  for (int i = 0; i < type->rank; i++) {
    if (i) buffer_print(&text, ",");
    dim_print(&text, type->dims[i]);
  }
  buffer_print(&text, "]");
  return text.data;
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

bool permutation_is_free(Axes permutation, const Type *type) {
  int previous = -1;
  for (int i = 0; i < permutation.count; i++) {
    if (dim_is(type->dims[permutation.at[i]], 1)) continue;
    if (permutation.at[i] < previous) return false;
    previous = permutation.at[i];
  }
  return true;
}
