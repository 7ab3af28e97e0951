// Quantisation, and compressed constants. Palettes and sparse weights become lazy constants, whose recipes tell the
// writer how to compress them again.
#include "base/numbers.h"
#include "formats/coreml/program/reader.h"
#include "ops/blocks.h"
#include "ops/indexing.h"

// ---- Scales and zero points

// `zero_points` may be NULL. Either may have one element for all.
static const Quantization *quantization_from(Arena *arena, int axis, const Value *scales, const Value *zero_points) {
  require(scales->is_constant && dtype_in(scales->type.dtype, FLOATS), "its scale is not a float constant");
  const int64_t *zeros = zero_points ? constant_integers(arena, zero_points) : &(const int64_t){0};
  require(zeros, "its zero point is not an integer constant");
  Tensor factors = constant_tensor(arena, scales);
  int64_t scale_count = tensor_count(&factors);
  int64_t zero_count = zero_points ? type_count(&zero_points->type) : 1;
  int count = checked_int32(max64(scale_count, zero_count));
  require((scale_count == 1 || scale_count == count) && (zero_count == 1 || zero_count == count),
          "it has %lld scales and %lld zero points", (long long)scale_count, (long long)zero_count);
  float *all_scales = NEW_ARRAY(arena, float, count);
  int32_t *all_zeros = NEW_ARRAY(arena, int32_t, count);
  for (int i = 0; i < count; i++) {
    all_scales[i] = (float)tensor_real(&factors, i % scale_count);
    all_zeros[i] = checked_int32(zeros[i % zero_count]);
  }
  return quantization_new(arena, axis, count, all_scales, all_zeros);
}

static const Quantization *given_quantization(Operation *operation, const Value *x) {
  int axis = optional_argument(operation, "axis") ? checked_axis(int_argument(operation, "axis", 0), rank_of(x)) : 0;
  return quantization_from(operation->arena, axis, argument(operation, "scale"),
                           optional_argument(operation, "zero_point"));
}

// A change of layout may stand on either side of a layer.
static const Node *rearrangement(const Value *reals, int depth) {
  enum { MAX_DEPTH = 3 };
  const Node *node = live_producer(reals);
  return node && depth < MAX_DEPTH && (node->op == OP_TRANSPOSE || op_has(node->op, VIEW)) ? node : NULL;
}

// The codes that the reals were decoded from; NULL if there are none.
static Value *codes_of(Builder *builder, const Value *reals, int depth) {
  const Node *decoding = producer_of(reals, OP_DEQUANTIZE);
  if (decoding) return decoding->inputs.at[0];
  const Node *move = rearrangement(reals, depth);
  Value *codes = move ? codes_of(builder, move->inputs.at[0], depth + 1) : NULL;
  return codes && !is_per_axis(codes->type.quantization) ? build_with_input(builder, move, 0, codes) : NULL;
}

// Core ML spells an integer layer as a float one between conversions. NULL unless the reals come from such a layer.
static Value *integer_layer(Builder *builder, const Value *reals, DType dtype, const Quantization *quantization,
                            int depth) {
  enum { BIAS = 2 };
  const Node *move = is_per_axis(quantization) ? NULL : rearrangement(reals, depth);
  Value *unmoved = move ? integer_layer(builder, move->inputs.at[0], dtype, quantization, depth + 1) : NULL;
  if (unmoved) return build_with_input(builder, move, 0, unmoved);
  const Node *layer = live_producer(reals);
  if (!layer || (layer->op != OP_CONV && layer->op != OP_CONV_TRANSPOSE && layer->op != OP_MATMUL)) return NULL;
  Node request = *layer;
  request.attributes.dtype = dtype;
  request.attributes.quantization = quantization;
  Value **codes = (request.inputs = values_copy(builder->arena, layer->inputs)).at;
  for (int i = 0; i < BIAS; i++) {
    codes[i] = codes_of(builder, codes[i], 0);
    if (!codes[i]) return NULL;
  }
  bool is_exact = true;
  if (node_input(layer, BIAS)) {
    codes[BIAS] = quantized_bias(builder->arena, codes[BIAS], codes[0], codes[1], &is_exact);
    if (!codes[BIAS]) return NULL;
  }
  return is_exact && layer_sums_codes(node_infer(builder->arena, &request)) ? build_node(builder, &request) : NULL;
}

