#include "ops/blocks.h"

#include <math.h>

#include "ops/compose.h"

// A format that wants scales of the result's type casts them. They stay as they are stored.
static Value *as_stored(Value *numbers) {
  const Node *widening = numbers ? producer_of(numbers, OP_CAST) : NULL;
  bool is_exact = widening && numbers->type.dtype == DTYPE_FLOAT32 && dtype_size(input_type(widening, 0)->dtype) <= 2;
  return is_exact ? widening->inputs.at[0] : numbers;
}

// Most formats want zero points of the codes' type, and some want none.
static Value *simplest_zero_points(Builder *builder, Value *zero_points, DType dtype) {
  if (!zero_points || !zero_points->is_constant || !dtype_in(dtype, INTEGERS | SMALL_INTEGERS)) return zero_points;
  Arena *scratch = arena_new(builder->arena);
  Tensor numbers = constant_tensor(scratch, zero_points);
  bool are_zeros = true;
  bool are_codes = dtype_size(dtype) <= dtype_size(numbers.dtype);
  for (int64_t i = 0, count = tensor_count(&numbers); i < count && (are_zeros || are_codes); i++) {
    double number = tensor_real(&numbers, i);
    are_zeros &= number == 0;
    are_codes &=
        number == trunc(number) && number >= (double)dtype_lowest(dtype) && number <= (double)dtype_highest(dtype);
  }
  arena_free(scratch);
  return are_zeros ? NULL : are_codes ? cast(builder, zero_points, dtype) : zero_points;
}

Value *dequantize_blocks(Builder *builder, const Attributes *attributes, Values operands) {
  operands = values_copy(builder->arena, operands);
  for (int i = BLOCK_SCALES; i < operands.count; i++) operands.at[i] = as_stored(operands.at[i]);
  Value *weight = build(builder, OP_DEQUANTIZE_BLOCKS, attributes, operands); // which checks the operands
  if (operands.count <= BLOCK_ZERO_POINTS) return weight;
  Value **zero_points = &operands.at[BLOCK_ZERO_POINTS];
  *zero_points = simplest_zero_points(builder, *zero_points, operands.at[BLOCK_CODES]->type.dtype);
  return build(builder, OP_DEQUANTIZE_BLOCKS, attributes, operands);
}

int64_t block_size(const Node *node, int axis) {
  return input_type(node, BLOCK_CODES)->dims[axis].constant / input_type(node, BLOCK_SCALES)->dims[axis].constant;
}

int block_axis(const Node *node) {
  Axes axes = {0};
  for (int axis = 0; axis < output_type(node)->rank; axis++) {
    if (block_size(node, axis) > 1) axes_append(&axes, axis);
  }
  return axes.count > 1 ? -1 : axes.count ? axes.at[0] : output_type(node)->rank - 1;
}

Value *transpose_blocks(Builder *builder, const Node *node, Axes permutation) {
  Values operands = values_copy(builder->arena, node->inputs);
  for (int i = 0; i < operands.count; i++) {
    if (operands.at[i]) operands.at[i] = transpose(builder, operands.at[i], permutation);
  }
  return build_like(builder, node, operands);
}

static void infer_blocks(Arena *arena, Node *node) {
  const Type *codes = input_type(node, BLOCK_CODES);
  const Type *scales = input_type(node, BLOCK_SCALES);
  require(dtype_in(output_type(node)->dtype, FLOATS), "its result is not a float");
  require(type_is_static(codes) && type_is_static(scales) && codes->rank > 0 && !codes->quantization,
          "%s cannot be quantised in blocks", type_text(arena, codes));
  require_rank(arena, scales, codes->rank, "the tensor of scales");
  for (int axis = 0; axis < codes->rank; axis++) {
    int64_t size = codes->dims[axis].constant;
    int64_t blocks = scales->dims[axis].constant;
    require(blocks > 0 && size > 0 && size % blocks == 0, "%s does not fall into equal blocks with the scales %s",
            type_text(arena, codes), type_text(arena, scales));
  }
  for (int i = BLOCK_SCALES; i < node->inputs.count; i++) {
    const Value *numbers = node->inputs.at[i];
    if (!numbers) continue;
    require(same_shape(&numbers->type, scales) && !numbers->type.quantization &&
                dtype_in(numbers->type.dtype, NUMBERS | SMALL_FLOATS | SMALL_INTEGERS),
            "%s does not hold a number for each block", type_text(arena, &numbers->type));
  }
}

