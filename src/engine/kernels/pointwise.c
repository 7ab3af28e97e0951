// Functions of floats, and conversions to and from them.
#include "engine/kernels/functions.h"

INLINE Vector apply(Op op, const Pointwise *function, Vector x) {
  switch (op) {
  case OP_CLIP: return clamp(x, splat(function->low), splat(function->high));
  case OP_SIGMOID: return sigmoid(x);
  case OP_TANH: return hyperbolic_tangent(x);
  case OP_GELU: return gelu(x);
  case OP_GELU_TANH: return times_sigmoid(x, x * fused_multiply_add(x * x, splat(0.0713548163F), splat(1.5957691216F)));
  case OP_SILU: return times_sigmoid(x, x);
  case OP_HARD_SWISH: return hard_swish(x);
  case OP_HARD_SIGMOID: return unit_ramp(x, function->alpha, function->beta);
  case OP_LEAKY_RELU: return choose(x < 0, x * function->alpha, x);
  case OP_ELU: return choose(x < 0, rise_of(x) * function->alpha, x);
  case OP_SOFTPLUS: return softplus(x);
  case OP_EXP: return exponential(x);
  case OP_LOG: return logarithm(x);
  case OP_ERF: return error_function(x);
  case OP_SIN: return sine(x, 0);
  case OP_COS: return sine(x, 1);
  case OP_TAN: return sine(x, 0) / sine(x, 1);
  case OP_ATAN: return arc_tangent(x);
  case OP_SQRT: return square_root(x);
  case OP_RSQRT: return 1 / square_root(x);
  case OP_NEG: return -x;
  case OP_ABS: return absolute(x);
  case OP_SIGN: return choose(is_nan(x), x, to_floats((x < 0) - (x > 0)));
  case OP_FLOOR: return rounded_down(x);
  case OP_CEIL: return -rounded_down(-x);
  case OP_ROUND: return nearest_whole(x);
  default: return power_of(x, function->alpha);
  }
}

INLINE void map_unary(Op op, const Pointwise *shared, float *y, const float *x, int64_t count) {
  const Pointwise function = {op, shared->alpha, shared->beta, shared->low, shared->high}; // no store can alias it
  int64_t at = 0;
  for (; at + LANES <= count; at += LANES) store(y + at, apply(op, &function, load(x + at)));
  if (at < count) store_part(y + at, apply(op, &function, load_part(x + at, count - at)), count - at);
}

static void redo_large_angles(Op op, float *y, const float *x, int64_t count) {
  int has_any = 0;
  for (int64_t i = 0; i < count; i++) has_any |= fabsf(x[i]) > largest_angle;
  for (int64_t i = 0; has_any && i < count; i++) {
    if (fabsf(x[i]) > largest_angle) y[i] = op == OP_SIN ? sinf(x[i]) : op == OP_COS ? cosf(x[i]) : tanf(x[i]);
  }
}

void KERNEL(unary)(const Pointwise *function, void *y, const void *const *operands, int64_t count) {
  switch (function->op) {
#define X(name)                                                                                                        \
  case OP_##name: map_unary(OP_##name, function, y, operands[0], count); break;
    FUNCTIONS_OF_ONE(X)
#undef X
  default: break;
  }
  if (function->op == OP_SIN || function->op == OP_COS || function->op == OP_TAN)
    redo_large_angles(function->op, y, operands[0], count);
}

// ---- Two operands

// One that is single stays at the start of a vector of its copies.
typedef struct {
  const char *at;
  int64_t step;
} Stream;

static inline Stream stream_of(const Pointwise *function, int index, const void *data, int size, Vector *copies) {
  if (!function->is_single[index]) return (Stream){data, (int64_t)size * LANES};
  uint32_t word = 0;
  if (size == sizeof word) {
    memcpy(&word, data, sizeof word);
  } else {
    word = size == 1 ? *(const uint8_t *)data * 0x01010101U : *(const uint16_t *)data * 0x00010001U;
  }
  *copies = (Vector)splat_integer((int32_t)word);
  return (Stream){(const char *)copies};
}

