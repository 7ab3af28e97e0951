// Matrix products and the convolutions that are products.
#include "base/numbers.h"
#include "engine/packing.h"
#include "ops/compose.h"
#include "ops/windows.h"

// Several products of one size: the groups of a convolution, or the matrices of a batch.
typedef struct {
  Gemm gemm;
  int64_t rows, count;
  Loop batch;     // over the products: the offsets in c and a, the number of the weight, and the offset in the bias
  Matrix matrix;  // of a weight that is packed at each run
  Tensor *packed; // room for one such weight for each thread
} Products;

static Gemm product_at(const Step *step, int64_t index, int worker) {
  const Products *products = step->state;
  const Kernels *kernels = step->engine->kernels;
  Cursor at = loop_seek(&products->batch, index);
  Gemm gemm = products->gemm;
  gemm.a = floats_of(step->inputs[0]) + at.offsets[1];
  gemm.c = (float *)step->outputs[0]->data + at.offsets[0];
  if (step->residual) gemm.residual = floats_of(step->residual) + at.offsets[0];
  if (step->inputs[2]) gemm.bias = floats_of(step->inputs[2]) + at.offsets[3];
  if (!products->packed) {
    gemm.weights += at.offsets[2] * packed_count(kernels, &gemm);
    return gemm;
  }
  float *packed = (float *)products->packed->data + worker * packed_count(kernels, &gemm);
  pack_matrix(kernels, &gemm, &products->matrix, floats_of(step->inputs[1]) + at.offsets[2] * gemm.depth * gemm.columns,
              packed);
  gemm.weights = packed;
  return gemm;
}

static void run_some_products(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  for (int64_t index = begin; index < end; index++) {
    Gemm gemm = product_at(step, index, worker);
    multiply(step->engine->kernels, &gemm, ((const Products *)step->state)->rows);
  }
}

static void run_products(const Step *step) {
  const Products *products = step->state;
  const Engine *engine = step->engine;
  if (products->count >= 2 * (int64_t)pool_size(engine->pool)) {
    int64_t cost = products->rows * packed_count(engine->kernels, &products->gemm) / engine->kernels->lanes;
    pool_run(engine->pool, run_some_products, step, products->count, grain_for(cost));
    return;
  }
  for (int64_t index = 0; index < products->count; index++) {
    Gemm gemm = product_at(step, index, 0);
    multiply_in_parallel(engine, &gemm, products->rows);
  }
}

// See matrix_in() for the arguments.
static void prepare_weight(Step *step, Products *products, int first_axis, int column_axis, int64_t count) {
  const Value *weight = step->node->inputs.at[1];
  const Engine *engine = step->engine;
  if (weight->is_constant) {
    products->gemm = pack_constant(step->plan, weight, first_axis, column_axis, count);
    return;
  }
  bind_input(step, 1);
  products->matrix = matrix_in(step->inputs[1], axes_range(0, weight->type.rank), first_axis, column_axis, count);
  products->gemm = gemm_for(engine->kernels, &products->matrix);
  products->packed =
      plan_workspace(step->plan, pool_size(engine->pool) * packed_count(engine->kernels, &products->gemm));
}

static void prepare_matmul(Step *step, Products *products) {
  Tensor shapes[] = {*step->outputs[0], *step->inputs[0], tensor_view(input_type(step->node, 1), NULL)};
  int first_axis = shapes[2].rank - 2;
  prepare_weight(step, products, first_axis, first_axis + !step->node->attributes.transpose_b, 1);
  const Gemm *gemm = &products->gemm;
  bool has_one_weight = tensor_product(&shapes[2], 0, first_axis) == 1;
  products->rows = has_one_weight ? tensor_count(&shapes[0]) / gemm->columns : shapes[0].dims[shapes[0].rank - 2];
  if (has_one_weight) return;
  for (int i = 0; i < COUNT_OF(shapes); i++) shapes[i].rank -= 2;
  products->batch = loop_broadcasting((const Tensor *[]){&shapes[0], &shapes[1], &shapes[2]}, COUNT_OF(shapes));
  for (int i = 0; i < products->batch.rank; i++) {
    products->batch.levels[i].strides[0] *= products->rows * gemm->columns;
    products->batch.levels[i].strides[1] *= products->rows * gemm->depth;
  }
}

// The offset of each position of a loop, in its first operand.
static const int64_t *list_offsets(Arena *arena, Loop loop) {
  loop_end_rows(&loop);
  int64_t count = loop_row_count(&loop);
  int64_t *offsets = NEW_ARRAY(arena, int64_t, count);
  Cursor cursor = {0};
  for (int64_t i = 0; i < count; i++, loop_advance(&loop, &cursor)) offsets[i] = cursor.offsets[0];
  return offsets;
}

