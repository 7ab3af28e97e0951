// What can be written as a NeuralNetwork.
#include <math.h>

#include "formats/coreml/network/writer.h"
#include "ops/stacks.h"
#include "ops/windows.h"

// ---- Layers

// A SPLIT of a compressed weight stays a node, since folding it would enlarge the file. A TFLite file has those where a
// layer had groups.
static bool is_part_of_weight(const Value *value) {
  const Node *split = producer_of(value, OP_SPLIT);
  return split && value_is_weight(split->inputs.at[0]) && split->inputs.at[1]->is_constant;
}

static Value *decode_filter(Builder *builder, const Node *node) {
  const Node *split = node->inputs.at[1]->producer;
  Value *whole = decoded_weight(builder->arena, split->inputs.at[0]);
  Values parts = tuple_members(builder, build_with_input(builder, split, 0, whole));
  int index = 0;
  while (split->outputs.at[index] != node->inputs.at[1]) index++;
  return build_with_input(builder, node, 1, parts.at[index]);
}

static Verdict judge_window(const Node *node) {
  const Attributes *attributes = &node->attributes;
  const Value *filter = node_input(node, 1);
  bool is_computed = filter && !value_is_weight(filter);
  bool is_transposed = node->op == OP_CONV_TRANSPOSE;
  bool is_3d = spatial_rank(node) == 3;
  if (spatial_rank(node) == 1) return OBJECT(ADD_SPATIAL_AXIS, "it has one spatial axis");
  if (is_computed && (is_transposed || is_3d)) {
    return OBJECT(is_part_of_weight(filter) ? REWRITE : NO_REMEDY, "Core ML takes its filter only as a constant",
                  .rewrite = decode_filter);
  }
  if (is_computed && attributes->groups > 1) return OBJECT(SPLIT_GROUPS, "it has groups and a computed filter");
  if (is_transposed && window_is_dilated(node)) return OBJECT(UNDILATE, "a deconvolution has no dilation");
  if (is_3d && attributes->padding == PADDING_SAME_LOWER)
    return OBJECT(EXPLICIT_PADDING, "Core ML has no such padding");
  Verdict verdict = judge_coreml_window(node);
  return verdict.remedy == ACCEPTED ? judge_coreml_bias(node, !is_computed) : verdict;
}

static Verdict judge_product(const Node *node) {
  bool is_dense = node->attributes.transpose_b && !node->attributes.transpose_a;
  if (holds_its_weight(node) && !is_dense) return OBJECT(DENSE_FORM, "its weight is in another order");
  return judge_coreml_bias(node, holds_its_weight(node));
}

static Verdict judge_resize(Arena *arena, const Node *node) {
  Verdict verdict = judge_resized_axes(node);
  if (verdict.remedy != ACCEPTED) return verdict;
  return dtype_in(output_type(node)->dtype, FLOATS) && resizing_of(arena, node).kind ? ACCEPT : no_coreml_resize;
}

// One that goes backward is one that goes forward over the reversed sequence.
static Value *run_each_direction_forward(Builder *builder, const Node *node) {
  int count = node->attributes.direction == BIDIRECTIONAL ? 2 : 1;
  Attributes attributes = node->attributes;
  attributes.direction = FORWARD;
  Values directions[2];
  for (int direction = 0; direction < count; direction++) {
    Values inputs = values_copy(builder->arena, node->inputs);
    for (int i = RECURRENT_W; i < inputs.count; i++) {
      if (!inputs.at[i]) continue;
      Value *whole = value_is_weight(inputs.at[i]) ? decoded_weight(builder->arena, inputs.at[i]) : inputs.at[i];
      inputs.at[i] = slice(builder, whole, 0, direction, direction + 1);
    }
    bool is_backward = direction == count - 1;
    if (is_backward) inputs.at[RECURRENT_X] = reversed(builder, inputs.at[RECURRENT_X], AXES(0));
    directions[direction] = values_copy(builder->arena, build_changed(builder, node, &attributes, inputs)->members);
    if (is_backward) directions[direction].at[0] = reversed(builder, directions[direction].at[0], AXES(0));
  }
  for (int i = 0; count == 2 && i < node->outputs.count; i++)
    directions[0].at[i] = concat(builder, VALUES(directions[0].at[i], directions[1].at[i]), i == 0);
  return build_tuple(builder, directions[0]);
}

static Verdict judge_recurrent(const Node *node) {
  Verdict verdict = judge_coreml_cell(node);
  return verdict.remedy != ACCEPTED || node->attributes.direction == FORWARD
             ? verdict
             : OBJECT(REWRITE, "it goes backward", .rewrite = run_each_direction_forward);
}

// ---- Other operators

// One index, or one set of coordinates, becomes a list of one.
static Value *index_by_list(Builder *builder, const Node *node) {
  Values inputs = values_copy(builder->arena, node->inputs);
  for (int i = 1; i < inputs.count && i <= 2; i++) inputs.at[i] = unsqueeze(builder, inputs.at[i], AXES(0));
  Value *result = build_like(builder, node, inputs);
  return inputs.count > 2 ? result : squeeze(builder, result, AXES((int8_t)node->attributes.axis));
}

