// Hue, saturation and contrast. The last axis has the channels.
#include "formats/tensorflow/reader.h"

// Each has a last axis of size 1. The hue counts sixths of the circle, and the chroma is the spread of the channels.
typedef struct {
  Value *hue, *chroma, *value;
} Color;

static Values channels_of(const Import *import) {
  Value *x = tf_input(import, 0);
  require_size(x->type.dims[checked_axis(-1, rank_of(x))], dim_of(3), "the channel axis");
  return split_evenly(import->builder, x, -1, 3);
}

// a / b where b is positive, else 0.
static Value *share_of(Builder *builder, Value *a, Value *b) {
  return where(builder, with_number(builder, OP_GREATER, b, 0), binary(builder, OP_DIV, a, b),
               scalar_like(builder, a, 0));
}

static Color color_of_rgb(const Import *import) {
  Builder *builder = import->builder;
  Values rgb = channels_of(import);
  Value *value = reduce(builder, OP_REDUCE_MAX, tf_input(import, 0), AXES(-1), true);
  Value *chroma = binary(builder, OP_SUB, value, reduce(builder, OP_REDUCE_MIN, tf_input(import, 0), AXES(-1), true));
  Value *hue = NULL;
  for (int i = 2; i >= 0; i--) { // of equal channels, the first decides
    Value *lean = share_of(builder, binary(builder, OP_SUB, rgb.at[(i + 1) % 3], rgb.at[(i + 2) % 3]), chroma);
    Value *own = with_number(builder, OP_ADD, lean, 2 * i);
    hue = hue ? where(builder, binary(builder, OP_EQUAL, rgb.at[i], value), own, hue) : own;
  }
  return (Color){hue, chroma, value};
}

// Each channel falls short of the value by the chroma on a third of the circle, and not at all on the opposite third.
static Value *rgb_of_color(Builder *builder, Color color) {
  Value *phases = cast(builder, INTEGERS_OF(builder, 5, 3, 1), color.hue->type.dtype);
  Value *angles = with_number(builder, OP_FLOOR_MOD, binary(builder, OP_ADD, color.hue, phases), 6);
  Value *lack = binary(builder, OP_MIN, angles, binary(builder, OP_SUB, scalar_like(builder, angles, 4), angles));
  return binary(builder, OP_SUB, color.value, binary(builder, OP_MUL, color.chroma, clip(builder, lack, 0, 1)));
}

static Value *read_rgb_to_hsv(Import *import) {
  Builder *builder = import->builder;
  Color color = color_of_rgb(import);
  Value *turns = with_number(builder, OP_DIV, with_number(builder, OP_FLOOR_MOD, color.hue, 6), 6);
  return concat(builder, VALUES(turns, share_of(builder, color.chroma, color.value), color.value), -1);
}

static Value *read_hsv_to_rgb(Import *import) {
  Builder *builder = import->builder;
  Values hsv = channels_of(import);
  return rgb_of_color(builder, (Color){with_number(builder, OP_MUL, hsv.at[0], 6),
                                       binary(builder, OP_MUL, hsv.at[1], hsv.at[2]), hsv.at[2]});
}

static Value *amount_input(const Import *import) {
  return cast(import->builder, tf_input(import, 1), tf_input(import, 0)->type.dtype);
}

static Value *read_adjust_hue(Import *import) {
  Builder *builder = import->builder;
  Color color = color_of_rgb(import);
  color.hue = binary(builder, OP_ADD, color.hue, with_number(builder, OP_MUL, amount_input(import), 6));
  return rgb_of_color(builder, color);
}

static Value *read_adjust_saturation(Import *import) {
  Builder *builder = import->builder;
  Color color = color_of_rgb(import);
  Value *saturation = binary(builder, OP_MUL, share_of(builder, color.chroma, color.value), amount_input(import));
  color.chroma = binary(builder, OP_MUL, clip(builder, saturation, 0, 1), color.value);
  return rgb_of_color(builder, color);
}

static Value *read_adjust_contrast(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  Value *mean = reduce(builder, OP_REDUCE_MEAN, x, AXES(-3, -2), true);
  return binary(builder, OP_ADD, binary(builder, OP_MUL, binary(builder, OP_SUB, x, mean), amount_input(import)), mean);
}

const OperatorReader tf_color_readers[] = {
    {"RGBToHSV", read_rgb_to_hsv},
    {"HSVToRGB", read_hsv_to_rgb},
    {"AdjustHue", read_adjust_hue},
    {"AdjustSaturation", read_adjust_saturation},
    {"AdjustContrastv2", read_adjust_contrast},
    {0},
};
