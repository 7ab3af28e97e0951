// Convolution and pooling over one to three spatial axes. See windows.h for the layouts.
#include "ops/windows.h"

#include <math.h>

#include "base/numbers.h"
#include "ops/operator.h"

Margins window_margins(const Attributes *attributes, Padding padding, int index, int64_t size) {
  if (padding == PADDING_EXPLICIT) return (Margins){attributes->pad_begin[index], attributes->pad_end[index]};
  int64_t stride = max64(attributes->strides[index], 1); // it is unchecked while the input's rank is unknown
  int64_t total = max64((ceil_divide(size, stride) - 1) * stride + window_extent(attributes, index) - size, 0);
  int64_t before = padding == PADDING_SAME_UPPER ? total / 2 : total - total / 2;
  return (Margins){before, total - before};
}

static bool axis_is_padded_as(const Node *node, int index, Padding padding) {
  const Attributes *attributes = &node->attributes;
  bool is_transposed = node->op == OP_CONV_TRANSPOSE;
  int axis = spatial_axis(attributes, index);
  Dim size = (is_transposed ? output_type(node) : input_type(node, 0))->dims[axis];
  Dim windows = (is_transposed ? input_type(node, 0) : output_type(node))->dims[axis];
  int64_t stride = attributes->strides[index];
  if (!dim_is_known(size) && stride > 1 && !is_transposed) {
    bool is_unpadded = attributes->padding == PADDING_EXPLICIT && !attributes->pad_begin[index] &&
                       !attributes->pad_end[index] && !attributes->ceil_mode;
    return padding == PADDING_EXPLICIT ? is_unpadded : attributes->padding == padding;
  }
  if (!dim_is_known(size)) { // any size gives the same answer
    int64_t count = 1 << 20;
    int64_t growth =
        window_extent(attributes, index) - stride - attributes->pad_begin[index] - attributes->pad_end[index];
    if (attributes->padding != PADDING_EXPLICIT) growth = 0;
    windows = dim_of(count);
    size = dim_of(count * stride + growth);
  }
  Margins wanted =
      padding == PADDING_EXPLICIT ? (Margins){0} : window_margins(attributes, padding, index, size.constant);
  int64_t room = size.constant + wanted.before + wanted.after - window_extent(attributes, index);
  return window_margins(attributes, attributes->padding, index, size.constant).before == wanted.before && room >= 0 &&
         dim_is(windows, room / stride + 1);
}

bool window_is_padded_as(const Node *node, Padding padding) {
  for (int i = 0; i < spatial_rank(node); i++) {
    if (!axis_is_padded_as(node, i, padding)) return false;
  }
  return true;
}

bool conv_is_depthwise(const Node *node) {
  const Type *filter = input_type(node, 1);
  return node->op == OP_CONV && node->attributes.groups > 1 &&
         dim_is(filter->dims[filter_group_axis(&node->attributes, filter->rank)], 1);
}

// ---- Inference

static void check_window(Node *node) {
  enum { LIMIT = 1 << 24 };
  Attributes *attributes = &node->attributes;
  int rank = spatial_rank(node);
  require_supported(rank >= 1 && rank <= MAX_SPATIAL_RANK, "it has %d spatial axes; 1 to 3 are supported", rank);
  for (int i = rank; i < MAX_SPATIAL_RANK; i++) attributes->kernel[i] = 0; // writers count the axes by it
  for (int i = 0; i < rank; i++) {
    if (!attributes->strides[i]) attributes->strides[i] = 1;
    if (!attributes->dilations[i] || attributes->kernel[i] == 1) attributes->dilations[i] = 1;
    require(attributes->kernel[i] > 0 && attributes->strides[i] > 0 && attributes->dilations[i] > 0,
            "kernel sizes, strides and dilations must be positive");
    require(window_extent(attributes, i) < LIMIT && attributes->strides[i] < LIMIT, "the window is too large");
    require(node->op == OP_CONV_TRANSPOSE || (attributes->pad_begin[i] >= 0 && attributes->pad_end[i] >= 0),
            "the padding is negative");
    if (attributes->padding != PADDING_EXPLICIT) attributes->pad_begin[i] = attributes->pad_end[i] = 0;
  }
}

int64_t window_count_offset(const Attributes *attributes, int index) {
  int64_t stride = attributes->strides[index];
  if (attributes->padding != PADDING_EXPLICIT) return stride - 1;
  int64_t before = attributes->pad_begin[index];
  int64_t slack = before + attributes->pad_end[index] - window_extent(attributes, index);
  // Rounding up never adds a window that starts beyond the input.
  return stride + (attributes->ceil_mode ? min64(slack + stride - 1, max64(before - 1, slack)) : slack);
}

