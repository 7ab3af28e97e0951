// Convolutions with a stride of 1 and enough channels take fewer multiplications by Winograd's method.
#include <math.h>

#include "engine/layers.h"
#include "ops/windows.h"

enum { BLOCK_BYTES = 256 * 1024, HEAVY_WEIGHT_BYTES = 768 * 1024, TILE_ROWS = 6 };

typedef struct {
  const Layer *layer;
  Winograd winograd;
  Gemm gemm; // of one point
  int64_t point_count, point_bytes;
  int64_t block_tiles;                  // how many are at the points at a time
  int64_t input_stride, product_stride; // from one point to the next
  const Slot *inputs, *products;        // if each stage is a step
} Convolution;

static Winograd image_at(const Convolution *convolution, int64_t image, int worker) {
  const Layer *layer = convolution->layer;
  Winograd winograd = convolution->winograd;
  winograd.x = (const float *)slot_data(layer->x, worker) + image * tensor_stride(&layer->x->tensor, 0);
  aim_tail(&winograd.tail, layer, worker, image * tensor_stride(&layer->y->tensor, 0), 0);
  return winograd;
}

static void multiply_point(const Step *step, int64_t point, const float *inputs, float *products, int64_t tiles) {
  const Convolution *convolution = step->state;
  Gemm gemm = convolution->gemm;
  gemm.a = inputs + point * convolution->input_stride;
  gemm.weights = (const char *)gemm.weights + point * convolution->point_bytes;
  gemm.tail.y = products + point * convolution->product_stride;
  multiply(step->kernels, &gemm, 0, tiles);
}

// An item is a row of tiles. A block of tiles goes through all three stages while it is in the cache.
static void convolve_rows(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  const Convolution *convolution = step->state;
  const int64_t rows = step->image_items;
  float *inputs = step_scratch(step, worker);
  float *products = inputs + convolution->point_count * convolution->input_stride;
  for (int64_t image = begin / rows; image * rows < end; image++) {
    Winograd winograd = image_at(convolution, image, worker);
    int64_t tile = max64(begin - image * rows, 0) * winograd.tiles_across;
    int64_t end_tile = min64(end - image * rows, rows) * winograd.tiles_across;
    int64_t even_share = ceil_divide(end_tile - tile, ceil_divide(end_tile - tile, convolution->block_tiles));
    for (int64_t count = 0; tile < end_tile; tile += count) {
      count = min64(min64(round_up(even_share, TILE_ROWS), convolution->block_tiles), end_tile - tile);
      step->kernels->evaluate_tiles(&winograd, inputs, convolution->input_stride, tile, tile + count);
      for (int64_t point = 0; point < convolution->point_count; point++)
        multiply_point(step, point, inputs, products, count);
      step->kernels->interpolate_tiles(&winograd, products, convolution->product_stride, tile, tile + count);
    }
  }
}

// ---- One small image with heavy weights: threads share the points, so that each reads only its part of the weights

static void evaluate_image(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  const Convolution *convolution = step->state;
  Winograd winograd = image_at(convolution, 0, worker);
  float *inputs = (float *)slot_data(convolution->inputs, worker) + begin * winograd.channels;
  step->kernels->evaluate_tiles(&winograd, inputs, convolution->input_stride, begin, end);
}

static void multiply_points(const void *context, int64_t begin, int64_t end, int worker) {
  const Convolution *convolution = ((const Step *)context)->state;
  for (int64_t point = begin; point < end; point++) {
    multiply_point(context, point, slot_data(convolution->inputs, worker), slot_data(convolution->products, worker),
                   convolution->block_tiles);
  }
}

static void interpolate_image(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  const Convolution *convolution = step->state;
  Winograd winograd = image_at(convolution, 0, worker);
  float *products = (float *)slot_data(convolution->products, worker) + begin * winograd.filters;
  step->kernels->interpolate_tiles(&winograd, products, convolution->product_stride, begin, end);
}

static void add_stages(Plan *plan, Convolution *convolution) {
  const Layer *layer = convolution->layer;
  const int64_t tiles = convolution->block_tiles;
  const int64_t points = convolution->point_count;
  Slot *inputs = slot_new(plan, (Tensor){DTYPE_FLOAT32, 2, {points, convolution->input_stride}});
  Slot *products = slot_new(plan, (Tensor){DTYPE_FLOAT32, 2, {points, convolution->product_stride}});
  Step *step =
      add_task(plan, "winograd in", evaluate_image, convolution, tiles, points * convolution->winograd.channels);
  step_read(step, layer->x, ANYWHERE);
  convolution->inputs = step_write(step, inputs, ANYWHERE);
  Step *middle = add_task(plan, "winograd", multiply_points, convolution, points,
                          tiles * row_cycles(step->kernels, &convolution->gemm));
  step_read(middle, inputs, ANYWHERE);
  convolution->products = step_write(middle, products, ANYWHERE);
  step = add_task(plan, "winograd out", interpolate_image, convolution, tiles, points * layer->channels);
  step_read(step, products, ANYWHERE);
  bind_layer(step, layer, 0);
  middle->operations = step->operations;
  step->operations = 0;
}

