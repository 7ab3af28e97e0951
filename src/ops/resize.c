#include "ops/resize.h"

#include <float.h>
#include <math.h>

#include "base/numbers.h"
#include "ops/compose.h"
#include "ops/interpolation.h"
#include "ops/lines.h"

static double source_position(Coordinates coordinates, double input_size, double output_size, double scale,
                              double position) {
  // Sizes multiply before they divide, so that a position that is a whole number or a half comes out as one.
  double numerator = scale != 0 ? 1 : input_size;
  double denominator = scale != 0 ? scale : output_size;
  if (output_size == 1 && (coordinates == ALIGN_CORNERS || coordinates == PYTORCH_HALF_PIXEL)) return 0;
  switch (coordinates) {
  case ALIGN_CORNERS: return position * (input_size - 1) / (output_size - 1);
  case ASYMMETRIC: return position * numerator / denominator;
  case TF_HALF_PIXEL: return (position + 0.5) * numerator / denominator;
  default: return (position + 0.5) * numerator / denominator - 0.5;
  }
}

static double round_position(Rounding rounding, double position) {
  switch (rounding) {
  case ROUND_HALF_DOWN: return ceil(position - 0.5);
  case ROUND_HALF_UP: return floor(position + 0.5);
  case ROUND_DOWN: return floor(position);
  default: return ceil(position);
  }
}

Sample resize_sample(const Attributes *attributes, int64_t input_size, int64_t output_size, float scale,
                     int64_t position) {
  // Scales are float32, so 10 / 0.6F has to count as the position that the model's author meant.
  double source =
      (float)source_position(attributes->coordinates, (double)input_size, (double)output_size, scale, (double)position);
  if (attributes->sampling == SAMPLE_NEAREST) source = round_position(attributes->rounding, source);
  source = fmin(fmax(source, 0), (double)(input_size - 1));
  int64_t low = min64((int64_t)source, input_size - 1);
  float weight = (float)(source - (double)low);
  return (Sample){low, min64(low + (weight > 0), input_size - 1), weight};
}

float resize_scale(const Node *node, int index) {
  const Value *scales = node->inputs.at[1];
  if (scales->type.dtype != DTYPE_FLOAT32) return 0;
  return scales->is_constant ? ((const float *)scales->data)[index] : NAN;
}

static bool is_whole(float scale) { return scale >= 1 && scale <= MAX_WHOLE_SCALE && scale == floorf(scale); }

static bool same_samples(const Attributes *own, const Attributes *other, int64_t input_size, int64_t output_size,
                         float scale) {
  for (int64_t position = 0; position < output_size; position++) {
    Sample a = resize_sample(own, input_size, output_size, scale, position);
    Sample b = resize_sample(other, input_size, output_size, 0, position);
    if (fabs((double)(a.low - b.low) + a.weight - b.weight) > 1e-6) return false;
  }
  return true;
}

// Pairs of rules that pick the same positions at all sizes.
static bool same_rule(const Attributes *own, const Attributes *other) {
  bool is_nearest = own->sampling == SAMPLE_NEAREST;
  if (own->coordinates == other->coordinates) return !is_nearest || own->rounding == other->rounding;
  // They differ only for an output of size 1, which nobody resizes to with a free size.
  if (own->coordinates == PYTORCH_HALF_PIXEL && other->coordinates == HALF_PIXEL) return !is_nearest;
  return is_nearest && own->coordinates == HALF_PIXEL && own->rounding == ROUND_HALF_UP &&
         other->coordinates == TF_HALF_PIXEL && other->rounding == ROUND_DOWN;
}

bool resize_is_same_with(const Node *node, const Attributes *other) {
  enum { MAX_COMPARED = 1 << 20 };
  const Attributes *own = &node->attributes;
  for (int i = 0; i < own->axes.count; i++) {
    Dim input = input_type(node, 0)->dims[own->axes.at[i]];
    Dim output = output_type(node)->dims[own->axes.at[i]];
    float scale = resize_scale(node, i);
    bool is_same = scale == 0 && same_rule(own, other);
    if (dim_is_known(input) && dim_is_known(output) && output.constant < MAX_COMPARED && !isnan(scale)) {
      is_same = same_samples(own, other, input.constant, output.constant, scale);
    } else if (is_whole(scale)) { // the pattern repeats, so a few sizes stand for all
      is_same = true;
      for (int64_t size = 1; size <= 7; size++) is_same &= same_samples(own, other, size, size * (int64_t)scale, scale);
    }
    if (!is_same) return false;
  }
  return true;
}

