// A lazy constant that is only a stored one in another order, seen as one strided copy of that.
#pragma once

#include "ir/graph.h"
#include "ir/loop.h"

// The loop walks the constant's elements in order. Its operand 1 is `data`; the strides of operand 0 are not set.
typedef struct {
  const void *data;
  Loop loop;
} Rearranged;

// False if the recipe does more than reshape and transpose, or transposes axes that a reshape has mixed.
bool find_rearranged(const Value *constant, Rearranged *found);
