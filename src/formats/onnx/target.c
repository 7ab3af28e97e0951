// What can be written as ONNX, such that onnxruntime runs it.
#include "base/numbers.h"
#include "formats/onnx/onnx.h"
#include "formats/onnx/suppression.h"
#include "ops/blocks.h"
#include "ops/recurrent.h"
#include "ops/windows.h"

// Before opset 22, ONNX's shape inference counts a window that starts beyond the input, though runtimes leave it out.
static bool drops_last_window(const Node *pool) {
  const Attributes *attributes = &pool->attributes;
  if (!attributes->ceil_mode || attributes->padding != PADDING_EXPLICIT) return false;
  for (int i = 0; i < spatial_rank(pool); i++) {
    int axis = spatial_axis(attributes, i);
    Dim size = input_type(pool, 0)->dims[axis];
    int64_t slack = size.constant + attributes->pad_begin[i] + attributes->pad_end[i] - window_extent(attributes, i);
    if (dim_is_known(size) &&
        dim_conflict(output_type(pool)->dims[axis], dim_of(ceil_divide(slack, attributes->strides[i]) + 1)))
      return true;
  }
  return false;
}

static bool is_per_channel(const Value *operand, int rank) {
  if (!operand) return true;
  const Type *type = &operand->type;
  bool fits = operand->is_constant && type->rank == rank - 1;
  for (int axis = 1; fits && axis < type->rank; axis++) fits = dim_is(type->dims[axis], 1);
  return fits;
}

bool is_instance_normalization(const Node *node) {
  const Type *x = input_type(node, 0);
  if (x->rank < 3 || !axes_equal(node->attributes.axes, axes_range(2, x->rank)) || !node_input(node, 1) ||
      !node_input(node, 2))
    return false;
  return is_per_channel(node->inputs.at[1], x->rank) && is_per_channel(node->inputs.at[2], x->rank) &&
         dim_equal(input_type(node, 1)->dims[0], x->dims[1]) && dim_equal(input_type(node, 2)->dims[0], x->dims[1]);
}

static int opset_for_codes(const Type *codes, DType real) {
  if (dtype_size(codes->dtype) == 2) return 21;
  if (real != DTYPE_FLOAT32) return 19;
  return is_per_axis(codes->quantization) ? 13 : 10;
}

// Before opset 14, a size of 0 always stood for the input's own.
static bool reshapes_to_zero(const Node *node) {
  const Type *input = input_type(node, 0);
  for (int axis = 0; !node->attributes.copies_zeros && axis < output_type(node)->rank; axis++) {
    if (dim_is(output_type(node)->dims[axis], 0) && (axis >= input->rank || !dim_is(input->dims[axis], 0))) return true;
  }
  return false;
}

static int opset_for_pool(const Node *pool) {
  if (drops_last_window(pool)) return 22;
  if (pool->op == OP_AVERAGE_POOL) return window_is_dilated(pool) ? 19 : 0;
  return dtype_in(output_type(pool)->dtype, FLOATS) ? 0 : 12;
}

static int opset_for_results(const Node *control) {
  int64_t opset = 0;
  for (int i = 0; i < control->outputs.count; i++) {
    const Container *container = control->outputs.at[i]->type.container;
    if (container) opset = max64(opset, container->kind == OPTIONAL ? 16 : 13);
  }
  return (int)opset;
}

