// What can be written as an ML Program.
#include <math.h>

#include "formats/coreml/program/writer.h"
#include "formats/coreml/verdicts.h"
#include "ops/blocks.h"
#include "ops/resize.h"
#include "ops/stacks.h"

// ---- Layers

static bool has_dense_weight(const Node *node) {
  return input_type(node, 1)->rank == 2 && value_is_weight(node->inputs.at[1]) && input_type(node, 0)->rank <= 3 &&
         dtype_in(output_type(node)->dtype, FLOATS);
}

bool is_linear_layer(const Node *node) {
  return has_dense_weight(node) && node->attributes.transpose_b && !node->attributes.transpose_a;
}

static Verdict judge_product(const Node *node) {
  if (has_dense_weight(node) && !is_linear_layer(node)) return OBJECT(DENSE_FORM, "its weight is in another order");
  return judge_coreml_bias(node, is_linear_layer(node));
}

static Verdict judge_window(const Node *node) {
  Verdict verdict = judge_coreml_window(node);
  return verdict.remedy == ACCEPTED ? judge_coreml_bias(node, true) : verdict;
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
    if (form.name && has_whole_scales(arena, node, form.scales)) return form;
    form.name = dim_is_known(sizes[0]) && dim_is_known(sizes[1]) ? rules[i].to_sizes : "resize";
    if (rules[i].to_sizes) return form;
  }
  return (ResizeForm){0};
}

static Verdict judge_resize(Arena *arena, const Node *node) {
  Verdict verdict = judge_resized_axes(node);
  if (verdict.remedy != ACCEPTED) return verdict;
  const char *name = resize_form(arena, node).name;
  if (!name) return no_coreml_resize;
  bool lacks_sizes = text_equals(name, "resize") && resize_scale(node, 0) != 0;
  return lacks_sizes ? OBJECT(RESIZE_TO_SIZES, no_coreml_resize.reason, .attributes = &node->attributes) : ACCEPT;
}

// ---- Other operators

enum { SUPPRESSION_LIMIT = 2, SUPPRESSION_OVERLAP };

// The constant in a limit such as "100, or as many boxes as there are"; NULL if it has none of a sensible size.
static Value *ceiling_of(const Value *limit) {
  enum { MOST_BOXES = 1 << 16 };
  const Node *conversion = producer_of(limit, OP_CAST);
  const Node *least = producer_of(conversion ? conversion->inputs.at[0] : limit, OP_MIN);
  for (int i = 0; least && i < least->inputs.count; i++) {
    double most = 0;
    if (constant_scalar(least->inputs.at[i], &most) && most >= 1 && most <= MOST_BOXES) return least->inputs.at[i];
  }
  return NULL;
}

// The best boxes come first, so a lower limit only cuts the list short.
static Value *suppress_up_to_ceiling(Builder *builder, const Node *node) {
  Value *limit = node->inputs.at[SUPPRESSION_LIMIT];
  Value *ceiling = cast(builder, ceiling_of(limit), limit->type.dtype);
  Values kept = tuple_members(builder, build_with_input(builder, node, SUPPRESSION_LIMIT, ceiling));
  Value *end = unsqueeze(builder, cast(builder, limit, DTYPE_INT64), AXES(0));
  Value *indices = build(builder, OP_SLICE, ATTRIBUTES(.axes = AXES(-1)),
                         VALUES(kept.at[0], INTEGERS_OF(builder, 0), end, INTEGERS_OF(builder, 1)));
  return build_tuple(builder, VALUES(indices, binary(builder, OP_MIN, kept.at[1], cast(builder, limit, DTYPE_INT32))));
}

static Verdict judge_suppression(const Node *node) {
  const char *reason = "Core ML takes the number of boxes and their overlap only as constants";
  const Value *limit = node->inputs.at[SUPPRESSION_LIMIT];
  if (!node->inputs.at[SUPPRESSION_OVERLAP]->is_constant) return OBJECT(NO_REMEDY, reason);
  if (!limit->is_constant)
    return OBJECT(ceiling_of(limit) ? REWRITE : NO_REMEDY, reason, .rewrite = suppress_up_to_ceiling);
  return input_type(node, 0)->rank == 2 ? ACCEPT : no_coreml_form;
}

