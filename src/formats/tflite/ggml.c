// GGML's blocks: 32 elements along the last axis, as one or two float16 numbers and then the codes.
#include "formats/tflite/encodings.h"
#include "ops/blocks.h"

enum { BLOCK = 32, HALF_BLOCK = BLOCK / 2, HALF_SIZE = 2, NIBBLE = 0xF, NIBBLE_SIGN = 8 };

typedef struct {
  int type;
  DType codes;
  int header; // how many float16 numbers: the scale, and then an offset, or a sum that only speeds up products
  bool has_offset;
} Layout;

static const Layout layouts[] = {
    {TFL_TENSOR_TYPE__GGML_Q4_0, DTYPE_INT4, 1},
    {TFL_TENSOR_TYPE__GGML_Q4_1, DTYPE_UINT4, 2, .has_offset = true},
    {TFL_TENSOR_TYPE__GGML_Q8_0, DTYPE_INT8, 1},
    {TFL_TENSOR_TYPE__GGML_Q8_1, DTYPE_INT8, 2},
};

// NULL for any other type.
static const Layout *layout_of(int64_t tensor_type) {
  for (int i = 0; i < COUNT_OF(layouts); i++) {
    if (layouts[i].type == tensor_type) return &layouts[i];
  }
  return NULL;
}

// The first that has such codes.
static const Layout *layout_for(DType codes) {
  for (int i = 0; i < COUNT_OF(layouts); i++) {
    if (layouts[i].codes == codes) return &layouts[i];
  }
  return NULL;
}

bool is_ggml_type(int64_t tensor_type) { return layout_of(tensor_type); }

static int64_t header_bytes(const Layout *layout) { return (int64_t)layout->header * HALF_SIZE; }
static int64_t block_bytes(const Layout *layout) {
  return header_bytes(layout) + BLOCK * dtype_bits(layout->codes) / 8;
}

// A signed code is stored with 8 added, which flips its highest bit.
static uint8_t sign_flip(const Layout *layout) { return layout->codes == DTYPE_INT4 ? NIBBLE_SIGN : 0; }

// ---- Reading

// The low halves of the bytes are a block's first 16 codes, and the high halves the rest.
static void decode_nibbles(const void *source, const Tensor *elements) {
  const Layout *layout = layout_for(elements->dtype);
  const uint8_t *stored = (const uint8_t *)source + header_bytes(layout);
  uint8_t *codes = elements->data;
  uint8_t flip = sign_flip(layout);
  for (int64_t left = tensor_count(elements); left; left -= BLOCK, codes += BLOCK, stored += block_bytes(layout)) {
    for (int i = 0; i < HALF_BLOCK; i++) {
      codes[i] = (stored[i] & NIBBLE) ^ flip;
      codes[HALF_BLOCK + i] = stored[i] >> 4 ^ flip;
    }
  }
}

// The same elements of every block, in the given shape.
static Value *columns(Builder *builder, const Layout *layout, const char *bytes, int64_t first, int64_t count,
                      const Type *type) {
  int64_t sizes[] = {type_count(type) / count, block_bytes(layout) / dtype_size(type->dtype)};
  Type table = type_of_sizes(type->dtype, 2, sizes);
  Value *part = slice(builder, constant_view(builder->arena, &table, bytes), 1, first, first + count);
  return reshape_to(builder, part, type, false);
}

Value *ggml_weight(Builder *builder, int64_t tensor_type, const Type *shape, Slice bytes) {
  const Layout *layout = layout_of(tensor_type);
  Type codes = *shape;
  codes.dtype = layout->codes;
  require(codes.rank > 0 && type_count(&codes) > 0 && codes.dims[codes.rank - 1].constant % BLOCK == 0,
          "it is %s, whose rows are not whole blocks of %d", type_text(builder->arena, shape), BLOCK);
  size_t size = (size_t)(type_count(&codes) / BLOCK * block_bytes(layout));
  require(bytes.size >= size, "its blocks take %zu bytes, but it has %zu", size, bytes.size);
  Type halves = codes;
  halves.dtype = DTYPE_FLOAT16;
  halves.dims[halves.rank - 1].constant /= BLOCK;

  Value *operands[BLOCK_OFFSETS + 1] = {0};
  operands[BLOCK_CODES] = layout->codes == DTYPE_INT8
                              ? columns(builder, layout, bytes.data, header_bytes(layout), BLOCK, &codes)
                              : constant_decoded(builder->arena, &codes, (Decoder){decode_nibbles, bytes.data});
  operands[BLOCK_SCALES] = columns(builder, layout, bytes.data, 0, 1, &halves);
  if (layout->has_offset) operands[BLOCK_OFFSETS] = columns(builder, layout, bytes.data, 1, 1, &halves);
  return dequantize_blocks(builder, ATTRIBUTES(.dtype = DTYPE_FLOAT32), (Values){operands, COUNT_OF(operands)});
}

// ---- Writing

int ggml_type_for(const Node *blocks, int axis) {
  const Layout *layout = layout_for(input_type(blocks, BLOCK_CODES)->dtype);
  const Value *offsets = node_input(blocks, BLOCK_OFFSETS);
  bool fits = layout && block_axis(blocks) == axis && block_size(blocks, axis) % BLOCK == 0 &&
              input_type(blocks, BLOCK_SCALES)->dtype == DTYPE_FLOAT16 && !node_input(blocks, BLOCK_ZERO_POINTS) &&
              (layout->has_offset ? offsets && offsets->type.dtype == DTYPE_FLOAT16 : !offsets);
  return fits ? layout->type : 0;
}

static size_t payload_size(const Node *blocks) {
  const Type *codes = input_type(blocks, BLOCK_CODES);
  return (size_t)(type_count(codes) / BLOCK * block_bytes(layout_for(codes->dtype)));
}

static const void *produce_blocks(Arena *scratch, const void *source) {
  const Node *node = source;
  const Layout *layout = layout_for(input_type(node, BLOCK_CODES)->dtype);
  const uint8_t *codes = constant_bytes(scratch, node->inputs.at[BLOCK_CODES]);
  const uint8_t *scales = constant_bytes(scratch, node->inputs.at[BLOCK_SCALES]);
  const uint8_t *offsets = layout->has_offset ? constant_bytes(scratch, node->inputs.at[BLOCK_OFFSETS]) : NULL;
  uint8_t *bytes = arena_buffer(scratch, payload_size(node));
  uint8_t flip = sign_flip(layout);
  int64_t repeats = block_size(node, block_axis(node)) / BLOCK; // a longer block becomes several with one scale
  for (int64_t i = 0, count = type_count(output_type(node)) / BLOCK; i < count; i++, codes += BLOCK) {
    uint8_t *block = bytes + i * block_bytes(layout);
    uint8_t *stored = block + header_bytes(layout);
    memcpy(block, scales + i / repeats * HALF_SIZE, HALF_SIZE);
    if (offsets) memcpy(block + HALF_SIZE, offsets + i / repeats * HALF_SIZE, HALF_SIZE);
    if (layout->codes == DTYPE_INT8) {
      memcpy(stored, codes, BLOCK);
      continue;
    }
    for (int j = 0; j < HALF_BLOCK; j++)
      stored[j] = (uint8_t)(((codes[j] ^ flip) & NIBBLE) | (codes[HALF_BLOCK + j] ^ flip) << 4);
  }
  return bytes;
}

Payload ggml_payload(const Node *blocks) { return (Payload){payload_size(blocks), produce_blocks, blocks}; }
