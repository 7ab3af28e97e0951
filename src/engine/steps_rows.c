// Softmax, normalisation and reductions: the input as [outer, length, inner], worked on along `length`.
#include "engine/steps.h"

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
  Axes axes = node_axes(node);
  int rank = input_type(node, 0)->rank;
  return axes_equal(axes, axes_range(rank - axes.count, rank)) && spans_row(node, 1) && spans_row(node, 2);
}

typedef struct {
  Rows rows;
  RowsKernel *kernel;
  const Slot *x, *scale, *bias, *y;
  int64_t y_floats;    // for each item
  int64_t full_length; // of which an item has a part, in the first stage of a long reduction
} RowWork;

static void map_rows(const void *context, int64_t begin, int64_t end, int worker) {
  const RowWork *work = ((const Step *)context)->state;
  Rows rows = work->rows;
  rows.scale = optional_data(work->scale, worker);
  rows.bias = optional_data(work->bias, worker);
  work->kernel(&rows, (float *)slot_data(work->y, worker) + begin * work->y_floats,
               (const float *)slot_data(work->x, worker) + begin * rows.length * rows.inner, end - begin);
}

static void reduce_parts(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  const RowWork *work = step->state;
  for (int64_t item = begin; item < end; item++) {
    Rows rows = work->rows;
    int64_t first = item % step->image_items * rows.length;
    int64_t start = (item / step->image_items * work->full_length + first) * rows.inner;
    rows.length = min64(rows.length, work->full_length - first);
    work->kernel(&rows, (float *)slot_data(work->y, worker) + item * rows.inner,
                 (const float *)slot_data(work->x, worker) + start, 1);
  }
}

static Step *add_rows(Plan *plan, Task task, RowWork work, Slot *y, Slot *x, int64_t items) {
  enum { FLOATS_PER_CYCLE = 4 };
  int64_t floats = work.rows.length * work.rows.inner;
  work.y_floats = tensor_count(&y->tensor) / items;
  work.x = x;
  work.y = y;
  Step *step =
      add_task(plan, "rows", task, arena_copy(plan->arena, &work, sizeof work), items, floats / FLOATS_PER_CYCLE);
  step_read(step, x, each_item(floats * (int64_t)sizeof(float)));
  step_write(step, y, each_item(work.y_floats * (int64_t)sizeof(float)));
  return step;
}

// A long reduction goes in two stages, so that threads and bands can share the first. Narrow rows join for it.
static void add_reduction(Plan *plan, Rows rows, Slot *y, Slot *x) {
  enum { PART_FLOATS = 4096, LEAST_PART_ROWS = 32, WIDE_ROW = 64 };
  RowWork work = {rows, plan->engine->kernels->reduce};
  int64_t outer = tensor_count(&y->tensor) / rows.inner;
  int64_t joined = 1;
  while (rows.inner > 1 && rows.inner * joined < WIDE_ROW && rows.length % (2 * joined) == 0) joined *= 2;
  int64_t part_rows = max64(PART_FLOATS / (rows.inner * joined), LEAST_PART_ROWS);
  int64_t parts = ceil_divide(rows.length / joined, part_rows);
  if (parts > 2) {
    RowWork first = {{rows.op, part_rows, rows.inner * joined, 1}, work.kernel, .full_length = rows.length / joined};
    Slot *partial = slot_new(plan, (Tensor){DTYPE_FLOAT32, 3, {outer, parts * joined, rows.inner}});
    add_rows(plan, reduce_parts, first, partial, x, outer * parts)->image_items = parts;
    work.rows.length = parts * joined;
    x = partial;
  }
  add_rows(plan, map_rows, work, y, x, outer);
}

// Each run of adjacent axes in turn, from the front.
static void prepare_reduction(Plan *plan, const Node *node, Op combine) {
  Axes axes = node->attributes.axes;
  Slot *x = slot_of(plan, node->inputs.at[0]);
  Tensor shape = x->tensor;
  for (int i = 0; i < axes.count;) {
    Rows rows = {combine, 1};
    do {
      rows.length *= shape.dims[axes.at[i]];
      shape.dims[axes.at[i++]] = 1;
    } while (i < axes.count && axes.at[i] == axes.at[i - 1] + 1);
    rows.inner = tensor_stride(&shape, axes.at[i - 1]);
    rows.factor = node->op == OP_REDUCE_MEAN ? 1 / (float)rows.length : 1;
    Slot *y = i < axes.count ? slot_new(plan, shape) : slot_of(plan, node->outputs.at[0]);
    add_reduction(plan, rows, y, x);
    x = y;
  }
}

static void prepare_rescaling(Plan *plan, const Node *node) {
  const Kernels *kernels = plan->engine->kernels;
  Slot *x = slot_of(plan, node->inputs.at[0]);
  Slot *scale = slot_of(plan, node_input(node, 1));
  Slot *bias = slot_of(plan, node_input(node, 2));
  int64_t count = tensor_product(&x->tensor, 0, node_axes(node).at[0]);
  Rows rows = {node->op, tensor_count(&x->tensor) / count, 1, .epsilon = node->attributes.epsilon,
               .is_uncentered = node->attributes.uncentered};
  RowWork work = {rows, node->op == OP_NORMALIZE ? kernels->normalize : kernels->softmax, .scale = scale, .bias = bias};
  Step *step = add_rows(plan, map_rows, work, slot_of(plan, node->outputs.at[0]), x, count);
  step_read(step, scale, ANYWHERE);
  step_read(step, bias, ANYWHERE);
}

static bool prepare_extremes(Plan *plan, const Node *node) {
  enum { EXACT_IN_FLOAT32 = 1 << 24 };
  Tensor shape = tensor_view(input_type(node, 0), NULL);
  int axis = node->attributes.axis;
  if (shape.dtype != DTYPE_FLOAT32 || shape.dims[axis] > EXACT_IN_FLOAT32) return false;
  Rows rows = {node->op == OP_ARG_MAX ? OP_MAX : OP_MIN, shape.dims[axis], tensor_stride(&shape, axis),
               .prefers_last = node->attributes.reverse};
  Slot *y = slot_of(plan, node->outputs.at[0]);
  Slot *positions = slot_new(plan, y->tensor);
  positions->tensor.dtype = DTYPE_FLOAT32;
  add_rows(plan, map_rows, (RowWork){rows, plan->engine->kernels->find_extremes}, positions,
           slot_of(plan, node->inputs.at[0]), tensor_product(&shape, 0, axis));
  add_cast(plan, y, positions);
  return true;
}

bool prepare_rows(Plan *plan, const Node *node) {
  static const Op combiners[OP_COUNT] = {[OP_REDUCE_SUM] = OP_ADD,
                                         [OP_REDUCE_MEAN] = OP_ADD,
                                         [OP_REDUCE_PROD] = OP_MUL,
                                         [OP_REDUCE_MIN] = OP_MIN,
                                         [OP_REDUCE_MAX] = OP_MAX};
  if (node->op == OP_ARG_MAX || node->op == OP_ARG_MIN) return prepare_extremes(plan, node);
  if (!node_has_only(node, DTYPE_BIT(DTYPE_FLOAT32))) return false;
  if (combiners[node->op] && node->attributes.axes.count) {
    prepare_reduction(plan, node, combiners[node->op]);
    return true;
  }
  bool rescales = node->op == OP_SOFTMAX || node->op == OP_LOG_SOFTMAX || node->op == OP_NORMALIZE;
  if (rescales) prepare_rescaling(plan, node);
  return rescales;
}