static int opset_for_details(const Node *node) {
  const Attributes *attributes = &node->attributes;
  bool is_integer = !dtype_in(output_type(node)->dtype, FLOATS);
  switch (node->op) {
  case OP_QUANTIZE: return opset_for_codes(output_type(node), DTYPE_FLOAT32);
  case OP_DEQUANTIZE: return opset_for_codes(input_type(node, 0), output_type(node)->dtype);
  case OP_PAD: return attributes->fill == FILL_WRAP ? 19 : 0;
  case OP_MAX_POOL:
  case OP_AVERAGE_POOL: return opset_for_pool(node);
  case OP_NORMALIZE:
    if (attributes->uncentered) return 23;
    return is_instance_normalization(node) ? 0 : 17;
  case OP_SOFTMAX:
  case OP_LOG_SOFTMAX: return attributes->axis == -1 || attributes->axis == input_type(node, 0)->rank - 1 ? 0 : 13;
  case OP_RESHAPE: return reshapes_to_zero(node) ? 14 : 0;
  case OP_CLIP: return output_type(node)->dtype == DTYPE_FLOAT64 ? 12 : 0;
  case OP_IF:
  case OP_WHILE: return opset_for_results(node);
  case OP_SPLIT: return node->inputs.at[1]->is_constant ? 0 : 13;
  case OP_SCATTER_REDUCE: return attributes->combiner >= COMBINE_MIN ? 18 : 0;
  case OP_GATHER_ND: return attributes->batch_dims ? 12 : 0;
  case OP_ARG_MIN:
  case OP_ARG_MAX: return attributes->reverse ? 12 : 0;
  case OP_POW:
  case OP_MIN:
  case OP_MAX: return is_integer ? 12 : 0;
  default: return 0;
  }
}

int onnx_opset_needed(const Node *node) {
  int64_t opset = max64(onnx_counterparts[node->op].since, opset_for_details(node));
  if (node_data(node)) opset = max64(opset, opset_for_type(&node_data(node)->type));
  return (int)max64(opset, opset_for_type(output_type(node)));
}

// Automatic padding is written out where the sizes allow it. onnxruntime has it only for plain windows.
static Verdict judge_window(const Node *node) {
  const Attributes *attributes = &node->attributes;
  bool is_pool = node->op == OP_MAX_POOL || node->op == OP_AVERAGE_POOL;
  if (attributes->filter_swapped) return OBJECT(SWAP_FILTER, "its filter is in another order");
  for (int i = 0; i < spatial_rank(node); i++) {
    Dim size = input_type(node, 0)->dims[spatial_axis(attributes, i)];
    bool stays_automatic = attributes->padding != PADDING_EXPLICIT && !dim_is_known(size) && attributes->strides[i] > 1;
    Margins margins = window_margins(attributes, attributes->padding, i, dim_is_known(size) ? size.constant : 1);
    bool is_plain = !window_is_dilated(node) && attributes->kernel[i] >= attributes->strides[i];
    bool pads_too_far = is_pool && (margins.before >= attributes->kernel[i] || margins.after >= attributes->kernel[i]);
    bool grows_too_far = margins.before < 0 || margins.after <= -attributes->strides[i];
    if ((stays_automatic && !is_plain) || pads_too_far || grows_too_far)
      return OBJECT(EXPLICIT_PADDING, "the padding cannot be expressed");
  }
  return ACCEPT;
}

static bool is_plain_matmul(const Node *node) {
  return !node->attributes.transpose_a && !node->attributes.transpose_b && !node_input(node, 2);
}

// QLinearConv and QLinearMatMul sum exactly, as the source did. A layer on dequantised floats rounds a few results the
// other way, and a quantised network turns each into a difference of many steps.
static bool is_integer_layer(const Node *node) {
  bool is_plain_product = node->op == OP_MATMUL && is_plain_matmul(node) && input_type(node, 1)->rank == 2;
  if ((node->op != OP_CONV && !is_plain_product) || !layer_sums_codes(node)) return false;
  const Type *weight = input_type(node, 1);
  DType codes = input_type(node, 0)->dtype;
  return codes == output_type(node)->dtype && (codes == DTYPE_UINT8 || weight->dtype == DTYPE_INT8) &&
         (!is_per_axis(weight->quantization) || quantization_is_centered(weight->quantization));
}