INLINE void map_binary(Op op, float *y, Stream a, Stream b, int64_t count, Vector low, Vector high) {
  for (; count >= LANES; count -= LANES, y += LANES, a.at += a.step, b.at += b.step)
    store(y, clamp(combine(op, load(a.at), load(b.at)), low, high));
  if (count) store_part(y, clamp(combine(op, load_part(a.at, count), load_part(b.at, count)), low, high), count);
}

// It rounds twice, as the two operators do.
static void multiply_and_add(float *y, Stream a, Stream b, Stream c, int64_t count, Vector low, Vector high) {
  for (; count >= LANES; count -= LANES, y += LANES, a.at += a.step, b.at += b.step, c.at += c.step)
    store(y, clamp(load(a.at) * load(b.at) + load(c.at), low, high));
  if (!count) return;
  store_part(y, clamp(load_part(a.at, count) * load_part(b.at, count) + load_part(c.at, count), low, high), count);
}

void KERNEL(binary)(const Pointwise *function, void *y, const void *const *operands, int64_t count) {
  Vector copies[MAX_POINTWISE_OPERANDS];
  Stream a = stream_of(function, 0, operands[0], sizeof(float), &copies[0]);
  Stream b = stream_of(function, 1, operands[1], sizeof(float), &copies[1]);
  if (function->operands[2].dtype) {
    Stream c = stream_of(function, 2, operands[2], sizeof(float), &copies[2]);
    multiply_and_add(y, a, b, c, count, splat(function->low), splat(function->high));
    return;
  }
  switch (function->op) {
#define X(name)                                                                                                        \
  case OP_##name: map_binary(OP_##name, y, a, b, count, splat(function->low), splat(function->high)); break;
    FUNCTIONS_OF_TWO(X)
#undef X
  default: break;
  }
}

// ---- Codings

typedef enum { AS_FLOATS, AS_HALVES, AS_BYTES, AS_SHORTS, AS_ANY } Form;
typedef uint16_t ShortCodes __attribute__((vector_size(sizeof(Vector) / 2)));

// A signed code with its top bit flipped is an unsigned one.
typedef struct {
  DType dtype;
  int size;
  int32_t flip, zero_point;
  float scale, lowest, highest;
} Coder;

INLINE Coder coder_of(const Coding *coding) {
  DType dtype = coding->dtype;
  int size = dtype_in(dtype, BYTE_INTEGERS | BOOLEANS) ? 1 : dtype == DTYPE_FLOAT32 || dtype == DTYPE_INT32 ? 4 : 2;
  int32_t flip = dtype == DTYPE_INT8 ? 0x80 : dtype == DTYPE_INT16 ? 0x8000 : 0;
  int32_t zero_point = coding->zero_point + flip;
  float lowest = -(float)zero_point;
  return (Coder){dtype, size, flip, zero_point, coding->scale, lowest, lowest + (size == 1 ? UINT8_MAX : UINT16_MAX)};
}

INLINE Form form_of(const Coder *coder) {
  if (coder->size == 2) return coder->dtype == DTYPE_FLOAT16 ? AS_HALVES : AS_SHORTS;
  return coder->dtype == DTYPE_FLOAT32 ? AS_FLOATS : dtype_in(coder->dtype, BYTE_INTEGERS) ? AS_BYTES : AS_ANY;
}

// A constant, if the form is one and says enough.
INLINE DType dtype_of(Form form, const Coder *coder) {
  static const DType dtypes[] = {
      [AS_FLOATS] = DTYPE_FLOAT32, [AS_HALVES] = DTYPE_FLOAT16, [AS_BYTES] = DTYPE_UINT8, [AS_SHORTS] = DTYPE_UINT16};
  return form == AS_ANY ? coder->dtype : dtypes[form];
}

