// Tensors: their types, their quantisation, and the constants among them.
#include "base/numbers.h"
#include "formats/tflite/encodings.h"
#include "formats/tflite/reader.h"
#include "ops/blocks.h"

const Message *tensor_message(const Subgraph *subgraph, int tensor) {
  return get_message_at(subgraph->message, TFL_SUB_GRAPH__TENSORS, tensor);
}

// ---- Types

// NULL if the tensor's quantisation has no details of this kind.
static const Message *details_of(const Message *tensor, int type) {
  const Message *details = get_message(quantization_of(tensor), TFL_QUANTIZATION_PARAMETERS__DETAILS);
  return details && details->type == type ? details : NULL;
}

const char *undefined_encoding(const Message *tensor) {
  int64_t type = get_int(tensor, TFL_TENSOR__TYPE);
  if (type == TFL_TENSOR_TYPE__MXFP4 || type == TFL_TENSOR_TYPE__MXINT8 || details_of(tensor, TFL_MX_QUANTIZATION))
    return "it has an MX tensor, and Circle does not define how their scales are stored or chosen";
  if (details_of(tensor, TFL_CUSTOM_QUANTIZATION)) return "it has a tensor with custom quantisation";
  const Message *axes = details_of(tensor, TFL_MULTI_AXIS_QUANTIZATION);
  return get_int(axes, TFL_MULTI_AXIS_QUANTIZATION__BLOCK_SIZE)
             ? "it has a tensor with scales for blocks of several axes, whose order is not documented"
             : NULL;
}

static bool has_scale_tensors(const Message *tensor) {
  return details_of(tensor, TFL_BLOCKWISE_QUANTIZATION) || details_of(tensor, TFL_MULTI_AXIS_QUANTIZATION);
}

// A file has none, one for all the scales, or one for each.
static const int32_t *read_zero_points(Arena *arena, const Message *parameters, int count, DType dtype) {
  int32_t *zero_points = NEW_ARRAY(arena, int32_t, count);
  const Field *listed = message_field(parameters, TFL_QUANTIZATION_PARAMETERS__ZERO_POINT);
  require(listed->count <= 1 || listed->count >= (size_t)count, "a tensor has %d scales, but %zu zero points", count,
          listed->count);
  const int64_t lowest = dtype_lowest(dtype);
  const int64_t highest = dtype_highest(dtype);
  for (size_t i = 0; listed->count && i < (size_t)count; i++) {
    int64_t number = 0;
    memcpy(&number, (const char *)listed->items + (listed->count == 1 ? 0 : i * sizeof number), sizeof number);
    require(number >= lowest && number <= highest, "the zero point %lld is not a value of %s", (long long)number,
            dtype_name(dtype));
    zero_points[i] = checked_int32(number);
  }
  return zero_points;
}

static const Quantization *read_quantization(Arena *arena, const Message *parameters, const Type *type) {
  int count = field_count(parameters, TFL_QUANTIZATION_PARAMETERS__SCALE);
  if (count == 0 || !dtype_in(type->dtype, INTEGERS | SMALL_INTEGERS)) return NULL;
  const Field *listed = message_field(parameters, TFL_QUANTIZATION_PARAMETERS__SCALE);
  const float *scales = arena_copy(arena, listed->items, (size_t)count * sizeof *scales);
  const int32_t *zero_points = read_zero_points(arena, parameters, count, type->dtype);
  if (count == 1) return scales[0] == 0 ? NULL : quantization_new(arena, PER_TENSOR, 1, scales, zero_points);
  // Some converters leave the filter's axis in its bias.
  int axis = type->rank == 1
                 ? 0
                 : checked_axis(get_int(parameters, TFL_QUANTIZATION_PARAMETERS__QUANTIZED_DIMENSION), type->rank);
  require(dim_is(type->dims[axis], count), "a tensor of %s has %d scales on axis %d", type_text(arena, type), count,
          axis);
  return quantization_new(arena, axis, count, scales, zero_points);
}

// Of the elements as they are stored. The shape signature is for tensors that are computed.
static Type stored_type(Arena *arena, const Message *message, bool is_constant) {
  int64_t code = get_int(message, TFL_TENSOR__TYPE);
  Type type = {.dtype = is_ggml_type(code) ? DTYPE_FLOAT32 : dtype_from_tflite(code)};
  int rank = field_count(message, TFL_TENSOR__SHAPE);
  bool has_signature = !is_constant && field_count(message, TFL_TENSOR__SHAPE_SIGNATURE) == rank;
  for (int axis = 0; axis < rank; axis++) {
    int64_t size = get_int_at(message, TFL_TENSOR__SHAPE, axis);
    bool is_free = size < 0 || (has_signature && get_int_at(message, TFL_TENSOR__SHAPE_SIGNATURE, axis) < 0);
    require(!is_free || !is_constant, "it has a size of %lld", (long long)size);
    type_append(&type, is_free ? dim_unknown(arena) : dim_of(size));
  }
  if (!has_scale_tensors(message)) type.quantization = read_quantization(arena, quantization_of(message), &type);
  return type;
}

