// Families of small graphs for test_kernels.c, with sizes on and around the widths of vectors and tiles.
#pragma once

#include <math.h>

#include "base/numbers.h"
#include "ops/compose.h"
#include "ops/forest.h"

typedef struct {
  Builder *builder;
  uint64_t state;
  ValueList inputs, arguments; // the second are constants
} Draw;

static int between(Draw *draw, int low, int high) { return low + (int)(random_unit(&draw->state) * (high - low + 1)); }

#define ONE_OF(draw, ...) ((const int[]){__VA_ARGS__}[between(draw, 0, COUNT_OF(((const int[]){__VA_ARGS__})) - 1)])
#define SHAPE(...) ((Tensor){.rank = COUNT_OF(((int64_t[]){__VA_ARGS__})), .dims = {__VA_ARGS__}})

static int some_channels(Draw *draw) { return ONE_OF(draw, 1, 2, 3, 4, 6, 8, 11, 15, 16, 17, 24, 31, 33, 48, 65); }

static Value *numbers(Draw *draw, DType dtype, Tensor shape, double low, double high) {
  Type type = type_of_sizes(dtype, shape.rank, shape.dims);
  Tensor tensor = tensor_new(draw->builder->arena, &type);
  for (int64_t i = 0, count = tensor_count(&tensor); i < count; i++) {
    double number = low + (high - low) * random_unit(&draw->state);
    tensor_set_real(&tensor, i, dtype_in(dtype, FLOATS) ? number : round(number));
  }
  return constant_view(draw->builder->arena, &type, tensor.data);
}

static Value *as_input(Draw *draw, Value *constant) {
  Value *input = value_new(draw->builder->arena, &constant->type, NULL);
  APPEND(draw->builder->arena, draw->arguments, constant);
  APPEND(draw->builder->arena, draw->inputs, input);
  return input;
}

static Value *floats(Draw *draw, Tensor shape) { return numbers(draw, DTYPE_FLOAT32, shape, -1, 1); }
static Value *input(Draw *draw, Tensor shape) { return as_input(draw, floats(draw, shape)); }
static Tensor shape_like(const Value *x) { return tensor_view(&x->type, NULL); }
static int64_t last_size(const Value *x) { return x->type.dims[x->type.rank - 1].constant; }

static Tensor any_shape(Draw *draw, int rank) {
  Tensor shape = {.rank = rank};
  for (int axis = 0; axis < rank; axis++)
    shape.dims[axis] = axis < rank - 2 ? between(draw, 1, 4) : some_channels(draw);
  return shape;
}

// ---- Layers

static Value *with_tail(Draw *draw, Value *x) {
  Builder *builder = draw->builder;
  if (between(draw, 0, 2) == 0) x = binary(builder, OP_ADD, x, input(draw, shape_like(x)));
  switch (between(draw, 0, 4)) {
  case 0: return clip(builder, x, -0.5, 1.5);
  case 1: return unary(builder, OP_HARD_SWISH, x);
  case 2: return binary(builder, OP_PRELU, x, floats(draw, SHAPE(last_size(x))));
  default: return x;
  }
}

static Attributes any_window(Draw *draw, int rank, bool is_plain) {
  Attributes window = {.channels_last = true, .groups = 1};
  int kernel = ONE_OF(draw, 3, 3, 3, 5, 7);
  int stride = ONE_OF(draw, 1, 1, 2);
  for (int i = 0; i < rank; i++) {
    window.kernel[i] = is_plain ? kernel : between(draw, 1, 5);
    window.strides[i] = is_plain ? stride : between(draw, 1, 3);
    window.dilations[i] = is_plain ? 1 : ONE_OF(draw, 1, 1, 2);
    window.pad_begin[i] = between(draw, 0, window.kernel[i] - 1);
    window.pad_end[i] = between(draw, 0, window.kernel[i] - 1);
  }
  return window;
}

typedef struct {
  Attributes window;
  Tensor x, filter;
} Geometry;

