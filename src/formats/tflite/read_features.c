// Features of signals and texts: spectra, skip-grams and hashed projections.
#include "formats/tflite/reader.h"
#include "ops/indexing.h"
#include "recipes/fourier.h"

static Value *read_rfft_2d(Import *import) {
  return real_fft_2d(import->builder, operand(import, 0), operand(import, 1));
}

static Value *read_part(Import *import) {
  return take(import->builder, complex_parts(import->builder, operand(import, 0)), -1,
              import->row->builtin == BUILTIN(IMAG));
}

static Value *read_complex_abs(Import *import) { return complex_magnitude(import->builder, operand(import, 0)); }

// ---- SKIP_GRAM

// The grams of one pattern of skips, for every word that could start one.
typedef struct {
  Import *import;
  Value *words; // followed by empty ones
  Value *starts, *word_count;
  ValueList grams, are_whole;
} Grams;

// The runtime lists a gram after all the longer ones that begin with it.
static void add_grams(Grams *found, Value *beginnings, int length, int64_t offset) {
  enum { MAX_PATTERNS = 4096 };
  Import *import = found->import;
  Builder *builder = import->builder;
  require(found->grams.count < MAX_PATTERNS, "it has more than %d patterns of skips", MAX_PATTERNS);
  Value *places = with_number(builder, OP_ADD, found->starts, (double)offset);
  Value *grams = gather(builder, found->words, binary(builder, OP_MIN, places, found->word_count), 0);
  if (beginnings) {
    Value *spaced = binary(builder, OP_STRING_CONCAT, beginnings, text_scalar(builder, " "));
    grams = binary(builder, OP_STRING_CONCAT, spaced, grams);
  }
  bool is_full = length == option(import, "ngram_size");
  for (int64_t skip = 0; !is_full && skip <= option(import, "max_skip_size"); skip++)
    add_grams(found, grams, length + 1, offset + skip + 1);
  if (!is_full && !option(import, "include_all_ngrams")) return;
  APPEND(import->arena, found->grams, grams);
  APPEND(import->arena, found->are_whole, binary(builder, OP_LESS, places, found->word_count));
}

static Value *read_skip_gram(Import *import) {
  enum { MAX_GRAM_SIZE = 64 };
  Builder *builder = import->builder;
  int64_t size = option(import, "ngram_size");
  require(size > 0 && size <= MAX_GRAM_SIZE && option(import, "max_skip_size") >= 0, "its sizes are out of range");
  Value *text = take(builder, flattened(builder, operand(import, 0)), 0, 0);
  Value *words =
      build(builder, OP_STRING_SPLIT, ATTRIBUTES(.size = -1), VALUES(text, text_scalar(builder, "")))->members.at[0];
  Grams found = {import, concat(builder, VALUES(words, unsqueeze(builder, text_scalar(builder, ""), AXES(0))), 0),
                 positions_along(builder, words, 0), size_of(builder, words, 0)};
  add_grams(&found, NULL, 1, 0);
  Value *has_enough = with_number(builder, OP_GREATER_EQUAL, found.word_count, (double)size);
  Value *is_listed = binary(builder, OP_AND, stack(builder, listed_values(found.are_whole), 1), has_enough);
  Value *places = build(builder, OP_NON_ZERO, ATTRIBUTES(.dtype = DTYPE_INT64), VALUES(is_listed));
  return binary(builder, OP_GATHER_ND, stack(builder, listed_values(found.grams), 1), places);
}

// ---- LSH_PROJECTION

// [first axis, the bytes of each item]
static Value *as_bytes(Builder *builder, Value *x) {
  Op op = dtype_size(x->type.dtype) == 1 ? OP_BIT_CAST : OP_REINTERPRET;
  return merge_from(builder, build(builder, op, ATTRIBUTES(.dtype = DTYPE_UINT8), VALUES(retype(builder, x, NULL))), 1);
}

// Each seed gives one bit: the sign of the weighted sum of the items' hashes, each of the seed's bytes and the item's.
static Value *projected_bits(Import *import) {
  Builder *builder = import->builder;
  Value *seeds = as_bytes(builder, flattened(builder, operand(import, 0)));
  Value *items = as_bytes(builder, operand(import, 1));
  Value *pairs =
      concat(builder, VALUES(size_of(builder, seeds, 0), size_of(builder, items, 0), INTEGERS_OF(builder, 1)), 0);
  Value *keys = concat(
      builder, VALUES(expand(builder, unsqueeze(builder, seeds, AXES(1)), pairs), expand(builder, items, pairs)), 2);
  Value *hashes =
      cast(builder, build(builder, OP_FINGERPRINT, ATTRIBUTES(.dtype = DTYPE_INT64), VALUES(keys)), DTYPE_FLOAT64);
  if (optional_operand(import, 2))
    hashes = binary(builder, OP_MUL, hashes, cast(builder, operand(import, 2), DTYPE_FLOAT64));
  return cast(builder, with_number(builder, OP_GREATER, reduce(builder, OP_REDUCE_SUM, hashes, AXES(1), false), 0),
              DTYPE_INT32);
}

// The sparse form reads each row of bits as a number, and gives each row a range of its own.
static Value *read_lsh_projection(Import *import) {
  enum { MAX_BITS = 31 };
  Builder *builder = import->builder;
  Value *seeds = operand(import, 0);
  require_rank(import->arena, &seeds->type, 2, "the tensor of seeds");
  Value *bits = projected_bits(import);
  if (option(import, "type") == TFL_LSH_PROJECTION_TYPE__DENSE) return bits;
  require(option(import, "type") == TFL_LSH_PROJECTION_TYPE__SPARSE, "it is neither sparse nor dense");
  require(dim_is_known(seeds->type.dims[1]) && seeds->type.dims[1].constant <= MAX_BITS, "it has more than %d bits",
          MAX_BITS);
  bits = reshape(builder, bits, shape_of(builder, seeds));
  Value *numbers = cast(builder, positions_along(builder, seeds, 0), DTYPE_INT32);
  for (int bit = 0; bit < seeds->type.dims[1].constant; bit++)
    numbers = binary(builder, OP_ADD, with_number(builder, OP_MUL, numbers, 2), take(builder, bits, 1, bit));
  return numbers;
}

const BuiltinReader tflite_feature_readers[] = {
    {BUILTIN(RFFT2D), read_rfft_2d, .is_composite = true},
    {BUILTIN(REAL), read_part, .is_composite = true},
    {BUILTIN(IMAG), read_part, .is_composite = true},
    {BUILTIN(COMPLEX_ABS), read_complex_abs, .is_composite = true},
    {BUILTIN(SKIP_GRAM), read_skip_gram, .options = TFL_SKIP_GRAM_OPTIONS, .is_composite = true},
    {BUILTIN(LSH_PROJECTION), read_lsh_projection, .options = TFL_LSH_PROJECTION_OPTIONS, .is_composite = true},
    {0},
};
