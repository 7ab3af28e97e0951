// Matrix products and the convolutions that are products.
#include "engine/copies.h"
#include "engine/layers.h"
#include "engine/steps.h"
#include "ir/loop.h"
#include "ops/windows.h"

// For each image, or each matrix of a batch, a product for each group.
typedef struct {
  const Layer *layer;
  Gemm gemm;
  const Slot *weights;
  Loop images; // the offset in x, and the number of the first matrix of weights
  int64_t image_count, image_rows;
  int64_t groups, group_inputs;
  int64_t element_size, matrix_bytes;
  Slot *offsets; // in place of the tail's, if they depend on a zero point that is computed
} Products;

static inline void aim_product(Gemm *gemm, const Products *products, int64_t image, int64_t group, int worker) {
  const Layer *layer = products->layer;
  int64_t start = group * products->group_inputs;
  int64_t matrix = group;
  if (image) {
    Cursor at = loop_seek(&products->images, image);
    start += at.offsets[0];
    matrix += at.offsets[1];
  }
  *gemm = products->gemm;
  gemm->a = (const char *)slot_data(layer->x, worker) + start * products->element_size;
  gemm->weights = (const char *)slot_data(products->weights, worker) + matrix * products->matrix_bytes;
  int64_t channel = group * gemm->columns;
  aim_tail(&gemm->tail, layer, worker, image * products->image_rows * gemm->y_stride + channel, channel);
  if (products->offsets) gemm->tail.offsets = (const int32_t *)slot_data(products->offsets, worker) + channel;
}

// An item is a line of rows.
static void multiply_lines(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  const Products *products = step->state;
  const int64_t lines = step->image_items;
  for (int64_t image = begin < lines ? 0 : begin / lines; image * lines < end; image++) {
    for (int64_t group = 0; group < products->groups; group++) {
      Gemm gemm;
      aim_product(&gemm, products, image, group, worker);
      multiply(step->kernels, &gemm, max64(begin - image * lines, 0) * gemm.line_rows,
               min64(end - image * lines, lines) * gemm.line_rows);
    }
  }
}

// An item is a panel, so that each thread reads only its share of the weights.
static void multiply_panels(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  const Products *products = step->state;
  const int64_t panels = panel_count(&products->gemm);
  for (int64_t item = begin; item < end; item++) {
    for (int64_t image = 0; image < products->image_count; image++) {
      Gemm gemm;
      aim_product(&gemm, products, image, item / panels, worker);
      kernel_for(step->kernels, &gemm)(&gemm, item % panels, 0, products->image_rows);
    }
  }
}

// ---- Geometry

// Only a planned slot can be read past its end.
static bool needs_room(const Plan *plan, const Layer *layer, int64_t run_length) {
  return sums_codes(layer) && !plan->engine->kernels->multiplies_shorts && run_length % QUADS;
}

static void widen_input(Plan *plan, Layer *layer) {
  Slot *bytes = layer->x;
  layer->x = slot_new(plan, bytes->tensor);
  layer->x->tensor.dtype = DTYPE_INT16;
  add_cast(plan, layer->x, bytes);
}

static void pad_input(Plan *plan, Layer *layer, Tensor padded, const int64_t *before) {
  int32_t *zero = NEW(plan->arena, int32_t);
  memset(zero, layer->stored_zero_point, sizeof *zero);
  Slot *filler = slot_holding(plan, (Tensor){padded.dtype, .data = zero});
  if (layer->computed_zero_point) add_cast(plan, filler = slot_new(plan, filler->tensor), layer->computed_zero_point);
  Slot *x = layer->x;
  layer->x = slot_new(plan, padded);
  add_padding(plan, layer->x, x, before, FILL_CONSTANT, filler);
}

// These two return how many elements of x a line reaches; 0 if an image of the result may read another of x.

static int64_t arrange_matmul(Plan *plan, Layer *layer, Products *products, int64_t matrix_count) {
  const Gemm *gemm = &products->gemm;
  if (needs_room(plan, layer, gemm->run_length)) pad_input(plan, layer, layer->x->tensor, (int64_t[MAX_RANK]){0});
  if (matrix_count == 1) return gemm->run_length;
  Tensor shapes[] = {layer->y->tensor, layer->x->tensor, tensor_view(input_type(layer->node, 1), NULL)};
  for (int i = 0; i < COUNT_OF(shapes); i++) shapes[i].rank -= 2;
  Loop batch = loop_broadcasting((const Tensor *[]){&shapes[0], &shapes[1], &shapes[2]}, COUNT_OF(shapes));
  int64_t matrix_size = tensor_product(&layer->x->tensor, shapes[1].rank, shapes[1].rank + 2);
  for (const Level *level = batch.levels; level < batch.levels + batch.rank; level++)
    loop_nest(&products->images, (Level){level->size, {level->strides[1] * matrix_size, level->strides[2]}});
  return tensor_count(&shapes[0]) == tensor_count(&shapes[1]) ? gemm->run_length : 0;
}

