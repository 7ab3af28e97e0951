// What can be written as TFLite, in builtins that LiteRT runs.
#include <math.h>

#include "formats/tflite/profiles/profiles.h"
#include "formats/tflite/tflite.h"
#include "ops/compose.h"
#include "ops/recurrent.h"
#include "ops/resize.h"
#include "ops/slicing.h"
#include "ops/stacks.h"
#include "ops/windows.h"

// ---- Quantised operators

bool has_fixed_scale(const Type *type, float scale, int32_t int8_zero_point) {
  int32_t zero_point = int8_zero_point + (type->dtype == DTYPE_UINT8 ? 128 : 0);
  return type->quantization->scales[0] == scale && type->quantization->zero_points[0] == zero_point;
}

static bool layer_takes_codes(const Node *node) {
  const Type *weight = input_type(node, 1);
  if (node->op == OP_MATMUL && !is_dense_layer(node)) {
    bool fits_type = weight->dtype == input_type(node, 0)->dtype && weight->dtype != DTYPE_UINT8;
    return fits_type && !is_per_axis(weight->quantization) && !node_input(node, 2);
  }
  if (!layer_has_integer_form(node)) return false;
  bool fits_type =
      weight->dtype == DTYPE_INT8 ? quantization_is_centered(weight->quantization) : !is_per_axis(weight->quantization);
  return fits_type && weight->rank < 5;
}

// Kernels for 16 bits are fewer, and have no zero points.
static bool has_wide_kernel(const Node *node) {
  const Type *result = output_type(node);
  const Attributes *attributes = &node->attributes;
  for (int i = 0; i < node->inputs.count; i++) {
    const Quantization *quantization = is_data_operand(node, i) ? input_type(node, i)->quantization : NULL;
    if (quantization && !quantization_is_centered(quantization)) return false;
  }
  if (!result->quantization || !quantization_is_centered(result->quantization)) return false;
  switch (node->op) {
  case OP_SOFTMAX:
  case OP_SIGMOID:
  case OP_TANH: return result->quantization->scales[0] == 1.0F / 32768;
  case OP_CLIP: return attributes->low == 0 && (attributes->high == 6 || attributes->high == INFINITY);
  case OP_HARD_SWISH:
  case OP_PRELU:
  case OP_GELU:
  case OP_GELU_TANH: return false;
  default: return true;
  }
}

bool tflite_takes_codes(const Node *node) {
  const Type *input = input_type(node, 0);
  const Type *result = output_type(node);
  bool is_layer = node->op == OP_CONV || node->op == OP_CONV_TRANSPOSE || node->op == OP_MATMUL;
  bool rescales = node->op == OP_CONCAT && input->dtype == DTYPE_UINT8;
  bool is_wide = input->dtype == DTYPE_INT16;
  if (!(tflite_counterparts[node->op].takes_codes || rescales)) return false;
  if (is_wide ? !has_wide_kernel(node) : dtype_bits(input->dtype) != 8) return false;
  for (int i = 0; i < node->inputs.count; i++) {
    if (!is_data_operand(node, i)) continue;
    const Type *type = input_type(node, i);
    if (!type->quantization || (type->dtype != input->dtype && !(is_layer && (i == 2 || is_wide)))) return false;
    if (is_per_axis(type->quantization) && !(is_layer && i > 0)) return false;
  }
  if (node->op == OP_ARG_MIN || node->op == OP_ARG_MAX) return true;
  if (result->dtype != input->dtype || !result->quantization || is_per_axis(result->quantization)) return false;
  switch (node->op) {
  case OP_SOFTMAX: return result->dtype != DTYPE_UINT8 || has_fixed_scale(result, 1.0F / 256, -128);
  case OP_SIGMOID: return is_wide || has_fixed_scale(result, 1.0F / 256, -128);
  case OP_TANH: return is_wide || has_fixed_scale(result, 1.0F / 128, 0);
  case OP_MIN:
  case OP_MAX:
    return quantization_equal(input->quantization, result->quantization) &&
           quantization_equal(input_type(node, 1)->quantization, result->quantization);
  case OP_MAX_POOL:
  case OP_AVERAGE_POOL:
  case OP_RESIZE:
  case OP_REDUCE_MIN:
  case OP_REDUCE_MAX: return quantization_equal(input->quantization, result->quantization);
  default: return !is_layer || layer_takes_codes(node);
  }
}