static Value *read_quantize(Operation *operation) {
  Builder *builder = operation->builder;
  Value *x = argument(operation, "input");
  DType dtype = element_named(text_argument(operation, "output_dtype", ""))->dtype;
  const Quantization *quantization = given_quantization(operation, x);
  Value *codes = integer_layer(builder, x, dtype, quantization, 0);
  return retype(builder, codes ? codes : quantize(builder, x, dtype, quantization), NULL);
}

static Value *decoded(Builder *builder, Value *codes, const Quantization *quantization, DType dtype) {
  return build(builder, OP_DEQUANTIZE, ATTRIBUTES(.dtype = dtype), VALUES(retype(builder, codes, quantization)));
}

static Value *read_dequantize(Operation *operation) {
  Value *codes = argument(operation, "input");
  return decoded(operation->builder, codes, given_quantization(operation, codes),
                 argument(operation, "scale")->type.dtype);
}

// ---- Compressed constants

// It may be the result of another such operation. NULL if it is absent.
static Value *optional_weight(Operation *operation, const char *parameter) {
  Value *value = optional_argument(operation, parameter);
  if (!value || value->is_constant) return value;
  require(value_is_weight(value), "its argument '%s' is not constant", parameter);
  return decoded_weight(operation->arena, value);
}

static Value *weight_argument(Operation *operation, const char *parameter) {
  require_argument(operation, parameter);
  return optional_weight(operation, parameter);
}

// A number for each block, repeated for each of the block's elements along the axes that have several blocks.
static Value *over_blocks(Builder *decoder, Value *numbers, const Type *whole) {
  require_rank(decoder->arena, &numbers->type, whole->rank, "the tensor of blocks");
  for (int axis = 0; axis < whole->rank; axis++) {
    int64_t size = whole->dims[axis].constant;
    int64_t blocks = numbers->type.dims[axis].constant;
    require(blocks > 0 && size % blocks == 0, "%s does not fall into equal blocks", type_text(decoder->arena, whole));
    if (blocks == 1 || blocks == size) continue;
    Value *positions = count_up_to(decoder, INTEGERS_OF(decoder, size));
    numbers = gather(decoder, numbers, binary(decoder, OP_DIV, positions, INTEGERS_OF(decoder, size / blocks)), axis);
  }
  return numbers;
}

// The one axis that has a scale for each position, while the others have one for all; -1 if there is none such.
static int scaled_axis(Arena *arena, const Value *codes, const Value *scales) {
  Tensor factors = constant_tensor(arena, scales);
  for (int axis = 0; axis < factors.rank; axis++) {
    bool is_only = factors.dims[axis] == tensor_count(&factors);
    if (!is_only || (factors.dims[axis] > 1 && !dim_is(codes->type.dims[axis], factors.dims[axis]))) continue;
    for (int64_t i = 0; i < factors.dims[axis]; i++) {
      if (tensor_real(&factors, i) < 0) return -1;
    }
    return axis;
  }
  return -1;
}

// (codes - zero_points) * scales, where those have the codes' rank and a number for each block.
static Value *shifted_and_scaled(const Operation *operation, Builder *builder, Value *codes, Value *scales,
                                 Value *zero_points) {
  DType dtype = scales->type.dtype;
  require_rank(operation->arena, &scales->type, rank_of(codes), "the tensor of scales");
  if (dtype_in(codes->type.dtype, FLOATS)) {
    Builder *decoder = folding_builder(operation->arena);
    Value *x = cast(decoder, codes, dtype);
    if (zero_points) x = binary(decoder, OP_SUB, x, over_blocks(decoder, cast(decoder, zero_points, dtype), &x->type));
    return binary(decoder, OP_MUL, x, over_blocks(decoder, scales, &x->type));
  }
  bool has_whole_zeros =
      !zero_points || (zero_points->type.dtype == codes->type.dtype && same_shape(&zero_points->type, &scales->type));
  int axis = has_whole_zeros ? scaled_axis(operation->arena, codes, scales) : -1;
  if (axis >= 0) return decoded(builder, codes, quantization_from(operation->arena, axis, scales, zero_points), dtype);
  return dequantize_blocks(builder, ATTRIBUTES(.dtype = dtype), VALUES(codes, scales, zero_points));
}

