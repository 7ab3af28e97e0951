// A function of one tensor of 8-bit codes is a table of 256 results.
#pragma once

#include "ops/builder.h"

typedef struct {
  Value *codes;
  Value *reals; // a constant, for the lowest code first; NULL if there is no table
} CodeTable;

// There is one if pointwise nodes make the reals from scalars and from one tensor of codes.
CodeTable find_code_table(Builder *builder, Value *reals);
// The element of `results` for each code.
Value *look_up_codes(Builder *builder, Value *codes, Value *results);