static Verdict judge_indexing(const Node *node) {
  bool has_coordinates = node->op != OP_GATHER;
  if (node->attributes.batch_dims) return no_coreml_form;
  if (node->attributes.wraps && has_coordinates) return OBJECT(WRAP_INDICES, "its indices may be negative");
  return input_type(node, 1)->rank > has_coordinates ? ACCEPT
                                                     : OBJECT(REWRITE, "it has one index", .rewrite = index_by_list);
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
  case OP_RNN: return judge_recurrent(node);
  case OP_NORMALIZE: return normalized_shape(arena, node).rank ? ACCEPT : no_coreml_form;
  case OP_LRN:
    return attributes->size % 2 && input_type(node, 0)->rank == 4 && attributes->epsilon > 0 ? ACCEPT : no_coreml_form;
  case OP_PRELU: return is_per_channel(node->inputs.at[1], input_type(node, 0)) ? ACCEPT : no_coreml_form;
  case OP_SPACE_TO_DEPTH:
    return attributes->channel_major ? OBJECT(PIXEL_MAJOR, "its channels are in another order") : ACCEPT;
  case OP_PAD: return judge_coreml_pad(arena, node);
  case OP_GATHER:
  case OP_GATHER_ND:
  case OP_SCATTER_ND:
  case OP_SCATTER_REDUCE: return judge_indexing(node);
  case OP_EXPAND:
    return attributes->is_literal || type_is_static(output_type(node))
               ? ACCEPT
               : OBJECT(LITERAL_SHAPE, "its shape may hold ones");
  case OP_SLICE:
    return has_constant_bounds(node) || axes_equal(attributes->axes, axes_range(0, output_type(node)->rank))
               ? ACCEPT
               : OBJECT(ALL_AXES, "it leaves out axes");
  case OP_SUPPRESS: return input_type(node, 0)->rank == 2 ? ACCEPT : no_coreml_form;
  default: return judge_coreml_form(node);
  }
}

// ---- Every operator

enum { WIDE_INTEGERS = INDEX_TYPES | DTYPE_BIT(DTYPE_UINT32) | DTYPE_BIT(DTYPE_UINT64) };

// In floats, arithmetic on narrow integers would not wrap around; the cast back from int32 does.
static Verdict judge_arithmetic(const Node *node) {
  bool keeps_range = op_has(node->op, MOVES_DATA | CONVERTS | GIVES_BOOL) || node->op == OP_MIN || node->op == OP_MAX ||
                     node->op == OP_REDUCE_MIN || node->op == OP_REDUCE_MAX || node->op == OP_MAX_POOL ||
                     node->op == OP_TOP_K;
  return keeps_range ? ACCEPT : judge_data_type(node, FLOATS | WIDE_INTEGERS);
}

// Those at the ends of int32 and int64 mean "no limit".
static bool loses_digits(int64_t number) {
  double size = fabs((double)number);
  bool is_no_limit = size == INT32_MAX || size == 0x1p31 || size >= 0x1p62;
  return !is_no_limit && (size > 0x1p30 || (float)size != size);
}

// What the last version added, and the one before it can spell out.
static Verdict judge_newest_layers(const Node *node) {
  bool is_pooling = node->op == OP_MAX_POOL || node->op == OP_AVERAGE_POOL;
  if (is_pooling && spatial_rank(node) == 3) return (Verdict){UNDILATE, .is_wish = true};
  if (node->op == OP_RESIZE && node->attributes.sampling == SAMPLE_LINEAR && node->attributes.coordinates == HALF_PIXEL)
    return (Verdict){DECOMPOSE, .is_wish = true};
  return node->attributes.channel_major ? (Verdict){PIXEL_MAJOR, .is_wish = true} : ACCEPT;
}

static Verdict judge(const Target *target, const Node *node) {
  const TargetContext *context = target->context;
  if (context->is_classifier && is_classification(node)) return ACCEPT;
  if (value_is_weight(node->outputs.at[0]) && dtype_in(output_type(node)->dtype, FLOATS)) return ACCEPT;
  if (loop_has_stacks(node)) return OBJECT(REWRITE, "it has stacks", .rewrite = decompose_stacks_never_empty);
  if (loop_grows_from_nothing(node))
    return OBJECT(REWRITE, "Core ML has no empty tensors", .rewrite = grow_from_placeholders);
  if (!node_writer(node->op)) return OBJECT(DECOMPOSE, "Core ML has no such operator");
  if (layer_sums_codes(node)) return OBJECT(SUM_CODES, "Core ML computes in floats", .dtype = DTYPE_FLOAT16);
  if (node_computes_on_codes(node)) return OBJECT(DEQUANTIZE, "Core ML computes in floats");
  if (!node_has_only(node, PLAIN_TYPES | SMALL_INTEGERS))
    return OBJECT(NO_REMEDY, "Core ML cannot compute with its element type");
  Verdict verdict = judge_coreml_tensors(node);
  if (verdict.remedy != ACCEPTED) return verdict;
  if (has_constant_where(context->arena, node, WIDE_INTEGERS, loses_digits))
    return OBJECT(NO_REMEDY, "a NeuralNetwork holds integers as float32, in which a constant of it loses digits");
  if (op_has(node->op, HAS_LAYOUT) && node->attributes.channels_last)
    return OBJECT(SWITCH_LAYOUT, "its channels are last");
  verdict = judge_arithmetic(node);
  if (verdict.remedy == ACCEPTED) verdict = judge_details(context->arena, node);
  if (verdict.remedy == ACCEPTED && profile_lacks(context->profile, NEWEST_LAYERS)) verdict = judge_newest_layers(node);
  return verdict;
}

Target network_target(Arena *arena, const Entry *entry, const WriteOptions *options) {
  return coreml_target(arena, entry, options, judge);
}
