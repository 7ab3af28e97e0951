#include "jobs/inspect/costs.h"

#include <math.h>

#include "ops/recurrent.h"
#include "ops/windows.h"

static double size_at(const Type *type, int axis) {
  if (axis < 0 || axis >= type->rank) return 1;
  return fmax(dim_with_ones(type->dims[axis]), !dim_is_known(type->dims[axis]));
}

static double elements_of(const Type *type) {
  double count = 1;
  for (int axis = 0; axis < type->rank; axis++) count *= size_at(type, axis);
  return count;
}

// ---- Multiply-adds

// Each element of `side` meets a whole slice of the filter.
static double window_multiply_adds(const Node *node, const Type *side) {
  const Type *filter = input_type(node, 1);
  return elements_of(side) * elements_of(filter) /
         fmax(1, size_at(filter, filter_whole_axis(&node->attributes, filter->rank)));
}

static double recurrent_multiply_adds(const Node *node) {
  const Type *x = input_type(node, RECURRENT_X);
  double weights = elements_of(input_type(node, RECURRENT_W)) + elements_of(input_type(node, RECURRENT_R));
  return size_at(x, 0) * size_at(x, 1) * weights;
}

double node_multiply_adds(const Node *node) {
  switch (node->op) {
  case OP_CONV: return window_multiply_adds(node, output_type(node));
  case OP_CONV_TRANSPOSE: return window_multiply_adds(node, input_type(node, 0));
  case OP_MATMUL:
    return elements_of(output_type(node)) *
           size_at(input_type(node, 0), input_type(node, 0)->rank - 1 - node->attributes.transpose_a);
  case OP_LSTM:
  case OP_GRU:
  case OP_RNN: return recurrent_multiply_adds(node);
  case OP_IF: return fmax(graph_multiply_adds(node->graphs[0]), graph_multiply_adds(node->graphs[1]));
  case OP_WHILE: return graph_multiply_adds(node->graphs[0]) + graph_multiply_adds(node->graphs[1]);
  case OP_COMPOSITE: return graph_multiply_adds(node->graphs[0]);
  default: return 0;
  }
}

double graph_multiply_adds(const Graph *graph) {
  double total = 0;
  for (int i = 0; i < graph->nodes.count; i++) total += node_multiply_adds(graph->nodes.at[i]);
  return total;
}

// ---- Memory

typedef struct Block {
  double bytes;
  int uses_left;
  bool is_weight;
  struct Block *shared; // the block that a view's bytes are in; else itself
} Block;

static double bytes_of(const Value *value) {
  return value->type.dtype == DTYPE_UNKNOWN ? 0 : elements_of(&value->type) * dtype_size(value->type.dtype);
}

static bool is_on_weights(const Node *node, const Block *blocks) {
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *input = node->inputs.at[i];
    if (input && !input->is_constant && !blocks[input->index].is_weight) return false;
  }
  return node->op != OP_RANDOM;
}

// Returns the bytes that it takes.
static double open_block(Block *blocks, const Value *value, Block *viewed, bool is_weight) {
  Block *block = &blocks[value->index];
  *block = (Block){viewed || is_weight ? 0 : bytes_of(value), 0, is_weight, viewed ? viewed->shared : block};
  block->shared->uses_left += value->uses;
  return block->bytes;
}

// Returns the bytes that become free.
static double close_blocks(Block *blocks, Values values, int uses) {
  double freed = 0;
  for (int i = 0; i < values.count; i++) {
    if (!values.at[i] || values.at[i]->is_constant) continue;
    Block *block = blocks[values.at[i]->index].shared;
    block->uses_left -= uses;
    if (block->uses_left > 0) continue;
    freed += block->bytes;
    block->bytes = 0;
  }
  return freed;
}

// What a branch or a loop needs beyond its operands.
static double inner_peak(Arena *arena, const Node *node) {
  double peak = 0;
  for (int i = 0; i < COUNT_OF(node->graphs) && node->graphs[i] && node->op != OP_COMPOSITE; i++) {
    double own = peak_activation_bytes(arena, node->graphs[i]);
    for (int j = 0; j < node->graphs[i]->inputs.count; j++) own -= bytes_of(node->graphs[i]->inputs.at[j]);
    peak = fmax(peak, own);
  }
  return peak;
}

