// Weights, through the constexpr operators that keep them compressed.
#include "formats/coreml/program/writer.h"
#include "ops/blocks.h"
#include "ops/indexing.h"

// Below this, compressing a float weight is not worth a later version.
enum { FEWEST_ELEMENTS = 64 };

// ---- Scales and zero points

static Value *for_each_scale(Arena *arena, const Quantization *quantization, DType dtype, const void *numbers) {
  return constant_copy(arena, &(Type){dtype, .rank = is_per_axis(quantization), .dims = {dim_of(quantization->count)}},
                       numbers);
}

bool holds_scales(Arena *arena, const Quantization *quantization, DType dtype) {
  Tensor scales = constant_tensor(arena, for_each_scale(arena, quantization, DTYPE_FLOAT32, quantization->scales));
  Tensor rounded = tensor_converted(arena, &scales, dtype);
  for (int i = 0; i < quantization->count; i++) {
    if (tensor_real(&rounded, i) != quantization->scales[i]) return false;
  }
  return true;
}

Value *scales_constant(BlockWriter *writer, const Quantization *quantization, DType dtype) {
  return cast(writer->program->folder, for_each_scale(writer->arena, quantization, DTYPE_FLOAT32, quantization->scales),
              dtype);
}

Value *zero_points_constant(BlockWriter *writer, const Type *codes) {
  const Quantization *quantization = codes->quantization;
  return cast(writer->program->folder,
              for_each_scale(writer->arena, quantization, DTYPE_INT32, quantization->zero_points), codes->dtype);
}

// ---- Arguments. They are attributes, but in the operators of iOS 18.

static void attach_message(Statement *statement, const char *parameter, Message *value) {
  bool is_old = slice_is(get_bytes(statement->message, MIL_OPERATION__TYPE), "constexpr_affine_dequantize");
  if (has_version(statement->writer, IOS18) && !is_old) {
    bind_in_place(statement, parameter, value);
  } else {
    put_attribute(statement, parameter, value);
  }
}

static void attach(Statement *statement, const char *parameter, const Value *constant) {
  attach_message(statement, parameter,
                 constant_value(statement->writer->program, constant, element_of(constant->type.dtype)));
}

// Before iOS 18, packed numbers have no shape of their own.
static void attach_packed(Statement *statement, const char *parameter, Value *numbers, int bits) {
  ProgramWriter *program = statement->writer->program;
  if (!has_version(statement->writer, IOS18)) {
    attach(statement, "shape", cast(program->folder, shape_of(program->folder, numbers), DTYPE_UINT32));
    numbers = flattened(program->folder, numbers);
  }
  attach_message(statement, parameter, constant_value(program, numbers, unsigned_element(bits)));
}

// Each of the following returns an operation that gives the weight, or NULL.

static bool may_compress(BlockWriter *writer, int version) {
  const TargetProfile *profile = writer->program->profile;
  if (profile_lacks(profile, version)) {
    texts_add_once(writer->arena, writer->program->changes,
                   format_text(writer->arena, "weights are stored as plain floats, since their compression needs %s",
                               ios_name(version)));
    return false;
  }
  need_version(writer, version);
  return true;
}

// ---- Quantised weights

static Statement *blockwise(BlockWriter *writer, Value *codes, Value *scales, Value *zero_points) {
  Builder *folder = writer->program->folder;
  if (!may_compress(writer, IOS18)) return NULL;
  if (dtype_bits(codes->type.dtype) < 4) codes = cast(folder, codes, DTYPE_INT4);
  Statement *statement = begin_statement(writer, "constexpr_blockwise_shift_scale");
  attach(statement, "data", codes);
  attach(statement, "scale", scales);
  if (zero_points && zero_points->type.dtype != codes->type.dtype)
    zero_points = cast(folder, zero_points, scales->type.dtype);
  if (zero_points) attach(statement, "offset", zero_points);
  return statement;
}

