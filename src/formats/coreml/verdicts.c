#include "formats/coreml/verdicts.h"

#include "ops/recurrent.h"
#include "ops/slicing.h"
#include "ops/windows.h"
#include "recipes/detours.h"

const Verdict no_coreml_form = {DECOMPOSE, "Core ML does not have this form of the operator"};
const Verdict no_coreml_resize = {DECOMPOSE,
                                  "Core ML has no such rule for resizing; fix the model's input shapes with --shape"};

Target coreml_target(Arena *arena, const Entry *entry, const WriteOptions *options,
                     Verdict (*judge)(const Target *target, const Node *node)) {
  if (options->version) fail_as(FAILURE_USAGE, "an opset can be chosen only for ONNX");
  TargetContext context = {arena, entry_classification(entry), options->profile};
  return (Target){"Core ML", judge, .context = arena_copy(arena, &context, sizeof context)};
}

// ---- Layers

// Core ML rounds up only with equal margins, in one or two dimensions, and may add a window that misses the input.
static bool rounds_up_alike(const Node *node) {
  const Attributes *attributes = &node->attributes;
  for (int i = 0; i < spatial_rank(node); i++) {
    if (attributes->pad_begin[i] != attributes->pad_end[i] || attributes->kernel[i] < attributes->strides[i] ||
        attributes->pad_begin[i] >= attributes->kernel[i])
      return false;
  }
  return spatial_rank(node) <= 2;
}

Verdict judge_coreml_window(const Node *node) {
  const Attributes *attributes = &node->attributes;
  const Value *filter = node_input(node, 1);
  if (window_is_dilated(node) && !(filter && value_is_weight(filter)))
    return OBJECT(UNDILATE, "only a constant filter can be dilated");
  if (attributes->filter_swapped) return OBJECT(SWAP_FILTER, "its filter is in another order");
  bool is_padded_alike = !attributes->ceil_mode || attributes->padding != PADDING_EXPLICIT || rounds_up_alike(node);
  for (int i = 0; i < spatial_rank(node); i++)
    is_padded_alike &= attributes->pad_begin[i] >= 0 && attributes->pad_end[i] >= 0;
  return is_padded_alike ? ACCEPT : OBJECT(EXPLICIT_PADDING, "Core ML has no such padding");
}

static Value *add_bias_apart(Builder *builder, const Node *node) {
  Value *result = build_like(builder, node, (Values){node->inputs.at, 2});
  return binary(builder, OP_ADD, result,
                along_axis(builder, node->inputs.at[2], result_channel_axis(node), rank_of(result)));
}

Verdict judge_coreml_bias(const Node *node, bool can_hold) {
  bool fits = !node_input(node, 2) || (can_hold && value_is_weight(node->inputs.at[2]));
  return fits ? ACCEPT : OBJECT(REWRITE, "its bias or its weight is computed", .rewrite = add_bias_apart);
}

Verdict judge_resized_axes(const Node *node) {
  Axes axes = node->attributes.axes;
  int rank = input_type(node, 0)->rank;
  bool is_last = axes_equal(axes, axes_range(rank - axes.count, rank));
  if (!is_last && axes.count == rank - 2 && axes.count <= 2) return OBJECT(SWITCH_LAYOUT, "its channels are last");
  if (is_last && axes.count == 1 && rank == 3) return OBJECT(ADD_SPATIAL_AXIS, "it has one spatial axis");
  return is_last && axes.count == 2 && rank >= 3 ? ACCEPT : no_coreml_resize;
}

bool has_whole_scales(Arena *arena, const Node *node, int32_t *factors) {
  enum { MAX_SCALE = 1 << 16 };
  int32_t scales[2];
  for (int i = 0; i < COUNT_OF(scales); i++) {
    Dim input = input_type(node, 0)->dims[node->attributes.axes.at[i]];
    Dim output = output_type(node)->dims[node->attributes.axes.at[i]];
    Dim ratio = dim_divide(arena, output, input);
    if (!dim_is_known(ratio) || ratio.constant > MAX_SCALE || !dim_equal(dim_multiply(arena, input, ratio), output))
      return false;
    scales[i] = (int32_t)ratio.constant;
  }
  memcpy(factors, scales, sizeof scales);
  return true;
}

// Apple's own converter spells out a GRU that resets after the product.
Verdict judge_coreml_cell(const Node *node) {
  static const int weights[] = {RECURRENT_W, RECURRENT_R, RECURRENT_BIAS, RECURRENT_PEEPHOLES};
  bool fits = !node_input(node, RECURRENT_LENGTHS) && !node->attributes.resets_after;
  for (int i = 0; i < COUNT_OF(weights); i++)
    fits &= !node_input(node, weights[i]) || value_is_weight(node->inputs.at[weights[i]]);
  return fits ? ACCEPT : no_coreml_form;
}