// ---- Layers

static Verdict judge_window(const Node *node) {
  const Attributes *attributes = &node->attributes;
  int rank = spatial_rank(node);
  if (rank == 1) return OBJECT(ADD_SPATIAL_AXIS, "it has one spatial axis");
  if (node->op != OP_CONV && (window_is_dilated(node) || (rank == 3 && node->op != OP_CONV_TRANSPOSE)))
    return OBJECT(UNDILATE, "it is dilated, or has three spatial axes");
  if (attributes->groups > 1 && (node->op == OP_CONV_TRANSPOSE || rank == 3))
    return OBJECT(SPLIT_GROUPS, "it has groups");
  // The file does not state the groups: they follow from the number of channels.
  if (attributes->groups > 1 && !dim_is_known(input_type(node, 0)->dims[rank + 1]) && !conv_is_depthwise(node))
    return OBJECT(SPLIT_GROUPS, "it has groups of a free number of channels");
  Verdict verdict = judge_same_or_valid(node);
  if (verdict.remedy != ACCEPTED || !node_input(node, 1)) return verdict;

  bool swaps = node->op == OP_CONV_TRANSPOSE || (rank == 2 && conv_is_depthwise(node));
  if (swaps != attributes->filter_swapped) return OBJECT(SWAP_FILTER, "its filter is in another order");
  if (node->op == OP_CONV && rank == 2 && !node_input(node, 2)) return OBJECT(ADD_BIAS, "it has no bias");
  if (node->op == OP_CONV_TRANSPOSE && !node_input(node, 3))
    return OBJECT(ADD_RESULT_SHAPE, "it lacks its result's shape");
  return ACCEPT;
}

bool is_dense_layer(const Node *node) {
  return input_type(node, 1)->rank == 2 && (value_is_weight(node->inputs.at[1]) || node_input(node, 2));
}

static Verdict judge_matmul(const Node *node) {
  if (!is_dense_layer(node)) return node_input(node, 2) ? OBJECT(DECOMPOSE, "a batched product has a bias") : ACCEPT;
  return node->attributes.transpose_b && !node->attributes.transpose_a
             ? ACCEPT
             : OBJECT(DENSE_FORM, "its weight is in another order");
}

// Whether the node alone takes a state, which starts as zeros, and gives its next value.
static bool keeps_state(const Entry *entry, Arena *arena, const Node *node, int operand, int output) {
  const Value *input = node_input(node, operand);
  if (!input || input->is_constant || input->producer || input->uses != 1 || input->index < entry_input_count(entry))
    return false;
  int state = input->index - entry_input_count(entry);
  const Value *next = node->outputs.at[output];
  return entry->graph->outputs.at[entry_output_count(entry) + state] == next && next->uses == 1 &&
         (source_operator(node) || constant_is_all(arena, entry->states.at[state].initial, 0));
}

static int state_count(const Node *node) {
  if (source_operator(node)) return source_operator(node)->states.count;
  return node->op == OP_LSTM ? 2 : 0;
}

static int state_operand(const Node *node, int state) {
  const SourceOperator *source = source_operator(node);
  return source ? source->places[source->states.at[state].operand] : RECURRENT_HIDDEN + state;
}

