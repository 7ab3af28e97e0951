// MediaPipe's custom operators. Their options are the bytes of the runtime's own structures.
#include <float.h>

#include "base/numbers.h"
#include "formats/tflite/reader.h"

enum { PADDING, STRIDE_WIDTH, STRIDE_HEIGHT, FILTER_WIDTH, FILTER_HEIGHT, FUSED_ACTIVATION };
enum { PADDED_SAME = 1, PADDED_VALID };

static int32_t raw_option(const Import *import, int index) {
  int32_t value = 0;
  Slice bytes = import->source->custom_options;
  require(bytes.size >= (size_t)(index + 1) * sizeof value, "its options are too short");
  memcpy(&value, bytes.data + (size_t)index * sizeof value, sizeof value);
  require(value > 0 || index == FUSED_ACTIVATION, "a size in its options is not positive");
  require(index != PADDING || value <= PADDED_VALID, "its padding is neither SAME nor VALID");
  return value;
}

static Attributes read_strides(Import *import) {
  require_rank(import->arena, &operand(import, 0)->type, 4, "the input");
  return (Attributes){.channels_last = true,
                      .strides = {raw_option(import, STRIDE_HEIGHT), raw_option(import, STRIDE_WIDTH)}};
}

static Attributes read_pool_window(Import *import) {
  enum { MAX_TAPS = 1024 };
  Attributes window = read_strides(import);
  window.kernel[0] = raw_option(import, FILTER_HEIGHT);
  window.kernel[1] = raw_option(import, FILTER_WIDTH);
  window.padding = raw_option(import, PADDING) == PADDED_SAME ? PADDING_SAME_UPPER : PADDING_EXPLICIT;
  require((int64_t)window.kernel[0] * window.kernel[1] <= MAX_TAPS, "its window has more than %d taps", MAX_TAPS);
  return window;
}

// Runtimes disagree on the size that SAME gives, so the sizes that the file declares decide.
static Value *read_transpose_conv(Import *import) {
  Attributes attributes = read_strides(import);
  Value *filter = transpose(import->builder, operand(import, 1), AXES(3, 1, 2, 0));
  Type input = declared_type(import->subgraph, operand_tensor(import, 0));
  Type result = declared_result(import);
  for (int i = 0; i < 2 && raw_option(import, PADDING) == PADDED_SAME; i++) {
    int64_t total = filter->type.dims[i + 1].constant - attributes.strides[i];
    if (input.rank == 4 && result.rank == 4 && dim_is_known(input.dims[i + 1]) && dim_is_known(result.dims[i + 1]))
      total += input.dims[i + 1].constant * attributes.strides[i] - result.dims[i + 1].constant;
    attributes.pad_begin[i] = checked_int32(max64(total, 0) / 2);
    attributes.pad_end[i] = checked_int32(total - attributes.pad_begin[i]);
  }
  return build(import->builder, OP_CONV_TRANSPOSE, &attributes, VALUES(operand(import, 0), filter, operand(import, 2)));
}

// An index is the first of a window's taps that has the maximum, plus 0.1.
static Value *read_pool_with_indices(Import *import) {
  const float index_offset = 0.1F;
  Builder *builder = import->builder;
  Attributes window = read_pool_window(import);
  Value *x = operand(import, 0);
  Value *maxima = build(builder, OP_MAX_POOL, &window, VALUES(x));
  Value *strides = INTEGERS_OF(builder, 1, window.strides[0], window.strides[1], 1);
  Value *span = binary(builder, OP_MUL, with_number(builder, OP_SUB, shape_of(builder, maxima), 1), strides);
  Value *covered = binary(builder, OP_ADD, span, INTEGERS_OF(builder, 1, window.kernel[0], window.kernel[1], 1));
  Value *missing = with_number(builder, OP_MAX, binary(builder, OP_SUB, covered, shape_of(builder, x)), 0);
  Value *before = with_number(builder, OP_DIV, missing, 2);
  x = pad(builder, x, before, binary(builder, OP_SUB, missing, before), scalar_like(builder, x, -FLT_MAX));

  Value *indices = expand(builder, scalar_like(builder, x, index_offset), shape_of(builder, maxima));
  for (int tap = window.kernel[0] * window.kernel[1] - 1; tap >= 0; tap--) {
    Value *starts = INTEGERS_OF(builder, 0, tap / window.kernel[1], tap % window.kernel[1], 0);
    Value *ends = with_number(builder, OP_ADD, binary(builder, OP_ADD, starts, span), 1);
    Value *values = build(builder, OP_SLICE, ATTRIBUTES(.axes = axes_range(0, 4)), VALUES(x, starts, ends, strides));
    indices = where(builder, binary(builder, OP_EQUAL, values, maxima),
                    scalar_like(builder, x, (float)tap + index_offset), indices);
  }
  return build_tuple(builder, VALUES(activate(builder, raw_option(import, FUSED_ACTIVATION), maxima), indices));
}

// Each element becomes a block of zeros, but for the tap that its index names.
static Value *read_unpool(Import *import) {
  Builder *builder = import->builder;
  Attributes window = read_pool_window(import);
  require(window.strides[0] == window.kernel[0] && window.strides[1] == window.kernel[1],
          "its strides are not the size of its window");
  Value *x = operand(import, 0);
  Value *one = INTEGERS_OF(builder, 1);
  Value *shape = concat(
      builder, VALUES(product_of_sizes(builder, x, 0, 2), one, size_of(builder, x, 2), one, size_of(builder, x, 3)), 0);
  Value *taps = count_up_to(builder, scalar_like(builder, x, window.kernel[0] * window.kernel[1]));
  taps = reshape(builder, taps, INTEGERS_OF(builder, window.kernel[0], 1, window.kernel[1], 1));
  Value *is_chosen =
      binary(builder, OP_EQUAL, reshape(builder, unary(builder, OP_FLOOR, operand(import, 1)), shape), taps);
  Value *blocks = where(builder, is_chosen, reshape(builder, x, shape), scalar_like(builder, x, 0));
  return reshape(
      builder, blocks,
      binary(builder, OP_MUL, shape_of(builder, x), INTEGERS_OF(builder, 1, window.kernel[0], window.kernel[1], 1)));
}

const BuiltinReader tflite_mediapipe_readers[] = {
    {BUILTIN(CUSTOM), read_transpose_conv, .custom_name = "Convolution2DTransposeBias"},
    {BUILTIN(CUSTOM), read_pool_with_indices, .custom_name = "MaxPoolingWithArgmax2D", .is_composite = true},
    {BUILTIN(CUSTOM), read_unpool, .custom_name = "MaxUnpooling2D", .is_composite = true},
    {0},
};
