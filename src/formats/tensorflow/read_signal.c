// Complex numbers, Fourier transforms, and the front end of speech models.
#include "formats/tensorflow/reader.h"
#include "recipes/audio.h"
#include "recipes/fourier.h"
#include "recipes/slices.h"

// ---- Complex numbers

typedef struct {
  Value *real, *imaginary;
} Complex;

static Complex taken_apart(Builder *builder, Value *x) {
  Value *parts = complex_parts(builder, x);
  return (Complex){take(builder, parts, -1, 0), take(builder, parts, -1, 1)};
}

static Value *put_together(Builder *builder, Value *real, Value *imaginary) {
  return complex_of_parts(builder, stack(builder, VALUES(real, imaginary), -1));
}

static Value *exponential(Builder *builder, Complex x) {
  Value *size = unary(builder, OP_EXP, x.real);
  return put_together(builder, binary(builder, OP_MUL, size, unary(builder, OP_COS, x.imaginary)),
                      binary(builder, OP_MUL, size, unary(builder, OP_SIN, x.imaginary)));
}

static Value *reciprocal(Builder *builder, Complex x) {
  Value *norm = binary(builder, OP_ADD, binary(builder, OP_MUL, x.real, x.real),
                       binary(builder, OP_MUL, x.imaginary, x.imaginary));
  return put_together(builder, binary(builder, OP_DIV, x.real, norm),
                      binary(builder, OP_DIV, unary(builder, OP_NEG, x.imaginary), norm));
}

Value *tf_complex_pointwise(Builder *builder, Op op, Value *a, Value *b) {
  if (op == OP_EXP) return exponential(builder, taken_apart(builder, a));
  if (op == OP_NEG) return complex_of_parts(builder, unary(builder, op, complex_parts(builder, a)));
  require_supported(b && (op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_DIV),
                    "complex inputs are not supported");
  if (op == OP_ADD || op == OP_SUB)
    return complex_of_parts(builder, binary(builder, op, complex_parts(builder, a), complex_parts(builder, b)));
  return complex_product(builder, a, op == OP_DIV ? reciprocal(builder, taken_apart(builder, b)) : b);
}

Value *tf_complex_cast(Builder *builder, Value *x, DType dtype) {
  if (!tf_is_complex(dtype)) return cast(builder, taken_apart(builder, x).real, dtype);
  return complex_of_parts(
      builder, cast(builder, complex_parts(builder, x), dtype == DTYPE_COMPLEX64 ? DTYPE_FLOAT32 : DTYPE_FLOAT64));
}

static Value *read_complex(Import *import) {
  Builder *builder = import->builder;
  Value *real = tf_input(import, 0);
  Value *imaginary = tf_input(import, 1);
  if (same_shape(&real->type, &imaginary->type)) return put_together(builder, real, imaginary);
  return put_together(builder, expand(builder, real, shape_of(builder, imaginary)),
                      expand(builder, imaginary, shape_of(builder, real)));
}

// The form is the position of the part.
static Value *read_part(Import *import) {
  return take(import->builder, complex_parts(import->builder, tf_input(import, 0)), -1, import->row->form);
}
static Value *read_magnitude(Import *import) { return complex_magnitude(import->builder, tf_input(import, 0)); }

static Value *read_angle(Import *import) {
  Complex x = taken_apart(import->builder, tf_input(import, 0));
  return binary(import->builder, OP_ATAN2, x.imaginary, x.real);
}

static Value *read_conjugate(Import *import) {
  Complex x = taken_apart(import->builder, tf_input(import, 0));
  return put_together(import->builder, x.real, unary(import->builder, OP_NEG, x.imaginary));
}

// ---- Transforms. The form has the number of axes, and these.

enum { AXIS_COUNT = 3, INVERSE = 4, ONE_SIDED = 8 };