// The states that recurrent operators can keep in their own variable tensors, by name.
static const Map *find_kept_states(Arena *arena, const Entry *entry) {
  Map *states = NEW(arena, Map);
  states->arena = arena;
  for (int i = 0; i < entry->graph->nodes.count; i++) {
    const Node *node = entry->graph->nodes.at[i];
    int count = state_count(node);
    for (int state = 0; state < count; state++) {
      if (keeps_state(entry, arena, node, state_operand(node, state), node->outputs.count - count + state))
        map_put(states, slice_of_text(node->inputs.at[state_operand(node, state)]->name), node);
    }
  }
  return states;
}

static bool keeps_all_states(const Map *states, const Node *node) {
  for (int state = 0; state < state_count(node); state++) {
    const Value *input = node_input(node, state_operand(node, state));
    if (!input || input->producer || !input->name || !map_get(states, slice_of_text(input->name))) return false;
  }
  return true;
}

// The fused operator keeps its state between calls, so it serves only where the source does too.
static Verdict judge_lstm(const Map *states, const Node *node) {
  bool fits = keeps_all_states(states, node) && node->attributes.direction == FORWARD &&
              !node_input(node, RECURRENT_LENGTHS) && node_input(node, RECURRENT_BIAS);
  static const int weights[] = {RECURRENT_W, RECURRENT_R, RECURRENT_BIAS, RECURRENT_PEEPHOLES};
  for (int i = 0; i < COUNT_OF(weights); i++)
    fits &= !node_input(node, weights[i]) || node->inputs.at[weights[i]]->is_constant;
  return fits ? ACCEPT : OBJECT(DECOMPOSE, "the fused LSTM would keep its state between calls");
}

// ---- Other operators

static Verdict judge_conversion(const Node *node) {
  const Type *codes = node->op == OP_QUANTIZE ? output_type(node) : input_type(node, 0);
  const Type *reals = node->op == OP_QUANTIZE ? input_type(node, 0) : output_type(node);
  unsigned centered_types = DTYPE_BIT(DTYPE_INT16) | (node->op == OP_DEQUANTIZE ? DTYPE_BIT(DTYPE_INT4) : 0);
  bool fits = reals->dtype == DTYPE_FLOAT32 &&
              (dtype_in(codes->dtype, BYTE_INTEGERS) ||
               (dtype_in(codes->dtype, centered_types) && quantization_is_centered(codes->quantization)));
  return fits ? ACCEPT : OBJECT(DECOMPOSE, "TFLite cannot convert between these types");
}

// Attention windows and pixel shuffles are reshaped to more axes than they need, and the GPU delegate stops at four.
static Verdict judge_transpose(const Node *node) {
  Axes permutation = node->attributes.axes;
  if (permutation.count <= 4 || !producer_of(node->inputs.at[0], OP_RESHAPE) || !type_is_static(input_type(node, 0)))
    return ACCEPT;
  for (int i = 1; i < permutation.count; i++) {
    if (permutation.at[i] == permutation.at[i - 1] + 1) return OBJECT(LOWER_RANK, "some of its axes move together");
  }
  return ACCEPT;
}