// The input is already padded, so every window has the same runs.
static void prepare_conv(Step *step, Products *products) {
  const Attributes *attributes = &step->node->attributes;
  const Tensor *x = step->inputs[0];
  const Tensor *y = step->outputs[0];
  int last = x->rank - 1;
  prepare_weight(step, products, 0, 0, attributes->groups);
  Gemm *gemm = &products->gemm;
  int64_t group_inputs = x->dims[last] / attributes->groups;
  products->rows = tensor_product(y, 0, last);
  gemm->c_stride = y->dims[last];
  loop_nest(&products->batch, (Level){attributes->groups, {gemm->columns, group_inputs, 1, gemm->columns}});

  Loop windows = {0};
  Loop taps = {0};
  loop_nest(&windows, (Level){x->dims[0], {tensor_stride(x, 0)}});
  for (int axis = 1; axis < last; axis++) {
    loop_nest(&windows, (Level){y->dims[axis], {attributes->strides[axis - 1] * tensor_stride(x, axis)}});
    loop_nest(&taps, (Level){attributes->kernel[axis - 1], {attributes->dilations[axis - 1] * tensor_stride(x, axis)}});
  }
  loop_nest(&taps, (Level){group_inputs, {1}});
  gemm->run_length = taps.rank && loop_row(&taps).strides[0] == 1 ? taps.levels[--taps.rank].size : 1;
  gemm->run_starts = list_offsets(step->plan->arena, taps);
  gemm->a_stride = loop_row(&windows).strides[0];
  if (windows.rank > 1) gemm->row_starts = list_offsets(step->plan->arena, windows);
}

void prepare_product(Step *step) {
  Products *products = step->state = NEW(step->plan->arena, Products);
  bind_input(step, 0);
  bind_input(step, 2);
  (step->node->op == OP_MATMUL ? prepare_matmul : prepare_conv)(step, products);
  products->gemm.activation = step->activation;
  loop_end_rows(&products->batch);
  products->count = loop_row_count(&products->batch);
  step->run = run_products;
}

// ---- Transposed convolution: each input pixel times the whole filter, and then the overlapping patches summed.

typedef struct {
  Gemm gemm;
  Tensor *patches;
} Transposed;

static void add_patch_rows(const Step *step, float *row, const float *patches, int64_t tap_row) {
  const Attributes *attributes = &step->node->attributes;
  const Tensor *y = step->outputs[0];
  int64_t channels = y->dims[3];
  int64_t stride = attributes->strides[1];
  int64_t patch_size = ((const Transposed *)step->state)->gemm.columns;
  for (int64_t tap = 0; tap < attributes->kernel[1]; tap++) {
    int64_t shift = tap * attributes->dilations[1] - attributes->pad_begin[1];
    int64_t first = max64(ceil_divide(-shift, stride), 0);
    int64_t end = min64(ceil_divide(y->dims[2] - shift, stride), step->inputs[0]->dims[2]);
    if (first >= end) continue;
    float *sums = row + (first * stride + shift) * channels;
    Binary add = {OP_ADD, .y = sums, .a = sums,
                  .b = patches + first * patch_size + (tap_row * attributes->kernel[1] + tap) * channels};
    add.loop = (Loop){2, {{end - first, {stride * channels, stride * channels, patch_size}}, {channels, {1, 1, 1}}}};
    step->engine->kernels->binary(&add, 0, (end - first) * channels);
  }
}

static void sum_patches(const void *context, int64_t begin, int64_t end, int worker) {
  static const float zero = 0;
  const Step *step = context;
  const Transposed *transposed = step->state;
  const Attributes *attributes = &step->node->attributes;
  const Tensor *x = step->inputs[0];
  const Tensor *y = step->outputs[0];
  Loop start = {0};
  loop_nest(&start, (Level){y->dims[2], {y->dims[3], 0}});
  loop_nest(&start, (Level){y->dims[3], {1, step->inputs[2] != NULL}});
  for (int64_t index = begin; index < end; index++) {
    float *row = (float *)y->data + index * tensor_stride(y, 1);
    loop_copy(&start, row, step->inputs[2] ? step->inputs[2]->data : &zero, sizeof(float));
    for (int64_t tap = 0; tap < attributes->kernel[0]; tap++) {
      int64_t spread = index % y->dims[1] + attributes->pad_begin[0] - tap * attributes->dilations[0];
      int64_t source = spread / attributes->strides[0];
      if (spread < 0 || spread % attributes->strides[0] || source >= x->dims[1]) continue;
      int64_t pixel = (index / y->dims[1] * x->dims[1] + source) * x->dims[2];
      add_patch_rows(step, row, floats_of(transposed->patches) + pixel * transposed->gemm.columns, tap);
    }
  }
}

static void run_transposed(const Step *step) {
  const Transposed *transposed = step->state;
  const Tensor *y = step->outputs[0];
  Gemm gemm = transposed->gemm;
  gemm.a = step->inputs[0]->data;
  gemm.c = transposed->patches->data;
  multiply_in_parallel(step->engine, &gemm, tensor_product(step->inputs[0], 0, 3));
  pool_run(step->engine->pool, sum_patches, step, tensor_product(y, 0, 2), grain_for(tensor_stride(y, 1)));
}

void prepare_transposed(Step *step) {
  Plan *plan = step->plan;
  Value *filter = step->node->inputs.at[1];
  if (spatial_rank(step->node) != 2 || !filter->is_constant) return;
  Transposed *transposed = step->state = NEW(plan->arena, Transposed);
  bind_input(step, 0);
  bind_input(step, 2);
  Builder *builder = builder_new(&(Pass){.arena = plan->arena});
  const Value *matrix = reshape(builder, filter, INTEGERS_OF(builder, step->inputs[0]->dims[3], -1));
  transposed->gemm = pack_constant(plan, matrix, 0, 1, 1);
  transposed->patches =
      plan_workspace(plan, checked_multiply(tensor_product(step->inputs[0], 0, 3), transposed->gemm.columns));
  step->run = run_transposed;
}
