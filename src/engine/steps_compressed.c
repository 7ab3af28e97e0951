// A few rows times a large weight wait for its bytes, so one that is stored in fewer bits is not expanded.
#include "engine/copies.h"
#include "engine/layers.h"
#include "ops/blocks.h"
#include "ops/compose.h"

enum { MAX_ROWS = 4, LEAST_WEIGHTS = 1 << 17, ITEM_COLUMNS = 64 };

typedef struct {
  const Layer *layer;
  CompressedProduct product;
  int64_t rows;
} Compressed;

static void multiply_columns(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  const Compressed *compressed = step->state;
  const Layer *layer = compressed->layer;
  CompressedProduct product = compressed->product;
  product.scratch = step_scratch(step, worker);
  const int64_t share = compressed->rows > 1 ? 1 : end - begin; // later rows find the weights in the cache
  for (int64_t item = begin; item < end; item += share) {
    for (int64_t row = 0; row < compressed->rows; row++) {
      product.a = (const float *)slot_data(layer->x, worker) + row * product.depth;
      aim_tail(&product.tail, layer, worker, row * layer->channels, 0);
      step->kernels->compressed_dots(&product, item * ITEM_COLUMNS,
                                     min64((item + share) * ITEM_COLUMNS, layer->channels));
    }
  }
}

// How many weights along the depth share a scale; 0 if the kernel cannot decode them.
static int64_t block_length(const Node *recipe, int depth_axis) {
  const unsigned decodable = BYTE_INTEGERS | DTYPE_BIT(DTYPE_INT4) | DTYPE_BIT(DTYPE_UINT4);
  const Type *codes = input_type(recipe, 0);
  int64_t depth = codes->dims[depth_axis].constant;
  if (recipe->op == OP_CAST) return codes->dtype == DTYPE_FLOAT16 ? depth : 0;
  if (!dtype_in(codes->dtype, decodable)) return 0;
  if (recipe->op == OP_DEQUANTIZE)
    return is_per_axis(codes->quantization) && checked_axis(codes->quantization->axis, 2) == depth_axis ? 0 : depth;
  return node_input(recipe, BLOCK_OFFSETS) || block_size(recipe, !depth_axis) > 1 ? 0 : block_size(recipe, depth_axis);
}

static bool has_nibbles(const CompressedProduct *product) { return dtype_bits(product->dtype) == 4; }

// A weight's parts as [columns][along the depth].
typedef struct {
  Value *codes, *scales, *zero_points; // the last may be NULL
} Parts;

static Value *as_lines(Builder *builder, Value *matrix, int depth_axis) {
  return depth_axis == 1 ? matrix : transpose(builder, matrix, AXES(1, 0));
}

static Value *for_each_column(Builder *builder, DType dtype, int count, const void *numbers, int64_t columns) {
  Value *given = constant_copy(builder->arena, &(Type){dtype, 2, .dims = {dim_of(count), dim_of(1)}}, numbers);
  return expand(builder, cast(builder, given, DTYPE_FLOAT32), INTEGERS_OF(builder, columns, 1));
}

static Parts parts_of(Builder *builder, const Node *recipe, int depth_axis, int64_t columns) {
  Parts parts = {as_lines(builder, recipe->inputs.at[0], depth_axis)};
  if (recipe->op == OP_DEQUANTIZE_BLOCKS) {
    Value *zero_points = node_input(recipe, BLOCK_ZERO_POINTS);
    parts.scales = cast(builder, as_lines(builder, recipe->inputs.at[BLOCK_SCALES], depth_axis), DTYPE_FLOAT32);
    if (zero_points) parts.zero_points = cast(builder, as_lines(builder, zero_points, depth_axis), DTYPE_FLOAT32);
    return parts;
  }
  const Quantization none = {.count = 1, .scales = (float[]){1}, .zero_points = (int32_t[]){0}};
  const Quantization *own = recipe->op == OP_CAST ? &none : input_type(recipe, 0)->quantization;
  parts.scales = for_each_column(builder, DTYPE_FLOAT32, own->count, own->scales, columns);
  parts.zero_points = for_each_column(builder, DTYPE_INT32, own->count, own->zero_points, columns);
  return parts;
}