static Verdict judge_resize(const Node *node) {
  const Attributes *attributes = &node->attributes;
  int rank = input_type(node, 0)->rank;
  bool is_nearest_down = attributes->sampling == SAMPLE_NEAREST && attributes->rounding == ROUND_DOWN;
  if (attributes->coordinates == TF_HALF_PIXEL && !is_nearest_down)
    return OBJECT(DECOMPOSE, "its coordinate rule has left ONNX");
  if (attributes->axes.count == rank - 2 && !axes_equal(attributes->axes, axes_range(2, rank)))
    return OBJECT(SWITCH_LAYOUT, "its channels are last");
  return rank == UNRANKED || axes_equal(attributes->axes, axes_range(0, rank))
             ? ACCEPT
             : OBJECT(ALL_AXES, "it must list all axes");
}

static Verdict judge_normalize(const Node *node) {
  const Type *x = input_type(node, 0);
  if (x->rank == UNRANKED) return OBJECT(DECOMPOSE, "the rank of its input is not known");
  if (is_instance_normalization(node) && !node->attributes.uncentered) return ACCEPT;
  int first = x->rank - node->attributes.axes.count;
  Type normalized = {0};
  for (int axis = first; axis < x->rank; axis++) type_append(&normalized, x->dims[axis]);
  bool fits = axes_equal(node->attributes.axes, axes_range(first, x->rank)) && node_input(node, 1) &&
              same_shape(input_type(node, 1), &normalized);
  if (node_input(node, 2)) fits &= same_shape(input_type(node, 2), &normalized) && !node->attributes.uncentered;
  return fits ? ACCEPT : OBJECT(DECOMPOSE, "it is neither layer nor instance normalisation");
}

static Verdict judge_matmul(const Node *node) {

  bool is_gemm =
      input_type(node, 0)->rank == 2 && input_type(node, 1)->rank == 2 && dtype_in(output_type(node)->dtype, FLOATS);
  return is_plain_matmul(node) || is_gemm
             ? ACCEPT
             : OBJECT(DECOMPOSE, "only a product of two matrices can transpose or add a bias");
}

static Verdict judge_blocks(const Target *target, const Node *node) {
  DType codes = input_type(node, BLOCK_CODES)->dtype;
  const Value *zero_points = node_input(node, BLOCK_ZERO_POINTS);
  bool fits = dtype_in(codes, onnx_counterparts[node->op].types) && codes != DTYPE_FLOAT8_E8M0 &&
              (!zero_points || (zero_points->type.dtype == codes && !dtype_in(codes, SMALL_FLOATS))) &&
              !node_input(node, BLOCK_OFFSETS) && block_axis(node) >= 0;
  DType result = output_type(node)->dtype;
  fits &= result == DTYPE_FLOAT32 || (dtype_in(result, HALF_FLOATS) && result == input_type(node, BLOCK_SCALES)->dtype);
  fits &= !target->version || onnx_opset_needed(node) <= target->version;
  return fits ? ACCEPT : OBJECT(DECOMPOSE, "ONNX has no such blocks");
}

static Verdict judge_details(const Node *node) {
  const Attributes *attributes = &node->attributes;
  switch (node->op) {
  case OP_CONV:
  case OP_CONV_TRANSPOSE:
  case OP_MAX_POOL:
  case OP_AVERAGE_POOL: return judge_window(node);
  case OP_RESIZE: return judge_resize(node);
  case OP_NORMALIZE: return judge_normalize(node);
  case OP_MATMUL: return judge_matmul(node);
  case OP_FLOOR_MOD: return dtype_in(output_type(node)->dtype, FLOATS) ? OBJECT(DECOMPOSE, "it is on floats") : ACCEPT;
  case OP_PRELU:
    return same_shape(input_type(node, 0), output_type(node)) ? ACCEPT
                                                              : OBJECT(DECOMPOSE, "its slope is larger than its input");
  case OP_SPACE_TO_DEPTH:
    return attributes->channel_major ? OBJECT(PIXEL_MAJOR, "its channels are in another order") : ACCEPT;
  case OP_GATHER: return attributes->batch_dims ? OBJECT(DECOMPOSE, "it has batch axes") : ACCEPT;
  case OP_PAD: return attributes->fill == FILL_SYMMETRIC ? OBJECT(DECOMPOSE, "ONNX has no symmetric padding") : ACCEPT;
  case OP_LRN:
    return attributes->size % 2 && input_type(node, 0)->rank == 4 ? ACCEPT : OBJECT(DECOMPOSE, "its size is even");
  case OP_LSTM:
    return attributes->cell_clip > 0 ? OBJECT(REWRITE, "it clips its cell state", .rewrite = recurrent_as_loop)
                                     : ACCEPT;
  case OP_DEQUANTIZE:
    return dtype_size(input_type(node, 0)->dtype) < 8 ? ACCEPT : OBJECT(DECOMPOSE, "ONNX has no 64-bit codes");
  case OP_QUANTIZE:
    return dtype_size(output_type(node)->dtype) < 4 ? ACCEPT : OBJECT(DECOMPOSE, "its codes are too wide");
  default: return ACCEPT;
  }
}

