// The limits that TensorFlow's kernels have, and TFLite's with them.
#pragma once

#include "ops/target.h"

// The rules of coordinates that a resize can have.
typedef struct {
  Attributes attributes;
  bool align_corners, half_pixel_centers;
} ResizeRule;

enum { RESIZE_RULE_COUNT = 6 };
extern const ResizeRule resize_rules[RESIZE_RULE_COUNT];

// Accepts a window whose padding is SAME, or which has none.
Verdict judge_same_or_valid(const Node *node);
// Accepts a resize of the two middle axes of four, to sizes, by one of the rules.
Verdict judge_image_resize(const Node *node);
// Accepts a PAD that cuts nothing, and fills with a constant or mirrors once.
Verdict judge_mirror_or_constant_pad(const Node *node);