// ---- The filter

// A finite point's row holds its powers, over the product of its distances from the other finite points.
static void fill_matrix(float matrix[MAX_POINTS][MAX_POINTS], int points, int kernel) {
  double at[MAX_POINTS] = {0};
  for (int i = 1; i < points - 1; i++) at[i] = (double)winograd_point(points, (i - 1) / 2) * (i % 2 ? 1 : -1);
  for (int i = 0; i < points - 1; i++) {
    double entry = 1;
    for (int j = 0; j < points - 1; j++) entry /= j == i ? 1 : at[i] - at[j];
    for (int tap = 0; tap < kernel; tap++) matrix[i][tap] = (float)(entry * pow(at[i], tap));
  }
  matrix[points - 1][kernel - 1] = 1;
}

typedef struct {
  const Kernels *kernels;
  const Convolution *convolution;
  FilterTransform transform;
  Matrices matrices;
  Gemm direct;
  const char *source;
  float *panels, *packed; // the first has room for one panel for each worker
} FilterPacker;

static void pack_filter_panels(const void *context, int64_t begin, int64_t end, int worker) {
  const FilterPacker *packer = context;
  const Gemm *gemm = &packer->convolution->gemm;
  float *taps = packer->panels + worker * packer->direct.depth * gemm->panel_width;
  for (int64_t panel = begin, column = begin * gemm->panel_width; panel < end; panel++, column += gemm->panel_width) {
    int64_t width = round_up(min64(gemm->panel_width, gemm->columns - column), packer->kernels->lanes);
    pack_singles(packer->kernels, &packer->direct, &packer->matrices, packer->source, taps, panel);
    packer->kernels->evaluate_filter(&packer->transform, packer->packed + column * gemm->depth,
                                     packer->convolution->point_bytes / (int64_t)sizeof(float), taps,
                                     gemm->depth * width);
  }
}

static const void *pack_filter(Plan *plan, const Convolution *convolution, const Matrices *matrices) {
  const Winograd *winograd = &convolution->winograd;
  uint64_t key[] = {convolution->layer->node->inputs.at[1]->fingerprint, OP_CONV, (uint64_t)winograd->points[0],
                    (uint64_t)winograd->points[1], (uint64_t)convolution->point_bytes};
  const void *packed = plan_find_shared(plan, SLICE_OF(key));
  if (packed) return packed;
  FilterPacker packer = {plan->engine->kernels, convolution, .matrices = *matrices, .direct = gemm_for(matrices)};
  set_packing(packer.kernels, &packer.direct, SINGLES);
  for (int axis = 0; axis < 2; axis++) {
    packer.transform.points[axis] = winograd->points[axis];
    packer.transform.kernel[axis] = (int)(axis ? winograd->columns : winograd->rows).kernel;
    fill_matrix(packer.transform.matrices[axis], winograd->points[axis], packer.transform.kernel[axis]);
  }
  packer.source = computed_bytes(plan, matrices->stored);
  int64_t panel_floats = packer.direct.depth * packer.direct.panel_width;
  packer.panels = arena_buffer(plan->scratch, (size_t)(plan_threads(plan) * panel_floats) * sizeof(float));
  packer.packed = plan_add_shared(plan, SLICE_OF(key), (size_t)(convolution->point_count * convolution->point_bytes));
  pool_run(plan->engine->pool, pack_filter_panels, &packer, panel_count(&packer.direct), grain_for(panel_floats));
  arena_clear(plan->scratch);
  return packer.packed;
}

// ---- Choosing

static int64_t tile_count(const WindowAxis *axis, int points) {
  return ceil_divide(axis->count, points - axis->kernel + 1);
}

static bool can_tile(const WindowAxis *axis, int points) {
  return axis->kernel == 1 ? points == 1 : axis->kernel < points;
}

// For `rows` products with these weights. Heavy ones come from far, so that few rows wait for them.
static double product_cycles(const Kernels *kernels, double rows, double weight_bytes) {
  double arithmetic = rows * weight_bytes / (2.0 * kernels->lanes * sizeof(float));
  return arithmetic + (weight_bytes > HEAVY_WEIGHT_BYTES ? weight_bytes / 8 : weight_bytes / 64);
}

