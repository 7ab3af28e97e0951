#include "ops/verdicts.h"

#include <math.h>

#include "ops/resize.h"
#include "ops/slicing.h"
#include "ops/windows.h"

const ResizeRule resize_rules[RESIZE_RULE_COUNT] = {
    {{.sampling = SAMPLE_LINEAR, .coordinates = ASYMMETRIC}},
    {{.sampling = SAMPLE_LINEAR, .coordinates = HALF_PIXEL}, .half_pixel_centers = true},
    {{.sampling = SAMPLE_LINEAR, .coordinates = ALIGN_CORNERS}, .align_corners = true},
    {{.sampling = SAMPLE_NEAREST, .coordinates = ASYMMETRIC, .rounding = ROUND_DOWN}},
    {{.sampling = SAMPLE_NEAREST, .coordinates = TF_HALF_PIXEL, .rounding = ROUND_DOWN}, .half_pixel_centers = true},
    {{.sampling = SAMPLE_NEAREST, .coordinates = ALIGN_CORNERS, .rounding = ROUND_HALF_UP}, .align_corners = true},
};

Verdict judge_same_or_valid(const Node *node) {
  bool is_same = window_is_padded_as(node, PADDING_SAME_UPPER) &&
                 !(node->op == OP_AVERAGE_POOL && node->attributes.counts_padding);
  return is_same || window_is_padded_as(node, PADDING_EXPLICIT)
             ? ACCEPT
             : OBJECT(EXPLICIT_PADDING, "its padding is neither SAME nor VALID");
}

// The runtime multiplies by a float32 ratio, which can fall just short of a whole position.
static bool runtime_picks_alike(const Node *node, const ResizeRule *rule) {
  for (int axis = 1; rule->attributes.sampling == SAMPLE_NEAREST && axis <= 2; axis++) {
    Dim input = input_type(node, 0)->dims[axis];
    Dim output = output_type(node)->dims[axis];
    if (!dim_is_known(input) || !dim_is_known(output) || output.constant > INT16_MAX) continue;
    int corner = rule->align_corners && output.constant > 1;
    float ratio = (float)(input.constant - corner) / (float)(output.constant - corner);
    for (int64_t i = 0; i < output.constant; i++) {
      float position = ((float)i + (rule->half_pixel_centers ? 0.5F : 0)) * ratio;
      float picked = fminf(rule->align_corners ? roundf(position) : floorf(position), (float)(input.constant - 1));
      if (picked != (float)resize_sample(&rule->attributes, input.constant, output.constant, 0, i).low) return false;
    }
  }
  return true;
}

Verdict judge_image_resize(const Node *node) {
  const Attributes *attributes = &node->attributes;
  const char *reason = "there is no such rule for resizing; fix the model's input shapes with --shape";
  int rank = input_type(node, 0)->rank;
  if (attributes->axes.count != rank - 2 || rank < 3 || rank > 4) return OBJECT(DECOMPOSE, reason);
  if (!axes_equal(attributes->axes, axes_range(1, rank - 1))) return OBJECT(SWITCH_LAYOUT, "its channels are not last");
  if (rank == 3) return OBJECT(ADD_SPATIAL_AXIS, "it has one spatial axis");
  const ResizeRule *usable = NULL;
  for (const ResizeRule *rule = resize_rules + RESIZE_RULE_COUNT - 1; rule >= resize_rules; rule--) {
    const Attributes *other = &rule->attributes;
    if (other->sampling != attributes->sampling || !resize_is_same_with(node, other) ||
        !runtime_picks_alike(node, rule))
      continue;
    if (resize_scale(node, 0) == 0 && other->coordinates == attributes->coordinates &&
        other->rounding == attributes->rounding)
      return ACCEPT;
    usable = rule;
  }
  return usable ? OBJECT(RESIZE_TO_SIZES, reason, .attributes = &usable->attributes) : OBJECT(DECOMPOSE, reason);
}

// NULL if nothing is known of it.
static const Dim *padding_amount(const Value *amounts, int index, Dim *storage) {
  if (!amounts->is_constant) return amounts->contents ? &amounts->contents[index] : NULL;
  Tensor tensor = tensor_view(&amounts->type, amounts->data);
  *storage = dim_of(tensor_integer(&tensor, index));
  return storage;
}

Verdict judge_mirror_or_constant_pad(const Node *node) {
  Fill fill = node->attributes.fill;
  if (fill == FILL_EDGE || fill == FILL_WRAP) return OBJECT(DECOMPOSE, "there is no such padding");
  for (int i = 0; i < 2 * input_type(node, 0)->rank; i++) {
    const Dim *amount = padding_amount(node->inputs.at[1], i, &(Dim){0});
    if (pad_may_cut(node, amount)) return OBJECT(DECOMPOSE, "its padding may be negative");
    Dim size = input_type(node, 0)->dims[i / 2];
    bool is_measured = fill != FILL_CONSTANT && amount && dim_is_known(*amount) && dim_is_known(size);
    if (is_measured && amount->constant > 0 && amount->constant > size.constant - (fill == FILL_REFLECT))
      return OBJECT(DECOMPOSE, "it mirrors more than once");
  }
  return ACCEPT;
}
