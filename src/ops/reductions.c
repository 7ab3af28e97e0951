// Operators that combine the elements along axes.
#include <math.h>

#include "base/numbers.h"
#include "ir/loop.h"
#include "ops/compose.h"
#include "ops/lines.h"

void infer_reduced_shape(Node *node) {
  Axes axes = node_axes(node);
  const Type *input = input_type(node, 0);
  output_type(node)->rank = 0;
  for (int axis = 0; axis < input->rank; axis++) {
    bool is_reduced = axes_contain(axes, axis);
    if (!is_reduced || node->attributes.keep_dims)
      type_append(output_type(node), is_reduced ? dim_of(1) : input->dims[axis]);
  }
}

// ---- REDUCE_*

static void infer_reduce(Arena *arena, Node *node) {
  node->attributes.axes = axes_sorted(node->attributes.axes);
  infer_reduced_shape(node);
}

static Op combining_op(Op reduction) {
  switch (reduction) {
  case OP_REDUCE_PROD: return OP_MUL;
  case OP_REDUCE_MIN: return OP_MIN;
  case OP_REDUCE_MAX: return OP_MAX;
  default: return OP_ADD;
  }
}

// Totals are kept as double or int64. Stores the start of one.
static void start_total(const Tensor *totals, int64_t index, Op combine, DType dtype) {
  bool is_extreme = combine == OP_MIN || combine == OP_MAX;
  if (is_extreme && !dtype_in(dtype, FLOATS)) {
    int64_t highest = dtype == DTYPE_UINT64 ? -1 : dtype_highest(dtype);
    tensor_set_integer(totals, index, combine == OP_MIN ? highest : dtype_lowest(dtype));
  } else {
    tensor_set_real(totals, index, is_extreme ? (combine == OP_MIN ? INFINITY : -INFINITY) : combine == OP_MUL);
  }
}

static inline void accumulate(Op combine, const Tensor *totals, int64_t total, const Tensor *wide, int64_t index) {
  if (totals->dtype == DTYPE_FLOAT64) {
    double *sum = (double *)totals->data + total;
    double term = ((const double *)wide->data)[index];
    *sum = combine == OP_ADD ? *sum + term : operators[combine]->real(*sum, term, NULL);
  } else {
    int64_t *sum = (int64_t *)totals->data + total;
    int64_t term = ((const int64_t *)wide->data)[index];
    *sum = combine == OP_ADD ? (int64_t)((uint64_t)*sum + (uint64_t)term)
                             : integer_result(combine, totals->dtype, *sum, term);
  }
}

static void evaluate_reduce(const Call *call) {
  Op combine = combining_op(call->node->op);
  Tensor input = tensor_widened(call->scratch, call->inputs[0]);
  Tensor totals = input;
  for (int i = 0; i < call->attributes->axes.count; i++) totals.dims[call->attributes->axes.at[i]] = 1;
  int64_t count = tensor_count(&totals);
  totals.data = arena_buffer(call->scratch, tensor_bytes(&totals));
  for (int64_t i = 0; i < count; i++) start_total(&totals, i, combine, call->inputs[0]->dtype);

  Loop loop = loop_broadcasting((const Tensor *[]){&input, &totals}, 2);
  Level row = loop_row(&loop);
  Cursor cursor = {0};
  for (int64_t left = loop_row_count(&loop); left > 0; left--, loop_advance(&loop, &cursor)) {
    for (int64_t i = 0; i < row.size; i++) {
      accumulate(combine, &totals, cursor.offsets[1] + i * row.strides[1], &input, cursor.offsets[0] + i);
    }
  }
  if (call->node->op == OP_REDUCE_MEAN) {
    int64_t terms = tensor_count(&input) / count;
    Tensor divisor = tensor_converted(call->scratch, &(Tensor){.dtype = DTYPE_INT64, .data = &terms}, input.dtype);
    for (int64_t i = 0; i < count; i++) accumulate(OP_DIV, &totals, i, &divisor, 0);
  }
  tensor_convert_into(&totals, call->outputs[0]);
}