// Returns whether any points beat the direct way. Rounding errors grow with them, so two axes do not both get the most.
static bool choose_points(const Kernels *kernels, Winograd *winograd) {
  static const int choices[] = {1, 4, 6, 8};
  const double cycles_per_value = 2.5; // to move a vector to or from a point
  double tap_bytes = (double)winograd->channels * (double)round_up(winograd->filters, kernels->lanes) * sizeof(float);
  double vectors =
      (double)(ceil_divide(winograd->channels, kernels->lanes) + ceil_divide(winograd->filters, kernels->lanes));
  double filled =
      (double)round_up(winograd->filters, kernels->lanes / 2) / (double)round_up(winograd->filters, kernels->lanes);
  double best = 0.85 * filled *
                product_cycles(kernels, (double)winograd->rows.count * (double)winograd->columns.count,
                               (double)(winograd->rows.kernel * winograd->columns.kernel) * tap_bytes);
  for (const int *down = choices; down < choices + COUNT_OF(choices); down++) {
    for (const int *across = choices; across < choices + COUNT_OF(choices); across++) {
      int points = *down * *across;
      if (!can_tile(&winograd->rows, *down) || !can_tile(&winograd->columns, *across) || points > 36) continue;
      double tiles = (double)tile_count(&winograd->rows, *down) * (double)tile_count(&winograd->columns, *across);
      double cycles = product_cycles(kernels, tiles, points * tap_bytes) + tiles * points * vectors * cycles_per_value;
      if (cycles >= best) continue;
      best = cycles;
      winograd->points[0] = *down;
      winograd->points[1] = *across;
    }
  }
  return winograd->points[0];
}

// A graph that is run as it stands is run once, and to be compared: the filter's transform would not be repaid.
static bool is_eligible(const Plan *plan, const Layer *layer) {
  const Node *node = layer->node;
  if (node->op != OP_CONV || spatial_rank(node) != 2 || node->attributes.groups > 1) return false;
  bool is_dense = !window_is_dilated(node) && node->attributes.strides[0] == 1 && node->attributes.strides[1] == 1;
  return is_dense && node->inputs.at[1]->is_constant && !sums_codes(layer) && !plan->engine->is_literal &&
         layer->channels >= plan->engine->kernels->lanes / 2;
}

// A stride that is an odd number of cache lines spreads the points over the cache's sets.
static int64_t point_stride(int64_t floats) {
  enum { LINE = SLOT_ALIGNMENT / sizeof(float) };
  return (ceil_divide(floats, LINE) | 1) * LINE;
}

bool add_winograd(Plan *plan, Layer *layer) {
  if (!is_eligible(plan, layer)) return false;
  const Kernels *kernels = plan->engine->kernels;
  Winograd winograd = {.channels = layer->x->tensor.dims[3],
                       .filters = layer->channels,
                       .rows = window_axis(layer, 0),
                       .columns = window_axis(layer, 1)};
  if (!choose_points(kernels, &winograd)) return false;
  winograd.tiles_across = tile_count(&winograd.columns, winograd.points[1]);
  Convolution *convolution = NEW(plan->arena, Convolution);
  *convolution = (Convolution){layer, winograd, .point_count = winograd.points[0] * winograd.points[1]};
  convolution->gemm =
      gemm_for(&(Matrices){.depth_rank = 1, .depth = {{winograd.channels}}, .columns = {winograd.filters}});
  set_packing(kernels, &convolution->gemm, SINGLES);
  convolution->point_bytes = packed_bytes(kernels, &convolution->gemm);
  Matrices matrices = matrices_in(&layer->weights, 0, 0, 1);
  convolution->gemm.weights = pack_filter(plan, convolution, &matrices);

  const int64_t images = layer->x->tensor.dims[0];
  const int64_t rows = tile_count(&winograd.rows, winograd.points[0]);
  const int64_t tiles = rows * winograd.tiles_across;
  const int64_t weight_bytes = convolution->point_count * convolution->point_bytes;
  const int64_t tile_bytes = convolution->point_count * (winograd.channels + winograd.filters) * (int64_t)sizeof(float);
  const bool is_heavy = weight_bytes > HEAVY_WEIGHT_BYTES;
  int64_t block = is_heavy ? 12 * TILE_ROWS : clamp64(BLOCK_BYTES / tile_bytes / TILE_ROWS, 2, 8) * TILE_ROWS;
  bool has_stages =
      plan_threads(plan) > 1 && images == 1 && (rows < plan_threads(plan) || (is_heavy && tiles < 2 * block));
  convolution->block_tiles = has_stages ? tiles : min64(block, tiles);
  convolution->input_stride = point_stride(convolution->block_tiles * winograd.channels);
  convolution->product_stride = point_stride(convolution->block_tiles * winograd.filters);
  if (has_stages) {
    add_stages(plan, convolution);
    return true;
  }
  int64_t tile_cycles = convolution->point_count * row_cycles(kernels, &convolution->gemm);
  Step *step =
      add_task(plan, "winograd", convolve_rows, convolution, images * rows, winograd.tiles_across * tile_cycles);
  step->image_items = rows;
  step->least_items = ceil_divide(block, winograd.tiles_across);
  step->grain = max64(step->grain, min64(step->least_items, step->items / plan_threads(plan)));
  step->weight_bytes = weight_bytes + block * tile_bytes;
  step_reserve(step, convolution->point_count * (convolution->input_stride + convolution->product_stride) *
                         (int64_t)sizeof(float));
  int64_t tile_height = winograd.points[0] - winograd.rows.kernel + 1;
  step_read(step, layer->x, window_reach(layer->x, &winograd.rows, tile_height));
  bind_layer(step, layer, tile_height * tensor_stride(&layer->y->tensor, 1));
  return true;
}