static Geometry geometry_for(Draw *draw, Attributes window, int rank, int spread, int channels, int filters) {
  Geometry geometry = {
      window, {.rank = rank + 2, .dims = {ONE_OF(draw, 1, 1, 2)}}, {.rank = rank + 2, .dims = {filters}}};
  for (int i = 0; i < rank; i++) {
    int least = (window.kernel[i] - 1) * window.dilations[i] + 1 - window.pad_begin[i] - window.pad_end[i];
    geometry.x.dims[i + 1] = max64(least, 1) + between(draw, 0, i + 1 < rank ? spread / 3 : spread);
    geometry.filter.dims[i + 1] = window.kernel[i];
  }
  geometry.x.dims[rank + 1] = channels;
  geometry.filter.dims[rank + 1] = channels / window.groups;
  return geometry;
}

static Geometry dense_geometry(Draw *draw) {
  int rank = ONE_OF(draw, 1, 2, 2, 2, 3);
  Attributes window = any_window(draw, rank, false);
  window.groups = ONE_OF(draw, 1, 1, 1, 3);
  int channels = window.groups * (window.groups > 1 || rank > 2 ? between(draw, 2, 9) : some_channels(draw));
  return geometry_for(draw, window, rank, rank > 2 ? 5 : 12, channels, window.groups * some_channels(draw));
}

static Geometry depthwise_geometry(Draw *draw) {
  Attributes window = any_window(draw, 2, between(draw, 0, 3));
  window.groups = 1 + some_channels(draw) - between(draw, 0, 1);
  return geometry_for(draw, window, 2, 30, window.groups, window.groups * ONE_OF(draw, 1, 1, 1, 2));
}

static Value *convolve(Draw *draw, Geometry geometry, Value *x) {
  double size = 2 / sqrt((double)tensor_stride(&geometry.filter, 0));
  Value *filter = numbers(draw, DTYPE_FLOAT32, geometry.filter, -size, size);
  Value *bias = between(draw, 0, 3) ? floats(draw, SHAPE(geometry.filter.dims[0])) : NULL;
  return build(draw->builder, OP_CONV, &geometry.window, VALUES(x, filter, bias));
}

static Value *layer_of(Draw *draw, Geometry geometry) {
  return with_tail(draw, convolve(draw, geometry, input(draw, geometry.x)));
}

static Value *convolution(Draw *draw) { return layer_of(draw, dense_geometry(draw)); }
static Value *depthwise(Draw *draw) { return layer_of(draw, depthwise_geometry(draw)); }

static Value *winograd(Draw *draw) {
  Attributes window = any_window(draw, 2, true);
  window.strides[0] = window.strides[1] = 1;
  for (int i = 0; i < 2; i++) {
    if (between(draw, 0, 2) == 0) window.kernel[i] = 2;
  }
  if (max64(window.kernel[0], window.kernel[1]) > 5 || between(draw, 0, 3) == 0) window.kernel[between(draw, 0, 1)] = 1;
  int channels = between(draw, 16, 36);
  return layer_of(draw, geometry_for(draw, window, 2, 20, channels, ONE_OF(draw, 16, 30, 33, 80)));
}

static Value *transposed(Draw *draw) {
  int rank = ONE_OF(draw, 1, 2, 2, 3);
  Attributes window = any_window(draw, rank, false);
  for (int i = 0; i < rank; i++) window.pad_end[i] = between(draw, -3, 0);
  int channels = between(draw, 1, 9);
  Geometry geometry = geometry_for(draw, window, rank, 4, between(draw, 1, 9), channels);
  geometry.x.dims[rank + 1] = channels;
  Value *x = input(draw, geometry.x);
  Value *filter = floats(draw, geometry.filter);
  return build(draw->builder, OP_CONV_TRANSPOSE, &window, VALUES(x, filter, floats(draw, SHAPE(last_size(filter)))));
}

static Value *pooling(Draw *draw) {
  int rank = ONE_OF(draw, 2, 2, 3);
  Attributes window = any_window(draw, rank, false);
  for (int i = 0; i < rank; i++) window.dilations[i] = 1;
  Op op = ONE_OF(draw, OP_MAX_POOL, OP_AVERAGE_POOL);
  window.counts_padding = op == OP_AVERAGE_POOL && between(draw, 0, 1);
  Value *x = input(draw, geometry_for(draw, window, rank, rank > 2 ? 6 : 20, some_channels(draw), 1).x);
  return build(draw->builder, op, &window, VALUES(x));
}

