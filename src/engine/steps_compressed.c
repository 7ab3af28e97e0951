// A few rows times a large weight wait for its bytes, so one that is stored in fewer bits is not expanded.
#include "engine/layers.h"
#include "ops/blocks.h"
#include "ops/compose.h"

enum { MAX_ROWS = 4, LEAST_WEIGHTS = 1 << 17, ITEM_COLUMNS = 16 };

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
  const int64_t share = compressed->rows > 1 ? 1 : end - begin; // later rows find the weights in the cache
  for (int64_t item = begin; item < end; item += share) {
    for (int64_t row = 0; row < compressed->rows; row++) {
      product.a = (const float *)slot_data(layer->x, worker) + row * product.depth;
      product.tail = tail_at(layer, worker, row * layer->channels, 0);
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

static Value *as_lines(Builder *builder, Value *matrix, int depth_axis) {
  return depth_axis == 1 ? matrix : transpose(builder, matrix, AXES(1, 0));
}

static const void *lasting_codes(Plan *plan, const Value *codes) {
  if (dtype_bits(codes->type.dtype) >= 8) return codes->data ? codes->data : lasting_bytes(plan, codes);
  uint64_t key[] = {codes->fingerprint, packed_size(&codes->type)};
  void *packed = plan_find_shared(plan, SLICE_OF(key));
  if (packed) return packed;
  const void *bytes = constant_packed_bytes(plan->scratch, codes);
  packed = memcpy(plan_add_shared(plan, SLICE_OF(key), key[1]), bytes, key[1]);
  arena_clear(plan->scratch);
  return packed;
}

static void set_scales(Plan *plan, Builder *builder, CompressedProduct *product, const Node *recipe, int depth_axis,
                       int64_t columns) {
  if (recipe->op == OP_DEQUANTIZE_BLOCKS) {
    Value *scales = cast(builder, as_lines(builder, recipe->inputs.at[BLOCK_SCALES], depth_axis), DTYPE_FLOAT32);
    Value *zero_points = node_input(recipe, BLOCK_ZERO_POINTS);
    zero_points = zero_points ? cast(builder, as_lines(builder, zero_points, depth_axis), DTYPE_FLOAT32)
                              : expand(builder, scalar_like(builder, scales, 0), shape_of(builder, scales));
    product->scales = lasting_bytes(plan, scales);
    product->zero_points = lasting_bytes(plan, zero_points);
    return;
  }
  const Quantization *quantization = input_type(recipe, 0)->quantization;
  float *scales = NEW_ARRAY(plan->arena, float, columns);
  float *zero_points = NEW_ARRAY(plan->arena, float, columns);
  for (int64_t i = 0; i < columns; i++) {
    scales[i] = quantization ? quantization->scales[i % quantization->count] : 1;
    zero_points[i] = quantization ? (float)quantization->zero_points[i % quantization->count] : 0;
  }
  product->scales = scales;
  product->zero_points = zero_points;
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
  const int64_t block = block_length(recipe, depth_axis);
  if (block == 0 || block % (2 * plan->engine->kernels->lanes)) return false;

  Builder *builder = builder_new(&(Pass){.arena = plan->arena, .folds_everything = true});
  const Value *codes = as_lines(builder, recipe->inputs.at[0], depth_axis);
  Compressed *compressed = NEW(plan->arena, Compressed);
  *compressed = (Compressed){layer, {NULL, lasting_codes(plan, codes), codes->type.dtype, depth.size, block}, rows};
  set_scales(plan, builder, &compressed->product, recipe, depth_axis, layer->channels);
  Step *step = add_task(plan, "compressed dots", multiply_columns, compressed,
                        ceil_divide(layer->channels, ITEM_COLUMNS), rows * depth.size);
  step_read(step, layer->x, ANYWHERE);
  bind_layer(step, layer, 0);
  return true;
}
