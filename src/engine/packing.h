// Weights in the order in which the GEMM kernel reads them, and products over them.
#pragma once

#include "engine/plan.h"

// A matrix of [depth, columns], wherever its elements lie. Its depth may be several axes of a tensor.
typedef struct {
  int depth_rank;
  struct MatrixAxis {
    int64_t size, stride;
  } depth[MAX_RANK], columns;
} Matrix;

// One of the matrices in a tensor whose axis i is axis `order.at[i]` of `stored`. The axis `column_axis` holds the
// columns of `count` matrices, the other axes from `first_axis` on are the depth, and those before count more matrices.
Matrix matrix_in(const Tensor *stored, Axes order, int first_axis, int column_axis, int64_t count);

// A product's sizes for this matrix, with a row of `a` as one run, and no pointers yet.
Gemm gemm_for(const Kernels *kernels, const Matrix *matrix);
int64_t packed_count(const Kernels *kernels, const Gemm *gemm);
void pack_matrix(const Kernels *kernels, const Gemm *gemm, const Matrix *matrix, const void *source, float *packed);

// Packs each of a constant's matrices, one after another, once for all plans. Returns the product with the first.
Gemm pack_constant(Plan *plan, const Value *constant, int first_axis, int column_axis, int64_t count);

// All of one product, on the calling thread.
void multiply(const Kernels *kernels, const Gemm *gemm, int64_t rows);
// The same, shared among the engine's threads.
void multiply_in_parallel(const Engine *engine, const Gemm *gemm, int64_t rows);