static Value *product(Draw *draw) {
  int depth = ONE_OF(draw, 1, 7, 64, 67, 130, 1031);
  int columns = some_channels(draw) + ONE_OF(draw, 0, 0, 64);
  int rows = ONE_OF(draw, 1, 1, 2, 5, 13, 31);
  Attributes attributes = {.transpose_b = between(draw, 0, 1)};
  int batch = ONE_OF(draw, 1, 1, 3);
  Value *a = input(draw, SHAPE(ONE_OF(draw, 1, batch), rows, depth));
  Value *b = floats(draw, attributes.transpose_b ? SHAPE(batch, columns, depth) : SHAPE(batch, depth, columns));
  if (between(draw, 0, 1)) b = as_input(draw, b);
  return with_tail(draw, build(draw->builder, OP_MATMUL, &attributes, VALUES(a, b, floats(draw, SHAPE(columns)))));
}

static Value *wide_product(Draw *draw) {
  DType dtype = ONE_OF(draw, DTYPE_FLOAT64, DTYPE_INT32, DTYPE_INT64);
  int depth = ONE_OF(draw, 1, 7, 64, 131);
  int columns = some_channels(draw);
  int rows = ONE_OF(draw, 1, 5, 31);
  Attributes attributes = {.transpose_b = between(draw, 0, 1)};
  Tensor shapes[] = {SHAPE(ONE_OF(draw, 1, 3), rows, depth),
                     attributes.transpose_b ? SHAPE(1, columns, depth) : SHAPE(1, depth, columns)};
  shapes[1].dims[0] = ONE_OF(draw, 1, 3);
  Value *a = as_input(draw, numbers(draw, dtype, shapes[0], -9999, 9999));
  return build(draw->builder, OP_MATMUL, &attributes, VALUES(a, numbers(draw, dtype, shapes[1], -99999, 99999)));
}

// ---- Codes. Scales are powers of two, so that the reference in floats is exact too.

static const Quantization *any_coding(Draw *draw, DType dtype, int count, int exponent, bool is_centered) {
  float *scales = NEW_ARRAY(draw->builder->arena, float, count);
  int32_t *zero_points = NEW_ARRAY(draw->builder->arena, int32_t, count);
  int zero_point = (int)dtype_lowest(dtype) + (is_centered ? 128 : between(draw, 0, 255));
  for (int i = 0; i < count; i++) {
    scales[i] = ldexpf(1, exponent + between(draw, 0, 1));
    zero_points[i] = zero_point;
  }
  return quantization_new(draw->builder->arena, count > 1 ? 0 : PER_TENSOR, count, scales, zero_points);
}

static Value *decoded(Draw *draw, Tensor shape, bool is_weight) {
  DType dtype = ONE_OF(draw, DTYPE_INT8, DTYPE_UINT8);
  Value *codes = numbers(draw, dtype, shape, (double)dtype_lowest(dtype), (double)dtype_highest(dtype));
  int count = is_weight && between(draw, 0, 1) ? (int)shape.dims[0] : 1;
  const Quantization *coding = any_coding(draw, dtype, count, -7, is_weight && between(draw, 0, 1));
  return dequantize(draw->builder, retype(draw->builder, is_weight ? codes : as_input(draw, codes), coding));
}

static Value *maybe_rounded(Draw *draw, Value *x) {
  if (between(draw, 0, 1)) x = clip(draw->builder, x, 0, 6);
  DType dtype = ONE_OF(draw, DTYPE_INT8, DTYPE_UINT8, DTYPE_FLOAT32);
  return dtype == DTYPE_FLOAT32 ? x : quantize(draw->builder, x, dtype, any_coding(draw, dtype, 1, -4, false));
}

static Value *layer_on_codes(Draw *draw, Op op, Geometry geometry) {
  Value *x = decoded(draw, geometry.x, false);
  Value *weight = decoded(draw, geometry.filter, true);
  Value *bias = cast(draw->builder, numbers(draw, DTYPE_INT8, SHAPE(geometry.filter.dims[0]), -3, 3), DTYPE_FLOAT32);
  return maybe_rounded(draw, build(draw->builder, op, &geometry.window, VALUES(x, weight, bias)));
}

static Value *convolution_of_codes(Draw *draw) { return layer_on_codes(draw, OP_CONV, dense_geometry(draw)); }
static Value *depthwise_of_codes(Draw *draw) { return layer_on_codes(draw, OP_CONV, depthwise_geometry(draw)); }