Type declared_type(const Subgraph *subgraph, int tensor) {
  const Message *message = tensor_message(subgraph, tensor);
  const Message *parameters = quantization_of(message);
  bool has_details = get_int(parameters, TFL_QUANTIZATION_PARAMETERS__DETAILS_TYPE);
  require_supported(!has_details && !is_ggml_type(get_int(message, TFL_TENSOR__TYPE)),
                    "the tensor '%s' is quantised in blocks, which is supported only in weights",
                    tensor_name(subgraph, tensor));
  return stored_type(subgraph->reader->arena, message, false);
}

// ---- Constants

static Value *read_elements(const Subgraph *subgraph, const Message *message) {
  const Reader *reader = subgraph->reader;
  Arena *arena = reader->arena;
  StoredTensor stored = {message, stored_bytes(arena, reader->source, reader->file, message)};
  bool is_sparse = field_present(message, TFL_TENSOR__SPARSITY);
  bool has_data = stored.bytes.size || is_sparse;
  Type type = stored_type(arena, message, has_data);
  require(has_data || (type_is_static(&type) && type_count(&type) == 0),
          "it has no data, and nothing before this computes it");

  int64_t code = get_int(message, TFL_TENSOR__TYPE);
  int64_t compression = get_int(message, TFL_TENSOR__COMPRESSION_TYPE);
  require(compression == TFL_COMPRESSION_TYPE__NONE || compression == TFL_COMPRESSION_TYPE__HUFFMAN,
          "there is no compression %lld", (long long)compression);
  require(is_sparse + is_ggml_type(code) + compression <= 1, "it is in several encodings at once");
  if (is_sparse) return sparse_constant(arena, &type, stored);
  if (compression) return huffman_constant(arena, &type, stored);
  if (is_ggml_type(code)) return ggml_weight(subgraph->builder, code, &type, stored.bytes);
  if (type.dtype == DTYPE_STRING) return string_constant(arena, &type, stored.bytes);
  require(stored.bytes.size >= packed_size(&type), "it is %s, which takes %zu bytes, but has %zu",
          type_text(arena, &type), packed_size(&type), stored.bytes.size);
  return constant_unpacked(arena, &type, stored.bytes.data);
}

// How many elements share a scale, along each axis.
static void read_block_shape(const Message *tensor, const Type *codes, int64_t *sizes) {
  const Message *blockwise = details_of(tensor, TFL_BLOCKWISE_QUANTIZATION);
  const Message *axes = details_of(tensor, TFL_MULTI_AXIS_QUANTIZATION);
  int count = field_count(blockwise, TFL_BLOCKWISE_QUANTIZATION__BLOCK_SHAPE);
  require(codes->rank > 0 && (count == 0 || count == codes->rank), "its blocks do not have its rank");
  for (int axis = 0; axis < codes->rank; axis++) {
    int64_t by_default = axes ? codes->dims[axis].constant : 1;
    sizes[axis] = count ? get_int_at(blockwise, TFL_BLOCKWISE_QUANTIZATION__BLOCK_SHAPE, axis) : by_default;
  }
  if (blockwise && !count) sizes[codes->rank - 1] = get_int(blockwise, TFL_BLOCKWISE_QUANTIZATION__BLOCK_SIZE);
  for (int i = 0, previous = -1; i < field_count(axes, TFL_MULTI_AXIS_QUANTIZATION__QUANTIZED_DIMENSIONS); i++) {
    int axis = checked_axis(get_int_at(axes, TFL_MULTI_AXIS_QUANTIZATION__QUANTIZED_DIMENSIONS, i), codes->rank);
    require(axis > previous, "its quantised axes are not in order");
    sizes[axis] = 1;
    previous = axis;
  }
}

// Scales or zero points, from a tensor that has one for each block, or one for all.
static Value *numbers_for_blocks(const Subgraph *subgraph, int64_t tensor, const Type *grid) {
  if (tensor == ABSENT_TENSOR) return NULL;
  Builder *builder = folding_builder(subgraph->reader->arena);
  Value *numbers = retype(builder, read_elements(subgraph, tensor_message(subgraph, (int)tensor)), NULL);
  Value *shape = integer_vector(builder, grid->rank, tensor_view(grid, NULL).dims);
  if (type_count(&numbers->type) == 1) return expand(builder, as_scalar(builder, numbers), shape);
  return same_shape(&numbers->type, grid) ? numbers : reshape(builder, numbers, shape);
}