static Verdict judge_details(const Target *target, const Node *node) {
  const Attributes *attributes = &node->attributes;
  int rank = input_type(node, 0)->rank;
  const Verdict decompose = OBJECT(DECOMPOSE, "TFLite does not have this form of the operator");
  switch (node->op) {
  case OP_CONV:
  case OP_CONV_TRANSPOSE:
  case OP_MAX_POOL:
  case OP_AVERAGE_POOL: return judge_window(node);
  case OP_MATMUL: return judge_matmul(node);
  case OP_RESIZE: return judge_image_resize(node);
  case OP_LSTM: return judge_lstm(target->context, node);
  case OP_PAD: return judge_mirror_or_constant_pad(node);
  case OP_TRANSPOSE: return judge_transpose(node);
  case OP_QUANTIZE:
  case OP_DEQUANTIZE: return judge_conversion(node);
  case OP_CLIP: return find_named_clip(attributes) ? ACCEPT : decompose;
  case OP_ELU: return attributes->alpha == 1 ? ACCEPT : decompose;
  case OP_LRN: return attributes->size % 2 && rank == 4 ? ACCEPT : decompose;
  case OP_ARG_MIN:
  case OP_ARG_MAX: return attributes->keep_dims || attributes->reverse ? decompose : ACCEPT;
  case OP_GATHER_ND: return attributes->batch_dims ? decompose : ACCEPT;
  case OP_SUPPRESS: return rank == 2 ? ACCEPT : decompose;
  case OP_SCATTER_REDUCE: return node_input(node, 3) ? ACCEPT : decompose;
  case OP_SQUEEZE: return type_free_sizes(output_type(node)) > 1 ? ACCEPT : decompose;
  case OP_UNSQUEEZE: return type_free_sizes(output_type(node)) > 1 && attributes->axes.count == 1 ? ACCEPT : decompose;
  case OP_RESHAPE: return attributes->copies_zeros ? OBJECT(LITERAL_SHAPE, "its shape copies sizes") : ACCEPT;
  case OP_EXPAND: return attributes->is_literal ? ACCEPT : OBJECT(LITERAL_SHAPE, "its shape is not its result's");
  case OP_SLICE:
    return axes_equal(attributes->axes, axes_range(0, rank)) ? ACCEPT : OBJECT(ALL_AXES, "it must list all axes");
  case OP_TOP_K: return attributes->reverse ? decompose : ACCEPT;
  default: return ACCEPT;
  }
}

static bool replaces_one_part(const Node *scatter) {
  const Type *indices = input_type(scatter, 1);
  return indices->rank == 1 || (indices->rank == 2 && dim_is(indices->dims[0], 1) && !dim_is(indices->dims[1], 0));
}

// XNNPACK takes such a constant for a scalar, and then gives a result of the other operand's rank.
static bool gets_rank_from_a_number(const Node *node) {
  for (int i = 0; i < 2 && op_has(node->op, POINTWISE) && node->inputs.count == 2; i++) {
    const Value *operand = node->inputs.at[i];
    if (operand->is_constant && type_count(&operand->type) == 1 && operand->type.rank > input_type(node, !i)->rank)
      return true;
  }
  return false;
}

static Value *with_expanded_operands(Builder *builder, const Node *node) {
  Value *a = expand(builder, node->inputs.at[0], shape_of(builder, node->inputs.at[1]));
  Value *b = expand(builder, node->inputs.at[1], shape_of(builder, node->inputs.at[0]));
  return build_like(builder, node, VALUES(a, reshape(builder, b, shape_of(builder, a))));
}

// What has to be settled while the operator is still as the source had it.
static Verdict judge_form(const Node *node) {
  const Attributes *attributes = &node->attributes;
  bool needs_last_axis = node->op == OP_SOFTMAX || node->op == OP_LOG_SOFTMAX || node->op == OP_TOP_K;
  if (attributes->channel_major) return OBJECT(PIXEL_MAJOR, "its channels are in another order");
  if (op_has(node->op, HAS_LAYOUT) && !attributes->channels_last)
    return OBJECT(SWITCH_LAYOUT, "its channels are not last");
  if (needs_last_axis && attributes->axis != input_type(node, 0)->rank - 1)
    return OBJECT(AXIS_LAST, "its axis is not the last");
  if (gets_rank_from_a_number(node)) return OBJECT(EQUAL_RANKS, "a constant of one element adds axes");
  if (node->op == OP_ATAN2 && !same_shape(input_type(node, 0), input_type(node, 1)))
    return OBJECT(REWRITE, "its operands broadcast", .rewrite = with_expanded_operands);
  if (attributes->wraps) return OBJECT(WRAP_INDICES, "its indices may be negative");
  if (node->op == OP_SCATTER_ND && !replaces_one_part(node)) return OBJECT(DECOMPOSE, "it replaces several parts");
  return ACCEPT;
}

enum { ALL_BUILTINS, COMMON_BUILTINS }; // Target.version