// Only the last axis is one-sided. It comes first on the way there, and last on the way back.
static Value *read_transform(Import *import) {
  Builder *builder = import->builder;
  int count = import->row->form & AXIS_COUNT;
  bool is_inverse = import->row->form & INVERSE;
  bool is_real = import->row->form & ONE_SIDED;
  Value *x = tf_input(import, 0);
  int first = checked_axis(-count, rank_of(x));
  Value *parts = is_real && !is_inverse ? unsqueeze(builder, x, AXES(-1)) : complex_parts(builder, x);
  for (int step = 0; step < count; step++) {
    int index = is_inverse ? step : count - 1 - step;
    Value *length =
        is_real ? pick(builder, as_integer_vector(builder, tf_input(import, 1)), AXES((int8_t)index)) : NULL;
    parts =
        fourier_transform(builder, parts, (Fourier){first + index, length, is_inverse, is_real && index == count - 1});
  }
  return is_real && is_inverse ? squeeze(builder, parts, AXES(-1)) : complex_of_parts(builder, parts);
}

// ---- Sound

// The sound is cut or filled up with silence, and its last channel stands for any that it lacks.
static Value *read_decode_wav(Import *import) {
  Builder *builder = import->builder;
  Values sound = unary(builder, OP_DECODE_WAV, tf_input(import, 0))->members;
  Value *samples = sound.at[0];
  int64_t channels = tf_int(import, "desired_channels");
  int64_t count = tf_int(import, "desired_samples");
  if (channels >= 0) {
    Value *last = with_number(builder, OP_SUB, size_of(builder, samples, 1), 1);
    samples = gather(builder, samples,
                     binary(builder, OP_MIN, count_up_to(builder, INTEGERS_OF(builder, channels)), last), 1);
  }
  if (count >= 0) {
    Value *lack = binary(builder, OP_SUB, INTEGERS_OF(builder, count), size_of(builder, samples, 0));
    samples = pad_or_cut(builder, samples, INTEGERS_OF(builder, 0, 0),
                         concat(builder, VALUES(lack, INTEGERS_OF(builder, 0)), 0));
  }
  return build_tuple(builder, VALUES(samples, sound.at[1]));
}

static Value *read_spectrogram(Import *import) {
  return spectrogram(import->builder, tf_input(import, 0), tf_int(import, "window_size"), tf_int(import, "stride"),
                     tf_flag(import, "magnitude_squared"));
}

static Value *read_mfcc(Import *import) {
  Cepstrum cepstrum = {tf_real(import, "lower_frequency_limit"), tf_real(import, "upper_frequency_limit"),
                       tf_int(import, "filterbank_channel_count"), tf_int(import, "dct_coefficient_count")};
  return mel_cepstrum(import->builder, tf_with_rank(import->builder, tf_input(import, 0), 3), tf_input(import, 1),
                      cepstrum);
}

const OperatorReader tf_signal_readers[] = {
    {"DecodeWav", read_decode_wav},
    {"AudioSpectrogram", read_spectrogram},
    {"Mfcc", read_mfcc},
    {"Complex", read_complex},
    {"Real", read_part},
    {"Imag", read_part, .form = 1},
    {"ComplexAbs", read_magnitude},
    {"Angle", read_angle},
    {"Conj", read_conjugate},
    {"FFT", read_transform, .form = 1},
    {"FFT2D", read_transform, .form = 2},
    {"FFT3D", read_transform, .form = 3},
    {"IFFT", read_transform, .form = 1 | INVERSE},
    {"IFFT2D", read_transform, .form = 2 | INVERSE},
    {"IFFT3D", read_transform, .form = 3 | INVERSE},
    {"RFFT", read_transform, .form = 1 | ONE_SIDED},
    {"RFFT2D", read_transform, .form = 2 | ONE_SIDED},
    {"RFFT3D", read_transform, .form = 3 | ONE_SIDED},
    {"IRFFT", read_transform, .form = 1 | ONE_SIDED | INVERSE},
    {"IRFFT2D", read_transform, .form = 2 | ONE_SIDED | INVERSE},
    {"IRFFT3D", read_transform, .form = 3 | ONE_SIDED | INVERSE},
    {0},
};
