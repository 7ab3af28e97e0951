#pragma once

#include "base/numbers.h"
#include "engine/kernels/functions.h"

INLINE void map_unary(Op op, Activation activation, float *y, const float *x, int64_t count) {
  int64_t done = 0;
  for (; done + LANES <= count; done += LANES) store(y + done, apply_unary(op, &activation, load(x + done)));
  if (done < count) store_part(y + done, apply_unary(op, &activation, load_part(x + done, count - done)), count - done);
}

static void unary_kernel(const Activation *activation, float *y, const float *x, int64_t count) {
  switch (activation->op) {
#define X(name)                                                                                                        \
  case OP_##name: map_unary(OP_##name, *activation, y, x, count); break;
    UNARY_KERNELS(X)
#undef X
  default: break;
  }
}

INLINE Vector load_operand(const float *operand, int64_t stride, int64_t at, int64_t count) {
  return stride ? load_part(operand + at, count) : splat(*operand);
}

INLINE void map_binary(Op op, const Binary *binary, int64_t first, int64_t end) {
  const Level row = loop_row(&binary->loop);
  const Bounds bounds = bounds_of(&binary->activation);
  Cursor cursor = loop_seek(&binary->loop, first / row.size);
  for (int64_t at = first % row.size, left = end - first; left > 0; at = 0, loop_advance(&binary->loop, &cursor)) {
    float *y = binary->y + cursor.offsets[0];
    const float *a = binary->a + cursor.offsets[1];
    const float *b = binary->b + cursor.offsets[2];
    int64_t stop = min64(row.size, at + left);
    left -= stop - at;
    for (; at + LANES <= stop; at += LANES) {
      Vector result =
          apply_binary(op, load_operand(a, row.strides[1], at, LANES), load_operand(b, row.strides[2], at, LANES));
      store(y + at, clamp(result, bounds.low, bounds.high));
    }
    if (at == stop) continue;
    Vector result = apply_binary(op, load_operand(a, row.strides[1], at, stop - at),
                                 load_operand(b, row.strides[2], at, stop - at));
    store_part(y + at, clamp(result, bounds.low, bounds.high), stop - at);
  }
}

static void binary_kernel(const Binary *binary, int64_t first, int64_t end) {
  switch (binary->op) {
#define X(name)                                                                                                        \
  case OP_##name: map_binary(OP_##name, binary, first, end); break;
    BINARY_KERNELS(X)
#undef X
  default: break;
  }
  if (is_applied_afterwards(&binary->activation))
    unary_kernel(&binary->activation, binary->y + first, binary->y + first, end - first);
}

INLINE Vector interpolate(Vector from, Vector to, float fraction) {
  return fused_multiply_add(to - from, splat(fraction), from);
}

static void blend_kernel(float *y, const Corners *corners, int64_t count) {
  for (int64_t at = 0; at < count; at += LANES) {
    int64_t part = min64(LANES, count - at);
    Vector top =
        interpolate(load_part(corners->top_left + at, part), load_part(corners->top_right + at, part), corners->right);
    Vector bottom = interpolate(load_part(corners->bottom_left + at, part), load_part(corners->bottom_right + at, part),
                                corners->right);
    store_part(y + at, interpolate(top, bottom, corners->down), part);
  }
}

static void quantize_kernel(uint8_t *restrict y, const float *restrict x, int64_t count, float scale,
                            int32_t zero_point, bool is_unsigned) {
  const int32_t flip = is_unsigned ? 0 : 128;
  const float lowest = (float)(-zero_point - flip);
  const float highest = lowest + UINT8_MAX;
  for (int64_t at = 0; at < count; at += LANES) {
    int64_t part = min64(LANES, count - at);
    Vector steps = smaller(larger(load_part(x + at, part) / scale, splat(lowest)), splat(highest));
    Integers codes = (Integers)(steps + rounding_shift) + zero_point;
    typedef uint8_t Bytes __attribute__((vector_size(LANES)));
    Bytes bytes = __builtin_convertvector(codes, Bytes);
    if (part == LANES) {
      memcpy(y + at, &bytes, LANES);
    } else {
      memcpy(y + at, &bytes, (size_t)part);
    }
  }
}

static void dequantize_kernel(float *restrict y, const uint8_t *restrict x, int64_t count, float scale,
                              int32_t zero_point, bool is_unsigned) {
  const int32_t flip = is_unsigned ? 0 : 128; // a signed code with its top bit flipped is an unsigned one
  for (int64_t i = 0; i < count; i++) y[i] = (float)((x[i] ^ flip) - flip - zero_point) * scale;
}
