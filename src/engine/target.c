// The forms in which the engine wants its nodes.
#include "engine/steps.h"
#include "ops/stacks.h"
#include "ops/windows.h"

bool node_is_static(const Node *node) {
  for (int i = 0; i < node->inputs.count; i++) {
    if (node->inputs.at[i] && !type_is_static(input_type(node, i))) return false;
  }
  for (int i = 0; i < node->outputs.count; i++) {
    if (!type_is_static(&node->outputs.at[i]->type)) return false;
  }
  return true;
}

bool node_has_work(const Node *node) {
  return node_data(node) && node_is_static(node) && type_count(&node_data(node)->type) > 0 &&
         type_count(output_type(node)) > 0;
}

static Verdict judge_transposed(const Node *node) {
  if (node->attributes.groups > 1) return OBJECT(SPLIT_GROUPS, "it has groups");
  if (window_is_dilated(node)) return OBJECT(UNDILATE, "it is dilated");
  return OBJECT(REWRITE, "it is transposed", .rewrite = convolve_by_phases);
}

static Verdict judge_window(const Node *node) {
  if (node->attributes.filter_swapped) return OBJECT(SWAP_FILTER, "its filter is in another order");
  if (!node->attributes.channels_last) return OBJECT(SWITCH_LAYOUT, "its channels are not last");
  if (spatial_rank(node) == 1) return OBJECT(ADD_SPATIAL_AXIS, "it has one spatial axis");
  if ((node->op == OP_MAX_POOL || node->op == OP_AVERAGE_POOL) && spatial_rank(node) == 3 && node_has_work(node))
    return OBJECT(REWRITE, "it has three spatial axes", .rewrite = pool_in_two_steps);
  return node->op == OP_CONV_TRANSPOSE && node_has_work(node) ? judge_transposed(node) : ACCEPT;
}

static Verdict judge_resize(const Node *node) {
  int rank = input_type(node, 0)->rank;
  if (rank != 4 || node->attributes.axes.count != 2 || resizes_image(node)) return ACCEPT;
  return axes_equal(node->attributes.axes, AXES(1, 2)) ? ACCEPT : OBJECT(SWITCH_LAYOUT, "its channels are not last");
}

static Verdict judge_float(const Node *node) {
  const Verdict decompose = OBJECT(DECOMPOSE, "the engine has no kernel for this form");
  if (op_has(node->op, HAS_LAYOUT) && !node->attributes.channels_last)
    return OBJECT(SWITCH_LAYOUT, "its channels are not last");
  switch (node->op) {
  case OP_CONV:
  case OP_CONV_TRANSPOSE:
  case OP_MAX_POOL:
  case OP_AVERAGE_POOL: return judge_window(node);
  case OP_RESIZE: return judge_resize(node);
  case OP_MATMUL: return node->attributes.transpose_a ? decompose : ACCEPT;
  case OP_LOG_SOFTMAX:
  case OP_SOFTMAX: return runs_as_rows(node) ? ACCEPT : OBJECT(AXIS_LAST, "its axis is not the last");
  case OP_NORMALIZE:
    return runs_as_rows(node) ? ACCEPT : OBJECT(REWRITE, "its axes are not the last", .rewrite = normalize_in_passes);
  case OP_LSTM:
  case OP_GRU: return runs_as_recurrent(node) ? ACCEPT : decompose;
  default: return node_can_evaluate(node) ? ACCEPT : decompose;
  }
}

static Verdict judge_codes(const Node *node) {
  if (runs_on_codes(node)) return node->op == OP_CONV ? judge_window(node) : ACCEPT;
  return OBJECT(layer_sums_codes(node) ? SUM_CODES : DEQUANTIZE, "it is quantised");
}

static bool has_free_stack(const Node *node) {
  for (int i = node->inputs.count; loop_has_stacks(node) && i < node->outputs.count; i++) {
    if (!type_is_static(&node->graphs[1]->outputs.at[i]->type)) return true;
  }
  return false;
}

// A node whose shapes depend on data is judged again when it runs, and they are known.
static Verdict judge(const Target *target, const Node *node) {
  if (node->op == OP_COMPOSITE) return OBJECT(DECOMPOSE, "it is a composite");
  if (has_free_stack(node)) return OBJECT(DECOMPOSE, "it stacks items of a free shape");
  if (node_computes_on_codes(node)) return judge_codes(node);
  if (node->graphs[0] || !node_is_static(node) || !node_data(node)) return ACCEPT;
  if (runs_as_forest(node)) return ACCEPT;
  DType dtype = node_data(node)->type.dtype;
  if (dtype == DTYPE_FLOAT32) return judge_float(node);
  if (dtype_in(dtype, HALF_FLOATS) && !op_has(node->op, CONVERTS | VIEW))
    return OBJECT(COMPUTE_AS, "it is on half floats", .dtype = DTYPE_FLOAT32);
  if (is_wide_product(node) && !is_plain_product(node)) return OBJECT(DECOMPOSE, "it has a bias or a transposition");
  if (node->op == OP_MAX_POOL && dtype_in(dtype, BYTE_INTEGERS))
    return OBJECT(COMPUTE_AS, "it is on bytes", .dtype = DTYPE_FLOAT32);
  return node_can_evaluate(node) ? ACCEPT : OBJECT(DECOMPOSE, "the engine has no kernel for this type");
}

Target engine_target(void) { return (Target){.name = "The engine", .judge = judge, .channels_last = true}; }
