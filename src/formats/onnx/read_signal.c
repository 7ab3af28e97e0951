// Fourier transforms, windows and mel filters.
#include <math.h>

#include "formats/onnx/reader.h"
#include "ops/computed_axes.h"
#include "recipes/audio.h"
#include "recipes/fourier.h"

static Value *as_size(Builder *builder, Value *number) {
  return reshape(builder, cast(builder, number, DTYPE_INT64), INTEGERS_OF(builder, 1));
}

static Value *transform_along(Import *import, Value *x, int64_t axis) {
  Fourier transform = {.axis = checked_axis(axis, rank_of(x)),
                       .length = optional_input(import, 1) ? as_size(import->builder, input(import, 1)) : NULL};
  transform.is_inverse = int_attribute(import, "inverse", 0);
  transform.is_one_sided = int_attribute(import, "onesided", 0);
  return fourier_transform(import->builder, x, transform);
}

static Value *read_dft(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  Value *axis = optional_input(import, 2);
  if (!axis) return transform_along(import, x, axis_attribute(import, "axis", import->opset < 20 ? 1 : -2));
  if (axis->is_constant) return transform_along(import, x, constant_integers(import->arena, as_size(builder, axis))[0]);

  int rank = rank_of(x);
  Value *last = size_of(builder, x, checked_axis(-1, rank));
  Value *view = view_around(builder, x, axis);
  Value *others = binary(builder, OP_DIV, size_of(builder, view, 2), last);
  view = reshape_by_sizes(builder, view, VALUES(sizes_of(builder, view, AXES(0, 1)), others, last));
  Value *result = transform_along(import, view, 1);
  Value *axes = concat(builder, VALUES(as_size(builder, axis), INTEGERS_OF(builder, -1)), 0);
  Value *changed =
      spread_over_axes(builder, sizes_of(builder, result, AXES(1, 3)), axes, scalar(builder, DTYPE_INT64, -1), rank);
  return reshape(builder, result,
                 where(builder, with_number(builder, OP_LESS, changed, 0), shape_of(builder, x), changed));
}

static Value *read_stft(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  if (rank_of(x) == 2) x = unsqueeze(builder, x, AXES(2)); // PyTorch leaves a real signal's last axis out
  require_rank(import->arena, &x->type, 3, "the signal");
  Value *window = optional_input(import, 2);
  Value *step = as_size(builder, input(import, 1));
  Value *length = window ? size_of(builder, window, 0) : size_of(builder, x, 1);
  if (optional_input(import, 3)) length = as_size(builder, input(import, 3));
  Value *frames = frames_along(builder, x, 1, length, step);
  if (window) frames = binary(builder, OP_MUL, frames, along_axis(builder, window, 0, 2));
  return fourier_transform(builder, frames, (Fourier){2, length, .is_one_sided = int_attribute(import, "onesided", 1)});
}

static DType output_dtype(Import *import) {
  return dtype_from_onnx(int_attribute(import, "output_datatype", dtype_to_onnx(DTYPE_FLOAT32)));
}

// The sum of terms[k] * cos(2 pi k position / period).
static Value *cosine_window(Import *import, int count, const double *terms) {
  Builder *builder = import->builder;
  DType dtype = output_dtype(import) == DTYPE_FLOAT64 ? DTYPE_FLOAT64 : DTYPE_FLOAT32;
  Value *size = as_scalar(builder, input(import, 0));
  Value *period = int_attribute(import, "periodic", 1) ? size : with_number(builder, OP_SUB, size, 1);
  Value *phases =
      binary(builder, OP_DIV, cast(builder, count_up_to(builder, size), dtype), cast(builder, period, dtype));
  Value *sum = scalar(builder, dtype, terms[0]);
  for (int k = 1; k < count; k++) {
    Value *wave = unary(builder, OP_COS, with_number(builder, OP_MUL, phases, 2 * M_PI * k));
    sum = binary(builder, OP_ADD, sum, with_number(builder, OP_MUL, wave, terms[k]));
  }
  return cast(builder, sum, output_dtype(import));
}

static Value *read_hann(Import *import) { return cosine_window(import, 2, (double[]){0.5, -0.5}); }
static Value *read_hamming(Import *import) { return cosine_window(import, 2, (double[]){25.0 / 46, -21.0 / 46}); }
static Value *read_blackman(Import *import) { return cosine_window(import, 3, (double[]){0.42, -0.5, 0.08}); }

enum { MEL_BANDS, DFT_LENGTH, SAMPLE_RATE, LOWER_EDGE, UPPER_EDGE, MEL_INPUT_COUNT };

