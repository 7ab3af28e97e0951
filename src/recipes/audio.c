#include "recipes/audio.h"

#include <math.h>

#include "recipes/fourier.h"

enum { MAX_WINDOW = 1 << 20, MAX_FILTERS = 1 << 10 };

static Value *hann_window(Builder *builder, int64_t size) {
  Type type = {DTYPE_FLOAT32, 1, .dims = {dim_of(size)}};
  Tensor window = tensor_new(builder->arena, &type);
  for (int64_t i = 0; i < size; i++) tensor_set_real(&window, i, 0.5 - 0.5 * cos(2 * M_PI * (double)i / (double)size));
  return constant_view(builder->arena, &type, window.data);
}

Value *frames_along(Builder *builder, Value *x, int axis, Value *length, Value *stride) {
  Value *room = binary(builder, OP_ADD, size_of(builder, x, axis), binary(builder, OP_SUB, stride, length));
  Value *count = binary(builder, OP_DIV, with_number(builder, OP_MAX, room, 0), stride);
  Value *starts = unsqueeze(builder, binary(builder, OP_MUL, count_up_to(builder, count), stride), AXES(1));
  return gather(builder, x, binary(builder, OP_ADD, starts, count_up_to(builder, length)), axis);
}

Value *spectrogram(Builder *builder, Value *samples, int64_t window, int64_t stride, bool is_squared) {
  require(window >= 2 && window <= MAX_WINDOW && stride > 0 && stride <= MAX_WINDOW,
          "its window or its stride is out of range");
  int64_t length = 2;
  while (length < window) length *= 2;
  Value *channels = transpose(builder, samples, AXES(1, 0));
  Value *frames = frames_along(builder, channels, 1, INTEGERS_OF(builder, window), INTEGERS_OF(builder, stride));
  frames = binary(builder, OP_MUL, frames, hann_window(builder, window));
  Value *parts = fourier_transform(builder, unsqueeze(builder, frames, AXES(3)),
                                   (Fourier){2, INTEGERS_OF(builder, length), .is_one_sided = true});
  Value *squares = reduce(builder, OP_REDUCE_SUM, binary(builder, OP_MUL, parts, parts), AXES(3), false);
  return is_squared ? squares : unary(builder, OP_SQRT, squares);
}

// The mel scale, but for a factor, which cancels.
static const double mel_corner = 700;

// [bins, filters]: triangles, evenly spaced in mels, that reach to their neighbours' peaks.
static Value *mel_filters(Builder *builder, Value *bins, Value *rate, Cepstrum cepstrum) {
  double low = log1p(cepstrum.lowest / mel_corner);
  double spacing = (log1p(cepstrum.highest / mel_corner) - low) / (double)(cepstrum.filters + 1);
  Value *numbers = unsqueeze(builder, cast(builder, count_up_to(builder, bins), DTYPE_FLOAT32), AXES(1));
  Value *length = cast(builder, with_number(builder, OP_MUL, with_number(builder, OP_SUB, bins, 1), 2), DTYPE_FLOAT32);
  Value *width = binary(builder, OP_DIV, cast(builder, as_scalar(builder, rate), DTYPE_FLOAT32), length);
  Value *hertz = binary(builder, OP_MUL, numbers, width);
  Value *mels =
      unary(builder, OP_LOG, with_number(builder, OP_ADD, with_number(builder, OP_DIV, hertz, mel_corner), 1));
  Value *places = with_number(builder, OP_DIV, with_number(builder, OP_SUB, mels, low + spacing), spacing);
  Value *peaks = cast(builder, count_up_to(builder, INTEGERS_OF(builder, cepstrum.filters)), DTYPE_FLOAT32);
  Value *distances = unary(builder, OP_ABS, binary(builder, OP_SUB, places, peaks));
  Value *weights = clip(builder, binary(builder, OP_SUB, scalar_like(builder, distances, 1), distances), 0, 1);
  // The bin that is nearest to the lowest frequency is left out too.
  Value *is_used = with_number(
      builder, OP_GREATER, binary(builder, OP_SUB, hertz, with_number(builder, OP_MUL, width, 0.5)), cepstrum.lowest);
  return where(builder, is_used, weights, scalar_like(builder, weights, 0));
}

// [filters, coefficients]
static Value *cosine_transform(Builder *builder, int64_t filters, int64_t coefficients) {
  Type type = type_of_sizes(DTYPE_FLOAT32, 2, (int64_t[]){filters, coefficients});
  Tensor matrix = tensor_new(builder->arena, &type);
  for (int64_t row = 0; row < filters; row++) {
    for (int64_t column = 0; column < coefficients; column++) {
      double angle = M_PI * (double)column * ((double)row + 0.5) / (double)filters;
      tensor_set_real(&matrix, row * coefficients + column, sqrt(2 / (double)filters) * cos(angle));
    }
  }
  return constant_view(builder->arena, &type, matrix.data);
}

Value *mel_cepstrum(Builder *builder, Value *squares, Value *rate, Cepstrum cepstrum) {
  const double quietest = 1e-12;
  require_rank(builder->arena, &squares->type, 3, "the spectrogram");
  require(cepstrum.coefficients > 0 && cepstrum.coefficients <= cepstrum.filters && cepstrum.filters <= MAX_FILTERS,
          "it must have at most %d filters, and no more coefficients than filters", MAX_FILTERS);
  require(cepstrum.lowest >= 0 && cepstrum.highest > cepstrum.lowest, "its frequencies are out of order");
  Value *filters = mel_filters(builder, size_of(builder, squares, 2), rate, cepstrum);
  Value *energies = binary(builder, OP_MATMUL, unary(builder, OP_SQRT, squares), filters);
  Value *levels = unary(builder, OP_LOG, with_number(builder, OP_MAX, energies, quietest));
  return binary(builder, OP_MATMUL, levels, cosine_transform(builder, cepstrum.filters, cepstrum.coefficients));
}
