// The cells of LSTM and GRU, and the Fourier transform.
#include "engine/kernels/functions.h"
#include "ops/recurrent.h"

INLINE Vector load_gate(const float *gates, const Cell *cell, int gate, int64_t at, int64_t lanes) {
  return load_part(gates + gate * cell->units + at, lanes);
}

INLINE Vector gate_sum(const Cell *cell, int gate, int64_t at, int64_t lanes) {
  return load_gate(cell->from_input, cell, gate, at, lanes) + load_gate(cell->from_hidden, cell, gate, at, lanes);
}

INLINE void update_lstm(const Cell *cell, int64_t at, int64_t lanes) {
  Vector kept = sigmoid(gate_sum(cell, LSTM_FORGET, at, lanes)) * load_part(cell->cell + at, lanes);
  Vector state = fused_multiply_add(sigmoid(gate_sum(cell, LSTM_INPUT, at, lanes)),
                                    hyperbolic_tangent(gate_sum(cell, LSTM_CELL, at, lanes)), kept);
  if (cell->cell_clip > 0) state = clamp(state, splat(-cell->cell_clip), splat(cell->cell_clip));
  Vector hidden = sigmoid(gate_sum(cell, LSTM_OUTPUT, at, lanes)) * hyperbolic_tangent(state);
  store_part(cell->cell + at, state, lanes);
  store_part(cell->hidden + at, hidden, lanes);
}

INLINE void update_gru(const Cell *cell, int64_t at, int64_t lanes) {
  Vector recalled = load_gate(cell->from_hidden, cell, GRU_CANDIDATE, at, lanes);
  if (cell->resets_after) recalled *= sigmoid(gate_sum(cell, GRU_RESET, at, lanes));
  Vector candidate = hyperbolic_tangent(load_gate(cell->from_input, cell, GRU_CANDIDATE, at, lanes) + recalled);
  Vector update = sigmoid(gate_sum(cell, GRU_UPDATE, at, lanes));
  store_part(cell->hidden + at, fused_multiply_add(update, load_part(cell->hidden + at, lanes) - candidate, candidate),
             lanes);
}

INLINE void reset_hidden(const Cell *cell, int64_t at, int64_t lanes) {
  store_part(cell->cell + at, sigmoid(gate_sum(cell, GRU_RESET, at, lanes)) * load_part(cell->hidden + at, lanes),
             lanes);
}

void KERNEL(cell)(const Cell *shared) {
  const Cell cell = *shared; // no store can alias it
  for (int64_t at = 0; at < cell.units; at += LANES) {
    const int64_t lanes = min64(LANES, cell.units - at);
    switch (cell.op) {
    case OP_LSTM: update_lstm(&cell, at, lanes); break;
    case OP_GRU: update_gru(&cell, at, lanes); break;
    default: reset_hidden(&cell, at, lanes);
    }
  }
}

// ---- Stockham's transform, which needs no reordering, with a signal in each lane

typedef struct {
  Vector real, imaginary;
} Complex;

INLINE Complex plus(Complex a, Complex b) { return (Complex){a.real + b.real, a.imaginary + b.imaginary}; }
INLINE Complex minus(Complex a, Complex b) { return (Complex){a.real - b.real, a.imaginary - b.imaginary}; }

INLINE Complex turned(Complex x, const float *roots, int64_t index) {
  const Vector cosine = splat(roots[2 * index]);
  const Vector sine = splat(roots[2 * index + 1]);
  return (Complex){fused_multiply_add(x.real, cosine, -x.imaginary * sine),
                   fused_multiply_add(x.real, sine, x.imaginary * cosine)};
}

INLINE void butterfly(int radix, const Fourier *fourier, Complex *y, const Complex *x) {
  const int64_t stride = fourier->length / radix;
  if (radix == 4) {
    const Complex even[] = {plus(x[0], x[2]), minus(x[0], x[2])};
    const Complex odd[] = {plus(x[1], x[3]), {x[1].imaginary - x[3].imaginary, x[3].real - x[1].real}};
    UNROLL for (int i = 0; i < 4; i++) y[i * stride] = (i < 2 ? plus : minus)(even[i % 2], odd[i % 2]);
    return;
  }
  for (int i = 0; i < radix; i++) {
    Complex sum = x[0];
    for (int j = 1, turns = i; j < radix; j++, turns += turns + i < radix ? i : i - radix)
      sum = plus(sum, turned(x[j], fourier->roots, turns * stride));
    y[i * stride] = sum;
  }
}

// From transforms of length `done` to ones that are `radix` times as long.
INLINE void transform_stage(int radix, const Fourier *fourier, Complex *y, const Complex *x, int64_t done) {
  const int64_t rest = fourier->length / (done * radix);
  for (int64_t j = 0; j < done; j++) {
    for (int64_t k = 0; k < rest; k++) {
      Complex terms[MAX_RADIX];
      terms[0] = x[j * radix * rest + k];
      for (int i = 1; i < radix; i++) terms[i] = turned(x[(j * radix + i) * rest + k], fourier->roots, i * j * rest);
      butterfly(radix, fourier, y + j * rest + k, terms);
    }
  }
}

void KERNEL(fourier)(const Fourier *shared, float *y, const float *x, int64_t count) {
  const Fourier fourier = *shared; // no store can alias it
  const int64_t floats = 2 * fourier.length;
  const int64_t stride = floats * (int64_t)sizeof(float);
  for (int64_t first = 0; first < count; first += LANES) {
    const int64_t some = min64(LANES, count - first);
    Complex *sides[] = {(Complex *)fourier.scratch, (Complex *)fourier.scratch + fourier.length};
    if (some < LANES) memset(sides[0], 0, (size_t)fourier.length * sizeof(Complex));
    KERNEL(transpose_words)((char *)sides[0], sizeof(Vector), (const char *)(x + first * floats), stride, floats, some);
    int side = 0;
    for (int64_t done = 1; done < fourier.length; side = !side) {
      int radix = fourier.length / done % 4 ? 2 : 4;
      while (fourier.length / done % radix) radix++;
      radix == 4 ? transform_stage(4, &fourier, sides[!side], sides[side], done)
                 : transform_stage(radix, &fourier, sides[!side], sides[side], done);
      done *= radix;
    }
    KERNEL(transpose_words)
    ((char *)(y + first * floats), stride, (const char *)sides[side], sizeof(Vector), some, floats);
  }
}
