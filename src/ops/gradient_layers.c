// Gradients of products, convolution, pooling and softmax.
#include <math.h>

#include "base/numbers.h"
#include "ops/gradient.h"
#include "ops/windows.h"

static Value *sum_except(Builder *builder, Value *x, int axis) {
  return reduce(builder, OP_REDUCE_SUM, x, axes_complement(AXES((int8_t)axis), rank_of(x)), false);
}

// ---- Products

static Value *product(Builder *builder, Value *a, bool transpose_a, Value *b, bool transpose_b) {
  return build(builder, OP_MATMUL, ATTRIBUTES(.transpose_a = transpose_a, .transpose_b = transpose_b), VALUES(a, b));
}

static Value *as_rows(Builder *builder, Value *x) {
  return reshape(builder, x, INTEGERS_OF(builder, -1, known_size(x, rank_of(x) - 1)));
}

static Value *of_matmul(const Backward *at) {
  Builder *builder = at->builder;
  bool transpose_a = at->attributes->transpose_a;
  bool transpose_b = at->attributes->transpose_b;
  Value *a = at->node->inputs.at[0];
  Value *b = at->node->inputs.at[1];
  Value *dy = at->dy;
  if (at->operand == 2) return sum_except(builder, dy, rank_of(dy) - 1);
  if (at->operand == 0) {
    Value *da = transpose_a ? product(builder, b, transpose_b, dy, true) : product(builder, dy, false, b, !transpose_b);
    return sum_to_shape_of(builder, da, a);
  }
  if (rank_of(b) == 2 && rank_of(a) > 2 && !transpose_a && type_is_static(&b->type)) { // one product, not one a sample
    a = as_rows(builder, a);
    dy = as_rows(builder, dy);
  }
  Value *db = transpose_b ? product(builder, dy, true, a, transpose_a) : product(builder, a, !transpose_a, dy, false);
  return sum_to_shape_of(builder, db, b);
}

// ---- Windows

// The same windows with explicit padding, which reaches exactly as far as the last one: so it may be negative.
static Attributes exact_windows(const Attributes *own, const Value *image, const Value *windows) {
  Attributes exact = *own;
  exact.padding = PADDING_EXPLICIT;
  exact.ceil_mode = false;
  for (int i = 0; i < rank_of(image) - 2; i++) {
    int64_t size = known_size(image, spatial_axis(own, i));
    int64_t reach = (known_size(windows, spatial_axis(own, i)) - 1) * own->strides[i] + window_extent(own, i);
    exact.pad_begin[i] = checked_int32(window_margins(own, own->padding, i, size).before);
    exact.pad_end[i] = checked_int32(reach - exact.pad_begin[i] - size);
  }
  return exact;
}

static Value *padded_for(Builder *builder, const Attributes *exact, Value *image, Value *filler) {
  for (int i = 0; i < rank_of(image) - 2; i++)
    image = pad_along(builder, image, spatial_axis(exact, i), exact->pad_begin[i], exact->pad_end[i], filler);
  return image;
}

static int tap_count(const Attributes *attributes, int spatial_rank) {
  enum { MAX_TAPS = 1 << 16 };
  int64_t count = 1;
  for (int i = 0; i < spatial_rank; i++) count = checked_multiply(count, attributes->kernel[i]);
  require(count <= MAX_TAPS, "its window has more than %d elements, which is too many for a gradient", MAX_TAPS);
  return (int)count;
}

