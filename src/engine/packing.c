#include "engine/packing.h"

#include "base/numbers.h"
#include "ops/constant.h"

Matrix matrix_in(const Tensor *stored, Axes order, int first_axis, int column_axis, int64_t count) {
  Matrix matrix = {0};
  for (int axis = first_axis; axis < stored->rank; axis++) {
    struct MatrixAxis *side = axis == column_axis ? &matrix.columns : &matrix.depth[matrix.depth_rank++];
    *side = (struct MatrixAxis){stored->dims[order.at[axis]], tensor_stride(stored, order.at[axis])};
  }
  matrix.columns.size /= count;
  return matrix;
}

Gemm gemm_for(const Kernels *kernels, const Matrix *matrix) {
  static const int64_t one_run[] = {0};
  Gemm gemm = {.run_starts = one_run, .depth = 1, .columns = matrix->columns.size, .c_stride = matrix->columns.size};
  for (int i = 0; i < matrix->depth_rank; i++) gemm.depth *= matrix->depth[i].size;
  gemm.run_length = gemm.a_stride = gemm.depth;
  // Panels are as even as can be: a narrow one makes poor use of each element of `a`.
  int64_t vectors = ceil_divide(gemm.columns, kernels->lanes);
  gemm.panel_width = ceil_divide(vectors, ceil_divide(vectors, kernels->panel_vectors)) * kernels->lanes;
  return gemm;
}

int64_t packed_count(const Kernels *kernels, const Gemm *gemm) {
  return gemm->depth * round_up(gemm->columns, kernels->lanes);
}

static void pack_panel(const Kernels *kernels, const Gemm *gemm, const Matrix *matrix, const char *source,
                       float *packed, int64_t panel) {
  int64_t column = panel * gemm->panel_width;
  int64_t width = min64(gemm->panel_width, gemm->columns - column);
  int64_t padded_width = round_up(width, kernels->lanes);
  packed += column * gemm->depth;
  if (width < padded_width) memset(packed, 0, (size_t)(gemm->depth * padded_width) * sizeof *packed);
  Loop loop = {0};
  int64_t rows_inside = gemm->depth;
  for (int i = 0; i < matrix->depth_rank; i++) {
    rows_inside /= matrix->depth[i].size;
    loop_nest(&loop, (Level){matrix->depth[i].size, {rows_inside * padded_width, matrix->depth[i].stride}});
  }
  loop_nest(&loop, (Level){width, {1, matrix->columns.stride}});
  loop_copy(&loop, packed, source + column * matrix->columns.stride * (int64_t)sizeof(float), sizeof(float));
}

static int64_t panel_count(const Gemm *gemm) { return ceil_divide(gemm->columns, gemm->panel_width); }

void pack_matrix(const Kernels *kernels, const Gemm *gemm, const Matrix *matrix, const void *source, float *packed) {
  for (int64_t panel = 0; panel < panel_count(gemm); panel++) pack_panel(kernels, gemm, matrix, source, packed, panel);
}

// ---- Constants

typedef struct {
  const Kernels *kernels;
  const Gemm *gemm;
  Matrix matrix;
  const char *source;
  int64_t matrix_stride; // in the source
  float *packed;
} Packing;

static void pack_panels(const void *context, int64_t begin, int64_t end, int worker) {
  const Packing *packing = context;
  int64_t panels = panel_count(packing->gemm);
  for (int64_t item = begin; item < end; item++) {
    const char *source = packing->source + item / panels * packing->matrix_stride * (int64_t)sizeof(float);
    float *packed = packing->packed + item / panels * packed_count(packing->kernels, packing->gemm);
    pack_panel(packing->kernels, packing->gemm, &packing->matrix, source, packed, item % panels);
  }
}

Gemm pack_constant(Plan *plan, const Value *constant, int first_axis, int column_axis, int64_t count) {
  Engine *engine = plan->engine;
  // A weight that is only a transposition of another is packed straight from that one.
  const Node *recipe = constant->data || first_axis ? NULL : constant->producer;
  bool is_transposed = recipe && recipe->op == OP_TRANSPOSE;
  const Value *stored = is_transposed ? recipe->inputs.at[0] : constant;
  Tensor shape = tensor_view(&stored->type, NULL);
  Axes order = is_transposed ? recipe->attributes.axes : axes_range(0, shape.rank);
  Matrix matrix = matrix_in(&shape, order, first_axis, column_axis, count);
  Gemm gemm = gemm_for(engine->kernels, &matrix);
  count *= tensor_product(&shape, 0, first_axis);

  int64_t size = count * packed_count(engine->kernels, &gemm);
  uint64_t key[] = {constant->fingerprint, (uint64_t)column_axis, (uint64_t)count, (uint64_t)size};
  gemm.weights = plan_find_shared(plan, SLICE_OF(key));
  if (gemm.weights) return gemm;
  Packing packing = {engine->kernels, &gemm, matrix, constant_bytes(plan->scratch, stored)};
  packing.matrix_stride =
      first_axis ? tensor_stride(&shape, first_axis - 1) : matrix.columns.size * matrix.columns.stride;
  gemm.weights = packing.packed = plan_add_shared(plan, SLICE_OF(key), (size_t)size * sizeof(float));
  pool_run(engine->pool, pack_panels, &packing, count * panel_count(&gemm), grain_for(gemm.depth * gemm.panel_width));
  arena_clear(plan->scratch);
  return gemm;
}

// ---- Products

typedef struct {
  const Kernels *kernels;
  const Gemm *gemm;
  int64_t rows, band_rows, panels;
} Tiling;

// Each band of rows meets every panel while its inputs and results are in the cache.
static Tiling tile_product(const Kernels *kernels, const Gemm *gemm, int64_t rows, int threads) {
  enum { BAND_FLOATS = 48 * 1024, MIN_BAND_ROWS = 8 * GEMM_ROW_MULTIPLE, ITEMS_PER_THREAD = 4 };
  int64_t panels = panel_count(gemm);
  int64_t bands = max64(rows / max64(BAND_FLOATS / (gemm->depth + gemm->columns), MIN_BAND_ROWS), 1);
  if (threads > 1) bands = max64(bands, ceil_divide((int64_t)threads * ITEMS_PER_THREAD, panels));
  return (Tiling){kernels, gemm, rows, round_up(ceil_divide(rows, bands), GEMM_ROW_MULTIPLE), panels};
}

static int64_t item_count(const Tiling *tiling) {
  return ceil_divide(tiling->rows, tiling->band_rows) * tiling->panels;
}

static void multiply_items(const void *context, int64_t begin, int64_t end, int worker) {
  const Tiling *tiling = context;
  for (int64_t item = begin; item < end; item++) {
    int64_t first_row = item / tiling->panels * tiling->band_rows;
    tiling->kernels->gemm(tiling->gemm, item % tiling->panels, first_row,
                          min64(first_row + tiling->band_rows, tiling->rows));
  }
}

void multiply(const Kernels *kernels, const Gemm *gemm, int64_t rows) {
  Tiling tiling = tile_product(kernels, gemm, rows, 1);
  multiply_items(&tiling, 0, item_count(&tiling), 0);
}

void multiply_in_parallel(const Engine *engine, const Gemm *gemm, int64_t rows) {
  Tiling tiling = tile_product(engine->kernels, gemm, rows, pool_size(engine->pool));
  int64_t cost = min64(tiling.band_rows, rows) * gemm->depth * gemm->panel_width / engine->kernels->lanes;
  pool_run(engine->pool, multiply_items, &tiling, item_count(&tiling), grain_for(cost));
}
