// What is known about a value before it is computed.
#pragma once

#include "ir/axes.h"
#include "ir/dim.h"
#include "ir/dtype.h"
#include "ir/quantization.h"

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
// Whether permuting a value of this type leaves its elements in order, because only axes of size 1 move.
bool permutation_is_free(Axes permutation, const Type *type);
uint64_t type_hash(const Type *type);

// As in "float32[batch,3,224,224]".
const char *type_text(Arena *arena, const Type *type);