INLINE Vector decode(Form form, const Coder *coder, const char *source, int64_t lanes) {
  DType dtype = dtype_of(form, coder);
  if (dtype == DTYPE_FLOAT32) return load_part(source, lanes);
  if (dtype == DTYPE_FLOAT16) return load_halves(source, lanes);
  if (dtype == DTYPE_INT32) return to_floats((Integers)load_part(source, lanes)) * coder->scale;
  if (dtype == DTYPE_BOOL) return smaller(to_floats(load_bytes(source, lanes)), splat(1));
  Integers codes;
  if (dtype_in(dtype, BYTE_INTEGERS)) {
    codes = load_bytes(source, lanes);
  } else {
    ShortCodes shorts = {0};
    memcpy(&shorts, source, (size_t)lanes * sizeof shorts[0]);
    codes = __builtin_convertvector(shorts, Integers);
  }
  return to_floats((codes ^ coder->flip) - coder->zero_point) * coder->scale;
}

// To integers, a cast truncates and makes NaN zero; anything else rounds.
INLINE void encode(Form form, const Coder *coder, bool truncates, char *destination, Vector x, int64_t lanes) {
  DType dtype = dtype_of(form, coder);
  if (dtype == DTYPE_FLOAT32) {
    store_part(destination, x, lanes);
  } else if (dtype == DTYPE_FLOAT16) {
    store_halves(destination, x, lanes);
  } else {
    x = truncates ? choose(is_nan(x), splat(0), with_sign_of(rounded_down(absolute(x)), x)) : x / coder->scale;
    Vector steps = smaller(larger(x, splat(coder->lowest)), splat(coder->highest));
    Integers codes = ((Integers)(steps + rounding_shift) + coder->zero_point) ^ coder->flip;
    ShortCodes shorts = __builtin_convertvector(codes, ShortCodes);
    dtype_in(dtype, BYTE_INTEGERS) ? store_bytes(destination, codes, lanes)
                                   : (void)memcpy(destination, &shorts, (size_t)lanes * sizeof shorts[0]);
  }
}

typedef struct {
  Op op;
  Coder a, b, result;
  Stream from_a, from_b;
  float low, high;
} Conversion;

INLINE void convert_vector(Form from, Form to, bool has_two, const Conversion *job, char *y, int64_t lanes) {
  Vector x = decode(from, &job->a, job->from_a.at, lanes);
  if (has_two) {
    Vector other = decode(from, &job->b, job->from_b.at, lanes);
    x = job->op == OP_ADD ? x + other : job->op == OP_SUB ? x - other : x * other;
  }
  encode(to, &job->result, job->op == OP_CAST, y, clamp(x, splat(job->low), splat(job->high)), lanes);
}

INLINE void convert_all(Form from, Form to, bool has_two, Conversion job, char *y, int64_t count) {
  for (; count >= LANES; count -= LANES, y += job.result.size * LANES) {
    convert_vector(from, to, has_two, &job, y, LANES);
    job.from_a.at += job.from_a.step;
    if (has_two) job.from_b.at += job.from_b.step;
  }
  if (count) convert_vector(from, to, has_two, &job, y, count);
}

void KERNEL(convert)(const Pointwise *function, void *y, const void *const *operands, int64_t count) {
  const bool has_two = function->operands[1].dtype != DTYPE_UNKNOWN;
  Vector copies[2];
  Conversion job = {function->op, coder_of(&function->operands[0]), .result = coder_of(&function->result),
                    .low = function->low, .high = function->high};
  job.from_a = stream_of(function, 0, operands[0], job.a.size, &copies[0]);
  const Form from = form_of(&job.a);
  const Form to = form_of(&job.result);
  if (has_two) {
    job.b = coder_of(&function->operands[1]);
    job.from_b = stream_of(function, 1, operands[1], job.b.size, &copies[1]);
    bool is_on_bytes = from == AS_BYTES && form_of(&job.b) == AS_BYTES && to == AS_BYTES;
    is_on_bytes ? convert_all(AS_BYTES, AS_BYTES, true, job, y, count)
                : convert_all(AS_ANY, AS_ANY, true, job, y, count);
    return;
  }
  UNROLL for (int form = AS_HALVES; form < AS_ANY; form++) {
    if (!(from == (Form)form && to == AS_FLOATS) && !(from == AS_FLOATS && to == (Form)form)) continue;
    to == AS_FLOATS ? convert_all(form, AS_FLOATS, false, job, y, count)
                    : convert_all(AS_FLOATS, form, false, job, y, count);
    return;
  }
  convert_all(AS_ANY, AS_ANY, false, job, y, count);
}