static Statement *as_blocks(BlockWriter *writer, const Node *node) {
  Value *scales = cast(writer->program->folder, node->inputs.at[BLOCK_SCALES], carried_dtype(output_type(node)->dtype));
  return blockwise(writer, node->inputs.at[BLOCK_CODES], scales, node_input(node, BLOCK_ZERO_POINTS));
}

static Statement *as_affine(BlockWriter *writer, const Node *node) {
  Builder *folder = writer->program->folder;
  const Type *type = input_type(node, 0);
  const Quantization *quantization = type->quantization;
  DType dtype = carried_dtype(output_type(node)->dtype);
  if (dtype_bits(type->dtype) > 8 || !holds_scales(writer->arena, quantization, dtype)) return NULL;
  Value *codes = retype(folder, node->inputs.at[0], NULL);
  Value *scales = scales_constant(writer, quantization, dtype);
  Value *zero_points = zero_points_constant(writer, type);
  int axis = is_per_axis(quantization) ? quantization->axis : 0;
  if (dtype_bits(type->dtype) < 8) {
    Type shape = *type;
    for (int i = 0; i < shape.rank; i++) shape.dims[i] = dim_of(i == axis ? quantization->count : 1);
    return blockwise(writer, codes, reshape_to(folder, scales, &shape, false),
                     reshape_to(folder, zero_points, &shape, false));
  }
  if (!may_compress(writer, IOS16)) return NULL;
  Statement *statement = begin_statement(writer, "constexpr_affine_dequantize");
  attach(statement, "quantized_data", codes);
  attach(statement, "zero_point", zero_points);
  attach(statement, "scale", scales);
  attach(statement, "axis", scalar(folder, DTYPE_INT32, axis));
  return statement;
}

static Statement *as_half_floats(BlockWriter *writer, const Node *node) {
  if (input_type(node, 0)->dtype != DTYPE_FLOAT16 || carried_dtype(output_type(node)->dtype) != DTYPE_FLOAT32)
    return NULL;
  if (!may_compress(writer, IOS16)) return NULL;
  Statement *statement = begin_statement(writer, "constexpr_cast");
  attach(statement, "source_val", node->inputs.at[0]);
  attach_message(statement, "output_dtype", text_value(writer->arena, "fp32"));
  return statement;
}

// ---- Palettes and sparse weights, which a weight's recipe gives away

// The node that makes a weight's elements, before they are moved about or cast.
static const Node *source_of(const Value *weight) {
  enum { MAX_STEPS = 32 };
  const Node *node = weight->producer;
  for (int steps = 0; node && steps < MAX_STEPS; steps++, node = node->inputs.at[0]->producer) {
    bool is_lookup = node->op == OP_GATHER && input_type(node, 1)->dtype == DTYPE_UINT8;
    bool has_one_source = node->op == OP_TRANSPOSE || node->op == OP_GATHER || node->op == OP_SLICE;
    if (is_lookup || !(has_one_source || node->op == OP_CAST || op_has(node->op, VIEW))) return node;
    if (!dtype_in(input_type(node, 0)->dtype, FLOATS)) return NULL;
  }
  return NULL;
}

typedef struct {
  Value *tables;  // [groups, entries]
  Value *indices; // shaped as the weight, whose first axis runs through the groups
} Palette;

// Does to the indices what has been done to the weight, and casts the tables. No indices if groups would be mixed.
static Palette replayed(Builder *folder, const Node *node, const Node *lookup) {
  if (node == lookup) return (Palette){raise_rank(folder, node->inputs.at[0], 2), node->inputs.at[1]};
  Palette palette = replayed(folder, node->inputs.at[0]->producer, lookup);
  if (node->op == OP_CAST) return (Palette){cast(folder, palette.tables, output_type(node)->dtype), palette.indices};
  if (!palette.indices || (!op_has(node->op, VIEW) && !dim_is(palette.tables->type.dims[0], 1)))
    return (Palette){palette.tables};
  return (Palette){palette.tables, build_with_input(folder, node, 0, palette.indices)};
}

