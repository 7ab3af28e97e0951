#include "engine/packing.h"

#include <math.h>

#include "engine/copies.h"
#include "ops/constant.h"

// ---- Where the elements lie

// Follows each axis to the node's operand; -1 stands for one of size 1. Fails for a node that does more than move axes.
static bool follow_axes(const Node *node, int *axes, int rank) {
  int moved[MAX_RANK];
  const Type *from = input_type(node, 0);
  const Type *to = output_type(node);
  if (!type_is_static(from) || (node->op != OP_TRANSPOSE && !op_has(node->op, VIEW))) return false;
  for (int axis = 0, next = 0; axis < to->rank; axis++) {
    if (node->op == OP_TRANSPOSE || dim_is(to->dims[axis], 1)) {
      moved[axis] = node->op == OP_TRANSPOSE ? node->attributes.axes.at[axis] : -1;
      continue;
    }
    while (next < from->rank && dim_is(from->dims[next], 1)) next++;
    if (next == from->rank || !dim_equal(from->dims[next], to->dims[axis])) return false;
    moved[axis] = next++;
  }
  for (int i = 0; i < rank; i++) axes[i] = axes[i] < 0 ? -1 : moved[axes[i]];
  return true;
}

static const Value *widened_bytes(const Value *floats) {
  const Node *node = floats->producer;
  bool widens = node && node->op == OP_CAST && dtype_in(input_type(node, 0)->dtype, BYTE_INTEGERS);
  return widens && !input_type(node, 0)->quantization && type_is_static(input_type(node, 0)) ? node->inputs.at[0]
                                                                                             : NULL;
}

static bool is_zero_point_for(const Value *floats, DType dtype) {
  while (!floats->is_constant && floats->producer && op_has(floats->producer->op, VIEW))
    floats = floats->producer->inputs.at[0];
  if (!floats->is_constant)
    return widened_bytes(floats) && widened_bytes(floats)->type.dtype == dtype && type_count(&floats->type) == 1;
  double number = 0;
  return constant_scalar(floats, &number) && number == floor(number) && number >= (double)dtype_lowest(dtype) &&
         number <= (double)dtype_highest(dtype);
}

CodeSteps code_steps_of(const Value *floats) {
  const Node *node = floats->producer;
  if (floats->type.dtype != DTYPE_FLOAT32 || !node || node->op != OP_SUB) return (CodeSteps){widened_bytes(floats)};
  const Value *codes = node_is_static(node) ? widened_bytes(node->inputs.at[0]) : NULL;
  bool fits =
      codes && same_shape(&codes->type, &floats->type) && is_zero_point_for(node->inputs.at[1], codes->type.dtype);
  return fits ? (CodeSteps){codes, node->inputs.at[1]} : (CodeSteps){0};
}

static const Quantization *unit_quantization(Arena *arena, const Value *zero_point) {
  static const float one = 1;
  double number = 0;
  constant_scalar(zero_point, &number);
  return quantization_new(arena, PER_TENSOR, 1, &one, arena_copy(arena, &(int32_t){(int32_t)number}, sizeof(int32_t)));
}

// Codes are sought if there is an arena.
static Weights see_through(Arena *arena, const Value *value) {
  bool seeks_codes = arena;
  Weights weights = {.rank = value->type.rank, .quantized_axis = -1};
  int axes[MAX_RANK];
  for (int i = 0; i < weights.rank; i++) {
    weights.axes[i].size = value->type.dims[i].constant;
    axes[i] = weights.axes[i].size > 1 ? i : -1;
  }
  for (;; value = value->producer->inputs.at[0]) {
    if (seeks_codes && value->type.quantization) {
      seeks_codes = false;
      weights.quantization = value->type.quantization;
      for (int i = 0; i < weights.rank && is_per_axis(weights.quantization); i++) {
        if (axes[i] == checked_axis(weights.quantization->axis, value->type.rank)) weights.quantized_axis = i;
      }
    }
    CodeSteps steps = seeks_codes ? code_steps_of(value) : (CodeSteps){0};
    if (steps.codes) {
      seeks_codes = false;
      weights.quantization = unit_quantization(arena, steps.zero_point);
      value = steps.codes;
    }
    const Node *node = value->decoder || (value->data && !seeks_codes) ? NULL : value->producer;
    if (!node || !node->inputs.count) break;
    if (!(seeks_codes && node->op == OP_DEQUANTIZE) && !follow_axes(node, axes, weights.rank)) break;
  }
  weights.stored = value;
  Tensor shape = tensor_view(&value->type, NULL);
  for (int i = 0; i < weights.rank; i++) weights.axes[i].stride = axes[i] < 0 ? 0 : tensor_stride(&shape, axes[i]);
  return weights;
}

