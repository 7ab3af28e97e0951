// What is known about a value before it is computed.
#pragma once

#include "ir/dim.h"
#include "ir/dtype.h"

enum { MAX_RANK = 8, UNRANKED = -1, PER_TENSOR = -1 };

// real = scale * (code - zero_point). An operator on quantised values means: dequantise, compute, quantise.
typedef struct {
  int axis; // PER_TENSOR, or the axis that has one scale and zero point for each position
  int count;
  const float *scales;
  const int32_t *zero_points;
  uint64_t hash;
} Quantization;

// Checks the numbers. One scale is always PER_TENSOR. The arrays are not copied.
const Quantization *quantization_new(Arena *arena, int axis, int count, const float *scales,
                                     const int32_t *zero_points);
const Quantization *quantization_on_axis(Arena *arena, const Quantization *quantization, int axis);
// That of a bias, which is added to the products of an input and a weight.
const Quantization *product_quantization(Arena *arena, const Quantization *input, const Quantization *weight);
bool quantization_is_centered(const Quantization *quantization);
// Either may be NULL.
bool quantization_equal(const Quantization *a, const Quantization *b);
static inline bool is_per_axis(const Quantization *quantization) {
  return quantization && quantization->axis != PER_TENSOR;
}

// A sequence is a vector of DTYPE_TENSOR, an optional is one of at most one element, and a map is one of two: its keys,
// and its values.
typedef enum { SEQUENCE, OPTIONAL, MAP } ContainerKind;

typedef struct {
  ContainerKind kind;
  const struct Type *element; // of a map: its values. Its sizes say nothing.
  DType key;
} Container;

typedef struct Type {
  DType dtype;
  int rank;
  const Quantization *quantization;
  const Container *container; // exactly for DTYPE_TENSOR
  Dim dims[MAX_RANK];
} Type;

Type container_type(Arena *arena, ContainerKind kind, const Type *element, Dim length);
Type item_type_at(const Container *container, int64_t position);
// One that covers the elements of both.
const Container *container_covering(Arena *arena, const Container *a, const Container *b);

int checked_rank(int64_t rank);
// The axis counted from the front.
int checked_axis(int64_t axis, int rank);

Type type_of_sizes(DType dtype, int rank, const int64_t *sizes);
void type_append(Type *type, Dim dim);
bool type_is_static(const Type *type);
static inline bool type_is_optional(const Type *type) { return type->container && type->container->kind == OPTIONAL; }
int type_free_sizes(const Type *type);
// The number of elements of a static type. Fails for one that no machine could hold.
int64_t type_count(const Type *type);
static inline int64_t type_bytes(const Type *type) { return type_count(type) * dtype_size(type->dtype); }
Dim type_product(Arena *arena, const Type *type, int begin, int end);
bool same_shape(const Type *a, const Type *b);
// Whether the two could have one shape at run time.
bool shapes_compatible(const Type *a, const Type *b);
uint64_t type_hash(const Type *type);

// As in "float32[batch,3,224,224]".
const char *type_text(Arena *arena, const Type *type);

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
// Whether permuting a value of this type leaves its elements in order, because only axes of size 1 move.
bool permutation_is_free(Axes permutation, const Type *type);
