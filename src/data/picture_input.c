#include "data/picture_input.h"

#include <math.h>

#include "data/resample.h"

typedef struct {
  Type type; // static
  int channel_axis, height_axis, width_axis;
} Arrangement;

static _Noreturn void refuse(Arena *arena, const Value *input, const char *reason) {
  fail("the input '%s' (%s) cannot take a picture: %s", input->name, type_text(arena, &input->type), reason);
}

static bool is_channel_count(Dim dim) { return dim_is(dim, 1) || dim_is(dim, 3) || dim_is(dim, 4); }

static int channel_axis_from_sizes(Arena *arena, const Value *input) {
  const Type *type = &input->type;
  int first = type->rank - 3;
  int last = type->rank - 1;
  bool may_be_first = is_channel_count(type->dims[first]);
  bool may_be_last = is_channel_count(type->dims[last]);
  bool may_be_sequences = type->rank == 3 && !dim_is_known(type->dims[0]) && dim_is_known(type->dims[1]);
  if (may_be_first != may_be_last && !may_be_sequences) return may_be_first ? first : last;
  refuse(arena, input, "neither the graph nor the sizes tell which axis has the channels; give an .npy file");
}

// In [batch, height, width], a batch of one is the same as one grey channel.
static bool is_grey_batch(const Type *type) {
  return type->rank == 3 && !dim_is_known(type->dims[0]) && dim_is_known(type->dims[2]) &&
         !is_channel_count(type->dims[2]);
}

static int64_t fix_size(Type *type, int axis, int64_t size_if_free) {
  if (!dim_is_known(type->dims[axis])) type->dims[axis] = dim_of(size_if_free);
  return type->dims[axis].constant;
}

int picture_channel_axis(Arena *arena, const Value *input, int known_axis) {
  const Type *type = &input->type;
  if (type->rank != 3 && type->rank != 4) refuse(arena, input, "that needs rank 3 or 4");
  if (type->rank == 3 && known_axis == 1) refuse(arena, input, "it is a sequence");
  if (known_axis >= 0) return known_axis;
  return is_grey_batch(type) ? 0 : channel_axis_from_sizes(arena, input);
}

static Arrangement arrange(Arena *arena, const Picture *picture, const Value *input, int known_axis) {
  Type type = input->type;
  int channel_axis = picture_channel_axis(arena, input, known_axis);
  if (known_axis < 0 && is_grey_batch(&type)) fix_size(&type, channel_axis, 1);

  fix_size(&type, channel_axis, picture->is_grey ? 1 : 3);
  if (!is_channel_count(type.dims[channel_axis])) refuse(arena, input, "that needs 1, 3 or 4 channels");
  Axes others = axes_complement(AXES((int8_t)channel_axis), type.rank);
  if (type.rank == 4 && fix_size(&type, others.at[0], 1) != 1) refuse(arena, input, "that needs a batch of 1");
  int height_axis = others.at[others.count - 2];
  int width_axis = others.at[others.count - 1];
  fix_size(&type, height_axis, picture->height);
  fix_size(&type, width_axis, picture->width);
  if (type_count(&type) == 0) refuse(arena, input, "it is empty");
  return (Arrangement){type, channel_axis, height_axis, width_axis};
}

PixelScaling pixel_scaling(const float mean[3], const float deviation[3]) {
  PixelScaling scaling = {0};
  for (int channel = RED; channel <= BLUE; channel++) {
    if (!isfinite(mean[channel]) || !isfinite(deviation[channel]))
      fail_as(FAILURE_USAGE, "a picture's mean and deviation must be finite");
    scaling.mean[channel] = mean[channel];
    scaling.deviation[channel] = deviation[channel];
  }
  return scaling;
}

bool scaling_is_given(const PixelScaling *scaling) {
  for (int channel = 0; channel < PIXEL_SIZE; channel++) {
    if (scaling->mean[channel] != 0 || scaling->deviation[channel] != 0) return true;
  }
  return false;
}

PixelMapping map_channel(Arena *arena, const Value *input, const PixelScaling *scaling, int channel) {
  DType dtype = input->type.dtype;
  const Quantization *quantization = input->type.quantization;
  double deviation = scaling->deviation[channel] != 0 ? scaling->deviation[channel] : UINT8_MAX;
  PixelMapping real = {1 / deviation, -scaling->mean[channel] / deviation};
  if (dtype_in(dtype, FLOATS)) return real;
  if (!dtype_in(dtype, INTEGERS)) refuse(arena, input, "that needs numbers");

  bool takes_pixels = !quantization || dtype_size(dtype) == 1;
  if (takes_pixels && !scaling_is_given(scaling)) return (PixelMapping){1, dtype == DTYPE_INT8 ? INT8_MIN : 0};
  if (!quantization || is_per_axis(quantization) || quantization->scales[0] == 0) {
    refuse(arena, input, "a mean and a deviation need a float input, or a quantised one with one scale");
  }
  double scale = quantization->scales[0];
  return (PixelMapping){real.factor / scale, real.offset / scale + quantization->zero_points[0]};
}

// The weights are those of ITU-R BT.601.
static double luma(const float *pixel) { return 0.299 * pixel[RED] + 0.587 * pixel[GREEN] + 0.114 * pixel[BLUE]; }

Tensor picture_as_input(Arena *arena, const Picture *picture, const Value *input, int channel_axis,
                        const PixelScaling *scaling) {
  Arrangement arrangement = arrange(arena, picture, input, channel_axis);
  Tensor tensor = tensor_new(arena, &arrangement.type);
  int64_t channels = tensor.dims[arrangement.channel_axis];
  int64_t height = tensor.dims[arrangement.height_axis];
  int64_t width = tensor.dims[arrangement.width_axis];
  const float *pixels = picture_resample(arena, picture, height, width);

  double *row = NEW_ARRAY(arena, double, width);
  for (int channel = 0; channel < channels; channel++) {
    PixelMapping mapping = map_channel(arena, input, scaling, channel);
    for (int64_t y = 0; y < height; y++) {
      for (int64_t x = 0; x < width; x++) {
        const float *pixel = pixels + (y * width + x) * PIXEL_SIZE;
        double element =
            (channels == 1 ? luma(pixel) : pixel[scaling->is_bgr ? BLUE - channel : channel]) * mapping.factor +
            mapping.offset;
        row[x] = dtype_in(tensor.dtype, FLOATS) ? element : nearbyint(element);
      }
      int64_t start = channel * tensor_stride(&tensor, arrangement.channel_axis) +
                      y * tensor_stride(&tensor, arrangement.height_axis);
      store_reals(tensor_lane(&tensor, start, tensor_stride(&tensor, arrangement.width_axis)), width, row);
    }
  }
  return tensor;
}