// A last block that is not full is filled up, and the weight is cut back afterwards.
static Value *read_blocks(const Subgraph *subgraph, const Message *tensor, Value *codes) {
  Builder *builder = subgraph->builder;
  Type grid = codes->type;
  int64_t sizes[MAX_RANK];
  int64_t missing[MAX_RANK];
  bool is_whole = true;
  read_block_shape(tensor, &codes->type, sizes);
  for (int axis = 0; axis < grid.rank; axis++) {
    int64_t length = grid.dims[axis].constant;
    require(sizes[axis] > 0 && length > 0, "its blocks have a size of %lld", (long long)min64(sizes[axis], length));
    grid.dims[axis] = dim_of(ceil_divide(length, sizes[axis]));
    missing[axis] = round_up(length, min64(sizes[axis], length)) - length;
    is_whole &= missing[axis] == 0;
  }
  const Message *details = get_message(quantization_of(tensor), TFL_QUANTIZATION_PARAMETERS__DETAILS);
  Value *scales = numbers_for_blocks(subgraph, get_int(details, options_field(details->type, "scales")), &grid);
  Value *zero_points =
      numbers_for_blocks(subgraph, get_int(details, options_field(details->type, "zero_points")), &grid);
  require(scales, "its blocks have no scales");

  Value *filled = codes;
  if (!is_whole) {
    Builder *folder = folding_builder(builder->arena);
    filled = pad(folder, codes, integer_vector(folder, grid.rank, (int64_t[MAX_RANK]){0}),
                 integer_vector(folder, grid.rank, missing), NULL);
  }
  Value *weight = dequantize_blocks(builder, ATTRIBUTES(.dtype = DTYPE_FLOAT32, .stays_packed = true),
                                    VALUES(filled, scales, zero_points));
  for (int axis = 0; axis < grid.rank; axis++) {
    if (missing[axis]) weight = slice(builder, weight, axis, 0, codes->type.dims[axis].constant);
  }
  return weight;
}

typedef struct {
  const Subgraph *subgraph;
  int tensor;
} ConstantRequest;

static void read_constant(void *context) {
  const ConstantRequest *request = context;
  const Subgraph *subgraph = request->subgraph;
  const Message *message = tensor_message(subgraph, request->tensor);
  const Message *parameters = quantization_of(message);
  require_supported(has_scale_tensors(message) || !get_int(parameters, TFL_QUANTIZATION_PARAMETERS__DETAILS_TYPE),
                    "its kind of quantisation is not supported");
  Value *constant = read_elements(subgraph, message);
  if (has_scale_tensors(message)) constant = read_blocks(subgraph, message, constant);
  constant->name = tensor_name(subgraph, request->tensor);
  subgraph->values[request->tensor] = constant;
}

Value *tensor_value(const Subgraph *subgraph, int tensor) {
  tensor_message(subgraph, tensor);
  if (subgraph->values[tensor]) return subgraph->values[tensor];
  const char *problem = attempt_in(subgraph->reader->arena, read_constant, &(ConstantRequest){subgraph, tensor});
  require(!problem, "the tensor '%s': %s", tensor_name(subgraph, tensor), problem);
  return subgraph->values[tensor];
}

// ---- Operators that only change how a weight is stored

// Either form keeps tiles of some rows and columns together, each tile row by row.
Value *unshuffled_weight(Import *import, Value *weight) {
  Builder *builder = import->builder;
  int64_t format = option(import, "weights_format");
  if (format == TFL_FULLY_CONNECTED_OPTIONS_WEIGHTS_FORMAT__DEFAULT) return weight;
  bool has_bytes = format == TFL_FULLY_CONNECTED_OPTIONS_WEIGHTS_FORMAT__SHUFFLED4X16INT8;
  require(has_bytes || format == TFL_FULLY_CONNECTED_OPTIONS_WEIGHTS_FORMAT__SHUFFLED16X1FLOAT32,
          "there is no format %lld for weights", (long long)format);
  const Type *type = &weight->type;
  int64_t height = has_bytes ? 4 : 16;
  int64_t width = has_bytes ? 16 : 1;
  require(weight->is_constant && type->dtype == (has_bytes ? DTYPE_UINT8 : DTYPE_FLOAT32) && type->rank == 2 &&
              type->dims[0].constant % height == 0 && type->dims[1].constant % width == 0,
          "%s cannot be a shuffled weight", type_text(import->arena, type));
  Value *tiles =
      reshape(builder, retype(builder, weight, NULL),
              INTEGERS_OF(builder, type->dims[0].constant / height, type->dims[1].constant / width, height, width));
  if (has_bytes) tiles = with_number(builder, OP_BIT_XOR, tiles, 0x80); // they are stored as signed
  return retype(builder, reshape_to(builder, transpose(builder, tiles, AXES(0, 2, 1, 3)), type, false),
                type->quantization);
}

static Value *read_densify(Import *import) { return operand(import, 0); }

const BuiltinReader tflite_encoding_readers[] = {
    {BUILTIN(DENSIFY), read_densify, .is_never_composite = true},
    {0},
};