static Value *product_of_codes(Draw *draw) {
  int depth = between(draw, 1, 140);
  Tensor x = SHAPE(between(draw, 1, 21), depth);
  return layer_on_codes(draw, OP_MATMUL, (Geometry){{.transpose_b = true}, x, SHAPE(between(draw, 1, 140), depth)});
}

// As readers spell a layer whose scales are computed.
static Value *layer_of_steps(Draw *draw) {
  Builder *builder = draw->builder;
  Geometry geometry = dense_geometry(draw);
  Value *operands[2];
  for (int i = 0; i < 2; i++) {
    DType dtype = ONE_OF(draw, DTYPE_INT8, DTYPE_UINT8);
    Value *parts[] = {NULL, NULL};
    for (int j = 0; j < 2; j++) {
      Tensor shape = j ? (Tensor){0} : i ? geometry.filter : geometry.x;
      parts[j] = numbers(draw, dtype, shape, (double)dtype_lowest(dtype), (double)dtype_highest(dtype));
      parts[j] = cast(builder, i ? parts[j] : as_input(draw, parts[j]), DTYPE_FLOAT32);
    }
    operands[i] = binary(builder, OP_SUB, parts[0], parts[1]);
  }
  return build(builder, OP_CONV, &geometry.window, VALUES(operands[0], operands[1]));
}

static Value *compressed_product(Draw *draw) {
  Builder *builder = draw->builder;
  DType dtype = ONE_OF(draw, DTYPE_FLOAT16, DTYPE_INT8, DTYPE_UINT8, DTYPE_INT4, DTYPE_UINT4);
  Attributes attributes = {.transpose_b = between(draw, 0, 1)};
  int columns = between(draw, 137, 155);
  Value *weight = dtype == DTYPE_FLOAT16 ? numbers(draw, dtype, SHAPE(columns, 960), -1, 1)
                                         : numbers(draw, dtype, SHAPE(columns, 960), (double)dtype_lowest(dtype),
                                                   (double)dtype_highest(dtype));
  if (!attributes.transpose_b) weight = transpose(builder, weight, AXES(1, 0));
  if (dtype == DTYPE_FLOAT16) {
    weight = cast(builder, weight, DTYPE_FLOAT32);
  } else {
    int blocks = dtype_bits(dtype) == 4 ? ONE_OF(draw, 1, 15, 60) : 1;
    Tensor shape = attributes.transpose_b ? SHAPE(columns, blocks) : SHAPE(blocks, columns);
    double size = 0.1 / (double)dtype_highest(dtype); // so that the sums lie where the tails bend
    Value *scales = numbers(draw, DTYPE_FLOAT32, shape, -size, size);
    Value *zero_points = between(draw, 0, 1) ? numbers(draw, dtype, shape, 0, 7) : NULL;
    weight =
        build(builder, OP_DEQUANTIZE_BLOCKS, ATTRIBUTES(.dtype = DTYPE_FLOAT32), VALUES(weight, scales, zero_points));
  }
  return with_tail(
      draw, build(builder, OP_MATMUL, &attributes, VALUES(input(draw, SHAPE(between(draw, 1, 2), 960)), weight)));
}

static Tensor thinned(Draw *draw, Tensor shape) {
  for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = ONE_OF(draw, 0, 1, 1) ? shape.dims[axis] : 1;
  return shape;
}

static Value *arithmetic_of_codes(Draw *draw) {
  Tensor shape = any_shape(draw, 3);
  Value *a = decoded(draw, shape, false);
  Value *b = decoded(draw, thinned(draw, shape), false);
  return maybe_rounded(draw, binary(draw->builder, ONE_OF(draw, OP_ADD, OP_SUB, OP_MUL), a, b));
}

// ---- Element by element

// Some are numbers at which functions break or change their method.
static Value *awkward_floats(Draw *draw, Tensor shape, double spread) {
  static const float special[] = {0, -0.0F, 0.5F, -1.5F, 2.5F, 1, -1, 1e-40F, INFINITY, -INFINITY, NAN};
  Value *x = numbers(draw, DTYPE_FLOAT32, shape, -spread, spread);
  int64_t count = tensor_count(&shape);
  Tensor tensor = tensor_copy(draw->builder->arena, &(Tensor){DTYPE_FLOAT32, 1, {count}, (void *)x->data});
  for (int i = 0; i < COUNT_OF(special); i++) tensor_set_real(&tensor, between(draw, 0, (int)count - 1), special[i]);
  return as_input(draw, constant_view(draw->builder->arena, &x->type, tensor.data));
}