// For each position in the kernel, what it sees of the image in every window.
static Values taps_of(Builder *builder, const Attributes *exact, Value *image, Value *filler) {
  int rank = rank_of(image) - 2;
  Value *padded = padded_for(builder, exact, image, filler);
  Attributes slicing = {.axes = axes_range(spatial_axis(exact, 0), spatial_axis(exact, rank))};
  Values taps = values_new(builder->arena, tap_count(exact, rank));
  for (int tap = 0; tap < taps.count; tap++) {
    int64_t bounds[3][MAX_SPATIAL_RANK];
    for (int i = rank - 1, rest = tap; i >= 0; rest /= exact->kernel[i--]) {
      bounds[0][i] = (int64_t)(rest % exact->kernel[i]) * exact->dilations[i];
      bounds[1][i] = bounds[0][i] + known_size(padded, spatial_axis(exact, i)) - window_extent(exact, i) + 1;
      bounds[2][i] = exact->strides[i];
    }
    taps.at[tap] = build(builder, OP_SLICE, &slicing,
                         VALUES(padded, integer_vector(builder, rank, bounds[0]),
                                integer_vector(builder, rank, bounds[1]), integer_vector(builder, rank, bounds[2])));
  }
  return taps;
}

// The gradient of the image, from those of its taps, which it overwrites.
static Value *sum_of_taps(Builder *builder, const Attributes *exact, Values taps, const Value *image) {
  for (int i = rank_of(image) - 3; i >= 0; i--) {
    Comb comb = {spatial_axis(exact, i), -exact->pad_begin[i], exact->strides[i], exact->dilations[i]};
    taps.count /= exact->kernel[i];
    for (int row = 0; row < taps.count; row++) {
      Values parts = {taps.at + (ptrdiff_t)row * exact->kernel[i], exact->kernel[i]};
      taps.at[row] = sum_of_slices(builder, parts, comb, known_size(image, comb.axis));
    }
  }
  return taps.at[0];
}

// Of equal elements, the first takes it all.
static Value *of_max_pool(const Backward *at) {
  Builder *builder = at->builder;
  Attributes exact = exact_windows(at->attributes, at->x, at->y);
  Values taps = taps_of(builder, &exact, at->x, scalar_like(builder, at->x, -INFINITY));
  Value *zero = scalar_like(builder, at->x, 0);
  Value *unclaimed = at->dy;
  for (int i = 0; i < taps.count - 1; i++) {
    Value *wins = binary(builder, OP_EQUAL, taps.at[i], at->y);
    taps.at[i] = where(builder, wins, unclaimed, zero);
    unclaimed = where(builder, wins, zero, unclaimed);
  }
  taps.at[taps.count - 1] = unclaimed;
  return sum_of_taps(builder, &exact, taps, at->x);
}

// Along one axis, how many taps each window divides by.
static Value *divisors_along(const Backward *at, int index) {
  const Attributes *attributes = at->attributes;
  int axis = spatial_axis(attributes, index);
  int64_t size = known_size(at->x, axis);
  Margins margins = window_margins(attributes, attributes->padding, index, size);
  Margins counted = attributes->counts_padding ? margins : (Margins){0};
  Type type = {at->x->type.dtype, .rank = 1, .dims = {at->y->type.dims[axis]}};
  Tensor divisors = tensor_new(at->builder->arena, &type);
  for (int64_t window = 0; window < divisors.dims[0]; window++) {
    int count = 0;
    for (int64_t tap = 0; tap < attributes->kernel[index]; tap++) {
      int64_t position = window * attributes->strides[index] + tap * attributes->dilations[index] - margins.before;
      count += position >= -counted.before && position < size + counted.after;
    }
    tensor_set_real(&divisors, window, count);
  }
  return along_axis(at->builder, constant_view(at->builder->arena, &type, divisors.data), axis, rank_of(at->x));
}

static Value *of_average_pool(const Backward *at) {
  Builder *builder = at->builder;
  Attributes exact = exact_windows(at->attributes, at->x, at->y);
  Values taps = values_new(builder->arena, tap_count(&exact, spatial_rank(at->node)));
  Value *share = at->dy;
  for (int i = 0; i < spatial_rank(at->node); i++) share = binary(builder, OP_DIV, share, divisors_along(at, i));
  for (int i = 0; i < taps.count; i++) taps.at[i] = share;
  return sum_of_taps(builder, &exact, taps, at->x);
}

