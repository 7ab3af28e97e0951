// LSTM and GRU over a whole sequence, and Fourier transforms.
#include <math.h>

#include "engine/packing.h"
#include "engine/steps.h"
#include "ops/recurrent.h"

// ---- One product for all the inputs, and then one for each step

bool runs_as_recurrent(const Node *node) {
  return (node->op == OP_LSTM || node->op == OP_GRU) && node->inputs.at[RECURRENT_W]->is_constant &&
         node->inputs.at[RECURRENT_R]->is_constant && !node_input(node, RECURRENT_PEEPHOLES) && node_has_work(node);
}

typedef struct {
  Gemm from_input, from_hidden;
  int64_t parts; // of the second: a GRU that resets before its product has one for each gate
  const Slot *operands[RECURRENT_PEEPHOLES], *results[3];
  const Slot *sums; // [steps + 2][batch][gates]: from the inputs, from the hidden state, and room for a reset one
} Recurrence;

// One of the matrices of a direction, whose weights have `parts` of them.
static Gemm part_of(const Step *step, Gemm gemm, int direction, int bias_half, int64_t part, const float *a, float *y) {
  const Recurrence *recurrence = step->state;
  const float *bias = optional_data(recurrence->operands[RECURRENT_BIAS], 0);
  int64_t parts = gemm.y_stride / gemm.columns;
  gemm.a = a;
  gemm.weights = (const char *)gemm.weights + (direction * parts + part) * packed_bytes(step->kernels, &gemm);
  gemm.tail.bias = bias ? bias + (2 * direction + bias_half) * gemm.y_stride + part * gemm.columns : NULL;
  gemm.tail.y = y + part * gemm.columns;
  return gemm;
}

static bool has_ended(const Slot *lengths, int64_t sequence, int64_t time) {
  if (!lengths) return false;
  Tensor numbers = lengths->tensor;
  numbers.data = slot_data(lengths, 0);
  return time >= tensor_integer(&numbers, sequence);
}

static void update_cells(const Step *step, Cell cell, int64_t batch, int64_t time) {
  const Recurrence *recurrence = step->state;
  for (int64_t i = 0; i < batch; i++) {
    if (cell.op == OP_NONE || !has_ended(recurrence->operands[RECURRENT_LENGTHS], i, time)) step->kernels->cell(&cell);
    cell.from_input += recurrence->from_input.columns;
    cell.from_hidden += recurrence->from_input.columns;
    cell.hidden += cell.units;
    cell.cell += cell.units;
  }
}

static void record_hidden(const Recurrence *recurrence, const float *hidden, int direction, int64_t time) {
  const int64_t *dims = recurrence->results[0]->tensor.dims;
  float *history = (float *)slot_data(recurrence->results[0], 0) + (time * dims[1] + direction) * dims[2] * dims[3];
  memcpy(history, hidden, (size_t)(dims[2] * dims[3]) * sizeof *hidden);
  for (int64_t i = 0; i < dims[2]; i++) {
    if (has_ended(recurrence->operands[RECURRENT_LENGTHS], i, time))
      memset(history + i * dims[3], 0, (size_t)dims[3] * sizeof *hidden);
  }
}

// The states are updated in place, in the outputs for their last values.
static void run_direction(const Step *step, int direction) {
  const Recurrence *recurrence = step->state;
  const Engine *engine = step->plan->engine;
  const Attributes *attributes = &step->node->attributes;
  const int64_t *dims = recurrence->results[0]->tensor.dims;
  const int64_t steps = dims[0];
  const int64_t batch = dims[2];
  const int64_t step_sums = batch * recurrence->from_input.columns;
  float *projected = slot_data(recurrence->sums, 0);
  float *recalled = projected + steps * step_sums;
  Cell cell = {step->node->op, dims[3], .from_hidden = recalled, .cell_clip = attributes->cell_clip,
               .resets_after = attributes->resets_after};
  cell.hidden = (float *)slot_data(recurrence->results[1], 0) + direction * batch * cell.units;
  cell.cell = cell.op == OP_LSTM ? (float *)slot_data(recurrence->results[2], 0) + direction * batch * cell.units
                                 : recalled + step_sums;

  Gemm products[GRU_GATES];
  products[0] = part_of(step, recurrence->from_input, direction, 0, 0, slot_data(recurrence->operands[RECURRENT_X], 0),
                        projected);
  multiply_in_parallel(engine, products, steps * batch);
  for (int64_t i = 0; i < recurrence->parts; i++)
    products[i] =
        part_of(step, recurrence->from_hidden, direction, 1, i, i == GRU_CANDIDATE ? cell.cell : cell.hidden, recalled);
  for (int64_t done = 0; done < steps; done++) {
    int64_t time = direction == 1 || attributes->direction == BACKWARD ? steps - 1 - done : done;
    cell.from_input = projected + time * step_sums;
    for (int64_t i = 0; i < recurrence->parts; i++) {
      Cell reset = cell;
      reset.op = OP_NONE;
      if (i == GRU_CANDIDATE) update_cells(step, reset, batch, time);
      multiply_in_parallel(engine, &products[i], batch);
    }
    update_cells(step, cell, batch, time);
    record_hidden(recurrence, cell.hidden, direction, time);
  }
}

