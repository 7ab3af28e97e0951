// Random draws, and the counter-based generators, whose bits are defined exactly.
#include "formats/tflite/reader.h"
#include "ops/random.h"
#include "recipes/draws.h"
#include "recipes/slices.h"

static Value *draw(Import *import, Value *shape) {
  Attributes attributes = {.is_normal = import->row->builtin == BUILTIN(RANDOM_STANDARD_NORMAL),
                           .is_seeded = option(import, "seed") || option(import, "seed2")};
  uint64_t seed = (uint64_t)option(import, "seed") + (uint64_t)option(import, "seed2") * UINT16_MAX;
  return random_draws(import->builder, shape, attributes, (int64_t)seed, import->builder->origin->name);
}

static Value *read_random(Import *import) { return draw(import, operand(import, 0)); }

static Value *read_multinomial(Import *import) {
  Builder *builder = import->builder;
  Value *logits = operand(import, 0);
  require_rank(import->arena, &logits->type, 2, "the tensor of logits");
  Value *shares = build(builder, OP_SOFTMAX, ATTRIBUTES(.axis = 1), VALUES(logits));
  Value *shape =
      concat(builder, VALUES(size_of(builder, logits, 0), as_integer_vector(builder, operand(import, 1))), 0);
  return cast(builder, drawn_classes(builder, shares, draw(import, shape)), declared_result(import).dtype);
}

// ---- Threefry and Philox (Salmon, Moraes, Dror and Shaw). A word is 32 bits, held in an int64 that never overflows.

#define WORD_RANGE 0x1p32

static Value *low_word(Builder *builder, Value *x) { return with_number(builder, OP_FLOOR_MOD, x, WORD_RANGE); }
static Value *high_word(Builder *builder, Value *x) {
  return low_word(builder, with_number(builder, OP_FLOOR_DIV, x, WORD_RANGE));
}
static Value *word_sum(Builder *builder, Value *a, Value *b) {
  return low_word(builder, binary(builder, OP_ADD, a, b));
}
static Value *word_xor(Builder *builder, Value *a, Value *b) { return binary(builder, OP_BIT_XOR, a, b); }

static Value *joined_words(Builder *builder, Value *low, Value *high) {
  Value *signed_high = cast(builder, cast(builder, high, DTYPE_INT32), DTYPE_INT64);
  return binary(builder, OP_ADD, with_number(builder, OP_MUL, signed_high, WORD_RANGE), low);
}

static Value *rotated_left(Builder *builder, Value *word, int distance) {
  Value *shifted = with_number(builder, OP_MUL, word, 1 << distance);
  return binary(builder, OP_ADD, low_word(builder, shifted), with_number(builder, OP_DIV, shifted, WORD_RANGE));
}

static void threefry(Builder *builder, Value *const *key, Value **words) {
  enum { INJECTIONS = 5, PARITY = 0x1BD11BDA };
  static const int rotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  Value *keys[] = {key[0], key[1], with_number(builder, OP_BIT_XOR, word_xor(builder, key[0], key[1]), PARITY)};
  for (int injection = 0; injection <= INJECTIONS; injection++) {
    words[0] = word_sum(builder, words[0], keys[injection % 3]);
    words[1] = word_sum(builder, words[1], with_number(builder, OP_ADD, keys[(injection + 1) % 3], injection));
    for (int i = 0; injection < INJECTIONS && i < COUNT_OF(rotations[0]); i++) {
      words[0] = word_sum(builder, words[0], words[1]);
      words[1] = word_xor(builder, rotated_left(builder, words[1], rotations[injection % 2][i]), words[0]);
    }
  }
}

typedef struct {
  Value *low, *high;
} Product;

static Product word_product(Builder *builder, Value *word, uint32_t factor) {
  const double half_range = 0x1p16;
  Value *lower = with_number(builder, OP_MUL, word, factor & UINT16_MAX);
  Value *upper = binary(builder, OP_ADD, with_number(builder, OP_MUL, word, factor >> 16),
                        with_number(builder, OP_DIV, lower, half_range));
  Value *middle = with_number(builder, OP_MUL, with_number(builder, OP_FLOOR_MOD, upper, half_range), half_range);
  return (Product){binary(builder, OP_ADD, middle, with_number(builder, OP_FLOOR_MOD, lower, half_range)),
                   with_number(builder, OP_DIV, upper, half_range)};
}