static Dim scaled_size(Arena *arena, Dim size, float scale) {
  if (isnan(scale)) return dim_unknown(arena);
  require(scale > 0 && scale < 1e9F, "the scale %g is out of range", scale);
  if (is_whole(scale)) return dim_multiply(arena, size, dim_of((int64_t)scale)); // float32 may not hold the size
  if (dim_is_known(size)) return dim_of((int64_t)fminf(floorf((float)size.constant * scale), 0x1p62F));
  return dim_unknown(arena);
}

static void infer_resize(Arena *arena, Node *node) {
  Axes axes = node->attributes.axes;
  const Type *amounts = input_type(node, 1);
  require_rank(arena, amounts, 1, "the list of scales or sizes");
  require_size(amounts->dims[0], dim_of(axes.count), "the list of scales or sizes");
  bool has_scales = amounts->dtype == DTYPE_FLOAT32;
  const Dim *sizes = has_scales ? NULL : operand_contents(arena, node->inputs.at[1], axes.count, "the list of sizes");
  for (int i = 0; i < axes.count; i++) {
    Dim *size = &output_type(node)->dims[axes.at[i]];
    require(!dim_is(*size, 0), "the input is empty");
    *size = sizes ? sizes[i] : scaled_size(arena, *size, resize_scale(node, i));
    if (!dim_is_of_sizes(*size)) *size = dim_unknown(arena);
  }
}

// One axis after another, in double.
static void evaluate_resize(const Call *call) {
  Tensor from = tensor_converted(call->scratch, call->inputs[0], DTYPE_FLOAT64);
  for (int i = 0; i < call->attributes->axes.count; i++) {
    int axis = (int)call->attributes->axes.at[i];
    Type type = tensor_type(&from);
    type.dims[axis] = dim_of(call->outputs[0]->dims[axis]);
    Tensor to = tensor_new(call->scratch, &type);
    float scale = call->inputs[1]->dtype == DTYPE_FLOAT32 ? (float)tensor_real(call->inputs[1], i) : 0;
    Lines inputs = lines_along(&from, axis);
    Lines outputs = lines_along(&to, axis);
    for (int64_t position = 0; position < outputs.length; position++) {
      Sample sample = resize_sample(call->attributes, inputs.length, outputs.length, scale, position);
      for (int64_t line = 0; line < outputs.count; line++) {
        const double *source = (const double *)from.data + line_start(&inputs, line);
        double value = source[sample.low * inputs.stride];
        if (sample.weight > 0) value += sample.weight * (source[sample.high * inputs.stride] - value);
        ((double *)to.data)[line_start(&outputs, line) + position * outputs.stride] = value;
      }
    }
    from = to;
  }
  tensor_convert_into(&from, call->outputs[0]);
}

// ---- Decomposition: gathers along each axis, and a blend

// A Sample for each position, as vectors.
typedef struct {
  Value *lows, *highs, *weights;
} Samples;

static Samples constant_samples(Builder *builder, const Node *node, int index, int64_t input_size, Dim output_size) {
  int count = checked_int32(output_size.constant);
  int64_t *lows = NEW_ARRAY(builder->arena, int64_t, count);
  int64_t *highs = NEW_ARRAY(builder->arena, int64_t, count);
  float *weights = NEW_ARRAY(builder->arena, float, count);
  for (int position = 0; position < count; position++) {
    Sample sample = resize_sample(&node->attributes, input_size, count, resize_scale(node, index), position);
    lows[position] = sample.low;
    highs[position] = sample.high;
    weights[position] = sample.weight;
  }
  return (Samples){integer_vector(builder, count, lows), integer_vector(builder, count, highs),
                   constant_copy(builder->arena, &(Type){DTYPE_FLOAT32, .rank = 1, .dims = {output_size}}, weights)};
}

