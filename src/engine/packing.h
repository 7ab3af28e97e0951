// Weights in the order in which the kernels read them, and products over them.
#pragma once

#include "engine/plan.h"

typedef struct {
  int64_t size, stride;
} WeightAxis;

// A weight, seen through the transpositions and reshapes that it is made by, so that those need not be computed.
typedef struct {
  const Value *stored;
  int rank;
  WeightAxis axes[MAX_RANK];
  const Quantization *quantization; // if it is seen as codes
  int quantized_axis;               // -1 for one scale, or for scales along an axis that is not one of the weight's
} Weights;

Weights weights_of(const Value *value);
// The same, and through what decodes it. There is no quantisation unless the weight is made from codes.
Weights weight_codes_of(Arena *arena, const Value *value);

// Floats that are bytes less a zero point, which is how layers with scales that are computed come out of readers.
typedef struct {
  const Value *codes;      // NULL if the floats are not of this form
  const Value *zero_point; // float32 with whole numbers in the codes' range; NULL for zero
} CodeSteps;

CodeSteps code_steps_of(const Value *floats);

// Matrices of [depth, columns], wherever their elements lie.
typedef struct {
  const Value *stored;
  int batch_rank, depth_rank;
  WeightAxis batch[MAX_RANK], depth[MAX_RANK], columns;
  int64_t count;
} Matrices;

// The axis `column_axis` holds the columns of `groups` matrices, the other axes from `first_axis` on are the depth, and
// those before count more matrices.
Matrices matrices_in(const Weights *weights, int first_axis, int column_axis, int64_t groups);

// A product's sizes for these matrices, with adjacent rows of one run each, and no pointers yet.
Gemm gemm_for(const Matrices *matrices);
// The best way for this many rows of floats, given the product's runs.
Packing choose_packing(const Kernels *kernels, const Gemm *gemm, const Matrices *matrices, int64_t rows);
void set_packing(const Kernels *kernels, Gemm *gemm, Packing packing);

static inline int64_t panel_count(const Gemm *gemm) { return ceil_divide(gemm->columns, gemm->panel_width); }
// Of one matrix. Quads are followed by the sum of each column.
int64_t packed_bytes(const Kernels *kernels, const Gemm *gemm);
const int32_t *packed_sums(const Kernels *kernels, const Gemm *gemm, int64_t matrix);

// Packs one panel of singles, on its own.
void pack_singles(const Kernels *kernels, const Gemm *gemm, const Matrices *matrices, const char *source, float *packed,
                  int64_t panel);
// Each of a constant's matrices, one after another, packed once for all plans.
const void *pack_constant(Plan *plan, const Gemm *gemm, const Matrices *matrices);
// The same for any value: one that is computed, or rarely used, is packed by a step.
Slot *pack_weights(Plan *plan, const Gemm *gemm, const Matrices *matrices);

GemmKernel *kernel_for(const Kernels *kernels, const Gemm *gemm);
// About how long a row takes.
int64_t row_cycles(const Kernels *kernels, const Gemm *gemm);
// Some rows of a product, on the calling thread.
void multiply(const Kernels *kernels, const Gemm *gemm, int64_t first_row, int64_t end_row);
// All of one, with its panels shared among the engine's threads.
void multiply_in_parallel(const Engine *engine, const Gemm *gemm, int64_t rows);
