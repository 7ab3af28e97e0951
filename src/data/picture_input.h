// Turns a picture into the tensor that a model's input wants.
#pragma once

#include "data/picture.h"
#include "ir/graph.h"

// real = (pixel - mean) / deviation, where a deviation of 0 means 255. Grey uses the first of each.
typedef struct {
  float mean[PIXEL_SIZE], deviation[PIXEL_SIZE];
  bool is_bgr;
} PixelScaling;

bool scaling_is_given(const PixelScaling *scaling);

PixelScaling pixel_scaling(const float mean[3], const float deviation[3]);

// element = pixel * factor + offset
typedef struct {
  double factor, offset;
} PixelMapping;

// An integer input gets the pixels themselves (less 128 in int8), unless it is quantised and a scaling is given.
PixelMapping map_channel(Arena *arena, const Value *input, const PixelScaling *scaling, int channel);

// `known_axis` is negative if the graph does not tell; then the sizes must allow only one.
int picture_channel_axis(Arena *arena, const Value *input, int known_axis);

Tensor picture_as_input(Arena *arena, const Picture *picture, const Value *input, int channel_axis,
                        const PixelScaling *scaling);