static Statement *as_palette(BlockWriter *writer, const Value *weight, const Node *lookup) {
  Builder *folder = writer->program->folder;
  int axis = lookup->attributes.axis;
  if (axis > 1 || input_type(lookup, 0)->rank != axis + 1 || lookup->attributes.batch_dims != axis) return NULL;
  Palette palette = replayed(folder, weight->producer, lookup);
  int64_t groups = palette.tables->type.dims[0].constant;
  int64_t entries = palette.tables->type.dims[1].constant;
  if (!palette.indices || weight->type.dims[0].constant % groups || entries > UINT8_MAX + 1) return NULL;
  if (!may_compress(writer, groups > 1 ? IOS18 : IOS16)) return NULL;
  int bits = 1;
  while (1 << bits < entries || bits == 5 || bits == 7 || (bits == 3 && !has_version(writer, IOS18))) bits++;
  Value *tables = pad(folder, cast(folder, palette.tables, carried_dtype(weight->type.dtype)),
                      INTEGERS_OF(folder, 0, 0), INTEGERS_OF(folder, 0, (1 << bits) - entries), NULL);
  Type shape = {.rank = 1, .dims = {dim_of(groups << bits)}};
  if (has_version(writer, IOS18)) {
    shape.dims[0] = dim_of(groups);
    while (shape.rank < weight->type.rank + 2)
      type_append(&shape, dim_of(shape.rank == weight->type.rank ? 1 << bits : 1));
  }
  Statement *statement = begin_statement(writer, "constexpr_lut_to_dense");
  attach_packed(statement, "indices", palette.indices, bits);
  attach(statement, "lut", reshape_to(folder, tables, &shape, false));
  return statement;
}

static Statement *as_sparse(BlockWriter *writer, Value *weight) {
  Builder *folder = writer->program->folder;
  Value *dense = carried_constant(writer, weight);
  Value *mask = cast(folder, dense, DTYPE_BOOL);
  Value *all = INTEGERS_OF(folder, -1);
  Value *kept = gather(folder, reshape(folder, dense, all), true_positions(folder, reshape(folder, mask, all)), 0);
  if (type_count(&kept->type) == 0 || type_count(&kept->type) > type_count(&dense->type) * 3 / 4) return NULL;
  if (!may_compress(writer, IOS16)) return NULL;
  Statement *statement = begin_statement(writer, "constexpr_sparse_to_dense");
  attach(statement, "nonzero_data", kept);
  attach_packed(statement, "mask", cast(folder, mask, DTYPE_UINT8), 1);
  return statement;
}

static Statement *compressed(BlockWriter *writer, Value *weight) {
  const Node *decoding = live_producer(weight);
  if (!dtype_in(weight->type.dtype, FLOATS) || weight->type.rank == 0) return NULL;
  if (decoding && decoding->op == OP_DEQUANTIZE_BLOCKS) return as_blocks(writer, decoding);
  if (decoding && decoding->op == OP_DEQUANTIZE) return as_affine(writer, decoding);
  if (type_count(&weight->type) < FEWEST_ELEMENTS) return NULL;
  const Node *source = source_of(weight);
  Statement *statement = NULL;
  if (source && source->op == OP_GATHER) statement = as_palette(writer, weight, source);
  if (source && source->op == OP_WHERE) statement = as_sparse(writer, weight);
  return statement || !decoding ? statement : as_half_floats(writer, decoding);
}

Symbol weight_symbol(BlockWriter *writer, Value *weight) {
  BlockWriter *top = writer->top;
  Value *constant = carried_constant(top, weight);
  uint64_t key = ~constant->fingerprint; // apart from that of its literal
  const Symbol *known = map_get(&top->constants, SLICE_OF(key));
  if (known) return *known;
  Statement *statement = compressed(top, weight);
  Symbol symbol = statement
                      ? end_as(statement, new_name(top, constant->name ? constant->name : "weight"), &constant->type)
                      : literal_symbol(top, constant);
  map_put(&top->constants, SLICE_OF(key), arena_copy(top->arena, &symbol, sizeof symbol));
  return symbol;
}