Weights weights_of(const Value *value) { return see_through(NULL, value); }
Weights weight_codes_of(Arena *arena, const Value *value) { return see_through(arena, value); }

Matrices matrices_in(const Weights *weights, int first_axis, int column_axis, int64_t groups) {
  Matrices matrices = {weights->stored, .columns = weights->axes[column_axis], .count = groups};
  matrices.columns.size /= groups;
  for (int axis = 0; axis < weights->rank; axis++) {
    if (axis < first_axis) {
      matrices.batch[matrices.batch_rank++] = weights->axes[axis];
      matrices.count *= weights->axes[axis].size;
    } else if (axis != column_axis) {
      matrices.depth[matrices.depth_rank++] = weights->axes[axis];
    }
  }
  matrices.batch[matrices.batch_rank++] = (WeightAxis){groups, matrices.columns.size * matrices.columns.stride};
  return matrices;
}

static int element_size(const Matrices *matrices) { return dtype_size(matrices->stored->type.dtype); }

static int64_t matrix_start(const Matrices *matrices, int64_t index) {
  int64_t start = 0;
  for (int i = matrices->batch_rank - 1; i >= 0 && index; index /= matrices->batch[i--].size)
    start += index % matrices->batch[i].size * matrices->batch[i].stride;
  return start * element_size(matrices);
}

static bool follow_on(const WeightAxis *axes, int count, int64_t *stride) {
  for (int i = count - 1; i >= 0; *stride *= axes[i--].size) {
    if (axes[i].size > 1 && axes[i].stride != *stride) return false;
  }
  return true;
}

static bool lie_as_lines(const Matrices *matrices) {
  int64_t stride = 1;
  return follow_on(matrices->depth, matrices->depth_rank, &stride) && follow_on(&matrices->columns, 1, &stride) &&
         follow_on(matrices->batch, matrices->batch_rank, &stride);
}

// ---- Sizes

Gemm gemm_for(const Matrices *matrices) {
  static const int64_t start[] = {0};
  Gemm gemm = {.row_starts = start, .run_starts = start, .line_rows = 1, .run_count = 1, .run_length = 1};
  for (int i = 0; i < matrices->depth_rank; i++) gemm.run_length *= matrices->depth[i].size;
  gemm.line_stride = gemm.run_length;
  gemm.y_stride = gemm.columns = matrices->columns.size;
  gemm.tail = (Tail){.low = -INFINITY, .high = INFINITY};
  return gemm;
}

// By the vector operations that a row takes. Lines are slower for a few rows, but save packing, and the memory for it.
Packing choose_packing(const Kernels *kernels, const Gemm *gemm, const Matrices *matrices, int64_t rows) {
  enum { FEW_ROWS = 2, LARGE_MATRIX = 1 << 19 };
  const int lanes = kernels->lanes;
  bool is_costly_to_pack = !matrices->stored->is_constant || type_count(&matrices->stored->type) > LARGE_MATRIX;
  if (is_costly_to_pack && rows <= FEW_ROWS && gemm->run_length >= 4 * lanes && lie_as_lines(matrices)) return LINES;
  double runs = (double)gemm->run_count;
  double singles = runs * (double)gemm->run_length * (double)ceil_divide(gemm->columns, lanes);
  double lines = (double)gemm->columns * (1.4 * runs * (double)ceil_divide(gemm->run_length, lanes) + 3);
  int64_t halves = ceil_divide(gemm->columns, lanes / 2);
  bool can_pair = (halves == 1 || halves == 3) && matrices->stored->is_constant;
  double pairs = can_pair ? (runs * (double)ceil_divide(gemm->run_length, PAIRS) + 1) * (double)halves : INFINITY;
  return lines < fmin(singles, pairs) ? LINES : pairs < singles ? PAIRS : SINGLES;
}

