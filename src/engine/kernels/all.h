// The kernels for one instruction set, whose SIMD layer the includer has defined.
#pragma once

#include "engine/kernels/gemm.h"
#include "engine/kernels/pointwise.h"
#include "engine/kernels/rows.h"
#include "engine/kernels/window.h"

const Kernels KERNELS = {
    .name = KERNELS_NAME,
    .lanes = LANES,
    .panel_vectors = PANEL_VECTORS,
    .gemm = gemm_kernel,
    .window = window_kernel,
    .unary = unary_kernel,
    .binary = binary_kernel,
    .softmax = softmax_kernel,
    .normalize = normalize_kernel,
    .reduce = reduce_kernel,
    .blend = blend_kernel,
    .quantize = quantize_kernel,
    .dequantize = dequantize_kernel,
};