// ---- Other operators

// The value goes wherever a padded mask is zero.
static Value *pad_by_mask(Builder *builder, const Node *node) {
  Value *ones = expand(builder, scalar(builder, DTYPE_FLOAT32, 1), shape_of(builder, node->inputs.at[0]));
  Value *is_inside = with_number(builder, OP_GREATER, build_like(builder, node, VALUES(ones, node->inputs.at[1])), 0);
  return where(builder, is_inside, build_like(builder, node, (Values){node->inputs.at, 2}), node->inputs.at[2]);
}

// Only the last two axes can be mirrored or continued, and by no more than they hold.
Verdict judge_coreml_pad(Arena *arena, const Node *node) {
  Fill fill = node->attributes.fill;
  int rank = input_type(node, 0)->rank;
  const Dim *amounts = value_contents(arena, node->inputs.at[1]);
  if (fill == FILL_SYMMETRIC || fill == FILL_WRAP || (fill != FILL_CONSTANT && !node->inputs.at[1]->is_constant))
    return no_coreml_form;
  for (int i = 0; i < 2 * rank; i++) {
    if (pad_may_cut(node, amounts ? &amounts[i] : NULL)) return no_coreml_form;
    if (fill == FILL_CONSTANT || !amounts || dim_is(amounts[i], 0)) continue;
    Dim size = input_type(node, 0)->dims[i / 2];
    if (i / 2 < rank - 2 || (dim_is_known(size) && amounts[i].constant > size.constant - (fill == FILL_REFLECT)))
      return no_coreml_form;
  }
  if (fill != FILL_CONSTANT) return rank >= 2 ? ACCEPT : no_coreml_form;
  bool is_computed = node_input(node, 2) && !value_is_weight(node->inputs.at[2]);
  return is_computed ? OBJECT(REWRITE, "its value is computed", .rewrite = pad_by_mask) : ACCEPT;
}

bool has_constant_where(Arena *arena, const Node *node, unsigned types, bool (*test)(int64_t number)) {
  bool is_found = false;
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *operand = node->inputs.at[i];
    if (!is_data_operand(node, i) || !operand->is_constant || !dtype_in(operand->type.dtype, types)) continue;
    Arena *scratch = arena_new(arena);
    const int64_t *numbers = constant_integers(scratch, operand);
    for (int64_t j = 0, count = type_count(&operand->type); j < count; j++) is_found |= test(numbers[j]);
    arena_free(scratch);
  }
  return is_found;
}

bool divides_sizes(Arena *arena, const Node *node) {
  for (int i = 0; i < node->inputs.count; i++) {
    const Dim *numbers = value_contents(arena, node->inputs.at[i]);
    if (!numbers) return false;
    for (int64_t j = 0; j < type_count(input_type(node, i)); j++) {
      if (!dim_is_never_negative(numbers[j])) return false;
    }
  }
  return true;
}

static Verdict judge_gather_elements(const Node *node) {
  for (int axis = 0; axis < output_type(node)->rank; axis++) {
    if (axis != node->attributes.axis && !dim_equal(input_type(node, 0)->dims[axis], input_type(node, 1)->dims[axis]))
      return no_coreml_form;
  }
  return ACCEPT;
}

Verdict judge_coreml_form(const Node *node) {
  const Attributes *attributes = &node->attributes;
  switch (node->op) {
  case OP_ARG_MIN:
  case OP_ARG_MAX: return attributes->reverse ? no_coreml_form : ACCEPT;
  case OP_GATHER_ELEMENTS: return judge_gather_elements(node);
  case OP_RESHAPE: return attributes->copies_zeros ? OBJECT(LITERAL_SHAPE, "its shape copies sizes") : ACCEPT;
  case OP_SPLIT:
    return node->inputs.at[1]->is_constant ? ACCEPT
                                           : OBJECT(REWRITE, "its sizes are computed", .rewrite = split_by_slices);
  default: return ACCEPT;
  }
}

static bool is_empty(const Type *type) {
  for (int axis = 0; axis < type->rank; axis++) {
    if (dim_is(type->dims[axis], 0)) return true;
  }
  return false;
}

Verdict judge_coreml_tensors(const Node *node) {
  for (int i = 0; i < node->inputs.count + node->outputs.count; i++) {
    const Value *value = i < node->inputs.count ? node->inputs.at[i] : node->outputs.at[i - node->inputs.count];
    if (!value) continue;
    if (value->type.rank == UNRANKED)
      return OBJECT(NO_REMEDY, "a rank depends on the input; fix the model's input shapes with --shape");
    if (value->type.rank > COREML_MAX_RANK) return OBJECT(LOWER_RANK, "it has more than five axes");
    if (i >= node->inputs.count && is_empty(&value->type)) return OBJECT(NO_REMEDY, "Core ML has no empty tensors");
  }
  return ACCEPT;
}