static int64_t padded_run(const Gemm *gemm) {
  return round_up(gemm->run_length, gemm->packing == LINES ? 1 : gemm->packing);
}

// Panels are as even as can be: a narrow one makes poor use of each element of `a`.
void set_packing(const Kernels *kernels, Gemm *gemm, Packing packing) {
  int64_t vectors = ceil_divide(gemm->columns, kernels->lanes);
  int64_t panels = ceil_divide(vectors, packing == QUADS ? kernels->code_panel_vectors : kernels->panel_vectors);
  gemm->packing = packing;
  gemm->panel_width = ceil_divide(vectors, panels) * kernels->lanes;
  gemm->depth = gemm->run_count * padded_run(gemm);
}

static int64_t padded_width(const Kernels *kernels, const Gemm *gemm, int64_t width) {
  return gemm->packing == LINES ? width : round_up(width, kernels->lanes / (gemm->packing == PAIRS ? 2 : 1));
}

static int64_t column_bytes(const Gemm *gemm) {
  return gemm->depth * (gemm->packing == QUADS ? 1 : (int64_t)sizeof(float));
}

int64_t packed_bytes(const Kernels *kernels, const Gemm *gemm) {
  int64_t sum_bytes = gemm->packing == QUADS ? sizeof(int32_t) : 0;
  return (column_bytes(gemm) + sum_bytes) * padded_width(kernels, gemm, gemm->columns);
}

static int64_t sums_start(const Kernels *kernels, const Gemm *gemm) {
  return column_bytes(gemm) * padded_width(kernels, gemm, gemm->columns);
}

const int32_t *packed_sums(const Kernels *kernels, const Gemm *gemm, int64_t matrix) {
  return (const void *)((const char *)gemm->weights + matrix * packed_bytes(kernels, gemm) + sums_start(kernels, gemm));
}

// ---- Packing

static int64_t panel_columns(const Gemm *gemm, int64_t panel) {
  return min64(gemm->panel_width, gemm->columns - panel * gemm->panel_width);
}

static const char *panel_start(const Gemm *gemm, const Matrices *matrices, const char *source, int64_t panel) {
  return source + panel * gemm->panel_width * matrices->columns.stride * element_size(matrices);
}

// Adds the levels of the depth, whose steps are `step` bytes apart when packed.
static void nest_depth(Box *box, const Gemm *gemm, const Matrices *matrices, int64_t step) {
  int64_t strides[MAX_RANK];
  int64_t inside = 1;
  for (int i = matrices->depth_rank - 1; i >= 0; inside *= matrices->depth[i--].size)
    strides[i] = inside < gemm->run_length ? inside : inside / gemm->run_length * padded_run(gemm);
  for (int i = 0; i < matrices->depth_rank; i++)
    box_nest(box, (Strided){matrices->depth[i].size, strides[i] * step, matrices->depth[i].stride * box->element_size});
}

void pack_singles(const Kernels *kernels, const Gemm *gemm, const Matrices *matrices, const char *source, float *packed,
                  int64_t panel) {
  int64_t width = panel_columns(gemm, panel);
  int64_t row_bytes = padded_width(kernels, gemm, width) * (int64_t)sizeof(float);
  if (width % kernels->lanes) memset(packed, 0, (size_t)(gemm->depth * row_bytes));
  Box box = {sizeof(float)};
  nest_depth(&box, gemm, matrices, row_bytes);
  box_nest(&box, (Strided){width, sizeof(float), matrices->columns.stride * (int64_t)sizeof(float)});
  copy_box(kernels, box, packed, panel_start(gemm, matrices, source, panel));
}

static void pack_lines(const Kernels *kernels, const Gemm *gemm, const Matrices *matrices, const char *source,
                       char *packed, int64_t panel) {
  Box box = {element_size(matrices)};
  box_nest(&box,
           (Strided){panel_columns(gemm, panel), column_bytes(gemm), matrices->columns.stride * box.element_size});
  nest_depth(&box, gemm, matrices, box.element_size);
  copy_box(kernels, box, packed, panel_start(gemm, matrices, source, panel));
}

