// FarmHash's Fingerprint64, by Geoff Pike, which TensorFlow and TFLite hash features with.
#include "ops/operator.h"

static const uint64_t primes[] = {0xC3A5C85C97CB3127U, 0xB492B66FBE98F273U, 0x9AE16A3B2F90404FU};

enum { WORD = 8, BLOCK = 64 };

static uint64_t load(const uint8_t *bytes, int size) {
  uint64_t word = 0;
  for (int i = 0; i < size; i++) word |= (uint64_t)bytes[i] << 8 * i;
  return word;
}

static uint64_t word_at(const uint8_t *bytes, int index) { return load(bytes + (ptrdiff_t)index * WORD, WORD); }
static uint64_t rotated(uint64_t x, int right) { return x >> right | x << (64 - right); }
static uint64_t folded(uint64_t x) { return x ^ x >> 47; }

static uint64_t mixed(uint64_t u, uint64_t v, uint64_t factor) {
  return folded((v ^ folded((u ^ v) * factor)) * factor) * factor;
}

static uint64_t hash_up_to_16(const uint8_t *bytes, uint64_t size, uint64_t factor) {
  if (size >= WORD) {
    uint64_t first = word_at(bytes, 0) + primes[2];
    uint64_t last = word_at(bytes + size, -1);
    return mixed(rotated(last, 37) * factor + first, (rotated(first, 25) + last) * factor, factor);
  }
  if (size >= 4) return mixed(size + (load(bytes, 4) << 3), load(bytes + size - 4, 4), factor);
  if (size == 0) return primes[2];
  uint64_t front = bytes[0] + ((uint64_t)bytes[size / 2] << 8);
  uint64_t back = size + ((uint64_t)bytes[size - 1] << 2);
  return folded(front * primes[2] ^ back * primes[0]) * primes[2];
}

static uint64_t hash_up_to_64(const uint8_t *bytes, uint64_t size, uint64_t factor) {
  const uint8_t *end = bytes + size;
  uint64_t a = word_at(bytes, 0) * primes[size > 32 ? 2 : 1];
  uint64_t b = word_at(bytes, 1);
  uint64_t c = word_at(end, -1) * factor;
  uint64_t sum = rotated(a + b, 43) + rotated(c, 30) + word_at(end, -2) * primes[2];
  uint64_t hash = mixed(sum, a + rotated(b + primes[2], 18) + c, factor);
  if (size <= 32) return hash;
  uint64_t d = word_at(bytes, 2) * factor;
  uint64_t e = word_at(bytes, 3);
  uint64_t f = (sum + word_at(end, -4)) * factor;
  sum = rotated(d + e, 43) + rotated(f, 30) + (hash + word_at(end, -3)) * factor;
  return mixed(sum, d + rotated(e + a, 18) + f, factor);
}

typedef struct {
  uint64_t first, second;
} Pair;

typedef struct {
  uint64_t x, y, z;
  Pair v, w;
} Digest;

static Pair hash_half_block(const uint8_t *bytes, uint64_t a, uint64_t b) {
  uint64_t start = a + word_at(bytes, 0);
  uint64_t sum = start + word_at(bytes, 1) + word_at(bytes, 2);
  return (Pair){sum + word_at(bytes, 3), rotated(b + start + word_at(bytes, 3), 21) + rotated(sum, 44) + start};
}

static Digest with_block(Digest old, const uint8_t *block, uint64_t factor, uint64_t weight) {
  uint64_t x = rotated(old.x + old.y + old.v.first + word_at(block, 1), 37) * factor ^ old.w.second * weight;
  uint64_t y =
      rotated(old.y + old.v.second + word_at(block, 6), 42) * factor + old.v.first * weight + word_at(block, 5);
  uint64_t z = rotated(old.z + old.w.first, 33) * factor;
  return (Digest){z, y, x, hash_half_block(block, old.v.second * factor, x + old.w.first),
                  hash_half_block(block + BLOCK / 2, z + old.w.second, y + word_at(block, 2))};
}

// The last block overlaps the one before it.
static uint64_t hash_blocks(const uint8_t *bytes, uint64_t size) {
  const uint64_t seed = 81;
  Digest digest = {.x = seed * primes[2] + word_at(bytes, 0), .y = seed * primes[1] + 113};
  digest.z = folded(digest.y * primes[2] + 113) * primes[2];
  for (uint64_t done = 0; done + BLOCK < size; done += BLOCK) digest = with_block(digest, bytes + done, primes[1], 1);
  uint64_t factor = primes[1] + ((digest.z & 0xFF) << 1);
  digest.w.first += (size - 1) % BLOCK;
  digest.v.first += digest.w.first;
  digest.w.first += digest.v.first;
  digest = with_block(digest, bytes + size - BLOCK, factor, 9);
  return mixed(mixed(digest.v.first, digest.w.first, factor) + folded(digest.y) * primes[0] + digest.z,
               mixed(digest.v.second, digest.w.second, factor) + digest.x, factor);
}

static uint64_t fingerprint(const uint8_t *bytes, uint64_t size) {
  if (size > BLOCK) return hash_blocks(bytes, size);
  return (size <= 16 ? hash_up_to_16 : hash_up_to_64)(bytes, size, primes[2] + 2 * size);
}

static void infer_fingerprint(Arena *arena, Node *node) {
  require(dtype_in(node->attributes.dtype, INTEGERS), "a fingerprint is an integer");
  if (input_type(node, 0)->dtype != DTYPE_STRING) output_type(node)->rank = checked_axis(-1, input_type(node, 0)->rank);
}

static void evaluate_fingerprint(const Call *call) {
  const Tensor *keys = call->inputs[0];
  for (int64_t i = 0, count = tensor_count(call->outputs[0]); i < count; i++) {
    int64_t size = keys->dtype == DTYPE_STRING ? 0 : keys->dims[keys->rank - 1];
    Slice key = keys->dtype == DTYPE_STRING ? ((const Slice *)keys->data)[i]
                                            : (Slice){tensor_element(keys, i * size), (size_t)size};
    tensor_set_integer(call->outputs[0], i, (int64_t)fingerprint((const uint8_t *)key.data, key.size));
  }
}

// Of each string, or of each run of bytes along the last axis.
OPERATOR(FINGERPRINT, .required = 1, .types = STRINGS | DTYPE_BIT(DTYPE_UINT8), .traits = CONVERTS | DISCONTINUOUS,
         .infer = infer_fingerprint, .evaluate = evaluate_fingerprint);