// Lines of floats or of packed nibbles, as panels in which each lane has a word of one line. NULL for NULL.
static const void *in_panels(Plan *plan, const Value *lines) {
  if (!lines) return NULL;
  const Kernels *kernels = plan->engine->kernels;
  const int64_t word = sizeof(uint32_t);
  const int64_t width = NIBBLE_VECTORS * kernels->lanes;
  const int64_t columns = lines->type.dims[0].constant;
  const int64_t line_bytes = (int64_t)packed_size(&lines->type) / columns;
  uint64_t key[] = {lines->fingerprint, OP_DEQUANTIZE_BLOCKS, (uint64_t)line_bytes};
  char *panels = plan_find_shared(plan, SLICE_OF(key));
  if (panels) return panels;
  const char *source =
      lines->type.dtype == DTYPE_FLOAT32 ? computed_bytes(plan, lines) : constant_packed_bytes(plan->scratch, lines);
  panels = plan_add_shared(plan, SLICE_OF(key), (size_t)(round_up(columns, width) * line_bytes));
  for (int64_t first = 0; first < columns; first += width) {
    if (first + width > columns) memset(panels + first * line_bytes, 0, (size_t)(width * line_bytes));
    Box box = {word, 2, {{line_bytes / word, width * word, word}, {min64(width, columns - first), word, line_bytes}}};
    copy_box(kernels, box, panels + first * line_bytes, source + first * line_bytes);
  }
  arena_clear(plan->scratch);
  return panels;
}

static void set_weights(Plan *plan, CompressedProduct *product, Parts parts) {
  if (has_nibbles(product)) {
    product->codes = in_panels(plan, parts.codes);
    product->scales = in_panels(plan, parts.scales);
    product->zero_points = in_panels(plan, parts.zero_points);
    return;
  }
  product->codes = parts.codes->data ? parts.codes->data : lasting_bytes(plan, parts.codes);
  product->scales = lasting_bytes(plan, parts.scales);
  product->zero_points = parts.zero_points ? lasting_bytes(plan, parts.zero_points)
                                           : NEW_ARRAY(plan->arena, float, type_count(&parts.scales->type));
}

bool add_compressed(Plan *plan, Layer *layer) {
  const Value *weight = layer->weights.stored;
  const int64_t rows = tensor_count(&layer->y->tensor) / layer->channels;
  if (layer->node->op != OP_MATMUL || sums_codes(layer) || rows > MAX_ROWS || !weight->is_constant) return false;
  const Node *recipe = weight->data || weight->decoder ? NULL : weight->producer;
  if (!recipe || (recipe->op != OP_CAST && recipe->op != OP_DEQUANTIZE && recipe->op != OP_DEQUANTIZE_BLOCKS))
    return false;
  const WeightAxis depth = layer->weights.axes[layer->weights.rank - 2 + layer->node->attributes.transpose_b];
  const int64_t count = type_count(&weight->type);
  if (weight->type.rank != 2 || count < LEAST_WEIGHTS || count != depth.size * layer->channels || layer->channels == 1)
    return false;
  const int depth_axis = depth.stride == 1;
  CompressedProduct product = {
      .dtype = input_type(recipe, 0)->dtype, .depth = depth.size, .block = block_length(recipe, depth_axis)};
  if (product.block == 0 || product.block % max64(plan->engine->kernels->lanes, NIBBLES)) return false;
  if (product.block < product.depth && !has_nibbles(&product)) return false;

  Builder *builder = folding_builder(plan->arena);
  set_weights(plan, &product, parts_of(builder, recipe, depth_axis, layer->channels));
  Compressed *compressed = arena_copy(plan->arena, &(Compressed){layer, product, rows}, sizeof *compressed);
  Step *step = add_task(plan, "compressed dots", multiply_columns, compressed,
                        ceil_divide(layer->channels, ITEM_COLUMNS), rows * depth.size * 4);
  step_reserve(step, (product.depth + product.depth / product.block) * (int64_t)sizeof(float));
  step_read(step, layer->x, ANYWHERE);
  bind_layer(step, layer, 0);
  return true;
}