double peak_activation_bytes(Arena *arena, const Graph *graph) {
  Block *blocks = NEW_ARRAY(arena, Block, graph->value_count);
  double live = 0;
  for (int i = 0; i < graph->inputs.count; i++) live += open_block(blocks, graph->inputs.at[i], NULL, false);
  double peak = live;
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    const Value *source = op_has(node->op, VIEW) ? node->inputs.at[0] : NULL;
    Block *viewed = source && !source->is_constant ? &blocks[source->index] : NULL;
    bool is_weight = is_on_weights(node, blocks);
    peak = fmax(peak, live + inner_peak(arena, node));
    for (int j = 0; j < node->outputs.count; j++) live += open_block(blocks, node->outputs.at[j], viewed, is_weight);
    peak = fmax(peak, live);
    live -= close_blocks(blocks, node->inputs, 1);
    live -= close_blocks(blocks, node->outputs, 0);
  }
  return peak;
}

// ---- Kinds of work

Work work_of(Op op) {
  static const Work particular[OP_COUNT] = {
      [OP_SHAPE] = WORK_SHAPE,
      [OP_RANGE] = WORK_SHAPE,
      [OP_CLIP] = WORK_ACTIVATION,
      [OP_TANH] = WORK_ACTIVATION,
      [OP_SIGMOID] = WORK_ACTIVATION,
      [OP_LEAKY_RELU] = WORK_ACTIVATION,
      [OP_PRELU] = WORK_ACTIVATION,
      [OP_ELU] = WORK_ACTIVATION,
      [OP_SOFTPLUS] = WORK_ACTIVATION,
      [OP_HARD_SIGMOID] = WORK_ACTIVATION,
      [OP_HARD_SWISH] = WORK_ACTIVATION,
      [OP_SILU] = WORK_ACTIVATION,
      [OP_GELU] = WORK_ACTIVATION,
      [OP_GELU_TANH] = WORK_ACTIVATION,
      [OP_SOFTMAX] = WORK_ACTIVATION,
      [OP_LOG_SOFTMAX] = WORK_ACTIVATION,
      [OP_ERF] = WORK_ACTIVATION,
      [OP_MAX_POOL] = WORK_POOLING,
      [OP_AVERAGE_POOL] = WORK_POOLING,
      [OP_RESIZE] = WORK_POOLING,
      [OP_NORMALIZE] = WORK_NORMALIZATION,
      [OP_LRN] = WORK_NORMALIZATION,
      [OP_MATMUL] = WORK_PRODUCT,
      [OP_CONV] = WORK_PRODUCT,
      [OP_CONV_TRANSPOSE] = WORK_PRODUCT,
      [OP_LSTM] = WORK_PRODUCT,
      [OP_GRU] = WORK_PRODUCT,
      [OP_RNN] = WORK_PRODUCT,
      [OP_IF] = WORK_CONTROL,
      [OP_WHILE] = WORK_CONTROL,
      [OP_OPAQUE] = WORK_UNKNOWN,
  };
  if (op == OP_NONE || particular[op]) return particular[op];
  if (op_has(op, CONVERTS)) return WORK_CONVERSION;
  if (op_has(op, MOVES_DATA | VIEW)) return WORK_MOVEMENT;
  return op_has(op, REDUCES) ? WORK_POOLING : WORK_ARITHMETIC;
}

Op heavier_operator(Op op, const Node *node) {
  if (node->op == OP_CLIP && work_of(op) == WORK_ARITHMETIC) return op; // it is a fused activation
  if (node->op != OP_COMPOSITE) return work_of(node->op) > work_of(op) ? node->op : op;
  for (int i = 0; i < node->graphs[0]->nodes.count; i++) op = heavier_operator(op, node->graphs[0]->nodes.at[i]);
  return op;
}