static void philox(Builder *builder, Value *const *key, Value **words) {
  enum { ROUNDS = 10 };
  static const uint32_t factors[] = {0xCD9E8D57, 0xD2511F53};
  static const double key_steps[] = {0x9E3779B9, 0xBB67AE85};
  for (int round = 0; round < ROUNDS; round++) {
    Product products[] = {word_product(builder, words[2], factors[0]), word_product(builder, words[0], factors[1])};
    for (ptrdiff_t half = 0; half < 2; half++) {
      Value *round_key = low_word(builder, with_number(builder, OP_ADD, key[half], round * key_steps[half]));
      words[2 * half] = word_xor(builder, word_xor(builder, products[half].high, words[2 * half + 1]), round_key);
      words[2 * half + 1] = products[half].low;
    }
  }
}

// The state is a key, a counter, and perhaps Philox's upper counter, for which the key stands in. Gives the next state
// and the bits.
static Value *read_rng_bit_generator(Import *import) {
  Builder *builder = import->builder;
  Value *state = cast(builder, operand(import, 0), DTYPE_INT64);
  Type result = declared_output(import, 1);
  require_rank(import->arena, &state->type, 1, "the state");
  bool has_upper_counter = dim_is(state->type.dims[0], 3);
  require(has_upper_counter || dim_is(state->type.dims[0], 2), "its state does not have two or three numbers");
  require(type_is_static(&result) && dtype_in(result.dtype, INTEGERS) && dtype_bits(result.dtype) >= 32,
          "it cannot make %s", type_text(import->arena, &result));
  bool is_threefry = option(import, "algorithm") == TFL_RNG_ALGORITHM__THREEFRY;
  int width = is_threefry ? 2 : 4;
  int64_t word_count = type_bytes(&result) / 4;
  Value *block_count = INTEGERS_OF(builder, (word_count + width - 1) / width);
  Value *seed = slice(builder, state, 0, 0, 1);
  Value *counter = slice(builder, state, 0, 1, 2);
  Value *counters = binary(builder, OP_ADD, counter, count_up_to(builder, block_count));
  Value *upper = has_upper_counter ? slice(builder, state, 0, 2, 3) : seed;
  Value *words[] = {low_word(builder, counters), high_word(builder, counters), low_word(builder, upper),
                    high_word(builder, upper)};
  (is_threefry ? threefry : philox)(builder, (Value *[]){low_word(builder, seed), high_word(builder, seed)}, words);

  if (dtype_bits(result.dtype) == 64) {
    width /= 2;
    for (ptrdiff_t i = 0; i < width; i++) words[i] = joined_words(builder, words[2 * i], words[2 * i + 1]);
  }
  Value *all = flattened(builder, stack(builder, (Values){words, width}, 1));
  Value *bits = reshape_to(builder, slice(builder, all, 0, 0, type_count(&result)), &result, false);
  Value *next =
      concat(builder, VALUES(seed, binary(builder, OP_ADD, counter, block_count), slice(builder, state, 0, 2, 3)), 0);
  return build_tuple(builder,
                     VALUES(cast(builder, next, operand(import, 0)->type.dtype), cast(builder, bits, result.dtype)));
}

const BuiltinReader tflite_random_readers[] = {
    {BUILTIN(RANDOM_UNIFORM), read_random, .options = TFL_RANDOM_OPTIONS},
    {BUILTIN(RANDOM_STANDARD_NORMAL), read_random, .options = TFL_RANDOM_OPTIONS},
    {BUILTIN(MULTINOMIAL), read_multinomial, .options = TFL_RANDOM_OPTIONS, .is_composite = true},
    {BUILTIN(STABLEHLO_RNG_BIT_GENERATOR), read_rng_bit_generator, .options = TFL_STABLEHLO_RNG_BIT_GENERATOR_OPTIONS,
     .is_composite = true},
    {0},
};
