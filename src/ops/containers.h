// Sequences, optionals and maps. They are vectors of tensors (see Container), so slices and concatenations edit them.
#pragma once

#include "ops/builder.h"

// `element` is needed only if there are no items.
Value *box(Builder *builder, ContainerKind kind, const Type *element, Values items);
// The item at a position, which counts from the end if it is negative. Position 0 of a map is its keys.
Value *unbox(Builder *builder, Value *container, Value *position);
// The items of a container that was built from known ones; `at` is NULL for any other.
Values known_items(const Value *container);