static Verdict judge_details(Arena *arena, const Node *node) {
  const Attributes *attributes = &node->attributes;
  switch (node->op) {
  case OP_CONV:
  case OP_CONV_TRANSPOSE:
  case OP_MAX_POOL:
  case OP_AVERAGE_POOL: return judge_window(node);
  case OP_MATMUL: return judge_product(node);
  case OP_RESIZE: return judge_resize(arena, node);
  case OP_LSTM:
  case OP_GRU:
  case OP_RNN: return judge_coreml_cell(node);
  case OP_NORMALIZE: return attributes->uncentered ? no_coreml_form : ACCEPT;
  case OP_LRN: return attributes->size % 2 && input_type(node, 0)->rank <= 4 ? ACCEPT : no_coreml_form;
  case OP_PAD: return judge_coreml_pad(arena, node);
  case OP_DIV:
    return dtype_in(output_type(node)->dtype, INTEGERS) && !divides_sizes(arena, node) ? no_coreml_form : ACCEPT;
  case OP_SLICE: return node->inputs.at[3]->is_constant ? ACCEPT : OBJECT(NO_REMEDY, "its steps are computed");
  case OP_SUPPRESS: return judge_suppression(node);
  default: return judge_coreml_form(node);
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
             : no_coreml_form;
}

// Those near the ends of int64 mean "no limit", and saturate.
static bool overflows_int32(int64_t number) {
  return (number < INT32_MIN || number > INT32_MAX) && fabs((double)number) < 0x1p62;
}

// What later versions added, and earlier ones can spell out.
static Verdict judge_version(const TargetProfile *profile, const Node *node) {
  const Verdict decompose = {DECOMPOSE, .is_wish = true};
  switch (node->op) {
  case OP_GATHER:
  case OP_GATHER_ND: return node->attributes.batch_dims && profile_lacks(profile, IOS16) ? decompose : ACCEPT;
  case OP_SPACE_TO_DEPTH:
    return node->attributes.channel_major && profile_lacks(profile, IOS16) ? (Verdict){PIXEL_MAJOR, .is_wish = true}
                                                                           : ACCEPT;
  case OP_LSTM:
  case OP_GRU:
  case OP_RNN:
    return output_type(node)->dtype == DTYPE_FLOAT16 && profile_lacks(profile, IOS17)
               ? (Verdict){COMPUTE_AS, .dtype = DTYPE_FLOAT32, .is_wish = true}
               : ACCEPT;
  default: return ACCEPT;
  }
}

static Verdict judge(const Target *target, const Node *node) {
  const TargetContext *context = target->context;
  const MilCounterpart *counterpart = &mil_counterparts[node->op];
  if (context->is_classifier && is_classification(node)) return ACCEPT;
  if (value_is_weight(node->outputs.at[0]) && dtype_in(output_type(node)->dtype, FLOATS)) return judge_weight(node);
  if (loop_has_stacks(node)) return OBJECT(REWRITE, "its loop stacks results", .rewrite = decompose_stacks_never_empty);
  if (loop_grows_from_nothing(node))
    return OBJECT(REWRITE, "Core ML has no empty tensors", .rewrite = grow_from_placeholders);
  if (!counterpart->types) return OBJECT(DECOMPOSE, "Core ML has no such operator");
  if (node_computes_on_codes(node)) return OBJECT(DEQUANTIZE, "Core ML computes in floats");
  if (!node_has_only(node, mil_counterparts[OP_RESHAPE].types))
    return OBJECT(NO_REMEDY, "Core ML cannot compute with its element type");
  if (has_constant_where(context->arena, node, DTYPE_BIT(DTYPE_INT64), overflows_int32))
    return OBJECT(NO_REMEDY, "a constant does not fit in int32");
  Verdict verdict = judge_coreml_tensors(node);
  if (verdict.remedy != ACCEPTED) return verdict;
  if (op_has(node->op, HAS_LAYOUT) && node->attributes.channels_last)
    return OBJECT(SWITCH_LAYOUT, "its channels are last");
  if (node->attributes.wraps) return OBJECT(WRAP_INDICES, "its indices may be negative");
  if (node_data(node) && !node_data(node)->type.quantization) verdict = judge_data_type(node, counterpart->types);
  if (verdict.remedy == ACCEPTED) verdict = judge_details(context->arena, node);
  return verdict.remedy == ACCEPTED ? judge_version(context->profile, node) : verdict;
}

Target program_target(Arena *arena, const Entry *entry, const WriteOptions *options) {
  return coreml_target(arena, entry, options, judge);
}