static Value *functions(Draw *draw) {
  static const Op ops[] = {OP_SIGMOID, OP_TANH, OP_ELU,   OP_SOFTPLUS, OP_ERF, OP_SIN,        OP_ATAN, OP_COS, OP_SIGN,
                           OP_CEIL,    OP_SQRT, OP_FLOOR, OP_ROUND,    OP_LOG, OP_LEAKY_RELU, OP_TAN,  OP_EXP};
  Builder *builder = draw->builder;
  Value *x = awkward_floats(draw, any_shape(draw, 2), ONE_OF(draw, 1, 6, 80, 20000));
  Values results = values_new(builder->arena, COUNT_OF(ops) + 1);
  for (int i = 0; i < COUNT_OF(ops); i++) results.at[i] = build(builder, ops[i], ATTRIBUTES(.alpha = 0.3F), VALUES(x));
  results.at[COUNT_OF(ops)] = with_number(builder, OP_POW, x, ONE_OF(draw, -8, -1, 0, 1, 2, 3, 12, 36) / 4.0);
  for (int i = 0; i < results.count; i++) { // so that a large result does not hide another's error
    results.at[i] =
        binary(builder, OP_DIV, results.at[i], clip(builder, unary(builder, OP_ABS, results.at[i]), 1, 1e30));
  }
  return concat(builder, results, 0);
}

static Value *broadcast(Draw *draw) {
  Tensor shape = any_shape(draw, 4);
  DType dtype = ONE_OF(draw, DTYPE_FLOAT32, DTYPE_FLOAT64, DTYPE_INT32, DTYPE_INT64);
  Value *a = as_input(draw, numbers(draw, dtype, thinned(draw, shape), -9, 9));
  Value *b = as_input(draw, numbers(draw, dtype, thinned(draw, shape), -9, 9));
  Value *result = binary(draw->builder, ONE_OF(draw, OP_ADD, OP_SUB, OP_MUL, OP_DIV, OP_MIN, OP_MAX), a, b);
  Value *mask = binary(draw->builder, ONE_OF(draw, OP_LESS, OP_LESS_EQUAL, OP_GREATER, OP_GREATER_EQUAL), a, b);
  Value *other = with_number(draw->builder, ONE_OF(draw, OP_EQUAL, OP_NOT_EQUAL), a, 2);
  return where(draw->builder, binary(draw->builder, ONE_OF(draw, OP_AND, OP_OR), mask, other), result, b);
}

static Value *scaled_sum(Draw *draw) {
  Tensor shape = any_shape(draw, 4);
  Value *x = input(draw, shape);
  Value *terms[] = {binary(draw->builder, OP_MUL, x, input(draw, thinned(draw, shape))), NULL};
  terms[1] = input(draw, thinned(draw, shape));
  int first = between(draw, 0, 1);
  Value *sum = binary(draw->builder, OP_ADD, terms[first], terms[!first]);
  return between(draw, 0, 1) ? clip(draw->builder, sum, 0, 1) : sum;
}

static Value *casts(Draw *draw) {
  Value *x = awkward_floats(draw, any_shape(draw, 2), ONE_OF(draw, 3, 300, 70000));
  for (int i = 0; i < 2; i++) {
    x = cast(draw->builder, x,
             ONE_OF(draw, DTYPE_BOOL, DTYPE_INT8, DTYPE_UINT8, DTYPE_INT16, DTYPE_UINT16, DTYPE_INT32, DTYPE_INT64,
                    DTYPE_FLOAT16, DTYPE_FLOAT32, DTYPE_FLOAT64));
  }
  return cast(draw->builder, x, DTYPE_FLOAT32);
}

// ---- Along axes