static Value *read_affine(Operation *operation) {
  Builder *decoder = folding_builder(operation->arena);
  Value *codes = weight_argument(operation, "quantized_data");
  int axis = checked_axis(int_argument(operation, "axis", 0), rank_of(codes));
  Value *parts[] = {weight_argument(operation, "scale"), weight_argument(operation, "zero_point")};
  Type shape = codes->type;
  for (int i = 0; i < shape.rank; i++) shape.dims[i] = dim_of(1);
  shape.dims[axis] = dim_of(max64(type_count(&parts[0]->type), type_count(&parts[1]->type)));
  for (int i = 0; i < COUNT_OF(parts); i++) {
    Value *vector = expand(decoder, parts[i], INTEGERS_OF(decoder, shape.dims[axis].constant));
    parts[i] = reshape_to(decoder, vector, &shape, false);
  }
  return shifted_and_scaled(operation, operation->builder, codes, parts[0], parts[1]);
}

static Value *read_blockwise(Operation *operation) {
  return shifted_and_scaled(operation, operation->builder, weight_argument(operation, "data"),
                            weight_argument(operation, "scale"), optional_weight(operation, "offset"));
}

static Value *read_constant_cast(Operation *operation) {
  DType dtype = element_named(text_argument(operation, "output_dtype", ""))->dtype;
  return cast(operation->builder, weight_argument(operation, "source_val"), dtype);
}

// Before iOS 18, numbers of fewer than 8 bits are packed in a vector of bytes, and their shape is an argument.
static Value *packed_argument(Operation *operation, const char *parameter, int bits) {
  Arena *arena = operation->arena;
  Value *bytes = weight_argument(operation, parameter);
  const Value *sizes = optional_weight(operation, "shape");
  if (!sizes) return bytes;
  int rank = checked_rank(type_count(&sizes->type));
  Type shape = type_of_sizes(DTYPE_UINT8, rank, ints_argument(operation, "shape", rank));
  for (int i = 0; i < rank; i++) require(shape.dims[i].constant > 0, "a size is not positive");
  size_t size = element_bytes(unsigned_element(bits), type_count(&shape));
  require(bytes->type.dtype == DTYPE_UINT8 && (size_t)type_count(&bytes->type) == size,
          "its argument '%s' is %s, where its shape needs %zu bytes", parameter, type_text(arena, &bytes->type), size);
  return unpacked_numbers(arena, &shape, constant_bytes(arena, bytes), bits);
}

// ---- Palettes

// The tables are [groups on each of the indices' axes..., entries, the length of an entry].
static Value *looked_up(Operation *operation, Value *indices, Value *tables) {
  Builder *decoder = folding_builder(operation->arena);
  const Type *shape = &indices->type;
  int rank = shape->rank;
  require(rank > 0 && type_count(shape) > 0 && type_count(&tables->type) > 0, "it has no elements");
  require_rank(operation->arena, &tables->type, rank + 2, "the table");
  int64_t groups = type_product(operation->arena, &tables->type, 0, rank).constant;
  int64_t entries = tables->type.dims[rank].constant;
  int64_t length = tables->type.dims[rank + 1].constant;
  int axis = checked_axis(int_argument(operation, "vector_axis", 0), rank);
  if (indices->type.dtype != DTYPE_UINT8) indices = cast(decoder, indices, DTYPE_UINT8);

  if (length == 1 && dim_is(tables->type.dims[0], groups) && shape->dims[0].constant % groups == 0) {
    Value *rows = INTEGERS_OF(decoder, groups, -1);
    Values operands = VALUES(reshape(decoder, tables, rows), reshape(decoder, indices, rows));
    return reshape_to(decoder, build(decoder, OP_GATHER, ATTRIBUTES(.axis = 1, .batch_dims = 1), operands), shape,
                      false);
  }
  Value *group_numbers = reshape(decoder, count_up_to(decoder, scalar(decoder, DTYPE_INT32, (double)groups)),
                                 sizes_of(decoder, tables, axes_range(0, rank)));
  Value *starts = over_blocks(decoder, with_number(decoder, OP_MUL, group_numbers, (double)entries), shape);
  Value *places = binary(decoder, OP_ADD, cast(decoder, indices, DTYPE_INT32), starts);
  Value *vectors = gather(decoder, reshape(decoder, tables, INTEGERS_OF(decoder, -1, length)), places, 0);
  Type result = *shape;
  result.dims[axis] = dim_multiply(operation->arena, shape->dims[axis], dim_of(length));
  return reshape_to(decoder, transpose(decoder, vectors, permutation_moving(rank + 1, rank, axis + 1)), &result, false);
}

