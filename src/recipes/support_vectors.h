// Support vector machines, as libsvm computes them. Samples and vectors are the rows of matrices.
#pragma once

#include "ops/compose.h"

// The product of each sample with each row. The bias may be NULL.
Value *dot_rows(Builder *builder, Value *samples, Value *rows, Value *bias);

// In the order of libsvm's numbers for them.
typedef enum { KERNEL_LINEAR, KERNEL_POLYNOMIAL, KERNEL_RADIAL, KERNEL_SIGMOID } KernelKind;

typedef struct {
  KernelKind kind;
  double gamma, offset, degree;
} SupportKernel;

// The kernel of each sample with each support vector.
Value *kernel_values(Builder *builder, SupportKernel kernel, Value *samples, Value *vectors);

// There is a contest between each two classes: (0, 1), (0, 2), ... (1, 2), ...
static inline int64_t contest_count(int64_t classes) { return classes * (classes - 1) / 2; }
int64_t support_vector_count(const int64_t *vector_counts, int64_t classes);

// The margin by which the first class wins each contest. Each class's vectors have a row of weights for each rival.
Value *contest_margins(Builder *builder, Value *kernels, Value *weights, Value *offsets, const int64_t *vector_counts);
// These two give [samples, classes]. The slopes and offsets are those of Platt's sigmoid for each contest.
Value *contests_won(Builder *builder, Value *margins, int64_t classes);
Value *contest_probabilities(Builder *builder, Value *margins, Value *slopes, Value *offsets, int64_t classes);