#define REDUCTION(id, operand_types)                                                                                   \
  OPERATOR(id, .required = 1, .types = (operand_types), .traits = SOME_AXES | REDUCES, .infer = infer_reduce,          \
           .evaluate = evaluate_reduce)

// An empty list of axes reduces nothing. Reducing no elements gives 0, NaN, 1, and the type's highest and lowest value.
REDUCTION(REDUCE_SUM, NUMBERS);
REDUCTION(REDUCE_MEAN, NUMBERS);
REDUCTION(REDUCE_PROD, NUMBERS);
REDUCTION(REDUCE_MIN, PLAIN_TYPES);
REDUCTION(REDUCE_MAX, PLAIN_TYPES);

// ---- CUMSUM and CUMPROD

static void run_reals(const Call *call, Lane from, Lane to, int64_t length, double *line) {
  const bool adds = call->node->op == OP_CUMSUM;
  const bool is_exclusive = call->attributes->exclusive;
  load_reals(from, length, line);
  double total = !adds;
  for (int64_t i = 0; i < length; i++) {
    double next = adds ? total + line[i] : total * line[i];
    line[i] = is_exclusive ? total : next;
    total = next;
  }
  store_reals(to, length, line);
}

static void run_integers(const Call *call, Lane from, Lane to, int64_t length, int64_t *line) {
  const bool adds = call->node->op == OP_CUMSUM;
  const bool is_exclusive = call->attributes->exclusive;
  load_integers(from, length, line);
  uint64_t total = !adds;
  for (int64_t i = 0; i < length; i++) {
    uint64_t next = adds ? total + (uint64_t)line[i] : total * (uint64_t)line[i];
    line[i] = (int64_t)(is_exclusive ? total : next);
    total = next;
  }
  store_integers(to, length, line);
}

static void evaluate_running(const Call *call) {
  const Tensor *input = call->inputs[0];
  const Lines lines = lines_along(input, call->attributes->axis);
  const int64_t stride = call->attributes->reverse ? -lines.stride : lines.stride;
  void *room = arena_buffer(call->scratch, (size_t)lines.length * sizeof(double));
  for (int64_t line = 0; line < lines.count; line++) {
    int64_t start = line_start(&lines, line) + (stride < 0 ? (lines.length - 1) * lines.stride : 0);
    Lane from = tensor_lane(input, start, stride);
    Lane to = tensor_lane(call->outputs[0], start, stride);
    dtype_in(input->dtype, FLOATS) ? run_reals(call, from, to, lines.length, room)
                                   : run_integers(call, from, to, lines.length, room);
  }
}

// x moved `distance` places along the axis, with ones behind it.
static Value *shifted(Builder *builder, Value *x, const Attributes *attributes, int64_t distance) {
  int axis = attributes->axis;
  Value *ones = expand(builder, scalar_like(builder, x, 1), shape_of(builder, slice(builder, x, axis, 0, distance)));
  if (attributes->reverse) return concat(builder, VALUES(slice(builder, x, axis, distance, INT64_MAX), ones), axis);
  return concat(builder, VALUES(ones, slice(builder, x, axis, 0, -distance)), axis);
}

// Each step doubles the number of factors that an element has taken in.
static Value *decompose_cumprod(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  Dim length = x->type.dims[checked_axis(node->attributes.axis, rank_of(x))];
  if (!dim_is_known(length) || length.constant > INT32_MAX) return NULL;
  if (node->attributes.exclusive) x = shifted(builder, x, &node->attributes, 1);
  for (int64_t distance = 1; distance < length.constant; distance *= 2)
    x = binary(builder, OP_MUL, x, shifted(builder, x, &node->attributes, distance));
  return x;
}

OPERATOR(CUMSUM, .required = 1, .types = NUMBERS, .traits = ONE_AXIS, .evaluate = evaluate_running);
OPERATOR(CUMPROD, .required = 1, .types = NUMBERS, .traits = ONE_AXIS, .evaluate = evaluate_running,
         .decompose = decompose_cumprod);
