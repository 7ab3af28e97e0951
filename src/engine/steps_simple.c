// Steps that work element by element or row by row.
#include "engine/plan.h"

enum { POINTWISE_GRAIN = 1 << 15 };

static void run_over_elements(const Step *step, Task task) {
  pool_run(step->engine->pool, task, step, tensor_count(step->outputs[0]), POINTWISE_GRAIN);
}

// ---- Pointwise

static void map_unary(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  step->engine->kernels->unary(&step->activation, (float *)step->outputs[0]->data + begin,
                               floats_of(step->inputs[0]) + begin, end - begin);
}

static void run_unary(const Step *step) { run_over_elements(step, map_unary); }

static void map_binary(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  step->engine->kernels->binary(step->state, begin, end);
}

static void run_binary(const Step *step) {
  Binary *binary = step->state;
  binary->y = step->outputs[0]->data;
  binary->a = step->inputs[0]->data;
  binary->b = step->inputs[1]->data;
  run_over_elements(step, map_binary);
}

void prepare_pointwise(Step *step) {
  bind_inputs(step);
  step->run = step->inputs[1] ? run_binary : run_unary;
  if (!step->inputs[1]) return;
  Binary *binary = step->state = NEW(step->plan->arena, Binary);
  Loop loop = loop_broadcasting((const Tensor *[]){step->outputs[0], step->inputs[0], step->inputs[1]}, 3);
  *binary = (Binary){step->node->op, loop, .activation = step->activation};
}

// ---- Quantisation

static void convert_elements(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  const Type *codes = step->state;
  float scale = codes->quantization->scales[0];
  int32_t zero_point = codes->quantization->zero_points[0];
  void *y = tensor_element(step->outputs[0], begin);
  const void *x = tensor_element(step->inputs[0], begin);
  if (step->node->op == OP_QUANTIZE) {
    step->engine->kernels->quantize(y, x, end - begin, scale, zero_point, codes->dtype == DTYPE_UINT8);
  } else {
    step->engine->kernels->dequantize(y, x, end - begin, scale, zero_point, codes->dtype == DTYPE_UINT8);
  }
}

static void run_conversion(const Step *step) { run_over_elements(step, convert_elements); }

void prepare_conversion(Step *step) {
  bool quantizes = step->node->op == OP_QUANTIZE;
  Type *codes = quantizes ? output_type(step->node) : input_type(step->node, 0);
  const Type *reals = quantizes ? input_type(step->node, 0) : output_type(step->node);
  if (dtype_bits(codes->dtype) != 8 || is_per_axis(codes->quantization) || reals->dtype != DTYPE_FLOAT32) return;
  int32_t zero_point = codes->quantization->zero_points[0];
  if (zero_point < dtype_lowest(codes->dtype) || zero_point > dtype_highest(codes->dtype)) return;
  bind_inputs(step);
  step->state = codes;
  step->run = run_conversion;
}

// ---- Rows: the input as [outer, length, inner], worked on along `length`

static bool spans_row(const Node *node, int operand) {
  if (!node_input(node, operand)) return true;
  const Type *x = input_type(node, 0);
  const Type *own = input_type(node, operand);
  for (int back = 1; back <= x->rank; back++) {
    Dim size = back <= own->rank ? own->dims[own->rank - back] : dim_of(1);
    if (!dim_equal(size, back <= node->attributes.axes.count ? x->dims[x->rank - back] : dim_of(1))) return false;
  }
  return true;
}

bool runs_as_rows(const Node *node) {
  bool reduces =
      node->op == OP_REDUCE_SUM || node->op == OP_REDUCE_MEAN || node->op == OP_REDUCE_MIN || node->op == OP_REDUCE_MAX;
  if (!reduces && node->op != OP_SOFTMAX && node->op != OP_NORMALIZE) return false;
  Axes axes = node_axes(node);
  int end = axes.at[0] + axes.count;
  if (!axes.count || !axes_equal(axes, axes_range(axes.at[0], end))) return false;
  return reduces || (end == input_type(node, 0)->rank && spans_row(node, 1) && spans_row(node, 2));
}

typedef struct {
  int64_t outer, length, inner;
} Rows;

static void map_rows(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  const Rows *rows = step->state;
  const Kernels *kernels = step->engine->kernels;
  const Attributes *attributes = &step->node->attributes;
  Op op = step->node->op;
  Normalization normalization = {floats_of(step->inputs[1]), floats_of(step->inputs[2]), attributes->epsilon,
                                 attributes->uncentered};
  for (int64_t row = begin; row < end; row++) {
    const float *x = floats_of(step->inputs[0]) + row * rows->length * rows->inner;
    float *y = (float *)step->outputs[0]->data + row * (op_has(op, REDUCES) ? rows->inner : rows->length);
    if (op == OP_SOFTMAX) {
      kernels->softmax(y, x, rows->length);
    } else if (op == OP_NORMALIZE) {
      kernels->normalize(&normalization, y, x, rows->length);
    } else {
      Op combine = op == OP_REDUCE_MIN ? OP_MIN : op == OP_REDUCE_MAX ? OP_MAX : OP_ADD;
      kernels->reduce(combine, y, x, rows->length, rows->inner, op == OP_REDUCE_MEAN ? 1 / (float)rows->length : 1);
    }
  }
}

static void run_rows(const Step *step) {
  const Rows *rows = step->state;
  pool_run(step->engine->pool, map_rows, step, rows->outer, grain_for(rows->length * rows->inner));
}

void prepare_rows(Step *step) {
  bind_inputs(step);
  const Tensor *x = step->inputs[0];
  Axes axes = node_axes(step->node);
  int end = axes.at[0] + axes.count;
  Rows *rows = step->state = NEW(step->plan->arena, Rows);
  *rows = (Rows){tensor_product(x, 0, axes.at[0]), tensor_product(x, axes.at[0], end), tensor_product(x, end, x->rank)};
  step->run = run_rows;
}