// Left to choose, the writer goes above its default only for what cannot be spelled out.
static Verdict judge_opset(const Target *target, const Node *node) {
  const char *reason = "it needs a newer opset";
  bool is_formula = node->op == OP_NORMALIZE || (op_has(node->op, POINTWISE) && operators[node->op]->types & FLOATS);
  int newest = is_formula && operators[node->op]->decompose ? DEFAULT_OPSET : NEWEST_OPSET;
  if (onnx_opset_needed(node) <= (target->version ? target->version : newest)) return ACCEPT;
  if (node->op != OP_MAX_POOL && node->op != OP_AVERAGE_POOL) return OBJECT(DECOMPOSE, reason);
  return OBJECT(window_is_dilated(node) ? UNDILATE : EXPLICIT_PADDING, reason);
}

static Verdict judge(const Target *target, const Node *node) {
  const Counterpart *counterpart = &onnx_counterparts[node->op];
  if (op_has(node->op, HAS_LAYOUT) && node->attributes.channels_last)
    return OBJECT(SWITCH_LAYOUT, "its channels are last");
  if (is_integer_layer(node)) return node->op == OP_CONV ? judge_window(node) : ACCEPT;
  if (node_computes_on_codes(node)) return OBJECT(DEQUANTIZE, "it is quantised");
  if (node->op == OP_DEQUANTIZE_BLOCKS) return judge_blocks(target, node);
  if (node->op == OP_SUPPRESS) return OBJECT(REWRITE, "ONNX lists the boxes instead", .rewrite = suppress_by_list);
  if (!counterpart->name) return OBJECT(DECOMPOSE, "ONNX has no such operator");
  if (output_type(node)->container && !node->graphs[0]) return OBJECT(NO_REMEDY, "it is on a sequence");
  Verdict verdict = judge_data_type(node, counterpart->types);
  bool is_recurrent = node->op == OP_LSTM || node->op == OP_GRU || node->op == OP_RNN;
  bool takes_either = node->op == OP_GATHER && dtype_in(input_type(node, 1)->dtype, INDEX_TYPES);
  if (verdict.remedy == ACCEPTED && !node->graphs[0] && node->op != OP_SHAPE && !takes_either) {
    verdict = judge_parameter_types(node, operators[node->op]->parameters, is_recurrent ? DTYPE_INT32 : DTYPE_INT64);
  }
  if (verdict.remedy == ACCEPTED) verdict = judge_details(node);
  return verdict.remedy == ACCEPTED ? judge_opset(target, node) : verdict;
}

Target onnx_target(Arena *arena, const Entry *entry, const WriteOptions *options) {
  if (options->version && (options->version < OLDEST_WRITTEN_OPSET || options->version > NEWEST_OPSET)) {
    fail_as(FAILURE_USAGE, "opset %d cannot be written; choose one from %d to %d", options->version,
            OLDEST_WRITTEN_OPSET, NEWEST_OPSET);
  }

  return (Target){.name = "ONNX", .judge = judge, .version = options->version};
}