// source_position(), for all positions. The sizes and the scale, which may be NULL, are float32 vectors of one.
static Value *source_positions(Builder *builder, Coordinates coordinates, Value *input_size, Value *output_size,
                               Value *scale) {
  Value *positions = cast(builder, count_up_to(builder, cast(builder, output_size, DTYPE_INT64)), DTYPE_FLOAT32);
  Value *gaps = with_number(builder, OP_SUB, output_size, 1);
  if (coordinates == ALIGN_CORNERS) {
    positions = binary(builder, OP_MUL, positions, with_number(builder, OP_SUB, input_size, 1));
    return binary(builder, OP_DIV, positions, with_number(builder, OP_MAX, gaps, 1));
  }
  if (coordinates != ASYMMETRIC) positions = with_number(builder, OP_ADD, positions, 0.5);
  if (!scale) positions = binary(builder, OP_MUL, positions, input_size);
  positions = binary(builder, OP_DIV, positions, scale ? scale : output_size);
  if (coordinates == ASYMMETRIC || coordinates == TF_HALF_PIXEL) return positions;
  positions = with_number(builder, OP_SUB, positions, 0.5);
  return coordinates == HALF_PIXEL ? positions
                                   : binary(builder, OP_MUL, positions, with_number(builder, OP_MIN, gaps, 1));
}

static Value *rounded_positions(Builder *builder, Rounding rounding, Value *positions) {
  switch (rounding) {
  case ROUND_HALF_DOWN: return unary(builder, OP_CEIL, with_number(builder, OP_SUB, positions, 0.5));
  case ROUND_HALF_UP: return unary(builder, OP_FLOOR, with_number(builder, OP_ADD, positions, 0.5));
  case ROUND_DOWN: return unary(builder, OP_FLOOR, positions);
  default: return unary(builder, OP_CEIL, positions);
  }
}

static Samples computed_samples(Builder *builder, const Node *node, int index) {
  const Attributes *attributes = &node->attributes;
  Value *input_size = cast(builder, size_of(builder, node->inputs.at[0], attributes->axes.at[index]), DTYPE_FLOAT32);
  Value *amount = pick(builder, node->inputs.at[1], AXES((int8_t)index));
  Value *scale = amount->type.dtype == DTYPE_FLOAT32 ? amount : NULL;
  Value *output_size = scale ? unary(builder, OP_FLOOR, binary(builder, OP_MUL, input_size, scale))
                             : cast(builder, amount, DTYPE_FLOAT32);
  Value *positions = source_positions(builder, attributes->coordinates, input_size, output_size, scale);
  if (attributes->sampling == SAMPLE_NEAREST) positions = rounded_positions(builder, attributes->rounding, positions);
  positions = moved_inside(builder, positions, input_size);
  Value *lows = unary(builder, OP_FLOOR, positions);
  return (Samples){cast(builder, lows, DTYPE_INT64), cast(builder, unary(builder, OP_CEIL, positions), DTYPE_INT64),
                   binary(builder, OP_SUB, positions, lows)};
}

static Value *decompose_resize(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  for (int i = 0; i < node->attributes.axes.count && x->type.rank != UNRANKED; i++) {
    int axis = (int)node->attributes.axes.at[i];
    Dim input = x->type.dims[axis];
    Dim output = output_type(node)->dims[axis];
    float scale = resize_scale(node, i);
    if (dim_equal(input, output) && (scale == 0 || scale == 1) && node->attributes.coordinates != TF_HALF_PIXEL)
      continue;
    if (!dim_is_known(input) && dim_is_known(output) && output.constant > 1 << FLT_MANT_DIG) return NULL;
    Samples samples = dim_is_known(input) && dim_is_known(output)
                          ? constant_samples(builder, node, i, input.constant, output)
                          : computed_samples(builder, node, i);
    Value *low = gather(builder, x, samples.lows, axis);
    if (node->attributes.sampling == SAMPLE_LINEAR) {
      Value *rise = binary(builder, OP_SUB, gather(builder, x, samples.highs, axis), low);
      Value *weights = along_axis(builder, cast(builder, samples.weights, x->type.dtype), axis, rank_of(x));
      low = binary(builder, OP_ADD, low, binary(builder, OP_MUL, rise, weights));
    }
    x = low;
  }
  return x->type.rank == UNRANKED ? NULL : x;
}

// (x, float32 scales or integer sizes), with an element for each of the axes. A scaled size is rounded down.
OPERATOR(RESIZE, .required = 2, .types = NUMBERS, .parameters = OPERAND(1), .traits = SOME_AXES, .infer = infer_resize,
         .evaluate = evaluate_resize, .decompose = decompose_resize);