typedef struct {
  const Kernels *kernels;
  Gemm gemm;
  Matrices matrices;
  const char *source;
  char *packed;
  char *lines; // room for a panel for each worker, if pairs or quads do not lie as lines already
  const Slot *source_slot, *packed_slot;
} Packer;

// Pairs and quads are the transposition of lines, in elements of their own size.
static void pack_groups(const Packer *packer, const char *source, char *packed, int64_t panel, int worker) {
  const Gemm *gemm = &packer->gemm;
  const int size = element_size(&packer->matrices) * (int)gemm->packing;
  const uint8_t flip = packer->matrices.stored->type.dtype == DTYPE_UINT8 ? 0x80 : 0;
  const int64_t width = panel_columns(gemm, panel);
  const int64_t steps = gemm->depth / gemm->packing;
  const int64_t row_bytes = padded_width(packer->kernels, gemm, width) * size;
  const char *lines = panel_start(gemm, &packer->matrices, source, panel);
  if (packer->lines) {
    char *room = packer->lines + worker * gemm->panel_width * column_bytes(gemm);
    if (gemm->run_length % gemm->packing) memset(room, flip, (size_t)(width * column_bytes(gemm)));
    pack_lines(packer->kernels, gemm, &packer->matrices, source, room, panel);
    lines = room;
  }
  char *own = packed + panel * gemm->panel_width * column_bytes(gemm);
  if (width * size < row_bytes) memset(own, 0, (size_t)(steps * row_bytes));
  copy_box(packer->kernels, (Box){size, 2, {{steps, row_bytes, size}, {width, size, column_bytes(gemm)}}}, own, lines);
  if (gemm->packing == PAIRS) return;
  int32_t *sums = (int32_t *)(packed + sums_start(packer->kernels, gemm)) + panel * gemm->panel_width;
  packer->kernels->finish_code_panel((int32_t *)own, sums, steps, width, flip * 0x01010101U);
}

static void pack_panels(const void *context, int64_t begin, int64_t end, int worker) {
  const Packer *packer = context;
  const Gemm *gemm = &packer->gemm;
  for (int64_t item = begin, panels = panel_count(gemm); item < end; item++) {
    int64_t panel = item % panels;
    const char *source = packer->source + matrix_start(&packer->matrices, item / panels);
    char *packed = packer->packed + item / panels * packed_bytes(packer->kernels, gemm);
    char *own = packed + panel * gemm->panel_width * column_bytes(gemm);
    switch (gemm->packing) {
    case SINGLES: pack_singles(packer->kernels, gemm, &packer->matrices, source, (float *)own, panel); break;
    case LINES: pack_lines(packer->kernels, gemm, &packer->matrices, source, own, panel); break;
    default: pack_groups(packer, source, packed, panel, worker);
    }
  }
}

static int64_t panel_cycles(const Gemm *gemm) { return gemm->panel_width * column_bytes(gemm) / 8; }

const void *pack_constant(Plan *plan, const Gemm *gemm, const Matrices *matrices) {
  const Value *stored = matrices->stored;
  if (gemm->packing == LINES && lie_as_lines(matrices) && stored->data) return stored->data;
  Packer packer = {plan->engine->kernels, *gemm, *matrices};
  uint64_t layout = hash_bytes(hash_bytes(0, SLICE_OF(matrices->batch)), SLICE_OF(matrices->depth));
  uint64_t key[] = {stored->fingerprint, hash_bytes(layout, SLICE_OF(matrices->columns)), gemm->packing,
                    gemm->run_length == padded_run(gemm) ? 0 : (uint64_t)gemm->run_length};
  const void *packed = plan_find_shared(plan, SLICE_OF(key));
  if (packed) return packed;
  packer.source = computed_bytes(plan, stored);
  bool has_groups = gemm->packing == PAIRS || gemm->packing == QUADS;
  if (has_groups && (gemm->run_length % gemm->packing || !lie_as_lines(matrices)))
    packer.lines = arena_buffer(plan->scratch, (size_t)(plan_threads(plan) * gemm->panel_width * column_bytes(gemm)));
  packer.packed = plan_add_shared(plan, SLICE_OF(key), (size_t)(matrices->count * packed_bytes(packer.kernels, gemm)));
  pool_run(plan->engine->pool, pack_panels, &packer, matrices->count * panel_count(gemm),
           grain_for(panel_cycles(gemm)));
  arena_clear(plan->scratch);
  return packer.packed;
}