static void run_recurrent(const Step *step) {
  const Recurrence *recurrence = step->state;
  for (int i = 1; i < step->node->outputs.count; i++) {
    const void *initial = optional_data(recurrence->operands[RECURRENT_HIDDEN + i - 1], 0);
    void *state = slot_data(recurrence->results[i], 0);
    size_t size = (size_t)slot_bytes(recurrence->results[i]);
    if (initial) {
      memcpy(state, initial, size);
    } else {
      memset(state, 0, size);
    }
  }
  for (int direction = 0; direction < recurrence->results[0]->tensor.dims[1]; direction++)
    run_direction(step, direction);
}

static Gemm packed_product(Plan *plan, const Value *weight, int64_t parts, int64_t rows) {
  const Kernels *kernels = plan->engine->kernels;
  Weights weights = weights_of(weight);
  Matrices matrices = matrices_in(&weights, 1, 1, parts);
  Gemm gemm = gemm_for(&matrices);
  set_packing(kernels, &gemm, choose_packing(kernels, &gemm, &matrices, rows));
  gemm.weights = pack_constant(plan, &gemm, &matrices);
  gemm.y_stride *= parts;
  return gemm;
}

bool prepare_recurrent(Plan *plan, const Node *node) {
  if (!runs_as_recurrent(node) || input_type(node, 0)->dtype != DTYPE_FLOAT32) return false;
  Recurrence *recurrence = NEW(plan->arena, Recurrence);
  Step *step = add_step(plan, "recurrent", run_recurrent, recurrence);
  for (int i = 0; i < COUNT_OF(recurrence->operands); i++) {
    if (i != RECURRENT_W && i != RECURRENT_R)
      recurrence->operands[i] = step_read(step, slot_of(plan, node_input(node, i)), ANYWHERE);
  }
  for (int i = 0; i < node->outputs.count; i++)
    recurrence->results[i] = step_write(step, slot_of(plan, node->outputs.at[i]), ANYWHERE);
  const int64_t *dims = recurrence->operands[RECURRENT_X]->tensor.dims;
  recurrence->parts = node->op == OP_GRU && !node->attributes.resets_after ? GRU_GATES : 1;
  recurrence->from_input = packed_product(plan, node->inputs.at[RECURRENT_W], 1, dims[0] * dims[1]);
  recurrence->from_hidden = packed_product(plan, node->inputs.at[RECURRENT_R], recurrence->parts, dims[0] * dims[1]);
  recurrence->from_input.has_one_row = dims[0] * dims[1] == 1;
  recurrence->from_hidden.has_one_row = dims[1] == 1;
  Tensor sums = {DTYPE_FLOAT32, 3, {dims[0] + 2, dims[1], recurrence->from_input.columns}};
  recurrence->sums = step_write(step, slot_new(plan, sums), ANYWHERE);
  int64_t weights = type_count(input_type(node, RECURRENT_W)) + type_count(input_type(node, RECURRENT_R));
  step->operations = 2 * (double)dims[0] * (double)dims[1] * (double)weights;
  return true;
}

// ---- Fourier transforms. An item is as many signals as a vector has lanes.

typedef struct {
  Fourier fourier;
  const Slot *x, *y;
} Transform;

static void transform_signals(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  const Transform *transform = step->state;
  Fourier fourier = transform->fourier;
  fourier.scratch = step_scratch(step, worker);
  int64_t first = begin * step->kernels->lanes;
  int64_t start = first * 2 * fourier.length;
  step->kernels->fourier(&fourier, (float *)slot_data(transform->y, worker) + start,
                         (const float *)slot_data(transform->x, worker) + start,
                         min64(end * step->kernels->lanes, transform->x->tensor.dims[0]) - first);
}

bool prepare_fourier(Plan *plan, const Node *node) {
  enum {
    MAX_LENGTH = 1 << 15, // the scratch has two signals for each lane
    LEAST_FLOATS = 256,   // fewer cost little in double precision
  };
  if (node->op != OP_DFT || input_type(node, 0)->dtype != DTYPE_FLOAT32) return false;
  const int64_t length = input_type(node, 0)->dims[1].constant;
  int64_t rest = length;
  for (int factor = 2; factor <= MAX_RADIX; factor++) {
    while (rest % factor == 0) rest /= factor;
  }
  if (rest > 1 || length > MAX_LENGTH || type_count(input_type(node, 0)) < LEAST_FLOATS) return false;
  float *roots = NEW_ARRAY(plan->arena, float, 2 * length);
  for (int64_t i = 0; i < length; i++) {
    roots[2 * i] = (float)cos(2 * M_PI * (double)i / (double)length);
    roots[2 * i + 1] = (float)-sin(2 * M_PI * (double)i / (double)length);
  }
  Slot *x = slot_of(plan, node->inputs.at[0]);
  Slot *y = slot_of(plan, node->outputs.at[0]);
  Transform *transform = arena_copy(plan->arena, &(Transform){{length, roots}, x, y}, sizeof *transform);
  const int lanes = plan->engine->kernels->lanes;
  const int64_t item_bytes = lanes * 2 * length * (int64_t)sizeof(float);
  Step *step =
      add_task(plan, "fourier", transform_signals, transform, ceil_divide(x->tensor.dims[0], lanes), 32 * length);
  step_read(step, x, each_item(item_bytes));
  step_write(step, y, each_item(item_bytes));
  step_reserve(step, 2 * item_bytes);
  return true;
}
