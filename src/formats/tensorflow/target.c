// What can be written for TensorFlow.
#include <math.h>

#include "formats/tensorflow/writer.h"
#include "ops/verdicts.h"
#include "ops/windows.h"

enum { MAX_BROADCAST_RANK = 5 };

static const Verdict decompose = {DECOMPOSE, "TensorFlow does not have this form of the operator"};

static Verdict judge_window(const Node *node) {
  const Attributes *attributes = &node->attributes;
  int rank = spatial_rank(node);
  bool is_plain_conv = node->op == OP_CONV && rank == 2;
  bool lacks_kernel = rank == 3 && !node_input(node, 1) && output_type(node)->dtype != DTYPE_FLOAT32;
  if (rank == 1) return OBJECT(ADD_SPATIAL_AXIS, "it has one spatial axis");
  if ((window_is_dilated(node) && !is_plain_conv) || lacks_kernel) return OBJECT(UNDILATE, "it is dilated");
  if (attributes->groups > 1 && !is_plain_conv) return OBJECT(SPLIT_GROUPS, "it has groups");
  // The node does not state the groups: they follow from the number of channels.
  if (attributes->groups > 1 && !dim_is_known(input_type(node, 0)->dims[rank + 1]) && !is_native_depthwise(node))
    return OBJECT(SPLIT_GROUPS, "it has groups of a free number of channels");
  Verdict verdict = judge_same_or_valid(node);
  if (verdict.remedy == ACCEPTED && node->op == OP_CONV_TRANSPOSE && !node_input(node, 3))
    return OBJECT(ADD_RESULT_SHAPE, "it lacks its result's shape");
  return verdict;
}

// The depthwise kernel has one stride for both axes, and ignores dilations.
bool is_native_depthwise(const Node *node) {
  const int32_t *strides = node->attributes.strides;
  return conv_is_depthwise(node) && spatial_rank(node) == 2 && strides[0] == strides[1] && !window_is_dilated(node);
}

// The kernels merge neighbouring axes along which the same operands are repeated, and take only so many others.
static bool broadcasts_too_much(const Node *node) {
  const Type *result = output_type(node);
  int runs = 0;
  unsigned previous = ~0U;
  for (int axis = 0; axis < result->rank; axis++) {
    unsigned repeated = 0;
    for (int i = 0; i < (node->op == OP_EXPAND ? 1 : node->inputs.count); i++) {
      int own = axis - (result->rank - input_type(node, i)->rank);
      if (own < 0 || dim_is(input_type(node, i)->dims[own], 1)) repeated |= OPERAND(i);
    }
    if (dim_is(result->dims[axis], 1)) continue;
    runs += repeated != previous;
    previous = repeated;
  }
  return runs > MAX_BROADCAST_RANK;
}

// Tiles have no such limit.
static Value *expand_by_tiles(Builder *builder, const Node *node) {
  Value *x = raise_rank(builder, node->inputs.at[0], output_type(node)->rank);
  Value *sizes = shape_of(builder, x);
  Value *wanted = cast(builder, node->inputs.at[1], DTYPE_INT64);
  return binary(builder, OP_TILE, x,
                where(builder, with_number(builder, OP_EQUAL, sizes, 1), wanted, INTEGERS_OF(builder, 1)));
}

static Verdict judge_cast(const Node *node) {
  DType from = input_type(node, 0)->dtype;
  DType to = output_type(node)->dtype;
  bool is_spelled = to == DTYPE_STRING && dtype_in(from, INDEX_TYPES);
  if (is_spelled || (from == DTYPE_STRING && dtype_in(to, INDEX_TYPES | (FLOATS & ~HALF_FLOATS)))) return ACCEPT;
  bool has_source =
      dtype_in(from, PLAIN_TYPES | SMALL_INTEGERS) || (from != DTYPE_STRING && node->inputs.at[0]->is_constant);
  bool has_result = dtype_in(to, PLAIN_TYPES | SMALL_INTEGERS);
  return has_source && has_result ? ACCEPT : OBJECT(NO_REMEDY, "TensorFlow has no such cast");
}

// Where takes no scalar, whose coordinates are those of a vector of one, without their column.
static Value *non_zero_of_scalar(Builder *builder, const Node *node) {
  return slice(builder, build_with_input(builder, node, 0, unsqueeze(builder, node->inputs.at[0], AXES(0))), 1, 0, 0);
}