static Verdict judge_raising(const Node *node) {
  const char *reason = "TFLite has a builtin for it";
  if (node->op == OP_WHERE && is_one_hot(node)) return OBJECT(REWRITE, reason, .rewrite = raise_one_hot);
  if (node->op == OP_DFT && is_real_fft(node)) return OBJECT(REWRITE, reason, .rewrite = raise_real_fft);
  if (node->op == OP_REINTERPRET && input_type(node, 0)->dtype == DTYPE_COMPLEX64 &&
      output_type(node)->dtype == DTYPE_FLOAT32)
    return OBJECT(REWRITE, reason, .rewrite = raise_complex_parts);
  return ACCEPT;
}

static Verdict judge(const Target *target, const Node *node) {
  const TfliteCounterpart *counterpart = &tflite_counterparts[node->op];
  if (source_operator(node) && keeps_all_states(target->context, node)) return ACCEPT;
  if (node->op == OP_COMPOSITE || loop_has_stacks(node)) return OBJECT(DECOMPOSE, "TFLite has no such operator");
  if (!node_is_ranked(node))
    return OBJECT(NO_REMEDY, "a rank depends on the input; fix the model's input shapes with --shape");
  Verdict verdict = target->version == COMMON_BUILTINS ? ACCEPT : judge_raising(node);
  if (verdict.remedy != ACCEPTED) return verdict;
  if (!node_has_only(node, PLAIN_TYPES | counterpart->types | (node->op == OP_DEQUANTIZE ? SMALL_INTEGERS : 0)))
    return OBJECT(NO_REMEDY, "TFLite has no kernel for its element type");
  if (!counterpart->types) return OBJECT(DECOMPOSE, "TFLite has no such operator");
  verdict = judge_form(node);
  if (verdict.remedy != ACCEPTED) return verdict;
  if (node_computes_on_codes(node) && !tflite_takes_codes(node))
    return OBJECT(DEQUANTIZE, "TFLite has no kernel for this quantisation");
  bool lacks_wide_kernel = node->op == OP_DEPTH_TO_SPACE || node->op == OP_SPACE_TO_DEPTH || node->op == OP_TILE;
  if (lacks_wide_kernel && output_type(node)->quantization && output_type(node)->dtype == DTYPE_INT16)
    return OBJECT(operators[node->op]->decompose ? DECOMPOSE : DEQUANTIZE, "TFLite has no kernel for 16 bits");
  if (node_data(node) && !node_data(node)->type.quantization) verdict = judge_data_type(node, counterpart->types);
  if (verdict.remedy == ACCEPTED) verdict = judge_details(target, node);
  if (verdict.remedy != ACCEPTED || node->graphs[0] || node->op == OP_SHAPE) return verdict;

  if (may_fail_when_empty(node)) return OBJECT(REWRITE, "an input may be empty", .rewrite = avoid_empty_operands);
  bool is_dense = node->op == OP_MATMUL && is_dense_layer(node);
  if (counterpart->max_rank && output_type(node)->rank > counterpart->max_rank && !is_dense)
    return OBJECT(LOWER_RANK, "its rank is too high for TFLite");
  bool takes_either = (node->op == OP_GATHER || node->op == OP_GATHER_ND) &&
                      dtype_in(input_type(node, 1)->dtype, INDEX_TYPES) && !node->inputs.at[1]->is_constant;
  return takes_either ? ACCEPT : judge_parameter_types(node, operators[node->op]->parameters, DTYPE_INT32);
}

Target tflite_target(Arena *arena, const Entry *entry, const WriteOptions *options) {
  if (options->version) fail_as(FAILURE_USAGE, "an opset can be chosen only for ONNX");
  return (Target){"TFLite",
                  judge,
                  .channels_last = true,
                  .computes_on_codes = true,
                  .version = has_rare_builtins(options->profile) ? ALL_BUILTINS : COMMON_BUILTINS,
                  .context = find_kept_states(arena, entry)};
}