static Value *read_palette(Operation *operation) {
  Builder *decoder = folding_builder(operation->arena);
  Value *tables = weight_argument(operation, "lut");
  int bits = 1;
  while (bits < 8 && 1 << bits < type_count(&tables->type)) bits++;
  Value *indices = packed_argument(operation, "indices", bits);
  if (rank_of(tables) == 1) tables = raise_rank(decoder, unsqueeze(decoder, tables, AXES(1)), rank_of(indices) + 2);
  return looked_up(operation, indices, tables);
}

// ---- Sparse weights: a mask, and the elements where it is set

static Value *dense_form(Builder *decoder, Value *mask, Value *kept) {
  Arena *scratch = arena_new(decoder->arena);
  require(mask->type.dtype == DTYPE_UINT8, "its mask is not made of bits");
  const uint8_t *bits = constant_bytes(scratch, mask);
  int64_t count = 0;
  for (int64_t i = 0, size = type_count(&mask->type); i < size; i++) count += bits[i] != 0;
  arena_free(scratch);
  require(count == type_count(&kept->type), "its mask has %lld bits set, for %lld elements", (long long)count,
          (long long)type_count(&kept->type));

  Value *is_kept = cast(decoder, mask, DTYPE_BOOL);
  Value *ranks = unary(decoder, OP_CUMSUM, cast(decoder, flattened(decoder, is_kept), DTYPE_INT32));
  Value *zero = scalar_like(decoder, kept, 0);
  Value *padded = concat(decoder, VALUES(flattened(decoder, zero), flattened(decoder, kept)), 0);
  return where(decoder, is_kept, reshape_to(decoder, gather(decoder, padded, ranks, 0), &mask->type, false), zero);
}

static Value *read_sparse(Operation *operation) {
  return dense_form(folding_builder(operation->arena), packed_argument(operation, "mask", 1),
                    weight_argument(operation, "nonzero_data"));
}

// A tuple of the mask, spread to the weight's shape, and the elements under it.
static Value *sparse_form(Builder *decoder, Value *mask, Value *weight) {
  mask = expand(decoder, over_blocks(decoder, mask, &weight->type), shape_of(decoder, weight));
  Value *places = true_positions(decoder, cast(decoder, flattened(decoder, mask), DTYPE_BOOL));
  return build_tuple(decoder, VALUES(mask, gather(decoder, flattened(decoder, weight), places, 0)));
}

static Value *read_sparse_palette(Operation *operation) {
  Builder *decoder = folding_builder(operation->arena);
  Value *mask = weight_argument(operation, "indices_mask");
  Value *indices = dense_form(decoder, mask, weight_argument(operation, "indices_nonzero_data"));
  return sparse_form(decoder, mask, looked_up(operation, indices, weight_argument(operation, "lut")));
}

static Value *read_sparse_blockwise(Operation *operation) {
  Builder *decoder = folding_builder(operation->arena);
  Value *mask = weight_argument(operation, "data_mask");
  Value *codes = dense_form(decoder, mask, weight_argument(operation, "nonzero_data"));
  return sparse_form(decoder, mask,
                     shifted_and_scaled(operation, decoder, codes, weight_argument(operation, "scale"),
                                        optional_weight(operation, "offset")));
}

const OperationReader mil_compression_readers[] = {
    {"quantize", read_quantize},
    {"dequantize", read_dequantize},
    {"constexpr_affine_dequantize", read_affine},
    {"constexpr_blockwise_shift_scale", read_blockwise},
    {"constexpr_cast", read_constant_cast},
    {"constexpr_lut_to_dense", read_palette},
    {"constexpr_sparse_to_dense", read_sparse},
    {"constexpr_lut_to_sparse", read_sparse_palette},
    {"constexpr_sparse_blockwise_shift_scale", read_sparse_blockwise},
    {0},
};