static Verdict judge_details(const Node *node) {
  const Attributes *attributes = &node->attributes;
  int rank = input_type(node, 0)->rank;
  switch (node->op) {
  case OP_CONV:
  case OP_CONV_TRANSPOSE:
  case OP_MAX_POOL:
  case OP_AVERAGE_POOL: return judge_window(node);
  case OP_RESIZE: return judge_image_resize(node);
  case OP_CAST: return judge_cast(node);
  case OP_PAD:
    return attributes->fill != FILL_CONSTANT && rank > MAX_BROADCAST_RANK ? decompose
                                                                          : judge_mirror_or_constant_pad(node);
  case OP_CLIP:
    return attributes->low == 0 && (attributes->high == 6 || attributes->high == INFINITY) ? ACCEPT : decompose;
  case OP_LEAKY_RELU: return attributes->alpha <= 1 ? ACCEPT : decompose; // oneDNN's kernel takes no more
  case OP_ELU: return attributes->alpha == 1 ? ACCEPT : decompose;
  case OP_LRN: return attributes->size % 2 && rank == 4 ? ACCEPT : decompose;
  case OP_ARG_MIN:
  case OP_ARG_MAX: return attributes->keep_dims || attributes->reverse ? decompose : ACCEPT;
  case OP_TOP_K: return attributes->reverse ? decompose : ACCEPT;
  case OP_GATHER_ND: return attributes->batch_dims ? decompose : ACCEPT;
  case OP_SUPPRESS: return rank == 2 ? ACCEPT : decompose;
  case OP_SCATTER_REDUCE: return attributes->combiner == COMBINE_MUL && !node_input(node, 3) ? decompose : ACCEPT;
  case OP_NON_ZERO: return rank ? ACCEPT : OBJECT(REWRITE, "its input is a scalar", .rewrite = non_zero_of_scalar);
  case OP_RESHAPE: return attributes->copies_zeros ? OBJECT(LITERAL_SHAPE, "its shape copies sizes") : ACCEPT;
  case OP_EXPAND: return attributes->is_literal ? ACCEPT : OBJECT(LITERAL_SHAPE, "its shape is not its result's");
  case OP_SLICE:
    return axes_equal(attributes->axes, axes_range(0, rank)) ? ACCEPT : OBJECT(ALL_AXES, "it must list all axes");
  default: return ACCEPT;
  }
}

// What has to be settled while the operator is still as the source had it.
static Verdict judge_form(const Node *node) {
  const Attributes *attributes = &node->attributes;
  int rank = input_type(node, 0)->rank;
  bool needs_last_axis = node->op == OP_SOFTMAX || node->op == OP_LOG_SOFTMAX || node->op == OP_TOP_K;
  if (attributes->channel_major) return OBJECT(PIXEL_MAJOR, "its channels are in another order");
  if (op_has(node->op, HAS_LAYOUT) && !attributes->channels_last)
    return OBJECT(SWITCH_LAYOUT, "its channels are not last");
  if (needs_last_axis && attributes->axis != (rank == UNRANKED ? -1 : rank - 1))
    return OBJECT(AXIS_LAST, "its axis is not the last");
  if (attributes->wraps) return OBJECT(WRAP_INDICES, "its indices may be negative");
  if (node->op == OP_EXPAND && attributes->is_literal && broadcasts_too_much(node))
    return OBJECT(REWRITE, "it broadcasts along too many axes", .rewrite = expand_by_tiles);
  if (op_has(node->op, POINTWISE) && broadcasts_too_much(node))
    return OBJECT(LOWER_RANK, "it broadcasts along too many axes");
  return ACCEPT;
}

// Those that TensorFlow can take as they are.
static bool suits_any_rank(const Node *node) {
  const Attributes *attributes = &node->attributes;
  switch (node->op) {
  case OP_RESHAPE: return !attributes->copies_zeros;
  case OP_UNSQUEEZE: return attributes->axes.count == 1;
  case OP_EXPAND: return attributes->is_literal;
  case OP_SOFTMAX:
  case OP_LOG_SOFTMAX:
  case OP_TOP_K: return attributes->axis == -1;
  case OP_SLICE:
  case OP_PAD:
  case OP_RESIZE:
  case OP_SUPPRESS:
  case OP_NON_ZERO:
  case OP_SCATTER_ND:
  case OP_SCATTER_REDUCE: return false;
  default: return !op_has(node->op, HAS_LAYOUT) && !attributes->wraps;
  }
}

static bool has_unranked_stack(const Node *node) {
  for (int i = node->inputs.count; node->op == OP_WHILE && i < node->outputs.count; i++) {
    if (node->outputs.at[i]->type.rank == UNRANKED) return true;
  }
  return false;
}

static Verdict judge(const Target *target, const Node *node) {
  const TfCounterpart *counterpart = &tf_counterparts[node->op];
  if (layer_sums_codes(node)) return OBJECT(SUM_CODES, "it is quantised");
  if (node_computes_on_codes(node)) return OBJECT(DEQUANTIZE, "it is quantised");
  if (!counterpart->name || has_unranked_stack(node)) return OBJECT(DECOMPOSE, "TensorFlow has no such operator");
  if (node->op != OP_CAST && !node_has_only(node, tf_counterparts[OP_RESHAPE].types))
    return OBJECT(NO_REMEDY, "TensorFlow has no kernel for its element type");
  if (node->graphs[0] || node->op == OP_SHAPE) return ACCEPT;
  if (!node_is_ranked(node) && !suits_any_rank(node))
    return OBJECT(NO_REMEDY, "a rank depends on the input; fix the model's input shapes with --shape");
  Verdict verdict = judge_form(node);
  if (verdict.remedy == ACCEPTED) verdict = judge_data_type(node, counterpart->types);
  if (verdict.remedy == NO_REMEDY) verdict.remedy = DECOMPOSE;
  if (verdict.remedy == ACCEPTED) verdict = judge_details(node);
  if (verdict.remedy != ACCEPTED) return verdict;
  bool takes_either = (node->op == OP_GATHER || node->op == OP_GATHER_ND || node->op == OP_SCATTER_ND) &&
                      dtype_in(input_type(node, 1)->dtype, INDEX_TYPES);
  return takes_either ? ACCEPT : judge_parameter_types(node, operators[node->op]->parameters, DTYPE_INT32);
}

Target tf_target(Arena *arena, const Entry *entry, const WriteOptions *options) {
  if (options->version) fail_as(FAILURE_USAGE, "an opset can be chosen only for ONNX");
  return (Target){"TensorFlow", judge, .channels_last = true};
}