// The offset of each position of the levels from `first` on.
static const int64_t *list_offsets(Arena *arena, const Loop *loop, int first, int64_t *count) {
  *count = 1;
  for (int i = first; i < loop->rank; i++) *count *= loop->levels[i].size;
  int64_t *offsets = NEW_ARRAY(arena, int64_t, *count);
  int64_t inside = 1;
  for (int i = loop->rank - 1; i >= first; inside *= loop->levels[i--].size) {
    for (int64_t at = inside; at < inside * loop->levels[i].size; at++)
      offsets[at] = offsets[at - inside] + loop->levels[i].strides[0];
  }
  return offsets;
}

// The input is padded by a step of its own, so every window has the same runs.
static int64_t arrange_conv(Plan *plan, Layer *layer, Products *products) {
  enum { LEAST_IMAGE_ROWS = 24 };
  Gemm *gemm = &products->gemm;
  Tensor x = layer->x->tensor;
  const int last = x.rank - 1;
  WindowAxis axes[MAX_RANK];
  int64_t before[MAX_RANK] = {0};
  for (int axis = 1; axis < last; axis++) {
    const WindowAxis own = axes[axis] = window_axis(layer, axis - 1);
    before[axis] = own.before;
    x.dims[axis] = max64(own.before + own.size, (own.count - 1) * own.stride + (own.kernel - 1) * own.dilation + 1);
  }
  products->group_inputs = x.dims[last] / products->groups;
  bool is_padded = !tensor_same_shape(&x, &layer->x->tensor);
  if (is_padded) pad_input(plan, layer, x, before);

  Loop windows = {0};
  Loop taps = {0};
  loop_nest(&windows, (Level){x.dims[0], {tensor_stride(&x, 0)}});
  for (int axis = 1; axis < last; axis++) {
    loop_nest(&windows, (Level){axes[axis].count, {axes[axis].stride * tensor_stride(&x, axis)}});
    loop_nest(&taps, (Level){axes[axis].kernel, {axes[axis].dilation * tensor_stride(&x, axis)}});
  }
  loop_nest(&taps, (Level){products->group_inputs, {1}});
  gemm->run_length = taps.rank && loop_row(&taps).strides[0] == 1 ? taps.levels[--taps.rank].size : 1;
  gemm->run_starts = list_offsets(plan->arena, &taps, 0, &gemm->run_count);
  if (!is_padded && needs_room(plan, layer, gemm->run_length)) pad_input(plan, layer, x, before);

  bool has_images = windows.rank > 1 && windows.levels[0].size == x.dims[0] &&
                    tensor_product(&layer->y->tensor, 1, last) >= LEAST_IMAGE_ROWS;
  if (has_images) loop_nest(&products->images, windows.levels[0]);
  gemm->line_stride = windows.rank ? windows.levels[has_images].strides[0] : 1;
  gemm->row_starts = list_offsets(plan->arena, &windows, has_images + 1, &gemm->line_rows);
  gemm->y_stride = layer->channels;
  return gemm->row_starts[gemm->line_rows - 1] + gemm->run_starts[gemm->run_count - 1] + gemm->run_length +
         x.dims[last] - products->group_inputs;
}

// ---- Zero points: sum (a - z)(w - u) = sum a w - u sum a - z sum (w - u), of which the last is known beforehand

typedef struct {
  const Products *products;
  const int32_t *weight_sums;
} Correction;

static void correct_offsets(const Step *step) {
  const Correction *correction = step->state;
  const Layer *layer = correction->products->layer;
  const int32_t zero_point = (int32_t) * (const float *)slot_data(layer->computed_zero_point, 0);
  int32_t *offsets = slot_data(correction->products->offsets, 0);
  for (int64_t i = 0; i < layer->channels; i++)
    offsets[i] = layer->tail.offsets[i] - zero_point * correction->weight_sums[i];
}

// Returns the slot of the offsets, if they need one.
static Slot *set_input_zero_point(Plan *plan, Layer *layer, Products *products, int32_t weight_zero_point) {
  const Gemm *gemm = &products->gemm;
  int32_t *offsets = (int32_t *)layer->tail.offsets;
  int32_t *weight_sums = layer->computed_zero_point ? NEW_ARRAY(plan->arena, int32_t, layer->channels) : NULL;
  for (int64_t group = 0, channel = 0; group < products->groups; group++) {
    const int32_t *sums = packed_sums(plan->engine->kernels, gemm, group);
    for (int64_t i = 0; i < gemm->columns; i++, channel++) {
      int32_t sum = (int32_t)(sums[i] - gemm->run_count * gemm->run_length * weight_zero_point);
      offsets[channel] -= layer->zero_point * sum;
      if (weight_sums) weight_sums[channel] = sum;
    }
  }
  if (!weight_sums) return NULL;
  Correction *correction = arena_copy(plan->arena, &(Correction){products, weight_sums}, sizeof *correction);
  Step *step = add_step(plan, "zero point", correct_offsets, correction);
  step_read(step, layer->computed_zero_point, ANYWHERE);
  return step_write(step, slot_new(plan, (Tensor){DTYPE_INT32, 1, {layer->channels}}), ANYWHERE);
}