static Value *statistics(Draw *draw) {
  Tensor shape = any_shape(draw, 4);
  shape.dims[between(draw, 2, 3)] *= ONE_OF(draw, 1, 1, 40);
  Value *x = input(draw, shape);
  Axes axes = {0};
  for (int axis = 0; axis < shape.rank; axis++) {
    if (between(draw, 0, 1) || (axis == 3 && !axes.count)) axes_append(&axes, axis);
  }
  Op op = ONE_OF(draw, OP_REDUCE_SUM, OP_REDUCE_MEAN, OP_REDUCE_MIN, OP_REDUCE_MAX, OP_SOFTMAX, OP_LOG_SOFTMAX,
                 OP_NORMALIZE);
  if (op == OP_NORMALIZE)
    return build(draw->builder, op, ATTRIBUTES(.axes = axes, .epsilon = 0.01F),
                 VALUES(x, floats(draw, SHAPE(last_size(x)))));
  return op_has(op, REDUCES) ? reduce(draw->builder, op, x, axes, false)
                             : build(draw->builder, op, ATTRIBUTES(.axis = ONE_OF(draw, 2, 3, 3)), VALUES(x));
}

static Value *extremes(Draw *draw) {
  Value *x = unary(draw->builder, OP_ROUND, awkward_floats(draw, any_shape(draw, 3), 9));
  Attributes attributes = {.dtype = DTYPE_INT64, .axis = between(draw, 1, 2)};
  attributes.reverse = between(draw, 0, 1);
  return build(draw->builder, ONE_OF(draw, OP_ARG_MIN, OP_ARG_MAX), &attributes, VALUES(x));
}

static Value *fourier(Draw *draw) {
  int count = between(draw, 1, 35);
  return unary(draw->builder, OP_DFT, input(draw, SHAPE(count, ONE_OF(draw, 1, 2, 7, 12, 62, 64, 400, 512), 2)));
}

// The ways lead anywhere, so walks end at all depths, or only at the last step.
static Value *forest(Draw *draw) {
  Builder *builder = draw->builder;
  DType dtype = ONE_OF(draw, DTYPE_FLOAT32, DTYPE_FLOAT64);
  int forks = ONE_OF(draw, 1, 2, 40);
  int leaves = between(draw, 1, 9);
  Attributes attributes = {.groups = between(draw, 1, 5)};
  attributes.size = between(draw, 0, 6);
  bool has_targets = between(draw, 0, 1);
  Value *samples = awkward_floats(draw, SHAPE(ONE_OF(draw, 1, 7, 300), 4), 3);
  Values operands = values_new(builder->arena, FOREST_TARGETS + 1);
  operands.at[FOREST_SAMPLES] = cast(builder, unary(builder, OP_ROUND, samples), dtype);
  operands.at[FOREST_THRESHOLDS] = cast(builder, numbers(draw, DTYPE_INT8, SHAPE(forks), -2, 2), dtype);
  Tensor votes = SHAPE(leaves, has_targets ? 1 : attributes.groups);
  operands.at[FOREST_VOTES] = cast(builder, numbers(draw, DTYPE_INT8, votes, -99, 99), dtype);
  operands.at[FOREST_ROOTS] = numbers(draw, DTYPE_INT32, SHAPE(ONE_OF(draw, 1, 5, 33)), 0, forks - 1);
  operands.at[FOREST_FEATURES] = numbers(draw, DTYPE_INT32, SHAPE(forks), 0, 3);
  operands.at[FOREST_NEXT] = numbers(draw, DTYPE_INT32, SHAPE(forks * OUTCOME_COUNT), 0, forks - 1);
  operands.at[FOREST_LEAVES] = numbers(draw, DTYPE_INT32, SHAPE(forks), 0, leaves - 1);
  if (has_targets) operands.at[FOREST_TARGETS] = numbers(draw, DTYPE_INT32, SHAPE(leaves), 0, attributes.groups - 1);
  return build(builder, OP_FOREST, &attributes, operands);
}

// ---- Movement

static Value *resized(Draw *draw, Value *x, int64_t height, int64_t width) {
  Attributes attributes = {.axes = AXES(1, 2), .sampling = between(draw, SAMPLE_NEAREST, SAMPLE_LINEAR)};
  attributes.coordinates = ONE_OF(draw, HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC);
  return build(draw->builder, OP_RESIZE, &attributes, VALUES(x, INTEGERS_OF(draw->builder, height, width)));
}

static Value *resize(Draw *draw) {
  Value *x = input(draw, any_shape(draw, 4));
  int height = between(draw, 1, 9);
  return resized(draw, x, height, between(draw, 1, 40));
}

