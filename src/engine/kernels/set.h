// What every file of kernels starts from. It is compiled once for each instruction set, whose name is SET. A set that
// differs from another only in its integer kernels names that one as its FLOAT_SET.
#pragma once

#include "base/numbers.h"
#include "engine/kernels.h"
#include "engine/simd/simd.h"

#define JOIN(name, set) name##_##set
#define IN_SET(name, set) JOIN(name, set)
#define KERNEL(name) IN_SET(name, SET)

#define X(Type, name) Type IN_SET(name, FLOAT_SET);
FLOAT_KERNELS(X)
#undef X
#define X(Type, name) Type KERNEL(name);
INTEGER_KERNELS(X)
#undef X

// In copy.c: to[i * to_stride + j] = from[j * from_stride + i], for elements of four bytes and strides in bytes.
void KERNEL(transpose_words)(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t rows,
                             int64_t columns);
