// The geometry of convolution and pooling.
//
// Data is [batch, channels, spatial...], or with `channels_last` [batch, spatial..., channels]. A filter is laid out
// as the data is: [out, in / groups, kernel...] or [out, kernel..., in / groups]; a transposed convolution's is
// [in, out / groups, ...] likewise. `filter_swapped` exchanges the filter's two channel axes.
#pragma once

#include "ir/graph.h"

static inline int spatial_rank(const Node *node) { return input_type(node, 0)->rank - 2; }
static inline int spatial_axis(const Attributes *attributes, int index) {
  return index + (attributes->channels_last ? 1 : 2);
}
static inline int channel_axis(const Attributes *attributes, int rank) {
  return attributes->channels_last ? rank - 1 : 1;
}

// The filter's axis that holds all the channels of one side, and the one that holds a group's share of the other.
static inline int filter_whole_axis(const Attributes *attributes, int rank) {
  return attributes->filter_swapped ? channel_axis(attributes, rank) : 0;
}
static inline int filter_group_axis(const Attributes *attributes, int rank) {
  return attributes->filter_swapped ? 0 : channel_axis(attributes, rank);
}

static inline bool window_is_dilated(const Node *node) {
  const int32_t *dilations = node->attributes.dilations;
  return dilations[0] > 1 || dilations[1] > 1 || dilations[2] > 1;
}

static inline int64_t window_extent(const Attributes *attributes, int index) {
  return ((int64_t)attributes->kernel[index] - 1) * attributes->dilations[index] + 1;
}

// An axis has (its size + this) / stride windows, rounded down.
int64_t window_count_offset(const Attributes *attributes, int index);

typedef struct {
  int64_t before, after;
} Margins;

// What `padding` comes to on one spatial axis of an input of this size.
Margins window_margins(const Attributes *attributes, Padding padding, int index, int64_t size);

// Whether the node's windows are those that `padding` would give, with PADDING_EXPLICIT standing for none at all.
// For a transposed convolution: whether it is the gradient of a convolution with that padding.
bool window_is_padded_as(const Node *node, Padding padding);

// Whether each group has one input channel, and there are several.
bool conv_is_depthwise(const Node *node);