// The row of the scales that belongs to a row of the codes. A row runs along the last axis.
static int64_t row_of_scales(const Tensor *codes, const Tensor *scales, int64_t row) {
  int64_t found = 0;
  int64_t stride = 1;
  for (int axis = codes->rank - 2; axis >= 0; axis--) {
    found += row % codes->dims[axis] / (codes->dims[axis] / scales->dims[axis]) * stride;
    stride *= scales->dims[axis];
    row /= codes->dims[axis];
  }
  return found;
}

static void evaluate_blocks(const Call *call) {
  const Tensor *codes = call->inputs[BLOCK_CODES];
  const Tensor *scales = call->inputs[BLOCK_SCALES];
  int64_t length = codes->dims[codes->rank - 1];
  int64_t blocks = scales->dims[codes->rank - 1];
  int64_t size = length / blocks;
  double *rows[BLOCK_OFFSETS + 1];
  for (int i = 0; i < COUNT_OF(rows); i++) rows[i] = NEW_ARRAY(call->scratch, double, i ? blocks : length);

  for (int64_t row = 0, count = tensor_count(codes) / length; row < count; row++) {
    load_reals(tensor_lane(codes, row * length, 1), length, rows[BLOCK_CODES]);
    int64_t first = row_of_scales(codes, scales, row) * blocks;
    for (int i = BLOCK_SCALES; i <= BLOCK_OFFSETS; i++) {
      if (call->inputs[i]) load_reals(tensor_lane(call->inputs[i], first, 1), blocks, rows[i]);
    }
    for (int64_t block = 0; block < blocks; block++) {
      float zero_point = (float)rows[BLOCK_ZERO_POINTS][block];
      float scale = (float)rows[BLOCK_SCALES][block];
      float offset = (float)rows[BLOCK_OFFSETS][block];
      double *values = rows[BLOCK_CODES] + block * size;
      for (int64_t i = 0; i < size; i++) values[i] = ((float)values[i] - zero_point) * scale + offset;
    }
    store_reals(tensor_lane(call->outputs[0], row * length, 1), length, rows[BLOCK_CODES]);
  }
}

// Codes are dequantised by a scale of 1, which is how runtimes know a weight that they can convert once.
static Value *as_reals(Builder *builder, Value *numbers) {
  static const float one = 1;
  static const int32_t zero = 0;
  if (!dtype_in(numbers->type.dtype, BYTE_INTEGERS | SMALL_INTEGERS)) return cast(builder, numbers, DTYPE_FLOAT32);
  return dequantize(builder, retype(builder, numbers, quantization_new(builder->arena, PER_TENSOR, 1, &one, &zero)));
}

// Each axis becomes two, for the blocks and within them, so that the scales broadcast.
static Value *decompose_blocks(Builder *builder, const Node *node) {
  static const struct {
    int operand;
    Op op;
  } steps[] = {{BLOCK_ZERO_POINTS, OP_SUB}, {BLOCK_SCALES, OP_MUL}, {BLOCK_OFFSETS, OP_ADD}};
  Type split = {0};
  Type spread = {0};
  for (int axis = 0; axis < output_type(node)->rank; axis++) {
    Dim blocks = input_type(node, BLOCK_SCALES)->dims[axis];
    if (blocks.constant > 1) {
      type_append(&split, blocks);
      type_append(&spread, blocks);
    }
    if (block_size(node, axis) > 1) {
      type_append(&split, dim_of(block_size(node, axis)));
      type_append(&spread, dim_of(1));
    }
  }
  Value *x = as_reals(builder, reshape_to(builder, node->inputs.at[BLOCK_CODES], &split, false));
  for (int i = 0; i < COUNT_OF(steps); i++) {
    Value *numbers = node_input(node, steps[i].operand);
    if (numbers) x = binary(builder, steps[i].op, x, as_reals(builder, reshape_to(builder, numbers, &spread, false)));
  }
  return cast(builder, reshape_to(builder, x, output_type(node), false), output_type(node)->dtype);
}

OPERATOR(DEQUANTIZE_BLOCKS, .required = 2, .optional = 2, .types = INTEGERS | SMALL_INTEGERS | SMALL_FLOATS,
         .parameters = ~OPERAND(BLOCK_CODES), .traits = CONVERTS, .infer = infer_blocks, .evaluate = evaluate_blocks,
         .decompose = decompose_blocks);
