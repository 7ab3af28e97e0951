// What can be written as an ML Program.
#include <math.h>

#include "formats/coreml/program/writer.h"
#include "ops/blocks.h"
#include "ops/recurrent.h"
#include "ops/resize.h"
#include "ops/slicing.h"
#include "ops/stacks.h"
#include "ops/windows.h"

typedef struct {
  Arena *arena;
  bool is_classifier;
} Context;

static const Verdict decompose = {DECOMPOSE, "Core ML does not have this form of the operator"};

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

static Verdict judge_window(const Node *node) {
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

static bool has_dense_weight(const Node *node) {
  return input_type(node, 1)->rank == 2 && value_is_weight(node->inputs.at[1]) && input_type(node, 0)->rank <= 3 &&
         dtype_in(output_type(node)->dtype, FLOATS);
}

bool is_linear_layer(const Node *node) {
  return has_dense_weight(node) && node->attributes.transpose_b && !node->attributes.transpose_a;
}

// Fills in the form's scales if the sizes grow by whole factors.
static bool has_whole_scales(Arena *arena, const Node *node, ResizeForm *form) {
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
  memcpy(form->scales, scales, sizeof scales);
  return true;
}

ResizeForm resize_form(Arena *arena, const Node *node) {
  static const struct {
    Attributes attributes;
    const char *by_scales, *to_sizes, *sampling_mode;
  } rules[] = {
      {{.coordinates = ASYMMETRIC, .rounding = ROUND_DOWN}, "upsample_nearest_neighbor"},
      {{.coordinates = TF_HALF_PIXEL, .rounding = ROUND_DOWN}, NULL, "resize_nearest_neighbor", "DEFAULT"},
      {{.sampling = SAMPLE_LINEAR, .coordinates = HALF_PIXEL},
       "upsample_bilinear",
       "resize_bilinear",
       "UNALIGN_CORNERS"},
      {{.sampling = SAMPLE_LINEAR, .coordinates = ALIGN_CORNERS},
       "upsample_bilinear",
       "resize_bilinear",
       "STRICT_ALIGN_CORNERS"},
      {{.sampling = SAMPLE_LINEAR, .coordinates = ASYMMETRIC}, NULL, "resize_bilinear", "DEFAULT"},
  };
  const Dim *sizes = output_type(node)->dims + output_type(node)->rank - 2;
  for (int i = 0; i < COUNT_OF(rules); i++) {
    const Attributes *rule = &rules[i].attributes;
    if (rule->sampling != node->attributes.sampling || !resize_is_same_with(node, rule)) continue;
    ResizeForm form = {rules[i].by_scales, rules[i].sampling_mode, rule->coordinates == ALIGN_CORNERS};
    if (form.name && has_whole_scales(arena, node, &form)) return form;
    form.name = dim_is_known(sizes[0]) && dim_is_known(sizes[1]) ? rules[i].to_sizes : "resize";
    if (rules[i].to_sizes) return form;
  }
  return (ResizeForm){0};
}

static Verdict judge_resize(Arena *arena, const Node *node) {
  const char *reason = "Core ML has no such rule for resizing; fix the model's input shapes with --shape";
  Axes axes = node->attributes.axes;
  int rank = input_type(node, 0)->rank;
  bool is_last = axes_equal(axes, axes_range(rank - axes.count, rank));
  if (!is_last && axes.count == rank - 2 && axes.count <= 2) return OBJECT(SWITCH_LAYOUT, "its channels are last");
  if (is_last && axes.count == 1 && rank == 3) return OBJECT(ADD_SPATIAL_AXIS, "it has one spatial axis");
  const char *name = is_last && axes.count == 2 && rank >= 3 ? resize_form(arena, node).name : NULL;
  if (!name) return OBJECT(DECOMPOSE, reason);
  bool lacks_sizes = text_equals(name, "resize") && resize_scale(node, 0) != 0;
  return lacks_sizes ? OBJECT(RESIZE_TO_SIZES, reason, .attributes = &node->attributes) : ACCEPT;
}

// Apple's own converter spells out a GRU that resets after the product.
static Verdict judge_recurrent(const Node *node) {
  static const int weights[] = {RECURRENT_W, RECURRENT_R, RECURRENT_BIAS, RECURRENT_PEEPHOLES};
  bool fits = !node_input(node, RECURRENT_LENGTHS) && !node->attributes.resets_after;
  for (int i = 0; i < COUNT_OF(weights); i++)
    fits &= !node_input(node, weights[i]) || value_is_weight(node->inputs.at[weights[i]]);
  return fits ? ACCEPT : decompose;
}

// ---- Other operators

// Only the last two axes can be mirrored or continued, and by no more than they hold.
static Verdict judge_pad(Arena *arena, const Node *node) {
  Fill fill = node->attributes.fill;
  int rank = input_type(node, 0)->rank;
  const Dim *amounts = value_contents(arena, node->inputs.at[1]);
  if (fill == FILL_SYMMETRIC || fill == FILL_WRAP || (fill != FILL_CONSTANT && !node->inputs.at[1]->is_constant))
    return decompose;
  for (int i = 0; i < 2 * rank; i++) {
    if (pad_may_cut(node, amounts ? &amounts[i] : NULL)) return decompose;
    if (fill == FILL_CONSTANT || !amounts || dim_is(amounts[i], 0)) continue;
    Dim size = input_type(node, 0)->dims[i / 2];
    if (i / 2 < rank - 2 || (dim_is_known(size) && amounts[i].constant > size.constant - (fill == FILL_REFLECT)))
      return decompose;
  }
  return ACCEPT;
}

// Rounding towards zero is rounding down where nothing is negative, as in shape arithmetic.
static Verdict judge_division(Arena *arena, const Node *node) {
  for (int i = 0; i < node->inputs.count && dtype_in(output_type(node)->dtype, INTEGERS); i++) {
    const Dim *numbers = value_contents(arena, node->inputs.at[i]);
    if (!numbers) return decompose;
    for (int64_t j = 0; j < type_count(input_type(node, i)); j++) {
      if (!dim_is_never_negative(numbers[j])) return decompose;
    }
  }
  return ACCEPT;
}

static Verdict judge_gather_elements(const Node *node) {
  for (int axis = 0; axis < output_type(node)->rank; axis++) {
    if (axis != node->attributes.axis && !dim_equal(input_type(node, 0)->dims[axis], input_type(node, 1)->dims[axis]))
      return decompose;
  }
  return ACCEPT;
}

static Value *split_by_slices(Builder *builder, const Node *node) {
  Values parts = values_new(builder->arena, node->outputs.count);
  Value *sizes = cast(builder, node->inputs.at[1], DTYPE_INT64);
  Value *start = INTEGERS_OF(builder, 0);
  for (int i = 0; i < parts.count; i++) {
    Value *end = binary(builder, OP_ADD, start, slice(builder, sizes, 0, i, i + 1));
    parts.at[i] = build(builder, OP_SLICE, ATTRIBUTES(.axes = AXES((int8_t)node->attributes.axis)),
                        VALUES(node->inputs.at[0], start, end, INTEGERS_OF(builder, 1)));
    start = end;
  }
  return build_tuple(builder, parts);
}

static Verdict judge_suppression(const Node *node) {
  enum { LIMIT = 2, OVERLAP };
  if (!node->inputs.at[LIMIT]->is_constant || !node->inputs.at[OVERLAP]->is_constant)
    return OBJECT(NO_REMEDY, "Core ML takes the number of boxes and their overlap only as constants");
  return input_type(node, 0)->rank == 2 ? ACCEPT : decompose;
}

static Verdict judge_branches(const Node *node) {
  for (int i = 0; i < node->outputs.count; i++) {
    if (!shapes_compatible(&node->graphs[0]->outputs.at[i]->type, &node->graphs[1]->outputs.at[i]->type))
      return OBJECT(NO_REMEDY, "its branches give different shapes");
  }
  return ACCEPT;
}

static Verdict judge_details(Arena *arena, const Node *node) {
  const Attributes *attributes = &node->attributes;
  switch (node->op) {
  case OP_CONV:
  case OP_CONV_TRANSPOSE:
  case OP_MAX_POOL:
  case OP_AVERAGE_POOL: return judge_window(node);
  case OP_MATMUL:
    return has_dense_weight(node) && !is_linear_layer(node) ? OBJECT(DENSE_FORM, "its weight is in another order")
                                                            : ACCEPT;
  case OP_RESIZE: return judge_resize(arena, node);
  case OP_LSTM:
  case OP_GRU:
  case OP_RNN: return judge_recurrent(node);
  case OP_NORMALIZE: return attributes->uncentered ? decompose : ACCEPT;
  case OP_LRN: return attributes->size % 2 && input_type(node, 0)->rank <= 4 ? ACCEPT : decompose;
  case OP_PAD: return judge_pad(arena, node);
  case OP_DIV: return judge_division(arena, node);
  case OP_ARG_MIN:
  case OP_ARG_MAX: return attributes->reverse ? decompose : ACCEPT;
  case OP_GATHER_ELEMENTS: return judge_gather_elements(node);
  case OP_RESHAPE: return attributes->copies_zeros ? OBJECT(LITERAL_SHAPE, "its shape copies sizes") : ACCEPT;
  case OP_SLICE: return node->inputs.at[3]->is_constant ? ACCEPT : OBJECT(NO_REMEDY, "its steps are computed");
  case OP_SPLIT:
    return node->inputs.at[1]->is_constant ? ACCEPT
                                           : OBJECT(REWRITE, "its sizes are computed", .rewrite = split_by_slices);
  case OP_SUPPRESS: return judge_suppression(node);
  case OP_IF: return judge_branches(node);
  default: return ACCEPT;
  }
}

// ---- Every operator

static Verdict judge_weight(const Node *node) {
  if (node->op != OP_DEQUANTIZE_BLOCKS) return ACCEPT;
  DType codes = input_type(node, BLOCK_CODES)->dtype;
  DType result = carried_dtype(output_type(node)->dtype);
  bool keeps_scales = result == DTYPE_FLOAT32 || result == input_type(node, BLOCK_SCALES)->dtype;
  return dtype_in(codes, BYTE_INTEGERS | SMALL_INTEGERS) && keeps_scales && !node_input(node, BLOCK_OFFSETS)
             ? ACCEPT
             : decompose;
}

// Those near the ends of int64 mean "no limit", and saturate.
static bool overflows_int32(Arena *arena, const Value *value) {
  if (!value->is_constant || value->type.dtype != DTYPE_INT64) return false;
  Arena *scratch = arena_new(arena);
  const int64_t *numbers = constant_integers(scratch, value);
  bool overflows = false;
  for (int64_t i = 0, count = type_count(&value->type); i < count; i++)
    overflows |= (numbers[i] < INT32_MIN || numbers[i] > INT32_MAX) && fabs((double)numbers[i]) < 0x1p62;
  arena_free(scratch);
  return overflows;
}

static bool is_empty(const Type *type) {
  for (int axis = 0; axis < type->rank; axis++) {
    if (dim_is(type->dims[axis], 0)) return true;
  }
  return false;
}

static Verdict judge_tensors(Arena *arena, const Node *node) {
  for (int i = 0; i < node->inputs.count + node->outputs.count; i++) {
    const Value *value = i < node->inputs.count ? node->inputs.at[i] : node->outputs.at[i - node->inputs.count];
    if (!value) continue;
    if (value->type.rank == UNRANKED)
      return OBJECT(NO_REMEDY, "a rank depends on the input; fix the model's input shapes with --shape");
    if (value->type.rank > MIL_MAX_RANK) return OBJECT(LOWER_RANK, "it has more than five axes");
    if (i >= node->inputs.count && is_empty(&value->type)) return OBJECT(NO_REMEDY, "Core ML has no empty tensors");
    if (is_data_operand(node, i) && overflows_int32(arena, value))
      return OBJECT(NO_REMEDY, "a constant does not fit in int32");
  }
  return ACCEPT;
}

static Verdict judge(const Target *target, const Node *node) {
  const Context *context = target->context;
  const MilCounterpart *counterpart = &mil_counterparts[node->op];
  if (context->is_classifier && is_classification(node)) return ACCEPT;
  if (value_is_weight(node->outputs.at[0]) && dtype_in(output_type(node)->dtype, FLOATS)) return judge_weight(node);
  if (!counterpart->types || loop_has_stacks(node)) return OBJECT(DECOMPOSE, "Core ML has no such operator");
  if (node_computes_on_codes(node)) return OBJECT(DEQUANTIZE, "Core ML computes in floats");
  if (!node_has_only(node, mil_counterparts[OP_RESHAPE].types))
    return OBJECT(NO_REMEDY, "Core ML cannot compute with its element type");
  Verdict verdict = judge_tensors(context->arena, node);
  if (verdict.remedy != ACCEPTED) return verdict;
  if (op_has(node->op, HAS_LAYOUT) && node->attributes.channels_last)
    return OBJECT(SWITCH_LAYOUT, "its channels are last");
  if (node->attributes.wraps) return OBJECT(WRAP_INDICES, "its indices may be negative");
  if (node_data(node) && !node_data(node)->type.quantization) verdict = judge_data_type(node, counterpart->types);
  return verdict.remedy == ACCEPTED ? judge_details(context->arena, node) : verdict;
}

Target program_target(Arena *arena, const Entry *entry, const WriteOptions *options) {
  if (options->version) fail_as(FAILURE_USAGE, "an opset can be chosen only for ONNX");
  Context context = {arena, entry_classification(entry)};
  return (Target){"Core ML", judge, .context = arena_copy(arena, &context, sizeof context)};
}
