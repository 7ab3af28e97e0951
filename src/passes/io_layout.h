// The layout of the images that go into and come out of a model.
#pragma once

#include "ir/model.h"

enum { NO_CHANNEL_AXIS = -1 };

// For each of the graph's values, the axis that convolutions and their kin treat as its channels. It comes from
// following the graph, never from sizes.
const int *find_channel_axes(Arena *arena, const Graph *graph);

// The permutation that takes an image to the wanted layout; none if the value is no image or has that layout.
Axes layout_permutation(const int *channel_axes, const Value *value, bool channels_last);

// Moves the channels of each rank-4 input and output that has them to the last axis or to axis 1.
// Adds a line to `changes` for each that moved.
void change_io_layout(Arena *arena, Entry *entry, bool channels_last, Texts *changes);