static Dim window_count(Arena *arena, const Attributes *attributes, int index, Dim size) {
  Dim reach = dim_add(arena, size, dim_of(window_count_offset(attributes, index)));
  Dim count = dim_divide(arena, reach, dim_of(attributes->strides[index]));
  require(!dim_is_known(count) || count.constant > 0, "a window of %lld does not fit an axis of size %lld",
          (long long)window_extent(attributes, index), (long long)size.constant);
  return count;
}

static void infer_pool(Arena *arena, Node *node) {
  check_window(node);
  for (int i = 0; i < spatial_rank(node); i++) {
    Dim *size = &output_type(node)->dims[spatial_axis(&node->attributes, i)];
    *size = window_count(arena, &node->attributes, i, *size);
  }
}

static void infer_channels(Arena *arena, Node *node) {
  Attributes *attributes = &node->attributes;
  const Type *filter = input_type(node, 1);
  int rank = input_type(node, 0)->rank;
  require_rank(arena, filter, rank, "the filter");
  require(rank >= 3 && type_is_static(filter) && type_count(filter) > 0, "the filter is %s", type_text(arena, filter));
  for (int i = 0; i < spatial_rank(node) && i < MAX_SPATIAL_RANK; i++) {
    attributes->kernel[i] = checked_int32(filter->dims[spatial_axis(attributes, i)].constant);
  }
  if (!attributes->groups) attributes->groups = 1;
  Dim whole = filter->dims[filter_whole_axis(attributes, rank)];
  Dim grouped = dim_multiply(arena, filter->dims[filter_group_axis(attributes, rank)], dim_of(attributes->groups));
  require(attributes->groups > 0 && whole.constant % attributes->groups == 0, "%d groups do not divide %lld channels",
          attributes->groups, (long long)whole.constant);

  Dim *channels = &output_type(node)->dims[channel_axis(attributes, rank)];
  require_size(*channels, node->op == OP_CONV ? grouped : whole, "the input's channel axis");
  *channels = node->op == OP_CONV ? whole : grouped;
  if (node_input(node, 2)) {
    require_rank(arena, input_type(node, 2), 1, "the bias");
    require_size(input_type(node, 2)->dims[0], *channels, "the bias");
  }
}

static void infer_conv(Arena *arena, Node *node) {
  infer_channels(arena, node);
  infer_pool(arena, node);
}

static void infer_conv_transpose(Arena *arena, Node *node) {
  const Attributes *attributes = &node->attributes;
  infer_channels(arena, node);
  check_window(node);
  require(attributes->padding == PADDING_EXPLICIT, "its padding must be explicit");
  for (int i = 0; i < spatial_rank(node); i++) {
    Dim *size = &output_type(node)->dims[spatial_axis(attributes, i)];
    int64_t growth =
        window_extent(attributes, i) - attributes->strides[i] - attributes->pad_begin[i] - attributes->pad_end[i];
    *size = dim_add(arena, dim_multiply(arena, *size, dim_of(attributes->strides[i])), dim_of(growth));
  }
}

// ---- Reference kernels

typedef enum { TAP_INSIDE, TAP_IN_PADDING, TAP_BEYOND_PADDING } TapPlace;

typedef struct {
  TapPlace place;
  int64_t data_offset, filter_offset; // without the batch and the channels
} Tap;

// Where tap number `tap` of the window for output element `index` falls in the input.
static Tap locate_tap(const Call *call, int64_t index, int64_t tap) {
  const Attributes *attributes = call->attributes;
  const Tensor *input = call->inputs[0];
  const Tensor *result = call->outputs[0];
  Tap found = {TAP_INSIDE, 0, 0};
  for (int i = input->rank - 3; i >= 0; tap /= attributes->kernel[i--]) {
    int axis = spatial_axis(attributes, i);
    int64_t size = input->dims[axis];
    int64_t stride = attributes->strides[i];
    int64_t reach = tap % attributes->kernel[i] * attributes->dilations[i];
    int64_t output_position = index / tensor_stride(result, axis) % result->dims[axis];
    Margins margins = window_margins(attributes, attributes->padding, i, size);
    int64_t position = output_position * stride + reach - margins.before;
    if (call->node->op == OP_CONV_TRANSPOSE) {
      int64_t spread = output_position + margins.before - reach;
      position = spread % stride ? -1 : spread / stride;
    }
    if (position < 0 || position >= size) {
      TapPlace place = position >= size + margins.after ? TAP_BEYOND_PADDING : TAP_IN_PADDING;
      found.place = place > found.place ? place : found.place;
      continue;
    }
    found.data_offset += position * tensor_stride(input, axis);
    if (call->inputs[1]) found.filter_offset += tap % attributes->kernel[i] * tensor_stride(call->inputs[1], axis);
  }
  return found;
}