static void pack_computed_panels(const void *context, int64_t begin, int64_t end, int worker) {
  Packer packer = *(const Packer *)((const Step *)context)->state;
  packer.source = slot_data(packer.source_slot, worker);
  packer.packed = slot_data(packer.packed_slot, worker);
  pack_panels(&packer, begin, end, worker);
}

Slot *pack_weights(Plan *plan, const Gemm *gemm, const Matrices *matrices) {
  enum { LEAST_LATE_BYTES = 200 * 1024 };
  Tensor shape = {DTYPE_UINT8, 2, {matrices->count, packed_bytes(plan->engine->kernels, gemm)}};
  const Value *stored = matrices->stored;
  bool packs_late =
      plan->engine->runs_rarely && stored->data && gemm->packing == SINGLES && tensor_count(&shape) > LEAST_LATE_BYTES;
  if (stored->is_constant && !packs_late) {
    shape.data = (void *)pack_constant(plan, gemm, matrices);
    return slot_holding(plan, shape);
  }
  Slot *source = packs_late ? slot_holding(plan, tensor_view(&stored->type, stored->data)) : slot_of(plan, stored);
  if (gemm->packing == LINES && lie_as_lines(matrices)) return source;
  Slot *packed = slot_new(plan, shape);
  Packer *packer = NEW(plan->arena, Packer);
  *packer = (Packer){plan->engine->kernels, *gemm, *matrices, .source_slot = source, .packed_slot = packed};
  Step *step =
      add_task(plan, "pack", pack_computed_panels, packer, matrices->count * panel_count(gemm), panel_cycles(gemm));
  step_read(step, source, ANYWHERE);
  return step_write(step, packed, ANYWHERE);
}

// ---- Products

GemmKernel *kernel_for(const Kernels *kernels, const Gemm *gemm) {
  return gemm->packing == QUADS ? kernels->code_gemm : gemm->packing == LINES ? kernels->dots : kernels->gemm;
}

int64_t row_cycles(const Kernels *kernels, const Gemm *gemm) {
  return packed_bytes(kernels, gemm) / (2 * kernels->lanes * (int64_t)sizeof(float)) + gemm->columns / 4;
}

// Each band of rows meets every panel while its inputs and results are in the cache.
void multiply(const Kernels *kernels, const Gemm *gemm, int64_t first_row, int64_t end_row) {
  enum { BAND_FLOATS = 48 * 1024, TILE_MULTIPLE = 24, LEAST_BAND_ROWS = 8 * TILE_MULTIPLE };
  GemmKernel *kernel = kernel_for(kernels, gemm);
  int64_t band_rows = end_row - first_row;
  if (band_rows >= 2 * LEAST_BAND_ROWS) {
    int64_t bands = band_rows / max64(BAND_FLOATS / (gemm->depth + gemm->columns), LEAST_BAND_ROWS);
    band_rows = round_up(ceil_divide(band_rows, max64(bands, 1)), TILE_MULTIPLE);
  }
  for (int64_t row = first_row; row < end_row; row += band_rows) {
    for (int64_t panel = 0; panel * gemm->panel_width < gemm->columns; panel++)
      kernel(gemm, panel, row, min64(row + band_rows, end_row));
  }
}

typedef struct {
  GemmKernel *kernel;
  const Gemm *gemm;
  int64_t rows;
} Panels;

static void multiply_panels(const void *context, int64_t begin, int64_t end, int worker) {
  const Panels *panels = context;
  for (int64_t panel = begin; panel < end; panel++) panels->kernel(panels->gemm, panel, 0, panels->rows);
}

void multiply_in_parallel(const Engine *engine, const Gemm *gemm, int64_t rows) {
  const Kernels *kernels = engine->kernels;
  if (pool_size(engine->pool) == 1) {
    multiply(kernels, gemm, 0, rows);
    return;
  }
  int64_t panels = panel_count(gemm);
  pool_run(engine->pool, multiply_panels, &(Panels){kernel_for(kernels, gemm), gemm, rows}, panels,
           grain_for(rows * row_cycles(kernels, gemm) / panels));
}