static Value *moved(Draw *draw, Value *x) {
  Builder *builder = draw->builder;
  int axis = between(draw, 0, 3);
  int size = (int)x->type.dims[axis].constant;
  switch (between(draw, 0, 5)) {
  case 0: return concat(builder, VALUES(x, slice(builder, x, axis, size / 2, size)), axis);
  case 1: {
    int step = ONE_OF(draw, -1, 1, 2, 3, 4);
    return build(builder, OP_SLICE, ATTRIBUTES(.axes = AXES((int8_t)axis)),
                 VALUES(x, INTEGERS_OF(builder, step < 0 ? -1 : size / 3), INTEGERS_OF(builder, step * 999),
                        INTEGERS_OF(builder, step)));
  }
  case 2: {
    int64_t amounts[8] = {0};
    Attributes attributes = {.fill = between(draw, FILL_CONSTANT, FILL_WRAP)};
    for (int i = 2; i < 8; i++) amounts[i] = between(draw, 0, (int)min64(x->type.dims[i / 2].constant - 1, 3));
    Value *pairs = reshape(builder, integer_vector(builder, 8, amounts), INTEGERS_OF(builder, 4, 2));
    return build(builder, OP_PAD, &attributes, VALUES(x, pairs, scalar_like(builder, x, 5)));
  }
  case 3: return build(builder, OP_TILE, NULL, VALUES(x, INTEGERS_OF(builder, 1, 2, 1, 1 + axis % 2)));
  default: return transpose(builder, x, permutation_moving(4, axis, between(draw, 0, 3)));
  }
}

static Value *movement(Draw *draw) {
  DType dtype = ONE_OF(draw, DTYPE_FLOAT32, DTYPE_FLOAT32, DTYPE_INT8, DTYPE_INT16, DTYPE_INT64);
  return moved(draw, moved(draw, as_input(draw, numbers(draw, dtype, any_shape(draw, 4), -100, 100))));
}

// Large enough to go band by band, with branches that reach different rows of one tensor.
static Value *banded(Draw *draw) {
  Builder *builder = draw->builder;
  int height = between(draw, 210, 240);
  Value *x = unary(builder, OP_ABS, input(draw, SHAPE(ONE_OF(draw, 1, 2), height, 67, 6)));
  for (int i = 0; i < 3; i++) {
    Attributes window = any_window(draw, 2, true);
    window.kernel[1] = 1;
    window.pad_begin[1] = window.pad_end[1] = 0;
    window.strides[0] = window.strides[1] = 1;
    window.pad_end[0] = window.kernel[0] - 1 - window.pad_begin[0];
    window.groups = ONE_OF(draw, 6, 6, 3);
    Value *branch = convolve(draw, (Geometry){window, .filter = SHAPE(6, window.kernel[0], 1, 6 / window.groups)}, x);
    x = between(draw, 0, 1) ? binary(builder, OP_SUB, x, branch) : with_tail(draw, branch);
  }
  return between(draw, 0, 1) ? moved(draw, x) : resized(draw, x, between(draw, 30, 200), 20);
}

typedef struct {
  const char *name;
  Value *(*build)(Draw *draw);
  bool is_exact;
} Family;

#define FAMILY(name, ...)                                                                                              \
  { #name, name, __VA_ARGS__ }

static const Family families[] = {
    FAMILY(convolution, false),
    FAMILY(depthwise, false),
    FAMILY(winograd, false),
    FAMILY(transposed, false),
    FAMILY(pooling, false),
    FAMILY(product, false),
    FAMILY(wide_product, false),
    FAMILY(convolution_of_codes, true),
    FAMILY(depthwise_of_codes, true),
    FAMILY(product_of_codes, true),
    FAMILY(arithmetic_of_codes, true),
    FAMILY(layer_of_steps, true),
    FAMILY(compressed_product, false),
    FAMILY(extremes, true),
    FAMILY(functions, false),
    FAMILY(broadcast, true),
    FAMILY(scaled_sum, true),
    FAMILY(casts, true),
    FAMILY(statistics, false),
    FAMILY(fourier, false),
    FAMILY(forest, true),
    FAMILY(resize, false),
    FAMILY(movement, true),
    FAMILY(banded, false),
};