static int64_t tap_count(const Call *call) {
  int64_t count = 1;
  for (int i = 0; i < call->inputs[0]->rank - 2; i++) count = checked_multiply(count, call->attributes->kernel[i]);
  return count;
}

static double convolve_element(const Call *call, int64_t index, int64_t batch_offset, int64_t channel) {
  const Tensor *input = call->inputs[0];
  const Tensor *filter = call->inputs[1];
  int channels = channel_axis(call->attributes, input->rank);
  int64_t inputs_per_group = input->dims[channels] / call->attributes->groups;
  int64_t outputs_per_group = call->outputs[0]->dims[channels] / call->attributes->groups;
  int64_t first_input = channel / outputs_per_group * inputs_per_group;
  int64_t whole_stride = tensor_stride(filter, filter_whole_axis(call->attributes, filter->rank));
  int64_t group_stride = tensor_stride(filter, filter_group_axis(call->attributes, filter->rank));
  bool is_transposed = call->node->op == OP_CONV_TRANSPOSE;
  int64_t first_weight =
      is_transposed ? first_input * whole_stride + channel % outputs_per_group * group_stride : channel * whole_stride;

  double sum = call->inputs[2] ? tensor_real(call->inputs[2], channel) : 0;
  for (int64_t tap = 0, count = tap_count(call); tap < count; tap++) {
    Tap found = locate_tap(call, index, tap);
    for (int64_t i = 0; found.place == TAP_INSIDE && i < inputs_per_group; i++) {
      sum +=
          tensor_real(input, batch_offset + found.data_offset + (first_input + i) * tensor_stride(input, channels)) *
          tensor_real(filter, first_weight + found.filter_offset + i * (is_transposed ? whole_stride : group_stride));
    }
  }
  return sum;
}

static double pool_element(const Call *call, int64_t index, int64_t batch_offset, int64_t channel) {
  const Tensor *input = call->inputs[0];
  int64_t first = batch_offset + channel * tensor_stride(input, channel_axis(call->attributes, input->rank));
  double largest = -INFINITY;
  double sum = 0;
  int64_t divisor = 0;
  for (int64_t tap = 0, count = tap_count(call); tap < count; tap++) {
    Tap found = locate_tap(call, index, tap);
    divisor += found.place == TAP_INSIDE || (found.place == TAP_IN_PADDING && call->attributes->counts_padding);
    if (found.place != TAP_INSIDE) continue;
    double element = tensor_real(input, first + found.data_offset);
    largest = fmax(largest, element);
    sum += element;
  }
  return call->node->op == OP_MAX_POOL ? largest : sum / (double)divisor;
}

static void evaluate_window(const Call *call) {
  const Tensor *result = call->outputs[0];
  int channels = channel_axis(call->attributes, result->rank);
  for (int64_t index = 0, count = tensor_count(result); index < count; index++) {
    int64_t batch_offset = index / tensor_stride(result, 0) * tensor_stride(call->inputs[0], 0);
    int64_t channel = index / tensor_stride(result, channels) % result->dims[channels];
    tensor_set_real(result, index,
                    (call->inputs[1] ? convolve_element : pool_element)(call, index, batch_offset, channel));
  }
}

// (x, filter, a bias for each channel?)
OPERATOR(CONV, .required = 2, .optional = 1, .types = FLOATS, .traits = HAS_LAYOUT, .infer = infer_conv,
         .evaluate = evaluate_window);
// The padding is cut from the full result. A negative amount adds positions that hold only the bias.
// A fourth operand may repeat the shape of the result, for targets that ask for it.
OPERATOR(CONV_TRANSPOSE, .required = 2, .optional = 2, .parameters = OPERAND(3), .types = FLOATS, .traits = HAS_LAYOUT,
         .infer = infer_conv_transpose, .evaluate = evaluate_window);
// Padding never wins.
OPERATOR(MAX_POOL, .required = 1, .types = NUMBERS, .traits = HAS_LAYOUT, .infer = infer_pool,
         .evaluate = evaluate_window);
// Divides by the taps inside the input, or with `counts_padding` inside the padded input. Taps that `ceil_mode`
// pushes past the padding never count.
OPERATOR(AVERAGE_POOL, .required = 1, .types = FLOATS, .traits = HAS_LAYOUT, .infer = infer_pool,
         .evaluate = evaluate_window);
