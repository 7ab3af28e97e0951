// What each dialect has, or lacks, beyond the builtins that both share.
#include "formats/tflite/writer.h"
#include "ops/windows.h"
#include "recipes/detours.h"

// A dialect's judge asks the shared one last.
static Verdict judge_shared(const Target *target, const Node *node) {
  const Target *shared = target->context;
  for (int i = 0; node->op == OP_COMPOSITE && i < node->inputs.count; i++) {
    if (producer_of(node->inputs.at[i], OP_DEQUANTIZE_BLOCKS))
      return OBJECT(DECOMPOSE, "only a dense layer or a gather is written with blocks");
  }
  return shared->judge(shared, node);
}

static Verdict judge_blocks(const Node *node, Dialect dialect) {
  return may_stay_in_blocks(node, dialect) ? ACCEPT : OBJECT(DECOMPOSE, "the format has no such blocks");
}

// Codes of fewer than 8 bits can only be dequantised.
static bool dequantizes_narrow_codes(const Node *node, unsigned types) {
  return node->op == OP_DEQUANTIZE && dtype_in(input_type(node, 0)->dtype, types) && node_is_ranked(node) &&
         output_type(node)->dtype == DTYPE_FLOAT32;
}

enum { NIBBLES = DTYPE_BIT(DTYPE_INT4) | DTYPE_BIT(DTYPE_UINT4) };

// ---- TFLite

// Samsung's quantiser makes forms that LiteRT has no kernels for. Those with signed weights are TFLite's own.
static bool is_circle_only(const Node *composite) {
  const SourceOperator *source = source_operator(composite);
  if (!source || source->builtin < 0) return source;
  bool has_codes = false;
  for (int i = 0; i < composite->inputs.count; i++) {
    const Value *input = composite->inputs.at[i];
    bool is_signed_weight =
        input->is_constant && dtype_in(input->type.dtype, DTYPE_BIT(DTYPE_INT8) | DTYPE_BIT(DTYPE_INT4));
    if (is_signed_weight) return false;
    has_codes |= input->type.quantization != NULL;
  }
  return source->is_circle && has_codes;
}

static Verdict judge_tflite(const Target *target, const Node *node) {
  if (node->op == OP_DEQUANTIZE_BLOCKS) return judge_blocks(node, DIALECT_TFLITE);
  if (dequantizes_narrow_codes(node, NIBBLES | DTYPE_BIT(DTYPE_INT2))) return ACCEPT;
  return is_circle_only(node) ? OBJECT(DECOMPOSE, "TFLite has no such operator") : judge_shared(target, node);
}

Target tflite_dialect_target(Arena *arena, const Entry *entry, const WriteOptions *options) {
  Target target = tflite_target(arena, entry, options);
  target.context = arena_copy(arena, &target, sizeof target);
  target.judge = judge_tflite;
  return target;
}

// ---- Circle

// Whether the operand is absent, or has one number for all positions of the axis or for each of them.
static bool is_per_channel(const Value *operand, const Type *x, int axis) {
  if (!operand) return true;
  const Type *type = &operand->type;
  if (!operand->is_constant) return type->rank == 1 && axis == x->rank - 1 && dim_equal(type->dims[0], x->dims[axis]);
  for (int i = 0; i < type->rank; i++) {
    if (i + x->rank - type->rank != axis && !dim_is(type->dims[i], 1)) return false;
  }
  return true;
}

static Verdict judge_normalize(const Node *node) {
  const Type *x = input_type(node, 0);
  Axes axes = node->attributes.axes;
  bool is_rms = node->attributes.uncentered && (x->rank == 3 || x->rank == 4) && !node_input(node, 2) &&
                axes_equal(axes, axes_range(x->rank - 1, x->rank));
  bool is_instance =
      !node->attributes.uncentered && x->rank == 4 && (axes_equal(axes, AXES(1, 2)) || axes_equal(axes, AXES(2, 3)));
  int channels = is_instance && axes.at[0] == 2 ? 1 : x->rank - 1;
  bool fits = (is_rms || is_instance) && x->dtype == DTYPE_FLOAT32 && dim_is_known(x->dims[channels]) &&
              is_per_channel(node_input(node, 1), x, channels) && is_per_channel(node_input(node, 2), x, channels);
  if (!fits) return OBJECT(DECOMPOSE, "it is neither RMS nor instance normalisation");
  return channels == x->rank - 1 ? ACCEPT : OBJECT(SWITCH_LAYOUT, "its channels are not last");
}

// Forms that onert computes wrongly, or has no kernel for on a processor. What replaces them is exact.
static Verdict judge_for_onert(const Node *node) {
  const Attributes *attributes = &node->attributes;
  const Verdict decompose = OBJECT(DECOMPOSE, "onert does not have this form of the operator");
  if (node->op == OP_CONV && attributes->groups > 1 && !conv_is_depthwise(node))
    return OBJECT(SPLIT_GROUPS, "it has groups");
  if (node->op == OP_GATHER && attributes->batch_dims) return decompose;
  if (node->op == OP_GATHER && producer_of(node->inputs.at[0], OP_DEQUANTIZE_BLOCKS))
    return judge_parameter_types(node, OPERAND(1), DTYPE_INT32);
  if (output_type(node)->dtype != DTYPE_FLOAT32) return ACCEPT;
  switch (node->op) {
  case OP_HARD_SWISH:
  case OP_PRELU:
  case OP_LRN: return decompose;
  case OP_SIGN: return OBJECT(REWRITE, decompose.reason, .rewrite = sign_by_comparing);
  case OP_CLIP: return attributes->low == 0 && attributes->high >= 6 ? ACCEPT : decompose;
  case OP_PAD: return attributes->fill == FILL_CONSTANT ? ACCEPT : decompose;
  default: return ACCEPT;
  }
}

static Verdict judge_circle(const Target *target, const Node *node) {
  if (node->op == OP_DEQUANTIZE_BLOCKS) return judge_blocks(node, DIALECT_CIRCLE);
  if (dequantizes_narrow_codes(node, NIBBLES)) return ACCEPT;
  if (node->op == OP_NORMALIZE) return judge_normalize(node);
  bool has_missing_type = !node_has_only(node, ALL_TYPES & ~(SMALL_FLOATS | DTYPE_BIT(DTYPE_INT2)));
  if (has_missing_type) return OBJECT(DECOMPOSE, "Circle does not have its element type");
  Verdict verdict = judge_shared(target, node);
  return verdict.remedy == ACCEPTED ? judge_for_onert(node) : verdict;
}

Target circle_target(Arena *arena, const Entry *entry, const WriteOptions *options) {
  Target target = tflite_dialect_target(arena, entry, options);
  target.name = "Circle";
  target.judge = judge_circle;
  return target;
}