// For each group, one product of what the taps saw and the other side. The order of the axes is then the filter's.
static Value *filter_gradient(const Backward *at, const Attributes *exact, Value *image, Value *windows) {
  Builder *builder = at->builder;
  int rank = rank_of(image);
  int64_t groups = exact->groups;
  Axes to_last = permutation_moving(rank, channel_axis(exact, rank), rank - 1);
  Attributes last = *exact;
  last.channels_last = true;
  int64_t whole = known_size(at->x, filter_whole_axis(exact, rank));
  int64_t share = known_size(at->x, filter_group_axis(exact, rank));
  Values taps = taps_of(builder, &last, transpose(builder, image, to_last), NULL);
  for (int i = 0; i < taps.count; i++)
    taps.at[i] =
        transpose(builder, reshape(builder, taps.at[i], INTEGERS_OF(builder, -1, groups, share)), AXES(1, 2, 0));
  Value *others =
      reshape(builder, transpose(builder, windows, to_last), INTEGERS_OF(builder, -1, groups, whole / groups));
  Value *sums = binary(builder, OP_MATMUL, concat(builder, taps, 1), transpose(builder, others, AXES(1, 0, 2)));

  int64_t shape[MAX_RANK] = {whole};
  for (int i = 0; i < rank - 2; i++) shape[1 + i] = exact->kernel[i];
  shape[rank - 1] = share;
  Value *filter = reshape(builder, transpose(builder, sums, AXES(0, 2, 1)), integer_vector(builder, rank, shape));
  if (exact->filter_swapped) filter = transpose(builder, filter, permutation_swapping(rank, 0, rank - 1));
  return transpose(builder, filter, permutation_inverse(to_last));
}

// A convolution and its transpose are each other's gradient.
static Value *of_convolution(const Backward *at) {
  Builder *builder = at->builder;
  if (at->operand == 2) return sum_except(builder, at->dy, channel_axis(at->attributes, rank_of(at->dy)));
  bool is_transposed = at->node->op == OP_CONV_TRANSPOSE;
  Value *data = at->node->inputs.at[0];
  Value *image = is_transposed ? at->dy : data;
  Value *windows = is_transposed ? data : at->dy;
  Attributes exact = exact_windows(at->attributes, is_transposed ? at->y : data, is_transposed ? data : at->y);
  if (at->operand == 1) return filter_gradient(at, &exact, image, windows);
  if (!is_transposed) return build(builder, OP_CONV_TRANSPOSE, &exact, VALUES(windows, at->node->inputs.at[1]));
  image = padded_for(builder, &exact, image, NULL);
  memset(exact.pad_begin, 0, sizeof exact.pad_begin);
  memset(exact.pad_end, 0, sizeof exact.pad_end);
  return build(builder, OP_CONV, &exact, VALUES(image, at->node->inputs.at[1]));
}

// ---- Softmax

static Value *of_softmax(const Backward *at) {
  Builder *builder = at->builder;
  Value *mean = reduce(builder, OP_REDUCE_SUM, binary(builder, OP_MUL, at->dy, at->y), node_axes(at->node), true);
  return binary(builder, OP_MUL, binary(builder, OP_SUB, at->dy, mean), at->y);
}

static Value *of_log_softmax(const Backward *at) {
  Builder *builder = at->builder;
  Value *sum = reduce(builder, OP_REDUCE_SUM, at->dy, node_axes(at->node), true);
  return binary(builder, OP_SUB, at->dy, binary(builder, OP_MUL, unary(builder, OP_EXP, at->y), sum));
}

const GradientRule layer_gradients[OP_COUNT] = {
    [OP_MATMUL] = of_matmul,           [OP_CONV] = of_convolution,          [OP_CONV_TRANSPOSE] = of_convolution,
    [OP_MAX_POOL] = of_max_pool,       [OP_AVERAGE_POOL] = of_average_pool, [OP_SOFTMAX] = of_softmax,
    [OP_LOG_SOFTMAX] = of_log_softmax,
};
