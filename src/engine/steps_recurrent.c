// LSTM and GRU over a whole sequence: one product for all the inputs, and then one for each step.
#include "engine/packing.h"
#include "ops/recurrent.h"

bool runs_as_recurrent(const Node *node) {
  if (node->op != OP_LSTM && !(node->op == OP_GRU && node->attributes.resets_after)) return false;
  return node->inputs.at[RECURRENT_W]->is_constant && node->inputs.at[RECURRENT_R]->is_constant &&
         !node_input(node, RECURRENT_LENGTHS) && !node_input(node, RECURRENT_PEEPHOLES) &&
         type_count(input_type(node, RECURRENT_X)) > 0;
}

typedef struct {
  Gemm from_input, from_hidden;
  Tensor *projected, *recurrent; // [steps, batch, gates] and [batch, gates]
} Recurrence;

static void activate(const Kernels *kernels, Op op, float *y, const float *x, int64_t count) {
  kernels->unary(&(Activation){op}, y, x, count);
}

// `sums` has both products in it.
static void update_lstm(const Step *step, float *sums, float *hidden, float *cell, int64_t units) {
  const Kernels *kernels = step->engine->kernels;
  float limit = step->node->attributes.cell_clip;
  float *candidate = sums + LSTM_CELL * units;
  activate(kernels, OP_SIGMOID, sums, sums, LSTM_CELL * units);
  activate(kernels, OP_TANH, candidate, candidate, units);
  for (int64_t i = 0; i < units; i++)
    cell[i] = sums[LSTM_FORGET * units + i] * cell[i] + sums[LSTM_INPUT * units + i] * candidate[i];
  if (limit > 0) kernels->unary(&(Activation){OP_CLIP, .low = -limit, .high = limit}, cell, cell, units);
  activate(kernels, OP_TANH, hidden, cell, units);
  for (int64_t i = 0; i < units; i++) hidden[i] *= sums[LSTM_OUTPUT * units + i];
}

static void update_gru(const Step *step, float *sums, const float *projected, float *hidden, int64_t units) {
  const Kernels *kernels = step->engine->kernels;
  float *candidate = sums + GRU_CANDIDATE * units;
  for (int64_t i = 0; i < GRU_CANDIDATE * units; i++) sums[i] += projected[i];
  activate(kernels, OP_SIGMOID, sums, sums, GRU_CANDIDATE * units);
  for (int64_t i = 0; i < units; i++)
    candidate[i] = projected[GRU_CANDIDATE * units + i] + sums[GRU_RESET * units + i] * candidate[i];
  activate(kernels, OP_TANH, candidate, candidate, units);
  for (int64_t i = 0; i < units; i++)
    hidden[i] = candidate[i] + sums[GRU_UPDATE * units + i] * (hidden[i] - candidate[i]);
}

static Gemm for_direction(const Step *step, Gemm gemm, int direction, int bias_half, const float *a, Tensor *result) {
  const float *bias = floats_of(step->inputs[RECURRENT_BIAS]);
  gemm.weights += direction * packed_count(step->engine->kernels, &gemm);
  gemm.bias = bias ? bias + (2 * direction + bias_half) * gemm.columns : NULL;
  gemm.a = a;
  gemm.c = result->data;
  return gemm;
}

// The states are updated in place, in the outputs for their last values.
static void run_direction(const Step *step, int direction) {
  const Recurrence *recurrence = step->state;
  const Tensor *history = step->outputs[0];
  int64_t steps = history->dims[0];
  int64_t batch = history->dims[2];
  int64_t units = history->dims[3];
  bool is_lstm = step->node->op == OP_LSTM;
  float *hidden = (float *)step->outputs[1]->data + direction * batch * units;
  Gemm from_input =
      for_direction(step, recurrence->from_input, direction, 0, step->inputs[RECURRENT_X]->data, recurrence->projected);
  Gemm from_hidden = for_direction(step, recurrence->from_hidden, direction, 1, hidden, recurrence->recurrent);
  multiply_in_parallel(step->engine, &from_input, steps * batch);

  bool is_backward = direction == 1 || step->node->attributes.direction == BACKWARD;
  for (int64_t done = 0; done < steps; done++) {
    int64_t time = is_backward ? steps - 1 - done : done;
    const float *projected = from_input.c + time * batch * from_input.columns;
    if (is_lstm) from_hidden.residual = projected;
    multiply_in_parallel(step->engine, &from_hidden, batch);
    for (int64_t i = 0; i < batch; i++) {
      float *sums = from_hidden.c + i * from_hidden.columns;
      if (is_lstm) {
        update_lstm(step, sums, hidden + i * units, (float *)step->outputs[2]->data + (direction * batch + i) * units,
                    units);
      } else {
        update_gru(step, sums, projected + i * from_hidden.columns, hidden + i * units, units);
      }
    }
    memcpy(tensor_element(history, (time * history->dims[1] + direction) * batch * units), hidden,
           (size_t)(batch * units) * sizeof *hidden);
  }
}

static void run_recurrent(const Step *step) {
  for (int i = 1; i < step->node->outputs.count; i++) {
    const Tensor *initial = step->inputs[RECURRENT_HIDDEN + i - 1];
    const Tensor *state = step->outputs[i];
    initial ? memcpy(state->data, initial->data, tensor_bytes(state)) : memset(state->data, 0, tensor_bytes(state));
  }
  for (int direction = 0; direction < step->outputs[0]->dims[1]; direction++) run_direction(step, direction);
}

void prepare_recurrent(Step *step) {
  static const int operands[] = {RECURRENT_X, RECURRENT_BIAS, RECURRENT_HIDDEN, RECURRENT_CELL};
  Plan *plan = step->plan;
  for (int i = 0; i < COUNT_OF(operands); i++) bind_input(step, operands[i]);
  Recurrence *recurrence = step->state = NEW(plan->arena, Recurrence);
  recurrence->from_input = pack_constant(plan, step->node->inputs.at[RECURRENT_W], 1, 1, 1);
  recurrence->from_hidden = pack_constant(plan, step->node->inputs.at[RECURRENT_R], 1, 1, 1);
  const Tensor *x = step->inputs[RECURRENT_X];
  recurrence->projected = plan_workspace(plan, x->dims[0] * x->dims[1] * recurrence->from_input.columns);
  recurrence->recurrent = plan_workspace(plan, x->dims[1] * recurrence->from_hidden.columns);
  step->run = run_recurrent;
}
