// Circle's Huffman coding of bytes: the lengths of the tree and of the data, in bits, as two 64-bit numbers, and then
// one stream, highest bits first. The tree is in preorder, with 1 for a branch, and 0 and a byte for a leaf.
#include "formats/tflite/encodings.h"

enum { HEADER_SIZE = 2 * sizeof(uint64_t), MAX_NODES = 2 * 256 - 1 };

typedef struct {
  const uint8_t *bytes;
  uint64_t at, end;
} Bits;

typedef struct {
  uint16_t children[2]; // 0 in a leaf, since the root is no child
  uint8_t byte;
} TreeNode;

typedef struct {
  StoredTensor stored;
  TreeNode nodes[MAX_NODES];
  int node_count;
  Bits data;
} Huffman;

static int take_bit(Bits *bits) {
  require(bits->at < bits->end, "a Huffman-coded tensor is truncated or damaged: its bits end early");
  int bit = bits->bytes[bits->at / 8] >> (7 - bits->at % 8) & 1;
  bits->at++;
  return bit;
}

static uint16_t read_tree(Huffman *huffman, Bits *bits) {
  require(huffman->node_count < MAX_NODES, "its Huffman tree has more leaves than there are bytes");
  TreeNode *node = &huffman->nodes[huffman->node_count++];
  if (take_bit(bits)) {
    for (int side = 0; side < 2; side++) node->children[side] = read_tree(huffman, bits);
  } else {
    for (int i = 0; i < 8; i++) node->byte = (uint8_t)(node->byte << 1 | take_bit(bits));
  }
  return (uint16_t)(node - huffman->nodes);
}

static void decode(const void *source, const Tensor *elements) {
  const Huffman *huffman = source;
  Bits bits = huffman->data;
  uint8_t *bytes = elements->data;
  for (size_t i = 0, size = tensor_bytes(elements); i < size; i++) {
    const TreeNode *node = huffman->nodes;
    while (node->children[0]) node = &huffman->nodes[node->children[take_bit(&bits)]];
    bytes[i] = node->byte;
  }
}

Value *huffman_constant(Arena *arena, const Type *type, StoredTensor stored) {
  require(dtype_in(type->dtype, BYTE_INTEGERS), "%s cannot be Huffman-coded", dtype_name(type->dtype));
  uint64_t lengths[2];
  require(stored.bytes.size >= HEADER_SIZE, "its Huffman code is truncated");
  memcpy(lengths, stored.bytes.data, sizeof lengths);
  uint64_t room = 8 * (stored.bytes.size - HEADER_SIZE);
  require(lengths[0] <= room && lengths[1] <= room - lengths[0], "its Huffman code is truncated");

  Huffman *huffman = NEW(arena, Huffman);
  Bits tree = {(const uint8_t *)stored.bytes.data + HEADER_SIZE, 0, lengths[0]};
  read_tree(huffman, &tree);
  huffman->stored = stored;
  huffman->data = (Bits){tree.bytes, lengths[0], lengths[0] + lengths[1]};
  return constant_decoded(arena, type, (Decoder){decode, huffman});
}

const StoredTensor *huffman_source(const Value *constant) {
  const Decoder *decoder = constant->decoder;
  return decoder && decoder->decode == decode ? &((const Huffman *)decoder->source)->stored : NULL;
}