static void set_zero_points(Plan *plan, Layer *layer, Products *products) {
  Gemm *gemm = &products->gemm;
  int32_t weight_zero_point = layer->weights.quantization->zero_points[0];
  if (layer->weights.stored->type.dtype == DTYPE_UINT8) weight_zero_point -= 128;
  products->offsets = set_input_zero_point(plan, layer, products, weight_zero_point);
  gemm->flips = layer->flips;
  if (weight_zero_point == 0) return;
  void *column = NEW_ARRAY(plan->arena, int16_t, gemm->depth);
  for (int64_t start = 0; start < gemm->depth; start += gemm->depth / gemm->run_count) {
    for (int64_t at = start; at < start + gemm->run_length; at++) {
      if (products->element_size == 1) ((int8_t *)column)[at] = (int8_t)weight_zero_point;
      if (products->element_size == 2) ((int16_t *)column)[at] = (int16_t)weight_zero_point;
    }
  }
  gemm->weight_zero_point = column;
}

static const char *packing_name(Packing packing) {
  return packing == SINGLES ? "gemm" : packing == PAIRS ? "gemm by pairs" : packing == QUADS ? "int8 gemm" : "dots";
}

static bool shares_panels(const Plan *plan, const Products *products, int64_t matrix_count) {
  int64_t panels = products->groups * panel_count(&products->gemm);
  int64_t lines = products->image_count * products->image_rows / products->gemm.line_rows;
  int threads = plan_threads(plan);
  if (threads == 1 || matrix_count > products->groups || panels < threads) return false;
  bool is_even = panels % threads == 0 || panels >= 4 * threads;
  return lines < threads || (is_even && products->groups * products->matrix_bytes > slot_bytes(products->layer->x));
}

void add_product(Plan *plan, Layer *layer) {
  enum { LEAST_ROWS = 48, TILE_MULTIPLE = 24 };
  const Kernels *kernels = plan->engine->kernels;
  const Node *node = layer->node;
  bool is_matmul = node->op == OP_MATMUL;
  Products *products = NEW(plan->arena, Products);
  *products = (Products){layer, .groups = is_matmul ? 1 : node->attributes.groups};
  Matrices matrices = matrices_in(&layer->weights, is_matmul ? layer->weights.rank - 2 : 0, weight_channel_axis(node),
                                  products->groups);
  Gemm *gemm = &products->gemm;
  *gemm = gemm_for(&matrices);
  int64_t extent =
      is_matmul ? arrange_matmul(plan, layer, products, matrices.count) : arrange_conv(plan, layer, products);
  if (sums_codes(layer) && kernels->multiplies_shorts) widen_input(plan, layer);
  const int64_t size = products->element_size = dtype_size(layer->x->tensor.dtype);
  loop_end_rows(&products->images);
  products->image_count = loop_row_count(&products->images);
  int64_t rows = tensor_count(&layer->y->tensor) / layer->channels;
  products->image_rows = rows / products->image_count;
  gemm->has_one_row = products->image_rows == 1;

  set_packing(kernels, gemm,
              sums_codes(layer) ? QUADS : choose_packing(kernels, gemm, &matrices, products->image_rows));
  Slot *weights = pack_weights(plan, gemm, &matrices);
  products->matrix_bytes = packed_bytes(kernels, gemm);
  gemm->weights = weights->tensor.data;
  if (sums_codes(layer)) set_zero_points(plan, layer, products);

  const char *name = packing_name(gemm->packing);
  int64_t cycles = row_cycles(kernels, gemm);
  Step *step = NULL;
  if (shares_panels(plan, products, matrices.count)) {
    int64_t panels = panel_count(gemm);
    step = add_task(plan, name, multiply_panels, products, products->groups * panels, max64(rows, 4) * cycles / panels);
    bind_layer(step, layer, 0);
  } else {
    step = add_task(plan, name, multiply_lines, products, rows / gemm->line_rows,
                    products->groups * gemm->line_rows * cycles);
    step->image_items = products->image_rows / gemm->line_rows;
    step->least_items = ceil_divide(LEAST_ROWS, gemm->line_rows);
    step->grain = max64(step->grain, ceil_divide(TILE_MULTIPLE, gemm->line_rows));
    step->weight_bytes = products->groups * products->matrix_bytes;
    bind_layer(step, layer, gemm->line_rows * layer->channels);
  }
  step_read(step, layer->x, (Reach){gemm->line_stride * size, 0, extent * size});
  step_read(step, products->offsets, ANYWHERE);
  products->weights = step_read(step, weights, ANYWHERE);
}