// The bins at which the triangles start, peak and end: evenly spaced in log(1 + hertz / 700).
static Value *mel_edges(Import *import, Builder *builder, DType dtype) {
  const double corner = 700;
  Value *numbers[MEL_INPUT_COUNT];
  for (int i = 0; i < MEL_INPUT_COUNT; i++) numbers[i] = cast(builder, as_scalar(builder, input(import, i)), dtype);
  Value *count = with_number(builder, OP_ADD, numbers[MEL_BANDS], 2);
  Value *low = with_number(builder, OP_ADD, numbers[LOWER_EDGE], corner);
  Value *ratio = binary(builder, OP_DIV, with_number(builder, OP_ADD, numbers[UPPER_EDGE], corner), low);
  Value *growth = binary(builder, OP_POW, ratio, binary(builder, OP_DIV, count_up_to(builder, count), count));
  Value *hertz = with_number(builder, OP_SUB, binary(builder, OP_MUL, low, growth), corner);
  Value *scaled = binary(builder, OP_MUL, hertz, with_number(builder, OP_ADD, numbers[DFT_LENGTH], 1));
  return cast(builder, unary(builder, OP_FLOOR, binary(builder, OP_DIV, scaled, numbers[SAMPLE_RATE])), DTYPE_FLOAT32);
}

// 1 at the peak, and 0 at the foot, or one bin from the peak if the two coincide.
static Value *slope(Builder *builder, Value *distance, Value *width) {
  width = with_number(builder, OP_MAX, width, 1);
  return binary(builder, OP_DIV, binary(builder, OP_SUB, width, distance), width);
}

static Value *read_mel_weight_matrix(Import *import) {
  Builder *builder = import->builder;
  bool is_constant = true;
  for (int i = 0; i < MEL_INPUT_COUNT; i++) is_constant &= input(import, i)->is_constant;
  // A rounding error could move an edge by a whole bin, so constant ones are worked out in float64.
  Value *edges = is_constant ? mel_edges(import, folding_builder(import->arena), DTYPE_FLOAT64)
                             : mel_edges(import, builder, DTYPE_FLOAT32);
  Value *bins = count_up_to(builder, one_sided_length(builder, input(import, DFT_LENGTH)));
  Value *peaks = slice(builder, edges, 0, 1, -1);
  Value *offsets = binary(builder, OP_SUB, unsqueeze(builder, cast(builder, bins, DTYPE_FLOAT32), AXES(1)), peaks);
  Value *rising =
      slope(builder, unary(builder, OP_NEG, offsets), binary(builder, OP_SUB, peaks, slice(builder, edges, 0, 0, -2)));
  Value *falling = slope(builder, offsets, binary(builder, OP_SUB, slice(builder, edges, 0, 2, INT64_MAX), peaks));
  return cast(builder, clip(builder, binary(builder, OP_MIN, rising, falling), 0, INFINITY), output_dtype(import));
}

// ---- Phases

static bool is_part_of_spectrum(const Value *value) {
  const Node *node = live_producer(value);
  for (int moves = 0; node && op_has(node->op, MOVES_DATA) && moves < MAX_RANK; moves++)
    node = live_producer(node->inputs.at[0]);
  return node && (text_equals(node->origin->op_name, "STFT") || text_equals(node->origin->op_name, "DFT"));
}

// PyTorch exports a phase as atan(imaginary / real). An empty bin then gives NaN, unless the transform's rounding
// happens to leave something in it, and one NaN silences a vocoder. Its phase is 0, as in PyTorch.
static Value *read_arctangent(Import *import) {
  Builder *builder = import->builder;
  const Node *quotient = producer_of(input(import, 0), OP_DIV);
  if (!quotient || !is_part_of_spectrum(quotient->inputs.at[0])) return build(builder, OP_ATAN, NULL, import->inputs);
  Value *is_real = with_number(builder, OP_EQUAL, quotient->inputs.at[0], 0);
  return unary(builder, OP_ATAN, where(builder, is_real, quotient->inputs.at[0], input(import, 0)));
}

const OperatorReader onnx_signal_readers[] = {
    {"Atan", read_arctangent},
    {"DFT", read_dft, .is_composite = true},
    {"STFT", read_stft, .is_composite = true},
    {"HannWindow", read_hann, .is_composite = true},
    {"HammingWindow", read_hamming, .is_composite = true},
    {"BlackmanWindow", read_blackman, .is_composite = true},
    {"MelWeightMatrix", read_mel_weight_matrix, .is_composite = true},
    {0},
};
