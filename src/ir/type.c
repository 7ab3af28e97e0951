#include "ir/type.h"

#include "base/limits.h"
#include "base/map.h"
#include "base/numbers.h"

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
  require(count <= MAX_ELEMENTS, "a tensor of %lld elements is past the limit", (long long)count);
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

bool permutation_is_free(Axes permutation, const Type *type) {
  int previous = -1;
  for (int i = 0; i < permutation.count; i++) {
    if (dim_is(type->dims[permutation.at[i]], 1)) continue;
    if (permutation.at[i] < previous) return false;
    previous = permutation.at[i];
  }
  return true;
}
