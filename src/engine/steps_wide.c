// Products of float64, int32 and int64, which are too rare to be packed. An item is a row of the result.
#include "engine/steps.h"
#include "ir/loop.h"

typedef struct {
  const Slot *a, *b, *y;
  Loop batch; // the numbers of the matrices of the result, and of its two operands
} Operands;

static void multiply_rows(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  const Operands *operands = step->state;
  const Tensor *b = &operands->b->tensor;
  const int64_t size = dtype_size(b->dtype);
  const int64_t rows = step->image_items;
  WideProduct product = {b->dtype, b->dims[b->rank - 2], b->dims[b->rank - 1]};
  for (int64_t count = 0; begin < end; begin += count) {
    const Cursor at = loop_seek(&operands->batch, begin / rows);
    count = min64(rows - begin % rows, end - begin);
    product.a =
        (const char *)slot_data(operands->a, worker) + (at.offsets[1] * rows + begin % rows) * product.depth * size;
    product.b = (const char *)slot_data(operands->b, worker) + at.offsets[2] * product.depth * product.columns * size;
    product.y = (char *)slot_data(operands->y, worker) + begin * product.columns * size;
    step->kernels->wide_product(&product, count);
  }
}

bool is_wide_product(const Node *node) {
  return node->op == OP_MATMUL && node_has_only(node, INDEX_TYPES | DTYPE_BIT(DTYPE_FLOAT64));
}

bool is_plain_product(const Node *node) {
  return !node->attributes.transpose_a && !node->attributes.transpose_b && !node_input(node, 2);
}

bool prepare_wide_product(Plan *plan, const Node *node) {
  if (!is_plain_product(node)) return false;
  Slot *slots[] = {slot_of(plan, node->outputs.at[0]), slot_of(plan, node->inputs.at[0]),
                   slot_of(plan, node->inputs.at[1])};
  Tensor batches[COUNT_OF(slots)];
  for (int i = 0; i < COUNT_OF(slots); i++) {
    batches[i] = slots[i]->tensor;
    batches[i].rank -= 2;
  }
  Operands *operands = NEW(plan->arena, Operands);
  *operands =
      (Operands){slots[1], slots[2], slots[0],
                 loop_broadcasting((const Tensor *[]){&batches[0], &batches[1], &batches[2]}, COUNT_OF(batches))};
  loop_end_rows(&operands->batch);
  const int64_t rows = batches[0].dims[batches[0].rank];
  const int64_t row_terms = tensor_count(&slots[2]->tensor) / tensor_count(&batches[2]);
  Step *step = add_task(plan, "wide product", multiply_rows, operands, tensor_count(&batches[0]) * rows, row_terms / 4);
  step->image_items = rows;
  step->operations = 2 * (double)step->items * (double)row_terms;
  step_read(step, slots[1], ANYWHERE);
  step_read(step, slots[2], ANYWHERE);
  step_write(step, slots[0], ANYWHERE);
  return true;
}
